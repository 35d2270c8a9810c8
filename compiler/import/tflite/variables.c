/* Resource variables. */
#include "compiler/base/limits.h"
#include "compiler/graph/growth.h"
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

/* ---- Who assigns to a variable ---- */

/* In a subgraph that is being searched: for each tensor, the key of the variable whose handle it holds, or NULL. */
typedef struct handles {
    const char **keys;
    size_t count;
} handles;

static const char *key_at(handles held, tn_flat_vector tensors, size_t index)
{
    uint64_t tensor = index < tensors.count ? (uint64_t)tn_flat_integer_at(tensors, index) : UINT64_MAX;
    return tensor < held.count ? held.keys[tensor] : NULL;
}

static void set_key(handles held, tn_flat_vector tensors, size_t index, const char *key)
{
    uint64_t tensor = index < tensors.count ? (uint64_t)tn_flat_integer_at(tensors, index) : UINT64_MAX;
    if (tensor < held.count)
        held.keys[tensor] = key;
}

static handles no_handles(tn_tflite_model *model, const tn_tflite_subgraph *subgraph)
{
    if (!subgraph || !tn_tflite_spend(model, subgraph->tensor_count + subgraph->inputs.count))
        return (handles){0};
    const char **keys = TN_NEW(&model->arena, const char *, subgraph->tensor_count);
    if (!keys)
        tn_reject_for_memory(model->b);
    return (handles){keys, subgraph->tensor_count};
}

static bool note_writer(tn_tflite_model *model, const char *key, tn_tflite_entry *entry)
{
    tn_map *writers = &model->writers.by_variable;
    if (key && !tn_map_get(writers, key) && !tn_map_put(writers, &model->arena, key, entry))
        tn_reject_for_memory(model->b);
    return key != NULL;
}

static bool search(tn_tflite_model *model, tn_tflite_entry *entry, tn_tflite_subgraph *subgraph, handles held,
                   int depth);

static bool search_callees(const tn_tflite_op *op, tn_tflite_callees callees, tn_tflite_entry *entry, handles held,
                           int depth)
{
    for (int c = 0; c < callees.count; c++) {
        tn_tflite_subgraph *callee = tn_tflite_subgraph_at(op->model, callees.subgraphs[c]);
        handles passed = no_handles(op->model, callee);
        for (size_t i = 0; passed.keys && i < callee->inputs.count; i++)
            set_key(passed, callee->inputs, i, key_at(held, op->inputs, (size_t)callees.first_argument + i));
        if (!search(op->model, entry, callee, passed, depth + 1))
            return false;
    }
    return true;
}

/* Notes `entry` for each variable that the subgraph, or one that it calls, assigns to. False if it cannot tell which
 * those are. */
static bool search(tn_tflite_model *model, tn_tflite_entry *entry, tn_tflite_subgraph *subgraph, handles held,
                   int depth)
{
    bool told = held.keys && depth <= tn_build_limit(model->b, TN_LIMIT_NESTING) &&
                tn_tflite_spend(model, subgraph->operators.count);
    for (size_t i = 0; told && i < subgraph->operators.count; i++) {
        tn_tflite_operator known;
        tn_tflite_op op = tn_tflite_operator_at(model, subgraph, i, &known);
        if (known.handler == tn_tflite_var_handle)
            set_key(held, op.outputs, 0, variable_key(model, op.options));
        else if (known.handler == tn_tflite_assign_variable)
            told = note_writer(model, key_at(held, op.inputs, 0), entry);
        else
            told = search_callees(&op, tn_tflite_callees_of(&op, known.handler), entry, held, depth);
    }
    return told;
}

/* After an entry that may assign to any variable, the later ones cannot come first for one. */
static void find_writers(tn_tflite_model *model)
{
    model->writers.found = true;
    for (size_t i = 0; i < model->entries.count && !model->writers.of_any; i++) {
        tn_tflite_entry *entry = &model->entries.items[i];
        if (i > 0 && entry->subgraph == model->entries.items[0].subgraph)
            continue;
        tn_tflite_subgraph *subgraph = tn_tflite_subgraph_at(model, entry->subgraph);
        if (!search(model, entry, subgraph, no_handles(model, subgraph), 0))
            model->writers.of_any = entry;
    }
}

static const tn_tflite_entry *writer_of(const tn_tflite_model *model, const tn_tflite_tensor *variable)
{
    const tn_tflite_entry *writer = tn_map_get(&model->writers.by_variable, variable->resource_key);
    return writer ? writer : model->writers.of_any;
}

bool tn_tflite_may_assign(const tn_tflite_model *model, const tn_tflite_tensor *variable)
{
    return variable->resource_key && writer_of(model, variable) == &model->entries.items[0];
}

/* ---- Operators ---- */

tn_value *tn_tflite_var_handle(tn_tflite_op *op)
{
    tn_tflite_model *model = op->model;
    if (!model->writers.found)
        find_writers(model);
    const char *key = variable_key(model, op->options);
    tn_value *handle = key ? tn_map_get(&model->resources, key) : NULL;
    if (handle)
        return handle;
    handle = tn_scalar(op->b, TENON_INT32, (double)model->variables.count);
    tn_tflite_tensor *variable = TN_NEW(&model->arena, tn_tflite_tensor, 1);
    if (!key || !variable || !TN_PUSH(&model->arena, &model->variables, variable) ||
        !tn_map_put(&model->resources, &model->arena, key, handle))
        return tn_reject_for_memory(op->b);
    variable->resource_key = key;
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
    bool shared = variable && variable->resource_key && !op->model->initializing;
    const tn_tflite_entry *writer = shared ? writer_of(op->model, variable) : NULL;
    if (writer && !tn_tflite_may_assign(op->model, variable))
        return tn_refuse(
            op->b,
            "it reads the variable '%s', which only the signature '%s' writes, and compiled signatures share "
            "no variables; export the model with the value as an input, or without that signature",
            strchr(variable->resource_key, ':') + 1, writer->signature);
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
