#include "runtime/format/failure.h"

#include <stdarg.h>
#include <stdio.h>

void tn_describe_failure(tenon_error *error, tenon_status status, const char *format, ...)
{
    if (!error)
        return;
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}
