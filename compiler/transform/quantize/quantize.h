/* Post-training quantisation. It turns a float graph into QDQ form, in which each quantised operator has dequantise
 * nodes before it and a quantise node after it. */
#ifndef TN_QUANTIZE_QUANTIZE_H
#define TN_QUANTIZE_QUANTIZE_H

#include "compiler/base/buffer.h"
#include "compiler/base/map.h"
#include "compiler/transform/narrow.h"
#include "runtime/format/targets.h"

typedef enum tn_range_method {
    TN_RANGE_LEAST_ERROR,
    TN_RANGE_MIN_MAX,
    TN_RANGE_PERCENTILE
} tn_range_method;

typedef enum tn_activations {
    TN_ACTIVATIONS_AUTO, /* 8 bits, except where that would harm the result */
    TN_ACTIVATIONS_INT8,
    TN_ACTIVATIONS_INT16,
    TN_ACTIVATIONS_DYNAMIC,
    TN_ACTIVATIONS_FLOAT
} tn_activations;

typedef enum tn_weights {
    TN_WEIGHTS_USUAL, /* int8, without the user having said so */
    TN_WEIGHTS_INT8,
    TN_WEIGHTS_INT4,
    TN_WEIGHTS_FLOAT16
} tn_weights;

/* As the options spell them. */
extern const char *const tn_activations_names[TN_ACTIVATIONS_FLOAT + 1], *const tn_weights_names[TN_WEIGHTS_FLOAT16];

/* Whether such activations have scales that come from calibration. */
static inline bool tn_needs_ranges(tn_activations activations)
{
    return activations <= TN_ACTIVATIONS_INT16;
}

/* An input whose integers, from -128 to 127, stand for multiples of `scale`. */
typedef struct tn_fixed_scale {
    const char *input; /* NULL for every float input */
    float scale;
} tn_fixed_scale;

/* Zeroed, these are the defaults. */
typedef struct tn_quantize_settings {
    tn_range_method range_method;
    double kept_fraction; /* of a tensor's values, for TN_RANGE_PERCENTILE: above 0 and at most 1; 0 is the default */
    float output_limit;   /* if not 0, outputs matter only between -limit and limit */
    TN_LIST(tn_fixed_scale) fixed_scales;
    TN_LIST(const char *) keep_float; /* names of layers */
    tn_activations activations;
    tn_weights weights;
    const tn_target *target; /* whose costs decide; never NULL once quantising starts */
    bool has_min_sqnr;
    double min_sqnr;                     /* in dB: the fidelity to reach, or unless it is automatic, to refuse below */
    tenon_dtype input_type, output_type; /* TENON_UINT8 or TENON_INT8; 0 keeps float32 */

    const tn_map *ranges;     /* if not NULL, those of a range file, which replace calibration's */
    tn_buffer *chosen_ranges; /* if not NULL, receives a range file */
    tn_map origins;           /* for either: from a tensor's name to that of its layer, before optimisation */
} tn_quantize_settings;

typedef struct tn_calibration_set {
    size_t count;         /* if 0, weights are rounded to the nearest, and any ranges come from settings->ranges */
    size_t skipped_files; /* for the report */
    /* Fills one buffer per input of the graph, and gives the shape of what each holds. Samples are read several times.
     */
    tenon_status (*read)(void *user, size_t index, void *const *inputs, tn_shape *shapes, tenon_error *error);
    const char *(*name)(void *user, size_t index, size_t input); /* for messages */
    void *user;
} tn_calibration_set;

/* The callbacks through which the quantiser runs graphs. A probe is a graph that has been compiled so that chosen
 * values can be read after each run. The first five callbacks are the functions of compiler/pipeline/probe.h. */
typedef struct tn_probe tn_probe;
typedef void tn_watcher(void *user, size_t index, const tn_shape *shape, const float *values); /* of at least 2 axes */
typedef struct tn_quantize_host {
    tenon_status (*open)(const tn_graph *graph, const tn_value *const *values, size_t count, const tn_size_span *spans,
                         tn_probe **probe, tenon_error *error);
    tenon_status (*run)(tn_probe *probe, int64_t *variables, const void *const *inputs, tenon_error *error);
    const void *(*value)(const tn_probe *probe, size_t index);
    void (*watch)(tn_probe *probe, tn_watcher *watcher, void *user);
    void (*close)(tn_probe *probe);
    void (*progress)(const void *user, const char *stage, size_t done, size_t total);
    const void *user;
} tn_quantize_host;

/* Refuses a graph that is quantised already, or that is to run on samples and has a state that grows. */
tenon_status tn_require_float_graph(const tn_graph *graph, bool has_samples, tenon_error *error);

/* Resolves what `auto` means for these weights, with or without data, and refuses formats that do not go together. */
tenon_status tn_settle_formats(tn_quantize_settings *settings, bool has_data, tenon_error *error);

/* Takes an optimised float graph. Warnings are added to its notes, and a few lines on the outcome to `report`. */
tenon_status tn_quantize_graph(tn_graph *graph, const tn_quantize_settings *settings, const tn_calibration_set *samples,
                               const tn_quantize_host *host, tn_buffer *report, tenon_error *error);

#endif
