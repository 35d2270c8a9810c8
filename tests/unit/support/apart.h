/* Runs a model with each buffer, and each step's scratch memory, allocated apart at its exact size and filled with
 * NaN. A sanitizer then sees touches that an instance's one block of memory would hide. */
#ifndef TN_TEST_APART_H
#define TN_TEST_APART_H

#include "tenon/runtime.h"

/* With the weights and the initial states in place. */
uint8_t **allocate_apart(const tenon_model *model);
void free_apart(const tenon_model *model, uint8_t **buffers);

/* Uses the instance's kernels. Splits each step that can be shared into `parts`, however small it is, and runs those
 * backwards. Without `inputs` they are zeros, and `outputs` may be NULL. Returns NULL, or the failing step's fault. */
const char *run_apart(const tenon_instance *instance, const tenon_model *model, uint8_t *const *buffers, size_t parts,
                      void *const *inputs, void *const *outputs);

/* How many threads its costliest step could use. */
size_t most_threads(const tenon_model *model);

#endif
