#ifndef TN_EMIT_BUNDLE_H
#define TN_EMIT_BUNDLE_H

#include "compiler/program/program.h"

/* Writes planned programs as one bundle into an empty buffer. Identical weights are stored once. */
tenon_status tn_write_bundle(const tn_program *programs, size_t count, tn_buffer *out, tenon_error *error);

#endif
