#ifndef TN_GRAPH_COPY_H
#define TN_GRAPH_COPY_H

#include "compiler/graph/graph.h"

/* Fills a zeroed `copy`, which the caller frees even after a failure. Values keep their ids. The copy borrows the
 * constants' data, layers and names, so `graph` must outlive it and must not be swept meanwhile.
 * Unless `outputs` is NULL, those values of `graph` are the copy's outputs. */
tenon_status tn_graph_copy(const tn_graph *graph, const tn_value *const *outputs, size_t output_count, tn_graph *copy,
                           tenon_error *error);

#endif
