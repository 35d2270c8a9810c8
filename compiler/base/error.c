#include "compiler/base/error.h"

#include "compiler/base/plain_locale.h"

#include <stdio.h>
#include <string.h>

void tn_set_error_v(tenon_error *error, tenon_status status, const char *format, va_list arguments)
{
    if (!error)
        return;
    error->status = status;
    (void)tn_format_plainly(error->message, sizeof error->message, format, arguments);
}

void tn_set_error(tenon_error *error, tenon_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tn_set_error_v(error, status, format, arguments);
    va_end(arguments);
}

void tn_set_system_error(tenon_error *error, int number, const char *format, ...)
{
    tenon_error action;
    va_list arguments;
    va_start(arguments, format);
    tn_set_error_v(&action, TENON_IO_ERROR, format, arguments);
    va_end(arguments);
    if (number == ENOMEM)
        tn_set_error(error, TENON_NO_MEMORY, "%s: out of memory", action.message);
    else
        tn_set_error(error, TENON_IO_ERROR, "%s: %s", action.message, strerror(number));
    errno = number; /* the macro may read it again */
}

void tn_prefix_error(tenon_error *error, const char *format, ...)
{
    if (!error)
        return;
    tenon_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    tn_set_error_v(error, cause.status, format, arguments);
    va_end(arguments);
    size_t used = strlen(error->message);
    (void)snprintf(error->message + used, sizeof error->message - used, "%s", cause.message);
}
