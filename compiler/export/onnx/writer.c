#include "compiler/export/onnx/writer.h"

#define MAX_SHARED_BYTES 128

void tn_writer_check(tn_writer *w, bool had_memory)
{
    if (!had_memory)
        tn_reject_for_memory(&w->b);
}

char *tn_writer_text(tn_writer *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = tn_arena_format_v(&w->b.graph->arena, format, arguments);
    va_end(arguments);
    tn_writer_check(w, text);
    return text ? text : "";
}

static void *copy_of(tn_writer *w, const void *data, size_t size)
{
    void *copy = tn_builder_array(&w->b, size, 1);
    return copy && size ? memcpy(copy, data, size) : copy;
}

/* ---- Names ---- */

const char *tn_claim_name(tn_writer *w, tn_map *taken, const char *wanted)
{
    size_t *suffix = tn_map_get(taken, wanted); /* the last one tried */
    const char *name = wanted;
    while (suffix && w->b.status == TENON_OK && tn_map_get(taken, name))
        name = tn_writer_text(w, "%s_%zu", wanted, ++*suffix);
    size_t *first = copy_of(w, &(size_t){1}, sizeof(size_t));
    tn_writer_check(w, first && tn_map_put(taken, &w->b.graph->arena, name, first));
    return name;
}

static const char *layer_name(const tn_writer *w)
{
    return w->node && w->node->layer->name[0] ? w->node->layer->name : NULL;
}

static const char *name_for_role(tn_writer *w, tn_map *taken, const char *role)
{
    return tn_claim_name(w, taken, layer_name(w) ? tn_writer_text(w, "%s/%s", layer_name(w), role) : role);
}

const char *tn_step_name(tn_writer *w, const char *role)
{
    return name_for_role(w, &w->tensor_names, role);
}

void tn_set_local_name(tn_writer *w, const void *key, size_t key_size, const char *name)
{
    tn_writer_check(w, tn_map_put_bytes(&w->names, &w->b.graph->arena, key, key_size, (void *)name));
    if (w->subgraph)
        tn_writer_check(w, TN_PUSH(&w->b.graph->arena, &w->locals, ((tn_name_key){key, key_size})));
}

void tn_set_tensor_name(tn_writer *w, const tn_value *value, const char *name)
{
    if (value->data) /* initializers belong to the outermost graph */
        tn_writer_check(w, tn_map_put_bytes(&w->names, &w->b.graph->arena, &value->id, sizeof value->id, (void *)name));
    else
        tn_set_local_name(w, &value->id, sizeof value->id, name);
}

const char *tn_result_name(tn_writer *w, int index)
{
    const tn_value *value = w->node->outputs[index];
    const char *name = tn_map_get_bytes(&w->port_names, &value->id, sizeof value->id);
    if (!name && value->name && value->name[0])
        name = tn_claim_name(w, &w->tensor_names, value->name);
    else if (!name)
        name = tn_step_name(w, tn_op_name(w->node->op));
    tn_set_tensor_name(w, value, name);
    return name;
}

static const char *write_constant_value(tn_writer *w, const tn_value *value)
{
    const tn_type *type = &value->type;
    return tn_write_constant(w, type->shape.rank > 1 ? "weights" : "constant", type->dtype, type->shape, value->data);
}

const char *tn_tensor_name(tn_writer *w, const tn_value *value)
{
    while (tn_producer(value, TN_OP_RELABEL)) /* ONNX's integers have no labels */
        value = value->producer->inputs[0];
    if (!value)
        return NULL;
    if (!tn_map_get_bytes(&w->names, &value->id, sizeof value->id)) {
        if (value->data)
            tn_set_tensor_name(w, value, write_constant_value(w, value));
        else if (value->producer)
            w->write_operator(w, value->producer);
    }
    return tn_map_get_bytes(&w->names, &value->id, sizeof value->id);
}

/* ---- Initializers ---- */

void tn_write_initializer(tn_writer *w, const char *name, tenon_dtype dtype, const tn_shape *shape, const void *data)
{
    Tn__Onnx__Tensor tensor = TN__ONNX__TENSOR__INIT;
    tensor.name = (char *)name;
    tensor.has_element_type = tensor.has_raw = true;
    tensor.element_type = (int32_t)dtype;
    tensor.n_dims = (size_t)shape->rank;
    tensor.dims = copy_of(w, shape->dims, tensor.n_dims * sizeof(int64_t));
    tensor.raw = (ProtobufCBinaryData){tn_type_bytes(&(tn_type){.dtype = dtype, .shape = *shape}), (uint8_t *)data};
    tn_writer_check(w, TN_PUSH(&w->b.graph->arena, &w->initializers, copy_of(w, &tensor, sizeof tensor)));
}

const char *tn_write_int4(tn_writer *w, const char *role, const tn_value *constant)
{
    enum {
        ONNX_INT4 = 22
    };
    const size_t count = (size_t)tn_element_count(&constant->type), before = w->initializers.count;
    uint8_t *packed = tn_builder_array(&w->b, (count + 1) / 2, 1);
    for (size_t i = 0; packed && i < count; i++)
        packed[i / 2] |= (uint8_t)((((const uint8_t *)constant->data)[i] & 15) << i % 2 * 4);
    const char *name = tn_step_name(w, role);
    tn_write_initializer(w, name, TENON_INT8, &constant->type.shape, packed);
    Tn__Onnx__Tensor *tensor = w->initializers.count > before ? w->initializers.items[before] : NULL;
    if (tensor) {
        tensor->element_type = ONNX_INT4;
        tensor->raw.len = (count + 1) / 2;
    }
    return name;
}

const char *tn_write_constant(tn_writer *w, const char *role, tenon_dtype dtype, tn_shape shape, const void *data)
{
    size_t bytes = tn_type_bytes(&(tn_type){.dtype = dtype, .shape = shape});
    if (bytes > MAX_SHARED_BYTES) {
        const char *name = tn_step_name(w, role);
        tn_write_initializer(w, name, dtype, &shape, data);
        return name;
    }
    int64_t key[2 + TN_MAX_RANK + MAX_SHARED_BYTES / sizeof(int64_t)] = {dtype, shape.rank};
    int64_t *contents = key + 2 + shape.rank;
    memcpy(key + 2, shape.dims, (size_t)shape.rank * sizeof(int64_t));
    memcpy(contents, data, bytes);
    size_t key_size = (size_t)(contents - key) * sizeof(int64_t) + bytes;
    const char *name = tn_map_get_bytes(&w->small_tensors, key, key_size);
    const int64_t *kept = name ? NULL : copy_of(w, key, key_size);
    if (kept) {
        name = tn_step_name(w, role);
        tn_write_initializer(w, name, dtype, &shape, kept + (contents - key));
        tn_writer_check(w, tn_map_put_bytes(&w->small_tensors, &w->b.graph->arena, kept, key_size, (void *)name));
    }
    return name;
}

const char *tn_write_list(tn_writer *w, const char *role, const int64_t *numbers, int count)
{
    return tn_write_constant(w, role, TENON_INT64, TN_SHAPE(count), numbers);
}

/* ---- Nodes ---- */

static char **name_list(tn_writer *w, const char *const *names, size_t count, size_t *kept)
{
    while (count && !names[count - 1])
        count--;
    char **list = (char **)tn_builder_array(&w->b, count, sizeof(char *));
    for (size_t i = 0; list && i < count; i++)
        list[i] = names[i] ? (char *)names[i] : "";
    *kept = count;
    return list;
}

void tn_write_node(tn_writer *w, const char *op_type, const char *const *inputs, size_t input_count, tn_names outputs,
                   bool principal)
{
    Tn__Onnx__Node node = TN__ONNX__NODE__INIT;
    principal = principal && layer_name(w) && tn_map_get(&w->principals, layer_name(w)) == w->node;
    node.name = (char *)(principal ? layer_name(w) : name_for_role(w, &w->node_names, op_type));
    node.op_type = (char *)op_type;
    node.inputs = name_list(w, inputs, input_count, &node.n_inputs);
    node.outputs = name_list(w, outputs.items, outputs.count, &node.n_outputs);
    tn_writer_check(w, TN_PUSH(&w->b.graph->arena, &w->nodes, copy_of(w, &node, sizeof node)));
}

void tn_write_final(tn_writer *w, const char *op_type, tn_names inputs)
{
    tn_names outputs = {.count = (size_t)w->node->output_count};
    for (int i = 0; i < w->node->output_count; i++)
        outputs.items[i] = tn_result_name(w, i);
    tn_write_node(w, op_type, inputs.items, inputs.count, outputs, true);
}

const char *tn_write_step(tn_writer *w, const char *op_type, tn_names inputs)
{
    const char *name = tn_step_name(w, op_type);
    tn_write_node(w, op_type, inputs.items, inputs.count, TN_NAMES(name), false);
    return name;
}

static void mark_read(tn_writer *w, char *name)
{
    tn_writer_check(w, tn_map_put(&w->read_names, &w->b.graph->arena, name, name));
}

static bool is_read(const tn_writer *w, const Tn__Onnx__Node *node)
{
    for (size_t i = 0; i < node->n_outputs; i++)
        if (node->outputs[i][0] && tn_map_get(&w->read_names, node->outputs[i]))
            return true;
    return false;
}

void tn_drop_unread_nodes(tn_writer *w, size_t first_node, Tn__Onnx__Port *const *outputs, size_t output_count)
{
    if (w->b.status != TENON_OK)
        return;
    for (size_t i = 0; i < output_count; i++)
        mark_read(w, outputs[i]->name);
    size_t first_kept = w->nodes.count;
    for (size_t n = w->nodes.count; n-- > first_node;) {
        Tn__Onnx__Node *node = w->nodes.items[n];
        if (!is_read(w, node))
            continue;
        w->nodes.items[--first_kept] = node;
        for (size_t i = 0; i < node->n_inputs; i++)
            mark_read(w, node->inputs[i]);
    }
    size_t end = w->nodes.count;
    for (w->nodes.count = first_node; first_kept < end;)
        w->nodes.items[w->nodes.count++] = w->nodes.items[first_kept++];
}

/* ---- Attributes ---- */

static Tn__Onnx__Attribute attribute(const char *name, Tn__Onnx__Attribute__Kind kind)
{
    Tn__Onnx__Attribute result = TN__ONNX__ATTRIBUTE__INIT;
    result.name = (char *)name;
    result.has_kind = true;
    result.kind = kind;
    result.has_integer = kind == TN__ONNX__ATTRIBUTE__KIND__INTEGER;
    result.has_real = kind == TN__ONNX__ATTRIBUTE__KIND__REAL;
    result.has_text = kind == TN__ONNX__ATTRIBUTE__KIND__TEXT;
    return result;
}

static void attach(tn_writer *w, const Tn__Onnx__Attribute *added)
{
    if (w->b.status != TENON_OK)
        return;
    Tn__Onnx__Node *node = w->nodes.items[w->nodes.count - 1];
    Tn__Onnx__Attribute **list =
        (Tn__Onnx__Attribute **)tn_builder_array(&w->b, node->n_attributes + 1, sizeof(Tn__Onnx__Attribute *));
    if (!list)
        return;
    for (size_t i = 0; i < node->n_attributes; i++)
        list[i] = node->attributes[i];
    list[node->n_attributes++] = copy_of(w, added, sizeof *added);
    node->attributes = list;
}

static ProtobufCBinaryData bytes_of(const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

void tn_attach_int(tn_writer *w, const char *name, int64_t number)
{
    Tn__Onnx__Attribute added = attribute(name, TN__ONNX__ATTRIBUTE__KIND__INTEGER);
    added.integer = number;
    attach(w, &added);
}

void tn_attach_real(tn_writer *w, const char *name, float number)
{
    Tn__Onnx__Attribute added = attribute(name, TN__ONNX__ATTRIBUTE__KIND__REAL);
    added.real = number;
    attach(w, &added);
}

void tn_attach_text(tn_writer *w, const char *name, const char *text)
{
    Tn__Onnx__Attribute added = attribute(name, TN__ONNX__ATTRIBUTE__KIND__TEXT);
    added.text = bytes_of(text);
    attach(w, &added);
}

void tn_attach_graph(tn_writer *w, const char *name, ProtobufCBinaryData packed)
{
    Tn__Onnx__Attribute added = attribute(name, TN__ONNX__ATTRIBUTE__KIND__GRAPH);
    added.has_graph = true;
    added.graph = packed;
    attach(w, &added);
}

void tn_attach_ints(tn_writer *w, const char *name, const int64_t *numbers, int count)
{
    Tn__Onnx__Attribute added = attribute(name, TN__ONNX__ATTRIBUTE__KIND__INTEGERS);
    added.n_integers = (size_t)count;
    added.integers = copy_of(w, numbers, added.n_integers * sizeof *numbers);
    attach(w, &added);
}

void tn_attach_reals(tn_writer *w, const char *name, const float *numbers, int count)
{
    Tn__Onnx__Attribute added = attribute(name, TN__ONNX__ATTRIBUTE__KIND__REALS);
    added.n_reals = (size_t)count;
    added.reals = copy_of(w, numbers, added.n_reals * sizeof *numbers);
    attach(w, &added);
}

void tn_attach_texts(tn_writer *w, const char *name, const char *const *texts, int count)
{
    Tn__Onnx__Attribute added = attribute(name, TN__ONNX__ATTRIBUTE__KIND__TEXTS);
    added.n_texts = (size_t)count;
    added.texts = tn_builder_array(&w->b, added.n_texts, sizeof *added.texts);
    for (int i = 0; added.texts && i < count; i++)
        added.texts[i] = bytes_of(texts[i]);
    attach(w, &added);
}
