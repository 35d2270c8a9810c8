/* The options that say how models are packed into a bundle. */
#include "compiler/options/setters.h"

#include <stdlib.h>
#include <string.h>

#define MAX_JOBS 256

typedef bool number_parser(const char *text, uint32_t *number);

static bool parse_decimal(const char *text, uint32_t *number)
{
    unsigned long long value = strtoull(text, NULL, 10);
    *number = (uint32_t)value;
    return *text && !text[strspn(text, "0123456789")] && value <= UINT32_MAX;
}

static tenon_status add_numbers(tenon_options *options, tn_number_list *list, number_parser *parse, const char *text,
                                const char *expected, tenon_error *error)
{
    tn_name_list items = {0};
    TN_TRY(tn_split_list(options, text, &items, error));
    for (size_t i = 0; i < items.count; i++) {
        uint32_t number;
        if (!parse(items.items[i], &number))
            return tn_fail(error, TENON_BAD_MODEL, "expected %s for each model", expected);
        if (!TN_PUSH(&options->arena, list, number))
            return tn_out_of_memory(error);
    }
    return TENON_OK;
}

tenon_status tn_set_ids(tenon_options *options, const char *text, tenon_error *error)
{
    return add_numbers(options, &options->ids, parse_decimal, text, "a whole number from 0 to 4294967295", error);
}

tenon_status tn_set_versions(tenon_options *options, const char *text, tenon_error *error)
{
    return add_numbers(options, &options->versions, tn_parse_version, text, TN_VERSION_FORM, error);
}

tenon_status tn_set_compress(tenon_options *options, const char *text, tenon_error *error)
{
    return tn_choose_word(text, "false", "true", &options->compress, error);
}

tenon_status tn_set_output_buffers(tenon_options *options, const char *text, tenon_error *error)
{
    return tn_choose_word(text, "shared", "dedicated", &options->dedicated_outputs, error);
}

tenon_status tn_set_format(tenon_options *options, const char *text, tenon_error *error)
{
    return tn_choose_word(text, "binary", "hex", &options->intel_hex, error);
}

tenon_status tn_set_load_address(tenon_options *options, const char *text, tenon_error *error)
{
    options->address.given = true;
    if (!tn_parse_address(text, &options->address.value))
        return tn_fail(error, TENON_BAD_MODEL, "expected " TN_ADDRESS_FORM);
    return TENON_OK;
}

tenon_status tn_set_jobs(tenon_options *options, const char *text, tenon_error *error)
{
    if (!parse_decimal(text, &options->jobs) || options->jobs < 1 || options->jobs > MAX_JOBS)
        return tn_fail(error, TENON_BAD_MODEL, "expected a number from 1 to %d", MAX_JOBS);
    return TENON_OK;
}

tenon_status tn_set_model_id(tenon_options *options, const char *text, tenon_error *error)
{
    if (!parse_decimal(text, &options->model_id))
        return tn_fail(error, TENON_BAD_MODEL, "expected a whole number from 0 to 4294967295");
    return TENON_OK;
}
