/* The image pipeline's geometry, formats and quantisation. tests/python compares its resizing with Pillow's. */
#include "tests/unit/support/images.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SIDE = 40,
    MAX_BYTES = MAX_SIDE * (MAX_SIDE * 4 + 8)
};

static void turns_are_clockwise_and_padding_turns_too(void **state)
{
    (void)state;
    static const uint8_t expected[4][9] = {{1, 2, 3, 4, 5, 6, 0, 0, 0},
                                           {0, 4, 1, 0, 5, 2, 0, 6, 3},
                                           {0, 0, 0, 6, 5, 4, 3, 2, 1},
                                           {3, 6, 0, 2, 5, 0, 1, 4, 0}};
    tenon_image image = {expected[0], 3, 2, 0, TENON_PIXELS_GREY};
    tenon_preprocess steps = plain_steps(TENON_COLOR_GREY);
    steps.fit = TENON_FIT_PAD_END;
    uint8_t got[9];
    for (steps.quarter_turns = 0; steps.quarter_turns < 4; steps.quarter_turns++) {
        tenon_port port = byte_port(&steps, 3, 3);
        apply_steps(&image, &port, got);
        assert_memory_equal(got, expected[steps.quarter_turns], 9);
    }
    steps.quarter_turns = 1;
    tenon_port tall = byte_port(&steps, 2, 3);
    apply_steps(&image, &tall, got);
    assert_memory_equal(got, ((uint8_t[]){4, 1, 5, 2, 6, 3}), 6);
}

static void sides_round_half_up_and_the_odd_pixel_goes_last(void **state)
{
    (void)state;
    static const struct {
        uint32_t width, height, left, top, kept_width, kept_height; /* in a 10x10 input */
    } cases[] = {{20, 5, 0, 3, 10, 3}, {5, 20, 3, 0, 3, 10}, {100, 1, 0, 4, 10, 1}, {2, 1, 0, 2, 10, 5}};
    uint8_t white[100], got[100];
    memset(white, 255, sizeof white);
    tenon_preprocess steps = plain_steps(TENON_COLOR_GREY);
    steps.fit = TENON_FIT_PAD_CENTER;
    tenon_port port = byte_port(&steps, 10, 10);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        apply_steps(&(tenon_image){white, cases[i].width, cases[i].height, 0, TENON_PIXELS_GREY}, &port, got);
        for (uint32_t at = 0; at < 100; at++) {
            bool inside =
                at % 10 - cases[i].left < cases[i].kept_width && at / 10 - cases[i].top < cases[i].kept_height;
            assert_int_equal(got[at], inside ? 255 : 0);
        }
    }
}

/* Fills a camera's buffer and a crop at random, and copies the crop out as dense RGB. */
static tenon_image random_frame(test_random *random, uint8_t *pixels, tenon_preprocess *steps, uint8_t *cropped)
{
    static const char *const orders[] = {"RGB", "BGR", "RGBA", "BGRA", "L"};
    tenon_image frame = {pixels, random_int(random, 1, MAX_SIDE), random_int(random, 1, MAX_SIDE), 0,
                         random_int(random, 0, 4)};
    const char *order = orders[frame.format];
    frame.stride = frame.width * strlen(order) + random_int(random, 0, 8);
    for (size_t i = 0; i < MAX_BYTES; i++)
        pixels[i] = (uint8_t)random_bits(random);
    steps->crop_width = random_int(random, 1, (int)frame.width);
    steps->crop_height = random_int(random, 1, (int)frame.height);
    steps->crop_x = random_int(random, 0, (int)(frame.width - steps->crop_width));
    steps->crop_y = random_int(random, 0, (int)(frame.height - steps->crop_height));
    for (size_t i = 0; i < steps->crop_width * steps->crop_height * 3; i++) {
        size_t x = steps->crop_x + i / 3 % steps->crop_width, y = steps->crop_y + i / 3 / steps->crop_width;
        const char *channel = strchr(order, "RGB"[i % 3]);
        cropped[i] = pixels[y * frame.stride + x * strlen(order) + (channel ? channel - order : 0)];
    }
    return frame;
}

static void formats_strides_crops_and_layouts_agree_with_dense_rgb(void **state)
{
    (void)state;
    test_random random = {1};
    for (int trial = 0; trial < 2000; trial++) {
        uint8_t pixels[MAX_BYTES], cropped[MAX_BYTES], got[MAX_BYTES], want[MAX_BYTES];
        tenon_preprocess steps = plain_steps(random_int(&random, 0, 2));
        tenon_preprocess simple = plain_steps(steps.color == TENON_COLOR_GREY ? TENON_COLOR_GREY : TENON_COLOR_RGB);
        steps.fit = simple.fit = random_int(&random, 0, 3);
        steps.filter = simple.filter = random_int(&random, 0, 1);
        steps.quarter_turns = simple.quarter_turns = random_int(&random, 0, 3);
        steps.channels_first = random_int(&random, 0, 1);
        tenon_image frame = random_frame(&random, pixels, &steps, cropped);
        size_t width = random_int(&random, 1, MAX_SIDE), height = random_int(&random, 1, MAX_SIDE);
        tenon_port port = byte_port(&steps, width, height), simple_port = byte_port(&simple, width, height);
        apply_steps(&frame, &port, got);
        apply_steps(&(tenon_image){cropped, steps.crop_width, steps.crop_height, 0, TENON_PIXELS_RGB}, &simple_port,
                    want);

        size_t channels = simple_port.dims[2];
        for (size_t i = 0; i < port.bytes; i++) {
            size_t pixel = i / channels, c = steps.color == TENON_COLOR_BGR ? 2 - i % 3 : i % channels;
            assert_int_equal(got[steps.channels_first ? c * width * height + pixel : pixel * channels + c], want[i]);
        }
    }
}

static void quantisation_rounds_half_to_even_and_saturates(void **state)
{
    (void)state;
    tenon_image image = {(uint8_t[]){0, 94, 98, 100, 102, 106, 110, 255}, 8, 1, 0, TENON_PIXELS_GREY};
    tenon_preprocess steps = plain_steps(TENON_COLOR_GREY);
    steps.mean[0] = 100;
    steps.std[0] = 8;
    tenon_port port = byte_port(&steps, 8, 1);
    uint8_t got[8];
    port.scale = 0.5f;
    port.zero_point = 3;
    apply_steps(&image, &port, got);
    assert_memory_equal(got, ((uint8_t[]){0, 1, 3, 3, 3, 5, 5, 42}), 8);
    port.dtype = TENON_INT8;
    port.scale = 0.0625f;
    port.zero_point = -1;
    apply_steps(&image, &port, got);
    assert_memory_equal(got, ((int8_t[]){-128, -13, -5, -1, 3, 11, 19, 127}), 8);
}

static void assert_refused(tenon_image image, tenon_port port, tenon_status status, const char *cause)
{
    uint8_t input[16], scratch[64];
    tenon_error error;
    assert_int_equal(tenon_image_to_input(&image, &port, input, scratch, sizeof scratch, &error), status);
    assert_non_null(strstr(error.message, cause));
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    const uint8_t pixels[16] = {0};
    tenon_image image = {pixels, 4, 4, 0, TENON_PIXELS_GREY};
    tenon_preprocess steps = plain_steps(TENON_COLOR_GREY);
    tenon_port port = byte_port(&steps, 4, 4);
    assert_refused(image, port, TENON_BAD_ARGUMENT, "scratch");
    assert_refused((tenon_image){NULL, 4, 4, 0, TENON_PIXELS_GREY}, port, TENON_BAD_ARGUMENT, "NULL");
    assert_refused((tenon_image){pixels, 0, 4, 0, TENON_PIXELS_GREY}, port, TENON_BAD_DATA, "0x4");
    assert_refused((tenon_image){pixels, 4, 1, 11, TENON_PIXELS_RGB}, port, TENON_BAD_ARGUMENT, "stride");
    assert_refused((tenon_image){pixels, 4, 4, 0, 10}, port, TENON_BAD_ARGUMENT, "pixel format");
    assert_refused((tenon_image){pixels, 3, 1, 0, TENON_PIXELS_YUYV}, port, TENON_BAD_DATA, "YUYV needs an even width");
    assert_refused((tenon_image){pixels, 2, 3, 0, TENON_PIXELS_NV21}, port, TENON_BAD_DATA, "even width and height");
    assert_refused((tenon_image){pixels, 4, 2, 7, TENON_PIXELS_YUYV}, port, TENON_BAD_ARGUMENT,
                   "YUYV image, which has 8");
    assert_refused((tenon_image){pixels, 2, 2, 3, TENON_PIXELS_I420}, port, TENON_BAD_ARGUMENT, "must be even");
    assert_refused(tenon_image_of_planes(NULL, 4, 4), port, TENON_BAD_ARGUMENT, "needs a tenon_planes");
    tenon_planes planes = {sizeof planes, TENON_PIXELS_NV12, .strides = {4, 3}};
    assert_refused(tenon_image_of_planes(&planes, 4, 2), port, TENON_BAD_ARGUMENT, "stride of the chroma, 3 bytes");
    planes.strides[1] = 0;
    assert_refused(tenon_image_of_planes(&planes, 4, 2), port, TENON_BAD_ARGUMENT, "NULL");
    planes.matrix = 2;
    assert_refused(tenon_image_of_planes(&planes, 4, 2), port, TENON_BAD_ARGUMENT, "matrix");
    assert_refused(image, (tenon_port){0}, TENON_BAD_ARGUMENT, "has preprocessing");
    steps.crop_width = steps.crop_height = 2;
    steps.crop_x = UINT32_MAX;
    assert_refused(image, port, TENON_BAD_DATA, "not inside the 4x4 image");
    assert_int_equal(tenon_image_scratch_bytes(&image, &port), 0);
    steps = plain_steps(TENON_COLOR_RGB);
    assert_refused(image, port, TENON_BAD_ARGUMENT, "does not fit");
    steps = plain_steps(TENON_COLOR_GREY);
    steps.std[0] = 0;
    assert_refused(image, port, TENON_BAD_ARGUMENT, "invalid");
}

static void open_sides_are_in_range_and_keep_the_aspect_ratio_if_they_can(void **state)
{
    (void)state;
    static uint8_t pixels[MAX_BYTES], got[MAX_BYTES], want[MAX_BYTES];
    test_random random = {1};
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)random_int(&random, 0, 255);
    for (int trial = 0; trial < 500; trial++) {
        tenon_preprocess steps = plain_steps(TENON_COLOR_RGB);
        tenon_port port = byte_port(&steps, random_int(&random, 1, MAX_SIDE), random_int(&random, 1, MAX_SIDE));
        int64_t sides[2], dims[3];
        double least_scale = 0, most_scale = MAX_SIDE;
        for (int axis = 0; axis < 2; axis++) {
            sides[axis] = random_int(&random, 1, MAX_SIDE);
            port.least_dims[axis] = random_int(&random, 1, port.dims[axis]);
            least_scale = fmax(least_scale, (double)port.least_dims[axis] / (double)sides[axis]);
            most_scale = fmin(most_scale, (double)port.dims[axis] / (double)sides[axis]);
        }
        port.bounded_axes = 3;
        tenon_image image = {pixels, (uint32_t)sides[1], (uint32_t)sides[0], 0, TENON_PIXELS_RGB};
        assert_int_equal(tenon_image_shape(&image, &port, dims, NULL), TENON_OK);
        bool touches_a_bound = false;
        for (int axis = 0; axis < 2; axis++) {
            assert_in_range(dims[axis], port.least_dims[axis], port.dims[axis]);
            touches_a_bound |= dims[axis] == (least_scale > 1 ? port.least_dims : port.dims)[axis];
        }
        if (least_scale <= 1 && most_scale >= 1) {
            assert_memory_equal(dims, sides, sizeof sides);
        } else if (least_scale <= most_scale) { /* one side is rounded, by at most half a pixel */
            assert_true(touches_a_bound);
            assert_true(2 * llabs(dims[0] * sides[1] - dims[1] * sides[0]) <= sides[sides[1] > sides[0]]);
        }
        tenon_port fixed = byte_port(&steps, dims[1], dims[0]);
        apply_steps(&image, &port, got);
        apply_steps(&image, &fixed, want);
        assert_memory_equal(got, want, fixed.bytes);
    }
}

static void sides_with_one_name_are_equal(void **state)
{
    (void)state;
    tenon_preprocess steps = plain_steps(TENON_COLOR_GREY);
    tenon_port port = byte_port(&steps, 30, 30);
    port.bounded_axes = 3;
    port.size_names[0] = port.size_names[1] = "side";
    int64_t dims[3];
    assert_int_equal(tenon_image_shape(&(tenon_image){.width = 9, .height = 20}, &port, dims, NULL), TENON_OK);
    assert_memory_equal(dims, ((int64_t[]){20, 20, 1}), sizeof dims);
}

/* In a frame whose red is 6 x and whose green is 6 y, each pixel of the input shows where it came from. */
static void the_placement_leads_back_to_each_pixel(void **state)
{
    (void)state;
    static uint8_t ramps[MAX_SIDE][MAX_SIDE][3], got[MAX_BYTES];
    for (int i = 0; i < MAX_SIDE * MAX_SIDE; i++)
        memcpy(ramps[i / MAX_SIDE][i % MAX_SIDE], (uint8_t[]){i % MAX_SIDE * 6, i / MAX_SIDE * 6, 0}, 3);
    const tenon_image image = {ramps[0][0], MAX_SIDE, MAX_SIDE - 3, 0, TENON_PIXELS_RGB};
    test_random random = {1};
    size_t checked = 0;
    for (int trial = 0; trial < 500; trial++) {
        tenon_preprocess steps = plain_steps(TENON_COLOR_RGB);
        steps.fit = random_int(&random, 0, 3);
        steps.quarter_turns = random_int(&random, 0, 3);
        steps.filter = TENON_FILTER_OPENCV;
        steps.shorter_side = trial % 2 ? 0 : random_int(&random, 5, 60);
        steps.pad_color[2] = 255;
        steps.crop_x = random_int(&random, 0, 9);
        steps.crop_y = random_int(&random, 0, 9);
        steps.crop_width = random_int(&random, 9, 28);
        steps.crop_height = random_int(&random, 9, 28);
        tenon_port port = byte_port(&steps, random_int(&random, 5, MAX_SIDE), random_int(&random, 5, MAX_SIDE));
        port.bounded_axes = random_int(&random, 0, 3);
        int64_t dims[3];
        tenon_placement placement;
        assert_int_equal(tenon_image_shape(&image, &port, dims, NULL), TENON_OK);
        assert_int_equal(tenon_image_placement(&image, &port, &placement, NULL), TENON_OK);
        apply_steps(&image, &port, got);
        for (int64_t i = 0; i < dims[0] * dims[1]; i++) {
            int64_t column = i % dims[1], row = i / dims[1];
            float box[] = {(float)column + 0.5f, (float)row + 0.5f, (float)column + 0.5f, (float)row + 0.5f};
            tenon_box_to_frame(&placement, box, box);
            float x = box[0] - 0.5f - (float)steps.crop_x, y = box[1] - 0.5f - (float)steps.crop_y;
            if (x < 0 || y < 0 || x > (float)steps.crop_width - 1 || y > (float)steps.crop_height - 1)
                continue;
            assert_true(fabsf((box[0] - 0.5f) * 6 - got[3 * i]) < 1 && fabsf((box[1] - 0.5f) * 6 - got[3 * i + 1]) < 1);
            assert_int_equal(got[3 * i + 2], 0);
            checked++;
        }
    }
    assert_true(checked > 50000);
}

static void boxes_are_ordered_and_clipped(void **state)
{
    (void)state;
    const tenon_placement half_turn = {{-2, 0, 100}, {0, -2, 50}, 100, 50};
    float box[] = {-5, 10, 20, 30};
    tenon_box_to_frame(&half_turn, box, box);
    assert_memory_equal(box, ((float[]){60, 0, 100, 30}), sizeof box);
}

static void an_older_caller_has_none_of_the_newer_steps(void **state)
{
    (void)state;
    tenon_preprocess steps = plain_steps(TENON_COLOR_GREY);
    steps.fit = TENON_FIT_PAD_END;
    steps.pad_color[0] = 114;
    tenon_port port = byte_port(&steps, 2, 1);
    const tenon_image image = {(uint8_t[]){7}, 1, 1, 0, TENON_PIXELS_GREY};
    uint8_t got[2];
    apply_steps(&image, &port, got);
    assert_memory_equal(got, ((uint8_t[]){7, 114}), 2);
    steps.struct_size = offsetof(tenon_preprocess, from_model_file);
    steps.filter = 99;
    apply_steps(&image, &port, got);
    assert_memory_equal(got, ((uint8_t[]){7, 0}), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(turns_are_clockwise_and_padding_turns_too),
        cmocka_unit_test(sides_round_half_up_and_the_odd_pixel_goes_last),
        cmocka_unit_test(formats_strides_crops_and_layouts_agree_with_dense_rgb),
        cmocka_unit_test(quantisation_rounds_half_to_even_and_saturates),
        cmocka_unit_test(open_sides_are_in_range_and_keep_the_aspect_ratio_if_they_can),
        cmocka_unit_test(sides_with_one_name_are_equal),
        cmocka_unit_test(the_placement_leads_back_to_each_pixel),
        cmocka_unit_test(boxes_are_ordered_and_clipped),
        cmocka_unit_test(an_older_caller_has_none_of_the_newer_steps),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
