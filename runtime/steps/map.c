#include "runtime/steps/blocks.h"
#include "runtime/steps/matrices.h"

/* Small enough that a result is still in L1 for its activation. */
#define ACTIVATED_BLOCK 2048

static void check_map(const void *record, tn_checker *c)
{
    const tn_map_step *s = record;
    tn_signature takes = tn_map_signature(s->call.function);
    if (!tn_require(c, takes.kernel, "its function is unknown") || !tn_check_extent(c, &s->extent))
        return;
    tn_check_operand(c, &s->extent, &s->operands[0], TN_WRITE, takes.result_bytes);
    tn_check_operand(c, &s->extent, &s->operands[1], TN_READ, takes.input_bytes);
    if (s->call.function == TN_BYTES_LOOKUP)
        tn_check_dense(c, s->operands[2].first, TN_READ, 1, UINT8_MAX + 1);
    else
        tn_check_operand(c, &s->extent, &s->operands[2], takes.inputs == 2 ? TN_READ : TN_UNUSED, takes.second_bytes);
    size_t last = s->extent.rank - 1;
    int32_t b = takes.inputs == 2 ? s->operands[2].strides[last] : 0;
    tn_require(c, s->operands[0].strides[last] == 1 && (s->operands[1].strides[last] | b) == 1,
               "its rows are not adjacent elements");
    tn_require(c, s->operands[1].strides[last] || s->call.function < TN_BYTES_SCALE, "its first operand cannot repeat");
    tn_use_kernel(c, takes.kernel);
    if (s->step.count &&
        tn_require(c, takes.result_bytes == sizeof(float) && s->epilogue->function, "its activation has no use"))
        tn_use_activation(c, s->epilogue);
    bool on_bytes = s->call.function >= TN_FN_COUNT;
    tn_set_block_work(c, &s->extent,
                      on_bytes ? TN_COST_MOVE / 2
                               : (s->step.count || takes.inputs == 1 ? TN_COST_FUNCTION : TN_COST_MOVE));
    c->found.name = on_bytes ? "byte_map" : "map";
    c->found.plan_bytes = sizeof takes;
}

static void prepare_map(const void *record, tn_preparation *p)
{
    *(tn_signature *)p->plan = tn_map_signature(((const tn_map_step *)record)->call.function);
}

static const char *run_map(const void *record, const tn_task *task)
{
    const tn_map_step *s = record;
    const tn_signature *takes = task->plan;
    uint8_t *y = tn_at(task, s->operands[0].first);
    const uint8_t *a = tn_at(task, s->operands[1].first), *b = tn_at(task, s->operands[2].first);
    tn_blocks w;
    tn_blocks_start(&w, task, &s->extent, s->operands, takes->inputs + 1U,
                    s->step.count ? ACTIVATED_BLOCK : TN_MAX_ELEMENTS);
    while (tn_blocks_next(&w)) {
        tn_plane plane = {w.rows,
                          w.columns,
                          y + w.at[0] * takes->result_bytes,
                          a + w.at[1] * takes->input_bytes,
                          b ? b + w.at[2] * takes->second_bytes : NULL,
                          w.row_stride[0],
                          w.row_stride[1],
                          w.row_stride[2],
                          !w.column_stride[1],
                          !w.column_stride[2],
                          s->call};
        task->kernels[0].map(&plane);
        if (s->step.count)
            tn_activate_rows(task->kernels[1].map, s->epilogue, plane.y, w.rows, w.columns, plane.y_stride);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(map, prepare_map, sizeof(tn_call), 1);
