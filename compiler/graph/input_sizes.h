/* Gives each open size of a model's inputs a number or a variable. */
#ifndef TN_GRAPH_INPUT_SIZES_H
#define TN_GRAPH_INPUT_SIZES_H

#include "compiler/graph/bindings.h"

/* Writes one shape for each input. Its choices must fit what it declares. */
bool tn_choose_shapes(tn_builder *b, const tn_declared_input *inputs, const tn_input_choice *choices, size_t count,
                      tn_shape *shapes);

#endif
