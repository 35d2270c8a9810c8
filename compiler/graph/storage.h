/* How the builder makes values, and where constants' data lives. */
#ifndef TN_GRAPH_STORAGE_H
#define TN_GRAPH_STORAGE_H

#include "compiler/graph/builder.h"

/* On the heap, not in the arena, so that a sweep can free the weights that folding has left behind. */
typedef struct tn_block {
    struct tn_block *next;
    size_t bytes;
    bool needed; /* set only during a sweep */
    max_align_t data[];
} tn_block;

/* These check the type, and fail the build as builder.h describes. */
tn_value *tn_new_value(tn_builder *b, const tn_type *type);
tn_value *tn_new_constant(tn_builder *b, const tn_type *type, void **data);

/* Fails the build with a recorded error. Returns NULL. */
tn_value *tn_reject_with(tn_builder *b, const tenon_error *cause);

#endif
