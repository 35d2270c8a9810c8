#include "runtime/image/levels.h"

#include "runtime/format/float16.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

/* Two's complement, of which the caller keeps the low bytes. The division is in float32, as in QuantizeLinear. */
static uint64_t integer_bits(float value, const tenon_port *port)
{
    double whole = port->scale != 0 ? (double)rintf(value / port->scale) + port->zero_point : rintf(value);
    tenon_dtype type = port->dtype;
    bool is_signed = type == TENON_INT8 || type == TENON_INT16 || type == TENON_INT32 || type == TENON_INT64;
    int bits = 8 * (int)tenon_dtype_size(type) - is_signed;
    uint64_t largest = UINT64_MAX >> (64 - bits);
    if (whole >= ldexp(1, bits))
        return largest;
    if (whole >= 0)
        return (uint64_t)whole;
    return is_signed ? (uint64_t)(int64_t)fmax(whole, -ldexp(1, bits)) : 0;
}

static void fill_table(const tenon_port *port, size_t channel, tn_level_table *levels)
{
    size_t element_bytes = tenon_dtype_size(port->dtype);
    for (int level = 0; level < 256; level++) {
        double value = (level - (double)port->preprocess->mean[channel]) / port->preprocess->std[channel];
        if (port->dtype == TENON_FLOAT32)
            levels->floats[level] = (float)value;
        else if (port->dtype == TENON_FLOAT64)
            levels->doubles[level] = value;
        else if (port->dtype == TENON_FLOAT16)
            levels->bits16[level] = tn_to_float16((float)value);
        else if (element_bytes == 1)
            levels->bits8[level] = (uint8_t)integer_bits((float)value, port);
        else if (element_bytes == 2)
            levels->bits16[level] = (uint16_t)integer_bits((float)value, port);
        else if (element_bytes == 4)
            levels->bits32[level] = (uint32_t)integer_bits((float)value, port);
        else
            levels->bits64[level] = integer_bits((float)value, port);
    }
}

/* The first slope and offset lie on a grid so coarse that floats hold their products and sums exactly. The second are
 * the rest, whose own rounding seldom shows. */
static tn_level_line line_of(double mean, double std)
{
    double slope = 1 / std, offset = (0 - mean) / std;
    int exponent;
    (void)frexp(255 * fabs(slope) + fabs(offset), &exponent);
    double grid = ldexp(1, exponent - 23), coarse_slope = rint(slope / grid) * grid;
    double coarse_offset = rint(offset / grid) * grid;
    return (tn_level_line){{(float)coarse_slope, (float)(slope - coarse_slope)},
                           {(float)coarse_offset, (float)(offset - coarse_offset)}};
}

static bool find_lines(tn_pixel_writer *w, const tenon_preprocess *steps)
{
    uint32_t pixels[256];
    float values[256];
    for (uint32_t level = 0; level < 256; level++)
        pixels[level] = level;
    for (size_t c = 0; c < w->channels; c++) {
        w->lines[c] = line_of(steps->mean[c], steps->std[c]);
        w->kernels->store_floats(pixels, 256, 0, &w->lines[c], values);
        if (memcmp((const uint8_t *)values, &w->tables[c], sizeof values) != 0)
            return false;
    }
    return true;
}

static bool find_flips(const tn_pixel_writer *w)
{
    for (size_t c = 0; c < w->channels; c++)
        for (size_t level = 0; level < 256; level++)
            if (w->tables[c].bits8[level] != (level ^ w->tables[c].bits8[0]))
                return false;
    return true;
}

void tn_find_levels(tn_pixel_writer *w, const tenon_port *port)
{
    for (size_t c = 0; c < w->channels; c++)
        fill_table(port, c, &w->tables[c]);
    w->has_lines = port->dtype == TENON_FLOAT32 && w->x_step == 1 && find_lines(w, port->preprocess);
    w->has_flips = w->element_bytes == 1 && find_flips(w);
}

/* Each word's spare byte lands on the next pixel, which then overwrites it. */
static void pack_bytes(const tn_level_table *tables, const uint32_t *pixels, size_t count, uint8_t *target)
{
    uint32_t flips = tables[0].bits8[0] | tables[1].bits8[0] << 8 | tables[2].bits8[0] << 16;
#pragma GCC unroll 4
    for (size_t x = 0; x < count - 1; x++)
        memcpy(target + 3 * x, &(uint32_t){pixels[x] ^ flips}, 4);
    memcpy(target + 3 * (count - 1), &(uint32_t){pixels[count - 1] ^ flips}, 3);
}

static inline void look_up(const tn_pixel_writer *w, size_t bytes, const uint32_t *pixels, size_t count, size_t channel,
                           uint8_t *target)
{
    const uint8_t *table = (const uint8_t *)&w->tables[channel], *levels = (const uint8_t *)pixels + channel;
    ptrdiff_t step = w->x_step * (ptrdiff_t)bytes;
#pragma GCC unroll 4
    for (size_t x = 0; x < count; x++)
        memcpy(target + (ptrdiff_t)x * step, table + levels[4 * x] * bytes, bytes);
}

static void write_channel(const tn_pixel_writer *w, const uint32_t *pixels, size_t count, size_t channel, void *target)
{
    if (w->has_lines)
        w->kernels->store_floats(pixels, count, channel, &w->lines[channel], target);
    else if (w->has_flips && w->x_step == 1)
        w->kernels->store_bytes(pixels, count, channel, w->tables[channel].bits8[0], target);
    else if (w->element_bytes == 1) /* a constant size turns each copy into one move */
        look_up(w, 1, pixels, count, channel, target);
    else if (w->element_bytes == 2)
        look_up(w, 2, pixels, count, channel, target);
    else if (w->element_bytes == 4)
        look_up(w, 4, pixels, count, channel, target);
    else
        look_up(w, 8, pixels, count, channel, target);
}

void tn_write_pixels(const tn_pixel_writer *w, const uint32_t *pixels, size_t count, uint8_t *target)
{
    if (w->has_flips && w->channels == 3 && w->x_step == 3 && w->channel_step == 1 && count) {
        pack_bytes(w->tables, pixels, count, target);
        return;
    }
    for (size_t c = 0; c < w->channels; c++)
        write_channel(w, pixels, count, c, target + (ptrdiff_t)(c * w->element_bytes) * w->channel_step);
}
