/* The members of a chain, whatever their kind. */
#ifndef TN_FORMAT_CHAIN_H
#define TN_FORMAT_CHAIN_H

#include "runtime/format/integer_steps.h"

#include <stdbool.h>

typedef struct tn_member {
    const tn_window_axis *rows, *columns;
    const tn_image *x;
    const tn_pixels *y;
    uint32_t batch;
    uint64_t input_channels;
    size_t input_bytes, result_bytes; /* of an element */
} tn_member;

static inline bool tn_can_chain(const tn_step *step)
{
    return step->kind == TN_STEP_CONV || step->kind == TN_STEP_INT_CONV || step->kind == TN_STEP_WINDOW ||
           step->kind == TN_STEP_INT_WINDOW;
}

static inline const tn_step *tn_first_member(const tn_chain_step *chain)
{
    return (const tn_step *)(chain + 1);
}

static inline const tn_step *tn_next_member(const tn_step *member)
{
    return (const tn_step *)((const uint8_t *)member + member->bytes);
}

/* Of a step that can chain. Float and integer records start alike. */
static inline tn_member tn_member_of(const tn_step *step)
{
    bool integer = step->kind == TN_STEP_INT_CONV || step->kind == TN_STEP_INT_WINDOW;
    size_t bytes = integer ? 1 : sizeof(float);
    if (step->kind == TN_STEP_WINDOW || step->kind == TN_STEP_INT_WINDOW) {
        const tn_window_layout *w = (const void *)(step + 1);
        return (tn_member){&w->rows, &w->columns, &w->x, &w->y, w->batch, w->channels, bytes, bytes};
    }
    const tn_conv_layout *c = (const void *)(step + 1);
    bool real = !integer || ((const tn_int_conv_step *)step)->epilogue.flags & TN_REAL_RESULT;
    return (tn_member){&c->rows, &c->columns,
                       &c->x,    &c->y,
                       c->batch, (uint64_t)c->groups * c->group_inputs,
                       bytes,    real ? sizeof(float) : 1};
}

/* Whether `reader` takes all of `writer`'s result, as one dense image. */
static inline bool tn_members_fit(const tn_member *writer, const tn_member *reader)
{
    return writer->batch == 1 && reader->batch == 1 && reader->rows->input == writer->rows->output &&
           reader->columns->input == writer->columns->output && reader->input_bytes == writer->result_bytes &&
           reader->input_channels == writer->y->stride && reader->x->strides[2] == (int64_t)writer->y->stride &&
           reader->x->strides[3] == 1;
}

#endif
