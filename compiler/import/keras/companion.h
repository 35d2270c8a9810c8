/* Finds the other half of a model that was saved as an architecture in JSON and a file of weights. */
#ifndef TN_IMPORT_KERAS_COMPANION_H
#define TN_IMPORT_KERAS_COMPANION_H

#include "compiler/import/import.h"
#include "compiler/import/keras/layer.h"

bool tn_looks_like_architecture(const uint8_t *data, size_t size);

/* Each takes the one such file in the source's folder or, of several, the one that is named after the source.
 * False after failing the build. */
bool tn_keras_read_architecture_beside(tn_keras *k, const tn_source *source, tn_buffer *contents);
bool tn_keras_read_weights_beside(tn_keras *k, const tn_source *source, tn_buffer *contents);

/* False if the file is missing or empty, or after failing the build because it cannot be read. */
bool tn_keras_read_if_present(tn_keras *k, const tn_source *source, const char *name, tn_buffer *contents);

#endif
