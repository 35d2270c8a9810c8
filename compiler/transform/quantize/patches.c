#include "compiler/transform/quantize/fit.h"

#include <math.h>

#define GOLDEN_FRACTION 0.6180339887498949 /* its multiples cover [0, 1) evenly, without a period */

/* The input position that a tap reads along one axis, or -1 if there is none. */
static int64_t source_position(const tn_node *node, int axis, int64_t position, int64_t tap, int64_t size)
{
    const tn_window *w = &node->attrs.conv.window;
    int64_t reach = tap * w->dilation[axis] - w->pad_before[axis];
    int64_t source = position * w->stride[axis] + reach;
    if (node->op == TN_OP_CONV_TRANSPOSE)
        source = (position - reach) % w->stride[axis] ? -1 : (position - reach) / w->stride[axis];
    return source >= 0 && source < size ? source : -1;
}

/* `place` counts the result's positions, the batch included. */
static int64_t patch_offset(const tn_node *node, int64_t place, int64_t tap)
{
    const tn_shape *from = &node->inputs[0]->type.shape, *to = &node->outputs[0]->type.shape;
    if (node->op == TN_OP_MATMUL)
        return place * from->dims[from->rank - 1];
    const tn_window *w = &node->attrs.conv.window;
    int64_t offset = 0;
    for (int i = w->spatial; i-- > 0;) {
        int axis = tn_first_spatial_axis(w) + i;
        int64_t source = source_position(node, i, place % to->dims[axis], tap % w->kernel[i], from->dims[axis]);
        if (source < 0)
            return -1;
        offset += source * tn_shape_product(from, axis + 1, from->rank);
        place /= to->dims[axis];
        tap /= w->kernel[i];
    }
    return offset + place * tn_shape_product(from, 1, from->rank);
}

static int64_t count_places(const tn_node *node)
{
    const tn_value *y = node->outputs[0];
    return tn_element_count(&y->type) / y->type.shape.dims[tn_product_channel_axis(node, y)];
}

/* `nodes` has the product at each sample's sizes, and they have `total` places together. */
static void spread_patches(const tn_node *const *nodes, int64_t total, tn_patches *patches)
{
    int64_t count = patches->count, start = 0; /* of the sample's places */
    int32_t sample = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t first = i * total / count, choices = (i + 1) * total / count - first;
        int64_t pick = first + (int64_t)(fmod((double)i * GOLDEN_FRACTION, 1) * (double)choices);
        while (pick - start >= count_places(nodes[sample]))
            start += count_places(nodes[sample++]);
        patches->samples[i] = sample;
        const tn_shape *shape = &nodes[sample]->inputs[0]->type.shape;
        for (int64_t tap = 0; tap < patches->taps; tap++) {
            int64_t offset = patch_offset(nodes[sample], pick - start, tap);
            patches->offsets[tap * count + i] =
                offset < 0 ? -1 : (int32_t)tn_stored_index(patches->input, shape, offset);
        }
    }
}

bool tn_pick_patches(const tn_quantizer *q, const tn_stage *stage, const tn_recording *recording, int64_t wanted,
                     tn_arena *arena, tn_patches *patches)
{
    const tn_node *node = stage->node;
    const tn_shape *filters = &node->inputs[1]->type.shape;
    *patches = (tn_patches){
        .recording = recording,
        .input = tn_tensor_of(q, node->inputs[0]),
        .is_signed = tn_has_signed_activations(q),
        .is_rounded = stage->integer,
        .unit = stage->integer ? tn_step_of(tn_subject_of(q, stage)) : 1,
        .taps = tn_shape_product(filters, 2, filters->rank),
        .channel_strides = TN_NEW(arena, int64_t, recording->count),
    };
    const tn_node **nodes = TN_NEW(arena, const tn_node *, recording->count);
    if (!nodes || !patches->channel_strides)
        return false;
    int64_t total = 0, stride = tn_stored_stride(patches->input, tn_product_channel_axis(node, node->inputs[0]));
    for (size_t sample = 0; sample < recording->count; sample++) {
        const int64_t *variables = recording->variables + sample * q->variable_count;
        nodes[sample] = tn_node_at(node, variables, arena);
        if (!nodes[sample])
            return false;
        total += count_places(nodes[sample]);
        patches->channel_strides[sample] = tn_size_at(stride, variables);
    }
    patches->count = total < wanted ? total : wanted;
    patches->samples = TN_NEW(arena, int32_t, patches->count);
    patches->offsets = TN_NEW(arena, int32_t, patches->count * patches->taps);
    if (!patches->samples || !patches->offsets)
        return false;
    spread_patches(nodes, total, patches);
    return true;
}

/* In the patches' unit, and after the gain. */
static float quantized_value(const tn_patches *patches, const void *recorded, int64_t at, float steps_per_unit)
{
    const tn_tensor *input = patches->input;
    const float zero = input->is_short ? 0 : (float)input->zero_point;
    if (!tn_is_only_quantized(input)) {
        const float steps = ((const float *)recorded)[at] * steps_per_unit;
        return patches->is_rounded && !input->is_short ? fminf(fmaxf(nearbyintf(steps), -zero), TN_STEPS - zero)
                                                       : steps;
    }
    if (input->is_short)
        return ((const int16_t *)recorded)[at];
    return (float)(((const uint8_t *)recorded)[at] ^ (patches->is_signed ? TN_INT8_OFFSET : 0)) - zero;
}

void tn_read_patches(const tn_patches *patches, int64_t channel, int64_t tap, float gain, float *values, float *errors)
{
    const int32_t *offsets = patches->offsets + tap * patches->count;
    const float steps_per_unit = gain / patches->unit;
    for (int64_t i = 0; i < patches->count; i++) {
        values[i] = errors[i] = 0;
        if (offsets[i] < 0)
            continue;
        int64_t at = offsets[i] + channel * patches->channel_strides[patches->samples[i]];
        const float *exact = patches->recording->exact[patches->samples[i]];
        values[i] = quantized_value(patches, patches->recording->quantized[patches->samples[i]], at, steps_per_unit);
        errors[i] = exact[at] * steps_per_unit - values[i];
    }
}
