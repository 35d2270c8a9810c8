/* Results must not depend on the compiler's defaults: each float operation rounds once, to its own type, and a
 * multiply and an add fuse only where the source says so. Data is stored as words, and read as its own type. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off", "no-strict-aliasing")
#ifndef __OPTIMIZE__ /* or it would keep every kernel, used or not */
#pragma GCC optimize("Os", "toplevel-reorder")
#endif
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif

#if defined(__GNUC__) && !defined(__clang__) && defined(__i386__) && !defined(__SSE2_MATH__)
#pragma GCC target("sse2", "fpmath=sse")
#elif defined(__FLT_EVAL_METHOD__) && (__FLT_EVAL_METHOD__ < 0 || __FLT_EVAL_METHOD__ == 1 || __FLT_EVAL_METHOD__ == 2)
#error "Floats with excess precision would change this model's results. On x86, compile with -msse2 -mfpmath=sse."
#endif
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) ||                         \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math, -Ofast and their parts would change this model's results. Compile this file with -fno-fast-math."
#endif
#if defined(__BIG_ENDIAN__) || (defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
#error "This model's data is little-endian."
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef char tn_needs_32_bit_ints_and_64_bit_doubles[sizeof(int) >= 4 && sizeof 1.0 == 8 ? 1 : -1];

/* All that is taken from the C library. The built-in forms stay single instructions under -ffreestanding. */
#ifdef __GNUC__
#define memcpy __builtin_memcpy
#define memmove __builtin_memmove
#define memset __builtin_memset
#else
#include <string.h>
#endif

/* What follows is all of Tenon's runtime that a model may need. The compiler drops what this one does not. */
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wdouble-promotion"
#pragma GCC diagnostic ignored "-Wfloat-equal"
#endif
#define TENON_API static
#define TN_INTERNAL static
#define TN_IF_CHECKED(step, ...) TN_CHECKS_##step(__VA_ARGS__)
#define TN_CLASS_DEFINITION(step, ...) TN_IF_CHECKED(step, static __VA_ARGS__;) struct tn_step_class
#undef _Alignas
#define _Alignas(type) /* C99 lacks it, and only the loader relies on it */

/* Settings for the kernels: little code, and little stack. */
#define TN_STANDALONE
#define TN_MAX_CHUNK_PIXELS 32
#define TN_CONVERTED_BLOCK 32
