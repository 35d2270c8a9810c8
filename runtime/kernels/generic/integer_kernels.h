/* Instantiates every integer kernel for the instruction set whose file includes this one. */
#ifndef TN_KERNELS_GENERIC_INTEGER_KERNELS_H
#define TN_KERNELS_GENERIC_INTEGER_KERNELS_H

#include "runtime/kernels/generic/integer_map.h"
#include "runtime/kernels/generic/integer_tile.h"
#include "runtime/kernels/generic/integer_window.h"
#ifndef TN_STANDALONE
#include "runtime/kernels/generic/integer_winograd.h"
#endif

#endif
