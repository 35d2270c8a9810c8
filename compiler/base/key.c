#include "compiler/base/key.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

void tn_wipe_key(tn_key *key)
{
    explicit_bzero(key, sizeof *key);
}

tenon_status tn_read_key_file(const char *path, tn_key *key, tenon_error *error)
{
    FILE *file = fopen(path, "rbe");
    size_t count = 0;
    if (file && setvbuf(file, NULL, _IONBF, 0) == 0) /* a stream's buffer would keep a copy */
        count = fread(key->bytes + key->size, 1, sizeof key->bytes - key->size, file);
    char reason[128] = "it is empty";
    bool failed = !file || ferror(file);
    if (failed)
        (void)strerror_r(errno, reason, sizeof reason);
    if (file)
        (void)fclose(file);
    key->size += count;
    if (failed || !count)
        return tn_fail(error, TENON_IO_ERROR, "cannot read the key file '%s': %s", path, reason);
    if (key->size == sizeof key->bytes)
        return tn_fail(error, TENON_OVER_LIMIT, "the key file '%s' is too large: a key has fewer than %d bytes", path,
                       TN_MAX_KEY_BYTES);
    return TENON_OK;
}
