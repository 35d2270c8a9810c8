/* What every fuzz target defines, and how it reports a finding that no sanitizer would. */
#ifndef TN_FUZZ_TARGET_H
#define TN_FUZZ_TARGET_H

#include "compiler/base/error.h"

#include <stdbool.h>

/* Reads one input, and returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Prints the message and aborts. */
_Noreturn void fuzz_report(const char *message);

/* Whether a call succeeded. A refusal is no finding, unless it has no message or blames Tenon itself. */
bool fuzz_succeeded(tenon_status status, const tenon_error *error);

#endif
