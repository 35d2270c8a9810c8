#include "compiler/compat/kneron/configure.h"

#include "compiler/data/folder.h"
#include "compiler/data/samples.h"
#include "compiler/transform/boundary.h"

#include <math.h>
#include <sys/stat.h>

/* Past this, a sigmoid is within 1/2900 of 0 or 1. */
#define SIGMOID_SPAN 8

tenon_status tn_read_kneron_config(tn_kneron_config *config, tenon_options *options, const char **model_path,
                                   tenon_error *error)
{
    config->file = tn_config_at(options->config, options, &options->arena, false);
    config->request = options->boundary.preprocess;
    options->boundary.preprocess = (tn_preprocess_request){0};
    TN_TRY(tn_read_input_params(&config->file, !*model_path, &config->params, error));
    if (!*model_path)
        *model_path = config->params.model.path;
    return TENON_OK;
}

/* ---- Preprocessing ---- */

static tenon_status choose_preprocessing(const tn_input_params *params, tn_preprocess_request *request,
                                         tenon_error *error)
{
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
    if (!request->has_fit)
        request->fit = params->fit;
    if (!request->has_rotation)
        request->quarter_turns = params->quarter_turns;
    if (!request->has_crop) {
        request->crop_x = (uint32_t)params->crop_x;
        request->crop_y = (uint32_t)params->crop_y;
        request->crop_width = (uint32_t)params->crop_width;
        request->crop_height = (uint32_t)params->crop_height;
    }
    return TENON_OK;
}

static void check_radix(const tn_kneron_config *config, const tn_port *input)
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
static tenon_status prepare_input(tn_kneron_config *config, tenon_options *options, tn_graph *graph, tn_port *input,
                                  tenon_error *error)
{
    tenon_status status = tn_accept_images(graph, input, &config->request, error);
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
    return TN_PUSH(config->file.arena, &options->quantize.fixed_scales, scale) ? TENON_OK : tn_out_of_memory(error);
}

/* ---- Calibration ---- */

/* Tries the first sample, so that a fault of the whole folder is reported with its field. */
static tenon_status check_images(tn_kneron_config *config, const tn_config_path *images, const tn_port *input,
                                 tenon_error *error)
{
    TN_TRY(tn_require_config_path(images, error));
    tenon_port port = tn_public_port(input);
    void *sample = tn_arena_array(config->file.arena, port.bytes, 1);
    tenon_samples *samples = NULL;
    tenon_status status =
        sample ? tn_open_samples(images->path, &port, TN_DATA_SET_RULES(config->file.limits, false), &samples, error)
               : tn_out_of_memory(error);
    if (status == TENON_OK)
        status = tenon_samples_read(samples, 0, sample, error);
    tenon_samples_close(samples);
    return tn_name_failure(status, images->field, error);
}

static tenon_status find_calibration(const tn_kneron_config *config, const tn_port *input,
                                     const tn_input_images **entry, tenon_error *error)
{
    *entry = tn_find_input_images(&config->params.calibration, input->name);
    if (!*entry)
        return tn_fail(error, TENON_BAD_MODEL, "model_info.model_inputs has no entry whose model_input_name is '%s'",
                       input->name);
    return TENON_OK;
}

static tenon_status add_calibration(tn_kneron_config *config, tenon_options *options, const tn_port *input,
                                    tenon_error *error)
{
    const tn_input_images *entry;
    TN_TRY(find_calibration(config, input, &entry, error));
    TN_TRY(check_images(config, &entry->images, input, error));
    const char *operand = tn_arena_format(config->file.arena, "%s=%s", input->name, entry->images.path);
    return operand && TN_PUSH(config->file.arena, &options->calibration, operand) ? TENON_OK : tn_out_of_memory(error);
}

static void warn_of_surplus(const tn_kneron_config *config, const tn_input_images_list *list, const char *field,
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

tenon_status tn_apply_kneron_config(tn_kneron_config *config, tenon_options *options, tn_graph *graph,
                                    tenon_error *error)
{
    const tn_input_params *params = &config->params;
    warn_of_surplus(config, &params->calibration, "model_info.model_inputs", graph);
    warn_of_surplus(config, &params->simulation, "simulator_img_files", graph);
    bool needs_samples = !options->calibration.count && !options->ranges_in;
    TN_TRY(choose_preprocessing(params, &config->request, error));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        TN_TRY(prepare_input(config, options, graph, &graph->inputs.items[i], error));
        if (needs_samples)
            TN_TRY(add_calibration(config, options, &graph->inputs.items[i], error));
    }
    tn_quantize_settings *settings = &options->quantize;
    if (params->outlier > 0 && !options->given.range_method) {
        settings->range_method = TN_RANGE_PERCENTILE;
        settings->kept_fraction = params->outlier;
    }
    if (params->quantize_mode == TN_QUANTIZE_MODE_POST_SIGMOID)
        settings->output_limit = SIGMOID_SPAN;
    return TENON_OK;
}

/* ---- Simulation ---- */

/* The input's simulator image, or else the first of its calibration folder. */
static tenon_status choose_sample(tn_kneron_config *config, const tn_port *input, const char **operand,
                                  tenon_error *error)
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

tenon_status tn_choose_kneron_samples(tn_kneron_config *config, const tn_graph *graph, const char *const **samples,
                                      tenon_error *error)
{
    const char **operands = TN_NEW(config->file.arena, const char *, graph->inputs.count);
    tenon_status status = operands ? TENON_OK : tn_out_of_memory(error);
    for (size_t i = 0; i < graph->inputs.count && status == TENON_OK; i++)
        status = choose_sample(config, &graph->inputs.items[i], &operands[i], error);
    *samples = operands;
    return status;
}

/* ---- An entry of a batch file ---- */

tenon_status tn_apply_batch_entry(const tn_batch_entry *entry, tenon_options *options, const char **field,
                                  tenon_error *error)
{
    const tn_config_path *source = entry->radix_json.path ? &entry->radix_json : &entry->input_params;
    if (entry->radix_json.path && entry->input_params.path)
        tn_report_warning(options, "radix_json replaces input_params, whose preprocessing is not read either");
    *field = entry->radix_json.path ? "radix_json" : "input_params";
    if (!source->path && !tn_wants_quantization(options))
        return tn_fail(error, TENON_BAD_MODEL,
                       "missing: a float model needs it, or radix_json, or \"float\": true to stay as it is");
    if (source->path && !source->exists)
        return tn_fail(error, TENON_IO_ERROR, "cannot find '%s'", source->path);
    *(entry->radix_json.path ? &options->ranges_in : &options->config) = source->path;
    return TENON_OK;
}
