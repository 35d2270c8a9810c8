/* SageMaker Neo's users give the shapes of NHWC inputs as NCHW, and then get NCHW inputs and outputs. */
#ifndef TN_COMPAT_NEO_SHAPES_H
#define TN_COMPAT_NEO_SHAPES_H

#include "compiler/graph/ports.h"

/* For tn_bindings.revise, with a tenon_options that it may change. If the shapes are meant as NCHW, it turns them to
 * NHWC, and sets the options to present every rank-4 input and output channels first. */
void tn_read_shapes_as_neo(void *user, tn_builder *b, const tn_declared_input *inputs, size_t count,
                           tn_input_choice *choices);

#endif
