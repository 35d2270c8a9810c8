/* When to use Winograd's method, and the transform of its weights. */
#include "compiler/lower/lowering.h"
#include "runtime/format/windows.h"

#include <math.h>
#include <stdlib.h>

#define MAX_POINTS 6

/* The cost model counts multiply-adds on 16 lanes. A transform takes about this many per point and 16 channels. */
#define TRANSFORM_COST 6.0

/* Weights past this size come from memory on every pass, at about this cost per 64 bytes, alongside the products. */
#define CACHED_BYTES (768.0 * 1024)
#define LINE_COST 9.0

/* The transformed squares of one pass should stay in L2 too. */
#define PASS_BYTES (512.0 * 1024)

/* A gain has to pay for larger weights, and in float for more rounding. */
#define LEAST_GAIN 1.15

/* Integer weights grow eightfold, so each must serve at least this many squares. */
#define LEAST_INTEGER_SQUARES 30

/* Rows of the weights' transform, times `scale` to make them whole. */
typedef struct transform {
    uint32_t side;
    double scale;
    int rows[MAX_POINTS][3];
} transform;

static const transform transforms[] = {
    {4, 24, {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}},
    {2, 2, {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}},
};

static double passes_cost(double rows, double passes, double lines)
{
    return fmax(rows * lines, lines * 64 > CACHED_BYTES ? passes * lines * LINE_COST : 0);
}

/* Sets the number of squares per pass. */
static double winograd_cost(tn_winograd_layout *w, bool integer)
{
    const tn_conv_layout *conv = &w->conv;
    double side = w->side, points = (side + 2) * (side + 2),
           words = integer ? ceil(conv->group_inputs / 2.0) : conv->group_inputs;
    double panels = ceil(conv->group_outputs / 16.0), lines = points * words * panels;
    double squares = conv->batch * ceil(conv->rows.output / side) * ceil(conv->columns.output / side);
    if (integer && squares < LEAST_INTEGER_SQUARES)
        return INFINITY;
    double most = floor(PASS_BYTES / (points * 4 * (words + TN_WINOGRAD_COLUMNS)));
    most = lines * 64 > CACHED_BYTES ? fmin(fmax(most, 24), TN_MAX_SQUARES) : 12;
    double passes = ceil(squares / most);
    w->squares = (uint32_t)ceil(squares / passes);
    /* Storing a product costs about as much as three more steps in depth. */
    return passes_cost(squares, passes, lines) +
           squares * points * (3 * panels + TRANSFORM_COST * (ceil(conv->group_inputs / 16.0) + panels));
}

static double direct_cost(const tn_conv_layout *conv, bool integer)
{
    double pixels = (double)conv->batch * conv->rows.output * conv->columns.output,
           panels = ceil(conv->group_outputs / 16.0);
    return passes_cost(pixels, ceil(pixels / 240), 9 * ceil(conv->group_inputs / (integer ? 4.0 : 1.0)) * panels) +
           3 * pixels * panels;
}

/* Infinite weights would spread NaN where the direct sum has none. Whole ones give exact sums of whole inputs, which
 * ONNX's ConvInteger relies on, and so may any model that counts with a convolution. */
static bool floats_suit(const tn_value *weights)
{
    bool whole = true;
    const float *numbers = weights->data;
    for (int64_t i = tn_element_count(&weights->type); i--;) {
        if (!isfinite(numbers[i]))
            return false;
        whole = whole && numbers[i] == truncf(numbers[i]);
    }
    return !whole;
}

static bool integers_suit(const tn_value *weights)
{
    int64_t count = tn_element_count(&weights->type), size = count / weights->type.shape.dims[0], total = 0;
    for (int64_t i = 0; i < count; i++) {
        int magnitude = abs(((const int16_t *)weights->data)[i]);
        total = i % size ? total + magnitude : magnitude;
        if (magnitude > INT16_MAX / (12 * 12) || total >= TN_WINOGRAD_WEIGHT_BOUND)
            return false;
    }
    return true;
}

/* Points are numbered column by column. */
static void transform_kernel(const transform *t, const tn_value *weights, int64_t kernel, double *points)
{
    double taps[3][3];
    for (int i = 0; i < 9; i++)
        taps[i / 3][i % 3] = weights->type.dtype == TENON_FLOAT32
                                 ? (double)((const float *)weights->data)[kernel * 9 + i]
                                 : ((const int16_t *)weights->data)[kernel * 9 + i];
    for (uint32_t column = 0; column < t->side + 2; column++) {
        const int *across = t->rows[column];
        double line[3];
        for (int i = 0; i < 3; i++)
            line[i] = taps[i][0] * across[0] + taps[i][1] * across[1] + taps[i][2] * across[2];
        for (uint32_t row = 0; row < t->side + 2; row++)
            *points++ = line[0] * t->rows[row][0] + line[1] * t->rows[row][1] + line[2] * t->rows[row][2];
    }
}

static tn_ref pack_points(tn_lowering *l, const transform *t, const tn_value *weights)
{
    bool integer = weights->type.dtype != TENON_FLOAT32;
    int64_t inputs = weights->type.shape.dims[1], outputs = weights->type.shape.dims[0], per_word = integer ? 2 : 1;
    int64_t words = (inputs + per_word - 1) / per_word, count = (int64_t)(t->side + 2) * (t->side + 2);
    int64_t places = (int64_t)tn_round_up((uint64_t)outputs, TN_PANEL);
    void *packed;
    tn_ref ref = tn_new_weights(l, TENON_INT32, places * count * words, &packed);
    /* A panel's filters go together, so that each line of the result is written while it is in the cache. */
    for (int64_t i = 0; packed && i < places * inputs; i++) {
        int64_t panel = i / TN_PANEL / inputs * TN_PANEL, input = i / TN_PANEL % inputs, output = panel + i % TN_PANEL;
        if (output >= outputs)
            continue;
        double points[MAX_POINTS * MAX_POINTS], factor = 1 / (t->scale * t->scale);
        transform_kernel(t, weights, output * inputs + input, points);
        int64_t block = panel / TN_WINOGRAD_COLUMNS * TN_WINOGRAD_COLUMNS;
        int64_t width = places - block < TN_WINOGRAD_COLUMNS ? places - block : TN_WINOGRAD_COLUMNS;
        int64_t at = (block * count + panel - block) * words + input / per_word * TN_PANEL + i % TN_PANEL;
        for (int64_t point = 0; point < count; point++, at += width * words) {
            if (integer)
                ((int16_t *)packed)[at * 2 + input % 2] = (int16_t)points[point];
            else
                ((float *)packed)[at] = fabs(points[point] * factor) < 0x1p-126 ? 0 : (float)(points[point] * factor);
        }
    }
    return ref;
}

bool tn_choose_winograd(tn_lowering *l, const tn_node *node, const tn_conv_layout *conv, tn_winograd_layout *winograd)
{
    const tn_value *weights = node->inputs[1];
    bool integer = node->op == TN_OP_INT_CONV;
    if (!(integer ? l->integer_winograd : l->float_winograd) || !weights->data || !tn_suits_winograd(conv))
        return false;
    const transform *best = NULL;
    double best_cost = direct_cost(conv, integer);
    /* In integers, a side of 2 saves too little. */
    for (const transform *t = transforms + (integer ? 1 : TN_COUNT(transforms)); t-- > transforms;) {
        tn_winograd_layout trial = {.conv = *conv, .side = t->side};
        double cost = winograd_cost(&trial, integer);
        if (cost * LEAST_GAIN < best_cost) {
            best = t;
            best_cost = cost;
            *winograd = trial;
        }
    }
    if (!best || !(integer ? integers_suit : floats_suit)(weights))
        return false;
    winograd->conv.staged_rows = 0;
    winograd->conv.weights = pack_points(l, best, weights);
    return true;
}
