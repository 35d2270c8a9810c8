/* Writes a program as a C99 header and one source file, which need nothing of Tenon's. */
#ifndef TN_EXPORT_C_C_H
#define TN_EXPORT_C_C_H

#include "compiler/backend/program/program.h"

#define TN_MAX_C_NAME 40

/* Checks that the name can be used in the files' names and as the prefix of C identifiers. */
tenon_status tn_check_c_name(const char *name, tenon_error *error);

/* What the arena of emitted C holds beyond tn_arena_bytes: a work area, if the program has open sizes. */
uint64_t tn_c_work_bytes(const tn_program *program);

/* The program must be packed, for a target with `scarce_memory`, and the name must have passed tn_check_c_name. */
tenon_status tn_write_c(const tn_program *program, const char *name, const tenon_limits *limits, tn_buffer *header,
                        tn_buffer *source, tenon_error *error);

#endif
