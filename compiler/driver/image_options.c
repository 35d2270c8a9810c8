/* The options that say how an image is fitted to an input. */
#include "compiler/base/text.h"
#include "compiler/driver/options.h"

#include <stdlib.h>

tenon_status tn_set_image_layout(tenon_options *options, const char *text, tenon_error *error)
{
    bool channels_first = tn_same_word(text, "nchw");
    if (!channels_first && !tn_same_word(text, "nhwc"))
        return tn_fail(error, TENON_BAD_MODEL, "expected nchw or nhwc");
    options->preprocess.layout = channels_first ? TN_IMAGE_CHANNELS_FIRST : TN_IMAGE_CHANNELS_LAST;
    return TENON_OK;
}

tenon_status tn_set_keep_aspect_ratio(tenon_options *options, const char *text, tenon_error *error)
{
    bool keep = tn_same_word(text, "true");
    if (!keep && !tn_same_word(text, "false"))
        return tn_fail(error, TENON_BAD_MODEL, "expected true or false");
    if (!keep || options->preprocess.fit == TENON_FIT_STRETCH)
        options->preprocess.fit = keep ? TENON_FIT_PAD_END : TENON_FIT_STRETCH;
    return TENON_OK;
}

tenon_status tn_set_pad_mode(tenon_options *options, const char *text, tenon_error *error)
{
    static const char *const modes[] = {
        [TENON_FIT_STRETCH] = "none", [TENON_FIT_PAD_END] = "end", [TENON_FIT_PAD_CENTER] = "center"};
    for (options->preprocess.fit = 0; options->preprocess.fit < TN_COUNT(modes); options->preprocess.fit++)
        if (tn_same_word(text, modes[options->preprocess.fit]))
            return TENON_OK;
    return tn_fail(error, TENON_BAD_MODEL, "expected end, center or none");
}

tenon_status tn_set_rotate(tenon_options *options, const char *text, tenon_error *error)
{
    static const char *const degrees[] = {"0", "90", "180", "270"};
    for (uint32_t turns = 0; turns < TN_COUNT(degrees); turns++) {
        if (strcmp(text, degrees[turns]) == 0) {
            options->preprocess.quarter_turns = turns;
            return TENON_OK;
        }
    }
    return tn_fail(error, TENON_BAD_MODEL, "expected 0, 90, 180 or 270");
}

tenon_status tn_set_crop(tenon_options *options, const char *text, tenon_error *error)
{
    tn_preprocess_request *request = &options->preprocess;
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
