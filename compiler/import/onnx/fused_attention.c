/* ONNX Runtime's own attention operators, and its rotary embedding. */
#include "compiler/import/onnx/operators.h"

#include <float.h>
#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PART_COUNT
};

typedef struct attention {
    tn_value *parts[PART_COUNT]; /* [batch, heads, sequence, head size] */
    tn_value *mask, *bias;       /* optional */
    int64_t past_length;
} attention;

/* Refuses the node if it turns this attribute on. */
static bool is_off(tn_onnx_op *op, const char *name)
{
    bool on = tn_onnx_flag(op, name, false);
    if (on)
        tn_refuse(op->b, "%s is not supported", name);
    return !on;
}

/* ---- Masks ---- */

/* A bool that broadcasts against the scores. A vector holds each sequence's end, and then perhaps each one's start. */
static tn_value *visible_keys(tn_builder *b, tn_value *mask, const tn_shape *scores)
{
    int64_t batch = scores->dims[0], queries = scores->dims[2], keys = scores->dims[3];
    const tn_shape *shape = &mask->type.shape;
    if (tn_shapes_may_agree(shape, &TN_SHAPE(batch, keys)) ||
        tn_shapes_may_agree(shape, &TN_SHAPE(batch, queries, keys))) {
        tn_value *rows = shape->rank == 2 ? tn_unsqueeze(b, mask, 1) : mask;
        return tn_binary(b, TN_FN_LESS, tn_scalar_like(b, mask, 0), tn_unsqueeze(b, rows, 1));
    }
    bool has_starts = tn_same_shape(shape, &TN_SHAPE(tn_size_mul(2, batch)));
    if (!has_starts && !tn_same_shape(shape, &TN_SHAPE(batch)))
        return tn_refuse(b, "a mask of shape %s is not supported", tn_shape_text(shape).text);
    tn_value *positions = tn_iota(b, mask->type.dtype, keys), *bounds = tn_along_axis(b, mask, 0, 4);
    tn_value *visible = tn_binary(b, TN_FN_LESS, positions, tn_narrow(b, bounds, 0, 0, batch));
    if (!has_starts)
        return visible;
    tn_value *started = tn_binary(b, TN_FN_LESS_EQUAL, tn_narrow(b, bounds, 0, batch, batch), positions);
    return tn_binary(b, TN_FN_AND, visible, started);
}

/* All that is added to the scores, as one term. Padding gets a finite penalty, so a sequence may be all padding. */
static tn_value *score_offsets(tn_onnx_op *op, const attention *a, const tn_value *scores)
{
    tn_builder *b = op->b;
    const tn_shape *shape = &scores->type.shape;
    tn_value *offsets = tn_scalar_like(b, scores, 0);
    tn_value *penalty = tn_scalar_like(b, scores, tn_onnx_float(op, "mask_filter_value", -10000));
    if (a->mask)
        offsets = tn_select(b, visible_keys(b, a->mask, shape), offsets, penalty);
    if (tn_onnx_flag(op, "unidirectional", false) && tn_most(shape->dims[2]) > 1) {
        tn_value *ahead = tn_onnx_diagonals(b, shape->dims[2], shape->dims[3]);
        /* A single query sees every key. */
        int64_t lead = tn_size_select(tn_size_less(1, shape->dims[2]), a->past_length, shape->dims[3]);
        tn_value *visible = tn_binary(b, TN_FN_LESS_EQUAL, ahead, tn_size_scalar(b, TENON_INT64, lead));
        offsets = tn_select(b, visible, offsets, tn_scalar_like(b, scores, -FLT_MAX));
    }
    return a->bias ? tn_add(b, offsets, a->bias) : offsets;
}

/* ---- Attention ---- */

static void prepend_past(tn_builder *b, attention *a, int part, tn_value *past)
{
    a->parts[part] = tn_concat(b, (tn_value *[]){past, a->parts[part]}, 2, 2);
    if (a->parts[part])
        a->past_length = past->type.shape.dims[2];
}

static tn_value *attend(tn_onnx_op *op, const attention *a)
{
    tn_builder *b = op->b;
    tn_value *query = a->parts[QUERY];
    tn_value *scores = tn_matmul(b, query, tn_move_axis(b, a->parts[KEY], 3, 2), NULL);
    if (!scores || !tn_require_fixed(b, query->type.shape.dims[3], "the size of a head"))
        return NULL;
    float scale = tn_onnx_float(op, "scale", 0);
    scores = tn_with_scalar(b, TN_FN_MUL, scores, scale != 0 ? scale : 1 / sqrt((double)query->type.shape.dims[3]));
    if (!scores)
        return NULL;
    tn_value *weights = tn_softmax(b, tn_add(b, scores, score_offsets(op, a, scores)), -1, false);
    return tn_onnx_from_heads(b, tn_matmul(b, weights, a->parts[VALUE], NULL));
}

/* How many of the weights' columns each part has. */
static bool part_sizes(tn_onnx_op *op, const tn_value *weights, int64_t sizes[PART_COUNT])
{
    tn_onnx_list given = tn_onnx_ints(op, "qkv_hidden_sizes");
    int64_t columns = weights->type.shape.dims[1], left = columns;
    for (int i = 0; i < PART_COUNT; i++) {
        sizes[i] = given.count == PART_COUNT ? given.items[i] : columns / PART_COUNT;
        left = sizes[i] > 0 && sizes[i] <= left ? left - sizes[i] : -1;
    }
    bool fit = left == 0 && (given.count == 0 || given.count == PART_COUNT);
    if (!fit)
        tn_reject(op->b, "the weights' columns do not divide into queries, keys and values");
    return fit;
}

/* Attention and QAttention. The second has scales and zero points where the first has its later inputs. */
tn_value *tn_onnx_projected_attention(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value **in = op->inputs;
    bool quantized = op->variant == TN_ONNX_QUANTIZED_WEIGHTS;
    int past_index = quantized ? 8 : 4;
    int64_t heads = tn_onnx_size(op, "num_heads"), sizes[PART_COUNT];
    if (!heads || !is_off(op, "do_rotary") || !is_off(op, "past_present_share_buffer") || !tn_onnx_rank(op, 0, 3, 3) ||
        !tn_onnx_rank(op, 1, 2, 2) || !tn_onnx_rank(op, past_index, 5, 5) ||
        !tn_require_fixed_shape(b, in[1], "the weights") || !part_sizes(op, in[1], sizes))
        return NULL;
    tn_onnx_ignore(op, "rotary_embedding_dim"); /* it serves only do_rotary */

    attention a = {.mask = in[quantized ? 5 : 3], .bias = quantized ? NULL : in[5]};
    tn_value *projected = quantized ? tn_onnx_scaled_product(op, (tn_onnx_bytes){in[0], in[3], in[6]},
                                                             (tn_onnx_bytes){in[1], in[4], in[7]}, in[2])
                                    : tn_matmul(b, in[0], in[1], in[2]);
    int64_t start = 0;
    for (int part = QUERY; part < PART_COUNT; start += sizes[part++]) {
        a.parts[part] = tn_onnx_to_heads(b, tn_narrow(b, projected, 2, start, sizes[part]), heads);
        if (in[past_index] && part != QUERY)
            prepend_past(b, &a, part, tn_take(b, in[past_index], 0, part - KEY));
    }
    if (tn_onnx_wants(op, 1))
        tn_onnx_set_output(op, 1, tn_stack(b, &a.parts[KEY], 2, 0));
    return attend(op, &a);
}

tn_value *tn_onnx_multi_head_attention(tn_onnx_op *op)
{
    enum {
        BIAS = PART_COUNT,
        MASK,
        SCORE_BIAS,
        PAST_KEY,
        PAST_VALUE,
        SHARED_BUFFER
    };
    tn_builder *b = op->b;
    tn_value **in = op->inputs;
    int64_t heads = tn_onnx_size(op, "num_heads"), start = 0;
    if (!in[KEY] || !in[VALUE])
        return tn_refuse(b, "packed queries, keys and values are not supported");
    for (int i = SHARED_BUFFER; i < op->input_count; i++)
        if (in[i])
            return tn_refuse(b, "past_sequence_length and cache_indirection are not supported");
    if (!heads || !tn_onnx_rank(op, QUERY, 3, 3) || !tn_onnx_rank(op, KEY, 3, 4) || !tn_onnx_rank(op, VALUE, 3, 4))
        return NULL;

    attention a = {.mask = in[MASK], .bias = in[SCORE_BIAS]};
    for (int part = QUERY; part < PART_COUNT; part++) {
        tn_value *x = in[part];
        /* Keys and values that come in heads are from an earlier step, which added their bias. */
        if (x->type.shape.rank == 3) {
            int64_t size = x->type.shape.dims[2];
            x = tn_onnx_to_heads(b, in[BIAS] ? tn_add(b, x, tn_narrow(b, in[BIAS], 0, start, size)) : x, heads);
            start = tn_size_add(start, size);
        }
        a.parts[part] = x;
        if (part == QUERY)
            continue;
        if (in[PAST_KEY + part - KEY])
            prepend_past(b, &a, part, in[PAST_KEY + part - KEY]);
        tn_onnx_set_output(op, part, a.parts[part]);
    }
    return attend(op, &a);
}

/* ---- Rotary embedding: the standard one, with its inputs in another order ---- */

tn_value *tn_onnx_fused_rotary_embedding(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0], *positions = op->inputs[1], *cosines = op->inputs[2], *sines = op->inputs[3];
    if (!is_off(op, "is_packed_batching") || !tn_onnx_rank(op, 0, 3, 4) || !tn_onnx_rank(op, 2, 2, 2))
        return NULL;
    if (tn_onnx_float(op, "scale", 1) != 1)
        return tn_refuse(b, "a scale other than 1 is not supported");
    const tn_shape *shape = &x->type.shape;
    if (tn_element_count(&positions->type) == 1) {
        tn_value *steps = tn_iota(b, positions->type.dtype, shape->dims[shape->rank - 2]);
        positions = tn_add(b, tn_reshape(b, positions, TN_SHAPE(1, 1)), steps);
    }
    int64_t heads = tn_onnx_int(op, "num_heads", 0), pairs = cosines->type.shape.dims[1];
    if (!tn_require_fixed(b, shape->dims[shape->rank - 1], "the size of the heads") ||
        !tn_require_fixed(b, pairs, "the number of angles"))
        return NULL;
    if (shape->rank == 3)
        x = tn_onnx_to_heads(b, x, heads > 0 || pairs == 0 ? heads : shape->dims[2] / (2 * pairs));
    if (!x || !positions)
        return NULL;
    tn_onnx_op standard = *op;
    standard.inputs = (tn_value *[TN_ONNX_MAX_FIXED_INPUTS]){x, cosines, sines, positions};
    tn_value *turned = tn_onnx_rotary_embedding(&standard);
    return shape->rank == 3 ? tn_onnx_from_heads(b, turned) : turned;
}
