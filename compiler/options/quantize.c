/* The options of quantising, and of scoring the result. */
#include "compiler/options/setters.h"

#include <stdlib.h>

/* The text is taken whole, since a path or a layer's name may hold commas. */
tenon_status tn_set_calibration(tenon_options *options, const char *text, tenon_error *error)
{
    const char *operand = tn_arena_string(&options->arena, text);
    return operand && TN_PUSH(&options->arena, &options->calibration, operand) ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_set_keep_float(tenon_options *options, const char *text, tenon_error *error)
{
    const char *name = tn_arena_string(&options->arena, text);
    return name && TN_PUSH(&options->arena, &options->quantize.keep_float, name) ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_set_ranges(tenon_options *options, const char *text, tenon_error *error)
{
    static const char *const methods[] = {
        [TN_RANGE_LEAST_ERROR] = "least-error", [TN_RANGE_MIN_MAX] = "min-max", [TN_RANGE_PERCENTILE] = "percentile"};
    size_t index;
    TN_TRY(tn_choose_among(text, methods, TN_COUNT(methods), &index, error));
    options->given.range_method = true;
    options->quantize.range_method = (tn_range_method)index;
    return TENON_OK;
}

tenon_status tn_set_activations(tenon_options *options, const char *text, tenon_error *error)
{
    size_t index;
    TN_TRY(tn_choose_among(text, tn_activations_names, TN_COUNT(tn_activations_names), &index, error));
    options->quantize.activations = (tn_activations)index;
    return TENON_OK;
}

tenon_status tn_set_weights(tenon_options *options, const char *text, tenon_error *error)
{
    size_t index;
    TN_TRY(tn_choose_among(text, tn_weights_names, TN_COUNT(tn_weights_names), &index, error));
    options->quantize.weights = (tn_weights)(TN_WEIGHTS_INT8 + index);
    return TENON_OK;
}

static tenon_status choose_port_type(const char *text, tenon_dtype *type, tenon_error *error)
{
    static const char *const names[] = {"float32", "uint8", "int8"};
    static const tenon_dtype types[] = {0, TENON_UINT8, TENON_INT8};
    size_t index;
    TN_TRY(tn_choose_among(text, names, TN_COUNT(names), &index, error));
    *type = types[index];
    return TENON_OK;
}

tenon_status tn_set_input_type(tenon_options *options, const char *text, tenon_error *error)
{
    options->given.input_type = true;
    return choose_port_type(text, &options->quantize.input_type, error);
}

tenon_status tn_set_output_type(tenon_options *options, const char *text, tenon_error *error)
{
    options->given.output_type = true;
    return choose_port_type(text, &options->quantize.output_type, error);
}

/* The option for either half wins, in whatever order they come. */
tenon_status tn_set_io_type(tenon_options *options, const char *text, tenon_error *error)
{
    tenon_dtype type;
    TN_TRY(choose_port_type(text, &type, error));
    if (!options->given.input_type)
        options->quantize.input_type = type;
    if (!options->given.output_type)
        options->quantize.output_type = type;
    return TENON_OK;
}

tenon_status tn_set_percentile(tenon_options *options, const char *text, tenon_error *error)
{
    double percent;
    TN_TRY(tn_scan_value(tn_scan_number, text, &percent, "a percentage, such as 99.9", error));
    if (percent < 50 || percent > 100)
        return tn_fail(error, TENON_BAD_MODEL, "expected a percentage from 50 to 100, such as 99.9");
    options->given.range_method = true;
    options->quantize.range_method = TN_RANGE_PERCENTILE;
    options->quantize.kept_fraction = percent / 100;
    return TENON_OK;
}

tenon_status tn_set_min_sqnr(tenon_options *options, const char *text, tenon_error *error)
{
    options->quantize.has_min_sqnr = true;
    return tn_scan_value(tn_scan_number, text, &options->quantize.min_sqnr, "decibels, such as 25", error);
}

tenon_status tn_set_label_offset(tenon_options *options, const char *text, tenon_error *error)
{
    char *end;
    options->label_offset = strtoll(text, &end, 10);
    if (end == text || *end || options->label_offset < INT32_MIN || options->label_offset > INT32_MAX)
        return tn_fail(error, TENON_BAD_MODEL, "expected a whole number");
    return TENON_OK;
}
