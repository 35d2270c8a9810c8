/* Changes a bundle as a forger would: by whole fields, and keeping the rest in step so that more of them load. */
#ifndef TN_FUZZ_FORGE_H
#define TN_FUZZ_FORGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sets the size and the checksum in the header, if there is room for one. `data` is aligned. */
void fuzz_seal_bundle(void *data, size_t size);

/* False, with nothing changed, if the bundle's tables cannot be found. `data` is aligned. */
bool fuzz_forge_bundle(void *data, size_t size, unsigned *seed);

#endif
