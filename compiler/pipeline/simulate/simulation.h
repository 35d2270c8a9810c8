/* A simulation under way, and the parts that each judge one kind of result. */
#ifndef TN_PIPELINE_SIMULATE_SIMULATION_H
#define TN_PIPELINE_SIMULATE_SIMULATION_H

#include "compiler/pipeline/simulate/exposed.h"
#include "compiler/report/simulate/changed.h"
#include "compiler/report/simulate/class_numbers.h"
#include "compiler/report/simulate/notes.h"

typedef struct tn_simulation tn_simulation;

/* What a model's main output is for. Each of these works on the simulation's `output` and `task_state`. */
typedef struct tn_task {
    /* Sets the simulation's `task` if the model is of this kind, and reads the labels. */
    tenon_status (*start)(tn_simulation *s, tenon_error *error);
    /* Follows each run of both models, when `real` holds the output's values in `shapes`. */
    tenon_status (*judge)(tn_simulation *s, const tn_shape *shapes, tenon_error *error);
    tenon_status (*finish)(tn_simulation *s, tenon_error *error);
    void (*free_state)(void *state); /* may be NULL */
} tn_task;

extern const tn_task tn_detection, tn_segmentation, tn_classification;

struct tn_simulation {
    const tenon_options *options;
    tn_model_pair pair;
    tenon_findings *findings;
    tn_notes notes;
    tn_comparison *outputs;
    float *real[2]; /* room for any output of each model */

    const tn_task *task; /* may be NULL */
    void *task_state;
    size_t output;
    size_t image_input; /* the number of inputs, if none is like an image */
    size_t sample;
    tn_frame frame;   /* of that sample */
    tn_arena scratch; /* lasts for that sample */

    tn_layer_study study;
    tn_exposed float_layers, quantized_layers;

    tn_graph fused;               /* the quantised model, with the operators that its ordinary build has */
    tn_watch_list integer_values; /* its outputs, and then what the check of the kernels needs */
    tn_exposed operators;         /* it has a graph while there is something to check */
    bool has_float_layers;
};

/* subjects.c: the samples and classes that results are about. */
void tn_find_image_input(tn_simulation *s);
const char *tn_sample_name(const tn_simulation *s, size_t sample);

/* How many samples can be named before they are read: none of a stream. */
size_t tn_known_samples(const tn_simulation *s);

/* Reads the sample for both models, and sets `sample` and `frame`. */
tenon_status tn_read_frame(tn_simulation *s, size_t sample, tenon_error *error);

/* The classes of the task's output, with the names from --labels or from either model. A `count` of 0 is not known. */
tenon_status tn_describe_classes(tn_simulation *s, int64_t count, tn_model_classes *classes, tenon_error *error);

/* classification.c: whether the labels are for a row of scores, even if the model gives a map too. */
bool tn_wants_top1(const tn_simulation *s);

/* exactness.c. The first follows the planning of the layers, and the second each run of both models. */
tenon_status tn_plan_exactness(tn_simulation *s, tenon_error *error);
tenon_status tn_check_exactness(tn_simulation *s, tenon_error *error);

static inline tenon_status tn_run_simulated(tenon_instance *instance, const tn_simulated_model *m, tenon_error *error)
{
    return tn_name_failure(tenon_run(instance, m->build.model, (const void *const *)m->inputs, NULL, error),
                           m->compilation.label, error);
}

#endif
