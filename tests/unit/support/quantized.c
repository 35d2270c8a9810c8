#include "tests/unit/support/quantized.h"

#include "compiler/graph/evaluate.h"
#include "compiler/transform/passes/passes.h"

#include <math.h>

static void require_ok(const compiled_test *t, tenon_status status)
{
    if (status != TENON_OK)
        fail_msg("seed %d: %s", t->seed, t->error.message);
}

static void **evaluate(compiled_test *t)
{
    require_ok(t, tn_builder_finish(t->b));
    void **outputs = (void **)TN_NEW(&t->arena, void *, t->graph.outputs.count);
    for (size_t i = 0; i < t->graph.outputs.count; i++)
        outputs[i] = TN_NEW(&t->arena, char, tn_type_bytes(&t->graph.outputs.items[i].value->type));
    require_ok(t, tn_evaluate_graph(&t->graph, (const void *const *)t->inputs, outputs, NULL, &t->error));
    return outputs;
}

static tn_type byte_type(compiled_test *t, tn_shape shape, double scale, int32_t zero)
{
    bool is_signed = one_in(t, 2);
    zero -= is_signed ? 128 : 0;
    return (tn_type){is_signed ? TENON_INT8 : TENON_UINT8, shape,
                     tn_new_quant(t->b, 0, 1, &(float){(float)scale}, &zero)};
}

tn_value *calibrated(compiled_test *t, tn_value *real)
{
    plain_output(t, real);
    void **outputs = evaluate(t);
    const float *numbers = outputs[--t->graph.outputs.count];
    double low = -0.01, high = 0.01;
    for (int64_t i = 0; i < tn_element_count(&real->type); i++) {
        low = isfinite(numbers[i]) ? fmin(low, numbers[i]) : low;
        high = isfinite(numbers[i]) ? fmax(high, numbers[i]) : high;
    }
    /* A range that reaches below 0 leaves a ReLU something to do. */
    low = one_in(t, 3) ? fmin(low, -high) : low;
    double scale = (high - low) / UINT8_MAX * random_real(&t->random, 0.8, 1.1);
    tn_type type = byte_type(t, real->type.shape, scale, (int32_t)(-low / (high - low) * UINT8_MAX));
    return tn_dequantize(t->b, tn_quantize(t->b, real, type.dtype, type.quant));
}

tn_value *quantized_like(compiled_test *t, tn_value *real, const tn_value *model)
{
    const tn_type *type = &model->producer->inputs[0]->type;
    return tn_dequantize(t->b, tn_quantize(t->b, real, type->dtype, type->quant));
}

tn_value *quantized_input(compiled_test *t, tn_shape shape)
{
    if (one_in(t, 2))
        return calibrated(t, dense_input(t, TENON_FLOAT32, shape, (number_range){.low = -1, .high = 3}));
    tn_type type = byte_type(t, shape, random_real(&t->random, 0.01, 0.03), pick(t, 0, UINT8_MAX));
    size_t index = t->graph.inputs.count;
    t->inputs[index] = random_elements(t, &type, (number_range){.low = 0, .high = UINT8_MAX});
    return tn_dequantize(t->b, tn_add_input(t->b, tn_arena_format(&t->arena, "input%zu", index), type));
}

tn_value *quantized_weights(compiled_test *t, tn_shape shape, int axis)
{
    tn_type type = {.dtype = one_in(t, 3) ? TENON_UINT8 : TENON_INT8, .shape = shape};
    int64_t count = axis < 0 || one_in(t, 3) ? 1 : shape.dims[axis];
    float *scales = TN_NEW(&t->arena, float, count);
    int32_t *zeros = TN_NEW(&t->arena, int32_t, count);
    bool symmetric = one_in(t, 2);
    for (int64_t i = 0; i < count; i++) {
        scales[i] = (float)exp2(random_real(&t->random, -10, -7));
        zeros[i] = (symmetric ? 0 : pick(t, -128, 127)) + (type.dtype == TENON_UINT8 ? 128 : 0);
    }
    void *data = random_elements(t, &type, (number_range){.low = 0, .high = UINT8_MAX});
    tn_value *integers = tn_constant(t->b, type.dtype, shape, data);
    return tn_dequantize(t->b, tn_relabel(t->b, integers, tn_new_quant(t->b, axis, count, scales, zeros)));
}

void quantized_output(compiled_test *t, tn_value *real)
{
    plain_output(t, one_in(t, 2) ? real : real->producer->inputs[0]);
}

static double allowed_difference(const tn_value *output, const void *expected, int steps)
{
    if (!tn_is_float(output->type.dtype))
        return steps;
    if (tn_producer(output, TN_OP_DEQUANTIZE))
        return output->producer->inputs[0]->type.quant->scales[0] * steps * 1.001;
    double largest = 1;
    for (int64_t i = 0; i < tn_element_count(&output->type); i++) {
        double magnitude = fabs(tn_load_real(output->type.dtype, expected, i));
        largest = isfinite(magnitude) ? fmax(largest, magnitude) : largest;
    }
    return largest * 2e-6;
}

static void compare(compiled_test *t, const tn_type *type, const void *expected, const void *actual, double allowed)
{
    for (int64_t i = 0; i < tn_element_count(type); i++) {
        double want = tn_load_real(type->dtype, expected, i), got = tn_load_real(type->dtype, actual, i);
        if (want == got || fabs(want - got) <= allowed)
            continue;
        tn_buffer text = {0};
        tn_graph_dump(&t->graph, &text);
        fail_msg("%sseed %d: element %lld is %.9g, not %.9g", text.data, t->seed, (long long)i, got, want);
    }
}

void check_fusion(compiled_test *t, int steps)
{
    void **expected = evaluate(t);
    double allowed[MAX_TEST_PORTS] = {0};
    size_t count = t->graph.outputs.count;
    for (size_t i = 0; i < count; i++)
        allowed[i] = allowed_difference(t->graph.outputs.items[i].value, expected[i], steps);
    require_ok(t, tn_optimize(&t->graph, &t->error));
    if (one_in(t, 3))
        require_ok(t, tn_make_channels_first(&t->graph, &t->error));
    require_ok(t, tn_fuse_integers(&t->graph, &t->error));
    require_ok(t, tn_graph_verify(&t->graph, &t->error));
    void **actual = evaluate(t);
    for (size_t i = 0; i < count; i++)
        compare(t, &t->graph.outputs.items[i].value->type, expected[i], actual[i], allowed[i]);
}

int count_nodes(const compiled_test *t, tn_op op)
{
    int count = 0;
    for (size_t i = 0; i < t->graph.nodes.count; i++)
        count += t->graph.nodes.items[i]->op == op;
    return count;
}

int count_float_nodes(const compiled_test *t)
{
    int count = 0;
    for (size_t i = 0; i < t->graph.nodes.count; i++)
        count += tn_runs_in_float(t->graph.nodes.items[i]);
    return count;
}
