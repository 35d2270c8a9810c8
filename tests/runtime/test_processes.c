/* What other processes may do to a running program: write over its bundle, and fork from it. */
#include "tests/runtime/stored.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static stored_file plain, other, cases[END_ID];

static bool gives_all_outputs(const tenon_bundle *bundle, tenon_instance *instance)
{
    bool right = true;
    for (uint32_t id = 1; id <= STATEFUL_ID; id++)
        right &= gives_stored_outputs(instance, tenon_bundle_find_model(bundle, id), &cases[id]);
    return right;
}

static void check_and_close(tenon_bundle *bundle)
{
    tenon_instance *instance;
    assert_int_equal(tenon_instance_create(bundle, NULL, &instance, NULL), TENON_OK);
    assert_true(gives_all_outputs(bundle, instance));
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
}

/* In place, as `cp` does. */
static void write_over(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wbe");
    assert_true(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static void create_file(char *pattern, const stored_file *contents)
{
    assert_int_equal(close(mkstemp(pattern)), 0);
    write_over(pattern, contents->data, contents->size);
}

static void an_opened_file_may_be_written_over(void **state)
{
    (void)state;
    const size_t new_sizes[] = {0, other.size, sizeof other.data};
    for (size_t i = 0; i < sizeof new_sizes / sizeof *new_sizes; i++) {
        char path[] = "/tmp/tenon-live-XXXXXX";
        create_file(path, &plain);
        tenon_bundle *bundle;
        assert_int_equal(tenon_bundle_open_file(path, NULL, &bundle, NULL), TENON_OK);
        write_over(path, other.data, new_sizes[i]);
        check_and_close(bundle);
        unlink(path);
    }
}

static bool is_mapped(const char *path)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    char line[4096];
    bool found = false;
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, path) != NULL;
    fclose(maps);
    return found;
}

static void a_mapped_file_may_be_replaced_by_renaming(void **state)
{
    (void)state;
    char path[] = "/tmp/tenon-live-XXXXXX", next[] = "/tmp/tenon-next-XXXXXX";
    create_file(path, &plain);
    create_file(next, &other);
    tenon_bundle *bundle;
    assert_int_equal(tenon_bundle_map_file(path, NULL, &bundle, NULL), TENON_OK);
    assert_true(is_mapped(path));
    assert_int_equal(rename(next, path), 0);
    check_and_close(bundle);
    assert_false(is_mapped(path));
    unlink(path);
}

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void a_large_file_is_refused_by_its_head(void **state)
{
    (void)state;
    char path[] = "/tmp/tenon-large-XXXXXX";
    create_file(path, &plain);
    assert_int_equal(truncate(path, 512 << 20), 0);
    long before = peak_kib();
    tenon_bundle *bundle;
    assert_int_equal(tenon_bundle_open_file(path, NULL, &bundle, NULL), TENON_BAD_BUNDLE);
    assert_in_range(peak_kib() - before, 0, 256 << 10);
    unlink(path);
}

/* The fork comes straight after a run, so over the rounds it finds workers spinning, dozing off and asleep. */
static void a_forked_child_runs_and_destroys_what_it_inherits(void **state)
{
    (void)state;
    tenon_bundle *bundle;
    tenon_instance *instance;
    tenon_instance_options options = {.struct_size = sizeof options, .threads = 4};
    assert_int_equal(tenon_bundle_open_memory(plain.data, plain.size, NULL, &bundle, NULL), TENON_OK);
    assert_int_equal(tenon_instance_create(bundle, &options, &instance, NULL), TENON_OK);
    for (int round = 0; round < 8; round++) {
        assert_true(gives_all_outputs(bundle, instance));
        pid_t child = fork();
        if (!child) {
            alarm(300); /* turns a hang into a failure */
            bool right = gives_all_outputs(bundle, instance);
            tenon_instance_destroy(instance);
            tenon_bundle_close(bundle);
            _exit(!right);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
}

static int read_files(void **state)
{
    (void)state;
    read_stored("plain.tenon", &plain);
    read_stored("narrow.tenon", &other);
    for (uint32_t id = 1; id <= STATEFUL_ID; id++)
        read_case(id, &cases[id]);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_opened_file_may_be_written_over),
        cmocka_unit_test(a_mapped_file_may_be_replaced_by_renaming),
        cmocka_unit_test(a_large_file_is_refused_by_its_head),
        cmocka_unit_test(a_forked_child_runs_and_destroys_what_it_inherits),
    };
    return cmocka_run_group_tests(tests, read_files, NULL);
}
