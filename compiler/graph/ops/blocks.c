/* Operators whose numbers share a scale within each block along an axis. */
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/walk.h"
#include "runtime/format/image_steps.h"

#include <inttypes.h>
#include <math.h>

static void describe_blocks(const tn_node *node, tn_buffer *text)
{
    if (node->attrs.blocks.size)
        tn_buffer_format(text, " axis=%d block=%" PRId64, node->attrs.blocks.axis, node->attrs.blocks.size);
    tn_describe_flag(text, "fused", node->attrs.blocks.is_fused);
}

/* ---- Weights ---- */

static tenon_status check_scales(tn_inference *c)
{
    const tn_block_attrs *blocks = &c->node->attrs.blocks;
    const tn_shape *weights = tn_input_shape(c->node, 0), *scales = tn_input_shape(c->node, 1);
    bool suits = scales->rank == weights->rank;
    for (int axis = 0; suits && axis < scales->rank; axis++) {
        int64_t size = weights->dims[axis];
        suits = blocks->size && axis == blocks->axis ? scales->dims[axis] == (size + blocks->size - 1) / blocks->size
                                                     : scales->dims[axis] == 1 || scales->dims[axis] == size;
    }
    if (!suits)
        return tn_invalid(c, "scales of shape %s do not suit weights of shape %s", tn_shape_text(scales).text,
                          tn_shape_text(weights).text);
    TN_TRY(tn_check_input(c, 1, "the scales", TENON_FLOAT32, *scales));
    return tn_check_input(c, 2, "the zeros", TENON_INT8, *scales);
}

static tenon_status decompress_infer(tn_inference *c)
{
    const tn_node *node = c->node;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->data)
            return tn_invalid(c, "compressed weights must be constant");
    TN_TRY(tn_check_range(c, "the size of a block", node->attrs.blocks.size, 0, node->inputs[1] ? INT32_MAX : 0));
    if (node->attrs.blocks.size)
        TN_TRY(tn_check_axis(c, node->attrs.blocks.axis));
    TN_TRY(tn_check_input(c, 0, "the weights", node->inputs[1] ? TENON_INT8 : TENON_FLOAT16, *tn_input_shape(node, 0)));
    c->results[0].dtype = TENON_FLOAT32;
    return node->inputs[1] ? check_scales(c) : TENON_OK;
}

/* Where the scale of the weight with this index lies. */
static int64_t scale_index(const tn_node *node, const tn_strides *strides, int64_t index)
{
    const tn_shape *shape = tn_input_shape(node, 0);
    const tn_block_attrs *blocks = &node->attrs.blocks;
    int64_t at = 0;
    for (int axis = shape->rank; axis-- > 0; index /= shape->dims[axis])
        at += index % shape->dims[axis] / (blocks->size && axis == blocks->axis ? blocks->size : 1) *
              strides->along[axis];
    return at;
}

static tenon_status decompress_evaluate(const tn_evaluation *e)
{
    const tn_type *type = tn_input_type(e->node, 0);
    const int8_t *weights = e->inputs[0], *zeros = e->inputs[2];
    const float *scales = e->inputs[1];
    float *result = e->results[0];
    const tn_strides strides = tn_dense_strides(tn_input_shape(e->node, scales ? 1 : 0), type->shape.rank);
    for (int64_t i = 0, count = tn_element_count(type); i < count; i++) {
        int64_t at = scales ? scale_index(e->node, &strides, i) : 0;
        result[i] = scales ? (float)(weights[i] - (zeros ? zeros[at] : 0)) * scales[at]
                           : (float)tn_load_real(TENON_FLOAT16, e->inputs[0], i);
    }
    return TENON_OK;
}

const tn_op_definition tn_decompress_op = {
    .name = "decompress",
    .required_inputs = 1,
    .optional_inputs = 2,
    .infer = decompress_infer,
    .evaluate = decompress_evaluate,
    .describe = describe_blocks,
};

/* ---- Activations ---- */

static tenon_status round_blocks_infer(tn_inference *c)
{
    TN_TRY(tn_check_axis(c, c->node->attrs.blocks.axis));
    if (tn_is_open(tn_input_shape(c->node, 0)->dims[c->node->attrs.blocks.axis]))
        return tn_invalid(c, "blocks must lie along an axis of a fixed size");
    TN_TRY(tn_check_range(c, "the size of a block", c->node->attrs.blocks.size, 1, INT32_MAX));
    return tn_check_input(c, 0, "the input", TENON_FLOAT32, *tn_input_shape(c->node, 0));
}

static void round_block(const float *x, int64_t count, int64_t step, float *result)
{
    float largest = TN_LEAST_BLOCK_MAGNITUDE;
    for (int64_t i = 0; i < count * step; i += step)
        largest = isnan(x[i]) || fabsf(x[i]) > largest ? fabsf(x[i]) : largest;
    float factor = INT8_MAX / largest;
    for (int64_t i = 0; i < count * step; i += step)
        result[i] = rintf(x[i] * factor) / factor;
}

static tenon_status round_blocks_evaluate(const tn_evaluation *e)
{
    const int64_t size = e->node->attrs.blocks.size;
    tn_rows rows = tn_rows_along(tn_result_shape(e->node), e->node->attrs.blocks.axis);
    for (int64_t row = 0; row < rows.count; row++) {
        for (int64_t first = 0; first < rows.length; first += size) {
            int64_t at = tn_row_start(&rows, row) + first * rows.step;
            round_block((const float *)e->inputs[0] + at, rows.length - first < size ? rows.length - first : size,
                        rows.step, (float *)e->results[0] + at);
        }
    }
    return TENON_OK;
}

const tn_op_definition tn_round_blocks_op = {
    .name = "round_blocks",
    .required_inputs = 1,
    .infer = round_blocks_infer,
    .evaluate = round_blocks_evaluate,
    .describe = describe_blocks,
    .inexact = true,
    .permute = tn_permute_axis,
};
