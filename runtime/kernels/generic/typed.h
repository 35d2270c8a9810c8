/* The kernels that typed_kernels.h lists. They are plain loops, shaped so that the C compiler vectorises them for the
 * instruction set that it is compiling: the trip count is a constant, and no float operation is conditional. */
#ifndef TN_KERNELS_GENERIC_TYPED_H
#define TN_KERNELS_GENERIC_TYPED_H

#include "runtime/format/float16.h"
#include "runtime/kernels/generic/float_map.h"

#include <string.h>

#define TYPED_CHUNK 32
#ifdef TN_STANDALONE
#define WHOLE_CHUNKS(count) 0 /* emitted C keeps only the loops over single elements */
#else
#define WHOLE_CHUNKS(count) ((count) / TYPED_CHUNK)
#endif

/* Before a loop in which no trip reads what an earlier one wrote. */
#if defined(TN_STANDALONE) || defined(__SANITIZE_ADDRESS__) || defined(__clang__)
#define TN_INDEPENDENT /* Clang compares the addresses as it runs */
#else
#define TN_INDEPENDENT _Pragma("GCC ivdep")
#endif

typedef float typed_FLOAT32;
typedef double typed_FLOAT64;
typedef int8_t typed_INT8;
typedef int16_t typed_INT16;
typedef int32_t typed_INT32;
typedef int64_t typed_INT64;
typedef uint8_t typed_UINT8, typed_BOOL;
typedef uint16_t typed_UINT16, typed_FLOAT16;

/* ---- A float's whole part, which saturates as an int64 and is 0 for NaN. A C cast is undefined for those ---- */

#define BITS_OF_2_TO_31 0x4F000000
#define BITS_OF_2_TO_63 0x5F000000
#define BITS_OF_INFINITY 0x7F800000

TN_SPECIALIZED int64_t saturated_integer(float x)
{
    int32_t bits = tn_single_bits(x), magnitude = bits & INT32_MAX, shift = (BITS_OF_2_TO_63 >> 23) - (magnitude >> 23);
    uint64_t sign = (uint64_t)(int64_t)(bits >> 31), digits = (uint64_t)(bits | 0x800000) << 40;
    uint64_t whole = shift < 64 ? digits >> (shift & 63) : 0,
             limit = magnitude > BITS_OF_INFINITY ? 0 : INT64_MAX - sign;
    return (int64_t)(shift > 0 ? (whole ^ sign) - sign : limit);
}

TN_SPECIALIZED int saturates_upwards(int32_t bits)
{
    return (uint32_t)bits - BITS_OF_2_TO_63 <= BITS_OF_INFINITY - BITS_OF_2_TO_63;
}

/* The whole part, wrapped to 32 bits. */
TN_SPECIALIZED uint32_t low_integer_bits(float x)
{
    int32_t bits = tn_single_bits(x), left = (bits >> 23 & 0xFF) - 150, right = -left;
    uint32_t sign = (uint32_t)(bits >> 31), digits = (uint32_t)(bits & 0x7FFFFF) | 0x800000;
    uint32_t raised = (uint32_t)left < 32 ? digits << (left & 31) : 0;
    uint32_t lowered = (uint32_t)right < 32 ? digits >> (right & 31) : 0;
    return saturates_upwards(bits) ? UINT32_MAX : ((raised | lowered) ^ sign) - sign;
}

/* And to 8 bits, which are 0 from 2^31 on until it saturates. */
TN_SPECIALIZED int32_t low_integer_byte(float x)
{
    int32_t bits = tn_single_bits(x), fits = -((bits & INT32_MAX) < BITS_OF_2_TO_31);
    return (int32_t)tn_single_of(bits & fits) | -saturates_upwards(bits);
}

/* ---- Integer quotients, which mean nothing if the divisor is 0. That of the lowest number by -1 wraps ---- */

/* No CPU divides vectors of integers, but a double has digits enough. */
TN_SPECIALIZED uint32_t quotient_INT32(int32_t x, int32_t y)
{
    uint32_t negates = 0U - (y == -1);
    return ((uint32_t)(int32_t)((double)x / (y + (y == 0) + 2 * (y == -1))) ^ negates) - negates;
}

TN_SPECIALIZED uint64_t quotient_INT64(int64_t x, int64_t y)
{
    return y == 0 || y == -1 ? 0 - (uint64_t)x : (uint64_t)(x / y);
}

/* ---- Maps ---- */

/* Computes one element. Returns 1 if it cannot. */
typedef int typed_element(void *result, const void *a, const void *b, const void *c);

/* The chunks of a row whose strides are all 1, or 0 for an input. */
TN_SPECIALIZED int map_chunks(typed_element *element, int operands, const ptrdiff_t *bytes, const ptrdiff_t *steps,
                              size_t chunks, uint8_t *const *at)
{
    uint64_t repeated[3][TYPED_CHUNK];
    uint8_t *first[4] = {at[0], at[1], at[2], at[3]};
    TN_UNROLL
    for (int i = 1; i < operands; i++) {
        if (steps[i])
            continue;
        first[i] = (uint8_t *)repeated[i - 1];
        TN_INDEPENDENT
        for (ptrdiff_t j = 0; j < TYPED_CHUNK; j++)
            memcpy(first[i] + j * bytes[i], at[i], (size_t)bytes[i]);
    }
    int faults = 0;
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        TN_INDEPENDENT
        for (ptrdiff_t j = 0; j < TYPED_CHUNK; j++)
            faults |= element(first[0] + j * bytes[0], first[1] + j * bytes[1], first[2] + j * bytes[2],
                              first[3] + j * bytes[3]);
        TN_UNROLL
        for (int i = 0; i < operands; i++)
            first[i] += TYPED_CHUNK * steps[i];
    }
    return faults;
}

/* The same for a cast between float16 and float32, if the CPU has one. */
TN_SPECIALIZED bool cast_halves(int from, int to, size_t count, uint8_t *const *at)
{
#ifdef vf_load_halves
    for (size_t i = 0; from == TENON_FLOAT16 && to == TENON_FLOAT32 && i < count; i += LANES)
        vf_store((float *)at[0] + i, vf_load_halves((const uint16_t *)at[1] + i));
    for (size_t i = 0; from == TENON_FLOAT32 && to == TENON_FLOAT16 && i < count; i += LANES)
        vf_store_halves((uint16_t *)at[0] + i, vf_load((const float *)at[1] + i));
    return (from == TENON_FLOAT16 && to == TENON_FLOAT32) || (from == TENON_FLOAT32 && to == TENON_FLOAT16);
#else
    (void)from, (void)to, (void)count, (void)at;
    return false;
#endif
}

/* `bytes` are those of an element of each operand, and 0 for one that is absent. */
TN_SPECIALIZED bool map_typed(const tn_typed_plane *plane, typed_element *element, int operands, const ptrdiff_t *bytes,
                              int from, int to)
{
    const size_t rows = plane->rows, columns = plane->columns;
    uint8_t *first[4];
    ptrdiff_t steps[4], row_steps[4];
    size_t chunks = plane->column_stride[0] ? WHOLE_CHUNKS(columns) : 0;
    TN_UNROLL
    for (int i = 0; i < 4; i++) {
        first[i] = plane->first[i < operands ? i : 0];
        steps[i] = plane->column_stride[i] * bytes[i];
        row_steps[i] = plane->row_stride[i] * bytes[i];
        chunks = steps[i] && steps[i] != bytes[i] ? 0 : chunks;
    }
    int faults = 0;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {
        uint8_t *at[4] = {first[0] + row * row_steps[0], first[1] + row * row_steps[1], first[2] + row * row_steps[2],
                          first[3] + row * row_steps[3]};
        if (chunks && !(operands == 2 && steps[1] && cast_halves(from, to, chunks * TYPED_CHUNK, at)))
            faults |= map_chunks(element, operands, bytes, steps, chunks, at);
        for (ptrdiff_t j = (ptrdiff_t)chunks * TYPED_CHUNK; j < (ptrdiff_t)columns; j++)
            faults |= element(at[0] + j * steps[0], at[1] + j * steps[1], at[2] + j * steps[2], at[3] + j * steps[3]);
    }
    return !faults;
}

/* Any byte but 0 is true. Loads are by memcpy, since a result of another type may be stored over earlier inputs. */
#define LOAD_TYPED(type, name, from)                                                                                   \
    memcpy(&(name), from, sizeof(name));                                                                               \
    (name) = TENON_##type == TENON_BOOL && (name) > 1 ? 1 : (name)

#define DEFINE_TYPED_MAP(function, from, to, formula)                                                                  \
    TN_SPECIALIZED int element_##function##_##from##_##to(void *result, const void *a, const void *b, const void *c)   \
    {                                                                                                                  \
        typed_##from x = 0, y = 0, z = 0;                                                                              \
        if (OPERANDS_OF_##function == 3) {                                                                             \
            x = *(const typed_BOOL *)a != 0;                                                                           \
            LOAD_TYPED(from, z, c);                                                                                    \
        } else {                                                                                                       \
            LOAD_TYPED(from, x, a);                                                                                    \
        }                                                                                                              \
        if (OPERANDS_OF_##function > 1) {                                                                              \
            LOAD_TYPED(from, y, b);                                                                                    \
        }                                                                                                              \
        typed_##to value = TENON_##to == TENON_BOOL ? (typed_##to)((formula) != 0) : (typed_##to)(formula);            \
        memcpy(result, &value, sizeof value);                                                                          \
        return TN_FN_##function == TN_FN_DIV && TENON_##from != TENON_FLOAT64 && y == 0;                               \
    }                                                                                                                  \
    static bool typed_##function##_##from##_##to(const tn_typed_plane *plane)                                          \
    {                                                                                                                  \
        const ptrdiff_t size = sizeof(typed_##from), inputs = OPERANDS_OF_##function;                                  \
        const ptrdiff_t bytes[] = {sizeof(typed_##to), inputs == 3 ? 1 : size, inputs > 1 ? size : 0,                  \
                                   inputs > 2 ? size : 0};                                                             \
        return map_typed(plane, element_##function##_##from##_##to, OPERANDS_OF_##function + 1, bytes, TENON_##from,   \
                         TENON_##to);                                                                                  \
    }
TN_TYPED_MAPS(DEFINE_TYPED_MAP)

/* ---- Scans ---- */

#define DEFINE_TYPED_SCAN(fold, type, total, formula)                                                                  \
    TN_SPECIALIZED void scan_lines_##fold##_##type(const typed_##type *restrict from, ptrdiff_t size,                  \
                                                   ptrdiff_t stride, int count, bool running,                          \
                                                   typed_##type *restrict to)                                          \
    {                                                                                                                  \
        typed_##total totals[TYPED_CHUNK];                                                                             \
        for (int j = 0; j < count; j++)                                                                                \
            totals[j] = to[j] = from[j];                                                                               \
        for (ptrdiff_t k = 1; k < size; k++) {                                                                         \
            for (int j = 0; j < count; j++) {                                                                          \
                typed_##total x = totals[j], y = from[k * stride + j];                                                 \
                totals[j] = (typed_##total)(formula);                                                                  \
            }                                                                                                          \
            for (int j = 0; running && j < count; j++)                                                                 \
                to[k * stride + j] = (typed_##type)totals[j];                                                          \
        }                                                                                                              \
        for (int j = 0; !running && j < count; j++)                                                                    \
            to[j] = (typed_##type)totals[j];                                                                           \
    }                                                                                                                  \
    static void scan_##fold##_##type(const void *x, size_t size, ptrdiff_t stride, size_t count, bool running,         \
                                     void *y)                                                                          \
    {                                                                                                                  \
        const typed_##type *from = x;                                                                                  \
        typed_##type *to = y;                                                                                          \
        for (; WHOLE_CHUNKS(count); count -= TYPED_CHUNK, from += TYPED_CHUNK, to += TYPED_CHUNK)                      \
            scan_lines_##fold##_##type(from, (ptrdiff_t)size, stride, TYPED_CHUNK, running, to);                       \
        for (size_t i = 0; i < count; i++) {                                                                           \
            if (running)                                                                                               \
                scan_lines_##fold##_##type(from + i, (ptrdiff_t)size, stride, 1, true, to + i);                        \
            else                                                                                                       \
                scan_lines_##fold##_##type(from + i, (ptrdiff_t)size, stride, 1, false, to + i);                       \
        }                                                                                                              \
    }
TN_TYPED_SCANS(DEFINE_TYPED_SCAN)

#endif
