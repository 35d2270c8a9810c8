/* A bundle that has been changed is refused, or else runs within its buffers. Run this under the sanitizers too. */
#include "compiler/base/file.h"
#include "compiler/export/bundle/bundle.h"
#include "compiler/graph/compose.h"
#include "runtime/format/checksum.h"
#include "runtime/format/flow_steps.h"
#include "runtime/loader/loader.h"
#include "runtime/steps/image.h"
#include "tests/unit/support/apart.h"
#include "tests/unit/support/operands.h"

#include <stdlib.h>

#define CHANGED_BUNDLES 20000
#define MOST_INSTANCE_BYTES (1 << 20)
#define MOST_OPEN_WORK 10000000

/* From XXH64 of the xxHash library, version 0.8.1. */
static void the_checksum_is_xxh64(void **state)
{
    (void)state;
    static const struct {
        size_t size;
        uint64_t checksum;
    } cases[] = {
        {0, 0xEF46DB3751D8E999},   {1, 0x0249AC40CBC8F63E},    {3, 0x8A8A17F37BC5F9F3},  {4, 0x66CDD2B64C3B6252},
        {7, 0x4B8491249096BB57},   {8, 0x97F241C38F79CBB0},    {15, 0x816A552C0FD7C35F}, {31, 0xBD30271FA08A527B},
        {32, 0x7136E0D54920DD70},  {33, 0x7476EF6DDF51BAC7},   {63, 0x2CBE89EA2BE35ACB}, {64, 0xEC8BDA5992C22894},
        {109, 0xC9D382E5BD3A4C57}, {1000, 0x02AA726D16F74ACB},
    };
    uint8_t data[1000];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)(i * i * 7 + i * 31 + 200);
    for (size_t i = 0; i < TN_COUNT(cases); i++)
        assert_int_equal(tn_checksum(data, cases[i].size), cases[i].checksum);
}

static tn_value *weights(compiled_test *t, tn_shape shape)
{
    return random_constant(t->b, &t->random, shape, -1, 1);
}

static void add_windows(compiled_test *t, tn_value *x)
{
    tn_window window = tn_unit_window(2, true);
    tn_value *y = tn_conv(t->b, x, weights(t, TN_SHAPE(4, 4, 1, 1)), NULL, &(tn_conv_attrs){window, 1});
    window.kernel[0] = window.kernel[1] = 3;
    tn_pad_same(t->b, &window, x, false);
    y = tn_add(t->b, tn_conv(t->b, y, weights(t, TN_SHAPE(4, 2, 3, 3)), NULL, &(tn_conv_attrs){window, 2}), x);
    y = tn_conv(t->b, y, weights(t, TN_SHAPE(4, 1, 3, 3)), NULL, &(tn_conv_attrs){window, 4});
    y = tn_binary(t->b, TN_FN_PRELU, y, weights(t, TN_SHAPE(4)));
    plain_output(t, tn_pool(t->b, y, TN_POOL_AVERAGE, &window));
}

static void add_recurrent_layers(compiled_test *t, tn_value *x)
{
    for (tn_cell cell = TN_CELL_GRU; cell <= TN_CELL_LSTM; cell++) {
        const tn_elementwise_attrs f = {.function = TN_FN_TANH};
        int64_t sums = cell == TN_CELL_GRU ? 9 : 12;
        tn_value *inputs[TN_RECURRENT_INPUT_COUNT] = {x, weights(t, TN_SHAPE(sums, 4))}, *results[TN_MAX_RESULTS];
        inputs[TN_RECURRENT_RECURRENCE] = weights(t, TN_SHAPE(sums, 3));
        inputs[TN_RECURRENT_MASK] = tn_filled(t->b, TENON_BOOL, TN_SHAPE(3, 5), 1);
        inputs[TN_RECURRENT_PEEPHOLES] = cell == TN_CELL_LSTM ? weights(t, TN_SHAPE(9)) : NULL;
        tn_recurrent(t->b, inputs, &(tn_recurrent_attrs){.cell = cell, .gate = f, .candidate = f, .output = f},
                     results);
        plain_output(t, results[0]);
    }
}

static void add_other_steps(compiled_test *t, tn_value *x)
{
    tn_builder *b = t->b;
    tn_value *total = tn_add_state(b, weights(t, x->type.shape)), *indices;
    tn_update_state(b, total, tn_add(b, total, x));
    x = tn_normalize(b, tn_softmax(b, total, 1, false), 2, true, 0.1F, weights(t, TN_SHAPE(4)), NULL);
    x = tn_matmul(b, x, tn_move_axis(b, x, 1, 2), NULL);
    x = tn_resize(b, x, &(tn_resize_attrs){.mode = TN_RESIZE_LINEAR, .size = {3, 5, 7}});
    x = tn_select(b, tn_with_scalar(b, TN_FN_LESS, x, 0), x, tn_cumsum(b, x, 1, true, true));
    plain_output(t, tn_top_k(b, tn_reduce(b, TN_REDUCE_SUM, x, 2, false), 0, 2, true, &indices));
    indices = tn_reshape(b, indices, TN_SHAPE(-1, 1));
    plain_output(t, tn_scatter_nd(b, x, indices, tn_gather_nd(b, x, indices), TN_SCATTER_ADD));
}

static tn_window padded_3x3(void)
{
    return (tn_window){true, 2, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
}

static tn_value *byte_conv(compiled_test *t, tn_value *x, int64_t groups, double weight)
{
    tn_int_conv_attrs attrs = {.conv = {padded_3x3(), groups}, .input_zero = 3, .rounding = {5, 0, 255}};
    int64_t channels = x->type.shape.dims[3];
    return tn_int_conv(t->b, x, tn_filled(t->b, TENON_INT16, TN_SHAPE(channels, channels / groups, 3, 3), weight),
                       tn_iota(t->b, TENON_INT32, channels), weights(t, TN_SHAPE(channels)), &attrs);
}

static void add_integer_steps(compiled_test *t, tn_value *x)
{
    tn_builder *b = t->b;
    const tn_quant *quant = tn_new_quant(b, 0, 1, (const float[]){0.1F}, NULL);
    x = tn_relabel(b, tn_quantize(b, x, TENON_UINT8, quant), NULL);
    tn_value *y = tn_int_binary(b, byte_conv(t, x, 1, 200), x,
                                &(tn_int_binary_attrs){.multipliers = {1, 1}, .rounding.high = 255});
    y = tn_lookup(b, byte_conv(t, y, 4, 200), tn_reverse(b, tn_iota(b, TENON_UINT8, 256), 0));
    tn_window window = padded_3x3();
    plain_output(
        t, tn_int_softmax(b, tn_pool(b, y, TN_POOL_MAX, &window), tn_filled(b, TENON_UINT32, TN_SHAPE(256), 9), 3));
}

/* These need larger images. */
static void add_winograd_and_chain(compiled_test *t, tn_value *x)
{
    tn_conv_attrs conv = {padded_3x3(), 1};
    tn_value *small = dense_input(t, TENON_FLOAT32, TN_SHAPE(1, 8, 7, 16), SMALL);
    plain_output(t, tn_conv(t->b, small, weights(t, TN_SHAPE(16, 16, 3, 3)), NULL, &conv));
    x = tn_conv(t->b, x, weights(t, TN_SHAPE(16, 1, 3, 3)), NULL, &conv);
    conv.window.stride[0] = conv.window.stride[1] = 2;
    plain_output(t, tn_pool(t->b, x, TN_POOL_MAX, &conv.window));
}

static tn_buffer finish_sample(compiled_test *t)
{
    lower_test_graph(t);
    tn_buffer bytes = {0};
    assert_int_equal(tn_write_bundle(&t->program, 1, NULL, &bytes, NULL), TENON_OK);
    end_compiled_test(t);
    return bytes;
}

#define SAMPLE_COUNT 6

/* Small bundles, which between them have nearly every kind of step. */
static tn_buffer sample_bundle(int which)
{
    static void (*const builders[SAMPLE_COUNT])(compiled_test *, tn_value *) = {
        add_windows,       add_recurrent_layers,   add_other_steps,
        add_integer_steps, add_winograd_and_chain, add_winograd_and_chain};
    const tn_shape shapes[SAMPLE_COUNT] = {TN_SHAPE(2, 3, 9, 4), TN_SHAPE(3, 5, 4),      TN_SHAPE(3, 5, 4),
                                           TN_SHAPE(2, 3, 9, 4), TN_SHAPE(1, 64, 64, 1), TN_SHAPE(1, 16, 16, 1)};
    compiled_test t;
    begin_compiled_test(&t, 0);
    tn_value *x = dense_input(&t, TENON_FLOAT32, shapes[which], SMALL);
    builders[which](&t, x);
    t.goal.least_memory = which == SAMPLE_COUNT - 1;
    return finish_sample(&t);
}

static void add_open_steps(compiled_test *t, tn_value *x)
{
    tn_builder *b = t->b;
    tn_value *indices, *y = tn_normalize(b, tn_softmax(b, x, 2, false), 3, true, 0.1F, weights(t, TN_SHAPE(4)), NULL);
    y = tn_cumsum(b, tn_matmul(b, y, tn_move_axis(b, x, 2, 3), NULL), 1, true, true);
    plain_output(t, tn_top_k(b, tn_reduce(b, TN_REDUCE_SUM, y, 2, false), 2, 2, true, &indices));
    plain_output(t, tn_select(b, tn_with_scalar(b, TN_FN_LESS, y, 0), y, tn_reverse(b, y, 2)));
}

static void add_open_winograd(compiled_test *t, tn_value *x)
{
    x = tn_conv(t->b, x, weights(t, TN_SHAPE(16, 4, 1, 1)), NULL, &(tn_conv_attrs){tn_unit_window(2, true), 1});
    plain_output(t, tn_conv(t->b, x, weights(t, TN_SHAPE(16, 16, 3, 3)), NULL, &(tn_conv_attrs){padded_3x3(), 1}));
}

#define OPEN_SAMPLE_COUNT 5

static tn_buffer open_sample_bundle(int which)
{
    static void (*const builders[OPEN_SAMPLE_COUNT])(compiled_test *, tn_value *) = {
        add_windows, add_open_steps, add_integer_steps, add_open_winograd, add_windows};
    compiled_test t;
    begin_compiled_test(&t, 0);
    tn_sizes *sizes = t.graph.sizes = tn_new_sizes();
    tn_type type = {.dtype = TENON_FLOAT32, .shape = {.rank = 4, .dims = {[3] = 4}}};
    type.shape.dims[0] = tn_new_variable(sizes, "batch", 1, 2);
    type.shape.dims[1] = tn_new_variable(sizes, "height", 1, 9);
    type.shape.dims[2] = tn_new_variable(sizes, "width", 2, 9);
    builders[which](&t, tn_add_input(t.b, "x", type));
    t.goal.least_memory = which == OPEN_SAMPLE_COUNT - 1;
    return finish_sample(&t);
}

static void expect_refusal(const void *data, size_t size, tenon_status status, const char *words)
{
    tenon_error error;
    tenon_bundle *bundle;
    assert_int_equal(tenon_bundle_open_memory(data, size, NULL, &bundle, &error), status);
    assert_null(bundle);
    if (!strstr(error.message, words))
        fail_msg("\"%s\" lacks \"%s\"", error.message, words);
}

static void seal(void *data, size_t size)
{
    ((tn_bundle_header *)data)->checksum = tn_checksum((char *)data + TN_CHECKED_FROM, size - TN_CHECKED_FROM);
}

static void each_truncation_and_each_changed_byte_is_refused(void **state)
{
    (void)state;
    tn_buffer bytes = sample_bundle(0);
    for (size_t at = 0; at < bytes.size; at++) {
        bool in_magic = at < TENON_MAGIC_BYTES, in_version = !in_magic && at < offsetof(tn_bundle_header, checksum);
        expect_refusal(bytes.data, at, TENON_BAD_BUNDLE, in_magic ? "not a Tenon bundle" : "truncated");
        assert_int_equal(tenon_bundle_handle_bytes(bytes.data, at), 0);
        uint8_t *byte = (uint8_t *)bytes.data + at;
        *byte ^= 1U << at % 8;
        expect_refusal(bytes.data, bytes.size, in_version ? TENON_UNSUPPORTED : TENON_BAD_BUNDLE,
                       in_version ? "newer release" : "bundle");
        *byte ^= 1U << at % 8;
    }
    expect_refusal(bytes.data, bytes.size + 1, TENON_BAD_BUNDLE, "damaged");
    memmove(bytes.data + 1, bytes.data, bytes.size);
    expect_refusal(bytes.data + 1, bytes.size, TENON_BAD_ARGUMENT, "aligned");
    tn_buffer_free(&bytes);
}

static void expect_forgery_refused(tn_buffer bytes, const char *words)
{
    seal(bytes.data, bytes.size);
    expect_refusal(bytes.data, bytes.size, TENON_BAD_BUNDLE, words);
    tn_buffer_free(&bytes);
}

static tn_model_record *model_of(tn_buffer bytes)
{
    return (void *)(bytes.data + sizeof(tn_bundle_header));
}

static void an_unknown_step_is_refused(void **state)
{
    (void)state;
    tn_buffer bytes = sample_bundle(0);
    ((tn_step *)(bytes.data + model_of(bytes)->steps.offset))->kind = UINT8_MAX;
    expect_forgery_refused(bytes, "newer release");
}

static void states_cannot_overlap(void **state)
{
    (void)state;
    tn_buffer bytes = sample_bundle(2);
    tn_span *states = &model_of(bytes)->states;
    tn_state_record *records = (void *)(bytes.data + states->offset);
    records[states->count++] = records[0];
    expect_forgery_refused(bytes, "its states overlap");
}

static void only_an_open_model_has_bounded_inputs(void **state)
{
    (void)state;
    tn_buffer bytes = sample_bundle(0);
    tn_port_record *input = (void *)(bytes.data + model_of(bytes)->inputs.offset);
    input->bounded_axes = 1;
    input->sizes = input->data;
    expect_forgery_refused(bytes, "newer release");
}

static tn_step *first_step(tn_buffer bytes, uint16_t kind)
{
    const tn_step *step = (const void *)(bytes.data + model_of(bytes)->steps.offset);
    while (step->kind != kind)
        step = tn_next_step(step);
    return (tn_step *)step;
}

static void a_ring_cannot_name_a_buffer(void **state)
{
    (void)state;
    tn_buffer bytes = sample_bundle(4);
    ((tn_image_step *)tn_next_step(tn_first_held(first_step(bytes, TN_STEP_CHAIN))))->x =
        (tn_image){{1, 0}, {0, 0, 16, 1}};
    expect_forgery_refused(bytes, "its members do not fit");
}

static void a_window_needs_a_kernel_for_its_formats(void **state)
{
    (void)state;
    tn_buffer bytes = sample_bundle(3);
    ((tn_window_step *)first_step(bytes, TN_STEP_WINDOW))->formats.result = TN_FORMAT_INT16;
    expect_forgery_refused(bytes, "no kernel has its formats");
}

static void a_float_product_has_no_zero_point(void **state)
{
    (void)state;
    tn_buffer bytes = sample_bundle(0);
    ((tn_product_step *)first_step(bytes, TN_STEP_PRODUCT))->input_zero = 65;
    expect_forgery_refused(bytes, "its zero point does not suit its input");
}

static void a_scatter_combines_two_values(void **state)
{
    (void)state;
    tn_buffer bytes = sample_bundle(2);
    ((tn_scatter_step *)first_step(bytes, TN_STEP_SCATTER))->function = TN_FN_NEG;
    expect_forgery_refused(bytes, "its function is unknown");
}

static void a_serial_step_holds_only_steps_that_compute(void **state)
{
    (void)state;
    static const uint8_t kinds[] = {TN_STEP_LOOP,   TN_STEP_SKIP,  TN_STEP_REPEAT,
                                    TN_STEP_SERIAL, TN_STEP_SIZES, TN_STEP_OPEN};
    for (size_t i = 0; i < TN_COUNT(kinds); i++) {
        struct {
            tn_serial_step serial;
            tn_loop_step held;
        } record = {{.step = {TN_STEP_SERIAL, 1, sizeof record, 0}}, {.step = {kinds[i], 0, sizeof record.held, 0}}};
        tn_checker c = {0};
        assert_null(tn_check_step(&record.serial.step, sizeof record, &c));
        assert_string_equal(c.fault, "it holds a step that it cannot");
    }
}

static uint32_t changed_field(test_random *random, uint32_t old)
{
    static const uint32_t edges[] = {0, 1, 2, 16, 0x10000, 0x40000000, INT32_MAX, 0x80000000, UINT32_MAX};
    switch (random_int(random, 0, 4)) {
    case 0:
        return edges[random_int(random, 0, TN_COUNT(edges) - 1)];
    case 1:
        return old ^ 1U << random_int(random, 0, 31);
    case 2:
        return 0 - old;
    default:
        return old + (uint32_t)random_int(random, -4, 4);
    }
}

/* The input has just the memory that its shape needs. Returns whether the run got to the end. */
static bool run_at_some_size(tenon_instance *instance, const tenon_model *model, test_random *random)
{
    void *inputs[MAX_TEST_PORTS] = {0};
    for (size_t i = 0; model->is_open && i < model->info.input_count; i++) {
        const tenon_port *port = tenon_model_input(model, i);
        int64_t dims[TENON_MAX_RANK];
        for (size_t axis = 0; axis < port->rank; axis++)
            dims[axis] = port->least_dims[axis] +
                         (int64_t)(random_bits(random) % (uint64_t)(port->dims[axis] - port->least_dims[axis] + 1));
        assert_int_equal(tenon_set_input_shape(instance, model, i, dims, NULL), TENON_OK);
        inputs[i] = calloc(tn_input_bytes(instance, model, i), 1);
    }
    tenon_status status =
        tenon_run(instance, model, model->is_open ? (const void *const *)inputs : NULL, NULL, &(tenon_error){0});
    assert_true(status == TENON_OK || status == TENON_BAD_DATA || (model->is_open && status == TENON_OVER_LIMIT));
    for (size_t i = 0; i < MAX_TEST_PORTS; i++)
        free(inputs[i]);
    return status == TENON_OK;
}

/* A sound bundle may still ask for any amount of memory or work, so those that ask for much are not run. */
static bool run_if_small(const tenon_bundle *bundle, test_random *random)
{
    const char *isa = tenon_available_isa((size_t)random_int(random, 0, 3));
    tenon_instance_options options = {.struct_size = sizeof options, .isa = isa};
    const tenon_model *model = tenon_bundle_model(bundle, 0);
    options.max_work = model->is_open ? MOST_OPEN_WORK : 0;
    if (tenon_instance_bytes(bundle, &options) > MOST_INSTANCE_BYTES || most_threads(model) > 30 ||
        (model->is_open && model->info.work > MOST_OPEN_WORK))
        return false;
    tenon_instance *instance;
    assert_int_equal(tenon_instance_create(bundle, &options, &instance, NULL), TENON_OK);
    bool ended = !model->is_open || run_at_some_size(instance, model, random);
    uint8_t **buffers = allocate_apart(model);
    run_apart(instance, model, buffers, (size_t)random_int(random, 1, 3), NULL, NULL);
    free_apart(model, buffers);
    run_at_some_size(instance, model, random);
    tenon_instance_destroy(instance);
    return ended;
}

static size_t start_of_weights(const tn_buffer *sample)
{
    return (size_t)((const tn_bundle_header *)sample->data)->weights.offset;
}

/* Changes some fields from byte `from` to byte `end`. Returns whether the bundle was refused, and counts a run. */
static bool change_and_try(const tn_buffer *sample, size_t from, size_t end, int seed, int *ran)
{
    test_random random = {(uint64_t)seed};
    uint32_t *fields = malloc(sample->size);
    assert_non_null(fields);
    memcpy(fields, sample->data, sample->size);
    int last = (int)end / 4 - 1;
    /* Fields that are near each other tend to be checked against each other. */
    int at = random_int(&random, (int)from / 4, last);
    for (int left = random_int(&random, 1, 3); left-- && at <= last; at += random_int(&random, 1, 8))
        fields[at] = changed_field(&random, fields[at]);
    seal(fields, sample->size);

    /* The handle gets just what it asks for, so that a sanitizer sees a migration that takes more. */
    tenon_open_options options = {.struct_size = sizeof options,
                                  .memory_bytes = tenon_bundle_handle_bytes(fields, sample->size)};
    options.memory = options.memory_bytes ? malloc(options.memory_bytes) : NULL;
    tenon_bundle *bundle;
    tenon_status status = tenon_bundle_open_memory(fields, sample->size, &options, &bundle, NULL);
    assert_true(status == TENON_OK || status == TENON_BAD_BUNDLE);
    *ran += status == TENON_OK && run_if_small(bundle, &random);
    tenon_bundle_close(bundle);
    free(options.memory);
    free(fields);
    return status != TENON_OK;
}

static void changed_records_are_refused_or_run_safely(void **state)
{
    (void)state;
    tn_buffer samples[] = {sample_bundle(0), sample_bundle(1), sample_bundle(2), sample_bundle(3), sample_bundle(4)};
    int refused = 0, ran = 0;
    for (int seed = 0; seed < CHANGED_BUNDLES; seed++) {
        const tn_buffer *sample = &samples[seed % 16 ? seed % 4 : 4]; /* the last is slow to run */
        refused += change_and_try(sample, TN_CHECKED_FROM, start_of_weights(sample), seed, &ran);
    }
    assert_true(refused > CHANGED_BUNDLES / 10 && ran > CHANGED_BUNDLES / 10);
    for (size_t i = 0; i < TN_COUNT(samples); i++)
        tn_buffer_free(&samples[i]);
}

static void so_are_open_steps_and_size_operations(void **state)
{
    (void)state;
    const int changes = CHANGED_BUNDLES / 10;
    for (int i = 0; i < OPEN_SAMPLE_COUNT; i++) {
        tn_buffer sample = open_sample_bundle(i);
        const tn_buffer_record *buffers = (const void *)(sample.data + model_of(sample)->buffers.offset);
        const tn_buffer_record *operations =
            &buffers[((tn_sizes_step *)first_step(sample, TN_STEP_SIZES))->operations.buffer];
        const size_t weights = start_of_weights(&sample), first = weights + (size_t)operations->offset;
        int refused = 0, ran = 0;
        for (int seed = 0; seed < changes; seed++)
            refused += seed % 3 ? change_and_try(&sample, TN_CHECKED_FROM, weights, seed, &ran)
                                : change_and_try(&sample, first, first + operations->bytes, seed, &ran);
        assert_true(refused > changes / 10 && ran > changes / 10);
        tn_buffer_free(&sample);
    }
}

static void so_are_those_of_format_1(void **state)
{
    (void)state;
    static const char *const paths[] = {"tests/bundles/plain.tenon", "tests/bundles/lean.tenon",
                                        "tests/bundles/narrow.tenon"};
    const int changes = CHANGED_BUNDLES / 20;
    for (size_t i = 0; i < TN_COUNT(paths); i++) {
        tn_buffer sample = {0};
        assert_int_equal(tn_read_file(paths[i], NULL, &sample, NULL), TENON_OK);
        int refused = 0, ran = 0;
        for (int seed = 0; seed < changes; seed++)
            refused +=
                change_and_try(&sample, (size_t)model_of(sample)->steps.offset, start_of_weights(&sample), seed, &ran);
        assert_true(refused > changes / 10 && ran > changes / 20);
        tn_buffer_free(&sample);
    }
}

static void a_huge_band_beside_strips_needs_too_much_scratch(void **state)
{
    (void)state;
    const tn_image_step s = {.step.kind = TN_STEP_PRODUCT,
                             .formats = {TN_FORMAT_DYNAMIC, TN_FORMAT_INT8, TN_FORMAT_FLOAT32, TN_LAYOUT_PANELS},
                             .group_inputs = 61,
                             .rows = {9, 9, 1, 1, 1, 0},
                             .columns = {1, 1, 1, 1, 1, 0},
                             .band = 1U << 29,
                             .input_block = 64,
                             .strip_pixels = 1,
                             .strip_channels = TN_PANEL};
    assert_true(tn_image_scratch_bytes(&s) > TN_MAX_BUFFER_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_huge_band_beside_strips_needs_too_much_scratch),
        cmocka_unit_test(the_checksum_is_xxh64),
        cmocka_unit_test(each_truncation_and_each_changed_byte_is_refused),
        cmocka_unit_test(an_unknown_step_is_refused),
        cmocka_unit_test(states_cannot_overlap),
        cmocka_unit_test(only_an_open_model_has_bounded_inputs),
        cmocka_unit_test(a_ring_cannot_name_a_buffer),
        cmocka_unit_test(a_window_needs_a_kernel_for_its_formats),
        cmocka_unit_test(a_float_product_has_no_zero_point),
        cmocka_unit_test(a_scatter_combines_two_values),
        cmocka_unit_test(a_serial_step_holds_only_steps_that_compute),
        cmocka_unit_test(changed_records_are_refused_or_run_safely),
        cmocka_unit_test(so_are_open_steps_and_size_operations),
        cmocka_unit_test(so_are_those_of_format_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
