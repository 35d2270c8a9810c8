#include "compiler/import/keras/call.h"

#include <math.h>

/* Either mask may be absent. */
static tn_value *both(tn_builder *b, tn_value *first, tn_value *second)
{
    if (first && second)
        return tn_binary(b, TN_FN_AND, first, second);
    return first ? first : second;
}

static tn_value *query_positions(tn_builder *b, int64_t queries)
{
    return tn_reshape(b, tn_iota(b, TENON_INT32, queries), TN_SHAPE(1, queries, 1));
}

/* [1, queries, keys]: a query sees no later key. */
static tn_value *causal_mask(tn_builder *b, int64_t queries, int64_t keys)
{
    return tn_binary(b, TN_FN_LESS_EQUAL, tn_iota(b, TENON_INT32, keys), query_positions(b, queries));
}

/* [1, queries, keys]: a query sees the keys that are less than `width` steps away. */
static tn_value *band_mask(tn_builder *b, int64_t queries, int64_t keys, int64_t width)
{
    tn_value *distance = tn_unary(b, TN_FN_ABS, tn_sub(b, tn_iota(b, TENON_INT32, keys), query_positions(b, queries)));

    return tn_with_scalar(b, TN_FN_LESS, distance, (double)width);
}

static bool asks_for(const tn_keras_call *call, const char *argument)
{
    return json_object_get_boolean(tn_keras_argument(call, argument));
}

static tn_value *mask_argument(const tn_keras_call *call, const char *name, tn_value *absent)
{
    json_object *given = tn_keras_argument(call, name);

    return given ? tn_cast(call->b, tn_keras_value(call, given, TENON_BOOL), TENON_BOOL) : absent;
}

/* ---- MultiHeadAttention and GroupedQueryAttention ---- */

/* Whether the layer takes the masks off its inputs, so that the layers after it do not see them either. */
static bool strips_masks(const tn_keras_call *call)
{
    return call->k->version >= TN_KERAS_VERSION(3, 8) && tn_keras_is(call->layer, "MultiHeadAttention");
}

static bool uses_gate(json_object *config)
{
    return tn_json_flag(config, "use_gate", false);
}

static bool uses_gate_bias(json_object *config)
{
    return uses_gate(config) && tn_keras_uses_bias(config);
}

typedef struct heads {
    int64_t count, key_count; /* several queries may share one head of the key and the value */
    int64_t key_size, value_size;
    int rank;      /* of the query, key and value */
    uint32_t axes; /* that attention runs over */
} heads;

/* [..., in] to [..., heads, size], as one matrix product. */
static tn_value *project(const tn_keras_call *call, tn_value *x, const char *part, int64_t count, int64_t size)
{
    tn_builder *b = call->b;
    int64_t in = tn_keras_dim(x, -1);
    tn_value *kernel = tn_keras_weight(call, tn_keras_format(call->k, "%s/kernel", part), TN_SHAPE(in, count, size));
    tn_value *bias = tn_keras_weight(call, tn_keras_format(call->k, "%s/bias", part), TN_SHAPE(count, size));
    tn_shape shape = x->type.shape;

    shape.dims[shape.rank - 1] = count;
    shape.dims[shape.rank++] = size;
    x = tn_matmul(b, tn_cast(b, x, TENON_FLOAT32), tn_reshape(b, kernel, TN_SHAPE(in, -1)),
                  tn_reshape(b, bias, TN_SHAPE(-1)));
    return tn_reshape(b, x, shape);
}

static tn_value *project_shared(const tn_keras_call *call, const heads *h, tn_value *x, const char *part, int64_t size)
{
    x = project(call, x, part, h->key_count, size);
    return h->key_count == h->count ? x : tn_repeat(call->b, x, -2, h->count / h->key_count);
}

/* From [..., heads, size] to [other axes..., heads, attention axes..., size]. */
static tn_shape head_order(const heads *h)
{
    tn_shape order = {0};

    for (int i = 0; i < h->rank; i++)
        if (!(h->axes >> i & 1))
            order.dims[order.rank++] = i;
    for (int i = 0; i < h->rank; i++)
        if (h->axes >> i & 1)
            order.dims[order.rank++] = i;
    order.dims[order.rank++] = h->rank;
    return order;
}

/* Joins the attention axes of a tensor in head order into one. */
static tn_value *join_positions(tn_builder *b, const heads *h, tn_value *x)
{
    if (!x)
        return NULL;
    int first = h->rank - __builtin_popcount(h->axes);
    tn_shape shape = x->type.shape;
    shape.dims[first] = tn_shape_product(&x->type.shape, first, h->rank);
    shape.dims[first + 1] = tn_keras_dim(x, -1);
    shape.rank = first + 2;
    return tn_reshape(b, x, shape);
}

static tn_value *combined_mask(const tn_keras_call *call, const tn_keras_tensor operands[3])
{
    tn_builder *b = call->b;
    tn_value *mask = tn_unsqueeze(b, operands[0].mask, -1);
    int64_t queries = tn_keras_dim(operands[0].value, 1), keys = tn_keras_dim(operands[1].value, 1);

    mask = both(b, mask, tn_unsqueeze(b, operands[1].mask, -2));
    mask = both(b, mask, tn_unsqueeze(b, operands[2].mask, -2));
    if (asks_for(call, "use_causal_mask"))
        mask = both(b, mask, causal_mask(b, queries, keys));
    if (tn_keras_option(call, "sliding_window"))
        mask = both(b, mask, band_mask(b, queries, keys, tn_keras_size(call, "sliding_window")));
    return both(b, mask, mask_argument(call, "attention_mask", NULL));
}

/* Keras 3 has two code paths, which differ on a query that may see no key. */
static bool zeroes_masked(const tn_keras_call *call, const heads *h)
{
    bool fused = h->rank == 3 && tn_keras_real(call, "dropout", 0) == 0 && !asks_for(call, "return_attention_scores");

    return call->k->version >= TN_KERAS_SOFTMAX_ZEROES_MASKED && !fused;
}

/* Whether the mask given to the inner Softmax layer stays on the scores, where later layers heed it. */
static bool scores_keep_mask(const tn_keras_call *call)
{
    return call->k->version < TN_KERAS_3 || call->k->version >= TN_KERAS_VERSION(3, 11);
}

/* The query and the key are in head order. Gives [other axes..., heads, queries, keys]. */
static tn_value *head_shares(tn_keras_call *call, const heads *h, tn_value *query, tn_value *key, tn_value *mask)
{
    tn_builder *b = call->b;
    int count = __builtin_popcount(h->axes);
    tn_value *scores =
        tn_matmul(b, join_positions(b, h, query), tn_move_axis(b, join_positions(b, h, key), -1, -2), NULL);

    if (!scores)
        return NULL;
    tn_shape apart = query->type.shape; /* the scores as Keras has them, with the attention axes not joined */
    apart.rank = h->rank;
    for (int i = h->rank - count; i < h->rank; i++)
        apart.dims[apart.rank++] = tn_keras_dim(key, i);
    while (mask && tn_keras_rank(mask) < apart.rank)
        mask = tn_unsqueeze(b, mask, tn_keras_rank(mask) > 2 * count ? -2 * count - 1 : 0);
    tn_value *kept = scores_keep_mask(call) ? mask : NULL;
    if (mask && count > 1)
        mask = tn_reshape(b, tn_broadcast(b, mask, apart), scores->type.shape);

    tn_value *shares = tn_keras_softmax(b, scores, 1u << (tn_keras_rank(scores) - 1), mask, zeroes_masked(call, h));
    if (asks_for(call, "return_attention_scores"))
        tn_keras_add_result(call, tn_reshape(b, shares, apart), kept);
    return shares;
}

/* [..., heads, size] to [..., output_shape...]. */
static tn_value *project_out(const tn_keras_call *call, tn_value *x, int64_t query_size)
{
    tn_builder *b = call->b;
    json_object *option = tn_keras_option(call, "output_shape");
    tn_shape out = option ? tn_keras_integers(call, option, "output_shape") : TN_SHAPE(query_size);

    if (!x)
        return NULL;
    if (tn_keras_rank(x) - 2 + out.rank > TN_MAX_RANK || out.rank + 2 > TN_MAX_RANK)
        return tn_reject_over(b, TN_LIMIT_RANK, "its result has too many dimensions");
    tn_shape stored = TN_SHAPE(tn_keras_dim(x, -2), tn_keras_dim(x, -1)), flat = x->type.shape, result = flat;
    int64_t in = stored.dims[0] * stored.dims[1];
    flat.dims[--flat.rank - 1] = in;
    result.rank -= 2;
    for (int i = 0; i < out.rank; i++)
        stored.dims[stored.rank++] = result.dims[result.rank++] = out.dims[i];

    tn_value *kernel = tn_reshape(b, tn_keras_weight(call, "output/kernel", stored), TN_SHAPE(in, -1));
    tn_value *bias = tn_reshape(b, tn_keras_weight(call, "output/bias", out), TN_SHAPE(-1));
    return tn_reshape(b, tn_matmul(b, tn_reshape(b, x, flat), kernel, bias), result);
}

/* The query, the value and the key. */
static bool read_operands(const tn_keras_call *call, tn_keras_tensor operands[3])
{
    static const char *const names[] = {"query", "value", "key"};

    operands[0] = call->inputs.items[0];
    for (int i = 0; i < 3; i++) {
        json_object *given = tn_keras_argument(call, names[i]);
        if (i > 0)
            operands[i] =
                given || i == 1 ? tn_keras_resolve(call, given) : (tn_keras_tensor){.value = operands[1].value};
        if (i > 0 || !strips_masks(call))
            operands[i].mask = mask_argument(call, tn_keras_format(call->k, "%s_mask", names[i]), operands[i].mask);
        if (operands[i].mask_in_doubt && !tn_keras_require_version(call))
            return false;
        int rank = tn_keras_rank(operands[0].value);
        if (!tn_keras_expect_rank(call, operands[i].value, i ? rank : 3, i ? rank : 5))
            return false;
    }
    return true;
}

static tn_value *attend(tn_keras_call *call, tn_value *x, heads h)
{
    tn_builder *b = call->b;
    json_object *axes = tn_keras_option(call, "attention_axes");
    tn_keras_tensor operands[3];

    if (!read_operands(call, operands))
        return NULL;
    h.rank = tn_keras_rank(x);
    uint32_t inner_axes = (1u << (h.rank - 1)) - 2;
    h.axes = axes ? tn_keras_axes(call, axes, x) : inner_axes;
    if (!h.axes || (h.axes & ~inner_axes))
        return tn_refuse(b, "attention over the batch or the features is not supported");

    tn_shape order = head_order(&h), back = order;
    for (int i = 0; i < order.rank; i++)
        back.dims[order.dims[i]] = i;
    tn_value *query =
        tn_with_scalar(b, TN_FN_MUL, project(call, x, "query", h.count, h.key_size), 1 / sqrt((double)h.key_size));
    query = tn_transpose(b, query, order);
    tn_value *key = tn_transpose(b, project_shared(call, &h, operands[2].value, "key", h.key_size), order);
    tn_value *value = tn_transpose(b, project_shared(call, &h, operands[1].value, "value", h.value_size), order);
    if (!query || !key)
        return NULL;

    tn_value *shares = head_shares(call, &h, query, key, combined_mask(call, operands));
    tn_shape shape = query->type.shape;
    shape.dims[h.rank] = h.value_size;
    tn_value *mixed = tn_reshape(b, tn_matmul(b, shares, join_positions(b, &h, value), NULL), shape);
    for (int i = 0; i < 3 && strips_masks(call); i++)
        tn_keras_strip_mask(call->k, operands[i].value, true);
    mixed = tn_transpose(b, mixed, back);
    if (uses_gate(call->layer->config))
        mixed = tn_mul(b, mixed, tn_unary(b, TN_FN_SIGMOID, project(call, x, "gate", h.count, h.value_size)));
    return project_out(call, mixed, tn_keras_dim(x, -1));
}

static tn_value *multi_head_attention(tn_keras_call *call, tn_value *x)
{
    int64_t count = tn_keras_size(call, "num_heads"), size = tn_keras_size(call, "key_dim");

    return attend(call, x,
                  (heads){.count = count,
                          .key_count = count,
                          .key_size = size,
                          .value_size = tn_keras_integer(call, "value_dim", size)});
}

static tn_value *grouped_query_attention(tn_keras_call *call, tn_value *x)
{
    int64_t count = tn_keras_size(call, "num_query_heads"), groups = tn_keras_size(call, "num_key_value_heads");
    int64_t size = tn_keras_size(call, "head_dim");

    if (count % groups != 0)
        return tn_reject(call->b, "num_query_heads must be a multiple of num_key_value_heads");
    return attend(call, x, (heads){.count = count, .key_count = groups, .key_size = size, .value_size = size});
}

/* ---- Attention and AdditiveAttention ---- */

static bool uses_scale(json_object *config)
{
    return tn_json_flag(config, "use_scale", false);
}

static bool scores_by_concat(json_object *config)
{
    return tn_json_is_text(tn_json_member(config, "score_mode"), "concat");
}

static tn_value *scaled(const tn_keras_call *call, tn_value *x, const char *name, tn_shape shape)
{
    tn_value *scale = tn_keras_weight(call, name, shape);

    return scale ? tn_mul(call->b, x, scale) : x;
}

static tn_value *pair_scores(const tn_keras_call *call, tn_value *query, tn_value *key)
{
    tn_builder *b = call->b;
    bool additive = call->layer->type->variant;

    if (!additive && tn_keras_choice(call, "score_mode", "dot concat") == 0)
        return scaled(call, tn_matmul(b, query, tn_move_axis(b, key, -1, -2), NULL), "scale", TN_SCALAR);
    tn_value *sums = tn_add(b, tn_unsqueeze(b, query, -2), tn_unsqueeze(b, key, -3));
    tn_value *terms = additive ? scaled(call, tn_unary(b, TN_FN_TANH, sums), "scale", TN_SHAPE(tn_keras_dim(query, -1)))
                               : tn_unary(b, TN_FN_TANH, scaled(call, sums, "scale", TN_SCALAR));
    tn_value *scores = tn_reduce(b, TN_REDUCE_SUM, terms, 1u << tn_keras_rank(query), false);
    return scaled(call, scores, "concat_score_weight", TN_SCALAR);
}

static bool causal_replaces_mask(const tn_keras *k)
{
    return k->version == TN_KERAS_3 && k->patch < 5;
}

static tn_value *attention(tn_keras_call *call, tn_value *query)
{
    tn_builder *b = call->b;
    const tn_keras_tensor *inputs = call->inputs.items;

    if (call->inputs.count < 2 || call->inputs.count > 3)
        return tn_reject(b, "the standard layer of this name takes a query, a value and perhaps a key");
    if (!tn_keras_expect_rank(call, query, 3, TN_MAX_RANK - 1))
        return NULL;
    tn_value *scores = pair_scores(call, query, inputs[call->inputs.count - 1].value);
    if (!scores)
        return NULL;
    tn_value *mask = tn_unsqueeze(b, inputs[1].mask, -2);
    if (asks_for(call, "use_causal_mask") || tn_keras_flag(call, "causal", false))
        mask = both(b, causal_replaces_mask(call->k) ? NULL : mask,
                    causal_mask(b, tn_keras_dim(scores, -2), tn_keras_dim(scores, -1)));
    if (tn_keras_lists_drop_masks(call->k))
        call->mask = NULL;

    bool zero_masked = call->k->version >= TN_KERAS_VERSION(3, 16);
    tn_value *shares = tn_keras_softmax(b, scores, 1u << (tn_keras_rank(scores) - 1), mask, zero_masked);
    if (asks_for(call, "return_attention_scores"))
        tn_keras_add_result(call, shares, NULL);
    tn_value *mixed = tn_matmul(b, shares, inputs[1].value, NULL);
    return inputs[0].mask ? tn_zero_unless(b, tn_unsqueeze(b, inputs[0].mask, -1), mixed) : mixed;
}

static const tn_keras_weight_spec multi_head_weights[] = {
    {"query/kernel", .owner = "query_dense"},
    {"query/bias", tn_keras_uses_bias, .owner = "query_dense"},
    {"key/kernel", .owner = "key_dense"},
    {"key/bias", tn_keras_uses_bias, .owner = "key_dense"},
    {"gate/kernel", uses_gate, .owner = "gate_dense"},
    {"gate/bias", uses_gate_bias, .owner = "gate_dense"},
    {"value/kernel", .owner = "value_dense"},
    {"value/bias", tn_keras_uses_bias, .owner = "value_dense"},
    {"output/kernel", .owner = "output_dense"},
    {"output/bias", tn_keras_uses_bias, .owner = "output_dense"},
    {0},
};
static const tn_keras_weight_spec attention_weights[] = {
    {"scale", .present = uses_scale}, {"concat_score_weight", .present = scores_by_concat}, {0}};

#define HEAD_OPTIONS "dropout use_bias use_gate sliding_window"
#define HEADS                                                                                                          \
    .flags = TN_KERAS_KEEPS_MASK | TN_KERAS_USES_TRAINING, .weights = multi_head_weights,                              \
    .parameters = "query value key query_mask value_mask key_mask attention_mask return_attention_scores training "    \
                  "use_causal_mask"
#define PAIRWISE                                                                                                       \
    .flags = TN_KERAS_FLOAT | TN_KERAS_MANY_INPUTS | TN_KERAS_KEEPS_MASK | TN_KERAS_HEEDS_MASK |                       \
             TN_KERAS_MASK_VARIES | TN_KERAS_USES_TRAINING,                                                            \
    .options = "use_scale score_mode dropout causal",                                                                  \
    .parameters = "inputs mask training return_attention_scores use_causal_mask", .weights = attention_weights

const tn_keras_class tn_keras_attention_layers[] = {
    {"MultiHeadAttention", multi_head_attention, HEADS,
     .options = HEAD_OPTIONS " num_heads key_dim value_dim output_shape attention_axes query_shape key_shape "
                             "value_shape softmax_robust_masking"},
    {"GroupedQueryAttention", grouped_query_attention, HEADS,
     .options = HEAD_OPTIONS " head_dim num_query_heads num_key_value_heads"},
    {"Attention", attention, false, PAIRWISE},
    {"AdditiveAttention", attention, true, PAIRWISE},
    {0},
};
