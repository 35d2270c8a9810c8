#include "runtime/platform/pool.h"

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

/* Part p is always offered to worker p, which keeps the same rows in the same cache from step to step. All that a
 * hand-over needs lies in one cache line. */
typedef struct worker {
    _Alignas(64) atomic_int state;
    atomic_bool asleep;
    tn_job *job;
    const void *argument;
    size_t part;
    const char *fault;
    _Alignas(64) pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
} worker;

struct tn_thread_pool {
    size_t worker_count;
    pid_t process; /* that started the workers */
    worker workers[];
};

static void relax(unsigned spins)
{
    if (spins % SPINS_PER_YIELD == 0)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* Whoever gets there first does the part: the caller never waits for a worker that has not started. */
static void do_part_if_offered(worker *w)
{
    int expected = OFFERED;
    if (atomic_load_explicit(&w->state, memory_order_relaxed) != OFFERED ||
        !atomic_compare_exchange_strong(&w->state, &expected, TAKEN))
        return;
    w->fault = w->job(w->argument, w->part);
    atomic_store_explicit(&w->state, IDLE, memory_order_release);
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
            do_part_if_offered(w);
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
    return sizeof(tn_thread_pool) + (threads - 1) * sizeof(worker);
}

tn_thread_pool *tn_threads_start(void *memory, size_t threads)
{
    tn_thread_pool *pool = memory;
    pool->process = getpid();
    for (size_t part = 1; part < threads; part++) {
        worker *w = &pool->workers[part - 1];
        *w = (worker){.part = part, .mutex = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
        if (pthread_create(&w->thread, NULL, work, w)) {
            tn_threads_stop(pool);
            return NULL;
        }
        pool->worker_count++;
    }
    return pool;
}

size_t tn_threads_count(const tn_thread_pool *pool)
{
    return pool->worker_count && pool->process == getpid() ? pool->worker_count + 1 : 1;
}

void tn_threads_stop(tn_thread_pool *pool)
{
    for (size_t i = 0, count = tn_threads_count(pool) - 1; i < count; i++) {
        worker *w = &pool->workers[i];
        signal_state(w, STOPPING);
        pthread_join(w->thread, NULL);
        pthread_cond_destroy(&w->wake);
        pthread_mutex_destroy(&w->mutex);
    }
    pool->worker_count = 0;
}

const char *tn_threads_run(tn_thread_pool *pool, tn_job *job, const void *argument, size_t parts)
{
    for (size_t part = 1; part < parts; part++) {
        worker *w = &pool->workers[part - 1];
        w->job = job;
        w->argument = argument;
        signal_state(w, OFFERED);
    }
    const char *fault = job(argument, 0);
    for (size_t part = 1; part < parts; part++)
        do_part_if_offered(&pool->workers[part - 1]);
    for (size_t part = 1; part < parts; part++) {
        worker *w = &pool->workers[part - 1];
        for (unsigned spins = 1; atomic_load_explicit(&w->state, memory_order_acquire) != IDLE; spins++)
            relax(spins);
        fault = fault ? fault : w->fault;
    }
    return fault;
}
