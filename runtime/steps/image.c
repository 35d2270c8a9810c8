#include "runtime/steps/image.h"

/* One combination of formats that the runtime computes. */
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
        METHOD("int_dense", PRODUCT, SUM, UINT8, INT8, UINT8, ROWS, ROWS_PRODUCT, 0),
        METHOD("int_dense", PRODUCT, SUM, UINT8, INT8, FLOAT32, ROWS, ROWS_PRODUCT, 0),
        METHOD("int_winograd", PRODUCT, SUM, UINT8, INT16, UINT8, WINOGRAD_4, SHORT_PRODUCT, TN_KERNEL_BYTE_WINOGRAD),
        METHOD("window", WINDOW, SUM, FLOAT32, FLOAT32, FLOAT32, PANELS, FLOAT_DEPTHWISE, 0),
        METHOD("window", WINDOW, MAX, FLOAT32, NONE, FLOAT32, NONE, FLOAT_MAX_POOL, 0),
        METHOD("window", WINDOW, MEAN, FLOAT32, NONE, FLOAT32, NONE, FLOAT_AVERAGE_POOL, 0),
        METHOD("int_window", WINDOW, SUM, UINT8, INT8, UINT8, PANELS, BYTE_DEPTHWISE, 0),
        METHOD("int_window", WINDOW, SUM, UINT8, INT8, UINT8, SMALL_PAIRS, PAIRED_DEPTHWISE, 0),
        METHOD("int_window", WINDOW, SUM, UINT8, INT8, FLOAT32, PANELS, UNROUNDED_DEPTHWISE, 0),
        METHOD("int_window", WINDOW, SUM, UINT8, INT8, FLOAT32, SMALL_PAIRS, UNROUNDED_DEPTHWISE, 0),
        METHOD("int_window", WINDOW, MAX, UINT8, NONE, UINT8, NONE, BYTE_MAX_POOL, 0),
        METHOD("int_window", WINDOW, MEAN, UINT8, NONE, UINT8, NONE, BYTE_AVERAGE_POOL, 0),
    };
    for (const method *m = methods; m < methods + sizeof methods / sizeof *m; m++)
        if (m->kind == s->step.kind && m->fold == s->fold && m->formats.input == s->formats.input &&
            m->formats.weights == s->formats.weights && m->formats.result == s->formats.result &&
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

static void check_weights(tn_checker *c, const tn_image_step *s)
{
    bool weighted = s->formats.weights, integer = s->formats.input != TN_FORMAT_FLOAT32,
         rows = s->formats.layout == TN_LAYOUT_ROWS;
    size_t word = rows ? 1 : sizeof(uint32_t);
    uint64_t places = rows ? s->group_outputs : tn_panel_places(s);
    tn_check_dense(c, s->weights, weighted ? TN_READ : TN_UNUSED, word, tn_weight_bytes(s) / word);
    tn_check_dense(c, s->bias, weighted ? TN_READ : TN_UNUSED, sizeof(uint32_t), places);
    tn_check_dense(c, s->multipliers, weighted && integer ? TN_READ : TN_UNUSED, sizeof(float), places);
    tn_require(c, c->fault || !s->multipliers.buffer || c->buffers[s->multipliers.buffer].space == TN_SPACE_WEIGHTS,
               "its multipliers are not constant");
    bool may_offset = s->step.kind == TN_STEP_PRODUCT && s->formats.weights == TN_FORMAT_INT8 && !rows;
    tn_check_dense(c, s->weight_offsets, may_offset ? TN_READ_OPTIONAL : TN_UNUSED, sizeof(int32_t), places);
    tn_require(c, s->pieces <= (s->step.kind == TN_STEP_WINDOW ? TN_MAX_WEIGHT_PIECES : 0) && (!rows || s->groups == 1),
               "its weights do not suit their layout");
    tn_require(c, s->input_zero <= (integer ? UINT8_MAX : 0), "its zero point does not suit its input");
}

/* `dims` are the pixels and the channels. */
static void check_epilogue(tn_checker *c, const tn_image_step *s, const uint32_t *dims)
{
    tn_image_plan plan = tn_plan_image_step(s);
    for (size_t i = 0; i < s->step.count; i++) {
        const tn_operation *o = &s->epilogue[i];
        tn_signature takes = tn_map_signature(o->call.function);
        tn_require(c, takes.kernel && takes.input_bytes == plan.result_bytes && takes.result_bytes == plan.result_bytes,
                   "its epilogue has a function that does not suit its result");
        if (o->call.function == TN_BYTES_LOOKUP)
            tn_check_dense(c, o->operand.first, TN_READ, 1, UINT8_MAX + 1);
        else
            check_pixels(c, &o->operand, takes.inputs == 2 ? TN_READ : TN_UNUSED, dims, plan.result_bytes);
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
    c->found.needs_workspace = s->formats.weights == TN_FORMAT_INT8;
    tn_use_kernel(c, m->kernel);
    tn_use_kernel(c, s->weight_offsets.buffer ? TN_KERNEL_WITH_ROW_SUMS : m->transforms);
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

uint64_t tn_image_scratch_bytes(const tn_image_step *s)
{
    if (s->step.kind == TN_STEP_WINDOW)
        return (uint64_t)s->rows.kernel * TN_LISTED_ROW_BYTES +
               tn_round_up(s->rows.kernel, TN_DOT_BYTES) / TN_DOT_BYTES * s->pieces * sizeof(tn_row_group);
    if (!s->band)
        return 0;
    uint64_t cells = tn_times(tn_window_span(&s->rows, s->band), tn_window_span(&s->columns, s->columns.output));
    /* The last run is read up to the next multiple of four bytes. */
    return tn_times(cells, tn_times(s->group_inputs, tn_format_bytes(s->formats.input))) + TN_DOT_BYTES;
}

tn_image_plan tn_plan_image_step(const tn_image_step *s)
{
    uint32_t first =
        s->step.count && s->formats.input == TN_FORMAT_FLOAT32 ? s->epilogue[0].call.function : TN_FN_IDENTITY;
    return (tn_image_plan){(uint8_t)tn_format_bytes(s->formats.input), (uint8_t)tn_format_bytes(s->formats.result),
                           false, first == TN_FN_CLAMP || (first == TN_FN_ADD && s->step.kind == TN_STEP_PRODUCT)};
}

tn_image_plan tn_prepare_image_step(const tn_image_step *s, const tn_preparation *p)
{
    tn_image_plan plan = tn_plan_image_step(s);
    bool whole_range = plan.result_bytes == 1 && !s->range.zero && !s->range.low && s->range.high == UINT8_MAX;
    if (!whole_range || !s->multipliers.buffer || s->formats.layout == TN_LAYOUT_ROWS)
        return plan;
    if (p->again)
        return *(const tn_image_plan *)p->plan;
    const float *multipliers = (const float *)(p->buffers[s->multipliers.buffer] + s->multipliers.offset);
    plan.saturates = true; /* if no multiplier can take an int32 sum beyond int32 */
    for (size_t i = (size_t)tn_panel_places(s); i-- && plan.saturates;)
        plan.saturates = fabsf(multipliers[i]) < 1;
    return plan;
}

void tn_finish_epilogue(const tn_image_step *s, const tn_task *task, void *y, tn_range pixels, tn_range channels)
{
    const tn_image_plan *plan = task->plan;
    const tn_kernel *kernel = task->kernels + TN_EPILOGUE_KERNELS;
    for (const tn_operation *o = s->epilogue + plan->fused; o < s->epilogue + s->step.count; o++, kernel++) {
        const uint8_t *operand = tn_at(task, o->operand.first);
        bool has_pixels = operand && o->call.function != TN_BYTES_LOOKUP;
        if (has_pixels)
            operand += (pixels.first * o->operand.stride + channels.first) * plan->result_bytes;
        tn_plane plane = {
            pixels.end - pixels.first, channels.end - channels.first, y,     y,     operand, (ptrdiff_t)s->y.stride,
            (ptrdiff_t)s->y.stride,    (ptrdiff_t)o->operand.stride,  false, false, o->call};
        if (s->y.stride == plane.columns && (!has_pixels || o->operand.stride == plane.columns)) {
            plane.columns *= plane.rows; /* one long row has only one partial vector */
            plane.rows = 1;
        }
        kernel->map(&plane);
    }
}
