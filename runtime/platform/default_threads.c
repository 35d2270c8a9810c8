#define _GNU_SOURCE /* NOLINT: the C library's switch for sched_getaffinity */

#include "runtime/platform/default_threads.h"

#include "tenon/runtime.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEFAULT_THREADS = 8 /* edge-sized layers have too little work for more */
};

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* The first or the second number in a file, or 0. */
static long long read_number(const char *folder, const char *name, bool second)
{
    char line[64];
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char *end = fgets(line, sizeof line, file);
    (void)fclose(file);
    long long first = end ? strtoll(line, &end, 10) : 0;
    return end && second ? strtoll(end, NULL, 10) : first;
}

/* A group may run for `quota` in each `period`. No limit is written as "max" in version 2, and as -1 in version 1. */
static int within_group(const char *folder, bool v2, int cpus)
{
    long long quota = read_number(folder, v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    long long period = quota > 0 ? read_number(folder, v2 ? "cpu.max" : "cpu.cfs_period_us", v2) : 0;
    return period > 0 && (quota - 1) / period < cpus ? (int)((quota - 1) / period) + 1 : cpus;
}

/* The mount shows the groups from `root` down. In a container, that is often not the whole hierarchy. */
static int within_mount(const char *root, const char *mount_point, const char *group, bool v2, int cpus)
{
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(group, root, hidden) != 0)
        return cpus;
    const char *below = group + hidden; /* it starts with "/.." if the group is outside the cgroup namespace */
    char folder[PATH_MAX];
    if ((*below && *below != '/') || strncmp(below, "/..", 3) == 0 ||
        snprintf(folder, sizeof folder, "%s%s/", mount_point, below) >= (int)sizeof folder)
        return cpus;
    for (char *end; (end = strrchr(folder + strlen(mount_point), '/')) != NULL;) {
        *end = '\0';
        cpus = within_group(folder, v2, cpus);
    }
    return cpus;
}

static bool lists_cpu(char *names)
{
    while (names)
        if (strcmp(strsep(&names, ","), "cpu") == 0)
            return true;
    return false;
}

/* Takes the next field of a line of mountinfo, which writes a space or a backslash as in "\040". "" if none is left. */
static char *next_field(char **line)
{
    char *field = *line ? strsep(line, " \n") : "";
    for (char *c = field; (c = strchr(c, '\\')) != NULL && strspn(c + 1, "01234567") >= 3; c++) {
        *c = (char)((c[1] - '0') << 6 | (c[2] - '0') << 3 | (c[3] - '0'));
        memmove(c + 1, c + 4, strlen(c + 4) + 1);
    }
    return field;
}

/* Each line of mountinfo is "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS". The longer lines of
 * other file systems come in pieces, which match nothing. */
static int within_hierarchy(const char *process, const char *group, bool v2, int cpus)
{
    FILE *file = open_in(process, "mountinfo");
    if (!file)
        return cpus;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *head = line, *tail = strstr(line, " - "), *mount[5], *system[5];
        for (int i = 0; i < 5; i++)
            system[i] = next_field(&tail); /* "", "-", and then the type */
        for (int i = 0; i < 5; i++)
            mount[i] = next_field(&head);
        if (strcmp(system[2], v2 ? "cgroup2" : "cgroup") == 0 && (v2 || lists_cpu(system[4])))
            cpus = within_mount(mount[3], mount[4], group, v2, cpus);
    }
    (void)fclose(file);
    return cpus;
}

/* Each line of the cgroup file is "ID:CONTROLLERS:GROUP". That of version 2 names no controllers. */
int tn_cpus_within_quota(const char *process, int cpus)
{
    FILE *file = open_in(process, "cgroup");
    if (!file)
        return cpus;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        (void)strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        bool v2 = group && !*controllers;
        if (v2 || (group && lists_cpu(controllers)))
            cpus = within_hierarchy(process, group, v2, cpus);
    }
    (void)fclose(file);
    return cpus;
}

int tn_allowed_cpus(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : TENON_MAX_THREADS;
}

uint32_t tenon_default_threads(void)
{
    int count = tn_allowed_cpus();
    return (uint32_t)tn_cpus_within_quota("/proc/self", count < MAX_DEFAULT_THREADS ? count : MAX_DEFAULT_THREADS);
}
