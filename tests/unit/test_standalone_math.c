/* What emitted C has in place of libm, against libm. */
#include "runtime/standalone/elementary.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/test.h"

#include <float.h>
#include <math.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SAMPLES 20000
#define FEW_ULPS (8 * DBL_EPSILON)

static const double edges[] = {0,      0.5,    1,       1.5,     2,      2.5,          3,        4,
                               9,      0.25,   M_PI,    M_PI_2,  27,     39.9,         710,      745,
                               0x1p52, 0x1p53, DBL_MAX, DBL_MIN, 1e-310, DBL_TRUE_MIN, INFINITY, NAN};
#define EDGE_COUNT (2 * COUNT(edges))

/* The edges with both signs, and then numbers of every size, most of them moderate. */
static double sample(size_t index, test_random *random)
{
    if (index < EDGE_COUNT)
        return index % 2 ? -edges[index / 2] : edges[index / 2];
    uint64_t bits = random_bits(random);
    double any = tn_double_of(bits), moderate = ldexp((double)(int64_t)bits, (int)(random_bits(random) % 16) - 68);
    if (index % 4 == 0)
        return isnan(any) ? 0 : any;
    return index % 4 == 1 ? rint(moderate * 2) / 2 : moderate;
}

static void expect(const char *name, double x, double y, double got, double want, double tolerance)
{
    bool near = isfinite(want) && fabs(got - want) <= tolerance * fmax(fabs(want), DBL_MIN);
    if (isnan(want) ? !isnan(got) : !signbit(got) != !signbit(want) || (got != want && !near))
        fail_msg("%s(%a, %a) gives %a, not %a", name, x, y, got, want);
}

#define F(name, tolerance)                                                                                             \
    {                                                                                                                  \
#name, tn_##name, name, tolerance                                                                              \
    }

static void test_functions_of_one_number(void **unused)
{
    (void)unused;
    static const struct {
        const char *name;
        double (*ours)(double), (*theirs)(double), tolerance;
    } functions[] = {F(fabs, 0),         F(floor, 0),        F(ceil, 0),        F(rint, 0),         F(sqrt, 0),
                     F(exp, FEW_ULPS),   F(expm1, FEW_ULPS), F(log, FEW_ULPS),  F(log1p, FEW_ULPS), F(sin, FEW_ULPS),
                     F(cos, FEW_ULPS),   F(tan, FEW_ULPS),   F(asin, FEW_ULPS), F(acos, FEW_ULPS),  F(atan, FEW_ULPS),
                     F(sinh, FEW_ULPS),  F(cosh, FEW_ULPS),  F(tanh, FEW_ULPS), F(asinh, FEW_ULPS), F(acosh, FEW_ULPS),
                     F(atanh, FEW_ULPS), F(erf, FEW_ULPS),   F(erfc, 1e-12)};
    test_random random = {1};
    for (size_t i = 0; i < SAMPLES; i++) {
        double x = sample(i, &random);
        for (size_t f = 0; f < COUNT(functions); f++)
            expect(functions[f].name, x, 0, functions[f].ours(x), functions[f].theirs(x), functions[f].tolerance);
        expect("sqrtf", x, 0, tn_sqrtf((float)x), sqrtf((float)x), 0);
        expect("fabsf", x, 0, tn_fabsf((float)x), fabsf((float)x), 0);
        int exponent = (int)(random_bits(&random) % 4400) - 2200;
        expect("ldexp", x, exponent, tn_ldexp(x, exponent), ldexp(x, exponent), 0);
        if (isfinite(x) && x != 0)
            assert_int_equal(tn_ilogb(x), ilogb(x));
    }
}

static void test_functions_of_two_numbers(void **unused)
{
    (void)unused;
    test_random random = {2};
    for (size_t i = 0; i < SAMPLES; i++) {
        double x = sample(i / EDGE_COUNT, &random),
               y = sample(i < EDGE_COUNT * EDGE_COUNT ? i % EDGE_COUNT : i, &random);
        expect("pow", x, y, tn_pow(x, y), pow(x, y), 1e-12);
        expect("fmod", x, y, tn_fmod(x, y), fmod(x, y), 0);
        expect("copysign", x, y, tn_copysign(x, y), copysign(x, y), 0);
        if (x != y) /* either zero may be the larger */
            expect("fmax", x, y, tn_fmax(x, y), fmax(x, y), 0);
    }
}

static void test_powers_that_a_double_holds_are_exact(void **unused)
{
    (void)unused;
    for (int base = 1; base < 30; base++)
        for (int halves = 0; halves <= 10; halves++)
            expect("pow", base * base, halves / 2.0, tn_pow(base * base, halves / 2.0), pow(base, halves), 0);
}

static void test_fmaf_rounds_once(void **unused)
{
    (void)unused;
    test_random random = {3};
    size_t rounding_twice_differs = 0;
    for (size_t i = 0; i < 10 * SAMPLES; i++) {
        float x = (float)sample(i % SAMPLES, &random), y = (float)sample(i / EDGE_COUNT, &random);
        float z = (float)sample(i % 101, &random);
        if (i % 2) { /* a product that is a tie between two floats, and a trifle to break it */
            x = (float)(random_bits(&random) % 1024 * 2 + 4097);
            y = (float)(random_bits(&random) % 512 * 2 + 4097);
            z *= 0x1p-50F;
        }
        expect("fmaf", x, y, tn_fmaf(x, y, z), fmaf(x, y, z), 0);
        rounding_twice_differs += i % 2 && !isnan(z) && (float)((double)x * y + z) != fmaf(x, y, z);
    }
    assert_true(rounding_twice_differs > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_functions_of_one_number),
        cmocka_unit_test(test_functions_of_two_numbers),
        cmocka_unit_test(test_powers_that_a_double_holds_are_exact),
        cmocka_unit_test(test_fmaf_rounds_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
