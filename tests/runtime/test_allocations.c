/* Counts every request to the heap, the C library's own included, by standing in front of glibc's allocator. */
#include "tests/runtime/stored.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_size_t allocations;
static stored_file file, cases[END_ID];

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *old, size_t size) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

TENON_API void *malloc(size_t size)
{
    allocations++;
    return real_malloc(size);
}

TENON_API void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return real_calloc(nmemb, size);
}

TENON_API void *realloc(void *ptr, size_t size)
{
    allocations++;
    return real_realloc(ptr, size);
}

TENON_API void *aligned_alloc(size_t alignment, size_t size)
{
    allocations++;
    return real_memalign(alignment, size);
}

TENON_API int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = aligned_alloc(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

static void run_every_model(const tenon_bundle *bundle, tenon_instance *instance)
{
    for (size_t i = 0; i < tenon_bundle_model_count(bundle); i++) {
        const tenon_model *model = tenon_bundle_model(bundle, i);
        assert_true(gives_stored_outputs(instance, model, &cases[tenon_model_describe(model)->id]));
    }
}

static void nothing_is_allocated_after_loading(void **state)
{
    (void)state;
    tenon_bundle *bundle;
    assert_int_equal(tenon_bundle_open_file("tests/bundles/plain.tenon", NULL, &bundle, NULL), TENON_OK);
    for (size_t i = 0; tenon_available_isa(i / 2); i++) {
        size_t at_start = allocations;
        tenon_instance *instance;
        tenon_instance_options options = {
            .struct_size = sizeof options, .threads = i % 2 ? 3 : 1, .isa = tenon_available_isa(i / 2)};
        assert_int_equal(tenon_instance_create(bundle, &options, &instance, NULL), TENON_OK);
        size_t after_loading = allocations;
        assert_true(after_loading > at_start);
        run_every_model(bundle, instance);
        assert_int_equal(allocations, after_loading);
        tenon_instance_destroy(instance);
    }
    tenon_bundle_close(bundle);
}

typedef struct runner {
    const tenon_bundle *bundle;
    tenon_instance *instance;
    uintptr_t top; /* of the stack when it starts */
    bool right;
} runner;

static void *run_int8_model(void *argument)
{
    runner *r = argument;
    r->top = (uintptr_t)__builtin_frame_address(0);
    r->right = gives_stored_outputs(r->instance, tenon_bundle_find_model(r->bundle, INT8_ID), &cases[INT8_ID]);
    return NULL;
}

static void the_kernels_working_data_is_not_on_the_stack(void **state)
{
    (void)state;
    static _Alignas(64) uint8_t stack[256 << 10];
    tenon_bundle *bundle;
    assert_int_equal(tenon_bundle_open_file("tests/bundles/plain.tenon", NULL, &bundle, NULL), TENON_OK);
    runner r = {.bundle = bundle};
    assert_int_equal(tenon_instance_create(bundle, NULL, &r.instance, NULL), TENON_OK);
    memset(stack, 0xA5, sizeof stack);
    pthread_attr_t attributes;
    pthread_t thread;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstack(&attributes, stack, sizeof stack), 0);
    assert_int_equal(pthread_create(&thread, &attributes, run_int8_model, &r), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(r.right);
    const uint8_t *deepest = stack;
    while (*deepest == 0xA5)
        deepest++;
    assert_in_range(r.top - (uintptr_t)deepest, 1, 16 << 10);
    pthread_attr_destroy(&attributes);
    tenon_instance_destroy(r.instance);
    tenon_bundle_close(bundle);
}

static void with_the_callers_memory_the_heap_is_never_used(void **state)
{
    (void)state;
    static uint8_t handle[1 << 20], arena[2 << 20];
    for (const stored_bundle *stored = stored_bundles; stored < stored_bundles + STORED_BUNDLE_COUNT; stored++) {
        if (!can_unpack(stored) || (stored->key && stored->key_bytes < 32))
            continue;
        read_stored(stored->name, &file);
        size_t at_start = allocations;
        tenon_bundle *bundle;
        tenon_instance *instance;
        tenon_open_options open = {sizeof open, handle, sizeof handle, stored->key, stored->key_bytes};
        tenon_instance_options options = {.struct_size = sizeof options, .memory = arena, .memory_bytes = sizeof arena};
        assert_int_equal(tenon_bundle_open_memory(file.data, file.size, &open, &bundle, NULL), TENON_OK);
        assert_int_equal(tenon_instance_create(bundle, &options, &instance, NULL), TENON_OK);
        run_every_model(bundle, instance);
        tenon_instance_destroy(instance);
        tenon_bundle_close(bundle);
        assert_int_equal(allocations, at_start);
    }
}

static int read_cases(void **state)
{
    (void)state;
    size_t at_start = allocations;
    for (uint32_t id = 1; id < END_ID; id++)
        read_case(id, &cases[id]);
    return allocations == at_start; /* fopen allocates, so a count that misses it is blind */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_allocated_after_loading),
        cmocka_unit_test(the_kernels_working_data_is_not_on_the_stack),
        cmocka_unit_test(with_the_callers_memory_the_heap_is_never_used),
    };
    return cmocka_run_group_tests(tests, read_cases, NULL);
}
