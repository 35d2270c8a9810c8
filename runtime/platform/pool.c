#include "runtime/platform/pool.h"

#include "runtime/platform/default_threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

/* Waking a thread takes tens of microseconds and a step may take less, so a worker spins between steps. It yields now
 * and then in case the core is wanted, and sleeps after about half a millisecond. */
#define SPINS_PER_YIELD 512
#define SPINS_BEFORE_SLEEP (32 * SPINS_PER_YIELD)

enum {
    IDLE,
    OFFERED,
    TAKEN,
    STOPPING
};

/* Thread t starts on share t, which keeps the same rows in the same cache from step to step. When that is done it
 * takes pieces from the ends of the others. All that a hand-over needs lies in one cache line. */
typedef struct worker {
    _Alignas(64) atomic_int state;
    atomic_bool asleep;
    _Atomic uint64_t share; /* what is left of it: the first unit, and above that the end */
    tn_job *job;
    const void *argument;
    tn_split split;
    const char *fault;
    _Alignas(64) size_t number;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
} worker;

/* The first worker stands for the caller. */
struct tn_thread_pool {
    size_t thread_count;
    pid_t process; /* that started the workers */
    worker workers[];
};

static void relax(unsigned spins)
{
    if (spins % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("isb"); /* `yield` takes no time on a core without SMT */
#endif
}

/* Its owner takes a third of what is left, so that pieces shrink towards the end. Another thread takes half. */
static bool take_piece(worker *from, bool is_own, uint32_t least, tn_piece *piece)
{
    uint64_t share = atomic_load_explicit(&from->share, memory_order_relaxed), rest;
    uint32_t first, end;
    do {
        first = (uint32_t)share, end = (uint32_t)(share >> 32);
        uint32_t left = end - first, size = left / (is_own ? 3 : 2);
        if (!left)
            return false;
        size = left / 2 < least ? left : (size < least ? least : size);
        rest = is_own ? share + size : share - ((uint64_t)size << 32);
        first = is_own ? first : end - size;
        end = first + size;
    } while (
        !atomic_compare_exchange_weak_explicit(&from->share, &share, rest, memory_order_relaxed, memory_order_relaxed));
    *piece = (tn_piece){first, end, piece->end && piece->end == first};
    return true;
}

static const char *do_pieces(worker *workers, size_t thread, tn_job *job, const void *argument, tn_split split)
{
    const char *fault = NULL;
    tn_piece piece = {0};
    for (size_t i = 0, part = thread; i < split.parts; i++, part = part + 1 < split.parts ? part + 1 : 0)
        while (!fault && take_piece(&workers[part], !i, split.least_piece, &piece))
            fault = job(argument, thread, piece);
    return fault;
}

/* The caller never waits for a worker that has not started: it takes the offer back. */
static bool claim_offer(worker *w, int state)
{
    int expected = OFFERED;
    return atomic_load_explicit(&w->state, memory_order_relaxed) == OFFERED &&
           atomic_compare_exchange_strong(&w->state, &expected, state);
}

static void sleep_until_signalled(worker *w)
{
    pthread_mutex_lock(&w->mutex);
    atomic_store(&w->asleep, true);
    while (atomic_load(&w->asleep) && atomic_load(&w->state) == IDLE)
        pthread_cond_wait(&w->wake, &w->mutex);
    atomic_store(&w->asleep, false);
    pthread_mutex_unlock(&w->mutex);
}

static void signal_state(worker *w, int state)
{
    atomic_store(&w->state, state);
    if (!atomic_load(&w->asleep))
        return;
    pthread_mutex_lock(&w->mutex);
    atomic_store(&w->asleep, false);
    pthread_cond_signal(&w->wake);
    pthread_mutex_unlock(&w->mutex);
}

static void *work(void *argument)
{
    worker *w = argument;
    for (unsigned spins = 0;;) {
        int state = atomic_load_explicit(&w->state, memory_order_relaxed);
        if (state == STOPPING)
            return NULL;
        if (state == OFFERED) {
            if (claim_offer(w, TAKEN)) {
                w->fault = do_pieces(w - w->number, w->number, w->job, w->argument, w->split);
                atomic_store_explicit(&w->state, IDLE, memory_order_release);
            }
            spins = 0;
        } else if (++spins < SPINS_BEFORE_SLEEP) {
            relax(spins);
        } else {
            sleep_until_signalled(w);
            spins = 0;
        }
    }
}

size_t tn_threads_bytes(size_t threads)
{
    return sizeof(tn_thread_pool) + threads * sizeof(worker);
}

tn_thread_pool *tn_threads_start(void *memory, size_t threads)
{
    tn_thread_pool *pool = memory;
    pool->process = getpid();
    size_t cpus = threads > 1 ? (size_t)tn_allowed_cpus() : 1; /* more threads would only take turns */
    for (pool->thread_count = 1; pool->thread_count < threads && pool->thread_count < cpus; pool->thread_count++) {
        worker *w = &pool->workers[pool->thread_count];
        *w = (worker){
            .number = pool->thread_count, .mutex = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
        if (pthread_create(&w->thread, NULL, work, w)) {
            tn_threads_stop(pool);
            return NULL;
        }
    }
    return pool;
}

size_t tn_threads_count(const tn_thread_pool *pool)
{
    return pool->thread_count > 1 && pool->process == getpid() ? pool->thread_count : 1;
}

void tn_threads_stop(tn_thread_pool *pool)
{
    for (size_t i = 1, count = tn_threads_count(pool); i < count; i++) {
        worker *w = &pool->workers[i];
        signal_state(w, STOPPING);
        pthread_join(w->thread, NULL);
        pthread_cond_destroy(&w->wake);
        pthread_mutex_destroy(&w->mutex);
    }
    pool->thread_count = 1;
}

const char *tn_threads_run(tn_thread_pool *pool, tn_job *job, const void *argument, tn_split split)
{
    worker *workers = pool->workers;
    split.parts = split.parts < pool->thread_count ? split.parts : (uint32_t)pool->thread_count;
    for (uint64_t part = 0, first = 0, end; part < split.parts; part++, first = end) {
        end = split.units * (part + 1) / split.parts;
        atomic_store_explicit(&workers[part].share, first | end << 32, memory_order_relaxed);
    }
    for (worker *w = workers + 1; w < workers + split.parts; w++) {
        w->job = job;
        w->argument = argument;
        w->split = split;
        w->fault = NULL;
        signal_state(w, OFFERED);
    }
    const char *fault = do_pieces(workers, 0, job, argument, split);
    for (worker *w = workers + 1; w < workers + split.parts; w++) {
        claim_offer(w, IDLE);
        for (unsigned spins = 1; atomic_load_explicit(&w->state, memory_order_acquire) != IDLE; spins++)
            relax(spins);
        fault = fault ? fault : w->fault;
    }
    return fault;
}
