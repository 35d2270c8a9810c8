/* The options that say which model is read, and how it is cut, presented and written as ONNX. */
#include "compiler/export/onnx/export.h"
#include "compiler/import/formats.h"
#include "compiler/options/setters.h"

#include <stdlib.h>
#include <string.h>

static tenon_status add_names(tenon_options *options, tn_name_list *names, const char *text, tenon_error *error)
{
    TN_TRY(tn_split_list(options, text, names, error));
    for (size_t i = 0; i < names->count; i++)
        if (!*names->items[i])
            return tn_fail(error, TENON_BAD_MODEL, "a name is empty");
    return TENON_OK;
}

tenon_status tn_set_constant(tenon_options *options, const char *text, tenon_error *error)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return tn_fail(error, TENON_BAD_MODEL, "expected NAME=NUMBER or NAME=FILE.npy");
    const char *value = equals + 1;
    tn_frozen_input constant = {.name = tn_arena_copy(&options->arena, text, (size_t)(equals - text))};
    bool is_number = tn_scan_plainly(tn_scan_number, value, &constant.number);
    if (tn_same_word(value, "true") || tn_same_word(value, "false")) {
        constant.number = tn_same_word(value, "true");
        is_number = true;
    }
    constant.path = is_number ? NULL : tn_arena_string(&options->arena, value);
    if (!constant.name || (!is_number && !constant.path) || !TN_PUSH(&options->arena, &options->constants, constant))
        return tn_out_of_memory(error);
    return TENON_OK;
}

static size_t count_stars(const char *text)
{
    const char *first = strchr(text, '*');
    return first ? 1 + (first != strrchr(text, '*')) : 0;
}

tenon_status tn_set_feed(tenon_options *options, const char *text, tenon_error *error)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return tn_fail(error, TENON_BAD_MODEL, "expected OUTPUT=INPUT");
    tn_feed feed = {tn_arena_copy(&options->arena, text, (size_t)(equals - text)),
                    tn_arena_string(&options->arena, equals + 1)};
    if (!feed.output || !feed.input || !TN_PUSH(&options->arena, &options->boundary.feeds, feed))
        return tn_out_of_memory(error);
    if (count_stars(feed.output) > 1 || count_stars(feed.output) != count_stars(feed.input))
        return tn_fail(error, TENON_BAD_MODEL, "both names must have one *, or neither");
    return TENON_OK;
}

tenon_status tn_set_framework(tenon_options *options, const char *text, tenon_error *error)
{
    return tn_find_framework(text, &options->framework, error);
}

tenon_status tn_set_channels_first(tenon_options *options, const char *text, tenon_error *error)
{
    return add_names(options, &options->boundary.channels_first, text, error);
}

tenon_status tn_set_outputs(tenon_options *options, const char *text, tenon_error *error)
{
    return add_names(options, &options->boundary.outputs, text, error);
}

tenon_status tn_set_opset(tenon_options *options, const char *text, tenon_error *error)
{
    char *end;
    long opset = strtol(text, &end, 10);
    if (*end || opset < TN_OLDEST_EXPORT_OPSET || opset > TN_NEWEST_EXPORT_OPSET)
        return tn_fail(error, TENON_BAD_MODEL, "expected a number from %d to %d", TN_OLDEST_EXPORT_OPSET,
                       TN_NEWEST_EXPORT_OPSET);
    options->opset = (int)opset;
    return TENON_OK;
}

tenon_status tn_set_states(tenon_options *options, const char *text, tenon_error *error)
{
    bool initial;
    TN_TRY(tn_choose_word(text, "ports", "initial", &initial, error));
    options->states = initial ? TN_STATES_INITIAL : TN_STATES_PORTS;
    return TENON_OK;
}
