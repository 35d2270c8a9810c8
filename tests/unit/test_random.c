/* The random operator: its step against its reference. */
#include "compiler/graph/compose.h"
#include "tests/unit/support/compiled.h"

static void the_step_gives_the_numbers_of_the_reference(void **state)
{
    (void)state;
    for (int normal = 0; normal < 2; normal++) {
        compiled_test t;
        begin_compiled_test(&t, 0);
        tn_add_output(t.b, "many", tn_random(t.b, TN_SHAPE(7, 3001), normal, TN_NO_SEED));
        tn_add_output(t.b, "one", tn_random(t.b, TN_SCALAR, normal, 5));
        t.tolerance = normal ? (float_tolerance){.absolute = 1e-6} : EXACT;
        check_compiled(&t);
        end_compiled_test(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_step_gives_the_numbers_of_the_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
