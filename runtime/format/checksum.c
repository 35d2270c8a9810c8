#include "runtime/format/checksum.h"

#include <string.h>

#define PRIME_1 0x9E3779B185EBCA87U
#define PRIME_2 0xC2B2AE3D27D4EB4FU
#define PRIME_3 0x165667B19E3779F9U
#define PRIME_4 0x85EBCA77C2B2AE63U
#define PRIME_5 0x27D4EB2F165667C5U

static inline uint64_t rotate(uint64_t bits, int count)
{
    return bits << count | bits >> (64 - count);
}

static inline uint64_t word_at(const uint8_t *bytes, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

static inline uint64_t mix(uint64_t lane, uint64_t word)
{
    return rotate(lane + word * PRIME_2, 31) * PRIME_1;
}

static uint64_t hash_stripes(const uint8_t *bytes, size_t count)
{
    uint64_t lanes[4] = {PRIME_1 + PRIME_2, PRIME_2, 0, 0 - PRIME_1};
    for (; count; count--, bytes += 32) {
        lanes[0] = mix(lanes[0], word_at(bytes, 8));
        lanes[1] = mix(lanes[1], word_at(bytes + 8, 8));
        lanes[2] = mix(lanes[2], word_at(bytes + 16, 8));
        lanes[3] = mix(lanes[3], word_at(bytes + 24, 8));
    }
    uint64_t hash = rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
    for (int i = 0; i < 4; i++)
        hash = (hash ^ mix(0, lanes[i])) * PRIME_1 + PRIME_4;
    return hash;
}

uint64_t tn_checksum(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint64_t hash = (size >= 32 ? hash_stripes(bytes, size / 32) : PRIME_5) + size;
    size_t at = size / 32 * 32;
    for (; size - at >= 8; at += 8)
        hash = rotate(hash ^ mix(0, word_at(bytes + at, 8)), 27) * PRIME_1 + PRIME_4;
    for (; size - at >= 4; at += 4)
        hash = rotate(hash ^ word_at(bytes + at, 4) * PRIME_1, 23) * PRIME_2 + PRIME_3;
    for (; at < size; at++)
        hash = rotate(hash ^ bytes[at] * PRIME_5, 11) * PRIME_1;
    hash = (hash ^ hash >> 33) * PRIME_2;
    hash = (hash ^ hash >> 29) * PRIME_3;
    return hash ^ hash >> 32;
}
