#include "runtime/image/layout.h"

#include "runtime/format/failure.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

static size_t channel_count(const tenon_preprocess *steps)
{
    return steps->color == TENON_COLOR_GREY ? 1 : 3;
}

static bool is_side(int64_t pixels)
{
    return pixels >= 1 && pixels <= TENON_MAX_IMAGE_SIDE;
}

static bool read_steps(const tenon_preprocess *given, tenon_preprocess *steps)
{
    if (given->struct_size < offsetof(tenon_preprocess, from_model_file))
        return false;
    *steps = (tenon_preprocess){0};
    memcpy(steps, given, given->struct_size < sizeof *steps ? given->struct_size : sizeof *steps);
    if (steps->color > TENON_COLOR_GREY || steps->fit > TENON_FIT_CROP_CENTER || steps->quarter_turns > 3 ||
        steps->filter > TENON_FILTER_OPENCV || steps->shorter_side > TENON_MAX_IMAGE_SIDE)
        return false;
    for (size_t c = 0; c < channel_count(steps); c++)
        if (!isfinite(steps->mean[c]) || !isfinite(steps->std[c]) || steps->std[c] == 0)
            return false;
    return true;
}

static int64_t least_size(const tenon_port *port, uint32_t axis)
{
    int64_t least = port->bounded_axes >> axis & 1 ? port->least_dims[axis] : port->dims[axis];
    return least > 1 ? least : 1;
}

static bool holds_image(const tenon_port *port)
{
    if (port->rank != 3 && (port->rank != 4 || least_size(port, 0) != 1))
        return false;
    uint64_t bytes = port->dtype == TENON_BOOL ? 0 : tenon_dtype_size(port->dtype);
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        if (!is_side(port->dims[axis]) || least_size(port, axis) > port->dims[axis] ||
            bytes > port->bytes / (uint64_t)port->dims[axis])
            return false;
        bytes *= (uint64_t)port->dims[axis];
    }
    return port->dims[port->rank - (port->preprocess->channels_first ? 3 : 1)] ==
               (int64_t)channel_count(port->preprocess) &&
           bytes && isfinite(port->scale) && bytes == port->bytes;
}

static tenon_status check(const tenon_image *image, const tenon_port *port, tenon_preprocess *steps, tenon_error *error)
{
    if (!image || !port || !port->preprocess)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "an image and an input that has preprocessing are needed");
    if (!read_steps(port->preprocess, steps) || !holds_image(port))
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "the preprocessing is invalid, or does not fit the input");
    if (!is_side(image->width) || !is_side(image->height))
        return tn_runtime_fail(error, TENON_BAD_DATA, "the image is %lux%lu; each side must be 1 to %d pixels",
                               (unsigned long)image->width, (unsigned long)image->height, TENON_MAX_IMAGE_SIDE);
    if (steps->crop_width && (!steps->crop_height || (uint64_t)steps->crop_x + steps->crop_width > image->width ||
                              (uint64_t)steps->crop_y + steps->crop_height > image->height))
        return tn_runtime_fail(
            error, TENON_BAD_DATA, "the crop, %lux%lu at (%lu, %lu), is not inside the %lux%lu image",
            (unsigned long)steps->crop_width, (unsigned long)steps->crop_height, (unsigned long)steps->crop_x,
            (unsigned long)steps->crop_y, (unsigned long)image->width, (unsigned long)image->height);
    return TENON_OK;
}

static uint32_t height_axis(const tenon_port *port)
{
    return port->rank - (port->preprocess->channels_first ? 2 : 3);
}

/* side * to / from, rounded half up, from 1 to `limit`. */
static size_t scaled_side(uint64_t side, uint64_t from, uint64_t to, size_t limit)
{
    uint64_t scaled = (2 * side * to + from) / (2 * from); /* NOLINT(clang-analyzer-core.DivideZero): no side is 0 */
    if (scaled > limit)
        return limit;
    return scaled ? (size_t)scaled : 1;
}

/* Scales the picture until one of its sides is `to`. */
static void scale_sides(const size_t *source, int which, int64_t to, int64_t *sides)
{
    sides[which] = to;
    sides[!which] = (int64_t)scaled_side(source[!which], source[which], (uint64_t)to, TENON_MAX_IMAGE_SIDE + 1);
}

/* As torchvision's Resize, which rounds the longer side down. */
static void resize_by(tn_image_axis *leader, uint64_t size, tn_image_axis *follower)
{
    leader->resized = size;
    follower->resized = size * follower->source / leader->source;
}

static void resize_by_shorter_side(tn_image_layout *l)
{
    bool is_tall = l->x.source <= l->y.source;
    resize_by(is_tall ? &l->x : &l->y, l->steps.shorter_side, is_tall ? &l->y : &l->x);
}

static int64_t clamp_side(uint64_t side, int64_t least, int64_t most)
{
    if (side > (uint64_t)most)
        return most;
    return (int64_t)side < least ? least : (int64_t)side;
}

/* Returns whether the shape follows the picture's own aspect ratio, so that there is nothing to pad or to cut. */
static bool choose_shape(const tenon_port *port, tn_image_layout *l, const tn_image_axis *down,
                         const tn_image_axis *across)
{
    memcpy(l->dims, port->dims, port->rank * sizeof *l->dims);
    if (port->rank == 4)
        l->dims[0] = 1;
    uint32_t axis = height_axis(port);
    if (!(port->bounded_axes >> axis & 3))
        return false;
    const char *const *names = port->size_names + axis;
    bool is_square = names[0] && names[1] && !strcmp(names[0], names[1]), cuts = l->steps.fit == TENON_FIT_CROP_CENTER;
    const int64_t least[] = {least_size(port, axis), least_size(port, axis + 1)}, *most = port->dims + axis;
    int64_t *chosen = l->dims + axis;
    if (down->resized) { /* the shorter side has settled the scale */
        chosen[0] = clamp_side(is_square ? l->steps.shorter_side : down->resized, least[0], most[0]);
        chosen[1] = clamp_side(is_square ? l->steps.shorter_side : across->resized, least[1], most[1]);
        return false;
    }
    size_t source[] = {down->source, across->source};
    if (is_square)
        source[0] = source[1] = source[(source[1] > source[0]) != cuts];
    int64_t sides[] = {(int64_t)source[0], (int64_t)source[1]};
    for (int i = 0; i < 2; i++)
        if (sides[i] > most[i])
            scale_sides(source, i, most[i], sides);
    for (int i = 0; i < 2; i++)
        if (sides[i] < least[i])
            scale_sides(source, i, least[i], sides);
    for (int i = 0; i < 2; i++)
        chosen[i] = sides[i] < most[i] ? sides[i] : most[i];
    return !is_square && chosen[0] == sides[0] && chosen[1] == sides[1];
}

/* The size at which the whole picture just fits on the canvas. */
static uint64_t size_within(const tn_image_axis *axis, const tn_image_axis *other, uint32_t filter)
{
    if (filter == TENON_FILTER_PILLOW)
        return scaled_side(axis->source, other->source, other->canvas, axis->canvas);
    /* In doubles, and half to even, as Ultralytics' LetterBox. */
    double scale = fmin((double)axis->canvas / (double)axis->source, (double)other->canvas / (double)other->source);
    return (uint64_t)fmax(rint((double)axis->source * scale), 1);
}

static void choose_sizes(uint32_t fit, uint32_t filter, tn_image_axis *x, tn_image_axis *y)
{
    if (fit == TENON_FIT_CROP_CENTER) {
        bool is_tall = (uint64_t)x->source * y->canvas <= (uint64_t)y->source * x->canvas;
        resize_by(is_tall ? x : y, is_tall ? x->canvas : y->canvas, is_tall ? y : x);
        return;
    }
    x->resized = fit == TENON_FIT_STRETCH ? x->canvas : size_within(x, y, filter);
    y->resized = fit == TENON_FIT_STRETCH ? y->canvas : size_within(y, x, filter);
}

static void place(tn_image_axis *axis, uint32_t fit)
{
    if (axis->resized > axis->canvas) {
        uint64_t excess = axis->resized - axis->canvas;
        axis->first = excess / 2 + (excess % 4 == 3); /* half to even, as torchvision's CenterCrop */
        axis->count = axis->canvas;
    } else {
        axis->count = (size_t)axis->resized;
        axis->offset = fit == TENON_FIT_PAD_END ? 0 : (axis->canvas - axis->count) / 2;
    }
}

tenon_status tn_lay_out_image(const tenon_image *image, const tenon_port *port, tn_image_layout *layout,
                              tenon_error *error)
{
    const tenon_preprocess *steps = &layout->steps;
    tenon_status status = check(image, port, &layout->steps, error);
    if (status != TENON_OK)
        return status;
    layout->channels = channel_count(steps);
    layout->x = (tn_image_axis){.source = image->width};
    layout->y = (tn_image_axis){.source = image->height};
    if (steps->crop_width) {
        layout->x = (tn_image_axis){.source_start = steps->crop_x, .source = steps->crop_width};
        layout->y = (tn_image_axis){.source_start = steps->crop_y, .source = steps->crop_height};
    }
    bool has_sizes = steps->fit == TENON_FIT_CROP_CENTER && steps->shorter_side, turned = steps->quarter_turns % 2;
    if (has_sizes)
        resize_by_shorter_side(layout);
    tn_image_axis *down = turned ? &layout->x : &layout->y, *across = turned ? &layout->y : &layout->x;
    bool fills_canvas = choose_shape(port, layout, down, across);
    down->canvas = (size_t)layout->dims[height_axis(port)];
    across->canvas = (size_t)layout->dims[height_axis(port) + 1];
    if (!has_sizes)
        choose_sizes(fills_canvas ? TENON_FIT_STRETCH : steps->fit, steps->filter, &layout->x, &layout->y);
    place(&layout->x, steps->fit);
    place(&layout->y, steps->fit);
    return TENON_OK;
}
