/* The inner loops run over whole blocks of unaliased data, which is what GCC needs to vectorise them at -O2. */
#include "runtime/image/resize.h"

#include <math.h>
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

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static size_t most_taps(const tn_image_axis *axis)
{
    size_t from = axis->source;
    uint64_t to = axis->resized;
    size_t taps =
        from > to ? (size_t)(2 * from / to) + 2 : 3; /* the triangle's width, and what rounding its ends can add */
    return taps < from ? taps : from;
}

static double triangle(size_t position, double center, double slope)
{
    double distance = ((double)position - center + 0.5) * slope;
    distance = distance < 0 ? -distance : distance;
    return distance < 1 ? 1 - distance : 0;
}

/* The only floating point here: basic operations on doubles, which IEEE 754 makes the same everywhere. */
static span find_weights(const tn_image_axis *axis, size_t position, int32_t *weights)
{
    size_t from = axis->source;
    uint64_t to = axis->resized, index = axis->first + position;
    double scale = (double)from / (double)to, reach = scale > 1 ? scale : 1, slope = 1 / reach;
    double center = ((double)index + 0.5) * scale, left = center - reach + 0.5, right = center + reach + 0.5;
    size_t start = left > 0 ? (size_t)left : 0, end = right < (double)from ? (size_t)right : from;
    if (!weights)
        return (span){start, end - start};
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
static void *take_scratch(uint8_t *scratch, uint64_t *used, uint64_t count, size_t item_bytes)
{
    void *part = scratch ? scratch + *used : NULL;
    *used += (count * item_bytes + BLOCK - 1) / BLOCK * BLOCK;
    return part;
}

static uint64_t lay_out(tn_resizer *r, uint8_t *scratch)
{
    uint64_t used = 0, ring_row_bytes = r->channels * r->ring_pitch;
    r->row_weights = take_scratch(scratch, &used, (uint64_t)r->width * r->row_taps, PAIR_BYTES);
    r->row_starts = take_scratch(scratch, &used, r->width, sizeof *r->row_starts);
    r->line = take_scratch(scratch, &used, r->source_pitch + r->row_taps, PAIR_BYTES);
    r->planes = take_scratch(scratch, &used, r->channels * r->source_pitch, 1);
    r->ring = take_scratch(scratch, &used, r->column_taps * ring_row_bytes, 1);
    r->weights = take_scratch(scratch, &used, larger(r->row_taps, r->column_taps), sizeof *r->weights);
    r->sums = take_scratch(scratch, &used, larger(r->channels * r->ring_pitch, r->pitch), sizeof *r->sums);
    r->result = take_scratch(scratch, &used, r->channels * r->pitch, 1);
    return used;
}

uint64_t tn_resizer_plan(tn_resizer *r)
{
    int64_t rows_lost = (int64_t)r->y.source - (int64_t)r->y.resized;
    int64_t columns_lost = (int64_t)r->x.source - (int64_t)r->x.resized;
    span last = find_weights(&r->x, r->x.count - 1, NULL);
    r->width = r->x.count;
    r->source_left = r->x.source == r->x.resized ? (size_t)r->x.first : find_weights(&r->x, 0, NULL).start;
    r->source_width = r->x.source == r->x.resized ? r->width : last.start + last.count - r->source_left;
    r->columns_first = rows_lost > 0 && rows_lost > 2 * columns_lost;
    r->row_taps = round_up(most_taps(&r->x), TAP_BLOCK);
    r->column_taps = most_taps(&r->y);
    r->source_pitch = round_up(r->source_width, BLOCK);
    r->pitch = round_up(r->width, BLOCK);
    r->ring_pitch = r->columns_first ? r->source_pitch : r->pitch;
    return lay_out(r, NULL) + BLOCK - 1;
}

void tn_resizer_start(tn_resizer *r, void *scratch)
{
    uint8_t *aligned = (uint8_t *)scratch + -(uintptr_t)scratch % BLOCK;
    memset(aligned, 0, (size_t)lay_out(r, aligned)); /* the loops also read the padding of each part */
    r->rows_read = find_weights(&r->y, 0, NULL).start;
    size_t longest = 0;
    for (size_t x = 0; x < r->width; x++) {
        span taps = find_weights(&r->x, x, r->weights);
        int16_t *pairs = r->row_weights + 2 * x * r->row_taps;
        for (size_t i = 0; i < taps.count; i++) {
            int32_t high = r->weights[i] >> SPLIT_BITS;
            pairs[2 * i] = (int16_t)(high < INT16_MAX ? high : INT16_MAX);
            pairs[2 * i + 1] = (int16_t)(r->weights[i] - (pairs[2 * i] << SPLIT_BITS));
        }
        r->row_starts[x] = (int32_t)(taps.start - r->source_left);
        longest = larger(longest, taps.count);
    }
    r->used_row_taps = round_up(longest, TAP_BLOCK);
}

/* 0.299, 0.587 and 0.114 with 16 fraction bits. */
static uint8_t luma(const uint8_t *pixel, const size_t *offsets)
{
    return (uint8_t)((19595 * pixel[offsets[0]] + 38470 * pixel[offsets[1]] + 7471 * pixel[offsets[2]] + 32768) >> 16);
}

static inline void pick_bytes(const uint8_t *restrict source, size_t step, size_t count, uint8_t *restrict target)
{
#pragma GCC unroll 8
    for (size_t x = 0; x < count; x++)
        target[x] = source[x * step];
}

/* Gives a source row with its channels apart, `source_pitch` bytes each. */
static void split_channels(const tn_resizer *r, size_t y, uint8_t *restrict planes)
{
    const uint8_t *restrict row = r->pixels + y * r->stride + r->source_left * r->pixel_bytes;
    size_t width = r->source_width, step = r->pixel_bytes;
    if (step > 1 && r->channels == 1) {
        for (size_t x = 0; x < width; x++)
            planes[x] = luma(row + x * step, r->channel_offsets);
        return;
    }
    for (size_t c = 0; c < r->channels; c++, planes += r->source_pitch) {
        const uint8_t *channel = row + r->channel_offsets[c];
        if (step == 1)
            memcpy(planes, row, width);
        else if (step == 3)
            pick_bytes(channel, 3, width, planes);
        else
            pick_bytes(channel, 4, width, planes);
    }
}

static void spread_to_pairs(const uint8_t *restrict plane, size_t count, int16_t *restrict pairs)
{
    for (size_t done = 0; done < count; done += BLOCK, plane += BLOCK, pairs += 2 * BLOCK) {
        for (size_t x = 0; x < BLOCK; x++) {
            pairs[2 * x] = (int16_t)(plane[x] << SPLIT_BITS);
            pairs[2 * x + 1] = plane[x];
        }
    }
}

static inline void sum_taps(const tn_resizer *r, size_t tap_blocks, uint32_t *restrict sums)
{
    for (size_t x = 0; x < r->width; x++) {
        const int16_t *pairs = r->line + 2 * r->row_starts[x], *weights = r->row_weights + 2 * x * r->row_taps;
        int32_t sum = 0;
        for (size_t i = 0; i < tap_blocks * 2 * TAP_BLOCK; i++)
            sum += pairs[i] * weights[i];
        sums[x] = (uint32_t)sum;
    }
}

/* Thousands of rounded weights can add up to a little over 1, hence the limit. */
static void round_sums(const uint32_t *restrict sums, size_t count, uint8_t *restrict pixels)
{
    for (size_t done = 0; done < count; done += BLOCK, sums += BLOCK, pixels += BLOCK) {
        for (size_t x = 0; x < BLOCK; x++) {
            int16_t value = (int16_t)((sums[x] + HALF) >> WEIGHT_BITS);
            pixels[x] = (uint8_t)(value < 255 ? value : 255);
        }
    }
}

/* From r->planes to the result's width. */
static void resize_row(const tn_resizer *r, uint8_t *resized)
{
    if (r->x.resized == r->x.source) {
        memcpy(resized, r->planes, r->channels * r->pitch);
        return;
    }
    for (size_t c = 0; c < r->channels; c++) {
        spread_to_pairs(r->planes + c * r->source_pitch, r->source_pitch, r->line);
        /* The commonest lengths are constants, so that their loops vanish. */
        if (r->used_row_taps == TAP_BLOCK)
            sum_taps(r, 1, r->sums);
        else if (r->used_row_taps == 2 * TAP_BLOCK)
            sum_taps(r, 2, r->sums);
        else
            sum_taps(r, r->used_row_taps / TAP_BLOCK, r->sums);
        round_sums(r->sums, r->pitch, resized + c * r->pitch);
    }
}

static void read_row(const tn_resizer *r, size_t y, uint8_t *row)
{
    split_channels(r, y, r->columns_first ? row : r->planes);
    if (!r->columns_first)
        resize_row(r, row);
}

/* In halves, since 16-bit multiplies are the ones that every vector unit has. */
static void add_row(const uint8_t *restrict row, uint16_t high, uint16_t low, size_t count, uint32_t *restrict sums)
{
    for (size_t done = 0; done < count; done += BLOCK, row += BLOCK, sums += BLOCK)
        for (size_t x = 0; x < BLOCK; x++)
            sums[x] += (uint32_t)row[x] * low + ((uint32_t)(uint16_t)(row[x] * high) << 16);
}

typedef struct blend {
    size_t positions[2];
    int32_t weights[2];
} blend;

/* OpenCV moves the whole weight to the edge's pixel along a row, but not along a column. */
static blend find_blend(const tn_image_axis *axis, size_t position, bool is_row)
{
    double scale = 1 / ((double)axis->resized / (double)axis->source);
    float center = (float)(((double)(axis->first + position) + 0.5) * scale - 0.5), left = floorf(center);
    float last = (float)(axis->source - 1), share = is_row && (left < 0 || left >= last) ? 0 : center - left;
    return (blend){{(size_t)fminf(fmaxf(left, 0), last), (size_t)fminf(left + 1, last)},
                   {(int32_t)rintf((1 - share) * 2048), (int32_t)rintf(share * 2048)}};
}

static int32_t sample(const tn_resizer *r, size_t x, size_t y, size_t channel)
{
    const uint8_t *pixel = r->pixels + y * r->stride + x * r->pixel_bytes;
    return r->channels == 1 ? luma(pixel, r->channel_offsets) : pixel[r->channel_offsets[channel]];
}

static const uint8_t *blend_row(const tn_resizer *r, size_t y)
{
    blend down = find_blend(&r->y, y, false);
    for (size_t x = 0; x < r->width; x++) {
        blend across = find_blend(&r->x, x, true);
        for (size_t c = 0; c < r->channels; c++) {
            int32_t sum = 2;
            for (size_t i = 0; i < 2; i++) {
                int32_t row = across.weights[0] * sample(r, across.positions[0], down.positions[i], c) +
                              across.weights[1] * sample(r, across.positions[1], down.positions[i], c);
                sum += down.weights[i] * (row >> 4) >> 16;
            }
            r->result[c * r->pitch + x] = (uint8_t)(sum >> 2);
        }
    }
    return r->result;
}

const uint8_t *tn_resizer_row(tn_resizer *r, size_t y)
{
    if (r->filter == TENON_FILTER_OPENCV)
        return blend_row(r, y);
    if (r->y.resized == r->y.source) {
        read_row(r, (size_t)r->y.first + y, r->result);
        return r->result;
    }
    size_t row_bytes = r->channels * r->ring_pitch;
    span taps = find_weights(&r->y, y, r->weights);
    for (; r->rows_read < taps.start + taps.count; r->rows_read++)
        read_row(r, r->rows_read, r->ring + r->rows_read % r->column_taps * row_bytes);
    memset(r->sums, 0, row_bytes * sizeof *r->sums);
    for (size_t i = 0; i < taps.count; i++)
        add_row(r->ring + (taps.start + i) % r->column_taps * row_bytes, (uint16_t)(r->weights[i] >> 16),
                (uint16_t)r->weights[i], row_bytes, r->sums);
    round_sums(r->sums, row_bytes, r->columns_first ? r->planes : r->result);
    if (r->columns_first)
        resize_row(r, r->result);
    return r->result;
}
