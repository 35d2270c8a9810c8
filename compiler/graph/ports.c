#include "compiler/graph/ports.h"

#include "compiler/base/text.h"
#include "compiler/graph/input_sizes.h"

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

/* ---- Sizes ---- */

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
        for (uint32_t axis = 0; axis < known->rank; axis++) {
            binding->shape.dims[axis] = known->dims[axis];
            binding->leeway[axis] = known->bounded_axes >> axis & 1 ? known->dims[axis] - known->least_dims[axis] : 0;
        }
        if (known->rank == 4 && !tn_fits_declared(&inputs[i].shape, &binding->shape)) /* it was made channels-first */
            *binding = tn_channels_last_binding(binding);
        if (tn_fits_declared(&inputs[i].shape, &binding->shape))
            choices[i].shape = binding;
    }
}

static bool fits_input(tn_builder *b, const tn_declared_input *input, const tn_shape *shape, const tn_binding *binding)
{
    if (!binding || binding->number)
        return true;
    bool fits = tn_fits_declared(shape, &binding->shape);
    for (int axis = 0; fits && axis < input->shape.rank; axis++)
        fits = !binding->leeway[axis] || input->shape.dims[axis] == TN_OPEN_DIM;
    if (fits)
        return true;
    tn_buffer dims = {0};
    tn_append_dims(&dims, shape, false);
    tn_buffer_format(&dims, "], but %s gives [", option_of(binding));
    for (int axis = 0; axis < binding->shape.rank; axis++) {
        tn_buffer_format(&dims, "%s%" PRId64, axis ? "," : "", binding->shape.dims[axis] - binding->leeway[axis]);
        if (binding->leeway[axis])
            tn_buffer_format(&dims, "..%" PRId64, binding->shape.dims[axis]);
    }
    tn_reject(b, "input '%s' has shape [%s]", input->name, text_of(b, &dims));
    tn_buffer_free(&dims);
    return false;
}

/* Lets a description of the model show the inputs all the same. */
static void keep_unsized(tn_builder *b, const tn_declared_input *inputs, size_t count, const choice *choices)
{
    for (size_t i = 0; i < count; i++) {
        tn_declared_input input = inputs[i];
        if (choices[i].shape)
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
    if (tn_open_axes_of(&shape))
        return tn_broadcast(b, tn_scalar(b, input->dtype, number), shape);
    return tn_filled(b, input->dtype, shape, number);
}

static tn_value *declare_input(tn_builder *b, const tn_declared_input *input, const choice *chosen, tn_shape shape)
{
    if (chosen->constant && chosen->constant->data) {
        if (chosen->constant->dtype != input->dtype)
            return tn_reject(b, "input '%s' is %s, but --constant gives %s", input->name,
                             tenon_dtype_name(input->dtype), tenon_dtype_name(chosen->constant->dtype));
        return tn_constant(b, input->dtype, shape, chosen->constant->data);
    }

    if (chosen->constant)
        return filled_input(b, input, shape, *chosen->constant->number);
    tn_value *value = tn_add_input(b, input->name, (tn_type){input->dtype, shape, input->quant});
    if (value)
        b->graph->inputs.items[b->graph->inputs.count - 1].alias = input->alias;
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
        for (int axis = 0; axis < TN_MAX_RANK; axis++)
            if (inputs[i].sizes[axis].name)
                copies[i].sizes[axis].name = tn_copy_name(b, inputs[i].sizes[axis].name);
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
    for (size_t i = 0; i < count && b->status == TENON_OK; i++)
        if (fits_input(b, &inputs[i], &inputs[i].shape, choices[i].shape))
            fits_input(b, &inputs[i], choices[i].shape ? &choices[i].shape->shape : &inputs[i].shape,
                       choices[i].constant);
    tn_shape *shapes = tn_builder_array(b, count, sizeof *shapes);
    if (b->status != TENON_OK || !tn_choose_shapes(b, inputs, choices, count, shapes)) {
        if (b->graph->missing_ranges)
            keep_unsized(b, inputs, count, choices);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = declare_input(b, &inputs[i], &choices[i], shapes[i]);
        if (!values[i])
            return false;
    }
    return true;
}
