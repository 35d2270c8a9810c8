/* The kernels of emitted C, whose source sets TN_REPRODUCIBLE and TN_DSP. */
#ifndef TN_STANDALONE_KERNELS_H
#define TN_STANDALONE_KERNELS_H

#include "runtime/kernels/portable/portable_integer.h"

#if TN_REPRODUCIBLE
#define vf_fma(a, b, c) fmaf(a, b, c)
#else
#define vf_fma(a, b, c) ((a) * (b) + (c))
#define FMA_ROUNDS_TWICE
#endif

#include "runtime/kernels/generic/float_kernels.h"
#include "runtime/kernels/generic/integer_kernels.h"

#if TN_DSP
#include "runtime/kernels/arm/dsp_integer.c"
#endif

#endif
