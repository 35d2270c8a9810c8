#ifndef TN_FORMAT_CHECKSUM_H
#define TN_FORMAT_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* XXH64 with seed 0. It runs at the speed of memory in plain C, so checking a bundle costs little more than reading it.
 */
uint64_t tn_checksum(const void *data, size_t size);

#endif
