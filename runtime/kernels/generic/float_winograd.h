/* Winograd's kernels for floats. Besides the transforms, they detect the uneven tiles (see tn_winograd_kernels), such
 * as one that holds a no-data value, and sum those tiles' windows directly. */
#ifndef TN_KERNELS_GENERIC_FLOAT_WINOGRAD_H
#define TN_KERNELS_GENERIC_FLOAT_WINOGRAD_H

#include "runtime/kernels/generic/float_winograd_points.h"

/* How many times larger than a reference pixel any input may be. The smaller transform rounds far less. */
#define MOST_CONTRAST(side) ((side) == 2 ? 256.0F : 32.0F)

/* Beyond this, a transform might overflow where the direct sum does not. */
#define LARGEST_INPUT 0x1p90F

/* The largest magnitudes so far: as they are, and times their gains, lest a channel in large units hide the others. */
typedef struct peaks {
    vf plain, weighted;
} peaks;

TN_SPECIALIZED void raise_peaks(peaks *p, vf magnitudes, vf gains)
{
    p->plain = vf_max(p->plain, magnitudes);
    p->weighted = vf_max(p->weighted, magnitudes * gains);
}

/* Of numbers; the lanes' order does not matter, so every instruction set decides alike. */
TN_SPECIALIZED float largest_lane(vf a)
{
    TN_UNROLL
    for (int distance = LANES / 2; distance; distance /= 2)
        a = vf_max(a, vf_swap(a, distance));
    return vf_first(a);
}

/* Returns the inputs' sum, which keeps a NaN that a maximum may drop. */
TN_SPECIALIZED vf survey_vector(const tn_winograd_survey *s, size_t channel, size_t count, size_t columns, peaks *all,
                                peaks *references)
{
    vf gains = vf_load(s->gains + channel), largest = vf_all(0), total = vf_all(0);
    for (size_t row = 0; row < s->rows; row++) {
        const float *x = s->x + (ptrdiff_t)row * s->row_stride + channel;
        vf sum = vf_load_some(x, count), peak = vf_abs(sum);
        TN_UNROLL
        for (size_t column = 1; column < MAX_POINTS; column++) {
            if (column >= columns)
                continue;
            vf cell = vf_load_some(x + (ptrdiff_t)column * s->pixel_stride, count);
            peak = vf_max(peak, vf_abs(cell));
            sum += cell;
        }
        largest = vf_max(largest, peak);
        total += sum;
    }
    raise_peaks(all, largest, gains);
    TN_UNROLL
    for (int i = 0; i < 4; i++)
        raise_peaks(&references[i], vf_abs(vf_load_some(s->references[i] + channel, count)), gains);
    return total;
}

TN_SPECIALIZED bool tile_is_even(const tn_winograd_survey *s, int side)
{
    vf total = vf_all(0);
    peaks all = {total, total}, references[4] = {all, all, all, all};
    size_t channel = 0;
    if (s->columns == (size_t)side + 2)
        for (; channel + LANES <= s->channels; channel += LANES)
            total += survey_vector(s, channel, LANES, (size_t)side + 2, &all, references);
    for (; channel < s->channels; channel += LANES)
        total += survey_vector(s, channel, s->channels - channel, s->columns, &all, references);
    float plain = largest_lane(all.plain), weighted = largest_lane(all.weighted);
    bool even = !isnan(vf_fold_lanes(TN_FOLD_SUM, total)) && plain <= LARGEST_INPUT;
    TN_UNROLL
    for (int i = 0; i < 4; i++)
        even = even && plain <= MOST_CONTRAST(side) * largest_lane(references[i].plain) &&
               weighted <= MOST_CONTRAST(side) * largest_lane(references[i].weighted);
    return even;
}

/* Along one axis, the first three points of a transformed kernel and its last to its three taps. */
TN_SPECIALIZED void points_to_taps(int side, const vf *points, vf *taps)
{
    if (side == 2) {
        taps[0] = points[0];
        taps[1] = points[1] - points[2];
        taps[2] = points[3];
        return;
    }
    taps[0] = points[0] * vf_all(4);
    taps[1] = (points[2] - points[1]) * vf_all(3);
    taps[2] = points[3] * vf_all(4);
}

/* A bundle holds only the transformed kernels. A tap of 0 must come back as 0, since it may meet a huge input; all do
 * but the middle one, which is left with the rounding of four points. */
TN_SPECIALIZED void recover_kernel(const float *weights, size_t point_stride, int side, vf taps[3][3])
{
    vf rows[3][4], points[4], line[3], rounding = vf_all(0);
    TN_UNROLL
    for (int column = 0; column < 4; column++) {
        TN_UNROLL
        for (int row = 0; row < 4; row++) {
            int point = (column < 3 ? column : side + 1) * (side + 2) + (row < 3 ? row : side + 1);
            points[row] = vf_load(weights + (size_t)point * point_stride);
        }
        if (column == 1 || column == 2)
            rounding += vf_abs(points[1]) + vf_abs(points[2]);
        points_to_taps(side, points, line);
        TN_UNROLL
        for (int row = 0; row < 3; row++)
            rows[row][column] = line[row];
    }
    TN_UNROLL
    for (int row = 0; row < 3; row++)
        points_to_taps(side, rows[row], taps[row]);
    rounding *= vf_all(side == 2 ? 0x1p-22F : 9 * 0x1p-22F);
    taps[1][1] = vf_if_less(vf_abs(taps[1][1]), rounding, vf_all(0), taps[1][1]);
}

TN_SPECIALIZED void tile_from_cells(const tn_winograd_cells *c, const tn_winograd_output *s, int side)
{
    for (size_t channel = 0; channel < s->channels; channel += LANES) {
        const float *weights = c->weights + channel / TN_PANEL * c->channels * TN_PANEL + channel % TN_PANEL;
        vf sums[4][4], taps[3][3];
        TN_UNROLL
        for (int i = 0; i < side * side; i++)
            sums[i / side][i % side] = vf_all(0);
        for (size_t input = 0; input < c->channels; input++, weights += TN_PANEL) {
            recover_kernel(weights, c->point_stride, side, taps);
            const float *cell = c->cells + input;
            TN_UNROLL
            for (int row = 0; row < side + 2; row++) {
                TN_UNROLL
                for (int column = 0; column < side + 2; column++, cell += c->cell_stride) {
                    TN_UNROLL
                    for (int tap = 0; tap < 9; tap++) {
                        int y = row - tap / 3, x = column - tap % 3;
                        if (y >= 0 && y < side && x >= 0 && x < side)
                            sums[y][x] = vf_fma(vf_all(*cell), taps[tap / 3][tap % 3], sums[y][x]);
                    }
                }
            }
        }
        TN_UNROLL
        for (size_t row = 0; row < (size_t)side; row++)
            if (row < s->rows)
                finish_line(s, row, channel, s->channels - channel, side, sums[row]);
    }
}

#define DEFINE_WINOGRAD(side)                                                                                          \
    static void to_points_##side(const tn_winograd_input *tile)                                                        \
    {                                                                                                                  \
        tile_to_points(tile, side);                                                                                    \
    }                                                                                                                  \
    static void from_points_##side(const tn_winograd_output *tile)                                                     \
    {                                                                                                                  \
        tile_from_points(tile, side);                                                                                  \
    }                                                                                                                  \
    static bool is_even_##side(const tn_winograd_survey *tile)                                                         \
    {                                                                                                                  \
        return tile_is_even(tile, side);                                                                               \
    }                                                                                                                  \
    static void from_cells_##side(const tn_winograd_cells *cells, const tn_winograd_output *tile)                      \
    {                                                                                                                  \
        tile_from_cells(cells, tile, side);                                                                            \
    }                                                                                                                  \
    static const tn_winograd_kernels float_winograd_##side = {LANES, to_points_##side, from_points_##side,             \
                                                              is_even_##side, from_cells_##side}

DEFINE_WINOGRAD(2);
DEFINE_WINOGRAD(4);

#endif
