/* Finds the resource variables that keep their initial values, and so can be constants. */
#include "compiler/import/tflite/operators.h"

const char *tn_tflite_variable_key(tn_tflite_model *model, tn_flat_table options)
{
    enum {
        CONTAINER,
        SHARED_NAME
    };
    const char *container = tn_flat_string(options, CONTAINER);
    return tn_arena_format(&model->arena, "%zu:%s%s", strlen(container), container,
                           tn_flat_string(options, SHARED_NAME));
}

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
            const char *key = tn_tflite_variable_key(model, op.options);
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
