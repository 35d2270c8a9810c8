/* The options, parsed. To add one, give it a field here and a row in table.c. */
#ifndef TN_OPTIONS_OPTIONS_H
#define TN_OPTIONS_OPTIONS_H

#include "compiler/backend/plan/plan.h"
#include "compiler/base/key.h"
#include "compiler/config/document.h"
#include "compiler/export/bundle/bundle.h"
#include "compiler/graph/ports.h"
#include "compiler/transform/boundary.h"
#include "compiler/transform/quantize/quantize.h"

/* One --constant. */
typedef struct tn_frozen_input {
    const char *name, *path; /* without a path, it is filled with: */
    double number;
} tn_frozen_input;

typedef TN_LIST(uint32_t) tn_number_list;

typedef enum tn_state_export {
    TN_STATES_BY_MODEL,
    TN_STATES_PORTS,
    TN_STATES_INITIAL
} tn_state_export;

struct tenon_options {
    tn_arena arena;
    tenon_limits limits;

    /* Reading a model. */
    const struct tn_framework *framework; /* NULL unless the user named one */
    const char *member, *signature;
    TN_LIST(tn_binding) shapes;
    TN_LIST(tn_named_size) sizes;
    int64_t max_length;
    TN_LIST(tn_frozen_input) constants;
    tn_boundary boundary;
    const char *config, *batch;

    /* Quantising it. */
    tn_name_list calibration; /* operands, as tn_match_operands takes them */
    const char *ranges_in;
    tn_quantize_settings quantize;

    /* Compiling and writing it. */
    tn_goal goal;
    uint32_t jobs; /* 0 lets the CPUs decide */
    tn_number_list ids, versions;
    tn_address address;
    bool compress, dedicated_outputs, intel_hex;
    const char *c_name; /* or NULL */
    int opset;          /* 0 lets the writer choose */
    tn_state_export states;

    /* Opening, running and scoring it. */
    const char *key_file, *key_config;
    tenon_status (*read_key_config)(const tn_config_file *file, tn_key *key, tenon_error *error);
    uint32_t model_id, threads;
    const char *labels_csv, *labels_dir, *labels_json, *labels;
    int64_t label_offset;

    /* Which of the settings that have no unset value the user has given. */
    struct {
        bool range_method, input_type, output_type, compress, output_buffers, model_id;
    } given;
    const char *first_compiler_option; /* of those that make no sense for a bundle; or NULL */

    tenon_warning_callback *on_warning, *on_summary;
    tenon_progress_callback *on_progress;
    void *warning_user, *summary_user, *progress_user;
};

/* ---- Tables of options ---- */

/* Checks a value and stores it. If it fails, the options are restored, and their name is put before the message. */
typedef tenon_status tn_option_setter(tenon_options *options, const char *text, tenon_error *error);

typedef struct tn_option {
    tenon_option_info info;
    tn_option_setter *set;
    size_t text_field; /* without a setter, the offset of the field that keeps the value as it is */
} tn_option;

/* All the options, and those among them that need no compiler. NULL past the end. */
const tn_option *tn_option_at(size_t index);
const tn_option *tn_run_option_at(size_t index);

tenon_status tn_set_option(tenon_options *options, const tn_option *option, const char *value, tenon_error *error);

/* ---- What follows from them ---- */

/* The defaults if `options` is NULL. */
const tenon_options *tn_options_or_defaults(const tenon_options *options);

/* Whether any option was given that only quantising would use. */
bool tn_wants_quantization(const tenon_options *options);

uint32_t tn_thread_count(const tenon_options *options);

/* If the options name a key, it replaces `key`. */
tenon_status tn_load_key(const tenon_options *options, tn_key *key, tenon_error *error);

/* A config file that is read under these options. */
tn_config_file tn_config_at(const char *path, const tenon_options *options, tn_arena *arena, bool secret);

void tn_report_warning(const tenon_options *options, const char *message);
void tn_report_summary(const tenon_options *options, const char *lines);
void tn_report_progress(const tenon_options *options, const char *stage, size_t done, size_t total);

#endif
