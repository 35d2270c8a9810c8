/* What Ultralytics writes in a model's metadata. An ONNX file has an entry for each field, and a TFLite file has one
 * dictionary for them all, as Python prints it or as JSON. */
#ifndef TN_BASE_ULTRALYTICS_H
#define TN_BASE_ULTRALYTICS_H

#include "tenon/types.h"

/* Where the field's value starts, past any quotation mark; the other fields may follow it. NULL if there is none. */
const char *tn_ultralytics_field(const tenon_metadata_entry *entries, size_t count, const char *field);

#endif
