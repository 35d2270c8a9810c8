/* An ONNX graph under construction. As with the builder, a failure is recorded and checked once, at the end. */
#ifndef TN_EXPORT_ONNX_WRITER_H
#define TN_EXPORT_ONNX_WRITER_H

#include "compiler/export/onnx/export.h"
#include "compiler/graph/builder.h"
#include "compiler/schema/onnx.pb-c.h"

typedef struct tn_name_key {
    const void *data;
    size_t size;
} tn_name_key;

typedef struct tn_writer {
    tn_builder b; /* for memory, for failures, and for rearranging weights */
    int opset;
    /* Writes a node. Dequantised weights are written only when a reader asks for their name, so naming calls it. */
    void (*write_operator)(struct tn_writer *w, const tn_node *node);
    const tn_node *node; /* the one being written, or NULL */
    tn_map names;        /* of what has been written: a value by its id, and a list of sizes by those */
    tn_map port_names;   /* of the values that are outputs, by id */
    tn_map principals;   /* by layer name: the node that takes that name */
    tn_map tensor_names, node_names, symbol_names;
    tn_map read_names;    /* of the tensors that an output needs */
    tn_map symbols;       /* the names of the ports' open sizes, by size */
    tn_map measured;      /* by variable: the value that sets it */
    tn_map selections;    /* by the id of a suppression's rows: their name before padding */
    tn_map small_tensors; /* names by type and contents */
    TN_LIST(Tn__Onnx__Node *) nodes;
    TN_LIST(Tn__Onnx__Tensor *) initializers;
    TN_LIST(Tn__Onnx__Entry *) metadata;
    struct tn_open_subgraph *subgraph; /* the innermost one being written, or NULL */
    TN_LIST(tn_name_key) locals;       /* the names that hold only inside those */
    const char **carried;              /* the names of the values that the last marker gives */
} tn_writer;

/* A node's inputs or outputs. NULL leaves an optional one out. */
typedef struct tn_names {
    size_t count;
    const char *items[8];
} tn_names;
#define TN_NAMES(...) ((tn_names){sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *), {__VA_ARGS__}})

/* Text in the graph's arena; "" on failure. */
TN_PRINTF(2, 3) char *tn_writer_text(tn_writer *w, const char *format, ...);
void tn_writer_check(tn_writer *w, bool had_memory);

/* Takes `wanted`, or else the first free one of wanted_2, wanted_3... */
const char *tn_claim_name(tn_writer *w, tn_map *taken, const char *wanted);

/* The name of a value, which is written first if it has not been. NULL for NULL. */
const char *tn_tensor_name(tn_writer *w, const tn_value *value);
void tn_set_tensor_name(tn_writer *w, const tn_value *value, const char *name);

/* Puts a name in `names` until the innermost subgraph ends. The key is not copied. */
void tn_set_local_name(tn_writer *w, const void *key, size_t key_size, const char *name);

/* Choose the name of a result of the node being written, or of a tensor on the way to one. */
const char *tn_result_name(tn_writer *w, int index);
const char *tn_step_name(tn_writer *w, const char *role);

/* Initializers. Their data must last as long as the graph, except that a constant or a list of up to 128 bytes is
 * copied, and shared. */
void tn_write_initializer(tn_writer *w, const char *name, tenon_dtype dtype, const tn_shape *shape, const void *data);
const char *tn_write_constant(tn_writer *w, const char *role, tenon_dtype dtype, tn_shape shape, const void *data);
const char *tn_write_int4(tn_writer *w, const char *role, const tn_value *constant); /* of int8 that fit */
const char *tn_write_list(tn_writer *w, const char *role, const int64_t *numbers, int count);

/* Appends a node. `principal` lets it take the layer's own name. */
void tn_write_node(tn_writer *w, const char *op_type, const char *const *inputs, size_t input_count, tn_names outputs,
                   bool principal);

/* A node that gives the results of the one being written, or an intermediate tensor. */
void tn_write_final(tn_writer *w, const char *op_type, tn_names inputs);
const char *tn_write_step(tn_writer *w, const char *op_type, tn_names inputs);

/* Sizes are written in case they are needed. This removes the nodes, from `first_node` on, that no port needs. */
void tn_drop_unread_nodes(tn_writer *w, size_t first_node, Tn__Onnx__Port *const *outputs, size_t output_count);

/* Attributes of the last node. Lists are copied. */
void tn_attach_int(tn_writer *w, const char *name, int64_t number);
void tn_attach_real(tn_writer *w, const char *name, float number);
void tn_attach_text(tn_writer *w, const char *name, const char *text);
void tn_attach_ints(tn_writer *w, const char *name, const int64_t *numbers, int count);
void tn_attach_reals(tn_writer *w, const char *name, const float *numbers, int count);
void tn_attach_texts(tn_writer *w, const char *name, const char *const *texts, int count);
void tn_attach_graph(tn_writer *w, const char *name, ProtobufCBinaryData packed);

#endif
