#include "cli/session.h"

#include <stdlib.h>
#include <string.h>

enum {
    CACHE_LINE_BYTES = 64
};

tenon_status about_file(tenon_status status, const char *path, tenon_error *error)
{
    if (status == TENON_OK || strstr(error->message, path))
        return status;
    tn_prefix_error(error, "%.1000s: ", path);
    return status;
}

static tenon_status open_bundle(session *s, const arguments *args, tenon_error *error)
{
    if (!args->key_source && !tenon_is_bundle_file(s->file)) {
        TN_TRY(tenon_compile(s->file, args->library_options, &s->compiled, error));
        return tenon_bundle_open_memory(tenon_bytes_data(s->compiled), tenon_bytes_size(s->compiled), NULL, &s->bundle,
                                        error);
    }
    if (args->first_library_option && tenon_is_bundle_file(s->file))
        return tn_fail(error, TENON_BAD_MODEL,
                       "InputConfiguration: %s: a bundle is compiled already; give --%s to 'tenon compile' instead",
                       s->file, args->first_library_option);
    return tenon_open_bundle(s->file, args->library_options, &s->bundle, error);
}

tenon_status open_model(session *s, const arguments *args, tenon_error *error)
{
    s->file = args->file;
    TN_TRY(about_file(open_bundle(s, args, error), s->file, error));
    uint32_t id = (uint32_t)args->number[OPTION_MODEL_ID];
    s->model = args->text[OPTION_MODEL_ID] ? tenon_bundle_find_model(s->bundle, id) : tenon_bundle_model(s->bundle, 0);
    if (!s->model)
        return tn_fail(error, TENON_BAD_DATA, "%s: no model has the id %u; 'tenon inspect' lists them", s->file, id);
    s->info = tenon_model_describe(s->model);
    return TENON_OK;
}

typedef const tenon_port *port_getter(const tenon_model *model, size_t index);

/* The list ends with NULL. */
static tenon_status allocate_buffers(const tenon_model *model, port_getter *port, size_t count, void ***buffers,
                                     tenon_error *error)
{
    *buffers = calloc(count + 1, sizeof(void *));
    if (!*buffers)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < count; i++) {
        size_t lines = port(model, i)->bytes / CACHE_LINE_BYTES + 1;
        (*buffers)[i] = aligned_alloc(CACHE_LINE_BYTES, lines * CACHE_LINE_BYTES);
        if (!(*buffers)[i])
            return tn_out_of_memory(error);
    }
    return TENON_OK;
}

static void free_buffers(void **buffers)
{
    for (size_t i = 0; buffers && buffers[i]; i++)
        free(buffers[i]);
    free(buffers);
}

static void note_foreign_target(const session *s)
{
    const char *native = tenon_native_target();
    if (s->compiled || strcmp(s->info->target, native) == 0)
        return;
    char note[1024];
    (void)snprintf(note, sizeof note,
                   "%.800s was packed for %s; it gives the same results on this CPU, but is slower than one compiled "
                   "with --target %s",
                   s->file, s->info->target, native);
    print_message("note", note);
}

tenon_status start_instance(session *s, const arguments *args, tenon_error *error)
{
    s->threads = args->text[OPTION_THREADS] ? (uint32_t)args->number[OPTION_THREADS] : tenon_default_threads();
    tenon_instance_options options = {
        .struct_size = sizeof options, .threads = s->threads, .isa = args->text[OPTION_ISA]};
    TN_TRY(tenon_instance_create_within(s->bundle, &options, tenon_options_limits(args->library_options), &s->instance,
                                        error));
    note_foreign_target(s);
    TN_TRY(allocate_buffers(s->model, tenon_model_input, s->info->input_count, &s->inputs, error));
    return allocate_buffers(s->model, tenon_model_output, s->info->output_count, &s->outputs, error);
}

tenon_status run_model(session *s, tenon_error *error)
{
    return about_file(tenon_run(s->instance, s->model, (const void *const *)s->inputs, s->outputs, error), s->file,
                      error);
}

void close_session(session *s)
{
    for (size_t i = 0; s->sources && i < s->info->input_count; i++)
        tenon_samples_close(s->sources[i]);
    free(s->sources);
    free_buffers(s->inputs);
    free_buffers(s->outputs);
    tenon_instance_destroy(s->instance);
    tenon_bundle_close(s->bundle);
    tenon_bytes_free(s->compiled);
}
