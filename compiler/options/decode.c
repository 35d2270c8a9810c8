/* The options that turn a detector's head into boxes. */
#include "compiler/options/setters.h"

tenon_status tn_set_decode(tenon_options *options, const char *text, tenon_error *error)
{
    TN_TRY(tn_check_decoder_name(text, error));
    options->boundary.decode.decoder = tn_arena_string(&options->arena, text);
    return options->boundary.decode.decoder ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_set_min_score(tenon_options *options, const char *text, tenon_error *error)
{
    double score;
    if (!tn_scan_plainly(tn_scan_number, text, &score) || score < 0 || score >= 1)
        return tn_fail(error, TENON_BAD_MODEL, "expected a number from 0 to below 1, such as 0.25");
    options->boundary.decode.min_score = (float)score;
    options->boundary.decode.has_min_score = true;
    return TENON_OK;
}

tenon_status tn_set_max_iou(tenon_options *options, const char *text, tenon_error *error)
{
    double overlap;
    if (!tn_scan_plainly(tn_scan_number, text, &overlap) || (float)overlap <= 0 || overlap > 1)
        return tn_fail(error, TENON_BAD_MODEL, "expected a number above 0 and up to 1, such as 0.45");
    options->boundary.decode.max_iou = (float)overlap;
    options->boundary.decode.has_max_iou = true;
    return TENON_OK;
}

tenon_status tn_set_max_boxes(tenon_options *options, const char *text, tenon_error *error)
{
    uint32_t *count = &options->boundary.decode.max_boxes;
    return tn_parse_decimal(text, count) && *count >= 1 && *count <= TN_MOST_BOXES
               ? TENON_OK
               : tn_fail(error, TENON_BAD_MODEL, "expected a number from 1 to %d", TN_MOST_BOXES);
}

tenon_status tn_set_labels(tenon_options *options, const char *text, tenon_error *error)
{
    options->boundary.decode.has_labels = true;
    options->labels = tn_arena_string(&options->arena, text);
    return options->labels ? TENON_OK : tn_out_of_memory(error);
}
