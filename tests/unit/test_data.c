/* What tenon/data.h promises a calling program. tests/python compares the formats with NumPy and Pillow. */
#include "compiler/base/file.h"
#include "compiler/data/samples.h"
#include "tenon/compiler.h"
#include "tenon/data.h"
#include "tests/unit/support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct workspace {
    char folder[32], path[48];
} workspace;

static const int16_t six[] = {1, -2, 3, -4, 5, -6};

static int make_workspace(void **state)
{
    workspace *work = *state = test_malloc(sizeof(workspace));
    *work = (workspace){.folder = "/tmp/tenon-data-XXXXXX"};
    assert_non_null(mkdtemp(work->folder));
    (void)snprintf(work->path, sizeof work->path, "%s/a.npy", work->folder);
    return 0;
}

/* Fails if a temporary file was left behind. */
static int remove_workspace(void **state)
{
    workspace *work = *state;
    unlink(work->path);
    int result = rmdir(work->folder);
    test_free(work);
    return result;
}

static tenon_npy_writer *write_rows(const char *path, size_t rows)
{
    tenon_npy_writer *writer = NULL;
    assert_int_equal(tenon_npy_create(path, TENON_INT16, 2, (int64_t[]){3, 2}, &writer, NULL), TENON_OK);
    for (size_t row = 0; row < rows; row++)
        assert_int_equal(tenon_npy_append(writer, six + 2 * row, 2 * sizeof *six, NULL), TENON_OK);
    return writer;
}

static void only_a_complete_array_replaces_a_file(void **state)
{
    const char *path = ((workspace *)*state)->path;
    tenon_npy_writer *writer = write_rows(path, 3);
    assert_int_equal(tenon_npy_append(writer, six, 2, NULL), TENON_BAD_ARGUMENT);
    assert_int_not_equal(access(path, F_OK), 0);
    assert_int_equal(tenon_npy_commit(writer, NULL), TENON_OK);
    assert_int_equal(tenon_npy_commit(write_rows(path, 2), NULL), TENON_BAD_ARGUMENT);
    tenon_npy_discard(write_rows(path, 1));
    assert_int_equal(tenon_npy_create(path, TENON_INT16, 1, (int64_t[]){-1}, &writer, NULL), TENON_BAD_ARGUMENT);

    tenon_array *array = NULL;
    assert_int_equal(tenon_npy_read_within(path, NULL, &array, NULL), TENON_OK);
    assert_true(array->dtype == TENON_INT16 && array->rank == 2 && array->dims[0] == 3 && array->dims[1] == 2);
    assert_int_equal(array->bytes, sizeof six);
    assert_memory_equal(array->data, six, sizeof six);
    tenon_array_free(array);
}

static void an_output_is_reserved_until_it_is_replaced(void **state)
{
    const workspace *work = *state;
    char alias[sizeof work->path];
    (void)snprintf(alias, sizeof alias, "%s/alias", work->folder);
    assert_int_equal(tenon_npy_commit(write_rows(work->path, 3), NULL), TENON_OK);
    assert_int_equal(link(work->path, alias), 0);
    tenon_options *options = NULL;
    assert_int_equal(tenon_options_create(&options, NULL), TENON_OK);
    assert_int_equal(tenon_options_reserve_output(options, work->path, NULL), TENON_OK);

    tenon_array *array = NULL;
    assert_int_equal(tenon_npy_read_within(alias, tenon_options_limits(options), &array, NULL), TENON_IO_ERROR);
    assert_int_equal(tenon_npy_commit(write_rows(work->path, 3), NULL), TENON_OK);
    assert_int_equal(tenon_npy_read_within(alias, tenon_options_limits(options), &array, NULL), TENON_OK);
    tenon_array_free(array);
    tenon_options_destroy(options);
    unlink(alias);
}

static void a_stack_is_read_in_any_order(void **state)
{
    const char *path = ((workspace *)*state)->path;
    assert_int_equal(tenon_npy_commit(write_rows(path, 3), NULL), TENON_OK);
    tenon_port port = {.name = "x", .dtype = TENON_INT16, .rank = 1, .dims = {2}, .bytes = 4};
    tenon_samples *samples = NULL;
    assert_int_equal(tenon_samples_open_within(path, &port, NULL, &samples, NULL), TENON_OK);
    assert_int_equal(tenon_samples_count(samples), 3);
    assert_true(tn_samples_are_many(samples));
    int16_t row[2];
    for (size_t index = 3; index-- > 0;) {
        assert_int_equal(tenon_samples_read(samples, index, row, NULL), TENON_OK);
        assert_memory_equal(row, six + 2 * index, sizeof row);
    }
    assert_non_null(strstr(tenon_samples_name(samples, 2), "/a.npy[2]"));
    assert_null(tenon_samples_name(samples, 3));
    assert_int_equal(tenon_samples_read(samples, 3, row, NULL), TENON_BAD_ARGUMENT);
    tenon_samples_close(samples);
}

static void an_image_is_known_by_its_content(void **state)
{
    const char *path = ((workspace *)*state)->path;
    /* One pixel, after the 12-byte header of OS/2. */
    static const uint8_t bitmap[] = {'B', 'M', [10] = 26, [14] = 12, [18] = 1, 0, 1, 0, 1, 0, 24, 0, 30, 20, 10};
    assert_int_equal(tn_write_file(path, bitmap, sizeof bitmap, NULL), TENON_OK);
    tenon_decoded_image *decoded = NULL;
    assert_int_equal(tenon_image_read_within(path, NULL, &decoded, NULL), TENON_OK);
    assert_true(decoded->image.width == 1 && decoded->image.height == 1 && decoded->orientation == 1);
    assert_memory_equal(decoded->image.pixels, ((uint8_t[]){10, 20, 30}), 3);
    tenon_image_free(decoded);
    for (size_t size = 0; size < sizeof bitmap; size++) {
        assert_int_equal(tenon_image_decode_within(bitmap, size, NULL, &decoded, NULL), TENON_BAD_DATA);
        assert_null(decoded);
    }
    tenon_array *array = NULL;
    tenon_error error;
    assert_int_equal(tenon_npy_read_within(path, NULL, &array, &error), TENON_BAD_DATA);
    assert_non_null(strstr(error.message, "a.npy': this is not a .npy file"));
}

/* Sample i is the first i + 1 of the six numbers. */
static tenon_status give_longer_rows(void *user, size_t index, tenon_source *sample, tenon_error *error)
{
    (void)error;
    tenon_array *array = user;
    *array = (tenon_array){TENON_INT16, 1, {(int64_t)index + 1}, (index + 1) * sizeof *six, (void *)six};
    sample->array = index < 6 ? array : NULL;
    return TENON_OK;
}

static void each_sample_of_a_stream_keeps_its_shape(void **state)
{
    (void)state;
    tenon_options *options;
    tenon_array array;
    tenon_source stream = {.struct_size = sizeof stream, .read_sample = give_longer_rows, .user = &array};
    assert_int_equal(tenon_options_create(&options, NULL), TENON_OK);
    assert_int_equal(tenon_options_add_source(options, "rows", &stream, NULL), TENON_OK);
    tenon_port port = {"x", TENON_INT16, 1, {6}, sizeof six, .bounded_axes = 1, .least_dims = {1}, .size_names = {"n"}};
    tenon_samples *samples;
    assert_int_equal(tenon_samples_open_within("rows", &port, tenon_options_limits(options), &samples, NULL), TENON_OK);
    for (size_t index = 6; index-- > 0;) {
        int16_t row[6];
        int64_t length;
        assert_int_equal(tenon_samples_read(samples, index, row, NULL), TENON_OK);
        assert_int_equal(tenon_samples_shape(samples, &length), (index + 1) * sizeof *six);
        assert_int_equal(length, index + 1);
        assert_memory_equal(row, six, (index + 1) * sizeof *six);
    }
    tenon_samples_close(samples);
    port.least_dims[0] = 2;
    tenon_error error;
    assert_int_equal(tenon_samples_open_within("rows", &port, tenon_options_limits(options), &samples, &error),
                     TENON_BAD_DATA);
    assert_non_null(strstr(error.message, "'n', along axis 0, is 1, but must be from 2 to 6"));
    tenon_options_destroy(options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_a_complete_array_replaces_a_file, make_workspace, remove_workspace),
        cmocka_unit_test_setup_teardown(an_output_is_reserved_until_it_is_replaced, make_workspace, remove_workspace),
        cmocka_unit_test_setup_teardown(a_stack_is_read_in_any_order, make_workspace, remove_workspace),
        cmocka_unit_test(each_sample_of_a_stream_keeps_its_shape),
        cmocka_unit_test_setup_teardown(an_image_is_known_by_its_content, make_workspace, remove_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
