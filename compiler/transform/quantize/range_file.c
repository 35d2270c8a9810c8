#include "compiler/transform/quantize/range_file.h"

#include <json.h>
#include <math.h>

#define VERSION_KEY "tenon_ranges_version"
#define FIRST_VERSION 1
#define FLAGS_VERSION 2 /* a reader of the first would skip the flags, and round what they keep in float */
#define MAX_RADIX 100
#define MAX_BITS 32
#define MAX_MAGNITUDE 1e37

/* One of an entry's fields, such as output_scale. */
typedef struct quantity {
    const char *suffix;
    tn_field limits;
    double by_default;
} quantity;

enum {
    RADIX,
    SCALE,
    BITS,
    ZERO_POINT,
    QUANTITY_COUNT
};

static const quantity quantities[QUANTITY_COUNT] = {
    [RADIX] = {"datapath_radix", {.least = -MAX_RADIX, .most = MAX_RADIX}, 0},
    [SCALE] = {"scale", {.least = 1e-30, .most = 1e30}, 1},
    [BITS] = {"datapath_bitwidth", {.least = 2, .most = MAX_BITS}, 8},
    [ZERO_POINT] = {"zero_point", {.least = INT8_MIN, .most = INT8_MAX}, 0},
};

static const quantity short_step = {"int16_step", {.least = 1e-30, .most = 1e30}, 0};
static const quantity mean = {"mean", {.least = -MAX_MAGNITUDE, .most = MAX_MAGNITUDE}, 0};

/* Takes a number, or lists of them in any nesting. The JSON parser bounds the depth. */
static tenon_status flatten(const tn_found *found, tn_real_list *numbers, tenon_error *error)
{
    if (!json_object_is_type(found->value, json_type_array)) {
        double number;
        TN_TRY(tn_read_number_field(found, &number, error));
        return TN_PUSH(found->file->arena, numbers, number) ? TENON_OK : tn_out_of_memory(error);
    }
    for (size_t i = 0; i < json_object_array_length(found->value); i++) {
        tn_found item = *found;
        item.value = json_object_array_get_idx(found->value, i);
        TN_TRY(flatten(&item, numbers, error));
    }
    return TENON_OK;
}

static tenon_status read_quantity(const tn_found *entry, const char *side, const quantity *wanted,
                                  tn_real_list *numbers, tenon_error *error)
{
    const char *path = tn_arena_format(entry->file->arena, "%s.%s_%s", entry->path, side, wanted->suffix);
    if (!path)
        return tn_out_of_memory(error);
    tn_found found = {entry->file, &wanted->limits, path,
                      json_object_object_get(entry->value, path + strlen(entry->path) + 1)};
    /* The input fields have an item for each input. */
    if (strcmp(side, "input") == 0 && json_object_is_type(found.value, json_type_array)) {
        json_object *first = json_object_array_get_idx(found.value, 0);
        if (json_object_is_type(first, json_type_array) || (wanted != &quantities[SCALE] && wanted != &mean))
            found.value = first;
    }
    return found.value ? flatten(&found, numbers, error) : TENON_OK;
}

static double value_for(const tn_real_list *lists, int which, size_t channel)
{
    const tn_real_list *list = &lists[which];
    return list->count ? list->items[channel % list->count] : quantities[which].by_default;
}

static tenon_status read_side(const tn_found *entry, const char *side, tn_range_list *ranges, tenon_error *error)
{
    tn_real_list lists[QUANTITY_COUNT] = {0};
    size_t count = 1;
    for (int i = 0; i < QUANTITY_COUNT; i++) {
        TN_TRY(read_quantity(entry, side, &quantities[i], &lists[i], error));
        if (lists[i].count > 1 && count > 1 && lists[i].count != count)
            return tn_fail(error, TENON_BAD_MODEL, "%s.%s_%s has %zu numbers, but another field has %zu", entry->path,
                           side, quantities[i].suffix, lists[i].count, count);
        count = lists[i].count > 1 ? lists[i].count : count;
    }
    for (size_t c = 0; lists[RADIX].count && c < count; c++) {
        double step = 1 / (value_for(lists, SCALE, c) * exp2(value_for(lists, RADIX, c)));
        double half = exp2(value_for(lists, BITS, c) - 1), zero = value_for(lists, ZERO_POINT, c);
        if ((half + fabs(zero)) * step > MAX_MAGNITUDE)
            return tn_fail(error, TENON_BAD_MODEL, "%s: the %s range is too wide for float32", entry->path, side);
        tn_range range = {(float)fmin((-half - zero) * step, 0), (float)fmax((half - 1 - zero) * step, 0)};
        if (!TN_PUSH(entry->file->arena, ranges, range))
            return tn_out_of_memory(error);
    }
    return TENON_OK;
}

static tenon_status read_flag(const tn_found *entry, const char *key, bool *flag, tenon_error *error)
{
    tn_found found = {entry->file, NULL, tn_arena_format(entry->file->arena, "%s.%s", entry->path, key),
                      json_object_object_get(entry->value, key)};
    if (!found.path)
        return tn_out_of_memory(error);
    return found.value ? tn_read_boolean_field(&found, flag, error) : TENON_OK;
}

static tenon_status read_nodes(const tn_found *found, void *target, tenon_error *error)
{
    if (!json_object_is_type(found->value, json_type_object))
        return tn_fail_field(found, "an object in { }, with an entry for each node", error);
    json_object *version = json_object_object_get(found->value, VERSION_KEY);
    if (version && tn_number_in(version) != FIRST_VERSION && tn_number_in(version) != FLAGS_VERSION)
        return tn_fail(error, TENON_UNSUPPORTED, VERSION_KEY ": this release reads only versions %d and %d",
                       FIRST_VERSION, FLAGS_VERSION);
    tn_arena *arena = found->file->arena;
    json_object_iter item;
    json_object_object_foreachC(found->value, item)
    {
        if (!json_object_is_type(item.val, json_type_object))
            continue;
        tn_found entry = {found->file, NULL, tn_arena_string(arena, item.key), item.val};
        tn_node_ranges *node = TN_NEW(arena, tn_node_ranges, 1);
        if (!entry.path || !node || !tn_map_put(target, arena, entry.path, node))
            return tn_out_of_memory(error);
        TN_TRY(read_side(&entry, "output", &node->output, error));
        TN_TRY(read_side(&entry, "input", &node->input, error));
        TN_TRY(read_quantity(&entry, "input", &mean, &node->input_means, error));
        TN_TRY(read_flag(&entry, TN_KEEP_FLOAT_KEY, &node->keep_float, error));
        TN_TRY(read_quantity(&entry, "output", &short_step, &node->short_steps, error));
        TN_TRY(read_flag(&entry, TN_DYNAMIC_KEY, &node->dynamic, error));
        TN_TRY(read_flag(&entry, TN_FLOAT_PORT_KEY, &node->float_port, error));
    }
    return TENON_OK;
}

tenon_status tn_read_range_file(const tn_config_file *file, tn_map *nodes, tenon_error *error)
{
    static const tn_field root = {.read = read_nodes};
    return tn_read_config(file, &root, nodes, error);
}

tn_json_writer tn_start_range_file(tn_buffer *text, bool has_flags)
{
    tn_json_writer w = {.text = text};
    tn_open_json(&w, NULL, '{');
    tn_put_count(&w, VERSION_KEY, has_flags ? FLAGS_VERSION : FIRST_VERSION);
    return w;
}

void tn_put_node_ranges(tn_json_writer *w, float step, int zero_point, const float *gains, int64_t channels)
{
    int radix = (int)fmax(floor(-log2((double)step)), -MAX_RADIX);
    tn_put_count(w, "output_datapath_bitwidth", 8);
    tn_put_integer(w, "output_datapath_radix", radix);
    tn_put_integer(w, "output_zero_point", zero_point);
    tn_open_json(w, "output_scale", '[');
    for (int64_t c = 0; c < (gains ? channels : 1); c++)
        tn_put_real(w, NULL, (gains ? gains[c] : 1) / ldexp(step, radix), TN_EXACT_DIGITS);
    tn_close_json(w, ']');
}

void tn_put_input_means(tn_json_writer *w, const double *means, int64_t channels)
{
    tn_open_json(w, "input_mean", '[');
    for (int64_t c = 0; c < channels; c++)
        tn_put_real(w, NULL, means[c], TN_EXACT_DIGITS);
    tn_close_json(w, ']');
}
