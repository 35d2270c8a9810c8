#include "compiler/data/samples.h"

#include "compiler/base/limits.h"
#include "compiler/data/bytes.h"
#include "compiler/data/folder.h"
#include "compiler/data/image_sample.h"
#include "compiler/data/npy.h"
#include "compiler/data/view.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define INDEX_SUFFIX_BYTES sizeof "[18446744073709551615]"

struct tenon_samples {
    const tenon_port *port;
    bool batch_axis_optional;
    tenon_limits limits;
    tn_arena arena;
    const char *path;
    size_t count;
    tn_sample_folder folder;
    const char *note;
    tn_file_view file; /* anything else, which stays open */
    tn_npy stack;      /* its header, if `slice_name` is set */
    char *slice_name;
    uint32_t orientation;
};

/* ---- Shapes and types ---- */

static bool same_dims(uint32_t rank, const int64_t *dims, uint32_t other_rank, const int64_t *other_dims)
{
    return rank == other_rank && memcmp(dims, other_dims, rank * sizeof *dims) == 0;
}

static bool is_stack(const tn_npy *npy, const tenon_port *port)
{
    return npy->rank > 0 && same_dims(npy->rank - 1, npy->dims + 1, port->rank, port->dims);
}

static const char *shape_advice(const tn_npy *npy, const tenon_port *port, bool may_stack)
{
    const int64_t *has = npy->dims, *wants = port->dims;
    bool batch_of_one = port->rank > 0 && wants[0] == 1;
    if (batch_of_one && same_dims(npy->rank, has, port->rank - 1, wants + 1))
        return "add the batch axis with array[None]";
    bool batch = batch_of_one && npy->rank > 0 && same_dims(npy->rank - 1, has + 1, port->rank - 1, wants + 1);
    if (!may_stack && (batch || is_stack(npy, port)))
        return "this is a batch, but each file in a folder holds one sample; split it";
    if (batch)
        return "to give many samples, keep each one's batch axis with array[:, None]";
    if (port->rank == 4 && same_dims(npy->rank, has, 4, (int64_t[]){wants[0], wants[2], wants[3], wants[1]}))
        return "move the channels first with array.transpose(0, 3, 1, 2)";
    if (port->rank == 4 && same_dims(npy->rank, has, 4, (int64_t[]){wants[0], wants[3], wants[1], wants[2]}))
        return "move the channels last with array.transpose(0, 2, 3, 1)";
    return may_stack ? "save an array of that shape, or with one more leading axis for many samples"
                     : "save an array of that shape";
}

static tenon_status check_array(const tn_npy *npy, const tenon_port *port, bool may_stack, tenon_error *error)
{
    if (!(may_stack && is_stack(npy, port)) && !same_dims(npy->rank, npy->dims, port->rank, port->dims))
        return tn_fail(error, TENON_BAD_DATA, "the array's shape is %s, but input '%s' takes %s; %s",
                       tn_npy_format_shape(npy->rank, npy->dims).text, port->name,
                       tn_npy_format_shape(port->rank, port->dims).text, shape_advice(npy, port, may_stack));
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
    if (!port->rank || port->dims[0] != 1 || same_dims(npy->rank, npy->dims, port->rank, port->dims) ||
        !same_dims(npy->rank - axis, npy->dims + axis, port->rank - 1, port->dims + 1))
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
    if (tn_has_magic(file->bytes, file->size, TN_NPY_MAGIC) || tn_has_magic(file->bytes, file->size, "PK")) {
        TN_TRY(tn_npy_parse(file->bytes, file->size, npy, error));
        if (samples->batch_axis_optional)
            restore_batch_axis(npy, port, may_stack);
        return check_array(npy, port, may_stack, error);
    }
    if (!file->size)
        return tn_fail(error, TENON_BAD_DATA, "the file is empty");
    return tn_check_image_sample(file, port, error);
}

static tenon_status read_whole_file(tenon_samples *samples, const tn_file_view *file, void *input, tenon_error *error)
{
    tn_npy npy;
    TN_TRY(check_file(samples, file, false, &npy, error));
    if (!npy.elements)
        return tn_read_image_sample(file, samples->port, &samples->limits, input, &samples->orientation, error);
    TN_TRY(tn_load_part(file, npy.elements, npy.bytes, error));
    tn_npy_copy(&npy, input);
    return tenon_check_scaling(samples->port, input, error);
}

static tenon_status read_slice(const tenon_samples *samples, size_t index, void *input, tenon_error *error)
{
    const tn_npy *stack = &samples->stack;
    size_t bytes = samples->port->bytes;
    if (!stack->column_major) {
        tn_trim_view(&samples->file);
        TN_TRY(tn_load_part(&samples->file, stack->elements + index * bytes, bytes, error));
    }
    tn_npy_copy_slice(stack, index, input);
    return tenon_check_scaling(samples->port, input, error);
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
    if (samples->count > samples->file.size) /* only empty samples fit, and each would still take a run */
        return tn_fail(error, TENON_BAD_DATA, "the array is empty, but its leading axis is %zu", samples->count);
    if (samples->stack.column_major) { /* every sample is spread over the whole file */
        if (tn_exceeds(&samples->limits, TN_LIMIT_FILE_BYTES, samples->file.size))
            return tn_over_limit(error, &samples->limits, TN_LIMIT_FILE_BYTES,
                                 "the array is in Fortran's order, so it must be read whole");
        TN_TRY(tn_load_part(&samples->file, samples->stack.elements, samples->stack.bytes, error));
    }
    samples->slice_name = TN_NEW(&samples->arena, char, strlen(samples->path) + INDEX_SUFFIX_BYTES);
    return samples->slice_name ? TENON_OK : tn_out_of_memory(error);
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

static tenon_status open_path(tenon_samples *samples, const char *path, tenon_error *error)
{
    samples->path = tn_arena_string(&samples->arena, path);
    if (!samples->path)
        return tn_out_of_memory(error);
    struct stat about;
    if (stat(path, &about) == 0 && S_ISDIR(about.st_mode))
        return open_folder(samples, error);
    TN_TRY(tn_open_view(&samples->file, path, &samples->limits, error));
    return tn_blame_file(open_file(samples, error), path, error);
}

static tenon_status open_samples(const char *path, const tenon_port *port, bool batch_axis_optional,
                                 const tenon_limits *limits, tenon_samples **samples, tenon_error *error)
{
    *samples = malloc(sizeof **samples);
    if (!*samples)
        return tn_out_of_memory(error);
    **samples = (tenon_samples){.port = port, .batch_axis_optional = batch_axis_optional, .orientation = 1};
    if (limits)
        (*samples)->limits = *limits;
    tenon_status status = open_path(*samples, path, error);
    if (status != TENON_OK) {
        tenon_samples_close(*samples);
        *samples = NULL;
    }
    return status;
}

tenon_status tenon_samples_open(const char *path, const tenon_port *port, tenon_samples **samples, tenon_error *error)
{
    return tenon_samples_open_within(path, port, NULL, samples, error);
}

tenon_status tenon_samples_open_within(const char *path, const tenon_port *port, const tenon_limits *limits,
                                       tenon_samples **samples, tenon_error *error)
{
    return open_samples(path, port, false, limits, samples, error);
}

tenon_status tn_open_data_set(const char *path, const tenon_port *port, const tenon_limits *limits,
                              tenon_samples **samples, tenon_error *error)
{
    return open_samples(path, port, true, limits, samples, error);
}

void tenon_samples_close(tenon_samples *samples)
{
    if (!samples)
        return;
    tn_close_view(&samples->file);
    tn_arena_free(&samples->arena);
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

const char *tenon_samples_note(const tenon_samples *samples)
{
    return samples->note;
}

int tenon_samples_are_many(const tenon_samples *samples)
{
    return samples->folder.files.count || samples->slice_name;
}

const char *tenon_samples_name(tenon_samples *samples, size_t index)
{
    if (index >= samples->count)
        return NULL;
    if (!samples->slice_name)
        return samples->folder.files.count ? samples->folder.files.items[index] : samples->path;
    (void)snprintf(samples->slice_name, strlen(samples->path) + INDEX_SUFFIX_BYTES, "%s[%zu]", samples->path, index);
    return samples->slice_name;
}

tenon_status tenon_samples_read(tenon_samples *samples, size_t index, void *input, tenon_error *error)
{
    if (index >= samples->count)
        return tn_fail(error, TENON_BAD_ARGUMENT, "'%s' has no sample %zu, only %zu", samples->path, index,
                       samples->count);
    samples->orientation = 1;
    if (samples->slice_name)
        return tn_blame_file(read_slice(samples, index, input, error), tenon_samples_name(samples, index), error);
    if (!samples->folder.files.count)
        return tn_blame_file(read_whole_file(samples, &samples->file, input, error), samples->path, error);

    const char *path = samples->folder.files.items[index];
    tn_file_view file = {0};
    tenon_status status = tn_open_view(&file, path, &samples->limits, error);
    if (status == TENON_OK)
        status = tn_blame_file(read_whole_file(samples, &file, input, error), path, error);
    tn_close_view(&file);
    return status;
}

uint32_t tenon_samples_orientation(const tenon_samples *samples)
{
    return samples->orientation;
}
