/* Reads the FlexBuffers map in which a custom operator keeps its options. Damage is marked as in flatbuffer.h. */
#ifndef TN_IMPORT_TFLITE_FLEXBUFFER_H
#define TN_IMPORT_TFLITE_FLEXBUFFER_H

#include "compiler/import/tflite/flatbuffer.h"

/* The number or flag under `key`: `absent` if there is none, and NaN if it is something else. */
double tn_flex_number(tn_flat_vector bytes, const char *key, double absent);

#endif
