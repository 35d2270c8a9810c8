#include "compiler/report/simulate/masks.h"

#include "compiler/base/file.h"
#include "compiler/data/decode.h"

#include <inttypes.h>
#include <math.h>

enum {
    SOFT_EDGE_GREYS = 8 /* fewer are more likely the numbers of other classes */
};

double tn_mean_iou(const tn_overlap *overlap)
{
    double sum = 0, classes = 0;
    for (size_t c = 0; c < TN_NO_CLASS; c++) {
        if (overlap->either[c]) {
            sum += (double)overlap->shared[c] / (double)overlap->either[c];
            classes++;
        }
    }
    return classes ? sum / classes : NAN;
}

size_t tn_blank_padding(tn_mask both[2], const tenon_placement *placement)
{
    const float sliver = 0.01F; /* of a pixel, which rounding may leave of a cell that only touches the frame */
    float width = (float)(1 / both->across), height = (float)(1 / both->down);
    size_t left = 0;
    for (size_t y = 0, i = 0; y < both->height; y++) {
        for (size_t x = 0; x < both->width; x++, i++) {
            float box[] = {(float)x * width, (float)y * height, (float)(x + 1) * width, (float)(y + 1) * height};
            tenon_box_to_frame(placement, box, box);
            if (box[2] - box[0] > sliver && box[3] - box[1] > sliver)
                left++;
            else
                both[0].classes[i] = both[1].classes[i] = TN_NO_CLASS;
        }
    }
    return left;
}

/* White on black, perhaps with soft edges, as against the numbers 0 and 1 with 255 for what is ignored. */
static bool is_white_on_black(tn_mask_reader *reader, const bool *present)
{
    size_t greys = 0;
    for (size_t value = 1; value < UINT8_MAX; value++)
        greys += present[value];
    reader->has_ones |= present[1] && greys == 1;
    return present[UINT8_MAX] && !reader->has_ones && (!greys || greys >= SOFT_EDGE_GREYS);
}

static tenon_status number_pixels(tn_mask_reader *reader, int64_t class_count, tn_mask *mask, tenon_error *error)
{
    size_t pixels = mask->width * mask->height;
    bool present[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < pixels; i++)
        present[mask->classes[i]] = true;
    bool is_bright = class_count == 2 && !reader->offset && is_white_on_black(reader, present);
    reader->bright += is_bright;
    if (reader->bright && reader->has_ones)
        return tn_fail(error, TENON_BAD_DATA,
                       "this mask marks objects with 1, but an earlier one had only 0 and 255; use one way in all, and "
                       "where 255 is to be ignored, start with a mask that has a 1");
    uint8_t classes[UINT8_MAX + 1];
    for (int value = 0; value <= UINT8_MAX; value++) {
        int64_t number = is_bright ? value > UINT8_MAX / 2 : value + reader->offset;
        bool is_ignored = !present[value] || number < 0 || (value == TN_NO_CLASS && !is_bright);
        if (!is_ignored && number >= class_count)
            return tn_fail(error, TENON_BAD_DATA,
                           "class %" PRId64 " is not among the model's 0 to %" PRId64
                           "; a pixel's value is its class, or 255 to ignore it, and --label-offset shifts every label",
                           number, class_count - 1);
        classes[value] = is_ignored ? TN_NO_CLASS : (uint8_t)number;
        reader->has_objects |= !is_ignored && number > 0;
    }
    for (size_t i = 0; i < pixels; i++)
        mask->classes[i] = classes[mask->classes[i]];
    return TENON_OK;
}

tenon_status tn_read_mask(tn_mask_reader *reader, const char *path, int64_t class_count, tn_mask *mask,
                          tenon_error *error)
{
    tn_buffer file = {0};
    tn_picture picture = {.limits = reader->limits, .as_numbers = true};
    tenon_status status = tn_read_file(path, reader->limits, &file, error);
    if (status == TENON_OK)
        status = tn_name_failure(tn_decode_png((const uint8_t *)file.data, file.size, &picture, error), path, error);
    tn_buffer_free(&file);
    *mask = (tn_mask){picture.pixels, picture.width, picture.height, 1, 1};
    return status == TENON_OK ? tn_name_failure(number_pixels(reader, class_count, mask, error), path, error) : status;
}
