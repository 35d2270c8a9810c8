/* The losses that classifiers are trained with. */
#include "compiler/import/onnx/operators.h"

/* Inputs 1 and 2 are the labels and the classes' weights. */
static tn_value *likelihood_loss(tn_onnx_op *op, tn_value *log_probabilities)
{
    enum {
        MEAN,
        SUM,
        NONE
    };
    static const tn_onnx_option reductions[] = {{"mean", MEAN}, {"sum", SUM}, {"none", NONE}, {0}};
    tn_builder *b = op->b;
    tn_value *labels = tn_cast(b, op->inputs[1], TENON_INT64), *zero = tn_scalar_like(b, op->inputs[0], 0);
    tn_value *ignored = tn_broadcast(b, tn_scalar(b, TENON_BOOL, 0), op->inputs[1]->type.shape);
    if (tn_onnx_has(op, "ignore_index")) {
        ignored = tn_with_scalar(b, TN_FN_EQUAL, labels, (double)tn_onnx_int(op, "ignore_index", 0));
        labels = tn_select(b, ignored, tn_scalar(b, TENON_INT64, 0), labels);
    }
    tn_value *weights = op->inputs[2] ? tn_gather(b, op->inputs[2], labels, 0) : tn_scalar_like(b, zero, 1);
    tn_value *picked = tn_squeeze(b, tn_gather_elements(b, log_probabilities, tn_unsqueeze(b, labels, 1), 1), 1);
    tn_value *losses = tn_select(b, ignored, zero, tn_mul(b, tn_unary(b, TN_FN_NEG, picked), weights));
    int reduction = tn_onnx_choice(op, "reduction", reductions);
    if (reduction == NONE)
        return losses;
    uint32_t all = tn_onnx_axes_from(0, op->inputs[1]->type.shape.rank);
    tn_value *total = tn_reduce(b, TN_REDUCE_SUM, losses, all, false);
    if (reduction == SUM)
        return total;
    return tn_div(b, total, tn_reduce(b, TN_REDUCE_SUM, tn_select(b, ignored, zero, weights), all, false));
}

tn_value *tn_onnx_likelihood_loss(tn_onnx_op *op)
{
    return likelihood_loss(op, op->inputs[0]);
}

tn_value *tn_onnx_cross_entropy_loss(tn_onnx_op *op)
{
    tn_value *log_probabilities = tn_softmax(op->b, op->inputs[0], 1, true);
    tn_onnx_set_output(op, 1, log_probabilities);
    return likelihood_loss(op, log_probabilities);
}
