/* Threads that last as long as an instance, and share one job at a time with its caller. */
#ifndef TN_PLATFORM_POOL_H
#define TN_PLATFORM_POOL_H

#include <stddef.h>

typedef struct tn_thread_pool tn_thread_pool;

/* Does one part of a job. Returns NULL, or a fault. */
typedef const char *tn_job(const void *argument, size_t part);

size_t tn_threads_bytes(size_t threads);

/* Starts threads - 1 workers in zeroed memory aligned to 64 bytes. NULL if the system refuses. */
tn_thread_pool *tn_threads_start(void *memory, size_t threads);
void tn_threads_stop(tn_thread_pool *pool);

/* Counts the caller's thread too. The child of a fork has no workers, and must not touch the locks that they may have
 * held. */
size_t tn_threads_count(const tn_thread_pool *pool);

/* Returns when all the parts, at most one per thread, are done. Gives the fault of the first part that has one. */
const char *tn_threads_run(tn_thread_pool *pool, tn_job *job, const void *argument, size_t parts);

#endif
