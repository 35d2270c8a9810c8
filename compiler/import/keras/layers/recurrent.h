/* What the recurrent layers ask of a cell. */
#ifndef TN_IMPORT_KERAS_LAYERS_RECURRENT_H
#define TN_IMPORT_KERAS_LAYERS_RECURRENT_H

#include "compiler/import/keras/call.h"

/* A class's variant is a tn_cell, or for a ConvLSTM this plus its number of spatial axes. */
#define TN_KERAS_CONV_LSTM 10

/* One cell's pass over a sequence. */
typedef struct tn_keras_pass {
    tn_value *sequence; /* [time, batch, ...]; replaced by the hidden state after each step, in the same order */
    tn_value *mask;     /* optional [time, batch] */
    bool reverse;
    tn_value *states[2]; /* hidden, and an LSTM's cell: the first ones, or NULL for zeros; replaced by the last */
} tn_keras_pass;

static inline int tn_keras_state_count(const tn_keras_layer *cell)
{
    return cell->type->variant >= TN_CELL_LSTM ? 2 : 1;
}

/* The shape of each state of the cell on this sequence; false after a failure or a refusal. */
bool tn_keras_state_shape(const tn_keras_call *cell, tn_value *sequence, tn_shape *shape);

bool tn_keras_run_cell(const tn_keras_call *cell, tn_keras_pass *pass);

#endif
