/* Opening a bundle from a file, which is either copied or mapped. */
#include "runtime/loader/loader.h"

#include <errno.h>
#include <string.h>

_Static_assert(sizeof(tn_packed_header) <= TN_HEAD_BYTES, "a file is judged by its head");

typedef struct opening {
    const tenon_open_options *options;
    tenon_status status;
    tenon_error cause;
} opening;

/* So that no time or memory goes to a large file that would be refused anyway. */
static bool is_worth_reading(const tn_pages *file, void *user)
{
    opening *o = user;
    tenon_open_options chosen;
    o->status = tn_read_options(o->options, &chosen, sizeof chosen, &o->cause);
    if (o->status == TENON_OK)
        o->status = tn_check_header(file->data, file->size, &o->cause);
    if (o->status == TENON_OK)
        o->status = tn_check_plain_bytes(tn_plain_bytes(file->data), &chosen, &o->cause);
    return o->status == TENON_OK;
}

static tenon_status open_path(const char *path, bool map, const tenon_open_options *options, tenon_bundle **bundle,
                              tenon_error *error)
{
    if (!path || !bundle)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "a path and a place for the bundle are needed");
    *bundle = NULL;
    tn_pages file;
    opening o = {.options = options};
    int failure = map ? tn_map_file(path, &file) : tn_copy_file(path, is_worth_reading, &o, &file);
    if (failure == ENOMEM)
        o.status = tn_runtime_fail(&o.cause, TENON_NO_MEMORY, "out of memory");
    else if (failure)
        o.status = tn_runtime_fail(&o.cause, TENON_IO_ERROR, "%s", strerror(failure));
    else if (o.status == TENON_OK)
        o.status = tenon_bundle_open_memory(file.data, file.size, options, bundle, &o.cause);
    if (*bundle && (*bundle)->data == file.data)
        (*bundle)->file = file;
    else
        tn_release_pages(file);
    return o.status == TENON_OK ? TENON_OK : tn_runtime_fail(error, o.status, "%s: %s", path, o.cause.message);
}

tenon_status tenon_bundle_open_file(const char *path, const tenon_open_options *options, tenon_bundle **bundle,
                                    tenon_error *error)
{
    return open_path(path, false, options, bundle, error);
}

tenon_status tenon_bundle_map_file(const char *path, const tenon_open_options *options, tenon_bundle **bundle,
                                   tenon_error *error)
{
    return open_path(path, true, options, bundle, error);
}
