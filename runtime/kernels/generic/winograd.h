/* Winograd's transforms for a 3x3 kernel, on the points 0, 1, -1 and infinity for a side of 2, with 2 and -2 as well
 * for a side of 4. The including file defines the vectors `vc`, of CELL_LANES inputs, and `vw`, of LANES products, and
 * for both vw_mul_add(a, k, b) = a * k + b for a whole k. */
#ifndef TN_KERNELS_GENERIC_WINOGRAD_H
#define TN_KERNELS_GENERIC_WINOGRAD_H

#include "runtime/kernels/generic/vector.h"

#include <string.h>

#define MAX_POINTS 6 /* along one axis */

/* Along one axis, side + 2 inputs to as many points. */
TN_SPECIALIZED void line_to_points(int side, const vc *d, vc *points)
{
    if (side == 2) {
        points[0] = d[0] - d[2];
        points[1] = d[1] + d[2];
        points[2] = d[2] - d[1];
        points[3] = d[3] - d[1];
        return;
    }
    vc even = vw_mul_add(d[2], -4, d[4]), odd = vw_mul_add(d[1], -4, d[3]), outer = d[4] - d[2], inner = d[3] - d[1];
    points[0] = vw_mul_add(d[0] - d[2], 4, outer);
    points[1] = even + odd;
    points[2] = even - odd;
    points[3] = vw_mul_add(inner, 2, outer);
    points[4] = vw_mul_add(inner, -2, outer);
    points[5] = vw_mul_add(inner, -4, d[5] - d[3]);
}

/* Along one axis, side + 2 products to `side` outputs. The weights' last point is stored at a quarter of its size, so
 * that integer ones fit 16 bits. */
TN_SPECIALIZED void points_to_line(int side, const vw *m, vw *line)
{
    vw sum = m[1] + m[2], difference = m[1] - m[2];
    if (side == 2) {
        line[0] = m[0] + sum;
        line[1] = difference + m[3];
        return;
    }
    vw far_sum = m[3] + m[4], far_difference = m[3] - m[4];
    line[0] = m[0] + sum + far_sum;
    line[1] = vw_mul_add(far_difference, 2, difference);
    line[2] = vw_mul_add(far_sum, 4, sum);
    line[3] = vw_mul_add(m[5], 4, vw_mul_add(far_difference, 8, difference));
}

/* The including file defines these too. The point `is_sum` is the only one that changes when a number is added to
 * every cell. The last turns one row of a tile's sums into outputs. */
TN_SPECIALIZED vc load_cell(const tn_winograd_input *s, ptrdiff_t at, size_t count);
TN_SPECIALIZED vc padding_cell(const tn_winograd_input *s);
TN_SPECIALIZED void store_point(void *row, size_t channel, size_t count, bool is_sum, vc point);
TN_SPECIALIZED void finish_line(const tn_winograd_output *s, size_t row, size_t channel, size_t count, int side,
                                const vw *line);

TN_SPECIALIZED void vector_to_points(const tn_winograd_input *s, size_t channel, size_t count, int side, bool whole)
{
    vc columns[MAX_POINTS][MAX_POINTS], line[MAX_POINTS], points[MAX_POINTS];
    TN_UNROLL
    for (int row = 0; row < side + 2; row++) {
        uint32_t inside = s->rows_inside >> row & 1 ? s->columns_inside : 0;
        ptrdiff_t at = s->corner + row * s->row_stride + (ptrdiff_t)channel;
        TN_UNROLL
        for (int column = 0; column < side + 2; column++, at += s->pixel_stride)
            line[column] = whole || inside >> column & 1 ? load_cell(s, at, count) : padding_cell(s);
        line_to_points(side, line, points);
        TN_UNROLL
        for (int column = 0; column < side + 2; column++)
            columns[column][row] = points[column];
    }
    uint8_t *to = s->points;
    TN_UNROLL
    for (int column = 0; column < side + 2; column++) {
        line_to_points(side, columns[column], points);
        TN_UNROLL
        for (int row = 0; row < side + 2; row++, to += s->point_bytes)
            store_point(to, channel, count, row == 1 && column == 1, points[row]);
    }
}

/* Points are numbered column by column. */
TN_SPECIALIZED void tile_to_points(const tn_winograd_input *tile, int side)
{
    const tn_winograd_input s = *tile;
    size_t channel = 0;
    if ((s.rows_inside & s.columns_inside) == (1U << (side + 2)) - 1)
        for (; channel + CELL_LANES <= s.channels; channel += CELL_LANES)
            vector_to_points(&s, channel, CELL_LANES, side, true);
    for (; channel + CELL_LANES <= s.channels; channel += CELL_LANES)
        vector_to_points(&s, channel, CELL_LANES, side, false);
    if (channel < s.channels)
        vector_to_points(&s, channel, s.channels - channel, side, false);
}

TN_SPECIALIZED void vector_from_points(const tn_winograd_output *s, size_t channel, size_t count, int side)
{
    vw rows[MAX_POINTS][MAX_POINTS], points[MAX_POINTS], line[MAX_POINTS];
    const uint32_t *from = (const uint32_t *)s->points + channel;
    TN_UNROLL
    for (int column = 0; column < side + 2; column++) {
        TN_UNROLL
        for (int row = 0; row < side + 2; row++, from += TN_WINOGRAD_COLUMNS)
            memcpy(&points[row], from, sizeof(vw));
        points_to_line(side, points, line);
        TN_UNROLL
        for (int row = 0; row < side; row++)
            rows[row][column] = line[row];
    }
    TN_UNROLL
    for (size_t row = 0; row < (size_t)side; row++) {
        points_to_line(side, rows[row], line);
        if (row < s->rows)
            finish_line(s, row, channel, count, side, line);
    }
}

TN_SPECIALIZED void tile_from_points(const tn_winograd_output *tile, int side)
{
    const tn_winograd_output s = *tile;
    size_t channel = 0;
    for (; channel + LANES <= s.channels; channel += LANES)
        vector_from_points(&s, channel, LANES, side);
    if (s.channels % LANES)
        vector_from_points(&s, channel, s.channels % LANES, side);
}

#endif
