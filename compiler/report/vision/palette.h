/* The colour of each class, in every picture that Tenon draws. */
#ifndef TN_VISION_PALETTE_H
#define TN_VISION_PALETTE_H

#include <stddef.h>
#include <stdint.h>

typedef struct tn_color {
    uint8_t rgb[3];
} tn_color;

/* Neighbouring numbers differ most, and all are light enough for black text. */
tn_color tn_class_color(size_t class_number);

#endif
