/* Instantiates every integer kernel for the instruction set whose file includes this one. */
#ifndef TN_KERNELS_GENERIC_INTEGER_KERNELS_H
#define TN_KERNELS_GENERIC_INTEGER_KERNELS_H

#include "runtime/kernels/generic/integer_depthwise.h"
#include "runtime/kernels/generic/integer_dynamic.h"
#include "runtime/kernels/generic/integer_map.h"
#include "runtime/kernels/generic/integer_pool.h"
#include "runtime/kernels/generic/integer_shorts.h"
#include "runtime/kernels/generic/integer_tile.h"
#ifndef TN_STANDALONE
#include "runtime/kernels/generic/integer_gather.h"
#include "runtime/kernels/generic/integer_winograd.h"
#endif

static void wide_depthwise_row(const tn_window_row *r)
{
#if LANES > 1
    gathered_depthwise_row(r, PAIRS_MATTER);
#else
    plain_depthwise_row(r);
#endif
}

/* It has a name of its own, so that a replacement for the last need not give floats. */
static void unrounded_depthwise_row(const tn_window_row *r)
{
    wide_depthwise_row(r);
}

#if PAIRS_MATTER
/* The layout bounds the pairs down a column, and not those along a row. */
static void paired_depthwise_row(const tn_window_row *r)
{
    if (lies_along(&r->row_groups[r->count - 1]))
        wide_depthwise_row(r);
    else
        gathered_depthwise_row(r, false);
}
#define unrounded_paired_depthwise_row paired_depthwise_row
#else
#define paired_depthwise_row wide_depthwise_row
#define unrounded_paired_depthwise_row unrounded_depthwise_row
#endif

#endif
