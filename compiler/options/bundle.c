/* The options that say how models are packed into a bundle. */
#include "compiler/compat/kneron/batch_params.h"
#include "compiler/options/setters.h"

#define MAX_JOBS 256

typedef bool number_parser(const char *text, uint32_t *number);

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
    return add_numbers(options, &options->ids, tn_parse_decimal, text, "a whole number from 0 to 4294967295", error);
}

tenon_status tn_set_versions(tenon_options *options, const char *text, tenon_error *error)
{
    return add_numbers(options, &options->versions, tn_parse_version, text, TN_VERSION_FORM, error);
}

tenon_status tn_set_compress(tenon_options *options, const char *text, tenon_error *error)
{
    options->given.compress = true;
    return tn_choose_word(text, "false", "true", &options->compress, error);
}

tenon_status tn_set_output_buffers(tenon_options *options, const char *text, tenon_error *error)
{
    options->given.output_buffers = true;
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
    if (!tn_parse_decimal(text, &options->jobs) || options->jobs < 1 || options->jobs > MAX_JOBS)
        return tn_fail(error, TENON_BAD_MODEL, "expected a number from 1 to %d", MAX_JOBS);
    return TENON_OK;
}

/* The reader comes with the option, so that tenon-run, which lacks it, needs no JSON parser. */
tenon_status tn_set_key_config(tenon_options *options, const char *text, tenon_error *error)
{
    options->read_key_config = tn_read_key_config;
    options->key_config = tn_arena_string(&options->arena, text);
    return options->key_config ? TENON_OK : tn_out_of_memory(error);
}
