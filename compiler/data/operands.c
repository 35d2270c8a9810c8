#include "compiler/data/operands.h"

#include "compiler/base/buffer.h"
#include "compiler/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Only regular files, because a look at a pipe would consume its start. */
int tenon_is_bundle_file(const char *path)
{
    struct stat about;
    FILE *file = stat(path, &about) == 0 && S_ISREG(about.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return 0;
    char start[TENON_MAGIC_BYTES];
    size_t size = fread(start, 1, sizeof start, file);
    (void)fclose(file);
    return tenon_is_bundle(start, size);
}

/* Fails with `problem`, which it frees, and then the inputs that the model has. */
static tenon_status list_inputs(tn_input_list inputs, tn_buffer *problem, tenon_error *error)
{
    for (size_t i = 0; i < inputs.count; i++) {
        const tenon_port *port = &inputs.ports[i];
        tn_buffer_format(problem, "%s '%s' %s[", i ? "," : "; the model takes", port->name,
                         tenon_dtype_name(port->dtype));
        for (uint32_t axis = 0; axis < port->rank; axis++)
            tn_buffer_format(problem, "%s%" PRId64, axis ? "," : "", port->dims[axis]);
        tn_buffer_format(problem, "]");
    }
    tenon_status status =
        problem->failed ? tn_out_of_memory(error) : tn_fail(error, TENON_BAD_DATA, "%s", problem->data);
    tn_buffer_free(problem);
    return status;
}

/* The input that a NAME=FILE operand names, or the input count. */
static size_t named_input(tn_input_list inputs, const char *operand)
{
    size_t found = inputs.count;
    const char *best = NULL;
    for (size_t i = 0; i < inputs.count; i++) {
        const char *name = inputs.ports[i].name;
        if (tn_names_more_closely(name, best, operand)) {
            found = i;
            best = name;
        }
    }
    return found;
}

static tenon_status place_named(tn_input_list inputs, const char *operand, const char **paths, tenon_error *error)
{
    size_t index = named_input(inputs, operand);
    const tenon_port *port = index < inputs.count ? &inputs.ports[index] : NULL;
    if (port && paths[index])
        return tn_fail(error, TENON_BAD_DATA, "input '%s' is given twice", port->name);
    if (port) {
        paths[index] = tn_file_for_tensor(port->name, operand);
    } else if (strchr(operand, '=') && access(operand, F_OK) != 0) {
        tn_buffer problem = {0};
        tn_buffer_format(&problem, "'%s' is not a file, and names no input", operand);
        return list_inputs(inputs, &problem, error);
    }
    return TENON_OK;
}

static tenon_status wrong_count(tn_input_list inputs, size_t given, tenon_error *error)
{
    tn_buffer problem = {0};
    tn_buffer_format(&problem, "expected %zu input%s but got %zu%s", inputs.count, inputs.count == 1 ? "" : "s", given,
                     inputs.count && given > inputs.count ? " (for many samples, give their folder)" : "");
    return list_inputs(inputs, &problem, error);
}

tenon_status tn_place_operands(tn_input_list inputs, const char *const *operands, size_t operand_count,
                               const char **paths, tenon_error *error)
{
    for (size_t i = 0; i < inputs.count; i++)
        paths[i] = NULL;
    for (size_t i = 0; i < operand_count; i++)
        TN_TRY(place_named(inputs, operands[i], paths, error));
    if (operand_count > inputs.count)
        return wrong_count(inputs, operand_count, error);
    for (size_t i = 0, next = 0; i < operand_count; i++) {
        if (named_input(inputs, operands[i]) < inputs.count)
            continue;
        while (paths[next])
            next++;
        paths[next] = operands[i];
    }
    return TENON_OK;
}

tenon_status tenon_match_inputs(const tenon_model *model, const char *const *operands, size_t operand_count,
                                const char **paths, tenon_error *error)
{
    size_t count = tenon_model_describe(model)->input_count;
    tenon_port *ports = calloc(count + 1, sizeof *ports);
    if (!ports)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        ports[i] = *tenon_model_input(model, i);
    tn_input_list inputs = {ports, count};
    tenon_status status = tn_place_operands(inputs, operands, operand_count, paths, error);
    if (status == TENON_OK && operand_count < count)
        status = wrong_count(inputs, operand_count, error);
    free(ports);
    return status;
}
