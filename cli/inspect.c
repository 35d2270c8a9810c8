/* Prints a description for a person. */
#include "cli/cli.h"
#include "compiler/data/port_shape.h"
#include "compiler/report/inspect/description.h"
#include "compiler/schema/metadata.h"

#include <inttypes.h>

static void print_numbers(const char *title, const float *numbers, const tenon_preprocess *p)
{
    printf(", %s", title);
    for (int i = 0; i < (p->color == TENON_COLOR_GREY ? 1 : 3); i++)
        printf("%c%g", i ? ',' : ' ', (double)numbers[i]);
}

static void print_preprocess(const tenon_preprocess *p)
{
    printf("  accepts images: %s, %s", tn_color_word(p), tn_fit_word(p));
    if (p->pad_color[0] || p->pad_color[1] || p->pad_color[2])
        print_numbers("pad colour", (float[]){p->pad_color[0], p->pad_color[1], p->pad_color[2]}, p);
    if (p->shorter_side)
        printf(", shorter side %u", p->shorter_side);
    if (p->filter != TENON_FILTER_PILLOW)
        printf(", %s filter", tn_filter_word(p));
    print_numbers("mean", p->mean, p);
    print_numbers("std", p->std, p);
    if (p->crop_width)
        printf(", crop %u,%u,%u,%u", p->crop_x, p->crop_y, p->crop_width, p->crop_height);
    if (p->quarter_turns)
        printf(", turned %u degrees clockwise", 90 * p->quarter_turns);
}

static void print_size_names(const tenon_port *port)
{
    const char *separator = "  sizes: ";
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        if (!port->size_names[axis])
            continue;
        print_between(separator, port->size_names[axis], "");
        separator = ", ";
    }
}

static void print_ports(const char *title, const tenon_described_port *ports, size_t count)
{
    int width = 0;
    for (size_t i = 0; i < count; i++)
        width = widen(width, ports[i].port->name);
    printf("\n%s\n", title);
    for (size_t i = 0; i < count; i++) {
        const tenon_port *port = ports[i].port;
        printf("  ");
        print_cell(port->name, width);
        if (ports[i].rank_is_open)
            printf("%s[?,...]", tenon_dtype_name(port->dtype));
        else
            printf("%s[%s]", tenon_dtype_name(port->dtype), tn_port_sizes(port, ",").text);
        print_size_names(port);
        if (ports[i].alias)
            print_between("  also called ", ports[i].alias, "");
        if (port->scale != 0)
            printf("  scale %g, zero point %d", (double)port->scale, (int)port->zero_point);
        if (port->preprocess)
            print_preprocess(port->preprocess);
        if (port->holds_boxes) {
            print_between("  boxes from ", port->decoder, "");
            printf(port->max_iou != 0 ? ", with scores above %g and IoU up to %g" : ", with scores above %g",
                   (double)port->min_score, (double)port->max_iou);
        }
        if (port->class_count)
            printf("  %zu class names", port->class_count);
        putchar('\n');
    }
}

static void print_metadata(const tenon_description *d)
{
    enum {
        MOST_SHOWN_BYTES = 100
    };
    int width = 0;
    for (size_t i = 0; i < d->metadata_count; i++)
        width = widen(width, d->metadata[i].key);
    for (size_t i = 0; i < d->metadata_count; i++) {
        const char *value = d->metadata[i].value;
        printf("%s  ", i ? "" : "\nMetadata\n");
        print_cell(d->metadata[i].key, width);
        if (strlen(value) > MOST_SHOWN_BYTES || strchr(value, '\n'))
            printf("(%s of text, which --json shows)\n", size_text(strlen(value)).text);
        else
            print_between("", value, "\n");
    }
}

static short_text results_text(const tenon_described_layer *layer)
{
    short_text all = {""};
    for (size_t i = 0; i < layer->result_count; i++) {
        const tenon_tensor_type *type = &layer->results[i];
        size_t used = strlen(all.text);
        (void)snprintf(all.text + used, sizeof all.text - used, "%s%.200s", i ? " " : "",
                       type_text(type->dtype, type->rank, type->dims).text);
    }
    return all;
}

static short_text cost_text(int64_t cost)
{
    return cost < 0 ? (short_text){"?"} : count_text((uint64_t)cost);
}

static void print_layer(const tenon_described_layer *layer, const int widths[3])
{
    print_cell(layer->name, widths[0]);
    print_cell(layer->kind, widths[1]);
    print_cell(results_text(layer).text, widths[2]);
    if (layer->unsupported) {
        print_between("UNSUPPORTED: ", layer->unsupported, "\n");
        return;
    }
    printf("%12s %15s", cost_text(layer->parameters).text, cost_text(layer->multiply_adds).text);
    for (size_t i = 0; i < layer->tensor_count; i++)
        print_between(i ? ", " : "  ", layer->tensors[i], "");
    putchar('\n');
}

static void print_layers(const tenon_description *d)
{
    int widths[] = {text_width("Layer"), text_width("Kind"), text_width("Results")};
    for (size_t i = 0; i < d->layer_count; i++) {
        widths[0] = widen(widths[0], d->layers[i].name);
        widths[1] = widen(widths[1], d->layers[i].kind);
        widths[2] = widen(widths[2], results_text(&d->layers[i]).text);
    }
    printf("\n%-*s  %-*s  %-*s  %12s %15s  Tensors\n", widths[0], "Layer", widths[1], "Kind", widths[2], "Results",
           "Parameters", "Multiply-adds");
    for (size_t i = 0; i < d->layer_count; i++)
        print_layer(&d->layers[i], widths);
    print_layer(&(tenon_described_layer){"Total", "", .parameters = d->parameters, .multiply_adds = d->multiply_adds},
                widths);
}

static void print_bundle(const tenon_bundle_info *bundle, const tenon_listed_model *models)
{
    printf("\n%s, ", size_text(bundle->file_bytes).text);
    if (bundle->compressed)
        printf("compressed from %s", size_text(bundle->plain_bytes).text);
    else
        printf("not compressed");
    printf(", %sencrypted", bundle->encrypted ? "" : "not ");
    if (bundle->has_load_address)
        printf(", load address 0x%08" PRIx64, bundle->load_address);
    printf("\n\nModels\n");
    for (size_t i = 0; i < bundle->model_count; i++) {
        printf("  id %u, version %04x", models[i].id, models[i].version);
        print_between(models[i].dedicated_outputs ? ", dedicated outputs  " : "  ", models[i].name, "\n");
    }
}

static void print_bytes(const char *title, uint64_t bytes, const char *meaning)
{
    printf("  %-6s%13s bytes %s", title, count_text(bytes).text, meaning);
}

static void print_memory(const tenon_description *d)
{
    printf("\nCompiled for %s, in %" PRIu64 " steps\n", d->target, d->step_count);
    print_bytes("Flash", d->flash_bytes, "as a bundle");
    printf(", with %s of weights\n", size_text(d->weight_bytes).text);
    print_bytes("RAM", d->arena_bytes, "of working memory, inputs and outputs included\n");
    if (d->bundle_arena_bytes > d->arena_bytes)
        print_bytes("", d->bundle_arena_bytes, "with the bundle's other models\n");
    if (!d->peak_bytes)
        return;
    print_bytes("Peak", d->peak_bytes, "in use");
    printf(" at step %" PRIu64 ", %s", d->peak_step, d->peak_kind);
    print_between(" '", d->peak_layer, "'\n");
}

tenon_status print_description(const arguments *args, const tenon_description *d, tenon_error *error)
{
    if (args->text[OPTION_JSON]) {
        tn_buffer json = {0};
        tn_description_json(d, &json);
        return print_buffer(&json, error);
    }
    print_text(stdout, args->file, 0);
    printf(" (%s)\n", d->format);
    if (d->bundle)
        print_bundle(d->bundle, d->models);
    for (size_t i = 0; i < d->signature_count; i++)
        print_between(i ? "  " : "\nSignatures\n  ", d->signatures[i], "\n");
    print_ports("Inputs", d->inputs, d->input_count);
    print_ports("Outputs", d->outputs, d->output_count);
    print_metadata(d);
    if (!d->bundle)
        print_layers(d);
    if (d->problem) {
        printf("\nThis model cannot be compiled.\n");
        (void)fflush(stdout);
        print_warning(NULL, d->problem);
    } else {
        print_memory(d);
    }
    return TENON_OK;
}
