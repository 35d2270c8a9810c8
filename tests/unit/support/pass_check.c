#include "tests/unit/support/pass_check.h"

#include "compiler/graph/evaluate.h"

#include <math.h>

#define TOLERANCE 2e-5

tn_builder *begin_pass_test(pass_test *t)
{
    *t = (pass_test){.builder = {.graph = &t->graph, .error = &t->error}, .random = {1}};
    return &t->builder;
}

tn_value *typed_input(pass_test *t, tenon_dtype dtype, tn_shape shape)
{
    const char *name = tn_arena_format(&t->graph.arena, "input%zu", t->graph.inputs.count);
    return tn_add_input(&t->builder, name, (tn_type){.dtype = dtype, .shape = shape});
}

tn_value *float_input(pass_test *t, tn_shape shape)
{
    return typed_input(t, TENON_FLOAT32, shape);
}

tn_value *some_constant(pass_test *t, tn_shape shape)
{
    return random_constant(&t->builder, &t->random, shape, 0.5, 1.5);
}

tn_value *some_conv(pass_test *t, tn_value *x, int64_t channels, int64_t groups, tn_window window)
{
    tn_shape shape = {x->type.shape.rank, {channels, x->type.shape.dims[tn_channel_axis(&window)] / groups}};
    for (int i = 0; i < window.spatial; i++)
        shape.dims[2 + i] = window.kernel[i];
    tn_value *weights = random_constant(&t->builder, &t->random, shape, -0.5, 0.5);
    return tn_conv(&t->builder, x, weights, some_constant(t, TN_SHAPE(channels)), &(tn_conv_attrs){window, groups});
}

static void assert_ok(const pass_test *t, tenon_status status)
{
    if (status != TENON_OK)
        fail_msg("%s", t->error.message);
}

static void **allocate_ports(tn_arena *arena, const tn_port *ports, size_t count)
{
    void **data = TN_NEW(arena, void *, count);
    for (size_t i = 0; i < count; i++)
        data[i] = TN_NEW(arena, char, tn_type_bytes(&ports[i].value->type));
    return data;
}

static void **evaluate(pass_test *t, tn_arena *arena, void **inputs)
{
    void **outputs = allocate_ports(arena, t->graph.outputs.items, t->graph.outputs.count);
    assert_ok(t, tn_evaluate_graph(&t->graph, (const void *const *)inputs, outputs, NULL, &t->error));
    return outputs;
}

static bool agree(const tn_type *type, const void *expected, const void *actual)
{
    double largest = 0;
    for (int64_t i = 0; i < tn_element_count(type); i++) {
        double magnitude = fabs(tn_load_real(type->dtype, expected, i));
        largest = isfinite(magnitude) ? fmax(largest, magnitude) : largest;
    }
    double allowed = tn_is_float(type->dtype) ? TOLERANCE * (1 + largest) : 0;
    for (int64_t i = 0; i < tn_element_count(type); i++) {
        double want = tn_load_real(type->dtype, expected, i), got = tn_load_real(type->dtype, actual, i);
        if (want != got && !(fabs(want - got) <= allowed) && !(isnan(want) && isnan(got)))
            return false;
    }
    return true;
}

static const char *dump(const tn_graph *graph, tn_buffer *text)
{
    tn_graph_dump(graph, text);
    return text->data;
}

void check_pass(pass_test *t, tn_pass *pass)
{
    assert_ok(t, tn_builder_finish(&t->builder));
    tn_arena arena = {0};
    void **inputs = allocate_ports(&arena, t->graph.inputs.items, t->graph.inputs.count);
    for (size_t n = 0; n < t->graph.inputs.count; n++) {
        const tn_type *type = &t->graph.inputs.items[n].value->type;
        double bound = tn_is_float(type->dtype) ? 1 : 100;
        for (int64_t i = 0; i < tn_element_count(type); i++)
            tn_store_real(type->dtype, inputs[n], i, random_real(&t->random, -bound, bound));
    }
    tn_buffer text = {0};
    tn_graph_dump(&t->graph, &text);
    tn_buffer_format(&text, "became\n");

    void **before = evaluate(t, &arena, inputs);
    assert_ok(t, pass(&t->graph, &t->error));
    assert_ok(t, tn_graph_verify(&t->graph, &t->error));
    void **after = evaluate(t, &arena, inputs);
    for (size_t n = 0; n < t->graph.outputs.count; n++)
        if (!agree(&t->graph.outputs.items[n].value->type, before[n], after[n]))
            fail_msg("output %zu changed:\n%s", n, dump(&t->graph, &text));
    tn_buffer_free(&text);
    tn_arena_free(&arena);
}

static int kind_of(const tn_node *node)
{
    return node->op == TN_OP_ELEMENTWISE ? TN_OP_COUNT + (int)node->attrs.elementwise.function : (int)node->op;
}

void expect_nodes(pass_test *t, tn_pass *pass, tn_value *result, const int *kinds, int line)
{
    tn_add_output(&t->builder, "result", result);
    check_pass(t, pass);
    size_t matched = 0;
    while (matched < t->graph.nodes.count && kinds[matched] == kind_of(t->graph.nodes.items[matched]))
        matched++;
    if (matched < t->graph.nodes.count || kinds[matched] >= 0)
        fail_msg("line %d: node %zu is not as expected:\n%s", line, matched, dump(&t->graph, &(tn_buffer){0}));
    tn_graph_free(&t->graph);
}

void expect_failure(pass_test *t, const char *words)
{
    assert_int_not_equal(tn_builder_finish(&t->builder), TENON_OK);
    if (!strstr(t->error.message, words))
        fail_msg("\"%s\" lacks \"%s\"", t->error.message, words);
    tn_graph_free(&t->graph);
}
