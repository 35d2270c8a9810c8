/* The masks of a YOLO segmenter, whose boxes each have weights for a few prototype masks. */
#ifndef TN_VISION_INSTANCES_H
#define TN_VISION_INSTANCES_H

#include "compiler/report/vision/mask.h"

/* Gives each pixel of the input the class of the best box whose mask covers it, in the batch's first image. `image`
 * has the shape of the last run. The caller frees mask->classes, which stays NULL if the model has no such masks. */
tenon_status tn_make_instance_mask(const tenon_instance *instance, const tenon_model *model, size_t boxes_output,
                                   const tenon_port *image, void *const *outputs, tn_mask *mask, tenon_error *error);

#endif
