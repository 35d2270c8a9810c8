/* Places a picture on an upright canvas, and writes the canvas, turned, into an input. */
#include "runtime/image/image.h"

#include "runtime/format/failure.h"
#include "runtime/image/levels.h"
#include "runtime/image/resize.h"
#include "runtime/kernels/instruction_sets.h"

#include <string.h>

typedef struct canvas {
    size_t width, height;
    ptrdiff_t origin, x_step, y_step, channel_step; /* in the input's elements */
} canvas;

typedef struct plan {
    tn_image_layout layout;
    tn_frame frame;
    tn_resizer resizer;
    tn_pixel_writer writer;
    uint32_t *padding; /* a row of the canvas in the pad colour */
    size_t scratch_bytes;
} plan;

static canvas canvas_of(const tn_image_layout *l)
{
    const tenon_preprocess *steps = &l->steps;
    bool turned = steps->quarter_turns % 2;
    const int64_t sides[] = {(int64_t)(turned ? l->x : l->y).canvas, (int64_t)(turned ? l->y : l->x).canvas};
    canvas c = {.width = (size_t)sides[1], .height = (size_t)sides[0]};
    c.x_step = steps->channels_first ? 1 : (ptrdiff_t)l->channels;
    c.y_step = c.x_step * sides[1];
    c.channel_step = steps->channels_first ? sides[0] * sides[1] : 1;
    /* Before a clockwise turn, the top row is what ends up as the right column. */
    for (uint32_t turn = 0; turn < steps->quarter_turns; turn++)
        c = (canvas){.width = c.height,
                     .height = c.width,
                     .origin = c.origin + (ptrdiff_t)(c.width - 1) * c.x_step,
                     .x_step = c.y_step,
                     .y_step = -c.x_step,
                     .channel_step = c.channel_step};
    return c;
}

static uint64_t share_scratch(plan *p, tn_image_scratch scratch)
{
    p->writer.tables = tn_take_image_scratch(&scratch, p->layout.channels, sizeof *p->writer.tables);
    p->padding = tn_take_image_scratch(&scratch, p->layout.x.canvas, sizeof *p->padding);
    tn_plan_resizer(&p->resizer, &p->layout, &p->frame, &scratch);
    return scratch.used;
}

static tenon_status make_plan(const tenon_image *image, const tenon_port *port, plan *p, tenon_error *error)
{
    tenon_status status = tn_lay_out_image(image, port, &p->layout, error);
    if (status == TENON_OK)
        status = tn_describe_frame(image, p->layout.steps.color, &p->frame, error);
    if (status != TENON_OK)
        return status;
    uint64_t bytes = share_scratch(p, (tn_image_scratch){0}) + TN_IMAGE_ALIGNMENT;
    if (bytes > PTRDIFF_MAX)
        return tn_runtime_fail(error, TENON_OVER_LIMIT, "resizing this image needs more memory than can be addressed");
    p->scratch_bytes = (size_t)bytes;
    return TENON_OK;
}

static void paint(plan *p, const tn_pixel_kernels *kernels, const tenon_port *port, uint8_t *input)
{
    const tn_image_axis *x = &p->layout.x, *y = &p->layout.y;
    const canvas c = canvas_of(&p->layout);
    tn_pixel_writer *w = &p->writer;
    *w = (tn_pixel_writer){.kernels = kernels,
                           .channels = p->layout.channels,
                           .element_bytes = tenon_dtype_size(port->dtype),
                           .x_step = c.x_step,
                           .channel_step = c.channel_step,
                           .tables = w->tables};
    tn_find_levels(w, port);
    tn_start_resizer(&p->resizer, kernels);
    for (size_t i = 0; i < c.width; i++)
        memcpy(&p->padding[i], p->layout.steps.pad_color, sizeof *p->padding);

    ptrdiff_t bytes = (ptrdiff_t)w->element_bytes, x_step = c.x_step * bytes;
    size_t right = x->offset + x->count;
    for (size_t row = 0; row < c.height; row++) {
        uint8_t *start = input + (c.origin + (ptrdiff_t)row * c.y_step) * bytes;
        if (row < y->offset || row - y->offset >= y->count) {
            tn_write_pixels(w, p->padding, c.width, start);
            continue;
        }
        tn_write_pixels(w, p->padding, x->offset, start);
        tn_write_pixels(w, tn_resize_row(&p->resizer, row - y->offset), x->count,
                        start + (ptrdiff_t)x->offset * x_step);
        if (right < c.width)
            tn_write_pixels(w, p->padding, c.width - right, start + (ptrdiff_t)right * x_step);
    }
}

tenon_status tenon_image_shape(const tenon_image *image, const tenon_port *port, int64_t *dims, tenon_error *error)
{
    plan p;
    tenon_status status = make_plan(image, port, &p, error);
    if (status == TENON_OK)
        memcpy(dims, p.layout.dims, port->rank * sizeof *dims);
    return status;
}

size_t tenon_image_scratch_bytes(const tenon_image *image, const tenon_port *port)
{
    plan p;
    return make_plan(image, port, &p, NULL) == TENON_OK ? p.scratch_bytes : 0;
}

tenon_status tn_image_to_input(const tn_pixel_kernels *kernels, const tenon_image *image, const tenon_port *port,
                               void *input, void *scratch, size_t scratch_bytes, tenon_error *error)
{
    plan p;
    tenon_status status = make_plan(image, port, &p, error);
    if (status != TENON_OK)
        return status;
    if (!p.frame.planes.starts[0] || !input)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "the pixels or the input are NULL");
    if (!scratch || scratch_bytes < p.scratch_bytes)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "this image needs %zu bytes of scratch memory",
                               p.scratch_bytes);
    uint8_t *aligned = (uint8_t *)scratch + -(uintptr_t)scratch % TN_IMAGE_ALIGNMENT;
    memset(aligned, 0, (size_t)share_scratch(&p, (tn_image_scratch){.memory = aligned}));
    paint(&p, kernels, port, input);
    return TENON_OK;
}

tenon_status tenon_image_to_input(const tenon_image *image, const tenon_port *port, void *input, void *scratch,
                                  size_t scratch_bytes, tenon_error *error)
{
    return tn_image_to_input(tn_available_isa(0)->pixels, image, port, input, scratch, scratch_bytes, error);
}
