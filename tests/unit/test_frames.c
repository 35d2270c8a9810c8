/* Cameras' formats, on every instruction set. tests/python compares their colours with OpenCV's. */
#include "tests/unit/support/images.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/test.h"

#include <string.h>
#include <sys/mman.h>

enum {
    MAX_SIDE = 90,
    MAX_INPUT_BYTES = MAX_SIDE * MAX_SIDE * 3 * 8,
    FENCED_BYTES = 1 << 16
};

/* Each of three planes can end where the memory does, so that reading past it is fatal. */
typedef struct fixture {
    uint8_t *fences[3];
    test_random random;
} fixture;

static int set_up(void **state)
{
    static fixture f = {.random = {1}};
    for (size_t i = 0; i < 3; i++) {
        uint8_t *pages = mmap(NULL, 2 * FENCED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_true(pages != MAP_FAILED);
        f.fences[i] = pages + FENCED_BYTES;
        assert_int_equal(mprotect(f.fences[i], FENCED_BYTES, PROT_NONE), 0);
        for (size_t at = 0; at < FENCED_BYTES; at++)
            pages[at] = (uint8_t)random_bits(&f.random);
    }
    *state = &f;
    return 0;
}

static uint32_t pick(fixture *f, uint32_t least, uint32_t most)
{
    return (uint32_t)random_int(&f->random, (int)least, (int)most);
}

/* Small sides are as likely as large ones, so that scales vary widely. */
static uint32_t any_side(fixture *f)
{
    return pick(f, 1, pick(f, 0, 1) ? MAX_SIDE : 8);
}

static size_t plane_count(tenon_pixel_format format)
{
    if (format == TENON_PIXELS_I420)
        return 3;
    return format == TENON_PIXELS_NV12 || format == TENON_PIXELS_NV21 ? 2 : 1;
}

static const size_t pixel_bytes[] = {3, 3, 4, 4, 1, 1, 1, 1, 2};

/* The planes either lie apart with any strides, or follow each other as a plain tenon_image says. */
static tenon_planes any_planes(fixture *f, tenon_pixel_format format, uint32_t width, uint32_t height, bool apart)
{
    tenon_planes p = {.struct_size = sizeof p, .format = format};
    size_t padding = (size_t)2 * pick(f, 0, 3);
    const uint8_t *next = NULL;
    for (size_t i = plane_count(format); i-- > 0;) {
        size_t rows = i ? height / 2 : height, divisor = i && format == TENON_PIXELS_I420 ? 2 : 1;
        size_t row = width * pixel_bytes[format] / divisor;
        p.strides[i] = row + (apart ? pick(f, 0, 9) : padding / divisor);
        p.starts[i] = next && !apart ? next - rows * p.strides[i] : f->fences[i] - (rows - 1) * p.strides[i] - row;
        next = p.starts[i];
    }
    return p;
}

static uint8_t to_level(int32_t sum)
{
    sum = (sum + (1 << 19)) >> 20;
    if (sum < 0)
        return 0;
    return sum > 255 ? 255 : (uint8_t)sum;
}

static void read_pixel(const tenon_planes *p, size_t x, size_t y, uint8_t *rgb)
{
    static const uint8_t orders[][3] = {{0, 1, 2}, {2, 1, 0}, {0, 1, 2}, {2, 1, 0}, {0, 0, 0}};
    const uint8_t *pixel = p->starts[0] + y * p->strides[0] + x * pixel_bytes[p->format];
    if (p->format <= TENON_PIXELS_GREY) {
        for (size_t c = 0; c < 3; c++)
            rgb[c] = pixel[orders[p->format][c]];
        return;
    }
    int u, v;
    if (p->format == TENON_PIXELS_YUYV) {
        u = (pixel - x % 2 * 2)[1];
        v = (pixel - x % 2 * 2)[3];
    } else if (p->format == TENON_PIXELS_I420) {
        u = p->starts[1][y / 2 * p->strides[1] + x / 2];
        v = p->starts[2][y / 2 * p->strides[2] + x / 2];
    } else {
        const uint8_t *pair = p->starts[1] + y / 2 * p->strides[1] + x / 2 * 2;
        u = pair[p->format == TENON_PIXELS_NV21];
        v = pair[p->format == TENON_PIXELS_NV12];
    }
    int32_t luma = (*pixel > 16 ? *pixel - 16 : 0) * 1220542;
    rgb[0] = to_level(luma + 1673527 * (v - 128));
    rgb[1] = to_level(luma - 409993 * (u - 128) - 852492 * (v - 128));
    rgb[2] = to_level(luma + 2116026 * (u - 128));
}

static tenon_preprocess any_steps(fixture *f, uint32_t width, uint32_t height)
{
    tenon_preprocess steps = plain_steps(pick(f, 0, 2));
    steps.fit = pick(f, 0, 3);
    steps.filter = pick(f, 0, 1);
    steps.quarter_turns = pick(f, 0, 3);
    steps.channels_first = pick(f, 0, 1);
    steps.shorter_side = pick(f, 0, 1) * any_side(f);
    for (size_t c = 0; c < 3; c++)
        steps.pad_color[c] = (uint8_t)pick(f, 0, 255);
    if (pick(f, 0, 1)) {
        steps.crop_width = pick(f, 1, width);
        steps.crop_height = pick(f, 1, height);
        steps.crop_x = pick(f, 0, width - steps.crop_width);
        steps.crop_y = pick(f, 0, height - steps.crop_height);
    }
    return steps;
}

static void every_format_equals_its_pixels_as_dense_rgb(void **state)
{
    fixture *f = *state;
    static uint8_t rgb[(MAX_SIDE + 1) * (MAX_SIDE + 1) * 3], got[MAX_INPUT_BYTES], want[MAX_INPUT_BYTES];
    for (int trial = 0; trial < 2000; trial++) {
        tenon_pixel_format format = pick(f, 0, TENON_PIXELS_YUYV);
        uint32_t width = any_side(f), height = any_side(f);
        width += format > TENON_PIXELS_GREY && width % 2;
        height += plane_count(format) > 1 && height % 2;
        bool apart = pick(f, 0, 1);
        tenon_planes planes = any_planes(f, format, width, height, apart);
        tenon_image frame = apart ? tenon_image_of_planes(&planes, width, height)
                                  : (tenon_image){planes.starts[0], width, height, planes.strides[0], format};
        tenon_preprocess steps = any_steps(f, width, height), uncropped = steps;
        tenon_image dense = {rgb, steps.crop_width ? steps.crop_width : width,
                             steps.crop_width ? steps.crop_height : height, 0, TENON_PIXELS_RGB};
        for (size_t i = 0; i < (size_t)dense.width * dense.height; i++)
            read_pixel(&planes, steps.crop_x + i % dense.width, steps.crop_y + i / dense.width, rgb + 3 * i);
        tenon_port port = byte_port(&steps, any_side(f), any_side(f));
        apply_steps(&frame, &port, got);
        uncropped.crop_width = 0;
        port.preprocess = &uncropped;
        apply_steps(&dense, &port, want);
        assert_memory_equal(got, want, port.bytes);
    }
}

/* Some of these are computed and some are looked up, and no bit may tell which. */
static void each_element_follows_from_its_level(void **state)
{
    fixture *f = *state;
    static uint8_t levels[MAX_INPUT_BYTES];
    static int8_t bytes[MAX_INPUT_BYTES];
    static float floats[MAX_INPUT_BYTES];
    const tenon_image image = {f->fences[0] - FENCED_BYTES, 37, 29, 0, TENON_PIXELS_RGB};
    for (int trial = 0; trial < 300; trial++) {
        tenon_preprocess steps = any_steps(f, image.width, image.height);
        tenon_port port = byte_port(&steps, any_side(f), any_side(f));
        size_t count = port.bytes, channels = steps.color == TENON_COLOR_GREY ? 1 : 3;
        apply_steps(&image, &port, levels);
        int means[] = {128, trial % 2 ? 128 : 127, 128};
        for (size_t c = 0; c < 3; c++)
            steps.mean[c] = (float)means[c];
        port.dtype = TENON_INT8;
        apply_steps(&image, &port, bytes);
        for (size_t c = 0; c < 3; c++) {
            steps.mean[c] = (float)pick(f, 0, 25500) / (trial % 3 ? 100.0f : 1e-3f);
            steps.std[c] = (float)pick(f, 1, 25500) / (trial % 5 ? 100.0f : -7.0f);
        }
        port.dtype = TENON_FLOAT32;
        port.bytes *= sizeof(float);
        apply_steps(&image, &port, floats);
        for (size_t i = 0; i < count; i++) {
            size_t c = steps.channels_first ? i / (count / channels) : i % channels;
            assert_true(bytes[i] == (levels[i] - means[c] > 127 ? 127 : levels[i] - means[c]));
            assert_true(floats[i] == (float)((levels[i] - (double)steps.mean[c]) / steps.std[c]));
        }
    }
}

static void a_thin_image_needs_little_scratch_for_a_centre_crop(void **state)
{
    (void)state;
    static uint8_t line[TENON_MAX_IMAGE_SIDE], got[224 * 224];
    memset(line + sizeof line / 2 - 2, 200, 4);
    tenon_preprocess steps = plain_steps(TENON_COLOR_GREY);
    steps.fit = TENON_FIT_CROP_CENTER;
    tenon_port port = byte_port(&steps, 224, 224);
    for (uint32_t trial = 0; trial < 4; trial++) {
        steps.filter = trial / 2;
        tenon_image image = {line, trial % 2 ? 1 : sizeof line, trial % 2 ? sizeof line : 1, 0, TENON_PIXELS_GREY};
        assert_in_range(tenon_image_scratch_bytes(&image, &port), 1, 20000);
        apply_steps(&image, &port, got);
        for (size_t i = 0; i < sizeof got; i++)
            assert_int_equal(got[i], 200);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_equals_its_pixels_as_dense_rgb),
        cmocka_unit_test(each_element_follows_from_its_level),
        cmocka_unit_test(a_thin_image_needs_little_scratch_for_a_centre_crop),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
