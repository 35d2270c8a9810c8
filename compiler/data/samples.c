#include "compiler/data/samples.h"

#include "compiler/base/caller.h"
#include "compiler/base/limits.h"
#include "compiler/data/bytes.h"
#include "compiler/data/folder.h"
#include "compiler/data/npy.h"
#include "compiler/data/port_shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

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
    tn_image_reader *read_image;
    bool batch_axis_optional, in_order;
    tenon_limits limits;
    tn_arena arena;
    const char *path;
    size_t count;
    const char *note;
    /* They come from a folder, from a callback, or else from one file or array that stays open. */
    tn_sample_folder folder;
    const tenon_source *callback;
    TN_LIST(kept_sample) kept; /* of a stream; in order, only the latest */
    void *latest_input;
    tn_file_view file;
    tn_npy stack;       /* that file's header */
    char *indexed_name; /* room for "PATH[3]"; NULL for a folder or a single sample */
    uint32_t orientation;
};

/* ---- Shapes and types ---- */

/* Whether the array's axes from `first` on suit the port's from `port_first` on. */
static bool fits(const tn_npy *npy, uint32_t first, const tenon_port *port, uint32_t port_first)
{
    return first <= npy->rank && tn_port_takes(port, port_first, npy->rank - first, npy->dims + first);
}

static bool is_stack(const tn_npy *npy, const tenon_port *port)
{
    return fits(npy, 1, port, 0);
}

static bool takes_batch_of_one(const tenon_port *port)
{
    return port->rank > 0 && tn_axis_takes(port, 0, 1);
}

static const char *shape_advice(const tn_npy *npy, const tenon_port *port, bool may_stack)
{
    const int64_t *has = npy->dims;
    if (takes_batch_of_one(port) && fits(npy, 0, port, 1))
        return "add the batch axis with array[None]";
    bool batch = takes_batch_of_one(port) && fits(npy, 1, port, 1);
    if (!may_stack && (batch || is_stack(npy, port)))
        return "this is a batch, but each file in a folder holds one sample; split it";
    if (batch)
        return "to give many samples, keep each one's batch axis with array[:, None]";
    if (npy->rank == 4 && tn_port_takes(port, 0, 4, (int64_t[]){has[0], has[3], has[1], has[2]}))
        return "move the channels first with array.transpose(0, 3, 1, 2)";
    if (npy->rank == 4 && tn_port_takes(port, 0, 4, (int64_t[]){has[0], has[2], has[3], has[1]}))
        return "move the channels last with array.transpose(0, 2, 3, 1)";
    return may_stack ? "save an array of that shape, or with one more leading axis for many samples"
                     : "save an array of that shape";
}

/* The first axis whose size is out of range, if the others are right; or else the port's rank. */
static uint32_t axis_out_of_range(const tenon_port *port, const int64_t *dims)
{
    uint32_t found = port->rank;
    for (uint32_t axis = port->rank; axis-- > 0;) {
        if (tn_axis_takes(port, axis, dims[axis]))
            continue;
        if (!tn_axis_is_open(port, axis))
            return port->rank;
        found = axis;
    }
    return found;
}

static tenon_status refuse_shape(const tn_npy *npy, const tenon_port *port, bool may_stack, tenon_error *error)
{
    uint32_t first = may_stack && npy->rank > port->rank;
    uint32_t axis = npy->rank - first == port->rank ? axis_out_of_range(port, npy->dims + first) : port->rank;
    if (axis < port->rank)
        tn_set_error(error, TENON_BAD_DATA,
                     "its size '%s', along axis %u, is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
                     port->size_names[axis] ? port->size_names[axis] : "", axis, npy->dims[first + axis],
                     port->least_dims[axis], port->dims[axis]);
    else
        tn_set_error(error, TENON_BAD_DATA, "%s", shape_advice(npy, port, may_stack));
    tn_prefix_error(error, "the array's shape is %s, but input '%s' takes (%s%s); ",
                    tn_npy_format_shape(npy->rank, npy->dims).text, port->name, tn_port_sizes(port, ", ").text,
                    port->rank == 1 ? "," : "");
    return TENON_BAD_DATA;
}

static tenon_status check_array(const tn_npy *npy, const tenon_port *port, bool may_stack, tenon_error *error)
{
    if (!(may_stack && is_stack(npy, port)) && !fits(npy, 0, port, 0))
        return refuse_shape(npy, port, may_stack, error);
    if (npy->dtype == port->dtype)
        return TENON_OK;
    const char *has = tenon_dtype_name(npy->dtype), *wants = tenon_dtype_name(port->dtype);
    bool whole = tn_npy_kind(npy->dtype) == 'u' || tn_npy_kind(npy->dtype) == 'i';
    /* Pixels, most likely, which a cast would leave unscaled. */
    if (port->preprocess && (npy->dtype == TENON_UINT8 || (whole && tn_npy_kind(port->dtype) == 'f')))
        return tn_fail(error, TENON_BAD_DATA,
                       "the array is %s, but input '%s' takes %s, and its preprocessing applies only to images; "
                       "give images, or arrays that are already scaled",
                       has, port->name, wants);
    if (port->scale != 0)
        return tn_fail(error, TENON_BAD_DATA,
                       "the array is %s, but input '%s' takes quantised %s; save round(array / %.9g) + %d, clipped, "
                       "as that type",
                       has, port->name, wants, (double)port->scale, (int)port->zero_point);
    return tn_fail(error, TENON_BAD_DATA, "the array is %s, but input '%s' takes %s; save array.astype('%s')", has,
                   port->name, wants, wants);
}

/* An axis of size 1 moves no element, in either memory order. */
static void restore_batch_axis(tn_npy *npy, const tenon_port *port, bool may_stack)
{
    uint32_t axis = may_stack && npy->rank == port->rank;
    if (!takes_batch_of_one(port) || fits(npy, 0, port, 0) || !fits(npy, axis, port, 1))
        return;
    memmove(npy->dims + axis + 1, npy->dims + axis, (npy->rank - axis) * sizeof *npy->dims);
    npy->dims[axis] = 1;
    npy->rank++;
}

/* ---- Files ---- */

/* Checks a file's header against the port. For an image, npy->elements stays NULL. */
static tenon_status check_file(const tenon_samples *samples, const tn_file_view *file, bool may_stack, tn_npy *npy,
                               tenon_error *error)
{
    const tenon_port *port = samples->port;
    *npy = (tn_npy){0};
    if (file->array || tn_has_magic(file->bytes, file->size, TN_NPY_MAGIC) ||
        tn_has_magic(file->bytes, file->size, "PK")) {
        TN_TRY(tn_npy_of_view(file, npy, error));
        if (samples->batch_axis_optional)
            restore_batch_axis(npy, port, may_stack);
        return check_array(npy, port, may_stack, error);
    }
    if (!file->size && !file->image)
        return tn_fail(error, TENON_BAD_DATA, "the file is empty");
    if (!samples->read_image)
        return tn_fail(error, TENON_UNSUPPORTED,
                       "this is not a .npy file, and this program reads no images; save input '%s' with numpy.save, or "
                       "use 'tenon run'",
                       port->name);
    return samples->read_image(file, port, &samples->limits, NULL, NULL, NULL, error);
}

static tenon_status read_whole_file(tenon_samples *samples, const tn_file_view *file, void *input, tenon_error *error)
{
    tn_npy npy;
    TN_TRY(check_file(samples, file, false, &npy, error));
    if (!npy.elements) {
        TN_TRY(
            samples->read_image(file, samples->port, &samples->limits, input, npy.dims, &samples->orientation, error));
        samples->last = tn_sized_port(samples->port, npy.dims);
        return TENON_OK;
    }
    TN_TRY(tn_load_part(file, npy.elements, npy.bytes, error));
    tn_npy_copy(&npy, input);
    samples->last = tn_sized_port(samples->port, npy.dims);
    return tenon_check_scaling(&samples->last, input, error);
}

static tenon_status read_slice(tenon_samples *samples, size_t index, void *input, tenon_error *error)
{
    const tn_npy *stack = &samples->stack;
    samples->last = tn_sized_port(samples->port, stack->dims + 1);
    size_t bytes = samples->last.bytes;
    if (!stack->column_major) {
        tn_trim_view(&samples->file);
        TN_TRY(tn_load_part(&samples->file, stack->elements + index * bytes, bytes, error));
    }
    tn_npy_copy_slice(stack, index, input);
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
    tn_file_view file = {0};
    tenon_status status = tn_view_source(&file, sample, &samples->limits, error);
    if (status == TENON_OK)
        status = tn_blame_file(read_whole_file(samples, &file, input, error),
                               sample->path ? sample->path : name_by_index(samples, index), error);
    tn_close_view(&file);
    return status;
}

static tenon_status open_file(tenon_samples *samples, tenon_error *error)
{
    TN_TRY(check_file(samples, &samples->file, true, &samples->stack, error));
    bool stacked = is_stack(&samples->stack, samples->port);
    samples->count = stacked ? (size_t)samples->stack.dims[0] : 1;
    if (!stacked)
        return TENON_OK;
    if (!samples->count)
        return tn_fail(error, TENON_BAD_DATA, "the array holds no samples: its leading axis is 0");
    /* Only empty samples can outnumber their bytes, and each would still take a run. */
    if (samples->count > samples->file.size + samples->stack.bytes + 1)
        return tn_fail(error, TENON_BAD_DATA, "the array is empty, but its leading axis is %zu", samples->count);
    if (samples->stack.column_major) { /* every sample is spread over the whole file */
        if (tn_exceeds(&samples->limits, TN_LIMIT_FILE_BYTES, samples->file.size))
            return tn_over_limit(error, &samples->limits, TN_LIMIT_FILE_BYTES,
                                 "the array is in Fortran's order, so it must be read whole");
        TN_TRY(tn_load_part(&samples->file, samples->stack.elements, samples->stack.bytes, error));
    }
    return make_room_for_names(samples, error);
}

static tenon_status open_folder(tenon_samples *samples, tenon_error *error)
{
    const tn_sample_folder *found = &samples->folder;
    TN_TRY(tn_find_samples(samples->path, &samples->arena, &samples->folder, error));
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
        samples->in_order ? samples->latest_input : tn_arena_copy(&samples->arena, samples->latest_input, bytes);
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
    if (tn_exceeds(&samples->limits, TN_LIMIT_SAMPLE_BYTES, samples->in_order ? 0 : samples->arena.bytes))
        return tn_over_limit(error, &samples->limits, TN_LIMIT_SAMPLE_BYTES,
                             "'%s' has too many samples to keep in memory, so give fewer, or give their files",
                             samples->path);
    kept_sample kept = {.path = sample.path ? tn_arena_string(&samples->arena, sample.path) : NULL};
    if (!sample.path)
        TN_TRY(keep_input(samples, &sample, &kept, error));
    samples->kept.count = samples->in_order ? 0 : samples->count;
    if ((!kept.path && !kept.input) || !TN_PUSH(&samples->arena, &samples->kept, kept))
        return tn_out_of_memory(error);
    samples->count++;
    return TENON_OK;
}

static const kept_sample *kept_at(const tenon_samples *samples, size_t index)
{
    return &samples->kept.items[samples->in_order ? 0 : index];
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

static tenon_status open_path(tenon_samples *samples, const char *path, tenon_error *error)
{
    samples->path = tn_arena_string(&samples->arena, path);
    if (!samples->path)
        return tn_out_of_memory(error);
    const tenon_source *source = tn_find_source(path, &samples->limits);
    if (source && source->read_sample) {
        samples->callback = source;
        samples->count = source->sample_count;
        return make_room_for_names(samples, error);
    }
    struct stat about;
    if (!source && stat(path, &about) == 0 && S_ISDIR(about.st_mode))
        return open_folder(samples, error);
    TN_TRY(tn_open_view(&samples->file, path, &samples->limits, error));
    return tn_blame_file(open_file(samples, error), path, error);
}

tenon_status tn_open_samples(const char *path, const tenon_port *port, tn_sample_rules rules, tenon_samples **samples,
                             tenon_error *error)
{
    *samples = malloc(sizeof **samples);
    if (!*samples)
        return tn_out_of_memory(error);
    **samples = (tenon_samples){.port = port,
                                .last = *port,
                                .read_image = rules.read_image,
                                .batch_axis_optional = rules.batch_axis_optional,
                                .in_order = rules.in_order,
                                .orientation = 1};
    if (rules.limits)
        (*samples)->limits = *rules.limits;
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
    tn_close_view(&samples->file);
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
    samples->orientation = 1;
    if (samples->kept.count && kept_at(samples, index)->input) {
        samples->last = tn_sized_port(samples->port, kept_at(samples, index)->dims);
        memcpy(input, kept_at(samples, index)->input, samples->last.bytes);
        return TENON_OK;
    }
    if (samples->callback || samples->folder.files.count) {
        tenon_source sample;
        TN_TRY(locate(samples, index, &sample, error));
        return read_one_of_many(samples, index, &sample, input, error);
    }
    if (samples->indexed_name)
        return tn_blame_file(read_slice(samples, index, input, error), name_by_index(samples, index), error);
    return tn_blame_file(read_whole_file(samples, &samples->file, input, error), samples->path, error);
}

size_t tenon_samples_shape(const tenon_samples *samples, int64_t *dims)
{
    memcpy(dims, samples->last.dims, samples->last.rank * sizeof *dims);
    return samples->last.bytes;
}

uint32_t tn_samples_orientation(const tenon_samples *samples)
{
    return samples->orientation;
}
