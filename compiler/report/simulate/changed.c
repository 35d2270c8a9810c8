#include "compiler/report/simulate/changed.h"

#include "compiler/data/encode.h"
#include "compiler/data/samples.h"
#include "compiler/report/vision/palette.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    THUMBNAIL_SIDE = 448,
    THUMBNAIL_QUALITY = 80,
    BLANK_LEVEL = 96,
    LONGEST_NAME = 200
};

tenon_status tn_keep_if_changed(tenon_findings *findings, const tn_frame *frame, double change, tn_kept_sample *kept,
                                tenon_error *error)
{
    *kept = (tn_kept_sample){0};
    size_t slot = findings->changed_count;
    if (slot == TENON_MAX_CHANGED) {
        slot = 0;
        for (size_t i = 1; i < TENON_MAX_CHANGED; i++)
            slot = findings->changed[i].change <= findings->changed[slot].change ? i : slot;
    }
    tenon_changed_sample *sample = &findings->changed[slot];
    if (!(change > sample->change))
        return TENON_OK;
    findings->changed_count += slot == findings->changed_count;
    *kept = (tn_kept_sample){sample, {&sample->original, &sample->quantized}, findings->arena + 1 + slot};
    tn_arena_free(kept->arena);
    double width = frame->placement.width, height = frame->placement.height;
    double scale = THUMBNAIL_SIDE / fmax(fmax(width, height), 1);
    *sample = (tenon_changed_sample){tn_arena_string(kept->arena, frame->name), .change = change,
                                     .width = (uint32_t)fmax(round(width * scale), 1),
                                     .height = (uint32_t)fmax(round(height * scale), 1)};
    return sample->name ? TENON_OK : tn_out_of_memory(error);
}

/* By way of an input, since the frame may have any format. */
static tenon_status resize(const tenon_image *image, const tenon_image *small, uint8_t *pixels, tenon_error *error)
{
    tenon_preprocess unscaled = {.struct_size = sizeof unscaled, .std = {1, 1, 1}};
    tenon_port port = {"thumbnail",
                       TENON_UINT8,
                       3,
                       {small->height, small->width, 3},
                       .bytes = (size_t)small->height * small->width * 3,
                       .preprocess = &unscaled};
    int64_t dims[TENON_MAX_RANK];
    return tn_preprocess_image(image, &port, pixels, dims, error);
}

/* Class 0 is usually the background, and stays as it is. */
static void lay_over(const tn_mask *mask, tenon_placement placement, const tenon_image *small, uint8_t *pixels)
{
    for (int i = 0; i < 3; i++) {
        placement.x[i] *= (double)small->width / placement.width;
        placement.y[i] *= (double)small->height / placement.height;
    }
    for (uint32_t y = 0; y < small->height; y++) {
        for (uint32_t x = 0; x < small->width; x++, pixels += 3) {
            uint8_t class_number = tn_class_at(mask, &placement, x, y);
            if (class_number == 0 || class_number == TN_NO_CLASS)
                continue;
            tn_color color = tn_class_color(class_number);
            for (int c = 0; c < 3; c++)
                pixels[c] = (uint8_t)((2 * pixels[c] + 3 * color.rgb[c]) / 5);
        }
    }
}

static tenon_status store_jpeg(const tenon_image *image, tn_arena *arena, tenon_shown_result *result,
                               tenon_error *error)
{
    tn_buffer file = {0};
    tenon_status status = tn_encode_jpeg(image, THUMBNAIL_QUALITY, &file, error);
    result->jpeg = status == TENON_OK ? tn_arena_copy(arena, file.data, file.size) : NULL;
    result->jpeg_bytes = file.size;
    tn_buffer_free(&file);
    return result->jpeg ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_draw_thumbnails(const tn_kept_sample *kept, const tn_frame *frame, const tn_mask *masks,
                                tenon_error *error)
{
    size_t bytes = (size_t)kept->sample->width * kept->sample->height * 3;
    uint8_t *plain = malloc(2 * bytes);
    if (!plain)
        return tn_out_of_memory(error);
    uint8_t *drawn = plain + bytes;
    tenon_image small = {.pixels = drawn, .width = kept->sample->width, .height = kept->sample->height};
    memset(plain, BLANK_LEVEL, bytes);
    tenon_status status = frame->image ? resize(frame->image, &small, plain, error) : TENON_OK;
    for (int side = 0; side < 2 && status == TENON_OK; side++) {
        memcpy(drawn, plain, bytes);
        if (masks)
            lay_over(&masks[side], frame->placement, &small, drawn);
        status = store_jpeg(&small, kept->arena, kept->results[side], error);
    }
    free(plain);
    return status;
}

tenon_answer tn_answer(const tn_class_names *names, uint32_t class_number, float score, tn_arena *arena)
{
    const char *name = class_number < names->count && *names->names[class_number]
                           ? tn_arena_format(arena, "%.*s", LONGEST_NAME, names->names[class_number])
                           : tn_arena_format(arena, "class %u", class_number);
    return (tenon_answer){name, class_number, .score = score};
}

static int compare_changes(const void *left, const void *right)
{
    const tenon_changed_sample *a = left, *b = right;
    return a->change != b->change ? (a->change > b->change ? -1 : 1) : strcmp(a->name, b->name);
}

void tn_sort_changed(tenon_findings *findings)
{
    qsort(findings->changed, findings->changed_count, sizeof *findings->changed, compare_changes);
}
