/* From an input's coordinates back to the frame's. */
#include "runtime/image/frame.h"
#include "runtime/image/layout.h"

#include <math.h>

/* `map` gives a coordinate on the canvas, and then gives it in the frame. */
static void undo_resizing(const tn_image_axis *axis, double *map)
{
    double scale = (double)axis->source / (double)axis->resized;
    map[0] *= scale;
    map[1] *= scale;
    map[2] = (map[2] - (double)axis->offset + (double)axis->first) * scale + (double)axis->source_start;
}

tenon_status tenon_image_placement(const tenon_image *image, const tenon_port *port, tenon_placement *placement,
                                   tenon_error *error)
{
    tn_image_layout layout;
    tn_frame frame;
    tenon_status status = tn_lay_out_image(image, port, &layout, error);
    if (status == TENON_OK)
        status = tn_describe_frame(image, layout.steps.color, &frame, error);
    if (status != TENON_OK)
        return status;
    double right = (double)layout.x.canvas, bottom = (double)layout.y.canvas;
    const tenon_placement by_turns[] = {{.x = {1, 0, 0}, .y = {0, 1, 0}},
                                        {.x = {0, 1, 0}, .y = {-1, 0, bottom}},
                                        {.x = {-1, 0, right}, .y = {0, -1, bottom}},
                                        {.x = {0, -1, right}, .y = {1, 0, 0}}};
    *placement = by_turns[layout.steps.quarter_turns];
    undo_resizing(&layout.x, placement->x);
    undo_resizing(&layout.y, placement->y);
    placement->width = image->width;
    placement->height = image->height;
    return TENON_OK;
}

static float to_frame(const double *map, const float *point, uint32_t side)
{
    return (float)fmin(fmax(map[0] * point[0] + map[1] * point[1] + map[2], 0), side);
}

void tenon_box_to_frame(const tenon_placement *placement, const float *input_box, float *frame_box)
{
    float x0 = to_frame(placement->x, input_box, placement->width);
    float y0 = to_frame(placement->y, input_box, placement->height);
    float x1 = to_frame(placement->x, input_box + 2, placement->width);
    float y1 = to_frame(placement->y, input_box + 2, placement->height);
    frame_box[0] = fminf(x0, x1);
    frame_box[1] = fminf(y0, y1);
    frame_box[2] = fmaxf(x0, x1);
    frame_box[3] = fmaxf(y0, y1);
}
