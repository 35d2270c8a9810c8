#include "compiler/data/samples.h"

#include "compiler/base/caller.h"
#include "compiler/base/limits.h"
#include "compiler/data/folder.h"
#include "compiler/data/port_shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define INDEX_SUFFIX_BYTES sizeof "[18446744073709551615]"

/* A sample that a callback gave once: its path, or else the input that it became. */
typedef struct kept_sample {
    const char *path;
    void *input;
    int64_t dims[TENON_MAX_RANK];
} kept_sample;

struct tenon_samples {
    const tenon_port *port;
    tenon_port last; /* the port, with the shape of the last sample that was read */
    tn_sample_rules rules;
    tenon_limits limits; /* of those rules */
    tn_arena arena;
    const char *path;
    const char *place, *member; /* the path, apart from any :NAME of an array after it */
    size_t count;
    const char *note;
    /* They come from a folder, from a callback, or else from one file or array that stays open. */
    tn_sample_folder folder;
    const tenon_source *callback;
    TN_LIST(kept_sample) kept; /* of a stream; in order, only the latest */
    void *latest_input;
    tn_sample_file file;
    char *indexed_name; /* room for "PATH[3]"; NULL for a folder or a single sample */
    /* The image of the last sample, which is the caller's or else the decoded one. */
    const tenon_image *image;
    tenon_decoded_image *decoded;
    int sample_rate; /* of the sounds that were read */
};

/* ---- Files ---- */

static tn_sample_file file_at(const tenon_samples *samples, const char *path, bool may_stack)
{
    return (tn_sample_file){.path = path,
                            .member = samples->member,
                            .port = samples->port,
                            .rules = &samples->rules,
                            .may_stack = may_stack};
}

static tenon_status load_elements(const tn_sample_file *file, size_t offset, size_t bytes, tenon_error *error)
{
    return file->decoded.data ? TENON_OK : tn_load_part(&file->view, file->array.elements + offset, bytes, error);
}

/* In the array's own type. */
static tenon_status copy_sample(const tn_sample_file *file, size_t index, size_t bytes, void *target,
                                tenon_error *error)
{
    if (file->form == TENON_ONE_SAMPLE) {
        TN_TRY(load_elements(file, 0, bytes, error));
        tn_npy_copy(&file->array, target);
        return TENON_OK;
    }
    if (!file->array.column_major) {
        tn_trim_view(&file->view);
        TN_TRY(load_elements(file, index * bytes, bytes, error));
    }
    tn_npy_copy_slice(&file->array, index, target);
    return TENON_OK;
}

static tenon_status convert_sample(const tn_sample_file *file, size_t index, size_t elements, void *input,
                                   tenon_error *error)
{
    uint32_t many = file->form != TENON_ONE_SAMPLE;
    tenon_array stored = {file->array.dtype, file->array.rank - many,
                          .bytes = elements * tenon_dtype_size(file->array.dtype)};
    memcpy(stored.dims, file->array.dims + many, sizeof stored.dims);
    stored.data = malloc(stored.bytes + 1);
    tenon_status status =
        stored.data ? copy_sample(file, index, stored.bytes, stored.data, error) : tn_out_of_memory(error);
    if (status == TENON_OK)
        status = tenon_convert_array(&stored, file->port, input, error);
    free(stored.data);
    return status;
}

static void forget_image(tenon_samples *samples)
{
    if (samples->decoded)
        samples->rules.decoders->free_image(samples->decoded);
    samples->decoded = NULL;
    samples->image = NULL;
}

static tenon_status read_from_file(tenon_samples *samples, const tn_sample_file *file, size_t index, void *input,
                                   tenon_error *error)
{
    const tenon_port *port = samples->port;
    forget_image(samples);
    if (!file->array.elements) {
        int64_t dims[TENON_MAX_RANK];
        TN_TRY(samples->rules.decoders->read_image(file, input, dims, &samples->decoded, error));
        samples->image = samples->decoded ? &samples->decoded->image : file->view.image;
        samples->last = tn_sized_port(port, dims);
        return TENON_OK;
    }
    if (file->sample_rate && samples->sample_rate && file->sample_rate != samples->sample_rate)
        return tn_fail(error, TENON_BAD_DATA,
                       "the sound has a rate of %d Hz, but another has %d; resample them all to the model's rate",
                       file->sample_rate, samples->sample_rate);
    samples->sample_rate = file->sample_rate;
    samples->last = tn_sized_port(port, file->dims);
    size_t bytes = samples->last.bytes;
    TN_TRY(file->array.dtype == port->dtype
               ? copy_sample(file, index, bytes, input, error)
               : convert_sample(file, index, bytes / tenon_dtype_size(port->dtype), input, error));
    return tenon_check_scaling(&samples->last, input, error);
}

static tenon_status make_room_for_names(tenon_samples *samples, tenon_error *error)
{
    samples->indexed_name = TN_NEW(&samples->arena, char, strlen(samples->path) + INDEX_SUFFIX_BYTES);
    return samples->indexed_name ? TENON_OK : tn_out_of_memory(error);
}

static const char *name_by_index(tenon_samples *samples, size_t index)
{
    (void)snprintf(samples->indexed_name, strlen(samples->path) + INDEX_SUFFIX_BYTES, "%s[%zu]", samples->path, index);
    return samples->indexed_name;
}

static tenon_status read_one_of_many(tenon_samples *samples, size_t index, const tenon_source *sample, void *input,
                                     tenon_error *error)
{
    tn_sample_file file = file_at(samples, sample->path, false);
    tenon_status status = tn_view_source(&file.view, sample, &samples->limits, error);
    if (status == TENON_OK) {
        status = tn_open_sample_file(&file, error);
        if (status == TENON_OK)
            status = read_from_file(samples, &file, 0, input, error);
        tn_blame_file(status, sample->path ? sample->path : name_by_index(samples, index), error);
    }
    tn_close_sample_file(&file);
    return status;
}

static tenon_status open_file(tenon_samples *samples, tenon_error *error)
{
    tn_sample_file *file = &samples->file;
    TN_TRY(tn_open_sample_file(file, error));
    if (file->note.size)
        samples->note = tn_arena_format(&samples->arena, "%s: %s", samples->path, file->note.data);
    if (file->note.failed || (file->note.size && !samples->note))
        return tn_out_of_memory(error);
    samples->count = file->form == TENON_ONE_SAMPLE ? 1 : (size_t)file->array.dims[0];
    if (file->form == TENON_ONE_SAMPLE)
        return TENON_OK;
    if (!samples->count)
        return tn_fail(error, TENON_BAD_DATA, "the array holds no samples: its leading axis is 0");
    /* Only empty samples can outnumber their bytes, and each would still take a run. */
    if (samples->count > file->view.size + file->array.bytes + 1)
        return tn_fail(error, TENON_BAD_DATA, "the array is empty, but its leading axis is %zu", samples->count);
    if (file->array.column_major) { /* every sample is spread over the whole file */
        if (tn_exceeds(&samples->limits, TN_LIMIT_FILE_BYTES, file->view.size))
            return tn_over_limit(error, &samples->limits, TN_LIMIT_FILE_BYTES,
                                 "the array is in Fortran's order, so it must be read whole");
        TN_TRY(load_elements(file, 0, file->array.bytes, error));
    }
    return make_room_for_names(samples, error);
}

static tenon_status open_folder(tenon_samples *samples, tenon_error *error)
{
    const tn_sample_folder *found = &samples->folder;
    TN_TRY(tn_find_samples(samples->place, &samples->arena, &samples->folder, error));
    samples->count = found->files.count;
    if (!found->sub_folders && !found->skipped)
        return TENON_OK;
    tn_buffer note = {0};
    tn_buffer_format(&note, "%s: %zu file%s used", samples->path, samples->count, samples->count == 1 ? "" : "s");
    if (found->sub_folders)
        tn_buffer_format(&note, ", with those in %zu sub-folder%s", found->sub_folders,
                         found->sub_folders == 1 ? "" : "s");
    tn_buffer_format(&note, "; %zu skipped", found->skipped);
    if (found->skipped)
        tn_buffer_format(&note, "%s '%s'", found->skipped == 1 ? ":" : ", such as", found->first_skipped);
    samples->note = note.failed ? NULL : tn_arena_string(&samples->arena, note.data);
    tn_buffer_free(&note);
    return samples->note ? TENON_OK : tn_out_of_memory(error);
}

/* ---- Callbacks ---- */

static tenon_status ask(const tenon_samples *samples, size_t index, tenon_source *sample, tenon_error *error)
{
    *sample = (tenon_source){.struct_size = sizeof *sample};
    tenon_error cause = {TENON_BAD_DATA, "its callback failed"};
    tenon_status status = samples->callback->read_sample(samples->callback->user, index, sample, &cause);
    if (status == TENON_OK)
        return TENON_OK;
    return tn_fail(error, status, "'%s[%zu]': %s", samples->path, index, cause.message);
}

bool tn_is_stream(const tenon_samples *samples)
{
    return samples->callback && !samples->callback->sample_count;
}

/* A sample's size is known only once it has been read, so it is read first into room for the largest. */
static tenon_status keep_input(tenon_samples *samples, const tenon_source *sample, kept_sample *kept,
                               tenon_error *error)
{
    if (!samples->latest_input)
        samples->latest_input = malloc(samples->port->bytes + 1);
    if (!samples->latest_input)
        return tn_out_of_memory(error);
    TN_TRY(read_one_of_many(samples, samples->count, sample, samples->latest_input, error));
    size_t bytes = tenon_samples_shape(samples, kept->dims);
    kept->input =
        samples->rules.in_order ? samples->latest_input : tn_arena_copy(&samples->arena, samples->latest_input, bytes);
    return TENON_OK;
}

tenon_status tn_pull_sample(tenon_samples *samples, bool *ended, tenon_error *error)
{
    tenon_source sample;
    TN_TRY(tn_check_cancelled(&samples->limits, error));
    TN_TRY(ask(samples, samples->count, &sample, error));
    *ended = !sample.path && !sample.bytes && !sample.array && !sample.image;
    if (*ended)
        return samples->count ? TENON_OK : tn_fail(error, TENON_BAD_DATA, "'%s' holds no samples", samples->path);
    if (tn_exceeds(&samples->limits, TN_LIMIT_SAMPLE_BYTES, samples->rules.in_order ? 0 : samples->arena.bytes))
        return tn_over_limit(error, &samples->limits, TN_LIMIT_SAMPLE_BYTES,
                             "'%s' has too many samples to keep in memory, so give fewer, or give their files",
                             samples->path);
    kept_sample kept = {.path = sample.path ? tn_arena_string(&samples->arena, sample.path) : NULL};
    if (!sample.path)
        TN_TRY(keep_input(samples, &sample, &kept, error));
    samples->kept.count = samples->rules.in_order ? 0 : samples->count;
    if ((!kept.path && !kept.input) || !TN_PUSH(&samples->arena, &samples->kept, kept))
        return tn_out_of_memory(error);
    samples->count++;
    return TENON_OK;
}

static const kept_sample *kept_at(const tenon_samples *samples, size_t index)
{
    return &samples->kept.items[samples->rules.in_order ? 0 : index];
}

/* Where a sample of a folder or a callback is. It stays empty if the sample is kept as an input. */
static tenon_status locate(const tenon_samples *samples, size_t index, tenon_source *sample, tenon_error *error)
{
    if (samples->callback && !tn_is_stream(samples))
        return ask(samples, index, sample, error);
    *sample =
        (tenon_source){.path = samples->callback ? kept_at(samples, index)->path : samples->folder.files.items[index]};
    return TENON_OK;
}

/* ---- The public calls ---- */

/* If the path leads nowhere, its first part that does and that a colon follows is the place of an archive. */
static bool split_member(tenon_samples *samples)
{
    char *place = tn_arena_string(&samples->arena, samples->path);
    samples->place = place;
    if (!place || access(place, F_OK) == 0 || tn_find_source(place, &samples->limits))
        return place != NULL;
    for (char *colon = strchr(place, ':'); colon && !samples->member; colon = strchr(colon + 1, ':')) {
        *colon = '\0';
        if (access(place, F_OK) == 0)
            samples->member = colon + 1;
        else
            *colon = ':';
    }
    return true;
}

static tenon_status open_path(tenon_samples *samples, const char *path, tenon_error *error)
{
    samples->path = tn_arena_string(&samples->arena, path);
    if (!samples->path || !split_member(samples))
        return tn_out_of_memory(error);
    const tenon_source *source = tn_find_source(path, &samples->limits);
    if (source && source->read_sample) {
        samples->callback = source;
        samples->count = source->sample_count;
        return make_room_for_names(samples, error);
    }
    struct stat about;
    if (!source && stat(samples->place, &about) == 0 && S_ISDIR(about.st_mode))
        return open_folder(samples, error);
    samples->file = file_at(samples, samples->place, true);
    TN_TRY(tn_open_view(&samples->file.view, samples->place, &samples->limits, error));
    return tn_blame_file(open_file(samples, error), path, error);
}

tenon_status tn_open_samples(const char *path, const tenon_port *port, tn_sample_rules rules, tenon_samples **samples,
                             tenon_error *error)
{
    *samples = malloc(sizeof **samples);
    if (!*samples)
        return tn_out_of_memory(error);
    **samples = (tenon_samples){.port = port, .last = *port, .rules = rules};
    if (rules.limits)
        (*samples)->limits = *rules.limits;
    (*samples)->rules.limits = &(*samples)->limits;
    tenon_status status = open_path(*samples, path, error);
    if (status != TENON_OK) {
        tenon_samples_close(*samples);
        *samples = NULL;
    }
    return status;
}

void tenon_samples_close(tenon_samples *samples)
{
    if (!samples)
        return;
    forget_image(samples);
    tn_close_sample_file(&samples->file);
    tn_arena_free(&samples->arena);
    free(samples->latest_input);
    free(samples);
}

size_t tenon_samples_count(const tenon_samples *samples)
{
    return samples->count;
}

size_t tn_samples_skipped(const tenon_samples *samples)
{
    return samples->folder.skipped;
}

const char *tn_samples_note(const tenon_samples *samples)
{
    return samples->note;
}

bool tn_samples_are_many(const tenon_samples *samples)
{
    return samples->folder.files.count || samples->indexed_name;
}

tenon_samples_form tenon_samples_get_form(const tenon_samples *samples)
{
    return samples->callback || samples->folder.files.count ? TENON_STACK_OF_SAMPLES : samples->file.form;
}

const char *tn_samples_folder(const tenon_samples *samples)
{
    return samples->folder.files.count ? samples->place : NULL;
}

const char *tenon_samples_name(tenon_samples *samples, size_t index)
{
    if (index >= samples->count)
        return NULL;
    tenon_source sample = {0};
    if ((samples->callback || samples->folder.files.count) && locate(samples, index, &sample, NULL) == TENON_OK &&
        sample.path)
        return sample.path;
    return samples->indexed_name ? name_by_index(samples, index) : samples->path;
}

tenon_status tenon_samples_read(tenon_samples *samples, size_t index, void *input, tenon_error *error)
{
    if (index >= samples->count)
        return tn_fail(error, TENON_BAD_ARGUMENT, "'%s' has no sample %zu, only %zu", samples->path, index,
                       samples->count);
    TN_TRY(tn_check_cancelled(&samples->limits, error));
    if (samples->kept.count && kept_at(samples, index)->input) {
        if (!samples->rules.in_order) /* only the latest sample's image is still there */
            forget_image(samples);
        samples->last = tn_sized_port(samples->port, kept_at(samples, index)->dims);
        memcpy(input, kept_at(samples, index)->input, samples->last.bytes);
        return TENON_OK;
    }
    if (samples->callback || samples->folder.files.count) {
        tenon_source sample;
        TN_TRY(locate(samples, index, &sample, error));
        return read_one_of_many(samples, index, &sample, input, error);
    }
    tenon_status status = read_from_file(samples, &samples->file, index, input, error);
    return tn_blame_file(status, samples->indexed_name ? name_by_index(samples, index) : samples->path, error);
}

size_t tenon_samples_shape(const tenon_samples *samples, int64_t *dims)
{
    memcpy(dims, samples->last.dims, samples->last.rank * sizeof *dims);
    return samples->last.bytes;
}

const tenon_image *tenon_samples_image(const tenon_samples *samples)
{
    return samples->image;
}

uint32_t tn_samples_orientation(const tenon_samples *samples)
{
    return samples->decoded ? samples->decoded->orientation : 1;
}
