/* The inner loops run over whole blocks of unaliased data, which is what GCC needs to vectorise them at -O2. */
#include "runtime/image/resize.h"

#include <string.h>

enum {
    WEIGHT_BITS = 22,
    HALF = 1 << (WEIGHT_BITS - 1),
    BLOCK = 16,
    /* Vector units multiply and sum pairs of 16-bit numbers fastest, so along a row, pixel * weight is computed as
     * (pixel << SPLIT_BITS) * high + pixel * low. */
    SPLIT_BITS = 7,
    TAP_BLOCK = 4,
    PAIR_BYTES = 2 * sizeof(int16_t)
};

typedef struct span {
    size_t start, count;
} span;

static size_t round_up(size_t size, size_t multiple)
{
    return (size + multiple - 1) / multiple * multiple;
}

static size_t most_taps(size_t from, size_t to)
{
    size_t taps = from > to ? 2 * from / to + 2 : 3; /* the triangle's width, and what rounding its ends can add */
    return taps < from ? taps : from;
}

static double triangle(size_t position, double center, double slope)
{
    double distance = ((double)position - center + 0.5) * slope;
    distance = distance < 0 ? -distance : distance;
    return distance < 1 ? 1 - distance : 0;
}

/* The only floating point here: basic operations on doubles, which IEEE 754 makes the same everywhere. */
static span find_weights(size_t from, size_t to, size_t index, int32_t *weights)
{
    double scale = (double)from / (double)to, reach = scale > 1 ? scale : 1, slope = 1 / reach;
    double center = ((double)index + 0.5) * scale, left = center - reach + 0.5, right = center + reach + 0.5;
    size_t start = left > 0 ? (size_t)left : 0, end = right < (double)from ? (size_t)right : from;
    double total = 0;
    for (size_t i = start; i < end; i++)
        total += triangle(i, center, slope);
    for (size_t i = start; i < end; i++) {
        double half_up = triangle(i, center, slope) / total * (1 << WEIGHT_BITS) + 0.5;
        weights[i - start] = (int32_t)half_up;
    }
    return (span){start, end - start};
}

/* Takes the next part of the scratch memory, or only counts it if `scratch` is NULL. */
static void *carve(uint8_t *scratch, uint64_t *used, uint64_t count, size_t item_bytes)
{
    void *part = scratch ? scratch + *used : NULL;
    *used += (count * item_bytes + BLOCK - 1) / BLOCK * BLOCK;
    return part;
}

static uint64_t lay_out(tn_resizer *r, uint8_t *scratch)
{
    uint64_t used = 0, row_bytes = r->channels * r->pitch;
    r->row_weights = carve(scratch, &used, (uint64_t)r->width * r->row_taps, PAIR_BYTES);
    r->line = carve(scratch, &used, r->line_pitch, PAIR_BYTES);
    r->plane = carve(scratch, &used, r->line_pitch, 1);
    r->row_starts = carve(scratch, &used, r->width, sizeof *r->row_starts);
    r->weights = carve(scratch, &used, r->row_taps > r->column_taps ? r->row_taps : r->column_taps, sizeof *r->weights);
    r->sums = carve(scratch, &used, row_bytes, sizeof *r->sums);
    r->ring = carve(scratch, &used, r->column_taps * row_bytes, 1);
    r->result = carve(scratch, &used, row_bytes, 1);
    return used;
}

uint64_t tn_resizer_plan(tn_resizer *r)
{
    r->row_taps = round_up(most_taps(r->source_width, r->width), TAP_BLOCK);
    r->column_taps = most_taps(r->source_height, r->height);
    r->line_pitch = round_up(r->source_width + r->row_taps, BLOCK);
    r->pitch = round_up(r->width, BLOCK);
    return lay_out(r, NULL) + BLOCK - 1;
}

void tn_resizer_start(tn_resizer *r, void *scratch)
{
    uint8_t *aligned = (uint8_t *)scratch + -(uintptr_t)scratch % BLOCK;
    memset(aligned, 0, (size_t)lay_out(r, aligned)); /* the loops also read the padding of each part */
    r->rows_read = 0;
    size_t longest = 0;
    for (size_t x = 0; x < r->width; x++) {
        span taps = find_weights(r->source_width, r->width, x, r->weights);
        int16_t *pairs = r->row_weights + 2 * x * r->row_taps;
        for (size_t i = 0; i < taps.count; i++) {
            int32_t high = r->weights[i] >> SPLIT_BITS;
            pairs[2 * i] = (int16_t)(high < INT16_MAX ? high : INT16_MAX);
            pairs[2 * i + 1] = (int16_t)(r->weights[i] - (pairs[2 * i] << SPLIT_BITS));
        }
        r->row_starts[x] = (int32_t)taps.start;
        longest = taps.count > longest ? taps.count : longest;
    }
    r->used_row_taps = round_up(longest, TAP_BLOCK);
}

/* 0.299, 0.587 and 0.114 with 16 fraction bits. */
static uint8_t luma(const uint8_t *pixel, const size_t *offsets)
{
    return (uint8_t)((19595 * pixel[offsets[0]] + 38470 * pixel[offsets[1]] + 7471 * pixel[offsets[2]] + 32768) >> 16);
}

/* Gives one channel of a source row, as dense bytes. */
static void extract_channel(const tn_resizer *r, const uint8_t *restrict row, size_t channel, uint8_t *restrict plane)
{
    size_t width = r->source_width, step = r->pixel_bytes;
    if (step == 1) {
        memcpy(plane, row, width);
    } else if (r->channels == 1) {
        for (size_t x = 0; x < width; x++)
            plane[x] = luma(row + x * step, r->channel_offsets);
    } else {
        row += r->channel_offsets[channel];
#pragma GCC unroll 8
        for (size_t x = 0; x < width; x++)
            plane[x] = row[x * step];
    }
}

static void spread_to_pairs(const uint8_t *restrict plane, size_t blocks, int16_t *restrict pairs)
{
    for (size_t x = 0; x < blocks * BLOCK; x++) {
        pairs[2 * x] = (int16_t)(plane[x] << SPLIT_BITS);
        pairs[2 * x + 1] = plane[x];
    }
}

static void sum_taps(const tn_resizer *r, uint32_t *restrict sums)
{
    size_t length = r->used_row_taps / TAP_BLOCK * (2 * TAP_BLOCK);
    for (size_t x = 0; x < r->width; x++) {
        const int16_t *pairs = r->line + 2 * r->row_starts[x], *weights = r->row_weights + 2 * x * r->row_taps;
        int32_t sum = 0;
        for (size_t i = 0; i < length; i++)
            sum += pairs[i] * weights[i];
        sums[x] = (uint32_t)sum;
    }
}

/* Thousands of rounded weights can add up to a little over 1, hence the limit. */
static void round_sums(const uint32_t *restrict sums, size_t blocks, uint8_t *restrict pixels)
{
    for (size_t x = 0; x < blocks * BLOCK; x++) {
        int16_t value = (int16_t)((sums[x] + HALF) >> WEIGHT_BITS);
        pixels[x] = (uint8_t)(value < 255 ? value : 255);
    }
}

static void resize_source_row(const tn_resizer *r, size_t y, uint8_t *resized)
{
    const uint8_t *row = r->pixels + y * r->stride;
    for (size_t c = 0; c < r->channels; c++, resized += r->pitch) {
        if (r->width == r->source_width) {
            extract_channel(r, row, c, resized);
            continue;
        }
        extract_channel(r, row, c, r->plane);
        spread_to_pairs(r->plane, r->line_pitch / BLOCK, r->line);
        sum_taps(r, r->sums);
        round_sums(r->sums, r->pitch / BLOCK, resized);
    }
}

/* In halves, since 16-bit multiplies are the ones that every vector unit has. */
static void add_row(const uint8_t *restrict row, int32_t weight, size_t blocks, uint32_t *restrict sums)
{
    uint16_t low = (uint16_t)weight, high = (uint16_t)(weight >> 16);
    for (size_t x = 0; x < blocks * BLOCK; x++)
        sums[x] += (uint32_t)row[x] * low + ((uint32_t)(uint16_t)(row[x] * high) << 16);
}

const uint8_t *tn_resizer_row(tn_resizer *r, size_t y)
{
    if (r->height == r->source_height) {
        resize_source_row(r, y, r->result);
        return r->result;
    }
    size_t row_bytes = r->channels * r->pitch;
    span taps = find_weights(r->source_height, r->height, y, r->weights);
    for (; r->rows_read < taps.start + taps.count; r->rows_read++)
        resize_source_row(r, r->rows_read, r->ring + r->rows_read % r->column_taps * row_bytes);
    memset(r->sums, 0, row_bytes * sizeof *r->sums);
    for (size_t i = 0; i < taps.count; i++)
        add_row(r->ring + (taps.start + i) % r->column_taps * row_bytes, r->weights[i], row_bytes / BLOCK, r->sums);
    round_sums(r->sums, row_bytes / BLOCK, r->result);
    return r->result;
}
