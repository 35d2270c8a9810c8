/* For targets that change an input by its structure, where changing bytes would nearly always break the parse. */
#ifndef TN_FUZZ_MUTATION_H
#define TN_FUZZ_MUTATION_H

#include "compiler/base/buffer.h"

/* libFuzzer calls these if a target has them. Each returns the new size. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor, size_t donor_size,
                                 uint8_t *result, size_t max_size, unsigned seed);

/* libFuzzer's own mutator. A replay has none, and calls none. */
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* A number below `count`, or 0. */
size_t fuzz_pick(unsigned *seed, size_t count);

/* A small number, or one at the edge of a type. */
int64_t fuzz_integer(unsigned *seed);
float fuzz_real(unsigned *seed);

/* Writes one of those over the `width` bytes at `to`, which is 4 or 8. */
void fuzz_write_number(unsigned *seed, uint8_t *to, size_t width);

/* Moves a new input to `result`, and returns its size; 0 if it does not fit. */
size_t fuzz_deliver(tn_buffer *input, uint8_t *result, size_t max_size);

#endif
