/* The limit that Linux's control groups put on a process's CPU time. */
#ifndef TN_PLATFORM_DEFAULT_THREADS_H
#define TN_PLATFORM_DEFAULT_THREADS_H

/* Lowers a count of CPUs to the smallest quota, rounded up, of the process's cgroups and their ancestors. `process` is
 * its folder in /proc. Files that cannot be read set no limit. */
int tn_cpus_within_quota(const char *process, int cpus);

#endif
