#include "cli/invented_inputs.h"

#include "compiler/data/port_shape.h"

#include <string.h>

enum {
    COMMON_STRIDE = 64, /* networks that halve an image and double it again need a multiple of their stride */
    ATTEMPTS = 64       /* enough to halve any size to 0 */
};

#define SUM_SIGN " + "

typedef struct attempt {
    const session *session;
    const tenon_options *options;
    int number;
} attempt;

/* The most, then a round number below that, then half of each, and so on. */
static int64_t size_to_try(const tenon_port *port, uint32_t axis, int attempt_number)
{
    int64_t size = port->dims[axis] >> attempt_number / 2;
    if (attempt_number % 2 && size > COMMON_STRIDE)
        size -= size % COMMON_STRIDE;
    int64_t least = port->least_dims[axis] ? port->least_dims[axis] : 1;
    return size > least || least > port->dims[axis] ? size : least;
}

static bool is_named(const char *name, const char *text, size_t length)
{
    return name && strlen(name) == length && memcmp(name, text, length) == 0;
}

/* The first input that has a size of this name, and its axis; or NULL. */
static const tenon_port *find_size(const session *s, const char *name, size_t length, uint32_t *axis)
{
    for (size_t i = 0; i < s->info->input_count; i++) {
        const tenon_port *port = tenon_model_input(s->model, i);
        for (*axis = 0; *axis < port->rank; ++*axis)
            if (is_named(port->size_names[*axis], name, length))
                return port;
    }
    return NULL;
}

/* ---- The sizes that the options give a bundle. Those of a model have been compiled into it ---- */

/* The input that an --input-shape is for, or the count of inputs. */
static size_t input_of(const attempt *a, size_t binding)
{
    const tn_binding *shapes = a->options->shapes.items;
    size_t count = a->session->info->input_count, index = 0;
    for (size_t i = 0; !shapes[binding].name && i < binding; i++)
        index += !shapes[i].name;
    while (shapes[binding].name && index < count &&
           strcmp(tenon_model_input(a->session->model, index)->name, shapes[binding].name) != 0)
        index++;
    return index < count ? index : count;
}

/* -1 if none is given. */
static int64_t given_size(const attempt *a, const char *name)
{
    const tenon_options *options = a->options;
    if (a->session->compiled)
        return -1;
    for (size_t i = 0; i < options->sizes.count; i++)
        if (strcmp(options->sizes.items[i].name, name) == 0)
            return options->sizes.items[i].most;
    for (size_t i = 0; i < options->shapes.count; i++) {
        const tenon_port *port = tenon_model_input(a->session->model, input_of(a, i));
        for (uint32_t axis = 0; axis < port->rank; axis++)
            if (is_named(port->size_names[axis], name, strlen(name)))
                return options->shapes.items[i].shape.dims[axis];
    }
    return -1;
}

static tenon_status refuse_range(tenon_error *error)
{
    return tn_fail(error, TENON_BAD_DATA, "'bench' times one size, so give a number and not a range");
}

static tenon_status check_given_shape(const attempt *a, size_t binding, tenon_error *error)
{
    const tn_binding *given = &a->options->shapes.items[binding];
    const tenon_port *port = tenon_model_input(a->session->model, input_of(a, binding));
    if (!port)
        return tn_fail(error, TENON_BAD_DATA,
                       "--input-shape is for an input that the model lacks; 'inspect' lists its inputs");
    for (int axis = 0; axis < given->shape.rank; axis++)
        if (given->leeway[axis])
            return refuse_range(error);
    if (!tn_port_takes(port, 0, (uint32_t)given->shape.rank, given->shape.dims))
        return tn_fail(error, TENON_BAD_DATA, "--input-shape does not suit input '%s', which takes [%s]", port->name,
                       tn_port_sizes(port, ",").text);
    return TENON_OK;
}

static tenon_status check_given_sizes(const attempt *a, tenon_error *error)
{
    const tenon_options *options = a->options;
    for (size_t i = 0; i < options->sizes.count; i++) {
        const tn_named_size *size = &options->sizes.items[i];
        if (!find_size(a->session, size->name, strlen(size->name), &(uint32_t){0}))
            return tn_fail(error, TENON_BAD_DATA, "no input has an open size '%s'; 'inspect' lists their names",
                           size->name);
        if (size->least != size->most)
            return refuse_range(error);
    }
    for (size_t i = 0; i < options->shapes.count; i++)
        TN_TRY(check_given_shape(a, i, error));
    for (size_t i = 0; i < options->shapes.count; i++) {
        const tenon_port *port = tenon_model_input(a->session->model, input_of(a, i));
        for (uint32_t axis = 0; axis < port->rank; axis++)
            if (tn_axis_is_open(port, axis) &&
                given_size(a, port->size_names[axis]) != options->shapes.items[i].shape.dims[axis])
                return tn_fail(error, TENON_BAD_DATA, "the size '%s' is given two different numbers",
                               port->size_names[axis]);
    }
    return TENON_OK;
}

/* ---- Trying sizes ---- */

static int64_t plain_size(const attempt *a, const tenon_port *port, uint32_t axis)
{
    int64_t given = given_size(a, port->size_names[axis]);
    return given >= 0 ? given : size_to_try(port, axis, a->number);
}

/* A size such as "past + tokens" grows with those of its terms that are inputs' sizes. The others belong to the state,
 * which starts at its least. */
static int64_t size_of(const attempt *a, const tenon_port *port, uint32_t axis)
{
    const char *name = port->size_names[axis];
    if (!strstr(name, SUM_SIGN) || given_size(a, name) >= 0)
        return plain_size(a, port, axis);
    int64_t size = port->least_dims[axis];
    for (const char *end = name; end; name = end ? end + strlen(SUM_SIGN) : NULL) {
        end = strstr(name, SUM_SIGN);
        uint32_t term_axis;
        const tenon_port *term = find_size(a->session, name, end ? (size_t)(end - name) : strlen(name), &term_axis);
        if (term)
            size += plain_size(a, term, term_axis) - term->least_dims[term_axis];
    }
    return size;
}

/* Noise for floats and quantised numbers. Other integers may be indices, for which only 0 is safe. */
static void invent_input(const tenon_port *port, void *data)
{
    memset(data, 0, port->bytes);
    uint32_t state = 1;
    for (size_t i = 0, count = element_count(port); i < count; i++) {
        state = state * 1664525U + 1013904223U;
        if (port->dtype == TENON_FLOAT32)
            ((float *)data)[i] = (float)(state >> 8) / (float)(1 << 24);
        else if (port->scale != 0)
            ((uint8_t *)data)[i] = (uint8_t)(state >> 24);
    }
}

/* An attempt with the sizes of the one before it fails without a run. */
static tenon_status try_sizes(session *s, const attempt *a, tenon_error *error)
{
    bool is_new = !a->number;
    for (size_t i = 0; i < s->info->input_count; i++) {
        const tenon_port *port = tenon_model_input(s->model, i);
        int64_t dims[TENON_MAX_RANK];
        for (uint32_t axis = 0; axis < port->rank; axis++)
            dims[axis] = tn_axis_is_open(port, axis) ? size_of(a, port, axis) : port->dims[axis];
        is_new |= memcmp(dims, s->sized_inputs[i].dims, port->rank * sizeof *dims) != 0;
        TN_TRY(set_input_shape(s, i, dims, error));
    }
    if (!is_new)
        return TENON_BAD_DATA;
    for (size_t i = 0; i < s->info->input_count; i++)
        invent_input(&s->sized_inputs[i], s->inputs[i]);
    return has_open_input(s) ? run_model(s, error) : TENON_OK;
}

tenon_status invent_inputs(session *s, const tenon_options *options, tenon_error *error)
{
    attempt a = {s, options, 0};
    if (!s->compiled)
        TN_TRY(tn_name_failure(check_given_sizes(&a, error), s->file, error));
    tenon_status first = try_sizes(s, &a, error);
    while (first == TENON_BAD_DATA && ++a.number < ATTEMPTS)
        if (try_sizes(s, &a, NULL) == TENON_OK)
            return TENON_OK;
    return first;
}
