/* Follows the open sizes from sample to sample, and refuses a sample whose sizes the model cannot take. */
#include "compiler/graph/ops/definition.h"
#include "compiler/transform/quantize/quantizer.h"

#include <inttypes.h>

typedef struct tn_layer_condition {
    const tn_layer *layer;
    tn_condition condition;
} tn_layer_condition;

typedef struct lister {
    tn_quantizer *q;
    const tn_layer *layer;
    bool *flags; /* by variable */
    bool failed;
} lister;

/* Only a run can check the sizes that the data decide, and so far only those have a span. */
static void add_condition(void *user, const tn_condition *condition)
{
    lister *l = user;
    tn_quantizer *q = l->q;
    memset(l->flags, 0, q->variable_count * sizeof *l->flags);
    tn_mark_variables(condition->size, l->flags);
    tn_mark_variables(condition->low, l->flags);
    tn_mark_variables(condition->high, l->flags);
    for (size_t v = 0; v < q->variable_count; v++)
        if (l->flags[v] && q->spans[v].least <= q->spans[v].most)
            return;
    tn_layer_condition kept = {l->layer, *condition};
    kept.condition.what = tn_arena_string(&q->arena, condition->what);
    l->failed |= !kept.condition.what || !TN_PUSH(&q->arena, &q->conditions, kept);
}

static tenon_status list_conditions(tn_quantizer *q)
{
    lister l = {.q = q, .flags = TN_NEW(&q->arena, bool, q->variable_count)};
    for (size_t n = 0; l.flags && q->variable_count && n < q->graph->nodes.count; n++) {
        const tn_node *node = q->graph->nodes.items[n];
        tn_inference inference = {
            .node = node, .arena = &q->arena, .error = q->error, .require = add_condition, .user = &l};
        l.layer = node->layer;
        if (tn_node_is_open(node))
            TN_TRY(tn_infer(&inference));
    }
    return l.flags && !l.failed ? TENON_OK : tn_out_of_memory(q->error);
}

/* Until calibration has seen them, the sizes that the data decide are taken to be at their bounds. */
tenon_status tn_start_sizes(tn_quantizer *q)
{
    q->variable_count = tn_variable_count(q->graph->sizes);
    q->variables = TN_NEW(&q->arena, int64_t, q->variable_count);
    q->usual = TN_NEW(&q->arena, int64_t, q->variable_count);
    q->spans = TN_NEW(&q->arena, tn_size_span, q->variable_count);
    if (!q->variables || !q->usual || !q->spans)
        return tn_out_of_memory(q->error);
    for (size_t v = 0; v < q->variable_count; v++)
        q->spans[v] = TN_EMPTY_SPAN;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        if (stage->node->op != TN_OP_MEASURE)
            continue;
        int64_t size = stage->node->attrs.measure.variable, v = tn_last_step(size).a;
        q->usual[v] = tn_most(size);
        q->spans[v] = TN_WHOLE_SPAN;
    }
    return list_conditions(q);
}

tenon_status tn_take_sizes(tn_quantizer *q, size_t sample)
{
    memcpy(q->variables, q->usual, q->variable_count * sizeof *q->variables);
    tn_read_input_variables(q->graph, q->shapes, q->variables);
    for (size_t i = 0; i < q->graph->inputs.count; i++) {
        const tn_port *port = &q->graph->inputs.items[i];
        for (int axis = 0; axis < port->value->type.shape.rank; axis++) {
            int64_t size = port->value->type.shape.dims[axis], wanted = tn_size_at(size, q->variables);
            if (q->shapes[i].dims[axis] != wanted)
                return tn_fail(q->error, TENON_BAD_DATA,
                               "%s: sizes disagree: axis %d of input '%s', %s, is %" PRId64
                               ", but this sample's other sizes make it %" PRId64,
                               q->samples->name(q->samples->user, sample, i), axis, port->name, tn_size_text(size).text,
                               q->shapes[i].dims[axis], wanted);
        }
    }
    return TENON_OK;
}

static tenon_status refuse_sample(const tn_quantizer *q, size_t sample, const tn_layer_condition *unmet)
{
    const tn_condition *c = &unmet->condition;
    int64_t low = tn_size_at(c->low, q->variables), high = tn_size_at(c->high, q->variables);
    int64_t size = tn_size_at(c->size, q->variables);
    tn_buffer text = {0};
    tn_buffer_format(&text, "%s", c->what);
    if (tn_is_open(c->shown))
        tn_buffer_format(&text, ", %s,", tn_size_text(c->shown).text);
    const char *limit = size < low ? "at least " : "at most ";
    tn_buffer_format(&text, " is %" PRId64 ", but must be %s%" PRId64, size, low == high ? "" : limit,
                     size < low ? low : high);
    for (size_t i = 0; i < q->graph->inputs.count; i++) {
        const tn_port *port = &q->graph->inputs.items[i];
        if (tn_open_axes_of(&port->value->type.shape))
            tn_buffer_format(&text, "; input '%s' is %s", port->name, tn_shape_text(&q->shapes[i]).text);
    }
    tenon_status status = text.failed ? tn_out_of_memory(q->error) : tn_fail(q->error, TENON_BAD_DATA, "%s", text.data);
    tn_buffer_free(&text);
    tn_blame_layer(q->error, unmet->layer);
    tn_prefix_error(q->error, "on calibration sample %s: ", q->samples->name(q->samples->user, sample, 0));
    return status;
}

tenon_status tn_check_conditions(const tn_quantizer *q, size_t sample)
{
    for (size_t i = 0; i < q->conditions.count; i++) {
        const tn_condition *c = &q->conditions.items[i].condition;
        int64_t size = tn_size_at(c->size, q->variables);
        if (size < tn_size_at(c->low, q->variables) || size > tn_size_at(c->high, q->variables))
            return refuse_sample(q, sample, &q->conditions.items[i]);
    }
    return TENON_OK;
}

void tn_tally_sizes(tn_quantizer *q, int64_t *sums, size_t index, size_t count)
{
    for (size_t v = 0; v < q->variable_count; v++) {
        q->spans[v] = tn_span_with(q->spans[v], q->variables[v]);
        sums[v] += q->variables[v];
        if (index + 1 == count)
            q->usual[v] = tn_size_div_up(sums[v], (int64_t)count);
    }
}
