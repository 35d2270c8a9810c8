#include "compiler/base/text.h"

#include "compiler/base/buffer.h"
#include "compiler/base/plain_locale.h"

#include <stdlib.h>
#include <string.h>

/* Those that terminals obey, that end a line, or that reorder the text around them. */
static bool is_control(uint32_t code)
{
    static const uint32_t ranges[][2] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},
                                         {0x200e, 0x200f}, {0x2028, 0x202e}, {0x2066, 0x2069}};
    for (size_t i = 0; i < TN_COUNT(ranges); i++)
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return true;
    return false;
}

tn_character tn_character_at(const char *text)
{
    static const uint32_t lowest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    const tn_character stray = {.code = bytes[0], .bytes = 1};
    if (bytes[0] < 0x80)
        return (tn_character){bytes[0], 1, true, !is_control(bytes[0])};
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return stray;
    size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return stray;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < lowest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return stray;
    return (tn_character){code, length, true, !is_control(code)};
}

size_t tn_mark_bytes(const char *text)
{
    tn_character first = tn_character_at(text);
    return first.code == 0xfeff ? first.bytes : 0;
}

const char *tn_utf8_copy(tn_arena *arena, const char *text)
{
    tn_buffer spelt = {0};
    const char *rest = text;
    while (*text) {
        tn_character c = tn_character_at(text);
        if (c.valid) {
            text += c.bytes;
            continue;
        }
        tn_buffer_format(&spelt, "%.*s\\x%02x", (int)(text - rest), rest, (unsigned char)*text);
        rest = ++text;
    }
    const char *copy = spelt.failed ? NULL : tn_arena_format(arena, "%s%s", spelt.data ? spelt.data : "", rest);
    tn_buffer_free(&spelt);
    return copy;
}

char tn_lower_case(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

bool tn_same_letters(const char *a, const char *b, size_t count)
{
    for (size_t i = 0; i < count && (a[i] || b[i]); i++)
        if (tn_lower_case(a[i]) != tn_lower_case(b[i]))
            return false;
    return true;
}

bool tn_same_word(const char *a, const char *b)
{
    return tn_same_letters(a, b, SIZE_MAX);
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
    tn_locale_switch entered = tn_enter_plain_locale();
    bool valid = scan(text, result);
    tn_leave_plain_locale(entered);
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
            if (tn_same_word(unit, units[power][i])) {
                *bytes = number << 10 * power;
                return digits && number <= (uint64_t)INT64_MAX >> 10 * power;
            }
        }
    }
    return false;
}
