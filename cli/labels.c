#include "cli/labels.h"

#include "compiler/base/file.h"
#include "compiler/base/text.h"
#include "compiler/data/port_shape.h"

#include <stdlib.h>
#include <string.h>

size_t class_count(const tenon_port *port)
{
    size_t count = element_count(port);
    for (uint32_t axis = port->rank > 1; axis < port->rank; axis++)
        if (count > 1 && (size_t)port->dims[axis] == count)
            return count;
    return 0;
}

static bool names_an_input_size(const tenon_model *model, const char *name)
{
    for (size_t i = 0; tenon_model_input(model, i); i++) {
        const tenon_port *input = tenon_model_input(model, i);
        for (uint32_t axis = 0; axis < input->rank; axis++)
            if (input->size_names[axis] && strcmp(input->size_names[axis], name) == 0)
                return true;
    }
    return false;
}

uint32_t axes_of_inputs(const tenon_model *model, const tenon_port *output)
{
    uint32_t axes = 0;
    for (uint32_t axis = 0; axis < output->rank; axis++)
        if (output->size_names[axis] && names_an_input_size(model, output->size_names[axis]))
            axes |= 1U << axis;
    return axes;
}

/* With an open batch at its least. */
static size_t classes_of(const tenon_model *model, const tenon_port *output)
{
    tenon_port least = tn_sized_port(output, output->least_dims);
    return class_count(axes_of_inputs(model, output) ? &least : output);
}

/* The end of the text from `start` to `end` without its trailing blanks. */
static char *trimmed(const char *start, char *end)
{
    while (end > start && strchr(" \t\r\n\v\f", end[-1]))
        end--;
    return end;
}

/* The start of the next line, after any system's line end. */
static char *next_line(char *text)
{
    text += strcspn(text, "\r\n");
    return text + (*text != '\0') + (text[0] == '\r' && text[1] == '\n');
}

static size_t count_lines(char *text)
{
    size_t count = 0;
    for (; *text; text = next_line(text))
        count++;
    return count;
}

static void split_lines(char *text, labels *list)
{
    for (size_t i = 0; i < list->count; i++) {
        char *next = next_line(text);
        *trimmed(text, text + strcspn(text, "\r\n")) = '\0';
        list->names[i] = text;
        text = next;
    }
}

static tenon_status check_count(const char *path, const tenon_model *model, size_t count, tenon_error *error)
{
    const tenon_port *scores = NULL;
    for (size_t i = 0; tenon_model_output(model, i); i++) {
        if (classes_of(model, tenon_model_output(model, i)))
            scores = tenon_model_output(model, i);
        if (scores && classes_of(model, scores) == count)
            return TENON_OK;
    }
    if (!scores)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: labels need an output that is one row of scores, and the model has none", path);
    return tn_fail(error, TENON_BAD_DATA,
                   "%s: there are %zu labels, but output '%s' has %zu classes; give one per line", path, count,
                   scores->name, classes_of(model, scores));
}

tenon_status read_labels(const char *path, const tenon_limits *limits, const tenon_model *model, labels *result,
                         tenon_error *error)
{
    TN_TRY(tn_read_file(path, limits, &result->file, error));
    if (strlen(result->file.data) != result->file.size)
        return tn_fail(error, TENON_BAD_DATA, "%s: this is not UTF-8 text; if it is UTF-16, save it as UTF-8", path);
    char *text = result->file.data + tn_mark_bytes(result->file.data);
    *trimmed(text, text + strlen(text)) = '\0';
    result->count = count_lines(text);
    TN_TRY(check_count(path, model, result->count, error));
    result->names = calloc(result->count + 1, sizeof *result->names);
    if (!result->names)
        return tn_out_of_memory(error);
    split_lines(text, result);
    return TENON_OK;
}

void free_labels(labels *list)
{
    tn_buffer_free(&list->file);
    free(list->names);
}
