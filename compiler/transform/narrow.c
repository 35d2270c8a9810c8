#include "compiler/transform/narrow.h"

#include "compiler/graph/builder.h"
#include "compiler/graph/ops/definition.h"

void tn_read_input_variables(const tn_graph *graph, const tn_shape *shapes, int64_t *variables)
{
    for (size_t i = graph->inputs.count; i-- > 0;) {
        const tn_shape *shape = &graph->inputs.items[i].value->type.shape;
        for (int axis = shape->rank; axis-- > 0;) {
            tn_formula_step step = tn_last_step(shape->dims[axis]);
            if (step.kind == TN_FORMULA_VARIABLE)
                variables[step.a] = shapes[i].dims[axis];
        }
    }
}

typedef struct narrower {
    tn_builder b;
    const tn_size_span *spans;
    tn_shape_list *added;
    tn_arena *arena;
    tn_map sizes;      /* from an old size to the new one */
    tn_value **values; /* by old id; NULL for one that stays */
} narrower;

static int64_t remember(narrower *n, int64_t old, int64_t size)
{
    tn_arena *arena = &n->b.graph->arena;
    int64_t *entry = tn_arena_copy(arena, (int64_t[]){old, size}, 2 * sizeof *entry);
    if (!entry || !tn_map_put_bytes(&n->sizes, arena, entry, sizeof *entry, entry + 1))
        tn_reject_for_memory(&n->b);
    return size;
}

static int64_t new_variable(narrower *n, int64_t old, int64_t least, int64_t most)
{
    tn_sizes *sizes = least < most ? tn_sizes_of(&n->b) : NULL;
    return sizes ? tn_new_variable(sizes, tn_last_step(old).name, least, most) : least;
}

static int64_t given_variable(narrower *n, int64_t old)
{
    tn_size_span span = n->spans[tn_last_step(old).a];
    int64_t least = tn_size_max(span.least, tn_least(old)), most = tn_size_min(span.most, tn_most(old));
    int64_t shift = tn_size_min(least, 0); /* a pad may be negative, but a shape may not */
    int64_t size = new_variable(n, old, least - shift, most - shift);
    if (tn_is_open(size) && tn_add_input(&n->b, "", (tn_type){TENON_UINT8, .shape = TN_SHAPE(0, size)}) &&
        !TN_PUSH(n->arena, n->added, TN_SHAPE(0, tn_size_sub(old, shift))))
        tn_reject_for_memory(&n->b);
    return tn_size_add(size, shift);
}

static int64_t narrow_size(narrower *n, int64_t old) /* NOLINT(misc-no-recursion) */
{
    static int64_t (*const operations[])(int64_t, int64_t) = {[TN_FORMULA_ADD] = tn_size_add,
                                                              [TN_FORMULA_MUL] = tn_size_mul,
                                                              [TN_FORMULA_DIV] = tn_size_div,
                                                              [TN_FORMULA_MIN] = tn_size_min,
                                                              [TN_FORMULA_MAX] = tn_size_max};
    tn_formula_step step = tn_last_step(old);
    if (step.kind == TN_FORMULA_NUMBER)
        return step.a;
    const int64_t *known = tn_map_get_bytes(&n->sizes, &old, sizeof old);
    if (known)
        return *known;
    if (step.kind == TN_FORMULA_VARIABLE)
        return remember(n, old, given_variable(n, old));
    int64_t a = narrow_size(n, step.a), b = narrow_size(n, step.b);
    return remember(n, old, operations[step.kind](a, b));
}

static void narrow_source(narrower *n, tn_value *value)
{
    for (int axis = 0; axis < value->type.shape.rank; axis++)
        value->type.shape.dims[axis] = narrow_size(n, value->type.shape.dims[axis]);
}

static tn_value *narrowed(const narrower *n, tn_value *value)
{
    return value && n->values[value->id] ? n->values[value->id] : value;
}

/* Formulas may simplify further in the new ranges, so the results' shapes are inferred again. */
static void narrow_node(narrower *n, tn_node *node)
{
    if (node->op == TN_OP_MEASURE) {
        int64_t old = node->attrs.measure.variable;
        remember(n, old, new_variable(n, old, tn_least(old), tn_most(old)));
    }
    int64_t *places[TN_MAX_ATTRIBUTE_SIZES];
    for (int i = tn_attribute_sizes(node, places); i--;)
        *places[i] = narrow_size(n, *places[i]);
    for (int i = 0; i < node->input_count; i++)
        node->inputs[i] = narrowed(n, node->inputs[i]);
    tn_value *results[TN_MAX_RESULTS];
    n->b.layer = (tn_layer *)node->layer;
    tn_add_node(&n->b, node->op, &node->attrs, node->inputs, node->input_count, results);
    for (int i = 0; i < node->output_count; i++)
        n->values[node->outputs[i]->id] = results[i];
}

static void narrow_update(narrower *n, tn_state *state)
{
    const tn_type *type = &state->current->type;
    state->next = tn_reshape(&n->b, narrowed(n, state->next), type->shape);
    if (!tn_open_axes_of(&type->shape))
        state->initial = tn_same_type(&state->initial->type, type)
                             ? state->initial
                             : tn_relabel(&n->b, tn_filled(&n->b, type->dtype, type->shape, 0), type->quant);
}

tenon_status tn_narrow_sizes(tn_graph *graph, const tn_size_span *spans, tn_shape_list *added, tn_arena *arena,
                             tenon_error *error)
{
    narrower n = {{.graph = graph, .error = error}, spans, added, .arena = arena};
    size_t node_count = graph->nodes.count;
    tn_node **nodes = tn_arena_copy(&graph->arena, graph->nodes.items, node_count * sizeof(tn_node *));
    n.values = TN_NEW(&graph->arena, tn_value *, graph->value_count);
    if (!nodes || !n.values)
        return tn_out_of_memory(error);
    graph->nodes.count = 0;
    graph->assumptions.count = 0; /* they are in the old variables, and the nodes make their own again */
    tn_release_sizes(graph->sizes);
    graph->sizes = NULL;
    for (size_t i = 0, count = graph->inputs.count; i < count; i++)
        narrow_source(&n, graph->inputs.items[i].value);
    for (size_t i = 0; i < graph->states.count; i++)
        narrow_source(&n, graph->states.items[i].current);
    for (size_t i = 0; i < node_count && n.b.status == TENON_OK; i++)
        narrow_node(&n, nodes[i]);
    for (size_t i = 0; i < graph->states.count && n.b.status == TENON_OK; i++)
        narrow_update(&n, &graph->states.items[i]);
    TN_TRY(n.b.status);
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].value = narrowed(&n, graph->outputs.items[i].value);
    tn_graph_sweep(graph);
    return tn_check_sizes(graph->sizes, error);
}
