#include "cli/result_files.h"

#include "compiler/base/path.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A bounded output's samples wait in memory, since the file's shape is that of the largest. */
typedef struct output_file {
    tenon_npy_writer *writer, *counts_writer;
    int64_t *counts; /* of each sample, along the bounded axis */
    char **samples;
    size_t sample_count;
} output_file;

struct result_files {
    const session *session;
    const char *folder;
    size_t old_folder_length;
    bool committed;
    output_file outputs[];
};

static bool is_result_name(const char *name)
{
    size_t stem = strlen("output_");
    if (strncmp(name, "output_", stem) != 0 && strncmp(name, "counts_", stem) != 0)
        return false;
    size_t digits = strspn(name + stem, "0123456789");
    return digits && strcmp(name + stem + digits, ".npy") == 0;
}

tenon_status reserve_result_files(const char *folder, tenon_options *options, tenon_error *error)
{
    DIR *listing = opendir(folder);
    if (!listing && (errno == ENOENT || errno == ENOTDIR))
        return TENON_OK;
    if (!listing)
        return tn_system_failure(error, errno, "cannot read the folder '%s'", folder);
    tenon_status status = TENON_OK;
    for (const struct dirent *entry; status == TENON_OK && (entry = readdir(listing));) {
        char path[PATH_MAX + sizeof entry->d_name];
        (void)snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        if (is_result_name(entry->d_name))
            status = tenon_options_reserve_output(options, path, error);
    }
    closedir(listing);
    return status;
}

/* Many samples are stacked on a new leading axis. */
static tenon_status create_writer(const result_files *files, const char *stem, size_t index, const tenon_port *port,
                                  tenon_npy_writer **writer, tenon_error *error)
{
    uint32_t stacked = files->session->samples.many != NULL;
    int64_t dims[TENON_MAX_RANK + 1] = {(int64_t)files->session->samples.sample_count};
    memcpy(dims + stacked, port->dims, sizeof port->dims);
    char path[PATH_MAX + 32]; /* tn_make_folders has refused a longer folder */
    (void)snprintf(path, sizeof path, "%s/%s_%zu.npy", files->folder, stem, index);
    return tenon_npy_create(path, port->dtype, port->rank + stacked, dims, writer, error);
}

tenon_status create_result_files(const session *s, const char *folder, result_files **files, tenon_error *error)
{
    *files = calloc(1, sizeof **files + s->info->output_count * sizeof(output_file));
    if (!*files)
        return tn_out_of_memory(error);
    (*files)->session = s;
    (*files)->folder = folder;
    TN_TRY(tn_make_folders((*files)->folder, &(*files)->old_folder_length, error));
    for (size_t i = 0; i < s->info->output_count; i++) {
        const tenon_port *port = tenon_model_output(s->model, i);
        output_file *file = &(*files)->outputs[i];
        if (!port->bounded_axes) {
            TN_TRY(create_writer(*files, "output", i, port, &file->writer, error));
            continue;
        }
        if (port->bounded_axes & (port->bounded_axes - 1))
            return tn_fail(error, TENON_UNSUPPORTED, "output %zu has several axes whose sizes depend on the data", i);
        file->counts = calloc(s->samples.sample_count, sizeof *file->counts);
        file->samples = (char **)calloc(s->samples.sample_count, sizeof *file->samples);
        if (!file->counts || !file->samples)
            return tn_out_of_memory(error);
    }
    return TENON_OK;
}

void free_result_files(result_files *files)
{
    for (size_t i = 0; files && i < files->session->info->output_count; i++) {
        output_file *file = &files->outputs[i];
        tenon_npy_discard(file->writer);
        tenon_npy_discard(file->counts_writer);
        for (size_t n = 0; n < file->sample_count; n++)
            free(file->samples[n]);
        free((void *)file->samples);
        free(file->counts);
    }
    if (files && !files->committed)
        tn_unmake_folders(files->folder, files->old_folder_length);
    free(files);
}

tenon_status add_result(result_files *files, size_t index, const tenon_port *port, const void *data, tenon_error *error)
{
    output_file *file = &files->outputs[index];
    if (!port->bounded_axes)
        return tenon_npy_append(file->writer, data, port->bytes, error);
    char *copy = malloc(port->bytes + 1);
    if (!copy)
        return tn_out_of_memory(error);
    file->counts[file->sample_count] = port->dims[__builtin_ctz(port->bounded_axes)];
    file->samples[file->sample_count++] = memcpy(copy, data, port->bytes);
    return TENON_OK;
}

/* Each sample is padded with zeros to the shape of `port`. */
static tenon_status append_padded(const output_file *file, const tenon_port *port, uint32_t axis, tenon_error *error)
{
    size_t lines = 1, entry_bytes = tenon_dtype_size(port->dtype);
    for (uint32_t i = 0; i < port->rank; i++)
        if (i != axis)
            *(i < axis ? &lines : &entry_bytes) *= (size_t)port->dims[i];
    size_t line_bytes = entry_bytes * (size_t)port->dims[axis];
    char *padded = malloc(lines * line_bytes + 1);
    tenon_status status = padded ? TENON_OK : tn_out_of_memory(error);
    for (size_t n = 0; padded && n < file->sample_count && status == TENON_OK; n++) {
        size_t used = entry_bytes * (size_t)file->counts[n];
        memset(padded, 0, lines * line_bytes);
        for (size_t line = 0; line < lines; line++)
            memcpy(padded + line * line_bytes, file->samples[n] + line * used, used);
        status = tenon_npy_append(file->writer, padded, lines * line_bytes, error);
    }
    free(padded);
    return status;
}

static tenon_status write_bounded(result_files *files, size_t index, tenon_error *error)
{
    output_file *file = &files->outputs[index];
    tenon_port largest = *tenon_model_output(files->session->model, index);
    uint32_t axis = (uint32_t)__builtin_ctz(largest.bounded_axes);
    largest.dims[axis] = 0;
    for (size_t n = 0; n < file->sample_count; n++)
        if (file->counts[n] > largest.dims[axis])
            largest.dims[axis] = file->counts[n];
    TN_TRY(create_writer(files, "output", index, &largest, &file->writer, error));
    TN_TRY(append_padded(file, &largest, axis, error));
    if (!files->session->samples.many)
        return TENON_OK;
    TN_TRY(create_writer(files, "counts", index, &(tenon_port){.dtype = TENON_INT64}, &file->counts_writer, error));
    return tenon_npy_append(file->counts_writer, file->counts, file->sample_count * sizeof *file->counts, error);
}

static tenon_status commit(tenon_npy_writer **place, tenon_error *error)
{
    tenon_npy_writer *writer = *place;
    *place = NULL;
    return writer ? tenon_npy_commit(writer, error) : TENON_OK;
}

tenon_status commit_result_files(result_files *files, tenon_error *error)
{
    size_t count = files->session->info->output_count;
    for (size_t i = 0; i < count; i++)
        if (files->outputs[i].counts)
            TN_TRY(write_bounded(files, i, error));
    for (size_t i = 0; i < count; i++) {
        TN_TRY(commit(&files->outputs[i].writer, error));
        TN_TRY(commit(&files->outputs[i].counts_writer, error));
    }
    files->committed = true;
    return TENON_OK;
}
