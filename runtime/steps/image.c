#include "runtime/steps/image.h"

/* One combination of formats that the runtime computes. The result is the kernel's, before any epilogue. */
typedef struct method {
    const char *name;
    uint8_t kind, fold;
    tn_formats formats;
    uint16_t kernel, transforms;
} method;

#define METHOD(name, kind, fold, input, weights, result, layout, kernel, transforms)                                   \
    {                                                                                                                  \
        name, TN_STEP_##kind, TN_FOLD_##fold,                                                                          \
            {TN_FORMAT_##input, TN_FORMAT_##weights, TN_FORMAT_##result, TN_LAYOUT_##layout}, TN_KERNEL_##kernel,      \
            transforms                                                                                                 \
    }

static const method *find_method(const tn_image_step *s)
{
    static const method methods[] = {
        METHOD("conv", PRODUCT, SUM, FLOAT32, FLOAT32, FLOAT32, PANELS, FLOAT_PRODUCT, 0),
        METHOD("winograd", PRODUCT, SUM, FLOAT32, FLOAT32, FLOAT32, WINOGRAD_2, FLOAT_PRODUCT,
               TN_KERNEL_FLOAT_WINOGRAD_2),
        METHOD("winograd", PRODUCT, SUM, FLOAT32, FLOAT32, FLOAT32, WINOGRAD_4, FLOAT_PRODUCT,
               TN_KERNEL_FLOAT_WINOGRAD_4),
        METHOD("int_conv", PRODUCT, SUM, UINT8, INT8, UINT8, PANELS, BYTE_PRODUCT, 0),
        METHOD("int_conv", PRODUCT, SUM, UINT8, INT8, FLOAT32, PANELS, BYTE_PRODUCT, 0),
        METHOD("int_conv", PRODUCT, SUM, UINT8, INT8, UINT8, SMALL_PAIRS, PAIRED_PRODUCT, 0),
        METHOD("int_conv", PRODUCT, SUM, UINT8, INT8, FLOAT32, SMALL_PAIRS, PAIRED_PRODUCT, 0),
        METHOD("int_conv", PRODUCT, SUM, UINT8, INT8, UINT8, SMALL_QUADS, QUAD_PRODUCT, 0),
        METHOD("int_conv", PRODUCT, SUM, UINT8, INT8, FLOAT32, SMALL_QUADS, QUAD_PRODUCT, 0),
        METHOD("int_dense", PRODUCT, SUM, UINT8, INT8, UINT8, ROWS, ROWS_PRODUCT, 0),
        METHOD("int_dense", PRODUCT, SUM, UINT8, INT8, FLOAT32, ROWS, ROWS_PRODUCT, 0),
        METHOD("int_winograd", PRODUCT, SUM, UINT8, INT16, UINT8, WINOGRAD_4, SHORT_PRODUCT, TN_KERNEL_BYTE_WINOGRAD),
        METHOD("int_winograd", PRODUCT, SUM, UINT8, INT16, FLOAT32, WINOGRAD_4, SHORT_PRODUCT, TN_KERNEL_BYTE_WINOGRAD),
        METHOD("int_conv", PRODUCT, SUM, UINT8, INT4, UINT8, PANELS, QUAD_PRODUCT, 0),
        METHOD("int_conv", PRODUCT, SUM, UINT8, INT4, FLOAT32, PANELS, QUAD_PRODUCT, 0),
        METHOD("int16_conv", PRODUCT, SUM, INT16, INT8, FLOAT32, PANELS, INT16_BY_INT8, 0),
        METHOD("dynamic_conv", PRODUCT, SUM, DYNAMIC, INT8, FLOAT32, PANELS, ROUNDED_BY_INT8, TN_KERNEL_ROUND_ROWS),
        METHOD("dynamic_conv", PRODUCT, SUM, DYNAMIC, INT4, FLOAT32, PANELS, ROUNDED_BY_INT4, TN_KERNEL_ROUND_ROWS),
        METHOD("compact_conv", PRODUCT, SUM, FLOAT32, FLOAT16, FLOAT32, PANELS, FLOAT_BY_HALF, 0),
        METHOD("compact_conv", PRODUCT, SUM, FLOAT32, INT8, FLOAT32, PANELS, FLOAT_BY_INT8, 0),
        METHOD("compact_conv", PRODUCT, SUM, FLOAT32, INT4, FLOAT32, PANELS, FLOAT_BY_INT4, 0),
        METHOD("window", WINDOW, SUM, FLOAT32, FLOAT32, FLOAT32, PANELS, FLOAT_DEPTHWISE, 0),
        METHOD("window", WINDOW, MAX, FLOAT32, NONE, FLOAT32, NONE, FLOAT_MAX_POOL, 0),
        METHOD("window", WINDOW, MEAN, FLOAT32, NONE, FLOAT32, NONE, FLOAT_AVERAGE_POOL, 0),
        METHOD("int_window", WINDOW, SUM, UINT8, INT8, UINT8, PANELS, BYTE_DEPTHWISE, 0),
        METHOD("int_window", WINDOW, SUM, UINT8, INT8, UINT8, SMALL_PAIRS, PAIRED_DEPTHWISE, 0),
        METHOD("int_window", WINDOW, SUM, UINT8, INT8, FLOAT32, PANELS, UNROUNDED_DEPTHWISE, 0),
        METHOD("int_window", WINDOW, SUM, UINT8, INT8, FLOAT32, SMALL_PAIRS, UNROUNDED_PAIRED_DEPTHWISE, 0),
        METHOD("int_window", WINDOW, MAX, UINT8, NONE, UINT8, NONE, BYTE_MAX_POOL, 0),
        METHOD("int_window", WINDOW, MEAN, UINT8, NONE, UINT8, NONE, BYTE_AVERAGE_POOL, 0),
        METHOD("int16_window", WINDOW, SUM, INT16, INT8, FLOAT32, PANELS, SHORT_DEPTHWISE, 0),
        METHOD("int16_window", WINDOW, MAX, INT16, NONE, FLOAT32, NONE, SHORT_MAX_POOL, 0),
        METHOD("int16_window", WINDOW, MEAN, INT16, NONE, FLOAT32, NONE, SHORT_AVERAGE_POOL, 0),
    };
    const uint32_t result = tn_rounds_last(s) ? TN_FORMAT_FLOAT32 : s->formats.result;
    for (const method *m = methods; m < methods + sizeof methods / sizeof *m; m++)
        if (m->kind == s->step.kind && m->fold == s->fold && m->formats.input == s->formats.input &&
            m->formats.weights == s->formats.weights && m->formats.result == result &&
            m->formats.layout == s->formats.layout)
            return m;
    return NULL;
}

static bool check_axis(tn_checker *c, const tn_window_axis *axis)
{
    return tn_require(c, axis->output && axis->kernel && axis->stride && axis->dilation,
                      "its window has a size of 0") &&
           tn_require(c,
                      axis->stride <= TN_MAX_ELEMENTS && axis->dilation <= TN_MAX_ELEMENTS &&
                          axis->pad <= TN_MAX_ELEMENTS && tn_window_span(axis, axis->output) <= TN_MAX_ELEMENTS,
                      TN_TOO_LARGE);
}

/* Too large a number stays too large. */
static uint32_t narrowed(uint64_t number)
{
    return number < UINT32_MAX ? (uint32_t)number : UINT32_MAX;
}

static void check_pixels(tn_checker *c, const tn_pixels *pixels, tn_access access, const uint32_t *dims,
                         size_t element_bytes)
{
    if (tn_require(c, pixels->stride <= TN_MAX_ELEMENTS, TN_TOO_LARGE))
        tn_check_strided(c, pixels->first, access, element_bytes, 2, dims,
                         (const int32_t[]){(int32_t)pixels->stride, 1});
}

/* No block may end inside a word of weights, or cross from one tap to the next. */
static void check_blocks(tn_checker *c, const tn_image_step *s)
{
    const bool one_tap = s->rows.kernel == 1 && s->columns.kernel == 1, dynamic = s->formats.input == TN_FORMAT_DYNAMIC;
    const uint32_t unit = tn_run_unit(&s->formats);
    bool scaled = tn_format_bytes(s->formats.input) == sizeof(float) && unit > 1;
    tn_require(c, !s->block || (scaled && s->block % unit == 0 && (one_tap || s->group_inputs % s->block == 0)),
               "its blocks do not suit its weights");
    tn_require(c,
               dynamic ? one_tap && s->input_block && s->input_block % unit == 0 && s->input_block <= TN_MAX_ELEMENTS &&
                             (!s->block || s->block == s->input_block)
                       : !s->input_block,
               "its blocks do not suit its input");
}

/* For any input but bytes. */
static void check_scaled_weights(tn_checker *c, const tn_image_step *s)
{
    const tn_compact_weights w = {s->weights, s->multipliers, s->weight_offsets};
    tn_check_compact_weights(c, &w, s->formats.weights, tn_panel_places(s), tn_filter_bytes(s), tn_filter_blocks(s));
    tn_check_dense(c, s->bias, TN_READ, sizeof(float), tn_panel_places(s));
}

/* For bytes, or for a pool. */
static void check_byte_weights(tn_checker *c, const tn_image_step *s)
{
    bool weighted = s->formats.weights, rows = s->formats.layout == TN_LAYOUT_ROWS;
    size_t word = rows ? 1 : sizeof(uint32_t);
    uint64_t places = rows ? s->group_outputs : tn_panel_places(s);
    tn_check_dense(c, s->weights, weighted ? TN_READ : TN_UNUSED, word, tn_weight_bytes(s) / word);
    tn_check_dense(c, s->bias, weighted ? TN_READ : TN_UNUSED, sizeof(uint32_t), places);
    tn_check_dense(c, s->multipliers, weighted ? TN_READ : TN_UNUSED, sizeof(float), places);
    tn_require(c, c->fault || !s->multipliers.buffer || c->buffers[s->multipliers.buffer].space == TN_SPACE_WEIGHTS,
               "its multipliers are not constant");
    bool may_offset = s->step.kind == TN_STEP_PRODUCT && s->formats.weights == TN_FORMAT_INT8 && !rows;
    tn_check_dense(c, s->weight_offsets, may_offset ? TN_READ_OPTIONAL : TN_UNUSED, sizeof(int32_t), places);
}

static void check_weights(tn_checker *c, const tn_image_step *s)
{
    bool bytes = s->formats.input == TN_FORMAT_UINT8;
    check_blocks(c, s);
    if (bytes || !s->formats.weights)
        check_byte_weights(c, s);
    else
        check_scaled_weights(c, s);
    tn_require(c,
               s->pieces <= (s->step.kind == TN_STEP_WINDOW ? TN_MAX_WEIGHT_PIECES : 0) &&
                   (s->formats.layout != TN_LAYOUT_ROWS || s->groups == 1),
               "its weights do not suit their layout");
    tn_require(c, s->input_zero <= (bytes ? UINT8_MAX : 0), "its zero point does not suit its input");
    tn_require(c, !tn_uses_strips(s) || (s->strip_pixels && s->strip_channels && s->strip_channels % TN_PANEL == 0),
               "its strips are not whole panels");
    tn_require_of_sizes(c, c->fault || !tn_uses_strips(s) || tn_image_scratch_bytes(s) <= TN_MAX_BUFFER_BYTES,
                        TN_TOO_LARGE);
}

/* `dims` are the pixels and the channels. */
static void check_epilogue(tn_checker *c, const tn_image_step *s, const uint32_t *dims)
{
    tn_image_plan plan = tn_plan_image_step(s);
    for (size_t i = 0; i < s->step.count; i++) {
        const tn_operation *o = &s->epilogue[i];
        tn_signature takes = tn_map_signature(o->call.function);
        size_t before = plan.rounds_last ? sizeof(float) : plan.result_bytes,
               after = i + 1 < s->step.count ? before : plan.result_bytes;
        tn_require(c, takes.kernel && takes.input_bytes == before && takes.result_bytes == after,
                   "its epilogue has a function that does not suit its result");
        if (o->call.function == TN_BYTES_LOOKUP)
            tn_check_dense(c, o->operand.first, TN_READ, 1, UINT8_MAX + 1);
        else
            check_pixels(c, &o->operand, takes.inputs == 2 ? TN_READ : TN_UNUSED, dims, takes.second_bytes);
        tn_require(c, takes.inputs < 2 || takes.second_bytes == before, "its epilogue mixes formats");
        if (i >= plan.fused)
            tn_use_kernel(c, takes.kernel);
    }
}

uint64_t tn_check_image_step(tn_checker *c, const tn_image_step *s)
{
    const method *m = find_method(s);
    if (!m)
        return tn_require(c, false, "no kernel has its formats; a newer release of Tenon may have written it");
    if (!check_axis(c, &s->rows) || !check_axis(c, &s->columns))
        return 0;
    c->found.name = m->name;
    c->found.needs_workspace = s->formats.weights > TN_FORMAT_FLOAT32 && s->formats.weights != TN_FORMAT_INT16;
    tn_use_kernel(c, m->kernel);
    tn_use_kernel(c, s->weight_offsets.buffer && s->formats.input == TN_FORMAT_UINT8 ? TN_KERNEL_WITH_ROW_SUMS
                                                                                     : m->transforms);
    const uint32_t x_dims[] = {s->batch, s->rows.input, s->columns.input,
                               narrowed(tn_times(s->groups, s->group_inputs))};
    const uint32_t y_dims[] = {narrowed(tn_times(s->batch, tn_times(s->rows.output, s->columns.output))),
                               narrowed(tn_times(s->groups, s->group_outputs))};
    uint64_t results = tn_times(y_dims[0], y_dims[1]);
    if (!c->in_chain || s->x.first.buffer)
        tn_check_strided(c, s->x.first, TN_READ, tn_format_bytes(s->formats.input), 4, x_dims, s->x.strides);
    check_weights(c, s);
    if (!c->in_chain || s->y.first.buffer)
        check_pixels(c, &s->y, TN_WRITE, y_dims, tn_format_bytes(s->formats.result));
    else
        tn_require_of_sizes(c, results && results <= TN_MAX_ELEMENTS && s->y.stride == y_dims[1],
                            "its ring is not dense");
    check_epilogue(c, s, y_dims);
    if (s->formats.weights)
        c->found.multiply_adds =
            tn_times(results, tn_times(tn_times(s->rows.kernel, s->columns.kernel), s->group_inputs));
    return c->fault ? 0 : y_dims[0];
}

static uint64_t band_or_list_bytes(const tn_image_step *s)
{
    if (s->step.kind == TN_STEP_WINDOW)
        return (uint64_t)s->rows.kernel * TN_LISTED_ROW_BYTES +
               tn_round_up(s->rows.kernel, TN_DOT_BYTES) / TN_DOT_BYTES * s->pieces * sizeof(tn_row_group);
    if (!s->band)
        return 0;
    uint64_t cells = tn_times(tn_window_span(&s->rows, s->band), tn_window_span(&s->columns, s->columns.output));
    /* The last run of integers is read up to the next multiple of four. */
    return tn_times(cells, tn_times(s->group_inputs, tn_format_bytes(s->formats.input))) +
           (s->formats.input == TN_FORMAT_INT16 ? 2 * TN_DOT_BYTES : TN_DOT_BYTES);
}

/* Sizes that are too large stay so, and their sum cannot wrap. */
static uint64_t after_part(uint64_t start, uint64_t bytes)
{
    return start + (bytes < TN_MAX_BUFFER_BYTES ? tn_round_up(bytes, TN_ALIGNMENT) : (uint64_t)TN_MAX_BUFFER_BYTES + 1);
}

tn_scratch_parts tn_scratch_parts_of(const tn_image_step *s)
{
    const uint64_t first = band_or_list_bytes(s);
    if (!tn_uses_strips(s))
        return (tn_scratch_parts){first, first, first, first};
    /* A window computes at least a whole row. */
    uint64_t pixels =
        s->step.kind == TN_STEP_WINDOW && s->columns.output > s->strip_pixels ? s->columns.output : s->strip_pixels;
    tn_scratch_parts parts = {.reals = after_part(0, first)};
    parts.rounded_rows = after_part(parts.reals, tn_rounds_last(s) ? pixels * s->strip_channels * sizeof(float) : 0);
    parts.widened_weights = after_part(
        parts.rounded_rows, s->input_block ? pixels * tn_rounded_row_bytes(s->group_inputs, s->input_block) : 0);
    parts.end = after_part(parts.widened_weights,
                           tn_widens_weights(s) ? tn_times(2U * s->strip_channels, tn_filter_bytes(s)) : 0);
    return parts;
}

uint64_t tn_image_scratch_bytes(const tn_image_step *s)
{
    return tn_scratch_parts_of(s).end;
}

tn_image_plan tn_plan_image_step(const tn_image_step *s)
{
    bool fuses = s->formats.input == TN_FORMAT_FLOAT32 ||
                 (s->formats.input != TN_FORMAT_UINT8 && s->step.kind == TN_STEP_PRODUCT);
    uint32_t first = s->step.count && fuses ? s->epilogue[0].call.function : TN_FN_IDENTITY;
    return (tn_image_plan){(uint8_t)tn_format_bytes(s->formats.input), (uint8_t)tn_format_bytes(s->formats.result),
                           false, first == TN_FN_CLAMP || (first == TN_FN_ADD && s->step.kind == TN_STEP_PRODUCT),
                           tn_rounds_last(s)};
}

tn_image_plan tn_prepare_image_step(const tn_image_step *s, const tn_preparation *p)
{
    tn_image_plan plan = tn_plan_image_step(s);
    bool whole_range = plan.result_bytes == 1 && !s->range.zero && !s->range.low && s->range.high == UINT8_MAX;
    if (!whole_range || plan.rounds_last || !s->multipliers.buffer || s->formats.layout == TN_LAYOUT_ROWS)
        return plan;
    if (p->again)
        return *(const tn_image_plan *)p->plan;
    const float *multipliers = (const float *)(p->buffers[s->multipliers.buffer] + s->multipliers.offset);
    plan.saturates = true; /* if no multiplier can take an int32 sum beyond int32 */
    for (size_t i = (size_t)tn_panel_places(s); i-- && plan.saturates;)
        plan.saturates = fabsf(multipliers[i]) < 1;
    return plan;
}

void tn_finish_epilogue(const tn_image_step *s, const tn_task *task, float *strip, void *y, tn_range pixels,
                        tn_range channels)
{
    const tn_image_plan *plan = task->plan;
    const tn_kernel *kernel = task->kernels + TN_EPILOGUE_KERNELS;
    const size_t width = channels.end - channels.first, size = strip ? sizeof(float) : plan->result_bytes;
    void *const x = strip ? strip : y;
    const size_t x_stride = strip ? width : s->y.stride;
    for (const tn_operation *o = s->epilogue + plan->fused, *end = s->epilogue + s->step.count; o < end;
         o++, kernel++) {
        const uint8_t *operand = tn_at(task, o->operand.first);
        bool has_pixels = operand && o->call.function != TN_BYTES_LOOKUP;
        if (has_pixels)
            operand += (pixels.first * o->operand.stride + channels.first) * size;
        const size_t y_stride = o + 1 < end ? x_stride : s->y.stride;
        tn_plane plane = {pixels.end - pixels.first,
                          width,
                          o + 1 < end ? x : y,
                          x,
                          operand,
                          (ptrdiff_t)y_stride,
                          (ptrdiff_t)x_stride,
                          (ptrdiff_t)o->operand.stride,
                          false,
                          false,
                          o->call};
        if (y_stride == width && (!has_pixels || o->operand.stride == width)) {
            plane.columns *= plane.rows; /* one long row has only one partial vector */
            plane.rows = 1;
        }
        kernel->map(&plane);
    }
}
