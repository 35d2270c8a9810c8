/* The loader's rules for the steps that jump. */
#include "compiler/base/arena.h"
#include "runtime/steps/classes.h"
#include "runtime/steps/flow.h"
#include "tests/unit/support/test.h"

typedef struct jump {
    uint8_t kind;
    uint32_t target;
} jump;

static bool nests(const jump *jumps, size_t count)
{
    tn_nesting nesting = {0};
    tn_checker c = {0};
    for (size_t i = 0; i < count; i++) {
        tn_loop_step loop = {{.kind = jumps[i].kind}, .end = jumps[i].target};
        tn_skip_step skip = {loop.step, .end = jumps[i].target};
        tn_repeat_step repeat = {loop.step, .start = jumps[i].target};
        const tn_step *step = jumps[i].kind == TN_STEP_REPEAT ? &repeat.step : &loop.step;
        tn_check_nesting(&nesting, jumps[i].kind == TN_STEP_SKIP ? &skip.step : step, i, count, &c);
    }
    return !c.fault;
}

#define NESTS(...) nests((const jump[]){__VA_ARGS__}, TN_COUNT(((const jump[]){__VA_ARGS__})))

static void jumps_must_nest(void **state)
{
    (void)state;
    assert_true(NESTS({TN_STEP_LOOP, 3}, {TN_STEP_SKIP, 3}, {TN_STEP_REPEAT, 0}, {TN_STEP_SKIP, 4}));
    assert_false(NESTS({TN_STEP_SKIP, 2}));
    assert_false(NESTS({TN_STEP_COPY, 0}, {TN_STEP_SKIP, 1}));
    assert_false(NESTS({TN_STEP_COPY, 0}, {TN_STEP_REPEAT, 0}));
    assert_false(NESTS({TN_STEP_SKIP, 2}, {TN_STEP_LOOP, 3}, {TN_STEP_REPEAT, 1}));
    assert_false(NESTS({TN_STEP_LOOP, 3}, {TN_STEP_LOOP, 3}, {TN_STEP_REPEAT, 0}));
    assert_false(NESTS({TN_STEP_LOOP, 3}, {TN_STEP_REPEAT, 0}, {TN_STEP_COPY, 0}));

    jump deep[TN_MAX_OPEN_STRETCHES + 1];
    for (size_t i = 0; i < TN_COUNT(deep); i++)
        deep[i] = (jump){TN_STEP_SKIP, TN_COUNT(deep)};
    assert_false(nests(deep, TN_COUNT(deep)));
}

static void trips_must_be_bounded(void **state)
{
    (void)state;
    tn_repeat_step endless = {{TN_STEP_REPEAT, 0, sizeof endless, 0}, .trip_limit = TN_MAX_TRIP_LIMIT + 1};
    assert_null(tn_check_step(&endless.step, sizeof endless, &(tn_checker){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jumps_must_nest),
        cmocka_unit_test(trips_must_be_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
