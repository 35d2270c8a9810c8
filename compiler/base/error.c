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
