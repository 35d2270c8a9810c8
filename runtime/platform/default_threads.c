#define _GNU_SOURCE /* NOLINT: the C library's switch for sched_getaffinity */

#include "tenon/runtime.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_DEFAULT_THREADS = 8 /* edge-sized layers have too little work for more */
};

/* The CPUs' worth of time that a container allows, or 0 if there is no quota. */
static long cpu_quota(void)
{
    char line[64];
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return 0;
    char *end = fgets(line, sizeof line, file);
    (void)fclose(file);
    long quota = end ? strtol(line, &end, 10) : 0;
    long period = quota > 0 ? strtol(end, NULL, 10) : 0;
    return period > 0 ? (quota + period - 1) / period : 0;
}

uint32_t tenon_default_threads(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : MAX_DEFAULT_THREADS;
    long quota = cpu_quota();
    if (quota > 0 && quota < count)
        count = quota;
    return count < MAX_DEFAULT_THREADS ? (uint32_t)count : MAX_DEFAULT_THREADS;
}
