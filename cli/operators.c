/* Prints the library's list of layers and operators as the page docs/operators.md. */
#include "cli/cli.h"
#include "cli/table.h"

#include <string.h>

enum {
    PAGE_WIDTH = 120
};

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

static bool belongs(const json_object *row, const struct section *section)
{
    return strcmp(text_field(row, "kind"), section->kind) == 0 &&
           (json_object_get_boolean(field(row, "supported")) != 0) == section->supported;
}

static short_text row_text(const json_object *row)
{
    short_text result;
    const char *name = text_field(row, "name"), *domain = text_field(row, "domain");
    if (*domain || !field(row, "first_opset"))
        (void)snprintf(result.text, sizeof result.text, "`%s%s%s`", domain, *domain ? "." : "", name);
    else
        (void)snprintf(result.text, sizeof result.text, "`%s` %s-%s", name, text_field(row, "first_opset"),
                       text_field(row, "last_opset"));
    return result;
}

static void print_section(const json_object *rows, const struct section *section)
{
    size_t count = 0;
    for (size_t i = 0; i < length(rows); i++)
        count += belongs(json_object_array_get_idx(rows, i), section);
    printf("\n## %s (%zu)\n\n%s", section->title, count, section->about);
    int column = 0;
    for (size_t i = 0; i < length(rows); i++) {
        const json_object *row = json_object_array_get_idx(rows, i);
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

static void print_page(const arguments *args, const json_object *root)
{
    (void)args;
    printf("# Supported layers and operators\n\n"
           "`tenon operators` prints this page from the importers' tables, and `make docs` saves it. Anything that is "
           "not\n"
           "supported is refused by name, as is any unsupported option of a listed entry. `tenon inspect MODEL` tells\n"
           "whether one model compiles.\n");
    for (size_t i = 0; i < TN_COUNT(sections); i++)
        print_section(field(root, sections[i].format), &sections[i]);
}

tenon_status operators_command(const arguments *args, tenon_error *error)
{
    tenon_bytes *json;
    TN_TRY(tenon_operators(&json, error));
    tenon_status status = print_result(args, json, print_page, error);
    tenon_bytes_free(json);
    return status;
}
