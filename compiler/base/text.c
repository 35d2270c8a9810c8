#include "compiler/base/text.h"

#include "compiler/base/buffer.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

size_t tn_character_bytes(const char *text)
{
    static const uint32_t lowest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return bytes[0] < 0x80;
    size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= lowest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

const char *tn_utf8_copy(tn_arena *arena, const char *text)
{
    tn_buffer spelt = {0};
    const char *rest = text;
    while (*text) {
        size_t length = tn_character_bytes(text);
        if (length) {
            text += length;
            continue;
        }
        tn_buffer_format(&spelt, "%.*s\\x%02x", (int)(text - rest), rest, (unsigned char)*text);
        rest = ++text;
    }
    const char *copy = spelt.failed ? NULL : tn_arena_format(arena, "%s%s", spelt.data ? spelt.data : "", rest);
    tn_buffer_free(&spelt);
    return copy;
}

static size_t without_index(const char *name, size_t length)
{
    return length > 2 && memcmp(name + length - 2, ":0", 2) == 0 ? length - 2 : length;
}

bool tn_same_tensor_name(const char *name, const char *typed, size_t length)
{
    length = without_index(typed, length);
    return without_index(name, strlen(name)) == length && memcmp(name, typed, length) == 0;
}

const char *tn_file_for_tensor(const char *name, const char *operand)
{
    for (const char *equals = strchr(operand, '='); equals; equals = strchr(equals + 1, '='))
        if (equals > operand && tn_same_tensor_name(name, operand, (size_t)(equals - operand)))
            return equals + 1;
    return NULL;
}

bool tn_names_more_closely(const char *name, const char *rival, const char *operand)
{
    const char *file = tn_file_for_tensor(name, operand);
    const char *rivals_file = rival ? tn_file_for_tensor(rival, operand) : NULL;
    return file && (!rivals_file || file > rivals_file || (file == rivals_file && file == operand + strlen(name) + 1));
}

bool tn_scan_plainly(tn_number_scanner *scan, const char *text, void *result)
{
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    locale_t callers = uselocale(plain);
    bool valid = scan(text, result);
    uselocale(callers);
    freelocale(plain);
    return valid;
}

bool tn_scan_bytes(const char *text, uint64_t *bytes)
{
    static const char *const units[][3] = {
        {"", "B", "bytes"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits + strspn(text + digits, " ");
    uint64_t number = strtoull(text, NULL, 10);
    for (size_t power = 0; power < TN_COUNT(units); power++) {
        for (size_t i = 0; i < TN_COUNT(units[0]); i++) {
            if (strcasecmp(unit, units[power][i]) == 0) {
                *bytes = number << 10 * power;
                return digits && number <= (uint64_t)INT64_MAX >> 10 * power;
            }
        }
    }
    return false;
}
