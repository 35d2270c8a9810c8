/* What Tenon accepts. Each limit is far above real use, and exists so that absurd input is refused before it costs
 * much. docs/limits.md lists them for users. */
#ifndef TN_BASE_LIMITS_H
#define TN_BASE_LIMITS_H

#include "compiler/base/error.h"

#include <stdbool.h>

/* ---- Set by the design ---- */

#define TN_MAX_TENSOR_BYTES (((int64_t)1 << 31) - 1) /* also bounds each dimension */
#define TN_MAX_NESTING 64                            /* importers recurse, on a stack of unknown size */
#define TN_MAX_UNROLLED_TRIPS 4096
#define TN_MAX_KEY_BYTES 16384

/* ---- Set by the user ---- */

typedef enum tn_limit_id {
    TN_LIMIT_FILE_BYTES,
    TN_LIMIT_UNPACKED_BYTES,
    TN_LIMIT_EXPANDED_BYTES, /* see tn_expands_too_far */
    TN_LIMIT_CONFIG_BYTES,
    TN_LIMIT_NESTING,
    TN_LIMIT_LOOP_NESTING,
    TN_LIMIT_RANK,
    TN_LIMIT_NODES,
    TN_LIMIT_TENSOR_BYTES,
    TN_LIMIT_CONSTANT_BYTES,
    TN_LIMIT_IMAGE_PIXELS,
    TN_LIMIT_JPEG_SCANS,
    TN_LIMIT_SAMPLE_BYTES,
    TN_LIMIT_LOOP_TRIPS,
    TN_LIMIT_RUN_BYTES,
    TN_LIMIT_RUN_WORK,
    TN_LIMIT_COUNT
} tn_limit_id;

/* A value of 0 stands for the default, and so does a NULL pointer to the whole. */
struct tenon_limits {
    int64_t values[TN_LIMIT_COUNT];
    /* See caller.h. */
    const struct tn_reserved_file *reserved;
    const struct tn_named_source *sources;
    _Atomic bool *cancelled;
};

/* Never above TN_LARGEST_LIMIT, so that a small multiple cannot overflow. */
#define TN_LARGEST_LIMIT ((int64_t)1 << 56)
int64_t tn_limit(const tenon_limits *limits, tn_limit_id id);

static inline bool tn_exceeds(const tenon_limits *limits, tn_limit_id id, uint64_t amount)
{
    return amount > (uint64_t)tn_limit(limits, id);
}

/* Whether `made` bytes are too many to have come from `stored` ones. Compression, narrow types and copies explain a
 * factor of TN_FREE_EXPANSION, and the limit is on the rest: so a small file is refused while it has cost little. */
#define TN_FREE_EXPANSION 16
#define TN_EXPANDS_TOO_FAR "too much memory beyond 16 times the size of its file"
bool tn_expands_too_far(const tenon_limits *limits, uint64_t stored, uint64_t made);

/* Takes the NAME=VALUE of --limit. */
tenon_status tn_set_limit(tenon_limits *limits, const char *text, tenon_error *error);

/* Records TENON_OVER_LIMIT: the message, and then the limit's value and how to change it. */
TN_PRINTF(4, 5)
void tn_set_limit_error(tenon_error *error, const tenon_limits *limits, tn_limit_id id, const char *format, ...);
TN_PRINTF(4, 0)
void tn_set_limit_error_v(tenon_error *error, const tenon_limits *limits, tn_limit_id id, const char *format,
                          va_list arguments);
#define tn_over_limit(error, limits, id, ...) (tn_set_limit_error(error, limits, id, __VA_ARGS__), TENON_OVER_LIMIT)

#endif
