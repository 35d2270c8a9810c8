/* The options that say how an image becomes an input. */
#include "compiler/options/setters.h"

#include <math.h>
#include <stdlib.h>

/* One finite number for all channels, or three. */
static bool scan_channel_numbers(const char *text, void *result)
{
    float *numbers = result;
    for (int count = 0; count < 3;) {
        char *end;
        numbers[count] = strtof(text, &end);
        if (end == text || !isfinite(numbers[count++]))
            return false;
        text = end + strspn(end, " ");
        if (!*text && count == 1)
            numbers[1] = numbers[2] = numbers[0];
        if (*text++ != ',')
            return !text[-1] && count != 2;
    }
    return false;
}

static tenon_status set_channel_numbers(tenon_options *options, const char *text, const float **field,
                                        tenon_error *error)
{
    float *numbers = TN_NEW(&options->arena, float, 3);
    if (!numbers)
        return tn_out_of_memory(error);
    TN_TRY(tn_scan_value(scan_channel_numbers, text, numbers, "one number, or three as in 123.7,116.3,103.5", error));
    *field = numbers;
    return TENON_OK;
}

tenon_status tn_set_mean(tenon_options *options, const char *text, tenon_error *error)
{
    return set_channel_numbers(options, text, &options->boundary.preprocess.mean, error);
}

tenon_status tn_set_std(tenon_options *options, const char *text, tenon_error *error)
{
    return set_channel_numbers(options, text, &options->boundary.preprocess.std, error);
}

tenon_status tn_set_image_layout(tenon_options *options, const char *text, tenon_error *error)
{
    bool channels_last;
    TN_TRY(tn_choose_word(text, "nchw", "nhwc", &channels_last, error));
    options->boundary.preprocess.layout = channels_last ? TN_IMAGE_CHANNELS_LAST : TN_IMAGE_CHANNELS_FIRST;
    return TENON_OK;
}

tenon_status tn_set_keep_aspect_ratio(tenon_options *options, const char *text, tenon_error *error)
{
    bool stretch;
    TN_TRY(tn_choose_word(text, "true", "false", &stretch, error));
    options->boundary.preprocess.has_fit = true;
    if (stretch || options->boundary.preprocess.fit == TENON_FIT_STRETCH)
        options->boundary.preprocess.fit = stretch ? TENON_FIT_STRETCH : TENON_FIT_PAD_END;
    return TENON_OK;
}

tenon_status tn_set_pad_mode(tenon_options *options, const char *text, tenon_error *error)
{
    static const char *const modes[] = {"end", "center", "none"};
    static const uint32_t fits[] = {TENON_FIT_PAD_END, TENON_FIT_PAD_CENTER, TENON_FIT_STRETCH};
    size_t index;
    TN_TRY(tn_choose_among(text, modes, TN_COUNT(modes), &index, error));
    options->boundary.preprocess.has_fit = true;
    options->boundary.preprocess.fit = fits[index];
    return TENON_OK;
}

tenon_status tn_set_pad_color(tenon_options *options, const char *text, tenon_error *error)
{
    TN_TRY(set_channel_numbers(options, text, &options->boundary.preprocess.pad_color, error));
    const float *color = options->boundary.preprocess.pad_color;
    for (int c = 0; c < 3; c++)
        if (color[c] < 0 || color[c] > UINT8_MAX || color[c] != floorf(color[c]))
            return tn_fail(error, TENON_BAD_MODEL, "expected whole numbers from 0 to 255");
    return TENON_OK;
}

tenon_status tn_set_center_crop(tenon_options *options, const char *text, tenon_error *error)
{
    bool stretch;
    TN_TRY(tn_choose_word(text, "true", "false", &stretch, error));
    tn_preprocess_request *request = &options->boundary.preprocess;
    request->has_fit |= !stretch;
    if (!stretch || request->fit == TENON_FIT_CROP_CENTER)
        request->fit = stretch ? TENON_FIT_STRETCH : TENON_FIT_CROP_CENTER;
    return TENON_OK;
}

tenon_status tn_set_shorter_side(tenon_options *options, const char *text, tenon_error *error)
{
    uint32_t *pixels = &options->boundary.preprocess.shorter_side;
    if (!tn_parse_decimal(text, pixels) || !*pixels || *pixels > UINT16_MAX)
        return tn_fail(error, TENON_BAD_MODEL, "expected a number of pixels from 1 to %d", UINT16_MAX);
    return tn_set_center_crop(options, "true", error);
}

tenon_status tn_set_resize_filter(tenon_options *options, const char *text, tenon_error *error)
{
    bool opencv;
    TN_TRY(tn_choose_word(text, "pillow", "opencv", &opencv, error));
    options->boundary.preprocess.has_filter = true;
    options->boundary.preprocess.filter = opencv ? TENON_FILTER_OPENCV : TENON_FILTER_PILLOW;
    return TENON_OK;
}

tenon_status tn_set_rotate(tenon_options *options, const char *text, tenon_error *error)
{
    static const char *const degrees[] = {"0", "90", "180", "270"};
    size_t turns;
    TN_TRY(tn_choose_among(text, degrees, TN_COUNT(degrees), &turns, error));
    options->boundary.preprocess.has_rotation = true;
    options->boundary.preprocess.quarter_turns = (uint32_t)turns;
    return TENON_OK;
}

tenon_status tn_set_crop(tenon_options *options, const char *text, tenon_error *error)
{
    options->boundary.preprocess.has_crop = true;
    tn_preprocess_request *request = &options->boundary.preprocess;
    uint32_t *const fields[] = {&request->crop_x, &request->crop_y, &request->crop_width, &request->crop_height};
    for (size_t i = 0; i < TN_COUNT(fields); i++) {
        char *end;
        long long number = strtoll(text, &end, 10);
        if (end == text || number < 0 || number > INT32_MAX || *end != (i + 1 < TN_COUNT(fields) ? ',' : '\0'))
            return tn_fail(error, TENON_BAD_MODEL, "expected four whole numbers of pixels: X,Y,WIDTH,HEIGHT");
        *fields[i] = (uint32_t)number;
        text = end + 1;
    }
    return TENON_OK;
}
