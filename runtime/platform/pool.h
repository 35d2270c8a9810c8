/* Threads that last as long as an instance, and share one job at a time with its caller. */
#ifndef TN_PLATFORM_POOL_H
#define TN_PLATFORM_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tn_thread_pool tn_thread_pool;

/* A job has `units` of work, which are worth up to `parts` threads. */
typedef struct tn_split {
    uint32_t units, parts;
    uint32_t least_piece; /* unless a whole share is smaller */
} tn_split;

typedef struct tn_piece {
    size_t first, end;
    bool follows; /* this thread's last piece of the job ended at `first` */
} tn_piece;

/* Returns NULL, or a fault. The caller is thread 0. */
typedef const char *tn_job(const void *argument, size_t thread, tn_piece piece);

size_t tn_threads_bytes(size_t threads);

/* Starts threads - 1 workers, or as many as there are other CPUs to run them, in zeroed memory aligned to 64 bytes.
 * NULL if the system refuses. */
tn_thread_pool *tn_threads_start(void *memory, size_t threads);
void tn_threads_stop(tn_thread_pool *pool);

/* Counts the caller's thread too. The child of a fork has no workers, and must not touch the locks that they may have
 * held. */
size_t tn_threads_count(const tn_thread_pool *pool);

/* Returns when all the work is done. Gives a fault if any piece had one. */
const char *tn_threads_run(tn_thread_pool *pool, tn_job *job, const void *argument, tn_split split);

#endif
