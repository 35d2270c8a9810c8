/* Merges a chain of arithmetic with constants into one multiplication followed by one addition. To get there,
 * subtractions become additions, divisions become multiplications, and (x + a) * b becomes x * b + a * b. */
#include "compiler/transform/passes/rules.h"

/* Two factors in this range have a normal product. */
#define MIN_FACTOR 0x1p-60
#define MAX_FACTOR 0x1p60

/* (x - 1e6) * 0.3 is exact to the last digit near 1e6, and x * 0.3 - 3e5 is not. So large shifts stay where they are.
 */
#define MAX_SHIFT 256
#define MAX_SCALED_SHIFT 32

static bool is_factor(const tn_value *constant)
{
    return tn_element_count(&constant->type) <= TN_SMALL_CONSTANT &&
           tn_magnitudes_within(constant, MIN_FACTOR, MAX_FACTOR);
}

/* NULL if the result would be larger than both constants. */
static tn_value *combine(tn_builder *b, tn_function function, tn_value *first, tn_value *second)
{
    tn_type type = first->type;
    tn_broadcast_shapes(&first->type.shape, &second->type.shape, &type.shape);
    int64_t count = tn_element_count(&type);
    bool grows = count > tn_element_count(&first->type) && count > tn_element_count(&second->type);
    return grows || count > TN_SMALL_CONSTANT ? NULL : tn_binary(b, function, first, second);
}

/* These give NULL if the producer offers nothing to merge with. */

static tn_value *merge_products(tn_builder *b, const tn_node *producer, tn_value *factor)
{
    tn_value *x, *earlier;
    if (!tn_match_constant(producer, TN_FN_MUL, &x, &earlier) || !is_factor(earlier))
        return NULL;
    return tn_mul(b, x, combine(b, TN_FN_MUL, earlier, factor));
}

static tn_value *merge_sums(tn_builder *b, tn_value *x, tn_value *shift)
{
    tn_value *earlier;
    if (!tn_match_constant(tn_private_producer(x), TN_FN_ADD, &x, &earlier))
        return NULL;
    tn_value *sum = combine(b, TN_FN_ADD, earlier, shift);
    return sum && tn_magnitudes_within(earlier, 0, MAX_SHIFT) ? tn_add(b, x, sum) : NULL;
}

static tn_value *distribute(tn_builder *b, tn_value *x, tn_value *factor)
{
    tn_value *earlier;
    if (!tn_match_constant(tn_private_producer(x), TN_FN_ADD, &x, &earlier))
        return NULL;
    tn_value *shift = combine(b, TN_FN_MUL, earlier, factor);
    if (!shift || !tn_magnitudes_within(earlier, 0, MAX_SHIFT) || !tn_magnitudes_within(shift, 0, MAX_SCALED_SHIFT))
        return NULL;
    /* x->uses may still count sums that this pass has replaced. */
    tn_value *product = merge_products(b, x->producer, factor);
    return tn_add(b, product ? product : tn_mul(b, x, factor), shift);
}

static tn_value *merge(tn_builder *b, const tn_node *node)
{
    tn_value *x, *constant;
    if (tn_match_constant(node, TN_FN_ADD, &x, &constant))
        return merge_sums(b, x, constant);
    if (!tn_match_constant(node, TN_FN_MUL, &x, &constant) || !is_factor(constant))
        return NULL;
    tn_value *product = merge_products(b, tn_private_producer(x), constant);
    return product ? product : distribute(b, x, constant);
}

static tn_value *to_sum_or_product(tn_builder *b, const tn_node *node)
{
    tn_value *x, *constant;
    if (tn_match_constant(node, TN_FN_DIV, &x, &constant) && is_factor(constant))
        return tn_mul(b, x, tn_reciprocal(b, constant));
    if (tn_match_constant(node, TN_FN_SUB, &x, &constant) && tn_element_count(&constant->type) <= TN_SMALL_CONSTANT)
        return tn_add(b, x, tn_unary(b, TN_FN_NEG, constant));
    return NULL;
}

tenon_status tn_merge_scales(tn_graph *graph, tenon_error *error)
{
    TN_TRY(tn_apply_inexact_rule(graph, to_sum_or_product, error));
    return tn_apply_inexact_rule(graph, merge, error);
}
