/* Open sizes in emitted C. To save RAM, no open step keeps its record: each run patches, checks and prepares it again,
 * in one work area. After a failure, that holds the message. */
#ifndef TN_STANDALONE_OPEN_H
#define TN_STANDALONE_OPEN_H

#include "runtime/standalone/model.h"
#include "runtime/steps/open.h"
#include "runtime/steps/sizes.h"

/* The text of a requirement's subject. */
typedef struct tn_model_subject {
    uint32_t name;
    const char *text;
} tn_model_subject;

/* The plan of every open step and sizes step. */
typedef struct tn_open_model {
    tn_preparer preparer; /* its memory is the work area */
    size_t work_bytes;
    const tn_model_subject *subjects;
} tn_open_model;

/* What an input's axis may be. */
typedef struct tn_model_axis {
    uint32_t least;
    const char *subject;
} tn_model_axis;

static const char *tn_run_open(const void *record, const tn_task *task)
{
    const tn_open_step *s = record;
    const tn_step *held = (const void *)(s + 1);
    const tn_open_model *model = task->plan;
    tn_preparer preparer = model->preparer;
    tn_step *copy = memcpy(preparer.memory, held, held->bytes);
    bool is_empty;
    const char *fault = tn_patch_copy(s, (const void *)task->buffers[s->slot_buffer], copy, &is_empty);
    if (fault || is_empty)
        return fault;
    size_t used = (size_t)tn_round_up(held->bytes, sizeof(uint64_t));
    preparer.memory = memset(preparer.memory + used, 0, model->work_bytes - used);
    tn_scheduled_step ready;
    tn_task own = *task;
    fault = tn_prepare_within(&preparer, copy, model->work_bytes - used, &ready);
    return fault ? fault : tn_run_whole(&ready.step, &own);
}

/* ---- Messages ---- */

/* Each of these returns the new end of the text. */
static char *tn_append_text(char *end, const char *text)
{
    while ((*end = *text++) != 0)
        end++;
    return end;
}

static char *tn_append_number(char *end, const char *before, int64_t number)
{
    char digits[sizeof "-9223372036854775808"], *first = digits + sizeof digits - 1;
    uint64_t left = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    *first = 0;
    do
        *--first = (char)('0' + left % 10);
    while ((left /= 10) != 0);
    if (number < 0)
        *--first = '-';
    return tn_append_text(tn_append_text(end, before), first);
}

/* Adds at most TN_MAX_BOUNDS_TEXT bytes to the subject. */
static const char *tn_describe_bounds(const tn_open_model *model, const char *subject, int64_t size, int64_t least,
                                      int64_t most)
{
    char *text = (char *)model->preparer.memory;
    char *end = tn_append_text(tn_append_number(tn_append_text(text, subject), " is ", size), ", but must be ");
    if (least == most)
        tn_append_number(end, "", least);
    else if (most >= TN_UNBOUNDED_SIZE)
        tn_append_number(end, "at least ", least);
    else if (least <= -TN_UNBOUNDED_SIZE)
        tn_append_number(end, "at most ", most);
    else
        tn_append_number(tn_append_number(end, "from ", least), " to ", most);
    return text;
}

static const char *tn_run_sizes(const void *record, const tn_task *task)
{
    const tn_sizes_step *s = record;
    const tn_open_model *model = task->plan;
    if (!run_sizes(record, task))
        return NULL;
    const int64_t *slots = tn_at(task, s->slots);
    const tn_size_operation *o = tn_at(task, s->operations);
    while (!tn_is_unmet(o, slots))
        o++;
    const tn_model_subject *subject = model->subjects;
    while (subject->name != o->subject)
        subject++;
    return tn_describe_bounds(model, subject->text, slots[o->number], slots[o->a], slots[o->b]);
}

/* Returns NULL, or why the input keeps the shape that it had. */
static const char *tn_shape_port(const tn_open_model *model, const tn_model_port *port, const tn_model_axis *axes,
                                 const size_t *dims)
{
    if (!dims && port->rank)
        return "no shape was given";
    for (size_t axis = 0; axis < port->rank; axis++)
        if (dims[axis] < axes[axis].least || dims[axis] > port->dims[axis])
            return tn_describe_bounds(model, axes[axis].subject, (int64_t)dims[axis], axes[axis].least,
                                      port->dims[axis]);
    int64_t *sizes = tn_locate(model->preparer.addresses, port->sizes);
    for (size_t axis = 0; axis < port->rank; axis++)
        if (port->bounded_axes >> axis & 1)
            *sizes++ = (int64_t)dims[axis];
    return NULL;
}

#endif
