/* What the graph knows about each operator, and the helpers that operators are written with. */
#ifndef TN_GRAPH_OPS_DEFINITION_H
#define TN_GRAPH_OPS_DEFINITION_H

#include "compiler/base/caller.h"
#include "compiler/graph/graph.h"

typedef struct tn_inference {
    const tn_node *node; /* its outputs are not looked at */
    const char *name;    /* of its operator, for messages; tn_infer sets it */
    tn_arena *arena;     /* for new quantisation parameters */
    tenon_error *error;
    void (*require)(void *user, const tn_condition *condition); /* may be NULL */
    void *user;
    int result_count;
    tn_type results[TN_MAX_RESULTS]; /* each starts as the first input's type */
} tn_inference;

typedef struct tn_evaluation {
    const tn_node *node;
    const void *const *inputs;
    void *const *results;
    tn_arena *scratch;
    const tenon_limits *limits; /* an operator that has `work` asks them now and then whether to stop; may be NULL */
    tenon_error *error;
    uint64_t repetition; /* how often a loop has already run the node */
} tn_evaluation;

/* What the quantiser can make of a float node. */
typedef enum tn_role {
    TN_ROLE_FLOAT,
    TN_ROLE_PRODUCT,    /* a convolution or dense layer with constant weights */
    TN_ROLE_ARITHMETIC, /* has an integer form, and a result with its own scale */
    TN_ROLE_MOVEMENT,   /* only picks and moves elements, so its result shares its inputs' scale */
    TN_ROLE_RECURRENT,  /* with constant weights. Its results are floats */
    TN_ROLE_TABLE       /* a gather from a large constant matrix, whose rows it gives as floats */
} tn_role;

/* Some int64_t of tn_attrs, such as TN_SIZES_IN(pad.before). */
typedef struct tn_attribute_span {
    size_t offset, bytes;
} tn_attribute_span;

#define TN_SIZES_IN(field)                                                                                             \
    {                                                                                                                  \
        offsetof(tn_attrs, field), sizeof((tn_attrs *)0)->field                                                        \
    }
#define TN_MAX_SIZE_SPANS 2
#define TN_MAX_ATTRIBUTE_SIZES TN_MAX_LISTED

typedef struct tn_op_definition {
    const char *name;
    int required_inputs, optional_inputs;
    bool variadic;    /* takes further inputs, none of them optional, and all of them operands like the first */
    bool takes_quant; /* infer deals with quantised inputs */
    /* Checks everything that evaluate and the kernels rely on. Sizes in the results are checked afterwards. */
    tenon_status (*infer)(tn_inference *c);
    /* Given fixed sizes only, as `work` is. Not called if every result is empty. Markers have none. */
    tenon_status (*evaluate)(const tn_evaluation *e);
    /* Appends, exactly, each attribute that has an effect. Serves as the dump's text and as the node's key. */
    void (*describe)(const tn_node *node, tn_buffer *text);

    /* The rest is optional. Without it an operator has one result, stops a transpose, stays in float, and is written
     * as ONNX in whatever type it has. */
    int (*result_count)(const tn_node *node);
    /* Whether the result is the first input, given that it has the same type. */
    bool (*is_identity)(const tn_node *node);
    /* The inner-loop steps of an operator that takes many for each element. */
    uint64_t (*work)(const tn_node *node, const tn_type *result);
    bool multiplies; /* those steps are multiply-adds */
    bool inexact;    /* its rounding varies between implementations, so nothing relies on its inputs' last bits */
    bool quantized;  /* it works on quantised numbers, and every kernel must give the reference's bits */
    /* Lets a transpose sink through: updates a copy of the node's attributes for when its axis i becomes axis
     * to->dims[i]. False if no attributes suit that order. */
    bool (*permute)(const tn_node *node, const tn_shape *to, tn_attrs *attrs);
    /* The quantiser also requires operands that are not constant, and for a product weights that are. */
    tn_role (*role)(const tn_node *node);
    /* Whether each element of the result is one of an operand's or a fill, so that it can move 8-bit data as well. */
    bool (*only_copies)(const tn_node *node);
    tn_attribute_span sizes[TN_MAX_SIZE_SPANS];      /* the attributes that may be open */
    unsigned onnx_types;                             /* a TN_ONNX_ set; the writer casts the others */
    unsigned (*onnx_types_for)(const tn_node *node); /* in place of that, where the attributes decide */
} tn_op_definition;

#define TN_OPERATOR(op, definition) extern const tn_op_definition definition;
#include "compiler/graph/op_list.h"
#undef TN_OPERATOR

/* ---- table.c. The operators themselves do not call these ---- */

const tn_op_definition *tn_definition(tn_op op);
bool tn_input_is_required(const tn_op_definition *definition, int index);
int tn_result_count(const tn_node *node);

/* How many leading inputs are laid out like the result. The others are parameters. */
int tn_operand_inputs(const tn_node *node);

/* Checks c->node and fills in the results. */
tenon_status tn_infer(tn_inference *c);

/* ---- node_sizes.c ---- */

/* Points to each of the node's attributes that may be open, and returns their number. */
int tn_attribute_sizes(const tn_node *node, int64_t *places[TN_MAX_ATTRIBUTE_SIZES]);

/* Gives a copy of the node, in `arena`, whose sizes are those for these variables, or their upper bounds if that is
 * NULL. Returns the node itself if it has no open sizes, and NULL when memory runs out. */
const tn_node *tn_node_at(const tn_node *node, const int64_t *variables, tn_arena *arena);

/* ---- resize.c: whether a RESIZE is linear over at most two axes, and so has an integer form ---- */

bool tn_resizes_linearly(const tn_node *node);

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

/* These fail only if open sizes never meet the condition. If they may not, c->require is told. */
bool tn_assume(tn_inference *c, const char *what, int64_t size, int64_t low, int64_t high);
bool tn_assume_equal(tn_inference *c, int64_t size, int64_t other);
bool tn_assume_shape(tn_inference *c, const tn_shape *shape, const tn_shape *other);
bool tn_assume_broadcast(tn_inference *c, const tn_shape *from, const tn_shape *to);

/* `what` names the thing checked in the message. */
tenon_status tn_check_dtype(tn_inference *c, const char *what, tenon_dtype dtype, unsigned accepted);
tenon_status tn_check_range(tn_inference *c, const char *what, int64_t number, int64_t low, int64_t high);
tenon_status tn_check_axis(tn_inference *c, int axis);                              /* of the first input */
tenon_status tn_check_broadcast(tn_inference *c, int index, const tn_shape *shape); /* of an input, to this shape */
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
bool tn_permute_nothing(const tn_node *node, const tn_shape *to, tn_attrs *attrs);
bool tn_permute_axis(const tn_node *node, const tn_shape *to, tn_attrs *attrs);
tn_role tn_as_product(const tn_node *node);
tn_role tn_as_movement(const tn_node *node);

#endif
