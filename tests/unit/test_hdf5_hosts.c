/* HDF5 is read in a child process, which must work whatever the calling program does with signals, streams and threads.
 * Built twice: to fork, as the command does, and with TN_HDF5_PROGRAM to start that program, as the library does. */
#define _GNU_SOURCE /* NOLINT: the C library's switch for memmem */

#include "compiler/base/file.h"
#include "compiler/import/keras/hdf5.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    THREADS = 4,
    READS_PER_THREAD = 3,
    HEAP_HEADER_BYTES = 16,
    HANG_SECONDS = 120
};

static tn_buffer model;

static tenon_status read_tables(const char *data, size_t size)
{
    tn_graph graph = {0};
    tenon_error error;
    tn_builder b = {.graph = &graph, .error = &error};
    tn_hdf5 file = {0};
    bool ok = tn_hdf5_read(&b, &graph.arena, (const uint8_t *)data, size, &file);
    tenon_status status = ok && !tn_map_get(&file.attributes, "@model_config") ? TENON_INTERNAL_ERROR : b.status;
    tn_graph_free(&graph);
    return status;
}

static bool tells_sound_from_damaged(void)
{
    return read_tables(model.data, model.size) == TENON_OK &&
           read_tables(model.data, model.size / 2) == TENON_BAD_MODEL;
}

static void assert_no_child_is_left(void)
{
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(errno, ECHILD);
}

static void reap_children(int number)
{
    (void)number;
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    errno = saved;
}

/* Without SA_RESTART, so that system calls are interrupted. */
static void handle(int number, void (*handler)(int))
{
    assert_int_equal(sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL), 0);
}

static void test_any_way_of_treating_children(void **state)
{
    (void)state;
    void (*const handlers[])(int) = {SIG_IGN, reap_children, SIG_DFL};
    for (size_t i = 0; i < TN_COUNT(handlers); i++) {
        handle(SIGCHLD, handlers[i]);
        assert_true(tells_sound_from_damaged());
        assert_no_child_is_left();
    }
}

static void test_frequent_signals(void **state)
{
    (void)state;
    struct itimerval often = {{0, 500}, {0, 500}}, watchdog;
    handle(SIGALRM, reap_children);
    setitimer(ITIMER_REAL, &often, &watchdog);
    bool ok = tells_sound_from_damaged();
    setitimer(ITIMER_REAL, &watchdog, NULL);
    handle(SIGALRM, SIG_DFL);
    assert_true(ok);
}

static void test_closed_standard_streams(void **state)
{
    (void)state;
    for (unsigned closed = 1; closed < 8; closed++) {
        int copies[] = {dup(0), dup(1), dup(2)};
        for (int stream = 0; stream < 3; stream++)
            if (closed >> stream & 1)
                close(stream);
        bool ok = tells_sound_from_damaged();
        for (int stream = 0; stream < 3; stream++) {
            dup2(copies[stream], stream);
            close(copies[stream]);
        }
        assert_true(ok);
    }
}

#ifdef TN_HDF5_PROGRAM
static void *count_failures(void *failures)
{
    for (int i = 0; i < READS_PER_THREAD; i++)
        *(atomic_int *)failures += !tells_sound_from_damaged();
    return NULL;
}

static void test_several_threads(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    atomic_int failures = 0;
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_failures, &failures), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(failures, 0);
    assert_no_child_is_left();
}
#endif

/* libhdf5 1.10 steps through a global heap by each object's size, and so never gets past one of size 0. */
static void test_a_loop_in_the_library_ends_though_the_host_blocks_signals(void **state)
{
    (void)state;
    tn_buffer damaged = {0};
    tn_buffer_append(&damaged, model.data, model.size);
    char *heap = memmem(damaged.data, damaged.size, "GCOL", 4);
    assert_non_null(heap);
    memset(heap + HEAP_HEADER_BYTES, 0, HEAP_HEADER_BYTES);
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGALRM);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    tenon_status status = read_tables(damaged.data, damaged.size);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    tn_buffer_free(&damaged);
    assert_int_equal(status, TENON_BAD_MODEL);
    assert_no_child_is_left();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_way_of_treating_children),
        cmocka_unit_test(test_frequent_signals),
        cmocka_unit_test(test_closed_standard_streams),
#ifdef TN_HDF5_PROGRAM
        cmocka_unit_test(test_several_threads),
#endif
        cmocka_unit_test(test_a_loop_in_the_library_ends_though_the_host_blocks_signals),
    };
    alarm(HANG_SECONDS);
    if (tn_read_file("examples/fashion/model.h5", NULL, &model, NULL) != TENON_OK)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tn_buffer_free(&model);
    return failures;
}
