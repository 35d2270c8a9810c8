#include "compiler/compat/kneron/input_params.h"

#include "compiler/base/map.h"

#include <json.h>
#include <string.h>

#define MAX_RADIX 64
#define MAX_CONSTANT 1e9

enum {
    PAD_BOTH_SIDES,
    PAD_END,
    PAD_NONE
};

enum {
    ROTATE_NONE,
    ROTATE_CLOCKWISE,
    ROTATE_ANTICLOCKWISE
};

/* The result, and the fields that reach it in another form. */
typedef struct written_params {
    tn_input_params params;
    bool wants_model, keep_aspect_ratio;
    int method, channel;
    int64_t pad_mode, rotate;
} written_params;

#define WRITTEN(member) offsetof(written_params, member)

static const char *const quantize_modes[] = {"default", "post_sigmoid", NULL};
static const char *const channels[] = {"RGB", "BGR", "L", NULL};
static const char *const methods[] = {"kneron", "tensorflow", "tf",        "yolo",       "pytorch",
                                      "torch",  "caffe",      "normalize", "customized", NULL};

static tenon_status read_model_path(const tn_found *found, void *target, tenon_error *error)
{
    written_params *written = target;
    return written->wants_model ? tn_read_path_field(found, &written->params.model, error) : TENON_OK;
}

/* One number for all channels or three, on a scale on which white is 1. */
static tenon_status read_channel_numbers(const tn_found *found, void *target, tenon_error *error)
{
    bool is_list = json_object_is_type(found->value, json_type_array);
    size_t count = is_list ? json_object_array_length(found->value) : 1;
    if (count != 1 && count != 3)
        return tn_fail_field(found, "one number, or a list of three", error);
    float *numbers = TN_NEW(found->file->arena, float, 3);
    if (!numbers)
        return tn_out_of_memory(error);
    for (size_t c = 0; c < 3; c++) {
        tn_found item = *found;
        double number;
        if (is_list)
            item.value = json_object_array_get_idx(found->value, c % count);
        TN_TRY(tn_read_number_field(&item, &number, error));
        numbers[c] = (float)(255 * number);
    }
    *(const float **)target = numbers;
    return TENON_OK;
}

static const tn_field model_input_fields[] = {
    {"model_input_name", tn_read_text_field, offsetof(tn_input_images, input), .required = true},
    {"input_image_folder", tn_read_path_field, offsetof(tn_input_images, images), .required = true},
    {0},
};

static const tn_field simulator_image_fields[] = {
    {"model_input_name", tn_read_text_field, offsetof(tn_input_images, input), .required = true},
    {"input_image", tn_read_path_field, offsetof(tn_input_images, images), .required = true},
    {0},
};

static const tn_field model_info_fields[] = {
    {"input_onnx_file", read_model_path, .required = false},
    {"model_inputs", tn_read_list_field, WRITTEN(params.calibration), .required = true, .members = model_input_fields,
     .item_size = sizeof(tn_input_images)},
    {"quantize_mode", tn_read_choice_field, WRITTEN(params.quantize_mode), .choices = quantize_modes},
    {"outlier", tn_read_number_field, WRITTEN(params.outlier), .most = 1},
    {0},
};

static const tn_field crop_fields[] = {
    {"crop_x", tn_read_integer_field, WRITTEN(params.crop_x), .required = true, .most = INT32_MAX},
    {"crop_y", tn_read_integer_field, WRITTEN(params.crop_y), .required = true, .most = INT32_MAX},
    {"crop_w", tn_read_integer_field, WRITTEN(params.crop_width), .required = true, .most = INT32_MAX},
    {"crop_h", tn_read_integer_field, WRITTEN(params.crop_height), .required = true, .most = INT32_MAX},
    {0},
};

static const tn_field normalize_fields[] = {
    {"mean", read_channel_numbers, WRITTEN(params.mean), .required = true, .least = -MAX_CONSTANT,
     .most = MAX_CONSTANT},
    {"std", read_channel_numbers, WRITTEN(params.std), .required = true, .least = 1 / MAX_CONSTANT,
     .most = MAX_CONSTANT},
    {0},
};

static const tn_field preprocess_fields[] = {
    {"img_preprocess_method", tn_read_choice_field, WRITTEN(method), .required = true, .choices = methods},
    {"img_channel", tn_read_choice_field, WRITTEN(channel), .required = true, .choices = channels},
    {"radix", tn_read_integer_field, WRITTEN(params.radix), .required = true, .least = -MAX_RADIX, .most = MAX_RADIX},
    {"keep_aspect_ratio", tn_read_boolean_field, WRITTEN(keep_aspect_ratio), .required = false},
    {"pad_mode", tn_read_integer_field, WRITTEN(pad_mode), .most = PAD_NONE},
    {"rotate", tn_read_integer_field, WRITTEN(rotate), .most = ROTATE_ANTICLOCKWISE},
    {"p_crop", tn_read_object_field, .members = crop_fields},
    {"normalize", tn_read_object_field, .members = normalize_fields},
    {0},
};

static const tn_field file_fields[] = {
    {"model_info", tn_read_object_field, .required = true, .members = model_info_fields},
    {"preprocess", tn_read_object_field, .required = true, .members = preprocess_fields},
    {"simulator_img_files", tn_read_list_field, WRITTEN(params.simulation), .members = simulator_image_fields,
     .item_size = sizeof(tn_input_images)},
    {0},
};

static tenon_status read_current_layout(const tn_found *found, void *target, tenon_error *error)
{
    static const char *const flat_keys[] = {"input_onnx_file", "input_image_folder", "img_preprocess_method",
                                            "model_input_width"};
    if (json_object_object_get_ex(found->value, "model_info", NULL))
        return tn_read_object_field(found, target, error);
    for (size_t i = 0; i < TN_COUNT(flat_keys); i++)
        if (json_object_object_get_ex(found->value, flat_keys[i], NULL))
            return tn_fail(error, TENON_UNSUPPORTED,
                           "model_info is missing, and %s is at the top: this is the flat layout of Kneron toolchains "
                           "before v0.10; move its fields into model_info and preprocess, as docs/kneron.md shows",
                           flat_keys[i]);
    if (json_object_object_get_ex(found->value, "models", NULL))
        return tn_fail(error, TENON_BAD_MODEL,
                       "model_info is missing, and there is a list of models: this is a batch file, not an "
                       "input_params.json; use --batch");
    return tn_read_object_field(found, target, error);
}

const tn_input_images *tn_find_input_images(const tn_input_images_list *list, const char *input)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].input, input) == 0)
            return &list->items[i];
    return NULL;
}

static tenon_status check_distinct(tn_arena *arena, const tn_input_images_list *list, const char *field,
                                   tenon_error *error)
{
    tn_map seen = {0};
    for (size_t i = 0; i < list->count; i++) {
        if (tn_map_get(&seen, list->items[i].input))
            return tn_fail(error, TENON_BAD_MODEL, "%s[%zu].model_input_name: '%s' is listed twice", field, i,
                           list->items[i].input);
        if (!tn_map_put(&seen, arena, list->items[i].input, &list->items[i]))
            return tn_out_of_memory(error);
    }
    return TENON_OK;
}

static tenon_status settle_method(const tn_config_file *file, written_params *written, tenon_error *error)
{
    static const char *const colors[] = {"rgb", "bgr", "l"};
    tn_input_params *params = &written->params;
    const char *method = methods[written->method];
    params->color = colors[written->channel];
    if (strcmp(method, "normalize") == 0 && !params->mean)
        return tn_fail(error, TENON_BAD_MODEL, "preprocess.normalize is missing: the method needs its mean and std");
    if (strcmp(method, "normalize") == 0 || strcmp(method, "customized") == 0)
        return TENON_OK;
    if (params->mean)
        tn_warn_config(file, "preprocess.normalize is ignored, because the method is %s", method);
    params->method = method;
    params->mean = params->std = NULL;
    if (strcmp(method, "caffe") == 0 && strcmp(params->color, "rgb") == 0) {
        tn_warn_config(file, "preprocess.img_channel is RGB, but the caffe method always gives BGR");
        params->color = "bgr";
    }
    return TENON_OK;
}

static tenon_status settle_geometry(written_params *written, tenon_error *error)
{
    static const uint32_t fits[] = {
        [PAD_BOTH_SIDES] = TENON_FIT_PAD_CENTER, [PAD_END] = TENON_FIT_PAD_END, [PAD_NONE] = TENON_FIT_STRETCH};
    static const uint32_t turns[] = {[ROTATE_NONE] = 0, [ROTATE_CLOCKWISE] = 1, [ROTATE_ANTICLOCKWISE] = 3};
    tn_input_params *params = &written->params;
    params->fit = fits[written->keep_aspect_ratio ? written->pad_mode : PAD_NONE];
    params->quarter_turns = turns[written->rotate];
    bool crops = params->crop_x || params->crop_y || params->crop_width || params->crop_height;
    if (crops && (!params->crop_width || !params->crop_height))
        return tn_fail(error, TENON_BAD_MODEL, "preprocess.p_crop.%s is 0, so the crop is empty; for none, make all 0",
                       params->crop_width ? "crop_h" : "crop_w");
    return TENON_OK;
}

tenon_status tn_read_input_params(const tn_config_file *file, bool wants_model, tn_input_params *params,
                                  tenon_error *error)
{
    static const tn_field root = {.read = read_current_layout, .members = file_fields};
    written_params written = {
        .params.outlier = -1, .wants_model = wants_model, .keep_aspect_ratio = true, .pad_mode = PAD_END};
    TN_TRY(tn_read_config(file, &root, &written, error));
    if (wants_model && !written.params.model.path)
        return tn_fail(error, TENON_BAD_MODEL, "model_info.input_onnx_file is missing");
    if (wants_model)
        TN_TRY(tn_require_config_path(&written.params.model, error));
    if (written.params.outlier == 0)
        return tn_fail(error, TENON_BAD_MODEL,
                       "model_info.outlier is the fraction of values to keep, so it cannot be 0; 1.0 keeps them all");
    TN_TRY(check_distinct(file->arena, &written.params.calibration, "model_info.model_inputs", error));
    TN_TRY(check_distinct(file->arena, &written.params.simulation, "simulator_img_files", error));
    TN_TRY(settle_method(file, &written, error));
    TN_TRY(settle_geometry(&written, error));
    *params = written.params;
    return TENON_OK;
}
