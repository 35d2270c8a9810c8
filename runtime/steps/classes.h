/* The list of steps. */
#ifndef TN_STEPS_CLASSES_H
#define TN_STEPS_CLASSES_H

#include "runtime/steps/step.h"

#define TN_STEP_CLASSES(X)                                                                                             \
    X(COPY, copy)                                                                                                      \
    X(MAP, map)                                                                                                        \
    X(SCALAR_MAP, scalar_map)                                                                                          \
    X(CONV, conv)                                                                                                      \
    X(WINDOW, window)                                                                                                  \
    X(MATMUL, matmul)                                                                                                  \
    X(REDUCE, reduce)                                                                                                  \
    X(SCAN, scan)                                                                                                      \
    X(TOP_K, top_k)                                                                                                    \
    X(SOFTMAX, softmax)                                                                                                \
    X(NORMALIZE, normalize)                                                                                            \
    X(GATHER, gather)                                                                                                  \
    X(SCATTER, scatter)                                                                                                \
    X(RESAMPLE, resample)                                                                                              \
    X(RECURRENT, recurrent)                                                                                            \
    X(LOOP, loop)                                                                                                      \
    X(SKIP, skip)                                                                                                      \
    X(REPEAT, repeat)                                                                                                  \
    X(SUPPRESS, suppress)                                                                                              \
    X(TRIM, trim)                                                                                                      \
    X(BYTE_MAP, byte_map)                                                                                              \
    X(INT_CONV, int_conv)                                                                                              \
    X(INT_WINDOW, int_window)                                                                                          \
    X(INT_DENSE, int_dense)                                                                                            \
    X(INT_SOFTMAX, int_softmax)                                                                                        \
    X(INT_WINOGRAD, int_winograd)                                                                                      \
    X(WINOGRAD, winograd)                                                                                              \
    X(CHAIN, chain)                                                                                                    \
    X(SERIAL, serial)                                                                                                  \
    X(ATTENTION, attention)

#define TN_DECLARE_STEP_CLASS(KIND, name) extern const tn_step_class tn_##name##_class;
TN_STEP_CLASSES(TN_DECLARE_STEP_CLASS)

/* Defines a class from the record tn_NAME_step and the functions check_NAME and run_NAME. */
#define TN_DEFINE_STEP_CLASS(name)                                                                                     \
    const tn_step_class tn_##name##_class = {#name, sizeof(tn_##name##_step), check_##name, run_##name}

#endif
