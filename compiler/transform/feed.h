/* --feed: turns an output and an input into a state. */
#ifndef TN_TRANSFORM_FEED_H
#define TN_TRANSFORM_FEED_H

#include "compiler/graph/builder.h"

/* Either both names have one *, which stands for the same text in each, or neither has. */
typedef struct tn_feed {
    const char *output, *input;
} tn_feed;

/* The state starts as zeros, at its least size. */
tenon_status tn_feed_back(tn_builder *b, const tn_feed *feed);

/* After every feed. Warns if a state that changes its size starts with zeros, which a cache would take for tokens. */
void tn_note_unempty_states(tn_builder *b);

#endif
