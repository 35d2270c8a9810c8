/* Only basic operations on floats are used, which IEEE 754 makes the same everywhere. */
#include "runtime/image/weights.h"

#include "runtime/kernels/pixel_kernels.h"

#include <math.h>

size_t tn_most_filter_taps(const tn_image_axis *axis)
{
    /* The triangle's width, and what rounding its ends can add. */
    size_t taps = axis->source > axis->resized ? (size_t)(2 * axis->source / axis->resized) + 2 : 3;
    return taps < axis->source ? taps : axis->source;
}

static double triangle(size_t position, double center, double slope)
{
    double distance = fabs(((double)position - center + 0.5) * slope);
    return distance < 1 ? 1 - distance : 0;
}

tn_pixel_span tn_filter_weights(const tn_image_axis *axis, size_t position, int32_t *weights)
{
    double scale = (double)axis->source / (double)axis->resized, reach = scale > 1 ? scale : 1, slope = 1 / reach;
    double center = ((double)(axis->first + position) + 0.5) * scale;
    double left = center - reach + 0.5, right = center + reach + 0.5;
    size_t start = left > 0 ? (size_t)left : 0, end = right < (double)axis->source ? (size_t)right : axis->source;
    if (!weights)
        return (tn_pixel_span){start, end - start};
    double total = 0;
    for (size_t i = start; i < end; i++)
        total += triangle(i, center, slope);
    size_t count = 1;
    for (size_t i = start; i < end; i++) {
        double half_up = triangle(i, center, slope) / total * (1 << TN_FILTER_BITS) + 0.5;
        weights[i - start] = (int32_t)half_up;
        count = weights[i - start] ? i - start + 1 : count;
    }
    return (tn_pixel_span){start, count};
}

static size_t nearest_pixel(float position, const tn_image_axis *axis)
{
    size_t pixel = position > 0 ? (size_t)position : 0;
    return pixel < axis->source ? pixel : axis->source - 1;
}

tn_blend tn_blend_weights(const tn_image_axis *axis, size_t position, bool is_along_row)
{
    double scale = 1 / ((double)axis->resized / (double)axis->source);
    float center = (float)(((double)(axis->first + position) + 0.5) * scale - 0.5), before = floorf(center);
    size_t first = nearest_pixel(before, axis), second = nearest_pixel(before + 1, axis);
    float share = is_along_row && first == second ? 0 : center - before, one = 1 << TN_BLEND_BITS;
    return (tn_blend){{first, second}, {(int16_t)rintf((1 - share) * one), (int16_t)rintf(share * one)}};
}
