/* Fills in the tenon_error of a public call, which may be NULL. */
#ifndef TN_FORMAT_FAILURE_H
#define TN_FORMAT_FAILURE_H

#include "tenon/types.h"

__attribute__((format(printf, 3, 4))) void tn_describe_failure(tenon_error *error, tenon_status status,
                                                               const char *format, ...);

/* A macro, so that static analysis sees that the result is not TENON_OK. */
#define tn_runtime_fail(error, status, ...) (tn_describe_failure(error, status, __VA_ARGS__), (status))

#endif
