#include "runtime/image/resize.h"

#include "runtime/image/weights.h"

static size_t round_up(size_t size, size_t multiple)
{
    return (size + multiple - 1) / multiple * multiple;
}

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

void *tn_take_image_scratch(tn_image_scratch *scratch, uint64_t count, size_t item_bytes)
{
    void *part = scratch->memory ? scratch->memory + scratch->used : NULL;
    scratch->used += (count * item_bytes + TN_IMAGE_ALIGNMENT - 1) / TN_IMAGE_ALIGNMENT * TN_IMAGE_ALIGNMENT;
    return part;
}

static bool blends(const tn_resizer *r)
{
    return r->layout->steps.filter == TENON_FILTER_OPENCV;
}

static tn_pixel_span columns_needed(const tn_resizer *r)
{
    const tn_image_axis *x = &r->layout->x;
    if (blends(r)) {
        size_t start = tn_blend_weights(x, 0, true).pixels[0];
        return (tn_pixel_span){start, tn_blend_weights(x, x->count - 1, true).pixels[1] + 1 - start};
    }
    tn_pixel_span first = tn_filter_weights(x, 0, NULL), last = tn_filter_weights(x, x->count - 1, NULL);
    return (tn_pixel_span){first.start, last.start + last.count - first.start};
}

static void take_memory(tn_resizer *r, tn_image_scratch *scratch)
{
    tn_row_taps *taps = &r->taps;
    const tn_frame *frame = r->reader.frame;
    taps->starts = tn_take_image_scratch(scratch, taps->count, sizeof *taps->starts);
    taps->weights = tn_take_image_scratch(scratch, (uint64_t)taps->count * taps->pair_room, sizeof **taps->weights);
    if (frame->is_yuv && frame->makes_grey)
        r->reader.converted = tn_take_image_scratch(scratch, r->reader.width + 2, sizeof *r->reader.converted);
    r->ring = tn_take_image_scratch(scratch, (uint64_t)r->slots * r->slot_words, sizeof *r->ring);
    r->slot_rows = tn_take_image_scratch(scratch, r->slots, sizeof *r->slot_rows);
    r->slot_ends = tn_take_image_scratch(scratch, r->slots, sizeof *r->slot_ends);
    size_t overhang = 2 * taps->pair_room * taps->packing.step + TN_TAP_PAIR_BYTES;
    r->line = tn_take_image_scratch(scratch, tn_frame_row_bytes(&r->reader) + (r->columns_first ? overhang : 0), 1);
    r->tap_rows = tn_take_image_scratch(scratch, r->slots, sizeof *r->tap_rows);
    r->weights = tn_take_image_scratch(scratch, larger(2 * taps->pair_room, r->slots), sizeof *r->weights);
    r->result = tn_take_image_scratch(scratch, round_up(taps->count, TN_COLUMN_BLOCK), sizeof *r->result);
}

void tn_plan_resizer(tn_resizer *r, const tn_image_layout *layout, const tn_frame *frame, tn_image_scratch *scratch)
{
    const tn_image_axis *x = &layout->x, *y = &layout->y;
    *r = (tn_resizer){.layout = layout, .taps = {.packing = frame->packing, .count = round_up(x->count, TN_TAP_GROUP)}};
    int64_t rows_lost = (int64_t)y->source - (int64_t)y->resized;
    r->columns_first = !blends(r) && rows_lost > 0 && rows_lost > 2 * ((int64_t)x->source - (int64_t)x->resized);
    r->taps.pair_room = blends(r) ? 1 : (tn_most_filter_taps(x) + 1) / 2;
    r->slots = blends(r) ? 2 : tn_most_filter_taps(y);

    tn_pixel_span columns = columns_needed(r);
    size_t step = frame->packing.step, row_bytes = columns.count * step;
    r->reader = (tn_frame_reader){
        .frame = frame, .left = x->source_start + columns.start, .top = y->source_start, .width = columns.count};
    if (r->columns_first) {
        r->reader.reach = round_up(row_bytes, TN_COLUMN_BLOCK * sizeof(uint32_t));
        r->words = r->reader.reach / sizeof(uint32_t);
        r->slot_words = tn_frame_row_bytes(&r->reader) / sizeof(uint32_t);
    } else {
        r->reader.reach = row_bytes + 2 * r->taps.pair_room * step + TN_TAP_PAIR_BYTES;
        r->words = round_up(x->count, TN_COLUMN_BLOCK);
        r->slot_words = blends(r) ? 2 * r->words : r->words;
    }
    take_memory(r, scratch);
}

static tn_pixel_span find_row_weights(const tn_resizer *r, size_t x)
{
    if (!blends(r))
        return tn_filter_weights(&r->layout->x, x, r->weights);
    tn_blend blend = tn_blend_weights(&r->layout->x, x, true);
    r->weights[0] = blend.weights[0];
    r->weights[1] = blend.weights[1];
    return (tn_pixel_span){blend.pixels[0], 2};
}

void tn_start_resizer(tn_resizer *r, const tn_pixel_kernels *kernels)
{
    r->reader.kernels = kernels;
    size_t left = r->reader.left - r->layout->x.source_start;
    tn_row_taps *taps = &r->taps;
    for (size_t x = 0; x < r->layout->x.count; x++) {
        tn_pixel_span span = find_row_weights(r, x);
        taps->starts[x] = (uint32_t)((span.start - left) * taps->packing.step);
        taps->pairs = larger(taps->pairs, (span.count + 1) / 2);
        for (size_t i = 0; i < span.count; i++)
            taps->weights[x / TN_TAP_GROUP * taps->pair_room + i / 2][x % TN_TAP_GROUP][i % 2] = r->weights[i];
    }
}

static const void *kept_row(tn_resizer *r, size_t y)
{
    size_t slot = y % r->slots;
    if (r->slot_ends[slot] == y + 1)
        return r->slot_rows[slot];
    uint32_t *room = r->ring + slot * r->slot_words;
    const uint8_t *row = tn_read_frame_row(&r->reader, y, r->columns_first ? room : r->line);
    if (blends(r))
        r->reader.kernels->blend_row(row, &r->taps, (int16_t *)room);
    else if (!r->columns_first)
        r->reader.kernels->filter_row(row, &r->taps, room);
    r->slot_ends[slot] = y + 1;
    return r->slot_rows[slot] = r->columns_first ? row : (const uint8_t *)room;
}

const uint32_t *tn_resize_row(tn_resizer *r, size_t y)
{
    const tn_pixel_kernels *kernels = r->reader.kernels;
    if (blends(r)) {
        tn_blend blend = tn_blend_weights(&r->layout->y, y, false);
        const int16_t *upper = kept_row(r, blend.pixels[0]);
        const int16_t *lower = blend.weights[1] ? kept_row(r, blend.pixels[1]) : upper;
        kernels->blend_column(upper, lower, blend.weights, r->words, r->result);
        return r->result;
    }
    tn_pixel_span span = tn_filter_weights(&r->layout->y, y, r->weights);
    for (size_t i = 0; i < span.count; i++)
        r->tap_rows[i] = kept_row(r, span.start + i);
    kernels->filter_column(r->tap_rows, r->weights, span.count, r->words, r->columns_first ? r->line : r->result);
    if (r->columns_first)
        kernels->filter_row((const uint8_t *)r->line, &r->taps, r->result);
    return r->result;
}
