/* A host may bring its own malloc. Then glibc's first malloc_trim sets its heap up, and a second that overlaps it
 * crashes. This program stands in for malloc_trim, and draws the first call out to see whether another arrives. */
#include "compiler/driver/bytes.h"
#include "compiler/driver/model.h"
#include "tests/unit/support/graph_checks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum {
    THREADS = 4
};

static atomic_int calls;
static atomic_bool overlapped;

int slow_trim(size_t pad) __asm__("malloc_trim");

int slow_trim(size_t pad)
{
    (void)pad;
    if (atomic_fetch_add(&calls, 1) == 0) {
        nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
        overlapped = calls > 1;
    }
    return 0;
}

static void *compile_one(void *status)
{
    tn_graph graph = {0};
    tenon_error error;
    tn_builder b = {.graph = &graph, .error = &error};
    const tn_value *result = tn_unary(&b, TN_FN_TANH, input_of(&b, TENON_FLOAT32, TN_SHAPE(2)));
    tenon_bytes *bundle = NULL;
    *(tenon_status *)status = tn_bundle_copy(&graph, &result, 1, &bundle, &error);
    tenon_bytes_free(bundle);
    tn_graph_free(&graph);
    return NULL;
}

static void test_the_first_trim_runs_alone(void **state)
{
    (void)state;
#ifndef __GLIBC__
    skip();
#endif
    pthread_t threads[THREADS];
    tenon_status statuses[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compile_one, &statuses[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        assert_int_equal(statuses[i], TENON_OK);
    }
    assert_true(calls >= THREADS);
    assert_false(overlapped);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_the_first_trim_runs_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
