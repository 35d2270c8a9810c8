#include "compiler/backend/lower/lower.h"

#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/backend/lower/lowering.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/regions.h"

#define LIST_RULE(OPERATOR, name) [TN_OP_##OPERATOR] = tn_lower_##name,
static tn_lowering_rule *const rules[TN_OP_COUNT] = {TN_LOWERING_RULES(LIST_RULE)};

static void find_readers(tn_lowering *l, const tn_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        int64_t start = 0;
        for (int i = 0; i < node->input_count; i++) {
            const tn_value *input = node->inputs[i];
            if (!input)
                continue;
            tn_slot *slot = &l->slots[input->id];
            slot->reader = input->uses == 1 ? node : NULL;
            if (node->op != TN_OP_CONCAT)
                continue;
            if (input->producer && input->producer->op == TN_OP_RELABEL) /* which leaves its input where it is */
                slot = &l->slots[input->producer->inputs[0]->id];
            if (!slot->concat) {
                slot->concat = node;
                slot->concat_start = start;
            }
            start += input->type.shape.dims[node->attrs.axis];
        }
    }
}

static tn_preprocess_record preprocess_record(const tenon_preprocess *p)
{
    return (tn_preprocess_record){
        true,
        p->channels_first,
        p->color,
        p->fit,
        p->quarter_turns,
        p->crop_x,
        p->crop_y,
        p->crop_width,
        p->crop_height,
        {p->mean[0], p->mean[1], p->mean[2]},
        {p->std[0], p->std[1], p->std[2]},
    };
}

static tn_port_record port_record(tn_lowering *l, const tn_port *port, const tn_view *view)
{
    const tn_type *type = &port->value->type;
    tn_port_record record = {.name = tn_program_add_name(l->program, port->name),
                             .dtype = type->dtype,
                             .rank = (uint32_t)type->shape.rank,
                             .data = tn_view_ref(view)};
    for (int axis = 0; axis < type->shape.rank; axis++)
        record.dims[axis] = (uint32_t)type->shape.dims[axis];
    if (type->quant && type->quant->count == 1) {
        record.scale = type->quant->scales[0];
        record.zero_point = type->quant->zero_points[0];
    }
    if (port->preprocess)
        record.preprocess = preprocess_record(port->preprocess);
    return record;
}

static void lower_inputs(tn_lowering *l, const tn_graph *graph)
{
    tn_program *program = l->program;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tn_port *port = &graph->inputs.items[i];
        tn_view view = tn_new_row_major(l, TN_SPACE_SHARED, &port->value->type);
        tn_set_view(l, port->value, view);
        tn_port_record record = port_record(l, port, &view);
        tn_lowering_check(l, TN_PUSH(&program->arena, &program->inputs, record));
    }
    for (size_t i = 0; i < graph->states.count; i++) {
        const tn_state *state = &graph->states.items[i];
        tn_view view = tn_new_row_major(l, TN_SPACE_OWN, &state->current->type);
        tn_set_view(l, state->current, view);
        uint32_t bytes = (uint32_t)tn_type_bytes(&state->current->type);
        if (!bytes)
            continue;
        tn_state_record record = {
            .data = tn_view_ref(&view), .initial = tn_dense_ref(l, state->initial), .bytes = bytes};
        tn_lowering_check(l, TN_PUSH(&program->arena, &program->states, record));
    }
}

static void lower_nodes(tn_lowering *l, const tn_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count && l->status == TENON_OK; n++) {
        const tn_node *node = graph->nodes.items[n];
        if (l->slots[node->outputs[0]->id].ready)
            continue; /* an earlier step computes it too */
        if (node->layer != l->layer)
            l->layer_name = tn_program_add_name(l->program, node->layer->name);
        l->layer = node->layer;
        if (rules[node->op])
            rules[node->op](l, node);
        else
            tn_lowering_fail(l, TENON_INTERNAL_ERROR, "%s has no lowering", tn_op_name(node->op));
    }
    l->layer = NULL;
}

/* The value in shared memory, which the update of the states leaves alone. */
static tn_view in_shared_memory(tn_lowering *l, const tn_value *value, tn_fit fit)
{
    tn_view view = tn_view_of(l, value);
    if (tn_space_of(l, &view) == TN_SPACE_SHARED && tn_view_fits(&view, tn_row_major(view.shape.rank), fit))
        return view;
    tn_view copy = tn_new_row_major(l, TN_SPACE_SHARED, &value->type);
    tn_copy(l, &copy, &view);
    return copy;
}

static void lower_outputs(tn_lowering *l, const tn_graph *graph)
{
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const tn_port *port = &graph->outputs.items[i];
        l->layer_name = (uint32_t)l->program->strings.size; /* where port_record puts the name */
        tn_view view = in_shared_memory(l, port->value, TN_FIT_DENSE);
        tn_port_record record = port_record(l, port, &view);
        record.bounded_axes = tn_bounded_axes(port->value);
        if (record.bounded_axes) {
            tn_view count = in_shared_memory(l, port->value->producer->inputs[1], TN_FIT_DENSE);
            record.sizes = tn_view_ref(&count);
        }
        tn_lowering_check(l, TN_PUSH(&l->program->arena, &l->program->outputs, record));
    }
}

/* One state's next value may be another's current one, so all are read before any is written. */
static void update_states(tn_lowering *l, const tn_graph *graph)
{
    tn_view *next = tn_lowering_array(l, graph->states.count, sizeof *next);
    l->layer_name = tn_program_add_name(l->program, "state");
    for (size_t i = 0; next && i < graph->states.count; i++)
        next[i] = in_shared_memory(l, graph->states.items[i].next, TN_FIT_ANY);
    for (size_t i = 0; next && i < graph->states.count; i++) {
        tn_view current = tn_view_of(l, graph->states.items[i].current);
        tn_copy(l, &current, &next[i]);
    }
}

static void lower_graph(tn_lowering *l, const tn_graph *graph)
{
    tn_program *program = l->program;
    l->slots = TN_NEW(l->arena, tn_slot, graph->value_count);
    tn_lowering_check(l, l->slots && TN_PUSH(&program->arena, &program->buffers, (tn_buffer_record){0}) &&
                             TN_PUSH(&program->arena, &program->contents, NULL));
    if (l->status != TENON_OK)
        return;
    program->name = tn_program_add_name(program, graph->name ? graph->name : "");
    find_readers(l, graph);
    tn_find_tied_tables(l);
    lower_inputs(l, graph);
    lower_nodes(l, graph);
    if (l->status != TENON_OK)
        return;
    lower_outputs(l, graph);
    update_states(l, graph);
    tn_lowering_check(l, !program->strings.failed);
}

bool tn_has_integer_layers(const tn_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (tn_definition(graph->nodes.items[n]->op)->quantized)
            return true;
    return false;
}

tenon_status tn_legalize_for(tn_graph *graph, const tn_target *target, tenon_error *error)
{
    TN_TRY(tn_legalize(graph, error));
    if (target->scarce_memory)
        TN_TRY(tn_slice_resizes(graph, error));
    return tn_check_regions(graph, error);
}

tenon_status tn_lower(tn_graph *graph, const tn_target *target, tn_program *program, tenon_error *error)
{
    program->target = (uint32_t)(target - tn_targets);
    program->reproducible = tn_has_integer_layers(graph);
    tn_lowering l = {.arena = &graph->arena, .program = program, .graph = graph, .error = error};
    lower_graph(&l, graph);
    return l.status;
}
