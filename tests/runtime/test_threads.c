/* Threads share one open bundle, each with an instance of its own. .ci/run also runs this under ThreadSanitizer. */
#include "tests/runtime/stored.h"

#include <pthread.h>

enum {
    CALLERS = 4,
    ROUNDS = 3
};

static stored_file cases[END_ID];

typedef struct caller {
    pthread_t thread;
    const tenon_bundle *bundle;
    uint32_t threads;
    int right_results;
} caller;

static void *call(void *argument)
{
    caller *c = argument;
    tenon_instance *instance;
    tenon_instance_options options = {.struct_size = sizeof options, .threads = c->threads};
    if (tenon_instance_create(c->bundle, &options, &instance, NULL) != TENON_OK)
        return NULL;
    for (int round = 0; round < ROUNDS; round++)
        for (uint32_t id = 1; id <= STATEFUL_ID; id++)
            c->right_results += gives_stored_outputs(instance, tenon_bundle_find_model(c->bundle, id), &cases[id]);
    tenon_instance_destroy(instance);
    return NULL;
}

static void four_callers_share_a_bundle(void **state)
{
    (void)state;
    for (uint32_t id = 1; id <= STATEFUL_ID; id++)
        read_case(id, &cases[id]);
    tenon_bundle *bundle;
    assert_int_equal(tenon_bundle_open_file("tests/bundles/plain.tenon", NULL, &bundle, NULL), TENON_OK);
    caller callers[CALLERS];
    for (uint32_t i = 0; i < CALLERS; i++) {
        callers[i] = (caller){.bundle = bundle, .threads = 1 + i % 2}; /* half have workers too */
        assert_int_equal(pthread_create(&callers[i].thread, NULL, call, &callers[i]), 0);
    }
    for (size_t i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_join(callers[i].thread, NULL), 0);
    for (size_t i = 0; i < CALLERS; i++)
        assert_int_equal(callers[i].right_results, ROUNDS * STATEFUL_ID);
    tenon_bundle_close(bundle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(four_callers_share_a_bundle)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
