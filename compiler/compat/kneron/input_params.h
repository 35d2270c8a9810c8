/* The Kneron toolchain's input_params.json. docs/kneron.md describes each field. */
#ifndef TN_COMPAT_KNERON_INPUT_PARAMS_H
#define TN_COMPAT_KNERON_INPUT_PARAMS_H

#include "compiler/config/fields.h"

/* Calibration images, or a simulator image, for one input. */
typedef struct tn_input_images {
    const char *input;
    tn_config_path images;
} tn_input_images;

typedef TN_LIST(tn_input_images) tn_input_images_list;

enum {
    TN_QUANTIZE_MODE_DEFAULT,
    TN_QUANTIZE_MODE_POST_SIGMOID
};

typedef struct tn_input_params {
    tn_config_path model; /* its path is NULL if it was not wanted */
    tn_input_images_list calibration, simulation;
    int quantize_mode; /* TN_QUANTIZE_MODE_* */
    double outlier;    /* the fraction of values to keep; negative if the file gives none */

    const char *method;      /* in lower case; NULL for "normalize" and "customized", which have: */
    const float *mean, *std; /* three each, for pixels of 0 to 255 in RGB order; NULL if the file has none */
    const char *color;       /* "rgb", "bgr" or "l" */
    int64_t radix;
    uint32_t fit, quarter_turns; /* as in tenon_preprocess */
    int64_t crop_x, crop_y, crop_width, crop_height;
} tn_input_params;

/* Without `wants_model`, input_onnx_file is neither needed nor read. No other path need exist yet. */
tenon_status tn_read_input_params(const tn_config_file *file, bool wants_model, tn_input_params *params,
                                  tenon_error *error);

/* The entry for an input, or NULL. */
const tn_input_images *tn_find_input_images(const tn_input_images_list *list, const char *input);

#endif
