/* A model made ready to run, from a bundle or by compiling, with buffers and sources for its inputs. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "cli/cli.h"
#include "compiler/data/sample_set.h"

typedef struct session {
    const char *file;
    tenon_bytes *compiled; /* NULL if the file is a bundle */
    tenon_bundle *bundle;
    const tenon_model *model;
    const tenon_model_info *info;

    tenon_instance *instance;
    uint32_t threads;
    void **inputs, **outputs;
    tenon_port *sized_inputs; /* the inputs, each with the shape that it has now */
    tn_sample_set samples;
} session;

/* Each stage builds on the one before. Start with a zeroed session, and close it even after a failure. */
tenon_status open_model(session *s, const arguments *args, tenon_error *error);
tenon_status start_instance(session *s, const arguments *args, tenon_error *error);
tenon_status open_inputs(session *s, const arguments *args, tenon_error *error);
void close_session(session *s);

bool has_open_input(const session *s);
tenon_status set_input_shape(session *s, size_t input, const int64_t *dims, tenon_error *error);

/* Fills s->inputs and sets their shapes. Read the samples in order: an input that has a single one keeps it throughout.
 */
tenon_status read_sample(session *s, size_t index, tenon_error *error);

/* From s->inputs to s->outputs. */
tenon_status run_model(session *s, tenon_error *error);

#endif
