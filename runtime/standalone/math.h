/* The part of <math.h> that the runtime uses, for the code of `tenon emit-c`, which has no libm. */
#ifndef TN_STANDALONE_MATH_H
#define TN_STANDALONE_MATH_H

#include "runtime/standalone/elementary.h"

#define INFINITY tn_float_of(0x7F800000)
#define NAN tn_float_of(0x7FC00000)
#define M_SQRT2 TN_SQRT2
#define M_SQRT1_2 (TN_SQRT2 / 2)
#define M_2_SQRTPI TN_2_OVER_SQRT_PI

#define isnan(x) ((x) != (x))
#define signbit(x) tn_signbit(x)
#define fabs(x) tn_fabs(x)
#define fabsf(x) tn_fabsf(x)
#define floor(x) tn_floor(x)
#define ceil(x) tn_ceil(x)
#define rint(x) tn_rint(x)
#define ilogb(x) tn_ilogb(x)
#define sqrt(x) tn_sqrt(x)
#define sqrtf(x) tn_sqrtf(x)
#define exp(x) tn_exp(x)
#define expm1(x) tn_expm1(x)
#define log(x) tn_log(x)
#define log1p(x) tn_log1p(x)
#define sin(x) tn_sin(x)
#define cos(x) tn_cos(x)
#define tan(x) tn_tan(x)
#define asin(x) tn_asin(x)
#define acos(x) tn_acos(x)
#define atan(x) tn_atan(x)
#define sinh(x) tn_sinh(x)
#define cosh(x) tn_cosh(x)
#define tanh(x) tn_tanh(x)
#define asinh(x) tn_asinh(x)
#define acosh(x) tn_acosh(x)
#define atanh(x) tn_atanh(x)
#define erf(x) tn_erf(x)
#define erfc(x) tn_erfc(x)
#define copysign(x, y) tn_copysign(x, y)
#define fmax(x, y) tn_fmax(x, y)
#define fmod(x, y) tn_fmod(x, y)
#define ldexp(x, y) tn_ldexp(x, y)
#define pow(x, y) tn_pow(x, y)
#define fmaf(x, y, z) tn_fmaf(x, y, z)

#endif
