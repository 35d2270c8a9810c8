/* A float function of quantised tensors. Only a small block of each is float32 at any time. */
#include "runtime/steps/blocks.h"

/* Each operand's block takes stack, of which emitted C has little. */
#ifndef TN_CONVERTED_BLOCK
#define TN_CONVERTED_BLOCK 1024
#endif

/* By operand, the result first. The kernels are their conversions, and then the function's. */
typedef struct quantized_map_plan {
    uint8_t operand_count, element_bytes[3];
} quantized_map_plan;

static quantized_map_plan plan_quantized_map(const tn_quantized_map_step *s)
{
    return (quantized_map_plan){(uint8_t)(tn_operand_count(s->call.function) + 1),
                                {tn_map_signature(s->conversions[0].function).result_bytes,
                                 tn_map_signature(s->conversions[1].function).input_bytes,
                                 tn_map_signature(s->conversions[2].function).input_bytes}};
}

static void check_quantized_map(const void *record, tn_checker *c)
{
    const tn_quantized_map_step *s = record;
    const quantized_map_plan plan = plan_quantized_map(s);
    const uint32_t kernel = tn_map_signature(s->call.function).kernel;
    if (!tn_require(c, s->call.function < TN_FN_COUNT && kernel, "its function is unknown") ||
        !tn_check_extent(c, &s->extent))
        return;
    const size_t last = s->extent.rank - 1;
    for (size_t i = 0; i < 3; i++) {
        uint32_t function = s->conversions[i].function;
        bool converts = i ? function == TN_BYTES_DEQUANTIZE || function == TN_SHORTS_DEQUANTIZE
                          : function == TN_BYTES_QUANTIZE || function == TN_SHORTS_QUANTIZE;
        if (!tn_require(c, converts || function == TN_FN_IDENTITY, "its conversion is unknown"))
            return;
        tn_access access = i ? TN_READ : TN_WRITE;
        tn_check_operand(c, &s->extent, &s->operands[i], i < plan.operand_count ? access : TN_UNUSED,
                         plan.element_bytes[i]);
        tn_use_kernel(c, converts ? tn_map_signature(function).kernel : TN_NO_KERNEL);
    }
    int32_t b = plan.operand_count > 2 ? s->operands[2].strides[last] : 0;
    tn_require(c, s->operands[0].strides[last] == 1 && (s->operands[1].strides[last] | b) == 1,
               "its rows are not adjacent elements");
    tn_use_kernel(c, kernel);
    tn_set_block_work(c, &s->extent, TN_COST_FUNCTION);
    c->found.plan_bytes = sizeof plan;
}

static void prepare_quantized_map(const void *record, tn_preparation *p)
{
    *(quantized_map_plan *)p->plan = plan_quantized_map(record);
}

static const char *run_quantized_map(const void *record, const tn_task *task)
{
    const tn_quantized_map_step *s = record;
    const quantized_map_plan *plan = task->plan;
    float reals[2][TN_CONVERTED_BLOCK];
    tn_blocks w;
    tn_blocks_start(&w, task, &s->extent, s->operands, plan->operand_count, TN_CONVERTED_BLOCK);
    while (tn_blocks_next(&w)) {
        const void *inputs[2] = {NULL, NULL};
        ptrdiff_t strides[2] = {w.row_stride[1], w.row_stride[2]}, width = (ptrdiff_t)w.columns;
        for (size_t i = 1; i < plan->operand_count; i++) {
            inputs[i - 1] = (const uint8_t *)tn_at(task, s->operands[i].first) + w.at[i] * plan->element_bytes[i];
            if (!task->kernels[i].map)
                continue;
            task->kernels[i].map(&(tn_plane){w.rows, w.column_stride[i] ? w.columns : 1, reals[i - 1], inputs[i - 1],
                                             NULL, width, strides[i - 1], 0, false, false, s->conversions[i]});
            inputs[i - 1] = reals[i - 1];
            strides[i - 1] = width;
        }
        void *y = (uint8_t *)tn_at(task, s->operands[0].first) + w.at[0] * plan->element_bytes[0];
        tn_map_kernel *quantize = task->kernels[0].map;
        task->kernels[3].map(&(tn_plane){w.rows, w.columns, quantize ? reals[0] : y, inputs[0], inputs[1],
                                         quantize ? width : w.row_stride[0], strides[0], strides[1],
                                         !w.column_stride[1], !w.column_stride[2], s->call});
        if (quantize)
            quantize(&(tn_plane){w.rows, w.columns, y, reals[0], NULL, w.row_stride[0], width, 0, false, false,
                                 s->conversions[0]});
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(quantized_map, prepare_quantized_map);
