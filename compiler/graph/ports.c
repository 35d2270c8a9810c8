#include "compiler/graph/ports.h"

#include "compiler/base/text.h"

#include <inttypes.h>
#include <math.h>

/* ---- Declaring inputs ---- */

typedef tn_input_choice choice;

static bool is_constant(const tn_binding *binding)
{
    return binding->data || binding->number;
}

static const char *option_of(const tn_binding *binding)
{
    return is_constant(binding) ? "--constant" : "--input-shape";
}

static void append_name(tn_buffer *list, const char *name)
{
    tn_buffer_format(list, "%s'%s'", list->size ? ", " : "", name);
}

/* For a message, which a lack of memory then takes the place of. */
static const char *text_of(tn_builder *b, const tn_buffer *buffer)
{
    if (buffer->failed)
        tn_reject_for_memory(b);
    return buffer->data ? buffer->data : "";
}

void tn_append_dims(tn_buffer *text, const tn_shape *shape, bool default_batch)
{
    if (shape->rank < 0)
        tn_buffer_format(text, "?,...");
    for (int i = 0; i < shape->rank; i++) {
        const char *comma = i ? "," : "";
        if (shape->dims[i] != TN_OPEN_DIM)
            tn_buffer_format(text, "%s%" PRId64, comma, shape->dims[i]);
        else
            tn_buffer_format(text, "%s%s", comma, i == 0 && default_batch ? "1" : "?");
    }
}

static bool index_by_name(tn_builder *b, const tn_declared_input *inputs, size_t count, choice *choices, tn_map *index)
{
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].shape.rank > TN_MAX_RANK)
            tn_reject_as(b, TENON_UNSUPPORTED, "input '%s' has more than %d dimensions", inputs[i].name, TN_MAX_RANK);
        else if (tn_map_get(index, inputs[i].name))
            tn_reject(b, "two inputs are named '%s'", inputs[i].name);
        else if (!tn_map_put(index, &b->graph->arena, inputs[i].name, &choices[i]))
            tn_reject_for_memory(b);
        else
            continue;
        return false;
    }
    return true;
}

static void reject_stray(tn_builder *b, const tn_binding *binding, const tn_declared_input *inputs, size_t count)
{
    tn_buffer names = {0};
    for (size_t i = 0; i < count; i++)
        append_name(&names, inputs[i].name);
    const char *listed = count ? text_of(b, &names) : "none";
    if (binding->name)
        tn_reject(b, "%s names '%s', but the model's inputs are %s", option_of(binding), binding->name, listed);
    else
        tn_reject(b, "--input-shape gives too many shapes: the model's inputs are %s", listed);
    tn_buffer_free(&names);
}

/* An input's own name wins over a variant of another's. */
static choice *find_choice(const tn_declared_input *inputs, size_t count, choice *choices, const tn_map *index,
                           const char *name)
{
    choice *found = tn_map_get(index, name);
    for (size_t i = 0; !found && i < count; i++)
        if (tn_same_tensor_name(inputs[i].name, name, strlen(name)) ||
            (inputs[i].alias && tn_same_tensor_name(inputs[i].alias, name, strlen(name))))
            found = &choices[i];
    return found;
}

/* Shapes without a name go, in order, to the inputs that no binding names. */
static bool assign_bindings(tn_builder *b, const tn_declared_input *inputs, size_t count, choice *choices)
{
    tn_map index = {0};
    if (!index_by_name(b, inputs, count, choices, &index))
        return false;
    size_t binding_count = b->bindings ? b->bindings->count : 0;
    for (size_t i = 0; i < binding_count; i++) {
        const tn_binding *binding = &b->bindings->items[i];
        if (!binding->name)
            continue;
        choice *chosen = find_choice(inputs, count, choices, &index, binding->name);
        if (!chosen) {
            reject_stray(b, binding, inputs, count);
            return false;
        }
        const tn_binding **slot = is_constant(binding) ? &chosen->constant : &chosen->shape;
        if (*slot) {
            tn_reject(b, "%s names '%s' twice", option_of(binding), binding->name);
            return false;
        }
        *slot = binding;
    }
    for (size_t i = 0, next = 0; i < binding_count; i++) {
        const tn_binding *binding = &b->bindings->items[i];
        if (binding->name)
            continue;
        while (next < count && (choices[next].shape || choices[next].constant))
            next++;
        if (next == count) {
            reject_stray(b, binding, inputs, count);
            return false;
        }
        choices[next].shape = binding;
    }
    return true;
}

bool tn_fits_declared(const tn_shape *declared, const tn_shape *given)
{
    bool agrees = declared->rank < 0 || declared->rank == given->rank;
    for (int i = 0; agrees && i < declared->rank; i++)
        agrees = declared->dims[i] == TN_OPEN_DIM || declared->dims[i] == given->dims[i];
    return agrees;
}

/* ---- Sizes ---- */

static bool is_open(const tn_shape *shape)
{
    for (int i = 1; i < shape->rank; i++)
        if (shape->dims[i] == TN_OPEN_DIM)
            return true;
    return shape->rank < 0;
}

/* The known input of the same name or else, if there are as many, in the same place. */
static const tenon_port *find_known_input(const tn_bindings *bindings, const char *name, size_t index, size_t count)
{
    for (size_t i = 0; i < bindings->known_input_count; i++)
        if (strcmp(bindings->known_inputs[i].name, name) == 0)
            return &bindings->known_inputs[i];
    return bindings->known_input_count == count ? &bindings->known_inputs[index] : NULL;
}

static void take_known_shapes(tn_builder *b, const tn_declared_input *inputs, size_t count, choice *choices)
{
    for (size_t i = 0; i < count; i++) {
        const tenon_port *known = find_known_input(b->bindings, inputs[i].name, i, count);
        tn_binding *binding =
            known && !choices[i].shape && !choices[i].constant ? tn_builder_array(b, 1, sizeof *binding) : NULL;
        if (!binding)
            continue;
        binding->shape.rank = (int)known->rank;
        memcpy(binding->shape.dims, known->dims, sizeof known->dims);
        if (known->rank == 4 && !tn_fits_declared(&inputs[i].shape, &binding->shape)) /* it was made channels-first */
            binding->shape = TN_SHAPE(known->dims[0], known->dims[2], known->dims[3], known->dims[1]);
        if (tn_fits_declared(&inputs[i].shape, &binding->shape))
            choices[i].shape = binding;
    }
}

static bool all_shapes_known(tn_builder *b, const tn_declared_input *inputs, size_t count, const choice *choices)
{
    tn_buffer names = {0}, options = {0};
    size_t open_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (choices[i].shape || (choices[i].constant && (choices[i].constant->data || inputs[i].shape.rank < 0)) ||
            !is_open(&inputs[i].shape))
            continue;
        if (b->bindings && b->bindings->open_size && inputs[i].shape.rank >= 0)
            continue;
        open_count++;
        append_name(&names, inputs[i].name);
        tn_buffer_format(&options, " --input-shape '%s=", inputs[i].name);
        tn_append_dims(&options, &inputs[i].shape, true);
        tn_buffer_format(&options, "'");
    }
    if (open_count)
        tn_reject(b, "the model leaves the size of input%s %s open; add%s with a size in place of each ?",
                  open_count > 1 ? "s" : "", text_of(b, &names), text_of(b, &options));
    tn_buffer_free(&names);
    tn_buffer_free(&options);
    return open_count == 0;
}

/* Fixes the open parts of `shape` from a binding, which may be NULL. */
static bool apply_binding(tn_builder *b, const tn_declared_input *input, const tn_binding *binding, tn_shape *shape)
{
    if (!binding || binding->number)
        return true;
    if (tn_fits_declared(shape, &binding->shape)) {
        *shape = binding->shape;
        return true;
    }
    tn_buffer dims = {0};
    tn_append_dims(&dims, shape, false);
    tn_reject(b, "input '%s' has shape [%s], but %s gives %s", input->name, text_of(b, &dims), option_of(binding),
              tn_shape_text(&binding->shape).text);
    tn_buffer_free(&dims);
    return false;
}

/* Lets a description of the model show the inputs all the same. */
static void keep_unsized(tn_builder *b, const tn_declared_input *inputs, size_t count, const choice *choices)
{
    for (size_t i = 0; i < count; i++) {
        tn_declared_input input = inputs[i];
        if (choices[i].shape && tn_fits_declared(&input.shape, &choices[i].shape->shape))
            input.shape = choices[i].shape->shape;
        if (input.shape.rank > 0 && input.shape.dims[0] == TN_OPEN_DIM)
            input.shape.dims[0] = 1;
        if (!choices[i].constant && !TN_PUSH(&b->graph->arena, &b->graph->unsized_inputs, input))
            b->status = tn_out_of_memory(b->error); /* replaces the failure, whose list of inputs is now short */
    }
}

static tn_value *filled_input(tn_builder *b, const tn_declared_input *input, tn_shape shape, double number)
{
    double stored = number;
    tn_is_uniform(tn_scalar(b, input->dtype, number), &stored);
    /* From 2^53 on, a double may not be the integer that was typed. */
    if (tn_is_float(input->dtype) ? !isfinite(stored) : stored != number || fabs(number) >= 0x1p53)
        return tn_reject(
            b, "input '%s' is %s, so --constant cannot fill it with %.17g; give another number, or a .npy file",
            input->name, tenon_dtype_name(input->dtype), number);
    return tn_filled(b, input->dtype, shape.rank < 0 ? TN_SCALAR : shape, number);
}

static tn_value *declare_input(tn_builder *b, const tn_declared_input *input, const choice *chosen)
{
    tn_shape shape = input->shape;
    bool open_batch = shape.rank > 0 && shape.dims[0] == TN_OPEN_DIM;
    if (!apply_binding(b, input, chosen->shape, &shape) || !apply_binding(b, input, chosen->constant, &shape))
        return NULL;
    if (chosen->constant && chosen->constant->data) {
        if (chosen->constant->dtype != input->dtype)
            return tn_reject(b, "input '%s' is %s, but --constant gives %s", input->name,
                             tenon_dtype_name(input->dtype), tenon_dtype_name(chosen->constant->dtype));
        return tn_constant(b, input->dtype, shape, chosen->constant->data);
    }

    if (open_batch && !chosen->shape)
        shape.dims[0] = b->bindings && b->bindings->batch ? b->bindings->batch : 1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] == TN_OPEN_DIM && b->bindings && b->bindings->open_size)
            shape.dims[i] = b->bindings->open_size;
        if (shape.dims[i] < 0)
            return tn_reject(b, "input '%s' cannot have the shape %s", input->name, tn_shape_text(&shape).text);
    }
    if (chosen->constant)
        return filled_input(b, input, shape, *chosen->constant->number);
    tn_value *value = tn_add_input(b, input->name, (tn_type){input->dtype, shape, input->quant});
    if (value) {
        tn_port *port = &b->graph->inputs.items[b->graph->inputs.count - 1];
        port->open_batch = open_batch;
        port->alias = input->alias;
    }
    return value;
}

/* With the names as the graph keeps them and the user sees them. */
static const tn_declared_input *copy_inputs(tn_builder *b, const tn_declared_input *inputs, size_t count)
{
    tn_declared_input *copies = tn_builder_array(b, count, sizeof *copies);
    for (size_t i = 0; copies && i < count; i++) {
        copies[i] = inputs[i];
        copies[i].name = tn_copy_name(b, inputs[i].name);
        copies[i].alias = inputs[i].alias ? tn_copy_name(b, inputs[i].alias) : NULL;
    }
    return copies;
}

bool tn_declare_inputs(tn_builder *b, const tn_declared_input *inputs, size_t count, tn_value **values)
{
    for (size_t i = 0; i < count; i++)
        values[i] = NULL;
    inputs = copy_inputs(b, inputs, count);
    choice *choices = tn_builder_array(b, count, sizeof *choices);
    if (!inputs || !choices || !assign_bindings(b, inputs, count, choices))
        return false;
    if (b->bindings && b->bindings->revise)
        b->bindings->revise(b->bindings->user, b, inputs, count, choices);
    if (b->bindings)
        take_known_shapes(b, inputs, count, choices);
    if (b->status != TENON_OK)
        return false;
    if (!all_shapes_known(b, inputs, count, choices)) {
        keep_unsized(b, inputs, count, choices);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = declare_input(b, &inputs[i], &choices[i]);
        if (!values[i])
            return false;
    }
    return true;
}
