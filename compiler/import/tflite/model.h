/* The state of a TFLite import, and what its parts offer each other. */
#ifndef TN_IMPORT_TFLITE_MODEL_H
#define TN_IMPORT_TFLITE_MODEL_H

#include "compiler/graph/compose.h"
#include "compiler/graph/grid.h"
#include "compiler/graph/ports.h"
#include "compiler/import/shared.h"
#include "compiler/import/tflite/flatbuffer.h"

/* The fields of the schema's Tensor. */
enum {
    TN_TFLITE_TENSOR_SHAPE = 0,
    TN_TFLITE_TENSOR_TYPE = 1,
    TN_TFLITE_TENSOR_BUFFER = 2,
    TN_TFLITE_TENSOR_NAME = 3,
    TN_TFLITE_TENSOR_QUANTIZATION = 4,
    TN_TFLITE_TENSOR_IS_VARIABLE = 5,
    TN_TFLITE_TENSOR_SPARSITY = 6,
    TN_TFLITE_TENSOR_SHAPE_SIGNATURE = 7,
    TN_TFLITE_TENSOR_EXTERNAL_BUFFER = 10
};

/* The field of the schema's Operator that holds a custom operator's settings. */
#define TN_TFLITE_CUSTOM_OPTIONS 5

/* A tensor of a subgraph, or a resource variable. */
typedef struct tn_tflite_tensor {
    tn_flat_table table;
    bool assigned;              /* if so, a NULL value comes from a failure that has been reported */
    const char *resource_key;   /* for a resource variable: what names it in the model's maps */
    bool takes_sequences;       /* for a fused layer's variable: the layer sees several steps in a run */
    tn_value *value;            /* what it holds now */
    tn_value *number;           /* what that stands for, once it has been read */
    tn_value *state;            /* for a variable, what it held when the run began */
    tn_value *real, *imaginary; /* a complex tensor has these and is never assigned */
} tn_tflite_tensor;

typedef struct tn_tflite_subgraph {
    tn_flat_vector inputs, outputs, operators;
    tn_tflite_tensor *tensors; /* NULL until the subgraph is first used */
    size_t tensor_count;
    bool active;
} tn_tflite_subgraph;

/* A way into the model. */
typedef struct tn_tflite_entry {
    const char *signature;
    uint32_t subgraph;
} tn_tflite_entry;

/* Which entry assigns to each resource variable. Where several do, the one that is being compiled comes first. */
typedef struct tn_tflite_writers {
    bool found;
    tn_map by_variable;
    const tn_tflite_entry *of_any; /* assigns through a handle that could be any variable's */
} tn_tflite_writers;

typedef struct tn_tflite_model {
    tn_builder *b;
    tn_arena arena; /* for what the graph does not keep */
    tn_flat_file file;
    tn_flat_vector codes, buffers, subgraph_tables;
    tn_tflite_subgraph *subgraphs;
    tn_value **buffer_values;              /* tensors may share a buffer */
    tn_map arranged_weights;               /* see tn_tflite_arrange */
    tn_map resources;                      /* the handle of each resource variable, by name */
    TN_LIST(tn_tflite_tensor *) variables; /* a handle is an index into these */
    TN_LIST(tn_tflite_entry) entries;      /* the one that is being compiled, and then every signature */
    tn_tflite_writers writers;
    bool initializing;          /* in the subgraph of a CALL_ONCE */
    uint32_t first_reusable_id; /* a value computed earlier may belong to a loop or a branch that has ended */
    int depth;                  /* of subgraphs */
    int64_t tensor_uses;        /* with loops unrolled */
} tn_tflite_model;

/* One operator while it is being built. */
typedef struct tn_tflite_op {
    tn_builder *b;
    tn_tflite_model *model;
    tn_tflite_subgraph *subgraph;
    tn_flat_table table, options;
    tn_flat_vector inputs, outputs; /* tensor indices */
    int variant;                    /* tells apart the operators that share a handler */
    int count;                      /* of inputs */
    tn_value **in;                  /* the required ones are never NULL; see tn_tflite_optional for the others */
    tn_value **out;                 /* one per output */
    tn_value *imaginary_in, *imaginary_out; /* if the first input or result is complex */
    const tn_quant *shared_quant;           /* if set, of all its data and results; see tn_tflite_reread_inputs */
} tn_tflite_op;

static inline bool tn_tflite_failed(const tn_tflite_model *model)
{
    return model->file.damaged || model->b->status != TENON_OK || model->b->refusal_count > 0;
}

static inline tn_value *tn_tflite_optional(const tn_tflite_op *op, int input)
{
    return input < op->count ? op->in[input] : NULL;
}

/* ---- tensors.c. Failures are reported to the builder ---- */

/* The tensor that entry `index` of a list of tensor indices names, or NULL. */
tn_tflite_tensor *tn_tflite_numbered_tensor(tn_builder *b, const tn_tflite_subgraph *subgraph, int64_t number);
tn_tflite_tensor *tn_tflite_tensor_at(tn_builder *b, const tn_tflite_subgraph *subgraph, tn_flat_vector list,
                                      size_t index);
tn_tflite_tensor *tn_tflite_input(const tn_tflite_op *op, int input);
const char *tn_tflite_name(const tn_tflite_tensor *tensor);

tenon_dtype tn_tflite_declared_dtype(const tn_tflite_tensor *tensor); /* 0 for a type that Tenon lacks */
bool tn_tflite_is_packed(const tn_tflite_tensor *tensor);

static inline bool tn_tflite_has_dtype(const tn_tflite_tensor *tensor)
{
    return tn_tflite_declared_dtype(tensor) != 0;
}

/* False, after refusing the current layer, for a type that Tenon lacks. */
bool tn_tflite_dtype(tn_builder *b, const tn_tflite_tensor *tensor, tenon_dtype *dtype);
bool tn_tflite_output_dtype(const tn_tflite_op *op, size_t output, tenon_dtype *dtype);
bool tn_tflite_read_shape(tn_builder *b, tn_flat_vector list, tn_shape *shape);

/* What a tensor holds, with no dequantisation. */
tn_value *tn_tflite_stored(tn_tflite_model *model, tn_tflite_tensor *tensor);
tn_value *tn_tflite_integers(const tn_tflite_op *op, int input); /* the same for an input, as plain numbers */
void tn_tflite_assign(tn_tflite_tensor *tensor, tn_value *value);

/* Operators compute on the numbers that tensors stand for: these two convert from and to the stored form. */
tn_value *tn_tflite_read(const tn_tflite_op *op, tn_tflite_tensor *tensor);
void tn_tflite_write(const tn_tflite_op *op, tn_tflite_tensor *tensor, tn_value *value);

/* tn_transpose, done once for weights that many operators or loop steps share. */
tn_value *tn_tflite_arrange(const tn_tflite_op *op, tn_value *weights, tn_shape permutation);

/* ---- quantization.c ---- */

bool tn_tflite_is_quantized(const tn_tflite_tensor *tensor);

/* The parameters of a quantised tensor that has this shape; NULLs after a failure. */
tn_grid tn_tflite_grid(tn_builder *b, const tn_tflite_tensor *tensor, const tn_shape *shape);

/* NULL unless the tensor has one usable scale. */
const tn_quant *tn_tflite_quant(tn_builder *b, const tn_tflite_tensor *tensor);

/* Weights that are quantised in blocks have no grid. The second call gives their floats. */
bool tn_tflite_has_blocks(const tn_tflite_tensor *tensor);
tn_value *tn_tflite_from_blocks(const tn_tflite_op *op, const tn_tflite_tensor *tensor, tn_value *integers);

/* Float32 x in the stored form of a quantised tensor. */
tn_value *tn_tflite_quantize(tn_builder *b, const tn_tflite_tensor *tensor, tn_value *x);

/* ---- constants.c ---- */

tn_flat_vector tn_tflite_buffer(tn_tflite_model *model, size_t index);

/* `packed_bits` is 0 unless several elements share a byte. */
tn_value *tn_tflite_constant(tn_tflite_model *model, const tn_tflite_tensor *tensor, tn_type type, int packed_bits);

/* ---- sparse.c ---- */

tn_value *tn_tflite_sparse_constant(tn_builder *b, const tn_tflite_tensor *tensor, tn_type type, tn_flat_vector values);

/* ---- subgraph.c ---- */

/* Counts work, since loops and tables that the file shares can ask for far more than its size suggests. */
bool tn_tflite_spend(tn_tflite_model *model, size_t tensors);

/* These give NULL after a failure. */
tn_value **tn_tflite_values(tn_tflite_model *model, size_t count);
tn_tflite_subgraph *tn_tflite_subgraph_at(tn_tflite_model *model, int64_t index);

/* Builds a subgraph's operators. `inputs` and `outputs` hold one stored value for each of its own. False if the import
 * has failed. */
bool tn_tflite_build(tn_tflite_model *model, tn_tflite_subgraph *subgraph, tn_value *const *inputs, tn_value **outputs);

#endif
