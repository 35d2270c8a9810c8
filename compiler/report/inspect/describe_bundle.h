/* The parts of a bundle's description that a model's has too. */
#ifndef TN_INSPECT_DESCRIBE_BUNDLE_H
#define TN_INSPECT_DESCRIBE_BUNDLE_H

#include "compiler/base/json_writer.h"
#include "tenon/compiler.h"

void tn_put_type(tn_json_writer *r, json_object *object, tenon_dtype dtype, const int64_t *dims, size_t rank);

/* Returns the new item of `list`, or NULL. */
json_object *tn_put_port(tn_json_writer *r, json_object *list, const tenon_port *port);

void tn_put_memory(tn_json_writer *r, const tenon_bundle *bundle, const tenon_model *model);

#endif
