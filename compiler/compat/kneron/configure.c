#include "compiler/compat/kneron/configure.h"

#include "compiler/compat/neo.h"
#include "compiler/data/folder.h"
#include "compiler/data/samples.h"
#include "compiler/transform/boundary.h"

#include <math.h>
#include <sys/stat.h>

/* Past this, a sigmoid is within 1/2900 of 0 or 1. */
#define SIGMOID_SPAN 8

static tenon_status read_config(const tenon_options *options, bool wants_model, tn_config *config, tenon_error *error)
{
    config->options = *options;
    config->options.arena = (tn_arena){0};
    config->options.config = NULL;
    config->options.preprocess = (tn_preprocess_request){0};
    config->file = tn_config_at(options->config, &config->options, &config->options.arena, false);
    return tn_read_input_params(&config->file, wants_model, &config->params, error);
}

/* ---- Preprocessing ---- */

static tenon_status choose_preprocessing(const tn_input_params *params, const tenon_options *options,
                                         tn_preprocess_request *request, tenon_error *error)
{
    *request = options->preprocess;
    if (!tn_has_scaling(request)) {
        if (!params->method && !params->mean)
            return tn_fail(error, TENON_BAD_MODEL,
                           "preprocess.img_preprocess_method: the arithmetic of 'customized' is not in the file; give "
                           "it with --mean and --std, or as preprocess.normalize");
        request->method = params->method;
        request->mean = params->mean;
        request->std = params->std;
    }
    if (!request->color)
        request->color = params->color;
    if (!tn_option_given(options, "keep-aspect-ratio") && !tn_option_given(options, "pad-mode"))
        request->fit = params->fit;
    if (!tn_option_given(options, "rotate"))
        request->quarter_turns = params->quarter_turns;
    if (!tn_option_given(options, "crop")) {
        request->crop_x = (uint32_t)params->crop_x;
        request->crop_y = (uint32_t)params->crop_y;
        request->crop_width = (uint32_t)params->crop_width;
        request->crop_height = (uint32_t)params->crop_height;
    }
    return TENON_OK;
}

static void check_radix(const tn_config *config, const tn_port *input)
{
    double largest = 0;
    for (int c = 0; c < 3; c++) {
        double mean = input->preprocess->mean[c], std = input->preprocess->std[c];
        largest = fmax(largest, fmax(fabs(mean / std), fabs((255 - mean) / std)));
    }
    int radix = (int)config->params.radix, fitting = 7 - (int)ceil(log2(largest));
    if (radix > fitting)
        tn_warn_config(&config->file,
                       "preprocess.radix is %d, which clips input '%s' at %g, but its values reach %.4g; %d would fit",
                       radix, input->name, ldexp(128, -radix), largest, fitting);
}

/* An input that is not shaped like an image takes neither the preprocessing nor the radix. */
static tenon_status prepare_input(tn_config *config, const tn_preprocess_request *request, tn_graph *graph,
                                  tn_port *input, tenon_error *error)
{
    tenon_status status = tn_accept_images(graph, input, request, error);
    if (status == TENON_BAD_MODEL && input->value->type.shape.rank != 4) {
        tn_warn_config(&config->file, "input '%s' is %s, so preprocess does not apply, and it needs .npy samples",
                       input->name, tn_type_text(&input->value->type).text);
        return TENON_OK;
    }
    if (status != TENON_OK) {
        tn_prefix_error(error, "preprocess.img_channel and preprocess.img_preprocess_method: ");
        return status;
    }
    check_radix(config, input);
    tn_fixed_scale scale = {input->name, ldexpf(1, -(int)config->params.radix)};
    return TN_PUSH(config->file.arena, &config->options.quantize.fixed_scales, scale) ? TENON_OK
                                                                                      : tn_out_of_memory(error);
}

/* ---- Calibration ---- */

/* Tries the first sample, so that a fault of the whole folder is reported with its field. */
static tenon_status check_images(tn_config *config, const tn_config_path *images, const tn_port *input,
                                 tenon_error *error)
{
    TN_TRY(tn_require_config_path(images, error));
    tenon_port port = tn_public_port(input);
    void *sample = tn_arena_array(config->file.arena, port.bytes, 1);
    tenon_samples *samples = NULL;
    tenon_status status = sample ? tn_open_data_set(images->path, &port, &config->options.limits, &samples, error)
                                 : tn_out_of_memory(error);
    if (status == TENON_OK)
        status = tenon_samples_read(samples, 0, sample, error);
    tenon_samples_close(samples);
    if (status != TENON_OK)
        tn_prefix_error(error, "%s: ", images->field);
    return status;
}

static tenon_status find_calibration(const tn_config *config, const tn_port *input, const tn_input_images **entry,
                                     tenon_error *error)
{
    *entry = tn_find_input_images(&config->params.calibration, input->name);
    if (!*entry)
        return tn_fail(error, TENON_BAD_MODEL, "model_info.model_inputs has no entry whose model_input_name is '%s'",
                       input->name);
    return TENON_OK;
}

static tenon_status add_calibration(tn_config *config, const tn_port *input, tenon_error *error)
{
    const tn_input_images *entry;
    TN_TRY(find_calibration(config, input, &entry, error));
    TN_TRY(check_images(config, &entry->images, input, error));
    const char *operand = tn_arena_format(config->file.arena, "%s=%s", input->name, entry->images.path);
    return operand && TN_PUSH(config->file.arena, &config->options.calibration, operand) ? TENON_OK
                                                                                         : tn_out_of_memory(error);
}

static void warn_of_surplus(const tn_config *config, const tn_input_images_list *list, const char *field,
                            const tn_graph *graph)
{
    for (size_t i = 0; i < list->count; i++) {
        bool known = false;
        for (size_t input = 0; input < graph->inputs.count; input++)
            known |= strcmp(graph->inputs.items[input].name, list->items[i].input) == 0;
        if (!known)
            tn_warn_config(&config->file, "%s[%zu] is ignored: the model has no input '%s'", field, i,
                           list->items[i].input);
    }
}

static tenon_status configure(tn_config *config, const tenon_options *options, tn_graph *graph, tenon_error *error)
{
    const tn_input_params *params = &config->params;
    warn_of_surplus(config, &params->calibration, "model_info.model_inputs", graph);
    warn_of_surplus(config, &params->simulation, "simulator_img_files", graph);
    tn_preprocess_request request;
    TN_TRY(choose_preprocessing(params, options, &request, error));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        TN_TRY(prepare_input(config, &request, graph, &graph->inputs.items[i], error));
        if (!options->calibration.count && !options->ranges_in)
            TN_TRY(add_calibration(config, &graph->inputs.items[i], error));
    }
    tn_quantize_settings *settings = &config->options.quantize;
    if (params->outlier > 0 && !tn_option_given(options, "ranges") && !tn_option_given(options, "percentile")) {
        settings->range_method = TN_RANGE_PERCENTILE;
        settings->kept_fraction = params->outlier;
    }
    if (params->quantize_mode == TN_QUANTIZE_MODE_POST_SIGMOID)
        settings->output_limit = SIGMOID_SPAN;
    return TENON_OK;
}

/* ---- Simulation ---- */

/* The input's simulator image, or else the first of its calibration folder. */
static tenon_status choose_sample(tn_config *config, const tn_port *input, const char **operand, tenon_error *error)
{
    const tn_input_images *entry = tn_find_input_images(&config->params.simulation, input->name);
    if (!entry)
        TN_TRY(find_calibration(config, input, &entry, error));
    TN_TRY(check_images(config, &entry->images, input, error));
    struct stat about;
    tn_sample_folder found = {0};
    if (stat(entry->images.path, &about) == 0 && S_ISDIR(about.st_mode))
        TN_TRY(tn_find_samples(entry->images.path, config->file.arena, &found, error));
    *operand = tn_arena_format(config->file.arena, "%s=%s", input->name,
                               found.files.count ? found.files.items[0] : entry->images.path);
    return *operand ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_choose_config_samples(tn_config *config, const tn_graph *graph, const char *const **samples,
                                      tenon_error *error)
{
    const char **operands = TN_NEW(config->file.arena, const char *, graph->inputs.count);
    tenon_status status = operands ? TENON_OK : tn_out_of_memory(error);
    for (size_t i = 0; i < graph->inputs.count && status == TENON_OK; i++)
        status = choose_sample(config, &graph->inputs.items[i], &operands[i], error);
    *samples = operands;
    return tn_blame_input(status, config->file.path, error);
}

/* ---- The whole file ---- */

tenon_status tn_import_by_config(const char *path, const tenon_options *options, tn_config *config, tn_model *model,
                                 tenon_error *error)
{
    TN_TRY(tn_blame_input(read_config(options, !path, config, error), options->config, error));
    config->model_path = path ? path : config->params.model.path;
    TN_TRY(tn_import_model(config->model_path, &config->options, model, error));
    return tn_blame_input(configure(config, options, &model->graph, error), options->config, error);
}

void tn_config_free(tn_config *config)
{
    tn_arena_free(&config->options.arena);
}
