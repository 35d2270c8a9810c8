/* What the quantiser's files share. They record their decisions in these structs, and leave the float graph as it is
 * until tn_emit_graph replaces it. */
#ifndef TN_QUANTIZE_QUANTIZER_H
#define TN_QUANTIZE_QUANTIZER_H

#include "compiler/graph/builder.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/transform/quantize/histogram.h"
#include "compiler/transform/quantize/quantize.h"

/* How the stages that could read a tensor in integers do read it, from the narrowest to the widest. */
typedef enum tn_width {
    TN_WIDTH_8,
    TN_WIDTH_16,
    TN_WIDTH_DYNAMIC, /* products round its rows on each run, and other readers take floats */
    TN_WIDTH_FLOAT,
    TN_WIDTH_COUNT
} tn_width;

/* The plan for one value of the float graph. */
typedef struct tn_tensor {
    const tn_value *value;
    const struct tn_stage *source; /* NULL for an input, a state or a constant */
    const tn_node *reader;         /* if there is only one */
    bool near_integers;            /* rounding it would not interrupt a float computation */
    bool quantized;                /* something reads it in 8 or 16 bits */
    bool is_short;                 /* in 16 */
    bool leads_to_product;
    tn_width width;            /* with `auto`, a wide table or product input keeps the weights in float too */
    tn_width least_width;      /* while widen.c tries others */
    bool integer_port;         /* an input or output that takes the integer type of the settings */
    bool float_port;           /* one that 8 bits would spoil */
    bool probabilities;        /* it comes from a softmax or a sigmoid */
    bool observed;             /* calibration finds its extremes */
    bool unclipped;            /* its range covers its extremes */
    bool whole_numbers;        /* it holds indices or counts in float32, which an integer port would spoil */
    bool stored_channels_last; /* see layout.c */
    bool unlike_parts;         /* a concatenation that one scale cannot serve */
    bool only_sizes;           /* it would be a constant if the sizes were fixed */
    bool has_count;            /* an output with a size that the data decide, such as a list of detections */
    bool decides_size;         /* a size follows from it with no product in between, so it is never rounded itself */
    int64_t values_seen;       /* by calibration */
    double usual_elements;     /* see cost.c */

    /* Element i belongs to channel i / inner % channels, where only `inner` may be open. A "gain" is the factor by
     * which cross-layer equalisation multiplies a channel; see equalize.c. */
    int64_t channels, inner;
    float *lows, *highs; /* per channel, zero included */
    bool forbids_gains;  /* on a root, this holds for its whole set */
    float *gains;        /* per channel, or NULL: the integers stand for the value times its gain */
    double *sums;        /* per channel, over all that calibration saw, if a product needs their means */
    tn_range limits;     /* no reader distinguishes the values beyond these */
    tn_range range;      /* after the gains */
    tn_histogram *histogram;

    struct tn_tensor *parent; /* see tn_find_root */
    size_t candidate;         /* see check.h: counted from 1, or 0 */
    bool fixed;               /* the user chose the scale */
    float scale;
    int32_t zero_point; /* as a uint8 */
    float short_scale;  /* in 16 bits, whose zero point is 0 */

    tn_value *emitted,
        *rounded; /* in the graph being built: the value, and the same after its gains and its rounding */
} tn_tensor;

#define TN_MAX_TAIL 3

/* A stage is the unit that runs either in integers or in float: one node, and a tail of the functions of its result
 * that are computed before that is rounded. */
typedef struct tn_stage {
    const tn_node *node, *tail[TN_MAX_TAIL];
    int tail_length;
    tn_value *const *results;
    tn_role role;
    const tn_value *factor; /* a gate or a constant that the node multiplies by, and that is never rounded; or NULL */
    const tn_value *tied;   /* the table that a dense layer's weights are the transpose of, or NULL */
    bool shares_weights;    /* with many others, so that they take no gains and are not fitted to its samples */
    bool in_region;         /* of a loop or a branch */
    bool integer;           /* it reads rounded inputs */
    bool compact;           /* it has weights, which are rounded */
    double usual_multiply_adds;

    /* Of a product, once it is fitted. The weights have the float ones' layout, and so do any blocks' scales. */
    int8_t *weights;
    float *scales;
    int32_t *bias;       /* with 8-bit input */
    float *real_bias;    /* with any other */
    double *input_means; /* by channel, in the float graph: measured, from a range file, or NULL */
} tn_stage;

/* The stages that can run by themselves: one, or all those of a loop or a branch. */
typedef struct tn_part {
    const tn_stage *first, *end;
    TN_LIST(const tn_value *) inputs, results;
    bool sets_sizes; /* it is a region whose results have sizes that the data decide */
} tn_part;

typedef struct tn_sample_list {
    size_t *items;
    size_t count;
} tn_sample_list;

/* Zero it, set the first group of fields, and free its arena afterwards. */
typedef struct tn_quantizer {
    const tn_graph *graph;
    const tn_quantize_settings *settings;
    const tn_calibration_set *samples;
    const tn_quantize_host *host;
    const bool *kept_float; /* by the id of a node's first result */
    tenon_error *error;

    tn_arena arena;
    tn_tensor *tensors; /* by value id */
    size_t tensor_count;
    TN_LIST(tn_stage) stages;
    TN_LIST(tn_part) parts;
    int64_t weight_count;   /* of all the products */
    const char **names;     /* by value id, as a range file has them; NULL unless one is read or written */
    size_t trial;           /* the candidate that TN_FORM_TRIAL rounds */
    tn_map *shared_weights; /* in the graph being built; see weights.c */
    bool rounds_samples;    /* samples are rounded, as the integer inputs will be */
    bool defers_outputs;    /* for now, outputs are placed as if they were to stay float32 */

    tn_sample_list used; /* all but those with no-data marks */
    tn_sample_list fitting, checked;
    size_t held_out_count; /* the first so many of `checked` are left out of fitting, if any other remains */
    void **inputs;         /* the current sample */
    float **reals;         /* the same as float32, for each input that is float32 or float16; otherwise NULL */
    tn_shape *shapes;      /* of those inputs */

    /* Each of these has an entry for each variable of the graph's open sizes. */
    size_t variable_count;
    int64_t *variables;  /* of the current sample. Those that the data decide are the usual ones until a probe runs */
    int64_t *usual;      /* their means over the samples, for estimates of time and memory */
    tn_size_span *spans; /* what the samples have, to which the probes are narrowed */

    TN_LIST(struct tn_layer_condition) conditions; /* what the layers require of the inputs' sizes */
} tn_quantizer;

static inline int64_t tn_count_at(const tn_value *value, const int64_t *variables)
{
    tn_shape shape = tn_shape_at(&value->type.shape, variables);
    return tn_shape_product(&shape, 0, shape.rank);
}

static inline size_t tn_bytes_at(const tn_value *value, const int64_t *variables)
{
    return (size_t)tn_count_at(value, variables) * tenon_dtype_size(value->type.dtype);
}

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
    return tensor->gains && tensor->quantized ? tensor->gains[channel] : 1;
}

/* Of a port. An output is rounded only as it leaves, so the sizes that follow from it do not change. */
static inline bool tn_must_stay_exact(const tn_tensor *port)
{
    return port->only_sizes || port->has_count || (port->decides_size && !port->source);
}

static inline bool tn_has_weights(const tn_stage *stage)
{
    return stage->role == TN_ROLE_PRODUCT || stage->role == TN_ROLE_RECURRENT || stage->role == TN_ROLE_TABLE;
}

/* Whether the stage reads this input rounded, if it is an integer stage. */
static inline bool tn_is_operand(const tn_stage *stage, int input)
{
    const tn_value *value = stage->node->inputs[input];
    return tn_is_variable(value) && value != stage->factor && value->type.dtype == TENON_FLOAT32 &&
           !(input && tn_has_weights(stage));
}

/* The tensor whose width decides how a stage with weights runs: its input, or its table. */
static inline tn_tensor *tn_subject_of(const tn_quantizer *q, const tn_stage *stage)
{
    return tn_tensor_of(q, stage->node->inputs[0]);
}

static inline float tn_step_of(const tn_tensor *tensor)
{
    return tensor->is_short ? tensor->short_scale : tensor->scale;
}

/* Signed ports make every activation signed, so that nothing needs converting. */
static inline bool tn_has_signed_activations(const tn_quantizer *q)
{
    return (q->settings->input_type ? q->settings->input_type : q->settings->output_type) == TENON_INT8;
}

static inline bool tn_is_integer_input(const tn_quantizer *q, size_t input)
{
    return q->settings->input_type && tn_tensor_of(q, q->graph->inputs.items[input].value)->integer_port;
}

static inline size_t tn_at_most(size_t count, size_t limit)
{
    return count < limit ? count : limit;
}

static inline int64_t tn_input_channels(const tn_node *product)
{
    const tn_shape *weights = &product->inputs[1]->type.shape;
    return product->op == TN_OP_MATMUL ? weights->dims[0] : weights->dims[1] * product->attrs.conv.groups;
}

/* ---- stages.c: what the graph holds ---- */

tn_role tn_role_of(const tn_node *node);

/* Fills q->tensors, q->stages and q->parts. */
tenon_status tn_list_stages(tn_quantizer *q);

/* ---- tensors.c ---- */

/* Finds what can be said of each tensor before there are stages. */
tenon_status tn_describe_tensors(tn_quantizer *q);

/* ---- parts.c ---- */

tenon_status tn_list_parts(tn_quantizer *q);

/* ---- placement.c: what runs in integers ---- */

void tn_place_integers(tn_quantizer *q);

/* How a stage reads its operands, once it is placed. */
tn_width tn_stage_width(const tn_quantizer *q, const tn_stage *stage);

/* Marks the concatenations of unlike ranges; true if the integers must be placed again. */
bool tn_find_unlike_parts(tn_quantizer *q);

/* The tensor whose elements this one only picks or moves, or NULL. */
tn_tensor *tn_moved_from(const tn_quantizer *q, const tn_tensor *tensor);

/* Tensors that share gains, and later those that share a scale, form the sets of a union-find structure. The first
 * function gives the root of a tensor's set, and the second makes each tensor a set of its own. */
tn_tensor *tn_find_root(tn_tensor *tensor);
void tn_separate_tensors(tn_quantizer *q);

/* ---- cost.c ---- */

/* Finds the sizes of the tensors and stages, at q->usual, for the functions below. */
tenon_status tn_weigh_stages(tn_quantizer *q);

/* Times in units of an 8-bit multiply-add: of a run on the target with the integers placed as they are, and on a
 * desktop CPU, of a run in float and of one stage in float. */
double tn_run_cost(const tn_quantizer *q);
double tn_float_run_cost(const tn_quantizer *q);
double tn_float_cost(const tn_quantizer *q, const tn_stage *stage);

/* ---- layout.c: the order in which a tensor's elements are observed and stored ---- */

void tn_choose_layouts(tn_quantizer *q);

/* Both take, or give, a value in the tensor's own shape. */
tn_value *tn_to_stored(tn_builder *b, const tn_tensor *tensor, tn_value *value);
tn_value *tn_add_stored_input(tn_builder *b, const tn_tensor *tensor, tn_type type);

/* `shape` is the tensor's on some sample. */
int64_t tn_stored_index(const tn_tensor *tensor, const tn_shape *shape, int64_t index);

/* It may be open. */
int64_t tn_stored_stride(const tn_tensor *tensor, int axis);

/* ---- sample_sizes.c ---- */

tenon_status tn_start_sizes(tn_quantizer *q);

/* Sets q->variables from q->shapes, and fails if those disagree. */
tenon_status tn_take_sizes(tn_quantizer *q, size_t sample);

/* Fails if some layer cannot take the current sample's sizes. A probe that was narrowed to them would not compile. */
tenon_status tn_check_conditions(const tn_quantizer *q, size_t sample);

/* Takes the sizes of the index-th of `count` samples into q->spans, and after the last sets q->usual. `sums` starts as
 * a zero for each variable. */
void tn_tally_sizes(tn_quantizer *q, int64_t *sums, size_t index, size_t count);

/* ---- samples.c ---- */

/* Reads a sample into q->inputs, and its sizes into q->variables. */
tenon_status tn_load_sample(tn_quantizer *q, size_t sample);

/* The index-th of `count` samples that are spread evenly over the list. */
static inline size_t tn_spread(tn_sample_list list, size_t index, size_t count)
{
    return list.items[(uint64_t)index * list.count / count];
}

/* Fills the lists of samples and what is known of their sizes, and notes in `b` what is amiss with them. */
tenon_status tn_screen_samples(tn_quantizer *q, tn_builder *b);

/* ---- calibrate.c: statistics over the samples ---- */

bool tn_all_finite(const float *values, int64_t count);

/* Compiles the float graph to show these values, in their stored order. */
tenon_status tn_open_float_probe(const tn_quantizer *q, const tn_value *const *values, size_t count, tn_probe **probe);

tenon_status tn_find_extremes(tn_quantizer *q);
tenon_status tn_fill_histograms(tn_quantizer *q);

/* Keeps in float the tensors that were empty on every sample; true if the integers must be placed again. */
bool tn_widen_unseen(tn_quantizer *q, tn_builder *b);

/* The extremes after the gains, within the limits. */
tn_range tn_channel_range(const tn_tensor *tensor, int64_t channel);
tn_range tn_whole_range(const tn_tensor *tensor);

/* ---- equalize.c ---- */

/* The axis of a product's input and result along which its channels lie. */
int tn_product_channel_axis(const tn_node *node, const tn_value *value);

void tn_trace_channels(tn_quantizer *q);
tenon_status tn_equalize(tn_quantizer *q);

/* The gain that a product's input has on one of the channels that the product reads. */
float tn_input_gain(const tn_quantizer *q, const tn_stage *product, int64_t channel);

/* Whether a product's weights can take its result's gains, since those pass through its tail. */
bool tn_folds_gains(const tn_stage *product);

/* The axis along which the tensor's channels lie, or -1 if they are only part of one. */
int tn_channel_axis_of(const tn_tensor *tensor);

/* ---- scales.c: from statistics to each tensor's scale and zero point ---- */

tenon_status tn_choose_scales(tn_quantizer *q);

/* The bounds of the clamp that gives the tensor, if any. Its 8-bit range never passes them, which equalisation relies
 * on. */
tn_range tn_clamp_bounds(const tn_quantizer *q, const tn_tensor *tensor);

/* Every value that a pixel can give. */
tn_range tn_pixel_range(const tenon_preprocess *preprocess);

/* What rounding to the tensor's scale makes of its values. */
void tn_round_values(const tn_tensor *tensor, const float *values, int64_t count, float *rounded);

/* ---- ranges.c: range files ---- */

/* Sets q->names, if a range file is read or written. */
tenon_status tn_name_tensors(tn_quantizer *q);

/* Whether settings->ranges has a range for this value, or for what it is moved from; or for a table, an entry. */
bool tn_file_covers(const tn_quantizer *q, const tn_value *value);

/* Gives the observed tensors their extremes from settings->ranges. */
tenon_status tn_take_ranges(tn_quantizer *q);

/* Widens the tensors and ports that the same file does. */
void tn_take_widths(tn_quantizer *q);
tenon_status tn_write_ranges(tn_quantizer *q, tn_buffer *text);

/* ---- weights.c: how weights are stored ---- */

#define TN_LEAST_WEIGHT_SCALE 1e-20F

typedef struct tn_weight_format {
    int bits;      /* 4, 8, or 16 for float16 */
    int64_t block; /* the input channels that share a scale, or 0 for a whole filter */
    bool dynamic;  /* the product's input is rounded on each run */
} tn_weight_format;

/* Whether a stage has enough weights to gain by float16, and none beyond its range. */
bool tn_suits_float16(const tn_stage *stage);

/* Of a compact stage. */
tn_weight_format tn_weight_format_of(const tn_quantizer *q, const tn_stage *stage);

/* Whether a compact stage's weights are its own, from fit.c. Otherwise they are rounded as they are emitted. */
bool tn_is_fitted(const tn_quantizer *q, const tn_stage *stage);

/* The scale, of either sign, with which int4 comes closest to `count` weights that lie `stride` apart. */
float tn_int4_scale(const float *weights, int64_t count, int64_t stride);

/* The value that stands for the weights at one input of a stage that is not fitted. It is made once for each constant.
 */
tn_value *tn_emit_rounded_weights(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, int input);

/* Integers in the layout of a product's weights, or of rows if that is not `dense`, with their scales. */
tn_value *tn_emit_integers(tn_builder *b, tn_value *integers, const float *scales, bool dense, int64_t block);

/* ---- replay.c: fits every product that tn_is_fitted, in order ---- */

tenon_status tn_fit_products(tn_quantizer *q);

/* Rounds their weights to the nearest instead, which needs no samples. */
tenon_status tn_round_products(tn_quantizer *q);

/* ---- emit.c ---- */

/* Whether the quantised graph computes this tensor only in integers. */
bool tn_is_only_quantized(const tn_tensor *tensor);

/* The versions of some stages, or of the whole graph, that can be built. */
typedef enum tn_form {
    TN_FORM_ORIGINAL, /* as in the float graph */
    TN_FORM_WATCHED,  /* the same, with a TN_OP_WATCH on each observed tensor, numbered by its id */
    TN_FORM_PLANNED,  /* as in the quantised graph */
    TN_FORM_TRIAL     /* in float, but for the rounding of q->trial's tensors and of the weights that multiply them */
} tn_form;

/* Builds a part, with an input and an output for each of its own. Those are in their stored order, and in the planned
 * form they are integers if tn_is_only_quantized. */
void tn_emit_part(const tn_quantizer *q, tn_builder *b, const tn_part *part, tn_form form);

/* Replaces the nodes of the float graph, which is `target`. */
tenon_status tn_emit_graph(const tn_quantizer *q, tn_graph *target);

/* Compiles the whole graph in a form, with float32 inputs, to show `values` in their stored order. The first `given`
 * of those, in the order of their stages, are not computed or shown: they are further inputs. The sizes that the
 * data decide are given too, as variables. The watched form keeps the graph's own outputs and sizes instead. */
tenon_status tn_open_whole_probe(const tn_quantizer *q, tn_form form, const tn_value *const *values, size_t given,
                                 size_t count, tn_probe **probe);

/* ---- emit_stage.c ---- */

/* Sets a tensor's `emitted` and `rounded` from a value that has had the tensor's gains, or has not. */
void tn_settle_tensor(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor, tn_value *value, bool gained,
                      tn_form form);

/* The same from its integers. */
void tn_take_integers(tn_builder *b, tn_tensor *tensor, tn_value *integers);
tn_type tn_integer_type(tn_builder *b, const tn_tensor *tensor, tenon_dtype dtype);

/* In which the tensor is rounded. */
tenon_dtype tn_rounded_dtype(const tn_quantizer *q, const tn_tensor *tensor);

/* Constants are copied, since the graph being built need not be theirs. */
tn_value *tn_emitted(const tn_quantizer *q, tn_builder *b, const tn_value *value);

/* Whether the form has the stage's weights rounded. */
bool tn_rounds_weights(const tn_quantizer *q, const tn_stage *stage, tn_form form);

/* Builds a stage on its inputs' values, and sets its results'. */
void tn_emit_stage(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, tn_form form);

#endif
