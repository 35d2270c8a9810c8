/* A track holds the activations of one run through the graph. Several tracks advance together, one part at a time, so
 * that one compilation of a part serves them all. A track keeps a tensor, in its stored order, only while a later
 * part needs it. */
#ifndef TN_QUANTIZE_TRACKS_H
#define TN_QUANTIZE_TRACKS_H

#include "compiler/transform/quantize/quantizer.h"

/* The memory that all tracks together may take, unless the least useful number of tracks needs more. */
#define TN_TRACK_BYTES ((size_t)160 << 20)

typedef struct tn_tracks {
    tn_quantizer *q;
    size_t part_count;
    size_t *needed_by;                 /* per tensor: one more than the last part that reads it, or 0 */
    TN_LIST(const tn_value *) sources; /* the inputs and states that are needed */
    tn_probe *source_probe;            /* NULL if there are no states */
    tn_size_span *spans;               /* by variable, for tn_open_part */

    size_t count;
    void **data; /* [tensor][track], each on the heap or NULL */
    /* Tracks that follow one sample share its sizes, so that their tensors can be compared. */
    size_t sample_count;
    int64_t *variables; /* [sample][variable] */
} tn_tracks;

/* Prepares zeroed tracks for the first `part_count` parts. Close them even after a failure. */
tenon_status tn_open_tracks(tn_tracks *t, tn_quantizer *q, size_t part_count);
void tn_close_tracks(tn_tracks *t);

/* Adds to live[s] the bytes that a track of this form holds before part s, at these sizes. `live` has a place for each
 * part. */
void tn_add_live_bytes(const tn_tracks *t, tn_form form, const int64_t *variables, size_t *live);

/* Replaces the tracks with `count` empty ones. Track i follows sample i % sample_count. */
tenon_status tn_reset_tracks(tn_tracks *t, size_t count, size_t sample_count);

/* Gives a track a sample's inputs, and the states that the float graph has after the samples before it. */
tenon_status tn_start_track(tn_tracks *t, size_t track, size_t sample);

static inline void **tn_on_tracks(const tn_tracks *t, const tn_value *value)
{
    return t->data + value->id * t->count;
}

static inline int64_t *tn_track_variables(const tn_tracks *t, size_t track)
{
    return t->variables + track % t->sample_count * t->q->variable_count;
}

/* Copies a value to a track, if any part needs it. */
tenon_status tn_store_on_track(const tn_tracks *t, size_t track, const tn_value *value, tn_form form, const void *data);

/* Frees what a track held only for this part. */
void tn_leave_part(const tn_tracks *t, size_t track, size_t part);

/* Compiles one part for the tracks' sizes; see tn_emit_part. */
tenon_status tn_open_part(const tn_tracks *t, const tn_part *part, tn_form form, tn_probe **probe);

#endif
