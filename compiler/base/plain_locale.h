/* The program that calls Tenon may have chosen a locale with a decimal comma. Files and messages always have a point.
 */
#ifndef TN_BASE_PLAIN_LOCALE_H
#define TN_BASE_PLAIN_LOCALE_H

#include "compiler/base/error.h"

#include <locale.h>

typedef struct tn_locale_switch {
    locale_t plain, callers;
} tn_locale_switch;

/* Between these, the calling thread is in the C locale. */
tn_locale_switch tn_enter_plain_locale(void);
void tn_leave_plain_locale(tn_locale_switch entered);

/* vsnprintf in the C locale. */
TN_PRINTF(3, 0) int tn_format_plainly(char *text, size_t size, const char *format, va_list arguments);

#endif
