#include "compiler/transform/quantize/histogram.h"

#include <math.h>
#include <stdbool.h>

/* Clipping errs the same way on neighbouring values, so later layers do not average it out as they do rounding. */
#define CLIPPING_WEIGHT 4

#define TAIL_VALUES 8

static double bin_width(const tn_histogram *h)
{
    return ((double)h->range.high - h->range.low) / TN_HISTOGRAM_BINS;
}

static double edge(const tn_histogram *h, int bin)
{
    return h->range.low + bin * bin_width(h);
}

static double nonzero_count(const tn_histogram *h)
{
    double total = 0;
    for (int bin = 0; bin < TN_HISTOGRAM_BINS; bin++)
        total += (double)h->counts[bin];
    return total;
}

/* Moves one end towards zero a bin at a time, with the other held. `inwards` is 1 for the low end, -1 for the high. */
static float best_end(const tn_histogram *h, int inwards, double other_end)
{
    double total = nonzero_count(h), weight = CLIPPING_WEIGHT;
    double clipped = 0, sum = 0, squares = 0; /* of the values beyond the end */
    double best = 0, least = INFINITY;
    for (int bin = inwards > 0 ? 0 : TN_HISTOGRAM_BINS - 1; bin >= 0 && bin < TN_HISTOGRAM_BINS; bin += inwards) {
        double end = edge(h, bin + (inwards < 0));
        if (end * inwards >= 0)
            break;
        double step = (end - other_end) / TN_STEPS;
        double error = weight * (squares - 2 * end * sum + end * end * clipped) + total * step * step / 12;
        if (error < least) {
            least = error;
            best = end;
        }
        double count = (double)h->counts[bin], middle = edge(h, bin) + bin_width(h) / 2;
        clipped += count;
        sum += count * middle;
        squares += count * middle * middle;
    }
    return (float)best;
}

/* How far, on average, the outermost few values on one side lie beyond the next. */
static double tail_length(const tn_histogram *h, int inwards)
{
    double count = 0, sum = 0, next = 0;
    for (int bin = inwards > 0 ? 0 : TN_HISTOGRAM_BINS - 1; bin >= 0 && bin < TN_HISTOGRAM_BINS; bin += inwards) {
        double middle = edge(h, bin) + bin_width(h) / 2, taken = fmin((double)h->counts[bin], TAIL_VALUES - count);
        if (middle * inwards >= 0)
            break;
        count += taken;
        sum += taken * middle;
        if (taken < (double)h->counts[bin]) {
            next = middle;
            break;
        }
    }
    return count > 0 ? fabs(sum / count - next) : 0;
}

/* Where calibration saw few values, new ones will pass their extremes. If the tail is exponential with length t, as
 * many new values are clipped by 2 t^2 exp(-room / t) in all. The logarithm is the room, in lengths, that balances that
 * against rounding. Since t is only a rough estimate, one length counts as none, and the rest is doubled. */
static float headroom(const tn_histogram *h, int inwards)
{
    double tail = tail_length(h, inwards), step = ((double)h->range.high - h->range.low) / TN_STEPS;
    double rounding_slope = nonzero_count(h) * step / (6 * TN_STEPS);
    return tail > 0 ? (float)(2 * tail * fmax(log(2 * tail / rounding_slope) - 1, 0)) : 0;
}

tn_range tn_least_error_range(const tn_histogram *histogram)
{
    tn_range range = histogram->range;
    for (int round = 0; round < 2; round++) {
        range.high = best_end(histogram, -1, range.low);
        range.low = best_end(histogram, 1, range.high);
    }
    return range;
}

tn_range tn_add_headroom(const tn_histogram *histogram, tn_range range)
{
    return (tn_range){range.low - headroom(histogram, 1), range.high + headroom(histogram, -1)};
}

double tn_histogram_variance(const tn_histogram *histogram)
{
    double total = nonzero_count(histogram) + (double)histogram->zeros, sum = 0, squares = 0;
    for (int bin = 0; bin < TN_HISTOGRAM_BINS && total > 0; bin++) {
        const double middle = edge(histogram, bin) + bin_width(histogram) / 2,
                     share = (double)histogram->counts[bin] / total;
        sum += share * middle;
        squares += share * middle * middle;
    }
    return squares - sum * sum;
}

double tn_mean_squared_largest(const tn_histogram *histogram, int count)
{
    const double total = nonzero_count(histogram) + (double)histogram->zeros;
    double within = 1, result = 0; /* the share of the values that lie in the bins that are left */
    for (int first = 0, last = TN_HISTOGRAM_BINS - 1; first <= last && total > 0;) {
        const bool low_is_larger = -edge(histogram, first) > edge(histogram, last + 1);
        const double magnitude = low_is_larger ? edge(histogram, first) : edge(histogram, last + 1),
                     rest = fmax(within - (double)histogram->counts[low_is_larger ? first++ : last--] / total, 0);
        result += (pow(within, count) - pow(rest, count)) * magnitude * magnitude;
        within = rest;
    }
    return result;
}

tn_range tn_percentile_range(const tn_histogram *histogram, double kept_fraction)
{
    double spare = (1 - kept_fraction) * (nonzero_count(histogram) + (double)histogram->zeros);
    int first = 0, last = TN_HISTOGRAM_BINS - 1;
    while (first < last && spare > 0) {
        bool low_is_larger = -edge(histogram, first) > edge(histogram, last + 1);
        spare -= (double)histogram->counts[low_is_larger ? first : last];
        if (spare < 0)
            break;
        first += low_is_larger;
        last -= !low_is_larger;
    }
    return (tn_range){fminf((float)edge(histogram, first), 0), fmaxf((float)edge(histogram, last + 1), 0)};
}
