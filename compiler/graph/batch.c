#include "compiler/graph/batch.h"

#include "compiler/graph/ops/definition.h"

/* Each list has an entry for every variable. */
typedef struct survey {
    size_t count;
    int64_t *ones, *twos; /* 0 unless it is a batch */
    bool *is_given, *is_used;
    bool knows_sizes; /* a port or a node gives each variable in use */
    bool works_at_1, works_at_2;
} survey;

static bool holds_at(const tn_condition *condition, const int64_t *variables)
{
    int64_t size = tn_size_at(condition->size, variables);
    return tn_size_at(condition->low, variables) <= size && size <= tn_size_at(condition->high, variables);
}

static void try_condition(void *user, const tn_condition *condition)
{
    survey *s = user;
    memset(s->is_used, 0, s->count);
    tn_mark_variables(condition->size, s->is_used);
    tn_mark_variables(condition->low, s->is_used);
    tn_mark_variables(condition->high, s->is_used);
    for (size_t i = 0; i < s->count; i++)
        if (s->is_used[i] && !s->ones[i])
            return;
    s->works_at_1 &= holds_at(condition, s->ones);
    s->works_at_2 &= holds_at(condition, s->twos);
}

static void note_input(survey *s, const tn_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        tn_formula_step step = tn_last_step(shape->dims[axis]);
        if (step.kind != TN_FORMULA_VARIABLE)
            continue;
        s->is_given[step.a] = true;
        if (!axis && tn_most(shape->dims[0]) == TN_ANY_SIZE) {
            s->ones[step.a] = 1;
            s->twos[step.a] = 2;
        }
    }
}

static bool survey_graph(survey *s, const tn_graph *graph, tn_arena *arena)
{
    s->ones = TN_NEW(arena, int64_t, s->count);
    s->twos = TN_NEW(arena, int64_t, s->count);
    s->is_given = TN_NEW(arena, bool, s->count);
    s->is_used = TN_NEW(arena, bool, s->count);
    if (!s->ones || !s->twos || !s->is_given || !s->is_used)
        return false;
    for (size_t i = 0; i < graph->inputs.count; i++)
        note_input(s, &graph->inputs.items[i].value->type.shape);
    for (size_t i = 0; i < graph->states.count; i++)
        note_input(s, &graph->states.items[i].current->type.shape);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        tn_mark_node_variables(node, s->is_used);
        if (node->op == TN_OP_MEASURE)
            tn_mark_variables(node->attrs.measure.variable, s->is_given);
    }
    for (size_t i = 0; i < s->count; i++)
        s->knows_sizes &= s->is_given[i] || !s->is_used[i];
    for (size_t n = 0; n < graph->nodes.count && s->knows_sizes; n++) {
        tenon_error ignored;
        tn_inference inference = {
            .node = graph->nodes.items[n], .arena = arena, .error = &ignored, .require = try_condition, .user = s};
        if (tn_node_is_open(inference.node) && tn_infer(&inference) == TENON_NO_MEMORY)
            return false;
    }
    return true;
}

tenon_status tn_batch_may_vary(const tn_graph *graph, bool *may_vary, tenon_error *error)
{
    survey s = {.count = tn_variable_count(graph->sizes), .knows_sizes = true, .works_at_1 = true, .works_at_2 = true};
    tn_arena arena = {0};
    bool had_memory = !graph->missing_ranges || survey_graph(&s, graph, &arena);
    tn_arena_free(&arena);
    *may_vary = s.knows_sizes && (s.works_at_2 || !s.works_at_1);
    return had_memory ? TENON_OK : tn_out_of_memory(error);
}
