/* Normalisation and quantisation, as a table from a pixel's 256 levels to the elements of an input. */
#ifndef TN_IMAGE_LEVELS_H
#define TN_IMAGE_LEVELS_H

#include "tenon/runtime.h"

typedef union tn_levels {
    uint8_t bits8[256];
    uint16_t bits16[256];
    uint32_t bits32[256];
    uint64_t bits64[256];
    float floats[256];
    double doubles[256];
} tn_levels;

void tn_fill_levels(const tenon_port *port, size_t channel, tn_levels *levels);

/* Writes the elements for `count` pixels, `step` elements apart. */
void tn_store_levels(const tn_levels *levels, size_t element_bytes, const uint8_t *pixels, size_t count, void *target,
                     ptrdiff_t step);

#endif
