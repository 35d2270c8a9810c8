/* Operators that draw random numbers. */
#include "compiler/import/tflite/operators.h"

static int32_t seed_of(const tn_tflite_op *op)
{
    enum {
        SEED,
        SECOND_SEED
    };
    uint64_t first = tn_flat_long(op->options, SEED), second = tn_flat_long(op->options, SECOND_SEED);
    return first || second ? tn_short_seed(first * UINT32_MAX + second) : TN_NO_SEED;
}

/* The variant says whether the numbers are normal. */
tn_value *tn_tflite_random(tn_tflite_op *op)
{
    tn_shape shape;
    return tn_read_shape(op->b, op->in[0], "the shape", &shape) ? tn_random(op->b, shape, op->variant, seed_of(op))
                                                                : NULL;
}

tn_value *tn_tflite_multinomial(tn_tflite_op *op)
{
    int64_t draws;
    tenon_dtype dtype;
    if (!tn_read_size(op->b, op->in[1], "the number of samples", &draws) || !tn_tflite_output_dtype(op, 0, &dtype))
        return NULL;
    return tn_multinomial(op->b, op->in[0], draws, dtype, seed_of(op));
}
