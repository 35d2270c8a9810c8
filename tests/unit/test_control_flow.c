/* Loops and branches: what they compute, and compiled against evaluated. */
#include "compiler/export/bundle/bundle.h"
#include "compiler/graph/compose.h"
#include "compiler/graph/control.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/regions.h"
#include "tenon/runtime.h"
#include "tests/unit/support/operands.h"

#define POOL 3
#define SIDE 4
#define SQUARE TN_SHAPE(SIDE, SIDE)

/* ---- Random programs. A block is drawn from its seed, so it is the same each time that it is built ---- */

typedef struct block {
    compiled_test *t;
    test_random seed;
    int depth;
    tn_value *count;         /* an input, from 0 to 3 */
    tn_value *limit;         /* of a loop's trips */
    tn_value *outside[POOL]; /* the values before the block */
} block;

static void build_block(const block *k, tn_value **pool);

static tn_value *combine(compiled_test *t, tn_value *x, tn_value *y)
{
    tn_builder *b = t->b;
    switch (pick(t, 0, 6)) {
    case 0:
        return x;
    case 1:
        return tn_move_axis(b, x, 0, 1);
    case 2:
        return tn_unary(b, TN_FN_TANH, x); /* often a duplicate of a node in another region */
    case 3:
        x = tn_matmul(b, x, random_constant(b, &t->random, SQUARE, -0.3, 0.3), NULL);
        return tn_unary(b, TN_FN_TANH, tn_add(b, x, y));
    case 4:
        return tn_narrow(b, tn_concat(b, (tn_value *[]){x, y}, 2, 0), 0, 1, SIDE);
    case 5:
        return tn_scatter_nd(b, x, tn_int64_list(b, (int64_t[]){1}, 1), tn_take(b, y, 1, 2), TN_SCATTER_REPLACE);
    default:
        return tn_affine(b, tn_sub(b, x, y), 0.5, 0.1);
    }
}

static tn_value *counter_below_limit(void *user, tn_value *const *values)
{
    const block *k = user;
    return tn_binary(k->t->b, TN_FN_LESS, values[0], k->limit);
}

static bool random_trip(void *user, tn_value **values)
{
    const block *k = user;
    k->t->random = k->seed;
    values[0] = tn_with_scalar(k->t->b, TN_FN_ADD, values[0], 1);
    build_block(k, values + 1);
    return true;
}

static bool random_side(void *user, bool holds, tn_value **results)
{
    const block *k = user;
    memcpy(results, k->outside, sizeof k->outside);
    build_block(k, results);
    return holds || (results[0] = tn_reverse(k->t->b, results[0], 0));
}

static void add_region(const block *outer, tn_value **pool)
{
    compiled_test *t = outer->t;
    block k = {t, t->random, outer->depth + 1, outer->count, .outside = {pool[0], pool[1], pool[2]}};
    k.limit = tn_with_scalar(t->b, TN_FN_SUB, k.count, pick(t, -1, 1));
    if (one_in(t, 2)) {
        assert_true(tn_build_branch(t->b, k.limit, random_side, &k, pool, POOL));
        return;
    }
    tn_value *values[] = {tn_scalar(t->b, TENON_INT64, 0), pool[0], pool[1], pool[2]};
    tn_loop loop = {.test = counter_below_limit, .body = random_trip, .user = &k, .count = 1 + POOL};
    assert_true(tn_build_loop(t->b, &loop, values));
    memcpy(pool, values + 1, sizeof k.outside);
}

static void build_block(const block *k, tn_value **pool) /* NOLINT(misc-no-recursion) */
{
    compiled_test *t = k->t;
    for (int steps = pick(t, 1, 4); steps > 0; steps--) {
        if (k->depth < 3 && one_in(t, 2 + k->depth)) {
            add_region(k, pool);
            continue;
        }
        tn_value *x = pool[pick(t, 0, POOL - 1)];
        tn_value *y = (one_in(t, 2) ? pool : k->outside)[pick(t, 0, POOL - 1)];
        tn_value *result = combine(t, x, y);
        pool[pick(t, 0, POOL - 1)] = result;
    }
}

static tn_value *number_input(compiled_test *t, int number)
{
    tn_value *input = dense_input(t, TENON_INT64, TN_SCALAR, SMALL);
    *(int64_t *)t->inputs[t->graph.inputs.count - 1] = number;
    return input;
}

SEEDED_TEST(random_programs, 400)
{
    block k = {t, .count = number_input(t, pick(t, 0, 3))};
    tn_value *pool[POOL];
    for (int i = 0; i < POOL; i++)
        pool[i] = k.outside[i] = any_operand(t, TENON_FLOAT32, SQUARE, SMALL);
    build_block(&k, pool);
    add_region(&k, pool);
    build_block(&k, pool);
    for (int i = 0; i < POOL; i++)
        placed_output(t, pool[i]);
    t->optimize = t->seed & 1;
    t->tolerance = (float_tolerance){.absolute = 2e-5, .overall = 2e-5};
}

/* ---- Known results ---- */

static bool fibonacci_trip(void *user, tn_value **values)
{
    const block *k = user;
    tn_value *sum = tn_add(k->t->b, values[1], values[2]);
    values[0] = tn_with_scalar(k->t->b, TN_FN_ADD, values[0], 1);
    values[1] = values[2];
    values[2] = sum;
    return true;
}

static tn_value *fibonacci(compiled_test *t, tn_value *index)
{
    tn_value *zero = tn_scalar(t->b, TENON_INT64, 0), *values[] = {zero, zero, tn_scalar(t->b, TENON_INT64, 1)};
    tn_loop loop = {
        .test = counter_below_limit, .body = fibonacci_trip, .user = &(block){t, .limit = index}, .count = 3};
    assert_true(tn_build_loop(t->b, &loop, values));
    return values[1];
}

static void the_evaluator_follows_a_loop(void **state)
{
    (void)state;
    compiled_test t;
    begin_compiled_test(&t, 0);
    plain_output(&t, fibonacci(&t, number_input(&t, 0)));
    static const int64_t cases[][2] = {{0, 0}, {1, 1}, {10, 55}, {90, 2880067194370816120}};
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        int64_t result = -1;
        assert_int_equal(tn_evaluate_graph(&t.graph, (const void *[]){cases[i]}, (void *[]){&result}, NULL, NULL),
                         TENON_OK);
        assert_int_equal(result, cases[i][1]);
    }
    end_compiled_test(&t);
}

static void the_work_of_a_run_can_be_limited(void **state)
{
    (void)state;
    compiled_test t;
    begin_compiled_test(&t, 0);
    plain_output(&t, fibonacci(&t, number_input(&t, 0)));
    lower_test_graph(&t);
    tn_buffer bytes = {0};
    tenon_bundle *bundle;
    assert_int_equal(tn_write_bundle(&t.program, 1, NULL, &bytes, NULL), TENON_OK);
    assert_int_equal(tenon_bundle_open_memory(bytes.data, bytes.size, NULL, &bundle, NULL), TENON_OK);
    const tenon_model *model = tenon_bundle_model(bundle, 0);
    uint64_t work = tenon_model_describe(model)->work;
    tenon_instance *instance;
    tenon_instance_options options = {.struct_size = sizeof options, .max_work = work - 1};
    assert_int_equal(tenon_instance_create(bundle, &options, &instance, NULL), TENON_OVER_LIMIT);
    options.max_work = 11 * work;
    assert_int_equal(tenon_instance_create(bundle, &options, &instance, NULL), TENON_OK);
    assert_int_equal(tenon_run(instance, model, (const void *[]){&(int64_t){90}}, NULL, NULL), TENON_OVER_LIMIT);
    assert_int_equal(tenon_run(instance, model, (const void *[]){&(int64_t){10}}, NULL, NULL), TENON_OK);
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
    tn_buffer_free(&bytes);
    end_compiled_test(&t);
}

static void only_a_short_constant_loop_is_unrolled(void **state)
{
    (void)state;
    compiled_test t;
    begin_compiled_test(&t, 0);
    assert_int_equal(*(const int64_t *)fibonacci(&t, tn_scalar(t.b, TENON_INT64, 10))->data, 55);
    assert_int_equal(t.graph.nodes.count, 0);
    assert_non_null(tn_producer(fibonacci(&t, tn_scalar(t.b, TENON_INT64, 90)), TN_OP_CARRIED));
    end_compiled_test(&t);
}

static void a_value_cannot_leave_its_loop(void **state)
{
    (void)state;
    compiled_test t;
    begin_compiled_test(&t, 0);
    tn_value *result = fibonacci(&t, number_input(&t, 5));
    plain_output(&t, result->producer->inputs[0]->producer->inputs[1]);
    assert_int_equal(tn_check_regions(&t.graph, NULL), TENON_UNSUPPORTED);
    tn_graph_sweep(&t.graph);
    assert_int_equal(tn_check_regions(&t.graph, NULL), TENON_UNSUPPORTED);
    end_compiled_test(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_programs),
        cmocka_unit_test(the_evaluator_follows_a_loop),
        cmocka_unit_test(the_work_of_a_run_can_be_limited),
        cmocka_unit_test(only_a_short_constant_loop_is_unrolled),
        cmocka_unit_test(a_value_cannot_leave_its_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
