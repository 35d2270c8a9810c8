/* Writes a program as a C99 header and one source file, which need nothing of Tenon's. */
#ifndef TN_EMIT_C_H
#define TN_EMIT_C_H

#include "compiler/program/program.h"

#define TN_MAX_C_NAME 40

typedef struct tn_c_model {
    const tn_program *program; /* checked, as a bundle's is when it is opened, and with no Winograd step */
    const char *name;          /* it has passed tn_check_c_name */
    const char *target;
    uint64_t arena_bytes;
    bool quantized; /* then its float steps fuse their multiplies and adds */
    bool dsp;       /* the target has Arm's DSP instructions */
} tn_c_model;

/* Whether the name can start the files' names and the identifiers. */
tenon_status tn_check_c_name(const char *name, tenon_error *error);

tenon_status tn_write_c(const tn_c_model *model, tn_buffer *header, tn_buffer *source, tenon_error *error);

#endif
