/* Checks one model's tables and steps, so that running it cannot touch memory outside its buffers. */
#include "runtime/loader/loader.h"
#include "runtime/steps/flow.h"
#include "runtime/steps/sizes.h"

#define MAX_SPACE_BYTES (SIZE_MAX >> 2)

#define NOT_UNDERSTOOD "a field is set that is unknown; a newer release of Tenon may have written it"

static const void *table(const tenon_model *model, tn_checker *c, tn_span span, size_t item_bytes)
{
    bool fits = tn_require(c, tn_span_fits(span, item_bytes, model->bundle->size), "a table lies outside the file");
    return fits ? model->bundle->data + span.offset : NULL;
}

static void add_work(tenon_model *model, uint64_t cost)
{
    model->info.work = tn_times(model->info.work + tn_times(cost, 1), 1); /* multiplying by 1 saturates */
}

static const char *name_at(const tenon_model *model, tn_checker *c, uint32_t offset)
{
    return tn_require(c, offset < model->record->strings.count, "a name is missing") ? model->strings + offset : "";
}

static void check_buffers(tenon_model *model, tn_checker *c)
{
    const tn_model_record *record = model->record;
    const uint64_t space_bytes[] = {
        [TN_SPACE_NONE] = 0,
        [TN_SPACE_WEIGHTS] = model->bundle->weight_bytes,
        [TN_SPACE_SHARED] = record->shared_bytes,
        [TN_SPACE_OWN] = record->own_bytes,
    };
    tn_require(c, record->shared_bytes <= MAX_SPACE_BYTES && record->own_bytes <= MAX_SPACE_BYTES,
               "it needs too much memory");
    uint64_t working_bytes = 0;
    for (size_t i = 0; i < c->buffer_count; i++) {
        const tn_buffer_record *buffer = &c->buffers[i];
        if (!tn_require(c, buffer->space <= TN_SPACE_OWN && (buffer->space == TN_SPACE_NONE) == (i == 0),
                        "a buffer's space is unknown"))
            return;
        tn_require(c, tn_span_fits((tn_span){buffer->offset, buffer->bytes}, 1, (size_t)space_bytes[buffer->space]),
                   "a buffer lies outside its space");
        if (buffer->space == TN_SPACE_WEIGHTS)
            model->info.weight_bytes += buffer->bytes;
        else
            working_bytes += tn_round_up(buffer->bytes, TN_ALIGNMENT);
    }
    tn_require(c, record->shared_bytes + record->own_bytes <= working_bytes, "it asks for memory that it does not use");
}

static tenon_preprocess preprocess_from(const tn_preprocess_record *r)
{
    return (tenon_preprocess){
        .struct_size = sizeof(tenon_preprocess),
        .channels_first = r->channels_first,
        .color = r->color,
        .fit = r->fit,
        .quarter_turns = r->quarter_turns,
        .crop_x = r->crop_x,
        .crop_y = r->crop_y,
        .crop_width = r->crop_width,
        .crop_height = r->crop_height,
        .mean = {r->mean[0], r->mean[1], r->mean[2]},
        .std = {r->std[0], r->std[1], r->std[2]},
        .from_model_file = r->present == TN_PREPROCESS_FROM_MODEL_FILE,
        .filter = r->filter,
        .shorter_side = r->shorter_side,
        .pad_color = {r->pad_color[0], r->pad_color[1], r->pad_color[2]},
    };
}

/* `next` is where the next tn_axis_record lies. Format 1 has none, and its bounded axes are counts from 0. */
static void load_bounded_axis(const tenon_model *model, tn_checker *c, uint64_t *next, tenon_port *port, size_t axis)
{
    const tn_axis_record *record = model->is_open ? table(model, c, (tn_span){*next, 1}, sizeof *record) : NULL;
    *next += model->is_open ? sizeof *record : 0;
    port->least_dims[axis] = record ? record->least : 0;
    port->size_names[axis] = record ? name_at(model, c, record->name) : "count";
    tn_require(c, port->least_dims[axis] <= port->dims[axis], "a port's range is empty");
}

static void load_boxes(const tenon_model *model, tn_checker *c, const tn_port_record *record, tenon_port *port)
{
    tn_require(c,
               record->dtype == TENON_FLOAT32 && record->rank == 3 && record->dims[2] == 6 && record->bounded_axes <= 1,
               "its boxes are not rows of six floats");
    port->holds_boxes = 1;
    port->decoder = name_at(model, c, record->role.boxes.decoder);
    port->min_score = record->role.boxes.min_score;
    port->max_iou = record->role.boxes.max_iou;
    port->box_classes = record->role.boxes.classes;
}

static void load_port(tenon_model *model, tn_checker *c, const tn_port_record *record, uint64_t *next_axis,
                      tn_loaded_port *loaded)
{
    size_t size = tenon_dtype_size(record->dtype);
    if (!tn_require(c, size && record->rank <= TENON_MAX_RANK, "a port's type is unknown"))
        return;
    const uint32_t role = record->role.preprocess.present;
    tn_require(c, role <= TN_PORT_BOXES, NOT_UNDERSTOOD);
    loaded->data = record->data;
    loaded->sizes = record->sizes;
    loaded->preprocess = preprocess_from(&record->role.preprocess);
    loaded->port = (tenon_port){
        .name = name_at(model, c, record->name),
        .dtype = record->dtype,
        .rank = record->rank,
        .scale = record->scale,
        .zero_point = record->zero_point,
        .preprocess = role && role != TN_PORT_BOXES ? &loaded->preprocess : NULL,
        .bounded_axes = record->bounded_axes,
    };
    if (role == TN_PORT_BOXES)
        load_boxes(model, c, record, &loaded->port);
    uint64_t count = 1, bounded = 0;
    for (size_t axis = 0; axis < record->rank; axis++) {
        loaded->port.dims[axis] = loaded->port.least_dims[axis] = record->dims[axis];
        count = tn_times(count, record->dims[axis]);
        if (record->bounded_axes >> axis & 1) {
            load_bounded_axis(model, c, next_axis, &loaded->port, axis);
            bounded++;
        }
    }
    loaded->port.bytes = (size_t)(count * size);
    add_work(model, bounded && model->is_open ? 0 : count * size);
    tn_require(c, !(record->bounded_axes >> record->rank), "a port lacks an axis that it calls bounded");
    if (bounded)
        tn_check_dense(c, record->sizes, TN_WRITE, sizeof(int64_t), bounded);
    /* An empty port still has a place. */
    tn_check_dense(c, record->data, TN_WRITE, size, count ? count : 1);
}

static void load_tables(tenon_model *model, tn_checker *c)
{
    const tn_model_record *record = model->record;
    const tn_port_record *inputs = table(model, c, record->inputs, sizeof *inputs);
    const tn_port_record *outputs = table(model, c, record->outputs, sizeof *outputs);
    model->buffers = table(model, c, record->buffers, sizeof *model->buffers);
    model->states = table(model, c, record->states, sizeof *model->states);
    model->strings = table(model, c, record->strings, 1);
    if (c->fault ||
        !tn_require(c, record->strings.count && !model->strings[record->strings.count - 1], "a name has no end"))
        return;
    model->info = (tenon_model_info){
        .name = name_at(model, c, record->name),
        .id = record->id,
        .version = record->version,
        .input_count = (size_t)record->inputs.count,
        .output_count = (size_t)record->outputs.count,
        .step_count = record->step_count,
        .dedicated_outputs = record->flags & TN_MODEL_DEDICATED_OUTPUTS,
        /* A target only says where a model is fastest, so one from a later release is no reason to refuse it. */
        .target = record->target < TN_TARGET_COUNT ? tn_targets[record->target].name : "unknown",
        .reproducible = model->info.reproducible,
    };
    tn_require(c,
               !(record->flags & ~(uint32_t)(TN_MODEL_DEDICATED_OUTPUTS | TN_MODEL_REPRODUCIBLE | TN_MODEL_OPEN_SIZES |
                                             TN_MODEL_TEXTS)),
               NOT_UNDERSTOOD);
    model->is_open = record->flags & TN_MODEL_OPEN_SIZES;
    c->buffers = model->buffers;
    c->buffer_count = (size_t)record->buffers.count;
    check_buffers(model, c);
    uint64_t next_axis = record->states.offset + record->states.count * sizeof(tn_state_record);
    for (size_t i = 0; i < record->inputs.count; i++) {
        tn_require(c, !inputs[i].bounded_axes || model->is_open, NOT_UNDERSTOOD);
        load_port(model, c, &inputs[i], &next_axis, &model->inputs[i]);
    }
    for (size_t i = 0; i < record->outputs.count; i++)
        load_port(model, c, &outputs[i], &next_axis, &model->outputs[i]);
    if (record->flags & TN_MODEL_TEXTS)
        tn_load_texts(model, c, next_axis);
    uint64_t state_bytes = 0;
    for (size_t i = 0; i < record->states.count; i++) {
        tn_require(c,
                   !model->states[i].flags ||
                       (model->states[i].flags == TN_STATE_SEEDED && model->states[i].bytes == sizeof(uint64_t)),
                   NOT_UNDERSTOOD);
        tn_check_dense(c, model->states[i].data, TN_WRITE, 1, model->states[i].bytes);
        tn_check_dense(c, model->states[i].initial, TN_READ_OPTIONAL, 1, model->states[i].bytes);
        state_bytes += model->states[i].bytes;
    }
    /* Or else a reset could take any time. */
    tn_require(c, state_bytes <= record->own_bytes, "its states overlap");
}

static void forbid_lending(tenon_model *model, uint32_t buffer)
{
    for (size_t i = 0; i < tn_min(model->info.input_count, TN_LENT_INPUTS); i++)
        model->inputs[i].is_only_read &= model->inputs[i].data.buffer != buffer;
}

static void note_open_use(void *user, uint32_t buffer, bool written)
{
    if (written)
        forbid_lending(user, buffer);
}

/* A step that is checked only once may reach to the end of an open input's buffer, and so past the caller's memory. */
static void note_fixed_use(void *user, uint32_t buffer, bool written)
{
    tenon_model *model = user;
    for (tn_loaded_port *input = model->inputs; input < model->inputs + tn_min(model->info.input_count, TN_LENT_INPUTS);
         input++)
        input->is_only_read &= input->data.buffer != buffer || (!written && !input->port.bounded_axes);
}

/* Marks the inputs that fill a buffer which no other port or state has. Checking the steps may take the mark away. */
static void find_lone_inputs(tenon_model *model)
{
    for (size_t i = 0; i < model->info.input_count; i++) {
        tn_loaded_port *input = &model->inputs[i];
        bool alone = i < TN_LENT_INPUTS && model->buffers[input->data.buffer].bytes == input->port.bytes;
        for (size_t j = 0; alone && j < model->info.input_count; j++)
            alone = j == i || model->inputs[j].data.buffer != input->data.buffer;
        input->is_only_read = alone;
    }
    for (size_t i = 0; i < model->info.input_count; i++)
        forbid_lending(model, model->inputs[i].sizes.buffer);
    for (size_t i = 0; i < model->info.output_count; i++) {
        forbid_lending(model, model->outputs[i].data.buffer);
        forbid_lending(model, model->outputs[i].sizes.buffer);
    }
    for (size_t i = 0; i < model->record->states.count; i++)
        forbid_lending(model, model->states[i].data.buffer);
}

/* What a step that has passed its own check needs of its model. */
static void check_in_model(tenon_model *model, const tn_step *step, tn_checker *c)
{
    name_at(model, c, step->layer);
    if (step->kind == TN_STEP_OPEN) {
        tn_require(c, model->is_open, "its model has no open sizes");
        forbid_lending(model, ((const tn_open_step *)step)->slot_buffer);
    } else if (step->kind == TN_STEP_SIZES) {
        const tn_sizes_step *s = (const void *)step;
        const uint8_t *buffer = model->bundle->weights + model->buffers[s->operations.buffer].offset;
        tn_check_size_operations(c, s, (const void *)(buffer + s->operations.offset), model->record->strings.count);
    }
}

tenon_status tn_check_model(tenon_model *model, tenon_error *error)
{
    const tn_model_record *record = model->record;
    tn_checker c = {.placed = true};
    load_tables(model, &c);
    if (c.fault)
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is damaged: %s", c.fault);

    find_lone_inputs(model);
    c.user = model;
    tn_nesting nesting = {0};
    for (size_t i = 0, at = 0; i < record->step_count; i++) {
        const tn_step *step = (const void *)((const uint8_t *)model->steps + at);
        bool is_open = model->step_bytes - at >= sizeof *step && step->kind == TN_STEP_OPEN;
        c.touched = is_open ? note_open_use : note_fixed_use;
        const tn_step_class *class = tn_check_step(step, model->step_bytes - at, &c);
        if (class) {
            check_in_model(model, step, &c);
            tn_check_nesting(&nesting, step, i, record->step_count, &c);
        }
        if (!class || c.fault)
            return tn_runtime_fail(error, TENON_BAD_BUNDLE, "step %zu of the bundle cannot run: %s", i, c.fault);
        if (c.found.scratch_bytes > model->scratch_bytes)
            model->scratch_bytes = (size_t)c.found.scratch_bytes;
        model->needs_workspace |= c.found.needs_workspace;
        model->prepared_bytes += c.found.prepared_bytes;
        add_work(model, tn_step_work(&c.found));
        at += step->bytes;
    }
    model->info.arena_bytes = (size_t)(record->shared_bytes + record->own_bytes) + model->scratch_bytes;
    return TENON_OK;
}

const tenon_model_info *tenon_model_describe(const tenon_model *model)
{
    return &model->info;
}

const tenon_port *tenon_model_input(const tenon_model *model, size_t index)
{
    return index < model->info.input_count ? &model->inputs[index].port : NULL;
}

const tenon_port *tenon_model_output(const tenon_model *model, size_t index)
{
    return index < model->info.output_count ? &model->outputs[index].port : NULL;
}
