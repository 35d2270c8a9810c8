/* Attention and rotary position embeddings. Both work on [batch, heads, sequence, head size]. */
#include "compiler/import/onnx/operators.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    KEY_LENGTHS
};

tn_value *tn_onnx_to_heads(tn_builder *b, tn_value *x, int64_t heads)
{
    if (!x)
        return NULL;
    const int64_t *dims = x->type.shape.dims;
    int64_t size = heads > 0 ? tn_size_div(dims[2], heads) : 0;
    return tn_move_axis(b, tn_reshape(b, x, TN_SHAPE(dims[0], dims[1], heads, size)), 2, 1);
}

tn_value *tn_onnx_from_heads(tn_builder *b, tn_value *x)
{
    if (!x)
        return NULL;
    const int64_t *dims = x->type.shape.dims;
    return tn_reshape(b, tn_move_axis(b, x, 1, 2), TN_SHAPE(dims[0], dims[2], tn_size_mul(dims[1], dims[3])));
}

/* An input of rank 3 has its heads side by side, and an attribute counts them. */
static tn_value *split_heads(tn_onnx_op *op, int index, const char *count_name)
{
    tn_value *x = op->inputs[index];
    if (!tn_onnx_rank(op, index, 3, 4))
        return NULL;
    if (x->type.shape.rank == 4) {
        tn_onnx_ignore(op, count_name);
        return x;
    }
    int64_t heads = tn_onnx_size(op, count_name);
    return heads ? tn_onnx_to_heads(op->b, x, heads) : NULL;
}

static tn_value *join_heads(tn_builder *b, tn_value *y, const tn_value *like)
{
    return like->type.shape.rank == 4 ? y : tn_onnx_from_heads(b, y);
}

/* The keys or the values, after those of earlier steps. */
static tn_value *with_past(tn_onnx_op *op, int index, int past)
{
    tn_value *x = split_heads(op, index, "kv_num_heads");
    return op->inputs[past] ? tn_concat(op->b, (tn_value *[]){op->inputs[past], x}, 2, 2) : x;
}

tn_value *tn_onnx_soft_cap(tn_builder *b, tn_value *scores, float cap)
{
    return cap > 0 ? tn_affine(b, tn_unary(b, TN_FN_TANH, tn_with_scalar(b, TN_FN_DIV, scores, cap)), cap, 0) : scores;
}

tn_value *tn_onnx_share_heads(tn_builder *b, tn_value *x, int64_t query_heads)
{
    if (!x)
        return NULL;
    int64_t heads = x->type.shape.dims[1];
    if (heads == query_heads)
        return x;
    if (!tn_require_fixed(b, heads, "the number of heads") || !tn_require_fixed(b, query_heads, "the number of heads"))
        return NULL;
    if (!heads || query_heads % heads)
        return tn_reject(b, "the query's heads are not a multiple of those of the keys and values");
    return tn_repeat(b, x, 1, query_heads / heads);
}

static tn_value *keep_only(tn_builder *b, tn_value *bias, tn_value *kept)
{
    return tn_select(b, kept, bias, tn_scalar_like(b, bias, -INFINITY));
}

/* The mask input as numbers to add to the scores. A short mask hides the keys that it does not reach. */
static tn_value *given_bias(tn_onnx_op *op, tenon_dtype dtype, int64_t keys)
{
    tn_builder *b = op->b;
    tn_value *mask = op->inputs[MASK], *zero = tn_scalar(b, dtype, 0);
    if (!mask)
        return zero;
    int last = mask->type.shape.rank - 1;
    tn_pad_attrs pad = {.mode = TN_PAD_CONSTANT};
    pad.after[last] = tn_size_max(tn_size_sub(keys, mask->type.shape.dims[last]), 0);
    mask = mask->type.dtype == TENON_BOOL ? keep_only(b, zero, mask) : tn_cast(b, mask, dtype);
    return tn_pad(b, mask, &pad, tn_scalar(b, dtype, -INFINITY));
}

/* How far each key is ahead of each query. The queries are the last positions of a cache, if there is one. */
static tn_value *key_leads(tn_onnx_op *op, int64_t queries, int64_t keys)
{
    tn_builder *b = op->b;
    tn_value *leads = tn_onnx_diagonals(b, queries, keys);
    if (op->inputs[PAST_KEY])
        return tn_sub(b, leads, tn_size_scalar(b, TENON_INT64, op->inputs[PAST_KEY]->type.shape.dims[2]));
    if (!op->inputs[KEY_LENGTHS])
        return leads;
    leads = tn_add(b, leads, tn_size_scalar(b, TENON_INT64, queries));
    return tn_sub(b, leads, tn_along_axis(b, op->inputs[KEY_LENGTHS], 0, 4));
}

/* What all the masks together add to the scores; a scalar 0 if there are none. */
static tn_value *mask_bias(tn_onnx_op *op, const tn_value *scores)
{
    tn_builder *b = op->b;
    if (!scores || !tn_onnx_rank(op, MASK, 1, 4))
        return NULL;
    int64_t queries = scores->type.shape.dims[2], keys = scores->type.shape.dims[3];
    int64_t behind = tn_onnx_int(op, "left_window_size", -1), ahead = tn_onnx_int(op, "right_window_size", -1);
    if (behind < -1 || ahead < -1)
        return tn_reject(b, "a window's size must be -1 or more");
    ahead = tn_onnx_flag(op, "is_causal", false) ? 0 : ahead;
    tn_value *bias = given_bias(op, scores->type.dtype, keys);
    tn_value *leads = ahead >= 0 || behind >= 0 ? key_leads(op, queries, keys) : NULL;
    if (ahead >= 0)
        bias = keep_only(b, bias, tn_with_scalar(b, TN_FN_LESS_EQUAL, leads, (double)ahead));
    if (behind >= 0)
        bias = keep_only(b, bias, tn_with_scalar(b, TN_FN_LESS_EQUAL, tn_unary(b, TN_FN_NEG, leads), (double)behind));
    if (!op->inputs[KEY_LENGTHS])
        return bias;
    tn_value *lengths = tn_along_axis(b, op->inputs[KEY_LENGTHS], 0, 4);
    return keep_only(b, bias, tn_binary(b, TN_FN_LESS, tn_iota(b, TENON_INT64, keys), lengths));
}

/* A query from which every key is hidden gives zeros, where the softmax alone gives NaN. */
static tn_value *zero_blind_rows(tn_builder *b, tn_value *rows, tn_value *bias)
{
    if (!bias || !bias->type.shape.rank)
        return rows;
    tn_value *largest = tn_reduce(b, TN_REDUCE_MAX, bias, 1U << (bias->type.shape.rank - 1), true);
    tn_value *blind = tn_with_scalar(b, TN_FN_EQUAL, largest, -INFINITY);
    double always = 1;
    if (blind && tn_is_uniform(blind, &always) && always == 0)
        return rows;
    return tn_select(b, blind, tn_scalar_like(b, rows, 0), rows);
}

tn_value *tn_onnx_attention(tn_onnx_op *op)
{
    enum {
        PRODUCT,
        CAPPED,
        MASKED,
        WEIGHTS,
        STAGE_COUNT
    };
    tn_builder *b = op->b;
    tn_value *query = tn_onnx_widen(b, split_heads(op, QUERY, "q_num_heads"));
    tn_value *keys = with_past(op, KEY, PAST_KEY), *values = with_past(op, VALUE, PAST_VALUE);
    int64_t shown = tn_onnx_int(op, "qk_matmul_output_mode", PRODUCT);
    if (!query || !keys || !values || !tn_require_fixed(b, query->type.shape.dims[3], "the size of a head"))
        return NULL;
    if (shown < 0 || shown >= STAGE_COUNT)
        return tn_reject(b, "qk_matmul_output_mode must be from 0 to 3");
    tn_onnx_set_output(op, 1, keys);
    tn_onnx_set_output(op, 2, values);
    int64_t heads = query->type.shape.dims[1];
    keys = tn_onnx_widen(b, tn_onnx_share_heads(b, keys, heads));
    values = tn_cast(b, tn_onnx_share_heads(b, values, heads), query->type.dtype);
    float scale = tn_onnx_float(op, "scale", 1 / sqrtf((float)query->type.shape.dims[3]));
    float cap = tn_onnx_float(op, "softcap", 0);
    tn_onnx_ignore(op, "softmax_precision"); /* it is always float32 or better */

    tn_value *stages[STAGE_COUNT];
    query = tn_with_scalar(b, TN_FN_MUL, query, scale);
    tn_value *scores = stages[PRODUCT] = tn_matmul(b, query, tn_move_axis(b, keys, 3, 2), NULL);
    scores = tn_onnx_soft_cap(b, scores, cap);
    tn_value *bias = mask_bias(op, scores);
    bool masks = bias && bias->type.shape.rank,
         adds_mask = op->inputs[MASK] && op->inputs[MASK]->type.dtype != TENON_BOOL;
    /* ONNX 1.20 masks the scores and then caps them, and 1.24 does the reverse, for the same opsets. */
    bool shows_order =
        tn_onnx_wants(op, 3) && (shown == CAPPED ? masks || cap > 0 : shown == MASKED && masks && cap > 0);
    if (op->version <= 25 && (shows_order || (cap > 0 && adds_mask)))
        return tn_refuse(b, "up to opset 25, ONNX releases disagree on this use of softcap or qk_matmul_output_mode; "
                            "export with a later opset");
    stages[CAPPED] = scores;
    stages[MASKED] = masks ? tn_add(b, scores, bias) : scores;
    tn_value *weights = tn_softmax(b, stages[MASKED], -1, false);
    stages[WEIGHTS] = zero_blind_rows(b, weights, bias);
    tenon_dtype dtype = op->inputs[QUERY]->type.dtype;
    tn_onnx_set_output(op, 3, tn_cast(b, stages[shown], dtype));
    tn_value *y = zero_blind_rows(b, tn_matmul(b, weights, values, NULL), bias);
    return join_heads(b, tn_cast(b, y, dtype), op->inputs[QUERY]);
}

/* Both members of each pair are turned at once, as x * (cos, cos) + swapped x * (-sin, sin). */
tn_value *tn_onnx_rotate(tn_builder *b, tn_value *x, tn_value *cosines, tn_value *sines, bool interleaved)
{
    if (!x || !cosines || !sines)
        return NULL;
    if (cosines->type.shape.rank < 2 || !tn_same_shape(&cosines->type.shape, &sines->type.shape))
        return tn_reject(b, "the cosines and the sines must have one shape, with a row for each position");
    const int64_t *dims = x->type.shape.dims, pairs = cosines->type.shape.dims[cosines->type.shape.rank - 1];
    if (!tn_require_fixed(b, dims[3], "the size of a head") || !tn_require_fixed(b, pairs, "the number of angles"))
        return NULL;
    if (pairs > dims[3] / 2)
        return tn_reject(b, "the rotated part of a head must fit in it");
    int axis = interleaved ? -1 : -2;
    cosines = tn_unsqueeze(b, tn_stack(b, (tn_value *[]){cosines, cosines}, 2, axis), -4);
    sines = tn_unsqueeze(b, tn_stack(b, (tn_value *[]){tn_unary(b, TN_FN_NEG, sines), sines}, 2, axis), -4);
    tn_shape paired = TN_SHAPE(dims[0], dims[1], dims[2], interleaved ? pairs : 2, interleaved ? 2 : pairs);
    tn_value *part = tn_reshape(b, tn_narrow(b, x, 3, 0, 2 * pairs), paired), *straight = tn_mul(b, part, cosines);
    tn_value *y = tn_add(b, straight, tn_mul(b, tn_reverse(b, part, axis), sines));
    y = tn_reshape(b, y, TN_SHAPE(dims[0], dims[1], dims[2], 2 * pairs));
    if (2 * pairs == dims[3])
        return y;
    return tn_concat(b, (tn_value *[]){y, tn_narrow(b, x, 3, 2 * pairs, dims[3] - 2 * pairs)}, 2, 3);
}

/* The cosines or sines in input `index`, as [batch, sequence, pairs]. */
static tn_value *angles(tn_onnx_op *op, int index)
{
    return op->inputs[3] ? tn_gather(op->b, op->inputs[index], op->inputs[3], 0) : op->inputs[index];
}

tn_value *tn_onnx_rotary_embedding(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = split_heads(op, 0, "num_heads");
    if (!x || !tn_onnx_rank(op, 1, 2, 3) || !tn_require_fixed(b, x->type.shape.dims[3], "the size of a head"))
        return NULL;
    const tn_shape *table = &op->inputs[1]->type.shape;
    int64_t size = x->type.shape.dims[3], rotated = tn_onnx_int(op, "rotary_embedding_dim", 0);
    rotated = rotated ? rotated : size;
    if (rotated < 0 || rotated > size || rotated % 2)
        return tn_reject(b, "the rotated part of a head must be of even size and fit in it");
    if (table->dims[table->rank - 1] != rotated / 2)
        return tn_reject(b, "the cosines have shape %s, but must end in half the size of the rotated part",
                         tn_shape_text(table).text);
    tn_value *cosines = angles(op, 1), *sines = angles(op, 2);
    return join_heads(b, tn_onnx_rotate(b, x, cosines, sines, tn_onnx_flag(op, "interleaved", false)), op->inputs[0]);
}
