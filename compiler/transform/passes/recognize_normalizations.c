/* Layer normalisation, RMS normalisation and softmax, where an exporter wrote out their formulas.
 *
 * A statistic has one element for each slice that is reduced. Exporters reshape statistics freely, which keeps their
 * order, so a shape matters only where one is broadcast against the data again. */
#include "compiler/transform/passes/rules.h"

#include <math.h>

#define DEVIATION_USES 3 /* twice in the square, and once above the line */
#define MAX_RESHAPES 4
#define TOLERANCE 1e-6 /* a few roundings of a float32 constant */

/* ---- Statistics ---- */

static const tn_node *behind_reshapes(const tn_value *value)
{
    for (int i = 0; i < MAX_RESHAPES && tn_producer(value, TN_OP_RESHAPE); i++)
        value = value->producer->inputs[0];
    return value->producer && tn_is_plain(value->producer) ? value->producer : NULL;
}

static const tn_node *reduction(const tn_value *value, tn_reduce_kind kind)
{
    const tn_node *node = behind_reshapes(value);
    return node && node->op == TN_OP_REDUCE && node->attrs.reduce.kind == kind ? node : NULL;
}

static int64_t reduced_count(const tn_node *reduce)
{
    return tn_axes_product(&reduce->inputs[0]->type.shape, reduce->attrs.reduce.axes);
}

/* The reduction of a mean, which may be written as a sum over its count. */
static const tn_node *mean_of(const tn_value *value)
{
    const tn_node *node = behind_reshapes(value);
    int64_t count;
    if (tn_is_function(node, TN_FN_DIV) && tn_is_open_scalar(node->inputs[1], &count)) {
        const tn_node *sum = reduction(node->inputs[0], TN_REDUCE_SUM);
        return sum && reduced_count(sum) == count ? sum : NULL;
    }
    tn_value *total;
    double factor;
    if (tn_match_scalar(node, TN_FN_DIV, &total, &factor))
        factor = 1 / factor;
    else if (!tn_match_scalar(node, TN_FN_MUL, &total, &factor))
        return reduction(value, TN_REDUCE_MEAN);
    const tn_node *sum = reduction(total, TN_REDUCE_SUM);
    if (!sum || tn_is_open(reduced_count(sum)))
        return NULL;
    return fabs(factor * (double)reduced_count(sum) - 1) <= TOLERANCE ? sum : NULL;
}

/* Whether broadcasting `statistic` takes each element back to the slice that it was reduced from. */
static bool lines_up(const tn_value *statistic, const tn_node *reduce)
{
    const tn_shape *shape = &statistic->type.shape, *kept = &reduce->outputs[0]->type.shape;
    tn_shape both;
    return tn_element_count(&statistic->type) == tn_element_count(&reduce->outputs[0]->type) &&
           tn_broadcast_shapes(shape, kept, &both) && tn_same_shape(&both, kept);
}

/* The x of x * x; otherwise NULL. */
static const tn_value *squared(const tn_value *value)
{
    const tn_node *node = tn_function_producer(value, TN_FN_MUL);
    return node && node->inputs[0] == node->inputs[1] ? node->inputs[0] : NULL;
}

static bool reduces(const tn_node *reduce, const tn_value *x, uint32_t axes)
{
    return reduce && reduce->inputs[0] == x && reduce->attrs.reduce.axes == axes;
}

/* ---- Layer and RMS normalisation: d / sqrt(variance + epsilon) ---- */

/* The x of a deviation that is x - mean(x); otherwise NULL. */
static tn_value *uncentered(const tn_value *deviation, uint32_t axes)
{
    const tn_node *difference = tn_function_producer(deviation, TN_FN_SUB);
    const tn_node *mean = difference ? mean_of(difference->inputs[1]) : NULL;
    return mean && reduces(mean, difference->inputs[0], axes) && lines_up(difference->inputs[1], mean) ? mean->inputs[0]
                                                                                                       : NULL;
}

/* For a variance that is mean(x * x) - mean(x) * mean(x), perhaps kept from going negative: the first reduction.
 * That form cancels digits, so taking the mean out first is the more accurate. */
static const tn_node *second_moment(const tn_value *variance)
{
    const tn_node *node = behind_reshapes(variance);
    if (tn_is_function(node, TN_FN_CLAMP) && node->attrs.elementwise.alpha == 0 &&
        node->attrs.elementwise.beta == INFINITY)
        node = behind_reshapes(node->inputs[0]);
    if (!tn_is_function(node, TN_FN_SUB))
        return NULL;
    const tn_node *moment = mean_of(node->inputs[0]), *square = behind_reshapes(node->inputs[1]);
    const tn_value *mean = square ? squared(square->outputs[0]) : NULL;
    return moment && mean && reduces(mean_of(mean), squared(moment->inputs[0]), moment->attrs.reduce.axes) ? moment
                                                                                                           : NULL;
}

/* `divisor` is what is broadcast against the deviation, and `radicand` what it is a root of. */
static tn_value *normalization(tn_builder *b, tn_value *deviation, const tn_value *divisor, const tn_value *radicand)
{
    tn_value *variance;
    double epsilon;
    if (!tn_match_scalar(behind_reshapes(radicand), TN_FN_ADD, &variance, &epsilon) || epsilon < 0 ||
        !isfinite(epsilon))
        return NULL;
    const tn_node *direct = mean_of(variance), *mean = direct ? direct : second_moment(variance);
    if (!mean || !lines_up(divisor, mean))
        return NULL;
    uint32_t axes = mean->attrs.reduce.axes;
    tn_value *x = uncentered(deviation, axes);
    const tn_value *base = squared(mean->inputs[0]);
    if (!base || base != (direct ? deviation : x))
        return NULL;
    bool center = x && (!direct || deviation->uses <= DEVIATION_USES);
    return tn_normalize_axes(b, center ? x : deviation, axes, center, (float)epsilon);
}

/* The v of sqrt(v); otherwise NULL. */
static const tn_value *under_root(const tn_value *value)
{
    const tn_node *node = behind_reshapes(value);
    return tn_is_function(node, TN_FN_SQRT) ? node->inputs[0] : NULL;
}

/* The v of 1 / sqrt(v), sqrt(1 / v) or pow(v, -0.5); otherwise NULL. */
static const tn_value *under_inverse_root(const tn_value *value)
{
    const tn_value *inside = under_root(value);
    const tn_node *node = behind_reshapes(inside ? inside : value);
    tn_value *base;
    double number;
    if (!inside && tn_match_scalar(node, TN_FN_POW, &base, &number))
        return number == -0.5 ? base : NULL;
    if (!tn_is_function(node, TN_FN_DIV) || !tn_is_scalar(node->inputs[0], &number) || number != 1)
        return NULL;
    return inside ? node->inputs[1] : under_root(node->inputs[1]);
}

/* Takes a constant factor off *value, and returns it; NULL if there is none. */
static tn_value *take_gain(tn_value **value)
{
    const tn_node *node = tn_private_producer(*value);
    for (int side = 0; side < 2 && tn_is_function(node, TN_FN_MUL); side++) {
        if (node->inputs[side]->data) {
            *value = node->inputs[1 - side];
            return node->inputs[side];
        }
    }
    return NULL;
}

/* The learnt gain may have been applied to either operand first. */
static tn_value *scaled_normalization(tn_builder *b, tn_value *deviation, tn_value *factor, bool divides)
{
    tn_value *gain = divides ? NULL : take_gain(&factor);
    const tn_value *radicand = divides ? under_root(factor) : under_inverse_root(factor);
    if (!radicand || factor->uses > 1)
        return NULL;
    if (!gain)
        gain = take_gain(&deviation);
    tn_value *result = normalization(b, deviation, factor, radicand);
    return gain ? tn_mul(b, result, gain) : result;
}

/* ---- Softmax: e / sum(e), where e is exp(x - max(x)) ---- */

static tn_value *softmax(tn_builder *b, const tn_value *powers, const tn_value *total)
{
    const tn_node *power = tn_function_producer(powers, TN_FN_EXP), *sum = reduction(total, TN_REDUCE_SUM);
    const tn_node *shifted = power ? tn_function_producer(power->inputs[0], TN_FN_SUB) : NULL;
    if (!shifted || !sum || sum->inputs[0] != powers || !lines_up(total, sum))
        return NULL;
    tn_value *x = shifted->inputs[0];
    const tn_node *largest = reduction(shifted->inputs[1], TN_REDUCE_MAX);
    for (int axis = 0; axis < x->type.shape.rank; axis++)
        if (sum->attrs.reduce.axes == 1U << axis && reduces(largest, x, 1U << axis) &&
            lines_up(shifted->inputs[1], largest))
            return tn_softmax(b, x, axis, false);
    return NULL;
}

static tn_value *recognize(tn_builder *b, const tn_node *node)
{
    tn_value *found = NULL;
    if (tn_is_function(node, TN_FN_DIV)) {
        found = softmax(b, node->inputs[0], node->inputs[1]);
        return found ? found : scaled_normalization(b, node->inputs[0], node->inputs[1], true);
    }
    for (int side = 0; side < 2 && !found && tn_is_function(node, TN_FN_MUL); side++)
        found = scaled_normalization(b, node->inputs[side], node->inputs[1 - side], false);
    return found;
}

tenon_status tn_recognize_normalizations(tn_graph *graph, tenon_error *error)
{
    return tn_apply_formula_rule(graph, recognize, error);
}
