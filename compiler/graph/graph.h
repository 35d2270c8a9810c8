/* The graph says what a model computes: typed values, each assigned once, and no target. */
#ifndef TN_GRAPH_GRAPH_H
#define TN_GRAPH_GRAPH_H

#include "compiler/base/arena.h"
#include "compiler/base/buffer.h"
#include "compiler/base/limits.h"
#include "compiler/base/map.h"
#include "compiler/graph/ops.h"

typedef struct tn_node tn_node;
typedef struct tn_value tn_value;

/* A layer or operator as the user wrote it. Messages, profiles and the layer table speak of these. */
typedef struct tn_layer {
    const char *name, *kind;
    const char *refusal; /* why Tenon cannot run it, or NULL */
    TN_LIST(tn_type) results;
    bool quantizes; /* its nodes spell out a quantisation, so passes treat them as they do TN_OP_QUANTIZE */
} tn_layer;

/* Owns the data of constants. It is on the heap, not in the arena, so that a sweep can free the weights that folding
 * has left behind. Graphs that share data must be swept and freed on one thread. */
typedef struct tn_block {
    struct tn_block *next;
    struct tn_block *lender; /* the block of another graph that holds the data, or NULL */
    size_t bytes;            /* these count in every graph that shares them */
    size_t holders;          /* its graph, and the blocks that borrow from it */
    uint32_t id;             /* of its first value */
    bool needed;             /* set only during a sweep */
    max_align_t data[];
} tn_block;

/* A node's result, a constant, an input, or the current value of a state. */
struct tn_value {
    tn_type type;
    uint32_t id;           /* below the graph's value_count; indexes side tables */
    const char *name;      /* the source's name for it, or NULL */
    tn_node *producer;     /* NULL unless it is a node's result */
    const void *data;      /* NULL unless it is a constant: dense, row-major, aligned for its type */
    tn_block *block;       /* owns `data`; constants may share one */
    uint32_t uses;         /* node inputs, outputs and state updates that read it; see tn_graph_sweep */
    bool from_constants;   /* it would be a constant if dequantised constants were folded */
    tn_value *replacement; /* see rewrite.h */

    bool from_sizes;          /* it is computed from a TN_OP_SIZES, by way of short lists */
    struct tn_entry *entries; /* see entries.h; NULL until they are asked for */

    const struct tn_list *list; /* NULL unless it is no tensor, but a list of them: see lists.h */
};

#define TN_MAX_RESULTS 3

struct tn_node {
    tn_op op;
    const tn_layer *layer; /* never NULL */
    int input_count, output_count;
    tn_value **inputs, **outputs;
    tn_attrs attrs;
};

typedef TN_LIST(const char *) tn_name_list;

/* How a detector's boxes were decoded. */
typedef struct tn_box_rules {
    const char *decoder;
    float min_score, max_iou;
    uint32_t classes;   /* 0 if that is not known */
    tn_name_list heads; /* the tensors that they come from */
} tn_box_rules;

/* An input or an output. An output may be any value, even an input, a constant or another output's. */
typedef struct tn_port {
    const char *name;
    tn_value *value;
    const tenon_preprocess *preprocess; /* for an input that accepts images, else NULL */
    const char *alias;                  /* another name that the source has for it, or NULL */
    tn_name_list classes;               /* what an output's scores, or its class numbers, stand for */
    const tn_box_rules *boxes;          /* for an output that holds boxes, else NULL */
    bool is_head;                       /* the boxes come from it. ONNX keeps its name, but nothing gives it out */
} tn_port;

/* What a file or a user says about one open size. */
typedef struct tn_named_size {
    const char *name;    /* or NULL */
    int64_t least, most; /* both 0 if there is no range */
    bool is_made_up;     /* the importer chose the name */
} tn_named_size;

/* An input as a file declares it. */
typedef struct tn_declared_input {
    const char *name;
    tenon_dtype dtype;
    tn_shape shape;        /* with TN_OPEN_DIM where the file leaves a size open; the rank is -1 if that is open too */
    const tn_quant *quant; /* per tensor, or NULL */
    const char *alias;     /* as in tn_port */
    bool channels_last;    /* the format says that it is an NHWC image */
    tn_named_size sizes[TN_MAX_RANK]; /* for the open ones */
} tn_declared_input;

/* A value kept between runs: `current` reads it, and `next` replaces it when a run ends. If its shape is open,
 * `initial` is a scalar zero. An axis whose variable no input has starts at its least, and takes its size from `next`.
 */
typedef struct tn_state {
    tn_value *initial; /* a constant */
    tn_value *current, *next;
    const char *input_name, *output_name; /* of the ports that it was made from, or NULL */
} tn_state;

/* What a run must check of its open sizes: low <= size <= high. */
typedef struct tn_condition {
    const char *what;
    int64_t size, low, high;
    int64_t shown; /* the size whose formula a message gives */
} tn_condition;

/* A condition that an import met. It outlives its node, since the node's shape may have been read even if nothing
 * needs its elements. */
typedef struct tn_assumption {
    tn_condition condition;
    const tn_layer *layer;
    uint32_t first_value; /* none with a lower id can rest on it */
    uint32_t region;      /* 0, or 1 + the id of the token that begins the loop or branch that it is in */
} tn_assumption;

typedef struct tn_graph {
    tn_arena arena; /* holds everything here but constants' data */
    tenon_limits limits;
    const char *name;
    /* NULL if all sizes are fixed. Each variable is a size of an input or of a state, or is set by a TN_OP_MEASURE. */
    tn_sizes *sizes;
    int64_t max_length;       /* bounds the sizes that the data decide, where nothing else does; or 0 */
    TN_LIST(tn_node *) nodes; /* each after the producers of its inputs */
    TN_LIST(tn_port) inputs, outputs;
    TN_LIST(tn_state) states;
    TN_LIST(tn_assumption) assumptions;     /* in the order of their values */
    TN_LIST(tenon_metadata_entry) metadata; /* in UTF-8, each with a key of its own */
    TN_LIST(tn_layer *) layers;
    TN_LIST(const char *) notes; /* warnings for the user */
    tn_map named_values;         /* by the source's names; for use straight after import, before any sweep */
    TN_LIST(tn_declared_input) unsized_inputs; /* all the inputs, if a lack of ranges failed the import */
    struct tn_decoding *decoding;              /* what tn_append_decoding has still to add, or NULL */
    const char *missing_ranges;       /* if an input has an open size with no range, why no memory can be planned */
    TN_LIST(const char *) signatures; /* the keys of the source's entry points */
    bool idle_states;    /* the source's format gave it its states: it is not made to carry them from run to run */
    bool rounds_blocks;  /* it had a TN_OP_ROUND_BLOCKS before it was legalised */
    bool only_rewritten; /* it is swept, and nothing but tn_rewrite changes it while this is set */
    uint32_t value_count;
    tn_block *blocks;
    uint64_t constant_bytes;                /* in those blocks */
    uint64_t explained_bytes;               /* see tn_end_import; 0 until then */
    uint64_t folded_work, folded_expansion; /* see fold.c */
    tn_layer *unnamed_layer; /* of nodes built outside any layer: unlisted, with an empty name and kind */
} tn_graph;

/* A zeroed tn_graph is empty. */
void tn_graph_free(tn_graph *graph);

/* Removes the nodes that no output or state needs, frees the data of unused constants, and recounts `uses`. */
void tn_graph_sweep(tn_graph *graph);

/* Frees a constant's data without a sweep. Nothing may read it again, even through another value. */
void tn_discard_constant(tn_graph *graph, tn_value *constant);

static inline void tn_ensure_swept(tn_graph *graph)
{
    if (!graph->only_rewritten)
        tn_graph_sweep(graph);
}

bool tn_graph_has(const tn_graph *graph, tn_op op);

/* Whether it quantises or dequantises anything, if only its weights. */
bool tn_is_quantized_graph(const tn_graph *graph);

/* Whether all of a constant's integers lie from -8 to 7. */
bool tn_fits_int4(const tn_value *constant);

/* Whether `value` is dequantised from int16 with one scale and a zero point of 0, which is what the int16 kernels take.
 */
bool tn_comes_from_shorts(const tn_value *value);

/* With more terms, the upper part of an int16 product's sum would not be exact in float32. */
#define TN_MOST_SHORT_DEPTH (1 << 18)

/* Whether the input of a convolution or a matrix product is such a value, and its fused weights suit those kernels. */
bool tn_takes_shorts(const tn_node *product);

/* Whether `value` is a constant with at least one element and all of them the same; if so, gives that number. */
bool tn_is_uniform(const tn_value *value, double *number);

/* Whether any of its results has `uses`. */
bool tn_node_is_used(const tn_node *node);

/* Checks order, inferred types and ports, where a failure is TENON_INTERNAL_ERROR, and then regions. */
tenon_status tn_graph_verify(const tn_graph *graph, tenon_error *error);

/* One line per input, node and output. */
void tn_graph_dump(const tn_graph *graph, tn_buffer *text);

/* Appends bytes that are equal for two nodes exactly when their operators and attributes are. */
void tn_node_key(const tn_node *node, tn_buffer *key);

/* Puts "Kind 'name': " in front of a recorded message. `layer` may be NULL. */
void tn_blame_layer(tenon_error *error, const tn_layer *layer);

/* Whether any of its attributes or inputs has an open size. */
bool tn_node_is_open(const tn_node *node);

/* tn_mark_variables, for each size in its attributes. */
void tn_mark_node_variables(const tn_node *node, bool *flags);

/* 0 unless its operator is made of products, as a convolution is. Open sizes count at their upper bounds. */
uint64_t tn_node_multiply_adds(const tn_node *node);

/* NULL unless the node is a convolution or a pool. */
const tn_window *tn_window_of(const tn_node *node);

/* The attributes of a convolution, float or integer, transposed or not; NULL for other nodes. */
const tn_conv_attrs *tn_conv_of(const tn_node *node);
bool tn_is_transposed_conv(const tn_node *node);

/* The node that computes `value`, if it is of this kind; otherwise NULL. */
static inline tn_node *tn_producer(const tn_value *value, tn_op op)
{
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}

/* Whether it is a reshape, a transpose or a slice. `node` may be NULL. */
static inline bool tn_is_view(const tn_node *node)
{
    return node && (node->op == TN_OP_RESHAPE || node->op == TN_OP_TRANSPOSE || node->op == TN_OP_SLICE);
}

static inline bool tn_dequantizes(const tn_node *node)
{
    return node->op == TN_OP_DEQUANTIZE || node->op == TN_OP_DECOMPRESS;
}

/* The DECOMPRESS or ROUND_BLOCKS behind `value`, if the step that reads the value is to do its work; otherwise NULL. */
static inline const tn_node *tn_fused_producer(const tn_value *value, tn_op op)
{
    const tn_node *node = tn_producer(value, op);
    return node && node->attrs.blocks.is_fused ? node : NULL;
}

static inline tn_node *tn_function_producer(const tn_value *value, tn_function function)
{
    tn_node *node = tn_producer(value, TN_OP_ELEMENTWISE);
    return node && node->attrs.elementwise.function == function ? node : NULL;
}

#endif
