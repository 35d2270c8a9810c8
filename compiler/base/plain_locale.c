#include "compiler/base/plain_locale.h"

#include <stdio.h>

tn_locale_switch tn_enter_plain_locale(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* built in, so this allocates nothing */
    return (tn_locale_switch){plain, uselocale(plain)};
}

void tn_leave_plain_locale(tn_locale_switch entered)
{
    uselocale(entered.callers);
    if (entered.plain)
        freelocale(entered.plain);
}

int tn_format_plainly(char *text, size_t size, const char *format, va_list arguments)
{
    tn_locale_switch entered = tn_enter_plain_locale();
    int length = vsnprintf(text, size, format, arguments);
    tn_leave_plain_locale(entered);
    return length;
}
