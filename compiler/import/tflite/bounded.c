/* WHERE, whose result has a size that depends on the data. */
#include "compiler/graph/compose.h"
#include "compiler/import/tflite/operators.h"

tn_value *tn_tflite_where(tn_tflite_op *op)
{
    return tn_nonzero(op->b, op->in[0]);
}
