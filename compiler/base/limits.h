/* What Tenon accepts. Each is far above real use, and exists so that absurd input is refused before it costs much. */
#ifndef TN_BASE_LIMITS_H
#define TN_BASE_LIMITS_H

#include <stdint.h>

#define TN_MAX_FILE_BYTES ((int64_t)4 << 30)         /* a model file, or all that an archive unpacks to */
#define TN_MAX_TENSOR_BYTES (((int64_t)1 << 31) - 1) /* also bounds each dimension */
#define TN_MAX_NODES 2000000
#define TN_MAX_VALUES (8 * TN_MAX_NODES) /* folded ones included */
#define TN_MAX_NESTING 64                /* graphs, functions or Keras models inside each other */
#define TN_MAX_TRIPS (1 << 20)           /* of all the loops in one run */
#define TN_MAX_LOOP_NESTING 8            /* a body is built a few times for each loop around it */
#define TN_MAX_UNROLLED_TRIPS 4096
#define TN_MAX_CONFIG_BYTES (16 << 20)
#define TN_MAX_KEY_BYTES 16384
#define TN_MAX_IMAGE_PIXELS ((int64_t)1 << 28)
#define TN_MAX_JPEG_SCANS 500 /* each is a pass over the whole image; encoders write about ten */

/* An operator on constants is folded unless its result is above this and also much larger than its inputs. */
#define TN_MAX_FOLDED_BYTES ((int64_t)16 << 20)
#define TN_MAX_FOLDED_WORK ((uint64_t)1 << 28) /* multiply-adds; the kernels do longer jobs far faster */

#endif
