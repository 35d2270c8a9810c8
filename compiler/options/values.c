/* The forms of value that several options take. */
#include "compiler/options/setters.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool tn_parse_decimal(const char *text, uint32_t *number)
{
    unsigned long long value = strtoull(text, NULL, 10);
    *number = (uint32_t)value;
    return *text && !text[strspn(text, "0123456789")] && value <= UINT32_MAX;
}

bool tn_scan_number(const char *text, void *result)
{
    char *end;
    double *number = result;
    *number = strtod(text, &end);
    return end != text && !*end && isfinite(*number);
}

tenon_status tn_choose_among(const char *text, const char *const *words, size_t count, size_t *index,
                             tenon_error *error)
{
    for (*index = 0; *index < count; ++*index)
        if (tn_same_word(text, words[*index]))
            return TENON_OK;
    tn_set_error(error, TENON_BAD_MODEL, " or %s", words[count - 1]);
    for (size_t i = count - 1; i-- > 0;)
        tn_prefix_error(error, "%s%s", i ? ", " : "expected ", words[i]);
    return TENON_BAD_MODEL;
}

tenon_status tn_choose_word(const char *text, const char *no, const char *yes, bool *choice, tenon_error *error)
{
    size_t index;
    tenon_status status = tn_choose_among(text, (const char *[]){no, yes}, 2, &index, error);
    *choice = index == 1;
    return status;
}

tenon_status tn_split_list(tenon_options *options, const char *text, tn_name_list *items, tenon_error *error)
{
    for (;; text++) {
        text += strspn(text, " ");
        size_t length = strcspn(text, ",");
        const char *item = tn_arena_copy(&options->arena, text, length);
        if (!item || !TN_PUSH(&options->arena, items, item))
            return tn_out_of_memory(error);
        text += length;
        if (!*text)
            return TENON_OK;
    }
}

tenon_status tn_scan_value(tn_number_scanner *scan, const char *text, void *result, const char *expected,
                           tenon_error *error)
{
    return tn_scan_plainly(scan, text, result) ? TENON_OK : tn_fail(error, TENON_BAD_MODEL, "expected %s", expected);
}
