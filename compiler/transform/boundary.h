/* The model options that change a graph's inputs and outputs. All work on a graph straight after import. */
#ifndef TN_TRANSFORM_BOUNDARY_H
#define TN_TRANSFORM_BOUNDARY_H

#include "compiler/data/preprocess.h"
#include "compiler/graph/builder.h"
#include "compiler/transform/decode/decode.h"
#include "compiler/transform/feed.h"

typedef struct tn_boundary {
    tn_name_list outputs, channels_first;
    TN_LIST(tn_feed) feeds;
    bool all_channels_first; /* every rank-4 input and output is */
    tn_preprocess_request preprocess;
    tn_decode_request decode;
} tn_boundary;

/* Whether --outputs was given and every tensor that it names was built. Names such as output_0 do not count: a
 * graph with unsupported layers lacks some of its outputs, so positions have shifted. */
bool tn_can_cut(const tn_graph *graph, const tn_boundary *boundary);

/* --outputs, then --feed, then --channels-first, then the choice of a decoder, then the preprocessing. */
tenon_status tn_apply_boundary(tn_graph *graph, const tn_boundary *boundary, tenon_error *error);

/* Each float16 port becomes float32, with a cast between it and the model. */
tenon_status tn_make_inputs_float32(tn_graph *graph, tenon_error *error);
tenon_status tn_make_outputs_float32(tn_graph *graph, tenon_error *error);

/* Gives one input its preprocessing. */
tenon_status tn_accept_images(tn_graph *graph, tn_port *input, const tn_preprocess_request *request,
                              tenon_error *error);

/* A graph's port as the runtime will describe it, but without the names of its sizes. */
tenon_port tn_public_port(const tn_port *port);

#endif
