/* Writes a program as a C99 header and one source file, which need nothing of Tenon's. */
#ifndef TN_EXPORT_C_C_H
#define TN_EXPORT_C_C_H

#include "compiler/backend/program/program.h"

#define TN_MAX_C_NAME 40

/* Whether the name can start the files' names and the identifiers. */
tenon_status tn_check_c_name(const char *name, tenon_error *error);

/* The program is packed, for a target whose memory is scarce, and the name has passed that check. */
tenon_status tn_write_c(const tn_program *program, const char *name, tn_buffer *header, tn_buffer *source,
                        tenon_error *error);

#endif
