/* Generated graphs with open sizes, against the same graphs built and compiled for each run's sizes. */
#include "compiler/export/bundle/bundle.h"
#include "compiler/graph/compose.h"
#include "compiler/graph/control.h"
#include "compiler/transform/passes/passes.h"
#include "tenon/runtime.h"
#include "tests/unit/support/compiled.h"
#include "tests/unit/support/operands.h"
#include "tests/unit/support/random_graph.h"

#include <math.h>
#include <stdlib.h>

#define CHANNELS 5
#define RUNS 6

/* No choice may depend on a size, so that one seed gives one graph at all sizes. Every step takes and gives
 * [batch, CHANNELS, rows, columns]. */
typedef struct generator {
    tn_builder *b;
    test_random random;
} generator;

typedef tn_value *step(generator *g, tn_value *x);

static int64_t choose(generator *g, int64_t low, int64_t high)
{
    return random_int(&g->random, low, high);
}

static int spatial_axis(generator *g)
{
    return (int)choose(g, 2, 3);
}

static int64_t size_of(const tn_value *x, int axis)
{
    return x->type.shape.dims[axis];
}

static tn_value *weights(generator *g, tn_shape shape)
{
    return random_constant(g->b, &g->random, shape, -0.3, 0.3);
}

static tn_window random_window(generator *g, const tn_value *x)
{
    tn_window window = tn_unit_window(2, false);
    for (int i = 0; i < 2; i++) {
        window.kernel[i] = choose(g, 1, 3);
        window.stride[i] = choose(g, 1, 2);
    }
    if (choose(g, 0, 3))
        tn_pad_same(g->b, &window, x, choose(g, 0, 1));
    return window;
}

static tn_value *convolve(generator *g, tn_value *x)
{
    tn_conv_attrs conv = {random_window(g, x), choose(g, 0, 1) ? CHANNELS : 1};
    tn_value *filters =
        weights(g, TN_SHAPE(CHANNELS, CHANNELS / conv.groups, conv.window.kernel[0], conv.window.kernel[1]));
    return tn_relu(g->b, tn_conv(g->b, x, filters, weights(g, TN_SHAPE(CHANNELS)), &conv));
}

static tn_value *convolve_transposed(generator *g, tn_value *x)
{
    tn_conv_attrs conv = {tn_unit_window(2, false), 1};
    int i = (int)choose(g, 0, 1);
    conv.window.kernel[i] = choose(g, 2, 4);
    conv.window.stride[i] = 2;
    conv.window.pad_before[i] = choose(g, 0, 1);
    return tn_conv_transpose(
        g->b, x, weights(g, TN_SHAPE(CHANNELS, CHANNELS, conv.window.kernel[0], conv.window.kernel[1])), NULL, &conv);
}

static tn_value *pool(generator *g, tn_value *x)
{
    tn_window window = random_window(g, x);
    return tn_pool(g->b, x, (tn_pool_kind)choose(g, 0, 1), &window);
}

static tn_value *resize(generator *g, tn_value *x)
{
    tn_resize_attrs attrs = {
        .mode = (tn_resize_mode)choose(g, 0, 1), .coordinates = TN_COORDINATES_ASYMMETRIC, .rounding = TN_ROUND_FLOOR};
    memcpy(attrs.size, x->type.shape.dims, sizeof attrs.size);
    int axis = spatial_axis(g);
    attrs.size[axis] = choose(g, 0, 1) ? tn_size_mul(attrs.size[axis], 2) : choose(g, 1, 6);
    return tn_resize(g->b, x, &attrs);
}

static int64_t slice_bound(generator *g)
{
    const int64_t bounds[] = {INT64_MIN, INT64_MAX, choose(g, -6, 6)};
    return bounds[choose(g, 0, 2)];
}

/* The slice may be empty, but what it is joined to is not. */
static tn_value *slice_and_join(generator *g, tn_value *x)
{
    int axis = spatial_axis(g);
    int64_t start = slice_bound(g), stop = slice_bound(g), stride = choose(g, 1, 3) * (choose(g, 0, 2) ? 1 : -1);
    tn_value *part = tn_unary(g->b, TN_FN_TANH, tn_python_slice(g->b, x, axis, start, stop, stride));
    return tn_concat(g->b, choose(g, 0, 1) ? (tn_value *[]){x, part} : (tn_value *[]){part, x}, 2, axis);
}

static tn_value *sum_of_slice(generator *g, tn_value *x)
{
    int axis = spatial_axis(g);
    tn_value *part = tn_python_slice(g->b, x, axis, choose(g, -3, 5), INT64_MAX, 1);
    return tn_add(g->b, x, tn_affine(g->b, tn_reduce(g->b, TN_REDUCE_SUM, part, 1U << axis, true), 0.1, 0));
}

static tn_value *pad(generator *g, tn_value *x)
{
    tn_pad_attrs attrs = {.mode = (tn_pad_mode)choose(g, 0, TN_PAD_WRAP)};
    int axis = spatial_axis(g);
    attrs.before[axis] = choose(g, 0, 2);
    attrs.after[axis] = tn_size_mod(tn_size_sub(0, size_of(x, axis)), choose(g, 1, 4)); /* up to a multiple */
    return tn_pad(g->b, x, &attrs, NULL);
}

static tn_value *swap_axes(generator *g, tn_value *x)
{
    return tn_transpose(g->b, x, choose(g, 0, 1) ? TN_SHAPE(0, 1, 3, 2) : TN_SHAPE(2, 1, 0, 3));
}

static tn_value *merge_axes(generator *g, tn_value *x)
{
    return tn_reshape(
        g->b, x, choose(g, 0, 1) ? TN_SHAPE(size_of(x, 0), CHANNELS, 1, -1) : TN_SHAPE(-1, CHANNELS, size_of(x, 3), 1));
}

static tn_value *gate(generator *g, tn_value *x)
{
    tn_value *mean =
        tn_reduce(g->b, choose(g, 0, 1) ? TN_REDUCE_MEAN : TN_REDUCE_MAX, x, (uint32_t)choose(g, 1, 15), true);
    return tn_mul(g->b, x, tn_unary(g->b, TN_FN_SIGMOID, mean));
}

static tn_value *attend(generator *g, tn_value *x)
{
    tn_builder *b = g->b;
    tn_value *rows = tn_iota(b, TENON_INT64, size_of(x, 2));
    tn_value *mask = tn_select(b, tn_binary(b, TN_FN_LESS, tn_unsqueeze(b, rows, 1), rows), tn_scalar_like(b, x, -1e4),
                               tn_scalar_like(b, x, 0));
    tn_value *scores = tn_affine(b, tn_matmul(b, x, tn_move_axis(b, x, 2, 3), NULL), 0.1, 0);
    return tn_matmul(b, tn_softmax(b, tn_add(b, scores, mask), -1, false), x, NULL);
}

static tn_value *dense(generator *g, tn_value *x)
{
    tn_value *y = tn_matmul(g->b, tn_move_axis(g->b, x, 1, 3), weights(g, TN_SHAPE(CHANNELS, CHANNELS)), NULL);
    return tn_add(g->b, x,
                  tn_move_axis(g->b, tn_normalize(g->b, y, choose(g, 0, 1) ? 3 : 2, true, 1, NULL, NULL), 3, 1));
}

static tn_value *scale_by_size(generator *g, tn_value *x)
{
    tn_value *size = tn_take(g->b, tn_shape_of(g->b, x, TENON_INT32), 0, choose(g, 0, 3));
    return tn_div(g->b, x, tn_unary(g->b, TN_FN_SQRT, tn_cast(g->b, size, TENON_FLOAT32)));
}

/* Keeps the first position and those of a pattern that follows the size, which no compile can know to be constant. */
static tn_value *filter(generator *g, tn_value *x)
{
    tn_builder *b = g->b;
    int axis = spatial_axis(g);
    tn_value *never = tn_cast(b, tn_above(b, tn_reduce(b, TN_REDUCE_MAX, x, 15, false), 1e30), TENON_INT64);
    tn_value *positions = tn_add(b, tn_iota(b, TENON_INT64, size_of(x, axis)), never);
    tn_value *phase = tn_with_scalar(b, TN_FN_FLOOR_MOD, positions, (double)choose(g, 1, 3));
    return tn_gather(b, x, tn_nonzero_positions(b, tn_with_scalar(b, TN_FN_EQUAL, phase, 0)), axis);
}

static tn_value *keep_largest(generator *g, tn_value *x)
{
    int axis = spatial_axis(g);
    return tn_top_k(g->b, x, axis, tn_size_min(size_of(x, axis), choose(g, 1, 5)), true, NULL);
}

typedef struct branching {
    generator *g;
    tn_value *x;
    uint64_t seed;
} branching;

static bool build_side(void *user, bool holds, tn_value **results)
{
    const branching *branch = user;
    generator side = {branch->g->b, {branch->seed + holds}};
    results[0] = holds ? slice_and_join(&side, branch->x) : convolve(&side, branch->x);
    return results[0] != NULL;
}

static tn_value *branch_on_size(generator *g, tn_value *x)
{
    tn_value *size = tn_size_scalar(g->b, TENON_INT64, size_of(x, spatial_axis(g))), *y = NULL;
    branching branch = {g, x, (uint64_t)choose(g, 0, 1000)};
    return tn_build_branch(g->b, tn_with_scalar(g->b, TN_FN_LESS, size, 5), build_side, &branch, &y, 1) ? y : NULL;
}

static bool build_graph(tn_builder *b, uint64_t seed, tn_shape shape)
{
    static step *const steps[] = {
        convolve, convolve,     convolve_transposed, pool, resize, slice_and_join, sum_of_slice,
        pad,      swap_axes,    merge_axes,          gate, attend, dense,          scale_by_size,
        filter,   keep_largest, branch_on_size};
    generator g = {b, {seed}};
    tn_value *x = tn_add_input(b, "x", (tn_type){TENON_FLOAT32, .shape = shape});
    for (int64_t count = choose(&g, 1, 5); x && count--;)
        x = steps[choose(&g, 0, TN_COUNT(steps) - 1)](&g, x);
    if (x)
        tn_add_output(b, "y", x);
    return x && tn_builder_finish(b) == TENON_OK;
}

/* ---- Running ---- */

typedef struct model {
    compiled_test t;
    tn_buffer bytes;
    tenon_bundle *bundle;
    tenon_instance *instance;
} model;

static tenon_status compile(model *m, uint64_t seed, tn_shape shape)
{
    compiled_test *t = &m->t;
    if (!build_graph(t->b, seed, shape))
        return t->builder.status;
    TN_TRY(tn_optimize(&t->graph, &t->error));
    TN_TRY(tn_graph_verify(&t->graph, &t->error));
    TN_TRY(make_program(&t->graph, (tn_goal){.least_memory = seed % 4 == 0}, &t->program, &t->error));
    TN_TRY(tn_write_bundle(&t->program, 1, NULL, &m->bytes, &t->error));
    TN_TRY(tenon_bundle_open_memory(m->bytes.data, m->bytes.size, NULL, &m->bundle, &t->error));
    return tenon_instance_create(m->bundle, NULL, &m->instance, &t->error);
}

static void release(model *m)
{
    tenon_instance_destroy(m->instance);
    tenon_bundle_close(m->bundle);
    tn_buffer_free(&m->bytes);
    end_compiled_test(&m->t);
}

static const float *run(model *m, const tn_shape *shape, const void *input, tn_shape *result)
{
    const tenon_model *first = tenon_bundle_model(m->bundle, 0);
    assert_int_equal(tenon_set_input_shape(m->instance, first, 0, shape->dims, NULL), TENON_OK);
    if (tenon_run(m->instance, first, &input, NULL, &m->t.error) != TENON_OK)
        return NULL;
    *result = (tn_shape){.rank = 4};
    tenon_output_shape(m->instance, first, 0, result->dims);
    return tenon_output_data(m->instance, first, 0);
}

/* Returns whether the graph is valid at that shape. */
static bool compare_at(model *open, uint64_t seed, tn_shape shape)
{
    model fixed = {0};
    begin_compiled_test(&fixed.t, 0);
    const void *input = random_elements(&open->t, &(tn_type){TENON_FLOAT32, .shape = shape}, SMALL);
    tn_shape got_shape, want_shape;
    const float *got = run(open, &shape, input, &got_shape);
    const float *want = compile(&fixed, seed, shape) == TENON_OK ? run(&fixed, &shape, input, &want_shape) : NULL;
    if (!got != !want)
        fail_msg("seed %d at %s: only one fails: %s", (int)seed, tn_shape_text(&shape).text,
                 (got ? &fixed : open)->t.error.message);
    if (want && got && !tn_same_shape(&got_shape, &want_shape))
        fail_msg("seed %d at %s: the result is %s", (int)seed, tn_shape_text(&shape).text,
                 tn_shape_text(&got_shape).text);
    for (int64_t i = 0; want && got && i < tn_shape_product(&want_shape, 0, 4); i++)
        if (!(fabsf(got[i] - want[i]) <= 1e-4F * (1 + fabsf(want[i]))))
            fail_msg("seed %d at %s: element %d is %g, not %g", (int)seed, tn_shape_text(&shape).text, (int)i, got[i],
                     want[i]);
    release(&fixed);
    return want != NULL;
}

static tn_shape random_ranges(compiled_test *t)
{
    tn_shape shape = TN_SHAPE(1, CHANNELS, 1, 1);
    for (int axis = 0; axis < 4; axis += axis ? 1 : 2) {
        int64_t least = pick(t, 1, 4), most = least + (one_in(t, 4) ? 0 : pick(t, 1, axis ? 14 : 2));
        shape.dims[axis] = open_size(t, least, most, least);
    }
    return shape;
}

static void open_graphs_match_their_fixed_compiles(void **state)
{
    (void)state;
    const char *count = getenv("TENON_SEEDS");
    int seeds = count ? (int)strtol(count, NULL, 10) : 400, compared = 0;
    for (int seed = 0; seed < seeds; seed++) {
        model open = {0};
        begin_compiled_test(&open.t, seed);
        tn_shape shape = random_ranges(&open.t);
        tenon_status status = compile(&open, (uint64_t)seed, shape);
        if (status != TENON_OK && status != TENON_BAD_MODEL && status != TENON_OVER_LIMIT)
            fail_msg("seed %d: %s", seed, open.t.error.message);
        for (int i = 0; status == TENON_OK && i < RUNS; i++) {
            tn_shape actual = shape;
            for (int axis = 0; axis < 4; axis++)
                actual.dims[axis] = random_int(&open.t.random, tn_least(shape.dims[axis]),
                                               i ? tn_most(shape.dims[axis]) : tn_least(shape.dims[axis]));
            compared += compare_at(&open, (uint64_t)seed, actual);
        }
        release(&open);
    }
    assert_true(compared > seeds * RUNS * 9 / 10);
}

/* This also runs them on every instruction set, on threads, and with their buffers apart. */
SEEDED_TEST(open_graphs_match_the_evaluator, 30)
{
    tn_shape shape = TN_SHAPE(open_size(t, 1, 3, pick(t, 1, 3)), CHANNELS, 1, 1);
    shape.dims[2] = open_size(t, 1, 70, pick(t, 50, 70));
    shape.dims[3] = open_size(t, 1, 70, pick(t, 50, 70));
    generator g = {t->b, {(uint64_t)t->seed}};
    step *const steps[] = {convolve, convolve, pool, slice_and_join, gate, dense, pad};
    tn_value *x = tn_add_input(t->b, "x", (tn_type){TENON_FLOAT32, .shape = shape});
    for (int i = 0; i < 3; i++)
        x = steps[choose(&g, 0, TN_COUNT(steps) - 1)](&g, x);
    tn_add_output(t->b, "y", x);
    t->optimize = one_in(t, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(open_graphs_match_their_fixed_compiles),
        cmocka_unit_test(open_graphs_match_the_evaluator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
