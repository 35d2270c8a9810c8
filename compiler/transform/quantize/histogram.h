/* The distribution of a tensor's values, and the range that suits it. */
#ifndef TN_QUANTIZE_HISTOGRAM_H
#define TN_QUANTIZE_HISTOGRAM_H

#include <stdint.h>

#define TN_HISTOGRAM_BINS 2048
#define TN_STEPS 255 /* between the ends of an 8-bit range */

typedef struct tn_range {
    float low, high;
} tn_range;

static inline tn_range tn_join_ranges(tn_range a, tn_range b)
{
    return (tn_range){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

static inline tn_range tn_overlap_ranges(tn_range a, tn_range b)
{
    return (tn_range){a.low > b.low ? a.low : b.low, a.high < b.high ? a.high : b.high};
}

typedef struct tn_histogram {
    tn_range range; /* holds zero, and is not empty */
    uint64_t zeros; /* counted apart, since they are never rounded */
    uint64_t counts[TN_HISTOGRAM_BINS];
} tn_histogram;

/* The range with the least squared error from rounding and clipping. */
tn_range tn_least_error_range(const tn_histogram *histogram);

/* Widens a range for the values that are yet to come, if so few were seen that they will pass its ends. */
tn_range tn_add_headroom(const tn_histogram *histogram, tn_range range);

double tn_histogram_variance(const tn_histogram *histogram);

/* The mean square of the largest magnitude among `count` independent values. */
double tn_mean_squared_largest(const tn_histogram *histogram, int count);

/* The range of the values that are left when those of largest magnitude are dropped. */
tn_range tn_percentile_range(const tn_histogram *histogram, double kept_fraction);

#endif
