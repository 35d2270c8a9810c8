/* Lists the layers and operators that the importers know: as the page docs/operators.md, or as the JSON whose fields
 * docs/commands.md gives. */
#include "cli/cli.h"
#include "compiler/base/json_writer.h"
#include "compiler/import/import.h"

#include <stdlib.h>

enum {
    PAGE_WIDTH = 120
};

typedef struct listing {
    const char *format;
    void (*list)(tn_operator_visitor *visit, void *context);
    tn_arena arena;
    TN_LIST(tn_listed_operator) rows;
    bool failed;
} listing;

static const struct section {
    const char *title, *about, *format, *kind;
    bool supported;
} sections[] = {
    {"Keras layers", "", "keras", "layer", true},
    {"Keras operations", "Calls to TensorFlow or `keras.ops` in a functional model, as the file names them.\n\n",
     "keras", "operation", true},
    {"TFLite builtin operators", "", "tflite", "builtin", true},
    {"TFLite custom operators", "", "tflite", "custom", true},
    {"TFLite builtin operators that are refused", "", "tflite", "builtin", false},
    {"ONNX operators", "Each standard one with the opsets in which it is read.\n\n", "onnx", "operator", true},
};

static void keep_row(void *context, const tn_listed_operator *listed)
{
    listing *l = context;
    tn_listed_operator row = *listed;
    row.name = tn_arena_string(&l->arena, row.name);
    row.kind = tn_arena_string(&l->arena, row.kind);
    row.domain = row.domain ? tn_arena_string(&l->arena, row.domain) : NULL;
    l->failed |= !row.name || !row.kind || !row.domain != !listed->domain || !TN_PUSH(&l->arena, &l->rows, row);
}

static int compare_rows(const void *left, const void *right)
{
    const tn_listed_operator *a = left, *b = right;
    int order = strcmp(a->kind, b->kind);
    order = order ? order : strcmp(a->name, b->name);
    return order || !a->domain || !b->domain ? order : strcmp(a->domain, b->domain);
}

static void put_rows(tn_json_writer *w, const listing *l)
{
    tn_open_json(w, l->format, '[');
    for (const tn_listed_operator *row = l->rows.items; row < l->rows.items + l->rows.count; row++) {
        tn_open_json(w, NULL, '{');
        tn_put_text(w, "name", row->name);
        tn_put_text(w, "kind", row->kind);
        tn_put_flag(w, "supported", row->supported);
        if (row->domain) {
            tn_put_text(w, "domain", row->domain);
            tn_put_integer(w, "first_opset", row->first_opset);
            tn_put_integer(w, "last_opset", row->last_opset);
        }
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
}

static bool belongs(const tn_listed_operator *row, const struct section *section)
{
    return strcmp(row->kind, section->kind) == 0 && row->supported == section->supported;
}

static short_text row_text(const tn_listed_operator *row)
{
    short_text result;
    if (row->domain && !*row->domain)
        (void)snprintf(result.text, sizeof result.text, "`%s` %d-%d", row->name, row->first_opset, row->last_opset);
    else
        (void)snprintf(result.text, sizeof result.text, "`%s%s%s`", row->domain ? row->domain : "",
                       row->domain ? "." : "", row->name);
    return result;
}

static void print_section(const listing *l, const struct section *section)
{
    size_t count = 0;
    for (size_t i = 0; i < l->rows.count; i++)
        count += belongs(&l->rows.items[i], section);
    printf("\n## %s (%zu)\n\n%s", section->title, count, section->about);
    int column = 0;
    for (const tn_listed_operator *row = l->rows.items; row < l->rows.items + l->rows.count; row++) {
        if (!belongs(row, section))
            continue;
        short_text entry = row_text(row);
        if (column + text_width(entry.text) + 2 > PAGE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%s%s%s", column ? " " : "", entry.text, --count ? "," : "\n");
    }
}

static void print_page(const listing *listings, size_t count)
{
    printf("# Supported layers and operators\n\n"
           "`tenon operators` prints this page from the importers' tables, and `make docs` saves it. Anything that is "
           "not\n"
           "supported is refused by name, as is any unsupported option of a listed entry. `tenon inspect MODEL` tells\n"
           "whether one model compiles.\n");
    for (size_t i = 0; i < TN_COUNT(sections); i++)
        for (const listing *l = listings; l < listings + count; l++)
            if (strcmp(l->format, sections[i].format) == 0)
                print_section(l, &sections[i]);
}

static tenon_status print_listings(const arguments *args, listing *listings, size_t count, tenon_error *error)
{
    for (listing *l = listings; l < listings + count; l++) {
        l->list(keep_row, l);
        if (l->failed)
            return tn_out_of_memory(error);
        qsort(l->rows.items, l->rows.count, sizeof *l->rows.items, compare_rows);
    }
    if (!args->text[OPTION_JSON]) {
        print_page(listings, count);
        return TENON_OK;
    }
    tn_buffer json = {0};
    tn_json_writer w = {.text = &json};
    tn_open_json(&w, NULL, '{');
    for (size_t i = 0; i < count; i++)
        put_rows(&w, &listings[i]);
    tn_close_json(&w, '}');
    return print_buffer(&json, error);
}

tenon_status operators_command(const arguments *args, tenon_error *error)
{
    listing listings[] = {{"keras", .list = tn_list_keras_operators},
                          {"tflite", .list = tn_list_tflite_operators},
                          {"onnx", .list = tn_list_onnx_operators}};
    tenon_status status = print_listings(args, listings, TN_COUNT(listings), error);
    for (size_t i = 0; i < TN_COUNT(listings); i++)
        tn_arena_free(&listings[i].arena);
    return status;
}
