/* Writing and opening bundles of several models that are compressed, encrypted or both. */
#include "compiler/backend/plan/plan.h"
#include "compiler/backend/program/unbundle.h"
#include "compiler/export/bundle/bundle.h"
#include "compiler/graph/compose.h"
#include "runtime/format/checksum.h"
#include "tests/unit/support/operands.h"

#include <stdlib.h>

#define KEY "0123456789abcdef0123456789abcdef"
#define NAME "a name that encryption hides"

static const tn_bundle_settings kinds[] = {
    {.compress = true, .has_load_address = true},
    {.encrypt = true, .key = KEY, .key_bytes = 32},
    {.compress = true, .encrypt = true, .key = KEY, .key_bytes = 32, .has_load_address = true, .load_address = 4096},
};

/* Two models, each y = x + the same `count` weights, which are random or, for seed 0, nearly all zero. */
static tn_buffer write_pair(int seed, int count, bool dedicated, const tn_bundle_settings *settings)
{
    compiled_test t[2];
    tn_program programs[2];
    float *weights = calloc((size_t)count, sizeof *weights);
    assert_non_null(weights);
    test_random random = {(uint64_t)seed};
    for (int i = 0; i < (seed ? count : 1); i++)
        weights[i] = (float)random_int(&random, 1, 1 << 20) / 4096;
    for (int i = 0; i < 2; i++) {
        begin_compiled_test(&t[i], seed);
        t[i].graph.name = NAME;
        tn_type type = {TENON_FLOAT32, TN_SHAPE(count)};
        tn_value *x = tn_add_input(t[i].b, "x", type);
        tn_add_output(t[i].b, "y", tn_add(t[i].b, x, tn_constant(t[i].b, type.dtype, type.shape, weights)));
        lower_test_graph(&t[i]);
        if (dedicated)
            assert_int_equal(tn_dedicate_outputs(&t[i].program, NULL), TENON_OK);
        programs[i] = t[i].program;
        programs[i].id = (uint32_t)i;
    }
    tn_buffer bytes = {0};
    assert_int_equal(tn_write_bundle(programs, 2, settings, &bytes, NULL), TENON_OK);
    end_compiled_test(&t[0]);
    end_compiled_test(&t[1]);
    free(weights);
    return bytes;
}

static tenon_open_options options_for(const tn_bundle_settings *settings)
{
    return (tenon_open_options){
        .struct_size = sizeof(tenon_open_options), .key = settings->key, .key_bytes = settings->key_bytes};
}

static tenon_status try_open(tn_buffer bytes, tenon_open_options options)
{
    tenon_bundle *bundle;
    tenon_status status = tenon_bundle_open_memory(bytes.data, bytes.size, &options, &bundle, NULL);
    assert_true((status == TENON_OK) == (bundle != NULL));
    tenon_bundle_close(bundle);
    return status;
}

static void forge_checksum(tn_buffer bytes)
{
    ((tn_bundle_header *)bytes.data)->checksum =
        tn_checksum(bytes.data + TN_CHECKED_FROM, bytes.size - TN_CHECKED_FROM);
}

static bool holds(const void *data, size_t size, const char *text)
{
    for (size_t at = 0; at + strlen(text) <= size; at++)
        if (memcmp((const char *)data + at, text, strlen(text)) == 0)
            return true;
    return false;
}

static void expect_same_models(tn_buffer packed, const tn_bundle_settings *settings, tn_buffer plain)
{
    tenon_bundle *bundle;
    tenon_open_options options = options_for(settings);
    assert_int_equal(tenon_bundle_open_memory(packed.data, packed.size, &options, &bundle, NULL), TENON_OK);
    assert_int_equal(tenon_bundle_describe(bundle)->has_load_address, settings->has_load_address);
    assert_int_equal(tenon_bundle_describe(bundle)->load_address, settings->load_address);
    tn_program programs[2];
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(tn_unbundle_model(tenon_bundle_model(bundle, i), &programs[i], NULL), TENON_OK);
    tn_buffer again = {0};
    assert_int_equal(tn_write_bundle(programs, 2, NULL, &again, NULL), TENON_OK);
    assert_int_equal(again.size, plain.size);
    assert_true(memcmp(again.data, plain.data, plain.size) == 0);
    tn_buffer_free(&again);
    tn_program_free(&programs[0]);
    tn_program_free(&programs[1]);
    tenon_bundle_close(bundle);
}

static void packing_loses_nothing(void **state)
{
    (void)state;
    const int counts[] = {200000, 1, 3, 511, 513, 65535, 65536, 65537, 150001};
    for (int seed = 0; seed < (int)TN_COUNT(counts); seed++) {
        tn_buffer plain = write_pair(seed, counts[seed], seed % 2, NULL);
        assert_true(plain.size < counts[seed] * sizeof(float) + 2048); /* the weights are there once */
        for (size_t k = 0; k < TN_COUNT(kinds); k++) {
            tn_buffer packed = write_pair(seed, counts[seed], seed % 2, &kinds[k]);
            assert_true(!kinds[k].compress || packed.size < plain.size * 9 / 10);
            assert_true(!kinds[k].encrypt || !holds(packed.data, packed.size, NAME));
            assert_false(holds(packed.data, packed.size, KEY));
            expect_same_models(packed, &kinds[k], plain);
            tn_buffer_free(&packed);
        }
        tn_buffer_free(&plain);
    }
}

static void any_change_is_refused(void **state)
{
    (void)state;
    for (size_t k = 0; k < TN_COUNT(kinds); k++) {
        tn_buffer bytes = write_pair(1, 40, true, &kinds[k]);
        tenon_open_options options = options_for(&kinds[k]);
        for (size_t at = 0; at < bytes.size; at++) {
            assert_int_equal(try_open((tn_buffer){.data = bytes.data, .size = at}, options), TENON_BAD_BUNDLE);
            for (int bit = 0; bit < 8; bit++) {
                ((uint8_t *)bytes.data)[at] ^= 1U << bit;
                assert_int_not_equal(try_open(bytes, options), TENON_OK);
                /* Anyone can mend the checksum. Without encryption, the result need only be safe to open. */
                if (at >= TN_CHECKED_FROM && (size_t)bit == at % 8) {
                    forge_checksum(bytes);
                    tenon_status status = try_open(bytes, options);
                    assert_true(status != TENON_NO_MEMORY && (status != TENON_OK || !kinds[k].encrypt));
                }
                assert_true(tenon_bundle_handle_bytes(bytes.data, bytes.size) < 1 << 20);
                ((uint8_t *)bytes.data)[at] ^= 1U << bit;
                forge_checksum(bytes);
            }
        }
        assert_int_equal(try_open(bytes, options), TENON_OK);
        tn_buffer_free(&bytes);
    }
}

static void only_the_right_key_opens(void **state)
{
    (void)state;
    for (size_t key_bytes = 31; key_bytes <= 32; key_bytes++) {
        tn_bundle_settings settings = {.encrypt = true, .key = KEY, .key_bytes = key_bytes};
        tn_buffer bytes = write_pair(1, 4, false, &settings);
        tn_envelope *envelope = &((tn_packed_header *)bytes.data)->envelope;
        assert_int_equal(envelope->key_method, key_bytes < 32 ? TN_KEY_STRETCHED : TN_KEY_HASHED);
        tenon_open_options options = options_for(&settings), wrong = options;
        wrong.key = "1123456789abcdef0123456789abcdef";
        assert_int_equal(try_open(bytes, options), TENON_OK);
        assert_int_equal(try_open(bytes, wrong), TENON_BAD_KEY);
        assert_int_equal(try_open(bytes, options_for(&kinds[0])), TENON_BAD_KEY);
        envelope->stretch_bytes = TN_MAX_STRETCH_BYTES + 1;
        forge_checksum(bytes);
        assert_int_equal(try_open(bytes, options), TENON_BAD_BUNDLE);
        tn_buffer_free(&bytes);
    }
}

static void encryption_cannot_be_left_out(void **state)
{
    (void)state;
    tn_buffer bytes = {0};
    assert_int_equal(tn_write_bundle(&(tn_program){0}, 1, &(tn_bundle_settings){.encrypt = true}, &bytes, NULL),
                     TENON_BAD_KEY);
    assert_int_equal(bytes.size, 0);
    bytes = write_pair(1, 4, false, NULL);
    assert_int_equal(try_open(bytes, options_for(&kinds[1])), TENON_BAD_KEY);
    tn_buffer_free(&bytes);
}

static void salts_and_nonces_are_fresh(void **state)
{
    (void)state;
    tn_buffer a = write_pair(1, 4, false, &kinds[1]), b = write_pair(1, 4, false, &kinds[1]);
    const tn_envelope *first = &((tn_packed_header *)a.data)->envelope,
                      *second = &((tn_packed_header *)b.data)->envelope;
    assert_memory_not_equal(first->salt, second->salt, sizeof first->salt);
    assert_memory_not_equal(first->nonce, second->nonce, sizeof first->nonce);
    tn_buffer_free(&a);
    tn_buffer_free(&b);
}

static void the_callers_memory_serves_and_is_wiped(void **state)
{
    (void)state;
    for (size_t k = 0; k < TN_COUNT(kinds); k++) {
        tn_buffer bytes = write_pair(1, 3000, false, &kinds[k]);
        tenon_open_options options = options_for(&kinds[k]);
        size_t needed = tenon_bundle_handle_bytes(bytes.data, bytes.size);
        uint8_t *memory = malloc(needed + 1);
        assert_non_null(memory);
        options.memory = memory + 1;
        options.memory_bytes = needed - 1;
        assert_int_equal(try_open(bytes, options), TENON_BAD_ARGUMENT);
        options.memory_bytes = needed;
        tenon_bundle *bundle;
        assert_int_equal(tenon_bundle_open_memory(bytes.data, bytes.size, &options, &bundle, NULL), TENON_OK);
        tn_buffer_free(&bytes);
        assert_string_equal(tenon_model_describe(tenon_bundle_model(bundle, 1))->name, NAME);
        assert_true(holds(options.memory, needed, NAME));
        tenon_bundle_close(bundle);
        assert_true(!kinds[k].encrypt || !holds(options.memory, needed, NAME));
        free(memory);
    }
}

static void only_dedicated_outputs_outlast_another_model(void **state)
{
    (void)state;
    enum {
        COUNT = 5000
    };
    static float zeros[COUNT], others[COUNT], result[COUNT];
    memset(others, 0x47, sizeof others);
    for (int dedicated = 0; dedicated < 2; dedicated++) {
        tn_buffer bytes = write_pair(1, COUNT, dedicated, NULL);
        tenon_bundle *bundle;
        tenon_instance *instance;
        assert_int_equal(tenon_bundle_open_memory(bytes.data, bytes.size, NULL, &bundle, NULL), TENON_OK);
        assert_int_equal(tenon_instance_create(bundle, NULL, &instance, NULL), TENON_OK);
        const tenon_model *first = tenon_bundle_model(bundle, 0), *second = tenon_bundle_model(bundle, 1);
        assert_int_equal(tenon_model_describe(first)->dedicated_outputs, dedicated);
        /* One arena, and when dedicated, the second model's output besides. */
        assert_true(tenon_instance_bytes(bundle, NULL) <
                    tenon_model_describe(first)->arena_bytes + dedicated * sizeof result + sizeof result / 2);
        assert_int_equal(tenon_run(instance, first, (const void *[]){zeros}, (void *[]){result}, NULL), TENON_OK);
        assert_int_equal(tenon_run(instance, second, (const void *[]){others}, NULL, NULL), TENON_OK);
        assert_int_equal(memcmp(tenon_output_data(instance, first, 0), (void *)result, sizeof result) == 0, dedicated);
        tenon_instance_destroy(instance);
        tenon_bundle_close(bundle);
        tn_buffer_free(&bytes);
    }
}

static void what_a_model_record_adds_or_inflates_is_refused(void **state)
{
    (void)state;
    tn_buffer bytes = write_pair(1, 4, false, NULL);
    tn_model_record *model = (void *)(bytes.data + sizeof(tn_bundle_header)), changed[] = {*model, *model};
    changed[0].flags = TN_MODEL_OPEN_SIZES << 1;
    changed[1].shared_bytes = 1U << 29;
    for (size_t i = 0; i < TN_COUNT(changed); i++) {
        *model = changed[i];
        forge_checksum(bytes);
        assert_int_equal(try_open(bytes, options_for(&kinds[0])), TENON_BAD_BUNDLE);
    }
    tn_buffer_free(&bytes);
}

static void models_cannot_share_their_tables(void **state)
{
    (void)state;
    tn_buffer bytes = write_pair(1, 4, false, NULL);
    const tn_model_record model = *(const tn_model_record *)(bytes.data + sizeof(tn_bundle_header));
    const tn_span copies = {tn_round_up(bytes.size, 8), 100};
    tn_buffer_extend(&bytes, copies.offset - bytes.size);
    for (size_t i = 0; i < copies.count; i++)
        tn_buffer_append(&bytes, &model, sizeof model);
    tn_bundle_header *header = (void *)bytes.data;
    header->file_bytes = bytes.size;
    for (header->models = (tn_span){copies.offset, 1}; header->models.count <= copies.count;
         header->models.count *= 100) {
        forge_checksum(bytes);
        assert_int_equal(try_open(bytes, options_for(&kinds[0])),
                         header->models.count > 1 ? TENON_BAD_BUNDLE : TENON_OK);
    }
    tn_buffer_free(&bytes);
}

static void the_unpacked_size_can_be_limited(void **state)
{
    (void)state;
    tn_buffer plain = write_pair(1, 1000, false, NULL),
              packed = write_pair(1, 1000, false, &(tn_bundle_settings){.compress = true});
    tenon_open_options options = {.struct_size = sizeof options, .max_plain_bytes = plain.size};
    assert_int_equal(try_open(packed, options), TENON_OK);
    options.max_plain_bytes--;
    assert_int_equal(try_open(packed, options), TENON_OVER_LIMIT);
    tn_buffer_free(&plain);
    tn_buffer_free(&packed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packing_loses_nothing),
        cmocka_unit_test(any_change_is_refused),
        cmocka_unit_test(only_the_right_key_opens),
        cmocka_unit_test(encryption_cannot_be_left_out),
        cmocka_unit_test(salts_and_nonces_are_fresh),
        cmocka_unit_test(the_callers_memory_serves_and_is_wiped),
        cmocka_unit_test(only_dedicated_outputs_outlast_another_model),
        cmocka_unit_test(what_a_model_record_adds_or_inflates_is_refused),
        cmocka_unit_test(models_cannot_share_their_tables),
        cmocka_unit_test(the_unpacked_size_can_be_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
