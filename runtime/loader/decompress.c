/* Undoes compiler/export/bundle/compress.c. A runtime that is built without zstd leaves this file out. */
#include "runtime/loader/loader.h"

#include <string.h>

/* For a context in memory of our own, which needs no heap and can be wiped. */
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#define MAX_PLANE_BYTES (TN_MAX_PIECE_BYTES / 2)

typedef struct reader {
    const uint8_t *next, *end;
    ZSTD_DCtx *context;
    uint8_t *plane;
} reader;

size_t tn_decompression_bytes(void)
{
    return MAX_PLANE_BYTES + ZSTD_estimateDCtxSize();
}

static bool read_frame(reader *r, uint8_t *to, size_t bytes)
{
    /* The library may also know formats from before its version 1, which bundles do not use. */
    const uint32_t magic = ZSTD_MAGICNUMBER;
    size_t left = (size_t)(r->end - r->next);
    if (left < sizeof magic || memcmp(r->next, &magic, sizeof magic) != 0)
        return false;
    size_t stored = ZSTD_findFrameCompressedSize(r->next, left);
    if (ZSTD_isError(stored) || ZSTD_decompressDCtx(r->context, to, bytes, r->next, stored) != bytes)
        return false;
    r->next += stored;
    return true;
}

/* Returns the piece's bytes, or 0 if it is damaged. */
static size_t read_piece(reader *r, uint8_t *to, size_t room)
{
    tn_piece_record piece;
    if ((size_t)(r->end - r->next) < sizeof piece)
        return 0;
    memcpy(&piece, r->next, sizeof piece);
    r->next += sizeof piece;
    if (piece.bytes > tn_min(room, TN_MAX_PIECE_BYTES))
        return 0;
    if (piece.planes == 1)
        return read_frame(r, to, piece.bytes) ? piece.bytes : 0;
    if ((piece.planes != 2 && piece.planes != 4) || piece.bytes % piece.planes)
        return 0;
    const uint8_t *plane = r->plane;
    size_t planes = piece.planes, count = piece.bytes / planes;
    for (size_t p = 0; p < planes; p++) {
        if (!read_frame(r, r->plane, count))
            return 0;
        for (size_t i = 0; i < count; i++)
            to[i * planes + p] = plane[i];
    }
    return piece.bytes;
}

bool tn_decompress(const uint8_t *pieces, size_t size, uint8_t *plain, size_t plain_bytes, uint8_t *work)
{
    reader r = {pieces, pieces + size, ZSTD_initStaticDCtx(work + MAX_PLANE_BYTES, ZSTD_estimateDCtxSize()), work};
    for (size_t done = 0; done < plain_bytes;) {
        size_t bytes = r.context ? read_piece(&r, plain + done, plain_bytes - done) : 0;
        if (!bytes)
            return false;
        done += bytes;
    }
    return tn_is_zero(r.next, (size_t)(r.end - r.next));
}
