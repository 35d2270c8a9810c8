/* Matches the INPUT operands with a model's inputs, and reads their samples. */
#include "cli/session.h"

#include <stdlib.h>

static tenon_status open_sources(session *s, const char **paths, const tenon_limits *limits, tenon_error *error)
{
    const char *batch_path = NULL;
    s->sample_count = 1;
    for (size_t i = 0; i < s->info->input_count; i++) {
        TN_TRY(tenon_samples_open_within(paths[i], tenon_model_input(s->model, i), limits, &s->sources[i], error));
        if (tenon_samples_note(s->sources[i]))
            print_message("note", tenon_samples_note(s->sources[i]));
        if (!tenon_samples_are_many(s->sources[i]))
            continue;
        size_t count = tenon_samples_count(s->sources[i]);
        if (!batch_path) {
            batch_path = paths[i];
            s->batch = s->sources[i];
            s->sample_count = count;
        } else if (count != s->sample_count) {
            return tn_fail(error, TENON_BAD_DATA, "'%s' holds %zu samples but '%s' holds %zu; the counts must agree",
                           batch_path, s->sample_count, paths[i], count);
        }
    }
    return TENON_OK;
}

tenon_status open_inputs(session *s, const arguments *args, tenon_error *error)
{
    const char **paths = calloc(s->info->input_count + 1, sizeof(const char *));
    s->sources = calloc(s->info->input_count + 1, sizeof(tenon_samples *));
    const char *const *operands = (const char *const *)args->inputs;
    tenon_status status =
        paths && s->sources
            ? about_file(tenon_match_inputs(s->model, operands, args->input_count, paths, error), s->file, error)
            : tn_out_of_memory(error);
    if (status == TENON_OK)
        status = open_sources(s, paths, tenon_options_limits(args->library_options), error);
    free(paths);
    return status;
}

tenon_status read_sample(session *s, size_t index, tenon_error *error)
{
    for (size_t i = 0; i < s->info->input_count; i++) {
        tenon_samples *source = s->sources[i];
        if (index > 0 && !tenon_samples_are_many(source))
            continue;
        TN_TRY(tenon_samples_read(source, index, s->inputs[i], error));
        if (tenon_samples_orientation(source) != 1) {
            char note[1024];
            (void)snprintf(note, sizeof note, "%s: turned upright, as its EXIF orientation (%u) asks",
                           tenon_samples_name(source, index), tenon_samples_orientation(source));
            print_message("note", note);
        }
    }
    return TENON_OK;
}
