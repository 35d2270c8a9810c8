/* A model's inputs and outputs, and what its file says about them. */
#include "compiler/backend/lower/lowering.h"

static tn_preprocess_record preprocess_record(const tenon_preprocess *p)
{
    return (tn_preprocess_record){
        p->from_model_file ? TN_PREPROCESS_FROM_MODEL_FILE : TN_PREPROCESS_GIVEN,
        p->channels_first,
        (uint8_t)p->color,
        {p->pad_color[0], p->pad_color[1], p->pad_color[2]},
        (uint16_t)p->fit,
        (uint16_t)p->filter,
        (uint16_t)p->quarter_turns,
        (uint16_t)p->shorter_side,
        p->crop_x,
        p->crop_y,
        p->crop_width,
        p->crop_height,
        {p->mean[0], p->mean[1], p->mean[2]},
        {p->std[0], p->std[1], p->std[2]},
    };
}

static tn_port_record port_record(tn_lowering *l, const tn_port *port, const tn_view *view, bool is_output,
                                  size_t index)
{
    const tn_type *type = &port->value->type;
    tn_port_record record = {.name = is_output ? l->layer_name : tn_program_add_name(l->program, port->name),
                             .dtype = type->dtype,
                             .rank = (uint32_t)type->shape.rank,
                             .data = {view->buffer, (uint32_t)((size_t)view->offset * tenon_dtype_size(type->dtype))},
                             .bounded_axes = tn_open_axes_of(&type->shape)};
    for (int axis = 0; axis < type->shape.rank; axis++) {
        int64_t size = type->shape.dims[axis];
        record.dims[axis] = (uint32_t)tn_most(size);
        if (!tn_is_open(size))
            continue;
        tn_open_axis open = {is_output, (uint32_t)index, (uint32_t)axis, (uint32_t)tn_size_max(tn_least(size), 0),
                             tn_program_add_name(l->program, tn_size_text(size).text)};
        tn_lowering_check(l, TN_PUSH(&l->program->arena, &l->program->open_axes, open));
    }
    if (type->quant && type->quant->count == 1) {
        record.scale = type->quant->scales[0];
        record.zero_point = type->quant->zero_points[0];
    }
    if (port->preprocess)
        record.role.preprocess = preprocess_record(port->preprocess);
    if (port->boxes)
        record.role.boxes = (tn_boxes_record){TN_PORT_BOXES, tn_program_add_name(l->program, port->boxes->decoder),
                                              port->boxes->min_score, port->boxes->max_iou, port->boxes->classes};
    return record;
}

static tn_shape open_sizes_of(const tn_value *value)
{
    tn_shape sizes = {0};
    for (int axis = 0; axis < value->type.shape.rank; axis++)
        if (tn_is_open(value->type.shape.dims[axis]))
            sizes.dims[sizes.rank++] = value->type.shape.dims[axis];
    return sizes;
}

/* It has room for each size at its bound, as the record says, even if they are never all there together. */
static tn_view new_port_view(tn_lowering *l, const tn_type *type)
{
    tn_view room =
        tn_new_row_major(l, TN_SPACE_SHARED, &(tn_type){type->dtype, .shape = tn_largest_shape(&type->shape)});
    return tn_dense_view(room.buffer, type->dtype, type->shape, tn_row_major(type->shape.rank));
}

/* The sizes that a caller gives an input are in the slots from `first` on. Each sets a variable, or must agree. */
static void match_sizes(tn_lowering *l, const tn_port *port, uint32_t first, bool variables_only)
{
    const tn_shape *shape = &port->value->type.shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        uint32_t given = first;
        first += tn_is_open(size);
        bool sets = tn_last_step(size).kind == TN_FORMULA_VARIABLE && !tn_is_set(l, size);
        if (!tn_is_open(size) || sets != variables_only)
            continue;
        const char *what =
            tn_arena_format(l->arena, "%saxis %d of input '%.200s'", sets ? "" : "sizes disagree: ", axis, port->name);
        const char *subject = what ? tn_subject(l, what, size) : NULL;
        if (sets)
            tn_set_variable(l, size, given, subject);
        else
            tn_require_slot(l, given, tn_slot_of(l, size), tn_slot_of(l, size), subject);
    }
}

void tn_lower_inputs(tn_lowering *l)
{
    const tn_graph *graph = l->graph;
    uint32_t *firsts = tn_lowering_array(l, graph->inputs.count, sizeof *firsts);
    for (size_t i = 0; l->status == TENON_OK && i < graph->inputs.count; i++) {
        const tn_port *port = &graph->inputs.items[i];
        tn_view view = new_port_view(l, &port->value->type);
        tn_set_view(l, port->value, view);
        tn_port_record record = port_record(l, port, &view, false, i);
        if (record.bounded_axes) {
            int count = open_sizes_of(port->value).rank;
            record.sizes.buffer =
                tn_new_row_major(l, TN_SPACE_OWN, &(tn_type){TENON_INT64, .shape = TN_SHAPE(count)}).buffer;
            firsts[i] = tn_load_slots(l, record.sizes, (uint32_t)count);
            match_sizes(l, port, firsts[i], true);
        }
        tn_lowering_check(l, TN_PUSH(&l->program->arena, &l->program->inputs, record));
    }
    tn_lower_states(l);
    for (size_t i = 0; l->status == TENON_OK && i < graph->inputs.count; i++)
        match_sizes(l, &graph->inputs.items[i], firsts[i], false);
}

static tn_view output_view(tn_lowering *l, const tn_value *value)
{
    tn_view view = tn_view_of(l, value);
    const tn_type largest = {value->type.dtype, .shape = tn_largest_shape(&value->type.shape)};
    bool has_room =
        !tn_is_open(view.offset) && (size_t)view.offset * tenon_dtype_size(view.dtype) + tn_type_bytes(&largest) <=
                                        l->program->buffers.items[view.buffer].bytes;
    if (has_room && tn_space_of(l, &view) == TN_SPACE_SHARED &&
        tn_view_fits(&view, tn_row_major(view.shape.rank), TN_FIT_DENSE))
        return view;
    tn_view copy = new_port_view(l, &value->type);
    tn_copy(l, &copy, &view);
    return copy;
}

void tn_lower_outputs(tn_lowering *l)
{
    for (size_t i = 0; i < l->graph->outputs.count; i++) {
        const tn_port *port = &l->graph->outputs.items[i];
        l->layer_name = tn_program_add_name(l->program, port->name);
        tn_view view = output_view(l, port->value);
        tn_port_record record = port_record(l, port, &view, true, i);
        if (record.bounded_axes) {
            tn_shape sizes = open_sizes_of(port->value);
            view = tn_sizes_view(l, sizes.dims, TN_SHAPE(sizes.rank));
            record.sizes = tn_view_ref(l, &view);
        }
        tn_lowering_check(l, TN_PUSH(&l->program->arena, &l->program->outputs, record));
    }
}

static void add_text(tn_lowering *l, const char *text)
{
    tn_lowering_check(l, TN_PUSH(&l->program->arena, &l->program->texts, tn_program_add_name(l->program, text)));
}

void tn_lower_texts(tn_lowering *l)
{
    const tn_graph *graph = l->graph;
    for (size_t i = 0; i < graph->metadata.count; i++) {
        add_text(l, graph->metadata.items[i].key);
        add_text(l, graph->metadata.items[i].value);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        for (size_t c = 0; c < graph->outputs.items[i].classes.count; c++)
            add_text(l, graph->outputs.items[i].classes.items[c]);
    for (size_t list = 0; l->program->texts.count && list <= graph->outputs.count; list++) {
        size_t count = list ? graph->outputs.items[list - 1].classes.count : 2 * graph->metadata.count;
        tn_lowering_check(l, TN_PUSH(&l->program->arena, &l->program->text_counts, (uint32_t)count));
    }
}
