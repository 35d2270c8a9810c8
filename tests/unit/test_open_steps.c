/* One program is written twice, with slots and with numbers, and the two must give the same bits. */
#include "compiler/backend/plan/plan.h"
#include "compiler/backend/program/unbundle.h"
#include "compiler/export/bundle/bundle.h"
#include "runtime/format/checksum.h"
#include "runtime/loader/loader.h"
#include "runtime/steps/open.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/test.h"

#include <stdlib.h>
#include <string.h>

#define CHANNELS 16
#define MOST_IMAGES 3
#define MOST_SIDE 70
#define MOST_AREA 4500 /* which the program requires, and the port's range does not */

/* As write_bundle numbers them. */
enum {
    AREA_SLOT = 3,
    PIXELS_SLOT = 4,
    IMAGE_SLOT = 7
};

typedef struct writer {
    tn_program p;
    const int64_t *fixed; /* the input's shape, or NULL to leave it open */
    TN_LIST(tn_size_operation) operations;
    test_random random;
} writer;

static uint32_t add_buffer(writer *w, uint32_t space, int64_t bytes, void *contents)
{
    assert_true(TN_PUSH(&w->p.arena, &w->p.buffers, ((tn_buffer_record){space, (uint32_t)bytes, 0})));
    assert_true(TN_PUSH(&w->p.arena, &w->p.contents, contents));
    return (uint32_t)w->p.buffers.count - 1;
}

static tn_ref random_weights(writer *w, size_t count)
{
    float *data = TN_NEW(&w->p.arena, float, count);
    for (size_t i = 0; i < count; i++)
        data[i] = (float)random_real(&w->random, -1, 1);
    return (tn_ref){add_buffer(w, TN_SPACE_WEIGHTS, (int64_t)(count * sizeof *data), data), 0};
}

static uint32_t add_slot(writer *w, tn_size_operation operation, int64_t most)
{
    assert_true(TN_PUSH(&w->p.arena, &w->operations, operation));
    assert_true(TN_PUSH(&w->p.arena, &w->p.slots, ((tn_slot_range){most, most, most})));
    return (uint32_t)w->p.slots.count - 1;
}

static uint32_t number(writer *w, int64_t value)
{
    return add_slot(w, (tn_size_operation){TN_SIZE_NUMBER, .number = value}, value);
}

static int64_t most_of(const writer *w, uint32_t slot)
{
    return w->p.slots.items[slot].most;
}

static uint32_t times(writer *w, uint32_t a, uint32_t b)
{
    return add_slot(w, (tn_size_operation){TN_SIZE_MUL, a, b, 0, 0}, most_of(w, a) * most_of(w, b));
}

static uint32_t field(const writer *w, uint32_t slot)
{
    return w->fixed ? (uint32_t)most_of(w, slot) : tn_slot_field(slot);
}

static void add_step(writer *w, tn_program_step step)
{
    assert_true(TN_PUSH(&w->p.arena, &w->p.steps, tn_arena_copy(&w->p.arena, &step, sizeof step)));
}

/* Slots 0 to 2 are the images, the rows and the columns. */
static tn_ref add_layer(writer *w, uint8_t kind, uint32_t kernel, tn_ref x, uint32_t row, uint32_t image)
{
    bool product = kind == TN_STEP_PRODUCT;
    uint32_t inputs = product ? CHANNELS : 1;
    tn_image_step s = {
        {.kind = kind},
        {TN_FORMAT_FLOAT32, TN_FORMAT_FLOAT32, TN_FORMAT_FLOAT32, TN_LAYOUT_PANELS},
        .batch = field(w, 0),
        .groups = CHANNELS / inputs,
        .group_inputs = inputs,
        .group_outputs = inputs,
        .rows = {field(w, 1), field(w, 1), kernel, 1, 1, kernel / 2},
        .columns = {field(w, 2), field(w, 2), kernel, 1, 1, kernel / 2},
        .x = {x, {(int32_t)field(w, image), (int32_t)field(w, row), CHANNELS, 1}},
    };
    s.weights = random_weights(w, (size_t)tn_weight_bytes(&s) / sizeof(float));
    s.bias = random_weights(w, CHANNELS);
    s.y = (tn_pixels){{add_buffer(w, TN_SPACE_SHARED, w->p.buffers.items[x.buffer].bytes, NULL), 0}, CHANNELS};
    add_step(w, (tn_program_step){.image = s, .may_pad = kernel > 1});
    return s.y.first;
}

static void add_port(writer *w, bool is_output, tn_ref data, uint32_t sizes)
{
    static const char *const names[] = {"images", "height", "width"};
    tn_port_record port = {.name = tn_program_add_name(&w->p, is_output ? "y" : "x"),
                           .dtype = TENON_FLOAT32,
                           .rank = 4,
                           .dims = {[3] = CHANNELS},
                           .data = data,
                           .bounded_axes = w->fixed ? 0 : 7,
                           .sizes = {sizes, 0}};
    for (uint32_t axis = 0; axis < 3; axis++) {
        port.dims[axis] = (uint32_t)most_of(w, axis);
        tn_open_axis open = {is_output, 0, axis, axis > 0, tn_program_add_name(&w->p, names[axis])};
        assert_true(w->fixed || TN_PUSH(&w->p.arena, &w->p.open_axes, open));
    }
    assert_true(is_output ? TN_PUSH(&w->p.arena, &w->p.outputs, port) : TN_PUSH(&w->p.arena, &w->p.inputs, port));
}

/* A convolution, a softmax over the channels, and then three layers that can form a chain. */
static tn_buffer write_bundle(const int64_t *fixed, bool least_memory)
{
    writer writing = {.fixed = fixed}, *w = &writing;
    tn_program_add_name(&w->p, "");
    add_buffer(w, TN_SPACE_NONE, 0, NULL);
    for (int axis = 0; axis < 3; axis++)
        add_slot(w, (tn_size_operation){TN_SIZE_LOAD, .number = axis},
                 fixed ? fixed[axis] : (axis ? MOST_SIDE : MOST_IMAGES));
    uint32_t area = times(w, 1, 2), pixels = times(w, 0, area), channels = number(w, CHANNELS);
    uint32_t row = times(w, 2, channels), image = times(w, area, channels), one = number(w, 1);
    uint32_t most_area = number(w, MOST_AREA), subject = tn_program_add_name(&w->p, "height * width");
    add_slot(w, (tn_size_operation){TN_SIZE_REQUIRE, one, most_area, subject, area}, MOST_AREA);
    uint32_t count = (uint32_t)w->operations.count, sizes = 0;
    if (!fixed) {
        sizes = add_buffer(w, TN_SPACE_OWN, 3 * sizeof(int64_t), NULL);
        w->p.slot_buffer = add_buffer(w, TN_SPACE_OWN, count * sizeof(int64_t), NULL);
        uint32_t operations = add_buffer(w, TN_SPACE_WEIGHTS, count * sizeof(tn_size_operation), w->operations.items);
        add_step(w,
                 (tn_program_step){
                     .sizes = {
                         {.kind = TN_STEP_SIZES}, 0, count, 3, 0, {operations, 0}, {sizes, 0}, {w->p.slot_buffer, 0}}});
    }
    int64_t bytes = most_of(w, pixels) * CHANNELS * (int64_t)sizeof(float);
    tn_ref x = {add_buffer(w, TN_SPACE_SHARED, bytes, NULL), 0}, y = {add_buffer(w, TN_SPACE_SHARED, bytes, NULL), 0};
    add_port(w, false, x, sizes);
    x = add_layer(w, TN_STEP_PRODUCT, 3, x, row, image);
    add_step(
        w, (tn_program_step){
               .softmax = {{.kind = TN_STEP_SOFTMAX}, TN_FORMAT_FLOAT32, field(w, pixels), CHANNELS, .x = x, .y = y}});
    y = add_layer(w, TN_STEP_PRODUCT, 3, y, row, image);
    y = add_layer(w, TN_STEP_WINDOW, 3, y, row, image);
    add_port(w, true, add_layer(w, TN_STEP_PRODUCT, 1, y, row, image), w->p.slot_buffer);
    w->p.slots.count = fixed ? 0 : count;
    tn_buffer file = {0};
    assert_int_equal(tn_plan_program(&w->p, (tn_goal){.least_memory = least_memory}, NULL), TENON_OK);
    assert_int_equal(tn_write_bundle(&w->p, 1, NULL, &file, NULL), TENON_OK);
    tn_program_free(&w->p);
    return file;
}

typedef struct session {
    tn_buffer file;
    tenon_bundle *bundle;
    const tenon_model *model;
    tenon_instance *instance;
} session;

static session start(tn_buffer file, tenon_instance_options options)
{
    session s = {.file = file};
    options.struct_size = sizeof options;
    assert_int_equal(tenon_bundle_open_memory(file.data, file.size, NULL, &s.bundle, NULL), TENON_OK);
    assert_int_equal(tenon_instance_create(s.bundle, &options, &s.instance, NULL), TENON_OK);
    s.model = tenon_bundle_model(s.bundle, 0);
    return s;
}

static void end(session *s)
{
    tenon_instance_destroy(s->instance);
    tenon_bundle_close(s->bundle);
    tn_buffer_free(&s->file);
}

static size_t bytes_of(const int64_t *dims)
{
    return (size_t)(dims[0] * dims[1] * dims[2] * dims[3]) * sizeof(float);
}

/* The input and the result have just the room that the shape needs, for the sanitizers' sake. */
static tenon_status run(session *s, const int64_t *dims, void **result, tenon_error *error)
{
    test_random random = {1};
    float *x = malloc(bytes_of(dims) + !dims[0]);
    void *y = malloc(bytes_of(dims) + !dims[0]);
    for (size_t i = 0; i < bytes_of(dims) / sizeof *x; i++)
        x[i] = (float)random_real(&random, -1, 1);
    tenon_status status = tenon_set_input_shape(s->instance, s->model, 0, dims, error);
    if (status == TENON_OK)
        status = tenon_run(s->instance, s->model, (const void *[]){x}, &y, error);
    free(x);
    if (result)
        *result = y;
    else
        free(y);
    return status;
}

static void assert_matches_fixed(session *open, const int64_t *dims)
{
    session fixed = start(write_bundle(dims, false), (tenon_instance_options){0});
    void *expected, *found;
    int64_t shape[TENON_MAX_RANK];
    assert_int_equal(run(&fixed, dims, &expected, NULL), TENON_OK);
    assert_int_equal(run(open, dims, &found, NULL), TENON_OK);
    assert_int_equal(tenon_output_shape(open->instance, open->model, 0, shape), bytes_of(dims));
    assert_memory_equal(shape, dims, 4 * sizeof *dims);
    assert_memory_equal(found, expected, bytes_of(dims));
    free(expected);
    free(found);
    end(&fixed);
}

static void every_size_gives_the_bits_of_a_fixed_program(void **state)
{
    (void)state;
    test_random random = {0};
    for (int plan = 0; plan < 3; plan++) {
        session s = start(write_bundle(NULL, plan == 2), (tenon_instance_options){.threads = 1 + 2 * (plan == 1)});
        assert_true(plan == 2 || s.model->info.step_count < 6); /* it has a chain */
        assert_true(plan == 2 || s.model->inputs->is_only_read);
        assert_matches_fixed(&s, (const int64_t[]){MOST_IMAGES, 64, MOST_SIDE, CHANNELS});
        assert_matches_fixed(&s, (const int64_t[]){1, 1, 1, CHANNELS});
        for (int i = 0; i < 8; i++) {
            const int64_t dims[] = {random_int(&random, 1, MOST_IMAGES), random_int(&random, 1, MOST_SIDE),
                                    random_int(&random, 1, 64), CHANNELS};
            assert_matches_fixed(&s, dims);
            assert_int_equal(run(&s, (const int64_t[]){0, 5, 5, CHANNELS}, NULL, NULL), TENON_OK);
            assert_matches_fixed(&s, dims);
        }
        end(&s);
    }
}

static void assert_refused(session *s, const int64_t *dims, const char *message)
{
    tenon_error error;
    assert_int_equal(run(s, dims, NULL, &error), TENON_BAD_DATA);
    assert_string_equal(error.message, message);
    assert_int_equal(run(s, dims, NULL, NULL), TENON_BAD_DATA);
    assert_matches_fixed(s, (const int64_t[]){2, 5, 7, CHANNELS});
}

static void wrong_sizes_are_named_with_their_bounds(void **state)
{
    (void)state;
    session s = start(write_bundle(NULL, false), (tenon_instance_options){0});
    tenon_error error;
    assert_int_equal(tenon_run(s.instance, s.model, NULL, NULL, &error), TENON_BAD_ARGUMENT);
    assert_string_equal(error.message,
                        "input 'x' has no shape yet; call tenon_set_input_shape with one of [0..3,1..70,1..70,16]");
    assert_refused(&s, (const int64_t[]){1, 71, 2, CHANNELS},
                   "input 'x': axis 1 (height) is 71, but must be from 1 to 70");
    assert_refused(&s, (const int64_t[]){1, 2, 2, 3}, "input 'x': axis 3 is 3, but must be 16");
    assert_refused(&s, (const int64_t[]){1, 70, 69, CHANNELS},
                   "height * width is 4830, but must be from 1 to 4500; input 'x' is [1,70,69,16], of "
                   "[0..3,1..70,1..70,16]");
    end(&s);
}

static void the_limit_on_work_counts_the_real_size(void **state)
{
    (void)state;
    session s = start(write_bundle(NULL, false), (tenon_instance_options){.max_work = 1000000});
    assert_int_equal(run(&s, (const int64_t[]){1, 64, 64, CHANNELS}, NULL, NULL), TENON_OVER_LIMIT);
    assert_matches_fixed(&s, (const int64_t[]){1, 8, 8, CHANNELS});
    end(&s);
}

static void a_bundle_is_written_again_as_it_was(void **state)
{
    (void)state;
    for (int least_memory = 0; least_memory < 2; least_memory++) {
        session s = start(write_bundle(NULL, least_memory), (tenon_instance_options){0});
        tn_program program;
        tn_buffer again = {0};
        assert_int_equal(tn_unbundle_model(s.model, &program, NULL), TENON_OK);
        assert_int_equal(tn_write_bundle(&program, 1, NULL, &again, NULL), TENON_OK);
        assert_int_equal(again.size, s.file.size);
        assert_memory_equal(again.data, s.file.data, again.size);
        tn_buffer_free(&again);
        assert_int_equal(tn_dedicate_outputs(&program, NULL), TENON_OK);
        assert_int_equal(tn_write_bundle(&program, 1, NULL, &again, NULL), TENON_OK);
        session dedicated = start(again, (tenon_instance_options){0});
        assert_matches_fixed(&dedicated, (const int64_t[]){2, 9, 5, CHANNELS});
        end(&dedicated);
        tn_program_free(&program);
        end(&s);
    }
}

static tn_open_step *first_open_step(const session *s)
{
    return (tn_open_step *)tn_next_step(s->model->steps);
}

static tn_size_operation *operations_of(const session *s)
{
    const tn_sizes_step *step = (const void *)s->model->steps;
    return (void *)(s->bundle->weights + s->model->buffers[step->operations.buffer].offset);
}

/* Opens the file again, after its records were changed through the session. */
static tenon_status reopen(session *s, tenon_error *error)
{
    tenon_instance_destroy(s->instance);
    tenon_bundle_close(s->bundle);
    s->instance = NULL;
    ((tn_bundle_header *)s->file.data)->checksum =
        tn_checksum(s->file.data + TN_CHECKED_FROM, s->file.size - TN_CHECKED_FROM);
    tenon_status status = tenon_bundle_open_memory(s->file.data, s->file.size, NULL, &s->bundle, error);
    if (status == TENON_OK) {
        assert_int_equal(tenon_instance_create(s->bundle, NULL, &s->instance, NULL), TENON_OK);
        s->model = tenon_bundle_model(s->bundle, 0);
    }
    return status;
}

static void assert_not_loaded(session *s, const char *words)
{
    tenon_error error;
    assert_int_equal(reopen(s, &error), TENON_BAD_BUNDLE);
    if (!strstr(error.message, words))
        fail_msg("\"%s\" lacks \"%s\"", error.message, words);
    end(s);
}

static void forged_operations_are_refused(void **state)
{
    (void)state;
    static const struct {
        tn_size_operation operation;
        const char *words;
    } cases[] = {
        {{TN_SIZE_END, 0, 0, 0, 0}, "unknown"},
        {{TN_SIZE_LOAD, 0, 0, 0, 3}, "outside its source"},
        {{TN_SIZE_LOAD, 0, 0, 0, -1}, "outside its source"},
        {{TN_SIZE_ADD, AREA_SLOT, 0, 0, 0}, "a later one"},
        {{TN_SIZE_DIV, 0, UINT32_MAX, 0, 0}, "a later one"},
        {{TN_SIZE_REQUIRE, 0, 0, 0, -1}, "a later one"},
        {{TN_SIZE_REQUIRE, 0, 0, 1000, 0}, "a name is missing"},
    };
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        session s = start(write_bundle(NULL, false), (tenon_instance_options){0});
        operations_of(&s)[AREA_SLOT] = cases[i].operation;
        assert_not_loaded(&s, cases[i].words);
    }
}

static void a_patch_touches_only_sizes(void **state)
{
    (void)state;
    static const uint16_t offsets[] = {0,
                                       offsetof(tn_image_step, formats),
                                       offsetof(tn_image_step, batch) + 1,
                                       offsetof(tn_image_step, band),
                                       offsetof(tn_image_step, x.first.buffer),
                                       offsetof(tn_image_step, y.first.buffer),
                                       offsetof(tn_image_step, weights.offset),
                                       offsetof(tn_image_step, epilogue[0].operand.stride),
                                       UINT16_MAX - 3};
    for (size_t i = 0; i < TN_COUNT(offsets); i++) {
        for (int role = TN_FIELD_FIXED; role <= TN_FIELD_STRIDE; role++) {
            session s = start(write_bundle(NULL, false), (tenon_instance_options){0});
            *(tn_patch *)tn_patches_of(first_open_step(&s)) = (tn_patch){offsets[i], (uint16_t)role, 0};
            assert_not_loaded(&s, "not a size");
        }
    }
}

/* The first step takes its height from the width's slot. It stays inside the input's buffer, but not the caller's. */
static void a_step_cannot_read_past_the_callers_input(void **state)
{
    (void)state;
    session s = start(write_bundle(NULL, false), (tenon_instance_options){0});
    tn_patch *patches = (tn_patch *)tn_patches_of(first_open_step(&s));
    for (size_t i = 0; i < first_open_step(&s)->patch_count; i++)
        patches[i].slot = patches[i].slot == 1 || patches[i].slot == IMAGE_SLOT ? 2 : patches[i].slot;
    assert_int_equal(reopen(&s, NULL), TENON_OK);
    assert_int_equal(run(&s, (const int64_t[]){1, 9, 9, CHANNELS}, NULL, NULL), TENON_OK);
    for (int i = 0; i < 2; i++) {
        tenon_error error;
        assert_int_equal(run(&s, (const int64_t[]){1, 8, 9, CHANNELS}, NULL, &error), TENON_BAD_DATA);
        assert_non_null(strstr(error.message, "it cannot run at these sizes: an operand reaches outside its buffer"));
    }
    assert_matches_fixed(&s, (const int64_t[]){1, 7, 7, CHANNELS});
    end(&s);
}

static void sizes_beyond_the_bounds_fail_the_run(void **state)
{
    (void)state;
    static const struct {
        int64_t pixels;
        const char *words;
    } cases[] = {{-1, "negative"}, {INT64_C(1) << 32 | 1, "32 bits"}, {1 << 20, "reaches outside"}};
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        session s = start(write_bundle(NULL, false), (tenon_instance_options){0});
        operations_of(&s)[PIXELS_SLOT] = (tn_size_operation){TN_SIZE_NUMBER, .number = cases[i].pixels};
        assert_int_equal(reopen(&s, NULL), TENON_OK);
        for (int again = 0; again < 2; again++) {
            tenon_error error;
            assert_int_equal(run(&s, (const int64_t[]){1, 3, 3, CHANNELS}, NULL, &error), TENON_BAD_DATA);
            assert_non_null(strstr(error.message, cases[i].words));
        }
        end(&s);
    }
}

static void operations_saturate_and_round_down(void **state)
{
    (void)state;
    static const int64_t cases[][4] = {
        {TN_SIZE_ADD, INT64_MAX, 1, INT64_MAX},
        {TN_SIZE_ADD, INT64_MIN, -1, INT64_MIN},
        {TN_SIZE_ADD, INT64_MIN, INT64_MAX, -1},
        {TN_SIZE_MUL, INT64_MIN, -1, INT64_MAX},
        {TN_SIZE_MUL, INT64_MIN, 0, 0},
        {TN_SIZE_MUL, -3037000500, 3037000500, INT64_MIN},
        {TN_SIZE_MUL, 3037000499, -3037000499, -9223372030926249001},
        {TN_SIZE_DIV, -7, 2, -4},
        {TN_SIZE_DIV, 7, -2, -4},
        {TN_SIZE_DIV, -7, -2, 3},
        {TN_SIZE_DIV, -6, 2, -3},
        {TN_SIZE_DIV, 7, 0, 0},
        {TN_SIZE_DIV, INT64_MIN, -1, INT64_MAX},
        {TN_SIZE_MIN, -2, 1, -2},
        {TN_SIZE_MAX, -2, 1, 1},
    };
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        tn_size_operation operation = {(uint32_t)cases[i][0], 0, 1, 0, 0};
        int64_t slots[] = {cases[i][1], cases[i][2], 0};
        uint8_t *buffers[] = {NULL, (uint8_t *)&operation, (uint8_t *)slots};
        const tn_sizes_step step = {.first = 2, .count = 1, .operations = {1, 0}, .slots = {2, 0}};
        assert_null(tn_sizes_class.run(&step, &(tn_task){.buffers = buffers}));
        assert_int_equal(slots[2], cases[i][3]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_gives_the_bits_of_a_fixed_program),
        cmocka_unit_test(wrong_sizes_are_named_with_their_bounds),
        cmocka_unit_test(the_limit_on_work_counts_the_real_size),
        cmocka_unit_test(a_bundle_is_written_again_as_it_was),
        cmocka_unit_test(forged_operations_are_refused),
        cmocka_unit_test(a_patch_touches_only_sizes),
        cmocka_unit_test(a_step_cannot_read_past_the_callers_input),
        cmocka_unit_test(sizes_beyond_the_bounds_fail_the_run),
        cmocka_unit_test(operations_saturate_and_round_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
