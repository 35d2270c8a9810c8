/* How the threads share a job. .ci/run also runs this under ThreadSanitizer. */
#include "runtime/platform/default_threads.h"
#include "runtime/platform/pool.h"
#include "tests/unit/support/test.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    THREADS = 12,
    MOST_UNITS = 240
};

typedef struct tally {
    int times_done[MOST_UNITS];
    size_t last_end[THREADS], units_by[THREADS];
    atomic_size_t done;
    atomic_bool misled;
    size_t stalled_thread, faulty_unit;
} tally;

static const char *count_piece(const void *argument, size_t thread, tn_piece piece)
{
    tally *t = (tally *)argument;
    if (piece.first >= piece.end || piece.follows != (t->units_by[thread] && t->last_end[thread] == piece.first))
        t->misled = true;
    for (size_t unit = piece.first; unit < piece.end; unit++)
        t->times_done[unit]++;
    t->last_end[thread] = piece.end;
    t->units_by[thread] += piece.end - piece.first;
    t->done += piece.end - piece.first;
    return piece.first <= t->faulty_unit && t->faulty_unit < piece.end ? "fault" : NULL;
}

static int start(void **state)
{
    void *memory = aligned_alloc(64, tn_threads_bytes(THREADS));
    *state = memory ? tn_threads_start(memset(memory, 0, tn_threads_bytes(THREADS)), THREADS) : NULL;
    return !*state;
}

static int stop(void **state)
{
    tn_threads_stop(*state);
    free(*state);
    return 0;
}

static void no_more_threads_start_than_there_are_cpus(void **state)
{
    assert_int_equal(tn_threads_count(*state), tn_allowed_cpus() < THREADS ? tn_allowed_cpus() : THREADS);
}

static void every_unit_is_done_once(void **state)
{
    for (uint32_t n = 0; n < 5000; n++) {
        tally t = {.faulty_unit = SIZE_MAX};
        tn_split split = {n % MOST_UNITS + 1, n % 7 + 1, n % 11 + 1};
        assert_null(tn_threads_run(*state, count_piece, &t, split));
        assert_false(t.misled);
        for (size_t unit = 0; unit < MOST_UNITS; unit++)
            assert_int_equal(t.times_done[unit], unit < split.units);
    }
}

static void a_fault_in_any_piece_is_reported_once(void **state)
{
    for (size_t n = 0; n < (size_t)2 * MOST_UNITS; n++) {
        tally t = {.faulty_unit = n % 2 ? n / 2 : SIZE_MAX};
        assert_int_equal(tn_threads_run(*state, count_piece, &t, (tn_split){MOST_UNITS, 2, 4}) != NULL, n % 2);
    }
}

/* With fixed shares, this would never end. */
static const char *stall_until_the_rest_is_done(const void *argument, size_t thread, tn_piece piece)
{
    tally *t = (tally *)argument;
    while (thread == t->stalled_thread && t->done + (piece.end - piece.first) < MOST_UNITS)
        sched_yield();
    return count_piece(argument, thread, piece);
}

static void a_stalled_thread_holds_up_only_its_piece(void **state)
{
    if (tn_threads_count(*state) < 2)
        skip();
    for (size_t n = 0; n < 20; n++) {
        tally t = {.stalled_thread = n % 2, .faulty_unit = SIZE_MAX};
        assert_null(tn_threads_run(*state, stall_until_the_rest_is_done, &t, (tn_split){MOST_UNITS, 2, 4}));
        assert_int_equal(t.done, MOST_UNITS);
        assert_in_range(t.units_by[t.stalled_thread], 0, MOST_UNITS / 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_more_threads_start_than_there_are_cpus),
        cmocka_unit_test(every_unit_is_done_once),
        cmocka_unit_test(a_fault_in_any_piece_is_reported_once),
        cmocka_unit_test(a_stalled_thread_holds_up_only_its_piece),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
