#include "compiler/driver/options.h"

#include "compiler/base/text.h"
#include "compiler/driver/formats.h"
#include "compiler/export/export.h"

#include <math.h>
#include <stdlib.h>

#define BLAME "InputConfiguration: "

static tenon_status copy_text(tenon_options *options, const char *text, const char **copy, tenon_error *error)
{
    *copy = tn_arena_string(&options->arena, text);
    return *copy ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status add_names(tenon_options *options, tn_name_list *names, const char *text, tenon_error *error)
{
    for (const char *next = text;; next++) {
        next += strspn(next, " ");
        size_t length = strcspn(next, ",");
        if (length == 0)
            return tn_fail(error, TENON_BAD_MODEL, "a name is empty");
        const char *name = tn_arena_copy(&options->arena, next, length);
        if (!name || !TN_PUSH(&options->arena, names, name))
            return tn_out_of_memory(error);
        next += length;
        if (!*next)
            return TENON_OK;
    }
}

/* One finite number for all channels, or three. */
static bool scan_channel_numbers(const char *text, void *result)
{
    float *numbers = result;
    for (int count = 0; count < 3;) {
        char *end;
        numbers[count] = strtof(text, &end);
        if (end == text || !isfinite(numbers[count++]))
            return false;
        text = end + strspn(end, " ");
        if (!*text && count == 1)
            numbers[1] = numbers[2] = numbers[0];
        if (*text++ != ',')
            return !text[-1] && count != 2;
    }
    return false;
}

static tenon_status scan_plainly(tn_number_scanner *scan, const char *text, void *result, const char *expected,
                                 tenon_error *error)
{
    bool valid = tn_scan_plainly(scan, text, result);
    return valid ? TENON_OK : tn_fail(error, TENON_BAD_MODEL, "expected %s", expected);
}

static tenon_status set_channel_numbers(tenon_options *options, const char *text, const float **field,
                                        tenon_error *error)
{
    float *numbers = TN_NEW(&options->arena, float, 3);
    if (!numbers)
        return tn_out_of_memory(error);
    TN_TRY(scan_plainly(scan_channel_numbers, text, numbers, "one number, or three as in 123.7,116.3,103.5", error));
    *field = numbers;
    return TENON_OK;
}

static tenon_status set_constant(tenon_options *options, const char *text, tenon_error *error)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return tn_fail(error, TENON_BAD_MODEL, "expected NAME=FILE.npy");
    tn_named_file constant = {tn_arena_copy(&options->arena, text, (size_t)(equals - text)),
                              tn_arena_string(&options->arena, equals + 1)};
    if (!constant.name || !constant.path || !TN_PUSH(&options->arena, &options->constants, constant))
        return tn_out_of_memory(error);
    return TENON_OK;
}

static tenon_status set_framework(tenon_options *options, const char *text, tenon_error *error)
{
    return tn_find_framework(text, &options->framework, error);
}

static tenon_status set_signature(tenon_options *options, const char *text, tenon_error *error)
{
    return copy_text(options, text, &options->signature, error);
}

static tenon_status set_channels_first(tenon_options *options, const char *text, tenon_error *error)
{
    return add_names(options, &options->channels_first, text, error);
}

static tenon_status set_outputs(tenon_options *options, const char *text, tenon_error *error)
{
    return add_names(options, &options->outputs, text, error);
}

static tenon_status set_method(tenon_options *options, const char *text, tenon_error *error)
{
    return copy_text(options, text, &options->preprocess.method, error);
}

static tenon_status set_mean(tenon_options *options, const char *text, tenon_error *error)
{
    return set_channel_numbers(options, text, &options->preprocess.mean, error);
}

static tenon_status set_std(tenon_options *options, const char *text, tenon_error *error)
{
    return set_channel_numbers(options, text, &options->preprocess.std, error);
}

static tenon_status set_color(tenon_options *options, const char *text, tenon_error *error)
{
    return copy_text(options, text, &options->preprocess.color, error);
}

static tenon_status set_config(tenon_options *options, const char *text, tenon_error *error)
{
    return copy_text(options, text, &options->config, error);
}

static tenon_status set_batch(tenon_options *options, const char *text, tenon_error *error)
{
    return copy_text(options, text, &options->batch, error);
}

static tenon_status set_key_file(tenon_options *options, const char *text, tenon_error *error)
{
    return copy_text(options, text, &options->key_file, error);
}

static tenon_status set_key_config(tenon_options *options, const char *text, tenon_error *error)
{
    return copy_text(options, text, &options->key_config, error);
}

static tenon_status set_ranges_in(tenon_options *options, const char *text, tenon_error *error)
{
    return copy_text(options, text, &options->ranges_in, error);
}

static tenon_status set_labels_csv(tenon_options *options, const char *text, tenon_error *error)
{
    return copy_text(options, text, &options->labels_csv, error);
}

static tenon_status set_label_offset(tenon_options *options, const char *text, tenon_error *error)
{
    char *end;
    options->label_offset = strtoll(text, &end, 10);
    if (end == text || *end || options->label_offset < INT32_MIN || options->label_offset > INT32_MAX)
        return tn_fail(error, TENON_BAD_MODEL, "expected a whole number");
    return TENON_OK;
}

static tenon_status set_opset(tenon_options *options, const char *text, tenon_error *error)
{
    char *end;
    long opset = strtol(text, &end, 10);
    if (*end || opset < TN_OLDEST_EXPORT_OPSET || opset > TN_NEWEST_EXPORT_OPSET)
        return tn_fail(error, TENON_BAD_MODEL, "expected a number from %d to %d", TN_OLDEST_EXPORT_OPSET,
                       TN_NEWEST_EXPORT_OPSET);
    options->opset = (int)opset;
    return TENON_OK;
}

static tenon_status set_states(tenon_options *options, const char *text, tenon_error *error)
{
    bool ports = tn_same_word(text, "ports");
    if (!ports && !tn_same_word(text, "initial"))
        return tn_fail(error, TENON_BAD_MODEL, "expected ports or initial");
    options->states = ports ? TN_STATES_PORTS : TN_STATES_INITIAL;
    return TENON_OK;
}

static tenon_status set_calibration(tenon_options *options, const char *text, tenon_error *error)
{
    const char *operand;
    TN_TRY(copy_text(options, text, &operand, error));
    return TN_PUSH(&options->arena, &options->calibration, operand) ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status set_ranges(tenon_options *options, const char *text, tenon_error *error)
{
    static const char *const methods[] = {
        [TN_RANGE_LEAST_ERROR] = "least-error", [TN_RANGE_MIN_MAX] = "min-max", [TN_RANGE_PERCENTILE] = "percentile"};
    for (size_t i = 0; i < TN_COUNT(methods); i++) {
        if (tn_same_word(text, methods[i])) {
            options->quantize.range_method = (tn_range_method)i;
            return TENON_OK;
        }
    }
    return tn_fail(error, TENON_BAD_MODEL, "expected least-error, min-max or percentile");
}

static bool scan_positive(const char *text, void *result)
{
    char *end;
    double *number = result;
    *number = strtod(text, &end);
    return !*end && *number > 0 && isfinite(*number);
}

static tenon_status set_percentile(tenon_options *options, const char *text, tenon_error *error)
{
    double percent;
    TN_TRY(scan_plainly(scan_positive, text, &percent, "a percentage, such as 99.9", error));
    if (percent < 50 || percent > 100)
        return tn_fail(error, TENON_BAD_MODEL, "expected a percentage from 50 to 100, such as 99.9");
    options->quantize.range_method = TN_RANGE_PERCENTILE;
    options->quantize.kept_fraction = percent / 100;
    return TENON_OK;
}

static tenon_status set_keep_float(tenon_options *options, const char *text, tenon_error *error)
{
    const char *name; /* taken whole, since a layer's name may hold commas */
    TN_TRY(copy_text(options, text, &name, error));
    return TN_PUSH(&options->arena, &options->quantize.keep_float, name) ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status set_min_sqnr(tenon_options *options, const char *text, tenon_error *error)
{
    return scan_plainly(scan_positive, text, &options->quantize.min_sqnr, "decibels above 0, such as 25", error);
}

static tenon_status set_io_type(tenon_options *options, const char *text, tenon_error *error)
{
    static const tenon_dtype types[] = {TENON_FLOAT32, TENON_UINT8, TENON_INT8};
    for (size_t i = 0; i < TN_COUNT(types); i++) {
        if (tn_same_word(text, tenon_dtype_name(types[i]))) {
            options->quantize.io_type = types[i] == TENON_FLOAT32 ? 0 : types[i];
            return TENON_OK;
        }
    }
    return tn_fail(error, TENON_BAD_MODEL, "expected float32, uint8 or int8");
}

static tenon_status set_limit(tenon_options *options, const char *text, tenon_error *error)
{
    return tn_set_limit(&options->limits, text, error);
}

static const struct option {
    tenon_option_info info;
    tenon_status (*set)(tenon_options *options, const char *text, tenon_error *error);
} option_table[] = {
    {{"input-shape", "SHAPES",
      "Fix open input sizes, as NAME=1,3,224,224 or as JSON: '{\"x\": [1,3,224,224]}'. An open leading size is 1 by "
      "default.",
      TENON_OPTIONS_MODEL, true},
     tn_parse_input_shapes},
    {{"constant", "NAME=FILE.npy", "Freeze an input; it is no longer an input of the result.", TENON_OPTIONS_MODEL,
      true},
     set_constant},
    {{"framework", "NAME",
      "keras, tflite or onnx: pick among the files of an archive or folder, and check the content.",
      TENON_OPTIONS_MODEL, false},
     set_framework},
    {{"signature", "KEY", "Use this signature of a TFLite model, and its names for the inputs and outputs.",
      TENON_OPTIONS_MODEL, false},
     set_signature},
    {{"channels-first", "NAME", "Present this rank-4 NHWC input or output as NCHW.", TENON_OPTIONS_MODEL, true},
     set_channels_first},
    {{"outputs", "NAME,...", "Cut the model at these tensors, which become its outputs.", TENON_OPTIONS_MODEL, true},
     set_outputs},
    {{"preprocess", "METHOD",
      "Accept images, scaling each pixel p by: yolo (p/255), tensorflow (p/127.5-1), kneron (p/256-0.5), pytorch "
      "(ImageNet mean and std) or caffe (BGR, less the ImageNet mean).",
      TENON_OPTIONS_MODEL, false},
     set_method},
    {{"mean", "R,G,B",
      "Accept images, turning each pixel p (0 to 255) into (p - mean) / std. One number serves all channels.",
      TENON_OPTIONS_MODEL, false},
     set_mean},
    {{"std", "R,G,B", "See --mean. By default the mean is 0 and the std is 1.", TENON_OPTIONS_MODEL, false}, set_std},
    {{"color", "ORDER", "The image input's channels: rgb, bgr or grey. By default the method and the shape decide.",
      TENON_OPTIONS_MODEL, false},
     set_color},
    {{"image-layout", "LAYOUT", "nchw or nhwc, for an image input whose shape could be either.", TENON_OPTIONS_MODEL,
      false},
     tn_set_image_layout},
    {{"keep-aspect-ratio", NULL, "Pad images with black on the right or below, instead of stretching them.",
      TENON_OPTIONS_MODEL, false},
     tn_set_keep_aspect_ratio},
    {{"pad-mode", "MODE",
      "Keep the aspect ratio, and pad at the 'end' (right or below) or on both sides ('center'); 'none' stretches.",
      TENON_OPTIONS_MODEL, false},
     tn_set_pad_mode},
    {{"crop", "X,Y,W,H", "Use only this box of each image, in its own pixels, before resizing.", TENON_OPTIONS_MODEL,
      false},
     tn_set_crop},
    {{"rotate", "DEGREES", "Turn images clockwise by 90, 180 or 270, after resizing and padding.", TENON_OPTIONS_MODEL,
      false},
     tn_set_rotate},
    {{"target", "NAME",
      "The CPU to compile for: x86-64, aarch64, aarch64-dotprod, cortex-m4, cortex-m7, cortex-m33 or portable. A "
      "bundle is for this CPU by default, and runs on any. C is portable by default.",
      TENON_OPTIONS_TARGET, false},
     tn_set_target},
    {{"optimize", "GOAL", "speed (the default), or memory for the least RAM. The results are the same bits.",
      TENON_OPTIONS_TARGET, false},
     tn_set_optimize},
    {{"ram-limit", "BYTES",
      "Use the fastest plan whose working memory fits, such as 40000 or 64K; or say what the least is.",
      TENON_OPTIONS_TARGET, false},
     tn_set_ram_limit},
    {{"name", "PREFIX", "A C identifier that starts the names of the files, functions and macros; 'model' by default.",
      TENON_OPTIONS_C, false},
     tn_set_c_name},
    {{"config", "FILE",
      "Take the model, its preprocessing and its calibration from a Kneron input_params.json. Other options replace "
      "its settings.",
      TENON_OPTIONS_CONFIG, false},
     set_config},
    {{"batch", "FILE",
      "Take the models and the bundle's settings from a Kneron batch_input_params.json. Other options replace its "
      "settings.",
      TENON_OPTIONS_BATCH, false},
     set_batch},
    {{"jobs", "N",
      "How many models to compile at once; by default the CPUs, up to 4. The result does not depend on it.",
      TENON_OPTIONS_BATCH, false},
     tn_set_jobs},
    {{"id", "N,...", "The models' ids, in order. By default 'compile' counts from 0, and 'combine' keeps them.",
      TENON_OPTIONS_BUNDLE, true},
     tn_set_ids},
    {{"model-version", "HEX,...", "The models' versions, in order, of one to four hex digits each.",
      TENON_OPTIONS_BUNDLE, true},
     tn_set_versions},
    {{"compress", NULL, "Compress the bundle, without loss.", TENON_OPTIONS_BUNDLE, false}, tn_set_compress},
    {{"output-buffers", "HOW",
      "With 'dedicated', the default for several models, each one's outputs survive the others' runs; 'shared' needs "
      "less memory.",
      TENON_OPTIONS_BUNDLE, false},
     tn_set_output_buffers},
    {{"load-address", "ADDRESS", "Record where in flash the bundle will lie, such as 0x60000000.", TENON_OPTIONS_BUNDLE,
      false},
     tn_set_load_address},
    {{"format", "FORMAT", "binary (the default), or hex for Intel HEX at the load address.", TENON_OPTIONS_BUNDLE,
      false},
     tn_set_format},
    {{"key-file", "FILE", "The key that encrypts or opens a bundle: this file's bytes. 'tenon keygen' makes one.",
      TENON_OPTIONS_KEY, false},
     set_key_file},
    {{"key-config", "FILE", "The same, from a JSON file with a batch file's 'encryption' object.", TENON_OPTIONS_KEY,
      false},
     set_key_config},
    {{"model-id", "N", "Which model of a quantised bundle to compare; needed if it has several.",
      TENON_OPTIONS_SIMULATE, false},
     tn_set_model_id},
    {{"labels-csv", "FILE", "Rows of file,label that give each sample's class, to score top-1 for both models.",
      TENON_OPTIONS_SIMULATE, false},
     set_labels_csv},
    {{"label-offset", "N", "Add this to every label: 1, say, if the model's class 0 is a background.",
      TENON_OPTIONS_SIMULATE, false},
     set_label_offset},
    {{"calibration", "PATH",
      "Quantise to 8 bits from these samples: a folder of images or of .npy files, or one .npy of stacked samples. For "
      "several inputs, give NAME=PATH for each.",
      TENON_OPTIONS_QUANTIZE, true},
     set_calibration},
    {{"ranges-in", "FILE",
      "Quantise with the ranges of this file, from --ranges-out or a Kneron radix JSON. No calibration is then needed.",
      TENON_OPTIONS_QUANTIZE, false},
     set_ranges_in},
    {{"ranges", "METHOD", "How each tensor's range is chosen: least-error (the default), min-max or percentile.",
      TENON_OPTIONS_QUANTIZE, false},
     set_ranges},
    {{"percentile", "P", "Choose ranges that hold this percentage of each tensor's values; 99.99 by default.",
      TENON_OPTIONS_QUANTIZE, false},
     set_percentile},
    {{"keep-float", "NAME", "Leave this layer in float.", TENON_OPTIONS_QUANTIZE, true}, set_keep_float},
    {{"min-sqnr", "DB",
      "Leave in float as few layers as it takes for every output to reach this signal-to-noise ratio.",
      TENON_OPTIONS_QUANTIZE, false},
     set_min_sqnr},
    {{"io-type", "TYPE", "The type of the float inputs and outputs: float32 (the default), uint8 or int8.",
      TENON_OPTIONS_QUANTIZE, false},
     set_io_type},
    {{"opset", "N", "The ONNX opset to write, from 13 to 21. By default 17, or later if the model needs it.",
      TENON_OPTIONS_ONNX, false},
     set_opset},
    {{"states", "HOW",
      "What becomes of a model's states in ONNX: extra inputs and outputs ('ports'), or their 'initial' values in "
      "every run. By default initial for TFLite, otherwise ports.",
      TENON_OPTIONS_ONNX, false},
     set_states},
    {TN_LIMIT_OPTION, set_limit},
};

const tenon_option_info *tenon_option_describe(size_t index)
{
    return index < TN_COUNT(option_table) ? &option_table[index].info : NULL;
}

bool tn_option_given(const tenon_options *options, const char *name)
{
    _Static_assert(TN_COUNT(option_table) <= 8 * sizeof options->given, "each option needs a bit");
    for (size_t i = 0; i < TN_COUNT(option_table); i++)
        if (strcmp(option_table[i].info.name, name) == 0)
            return options->given >> i & 1;
    return false;
}

tenon_status tenon_options_set(tenon_options *options, const char *name, const char *value, tenon_error *error)
{
    for (const struct option *option = option_table; option < option_table + TN_COUNT(option_table); option++) {
        if (strcmp(option->info.name, name) != 0)
            continue;
        if (!value && option->info.value_name)
            return tn_fail(error, TENON_BAD_ARGUMENT, "the option '%s' needs a value", name);
        tenon_options before = *options;
        options->given |= (uint64_t)1 << (option - option_table);
        tenon_status status = option->set(options, value ? value : "true", error);
        if (status != TENON_OK) { /* a list may have taken half of the value */
            before.arena = options->arena;
            *options = before;
            tn_prefix_error(error, "--%s '%.200s': ", name, value ? value : "");
        }
        return tn_blame_input(status, NULL, error);
    }
    return tn_fail(error, TENON_BAD_ARGUMENT, "there is no option '%s'", name);
}

tenon_status tenon_options_create(tenon_options **options, tenon_error *error)
{
    *options = calloc(1, sizeof **options);
    return *options ? TENON_OK : tn_out_of_memory(error);
}

void tenon_options_destroy(tenon_options *options)
{
    if (options)
        tn_arena_free(&options->arena);
    free(options);
}

const tenon_options *tn_options_or_defaults(const tenon_options *options)
{
    static const tenon_options defaults;
    return options ? options : &defaults;
}

const tenon_limits *tenon_options_limits(const tenon_options *options)
{
    return options ? &options->limits : NULL;
}

tn_config_file tn_config_at(const char *path, const tenon_options *options, tn_arena *arena, bool secret)
{
    return (tn_config_file){path, arena, options->on_warning, options->warning_user, secret, &options->limits};
}

void tenon_options_on_warning(tenon_options *options, tenon_warning_callback *callback, void *user)
{
    options->on_warning = callback;
    options->warning_user = user;
}

void tenon_options_on_progress(tenon_options *options, tenon_progress_callback *callback, void *user)
{
    options->on_progress = callback;
    options->progress_user = user;
}

void tn_report_warning(const tenon_options *options, const char *message)
{
    if (options->on_warning)
        options->on_warning(options->warning_user, message);
}

void tn_report_progress(const tenon_options *options, const char *stage, size_t done, size_t total)
{
    if (options->on_progress)
        options->on_progress(options->progress_user, stage, done, total);
}

tenon_status tn_blame_input(tenon_status status, const char *file_name, tenon_error *error)
{
    if (status != TENON_OK && file_name)
        tn_prefix_error(error, "%s: ", file_name);
    if (status != TENON_OK && status != TENON_NO_MEMORY && status != TENON_INTERNAL_ERROR)
        tn_prefix_error(error, BLAME);
    return status;
}

void tn_drop_blame(tenon_error *error)
{
    size_t length = strlen(BLAME);
    if (error && strncmp(error->message, BLAME, length) == 0)
        memmove(error->message, error->message + length, strlen(error->message + length) + 1);
}
