/* Arithmetic on open sizes, against the same arithmetic on their numbers. */
#include "compiler/graph/size.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/test.h"

#include <string.h>

#define VARIABLES 4
#define POINTS 12
#define POOL 40

/* A size, and its number at each point. */
typedef struct tracked {
    int64_t size, at[POINTS];
} tracked;

static int64_t floored(int64_t a, int64_t b)
{
    return (a - ((a % b) + b) % b) / b;
}

static int64_t plain_result(int operation, int64_t a, int64_t b)
{
    const int64_t results[] = {a + b, a - b, a * b, a < b ? a : b, a > b ? a : b, a < b, b ? floored(a, b) : 0};
    return results[operation];
}

static int64_t by_steps(int64_t size, const int64_t *variables) /* NOLINT(misc-no-recursion) */
{
    static const int operations[] = {
        [TN_FORMULA_ADD] = 0, [TN_FORMULA_MUL] = 2, [TN_FORMULA_MIN] = 3, [TN_FORMULA_MAX] = 4, [TN_FORMULA_DIV] = 6};
    tn_formula_step step = tn_last_step(size);
    if (step.kind == TN_FORMULA_NUMBER || step.kind == TN_FORMULA_VARIABLE)
        return step.kind == TN_FORMULA_NUMBER ? step.a : variables[step.a];
    return plain_result(operations[step.kind], by_steps(step.a, variables), by_steps(step.b, variables));
}

static tracked number(int64_t value)
{
    tracked x = {.size = value};
    for (int p = 0; p < POINTS; p++)
        x.at[p] = value;
    return x;
}

static tracked random_result(test_random *random, const tracked *pool, int count)
{
    static int64_t (*const operations[])(int64_t, int64_t) = {tn_size_add, tn_size_sub,  tn_size_mul, tn_size_min,
                                                              tn_size_max, tn_size_less, tn_size_div};
    int operation = (int)random_int(random, 0, 6);
    tracked a = pool[random_int(random, 0, count - 1)], result;
    tracked b = random_int(random, 0, 1) ? pool[random_int(random, 0, count - 1)] : number(random_int(random, -4, 9));
    if (operation == 6 && tn_least(b.size) <= 0 && tn_most(b.size) >= 0)
        b = number(random_int(random, 1, 8));
    if (operation == 2 && tn_size_max(tn_most(a.size), -tn_least(a.size)) > 1000)
        b = number(-1);
    result.size = operations[operation](a.size, b.size);
    for (int p = 0; p < POINTS; p++) {
        result.at[p] = plain_result(operation, a.at[p], b.at[p]);
        assert_true(!tn_always_at_most(a.size, b.size) || a.at[p] <= b.at[p]);
        assert_true(tn_may_be_equal(a.size, b.size) || a.at[p] != b.at[p]);
    }
    return result;
}

static void formulas_give_the_numbers_and_bounds_hold(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 1500; seed++) {
        test_random random = {seed};
        tn_sizes *sizes = tn_new_sizes();
        tracked pool[POOL];
        int64_t points[POINTS][VARIABLES];
        for (int v = 0; v < VARIABLES; v++) {
            int64_t least = random_int(&random, -1, 3), most = least + random_int(&random, 1, 20);
            pool[v].size = tn_new_variable(sizes, "n", least, most);
            for (int p = 0; p < POINTS; p++) /* a third are corners */
                points[p][v] = pool[v].at[p] =
                    p % 3 ? random_int(&random, least, most) : (random_int(&random, 0, 1) ? least : most);
        }
        for (int i = VARIABLES; i < POOL; i++) {
            const tracked *x = &pool[i];
            pool[i] = random_result(&random, pool, i);
            for (int p = 0; p < POINTS; p++) {
                if (tn_size_at(x->size, points[p]) != x->at[p] || tn_least(x->size) > x->at[p] ||
                    tn_most(x->size) < x->at[p])
                    fail_msg("seed %d: %s is wrong or out of bounds", (int)seed, tn_size_text(x->size).text);
            }
            assert_int_equal(by_steps(x->size, points[0]), x->at[0]);
        }
        assert_int_equal(tn_check_sizes(sizes, NULL), TENON_OK);
        tn_release_sizes(sizes);
    }
}

static void one_size_reached_in_two_ways_has_one_token(void **state)
{
    (void)state;
    tn_sizes *sizes = tn_new_sizes();
    int64_t batch = tn_new_variable(sizes, "batch", 1, 8), width = tn_new_variable(sizes, "width", 16, 2048);
    int64_t halved = tn_size_add(tn_size_div(tn_size_sub(width, 1), 2), 1), odd = tn_size_sub(tn_size_mul(width, 2), 1);
    assert_int_equal(halved, tn_size_div_up(width, 2));
    assert_int_equal(tn_size_div_up(halved, 2), tn_size_div_up(width, 4));
    assert_int_equal(tn_size_div(tn_size_mul(tn_size_mul(batch, odd), 12), tn_size_mul(odd, 3)), tn_size_mul(batch, 4));
    assert_int_equal(tn_size_add(halved, tn_size_mod(tn_size_sub(7, tn_size_mod(halved, 7)), 7)),
                     tn_size_mul(tn_size_div_up(width, 14), 7));
    assert_int_equal(tn_size_min(width, INT64_MAX), width);
    assert_true(tn_always_at_most(tn_size_min(width, 300), width));
    assert_true(tn_always_at_most(halved, width));
    assert_int_equal(tn_most(tn_size_mod(width, 32)), 31);
    assert_string_equal(tn_size_text(tn_size_mul(halved, 2)).text, "2*floor((width + 1)/2)");
    tn_release_sizes(sizes);
}

static void a_long_sum_keeps_its_bounds(void **state)
{
    (void)state;
    tn_sizes *sizes = tn_new_sizes();
    int64_t total = 0, counts[200];
    for (int i = 0; i < 200; i++) {
        total = tn_size_add(total, tn_size_min(tn_new_variable(sizes, "count", 0, 3000), 300));
        counts[i] = (int64_t)2 * i;
    }
    assert_int_equal(tn_most(total), 200 * 300);
    assert_int_equal(tn_size_at(total, counts), 150 * 151 + 49 * 300);
    assert_non_null(strstr(tn_size_text(total).text, "..."));
    assert_int_equal(tn_check_sizes(sizes, NULL), TENON_OK);
    tn_release_sizes(sizes);
}

static void numbers_near_a_token_are_no_tokens(void **state)
{
    (void)state;
    tn_sizes *sizes = tn_new_sizes();
    int64_t size = tn_new_variable(sizes, "n", 1, 8);
    assert_true(tn_is_open(size));
    assert_false(tn_is_open(size + 1) || tn_is_open(size - 1) || tn_is_open(INT64_MAX));
    tn_release_sizes(sizes);
    assert_false(tn_is_open(size));
}

static void endless_nesting_fails_the_table(void **state)
{
    (void)state;
    tn_sizes *sizes = tn_new_sizes();
    int64_t n = tn_new_variable(sizes, "n", 2, 1000), size = n;
    for (int i = 0; i < 1000; i++)
        size = tn_size_div(tn_size_add(size, 7), n);
    assert_int_equal(tn_check_sizes(sizes, NULL), TENON_OVER_LIMIT);
    tn_release_sizes(sizes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formulas_give_the_numbers_and_bounds_hold),
        cmocka_unit_test(one_size_reached_in_two_ways_has_one_token),
        cmocka_unit_test(a_long_sum_keeps_its_bounds),
        cmocka_unit_test(numbers_near_a_token_are_no_tokens),
        cmocka_unit_test(endless_nesting_fails_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
