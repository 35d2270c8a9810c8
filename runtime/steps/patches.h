/* Convolution as a matrix product whose rows are the windows, read where they lie. Float and integer steps share this:
 * it splits the work, stages padded input and lists the windows, and they multiply. */
#ifndef TN_STEPS_PATCHES_H
#define TN_STEPS_PATCHES_H

#include "runtime/steps/step.h"

/* Each takes two words of stack, so emitted C sets fewer. */
#ifndef TN_MAX_CHUNK_PIXELS
#define TN_MAX_CHUNK_PIXELS 240
#endif

/* Checks the input and the output, and sets the scratch size and the cost. Returns the number of output pixels. */
uint64_t tn_check_conv_layout(tn_checker *c, const tn_conv_layout *conv, size_t input_bytes, size_t result_bytes);

/* Some pixels and some columns of one group. The product has its input, weights, bias, output and last column set. The
 * step sets what else its tiles read: the residual and the clamp, or the requantisation. */
typedef struct tn_chunk {
    tn_product product;
    size_t pixel, pixels, column, columns;
    size_t channel; /* the group's first in y */
    size_t place;   /* the group's first in a packed bias */
} tn_chunk;

typedef struct tn_convolution {
    const tn_conv_layout *layout;
    const tn_task *task;
    size_t input_bytes, result_bytes;
    uint8_t padding; /* each byte of it */
    const void *record;
    void (*multiply)(const void *record, const tn_task *task, tn_chunk *chunk);
} tn_convolution;

void tn_convolve(const tn_convolution *convolution);

#endif
