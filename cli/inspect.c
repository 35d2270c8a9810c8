#include "cli/session.h"
#include "cli/table.h"

#include <inttypes.h>
#include <string.h>

static void append(short_text *to, const char *separator, const char *text)
{
    size_t used = strlen(to->text);
    (void)snprintf(to->text + used, sizeof to->text - used, "%s%s", separator, text);
}

static void append_type(short_text *to, const json_object *typed)
{
    const json_object *shape = field(typed, "shape");
    append(to, *to->text ? " " : "", text_field(typed, "dtype"));
    append(to, "", shape ? "[" : "[?,...");
    for (size_t axis = 0; axis < length(shape); axis++) {
        json_object *size = json_object_array_get_idx(shape, axis);
        append(to, axis ? "," : "", json_object_get_int64(size) < 0 ? "?" : json_object_get_string(size));
    }
    append(to, "", "]");
}

static void print_numbers(const json_object *object, const char *key)
{
    printf(", %s", key);
    for (size_t i = 0; i < length(field(object, key)); i++)
        printf("%c%g", i ? ',' : ' ', json_object_get_double(json_object_array_get_idx(field(object, key), i)));
}

static void print_preprocess(const json_object *preprocess)
{
    printf("  accepts images: %s, %s", text_field(preprocess, "color"), text_field(preprocess, "fit"));
    print_numbers(preprocess, "mean");
    print_numbers(preprocess, "std");
    if (json_object_get_int64(json_object_array_get_idx(field(preprocess, "crop"), 2)))
        print_numbers(preprocess, "crop");
    if (count_field(preprocess, "quarter_turns"))
        printf(", turned %" PRIu64 " degrees clockwise", 90 * count_field(preprocess, "quarter_turns"));
}

static void print_ports(const json_object *root, const char *key)
{
    const json_object *ports = field(root, key);
    int width = column_width(ports, "name", "");
    printf("\n%s\n", key);
    for (size_t i = 0; i < length(ports); i++) {
        const json_object *port = json_object_array_get_idx(ports, i), *preprocess = field(port, "preprocess");
        short_text type = {""};
        append_type(&type, port);
        printf("  ");
        print_cell(text_field(port, "name"), width);
        printf("%s", type.text);
        if (field(port, "alias")) {
            printf("  also called ");
            print_text(stdout, text_field(port, "alias"), 0);
        }
        const json_object *bounded = field(port, "bounded_axes");
        for (size_t n = 0; n < length(bounded); n++)
            printf("  at most, along axis %s", json_object_get_string(json_object_array_get_idx(bounded, n)));
        if (field(port, "scale"))
            printf("  scale %g, zero point %s", json_object_get_double(field(port, "scale")),
                   text_field(port, "zero_point"));
        if (preprocess)
            print_preprocess(preprocess);
        putchar('\n');
    }
}

static short_text results_text(const json_object *layer)
{
    short_text result = {""};
    for (size_t i = 0; i < length(field(layer, "results")); i++)
        append_type(&result, json_object_array_get_idx(field(layer, "results"), i));
    return result;
}

typedef struct layer_columns {
    int name, kind, results;
} layer_columns;

static void print_row_start(layer_columns widths, const char *name, const char *kind, const char *results)
{
    print_cell(name, widths.name);
    print_cell(kind, widths.kind);
    print_cell(results, widths.results);
}

static short_text cost_text(const json_object *layer, const char *key)
{
    return field(layer, key) ? count_text(count_field(layer, key)) : (short_text){"?"};
}

static void print_row_end(const json_object *layer)
{
    printf("%12s %15s", cost_text(layer, "parameters").text, cost_text(layer, "multiply_adds").text);
    for (size_t i = 0; i < length(field(layer, "tensors")); i++) {
        printf("%s", i ? ", " : "  ");
        print_text(stdout, json_object_get_string(json_object_array_get_idx(field(layer, "tensors"), i)), 0);
    }
    putchar('\n');
}

static void print_layers(const json_object *root)
{
    const json_object *layers = field(root, "layers");
    layer_columns widths = {column_width(layers, "name", "Layer"), column_width(layers, "kind", "Kind"),
                            text_width("Results")};
    for (size_t i = 0; i < length(layers); i++)
        widths.results = widen(widths.results, results_text(json_object_array_get_idx(layers, i)).text);
    putchar('\n');
    print_row_start(widths, "Layer", "Kind", "Results");
    printf("%12s %15s  %s\n", "Parameters", "Multiply-adds", "Tensors");
    for (size_t i = 0; i < length(layers); i++) {
        const json_object *layer = json_object_array_get_idx(layers, i);
        print_row_start(widths, text_field(layer, "name"), text_field(layer, "kind"), results_text(layer).text);
        if (field(layer, "unsupported")) {
            printf("UNSUPPORTED: ");
            print_text(stdout, text_field(layer, "unsupported"), 0);
            putchar('\n');
        } else {
            print_row_end(layer);
        }
    }
    print_row_start(widths, "Total", "", "");
    print_row_end(root);
}

static void print_packing(const json_object *root)
{
    printf("\n%s, ", size_text(count_field(root, "file_bytes")).text);
    if (json_object_get_boolean(field(root, "compressed")))
        printf("compressed from %s", size_text(count_field(root, "plain_bytes")).text);
    else
        printf("not compressed");
    printf(", %sencrypted", json_object_get_boolean(field(root, "encrypted")) ? "" : "not ");
    if (field(root, "load_address"))
        printf(", load address 0x%08" PRIx64, count_field(root, "load_address"));
    putchar('\n');
}

static void print_models(const json_object *models)
{
    printf("\nModels\n");
    for (size_t i = 0; i < length(models); i++) {
        const json_object *model = json_object_array_get_idx(models, i);
        printf("  id %s, version %04" PRIx64 "%s  ", text_field(model, "id"), count_field(model, "version"),
               json_object_get_boolean(field(model, "dedicated_outputs")) ? ", dedicated outputs" : "");
        print_text(stdout, text_field(model, "name"), 0);
        putchar('\n');
    }
}

static void print_bytes(const char *title, const json_object *object, const char *key)
{
    printf("  %-6s%13s bytes", title, count_text(count_field(object, key)).text);
}

static void print_memory(const json_object *root)
{
    printf("\nCompiled for %s, in %s steps\n", text_field(root, "target"), text_field(root, "steps"));
    print_bytes("Flash", root, "flash_bytes");
    printf(" as a bundle, with %s of weights\n", size_text(count_field(root, "weight_bytes")).text);
    print_bytes("RAM", root, "arena_bytes");
    printf(" of working memory, inputs and outputs included\n");
    if (count_field(root, "bundle_arena_bytes") > count_field(root, "arena_bytes")) {
        print_bytes("", root, "bundle_arena_bytes");
        printf(" with the bundle's other models\n");
    }
    const json_object *peak = field(root, "peak");
    if (!peak)
        return;
    print_bytes("Peak", peak, "bytes");
    printf(" in use at step %s, %s '", text_field(peak, "step"), text_field(peak, "kind"));
    print_text(stdout, text_field(peak, "layer"), 0);
    printf("'\n");
}

static void print_description(const arguments *args, const json_object *root)
{
    print_text(stdout, args->file, 0);
    printf(" (%s)\n", text_field(root, "format"));
    if (field(root, "Models")) {
        print_packing(root);
        print_models(field(root, "Models"));
    }
    for (size_t i = 0; i < length(field(root, "signatures")); i++) {
        printf("%s  ", i ? "" : "\nSignatures\n");
        print_text(stdout, json_object_get_string(json_object_array_get_idx(field(root, "signatures"), i)), 0);
        putchar('\n');
    }
    print_ports(root, "Inputs");
    print_ports(root, "Outputs");
    if (field(root, "layers"))
        print_layers(root);
    if (field(root, "problem")) {
        printf("\nThis model cannot be compiled.\n");
        (void)fflush(stdout);
        print_warning(NULL, text_field(root, "problem"));
    } else {
        print_memory(root);
    }
}

static tenon_status describe(const arguments *args, tenon_bytes **result, tenon_error *error)
{
    if (args->text[OPTION_DUMP])
        return tenon_dump(args->file, args->library_options, args->text[OPTION_DUMP], result, error);
    if (!args->text[OPTION_MODEL_ID] && !args->key_source && !tenon_is_bundle_file(args->file))
        return tenon_inspect(args->file, args->library_options, result, error);
    session s = {0};
    tenon_status status = open_model(&s, args, error);
    if (status == TENON_OK)
        status = tenon_inspect_bundle(s.bundle, s.model, result, error);
    close_session(&s);
    return status;
}

tenon_status inspect_command(const arguments *args, tenon_error *error)
{
    tenon_bytes *description;
    TN_TRY(describe(args, &description, error));
    tenon_status status = TENON_OK;
    if (args->text[OPTION_DUMP])
        print_lines(stdout, tenon_bytes_data(description));
    else
        status = print_result(args, description, print_description, error);
    tenon_bytes_free(description);
    return status;
}
