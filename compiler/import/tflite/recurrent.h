/* What the two ways of building a fused LSTM share. */
#ifndef TN_IMPORT_TFLITE_RECURRENT_H
#define TN_IMPORT_TFLITE_RECURRENT_H

#include "compiler/import/tflite/operators.h"

/* An LSTM's inputs, counted from its first weights. Gates come in the order input, forget, cell, output. */
enum {
    TN_LSTM_WEIGHTS = 0,
    TN_LSTM_RECURRENCE = 4,
    TN_LSTM_PEEPHOLES = 8, /* the cell gate has none */
    TN_LSTM_BIASES = 11,
    TN_LSTM_PROJECTION = 15, /* the weights, then the bias */
    TN_LSTM_PARAMETER_COUNT = 17
};

typedef struct tn_tflite_lstm_inputs {
    int parameters, state; /* where they start among the operator's inputs */
    int norms;             /* the same for each gate's layer normalisation; 0 if there is none */
} tn_tflite_lstm_inputs;

/* As tn_recurrent, for what that cannot express: a projection, layer normalisation or a quantised state. `inputs` holds
 * only the sequence and the initial state. */
bool tn_tflite_unroll_lstm(const tn_tflite_op *op, tn_tflite_lstm_inputs at, tn_value *const *inputs,
                           const tn_recurrent_attrs *attrs, tn_value *results[TN_MAX_RESULTS]);

/* Makes the operator round its states as an int8 LSTM does; false if it cannot. */
bool tn_tflite_round_states(const tn_tflite_op *op, tn_tflite_lstm_inputs at, tn_recurrent_attrs *attrs);

#endif
