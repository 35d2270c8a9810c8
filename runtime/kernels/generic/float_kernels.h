/* Instantiates every float kernel for the instruction set whose file includes this one. */
#ifndef TN_KERNELS_GENERIC_FLOAT_KERNELS_H
#define TN_KERNELS_GENERIC_FLOAT_KERNELS_H

#include "runtime/kernels/generic/float_compact.h"
#include "runtime/kernels/generic/float_lines.h"
#include "runtime/kernels/generic/float_map.h"
#include "runtime/kernels/generic/float_tile.h"
#include "runtime/kernels/generic/float_window.h"
#include "runtime/kernels/generic/typed.h"
#ifndef TN_STANDALONE
#include "runtime/kernels/generic/float_winograd.h"
#endif

#endif
