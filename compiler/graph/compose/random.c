#include "compiler/graph/compose.h"

int32_t tn_short_seed(uint64_t bits)
{
    return (int32_t)((bits ^ bits >> 24 ^ bits >> 48) % TN_SEED_COUNT);
}

tn_value *tn_random(tn_builder *b, tn_shape shape, bool normal, int32_t seed)
{
    uint64_t number = (uint64_t)(seed - TN_NO_SEED) << 32 | b->random_count++;
    tn_value *stream = tn_constant(b, TENON_UINT64, TN_SCALAR, &number), *y;
    tn_add_node(b, TN_OP_RANDOM, &(tn_attrs){.random = {shape, normal, seed}}, &stream, 1, &y);
    return y;
}

/* A draw's class is the number of running totals that it reaches. It stays below the last, even after rounding. */
tn_value *tn_multinomial(tn_builder *b, tn_value *logits, int64_t draws, tenon_dtype dtype, int32_t seed)
{
    if (!logits)
        return NULL;
    if (logits->type.shape.rank != 2)
        return tn_reject(b, "the logits must be [batch, classes], not %s", tn_shape_text(&logits->type.shape).text);
    if (dtype != TENON_INT32 && dtype != TENON_INT64)
        return tn_reject(b, "the result must be int32 or int64, not %s", tenon_dtype_name(dtype));
    tn_value *chances = tn_softmax(b, tn_cast(b, logits, TENON_FLOAT32), 1, false);
    tn_value *totals = tn_unsqueeze(b, tn_cumsum(b, chances, 1, false, false), 1);
    tn_value *drawn = tn_mul(b, tn_random(b, TN_SHAPE(logits->type.shape.dims[0], draws, 1), false, seed),
                             tn_reduce(b, TN_REDUCE_MAX, totals, 1U << 2, true));
    tn_value *reached = tn_cast(b, tn_binary(b, TN_FN_LESS_EQUAL, totals, drawn), TENON_INT32);
    return tn_cast(b, tn_reduce(b, TN_REDUCE_SUM, reached, 1U << 2, false), dtype);
}
