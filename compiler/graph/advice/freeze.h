/* Finds the inputs that keep a value from being a constant, and spells out the --constant options that freeze them. */
#ifndef TN_GRAPH_ADVICE_FREEZE_H
#define TN_GRAPH_ADVICE_FREEZE_H

#include "compiler/graph/builder_state.h"

#define TN_MAX_SOURCES 4

typedef struct tn_sources {
    const tn_port *inputs[TN_MAX_SOURCES]; /* the first few */
    size_t count;                          /* of all of them */
    bool can_freeze; /* the value depends on nothing else, and they look like settings rather than the model's data */
} tn_sources;

/* The search gives up, and finds nothing, after `most_values`. A caller that may run for every layer passes
 * TN_SHORT_SEARCH, so that a build still takes linear time. */
#define TN_SHORT_SEARCH 1024
tn_sources tn_find_sources(tn_builder *b, const tn_value *value, size_t most_values);

/* Appends "input 'a'", or "inputs 'a', 'b'". */
void tn_append_source_names(tn_buffer *text, const tn_sources *sources);

/* Appends " --constant a=NUMBER --constant b=FILE.npy". Unless it is NULL, `number` is shown in place of NUMBER. */
void tn_append_freezing(tn_buffer *text, const tn_sources *sources, const char *number);

#endif
