/* Elementwise functions on any type: by a typed kernel if there is one, and otherwise through tn_widened. */
#include "runtime/steps/blocks.h"
#include "runtime/steps/scalar.h"

#define MAPPED_SCALARS 128

typedef struct scalar_map_plan {
    uint16_t inputs, family;
    uint8_t bytes[TN_BLOCK_OPERANDS]; /* of each operand's elements; all 0 without a typed kernel */
} scalar_map_plan;

static uint32_t operand_dtype(const tn_scalar_map_step *s, size_t operand)
{
    if (!operand)
        return s->result_dtype;
    return operand == 1 && s->call.function == TN_FN_SELECT ? TENON_BOOL : s->input_dtype;
}

#define MATCH_TYPED_MAP(name, from, to, value)                                                                         \
    {TN_FN_##name, TENON_##from, TENON_##to, TN_KERNEL_##name##_##from##_##to},

static uint32_t typed_map_of(const tn_scalar_map_step *s)
{
    static const struct {
        uint16_t function, from, to, kernel;
    } maps[] = {TN_TYPED_MAPS(MATCH_TYPED_MAP)};
    for (size_t i = 0; i < sizeof maps / sizeof *maps; i++)
        if (maps[i].function == s->call.function && maps[i].from == s->input_dtype && maps[i].to == s->result_dtype)
            return maps[i].kernel;
    return TN_NO_KERNEL;
}

static void check_scalar_map(const void *record, tn_checker *c)
{
    const tn_scalar_map_step *s = record;
    size_t inputs = (size_t)tn_operand_count(s->call.function);
    if (!tn_require(c, inputs, "its function is unknown") || !tn_check_extent(c, &s->extent))
        return;
    for (size_t i = 0; i <= inputs; i++)
        tn_check_operand(c, &s->extent, &s->operands[i], i ? TN_READ : TN_WRITE, tenon_dtype_size(operand_dtype(s, i)));
    /* A typed kernel uses none, but stored bundles give it some. */
    c->found.scratch_bytes = inputs * MAPPED_SCALARS * sizeof(tn_widened);
    c->found.plan_bytes = sizeof(scalar_map_plan);
    uint32_t typed = typed_map_of(s);
    tn_set_block_work(c, &s->extent, typed ? TN_COST_MOVE : TN_COST_SCALAR);
    if (typed) {
        tn_use_kernel(c, typed);
        c->found.name = "typed_map";
        return;
    }
    if (s->call.function != TN_FN_IDENTITY && s->call.function != TN_FN_SELECT)
        tn_use_scalar_function(c, s->call.function, s->input_dtype);
}

static void prepare_scalar_map(const void *record, tn_preparation *p)
{
    const tn_scalar_map_step *s = record;
    scalar_map_plan *plan = p->plan;
    plan->inputs = (uint16_t)tn_operand_count(s->call.function);
    plan->family = tn_family_of(s->input_dtype);
    for (size_t i = 0; typed_map_of(s) && i <= plan->inputs; i++)
        plan->bytes[i] = (uint8_t)tenon_dtype_size(operand_dtype(s, i));
}

static const char *run_typed_map(const tn_scalar_map_step *s, const tn_task *task)
{
    const scalar_map_plan *plan = task->plan;
    tn_blocks w;
    tn_blocks_start(&w, task, &s->extent, s->operands, plan->inputs + 1U, TN_MAX_ELEMENTS);
    while (tn_blocks_next(&w)) {
        tn_typed_plane plane = {w.rows, w.columns, {NULL}, w.row_stride, w.column_stride};
        for (size_t i = 0; i <= plan->inputs; i++)
            plane.first[i] = (uint8_t *)tn_at(task, s->operands[i].first) + w.at[i] * plan->bytes[i];
        if (!task->kernels->typed_map(&plane))
            return TN_DIVIDED_BY_ZERO;
    }
    return NULL;
}

/* Leaves the results where the first input was. */
static const char *compute_block(const tn_scalar_map_step *s, const tn_task *task, size_t count,
                                 tn_widened (*inputs)[MAPPED_SCALARS])
{
    if (s->call.function == TN_FN_IDENTITY) {
        tn_convert_scalars(s->input_dtype, s->result_dtype, count, inputs[0]);
        return NULL;
    }
    if (s->call.function == TN_FN_SELECT) {
        for (size_t i = 0; i < count; i++)
            inputs[0][i] = inputs[inputs[0][i].bits ? 1 : 2][i];
        return NULL;
    }
    const scalar_map_plan *plan = task->plan;
    return task->kernels->scalars(&s->call, (tn_family)plan->family, count, inputs[0], inputs[plan->inputs - 1]);
}

static const char *run_scalar_map(const void *record, const tn_task *task)
{
    const tn_scalar_map_step *s = record;
    const scalar_map_plan *plan = task->plan;
    if (plan->bytes[0])
        return run_typed_map(s, task);
    tn_widened(*inputs)[MAPPED_SCALARS] = task->scratch;
    size_t operands = plan->inputs + 1U;
    tn_blocks w;
    tn_blocks_start(&w, task, &s->extent, s->operands, operands, MAPPED_SCALARS);
    while (tn_blocks_next(&w)) {
        for (size_t i = 1; i < operands; i++)
            for (size_t row = 0; row < w.rows; row++)
                tn_load_scalars(operand_dtype(s, i), tn_at(task, s->operands[i].first),
                                w.at[i] + (ptrdiff_t)row * w.row_stride[i], w.column_stride[i], w.columns,
                                inputs[i - 1] + row * w.columns);
        const char *fault = compute_block(s, task, w.rows * w.columns, inputs);
        if (fault)
            return fault;
        for (size_t row = 0; row < w.rows; row++)
            tn_store_scalars(s->result_dtype, tn_at(task, s->operands[0].first),
                             w.at[0] + (ptrdiff_t)row * w.row_stride[0], w.column_stride[0], w.columns,
                             inputs[0] + row * w.columns);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(scalar_map, prepare_scalar_map);
