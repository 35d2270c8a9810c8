/* Tells arrays that were not scaled as an input's preprocessing would scale them. */
#include "compiler/base/element.h"
#include "compiler/base/error.h"
#include "tenon/data.h"

#include <stdbool.h>

enum {
    PIXEL_LEVELS = 256,
    LEAST_PICTURE = 256, /* values, so that noise does not look smooth by chance */
    MOST_PROBES = 4096,  /* so that the check costs little beside a run */
    TELLING_LEVELS = 16  /* so many values do not fall on the levels of pixels by chance */
};

typedef struct value_range {
    double low, high;
} value_range;

static value_range preprocessed_range(const tenon_preprocess *p)
{
    value_range range = {INFINITY, -INFINITY};
    for (int c = 0; c < 3; c++) {
        double black = (0.0 - p->mean[c]) / p->std[c], white = (255.0 - p->mean[c]) / p->std[c];
        range = (value_range){fmin(range.low, fmin(black, white)), fmax(range.high, fmax(black, white))};
    }
    return range;
}

static value_range finite_range(const tenon_port *port, const void *input, size_t count)
{
    value_range range = {INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i++) {
        double value = tn_element_value(port->dtype, input, i);
        if (isfinite(value))
            range = (value_range){fmin(range.low, value), fmax(range.high, value)};
    }
    return range;
}

static size_t probe_count(size_t count)
{
    return count < MOST_PROBES ? count : MOST_PROBES;
}

/* Multiples of the golden ratio spread evenly, and fall in step with no row or channel. */
static size_t scattered(size_t index, size_t count)
{
    uint32_t fraction = (uint32_t)index * 0x9E3779B9U;
    return (size_t)(0x1p-32 * fraction * (double)count);
}

static double probe(const tenon_port *port, const void *input, size_t count, size_t index)
{
    return tn_element_value(port->dtype, input, count > MOST_PROBES ? scattered(index, count) : index);
}

/* In a picture, unlike noise, neighbours are much more alike than distant pixels. */
static bool is_picture(const tenon_port *port, const void *input, size_t count)
{
    int64_t last = port->dims[port->rank - 1];
    size_t pixel_stride = last <= 4 ? (size_t)last : 1;
    double near = 0, far = 0;
    for (size_t i = 0; i < probe_count(count); i++) {
        size_t at = scattered(i, count);
        double value = tn_element_value(port->dtype, input, at);
        near += fabs(value - tn_element_value(port->dtype, input, (at + pixel_stride) % count));
        far += fabs(value - tn_element_value(port->dtype, input, scattered(i + 1, count)));
    }
    return count >= LEAST_PICTURE && near < far / 2;
}

/* The share of the values that are finite and lie outside a range by more than `spans` times its width. */
static double share_outside(const tenon_port *port, const void *input, size_t count, value_range range, double spans)
{
    double middle = (range.low + range.high) / 2, reach = (0.5 + spans) * (range.high - range.low);
    size_t strays = 0;
    for (size_t i = 0; i < probe_count(count); i++) {
        double distance = fabs(probe(port, input, count, i) - middle);
        strays += distance > reach && isfinite(distance);
    }
    return strays ? (double)strays / (double)probe_count(count) : 0;
}

/* A few marks for missing data may lie anywhere, and noise, which is how people try a model out, a few spans away.
 * Pixels that were centred on 0 lie nearer than that, but have no tails. A picture may only overshoot a little. */
static bool lies_far_outside(const tenon_port *port, const void *input, size_t count, value_range range)
{
    static const value_range centred_pixels = {-2.2, 2.7};
    if (share_outside(port, input, count, range, 0.25) > 0.05 && is_picture(port, input, count))
        return true;
    if (share_outside(port, input, count, range, 0.6) > 0.125 &&
        share_outside(port, input, count, centred_pixels, 0) == 0)
        return true;
    return share_outside(port, input, count, range, 5) > 0.01;
}

static bool is_pixel_level(double level)
{
    return level > -0.5 && level < PIXEL_LEVELS - 0.5 && fabs(level - (int)(level + 0.5)) < 0.01;
}

static bool could_give(const tenon_preprocess *p, double value)
{
    for (int c = 0; c < 3; c++)
        if (is_pixel_level(value * p->std[c] + p->mean[c]))
            return true;
    return false;
}

/* Whether the values are pixels that were only divided by `divisor`, where the port needs more. That shows even when
 * they lie inside its range. */
static bool holds_plain_pixels(const tenon_port *port, const void *input, size_t count, value_range range, int divisor)
{
    if (fabs(range.low) + fabs(range.high - 255.0 / divisor) < (range.high - range.low) / 4)
        return false;
    bool seen[PIXEL_LEVELS] = {false}, foreign = false;
    for (size_t i = 0; i < probe_count(count); i++) {
        double level = probe(port, input, count, i) * divisor;
        if (!is_pixel_level(level))
            return false;
        seen[(int)(level + 0.5)] = true;
    }
    int levels = 0;
    for (int level = 0; level < PIXEL_LEVELS; level++) {
        levels += seen[level];
        foreign |= seen[level] && !could_give(port->preprocess, (double)level / divisor);
    }
    return foreign && levels >= TELLING_LEVELS;
}

tenon_status tenon_check_scaling(const tenon_port *port, const void *input, tenon_error *error)
{
    if (!port->preprocess || port->scale != 0) /* any integer of a quantised input may stand for a pixel */
        return TENON_OK;
    if (port->preprocess->struct_size >= offsetof(tenon_preprocess, filter) && port->preprocess->from_model_file)
        return TENON_OK;
    size_t count = port->bytes / tenon_dtype_size(port->dtype);
    value_range wanted = preprocessed_range(port->preprocess);
    const char *cause = "";
    if (holds_plain_pixels(port, input, count, wanted, 1))
        cause = " and are plain pixels";
    else if (holds_plain_pixels(port, input, count, wanted, 255))
        cause = " and are pixels divided by 255";
    else if (!lies_far_outside(port, input, count, wanted))
        return TENON_OK;
    value_range found = finite_range(port, input, count);
    return tn_fail(error, TENON_BAD_DATA,
                   "the array's values run from %.4g to %.4g%s, but the preprocessing of input '%s' gives %.4g to "
                   "%.4g, and applies only to images; give images, or scale the array in the same way",
                   found.low, found.high, cause, port->name, wanted.low, wanted.high);
}
