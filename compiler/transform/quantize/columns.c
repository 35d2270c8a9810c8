#include "compiler/transform/quantize/columns.h"

#include <math.h>
#include <stdlib.h>

#define FEW_VALUES 4          /* fewer cannot show how a column varies */
#define OUTLYING_SIGNAL 25    /* times the median: a sample counts for no more in its column's signal */
#define FLOAT_RESOLUTION 4e-6 /* a column that varies by less of its size is a constant with rounding errors */
#define MOST_NOISE 4          /* a value cannot be more wrong than useless */
#define MOST_SLACK 10         /* by chance alone, the worst of many is this much noisier than their mean */

/* A sample of many values that are all small, such as quiet speech, is judged on its own scale. */
#define LEAST_VALUES_FOR_LEVEL 16
#define QUIET_LEVEL 0.25
#define SILENT_LEVEL 1e-4

#define LEAST_SIGMOID_ENERGY 0.25 /* a sample in which nothing fires counts as if one score were a half */

enum {
    SUMS,
    SQUARES,
    ERRORS,
    SCRATCH_ROWS
};

bool tn_allocate_columns(tn_columns *columns, size_t sample_count, tn_arena *arena)
{
    size_t count = (size_t)columns->count;
    columns->means = TN_NEW(arena, double, count *sample_count);
    columns->variances = TN_NEW(arena, double, count *sample_count);
    columns->centres = TN_NEW(arena, double, count);
    columns->signals = TN_NEW(arena, double, count);
    columns->column_noise = TN_NEW(arena, double, count);
    columns->scratch = TN_NEW(arena, double, SCRATCH_ROWS *count + sample_count);
    columns->centred = TN_NEW(
        arena, float, columns->row_length ? 2 * tn_type_bytes(&columns->tensor->value->type) / sizeof(float) : 0);
    return columns->centred && columns->means && columns->variances && columns->centres && columns->signals &&
           columns->column_noise && columns->scratch;
}

static int64_t column_length(const tn_columns *columns, const int64_t *variables)
{
    return tn_count_at(columns->tensor->value, variables) / columns->count;
}

static double *scratch_row(const tn_columns *columns, int row)
{
    return columns->scratch + row * columns->count;
}

static const float *centre_rows(const tn_columns *columns, const int64_t *variables, const float *values, int place)
{
    int64_t count = tn_count_at(columns->tensor->value, variables);
    int64_t length = tn_size_at(columns->row_length, variables), step = tn_size_at(columns->row_inner, variables);
    float *centred = columns->centred + place * count;
    for (int64_t row = 0; row < count / length; row++) {
        int64_t first = row / step * step * length + row % step, end = first + length * step;
        double sum = 0;
        for (int64_t i = first; i < end; i += step)
            sum += isfinite(values[i]) ? values[i] : 0;
        for (int64_t i = first; i < end; i += step)
            centred[i] = (float)(values[i] - sum / (double)length);
    }
    return centred;
}

/* For each column, the means of: the distance from its centre, the square of that, and the squared error. What is not
 * finite in the float model, such as a masked score, takes no part. */
static void average_columns(const tn_columns *columns, const int64_t *variables, const float *exact,
                            const float *quantized)
{
    double *sums = scratch_row(columns, SUMS), *squares = scratch_row(columns, SQUARES);
    double *errors = scratch_row(columns, ERRORS);
    int64_t length = column_length(columns, variables), inner = tn_size_at(columns->inner, variables), at = 0;
    if (columns->row_length) {
        exact = centre_rows(columns, variables, exact, 0);
        quantized = centre_rows(columns, variables, quantized, 1);
    }
    memset(columns->scratch, 0, SCRATCH_ROWS * (size_t)columns->count * sizeof(double));
    for (int64_t outer = 0; outer < length / inner; outer++) {
        for (int64_t c = 0; c < columns->count; c++) {
            double centre = columns->centres[c], sum = 0, square = 0, error = 0;
            for (int64_t end = at + inner; at < end; at++) {
                if (!isfinite(exact[at]))
                    continue;
                double distance = exact[at] - centre, difference = (double)exact[at] - quantized[at];
                sum += distance;
                square += distance * distance;
                error += difference * difference;
            }
            sums[c] += sum;
            squares[c] += square;
            errors[c] += error;
        }
    }
    for (int64_t i = 0; i < SCRATCH_ROWS * columns->count; i++)
        columns->scratch[i] = isnan(columns->scratch[i]) ? INFINITY : columns->scratch[i] / (double)length;
}

static int compare_doubles(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* A column's centre is its median, and its signal a mean in which no sample counts for much more than the median. */
static void settle_column(tn_columns *columns, int64_t c, size_t room)
{
    const double *means = columns->means + (size_t)c * room, *variances = columns->variances + (size_t)c * room;
    size_t count = columns->learnt;
    double *sorted = scratch_row(columns, SCRATCH_ROWS);
    memcpy(sorted, means, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    bool few = columns->learnt_length < FEW_VALUES;
    double centre = few ? 0 : (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
    for (size_t i = 0; i < count; i++)
        sorted[i] = variances[i] + (means[i] - centre) * (means[i] - centre);
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    size_t still = 0; /* samples in which nothing happens, as in a column that a ReLU mostly shuts */
    while (still < count && sorted[still] <= pow(FLOAT_RESOLUTION * centre, 2))
        still++;
    double signal = still < count ? 0 : centre * centre;
    for (size_t i = still; i < count; i++)
        signal += fmin(sorted[i], OUTLYING_SIGNAL * sorted[(still + count) / 2]) / (double)(count - still);
    columns->centres[c] = centre;
    columns->signals[c] = signal;
}

static void settle_columns(tn_columns *columns, size_t sample_count)
{
    double mean = 0;
    for (int64_t c = 0; c < columns->count; c++) {
        settle_column(columns, c, sample_count);
        mean += columns->signals[c] / (double)columns->count;
    }
    bool lone_values = columns->learnt_length == 1;
    for (int64_t c = 0; c < columns->count; c++)
        if (lone_values || columns->signals[c] == 0)
            columns->signals[c] = mean;
}

static double sample_energy(const tn_columns *columns, int64_t length, double mean_square)
{
    return columns->probabilities ? fmax(mean_square, LEAST_SIGMOID_ENERGY / (double)length) : mean_square;
}

static void learn_sample(tn_columns *columns, const int64_t *variables, const float *exact, size_t sample_count)
{
    average_columns(columns, variables, exact, exact);
    const double *means = scratch_row(columns, SUMS), *squares = scratch_row(columns, SQUARES);
    int64_t length = column_length(columns, variables);
    if (columns->probabilities) {
        columns->signals[0] += sample_energy(columns, length, squares[0]) / (double)sample_count;
        return;
    }
    for (int64_t c = 0; c < columns->count; c++) {
        columns->means[(size_t)c * sample_count + columns->learnt] = means[c];
        columns->variances[(size_t)c * sample_count + columns->learnt] = fmax(squares[c] - means[c] * means[c], 0);
    }
    columns->learnt++;
    columns->learnt_length += length;
}

void tn_learn_columns(tn_columns *columns, const int64_t *variables, const float *exact, size_t sample,
                      size_t sample_count)
{
    if (column_length(columns, variables))
        learn_sample(columns, variables, exact, sample_count);
    if (sample + 1 == sample_count && columns->learnt)
        settle_columns(columns, sample_count);
}

void tn_clear_columns(tn_columns *columns)
{
    memset(columns->column_noise, 0, (size_t)columns->count * sizeof(double));
    columns->compared = columns->counted = columns->worst_place = 0;
    columns->energy = columns->error = columns->worst_sample = 0;
}

static double ratio(double error, double signal)
{
    return error > 0 ? fmin(error / signal, MOST_NOISE) : 0;
}

double tn_compare_columns(tn_columns *columns, const int64_t *variables, const float *exact, const float *quantized,
                          bool counts)
{
    int64_t length = column_length(columns, variables);
    size_t place = columns->compared++;
    if (!length)
        return 0;
    average_columns(columns, variables, exact, quantized);
    const double *sums = scratch_row(columns, SUMS), *squares = scratch_row(columns, SQUARES);
    const double *errors = scratch_row(columns, ERRORS);
    double level = 0, noise = 0, count = (double)columns->count;
    for (int64_t c = 0; c < columns->count; c++) {
        double centre = columns->centres[c], usual = columns->signals[c] + centre * centre;
        double energy = sample_energy(columns, length, fmax(squares[c] + 2 * centre * sums[c] + centre * centre, 0));
        level += (usual > 0 ? energy / usual : 1) / count;
        columns->energy += counts ? energy : 0;
        columns->error += counts ? errors[c] : 0;
    }
    bool has_level = !columns->probabilities && count * (double)length >= LEAST_VALUES_FOR_LEVEL;
    double quietness = has_level ? fmin(fmax(level, SILENT_LEVEL) / QUIET_LEVEL, 1) : 1;
    for (int64_t c = 0; c < columns->count; c++) {
        double signal = columns->probabilities ? columns->signals[c] : fmax(columns->signals[c], squares[c]);
        double own = ratio(errors[c], signal * quietness);
        columns->column_noise[c] += counts ? own : 0;
        noise += own / count;
    }
    if (noise > columns->worst_sample) {
        columns->worst_sample = noise;
        columns->worst_place = place;
    }
    columns->counted += counts;
    return noise;
}

tn_noise tn_noise_of(const tn_columns *columns)
{
    double plain = ratio(columns->error, columns->energy), samples = fmax((double)columns->counted, 1);
    if (columns->probabilities)
        return (tn_noise){.mean = plain, .overall = plain};
    tn_noise noise = {.worst_sample = columns->worst_sample};
    for (int64_t c = 0; c < columns->count; c++) {
        noise.mean += columns->column_noise[c] / samples / (double)columns->count;
        noise.worst_column = fmax(noise.worst_column, columns->column_noise[c] / samples);
    }
    noise.mean = fmax(noise.mean, plain);
    double column_slack = fmin(sqrt((double)columns->count), MOST_SLACK);
    noise.overall = fmax(noise.mean, fmax(noise.worst_sample / MOST_SLACK, noise.worst_column / column_slack));
    return noise;
}
