/* Files that the caller will write over, and that therefore may not be read. They travel with the limits, which reach
 * every reader of files. */
#ifndef TN_BASE_RESERVED_H
#define TN_BASE_RESERVED_H

#include "compiler/base/arena.h"

/* Reserves the regular file that `path` now leads to, if there is one, until it is replaced. `arena` must outlive
 * `limits` and its copies. */
tenon_status tn_reserve_output(tenon_limits *limits, tn_arena *arena, const char *path, tenon_error *error);

/* Call this before reading any file. `limits` may be NULL. */
tenon_status tn_refuse_reserved(const char *path, const tenon_limits *limits, tenon_error *error);

#endif
