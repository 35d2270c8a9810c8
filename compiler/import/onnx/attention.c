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

/* An input of rank 3 has its heads side by side, and an attribute counts them. */
static tn_value *split_heads(tn_onnx_op *op, int index, const char *count_name)
{
    tn_value *x = op->inputs[index];
    const int64_t *dims = x->type.shape.dims;
    if (!tn_onnx_rank(op, index, 3, 4))
        return NULL;
    if (x->type.shape.rank == 4) {
        tn_onnx_ignore(op, count_name);
        return x;
    }
    int64_t heads = tn_onnx_size(op, count_name);
    return heads ? tn_move_axis(op->b, tn_reshape(op->b, x, TN_SHAPE(dims[0], dims[1], heads, -1)), 2, 1) : NULL;
}

static tn_value *join_heads(tn_builder *b, tn_value *y, const tn_value *like)
{
    const tn_shape *shape = &like->type.shape;
    return shape->rank == 4 ? y : tn_reshape(b, tn_move_axis(b, y, 1, 2), TN_SHAPE(shape->dims[0], shape->dims[1], -1));
}

/* The keys or the values, after those of earlier steps. */
static tn_value *with_past(tn_onnx_op *op, int index, int past)
{
    tn_value *x = split_heads(op, index, "kv_num_heads");
    return op->inputs[past] ? tn_concat(op->b, (tn_value *[]){op->inputs[past], x}, 2, 2) : x;
}

static tn_value *share_heads(tn_builder *b, tn_value *x, int64_t query_heads)
{
    int64_t heads = x->type.shape.dims[1];
    if (!heads || query_heads % heads)
        return tn_reject(b, "the query's heads are not a multiple of those of the keys and values");
    return tn_repeat(b, x, 1, query_heads / heads);
}

static tn_value *keep_only(tn_builder *b, tn_value *scores, tn_value *kept)
{
    return tn_add(b, scores, tn_select(b, kept, tn_scalar_like(b, scores, 0), tn_scalar_like(b, scores, -INFINITY)));
}

static tn_value *apply_masks(tn_onnx_op *op, tn_value *scores)
{
    tn_builder *b = op->b;
    tn_value *mask = op->inputs[MASK];
    if (!scores || !tn_onnx_rank(op, MASK, 1, 4))
        return NULL;
    int64_t queries = scores->type.shape.dims[2], keys = scores->type.shape.dims[3];
    if (mask) {
        /* A short mask hides the keys that it does not reach. */
        int last = mask->type.shape.rank - 1;
        tn_pad_attrs pad = {.mode = TN_PAD_CONSTANT};
        pad.after[last] = mask->type.shape.dims[last] < keys ? keys - mask->type.shape.dims[last] : 0;
        if (mask->type.dtype == TENON_BOOL)
            scores = keep_only(b, scores, tn_pad(b, mask, &pad, NULL));
        else
            scores = tn_add(
                b, scores, tn_pad(b, tn_cast(b, mask, scores->type.dtype), &pad, tn_scalar_like(b, scores, -INFINITY)));
    }
    if (tn_onnx_flag(op, "is_causal", false)) {
        double past = op->inputs[PAST_KEY] ? (double)op->inputs[PAST_KEY]->type.shape.dims[2] : 0;
        scores = keep_only(b, scores, tn_with_scalar(b, TN_FN_LESS_EQUAL, tn_onnx_diagonals(b, queries, keys), past));
    }
    if (!op->inputs[KEY_LENGTHS])
        return scores;
    tn_value *lengths = tn_along_axis(b, op->inputs[KEY_LENGTHS], 0, 4);
    return keep_only(b, scores, tn_binary(b, TN_FN_LESS, tn_iota(b, TENON_INT64, keys), lengths));
}

tn_value *tn_onnx_attention(tn_onnx_op *op)
{
    enum {
        PRODUCT,
        MASKED,
        CAPPED,
        WEIGHTS,
        STAGE_COUNT
    };
    tn_builder *b = op->b;
    tn_value *query = tn_onnx_widen(b, split_heads(op, QUERY, "q_num_heads"));
    tn_value *keys = with_past(op, KEY, PAST_KEY), *values = with_past(op, VALUE, PAST_VALUE);
    int64_t shown = tn_onnx_int(op, "qk_matmul_output_mode", PRODUCT);
    if (!query || !keys || !values)
        return NULL;
    if (shown < 0 || shown >= STAGE_COUNT)
        return tn_reject(b, "qk_matmul_output_mode must be from 0 to 3");
    tn_onnx_set_output(op, 1, keys);
    tn_onnx_set_output(op, 2, values);
    int64_t heads = query->type.shape.dims[1];
    keys = tn_onnx_widen(b, share_heads(b, keys, heads));
    values = tn_cast(b, share_heads(b, values, heads), query->type.dtype);
    float scale = tn_onnx_float(op, "scale", 1 / sqrtf((float)query->type.shape.dims[3]));
    float cap = tn_onnx_float(op, "softcap", 0);
    tn_onnx_ignore(op, "softmax_precision"); /* it is always float32 or better */

    /* ONNX's reference caps the scores after masking them, and ONNX Runtime before, which keeps hidden keys hidden. */
    bool adds_mask = op->inputs[MASK] && op->inputs[MASK]->type.dtype != TENON_BOOL;
    if (cap > 0 && (adds_mask || shown == MASKED || shown == CAPPED))
        return tn_refuse(b, "softcap is not supported with a numeric mask or with qk_matmul_output_mode 1 or 2");

    tn_value *stages[STAGE_COUNT];
    query = tn_with_scalar(b, TN_FN_MUL, query, scale);
    tn_value *scores = stages[PRODUCT] = tn_matmul(b, query, tn_move_axis(b, keys, 3, 2), NULL);
    if (cap > 0)
        scores = tn_affine(b, tn_unary(b, TN_FN_TANH, tn_with_scalar(b, TN_FN_DIV, scores, cap)), cap, 0);
    stages[CAPPED] = stages[MASKED] = apply_masks(op, scores);
    stages[WEIGHTS] = tn_softmax(b, stages[CAPPED], -1, false);
    tenon_dtype dtype = op->inputs[QUERY]->type.dtype;
    tn_onnx_set_output(op, 3, tn_cast(b, stages[shown], dtype));
    return join_heads(b, tn_cast(b, tn_matmul(b, stages[WEIGHTS], values, NULL), dtype), op->inputs[QUERY]);
}

/* The cosines or sines in input `index`, as [batch, 1, sequence, pairs]. */
static tn_value *angles(tn_onnx_op *op, int index)
{
    tn_value *positions = op->inputs[3];
    return tn_unsqueeze(op->b, positions ? tn_gather(op->b, op->inputs[index], positions, 0) : op->inputs[index], -3);
}

tn_value *tn_onnx_rotary_embedding(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = split_heads(op, 0, "num_heads");
    if (!x)
        return NULL;
    tn_shape shape = x->type.shape;
    int64_t size = shape.dims[3], rotated = tn_onnx_int(op, "rotary_embedding_dim", 0);
    rotated = rotated ? rotated : size;
    if (rotated < 0 || rotated > size || rotated % 2)
        return tn_reject(b, "the rotated part of a head must be of even size and fit in it");
    bool interleaved = tn_onnx_flag(op, "interleaved", false);
    int64_t step = interleaved ? 2 : 1, gap = interleaved ? 1 : rotated / 2;
    tn_value *real = tn_python_slice(b, x, 3, 0, rotated - gap, step);
    tn_value *imaginary = tn_python_slice(b, x, 3, gap, rotated, step);
    tn_value *cosines = angles(op, 1), *sines = angles(op, 2), *turned[2];
    turned[0] = tn_mul(b, real, cosines);
    turned[0] = tn_sub(b, turned[0], tn_mul(b, imaginary, sines));
    turned[1] = tn_mul(b, real, sines);
    turned[1] = tn_add(b, turned[1], tn_mul(b, imaginary, cosines));
    shape.dims[3] = rotated;
    tn_value *y = tn_reshape(b, tn_stack(b, turned, 2, interleaved ? 4 : 3), shape);
    if (rotated < size)
        y = tn_concat(b, (tn_value *[]){y, tn_narrow(b, x, 3, rotated, size - rotated)}, 2, 3);
    return join_heads(b, y, op->inputs[0]);
}
