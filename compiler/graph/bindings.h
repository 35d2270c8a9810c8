/* What the user said about a model's inputs. */
#ifndef TN_GRAPH_BINDINGS_H
#define TN_GRAPH_BINDINGS_H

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

#endif
