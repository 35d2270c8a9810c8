/* Weights seldom repeat, so the gain is in entropy coding, and that needs like bytes together: one layer's, and of
 * those the bytes with the same place in each number. A float's exponent then shrinks although its mantissa cannot. */
#include "compiler/export/bundle/compress.h"

#include "compiler/base/caller.h"
#include "runtime/format/bundle.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

/* Each plane pays for a frame and a code table, so smaller buffers share a piece with their neighbours. */
#define LEAST_PIECE_BYTES 2048

#define MOST_PLANES 4
#define TRIAL_BYTES (sizeof(tn_piece_record) + MOST_PLANES * ZSTD_COMPRESSBOUND(TN_MAX_PIECE_BYTES / MOST_PLANES))

typedef struct compressor {
    ZSTD_CCtx *context;
    uint8_t plane[TN_MAX_PIECE_BYTES];
    uint8_t trials[2][TRIAL_BYTES];
} compressor;

/* Returns the size of the result, or SIZE_MAX if memory ran out. */
static size_t try_piece(compressor *c, const uint8_t *from, tn_piece_record piece, uint8_t *to)
{
    memcpy(to, &piece, sizeof piece);
    size_t size = sizeof piece, count = piece.bytes / piece.planes;
    for (size_t p = 0; p < piece.planes; p++) {
        for (size_t i = 0; i < count; i++)
            c->plane[i] = from[i * piece.planes + p];
        size_t stored = ZSTD_compress2(c->context, to + size, TRIAL_BYTES - size, c->plane, count);
        if (ZSTD_isError(stored))
            return SIZE_MAX;
        size += stored;
    }
    return size;
}

static void append_piece(compressor *c, const uint8_t *from, uint32_t bytes, tn_buffer *out)
{
    size_t best = 0, best_size = SIZE_MAX;
    for (uint32_t planes = 1; planes <= MOST_PLANES && bytes % planes == 0; planes *= 2) {
        size_t size = try_piece(c, from, (tn_piece_record){bytes, planes}, c->trials[!best]);
        out->failed |= size == SIZE_MAX;
        if (size < best_size) {
            best = !best;
            best_size = size;
        }
    }
    if (!out->failed)
        tn_buffer_append(out, c->trials[best], best_size);
}

static void append_pieces(compressor *c, const tn_buffer *plain, const size_t *starts, size_t count,
                          const tenon_limits *limits, tn_buffer *out)
{
    for (size_t at = 0, next = 0; at < plain->size && !out->failed && !tn_check_cancelled(limits, NULL);) {
        size_t end = plain->size - at < TN_MAX_PIECE_BYTES ? plain->size : at + TN_MAX_PIECE_BYTES;
        for (; next < count && starts[next] < end; next++) {
            size_t following = (next + 1 < count ? starts[next + 1] : plain->size) - starts[next];
            if (starts[next] > at && (starts[next] - at >= LEAST_PIECE_BYTES || following >= LEAST_PIECE_BYTES))
                end = starts[next];
        }
        append_piece(c, (const uint8_t *)plain->data + at, (uint32_t)(end - at), out);
        at = end;
    }
}

tenon_status tn_compress(const tn_buffer *plain, const size_t *starts, size_t start_count, const tenon_limits *limits,
                         tn_buffer *out, tenon_error *error)
{
    compressor *c = malloc(sizeof *c);
    if (!c)
        return tn_out_of_memory(error);
    c->context = ZSTD_createCCtx();
    /* Short matches in weights are chance, and cost more than the bytes that they replace. */
    out->failed |= !c->context || ZSTD_isError(ZSTD_CCtx_setParameter(c->context, ZSTD_c_compressionLevel, 1)) ||
                   ZSTD_isError(ZSTD_CCtx_setParameter(c->context, ZSTD_c_minMatch, 7));
    append_pieces(c, plain, starts, start_count, limits, out);
    ZSTD_freeCCtx(c->context);
    free(c);
    return out->failed ? tn_out_of_memory(error) : tn_check_cancelled(limits, error);
}
