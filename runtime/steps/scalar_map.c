#include "runtime/steps/blocks.h"
#include "runtime/steps/classes.h"
#include "runtime/steps/scalar.h"

#define BLOCK_ELEMENTS 128

static uint32_t operand_dtype(const tn_scalar_map_step *s, size_t operand)
{
    if (!operand)
        return s->result_dtype;
    return operand == 1 && s->call.function == TN_F_SELECT ? TENON_BOOL : s->input_dtype;
}

static void check_scalar_map(const void *record, tn_checker *c)
{
    const tn_scalar_map_step *s = record;
    size_t inputs = (size_t)tn_operand_count(s->call.function);
    if (!tn_require(c, inputs, "its function is unknown") || !tn_check_extent(c, &s->extent))
        return;
    for (size_t i = 0; i <= inputs; i++)
        tn_check_operand(c, &s->extent, &s->operands[i], i ? TN_READ : TN_WRITE, tenon_dtype_size(operand_dtype(s, i)));
    c->scratch_bytes = inputs * BLOCK_ELEMENTS * sizeof(tn_scalar);
    c->cost = tn_times(tn_extent_count(&s->extent), TN_COST_SCALAR);
}

/* Leaves the results where the first input was. */
static const char *compute_block(const tn_scalar_map_step *s, size_t count, tn_scalar (*inputs)[BLOCK_ELEMENTS])
{
    if (s->call.function == TN_F_IDENTITY) {
        tn_convert_scalars(s->input_dtype, s->result_dtype, count, inputs[0]);
        return NULL;
    }
    if (s->call.function == TN_F_SELECT) {
        for (size_t i = 0; i < count; i++)
            inputs[0][i] = inputs[inputs[0][i].bits ? 1 : 2][i];
        return NULL;
    }
    return tn_apply_scalars(&s->call, tn_family_of(s->input_dtype), count, inputs[0],
                            inputs[tn_operand_count(s->call.function) - 1]);
}

static const char *run_scalar_map(const void *record, const tn_task *task)
{
    const tn_scalar_map_step *s = record;
    tn_scalar(*inputs)[BLOCK_ELEMENTS] = task->scratch;
    size_t operands = (size_t)tn_operand_count(s->call.function) + 1;
    tn_blocks w;
    tn_blocks_start(&w, task, &s->extent, s->operands, operands, BLOCK_ELEMENTS);
    while (tn_blocks_next(&w)) {
        for (size_t i = 1; i < operands; i++)
            for (size_t row = 0; row < w.rows; row++)
                tn_load_scalars(operand_dtype(s, i), tn_at(task, s->operands[i].first),
                                w.at[i] + (ptrdiff_t)row * w.row_stride[i], w.column_stride[i], w.columns,
                                inputs[i - 1] + row * w.columns);
        const char *fault = compute_block(s, w.rows * w.columns, inputs);
        if (fault)
            return fault;
        for (size_t row = 0; row < w.rows; row++)
            tn_store_scalars(s->result_dtype, tn_at(task, s->operands[0].first),
                             w.at[0] + (ptrdiff_t)row * w.row_stride[0], w.column_stride[0], w.columns,
                             inputs[0] + row * w.columns);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(scalar_map);
