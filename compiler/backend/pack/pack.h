#ifndef TN_PACK_PACK_H
#define TN_PACK_PACK_H

#include "compiler/backend/program/program.h"
#include "compiler/graph/graph.h"

/* Writes a planned program's logical weights in the layouts that its steps name. Afterwards the program no longer
 * points into `graph`, whose limits bound their size. */
tenon_status tn_pack_weights(tn_program *program, const tn_graph *graph, tenon_error *error);

#endif
