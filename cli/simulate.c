/* Prints the findings for a person, from the verdict down to each layer. */
#include "cli/cli.h"
#include "compiler/base/file.h"
#include "compiler/report/simulate/findings.h"

#include <inttypes.h>
#include <math.h>

/* The score against labels, or else how alike the two models' answers are. */
static void print_effect(const tenon_findings *f, const char *joint)
{
    tn_score scores[TN_MOST_SCORES];
    if (tn_list_scores(f, scores))
        printf("%s%s changes by %+.1f points", joint, scores[0].name,
               scores[0].values.quantized - scores[0].values.original);
    else if (tn_has_top_class(f))
        printf("%sthe top class changes in %" PRIu64 " of %" PRIu64, joint, f->samples - f->agreeing, f->samples);
    else if (f->boxes && isnan(f->boxes->agreement))
        printf("%sneither model finds a box", joint);
    else if (f->boxes)
        printf("%sthe boxes agree by %.1f%%", joint, 100 * f->boxes->agreement);
    else if (f->masks)
        printf("%sthe two models' masks have a mean IoU of %.1f%%", joint, 100 * f->masks->mean_iou);
    else if (f->rows && f->rows->embedding)
        printf("%sthe embeddings have a mean cosine of %.4f", joint, f->rows->mean_cosine);
}

static void print_verdict(const tenon_findings *f)
{
    double decibels = tn_worst_output_db(f);
    printf("%-10s %s", "Verdict:", f->inexact ? "do not deploy; " : "");
    if (f->output_count)
        printf("%s has an SQNR of %.1f dB",
               f->output_count > 1 ? "the worst output"
               : f->boxes          ? "the raw output"
                                   : "the output",
               decibels);
    if (decibels < TN_LEAST_TARGET_DB)
        printf(", which is POOR (the quantiser aims for %.0f dB or more)", TN_LEAST_TARGET_DB);
    print_effect(f, f->output_count ? ", and " : "");
    putchar('\n');
}

static void print_model(const tenon_findings *f, const char *title, const tenon_model_finding *model)
{
    printf("%-10s %s bundle, %s of RAM", title, size_text(model->bundle_bytes).text,
           size_text(model->arena_bytes).text);
    if (model->median_ms > 0)
        printf(", %.3f ms", model->median_ms);
    tn_score scores[TN_MOST_SCORES];
    for (size_t i = 0, count = tn_list_scores(f, scores); i < count; i++)
        printf(", %s %.1f%s", scores[i].name,
               model == &f->original ? scores[i].values.original : scores[i].values.quantized, scores[i].unit);
    putchar('\n');
}

static void print_boxes(const tenon_box_findings *boxes)
{
    if (boxes->scored_samples)
        printf(", with mAP from the boxes that score %g or more", boxes->scored_from);
    printf("\n%-10s %s float and %s quantised ones score %g or more", "Boxes:", count_text(boxes->original_boxes).text,
           count_text(boxes->quantized_boxes).text, boxes->min_score);
    if (!isnan(boxes->agreement))
        printf("; they form %s pair%s, and agree by %.1f%%", count_text(boxes->pairs).text,
               boxes->pairs == 1 ? "" : "s", 100 * boxes->agreement);
}

static void print_samples(const tenon_findings *f)
{
    printf("%-10s %s", "Samples:", count_text(f->samples).text);
    if (tn_has_top_class(f)) {
        printf(", with the same top class in %.1f%%", 100 * tn_fraction(f->agreeing, f->samples));
    } else if (f->rows) {
        printf("\n%-10s %.4f on average", "Cosine:", f->rows->mean_cosine);
        print_between(" for '", f->rows->output, "'");
        printf(", and %.4f at worst", f->rows->worst_cosine);
        print_between(", on ", f->rows->worst_sample, "");
    } else if (f->masks) {
        printf("\n%-10s the two models' have a mean IoU of %.1f%%, and the same class in %.1f%% of the pixels",
               "Masks:", 100 * f->masks->mean_iou, 100 * f->masks->same_pixels);
    } else if (f->boxes) {
        print_boxes(f->boxes);
    }
    putchar('\n');
}

static void print_checks(const tenon_findings *f)
{
    printf("%-10s ", "Bit exact:");
    if (f->inexact)
        print_between("NO, which is a fault in Tenon: ", f->inexact, "\n");
    else if (!tn_checked_exactness(f))
        printf("not checked; %s\n",
               f->unquantized ? "the second model is a float one" : "there are no 8-bit kernels to compare");
    else if (f->checked_operators)
        printf("yes; %" PRIu64 " integer operators on the %s kernels equal the reference\n", f->checked_operators,
               f->isa);
    else
        printf("yes; the %s kernels equal the portable ones\n", f->isa);
}

static void print_outputs(const tenon_findings *f)
{
    int width = text_width("Output");
    for (size_t i = 0; i < f->output_count; i++)
        width = widen(width, f->outputs[i].name);
    printf("\n%-*s  SQNR dB   Cosine  Largest error\n", width, "Output");
    for (const tenon_output_finding *output = f->outputs; output < f->outputs + f->output_count; output++) {
        print_cell(output->name, width);
        printf("%7.1f  %7.4f  ", output->likeness.sqnr_db, output->likeness.cosine);
        if (isfinite(output->max_error))
            printf("%13.7g\n", output->max_error);
        else
            printf("%13s\n", "not finite");
    }
}

static void print_worst(const tenon_findings *f)
{
    for (size_t i = 0; i < f->worst_count; i++) {
        printf("%s%zu. ", i ? "" : "\nWhere accuracy goes:\n", i + 1);
        print_text(stdout, f->worst[i].layer->name, 0);
        printf(" loses %.1f dB\n   %s\n", f->worst[i].layer->loss_db, f->worst[i].text);
    }
    if (f->worst_count && f->option)
        printf("To trade speed for accuracy, give 'tenon quantize' the option %s, with --activations auto.\n",
               f->option);
}

/* Those that were compared, or else the others. */
static void print_layers(const tenon_findings *f, bool compared)
{
    int name_width = text_width("Layer"), kind_width = text_width("Kind");
    for (size_t i = 0; i < f->layer_count; i++) {
        name_width = widen(name_width, f->layers[i].name);
        kind_width = widen(kind_width, f->layers[i].kind);
    }
    for (size_t i = 0, printed = 0; i < f->layer_count; i++) {
        const tenon_layer_finding *layer = &f->layers[i];
        if (compared != !layer->unmatched)
            continue;
        if (!compared)
            printf("%s  ", printed++ ? "" : "\nNot compared:\n");
        else if (!printed++)
            printf("\n%-*s  %-*s  SQNR dB   Cosine  Loss dB  Clipped  Runs in\n", name_width, "Layer", kind_width,
                   "Kind");
        print_cell(layer->name, name_width);
        if (compared) {
            print_cell(layer->kind, kind_width);
            printf("%7.1f  %7.4f  %7.1f  %6.2f%%  ", layer->likeness.sqnr_db, layer->likeness.cosine, layer->loss_db,
                   100 * tn_fraction(layer->use.clipped, layer->use.count));
        } else {
            printf("%s; runs in ", layer->unmatched);
        }
        print_between(layer->float_reason ? "float: " : "", layer->float_reason ? layer->float_reason : "integers",
                      compared && layer->rescaled ? " (rescaled)\n" : "\n");
    }
}

static tenon_status write_page(const tenon_findings *f, const char *path, tenon_error *error)
{
    tn_buffer page = {0};
    tn_findings_page(f, &page);
    tenon_status status = page.failed ? tn_out_of_memory(error) : tn_write_file(path, page.data, page.size, error);
    tn_buffer_free(&page);
    return status;
}

/* The findings are delivered even if they show a fault. */
static tenon_status deliver(const arguments *args, const tenon_findings *f, tenon_error *error)
{
    if (args->text[OPTION_REPORT])
        TN_TRY(write_page(f, args->text[OPTION_REPORT], error));
    for (size_t i = 0; i < f->note_count; i++)
        print_message("note", f->notes[i]);
    if (args->text[OPTION_JSON]) {
        tn_buffer json = {0};
        tn_findings_json(f, &json);
        TN_TRY(print_buffer(&json, error));
    } else {
        print_verdict(f);
        print_model(f, "Float:", &f->original);
        print_model(f, "Quantised:", &f->quantized);
        print_samples(f);
        print_checks(f);
        if (f->output_count)
            print_outputs(f);
        print_worst(f);
        print_layers(f, true);
        print_layers(f, false);
    }
    return f->inexact ? tn_fail(error, TENON_INTERNAL_ERROR, "%s", f->inexact) : TENON_OK;
}

tenon_status simulate_command(const arguments *args, tenon_error *error)
{
    const char *report = args->text[OPTION_REPORT];
    if (report)
        TN_TRY(tenon_options_reserve_output(args->options, report, error));
    size_t models = args->options->config ? 0 : 1; /* among the inputs */
    tenon_findings *findings;
    TN_TRY(tenon_compare(args->file, models ? args->inputs[0] : NULL, (const char *const *)args->inputs + models,
                         args->input_count - models, args->options, report != NULL, &findings, error));
    tenon_status status = deliver(args, findings, error);
    tenon_findings_free(findings);
    return status;
}
