/* Normalisation and quantisation, as tables from each channel's 256 levels to the elements of an input. */
#ifndef TN_IMAGE_LEVELS_H
#define TN_IMAGE_LEVELS_H

#include "runtime/kernels/pixel_kernels.h"
#include "tenon/runtime.h"

#include <stdbool.h>

typedef union tn_level_table {
    uint8_t bits8[256];
    uint16_t bits16[256];
    uint32_t bits32[256];
    uint64_t bits64[256];
    float floats[256];
    double doubles[256];
} tn_level_table;

typedef struct tn_pixel_writer {
    const tn_pixel_kernels *kernels;
    size_t channels, element_bytes;
    ptrdiff_t x_step, channel_step; /* in elements */
    tn_level_table *tables;

    /* Vectors compute faster than they look up, so formulas replace the tables if they give the same bits. */
    bool has_lines, has_flips; /* with flips, a byte is its level with the bits of level 0's inverted */
    tn_level_line lines[3];
} tn_pixel_writer;

/* Fills in the tables and the formulas. */
void tn_find_levels(tn_pixel_writer *writer, const tenon_port *port);

/* `target` is the first channel of the first pixel. */
void tn_write_pixels(const tn_pixel_writer *writer, const uint32_t *pixels, size_t count, uint8_t *target);

#endif
