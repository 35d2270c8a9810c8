/* CPU quotas, read from a folder that imitates /proc/self and the cgroup file systems. */
#define _GNU_SOURCE /* NOLINT: the C library's switch for nftw */

#include "runtime/platform/default_threads.h"
#include "tests/unit/support/test.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CPUS = 8
};

static char folder[PATH_MAX];

/* Each test runs in an empty folder, to which its mount points are relative. */
static int enter_folder(void **state)
{
    (void)state;
    (void)snprintf(folder, sizeof folder, "/tmp/tenon-quota-XXXXXX");
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
    char parent[PATH_MAX];
    for (const char *end = strchr(path, '/'); end; end = strchr(end + 1, '/')) {
        (void)snprintf(parent, sizeof parent, "%.*s", (int)(end - path), path);
        (void)mkdir(parent, S_IRWXU);
    }
    FILE *file = fopen(path, "we");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int cpus_in(const char *groups)
{
    put("self/cgroup", groups);
    return tn_cpus_within_quota("self", CPUS);
}

static void version_2_takes_the_least_of_the_ancestors(void **state)
{
    (void)state;
    put("self/mountinfo", "22 1 8:1 / other rw shared:1 - ext4 /dev/sda1 rw\n"
                          "30 22 0:26 / v2 rw,nosuid shared:4 master:2 - cgroup2 cgroup2 rw,nsdelegate\n");
    put("other/cpu.max", "100000 100000\n");
    put("cpu.max", "100000 100000\n"); /* above the mount */
    put("v2/a/cpu.max", "250000 100000\n");
    put("v2/a/free/cpu.max", "max 100000\n");
    put("v2/a/free/more/cpu.max", "600000 100000\n");
    put("v2/a/b:c/cpu.max", "100000 50000\n");
    put("v2/tiny/cpu.max", "1000 100000\n");
    put("v2/huge/cpu.max", "17592186044415 1000\n");
    assert_int_equal(cpus_in("0::/\n"), CPUS);
    assert_int_equal(cpus_in("0::/a\n"), 3);
    assert_int_equal(cpus_in("0::/a/free/more/without-the-controller\n"), 3);
    assert_int_equal(cpus_in("0::/a/b:c\n"), 2);
    assert_int_equal(cpus_in("0::/tiny\n"), 1);
    assert_int_equal(cpus_in("0::/huge\n"), CPUS);
}

static void version_1_uses_the_hierarchy_of_the_cpu_controller(void **state)
{
    (void)state;
    put("self/mountinfo", "31 22 0:27 / unified rw - cgroup2 cgroup2 rw\n"
                          "32 22 0:28 / set rw - cgroup cgroup rw,cpuset\n"
                          "33 22 0:29 / v1 rw - cgroup cgroup rw,cpuacct,cpu\n");
    put("set/cpu.cfs_quota_us", "100000\n");
    put("set/cpu.cfs_period_us", "100000\n");
    put("v1/cpu.cfs_quota_us", "-1\n");
    put("v1/cpu.cfs_period_us", "100000\n");
    put("v1/a/cpu.cfs_quota_us", "200000\n");
    put("v1/a/cpu.cfs_period_us", "50000\n");
    put("v1/a/b/cpu.cfs_quota_us", "-1\n");
    put("v1/a/b/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cpus_in("3:cpuset:/\n2:cpuacct,cpu:/a/b\n0::/\n"), 4);
    assert_int_equal(cpus_in("3:cpuset:/a\n2:cpuacct,cpu:/\n0::/a\n"), CPUS);
}

static void a_container_with_a_namespace_is_the_root(void **state)
{
    (void)state;
    put("self/mountinfo", "30 22 0:26 / v2 ro - cgroup2 cgroup rw\n");
    put("v2/cpu.max", "200000 100000\n");
    assert_int_equal(cpus_in("0::/\n"), 2);
    assert_int_equal(cpus_in("0::/init.scope\n"), 2);
    assert_int_equal(cpus_in("0::/../outside\n"), CPUS);
}

static void a_container_without_one_mounts_its_own_group(void **state)
{
    (void)state;
    put("self/mountinfo", "33 22 0:29 /machine/a\\134x2db cpu\\040v1 ro master:9 - cgroup cgroup rw,cpu,cpuacct\n");
    put("cpu v1/cpu.cfs_quota_us", "300000\n");
    put("cpu v1/cpu.cfs_period_us", "100000\n");
    put("cpu v1/job/cpu.cfs_quota_us", "150000\n");
    put("cpu v1/job/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cpus_in("2:cpu,cpuacct:/machine/a\\x2db\n"), 3);
    assert_int_equal(cpus_in("2:cpu,cpuacct:/machine/a\\x2db/job\n"), 2);
    assert_int_equal(cpus_in("2:cpu,cpuacct:/machine/a\\x2dbc\n"), CPUS);
    assert_int_equal(cpus_in("2:cpu,cpuacct:/\n"), CPUS);
}

static void missing_or_malformed_files_set_no_limit(void **state)
{
    (void)state;
    assert_int_equal(tn_cpus_within_quota("self", CPUS), CPUS);
    assert_int_equal(cpus_in("0::/\n"), CPUS);
    put("self/mountinfo", "\n - \n - cgroup\n1 2 \\04\n30 22 0:26 / v2 rw - cgroup2 cgroup2 rw");
    static const char *const limits[] = {"", "100000", "100000 0\n", "0 100000\n", "many\n"};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        put("v2/cpu.max", limits[i]);
        assert_int_equal(cpus_in("\n0\n0:\n1:cpu\n1:cpu:/\n0::/"), CPUS);
    }
}

#define FOLDER_TEST(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(version_2_takes_the_least_of_the_ancestors),
        FOLDER_TEST(version_1_uses_the_hierarchy_of_the_cpu_controller),
        FOLDER_TEST(a_container_with_a_namespace_is_the_root),
        FOLDER_TEST(a_container_without_one_mounts_its_own_group),
        FOLDER_TEST(missing_or_malformed_files_set_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
