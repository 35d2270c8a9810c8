/* Ends a build, with one message for all the layers that it refused. */
#ifndef TN_GRAPH_REFUSALS_H
#define TN_GRAPH_REFUSALS_H

#include "compiler/graph/builder_state.h"

/* TENON_UNSUPPORTED with a list of the refused layers, unless there are none or the build is exhausted; else the first
 * failure, or TENON_OK. The message includes the options that would avoid the trouble, where advice/ finds some. */
tenon_status tn_builder_finish(tn_builder *b);

#endif
