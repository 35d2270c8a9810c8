/* Resource variables. */
#include "compiler/import/tflite/operators.h"

/* What names the variable of a VAR_HANDLE with these options; NULL when memory or a limit runs out. */
static const char *variable_key(tn_tflite_model *model, tn_flat_table options)
{
    enum {
        CONTAINER,
        SHARED_NAME
    };
    if (!tn_tflite_spend(model, 0))
        return NULL;
    const char *container = tn_flat_string(options, CONTAINER);
    return tn_arena_format(&model->arena, "%zu:%s%s", strlen(container), container,
                           tn_flat_string(options, SHARED_NAME));
}

tn_value *tn_tflite_var_handle(tn_tflite_op *op)
{
    tn_tflite_model *model = op->model;
    const char *key = variable_key(model, op->options);
    tn_value *handle = key ? tn_map_get(&model->resources, key) : NULL;
    if (handle)
        return handle;
    handle = tn_scalar(op->b, TENON_INT32, (double)model->variables.count);
    tn_tflite_tensor *variable = TN_NEW(&model->arena, tn_tflite_tensor, 1);
    if (!key || !variable || !TN_PUSH(&model->arena, &model->variables, variable) ||
        !tn_map_put(&model->resources, &model->arena, key, handle))
        return tn_reject_for_memory(op->b);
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

/* ---- Variables that keep their initial values, and so can be constants ---- */

/* The place in `per_tensor` for an operator's first input or output, or NULL. */
static tn_value **first_place(const tn_tflite_subgraph *subgraph, tn_flat_vector list, tn_value **per_tensor)
{
    uint64_t index = list.count ? (uint64_t)tn_flat_integer_at(list, 0) : UINT64_MAX;
    return index < subgraph->tensor_count ? &per_tensor[index] : NULL;
}

/* Clears `read_only` of the variables that the subgraph assigns to. False if it cannot tell which those are. */
static bool find_assignments(tn_tflite_model *model, tn_tflite_subgraph *subgraph, bool is_entry)
{
    /* The operators are counted as work too. */
    tn_value **handles = tn_tflite_values(model, subgraph->tensor_count + subgraph->operators.count);
    for (size_t i = 0; handles && i < subgraph->operators.count; i++) {
        tn_tflite_operator known;
        tn_tflite_op op = tn_tflite_operator_at(model, subgraph, i, &known);
        if (known.handler == tn_tflite_call_once && !is_entry)
            break; /* another signature, which is not compiled */
        if (known.handler == tn_tflite_var_handle) {
            tn_value **handle = first_place(subgraph, op.outputs, handles);
            const char *key = variable_key(model, op.options);
            if (handle && key)
                *handle = tn_map_get(&model->resources, key);
        } else if (known.handler == tn_tflite_assign_variable) {
            tn_value **handle = first_place(subgraph, op.inputs, handles);
            if (!handle || !*handle)
                return false;
            model->variables.items[tn_load_integer(TENON_INT32, (*handle)->data, 0)]->read_only = false;
        }
    }
    return handles != NULL;
}

static void mark_all(tn_tflite_model *model, bool read_only)
{
    for (size_t i = 0; i < model->variables.count; i++)
        model->variables.items[i]->read_only = read_only;
}

void tn_tflite_mark_read_only(tn_tflite_model *model, int32_t initializer)
{
    mark_all(model, true);
    for (int64_t i = 0; i < (int64_t)model->subgraph_tables.count; i++) {
        tn_tflite_subgraph *subgraph = tn_tflite_subgraph_at(model, i);
        if (i != initializer && !(subgraph && find_assignments(model, subgraph, subgraph->active))) {
            mark_all(model, false);
            return;
        }
    }
}
