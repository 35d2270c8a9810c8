/* What the graph knows about each operator, and the helpers that operators are written with. */
#ifndef TN_GRAPH_OPS_DEFINITION_H
#define TN_GRAPH_OPS_DEFINITION_H

#include "compiler/graph/builder.h"

typedef struct tn_inference {
    const tn_node *node; /* its outputs are not looked at */
    tn_arena *arena;     /* for new quantisation parameters */
    tenon_error *error;
    int result_count;
    tn_type results[TN_MAX_RESULTS]; /* each starts as the first input's type */
} tn_inference;

typedef struct tn_evaluation {
    const tn_node *node;
    const void *const *inputs;
    void *const *results;
    tn_arena *scratch;
    tenon_error *error;
} tn_evaluation;

typedef struct tn_op_definition {
    const char *name;
    int required_inputs, optional_inputs;
    bool variadic;    /* takes further inputs, none of them optional */
    bool takes_quant; /* infer deals with quantised inputs */
    /* Checks everything that evaluate and the kernels rely on. Sizes in the results are checked afterwards. */
    tenon_status (*infer)(tn_inference *c);
    /* Not called if every result is empty. Markers have none. */
    tenon_status (*evaluate)(const tn_evaluation *e);
    /* Appends, exactly, each attribute that has an effect. Serves as the dump's text and as the node's key. */
    void (*describe)(const tn_node *node, tn_buffer *text);
    /* Optional. Whether the result is the first input, given that it has the same type. */
    bool (*is_identity)(const tn_node *node);
    /* Optional. The inner-loop steps of an operator that takes many for each element. */
    uint64_t (*work)(const tn_node *node, const tn_type *result);
} tn_op_definition;

extern const tn_op_definition tn_elementwise_op, tn_cast_op, tn_reshape_op, tn_transpose_op, tn_slice_op,
    tn_broadcast_op, tn_concat_op, tn_pad_op, tn_gather_op, tn_gather_nd_op, tn_scatter_nd_op, tn_conv_op,
    tn_conv_transpose_op, tn_pool_op, tn_matmul_op, tn_reduce_op, tn_arg_reduce_op, tn_cumsum_op, tn_top_k_op,
    tn_softmax_op, tn_normalize_op, tn_resize_op, tn_recurrent_op, tn_suppress_op, tn_trim_op, tn_quantize_op,
    tn_dequantize_op, tn_relabel_op, tn_int_conv_op, tn_int_binary_op, tn_int_average_pool_op, tn_int_mean_op,
    tn_int_softmax_op, tn_lookup_op;
extern const tn_op_definition tn_loop_begin_op, tn_loop_test_op, tn_loop_end_op, tn_if_begin_op, tn_if_else_op,
    tn_if_end_op, tn_carried_op;

const tn_op_definition *tn_definition(tn_op op);
bool tn_input_is_required(const tn_op_definition *definition, int index);
int tn_result_count(const tn_node *node);

/* Checks c->node and fills in the results. */
tenon_status tn_infer(tn_inference *c);

/* ---- For writing operators ---- */

static inline const tn_type *tn_input_type(const tn_node *node, int index)
{
    return &node->inputs[index]->type;
}

static inline const tn_shape *tn_input_shape(const tn_node *node, int index)
{
    return &node->inputs[index]->type.shape;
}

static inline const tn_shape *tn_result_shape(const tn_node *node)
{
    return &node->outputs[0]->type.shape;
}

#define tn_invalid(c, ...) tn_fail((c)->error, TENON_BAD_MODEL, __VA_ARGS__)

/* Sets of element types. */
enum {
    TN_FLOATS = 1,
    TN_INTEGERS = 2,
    TN_BOOLS = 4,
    TN_NUMBERS = TN_FLOATS | TN_INTEGERS,
    TN_ANY_DTYPE = TN_NUMBERS | TN_BOOLS
};

/* Sets of single element types, for what ONNX has in every opset and ONNX Runtime has too. */
#define TN_DTYPE(name) (1U << TENON_##name)
#define TN_ONNX_SINGLE TN_DTYPE(FLOAT32)
#define TN_ONNX_REALS (TN_ONNX_SINGLE | TN_DTYPE(FLOAT64))
#define TN_ONNX_COMMON (TN_ONNX_REALS | TN_DTYPE(INT32) | TN_DTYPE(INT64))
#define TN_ONNX_WIDE (TN_ONNX_COMMON | TN_DTYPE(UINT32) | TN_DTYPE(UINT64))
#define TN_ONNX_BYTES (TN_DTYPE(INT8) | TN_DTYPE(UINT8))
#define TN_ONNX_ANY (~0U)

/* `what` names the thing checked in the message. */
tenon_status tn_check_dtype(tn_inference *c, const char *what, tenon_dtype dtype, unsigned accepted);
tenon_status tn_check_range(tn_inference *c, const char *what, int64_t number, int64_t low, int64_t high);
tenon_status tn_check_axis(tn_inference *c, int axis); /* of the first input */
tenon_status tn_check_same_dtype(tn_inference *c, int first, int second);

/* Gives these axes of the result size 1. */
tenon_status tn_infer_reduced(tn_inference *c, uint32_t axes);

/* Passes if the input is absent. */
tenon_status tn_check_input(tn_inference *c, int index, const char *what, tenon_dtype dtype, tn_shape shape);

/* The first input's axis along which its quantisation varies, or -1. */
int tn_quant_axis(const tn_node *node);

/* Says where that axis is in the result; -1, if it does not survive, is an error. Passes if there is no such axis. */
tenon_status tn_move_quant_axis(tn_inference *c, int axis);

/* Append " name=[1,2]", " axes=[1,2]", and " name" if the flag is set. */
void tn_describe_list(tn_buffer *text, const char *name, const int64_t *numbers, int count);
void tn_describe_axes(tn_buffer *text, uint32_t axes);
void tn_describe_flag(tn_buffer *text, const char *name, bool flag);

/* Fields that several definitions have. */
tenon_status tn_evaluate_copy(const tn_evaluation *e);
void tn_describe_nothing(const tn_node *node, tn_buffer *text);
void tn_describe_axis(const tn_node *node, tn_buffer *text);
bool tn_always(const tn_node *node);

#endif
