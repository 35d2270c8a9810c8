/* What the calling program has told the library: which files it will write over, which it holds in memory, and whether
 * to stop. All of that travels with the limits, which reach every reader of files and every graph, and may be NULL. */
#ifndef TN_BASE_CALLER_H
#define TN_BASE_CALLER_H

#include "compiler/base/arena.h"
#include "compiler/base/buffer.h"
#include "tenon/data.h"

/* Reserves the regular file that `path` now leads to, if there is one, until it is replaced. `arena` must outlive
 * `limits` and its copies. */
tenon_status tn_reserve_output(tenon_limits *limits, tn_arena *arena, const char *path, tenon_error *error);

/* Call this before reading any file. */
tenon_status tn_refuse_reserved(const char *path, const tenon_limits *limits, tenon_error *error);

/* See tenon_options_add_source. `arena` is as above. */
tenon_status tn_add_source(tenon_limits *limits, tn_arena *arena, const char *name, const tenon_source *source,
                           tenon_error *error);

/* What the caller has added under this name, or NULL if it is an ordinary path. */
const tenon_source *tn_find_source(const char *name, const tenon_limits *limits);

/* Appends the names of the sources that have bytes, each with its zero byte. */
void tn_list_sources(const tenon_limits *limits, tn_buffer *names);

/* Gives TENON_CANCELLED once the caller has asked to stop. Call it between pieces of long work. */
tenon_status tn_check_cancelled(const tenon_limits *limits, tenon_error *error);

#endif
