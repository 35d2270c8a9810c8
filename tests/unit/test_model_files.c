/* A model's file is parsed once and imported many times, from a path or from the caller's bytes. */
#include "compiler/base/caller.h"
#include "compiler/graph/ports.h"
#include "compiler/import/source.h"
#include "tenon/compiler.h"
#include "tests/unit/support/test.h"

#include <archive.h>
#include <archive_entry.h>
#include <hdf5.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    KERAS,
    ONNX,
    TFLITE,
    FORMAT_COUNT
};

static tn_buffer models[FORMAT_COUNT];

/* ONNX with open sizes and external data, and Keras in two halves with a layer that the importer rewrites. */
static tn_buffer split_onnx, architecture, no_weights;
static const float external_data[] = {2, 3};

/* The tests run in a folder of their own, which must be empty in the end. */
static char folder[] = "/tmp/tenon-model-files-XXXXXX";

/* ---- The models ---- */

#define APPEND(buffer, literal) tn_buffer_append(buffer, literal, sizeof(literal) - 1)

static void write_split_onnx(tn_buffer *file)
{
    APPEND(file, "\x08\x08\x42\x02\x10\x11\x3a\x43");                  /* IR 8, opset 17, and a graph of: */
    APPEND(file, "\x0a\x0e\x0a\x01x\x0a\x01w\x12\x01y\x22\x03Mul");    /* y = x * w */
    APPEND(file, "\x2a\x19\x08\x02\x10\x01\x42\x01w\x70\x01");         /* w, two floats that are */
    APPEND(file, "\x6a\x0e\x0a\x08location\x12\x02ws");                /* in the file "ws" */
    APPEND(file, "\x5a\x11\x0a\x01x\x12\x0c\x0a\x0a\x08\x01\x12\x06"); /* x, floats of */
    APPEND(file, "\x0a\x00\x0a\x02\x08\x02");                          /* the shape [?, 2] */
    APPEND(file, "\x62\x03\x0a\x01y");
}

static void write_keras_halves(void)
{
    APPEND(&architecture,
           "{'class_name': 'Model', 'keras_version': '2.2.4-tf', 'config': {'name': 'm', 'layers': ["
           "{'class_name': 'InputLayer', 'name': 'x', 'config': {'batch_input_shape': [null, 2]}, 'inbound_nodes': []},"
           "{'class_name': 'TensorFlowOpLayer', 'name': 'y', 'inbound_nodes': [[['x', 0, 0, {}]]],"
           " 'config': {'node_def': {'op': 'Mul'}, 'constants': {'1': 3.0}}}],"
           " 'input_layers': [['x', 0, 0]], 'output_layers': [['y', 0, 0]]}}");
    for (char *quote = architecture.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    assert_true(H5Fclose(H5Fcreate("empty.h5", H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT)) >= 0);
    assert_int_equal(tn_read_file("empty.h5", NULL, &no_weights, NULL), TENON_OK);
    unlink("empty.h5");
}

static tn_buffer take_bytes(tenon_bytes *bytes)
{
    tn_buffer copy = {0};
    tn_buffer_append(&copy, tenon_bytes_data(bytes), tenon_bytes_size(bytes));
    tenon_bytes_free(bytes);
    return copy;
}

static int start(void **state)
{
    (void)state;
    tenon_bytes *converted = NULL;
    assert_int_equal(tn_read_file("examples/fashion/model.h5", NULL, &models[KERAS], NULL), TENON_OK);
    assert_int_equal(tn_read_file("tests/unit/models/multiply.tflite", NULL, &models[TFLITE], NULL), TENON_OK);
    assert_int_equal(tenon_convert("examples/fashion/model.h5", NULL, &converted, NULL), TENON_OK);
    models[ONNX] = take_bytes(converted);
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    write_split_onnx(&split_onnx);
    write_keras_halves();
    return 0;
}

static int end(void **state)
{
    (void)state;
    for (int i = 0; i < FORMAT_COUNT; i++)
        tn_buffer_free(&models[i]);
    tn_buffer_free(&split_onnx);
    tn_buffer_free(&architecture);
    tn_buffer_free(&no_weights);
    return rmdir(folder);
}

static void save(const char *path, const void *data, size_t size)
{
    assert_int_equal(tn_write_file(path, data, size, NULL), TENON_OK);
}

static void add_member(struct archive *archive, const char *path, const void *data, size_t size)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, (la_int64_t)size);
    assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
    assert_int_equal(archive_write_data(archive, data, size), size);
    archive_entry_free(entry);
}

static tn_buffer archive_of_split_onnx(int (*set_format)(struct archive *))
{
    tn_buffer file = {0};
    struct archive *archive = archive_write_new();
    size_t room = 1 << 16;
    void *bytes = tn_buffer_extend(&file, room);
    assert_int_equal(set_format(archive), ARCHIVE_OK);
    assert_int_equal(archive_write_open_memory(archive, bytes, room, &file.size), ARCHIVE_OK);
    add_member(archive, "deep/ws", external_data, sizeof external_data);
    add_member(archive, "deep/m.onnx", split_onnx.data, split_onnx.size);
    assert_int_equal(archive_write_free(archive), ARCHIVE_OK);
    return file;
}

/* ---- Many imports ---- */

/* All that an import gives: its error or its graph, its constants, its notes and its accounts. */
static tn_buffer outcome(tn_model_file *file, bool keeps_batch)
{
    tn_graph graph = {0};
    tenon_error error = {0};
    tn_builder b = {
        .graph = &graph, .error = &error, .bindings = &(tn_bindings){.keeps_open = true, .keeps_batch = keeps_batch}};
    tn_buffer text = {0};
    tn_import_model_file(file, &b, NULL);
    assert_null(b.growth);
    if (tn_builder_finish(&b) == TENON_OK)
        tn_graph_dump(&graph, &text);
    tn_buffer_format(&text, "%s\n%llu\n", error.message, (unsigned long long)graph.explained_bytes);
    for (size_t i = 0; i < graph.notes.count; i++)
        tn_buffer_format(&text, "%s\n", graph.notes.items[i]);
    for (size_t i = 0; i < graph.nodes.count; i++) {
        const tn_node *node = graph.nodes.items[i];
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j] && node->inputs[j]->data)
                tn_buffer_append(&text, node->inputs[j]->data, tn_type_bytes(&node->inputs[j]->type));
    }
    tn_graph_free(&graph);
    return text;
}

static void assert_same(tn_buffer got, const tn_buffer *expected)
{
    assert_int_equal(got.size, expected->size);
    assert_memory_equal(got.data, expected->data, got.size);
    tn_buffer_free(&got);
}

static void open_file(const char *path, tn_model_file *file)
{
    tenon_error error;
    if (tn_open_model_file(path, NULL, file, &error) != TENON_OK)
        fail_msg("%s", error.message);
}

/* Deletes the model and `companion`, which may be NULL, after the first import. */
static void check_imports(const char *path, const char *companion, const char *mention)
{
    tn_model_file fresh = {0}, reused = {0};
    open_file(path, &fresh);
    open_file(path, &reused);
    tn_buffer expected = outcome(&fresh, true), first = outcome(&reused, false);
    tn_close_model_file(&fresh);
    if (!strstr(expected.data, "= input") || !strstr(expected.data, mention))
        fail_msg("%s", expected.data);
    assert_true(unlink(path) == 0 && (!companion || unlink(companion) == 0));
    assert_same(outcome(&reused, true), &expected);
    assert_same(outcome(&reused, false), &first);
    tn_close_model_file(&reused);
    tn_buffer_free(&expected);
    tn_buffer_free(&first);
}

static void each_format_is_read_once(void **state)
{
    (void)state;
    for (int i = 0; i < FORMAT_COUNT; i++) {
        save("model", models[i].data, models[i].size);
        check_imports("model", NULL, "");
    }
}

static void a_companion_is_read_once(void **state)
{
    (void)state;
    for (int by_weights = 0; by_weights < 2; by_weights++) {
        save("a.json", architecture.data, architecture.size);
        save("b.h5", no_weights.data, no_weights.size);
        check_imports(by_weights ? "b.h5" : "a.json", by_weights ? "a.json" : "b.h5", "took the model's");
    }
}

static void an_archive_is_read_once(void **state)
{
    (void)state;
    tn_buffer file = archive_of_split_onnx(archive_write_set_format_ustar);
    save("m.tar", file.data, file.size);
    check_imports("m.tar", NULL, "[N,2]");
    tn_buffer_free(&file);
}

static void external_data_is_counted_afresh_and_must_not_change(void **state)
{
    (void)state;
    save("m.onnx", split_onnx.data, split_onnx.size);
    save("ws", external_data, sizeof external_data);
    tn_model_file file = {0};
    open_file("m.onnx", &file);
    check_imports("m.onnx", NULL, "[N,2]");
    tn_buffer before = outcome(&file, false);
    save("ws", (const float[]){4, 5, 6}, 3 * sizeof(float));
    tn_buffer after = outcome(&file, false);
    assert_non_null(strstr(after.data, "'ws' changed"));
    unlink("ws");
    tn_close_model_file(&file);
    tn_buffer_free(&before);
    tn_buffer_free(&after);
}

/* ---- Bytes ---- */

typedef struct caller {
    tenon_options *options;
    TN_LIST(tn_buffer) mappings;
    tn_arena arena;
} caller;

static int start_caller(void **state)
{
    caller *c = *state = calloc(1, sizeof *c);
    return c && tenon_options_create(&c->options, NULL) == TENON_OK ? 0 : -1;
}

static int end_caller(void **state)
{
    caller *c = *state;
    for (size_t i = 0; i < c->mappings.count; i++)
        munmap(c->mappings.items[i].data, c->mappings.items[i].size);
    tenon_options_destroy(c->options);
    tn_arena_free(&c->arena);
    free(c);
    return 0;
}

/* The bytes start at an odd address and cannot be written. At most one other follows them before a guard page. */
static void add_bytes(caller *c, const char *name, const void *data, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (size / page + 2) * page;
    char *pages = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED &&
                TN_PUSH(&c->arena, &c->mappings, ((tn_buffer){.data = pages, .size = room + page})));
    memset(pages, '!', room);
    tenon_source source = {sizeof source, .bytes = memcpy(pages + room - (size | 1), data, size), .size = size};
    assert_true(mprotect(pages, room, PROT_READ) == 0 && mprotect(pages + room, page, PROT_NONE) == 0);
    assert_int_equal(tenon_options_add_source(c->options, name, &source, NULL), TENON_OK);
}

static tn_buffer compiled(const char *path, const tenon_options *options)
{
    tenon_bytes *bundle = NULL;
    tenon_error error;
    if (tenon_compile(path, options, &bundle, &error) != TENON_OK)
        fail_msg("%s", error.message);
    return take_bytes(bundle);
}

static void assert_refused(const caller *c, const char *path, tenon_status status, const char *mention)
{
    tenon_bytes *bundle = NULL;
    tenon_error error = {0};
    if (tenon_compile(path, c->options, &bundle, &error) != status || !strstr(error.message, mention))
        fail_msg("%d: %s", error.status, error.message);
}

static void check_bytes(caller *c, const tn_buffer *model)
{
    save("model", model->data, model->size);
    tn_buffer expected = compiled("model", NULL);
    unlink("model");
    add_bytes(c, "model", model->data, model->size);
    assert_same(compiled("model", c->options), &expected);
    tn_buffer_free(&expected);
}

static void bytes_compile_as_their_file_does(void **state)
{
    for (int i = 0; i < FORMAT_COUNT; i++)
        check_bytes(*state, &models[i]);
    tn_buffer tar = archive_of_split_onnx(archive_write_set_format_ustar);
    tn_buffer zip = archive_of_split_onnx(archive_write_set_format_zip);
    check_bytes(*state, &tar);
    check_bytes(*state, &zip);
    tn_buffer_free(&tar);
    tn_buffer_free(&zip);
}

static void check_neighbor(caller *c, const char *name, const tn_buffer *model, const char *other, const void *data,
                           size_t size)
{
    save(name, model->data, model->size);
    save(other, data, size);
    tn_buffer expected = compiled(name, NULL);
    add_bytes(c, name, model->data, model->size);
    assert_refused(c, name, TENON_BAD_MODEL, "give the model's path, or an archive that holds both");
    assert_true(unlink(name) == 0 && unlink(other) == 0);
    add_bytes(c, other, data, size);
    assert_same(compiled(name, c->options), &expected);
    tn_buffer_free(&expected);
}

static void bytes_have_only_other_sources_beside_them(void **state)
{
    check_neighbor(*state, "m.onnx", &split_onnx, "ws", external_data, sizeof external_data);
    check_neighbor(*state, "k.json", &architecture, "k.h5", no_weights.data, no_weights.size);
    tn_buffer expected = compiled("k.json", ((caller *)*state)->options);
    assert_same(compiled("k.h5", ((caller *)*state)->options), &expected);
    tn_buffer_free(&expected);
}

static void unfit_sources_are_refused(void **state)
{
    caller *c = *state;
    tenon_source array = {sizeof array, .array = &(tenon_array){0}};
    assert_int_equal(tenon_options_add_source(c->options, "array", &array, NULL), TENON_OK);
    assert_refused(c, "array", TENON_BAD_ARGUMENT, "stands for an array");
    add_bytes(c, "empty", "", 0);
    assert_refused(c, "empty", TENON_BAD_MODEL, "empty: the file is empty");
    add_bytes(c, "large", models[ONNX].data, models[ONNX].size);
    assert_int_equal(tenon_options_set(c->options, "limit", "file-bytes=1K", NULL), TENON_OK);
    assert_refused(c, "large", TENON_OVER_LIMIT, "file-bytes");
}

static void other_files_may_be_sources(void **state)
{
    (void)state;
    tn_arena arena = {0};
    tenon_limits limits = {.values[TN_LIMIT_CONFIG_BYTES] = 2};
    tenon_source source = {sizeof source, .bytes = "textual", .size = 4};
    tn_buffer contents = {0};
    assert_int_equal(tn_add_source(&limits, &arena, "name", &source, NULL), TENON_OK);
    assert_int_equal(tn_read_config_text("name", &limits, &contents, NULL), TENON_OVER_LIMIT);
    assert_int_equal(tn_read_file("name", &limits, &contents, NULL), TENON_OK);
    assert_string_equal(contents.data, "text");
    tn_buffer_free(&contents);
    tn_arena_free(&arena);
}

static void reading_and_unpacking_can_be_cancelled(void **state)
{
    caller *c = *state;
    tn_buffer tar = archive_of_split_onnx(archive_write_set_format_ustar);
    save("model", models[ONNX].data, models[ONNX].size);
    add_bytes(c, "tar", tar.data, tar.size);
    add_bytes(c, "h5", models[KERAS].data, models[KERAS].size);
    add_bytes(c, "onnx", split_onnx.data, split_onnx.size);
    add_bytes(c, "ws", external_data, sizeof external_data);
    tenon_options_cancel(c->options);
    for (const char *const *path = (const char *const[]){"model", "tar", "h5", "onnx", NULL}; *path; path++)
        assert_refused(c, *path, TENON_CANCELLED, "cancelled");
    unlink("model");
    tn_buffer_free(&tar);
}

#define CALLER_TEST(test) cmocka_unit_test_setup_teardown(test, start_caller, end_caller)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_format_is_read_once),
        cmocka_unit_test(a_companion_is_read_once),
        cmocka_unit_test(an_archive_is_read_once),
        cmocka_unit_test(external_data_is_counted_afresh_and_must_not_change),
        CALLER_TEST(bytes_compile_as_their_file_does),
        CALLER_TEST(bytes_have_only_other_sources_beside_them),
        CALLER_TEST(unfit_sources_are_refused),
        cmocka_unit_test(other_files_may_be_sources),
        CALLER_TEST(reading_and_unpacking_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, start, end);
}
