#include "runtime/steps/blocks.h"
#include "runtime/steps/classes.h"

/* Of operand 0, which is y, or of an input. */
static size_t element_bytes(const tn_byte_map_step *s, size_t operand)
{
    return s->function.kind == (operand ? TN_BYTES_QUANTIZE : TN_BYTES_DEQUANTIZE) ? sizeof(float) : 1;
}

static size_t operand_count(const tn_byte_map_step *s)
{
    return s->function.kind >= TN_BYTES_ADD ? 3 : 2;
}

static void check_byte_map(const void *record, tn_checker *c)
{
    const tn_byte_map_step *s = record;
    if (!tn_require(c, s->function.kind < TN_BYTES_END, "its function is unknown") || !tn_check_extent(c, &s->extent))
        return;
    for (size_t i = 0; i < operand_count(s); i++)
        tn_check_operand(c, &s->extent, &s->operands[i], i ? TN_READ : TN_WRITE, element_bytes(s, i));
    tn_check_dense(c, s->table, s->function.kind == TN_BYTES_LOOKUP ? TN_READ : TN_READ_OPTIONAL, 1, 256);
    size_t last = s->extent.rank - 1;
    int32_t b = operand_count(s) == 3 ? s->operands[2].strides[last] : 0;
    tn_require(c, s->operands[0].strides[last] == 1 && (s->operands[1].strides[last] | b) == 1,
               "its rows are not adjacent elements");
    c->cost = tn_times(tn_extent_count(&s->extent), TN_COST_MOVE / 2);
    c->quantized = true;
}

static const char *run_byte_map(const void *record, const tn_task *task)
{
    const tn_byte_map_step *s = record;
    size_t operands = operand_count(s);
    tn_blocks w;
    tn_blocks_start(&w, task, &s->extent, s->operands, operands, TN_MAX_ELEMENTS);
    while (tn_blocks_next(&w)) {
        uint8_t *first[3] = {NULL};
        for (size_t i = 0; i < operands; i++)
            first[i] = (uint8_t *)tn_at(task, s->operands[i].first) + w.at[i] * (ptrdiff_t)element_bytes(s, i);
        task->integers->map[s->function.kind](&(tn_byte_plane){
            .rows = w.rows,
            .columns = w.columns,
            .y = first[0],
            .a = first[1],
            .b = first[2],
            .y_stride = w.row_stride[0],
            .a_stride = w.row_stride[1],
            .b_stride = w.row_stride[2],
            .a_repeats = !w.column_stride[1],
            .b_repeats = !w.column_stride[2],
            .function = s->function,
            .table = tn_at(task, s->table),
        });
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(byte_map);
