/* Places a picture on an upright canvas, and writes the canvas, turned, into an input. */
#include "tenon/image.h"

#include "runtime/format/failure.h"
#include "runtime/image/levels.h"
#include "runtime/image/resize.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

typedef struct canvas {
    size_t width, height;
    ptrdiff_t origin, x_step, y_step, channel_step; /* in the input's elements */
} canvas;

typedef struct plan {
    tn_image_layout layout;
    tn_resizer resizer;
    canvas canvas;
    size_t scratch_bytes;
} plan;

static const struct {
    uint8_t bytes, offsets[3]; /* of red, green and blue */
} pixel_formats[] = {
    [TENON_PIXELS_RGB] = {3, {0, 1, 2}},  [TENON_PIXELS_BGR] = {3, {2, 1, 0}},  [TENON_PIXELS_RGBA] = {4, {0, 1, 2}},
    [TENON_PIXELS_BGRA] = {4, {2, 1, 0}}, [TENON_PIXELS_GREY] = {1, {0, 0, 0}},
};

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

static tn_resizer source_of(const tenon_image *image, const tn_image_layout *l)
{
    const tenon_preprocess *steps = &l->steps;
    tn_resizer r = {.x = l->x,
                    .y = l->y,
                    .filter = steps->filter,
                    .pixel_bytes = pixel_formats[image->format].bytes,
                    .channels = l->channels};
    r.stride = image->stride ? image->stride : image->width * r.pixel_bytes;
    r.pixels = image->pixels;
    if (r.pixels && steps->crop_width)
        r.pixels += steps->crop_y * r.stride + steps->crop_x * r.pixel_bytes;
    for (size_t c = 0; c < 3; c++)
        r.channel_offsets[c] = pixel_formats[image->format].offsets[steps->color == TENON_COLOR_BGR ? 2 - c : c];
    return r;
}

static tenon_status make_plan(const tenon_image *image, const tenon_port *port, plan *p, tenon_error *error)
{
    tenon_status status = tn_lay_out_image(image, port, &p->layout, error);
    if (status != TENON_OK)
        return status;
    if ((size_t)image->format >= sizeof pixel_formats / sizeof pixel_formats[0])
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "%d is not a pixel format", (int)image->format);
    if (image->stride && image->stride < (size_t)image->width * pixel_formats[image->format].bytes)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "the stride, %zu bytes, is shorter than a row",
                               image->stride);
    p->resizer = source_of(image, &p->layout);
    p->canvas = canvas_of(&p->layout);
    /* The levels, aligned; then one channel of a canvas row; then the resizer's. */
    uint64_t bytes =
        _Alignof(tn_levels) + p->resizer.channels * sizeof(tn_levels) + p->canvas.width + tn_resizer_plan(&p->resizer);
    if (bytes > PTRDIFF_MAX)
        return tn_runtime_fail(error, TENON_OVER_LIMIT, "resizing this image needs more memory than can be addressed");
    p->scratch_bytes = (size_t)bytes;
    return TENON_OK;
}

static void paint(plan *p, const tenon_port *port, uint8_t *input, uint8_t *scratch)
{
    const canvas *c = &p->canvas;
    tn_resizer *r = &p->resizer;
    tn_levels *levels = (tn_levels *)(scratch + -(uintptr_t)scratch % _Alignof(tn_levels));
    uint8_t *padded = (uint8_t *)(levels + r->channels);
    for (size_t channel = 0; channel < r->channels; channel++)
        tn_fill_levels(port, channel, &levels[channel]);
    tn_resizer_start(r, padded + c->width);

    size_t element_bytes = tenon_dtype_size(port->dtype);
    for (size_t y = 0; y < c->height; y++) {
        const uint8_t *row =
            y >= r->y.offset && y - r->y.offset < r->y.count ? tn_resizer_row(r, y - r->y.offset) : NULL;
        for (size_t channel = 0; channel < r->channels; channel++) {
            memset(padded, p->layout.steps.pad_color[channel], c->width);
            if (row)
                memcpy(padded + r->x.offset, row + channel * r->pitch, r->width);
            ptrdiff_t start = c->origin + (ptrdiff_t)y * c->y_step + (ptrdiff_t)channel * c->channel_step;
            tn_store_levels(&levels[channel], element_bytes, padded, c->width, input + (size_t)start * element_bytes,
                            c->x_step);
        }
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

tenon_status tenon_image_to_input(const tenon_image *image, const tenon_port *port, void *input, void *scratch,
                                  size_t scratch_bytes, tenon_error *error)
{
    plan p;
    tenon_status status = make_plan(image, port, &p, error);
    if (status != TENON_OK)
        return status;
    if (!image->pixels || !input)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "the pixels or the input are NULL");
    if (!scratch || scratch_bytes < p.scratch_bytes)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "this image needs %zu bytes of scratch memory",
                               p.scratch_bytes);
    paint(&p, port, input, scratch);
    return TENON_OK;
}
