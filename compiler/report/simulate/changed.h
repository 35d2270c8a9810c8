/* Keeps the few samples that quantising changed most, as they go by. */
#ifndef TN_SIMULATE_CHANGED_H
#define TN_SIMULATE_CHANGED_H

#include "compiler/data/class_names.h"
#include "compiler/report/simulate/findings.h"
#include "compiler/report/vision/mask.h"

/* A sample, as the picture that its results refer to. */
typedef struct tn_frame {
    const char *name;
    const tenon_image *image;  /* NULL for an array, whose frame is the input itself */
    tenon_placement placement; /* its sizes are 0 if the input is nothing like an image */
} tn_frame;

/* A sample that has just been given a place, for the caller to fill in. */
typedef struct tn_kept_sample {
    tenon_changed_sample *sample; /* NULL if it changed too little */
    tenon_shown_result *results[2];
    tn_arena *arena; /* for all that it points to */
} tn_kept_sample;

/* The findings' own arena is followed by one for each changed sample, so that one can be dropped for another. */
#define TN_FINDINGS_ARENAS (1 + TENON_MAX_CHANGED)

tenon_status tn_keep_if_changed(tenon_findings *findings, const tn_frame *frame, double change, tn_kept_sample *kept,
                                tenon_error *error);

/* Gives both results their thumbnails. `masks` has the two models', or is NULL. */
tenon_status tn_draw_thumbnails(const tn_kept_sample *kept, const tn_frame *frame, const tn_mask *masks,
                                tenon_error *error);

/* Its name is NULL if memory ran out. */
tenon_answer tn_answer(const tn_class_names *names, uint32_t class_number, float score, tn_arena *arena);

/* Call it after the last sample. */
void tn_sort_changed(tenon_findings *findings);

#endif
