#include "tests/unit/support/graph_checks.h"

#include <math.h>
#include <stdlib.h>

typedef struct graph_fixture {
    tn_builder builder; /* first, so that a test's state is its builder */
    tn_graph graph;
    tenon_error error;
} graph_fixture;

int graph_fixture_start(void **state)
{
    graph_fixture *fixture = calloc(1, sizeof *fixture);
    if (!fixture)
        return -1;
    fixture->builder = (tn_builder){.graph = &fixture->graph, .error = &fixture->error};
    *state = fixture;
    return 0;
}

int graph_fixture_end(void **state)
{
    graph_fixture *fixture = *state;
    tn_graph_free(&fixture->graph);
    free(fixture);
    return 0;
}

tn_value *constant_of(tn_builder *b, tenon_dtype dtype, tn_shape shape, const double *numbers, size_t count)
{
    assert_int_equal(tn_shape_product(&shape, 0, shape.rank), count);
    return tn_cast(b, tn_constant(b, TENON_FLOAT64, shape, numbers), dtype);
}

tn_value *input_of(tn_builder *b, tenon_dtype dtype, tn_shape shape)
{
    return tn_add_input(b, "x", (tn_type){.dtype = dtype, .shape = shape});
}

bool has_shape(const tn_value *value, tn_shape shape)
{
    if (value && tn_same_shape(&value->type.shape, &shape))
        return true;
    print_error("got %s\n", value ? tn_type_text(&value->type).text : "nothing");
    return false;
}

bool has_elements(const tn_value *value, const double *expected, size_t count)
{
    if (!value || !value->data || tn_element_count(&value->type) != (int64_t)count) {
        print_error("not a constant of %zu elements\n", count);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        double got = tn_load_real(value->type.dtype, value->data, (int64_t)i);
        bool close = isfinite(expected[i]) && fabs(got - expected[i]) <= 1e-6 * fabs(expected[i]);
        if (!close && got != expected[i] && !(isnan(got) && isnan(expected[i]))) {
            print_error("element %zu is %.9g, not %.9g\n", i, got, expected[i]);
            return false;
        }
    }
    return true;
}

bool was_rejected(tn_builder *b, const tn_value *value, tenon_status status, const char *words)
{
    bool as_expected = !value && b->status == status && strstr(b->error->message, words);
    if (!as_expected)
        print_error("status %d: %s\n", (int)b->status, b->error->message);
    b->status = TENON_OK;
    return as_expected;
}
