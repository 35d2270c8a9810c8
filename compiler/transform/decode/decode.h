/* --decode: turns a detector's raw outputs, its heads, into boxes. The decoder is chosen straight after import, since
 * it decides the preprocessing. Its nodes are added last, so that the quantiser works on the heads and leaves them
 * alone. */
#ifndef TN_DECODE_DECODE_H
#define TN_DECODE_DECODE_H

#include "compiler/data/preprocess.h"
#include "compiler/graph/bindings.h"

#define TN_DEFAULT_MIN_SCORE 0.25F
#define TN_DEFAULT_MAX_BOXES 300
#define TN_MOST_BOXES 30000

/* Zero is the default of every field. */
typedef struct tn_decode_request {
    const char *decoder; /* its name, "auto", or NULL */
    float min_score, max_iou;
    uint32_t max_boxes;
    bool has_min_score, has_max_iou;
    bool has_labels;  /* the user names the classes */
    bool needs_heads; /* so the decoding of a file that Tenon wrote is cut off, and added again later */
} tn_decode_request;

tenon_status tn_check_decoder_name(const char *name, tenon_error *error);

/* Fills in what the request leaves open from the way that another form of the model was decoded. */
void tn_decode_like(tn_decode_request *request, const tenon_port *boxes);

/* For tn_bindings.revise: an image input with open sizes gets those that Ultralytics exported the model at. */
void tn_choose_exported_size(tn_builder *b, const tn_declared_input *inputs, size_t count, tn_input_choice *choices);

/* Sets graph->decoding if there are boxes to decode, and adds the decoder's defaults to `images`. */
tenon_status tn_plan_decoding(tn_graph *graph, tn_decode_request request, tn_preprocess_request *images,
                              tenon_error *error);

/* Describes the boxes that the graph has, or will have once graph->decoding is carried out. False if there are none. */
bool tn_describe_boxes(const tn_graph *graph, tenon_port *boxes);

/* Changes the threshold of graph->decoding. */
void tn_set_planned_score(tn_graph *graph, float min_score);

/* Carries out graph->decoding, if there is one. The boxes become the first output, and the heads the last. */
tenon_status tn_append_decoding(tn_graph *graph, tenon_error *error);

void tn_drop_heads(tn_graph *graph);

#endif
