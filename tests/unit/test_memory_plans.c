/* Plans for the least memory and for a limit, on random networks, against the evaluator and the plan for speed. */
#include "compiler/export/bundle/bundle.h"
#include "compiler/graph/compose.h"
#include "tenon/runtime.h"
#include "tests/unit/support/layers.h"

#include <stdlib.h>

static const int weight_range[2] = {-127, 127};

static tn_value *conv_layer(compiled_test *t, tn_value *x, tn_conv_attrs conv, int outputs)
{
    return x->type.dtype == TENON_FLOAT32 ? float_conv(t, x, conv, outputs)
                                          : integer_conv(t, x, conv, outputs, weight_range, 128);
}

/* Keeps the image's size if the stride is 1. */
static tn_value *same_conv(compiled_test *t, tn_value *x, int kernel, int stride, int outputs, int groups)
{
    int pad = kernel / 2;
    tn_conv_attrs conv = {{true, 2, {kernel, kernel}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}}, groups};
    return conv_layer(t, x, conv, outputs);
}

static tn_value *sum_of(compiled_test *t, tn_value *a, tn_value *b)
{
    const tn_int_binary_attrs sum = {false, {128, 120}, {0.6F, 0.4F}, {130, 0, 255}};
    return a->type.dtype == TENON_FLOAT32 ? tn_add(t->b, a, b) : tn_int_binary(t->b, a, b, &sum);
}

static tn_value *random_block(compiled_test *t, tn_value *x)
{
    int channels = (int)x->type.shape.dims[3], wide = pick(t, 4, 40), stride = pick(t, 1, 3);
    bool roomy = x->type.shape.dims[1] > 5 && x->type.shape.dims[2] > 5;
    switch (pick(t, 0, 7)) {
    case 0:
        return sum_of(t, x, same_conv(t, same_conv(t, x, 3, 1, wide, 1), 3, 1, channels, 1));
    case 1:
        return sum_of(
            t, same_conv(t, same_conv(t, same_conv(t, x, 1, 1, wide, 1), 5, 1, wide, wide), 1, 1, channels, 1), x);
    case 2: {
        tn_value *shortcut = same_conv(t, x, 1, stride, wide, 1);
        return sum_of(t, shortcut, same_conv(t, same_conv(t, x, 3, stride, wide, 1), 3, 1, wide, 1));
    }
    case 3: {
        tn_value *parts[2] = {same_conv(t, x, 1, 1, wide, 1), same_conv(t, x, 3, 1, pick(t, 1, 9), 1)};
        return tn_concat(t->b, parts, 2, 3);
    }
    case 4:
        return channels % 2 ? sum_of(t, x, x) : same_conv(t, x, 3, 1, 2 * pick(t, 2, 9), 2);
    default:
        /* Some windows lie wholly in the padding, and some rows are never read. */
        return roomy ? random_layer(t, x, wide)
                     : conv_layer(t, x, (tn_conv_attrs){square_window(t, 1, stride, 4), 1}, wide);
    }
}

static void build_network(compiled_test *t)
{
    tn_shape shape = TN_SHAPE(one_in(t, 12) ? 2 : 1, pick(t, 6, 30), pick(t, 6, 14), pick(t, 1, 20));
    t->tolerance = (float_tolerance){.overall = 5e-5}; /* of up to 18 layers, some by Winograd's method */
    tn_value *x = t->seed % 2 ? bytes_from(t, shape, 0) : dense_input(t, TENON_FLOAT32, shape, SMALL);
    for (int left = pick(t, 1, 6); left--;) {
        x = random_block(t, x);
        if (left && one_in(t, 10))
            plain_output(t, x);
    }
    placed_output(t, x);
    t->goal = (tn_goal){&tn_targets[t->seed % 4 < 2 ? TN_TARGET_X86_64 : TN_TARGET_PORTABLE], .least_memory = true};
}

static void every_limit_from_the_least_up_is_met(void **state)
{
    (void)state;
    int serial_steps = 0;
    double saved = 0;
    const char *wanted = getenv("TENON_SEEDS");
    int seeds = wanted ? (int)strtol(wanted, NULL, 10) : 80;
    for (int seed = 0; seed < seeds; seed++) {
        compiled_test t;
        begin_compiled_test(&t, seed);
        build_network(&t);
        check_compiled(&t);
        uint64_t least = tn_arena_bytes(&t.program), most = check_goal(&t, (tn_goal){t.goal.target, false, 0});
        uint64_t limit = least + (most - least) * (uint64_t)pick(&t, 0, 4) / 4;
        assert_in_range(least, 1, most);
        assert_in_range(check_goal(&t, (tn_goal){t.goal.target, false, limit}), least, limit);
        tn_program refused = {0};
        assert_int_equal(make_program(&t.graph, (tn_goal){t.goal.target, false, least - 1}, &refused, &t.error),
                         TENON_OVER_LIMIT);
        assert_non_null(
            strstr(t.error.message, tn_arena_format(&t.arena, "the least is %llu ", (unsigned long long)least)));
        tn_program_free(&refused);
        for (size_t i = 0; i < t.program.steps.count; i++)
            serial_steps += t.program.steps.items[i]->is_serial;
        saved += 1 - (double)least / (double)most;
        end_compiled_test(&t);
    }
    assert_true(serial_steps > seeds);
    assert_true(saved > 0.25 * seeds);
}

static void begin_memory_test(compiled_test *t)
{
    begin_compiled_test(t, 0);
    t->goal = (tn_goal){&tn_targets[TN_TARGET_CORTEX_M4], .least_memory = true};
}

#define IMAGE_BYTES (32 * 32 * 16)

static void build_residual_block(compiled_test *t)
{
    tn_value *x = bytes_from(t, TN_SHAPE(1, 32, 32, 16), 0);
    plain_output(t, sum_of(t, x, same_conv(t, same_conv(t, x, 3, 1, 16, 1), 3, 1, 16, 1)));
}

static void a_residual_block_needs_little_more_than_its_input(void **state)
{
    (void)state;
    compiled_test t;
    begin_memory_test(&t);
    build_residual_block(&t);
    check_compiled(&t);
    assert_in_range(tn_arena_bytes(&t.program), IMAGE_BYTES, IMAGE_BYTES * 3 / 2);
    assert_true(check_goal(&t, (tn_goal){t.goal.target, false, 0}) >= 3 * (uint64_t)IMAGE_BYTES);
    end_compiled_test(&t);
}

/* Given breadth first, all four wide results are alive at once. */
static void branches_run_depth_first(void **state)
{
    (void)state;
    compiled_test t;
    begin_memory_test(&t);
    tn_value *x = dense_input(&t, TENON_FLOAT32, TN_SHAPE(2, 4, 4, 2), SMALL), *wide[4];
    for (int i = 0; i < 4; i++)
        wide[i] = same_conv(&t, x, 1, 1, 128, 1);
    for (int i = 0; i < 4; i++)
        plain_output(&t, same_conv(&t, wide[i], 1, 1, 2, 1));
    check_compiled(&t);
    uint64_t wide_bytes = tn_type_bytes(&wide[0]->type);
    assert_true(tn_arena_bytes(&t.program) < wide_bytes / 4); /* each branch is then a chain */
    assert_true(check_goal(&t, (tn_goal){t.goal.target, false, 0}) >= 4 * wide_bytes);
    end_compiled_test(&t);
}

static void the_verifier_refuses_too_small_an_overlap_offset(void **state)
{
    (void)state;
    compiled_test t;
    begin_memory_test(&t);
    build_residual_block(&t);
    lower_test_graph(&t);
    tn_buffer_record *buffers = t.program.buffers.items;
    buffers[t.program.outputs.items->data.buffer].offset = buffers[t.program.inputs.items->data.buffer].offset;
    assert_int_equal(tn_program_verify(&t.program, NULL), TENON_INTERNAL_ERROR);
    end_compiled_test(&t);
}

static void the_loader_refuses_scratch_memory_under_a_result(void **state)
{
    (void)state;
    compiled_test t;
    begin_memory_test(&t);
    build_residual_block(&t);
    lower_test_graph(&t);
    const tn_program_step *serial = t.program.steps.items[0];
    tn_buffer_record *buffers = t.program.buffers.items;
    buffers[serial->scratch.buffer].offset = buffers[t.program.outputs.items->data.buffer].offset;
    tn_buffer bytes = {0};
    tenon_bundle *bundle;
    assert_int_equal(tn_write_bundle(&t.program, 1, NULL, &bytes, NULL), TENON_OK);
    assert_int_equal(tenon_bundle_open_memory(bytes.data, bytes.size, NULL, &bundle, &t.error), TENON_BAD_BUNDLE);
    assert_non_null(strstr(t.error.message, "scratch memory overlaps"));
    tn_buffer_free(&bytes);
    end_compiled_test(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_limit_from_the_least_up_is_met),
        cmocka_unit_test(a_residual_block_needs_little_more_than_its_input),
        cmocka_unit_test(branches_run_depth_first),
        cmocka_unit_test(the_verifier_refuses_too_small_an_overlap_offset),
        cmocka_unit_test(the_loader_refuses_scratch_memory_under_a_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
