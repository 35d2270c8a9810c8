#include "compiler/report/simulate/compare.h"
#include "compiler/report/simulate/exact.h"
#include "tests/unit/support/pass_check.h"

#include <math.h>

static void one_wrong_bit_fails_the_check(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = tn_add_input(b, "x", (tn_type){TENON_UINT8, TN_SHAPE(3), NULL});
    tn_begin_layer(b, "sum", "Add");
    tn_int_binary_attrs add = {.multipliers = {1, 0.5F}, .rounding = {.high = 255}};
    tn_add_output(b, "y", tn_int_binary(b, x, x, &add));

    tn_arena arena = {0};
    tenon_findings findings = {.arena = &arena};
    tn_watch_list values = {0};
    assert_int_equal(tn_list_integer_values(&t.graph, &values, &arena, NULL), TENON_OK);
    assert_int_equal(values.count, 2);
    uint8_t input[] = {2, 3, 200}, result[] = {3, 4, 255};
    const void *data[] = {input, result};
    assert_int_equal(tn_check_integer_nodes(&t.graph, &values, &(tn_watched){data}, &findings, NULL), TENON_OK);
    assert_int_equal(findings.checked_operators, 1);
    assert_null(findings.inexact);

    result[1] = 5; /* a tie rounded up */
    assert_int_equal(tn_check_integer_nodes(&t.graph, &values, &(tn_watched){data}, &findings, NULL), TENON_OK);
    tn_buffer json = {0};
    findings.isa = "portable";
    tn_findings_json(&findings, &json);
    assert_non_null(strstr(json.data, "\"bit_exact\": false"));
    assert_non_null(strstr(json.data, "layer 'sum'"));
    tn_buffer_free(&json);
    tn_arena_free(&arena);
    tn_graph_free(&t.graph);
}

static void layouts_and_channel_factors_are_seen_through(void **state)
{
    (void)state;
    for (int seed = 1; seed <= 20; seed++) {
        enum {
            CELLS = 18,
            MOST_CHANNELS = 5
        };
        int channels = 2 + seed % (MOST_CHANNELS - 1);
        float last[CELLS * MOST_CHANNELS], first[CELLS * MOST_CHANNELS];
        for (int i = 0; i < CELLS * channels; i++) {
            int channel = i % channels, cell = i / channels;
            last[i] = sinf((float)(i * i + seed));
            first[channel * CELLS + cell] = ldexpf(last[i], channel);
        }
        tn_pairing pairing;
        tn_comparison comparison;
        tn_arena arena = {0};
        assert_false(tn_pair_ports(&TN_SHAPE(1, 3, 6, channels), &TN_SHAPE(1, channels, 2, 9), &pairing));
        assert_true(tn_pair_ports(&TN_SHAPE(1, 2, 9, channels), &TN_SHAPE(1, channels, 2, 9), &pairing));
        assert_true(tn_start_comparison(&comparison, &pairing, &arena));
        tn_compare(&comparison, last, first);
        assert_true(tn_measure(&comparison, false).sqnr_db < 10);
        assert_true(tn_measure(&comparison, true).sqnr_db > 120);
        assert_true(tn_correlation(&comparison, true) > 0.9999);
        tn_arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_wrong_bit_fails_the_check),
        cmocka_unit_test(layouts_and_channel_factors_are_seen_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
