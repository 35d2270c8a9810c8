#include "compiler/base/key.h"

#include "compiler/base/caller.h"
#include "compiler/base/file.h"
#include "compiler/base/path.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

void tn_wipe_key(tn_key *key)
{
    explicit_bzero(key, sizeof *key);
}

tenon_status tn_read_key_file(const char *path, const tenon_limits *limits, tn_key *key, tenon_error *error)
{
    const tenon_source *source = tn_find_source(path, limits);
    size_t room = sizeof key->bytes - key->size;
    ssize_t count = 0;
    const char *reason = "it is empty";
    if (!source) {
        int descriptor;
        TN_TRY(tn_open_to_read(path, limits, &descriptor, error));
        count = tn_read_fully(descriptor, key->bytes + key->size, room);
        reason = count < 0 ? strerror(errno) : reason;
        close(descriptor);
    } else if (source->bytes) {
        count = (ssize_t)(source->size < room ? source->size : room);
        memcpy(key->bytes + key->size, source->bytes, (size_t)count);
    }
    if (count <= 0)
        return tn_fail(error, TENON_IO_ERROR, "cannot read the key file '%s': %s", path, reason);
    key->size += (size_t)count;
    if (key->size == sizeof key->bytes)
        return tn_fail(error, TENON_OVER_LIMIT, "the key file '%s' is too large: a key has fewer than %d bytes", path,
                       TN_MAX_KEY_BYTES);
    return TENON_OK;
}
