/* The options of opening and running a bundle, which tenon-run has too. */
#include "compiler/options/setters.h"

static tenon_status set_model_id(tenon_options *options, const char *text, tenon_error *error)
{
    options->given.model_id = true;
    if (!tn_parse_decimal(text, &options->model_id))
        return tn_fail(error, TENON_BAD_ARGUMENT, "expected a whole number from 0 to 4294967295");
    return TENON_OK;
}

static tenon_status set_threads(tenon_options *options, const char *text, tenon_error *error)
{
    if (!tn_parse_decimal(text, &options->threads) || !options->threads || options->threads > TENON_MAX_THREADS)
        return tn_fail(error, TENON_BAD_ARGUMENT, "expected a whole number from 1 to %d", TENON_MAX_THREADS);
    return TENON_OK;
}

static tenon_status set_limit(tenon_options *options, const char *text, tenon_error *error)
{
    return tn_set_limit(&options->limits, text, error);
}

static const tn_option run_options[] = {
    {{"key-file", "FILE", "The key that encrypts or opens a bundle: this file's bytes. 'tenon keygen' makes one.",
      TENON_OPTIONS_KEY, false},
     .text_field = offsetof(tenon_options, key_file)},
    {{"model-id", "N", "Which of a bundle's models to use. By default the first, but 'simulate' must be told.",
      TENON_OPTIONS_SELECT, false},
     .set = set_model_id},
    {{"threads", "N", "By default, the CPUs available, up to 8. Results do not depend on it.", TENON_OPTIONS_RUN,
      false},
     .set = set_threads},
    {{"limit", "NAME=VALUE",
      "Change a limit on what files may ask for, as in nodes=50000 or run-bytes=64M. A refusal names its limit.",
      TENON_OPTIONS_LIMITS, true},
     .set = set_limit},
};

const tn_option *tn_run_option_at(size_t index)
{
    return index < TN_COUNT(run_options) ? &run_options[index] : NULL;
}
