/* NEON with sdot, which takes signed bytes on both sides. Flipping an input's top bit subtracts 128 from it, and
 * 128 times the sum of the weights makes up for that. */
#include "runtime/kernels/arm/neon_tile.h"

#define TOP_BITS vdupq_n_s8(INT8_MIN)

static inline vi vi_dot(vi sums, vi bytes, vi weights, bool pairs_fit)
{
    (void)pairs_fit;
    int8x16_t w = (int8x16_t)weights;
    return (vi)vdotq_s32((int32x4_t)sums, (int8x16_t)bytes ^ TOP_BITS, w) - (vi)vdotq_s32(vdupq_n_s32(0), TOP_BITS, w);
}

#define SIGNED_DOT_EXCESS 0
#define vi_dot_signed(sums, inputs, weights)                                                                           \
    ((vi)vdotq_s32((int32x4_t)(sums), (int8x16_t)(inputs), (int8x16_t)(weights)))

#include "runtime/kernels/generic/integer_kernels.h"

TN_SPECIALIZED int words_per_load(tile_shape shape)
{
    (void)shape;
    return LANES;
}

TN_SPECIALIZED vb prepare_inputs(tile_shape shape, vb words)
{
    return shape.kind == SHORTS ? words : words ^ (vb)TOP_BITS;
}

/* A tile of one row makes up for the flip as it goes, so that it reads its weights once. Taller ones leave that to
 * multiply_flipped. */
TN_SPECIALIZED void multiply_word(tile_shape shape, const vb *inputs, int word, const void *weights,
                                  vi sums[][TN_TILE_VECTORS])
{
    if (shape.kind == SHORTS) {
        multiply_shorts(shape, inputs, word, weights, sums);
        return;
    }
    int8x16_t w[TN_TILE_VECTORS];
    TN_UNROLL
    for (int v = 0; v < shape.vectors; v++)
        w[v] = vld1q_s8((const int8_t *)weights + v * BYTE_LANES);
    TN_UNROLL
    for (int i = 0; i < shape.rows * shape.vectors; i++) {
        int m = i % shape.rows, v = i / shape.rows;
        BY_WORD_LANE("sdot %0.4s, %1.16b, %2.4b[%3]", sums[m][v], w[v], inputs[m], word)
        if (shape.rows == 1)
            BY_WORD_LANE("sdot %0.4s, %1.16b, %2.4b[%3]", sums[EXCESS_ROW][v], w[v], TOP_BITS, 0)
    }
}

/* adjusted[n] = bias[n] + 128 * the sum of column n, for one panel. */
static void adjust_bias(const int32_t *bias, const int8_t *weights, size_t depth, int32_t *adjusted)
{
    int32x4_t sums[TN_TILE_VECTORS] = {0};
    for (; depth; depth--) {
        TN_UNROLL
        for (size_t v = 0; v < TN_TILE_VECTORS; v++, weights += BYTE_LANES)
            sums[v] = vdotq_s32(sums[v], vld1q_s8(weights), TOP_BITS);
    }
    TN_UNROLL
    for (size_t v = 0; v < TN_TILE_VECTORS; v++)
        vi_store(adjusted + v * LANES, vi_load(bias + v * LANES) - (vi)sums[v]);
}

/* Each panel becomes a product of its own, whose tiles all share one adjusted bias. */
static void multiply_flipped(const tn_product *p, size_t rows, size_t column)
{
    if (rows == 1) {
        wide_multiply(p, rows, column);
        return;
    }
    for (; column < p->column_end; column += TN_PANEL) {
        int32_t bias[TN_PANEL];
        tn_requantization q;
        tn_product panel = columns_from(p, column, TN_PANEL, &q);
        adjust_bias(panel.bias, panel.weights, tn_product_words(p), bias);
        panel.bias = bias;
        wide_multiply(&panel, rows, 0);
    }
}

/* A strip is a whole row group. The weights of its rows of padding go into the bias, so those rows may hold
 * anything. */
#define STRIP_ROWS TN_DOT_BYTES
#define STRIP_VECTORS 2
#define STRIP_PIPELINED 0

#include "runtime/kernels/arm/neon_depthwise.h"

TN_SPECIALIZED strip *list_strips(const tn_row_group *group, size_t channel, const int32_t *weights, int kernel,
                                  uint8_t zero, strip *strips, vi *bias)
{
    vi real = vi_all((int32_t)group->real), left_out = vi_select(real, (vi)TOP_BITS, (vi)vb_all(zero));
    TN_UNROLL
    for (int i = 0; i < TN_DOT_BYTES; i++)
        strips->rows[i] = group->rows[i] + channel;
    TN_UNROLL
    for (int tap = 0; tap < kernel; tap++, weights += TN_PANEL) {
        TN_UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            vi w = vi_load(weights + v * LANES);
            strips->taps[tap].parts[v] = (vb)(w & real);
            bias[v] = vi_dot(bias[v], left_out, w, false);
        }
    }
    return strips + 1;
}

TN_SPECIALIZED strip_column prepare_column(const uint8x8_t *rows, uint8_t zero)
{
    (void)zero;
    uint16x8_t upper = zip_bytes(rows[0], rows[1]), lower = zip_bytes(rows[2], rows[3]);
    return (strip_column){{(vb)vzip1q_u16(upper, lower) ^ (vb)TOP_BITS, (vb)vzip2q_u16(upper, lower) ^ (vb)TOP_BITS}};
}

TN_SPECIALIZED void multiply_column(strip_column inputs, strip_column weights, vi *sums)
{
    TN_UNROLL
    for (int v = 0; v < STRIP_VECTORS; v++)
        __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums[v]) : "w"(inputs.parts[v]), "w"(weights.parts[v]));
}

#define wide_multiply multiply_flipped
#define wide_depthwise_row strip_depthwise_row
tn_kernel_table tn_dotprod_integer_kernels = {TN_INTEGER_KERNELS};
