/* The options, parsed. To add one, give it a field here and a row in options/table.c. */
#ifndef TN_OPTIONS_OPTIONS_H
#define TN_OPTIONS_OPTIONS_H

#include "compiler/backend/lower/lower.h"
#include "compiler/base/limits.h"
#include "compiler/compat/kneron/batch_params.h"
#include "compiler/data/preprocess.h"
#include "compiler/graph/ports.h"
#include "compiler/transform/quantize/quantize.h"
#include "tenon/compiler.h"

typedef struct tn_named_file {
    const char *name, *path;
} tn_named_file;

typedef TN_LIST(const char *) tn_name_list;
typedef TN_LIST(uint32_t) tn_number_list;

typedef enum tn_state_export {
    TN_STATES_BY_MODEL,
    TN_STATES_PORTS,
    TN_STATES_INITIAL
} tn_state_export;

struct tenon_options {
    tn_arena arena;
    uint64_t given; /* see tn_option_given */
    TN_LIST(tn_binding) shapes;
    TN_LIST(tn_named_file) constants;
    const struct tn_framework *framework; /* NULL unless the user named one */
    const char *signature;
    tn_name_list channels_first, outputs;
    tn_preprocess_request preprocess;
    const char *config;
    TN_LIST(const char *) calibration; /* operands, as tenon_match_inputs takes them */
    tn_quantize_settings quantize;
    const char *ranges_in;
    const char *batch, *key_file, *key_config;
    tn_number_list ids, versions;
    tn_address address;
    bool compress, dedicated_outputs, intel_hex;
    uint32_t jobs; /* 0 lets the CPUs decide */
    uint32_t model_id;
    const char *labels_csv;
    int64_t label_offset;
    tn_goal goal;
    tenon_limits limits;
    _Atomic bool cancelled; /* where the limits of these options and of their copies point */
    const char *c_name;     /* or NULL */
    int opset;              /* 0 lets the writer choose */
    tn_state_export states;
    int64_t open_batch, open_size; /* as in tn_bindings. No option sets them */

    tenon_warning_callback *on_warning, *on_summary;
    tenon_progress_callback *on_progress;
    void *warning_user, *summary_user, *progress_user;
};

/* The defaults if `options` is NULL. */
const tenon_options *tn_options_or_defaults(const tenon_options *options);

/* Whether the user set an option, even if to its default. */
bool tn_option_given(const tenon_options *options, const char *name);

/* A config file that is read under these options. */
tn_config_file tn_config_at(const char *path, const tenon_options *options, tn_arena *arena, bool secret);

void tn_report_warning(const tenon_options *options, const char *message);
void tn_report_summary(const tenon_options *options, const char *lines);
void tn_report_progress(const tenon_options *options, const char *stage, size_t done, size_t total);

#endif
