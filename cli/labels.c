#include "cli/labels.h"

#include "compiler/data/port_shape.h"
#include "compiler/report/vision/mask.h"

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

size_t image_input_index(const tenon_model *model)
{
    size_t index = 0;
    while (tenon_model_input(model, index) && !tenon_model_input(model, index)->preprocess)
        index++;
    return index;
}

/* With an open batch at its least. */
static size_t classes_of(const tenon_model *model, const tenon_port *output)
{
    if (output->holds_boxes)
        return output->box_classes;
    tenon_port least = tn_sized_port(output, output->least_dims);
    return class_count(axes_of_inputs(model, output) ? &least : output);
}

static tenon_status check_count(const char *path, const tenon_model *model, size_t count, tenon_error *error)
{
    const tenon_port *scores = NULL;
    for (size_t i = 0; tenon_model_output(model, i); i++) {
        if (tenon_model_output(model, i)->holds_boxes && !tenon_model_output(model, i)->box_classes)
            return TENON_OK;
        if (classes_of(model, tenon_model_output(model, i)))
            scores = tenon_model_output(model, i);
        if (scores && classes_of(model, scores) == count)
            return TENON_OK;
    }
    const tenon_port *image = tenon_model_input(model, image_input_index(model));
    tn_segmenter segmenter;
    if (!scores && image && tn_find_segmenter(&segmenter, model, image)) {
        if (segmenter.channels == 1 || (size_t)segmenter.channels == count)
            return TENON_OK;
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: there are %zu labels, but output '%s' has %zu classes; give one per line", path, count,
                       segmenter.port->name, (size_t)segmenter.channels);
    }
    if (!scores)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: labels need an output that is one row of scores, a mask or boxes from --decode, and the "
                       "model has none",
                       path);
    return tn_fail(error, TENON_BAD_DATA,
                   "%s: there are %zu labels, but output '%s' has %zu classes; give one per line", path, count,
                   scores->name, classes_of(model, scores));
}

tenon_status read_labels(const char *path, const tenon_limits *limits, const tenon_model *model, labels *result,
                         tenon_error *error)
{
    const size_t output_count = tenon_model_describe(model)->output_count;
    tn_class_names given = {0};
    if (path) {
        TN_TRY(tn_read_class_names(path, limits, &result->arena, &given, error));
        TN_TRY(check_count(path, model, given.count, error));
    }
    result->by_output = TN_NEW(&result->arena, tn_class_names, output_count);
    if (!result->by_output)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < output_count; i++) {
        result->by_output[i] = given;
        if (!path)
            TN_TRY(tn_own_class_names(model, i, &result->arena, &result->by_output[i], error));
    }
    return TENON_OK;
}

void free_labels(labels *list)
{
    tn_arena_free(&list->arena);
}
