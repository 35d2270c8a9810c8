#include "compiler/data/encode.h"
#include "compiler/report/vision/mask.h"
#include "compiler/report/vision/palette.h"
#include "tenon/data.h"
#include "tests/unit/support/test.h"

#include <stdlib.h>
#include <string.h>

#define PORT(...)                                                                                                      \
    ((tenon_port){.dtype = TENON_FLOAT32, .rank = TN_COUNT(((int64_t[]){__VA_ARGS__})), .dims = {__VA_ARGS__}})

static void shapes_tell_segmenters_from_other_models(void **state)
{
    (void)state;
    const struct {
        tenon_port image, output;
        int64_t channels; /* 0 if it is no segmenter */
    } cases[] = {
        {PORT(1, 3, 64, 96), PORT(1, 21, 64, 96), 21},   {PORT(1, 3, 64, 96), PORT(1, 64, 96, 21), 21},
        {PORT(1, 513, 513, 3), PORT(1, 65, 65, 19), 19}, {PORT(1, 3, 512, 512), PORT(1, 150, 128, 128), 150},
        {PORT(1, 64, 96, 3), PORT(1, 64, 96), 1},        {PORT(1, 3, 64, 96), PORT(64, 96), 1},
        {PORT(1, 64, 96, 1), PORT(1, 64, 96, 1), 1},     {PORT(3, 64, 96), PORT(5, 64, 96), 5},
        {PORT(1, 3, 64, 96), PORT(1, 64, 16, 24), 0},    {PORT(1, 3, 224, 224), PORT(1, 21, 7, 7), 0},
        {PORT(1, 3, 64, 96), PORT(1, 3, 128, 192), 0},   {PORT(1, 3, 64, 96), PORT(1, 1000), 0},
        {PORT(1, 3, 64, 96), PORT(2, 21, 64, 96), 0},    {PORT(1, 100), PORT(1, 2, 10, 10), 0},
    };
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        tn_segmenter s;
        bool is_one = tn_start_segmenter(&s, &cases[i].output, &cases[i].image) && !s.shaped_like_features;
        assert_int_equal(is_one ? s.channels : 0, cases[i].channels);
    }
}

static void values_give_the_classes_and_tell_pictures_from_masks(void **state)
{
    (void)state;
    const struct {
        int64_t channels;
        float values[12];
        const char *classes; /* NULL if they are no mask */
    } cases[] = {
        {1, {0.01F, 0.99F, 0.9F, 0.4F}, "\0\1\1\0"},
        {1, {-4, 0.25F, 7, -0.5F}, "\0\1\1\0"},
        {1, {0, 7, 7, 20}, "\0\7\7\24"},
        {1, {0.5F, 3.5F, 12, 40}, NULL},
        {1, {0.3F, 0.5F, 0.6F, 0.9F}, NULL},
        {2, {1, -2, 0, 3, 0, 2, 0, -3}, "\0\1\0\0"},
        {2, {0, 2, 0, 3, 1, 0, 5, 0}, NULL},
        {3, {1, 0, 0, 0.2F, 0, 1, 0, 0.3F, 0, 0, 1, 0.5F}, "\0\1\2\2"},
        {3, {6, -4, -4, 0, -4, 6, -4, 0, -4, -4, 6, 1}, "\0\1\2\2"},
        {3, {1, 0, 0, 0.2F, 1, 1, 0, 0.3F, 1, 0, 1, 0.5F}, NULL},
        {3, {2.6F, -2, 0, 0, -2, 1, 0, 0, -1, 0, 1, 1}, NULL},
    };
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        tenon_port output = PORT(1, cases[i].channels, 2, 2);
        tn_segmenter s;
        tn_mask mask = {.classes = (uint8_t[4]){0}};
        assert_true(tn_start_segmenter(&s, &output, &PORT(1, 3, 2, 2)));
        tn_make_mask(&s, (int64_t[]){1, 3, 2, 2}, output.dims, cases[i].values, &mask);
        assert_int_equal(tn_values_suit_masks(&s), cases[i].classes != NULL);
        if (cases[i].classes)
            assert_memory_equal(mask.classes, cases[i].classes, 4);
    }
}

static void a_frames_pixel_finds_its_cell(void **state)
{
    (void)state;
    tn_mask mask = {(uint8_t[]){1, 2, 3, 4, 5, 6}, .width = 3, .height = 2, .across = 0.5, .down = 0.5};
    tenon_placement cropped = {.x = {10, 0, 20}, .y = {0, 10, 0}}, turned = {.x = {0, 10, 0}, .y = {-10, 0, 60}};
    assert_int_equal(tn_class_at(&mask, &cropped, 19, 0), TN_NO_CLASS);
    assert_int_equal(tn_class_at(&mask, &cropped, 20, 19), 1);
    assert_int_equal(tn_class_at(&mask, &cropped, 79, 20), 6);
    assert_int_equal(tn_class_at(&mask, &cropped, 80, 20), TN_NO_CLASS);
    assert_int_equal(tn_class_at(&mask, &turned, 0, 0), 3);
    assert_int_equal(tn_class_at(&mask, &turned, 39, 59), 4);
}

static void classes_have_distinct_colours(void **state)
{
    (void)state;
    for (size_t a = 0; a < TN_NO_CLASS; a++)
        for (size_t b = 0; b < a; b++) {
            int distance = 0;
            for (int c = 0; c < 3; c++)
                distance += abs(tn_class_color(a).rgb[c] - tn_class_color(b).rgb[c]);
            assert_true(distance > (a < 21 ? 40 : 0));
        }
}

static void encoded_images_decode_again(void **state)
{
    (void)state;
    static uint8_t pixels[120][200][3];
    for (size_t y = 0; y < 120; y++)
        for (size_t x = 0; x < 200; x++)
            memcpy(pixels[y][x], (uint8_t[]){(uint8_t)x, (uint8_t)(2 * y), (uint8_t)(x + y / 4)}, 3);
    tenon_image image = {.pixels = **pixels, .width = 190, .height = 120, .stride = sizeof *pixels};
    for (int lossy = 0; lossy < 2; lossy++) {
        tn_buffer file = {0};
        assert_int_equal(lossy ? tn_encode_jpeg(&image, 100, &file, NULL) : tn_encode_png(&image, &file, NULL), 0);
        tenon_decoded_image *decoded;
        assert_int_equal(tenon_image_decode_within(file.data, file.size, NULL, &decoded, NULL), TENON_OK);
        assert_int_equal(decoded->image.width * decoded->image.height, 190 * 120);
        for (size_t i = 0; i < (size_t)190 * 120 * 3; i++)
            assert_true(abs(decoded->image.pixels[i] - pixels[i / 570][i / 3 % 190][i % 3]) <= 5 * lossy);
        tenon_image_free(decoded);
        tn_buffer_free(&file);
    }
    tn_buffer file = {0};
    tenon_image wide = {.pixels = **pixels, .width = 70000, .height = 1};
    assert_int_equal(tn_encode_jpeg(&wide, 90, &file, NULL), TENON_UNSUPPORTED);
    tn_buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_tell_segmenters_from_other_models),
        cmocka_unit_test(values_give_the_classes_and_tell_pictures_from_masks),
        cmocka_unit_test(a_frames_pixel_finds_its_cell),
        cmocka_unit_test(classes_have_distinct_colours),
        cmocka_unit_test(encoded_images_decode_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
