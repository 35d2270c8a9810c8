/* Running statistics of a float tensor against its quantised counterpart, in memory that no sample adds to. */
#ifndef TN_SIMULATE_COMPARE_H
#define TN_SIMULATE_COMPARE_H

#include "compiler/graph/type.h"
#include "compiler/report/simulate/findings.h"

/* Two tensors seen as a batch of maps, each with its channels first or last. */
typedef struct tn_pairing {
    int64_t batch, channels, cells;
    bool float_last, quantized_last;
    bool by_element; /* they are seen as one channel instead */
} tn_pairing;

/* False unless the shapes are the same but for the place of the channels. */
bool tn_pair_shapes(const tn_shape *original, bool float_last, const tn_shape *quantized, bool quantized_last,
                    tn_pairing *pairing);

/* For inputs and outputs: element by element if only sizes of 1 differ, else with the channels moved. */
bool tn_pair_ports(const tn_shape *original, const tn_shape *quantized, tn_pairing *pairing);

/* Pairs the same two tensors in the same way at other sizes. False if those disagree, and the pairing is then useless.
 */
bool tn_pair_again(const tn_shape *original, const tn_shape *quantized, tn_pairing *pairing);

/* The real numbers that a tensor stands for. */
void tn_real_values(const tn_type *type, const void *data, float *real);

/* Stores a float model's tensor, whose elements are `dtype`, in the quantised model's type and layout. */
void tn_convert_paired(const tn_pairing *pairing, tenon_dtype dtype, const void *original, const tn_type *type,
                       void *data);

typedef struct tn_comparison {
    tn_pairing pairing;    /* for the latest sample */
    int64_t channel_count; /* the most that any sample may have */
    double gain;           /* that the quantised values are known to lack; 1 at the start */
    struct tn_channel_sums *channels;
    uint64_t count; /* of the values seen in each channel, or in the first if their number varies */
    double max_error;
} tn_comparison;

/* `pairing` is for the largest sizes. */
bool tn_start_comparison(tn_comparison *comparison, const tn_pairing *pairing, tn_arena *arena);

/* Sets the sizes of the next sample. False, with nothing changed, if the two tensors then cannot be compared. */
bool tn_resize_comparison(tn_comparison *comparison, const tn_shape *original, const tn_shape *quantized);
void tn_compare(tn_comparison *comparison, const float *original, const float *quantized);

/* With `rescaled`, each quantised channel is first multiplied by the positive factor that fits best. */
tenon_likeness tn_measure(const tn_comparison *comparison, bool rescaled);

/* About each channel's own mean once there are enough values, so it is near 0 for unrelated tensors. */
double tn_correlation(const tn_comparison *comparison, bool rescaled);

/* Whether each channel has had so many values that a fitted factor does not flatter it. */
bool tn_can_fit_channels(const tn_comparison *comparison);

/* The real ends of a type that is quantised per tensor. */
void tn_real_range(const tn_type *type, double *low, double *high);

/* Adds one sample's float values to `use`. */
void tn_observe_range(const tn_comparison *comparison, bool rescaled, const float *original, const tn_type *type,
                      tenon_range_use *use);

#endif
