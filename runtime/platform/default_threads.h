/* The limits that Linux puts on a process's CPUs and their time. */
#ifndef TN_PLATFORM_DEFAULT_THREADS_H
#define TN_PLATFORM_DEFAULT_THREADS_H

/* How many CPUs this thread, and any that it starts, may run on. */
int tn_allowed_cpus(void);

/* Lowers a count of CPUs to the smallest quota, rounded up, of the process's cgroups and their ancestors. `process` is
 * its folder in /proc. Files that cannot be read set no limit. */
int tn_cpus_within_quota(const char *process, int cpus);

#endif
