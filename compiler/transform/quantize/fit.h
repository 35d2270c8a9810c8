/* Fitting chooses a product's integer weights and bias so that its output stays close to the float one's, as GPTQ does.
 * The product is seen as groups of filters that each multiply a patch, which is a row of im2col: the input's channels
 * within the group, and for each of them the kernel's taps. */
#ifndef TN_QUANTIZE_FIT_H
#define TN_QUANTIZE_FIT_H

#include "compiler/transform/quantize/quantizer.h"

/* A product's input on some samples: in the float graph, and as the quantised graph holds it. */
typedef struct tn_recording {
    void *const *exact, *const *quantized;
    const int64_t *variables; /* [sample][variable] */
    size_t count;
} tn_recording;

tenon_status tn_fit_product(tn_quantizer *q, tn_stage *stage, const tn_recording *recording);

/* ---- patches.c ---- */

/* Patches from all over a recording. */
typedef struct tn_patches {
    const tn_recording *recording;
    const tn_tensor *input;
    bool is_signed;  /* any recorded bytes are int8 */
    bool is_rounded; /* the product reads the input in 8 or 16 bits */
    float unit;      /* of what is read: the step of those, or 1 */
    int64_t count, taps;
    int64_t *channel_strides; /* [sample], in the stored order */
    int32_t *samples;         /* [count] */
    int32_t *offsets;         /* [taps][count]: of the first channel, or -1 in the padding */
} tn_patches;

/* Picks at most `wanted` of them; false when memory runs out. */
bool tn_pick_patches(const tn_quantizer *q, const tn_stage *stage, const tn_recording *recording, int64_t wanted,
                     tn_arena *arena, tn_patches *patches);

/* Reads one element of every patch, in the patches' unit. `values` gets it as the quantised graph has it, and
 * `errors` gets the float graph's value minus that. */
void tn_read_patches(const tn_patches *patches, int64_t channel, int64_t tap, float gain, float *values, float *errors);

/* ---- matrix.c. Matrices are dense and row-major ---- */

float tn_dot_floats(const float *a, const float *b, int64_t count);

/* y += factor * x */
void tn_add_multiple(float *restrict y, float factor, const float *restrict x, int64_t count);

/* result [m][n] = a [m][k] times the transpose of b [n][k] */
tenon_status tn_multiply_rows(const tn_quantizer *q, const float *a, const float *b, int64_t m, int64_t n, int64_t k,
                              float *result);

/* Replaces the lower triangle of a covariance with L, where L times its transpose is the covariance with `damping`
 * added to the diagonal. */
void tn_cholesky(float *matrix, int64_t size, float damping);

#endif
