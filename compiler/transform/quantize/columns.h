/* Measures a tensor's error column by column, relative to each column's own signal. A column is all the elements with
 * one index along some axis, such as a channel. Otherwise large columns, such as boxes beside scores, or one large
 * sample, could hide large errors in the rest.
 *
 * "Noise" is the squared error divided by the squared signal, so 0.01 is 20 dB. */
#ifndef TN_QUANTIZE_COLUMNS_H
#define TN_QUANTIZE_COLUMNS_H

#include "compiler/transform/quantize/quantizer.h"

/* A "cut" divides a tensor into columns along one axis: element i, in the stored order, is in column i / inner %
 * count. The count is fixed, but the other sizes may be open, so the calls take each sample's `variables`. */
typedef struct tn_columns {
    const tn_tensor *tensor;
    int64_t count, inner;
    bool probabilities;            /* all on one scale, and the large ones matter most */
    int64_t row_length, row_inner; /* unless 0, only differences matter along this axis, as before an arg-max */

    double *means, *variances; /* [column][sample], while the columns are learnt */
    size_t learnt;             /* the samples so far that were not empty */
    int64_t learnt_length;     /* of a column, over all of them */
    double *centres, *signals; /* per column: its usual value, and its usual squared distance from that */
    double *scratch;
    float *centred; /* room for two tensors, if there are rows */

    /* Sums over the samples that were compared. */
    size_t compared, counted;
    double *column_noise;
    double energy, error;
    double worst_sample;
    size_t worst_place;
} tn_columns;

typedef struct tn_noise {
    double mean, worst_sample, worst_column;
    double overall; /* the mean, unless a sample or a column is far worse */
} tn_noise;

/* Set the first group of fields before this. False when memory runs out. */
bool tn_allocate_columns(tn_columns *columns, size_t sample_count, tn_arena *arena);

/* Takes the float model's values for each sample in turn. */
void tn_learn_columns(tn_columns *columns, const int64_t *variables, const float *exact, size_t sample,
                      size_t sample_count);

void tn_clear_columns(tn_columns *columns);

/* Gives one sample's noise. Unless it `counts`, it is left out of the means, though it can be the worst sample. An
 * empty one never counts. */
double tn_compare_columns(tn_columns *columns, const int64_t *variables, const float *exact, const float *quantized,
                          bool counts);

tn_noise tn_noise_of(const tn_columns *columns);

#endif
