/* Emitted C uses this in place of the loader. Its steps were checked and prepared when `tenon emit-c` wrote it. */
#ifndef TN_STANDALONE_MODEL_H
#define TN_STANDALONE_MODEL_H

#include "runtime/steps/flow.h"

#include <string.h>

/* As a member of a union, this aligns some memory, and tells the compiler which types it may hold. */
typedef union tn_element {
    float f32;
    double f64;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    const void *pointer;
} tn_element;

/* The fields of a tn_port_record that a run needs. */
typedef struct tn_model_port {
    tn_ref data, sizes;
    uint8_t element_bytes, rank, bounded_axes;
    uint32_t dims[TENON_MAX_RANK];
} tn_model_port;

static void *tn_locate(uint8_t *const *buffers, tn_ref ref)
{
    return ref.buffer ? buffers[ref.buffer] + ref.offset : NULL;
}

/* Returns the rank. */
static size_t tn_port_shape(uint8_t *const *buffers, const tn_model_port *port, size_t *dims)
{
    const int64_t *sizes = tn_locate(buffers, port->sizes);
    for (size_t axis = 0; axis < port->rank; axis++) {
        int64_t size = port->bounded_axes >> axis & 1 ? *sizes++ : port->dims[axis];
        dims[axis] = size >= 0 && size <= port->dims[axis] ? (size_t)size : 0; /* before a run it may be anything */
    }
    return port->rank;
}

static size_t tn_port_bytes(uint8_t *const *buffers, const tn_model_port *port)
{
    size_t dims[TENON_MAX_RANK], bytes = port->element_bytes;
    for (size_t axis = tn_port_shape(buffers, port, dims); axis > 0; axis--)
        bytes *= dims[axis - 1];
    return bytes;
}

static void tn_copy_port(void *to, const void *from, size_t bytes)
{
    if (to && from)
        memmove(to, from, bytes);
}

/* Returns NULL, or what is wrong with the data. */
static const char *tn_run_steps(const tn_prepared_step *steps, size_t count, uint8_t *const *buffers, void *scratch)
{
    const char *fault = NULL;
    tn_task task;
    task.buffers = buffers;
    task.scratch = scratch;
    task.link = NULL;
    task.follows = false;
    task.workspace = NULL;
    for (tn_cursor at = {0, 0}; at.index < count && !fault;) {
        const tn_prepared_step *step = &steps[at.index];
        fault = tn_run_whole(step, &task);
        if (!fault)
            fault = tn_advance(&at, step->record, buffers);
    }
    return fault;
}

#endif
