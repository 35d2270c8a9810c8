/* A host may bring its own malloc. Then glibc's first malloc_trim sets its heap up, and a second that overlaps it
 * crashes. This program stands in for malloc_trim, and holds the first call until another thread has arrived or
 * blocked. */
#include "compiler/pipeline/compilation.h"
#include "tests/unit/support/graph_checks.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int calls;
static atomic_long rival_id;
static pthread_t rival;
static tenon_status rival_status;
static bool overlapped;

static tenon_status compile_one(void)
{
    tn_compilation model = tn_start_compilation(NULL, NULL);
    model.next = TN_FUSE_INTEGERS;
    tenon_error error;
    tn_builder b = {.graph = &model.graph, .error = &error};
    tn_shape heavy = TN_SHAPE(1 << 21); /* only weights of some size are worth a trim */
    tn_value *weights = tn_filled(&b, TENON_FLOAT32, heavy, 3);
    tn_add_output(&b, "y", tn_binary(&b, TN_FN_ADD, input_of(&b, TENON_FLOAT32, heavy), weights));
    tenon_status status = tn_compile_through(&model, TN_PACK, &error);
    tn_end_compilation(&model);
    return status;
}

static void *compile_as_rival(void *unused)
{
    rival_id = syscall(SYS_gettid);
    rival_status = compile_one();
    return unused;
}

static bool is_blocked(long thread)
{
    char path[64], line[256] = "";
    (void)snprintf(path, sizeof path, "/proc/self/task/%ld/stat", thread);
    FILE *file = fopen(path, "re");
    bool blocked = file && fgets(line, sizeof line, file) && strstr(line, ") S ");
    if (file)
        (void)fclose(file);
    return blocked;
}

int held_trim(size_t pad) __asm__("malloc_trim");

int held_trim(size_t pad)
{
    (void)pad;
    if (atomic_fetch_add(&calls, 1))
        return 0;
    assert_int_equal(pthread_create(&rival, NULL, compile_as_rival, NULL), 0);
    while (calls == 1 && !is_blocked(rival_id))
        sched_yield();
    overlapped = calls > 1;
    return 0;
}

static void test_the_first_trim_runs_alone(void **state)
{
    (void)state;
#ifndef __GLIBC__
    skip();
#endif
    assert_int_equal(compile_one(), TENON_OK);
    assert_true(calls > 0);
    assert_int_equal(pthread_join(rival, NULL), 0);
    assert_int_equal(rival_status, TENON_OK);
    assert_false(overlapped);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_the_first_trim_runs_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
