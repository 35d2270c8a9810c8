/* Matches the INPUT operands with a model's inputs, and reads their samples. */
#include "cli/session.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Ends a message with the inputs that the model has. */
static tenon_status list_inputs(const session *s, tenon_error *error)
{
    for (size_t i = 0; i < s->info->input_count; i++) {
        const tenon_port *port = tenon_model_input(s->model, i);
        size_t used = strlen(error->message);
        (void)snprintf(error->message + used, sizeof error->message - used, "%s '%s' %s", i ? "," : "; the model takes",
                       port->name, port_type_text(port).text);
    }
    return error->status;
}

/* The input that a NAME=FILE operand names, or the input count. Names and paths may both hold '='. */
static size_t named_input(const session *s, const char *operand)
{
    size_t found = s->info->input_count, longest = 0;
    for (size_t i = 0; i < s->info->input_count; i++) {
        const char *name = tenon_model_input(s->model, i)->name;
        size_t length = strlen(name);
        if (length > longest && strncmp(operand, name, length) == 0 && operand[length] == '=') {
            found = i;
            longest = length;
        }
    }
    return found;
}

static tenon_status place_named(const session *s, const char *operand, const char **paths, tenon_error *error)
{
    size_t index = named_input(s, operand);
    if (index < s->info->input_count) {
        const char *name = tenon_model_input(s->model, index)->name;
        if (paths[index])
            return fail(error, TENON_BAD_DATA, "%s: input '%s' is given twice", s->file, name);
        paths[index] = operand + strlen(name) + 1;
    } else if (strchr(operand, '=') && access(operand, F_OK) != 0) {
        fail(error, TENON_BAD_DATA, "%s: '%s' is not a file, and names no input", s->file, operand);
        return list_inputs(s, error);
    }
    return TENON_OK;
}

/* Named operands first; the others then fill the remaining inputs in order. */
static tenon_status match_operands(const session *s, const arguments *args, const char **paths, tenon_error *error)
{
    size_t count = s->info->input_count;
    for (size_t i = 0; i < args->input_count; i++)
        TRY(place_named(s, args->inputs[i], paths, error));
    if (args->input_count != count) {
        fail(error, TENON_BAD_DATA, "%s: expected %zu input%s but got %zu%s", s->file, count, count == 1 ? "" : "s",
             args->input_count, count && args->input_count > count ? " (for many samples, give their folder)" : "");
        return list_inputs(s, error);
    }
    for (size_t i = 0, next = 0; i < count; i++) {
        if (named_input(s, args->inputs[i]) < count)
            continue;
        while (paths[next])
            next++;
        paths[next] = args->inputs[i];
    }
    return TENON_OK;
}

static tenon_status open_sources(session *s, const char **paths, tenon_error *error)
{
    const char *batch_path = NULL;
    s->sample_count = 1;
    for (size_t i = 0; i < s->info->input_count; i++) {
        TRY(tenon_samples_open(paths[i], tenon_model_input(s->model, i), &s->sources[i], error));
        if (!tenon_samples_are_many(s->sources[i]))
            continue;
        size_t count = tenon_samples_count(s->sources[i]);
        if (!batch_path) {
            batch_path = paths[i];
            s->batch = s->sources[i];
            s->sample_count = count;
        } else if (count != s->sample_count) {
            return fail(error, TENON_BAD_DATA, "'%s' holds %zu samples but '%s' holds %zu; the counts must agree",
                        batch_path, s->sample_count, paths[i], count);
        }
    }
    return TENON_OK;
}

tenon_status open_inputs(session *s, const arguments *args, tenon_error *error)
{
    const char **paths = calloc(s->info->input_count + 1, sizeof(const char *));
    s->sources = calloc(s->info->input_count + 1, sizeof(tenon_samples *));
    tenon_status status = paths && s->sources ? match_operands(s, args, paths, error) : out_of_memory(error);
    if (status == TENON_OK)
        status = open_sources(s, paths, error);
    free(paths);
    return status;
}

tenon_status read_sample(session *s, size_t index, tenon_error *error)
{
    for (size_t i = 0; i < s->info->input_count; i++) {
        tenon_samples *source = s->sources[i];
        if (index > 0 && !tenon_samples_are_many(source))
            continue;
        TRY(tenon_samples_read(source, index, s->inputs[i], error));
        if (tenon_samples_orientation(source) != 1) {
            char note[1024];
            (void)snprintf(note, sizeof note, "%s: turned upright, as its EXIF orientation (%u) asks",
                           tenon_samples_name(source, index), tenon_samples_orientation(source));
            print_message("note", note);
        }
    }
    return TENON_OK;
}
