/* Subgraph calls, which are inlined, and resource variables. Subgraphs pass stored values, not dequantised ones. */
#include "compiler/import/tflite/operators.h"

#define MAX_UNROLLED_STEPS 4096

/* The stored values of the inputs from `first` on, or NULL. */
static tn_value **arguments_from(const tn_tflite_op *op, int first)
{
    tn_value **values = tn_tflite_values(op->model, (size_t)(op->count - first));
    for (int i = first; values && i < op->count; i++)
        values[i - first] = tn_tflite_stored(op->model, tn_tflite_input(op, i));
    return values;
}

static bool call(const tn_tflite_op *op, int32_t index, tn_value *const *arguments, size_t argument_count,
                 tn_value **results, size_t result_count)
{
    tn_tflite_subgraph *subgraph = tn_tflite_subgraph_at(op->model, index);
    if (!subgraph || !arguments)
        return false;
    if (subgraph->inputs.count != argument_count || subgraph->outputs.count != result_count) {
        tn_reject(op->b, "subgraph %d must have %zu inputs and %zu outputs", (int)index, argument_count, result_count);
        return false;
    }
    return tn_tflite_build(op->model, subgraph, arguments, results);
}

static tn_value *inline_subgraph(const tn_tflite_op *op, int32_t index, int first_input)
{
    size_t count = (size_t)(op->count - first_input);
    bool built = call(op, index, arguments_from(op, first_input), count, op->out, op->outputs.count);
    return built && op->outputs.count ? op->out[0] : NULL;
}

static bool decide(tn_builder *b, const tn_value *condition, bool *holds)
{
    int64_t number = 0;
    if (condition && !condition->data) {
        tn_refuse(b, "its condition is known only at run time");
        return false;
    }
    bool known = tn_require_integer(b, condition, "the condition", &number);
    *holds = number != 0;
    return known;
}

tn_value *tn_tflite_if(tn_tflite_op *op)
{
    enum {
        THEN,
        ELSE
    };
    bool holds;
    if (!decide(op->b, op->in[0], &holds))
        return NULL;
    return inline_subgraph(op, tn_flat_int(op->options, holds ? THEN : ELSE), 1);
}

tn_value *tn_tflite_while(tn_tflite_op *op)
{
    enum {
        CONDITION,
        BODY
    };
    size_t count = op->inputs.count;
    if (count == 0 || op->outputs.count != count)
        return tn_reject(op->b, "it needs one output for each input");
    tn_value **carried = arguments_from(op, 0);
    for (int step = 0; step <= MAX_UNROLLED_STEPS; step++) {
        tn_value *condition = NULL;
        bool holds;
        if (!call(op, tn_flat_int(op->options, CONDITION), carried, count, &condition, 1) ||
            !decide(op->b, condition, &holds))
            return NULL;
        if (!holds) {
            for (size_t i = 0; i < count; i++)
                op->out[i] = carried[i];
            return carried[0];
        }
        if (!call(op, tn_flat_int(op->options, BODY), carried, count, carried, count))
            return NULL;
    }
    return tn_refuse(op->b, "a loop of over %d steps", MAX_UNROLLED_STEPS);
}

/* A named operation that brings its own definition. */
tn_value *tn_tflite_composite(tn_tflite_op *op)
{
    enum {
        DECOMPOSITION = 1
    };
    return inline_subgraph(op, tn_flat_int(tn_tflite_second_options(op), DECOMPOSITION), 0);
}

/* Runs the subgraph now. What it leaves in the variables is their initial state. */
tn_value *tn_tflite_call_once(tn_tflite_op *op)
{
    enum {
        INITIALIZER
    };
    tn_tflite_model *model = op->model;
    if (model->variables.count > 0)
        return tn_refuse(op->b, "an initialiser that runs after variables are in use");
    if (!call(op, tn_flat_int(op->options, INITIALIZER), op->in, 0, op->out, 0))
        return NULL;
    tn_tflite_mark_read_only(model, tn_flat_int(op->options, INITIALIZER));
    for (size_t i = 0; i < model->variables.count; i++) {
        tn_tflite_tensor *variable = model->variables.items[i];
        if (!variable->state && tn_require_constant(op->b, variable->value, "a variable's initial value") &&
            !variable->read_only)
            variable->value = variable->state = tn_add_state(op->b, variable->value);
    }
    return NULL;
}

tn_value *tn_tflite_var_handle(tn_tflite_op *op)
{
    tn_tflite_model *model = op->model;
    const char *key = tn_tflite_variable_key(model, op->options);
    tn_value *handle = key ? tn_map_get(&model->resources, key) : NULL;
    if (handle)
        return handle;
    handle = tn_scalar(op->b, TENON_INT32, (double)model->variables.count);
    tn_tflite_tensor *variable = TN_NEW(&model->arena, tn_tflite_tensor, 1);
    if (!key || !variable || !TN_PUSH(&model->arena, &model->variables, variable) ||
        !tn_map_put(&model->resources, &model->arena, key, handle))
        return tn_reject_as(op->b, TENON_NO_MEMORY, "out of memory");
    return handle;
}

static tn_tflite_tensor *find_variable(const tn_tflite_op *op)
{
    int64_t handle;
    if (!tn_require_integer(op->b, op->in[0], "the variable's handle", &handle))
        return NULL;
    if (handle >= 0 && (uint64_t)handle < op->model->variables.count)
        return op->model->variables.items[handle];
    tn_reject(op->b, "its first input is not a variable's handle");
    return NULL;
}

tn_value *tn_tflite_read_variable(tn_tflite_op *op)
{
    const tn_tflite_tensor *variable = find_variable(op);
    if (variable && !variable->assigned && !tn_tflite_failed(op->model))
        return tn_reject(op->b, "the variable has not been given a value");
    return variable ? variable->value : NULL;
}

tn_value *tn_tflite_assign_variable(tn_tflite_op *op)
{
    tn_tflite_tensor *variable = find_variable(op);
    if (variable)
        tn_tflite_assign(variable, tn_tflite_integers(op, 1));
    return NULL;
}
