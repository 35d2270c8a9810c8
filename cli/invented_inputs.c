#include "cli/invented_inputs.h"

#include "compiler/data/port_shape.h"

#include <inttypes.h>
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

/*GIVEN*/
static int64_t given_size(const attempt *a, const char *name)
{
    (void)a, (void)name;
    return -1;
}
static tenon_status check_given_sizes(const attempt *a, tenon_error *error)
{
    (void)a, (void)error;
    return TENON_OK;
}
/*END*/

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
    TN_TRY(check_given_sizes(&a, error));
    tenon_status first = try_sizes(s, &a, error);
    while (first == TENON_BAD_DATA && ++a.number < ATTEMPTS)
        if (try_sizes(s, &a, NULL) == TENON_OK)
            return TENON_OK;
    return first;
}
