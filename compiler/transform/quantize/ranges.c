/* Matches the tensors with the entries of a range file, to take their ranges from it or to write one. */
#include "compiler/transform/quantize/quantizer.h"
#include "compiler/transform/quantize/range_file.h"

#include <math.h>

#define MOST_NAMED 20 /* uncovered nodes, in a message */

/* ---- Names ---- */

typedef struct namer {
    tn_quantizer *q;
    const char **names; /* by value id */
    tn_map claims;      /* from a name to how many tensors have asked for it */
} namer;

/* The second tensor to ask for a name gets "NAME#2". */
static bool claim(namer *n, const tn_value *value, const char *name)
{
    tn_arena *arena = &n->q->arena;
    const char *candidate = name;
    size_t *count = name ? tn_map_get(&n->claims, name) : NULL;
    while (count && candidate && tn_map_get(&n->claims, candidate))
        candidate = tn_arena_format(arena, "%s#%zu", name, ++*count + 1);
    size_t *fresh = TN_NEW(arena, size_t, 1);
    n->names[value->id] = candidate;
    return candidate && fresh && tn_map_put(&n->claims, arena, candidate, fresh);
}

/* A tensor goes by the layer that gave it in the source, though that may since have been folded into another. One that
 * the source does not name goes by its producer's layer, whose last such result has the first claim. */
static bool name_results(namer *n, bool named_by_source)
{
    for (size_t at = n->q->graph->nodes.count; at-- > 0;) {
        const tn_node *node = n->q->graph->nodes.items[at];
        for (int i = 0; i < node->output_count; i++) {
            const tn_value *value = node->outputs[i];
            const char *origin = value->name ? tn_map_get(&n->q->settings->origins, value->name) : NULL;
            if ((origin != NULL) == named_by_source && !claim(n, value, origin ? origin : node->layer->name))
                return false;
        }
    }
    return true;
}

tenon_status tn_name_tensors(tn_quantizer *q)
{
    const tn_graph *graph = q->graph;
    if (!q->settings->ranges && !q->settings->chosen_ranges)
        return TENON_OK;
    namer n = {.q = q, .names = TN_NEW(&q->arena, const char *, q->tensor_count)};
    bool ok = n.names;
    for (size_t i = 0; ok && i < graph->inputs.count; i++)
        ok = claim(&n, graph->inputs.items[i].value, graph->inputs.items[i].name);
    ok = ok && name_results(&n, true) && name_results(&n, false);
    for (size_t i = 0; ok && i < graph->states.count; i++)
        ok = claim(&n, graph->states.items[i].current, "state");
    for (size_t i = 0; ok && i < graph->nodes.count; i++) {
        const tn_node *node = graph->nodes.items[i];
        if (tn_role_of(node) == TN_ROLE_TABLE && !n.names[node->inputs[0]->id])
            ok = claim(&n, node->inputs[0], tn_arena_format(&q->arena, "%s:table", node->layer->name));
    }
    q->names = n.names;
    return ok ? TENON_OK : tn_out_of_memory(q->error);
}

/* That of the tensor which it is moved from, and shares its scale with; or else TN_WIDTH_8. */
static tn_width width_by_source(const tn_quantizer *q, tn_tensor *tensor)
{
    tn_tensor *source = tn_moved_from(q, tensor);
    return source && tn_find_root(source) == tn_find_root(tensor) ? source->width : TN_WIDTH_8;
}

/* ---- Reading ---- */

static const tn_node_ranges *find_node(const tn_quantizer *q, const char *name)
{
    return name ? tn_map_get(q->settings->ranges, name) : NULL;
}

static tn_range_list own_ranges(const tn_quantizer *q, const char *const *names, const tn_value *value)
{
    const tn_node_ranges *node = find_node(q, names[value->id]);
    return node ? node->output : (tn_range_list){0};
}

/* Kneron's files may give an input's range only with the node that reads it. */
static tn_range_list ranges_of_reader(const tn_quantizer *q, const tn_value *input)
{
    for (size_t n = 0; n < q->graph->nodes.count; n++) {
        const tn_node *reader = q->graph->nodes.items[n];
        const tn_node_ranges *node =
            reader->input_count && reader->inputs[0] == input ? find_node(q, reader->layer->name) : NULL;
        if (node && node->input.count)
            return node->input;
    }
    return (tn_range_list){0};
}

bool tn_file_covers(const tn_quantizer *q, const tn_value *value)
{
    if (value->data)
        return find_node(q, q->names[value->id]);
    while (!own_ranges(q, q->names, value).count) {
        const tn_node *node = value->producer;
        if (!node)
            return ranges_of_reader(q, value).count;
        if (tn_role_of(node) != TN_ROLE_MOVEMENT || node->op == TN_OP_CONCAT)
            return false;
        value = node->inputs[0];
    }
    return true;
}

static tn_range_list find_ranges(const tn_quantizer *q, const char *const *names, const tn_tensor *tensor)
{
    for (;; tensor = tn_moved_from(q, tensor)) {
        tn_range_list ranges = own_ranges(q, names, tensor->value);
        if (!ranges.count && !tensor->value->producer)
            return ranges_of_reader(q, tensor->value);
        if (ranges.count || !tn_moved_from(q, tensor))
            return ranges;
    }
}

static void set_extremes(const tn_quantizer *q, tn_tensor *tensor, tn_range_list ranges)
{
    tn_range widest = {0, 0}, bounds = tn_clamp_bounds(q, tensor);
    for (size_t i = 0; i < ranges.count; i++)
        widest = tn_join_ranges(widest, ranges.items[i]);
    for (int64_t c = 0; c < tensor->channels; c++) {
        tn_range range = tn_overlap_ranges(ranges.count == (size_t)tensor->channels ? ranges.items[c] : widest, bounds);
        tensor->lows[c] = range.low;
        tensor->highs[c] = range.high;
    }
}

static tenon_status take_input_means(const tn_quantizer *q, const char *const *names)
{
    for (tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        const char *name = names[stage->results[0]->id];
        const tn_node_ranges *node = stage->role == TN_ROLE_PRODUCT ? find_node(q, name) : NULL;
        if (!node || !node->input_means.count)
            continue;
        if (node->input_means.count != (size_t)tn_input_channels(stage->node))
            return tn_fail(q->error, TENON_BAD_MODEL,
                           "the range file's %.200s.input_mean has %zu numbers, but the layer reads %zu channels", name,
                           node->input_means.count, (size_t)tn_input_channels(stage->node));
        stage->input_means = node->input_means.items;
    }
    return TENON_OK;
}

tenon_status tn_take_ranges(tn_quantizer *q)
{
    const char *const *names = q->names;
    TN_TRY(take_input_means(q, names));
    tn_buffer uncovered = {0};
    size_t count = 0;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++) {
        if (!tensor->observed)
            continue;
        tn_range_list ranges = find_ranges(q, names, tensor);
        const tn_tensor *moved = tn_moved_from(q, tensor);
        const tn_node_ranges *own = find_node(q, names[tensor->value->id]);
        if (own && own->short_steps.count)
            tensor->short_scale = (float)own->short_steps.items[0];
        else if (moved && moved->observed && moved->short_scale > 0)
            tensor->short_scale = moved->short_scale;
        if (ranges.count)
            set_extremes(q, tensor, ranges);
        else if ((!moved || !moved->observed) && ++count <= MOST_NAMED)
            tn_buffer_format(&uncovered, "%s'%.150s'", count > 1 ? ", " : "", names[tensor->value->id]);
    }
    if (count > MOST_NAMED)
        tn_buffer_format(&uncovered, " and %zu more", count - MOST_NAMED);
    tenon_status status = uncovered.failed ? tn_out_of_memory(q->error) : TENON_OK;
    if (count && status == TENON_OK)
        status = tn_fail(q->error, TENON_BAD_MODEL,
                         "the range file has no output_datapath_radix for %s; add each, or name the layers that read "
                         "it with --keep-float",
                         uncovered.data);
    tn_buffer_free(&uncovered);
    return status;
}

static tn_width width_in_file(const tn_node_ranges *node)
{
    if (node->keep_float)
        return TN_WIDTH_FLOAT;
    if (node->dynamic)
        return TN_WIDTH_DYNAMIC;
    return node->short_steps.count ? TN_WIDTH_16 : TN_WIDTH_8;
}

static bool is_table(const tn_quantizer *q, const tn_tensor *tensor)
{
    return tensor->value && tensor->value->data && q->names[tensor->value->id];
}

void tn_take_widths(tn_quantizer *q)
{
    const bool may_widen = q->settings->activations == TN_ACTIVATIONS_AUTO;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++) {
        const tn_node_ranges *node =
            tensor->observed || is_table(q, tensor) ? find_node(q, q->names[tensor->value->id]) : NULL;
        if (may_widen && node)
            tensor->width = width_in_file(node);
        if (may_widen && tensor->unlike_parts && !q->used.count) /* there is nothing to try it on */
            tensor->width = TN_WIDTH_FLOAT;
        tensor->float_port |= node && node->float_port;
    }
    for (size_t s = 0; s < q->stages.count; s++) {
        tn_tensor *result = tn_tensor_of(q, q->stages.items[s].results[0]);
        const tn_width inherited = width_by_source(q, result);
        result->width = inherited > result->width ? inherited : result->width;
    }
}

/* ---- Writing ---- */

/* TN_WIDTH_8 if the file need not say it. */
static tn_width own_width(tn_quantizer *q, tn_tensor *tensor)
{
    bool is_listed = tensor->observed || is_table(q, tensor);
    return is_listed && tensor->width > width_by_source(q, tensor) ? tensor->width : TN_WIDTH_8;
}

/* A moved tensor is left out, so that it follows an edit of the one that it comes from. */
static bool has_own_range(tn_quantizer *q, tn_tensor *tensor)
{
    const tn_tensor *moved = tn_moved_from(q, tensor);
    return tensor->observed && !(moved && moved->observed);
}

static bool has_flag(tn_quantizer *q, tn_tensor *tensor)
{
    return own_width(q, tensor) != TN_WIDTH_8 || (tensor->float_port && tensor->observed);
}

/* `stage` is the one that makes the tensor, if that has input means; otherwise NULL. */
static void put_node(tn_json_writer *w, tn_quantizer *q, tn_tensor *tensor, const char *name, const tn_stage *stage)
{
    tn_open_json(w, name, '{');
    if (has_own_range(q, tensor))
        tn_put_node_ranges(w, tensor->scale, tensor->zero_point - TN_INT8_OFFSET, tensor->gains, tensor->channels);
    const tn_width width = own_width(q, tensor);
    if (width == TN_WIDTH_16 && tensor->observed)
        tn_put_real(w, TN_SHORT_STEP_KEY, tensor->short_scale, TN_EXACT_DIGITS);
    else if (width > TN_WIDTH_16)
        tn_put_flag(w, width == TN_WIDTH_FLOAT ? TN_KEEP_FLOAT_KEY : TN_DYNAMIC_KEY, true);
    if (tensor->float_port && tensor->observed)
        tn_put_flag(w, TN_FLOAT_PORT_KEY, true);
    if (stage)
        tn_put_input_means(w, stage->input_means, tn_input_channels(stage->node));
    tn_close_json(w, '}');
}

tenon_status tn_write_ranges(tn_quantizer *q, tn_buffer *text)
{
    const char *const *names = q->names;
    const tn_stage **stages = TN_NEW(&q->arena, const tn_stage *, q->tensor_count);
    if (!stages)
        return tn_out_of_memory(q->error);
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++)
        if (stage->input_means)
            stages[stage->results[0]->id] = stage;
    bool has_flags = false;
    for (size_t i = 0; i < q->tensor_count; i++)
        has_flags |= has_flag(q, &q->tensors[i]);
    tn_json_writer w = tn_start_range_file(text, has_flags);
    for (size_t i = 0; i < q->tensor_count; i++) {
        if (has_own_range(q, &q->tensors[i]) || is_table(q, &q->tensors[i]) || has_flag(q, &q->tensors[i])) {
            put_node(&w, q, &q->tensors[i], names[i], stages[i]);
            stages[i] = NULL;
        }
    }
    for (size_t i = 0; i < q->tensor_count; i++) /* those with nothing to edit come last */
        if (stages[i])
            put_node(&w, q, &q->tensors[i], names[i], stages[i]);
    tn_close_json(&w, '}');
    return text->failed ? tn_out_of_memory(q->error) : TENON_OK;
}
