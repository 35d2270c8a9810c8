/* A stateful Keras layer, from its files to tenon_reset_state. */
#include "compiler/base/file.h"
#include "tenon/compiler.h"
#include "tenon/runtime.h"

#include <hdf5.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static const char architecture[] =
    "{'class_name': 'Sequential', 'keras_version': '2.15.0', 'config': {'layers': [{'class_name': 'SimpleRNN', "
    "'config': {'name': 'sum', 'batch_input_shape': [1, 1, 1], 'units': 1, 'activation': 'linear', "
    "'use_bias': false, 'stateful': true}}]}}";

static void write_architecture(const char *path)
{
    char text[sizeof architecture];

    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)(architecture[i] == '\'' ? '"' : architecture[i]);
    assert_int_equal(tn_write_file(path, text, strlen(text), NULL), TENON_OK);
}

/* Each output is the input plus half of the output before. */
static void write_weights(const char *path)
{
    static const char *const names[] = {"layers/simple_rnn/cell/vars/0", "layers/simple_rnn/cell/vars/1"};
    static const float weights[] = {1, 0.5F};
    hid_t file = H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT), links = H5Pcreate(H5P_LINK_CREATE);
    hid_t space = H5Screate_simple(2, (const hsize_t[]){1, 1}, NULL);

    H5Pset_create_intermediate_group(links, 1);
    for (int i = 0; i < 2; i++) {
        hid_t dataset = H5Dcreate2(file, names[i], H5T_NATIVE_FLOAT, space, links, H5P_DEFAULT, H5P_DEFAULT);
        assert_true(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, &weights[i]) >= 0);
        H5Dclose(dataset);
    }
    H5Sclose(space);
    H5Pclose(links);
    assert_true(H5Fclose(file) >= 0);
}

static tenon_bytes *compile_model(void)
{
    char folder[] = "/tmp/tenon-test-XXXXXX", json[64], weights[64];
    tenon_bytes *bytes = NULL;

    assert_non_null(mkdtemp(folder));
    snprintf(json, sizeof json, "%s/model.json", folder);
    snprintf(weights, sizeof weights, "%s/model.weights.h5", folder);
    write_architecture(json);
    write_weights(weights);
    tenon_status status = tenon_compile(json, NULL, &bytes, NULL);
    assert_int_equal(unlink(json) | unlink(weights) | rmdir(folder), 0);
    assert_int_equal(status, TENON_OK);
    return bytes;
}

static float run(tenon_instance *instance, const tenon_model *model, float x)
{
    float y = 0;

    assert_int_equal(tenon_run(instance, model, (const void *[]){&x}, (void *[]){&y}, NULL), TENON_OK);
    return y;
}

static void state_lasts_until_it_is_reset(void **state)
{
    (void)state;
    tenon_bytes *bytes = compile_model();
    tenon_bundle *bundle = NULL;
    tenon_instance *instance = NULL;

    assert_int_equal(tenon_bundle_open_memory(tenon_bytes_data(bytes), tenon_bytes_size(bytes), NULL, &bundle, NULL),
                     TENON_OK);
    assert_int_equal(tenon_instance_create(bundle, NULL, &instance, NULL), TENON_OK);
    const tenon_model *model = tenon_bundle_model(bundle, 0);
    for (int round = 0; round < 2; round++) {
        assert_float_equal(run(instance, model, 4), 4, 0);
        assert_float_equal(run(instance, model, 4), 6, 0);
        assert_float_equal(run(instance, model, 4), 7, 0);
        tenon_reset_state(instance, model);
    }
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
    tenon_bytes_free(bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(state_lasts_until_it_is_reset)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
