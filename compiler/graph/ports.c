#include "compiler/graph/ports.h"

#include "compiler/base/text.h"

#include <inttypes.h>

/* ---- Declaring inputs ---- */

/* What the user said about one input. Either may be NULL. */
typedef struct choice {
    const tn_binding *shape, *constant;
} choice;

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

/* "1,?,?,3". With `default_batch`, an open leading dimension shows as 1. */
static void append_dims(tn_buffer *text, const tn_shape *shape, bool default_batch)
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
        tn_reject(b, "%s names '%s', but the model's inputs are %s", binding->data ? "--constant" : "--input-shape",
                  binding->name, listed);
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
        const tn_binding **slot = binding->data ? &chosen->constant : &chosen->shape;
        if (*slot) {
            tn_reject(b, "%s names '%s' twice", binding->data ? "--constant" : "--input-shape", binding->name);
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

/* Neo would have reordered the inputs, and files given by position would then go astray. */
static void note_other_order(tn_builder *b, const choice *choices, size_t count)
{
    bool reordered = false;
    for (size_t i = 0; i < count; i++) {
        if (!choices[i].shape || !choices[i].shape->as_in_neo)
            return;
        reordered |= i > 0 && choices[i].shape < choices[i - 1].shape;
    }
    if (reordered)
        tn_note(b, "the inputs keep the model's order, which differs from that of --input-shape");
}

static bool fits(const tn_shape *declared, const tn_shape *given)
{
    bool agrees = declared->rank < 0 || declared->rank == given->rank;
    for (int i = 0; agrees && i < declared->rank; i++)
        agrees = declared->dims[i] == TN_OPEN_DIM || declared->dims[i] == given->dims[i];
    return agrees;
}

/* ---- Shapes given as NCHW for NHWC inputs ---- */

static tn_shape as_nchw(const tn_shape *nhwc)
{
    return TN_SHAPE(nhwc->dims[0], nhwc->dims[3], nhwc->dims[1], nhwc->dims[2]);
}

/* One order serves all inputs. Where both fit, only a request made wholly in Neo's way means what it did there: JSON
 * alone is also what any dictionary of shapes becomes. */
static bool reads_as_nchw(tn_builder *b, const tn_declared_input *inputs, size_t count, const choice *choices)
{
    bool own_order_fits = true, as_in_neo = false;
    for (size_t i = 0; i < count; i++) {
        const tn_binding *given = choices[i].shape;
        if (!given || !inputs[i].takes_nchw)
            continue;
        tn_shape nchw = as_nchw(&inputs[i].shape);
        if (!fits(&nchw, &given->shape))
            return false;
        own_order_fits &= fits(&inputs[i].shape, &given->shape);
        as_in_neo |= given->as_in_neo && b->bindings->names_framework;
    }
    if (own_order_fits && as_in_neo)
        tn_note(b, "--input-shape fits as NHWC and as NCHW, and is read as NCHW, so the rank-4 inputs and outputs are "
                   "NCHW, as in SageMaker Neo; for NHWC, leave out --framework or write NAME=N,H,W,C");
    return !own_order_fits || as_in_neo;
}

static bool turn_shapes(tn_builder *b, const tn_declared_input *inputs, size_t count, choice *choices)
{
    tn_binding *turned = tn_builder_array(b, count, sizeof *turned);
    for (size_t i = 0; turned && i < count; i++) {
        if (!choices[i].shape || !inputs[i].takes_nchw)
            continue;
        const int64_t *nchw = choices[i].shape->shape.dims;
        turned[i].shape = TN_SHAPE(nchw[0], nchw[2], nchw[3], nchw[1]);
        choices[i].shape = &turned[i];
    }
    b->graph->shapes_were_nchw = true;
    return turned != NULL;
}

/* ---- Sizes ---- */

static bool is_open(const tn_shape *shape)
{
    for (int i = 1; i < shape->rank; i++)
        if (shape->dims[i] == TN_OPEN_DIM)
            return true;
    return shape->rank < 0;
}

static bool all_shapes_known(tn_builder *b, const tn_declared_input *inputs, size_t count, const choice *choices)
{
    tn_buffer names = {0}, options = {0};
    size_t open_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (choices[i].shape || choices[i].constant || !is_open(&inputs[i].shape))
            continue;
        if (b->bindings && b->bindings->open_size && inputs[i].shape.rank >= 0)
            continue;
        open_count++;
        append_name(&names, inputs[i].name);
        tn_buffer_format(&options, " --input-shape '%s=", inputs[i].name);
        append_dims(&options, &inputs[i].shape, true);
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
    if (!binding)
        return true;
    if (fits(shape, &binding->shape)) {
        *shape = binding->shape;
        return true;
    }
    tn_buffer dims = {0};
    append_dims(&dims, shape, false);
    bool either_order = input->takes_nchw && !binding->data;
    if (either_order) {
        tn_shape nchw = as_nchw(shape);
        tn_buffer_format(&dims, "], which as NCHW is [");
        append_dims(&dims, &nchw, true);
    }
    tn_reject(b, "input '%s' has shape [%s], but %s gives %s%s", input->name, text_of(b, &dims),
              binding->data ? "--constant" : "--input-shape", tn_shape_text(&binding->shape).text,
              either_order ? "; give every input in the one order or the other" : "");
    tn_buffer_free(&dims);
    return false;
}

/* Lets a description of the model show the inputs all the same. */
static void keep_unsized(tn_builder *b, const tn_declared_input *inputs, size_t count, const choice *choices)
{
    for (size_t i = 0; i < count; i++) {
        tn_declared_input input = inputs[i];
        if (choices[i].shape && fits(&input.shape, &choices[i].shape->shape))
            input.shape = choices[i].shape->shape;
        if (input.shape.rank > 0 && input.shape.dims[0] == TN_OPEN_DIM)
            input.shape.dims[0] = 1;
        if (!choices[i].constant && !TN_PUSH(&b->graph->arena, &b->graph->unsized_inputs, input))
            b->status = tn_out_of_memory(b->error); /* replaces the failure, whose list of inputs is now short */
    }
}

static tn_value *declare_input(tn_builder *b, const tn_declared_input *input, const choice *chosen)
{
    tn_shape shape = input->shape;
    bool open_batch = shape.rank > 0 && shape.dims[0] == TN_OPEN_DIM;
    if (!apply_binding(b, input, chosen->shape, &shape) || !apply_binding(b, input, chosen->constant, &shape))
        return NULL;
    if (chosen->constant) {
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
    note_other_order(b, choices, count);
    if (reads_as_nchw(b, inputs, count, choices) && !turn_shapes(b, inputs, count, choices))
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
