/* The rewrites that save float work on the way to a program: unread rows, gates and upsampling. */
#include "compiler/graph/control.h"
#include "compiler/graph/evaluate.h"
#include "tests/unit/support/layers.h"
#include "tests/unit/support/pass_check.h"

#include <math.h>

static uint64_t multiply_adds(const tn_graph *graph)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        sum += tn_node_multiply_adds(graph->nodes.items[i]);
    return sum;
}

/* The elements that elementwise operators write. */
static uint64_t mapped_elements(const tn_graph *graph)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->op == TN_OP_ELEMENTWISE)
            sum += (uint64_t)tn_element_count(&graph->nodes.items[i]->outputs[0]->type);
    return sum;
}

static void require_ok(const compiled_test *t, tenon_status status)
{
    if (status != TENON_OK)
        fail_msg("seed %d: %s", t->seed, t->error.message);
}

static float **evaluate(compiled_test *t)
{
    float **outputs = TN_NEW(&t->arena, float *, t->graph.outputs.count);
    for (size_t i = 0; i < t->graph.outputs.count; i++)
        outputs[i] = TN_NEW(&t->arena, float, tn_element_count(&t->graph.outputs.items[i].value->type));
    require_ok(t, tn_evaluate_graph(&t->graph, (const void *const *)t->inputs, (void **)outputs, NULL, &t->error));
    return outputs;
}

/* Runs the pass, and requires the evaluator's results to stay within `tolerance` and each NaN or infinity to stay.
 * Returns how much less `cost` the graph has. */
static int64_t saved_by(compiled_test *t, tn_pass *pass, uint64_t (*cost)(const tn_graph *), float_tolerance tolerance)
{
    require_ok(t, tn_builder_finish(t->b));
    tn_graph_sweep(&t->graph);
    for (size_t i = 0; i < t->graph.inputs.count; i++)
        if (!t->inputs[i])
            t->inputs[i] = random_elements(t, &t->graph.inputs.items[i].value->type, SMALL);
    uint64_t before = cost(&t->graph);
    float **expected = evaluate(t);
    require_ok(t, pass(&t->graph, &t->error));
    require_ok(t, tn_graph_verify(&t->graph, &t->error));
    float **actual = evaluate(t);
    for (size_t n = 0; n < t->graph.outputs.count; n++) {
        int64_t count = tn_element_count(&t->graph.outputs.items[n].value->type);
        double largest = 0;
        for (int64_t i = 0; i < count; i++)
            largest = isfinite(expected[n][i]) ? fmax(largest, fabsf(expected[n][i])) : largest;
        for (int64_t i = 0; i < count; i++) {
            double want = expected[n][i], got = actual[n][i];
            bool close = fabs(want - got) <= tolerance.absolute + tolerance.overall * largest;
            if (!close && want != got && !(isnan(want) && isnan(got)))
                fail_msg("seed %d: element %d of output %zu is %.9g, not %.9g", t->seed, (int)i, n, got, want);
        }
    }
    return (int64_t)before - (int64_t)cost(&t->graph);
}

static int64_t skip_rows(compiled_test *t)
{
    return saved_by(t, tn_skip_unread_rows, multiply_adds, EXACT);
}

static tn_value *floats(compiled_test *t, tn_shape shape)
{
    return dense_input(t, TENON_FLOAT32, shape, SMALL);
}

static tn_value *constant(compiled_test *t, tn_shape shape)
{
    return random_constant(t->b, &t->random, shape, -0.5, 0.5);
}

/* ---- Unread rows ---- */

static int64_t last_size(const tn_value *x)
{
    return x->type.shape.dims[x->type.shape.rank - 1];
}

static tn_value *dense(compiled_test *t, tn_value *x, int64_t columns)
{
    return tn_matmul(t->b, x, constant(t, TN_SHAPE(last_size(x), columns)), constant(t, TN_SHAPE(columns)));
}

/* Some of these mix the positions along an axis, and some do not. */
static tn_value *random_step(compiled_test *t, tn_value *x)
{
    tn_shape shape = x->type.shape;
    int axis = pick(t, 0, shape.rank - 1);
    switch (pick(t, 0, 8)) {
    case 0:
        return tn_add(t->b, any_operand(t, TENON_FLOAT32, narrower_shape(t, shape), SMALL), x);
    case 1:
        return tn_mul(t->b, tn_unary(t->b, TN_FN_TANH, x), tn_softmax(t->b, x, axis, false));
    case 2:
        return tn_normalize(t->b, x, axis, false, 0.5F, constant(t, TN_SHAPE(shape.dims[axis])), NULL);
    case 3:
        return tn_move_axis(t->b, x, axis, pick(t, 0, shape.rank - 1));
    case 4:
        shape.dims[axis] = shape.dims[0];
        shape.dims[0] = x->type.shape.dims[axis];
        return tn_reshape(t->b, x, shape);
    case 5:
        return shape.rank < 4 ? tn_unsqueeze(t->b, x, axis) : tn_reshape(t->b, x, TN_SHAPE(-1, last_size(x)));
    case 6:
        shape.dims[shape.rank - 2] = last_size(x);
        return tn_matmul(t->b, x, any_operand(t, TENON_FLOAT32, shape, SMALL), NULL);
    case 7:
        return tn_add(t->b, x, tn_reverse(t->b, x, axis));
    default:
        return tn_add(t->b, x, dense(t, x, last_size(x)));
    }
}

static tn_value *random_slice(compiled_test *t, tn_value *x)
{
    tn_slice_attrs slice = tn_whole_slice(&x->type.shape);
    for (int i = pick(t, 1, 2); i > 0; i--) {
        int axis = pick(t, 0, x->type.shape.rank - 1), size = (int)x->type.shape.dims[axis];
        int start = pick(t, 0, size - 1);
        slice.start[axis] = start;
        slice.step[axis] = one_in(t, 5) ? -1 : 1;
        slice.size[axis] = pick(t, 1, slice.step[axis] < 0 ? start + 1 : size - start);
    }
    return tn_slice(t->b, x, &slice);
}

static void any_slices_of_any_operators(void **state)
{
    (void)state;
    int lessened = 0;
    for (int seed = 0; seed < 600; seed++) {
        compiled_test test, *t = &test;
        begin_compiled_test(t, seed);
        tn_value *x = dense(t, floats(t, TN_SHAPE(pick(t, 1, 4), pick(t, 2, 6), 3)), pick(t, 2, 6));
        for (int i = pick(t, 0, 4); i > 0; i--) {
            x = random_step(t, x);
            if (one_in(t, 8))
                plain_output(t, one_in(t, 2) ? x : random_slice(t, x));
            else if (one_in(t, 8))
                x = random_slice(t, x);
        }
        plain_output(t, random_slice(t, x));
        int64_t saved = skip_rows(t);
        assert_true(saved >= 0);
        lessened += saved > 0;
        check_compiled(t);
        end_compiled_test(t);
    }
    assert_true(lessened > 60);
}

static tn_value *project_heads(compiled_test *t, tn_value *x, int heads, tn_shape permutation)
{
    const int64_t *dims = x->type.shape.dims;
    tn_value *split = tn_reshape(t->b, dense(t, x, dims[2]), TN_SHAPE(dims[0], dims[1], heads, -1));
    return tn_transpose(t->b, split, permutation);
}

SEEDED_TEST(a_transformer_computes_only_the_tokens_that_are_read, 60)
{
    int batch = pick(t, 1, 2), tokens = pick(t, 4, 20), heads = pick(t, 1, 3), width = heads * pick(t, 2, 5);
    const tn_shape heads_first = TN_SHAPE(0, 2, 1, 3);
    tn_value *x = floats(t, TN_SHAPE(batch, tokens, width));
    tn_value *queries = project_heads(t, x, heads, heads_first), *values = project_heads(t, x, heads, heads_first);
    tn_value *keys = project_heads(t, x, heads, TN_SHAPE(0, 2, 3, 1)), *y;
    tn_value *mask = optional_floats(t, narrower_shape(t, TN_SHAPE(batch, heads, tokens, tokens)));
    if (one_in(t, 2)) {
        y = tn_attention(t->b, queries, keys, values, mask, (tn_attention_attrs){0.5F, false});
    } else {
        y = tn_with_scalar(t->b, TN_FN_MUL, tn_matmul(t->b, queries, keys, NULL), 0.5);
        y = tn_matmul(t->b, tn_softmax(t->b, mask ? tn_add(t->b, y, mask) : y, -1, false), values, NULL);
    }
    y = tn_add(t->b, x, dense(t, tn_reshape(t->b, tn_transpose(t->b, y, heads_first), x->type.shape), width));
    y = tn_add(t->b, y, dense(t, tn_relu(t->b, tn_normalize(t->b, y, -1, true, 0.5F, NULL, NULL)), width));
    int read = pick(t, 1, 2);
    plain_output(t, tn_narrow(t->b, y, 1, pick(t, 0, tokens - read), read));
    /* Three of the five dense layers, and both of attention's products. */
    assert_int_equal(skip_rows(t), batch * (tokens - read) * width * (3 * width + 2 * tokens));
    lower_test_graph(t);
    assert_int_equal(count_steps(t, "attention"), 1);
    tn_program_free(&t->program);
    t->program = (tn_program){0};
}

SEEDED_TEST(a_state_reads_every_row, 2)
{
    tn_value *current = tn_add_state(t->b, constant(t, TN_SHAPE(6, 4)));
    tn_value *next = dense(t, tn_add(t->b, current, floats(t, TN_SHAPE(6, 4))), 4);
    tn_update_state(t->b, current, next);
    plain_output(t, tn_narrow(t->b, t->seed ? dense(t, next, 4) : next, 0, 5, 1));
    assert_int_equal(skip_rows(t), t->seed * 5 * 4 * 4);
}

typedef struct branch {
    compiled_test *t;
    tn_value *outer;
} branch;

static bool build_side(void *user, bool holds, tn_value **results)
{
    const branch *own = user;
    results[0] = tn_narrow(own->t->b, holds ? dense(own->t, own->outer, 4) : own->outer, 0, 2, 1);
    results[1] = dense(own->t, floats(own->t, TN_SHAPE(6, 4)), 4);
    return true;
}

SEEDED_TEST(a_slice_leaves_a_branch_but_enters_none, 6)
{
    branch own = {t, dense(t, floats(t, TN_SHAPE(6, 4)), 4)};
    tn_value *results[2];
    assert_true(tn_build_branch(t->b, tn_above(t->b, floats(t, TN_SCALAR), 0), build_side, &own, results, 2));
    plain_output(t, results[0]);
    plain_output(t, tn_narrow(t->b, results[1], 0, 2, 1));
    assert_int_equal(skip_rows(t), 2 * 5 * 4 * 4);
}

/* ---- 1x1 convolutions ---- */

static tn_shape in_layout(bool channels_last, int batch, int channels, int height, int width)
{
    return channels_last ? TN_SHAPE(batch, height, width, channels) : TN_SHAPE(batch, channels, height, width);
}

/* In one case of four it has a NaN or an infinity. */
static tn_value *image(compiled_test *t, tn_shape shape)
{
    tn_value *x = floats(t, shape);
    float *data = t->inputs[t->graph.inputs.count - 1];
    if (one_in(t, 4))
        data[pick(t, 0, (int)tn_element_count(&x->type) - 1)] = one_in(t, 2) ? NAN : -INFINITY;
    return x;
}

static tn_value *convolve(compiled_test *t, tn_value *x, int filters, tn_window window)
{
    tn_value *weights = constant(t, TN_SHAPE(filters, x->type.shape.dims[tn_channel_axis(&window)], 1, 1));
    return tn_conv(t->b, x, weights, one_in(t, 3) ? NULL : constant(t, TN_SHAPE(filters)), &(tn_conv_attrs){window, 1});
}

SEEDED_TEST(a_shortcut_joins_its_gate, 40)
{
    tn_shape shape = TN_SHAPE(pick(t, 1, 2), pick(t, 2, 9), pick(t, 2, 5), pick(t, 2, 5)), small = shape;
    small.dims[pick(t, 1, 3)] = 1;
    tn_value *x = image(t, shape), *gate = tn_unary(t->b, TN_FN_SIGMOID, image(t, small));
    tn_value *gated = tn_mul(t->b, x, gate), *other = one_in(t, 4) ? floats(t, shape) : x;
    plain_output(t, one_in(t, 2) ? tn_add(t->b, other, gated) : tn_add(t->b, gated, other));
    assert_int_equal(saved_by(t, tn_fold_gates, mapped_elements, t->tolerance),
                     other == x ? tn_element_count(&x->type) - tn_element_count(&gate->type) : 0);
}

SEEDED_TEST(upsampling_follows_the_convolution, 150)
{
    enum {
        NONE,
        LINEAR,
        PADDED,
        STRIDED,
        FEW_CHANNELS,
        MANY_FILTERS
    } obstacle = one_in(t, 2) ? NONE : pick(t, 1, 5);
    bool last = one_in(t, 2);
    int batch = pick(t, 1, 2), channels = obstacle == FEW_CHANNELS ? 20 : pick(t, 32, 40), side = pick(t, 1, 3);
    int height = pick(t, 2 * side, 7), width = pick(t, 2 * side, 7);
    int filters = obstacle == MANY_FILTERS ? channels + 1 : pick(t, 1, 20), readers = pick(t, 1, 2);
    tn_resize_attrs resize = {.mode = obstacle == LINEAR ? TN_RESIZE_LINEAR : TN_RESIZE_NEAREST};
    memcpy(resize.size, in_layout(last, batch, channels, height, width).dims, sizeof resize.size);
    tn_shape small = in_layout(last, batch, channels, side, side);
    tn_value *x = tn_resize(t->b, obstacle ? floats(t, small) : image(t, small), &resize);
    tn_window window = tn_unit_window(2, last);
    window.pad_after[0] = obstacle == PADDED;
    window.stride[1] += obstacle == STRIDED;
    if (!one_in(t, 4)) {
        tn_value *parts[2] = {x, x};
        parts[pick(t, 0, 1)] = image(t, in_layout(last, batch, pick(t, 1, 20), height, width));
        x = tn_concat(t->b, parts, 2, tn_channel_axis(&window));
    }
    for (int i = 0; i < readers; i++)
        plain_output(t, convolve(t, x, filters, window));
    assert_int_equal(saved_by(t, tn_postpone_upsampling, multiply_adds, t->tolerance),
                     obstacle ? 0 : readers * batch * channels * filters * (height * width - side * side));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_slices_of_any_operators),
        cmocka_unit_test(a_transformer_computes_only_the_tokens_that_are_read),
        cmocka_unit_test(a_state_reads_every_row),
        cmocka_unit_test(a_slice_leaves_a_branch_but_enters_none),
        cmocka_unit_test(a_shortcut_joins_its_gate),
        cmocka_unit_test(upsampling_follows_the_convolution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
