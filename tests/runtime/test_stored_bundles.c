/* Bundles that the first release wrote, which every later one must open and run. */
#include "tests/runtime/stored.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static stored_file file, its_case;

static tenon_status open_stored(const stored_bundle *stored, tenon_bundle **bundle, tenon_error *error)
{
    read_stored(stored->name, &file);
    tenon_open_options options = {.struct_size = sizeof options, .key = stored->key, .key_bytes = stored->key_bytes};
    return tenon_bundle_open_memory(file.data, file.size, &options, bundle, error);
}

static void run_every_model(const tenon_bundle *bundle, const char *isa)
{
    tenon_instance *instance;
    tenon_instance_options options = {.struct_size = sizeof options, .isa = isa};
    assert_int_equal(tenon_instance_create(bundle, &options, &instance, NULL), TENON_OK);
    for (size_t i = 0; i < tenon_bundle_model_count(bundle); i++) {
        const tenon_model *model = tenon_bundle_model(bundle, i);
        read_case(tenon_model_describe(model)->id, &its_case);
        if (!gives_stored_outputs(instance, model, &its_case))
            fail_msg("model %u differs on %s", (unsigned)tenon_model_describe(model)->id, tenon_instance_isa(instance));
    }
    tenon_instance_destroy(instance);
}

static void each_runs_or_names_the_library_that_it_lacks(void **state)
{
    (void)state;
    for (const stored_bundle *stored = stored_bundles; stored < stored_bundles + STORED_BUNDLE_COUNT; stored++) {
        tenon_bundle *bundle;
        tenon_error error;
        assert_int_equal(open_stored(stored, &bundle, &error), can_unpack(stored) ? TENON_OK : TENON_UNSUPPORTED);
        if (!bundle) {
            assert_non_null(strstr(error.message, stored->key && !WITH_SODIUM ? "WITH_SODIUM" : "WITH_ZSTD"));
            continue;
        }
        assert_int_equal(tenon_bundle_model_count(bundle), stored->model_count);
        for (size_t i = 0; tenon_available_isa(i); i++)
            run_every_model(bundle, tenon_available_isa(i));
        tenon_bundle_close(bundle);
    }
}

/* As from flash, with the new records in the handle and nothing beyond it. */
static void each_runs_from_read_only_memory_in_the_handle_that_it_asks_for(void **state)
{
    (void)state;
    for (const stored_bundle *stored = stored_bundles; stored < stored_bundles + STORED_BUNDLE_COUNT; stored++) {
        if (!can_unpack(stored))
            continue;
        read_stored(stored->name, &file);
        void *flash = mmap(NULL, file.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_true(flash != MAP_FAILED);
        assert_int_equal(mprotect(memcpy(flash, file.data, file.size), file.size, PROT_READ), 0);
        size_t bytes = tenon_bundle_handle_bytes(flash, file.size);
        uint8_t *memory = malloc(bytes + 1);
        assert_non_null(memory);
        memory[bytes] = 0xA5;
        const tenon_open_options options = {sizeof options, memory, bytes, stored->key, stored->key_bytes, 0};
        tenon_bundle *bundle;
        assert_int_equal(tenon_bundle_open_memory(flash, file.size, &options, &bundle, NULL), TENON_OK);
        run_every_model(bundle, NULL);
        for (size_t i = 0; i < stored->model_count; i++) {
            const tenon_model_info *info = tenon_model_describe(tenon_bundle_model(bundle, i));
            assert_int_equal(info->reproducible, info->id == INT8_ID || info->id == NARROW_ID);
        }
        tenon_bundle_close(bundle);
        assert_int_equal(memory[bytes], 0xA5);
        if (stored == stored_bundles) /* its weights, which are most of it, stay in place */
            assert_true(bytes < file.size / 8);
        free(memory);
        assert_int_equal(munmap(flash, file.size), 0);
    }
}

/* Or a caller who traps them would get a signal. This bundle has a Winograd step, which prepares from its weights. */
static void making_an_instance_raises_no_float_exception(void **state)
{
    (void)state;
    tenon_bundle *bundle;
    tenon_instance *instance;
    assert_int_equal(open_stored(stored_bundles, &bundle, NULL), TENON_OK);
    assert_int_equal(feclearexcept(FE_ALL_EXCEPT), 0);
    assert_int_equal(tenon_instance_create(bundle, NULL, &instance, NULL), TENON_OK);
#ifdef __x86_64__ /* where the flags are restored with the mode */
    assert_int_equal(fetestexcept(FE_ALL_EXCEPT), 0);
#endif
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
}

static void each_describes_itself_without_key_or_library(void **state)
{
    (void)state;
    for (const stored_bundle *stored = stored_bundles; stored < stored_bundles + STORED_BUNDLE_COUNT; stored++) {
        read_stored(stored->name, &file);
        tenon_bundle_info info = {.struct_size = sizeof info};
        assert_int_equal(tenon_bundle_peek(file.data, file.size, &info, NULL), TENON_OK);
        assert_int_equal(info.format_version, 1);
        assert_int_equal(info.compressed, stored->compressed);
        assert_int_equal(info.encrypted, stored->key != NULL);
        assert_int_equal(info.model_count, stored->model_count);
        assert_int_equal(info.has_load_address, stored == &stored_bundles[1]);
        assert_int_equal(info.load_address, info.has_load_address ? 0x60000000 : 0);

        /* A caller that was built with a shorter struct. */
        info = (tenon_bundle_info){.struct_size = offsetof(tenon_bundle_info, model_count), .model_count = 99};
        assert_int_equal(tenon_bundle_peek(file.data, file.size, &info, NULL), TENON_OK);
        assert_int_equal(info.file_bytes, file.size);
        assert_int_equal(info.model_count, 99);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_runs_or_names_the_library_that_it_lacks),
        cmocka_unit_test(each_runs_from_read_only_memory_in_the_handle_that_it_asks_for),
        cmocka_unit_test(making_an_instance_raises_no_float_exception),
        cmocka_unit_test(each_describes_itself_without_key_or_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
