#include "compiler/backend/program/program.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* Three inputs, which are all alive at the start. */
static tenon_status verify(const uint64_t starts[3], const uint64_t sizes[3])
{
    tn_buffer_record buffers[4] = {0};
    tn_port_record inputs[3] = {0};
    for (uint32_t i = 0; i < 3; i++) {
        buffers[i + 1] = (tn_buffer_record){.space = TN_SPACE_SHARED, .offset = starts[i], .bytes = sizes[i]};
        inputs[i].data.buffer = i + 1;
    }
    tn_program program = {.buffers = {.items = buffers, .count = 4}, .inputs = {.items = inputs, .count = 3}};
    tenon_error error = {0};
    return tn_program_verify(&program, &error);
}

static void every_small_layout_is_judged_as_pairs_are(void **state)
{
    (void)state;
    for (uint64_t layout = 0; layout < 1 << 15; layout++) {
        uint64_t starts[3], sizes[3];
        bool overlap = false;
        for (int i = 0; i < 3; i++) {
            starts[i] = layout >> 5 * i & 7;
            sizes[i] = (layout >> (5 * i + 3) & 3) + 1;
            for (int j = 0; j < i; j++)
                overlap |= starts[i] < starts[j] + sizes[j] && starts[j] < starts[i] + sizes[i];
        }
        assert_int_equal(verify(starts, sizes), overlap ? TENON_INTERNAL_ERROR : TENON_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_small_layout_is_judged_as_pairs_are)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
