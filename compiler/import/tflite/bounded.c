/* WHERE, whose result has a size that depends on the data, and the operators that may read such a result. */
#include "compiler/graph/bounded.h"
#include "compiler/import/tflite/operators.h"

tn_value *tn_tflite_where(tn_tflite_op *op)
{
    return tn_nonzero(op->b, op->in[0]);
}

/* These may be given a padded tensor, since they never mistake its capacity for its size. */
static tn_tflite_handler *const readers[] = {
    tn_tflite_where,          tn_tflite_non_max_suppression,
    tn_tflite_shape,          tn_tflite_unary,
    tn_tflite_binary,         tn_tflite_fused_binary,
    tn_tflite_swapped_binary, tn_tflite_not_equal,
    tn_tflite_floor_div,      tn_tflite_relu,
    tn_tflite_select,         tn_tflite_select_v2,
    tn_tflite_cast,           tn_tflite_identity,
    tn_tflite_expand_dims,    tn_tflite_transpose,
    tn_tflite_concatenation,  tn_tflite_pack,
    tn_tflite_unpack,         tn_tflite_split,
    tn_tflite_strided_slice,  tn_tflite_gather_nd,
    tn_tflite_reduce,         tn_tflite_arg_reduce,
    tn_tflite_softmax,
};

static bool can_read_bounded(const tn_tflite_op *op, tn_tflite_handler *handler)
{
    enum {
        SQUEEZED_AXES = 0,
        GATHER_BATCH_DIMS = 1
    };
    if (handler == tn_tflite_squeeze) /* without axes, the rank would depend on whether the count is 1 */
        return tn_flat_array(op->options, SQUEEZED_AXES, sizeof(int32_t)).count > 0;
    if (handler == tn_tflite_gather)
        return tn_flat_int(op->options, GATHER_BATCH_DIMS) == 0;
    return TN_IS_AMONG(handler, readers);
}

tn_value *tn_tflite_apply_to_sizes(tn_tflite_op *op, tn_tflite_handler *handler)
{
    tn_allow_bounded(op->b);
    if (!tn_any_bounded(op->in, op->count) || can_read_bounded(op, handler))
        return tn_tflite_apply(op, handler);
    if (handler == tn_tflite_reshape && op->in[0]->bound && tn_tflite_optional(op, 1) && !op->imaginary_in)
        return tn_bounded_reshape(op->b, op->in[0], op->in[1], false);
    return tn_refuse_bounded(op->b, op->in, op->count);
}
