#ifndef TN_BASE_ERROR_H
#define TN_BASE_ERROR_H

#include "tenon/types.h"

#include <errno.h>
#include <stdarg.h>

#define TN_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define TN_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the calling function unless `call` gives TENON_OK. */
#define TN_TRY(call)                                                                                                   \
    do {                                                                                                               \
        tenon_status tn_try_status = (call);                                                                           \
        if (tn_try_status != TENON_OK)                                                                                 \
            return tn_try_status;                                                                                      \
    } while (0)

/* Records a failure in `error`, which may be NULL. */
TN_PRINTF(3, 4) void tn_set_error(tenon_error *error, tenon_status status, const char *format, ...);
TN_PRINTF(3, 0) void tn_set_error_v(tenon_error *error, tenon_status status, const char *format, va_list arguments);

/* The same, giving `status`. A macro, so that static analysis sees that the result is not TENON_OK. */
#define tn_fail(error, status, ...) (tn_set_error(error, status, __VA_ARGS__), (status))
#define tn_out_of_memory(error) tn_fail(error, TENON_NO_MEMORY, "out of memory")

/* The same for a call of the system that failed with the errno `number`: TENON_IO_ERROR with the system's reason after
 * the message, unless memory ran out. */
TN_PRINTF(3, 4) void tn_set_system_error(tenon_error *error, int number, const char *format, ...);
#define tn_system_failure(error, number, ...)                                                                          \
    (tn_set_system_error(error, number, __VA_ARGS__), (number) == ENOMEM ? TENON_NO_MEMORY : TENON_IO_ERROR)

/* Puts context in front of a recorded message. */
TN_PRINTF(2, 3) void tn_prefix_error(tenon_error *error, const char *format, ...);

/* Puts "NAME: " in front of the message if `status` is a failure, and gives `status`. `name` may be NULL. */
static inline tenon_status tn_name_failure(tenon_status status, const char *name, tenon_error *error)
{
    if (status != TENON_OK && name)
        tn_prefix_error(error, "%s: ", name);
    return status;
}

#endif
