#include "compiler/import/tflite/flexbuffer.h"

#include <math.h>
#include <string.h>

/* A type's byte holds one of these above two bits of width. */
enum {
    FLEX_NULL = 0,
    FLEX_INT = 1,
    FLEX_UINT = 2,
    FLEX_FLOAT = 3,
    FLEX_MAP = 9,
    FLEX_BOOL = 26
};

/* Offsets point backwards, so a bad one wraps round to a position past the end. */
static uint64_t unsigned_at(tn_flat_vector bytes, uint64_t position, uint64_t width)
{
    if (position > bytes.count || width > bytes.count - position || !width || width > sizeof(uint64_t)) {
        bytes.file->damaged = true;
        return 0;
    }
    uint64_t number = 0;
    memcpy(&number, tn_flat_bytes(bytes) + position, (size_t)width);
    return number;
}

static uint64_t target_of(tn_flat_vector bytes, uint64_t position, uint64_t width)
{
    return position - unsigned_at(bytes, position, width);
}

static double number_from(uint64_t bits, uint64_t width, uint64_t type)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } real = {bits};
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    if (type == FLEX_INT)
        return (double)(int64_t)((bits ^ sign) - sign);
    if (type == FLEX_FLOAT && width >= sizeof(float))
        return width == sizeof(float) ? real.narrow : real.wide;
    return type == FLEX_UINT || type == FLEX_BOOL ? (double)bits : NAN;
}

double tn_flex_number(tn_flat_vector bytes, const char *key, double absent)
{
    if (!bytes.count)
        return absent;
    /* The buffer ends with the root, its type and its width. A map's values follow its keys' offset and width and its
     * size, and are followed by their types. */
    uint64_t end = bytes.count, root_width = unsigned_at(bytes, end - 1, 1), root_type = unsigned_at(bytes, end - 2, 1);
    if (root_type >> 2 != FLEX_MAP)
        return absent;
    uint64_t width = 1U << (root_type & 3), values = target_of(bytes, end - 2 - root_width, root_width);
    uint64_t count = unsigned_at(bytes, values - width, width), keys = target_of(bytes, values - 3 * width, width);
    uint64_t key_width = unsigned_at(bytes, values - 2 * width, width);
    for (uint64_t i = 0; i < count && !bytes.file->damaged; i++) {
        uint64_t name = target_of(bytes, keys + i * key_width, key_width);
        if (name >= end || end - name <= strlen(key) || memcmp(tn_flat_bytes(bytes) + name, key, strlen(key) + 1) != 0)
            continue;
        uint64_t type = unsigned_at(bytes, values + count * width + i, 1) >> 2;
        return type == FLEX_NULL ? absent : number_from(unsigned_at(bytes, values + i * width, width), width, type);
    }
    return absent;
}
