#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/walk.h"

#include <math.h>

static int64_t rows_of(const tn_node *node, int input)
{
    const tn_shape *shape = tn_input_shape(node, input);
    return shape->dims[shape->rank - 2];
}

static int64_t columns_of(const tn_node *node, int input)
{
    const tn_shape *shape = tn_input_shape(node, input);
    return shape->dims[shape->rank - 1];
}

/* Gives the shape of the scores, or says why there is none. */
static const char *find_scores(const tn_node *node, tn_shape *scores)
{
    *scores = TN_SCALAR;
    for (int i = 0; i < TN_ATTENTION_MASK; i++) {
        tn_shape leading = *tn_input_shape(node, i);
        leading.rank -= 2;
        if (leading.rank < 0)
            return "all must be matrices";
        if (!tn_broadcast_shapes(scores, &leading, scores))
            return "the leading axes cannot be broadcast together";
    }
    if (!tn_may_be_equal(columns_of(node, TN_ATTENTION_QUERIES), rows_of(node, TN_ATTENTION_KEYS)) ||
        !tn_may_be_equal(columns_of(node, TN_ATTENTION_KEYS), rows_of(node, TN_ATTENTION_VALUES)))
        return "the inner sizes differ";
    scores->dims[scores->rank++] = rows_of(node, TN_ATTENTION_QUERIES);
    scores->dims[scores->rank++] = columns_of(node, TN_ATTENTION_KEYS);
    return NULL;
}

/* Given that find_scores has passed. A run with no depth is refused. */
static bool assume_fit(tn_inference *c, tn_shape leading)
{
    const tn_node *node = c->node;
    const int64_t depth = rows_of(node, TN_ATTENTION_KEYS);
    bool fits = tn_assume_equal(c, columns_of(node, TN_ATTENTION_QUERIES), depth) &&
                tn_assume_equal(c, rows_of(node, TN_ATTENTION_VALUES), columns_of(node, TN_ATTENTION_KEYS)) &&
                (!tn_is_open(depth) || tn_assume(c, "the depth of attention", depth, 1, TN_UNBOUNDED));
    leading.rank -= 2;
    for (int i = 0; i < TN_ATTENTION_MASK; i++) {
        tn_shape own = *tn_input_shape(node, i);
        own.rank -= 2;
        fits &= tn_assume_broadcast(c, &own, &leading);
    }
    return fits;
}

static tenon_status attention_infer(tn_inference *c)
{
    const tn_node *node = c->node;
    TN_TRY(tn_check_dtype(c, "attention", c->results[0].dtype, TN_FLOATS));
    for (int i = TN_ATTENTION_KEYS; i < TN_ATTENTION_INPUT_COUNT && node->inputs[i]; i++)
        TN_TRY(tn_check_same_dtype(c, TN_ATTENTION_QUERIES, i));
    if (!isfinite(node->attrs.attention.scale))
        return tn_invalid(c, "the scale is %g, but must be finite", node->attrs.attention.scale);
    tn_shape scores;
    const char *fault = find_scores(node, &scores);
    if (!fault && !assume_fit(c, scores))
        fault = "their open sizes never agree";
    if (fault)
        return tn_invalid(c, "queries %s, keys %s and values %s do not fit: %s",
                          tn_shape_text(tn_input_shape(node, TN_ATTENTION_QUERIES)).text,
                          tn_shape_text(tn_input_shape(node, TN_ATTENTION_KEYS)).text,
                          tn_shape_text(tn_input_shape(node, TN_ATTENTION_VALUES)).text, fault);
    const tn_value *mask = node->inputs[TN_ATTENTION_MASK];
    if (mask && !tn_assume_broadcast(c, &mask->type.shape, &scores))
        return tn_invalid(c, "the mask %s cannot be broadcast to the scores %s", tn_shape_text(&mask->type.shape).text,
                          tn_shape_text(&scores).text);
    c->results[0].shape = scores;
    c->results[0].shape.dims[scores.rank - 1] = columns_of(node, TN_ATTENTION_VALUES);
    return TENON_OK;
}

/* One query's softmax. `in` has its row of the queries and of the mask, and the first columns of the other two. */
static void weigh_keys(const tn_evaluation *e, const tn_vector *in, double *weights)
{
    const tn_node *node = e->node;
    tenon_dtype dtype = tn_input_type(node, 0)->dtype;
    int64_t keys = columns_of(node, TN_ATTENTION_KEYS), depth = rows_of(node, TN_ATTENTION_KEYS);
    tn_vector key = in[TN_ATTENTION_KEYS], mask = in[TN_ATTENTION_MASK];
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < keys; i++, key.start++) {
        weights[i] = tn_dot(dtype, in[TN_ATTENTION_QUERIES], key, depth) * node->attrs.attention.scale;
        if (node->inputs[TN_ATTENTION_MASK])
            weights[i] += tn_load_real(dtype, mask.data, mask.start + i * mask.step);
        largest = fmax(largest, weights[i]);
    }
    for (int64_t i = 0; i < keys; i++) {
        weights[i] = exp(weights[i] - largest);
        sum += weights[i];
    }
    for (int64_t i = 0; i < keys; i++)
        weights[i] = isnan(sum) && node->attrs.attention.zero_nan_weights ? 0 : weights[i] / sum;
}

static void mix_values(const tn_evaluation *e, tn_vector values, const double *weights, int64_t query)
{
    tenon_dtype dtype = tn_input_type(e->node, 0)->dtype;
    int64_t keys = rows_of(e->node, TN_ATTENTION_VALUES), width = columns_of(e->node, TN_ATTENTION_VALUES);
    for (int64_t column = 0; column < width; column++) {
        double sum = 0;
        for (int64_t i = 0; i < keys; i++)
            sum += weights[i] * tn_load_real(dtype, values.data, values.start + i * values.step + column);
        tn_store_real(dtype, e->results[0], query * width + column, sum);
    }
}

static tenon_status attention_evaluate(const tn_evaluation *e)
{
    const tn_node *node = e->node;
    double *weights = TN_NEW(e->scratch, double, columns_of(node, TN_ATTENTION_KEYS));
    if (!weights)
        return tn_out_of_memory(e->error);
    tn_shape queries = *tn_result_shape(node);
    int last = queries.rank - 1;
    queries.dims[last] = 1;
    tn_strides strides[TN_ATTENTION_INPUT_COUNT] = {0};
    tn_vector in[TN_ATTENTION_INPUT_COUNT] = {0};
    for (int k = 0; k < TN_ATTENTION_INPUT_COUNT && node->inputs[k]; k++) {
        strides[k] = tn_dense_strides(tn_input_shape(node, k), queries.rank);
        bool by_query = k == TN_ATTENTION_QUERIES || k == TN_ATTENTION_MASK;
        in[k] = (tn_vector){e->inputs[k], 0, strides[k].along[by_query ? last : last - 1]};
        if (!by_query)
            strides[k].along[last - 1] = 0;
    }
    int64_t query = 0;
    for (tn_walk w = tn_walk_start(&queries, strides, TN_ATTENTION_INPUT_COUNT); !w.done; tn_walk_next(&w)) {
        for (int64_t i = 0; i < w.length; i++) {
            TN_TRY(tn_check_cancelled(e->limits, e->error));
            for (int k = 0; k < TN_ATTENTION_INPUT_COUNT; k++)
                in[k].start = w.offsets[k] + i * w.steps[k];
            weigh_keys(e, in, weights);
            mix_values(e, in[TN_ATTENTION_VALUES], weights, query++);
        }
    }
    return TENON_OK;
}

static void attention_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " scale=%.9g%s", node->attrs.attention.scale,
                     node->attrs.attention.zero_nan_weights ? " zero_nan_weights" : "");
}

static uint64_t attention_work(const tn_node *node, const tn_type *result)
{
    uint64_t queries = (uint64_t)tn_shape_product(&result->shape, 0, result->shape.rank - 1);
    uint64_t per_key = (uint64_t)(rows_of(node, TN_ATTENTION_KEYS) + columns_of(node, TN_ATTENTION_VALUES));
    return queries * (uint64_t)columns_of(node, TN_ATTENTION_KEYS) * per_key;
}

const tn_op_definition tn_attention_op = {
    .name = "attention",
    .required_inputs = TN_ATTENTION_MASK,
    .optional_inputs = 1,
    .infer = attention_infer,
    .evaluate = attention_evaluate,
    .describe = attention_describe,
    .work = attention_work,
    .multiplies = true,
    .inexact = true,
    .onnx_types = TN_ONNX_REALS,
};
