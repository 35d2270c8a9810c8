#include "fuzz/support/mutation.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

size_t fuzz_pick(unsigned *seed, size_t count)
{
    return count ? (size_t)rand_r(seed) % count : 0;
}

int64_t fuzz_integer(unsigned *seed)
{
    static const int bits[] = {3, 4, 5, 6, 7, 8, 15, 16, 20, 30, 31, 31, 31, 32, 62, 63, 63};

    if (fuzz_pick(seed, 3))
        return (int64_t)fuzz_pick(seed, fuzz_pick(seed, 2) ? 5 : 12) - 2;
    uint64_t edge = ((uint64_t)1 << bits[fuzz_pick(seed, TN_COUNT(bits))]) - fuzz_pick(seed, 2);
    return (int64_t)(fuzz_pick(seed, 4) ? edge : -edge);
}

float fuzz_real(unsigned *seed)
{
    static const float edges[] = {0, 0.5f, 1e-7f, 1e-30f, 1e-42f, FLT_MIN, FLT_MAX, 1e30f, INFINITY, NAN};
    float number = fuzz_pick(seed, 3) ? edges[fuzz_pick(seed, TN_COUNT(edges))] : (float)fuzz_integer(seed);

    return fuzz_pick(seed, 4) ? number : -number;
}

void fuzz_write_number(unsigned *seed, uint8_t *to, size_t width)
{
    int64_t integer = fuzz_integer(seed);
    float real = fuzz_real(seed);

    if (width == sizeof real && fuzz_pick(seed, 4) == 0)
        memcpy(to, &real, sizeof real);
    else
        memcpy(to, &integer, width);
}

size_t fuzz_deliver(tn_buffer *input, uint8_t *result, size_t max_size)
{
    size_t size = input->size <= max_size ? input->size : 0;

    if (size)
        memcpy(result, input->data, size);
    tn_buffer_free(input);
    return size;
}
