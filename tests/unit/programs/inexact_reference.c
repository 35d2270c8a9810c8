/* Changes one bit of each integer convolution's reference. The linker diverts the calls, so the product has no hook. */
#include "compiler/graph/evaluate.h"

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
__typeof__(tn_evaluate_node) __real_tn_evaluate_node, __wrap_tn_evaluate_node;

tenon_status __wrap_tn_evaluate_node(const tn_node *node, const void *const *inputs, void *const *results,
                                     const tenon_limits *limits, tenon_error *error)
{
    TN_TRY(__real_tn_evaluate_node(node, inputs, results, limits, error));
    if (node->op == TN_OP_INT_CONV)
        *(uint8_t *)results[0] ^= 1;
    return TENON_OK;
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
