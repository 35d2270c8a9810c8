/* Operators along one axis. They keep the order in which their input lies wherever the step allows. */
#include "compiler/backend/lower/lowering.h"
#include "compiler/graph/evaluate.h"

/* A dense input, seen as lines along some axes. Results are dense in the same order. */
typedef struct line_input {
    tn_ref x;
    tn_shape order;
    tn_shape sizes; /* outer, size and inner */
    tn_lines lines;
} line_input;

static bool are_adjacent(const tn_shape *shape, tn_shape order, uint32_t axes)
{
    int runs = 0;
    bool inside = false;
    for (int i = 0; i < order.rank; i++) {
        if (shape->dims[order.dims[i]] == 1)
            continue;
        bool chosen = axes >> order.dims[i] & 1;
        runs += chosen && !inside;
        inside = chosen;
    }
    return runs <= 1;
}

static line_input read_lines(tn_lowering *l, const tn_node *node, uint32_t axes, bool axes_last)
{
    tn_view x = tn_view_of(l, tn_stored_input(node, 0));
    tn_shape order = tn_order_of(&x);
    if (axes_last || !are_adjacent(&x.shape, order, axes))
        order = tn_with_axes_last(order, axes);
    x = tn_arrange(l, x, order, TN_FIT_DENSE);
    tn_shape sizes = tn_lines_along(&x.shape, order, axes);
    tn_ref first = tn_view_ref(l, &x);
    return (line_input){first, order, sizes, tn_lines_of(l, sizes)};
}

static void emit_scan(tn_lowering *l, const tn_node *node, const line_input *input, uint32_t kind, uint32_t flags)
{
    tn_scan_step step = {.kind = kind,
                         .flags = flags,
                         .dtype = node->inputs[0]->type.dtype,
                         .lines = input->lines,
                         .x = input->x,
                         .y = tn_place_dense(l, node->outputs[0], input->order)};
    TN_EMIT(l, TN_STEP_SCAN, step);
}

/* The evaluator says what a reduction over no elements gives. */
static void allow_for_empty_lines(tn_lowering *l, const tn_node *node, const line_input *input)
{
    if (tn_least(input->sizes.dims[1]) > 0)
        return;
    tenon_dtype dtype = node->outputs[0]->type.dtype;
    tn_value empty = {.type = {dtype, TN_SHAPE(0)}}, one = {.type = {dtype, TN_SHAPE(1)}};
    tn_node reduction = {TN_OP_REDUCE,
                         .input_count = 1,
                         .output_count = 1,
                         .inputs = (tn_value *[]){&empty},
                         .outputs = (tn_value *[]){&one},
                         .attrs.reduce = {node->attrs.reduce.kind, 1}};
    int64_t identity = 0;
    tn_lowering_check(l, tn_evaluate_node(&reduction, (const void *[]){&identity}, (void *[]){&identity}, NULL, NULL) ==
                             TENON_OK);
    tn_fill_if_empty(l, tn_place(l, node->outputs[0], input->order, TN_FIT_DENSE), input->sizes.dims[1], &identity);
}

void tn_lower_reduce(tn_lowering *l, const tn_node *node)
{
    static const uint32_t kinds[] = {[TN_REDUCE_SUM] = TN_FOLD_SUM,
                                     [TN_REDUCE_MEAN] = TN_FOLD_MEAN,
                                     [TN_REDUCE_PRODUCT] = TN_FOLD_PRODUCT,
                                     [TN_REDUCE_MIN] = TN_FOLD_MIN,
                                     [TN_REDUCE_MAX] = TN_FOLD_MAX};
    if (tn_reads_integers(node, 0)) {
        tn_lower_int_mean(l, node);
        return;
    }
    uint32_t kind = kinds[node->attrs.reduce.kind];
    line_input input = read_lines(l, node, node->attrs.reduce.axes, false);
    allow_for_empty_lines(l, node, &input);
    if (kind == TN_FOLD_PRODUCT || node->inputs[0]->type.dtype != TENON_FLOAT32) {
        emit_scan(l, node, &input, kind, 0);
        return;
    }
    tn_reduce_step step = {
        .kind = kind, .lines = input.lines, .x = input.x, .y = tn_place_dense(l, node->outputs[0], input.order)};
    TN_EMIT(l, TN_STEP_REDUCE, step);
}

void tn_lower_cumsum(tn_lowering *l, const tn_node *node)
{
    line_input input = read_lines(l, node, 1U << node->attrs.cumsum.axis, false);
    emit_scan(l, node, &input, TN_FOLD_SUM,
              TN_SCAN_RUNNING | (node->attrs.cumsum.exclusive ? TN_SCAN_EXCLUSIVE : 0) |
                  (node->attrs.cumsum.reverse ? TN_SCAN_REVERSE : 0));
}

/* The indices are the node's last result. */
static void emit_top_k(tn_lowering *l, const tn_node *node, int axis, int64_t k, uint32_t flags)
{
    line_input input = read_lines(l, node, 1U << axis, false);
    tn_top_k_step step = {
        .k = tn_field(l, k), .flags = flags, .dtype = node->inputs[0]->type.dtype, .lines = input.lines, .x = input.x};
    if (node->output_count > 1)
        step.values = tn_place_dense(l, node->outputs[0], input.order);
    step.indices = tn_place_dense(l, node->outputs[node->output_count - 1], input.order);
    TN_EMIT(l, TN_STEP_TOP_K, step);
}

void tn_lower_arg_reduce(tn_lowering *l, const tn_node *node)
{
    emit_top_k(l, node, node->attrs.arg_reduce.axis, 1,
               TN_TOP_NAN_FIRST | (node->attrs.arg_reduce.largest ? TN_TOP_LARGEST : 0) |
                   (node->attrs.arg_reduce.last ? TN_TOP_LAST_FIRST : 0));
}

void tn_lower_top_k(tn_lowering *l, const tn_node *node)
{
    emit_top_k(l, node, node->attrs.top_k.axis, node->attrs.top_k.k,
               node->attrs.top_k.largest ? TN_TOP_LARGEST | TN_TOP_NAN_FIRST : 0);
}

void tn_lower_softmax(tn_lowering *l, const tn_node *node)
{
    bool on_bytes = node->op == TN_OP_INT_SOFTMAX;
    line_input input = read_lines(l, node, 1U << (on_bytes ? node->attrs.axis : node->attrs.softmax.axis), true);
    tn_softmax_step step = {.input_format = on_bytes ? TN_FORMAT_UINT8 : TN_FORMAT_FLOAT32,
                            .rows = input.lines.outer,
                            .size = input.lines.size,
                            .log = !on_bytes && node->attrs.softmax.log,
                            .x = input.x,
                            .y = tn_place_dense(l, node->outputs[0], input.order)};
    step.powers = tn_dense_ref(l, on_bytes ? node->inputs[1] : NULL);
    TN_EMIT(l, TN_STEP_SOFTMAX, step);
}

/* As a pool whose one window covers each line. It reads bytes, or the int16 behind a float mean. */
void tn_lower_int_mean(tn_lowering *l, const tn_node *node)
{
    const bool of_bytes = node->op == TN_OP_INT_MEAN;
    const tn_type *x = &tn_stored_input(node, 0)->type;
    line_input input = read_lines(l, node, of_bytes ? node->attrs.int_average.axes : node->attrs.reduce.axes, false);
    tn_lines lines = input.lines;
    tn_program_step step = tn_start_image_step(TN_STEP_WINDOW, TN_FOLD_MEAN, x->dtype, node->outputs[0]->type.dtype);
    tn_window_step *s = &step.window;
    if (of_bytes)
        tn_set_average(s, &node->attrs.int_average);
    else
        s->multiplier = x->quant->scales[0];
    s->batch = lines.outer;
    s->groups = lines.inner;
    s->columns = (tn_window_axis){lines.size, 1, lines.size, 1, 1, 0};
    s->x =
        (tn_image){input.x, {(int32_t)tn_field(l, tn_shape_product(&input.sizes, 1, 3)), 0, (int32_t)lines.inner, 1}};
    s->y = (tn_pixels){tn_place_dense(l, node->outputs[0], input.order), lines.inner};
    tn_emit(l, &step);
}

void tn_lower_normalize(tn_lowering *l, const tn_node *node)
{
    line_input input = read_lines(l, node, 1U << node->attrs.normalize.axis, true);
    tn_normalize_step step = {
        .rows = input.lines.outer,
        .size = input.lines.size,
        .center = node->attrs.normalize.center,
        .epsilon = node->attrs.normalize.epsilon,
        .x = input.x,
        .y = tn_place_dense(l, node->outputs[0], input.order),
    };
    step.scale = tn_dense_ref(l, node->inputs[1]);
    step.bias = tn_dense_ref(l, node->inputs[2]);
    TN_EMIT(l, TN_STEP_NORMALIZE, step);
}

void tn_lower_resample(tn_lowering *l, const tn_node *node)
{
    line_input input = read_lines(l, node, 1U << node->attrs.axis, false);
    const tn_shape *table = tn_input_shape(node, 1);
    tn_view y = tn_new_view(l, TN_SPACE_SHARED, TENON_FLOAT32, *tn_result_shape(node), input.order);
    tn_resample_step step = {.lines = input.lines, .x = input.x, .y = tn_view_ref(l, &y)};
    step.result_size = tn_field(l, table->dims[0]);
    step.taps = tn_field(l, table->dims[1]);
    step.positions = tn_dense_ref(l, node->inputs[1]);
    step.weights = tn_dense_ref(l, node->inputs[2]);
    TN_EMIT(l, TN_STEP_RESAMPLE, step);
    tn_set_view(l, node->outputs[0], y);
}
