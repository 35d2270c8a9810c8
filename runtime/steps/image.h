/* What products and windows share: their checks, where their rows lie, and their epilogue. */
#ifndef TN_STEPS_IMAGE_H
#define TN_STEPS_IMAGE_H

#include "runtime/steps/step.h"

#include <math.h>

/* Indices into task->kernels. */
enum {
    TN_MAIN_KERNEL,
    TN_SECOND_KERNEL, /* the sums of rows, their rounding, or Winograd's transforms */
    TN_EPILOGUE_KERNELS
};

/* Checks all but the scratch memory and the work. Returns the number of output pixels, or 0 with a fault. */
TN_INTERNAL uint64_t tn_check_image_step(tn_checker *c, const tn_image_step *s);

/* The scratch memory of a window step, or of a product that does not use Winograd's method. */
TN_INTERNAL uint64_t tn_image_scratch_bytes(const tn_image_step *s);

/* That memory starts with a product's band or a window's lists of rows. These say where the other parts start, each of
 * which is empty unless the step needs it. */
typedef struct tn_scratch_parts {
    uint64_t reals, rounded_rows, widened_weights, end;
} tn_scratch_parts;

TN_INTERNAL tn_scratch_parts tn_scratch_parts_of(const tn_image_step *s);

uint64_t tn_winograd_scratch_bytes(const tn_product_step *s);

/* A window step keeps pointers to its input rows at the start of its scratch memory. Each gets this much room, so that
 * the size is the same on every machine. */
#define TN_LISTED_ROW_BYTES sizeof(uint64_t)

/* The plan of every product and window step starts with this. */
typedef struct tn_image_plan {
    uint8_t input_bytes, result_bytes;
    uint8_t saturates;    /* as in tn_requantization */
    uint8_t fused;        /* how many of the epilogue's operations the main kernel does: a sum, a clamp, or none */
    uint32_t rounds_last; /* see tn_rounds_last */
} tn_image_plan;

TN_INTERNAL tn_image_plan tn_plan_image_step(const tn_image_step *s);

/* The same, with what only the weights can tell. */
TN_INTERNAL tn_image_plan tn_prepare_image_step(const tn_image_step *s, const tn_preparation *p);

#define TN_IMAGE_CLASS .item_bytes = sizeof(tn_operation), .most_items = TN_MAX_EPILOGUE, .keeps_plan = true

static inline void tn_fused_bounds(const tn_image_step *s, const tn_image_plan *plan, float *low, float *high)
{
    *low = plan->fused ? s->epilogue[0].call.alpha : -INFINITY;
    *high = plan->fused ? s->epilogue[0].call.beta : INFINITY;
}

/* Applies the operations of the epilogue that the main kernel did not. `y` points to the result for the first of
 * `pixels` and the first of `channels`. If the step rounds last, the kernel has written those to `strip`, densely. */
TN_INTERNAL void tn_finish_epilogue(const tn_image_step *s, const tn_task *task, float *strip, void *y, tn_range pixels,
                                    tn_range channels);

/* For a member of a chain: the one output row to compute, and the rings on either side. */
typedef struct tn_link {
    size_t image, line;  /* the second counts rows over all the images */
    const uint8_t *ring; /* NULL for the first member */
    size_t ring_rows, ring_row_bytes;
    uint8_t *y; /* where the row goes; NULL for the last member */
} tn_link;

static inline const uint8_t *tn_input_row(const tn_task *task, const tn_image *x, size_t image, size_t row,
                                          size_t element_bytes)
{
    const tn_link *link = task->link;
    if (link && link->ring)
        return link->ring + row % link->ring_rows * link->ring_row_bytes;
    return (const uint8_t *)tn_at(task, x->first) +
           ((ptrdiff_t)image * x->strides[0] + (ptrdiff_t)row * x->strides[1]) * (ptrdiff_t)element_bytes;
}

/* Where an output row starts, given its first pixel. */
static inline uint8_t *tn_output_row(const tn_task *task, const tn_pixels *y, size_t pixel, size_t element_bytes)
{
    if (task->link && task->link->y)
        return task->link->y;
    return (uint8_t *)tn_at(task, y->first) + pixel * y->stride * element_bytes;
}

#endif
