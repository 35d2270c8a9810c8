#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

#define DEFAULT_KEPT_FRACTION 0.9999
#define LEAST_SCALE 1e-15F /* so that its product with a weight scale is a normal number */
#define MOST_WIDENING 2
#define SHORT_HEADROOM 2 /* 16 bits can spare one for values that calibration did not see */

static tn_range with_zero(float low, float high)
{
    return (tn_range){fminf(low, 0), fmaxf(high, 0)};
}

tn_range tn_clamp_bounds(const tn_quantizer *q, const tn_tensor *tensor)
{
    while (tn_moved_from(q, tensor))
        tensor = tn_moved_from(q, tensor);
    const tn_node *clamp = tn_function_producer(tensor->value, TN_FN_CLAMP);
    return clamp ? with_zero(clamp->attrs.elementwise.alpha, clamp->attrs.elementwise.beta)
                 : (tn_range){-INFINITY, INFINITY};
}

static tn_range calibrated_range(const tn_quantizer *q, const tn_tensor *tensor)
{
    const tn_quantize_settings *settings = q->settings;
    if (!tensor->histogram || (tensor->unclipped && settings->range_method != TN_RANGE_LEAST_ERROR))
        return tn_whole_range(tensor);
    if (settings->range_method == TN_RANGE_LEAST_ERROR) {
        tn_range seen = tensor->unclipped ? tn_whole_range(tensor) : tn_least_error_range(tensor->histogram);
        tn_range useful = tensor->probabilities ? (tn_range){0, 1} : tn_clamp_bounds(q, tensor);
        useful = tn_overlap_ranges(useful, with_zero(tensor->limits.low, tensor->limits.high));
        return tn_overlap_ranges(tn_add_headroom(tensor->histogram, seen), useful);
    }
    return tn_percentile_range(tensor->histogram,
                               settings->kept_fraction > 0 ? settings->kept_fraction : DEFAULT_KEPT_FRACTION);
}

tn_range tn_pixel_range(const tenon_preprocess *preprocess)
{
    tn_range range = {0, 0};
    for (int c = 0; c < (preprocess->color == TENON_COLOR_GREY ? 1 : 3); c++) {
        float black = (0 - preprocess->mean[c]) / preprocess->std[c];
        float white = (UINT8_MAX - preprocess->mean[c]) / preprocess->std[c];
        range = tn_join_ranges(range, (tn_range){fminf(black, white), fmaxf(black, white)});
    }
    return range;
}

static void settle_input(tn_quantizer *q, const tn_port *port)
{
    tn_tensor *tensor = tn_tensor_of(q, port->value);
    if (port->preprocess && tensor->observed) {
        /* Arrays may hold anything, even for an input that accepts images. */
        tn_range pixels = tn_pixel_range(port->preprocess), seen = tn_whole_range(tensor);
        tensor->range = tn_join_ranges(pixels, seen);
    }
    for (size_t i = 0; i < q->settings->fixed_scales.count; i++) {
        const tn_fixed_scale *fixed = &q->settings->fixed_scales.items[i];
        if (fixed->input && strcmp(fixed->input, port->name) != 0)
            continue;
        tensor->fixed = true;
        tensor->scale = fixed->scale;
        tensor->zero_point = TN_INT8_OFFSET;
    }
}

static float width_of(tn_range range)
{
    return range.high - range.low;
}

/* Such as a U-Net's skip connection: its other readers would lose the levels that the wider parts take. */
static bool needs_own_scale(const tn_value *part, const tn_tensor *root, const tn_tensor *whole)
{
    return root->fixed || (part->uses > 1 && width_of(root->range) * MOST_WIDENING < width_of(whole->range));
}

/* Data that is only moved keeps its integers. A fixed scale spreads forwards, but not to a concatenation. */
static void share_range(tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *node = stage->node;
    for (int i = 0; i < node->input_count; i++) {
        if (!tn_is_variable(node->inputs[i]))
            continue;
        tn_tensor *input = tn_find_root(tn_tensor_of(q, node->inputs[i]));
        tn_tensor *result = tn_find_root(tn_tensor_of(q, stage->results[0]));
        if (node->op == TN_OP_CONCAT && needs_own_scale(node->inputs[i], input, result))
            continue;
        input->range = tn_join_ranges(input->range, result->range);
        input->short_scale = fmaxf(input->short_scale, result->short_scale);
        result->parent = input;
    }
}

static void set_scale(tn_tensor *tensor)
{
    double width = (double)tensor->range.high - tensor->range.low;
    tensor->scale = width > 0 ? fmaxf((float)(width / TN_STEPS), LEAST_SCALE) : 1.0F / TN_STEPS;
    tensor->zero_point = (int32_t)lrintf(fminf(-tensor->range.low / tensor->scale, TN_STEPS));
}

static float short_scale_of(tn_range range)
{
    const float largest = fmaxf(-range.low, range.high);
    return largest > 0 ? fmaxf(largest / INT16_MAX * SHORT_HEADROOM, LEAST_SCALE) : 1.0F / INT16_MAX;
}

void tn_round_values(const tn_tensor *tensor, const float *values, int64_t count, float *rounded)
{
    const float whole = 0x1.8p23F; /* a sum with this has no fraction, and unlike rintf the loop vectorises */
    float scale = tensor->scale, steps_per_unit = 1 / scale;
    float low = (float)-tensor->zero_point, high = low + TN_STEPS;
    for (int64_t i = 0; i < count; i++) {
        float steps = values[i] * steps_per_unit;
        steps = steps > low ? steps : low;
        steps = (steps < high ? steps : high) + whole;
        rounded[i] = (steps - whole) * scale;
    }
}

tenon_status tn_choose_scales(tn_quantizer *q)
{
    if (q->settings->range_method != TN_RANGE_MIN_MAX && !q->settings->ranges)
        TN_TRY(tn_fill_histograms(q));
    tn_tensor *const end = q->tensors + q->tensor_count;
    for (tn_tensor *tensor = q->tensors; tensor < end; tensor++)
        if (tensor->observed)
            tensor->range = calibrated_range(q, tensor);
    for (size_t i = 0; i < q->graph->inputs.count && !q->settings->ranges; i++)
        settle_input(q, &q->graph->inputs.items[i]);
    for (tn_tensor *tensor = q->tensors; tensor < end; tensor++)
        if (tensor->observed && tensor->short_scale <= 0) /* or a range file gave it */
            tensor->short_scale = short_scale_of(tn_join_ranges(tensor->range, tn_whole_range(tensor)));
    tn_separate_tensors(q);
    for (size_t s = 0; s < q->stages.count; s++)
        if (q->stages.items[s].integer && q->stages.items[s].role == TN_ROLE_MOVEMENT)
            share_range(q, &q->stages.items[s]);
    for (tn_tensor *tensor = q->tensors; tensor < end; tensor++) {
        tn_tensor *root = tn_find_root(tensor);
        if (!root->fixed)
            set_scale(root);
        tensor->scale = root->scale;
        tensor->zero_point = root->zero_point;
        tensor->short_scale = root->short_scale;
    }
    return TENON_OK;
}
