/* ONNX Runtime's GroupQueryAttention. Its cache is as long as the past or as total_sequence_length, whichever is more,
 * so it either grows or is a buffer that fills. In both, seqlens_k says where each sequence's last token goes. */
#include "compiler/import/onnx/operators.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    BIAS,
    SINKS,
    FIRST_REFUSED
};

typedef struct grouped_attention {
    tn_onnx_op *op;
    tn_value *in[FIRST_REFUSED];
    tn_value *parts[VALUE + 1]; /* [batch, heads, sequence, head size] */
    int64_t batch, sequence, total;
    tn_value *last;   /* [batch, 1]: each sequence's last position */
    tn_value *places; /* [batch, sequence]: each new token's position */
} grouped_attention;

static bool accepts_settings(tn_onnx_op *op)
{
    static const char *const inputs[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"};
    for (int i = FIRST_REFUSED; i < op->input_count; i++)
        if (op->inputs[i])
            return tn_refuse(op->b, "the input %s is not supported", inputs[i - FIRST_REFUSED]);
    if (!tn_onnx_flag(op, "causal", true))
        return tn_refuse(op->b, "causal=0 is not supported");
    if (tn_onnx_flag(op, "sliding_window_cache", false))
        return tn_refuse(op->b, "sliding_window_cache is not supported");
    if (tn_onnx_int(op, "qk_output", 0) || tn_onnx_wants(op, 3))
        return tn_refuse(op->b, "qk_output is not supported");
    if (strcmp(tn_onnx_string(op, "k_quant_type", "NONE"), "NONE") != 0 ||
        strcmp(tn_onnx_string(op, "v_quant_type", "NONE"), "NONE") != 0)
        return tn_refuse(op->b, "a quantised cache is not supported");
    /* These serve only what is refused above. */
    static const char *const idle[] = {"kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"};
    for (size_t i = 0; i < TN_COUNT(idle); i++)
        tn_onnx_ignore(op, idle[i]);
    return true;
}

static bool inputs_fit(const grouped_attention *a)
{
    static const int ranks[FIRST_REFUSED] = {3, 3, 3, 4, 4, [COSINES] = 2, 2, 2, 4, 1};
    for (int i = 0; i < FIRST_REFUSED; i++)
        if (a->in[i] && ranks[i] && !tn_onnx_rank(a->op, i, ranks[i], ranks[i]))
            return false;
    tn_value *const *in = a->in;
    if (!in[LAST_POSITIONS] || !in[TOTAL_LENGTH])
        return tn_reject(a->op->b, "seqlens_k and total_sequence_length are required");
    if (!in[KEY] != !in[VALUE] || !in[PAST_KEY] != !in[PAST_VALUE] || !in[COSINES] != !in[SINES])
        return tn_reject(a->op->b, "keys and values, past ones too, and cosines and sines must come in pairs");
    return true;
}

/* Without keys and values, the query holds the heads of all three. */
static bool split_parts(grouped_attention *a)
{
    tn_builder *b = a->op->b;
    int64_t heads = tn_onnx_size(a->op, "num_heads"), shared = tn_onnx_size(a->op, "kv_num_heads");
    if (!heads || !shared)
        return false;
    if (heads % shared)
        return tn_reject(b, "num_heads must be a multiple of kv_num_heads");
    tn_value *packed = a->in[KEY] ? NULL : tn_onnx_to_heads(b, a->in[QUERY], heads + 2 * shared);
    for (int64_t part = QUERY, start = 0; part <= VALUE; part++) {
        int64_t count = part == QUERY ? heads : shared;
        a->parts[part] = a->in[KEY] ? tn_onnx_to_heads(b, a->in[part], count) : tn_narrow(b, packed, 1, start, count);
        if (!a->parts[part])
            return false;
        start += count;
    }
    a->batch = a->parts[QUERY]->type.shape.dims[0];
    a->sequence = a->parts[QUERY]->type.shape.dims[2];
    return tn_require_fixed(b, a->parts[QUERY]->type.shape.dims[3], "the size of a head");
}

/* A first prompt may be padded at its end, and any later tokens end at the last position. */
static bool place_tokens(grouped_attention *a)
{
    tn_builder *b = a->op->b;
    int64_t room = tn_size_add(a->in[PAST_KEY] ? a->in[PAST_KEY]->type.shape.dims[2] : 0, a->sequence);
    if (tn_element_count(&a->in[TOTAL_LENGTH]->type) != 1)
        return tn_reject(b, "total_sequence_length must be one number");
    if (!tn_read_clamped(b, a->in[TOTAL_LENGTH], 0, 0, tn_size_add(room, 1), &a->total))
        return false;
    /* Where sizes are open, the slices of the positions and of the cache check this as the model runs. */
    if (tn_most(a->total) < tn_least(a->sequence) || tn_least(a->total) > tn_most(room))
        return tn_reject(b, "total_sequence_length must be from the number of new tokens to that of new and past ones");
    tn_value *given = tn_reshape(b, tn_cast(b, a->in[LAST_POSITIONS], TENON_INT64), TN_SHAPE(a->batch, 1));
    /* The gather fails a run in which a position is negative, or past the total. */
    tn_value *index = tn_select(b, tn_with_scalar(b, TN_FN_LESS, given, 0), tn_scalar_like(b, given, INT32_MAX), given);
    tn_value *positions = tn_iota(b, TENON_INT64, a->total);
    a->last = tn_gather(b, positions, index, 0);
    tn_value *first = tn_sub(b, a->last, tn_size_scalar(b, TENON_INT64, tn_size_sub(a->sequence, 1)));
    a->places = tn_add(b, tn_clamp(b, first, 0, INFINITY), tn_narrow(b, positions, 0, 0, a->sequence));
    return a->places;
}

static bool rotate_parts(grouped_attention *a)
{
    tn_builder *b = a->op->b;
    bool interleaved = tn_onnx_flag(a->op, "rotary_interleaved", false);
    if (!tn_onnx_flag(a->op, "do_rotary", false))
        return true;
    if (!a->in[COSINES])
        return tn_reject(b, "do_rotary needs cos_cache and sin_cache");
    tn_value *positions = a->in[POSITIONS] ? a->in[POSITIONS] : a->places;
    if (a->in[POSITIONS] && tn_may_be_equal(a->total, a->sequence)) { /* a first prompt counts on from the first */
        tn_value *first = tn_narrow(b, tn_narrow(b, positions, 0, 0, 1), 1, 0, 1);
        tn_value *counted = tn_add(b, first, tn_iota(b, positions->type.dtype, a->sequence));
        tn_value *earlier = tn_size_scalar(b, TENON_INT64, tn_size_sub(a->total, a->sequence));
        positions = tn_select(b, tn_with_scalar(b, TN_FN_EQUAL, earlier, 0), counted, positions);
    }
    tn_value *cosines = tn_gather(b, a->in[COSINES], positions, 0), *sines = tn_gather(b, a->in[SINES], positions, 0);
    for (int part = QUERY; part <= KEY; part++)
        a->parts[part] = tn_onnx_rotate(b, a->parts[part], cosines, sines, interleaved);
    return a->parts[QUERY] && a->parts[KEY];
}

/* The cache with the new keys or values in their places. What lies beyond a sequence's last position is unspecified. */
static tn_value *present(const grouped_attention *a, int part)
{
    tn_builder *b = a->op->b;
    tn_value *x = a->parts[part], *cache = a->in[part - KEY + PAST_KEY];
    if (!cache)
        return x;
    int64_t growth = tn_size_min(tn_size_max(tn_size_sub(a->total, cache->type.shape.dims[2]), 0), a->sequence);
    if (growth != 0)
        cache = tn_concat(b, (tn_value *[]){cache, tn_narrow(b, x, 2, 0, growth)}, 2, 2);
    const tn_shape rows = TN_SHAPE(a->batch, x->type.shape.dims[1], a->sequence);
    tn_value *indices[3];
    for (int axis = 0; axis < 3; axis++) {
        tn_value *along = axis == 2 ? tn_unsqueeze(b, a->places, 1)
                                    : tn_along_axis(b, tn_iota(b, TENON_INT64, rows.dims[axis]), axis, 3);
        indices[axis] = tn_broadcast(b, along, rows);
    }
    return tn_write_cache(b, cache, tn_stack(b, indices, 3, 3), x);
}

/* What is added to the scores. Padding sees what the last token does. */
static tn_value *score_offsets(const grouped_attention *a, const tn_value *scores)
{
    tn_builder *b = a->op->b;
    tn_value *own = tn_reshape(b, tn_binary(b, TN_FN_MIN, a->places, a->last), TN_SHAPE(a->batch, 1, a->sequence, 1));
    tn_value *keys = tn_iota(b, TENON_INT64, a->total), *visible = tn_binary(b, TN_FN_LESS_EQUAL, keys, own);
    int64_t window = tn_onnx_int(a->op, "local_window_size", -1);
    if (window == 0 || window < -1)
        return tn_reject(b, "local_window_size must be positive, or -1");
    if (window > 0) {
        tn_value *too_old = tn_with_scalar(b, TN_FN_SUB, own, (double)window);
        visible = tn_binary(b, TN_FN_AND, visible, tn_binary(b, TN_FN_LESS, too_old, keys));
    }
    tn_value *bias =
        a->in[BIAS] ? tn_onnx_widen(b, tn_narrow(b, a->in[BIAS], 3, 0, a->total)) : tn_scalar_like(b, scores, 0);
    return tn_select(b, visible, bias, tn_scalar_like(b, scores, -INFINITY));
}

/* A sink is one more score for each head, whose weight goes to no value. A smooth softmax has sinks of 0. */
static tn_value *weights_of(const grouped_attention *a, tn_value *scores)
{
    tn_builder *b = a->op->b;
    bool smooth = tn_onnx_int(a->op, "smooth_softmax", 0) == 1;
    if (!scores || (!smooth && !a->in[SINKS]))
        return tn_softmax(b, scores, -1, false);
    tn_shape column = scores->type.shape;
    column.dims[3] = 1;
    tn_value *sinks =
        a->in[SINKS] ? tn_along_axis(b, tn_onnx_widen(b, a->in[SINKS]), 1, 4) : tn_scalar_like(b, scores, 0);
    tn_value *all = tn_concat(b, (tn_value *[]){scores, tn_broadcast(b, sinks, column)}, 2, 3);
    return tn_narrow(b, tn_softmax(b, all, -1, false), 3, 0, a->total);
}

static tn_value *attend(const grouped_attention *a)
{
    tn_builder *b = a->op->b;
    const int64_t *dims = a->parts[QUERY]->type.shape.dims;
    tn_value *seen[VALUE + 1];
    for (int part = KEY; part <= VALUE; part++) {
        tn_value *cache = present(a, part);
        tn_onnx_set_output(a->op, part, cache);
        seen[part] = tn_onnx_share_heads(b, tn_onnx_widen(b, tn_narrow(b, cache, 2, 0, a->total)), dims[1]);
    }
    float scale = tn_onnx_float(a->op, "scale", 0), cap = tn_onnx_float(a->op, "softcap", 0);
    tn_value *scores = tn_matmul(b, tn_onnx_widen(b, a->parts[QUERY]), tn_move_axis(b, seen[KEY], 3, 2), NULL);
    scores = tn_with_scalar(b, TN_FN_MUL, scores, scale != 0 ? scale : 1 / sqrt((double)dims[3]));
    scores = tn_onnx_soft_cap(b, scores, cap);
    if (!scores)
        return NULL;
    tn_value *y = tn_matmul(b, weights_of(a, tn_add(b, scores, score_offsets(a, scores))), seen[VALUE], NULL);
    return tn_onnx_from_heads(b, tn_cast(b, y, a->in[QUERY]->type.dtype));
}

tn_value *tn_onnx_group_query_attention(tn_onnx_op *op)
{
    grouped_attention a = {.op = op};
    for (int i = 0; i < FIRST_REFUSED && i < op->input_count; i++)
        a.in[i] = op->inputs[i];
    bool ready = accepts_settings(op) && inputs_fit(&a) && split_parts(&a) && place_tokens(&a) && rotate_parts(&a);
    return ready ? attend(&a) : NULL;
}
