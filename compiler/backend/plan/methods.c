/* Chooses for the target how each product and window is computed: its weights' layout, and its band. */
#include "compiler/backend/plan/plan.h"
#include "compiler/backend/program/records.h"
#include "compiler/backend/program/slots.h"
#include "compiler/graph/graph.h"
#include "runtime/steps/bands.h"

#include <math.h>

/* A narrow dense layer takes more instructions and some code, so it must save a quarter of a panel and this much. */
#define MOST_NARROW_FILTERS 12
#define LEAST_SAVED_BYTES 2048

/* Winograd's gain has to pay for larger weights, and in float for more rounding. */
#define LEAST_GAIN 1.15

/* Integer weights grow eightfold, so unless they still fit the cache, each must serve at least this many tiles. */
#define LEAST_INTEGER_TILES 30

#define STRIP_CHANNELS 64
#define STRIP_FLOATS 4096
#define SMALL_STRIP_PIXELS 8
#define ROUNDED_STRIP_PIXELS 48

/* ---- The direct sum ---- */

/* An image of one row has the same bytes as an image of one column. Bands and chains work row by row, so only the
 * column can be processed a part at a time. */
static void turn_row_into_column(const tn_program *program, tn_image_step *s)
{
    const tn_window_axis rows = s->rows;
    if (rows.input > 1 || rows.output > 1 || rows.kernel > 1 || rows.pad || tn_range_of_field(program, s->groups) ||
        tn_range_of_field(program, s->group_inputs))
        return;
    s->rows = s->columns;
    s->columns = rows;
    s->x.strides[1] = s->rows.input > 1 ? s->x.strides[2] : 0;
    s->x.strides[2] = (int32_t)(s->groups * s->group_inputs);
}

/* Each kernel row is padded to a multiple of four bytes, which would make a mono signal's weights and work four times
 * larger. So the signal is described as an image with overlapping rows, each of which is one window. */
static void make_each_window_a_row(tn_product_step *s)
{
    const tn_window_axis along = s->rows;
    bool signal = s->columns.input == 1 && s->columns.output == 1 && s->columns.kernel == 1 && !s->columns.pad;
    if (!signal || !tn_stays_inside(&along) || s->group_inputs >= TN_DOT_BYTES || along.kernel == 1 ||
        along.output == 1)
        return;
    s->rows = (tn_window_axis){along.output, along.output, 1, 1, 1, 0};
    s->columns = (tn_window_axis){along.kernel, 1, along.kernel, 1, 1, 0};
    s->x.strides[2] = s->x.strides[1] * (int32_t)along.dilation;
    s->x.strides[1] *= (int32_t)along.stride;
}

/* Whether it is one row of a dense layer, with too few filters for padding them to a panel to be cheap. */
static bool is_narrow_dense(const tn_product_step *s)
{
    bool covers_input = s->batch == 1 && s->rows.input == s->rows.kernel && s->columns.input == s->columns.kernel &&
                        tn_stays_inside(&s->rows) && tn_stays_inside(&s->columns);
    uint64_t depth = (uint64_t)s->rows.kernel * s->columns.kernel * s->group_inputs;
    return covers_input && !s->weight_offsets.buffer && s->formats.weights == TN_FORMAT_INT8 &&
           s->group_outputs <= MOST_NARROW_FILTERS && (TN_PANEL - s->group_outputs) * depth >= LEAST_SAVED_BYTES;
}

/* Whether it can at every size. */
static bool can_read_in_place(const tn_program *program, const tn_program_step *step)
{
    tn_product_step s = step->product;
    tn_window_axis *axes[] = {&s.rows, &s.columns};
    for (size_t i = 0; i < TN_COUNT(axes); i++) {
        const tn_window_axis a = *axes[i];
        if (tn_range_of_field(program, a.input) || tn_range_of_field(program, a.output) ||
            tn_range_of_field(program, a.kernel) || tn_range_of_field(program, a.stride) ||
            tn_range_of_field(program, a.pad))
            *axes[i] = (tn_window_axis){1, 1, 1, 1, 1, step->may_pad};
    }
    if (tn_range_of_field(program, s.group_inputs))
        s.group_inputs = 1;
    return tn_can_read_in_place(&s);
}

/* ---- Winograd's method. Costs are in the target's unit, and a line is 64 bytes of weights ---- */

static double passes_cost(const tn_target *target, double rows, double passes, double lines)
{
    return fmax(rows * lines, tn_comes_from_memory(target, lines * 64) ? passes * lines * target->line_cost : 0);
}

/* Storing a product costs about as much as three more steps in depth. */
static double direct_cost(const tn_target *target, const tn_product_step *s, bool integer)
{
    double pixels = (double)s->batch * s->rows.output * s->columns.output, panels = ceil(s->group_outputs / 16.0);
    double lines = 9 * ceil(s->group_inputs / (integer ? 4.0 : 1)) * panels;
    return passes_cost(target, pixels * (integer ? target->int8_cost : 1), ceil(pixels / 240), lines) +
           3 * pixels * panels;
}

static double winograd_cost(const tn_target *target, const tn_product_step *s, bool integer)
{
    double side = tn_winograd_side(s), points = (side + 2) * (side + 2);
    double words = ceil(s->group_inputs / (integer ? 2.0 : 1));
    double panels = ceil(s->group_outputs / 16.0), lines = points * words * panels;
    double tiles = s->batch * ceil(s->rows.output / side) * ceil(s->columns.output / side);
    bool too_large = tiles < LEAST_INTEGER_TILES && lines * 64 > target->l2_bytes;
    if (integer && (side == 2 || too_large)) /* in integers, a side of 2 saves too little */
        return INFINITY;
    double passes = ceil(tiles / tn_most_pass_tiles(target, s));
    return passes_cost(target, tiles * (integer ? target->int16_cost : 1), passes, lines) +
           tiles * points * (3 * panels + target->transform_cost * (ceil(s->group_inputs / 16.0) + panels));
}

/* Infinite weights would spread NaN where the direct sum has none. Whole floats give exact sums of whole inputs, which
 * ONNX's ConvInteger relies on, and so may any model that counts with a convolution. Integers must not overflow. */
static bool weights_suit_winograd(const tn_logical_weights *w, bool integer)
{
    bool whole = true;
    for (int64_t filter = 0; filter < w->filters; filter++) {
        double total = 0;
        for (int64_t i = 0; i < 9 * w->inputs; i++) {
            double magnitude = fabs(tn_weight_at(w, filter, i % 9, i / 9));
            total += magnitude;
            if (integer ? magnitude * 12 * 12 > INT16_MAX || total >= TN_WINOGRAD_WEIGHT_BOUND : !isfinite(magnitude))
                return false;
            whole = whole && magnitude == trunc(magnitude);
        }
    }
    return integer || !whole;
}

static void try_winograd(const tn_program *program, const tn_target *target, tn_program_step *step)
{
    bool integer = step->image.formats.input == TN_FORMAT_UINT8;
    tn_product_step best = tn_estimated_image(program, &step->image, TN_TYPICAL), trial = best;
    double best_cost = direct_cost(target, &best, integer);
    trial.formats.weights = integer ? TN_FORMAT_INT16 : TN_FORMAT_FLOAT32;
    for (trial.formats.layout = TN_LAYOUT_WINOGRAD_2; trial.formats.layout <= TN_LAYOUT_WINOGRAD_4;
         trial.formats.layout++) {
        double cost = winograd_cost(target, &trial, integer);
        if (cost * LEAST_GAIN < best_cost) {
            best = trial;
            best_cost = cost;
        }
    }
    if (tn_winograd_side(&best) && weights_suit_winograd(step->filters, integer)) {
        step->image.formats = best.formats;
        step->image.weight_offsets = (tn_ref){0};
    }
}

/* ---- Choosing ---- */

/* A strip's real results should stay in L1, beside the inputs and the weights. */
static void choose_strips(const tn_program *program, const tn_target *target, bool save_memory, tn_image_step *s)
{
    const tn_image_step largest = tn_estimated_image(program, s, TN_MOST);
    const bool window = s->step.kind == TN_STEP_WINDOW, small = target->scarce_memory || save_memory;
    const uint64_t channels = tn_round_up(window ? largest.groups : largest.group_outputs, TN_PANEL),
                   pixels = tn_times(largest.rows.output, largest.columns.output);
    s->strip_channels = (uint16_t)tn_min((size_t)channels, small ? TN_PANEL : STRIP_CHANNELS);
    size_t most = small ? SMALL_STRIP_PIXELS : tn_min(STRIP_FLOATS / s->strip_channels, TN_MAX_CHUNK_PIXELS) / 12 * 12;
    if (s->input_block)
        most = small ? 1 : tn_min(most, ROUNDED_STRIP_PIXELS);
    s->strip_pixels = (uint16_t)(pixels < most ? pixels : most);
}

static void choose_for_product(const tn_program *program, const tn_target *target, bool save_memory,
                               tn_program_step *step)
{
    tn_product_step *s = &step->image;
    bool integer = s->formats.input == TN_FORMAT_UINT8;
    bool is_open = tn_is_open_step(program, step);
    if (target->scarce_memory && integer && s->groups == 1 && !is_open) {
        make_each_window_a_row(s);
        s->formats.layout = is_narrow_dense(s) ? TN_LAYOUT_ROWS : s->formats.layout;
    }
    /* In float, Winograd's method rounds differently. So a program that saves memory keeps it, to give the same bits,
     * and a reproducible one, whose bits must not depend on the target, never has it. */
    bool allowed = integer ? !save_memory && s->formats.weights == TN_FORMAT_INT8
                           : !program->reproducible && s->formats.weights == TN_FORMAT_FLOAT32;
    if (allowed && !target->scarce_memory && step->filters && tn_suits_winograd(s))
        try_winograd(program, target, step);
    /* An open step's band sets its scratch memory aside. A run then fits the band to its own sizes. */
    const tn_product_step largest = tn_estimated_image(program, s, TN_MOST);
    if (tn_winograd_side(s))
        s->band = is_open ? tn_most_pass_tiles(target, s) : tn_best_band(target, s);
    else
        s->band = can_read_in_place(program, step) ? 0 : tn_best_band(target, &largest);
}

tenon_status tn_choose_methods(tn_program *program, bool save_memory, tenon_error *error)
{
    for (size_t i = 0; i < program->steps.count; i++) {
        tn_program_step *step = program->steps.items[i];
        if (!tn_is_image_step(step))
            continue;
        step = program->steps.items[i] = tn_arena_copy(&program->arena, step, sizeof *step);
        if (!step)
            return tn_out_of_memory(error);
        if (save_memory && step->has_spatial_axes)
            turn_row_into_column(program, &step->image);
        if (step->head.kind == TN_STEP_PRODUCT)
            choose_for_product(program, &tn_targets[program->target], save_memory, step);
        if (tn_uses_strips(&step->image))
            choose_strips(program, &tn_targets[program->target], save_memory, &step->image);
        if (!step->filters)
            continue;
        if (tn_weight_bytes(&step->image) > TN_MAX_BUFFER_BYTES)
            return tn_fail(error, TENON_OVER_LIMIT, "layer '%s' needs a buffer of more than 4 GiB",
                           step->filters->layer->name);
        program->buffers.items[step->filters->buffer].bytes = (uint32_t)tn_weight_bytes(&step->image);
    }
    return TENON_OK;
}
