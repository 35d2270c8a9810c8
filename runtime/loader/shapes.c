/* The shapes of ports whose sizes each run chooses, and the messages about them. */
#include "runtime/loader/loader.h"
#include "runtime/steps/open.h"
#include "runtime/steps/sizes.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 2, 3))) static void append(tenon_error *error, const char *format, ...)
{
    if (!error)
        return;
    size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}

static void append_bounds(tenon_error *error, int64_t size, int64_t least, int64_t most)
{
    append(error, " is %" PRId64 ", but must be ", size);
    if (least == most)
        append(error, "%" PRId64, least);
    else if (most >= TN_UNBOUNDED_SIZE)
        append(error, "at least %" PRId64, least);
    else if (least <= -TN_UNBOUNDED_SIZE)
        append(error, "at most %" PRId64, most);
    else
        append(error, "from %" PRId64 " to %" PRId64, least, most);
}

/* Returns the bytes. */
static size_t read_shape(const tenon_instance *instance, const tenon_model *model, const tn_loaded_port *loaded,
                         int64_t *dims)
{
    const tenon_port *port = &loaded->port;
    const int64_t *sizes = port->bounded_axes ? tn_locate_ref(instance, model, loaded->sizes) : port->dims;
    size_t bytes = tenon_dtype_size(port->dtype);
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        int64_t size = port->bounded_axes >> axis & 1 ? *sizes++ : port->dims[axis];
        dims[axis] = size >= 0 && size <= port->dims[axis] ? size : 0; /* before a run it may be anything */
        bytes *= (size_t)dims[axis];
    }
    return bytes;
}

size_t tenon_output_shape(const tenon_instance *instance, const tenon_model *model, size_t index, int64_t *dims)
{
    bool exists = tn_belongs(instance, model) && index < model->info.output_count;
    return exists ? read_shape(instance, model, &model->outputs[index], dims) : 0;
}

static void append_range(tenon_error *error, const tenon_port *port)
{
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        append(error, "%s%" PRId64, axis ? "," : "[", port->least_dims[axis]);
        if (port->bounded_axes >> axis & 1)
            append(error, "..%" PRId64, port->dims[axis]);
    }
    append(error, "]");
}

void tn_append_input_shapes(const tenon_instance *instance, const tenon_model *model, tenon_error *error)
{
    for (const tn_loaded_port *input = model->inputs; input < model->inputs + model->info.input_count; input++) {
        int64_t dims[TENON_MAX_RANK];
        if (!input->port.bounded_axes)
            continue;
        read_shape(instance, model, input, dims);
        append(error, "; input '%s' is ", input->port.name);
        for (uint32_t axis = 0; axis < input->port.rank; axis++)
            append(error, "%s%" PRId64, axis ? "," : "[", dims[axis]);
        append(error, "], of ");
        append_range(error, &input->port);
    }
}

void tn_describe_unmet_size(const tenon_instance *instance, const tenon_model *model, const tn_sizes_step *s,
                            tenon_error *error)
{
    const int64_t *slots = tn_locate_ref(instance, model, s->slots);
    const tn_size_operation *o = tn_locate_ref(instance, model, s->operations);
    while (!tn_is_unmet(o, slots))
        o++;
    const char *layer = model->strings + s->step.layer;
    tn_describe_failure(error, TENON_BAD_DATA, "%s%s%s%s", *layer ? "layer '" : "", layer, *layer ? "': " : "",
                        model->strings + o->subject);
    append_bounds(error, slots[o->number], slots[o->a], slots[o->b]);
}

tenon_status tn_require_input_shapes(const tenon_instance *instance, const tenon_model *model, tenon_error *error)
{
    for (size_t i = 0; i < model->info.input_count; i++) {
        const tenon_port *port = &model->inputs[i].port;
        if (tn_input_bytes(instance, model, i) != TN_NO_SHAPE)
            continue;
        tn_describe_failure(error, TENON_BAD_ARGUMENT,
                            "input '%s' has no shape yet; call tenon_set_input_shape with one of ", port->name);
        append_range(error, port);
        return TENON_BAD_ARGUMENT;
    }
    return TENON_OK;
}

static tenon_status check_shape(const tenon_port *port, const int64_t *dims, tenon_error *error)
{
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        if (dims[axis] >= port->least_dims[axis] && dims[axis] <= port->dims[axis])
            continue;
        tn_describe_failure(error, TENON_BAD_DATA, "input '%s': axis %" PRIu32, port->name, axis);
        if (port->size_names[axis])
            append(error, " (%s)", port->size_names[axis]);
        append_bounds(error, dims[axis], port->least_dims[axis], port->dims[axis]);
        return TENON_BAD_DATA;
    }
    return TENON_OK;
}

/* The caller's memory ends where the input's shape does. So the steps that read it there are checked against that. */
static void resize_lent_buffer(const tenon_model *model, tn_prepared_model *prepared, uint32_t buffer, size_t bytes)
{
    tn_buffer_record *record = &tn_own_buffer_records(model, prepared->steps)[buffer];
    for (size_t i = 0; bytes < record->bytes && i < model->info.step_count; i++)
        if (prepared->steps[i].class == &tn_open_class)
            tn_recheck_step(&prepared->steps[i]);
    record->bytes = (uint32_t)bytes;
}

tenon_status tenon_set_input_shape(tenon_instance *instance, const tenon_model *model, size_t index,
                                   const int64_t *dims, tenon_error *error)
{
    if (!tn_belongs(instance, model))
        return tn_refuse_stranger(error);
    if (index >= model->info.input_count)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "the model has no input %zu", index);
    const tn_loaded_port *input = &model->inputs[index];
    const tenon_port *port = &input->port;
    if (!dims && port->rank)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "no shape was given for input '%s'", port->name);
    tenon_status status = check_shape(port, dims, error);
    if (status != TENON_OK || !port->bounded_axes)
        return status;

    int64_t *sizes = tn_locate_ref(instance, model, input->sizes);
    size_t bytes = tenon_dtype_size(port->dtype);
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        bytes *= (size_t)dims[axis];
        if (port->bounded_axes >> axis & 1)
            *sizes++ = dims[axis];
    }
    tn_prepared_model *prepared = tn_prepared_of(instance, model);
    prepared->input_bytes[index] = bytes;
    if (input->is_only_read)
        resize_lent_buffer(model, prepared, input->data.buffer, bytes);
    return TENON_OK;
}
