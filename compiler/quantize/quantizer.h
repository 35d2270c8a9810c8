/* What the quantiser's stages share. They only read the float graph, and record their decisions here. */
#ifndef TN_QUANTIZE_QUANTIZER_H
#define TN_QUANTIZE_QUANTIZER_H

#include "compiler/graph/builder.h"
#include "compiler/quantize/histogram.h"
#include "compiler/quantize/quantize.h"

/* The plan for one value of the float graph. */
typedef struct tn_tensor {
    const tn_value *value;
    const struct tn_stage *source; /* NULL for an input, a state or a constant */
    const tn_node *reader;         /* if there is only one */
    bool near_integers;            /* rounding it would not interrupt a float computation */
    bool quantized;                /* something reads it in 8 bits */
    bool integer_port;             /* an input or output that takes settings->io_type */
    bool watched;                  /* calibration finds its extremes */
    bool unclipped;                /* its range is its extremes */
    bool whole_numbers;            /* it holds indices or counts in float32, which an integer port would spoil */
    bool unlike_parts;             /* a concatenation that one scale cannot serve */

    /* Element i belongs to channel i / inner % channels. */
    int64_t channels, inner;
    float *lows, *highs; /* per channel, zero included */
    bool rigid;          /* on a leader: its set cannot take gains */
    float *gains;        /* per channel, or NULL: the quantised graph holds the value times its gain */
    tn_range limits;     /* nothing tells apart the values beyond these */
    tn_range range;      /* after the gains */
    tn_histogram *histogram;

    struct tn_tensor *leader; /* see tn_leader */
    bool fixed;               /* the user chose the scale */
    float scale;
    int32_t zero_point; /* as a uint8 */

    tn_value *emitted, *rounded; /* in the graph being built: the value, and the same after rounding to 8 bits */
} tn_tensor;

typedef enum tn_role {
    TN_ROLE_FLOAT,
    TN_ROLE_PRODUCT,    /* a convolution or dense layer with constant weights */
    TN_ROLE_ARITHMETIC, /* has an integer form, and a result with its own scale */
    TN_ROLE_MOVEMENT    /* only picks and moves elements, so its result shares its inputs' scale */
} tn_role;

/* A node, with the clamp that follows it. */
typedef struct tn_stage {
    const tn_node *node, *clamp;
    tn_value *const *results;
    tn_role role;
    bool integer;

    /* Of an integer product, once it is fitted. The weights have the float ones' layout. */
    int8_t *weights;
    float *scales;
    int32_t *bias;
    double *input_means; /* by channel, in the float graph: measured, from a range file, or NULL */
} tn_stage;

/* Zero it, set the first group of fields, and free its arena afterwards. */
typedef struct tn_quantizer {
    const tn_graph *graph;
    const tn_quantize_settings *settings;
    const tn_calibration_set *samples;
    const tn_quantize_host *host;
    const bool *kept_float; /* by the id of a node's first result */
    size_t sample_count;    /* how many of the samples to use */
    tenon_error *error;

    tn_arena arena;
    tn_tensor *tensors; /* by value id */
    size_t tensor_count;
    TN_LIST(tn_stage) stages;
    void **inputs; /* the current sample */
} tn_quantizer;

static inline tn_tensor *tn_tensor_of(const tn_quantizer *q, const tn_value *value)
{
    return &q->tensors[value->id];
}

static inline bool tn_is_variable(const tn_value *value)
{
    return value && !value->data;
}

static inline float tn_gain(const tn_tensor *tensor, int64_t channel)
{
    return tensor->gains ? tensor->gains[channel] : 1;
}

static inline int64_t tn_input_channels(const tn_node *product)
{
    const tn_shape *weights = &product->inputs[1]->type.shape;
    return product->op == TN_OP_MATMUL ? weights->dims[0] : weights->dims[1] * product->attrs.conv.groups;
}

/* ---- placement.c: what runs in integers ---- */

tn_role tn_role_of(const tn_node *node);
tenon_status tn_list_stages(tn_quantizer *q);
void tn_place_integers(tn_quantizer *q);

/* Marks the concatenations of unlike ranges; true if the integers must be placed again. */
bool tn_find_unlike_parts(tn_quantizer *q);

/* Tensors are gathered in disjoint sets, each known by its leader. */
tn_tensor *tn_leader(tn_tensor *tensor);
void tn_separate_tensors(tn_quantizer *q);

/* ---- layout.c: the order in which a tensor's elements are observed and stored ---- */

/* Both take, or give, a value in the tensor's own shape. */
tn_value *tn_to_stored(tn_builder *b, const tn_tensor *tensor, tn_value *value);
tn_value *tn_add_stored_input(tn_builder *b, const tn_tensor *tensor, tn_type type);

int64_t tn_stored_index(const tn_tensor *tensor, int64_t index);
int64_t tn_stored_inner(const tn_tensor *tensor);

/* ---- calibrate.c: statistics over the samples ---- */

/* Reads the index-th of `count` evenly spread samples into q->inputs. */
tenon_status tn_load_sample(tn_quantizer *q, size_t index, size_t count);

/* Whether every sample of an input is the same few values, as a black image is. */
tenon_status tn_is_blank_input(tn_quantizer *q, size_t input, bool *blank);

tenon_status tn_find_extremes(tn_quantizer *q);
tenon_status tn_fill_histograms(tn_quantizer *q);

/* The extremes after the gains, within the limits. */
tn_range tn_channel_range(const tn_tensor *tensor, int64_t channel);
tn_range tn_whole_range(const tn_tensor *tensor);

/* ---- equalize.c ---- */

/* The axis of a product's input and result along which its channels lie. */
int tn_product_channel_axis(const tn_node *node, const tn_value *value);

void tn_trace_channels(tn_quantizer *q);
tenon_status tn_equalize(tn_quantizer *q);

/* ---- scales.c: from statistics to each tensor's scale and zero point ---- */

tenon_status tn_choose_scales(tn_quantizer *q);

/* From the tensor's own range. */
void tn_set_scale(tn_tensor *tensor);

/* ---- ranges.c: range files ---- */

/* Gives the watched tensors their extremes from settings->ranges. */
tenon_status tn_take_ranges(tn_quantizer *q);
tenon_status tn_write_ranges(tn_quantizer *q, tn_buffer *text);

/* ---- replay.c: fits every integer product, in order ---- */

tenon_status tn_fit_products(tn_quantizer *q);

/* ---- emit.c ---- */

/* Whether the quantised graph has this tensor only in 8 bits. */
bool tn_is_born_quantized(const tn_tensor *tensor);

/* Adds an input that stands for the tensor: as the quantised graph holds it, or with `exact` as the float one does. */
void tn_emit_input(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor, bool exact);

/* Builds a stage on its inputs' `emitted` values, and sets its results'. */
void tn_emit_stage(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, bool exact);

/* Replaces the nodes of `target`, which is the float graph or a copy of it. */
tenon_status tn_emit_graph(const tn_quantizer *q, tn_graph *target);

/* ---- plan.c and search.c ---- */

/* Takes every decision. */
tenon_status tn_plan_quantization(tn_quantizer *q);

/* Adds products to `kept_float` until the outputs reach settings->min_sqnr. `base` has only its first fields set. */
tenon_status tn_keep_sensitive_layers(const tn_quantizer *base, bool *kept_float);

#endif
