/* The setters, each named after its option. */
#ifndef TN_OPTIONS_SETTERS_H
#define TN_OPTIONS_SETTERS_H

#include "compiler/base/text.h"
#include "compiler/options/options.h"

/* shapes.c */
tn_option_setter tn_set_input_shape, tn_set_size, tn_set_max_length;

/* model.c */
tn_option_setter tn_set_constant, tn_set_feed, tn_set_framework, tn_set_channels_first, tn_set_outputs, tn_set_opset,
    tn_set_states;

/* image.c */
tn_option_setter tn_set_mean, tn_set_std, tn_set_image_layout, tn_set_keep_aspect_ratio, tn_set_pad_mode, tn_set_rotate,
    tn_set_crop, tn_set_pad_color, tn_set_center_crop, tn_set_shorter_side, tn_set_resize_filter;

/* decode.c */
tn_option_setter tn_set_decode, tn_set_min_score, tn_set_max_iou, tn_set_max_boxes, tn_set_labels;

/* quantize.c */
tn_option_setter tn_set_calibration, tn_set_keep_float, tn_set_ranges, tn_set_weights, tn_set_activations,
    tn_set_io_type, tn_set_input_type, tn_set_output_type, tn_set_percentile, tn_set_min_sqnr, tn_set_label_offset;

/* target.c */
tn_option_setter tn_set_target, tn_set_optimize, tn_set_ram_limit, tn_set_c_name;

/* bundle.c */
tn_option_setter tn_set_ids, tn_set_versions, tn_set_compress, tn_set_output_buffers, tn_set_format,
    tn_set_load_address, tn_set_jobs, tn_set_key_config;

/* ---- values.c ---- */

bool tn_parse_decimal(const char *text, uint32_t *number);

/* A tn_number_scanner of one finite double. */
bool tn_scan_number(const char *text, void *result);

/* Finds `text`, in any letter case, among two or more words. The error lists them. */
tenon_status tn_choose_among(const char *text, const char *const *words, size_t count, size_t *index,
                             tenon_error *error);

/* The same for two, where `*choice` is whether it is the second. */
tenon_status tn_choose_word(const char *text, const char *no, const char *yes, bool *choice, tenon_error *error);

/* Appends the parts between commas, which may be empty, without their leading spaces. */
tenon_status tn_split_list(tenon_options *options, const char *text, tn_name_list *items, tenon_error *error);

/* tn_scan_plainly, with a message that says what was `expected`. */
tenon_status tn_scan_value(tn_number_scanner *scan, const char *text, void *result, const char *expected,
                           tenon_error *error);

#endif
