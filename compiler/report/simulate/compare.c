#include "compiler/report/simulate/compare.h"

#include "compiler/graph/number.h"

#include <math.h>

enum {
    VALUES_TO_FIT = 16
};

/* Sums over one channel: f is the float model's value, and q the quantised model's. */
typedef struct tn_channel_sums {
    double f, q, ff, qq, fq, noise;
    double count;
} channel_sums;

/* ---- Layouts ---- */

static tn_shape without_ones(const tn_shape *shape, int first, int last)
{
    tn_shape result = {0};
    for (int axis = first; axis < last; axis++)
        if (shape->dims[axis] != 1)
            result.dims[result.rank++] = shape->dims[axis];
    return result;
}

typedef struct maps {
    int64_t batch, channels;
    tn_shape cells;
} maps;

static maps as_maps(const tn_shape *shape, bool channels_last)
{
    int rank = shape->rank;
    if (rank < 2)
        return (maps){1, tn_shape_product(shape, 0, rank), TN_SCALAR};
    return channels_last ? (maps){shape->dims[0], shape->dims[rank - 1], without_ones(shape, 1, rank - 1)}
                         : (maps){shape->dims[0], shape->dims[1], without_ones(shape, 2, rank)};
}

bool tn_pair_shapes(const tn_shape *original, bool float_last, const tn_shape *quantized, bool quantized_last,
                    tn_pairing *pairing)
{
    maps a = as_maps(original, float_last), b = as_maps(quantized, quantized_last);
    *pairing = (tn_pairing){a.batch,    a.channels,     tn_shape_product(&a.cells, 0, a.cells.rank),
                            float_last, quantized_last, false};
    return a.batch == b.batch && a.channels == b.channels && tn_same_shape(&a.cells, &b.cells);
}

static bool pair_elements(const tn_shape *original, const tn_shape *quantized, tn_pairing *pairing)
{
    tn_shape a = without_ones(original, 0, original->rank), b = without_ones(quantized, 0, quantized->rank);
    *pairing = (tn_pairing){.batch = 1, .channels = 1, .cells = tn_shape_product(&a, 0, a.rank), .by_element = true};
    return tn_same_shape(&a, &b);
}

bool tn_pair_ports(const tn_shape *original, const tn_shape *quantized, tn_pairing *pairing)
{
    return pair_elements(original, quantized, pairing) || tn_pair_shapes(original, true, quantized, false, pairing) ||
           tn_pair_shapes(original, false, quantized, true, pairing);
}

bool tn_pair_again(const tn_shape *original, const tn_shape *quantized, tn_pairing *pairing)
{
    return pairing->by_element
               ? pair_elements(original, quantized, pairing)
               : tn_pair_shapes(original, pairing->float_last, quantized, pairing->quantized_last, pairing);
}

static int64_t element(const tn_pairing *p, bool channels_last, int64_t item, int64_t channel, int64_t cell)
{
    return item * p->channels * p->cells + (channels_last ? cell * p->channels + channel : channel * p->cells + cell);
}

/* ---- Conversions ---- */

void tn_real_values(const tn_type *type, const void *data, float *real)
{
    enum {
        RUN = 256
    };
    const tn_quant *quant = type->quant;
    int64_t count = tn_element_count(type);
    for (int64_t start = 0; start < count; start += RUN) {
        tn_number numbers[RUN];
        int64_t length = count - start < RUN ? count - start : RUN;
        tn_load_numbers(type->dtype, data, start, 1, length, numbers);
        tn_store_numbers(TENON_FLOAT32, real, start, length, type->dtype, numbers);
    }
    for (int64_t start = 0, run = 0; quant && start < count; run++) {
        int64_t end =
            quant->count == 1 ? count : start + tn_shape_product(&type->shape, quant->axis + 1, type->shape.rank);
        float zero = (float)quant->zero_points[run % quant->count], scale = quant->scales[run % quant->count];
        for (; start < end; start++)
            real[start] = (real[start] - zero) * scale;
    }
}

static double stored_value(const tn_type *type, float real)
{
    if (!type->quant)
        return real;
    double rounded = (double)rintf(real / type->quant->scales[0]) + type->quant->zero_points[0];
    return fmin(fmax(rounded, (double)tn_lowest_number(type->dtype).integer),
                (double)tn_highest_number(type->dtype).integer);
}

void tn_convert_paired(const tn_pairing *p, tenon_dtype dtype, const void *original, const tn_type *type, void *data)
{
    for (int64_t item = 0; item < p->batch; item++)
        for (int64_t channel = 0; channel < p->channels; channel++)
            for (int64_t cell = 0; cell < p->cells; cell++) {
                float real = (float)tn_load_real(dtype, original, element(p, p->float_last, item, channel, cell));
                tn_store_real(type->dtype, data, element(p, p->quantized_last, item, channel, cell),
                              stored_value(type, real));
            }
}

/* ---- Sums ---- */

bool tn_start_comparison(tn_comparison *comparison, const tn_pairing *pairing, tn_arena *arena)
{
    *comparison = (tn_comparison){.pairing = *pairing,
                                  .channel_count = pairing->channels,
                                  .gain = 1,
                                  .channels = TN_NEW(arena, channel_sums, pairing->channels)};
    return comparison->channels != NULL;
}

bool tn_resize_comparison(tn_comparison *comparison, const tn_shape *original, const tn_shape *quantized)
{
    tn_pairing pairing = comparison->pairing;
    if (!tn_pair_again(original, quantized, &pairing) || pairing.channels > comparison->channel_count)
        return false;
    comparison->pairing = pairing;
    return true;
}

void tn_compare(tn_comparison *comparison, const float *original, const float *quantized)
{
    const tn_pairing *p = &comparison->pairing;
    double max_error = comparison->max_error;
    for (int64_t item = 0; item < p->batch; item++) {
        for (int64_t channel = 0; channel < p->channels; channel++) {
            channel_sums sums = comparison->channels[channel];
            for (int64_t cell = 0; cell < p->cells; cell++) {
                double f = original[element(p, p->float_last, item, channel, cell)];
                double q = comparison->gain * quantized[element(p, p->quantized_last, item, channel, cell)];
                if (isinf(f) && f == q) /* a mask */
                    continue;
                double error = fabs(f - q);
                sums = (channel_sums){sums.f + f,      sums.q + q,      sums.ff + f * f,
                                      sums.qq + q * q, sums.fq + f * q, sums.noise + error * error,
                                      sums.count};
                max_error = error > max_error || isnan(error) ? error : max_error;
            }
            sums.count += (double)p->cells;
            comparison->channels[channel] = sums;
        }
    }
    comparison->max_error = max_error;
    comparison->count += p->channels ? (uint64_t)(p->batch * p->cells) : 0;
}

bool tn_can_fit_channels(const tn_comparison *comparison)
{
    return comparison->count >= VALUES_TO_FIT;
}

static double channel_factor(const channel_sums *sums, bool rescaled)
{
    if (!rescaled)
        return 1;
    return sums->fq > 0 ? sums->fq / sums->qq : 0;
}

static channel_sums scaled_sums(const channel_sums *s, bool rescaled)
{
    double factor = channel_factor(s, rescaled);
    double noise = rescaled && isfinite(s->noise) ? fmax(s->ff - factor * s->fq, 0) : s->noise;
    return (channel_sums){s->f, s->q * factor, s->ff, s->qq * factor * factor, s->fq * factor, noise, s->count};
}

static channel_sums total_sums(const tn_comparison *comparison, bool rescaled)
{
    channel_sums all = {0};
    for (int64_t channel = 0; channel < comparison->channel_count; channel++) {
        channel_sums s = scaled_sums(&comparison->channels[channel], rescaled);
        all = (channel_sums){all.f + s.f,   all.q + s.q,         all.ff + s.ff,      all.qq + s.qq,
                             all.fq + s.fq, all.noise + s.noise, all.count + s.count};
    }
    return all;
}

tenon_likeness tn_measure(const tn_comparison *comparison, bool rescaled)
{
    channel_sums all = total_sums(comparison, rescaled);
    if (!isfinite(all.noise))
        return (tenon_likeness){-TENON_SQNR_LIMIT, 0};
    if (all.noise == 0)
        return (tenon_likeness){TENON_SQNR_LIMIT, 1};
    if (rescaled) /* each factor has absorbed one value's worth of noise */
        all.noise *= (double)comparison->count / ((double)comparison->count - 1);
    return (tenon_likeness){fmax(fmin(10 * log10(all.ff / all.noise), TENON_SQNR_LIMIT), -TENON_SQNR_LIMIT),
                            all.fq != 0 ? all.fq / sqrt(all.ff * all.qq) : 0};
}

double tn_correlation(const tn_comparison *comparison, bool rescaled)
{
    bool by_channel = tn_can_fit_channels(comparison);
    double ff = 0, qq = 0, fq = 0;
    for (int64_t group = 0; group < (by_channel ? comparison->channel_count : 1); group++) {
        channel_sums s =
            by_channel ? scaled_sums(&comparison->channels[group], rescaled) : total_sums(comparison, false);
        double count = fmax(s.count, 1);
        ff += s.ff - s.f * s.f / count;
        qq += s.qq - s.q * s.q / count;
        fq += s.fq - s.f * s.q / count;
    }
    return ff > 0 && qq > 0 ? fq / sqrt(ff * qq) : 0;
}

/* ---- Ranges ---- */

void tn_real_range(const tn_type *type, double *low, double *high)
{
    double scale = type->quant->scales[0], zero = type->quant->zero_points[0];
    *low = ((double)tn_lowest_number(type->dtype).integer - zero) * scale;
    *high = ((double)tn_highest_number(type->dtype).integer - zero) * scale;
}

/* `steps` counts from the low end of a range of `span` steps. */
static void observe_value(double steps, double span, double step_energy, tenon_range_use *use)
{
    bool clipped = steps < -0.5 || steps > span + 0.5;
    double inside = steps < 0 ? 0 : steps > span ? span : steps;
    double error = steps - (double)(int64_t)(inside + 0.5);
    use->clipped += clipped;
    *(clipped ? &use->clipping_energy : &use->rounding_energy) += error * error * step_energy;
    double bin = TENON_MARGIN_BINS + (steps + 0.5) * (TENON_RANGE_BINS / (span + 1));
    use->bins[bin < 0 ? 0 : bin >= TENON_BINS ? TENON_BINS - 1 : (int)bin]++;
    use->count++;
}

void tn_observe_range(const tn_comparison *comparison, bool rescaled, const float *original, const tn_type *type,
                      tenon_range_use *use)
{
    const tn_pairing *p = &comparison->pairing;
    double low, high, scale = type->quant->scales[0];
    tn_real_range(type, &low, &high);
    double span = rint((high - low) / scale), zero = rint(-low / scale);
    for (int64_t item = 0; item < p->batch; item++) {
        for (int64_t channel = 0; channel < p->channels; channel++) {
            double step = scale * comparison->gain * channel_factor(&comparison->channels[channel], rescaled);
            double per_step = step > 0 ? 1 / step : 0;
            for (int64_t cell = 0; cell < p->cells; cell++) {
                double f = original[element(p, p->float_last, item, channel, cell)];
                if (!isfinite(f * per_step))
                    continue;
                use->energy += f * f;
                observe_value(f * per_step + zero, span, step * step, use);
            }
        }
    }
}
