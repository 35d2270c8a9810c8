#include "runtime/steps/bands.h"

#include "runtime/steps/image.h"

/* Each band reads all the weights again, so it must have enough pixels to pay for that. */
#define MIN_BAND_PIXELS 192
#define THIN_BAND_ROWS 8 /* for rows of one pixel, where RAM is scarce */

#define CACHED_PASS_TILES 12 /* enough if the weights stay in the cache */
#define LEAST_PASS_TILES 24  /* if they do not */

/* At least 1. */
static uint64_t parts_of(uint64_t total, uint64_t part)
{
    return part && total > part ? (total - 1) / part + 1 : 1;
}

/* Evens out the parts of `total`, each of which has at most `most`. */
static uint32_t even_part(uint64_t total, uint64_t most)
{
    return (uint32_t)parts_of(total, parts_of(total, most));
}

/* A staged band shares L2 with the weights. */
static uint32_t staged_rows(const tn_target *target, const tn_product_step *s)
{
    if (target->scarce_memory) /* a row at a time, unless a row is one pixel */
        return s->columns.output == 1 && s->rows.output >= THIN_BAND_ROWS ? THIN_BAND_ROWS : 1;
    uint64_t rows = target->l2_bytes / 4 / tn_format_bytes(s->formats.input) /
                    tn_window_span(&s->columns, s->columns.output) / s->group_inputs / s->rows.stride;
    uint64_t least = parts_of(MIN_BAND_PIXELS, s->columns.output);
    return even_part(s->rows.output, rows < least ? least : rows);
}

/* A pass's tiles should stay in L2 once they are transformed. */
uint32_t tn_most_pass_tiles(const tn_target *target, const tn_product_step *s)
{
    uint64_t across = tn_winograd_side(s) + 2;
    if (!tn_comes_from_memory(target, (double)tn_weight_bytes(s)))
        return CACHED_PASS_TILES;
    uint64_t most = target->l2_bytes / (tn_filter_bytes(s) + across * across * TN_WINOGRAD_COLUMNS * sizeof(float));
    return most < LEAST_PASS_TILES ? LEAST_PASS_TILES : (uint32_t)tn_min((size_t)most, TN_MAX_WINOGRAD_TILES);
}

uint32_t tn_best_band(const tn_target *target, const tn_product_step *s)
{
    uint32_t side = tn_winograd_side(s);
    if (!side)
        return staged_rows(target, s);
    uint64_t tiles = tn_times(s->batch, tn_times(parts_of(s->rows.output, side), parts_of(s->columns.output, side)));
    return even_part(tiles, tn_most_pass_tiles(target, s));
}

void tn_refit_band(const tn_target *target, tn_product_step *s, uint64_t scratch_bytes)
{
    if (!s->band)
        return;
    s->band = tn_best_band(target, s);
    while (s->band > 1 &&
           (tn_winograd_side(s) ? tn_winograd_scratch_bytes(s) : tn_image_scratch_bytes(s)) > scratch_bytes)
        s->band -= s->band / 8 + 1;
}
