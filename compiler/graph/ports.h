/* Turns the inputs that a file declares into the graph's, by way of what the user said about them. */
#ifndef TN_GRAPH_PORTS_H
#define TN_GRAPH_PORTS_H

#include "compiler/graph/builder.h"
#include "tenon/runtime.h"

#define TN_OPEN_DIM (-1)

/* One --input-shape entry, or one --constant. */
typedef struct tn_binding {
    const char *name; /* NULL binds a shape by position */
    tn_shape shape;   /* the most, along an axis with a range */
    /* A constant is an array of that shape and this type, or else one number that fills the input. */
    tenon_dtype dtype;
    const void *data;
    const double *number;
    bool in_json_object;         /* that is how the shape was written */
    int64_t leeway[TN_MAX_RANK]; /* how much less than that a size may be */
} tn_binding;

/* What the user said about one input. Either may be NULL. */
typedef struct tn_input_choice {
    const tn_binding *shape, *constant;
} tn_input_choice;

typedef struct tn_bindings {
    const tn_binding *items;
    size_t count;
    const tn_named_size *sizes; /* each --size */
    size_t size_count;
    /* Whether an open size with no range stays open. Otherwise a leading one is 1, and any other is an error. */
    bool keeps_open, keeps_batch;
    /* The inputs of another form of the model, whose sizes serve for the open ones that no binding fixes. */
    const tenon_port *known_inputs;
    size_t known_input_count;
    /* If not NULL, may replace the chosen shapes, or fail the build. */
    void (*revise)(void *user, tn_builder *b, const tn_declared_input *inputs, size_t count, tn_input_choice *choices);
    void *user;
} tn_bindings;

/* Whether `given` agrees with `declared` wherever that is not open. */
bool tn_fits_declared(const tn_shape *declared, const tn_shape *given);

/* The NHWC shape of an NCHW one. */
tn_binding tn_channels_last_binding(const tn_binding *nchw);

/* "1,?,?,3". With `default_batch`, an open leading dimension shows as 1. */
void tn_append_dims(tn_buffer *text, const tn_shape *shape, bool default_batch);

/* Declares all of a model's inputs, and gives for each a graph input, or a constant if the user froze it. Open
 * sizes of one name in different inputs are one size. Fails the build, showing the option to type, on an open size that
 * has no range, on a binding that contradicts the file, and on one that names no input. */
bool tn_declare_inputs(tn_builder *b, const tn_declared_input *inputs, size_t count, tn_value **values);

/* Whether `value` is a constant. If it is not NULL either, fails the build with a message that calls it `what`, and
 * names the inputs that it depends on and the --constant option. */
bool tn_require_constant(tn_builder *b, const tn_value *value, const char *what);

/* Fails the build in the same way for a size that nothing bounds, and names --max-length too. Returns false. */
bool tn_reject_unbounded(tn_builder *b, const tn_value *value, const char *what);

/* Requires a constant, and reads its elements as integers; fails the build if there are more than TN_MAX_RANK. */
bool tn_require_list(tn_builder *b, const tn_value *value, const char *what, tn_shape *list);

/* The same for a constant of one element. */
bool tn_require_integer(tn_builder *b, const tn_value *value, const char *what, int64_t *number);
bool tn_require_real(tn_builder *b, const tn_value *value, const char *what, double *number);

#endif
