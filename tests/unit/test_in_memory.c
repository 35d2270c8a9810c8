/* A program quantises, describes and compares models without files, and gets structs. */
#include "tenon/report.h"
#include "tests/unit/support/test.h"

#include <string.h>

#define MODEL "examples/fashion/model.h5"

enum {
    SIDE = 28,
    SAMPLES = 24
};

typedef struct camera {
    uint8_t pixels[SIDE * SIDE];
    tenon_image frame;
    size_t calls;
    tenon_options *to_cancel;
} camera;

/* Every frame lies in the same buffer. */
static tenon_status capture(void *user, size_t index, tenon_source *sample, tenon_error *error)
{
    (void)error;
    camera *c = user;
    c->calls++;
    for (size_t i = 0; i < sizeof c->pixels; i++)
        c->pixels[i] = (uint8_t)((i % SIDE * 3 + i / SIDE * 5) * (index + 1));
    c->frame = (tenon_image){c->pixels, SIDE, SIDE, 0, TENON_PIXELS_GREY};
    sample->image = index < SAMPLES ? &c->frame : NULL;
    if (c->to_cancel)
        tenon_options_cancel(c->to_cancel);
    return TENON_OK;
}

static tenon_options *options_with(tenon_source frames)
{
    tenon_options *options;
    frames.struct_size = sizeof frames;
    assert_int_equal(tenon_options_create(&options, NULL), TENON_OK);
    assert_int_equal(tenon_options_add_source(options, "frames", &frames, NULL), TENON_OK);
    assert_int_equal(tenon_options_set(options, "calibration", "frames", NULL), TENON_OK);
    assert_int_equal(tenon_options_set(options, "preprocess", "yolo", NULL), TENON_OK);
    return options;
}

static void a_stream_is_read_once_and_gives_the_bytes_of_a_counted_set(void **state)
{
    (void)state;
    camera cameras[2] = {0};
    tenon_bytes *results[2];
    for (size_t i = 0; i < 2; i++) {
        tenon_options *options =
            options_with((tenon_source){.read_sample = capture, .user = &cameras[i], .sample_count = i * SAMPLES});
        assert_int_equal(tenon_quantize(MODEL, options, &results[i], NULL), TENON_OK);
        tenon_options_destroy(options);
    }
    assert_int_equal(cameras[0].calls, SAMPLES + 1);
    assert_int_equal(tenon_bytes_size(results[0]), tenon_bytes_size(results[1]));
    assert_memory_equal(tenon_bytes_data(results[0]), tenon_bytes_data(results[1]), tenon_bytes_size(results[0]));
    tenon_bytes_free(results[0]);
    tenon_bytes_free(results[1]);
}

static void the_structs_outlive_what_they_describe(void **state)
{
    (void)state;
    camera c = {0};
    tenon_options *options = options_with((tenon_source){.read_sample = capture, .user = &c});
    tenon_bytes *onnx;
    assert_int_equal(tenon_quantize(MODEL, options, &onnx, NULL), TENON_OK);
    tenon_source int8 = {.struct_size = sizeof int8, .bytes = tenon_bytes_data(onnx), .size = tenon_bytes_size(onnx)};
    assert_int_equal(tenon_options_add_source(options, "int8", &int8, NULL), TENON_OK);
    tenon_findings *findings;
    tenon_description *description;
    assert_int_equal(tenon_compare(MODEL, "int8", (const char *[]){"frames"}, 1, options, false, &findings, NULL),
                     TENON_OK);
    assert_int_equal(tenon_describe(MODEL, options, &description, NULL), TENON_OK);
    tenon_options_destroy(options);
    tenon_bytes_free(onnx);

    assert_int_equal(findings->samples, SAMPLES);
    assert_string_equal(findings->quantized.file, "int8");
    assert_string_equal(findings->outputs[0].name, "classes");
    assert_string_equal(findings->layers[findings->layer_count - 1].name, "classes");
    assert_true(findings->outputs[0].likeness.sqnr_db > 18);
    assert_string_equal(description->format, "keras");
    assert_string_equal(description->inputs[0].port->name, "image");
    assert_true(description->inputs[0].port->preprocess->std[0] == 255);
    assert_string_equal(description->layers[description->layer_count - 1].kind, "Dense");
    assert_int_equal(description->arena_bytes, findings->original.arena_bytes);
    assert_int_equal(description->flash_bytes, findings->original.bundle_bytes);
    tenon_findings_free(findings);
    tenon_description_free(description);
}

static void cancelling_stops_at_the_next_sample(void **state)
{
    (void)state;
    camera c = {0};
    c.to_cancel = options_with((tenon_source){.read_sample = capture, .user = &c, .sample_count = SAMPLES});
    tenon_bytes *bundle;
    assert_int_equal(tenon_compile(MODEL, c.to_cancel, &bundle, NULL), TENON_CANCELLED);
    assert_null(bundle);
    assert_int_equal(c.calls, 1);
    tenon_options_destroy(c.to_cancel);
}

static tenon_status unplugged(void *user, size_t index, tenon_source *sample, tenon_error *error)
{
    (void)user, (void)index, (void)sample;
    memcpy(error->message, "no camera", sizeof "no camera");
    return TENON_IO_ERROR;
}

static void a_bad_source_is_an_error(void **state)
{
    (void)state;
    float too_few[4] = {0};
    tenon_array array = {TENON_FLOAT32, 4, {1, SIDE, SIDE, 1}, sizeof too_few, too_few};
    const struct {
        tenon_source source;
        tenon_status status;
        const char *words;
    } cases[] = {{{.read_sample = unplugged}, TENON_IO_ERROR, "'frames[0]': no camera"},
                 {{.array = &array}, TENON_BAD_ARGUMENT, "do not agree"}};
    for (size_t i = 0; i < 2; i++) {
        tenon_options *options = options_with(cases[i].source);
        tenon_bytes *bundle;
        tenon_error error;
        assert_int_equal(tenon_compile(MODEL, options, &bundle, &error), cases[i].status);
        assert_non_null(strstr(error.message, cases[i].words));
        assert_int_equal(
            tenon_options_add_source(options, "empty", &(tenon_source){.struct_size = sizeof(tenon_source)}, NULL),
            TENON_BAD_ARGUMENT);
        tenon_options_destroy(options);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_is_read_once_and_gives_the_bytes_of_a_counted_set),
        cmocka_unit_test(the_structs_outlive_what_they_describe),
        cmocka_unit_test(cancelling_stops_at_the_next_sample),
        cmocka_unit_test(a_bad_source_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
