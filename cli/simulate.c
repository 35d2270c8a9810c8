#include "cli/table.h"

static double number_field(const json_object *object, const char *key)
{
    return json_object_get_double(field(object, key));
}

static void print_arithmetic(const json_object *layer)
{
    printf("%s", field(layer, "float_reason") ? "float: " : "integers");
    print_text(stdout, text_field(layer, "float_reason"), 0);
    printf("%s\n", json_object_get_boolean(field(layer, "rescaled")) ? " (rescaled)" : "");
}

static void print_layers(const json_object *layers)
{
    int name_width = column_width(layers, "name", "Layer"), kind_width = column_width(layers, "kind", "Kind");
    if (length(layers))
        printf("%-*s  %-*s  SQNR dB   Cosine  Loss dB  Clipped  Runs in\n", name_width, "Layer", kind_width, "Kind");
    for (size_t i = 0; i < length(layers); i++) {
        const json_object *layer = json_object_array_get_idx(layers, i);
        print_cell(text_field(layer, "name"), name_width);
        print_cell(text_field(layer, "kind"), kind_width);
        printf("%7.1f  %7.4f  %7.1f  %6.2f%%  ", number_field(layer, "sqnr_db"), number_field(layer, "cosine"),
               number_field(layer, "loss_db"), 100 * number_field(layer, "clipped"));
        print_arithmetic(layer);
    }
    printf("%s", length(layers) ? "\n" : "");
}

static void print_unmatched(const json_object *layers)
{
    int width = column_width(layers, "name", "");
    for (size_t i = 0; i < length(layers); i++) {
        const json_object *layer = json_object_array_get_idx(layers, i);
        printf("%s  ", i ? "" : "Not compared:\n");
        print_cell(text_field(layer, "name"), width);
        printf("%s; runs in ", text_field(layer, "reason"));
        print_arithmetic(layer);
    }
    printf("%s", length(layers) ? "\n" : "");
}

static void print_worst(const json_object *layers)
{
    if (!length(layers))
        return;
    printf("Where accuracy goes:\n");
    for (size_t i = 0; i < length(layers); i++) {
        const json_object *layer = json_object_array_get_idx(layers, i);
        printf("%zu. ", i + 1);
        print_text(stdout, text_field(layer, "name"), 0);
        printf(" loses %.1f dB\n   %s\n", number_field(layer, "loss_db"), text_field(layer, "advice"));
    }
    const json_object *options = field(json_object_array_get_idx(layers, 0), "options");
    if (length(options))
        printf("To trade speed for accuracy, give 'tenon quantize' the option %s, with --activations auto.\n",
               json_object_get_string(json_object_array_get_idx(options, 0)));
    putchar('\n');
}

static void print_outputs(const json_object *outputs)
{
    int width = column_width(outputs, "name", "Output");
    printf("%-*s  SQNR dB   Cosine  Largest error\n", width, "Output");
    for (size_t i = 0; i < length(outputs); i++) {
        const json_object *output = json_object_array_get_idx(outputs, i);
        print_cell(text_field(output, "name"), width);
        printf("%7.1f  %7.4f  %13s\n", number_field(output, "sqnr_db"), number_field(output, "cosine"),
               field(output, "max_error") ? text_field(output, "max_error") : "not finite");
    }
    putchar('\n');
}

static void print_model(const char *title, const json_object *model)
{
    printf("%-10s %s bundle, %s of RAM", title, size_text(count_field(model, "bundle_bytes")).text,
           size_text(count_field(model, "arena_bytes")).text);
    if (field(model, "median_ms"))
        printf(", %.3f ms", number_field(model, "median_ms"));
    if (field(model, "top1"))
        printf(", top-1 %.1f%%", 100 * number_field(model, "top1"));
    putchar('\n');
}

static void print_verdict(const json_object *root)
{
    printf("%-10s %s", "Samples:", count_text(count_field(root, "samples")).text);
    if (field(root, "agreement"))
        printf(", with the same top class in %.1f%%", 100 * number_field(root, "agreement"));
    printf("\n%-10s ", "Bit exact:");
    if (field(root, "difference")) {
        printf("NO, which is a fault in Tenon: ");
        print_text(stdout, text_field(root, "difference"), 0);
        putchar('\n');
    } else if (!field(root, "bit_exact")) {
        printf("not checked; %s\n", json_object_get_boolean(field(root, "unquantized"))
                                        ? "the second model is a float one"
                                        : "there are no 8-bit kernels to compare");
    } else if (count_field(root, "checked_operators")) {
        printf("yes; %s integer operators on the %s kernels equal the reference\n",
               text_field(root, "checked_operators"), text_field(root, "isa"));
    } else {
        printf("yes; the %s kernels equal the portable ones\n", text_field(root, "isa"));
    }
}

static void print_findings(const arguments *args, const json_object *root)
{
    (void)args;
    print_layers(field(root, "layers"));
    print_unmatched(field(root, "unmatched_layers"));
    print_worst(field(root, "worst_layers"));
    print_outputs(field(root, "outputs"));
    print_model("Float:", field(root, "float"));
    print_model("Quantised:", field(root, "quantized"));
    print_verdict(root);
}

/* The findings are delivered even if they show a fault. */
static tenon_status deliver(const arguments *args, const tenon_bytes *json, tenon_error *error)
{
    json_object *root = json_tokener_parse(tenon_bytes_data(json));
    if (!root)
        return tn_out_of_memory(error);
    const json_object *notes = field(root, "notes");
    for (size_t i = 0; i < length(notes); i++)
        print_message("note", json_object_get_string(json_object_array_get_idx(notes, i)));
    tenon_status status = print_result(args, json, print_findings, error);
    if (status == TENON_OK && field(root, "difference"))
        status = tn_fail(error, TENON_INTERNAL_ERROR, "%s", text_field(root, "difference"));
    json_object_put(root);
    return status;
}

tenon_status simulate_command(const arguments *args, tenon_error *error)
{
    const char *report = args->text[OPTION_REPORT];
    if (report)
        TN_TRY(tenon_options_reserve_output(args->library_options, report, error));
    size_t models = args->config ? 0 : 1; /* among the inputs */
    tenon_bytes *json, *html = NULL;
    TN_TRY(tenon_simulate(args->file, models ? args->inputs[0] : NULL, (const char *const *)args->inputs + models,
                          args->input_count - models, args->library_options, &json, report ? &html : NULL, error));
    tenon_status status = report ? tenon_bytes_save(html, report, error) : TENON_OK;
    if (status == TENON_OK)
        status = deliver(args, json, error);
    tenon_bytes_free(json);
    tenon_bytes_free(html);
    return status;
}
