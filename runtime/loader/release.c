/* Gives this release's version, and reads the option structs of callers that were built against another release. */
#include "runtime/loader/loader.h"

#include <string.h>

const char *tenon_version(void)
{
    return TN_VERSION;
}

tenon_status tn_read_options(const void *given, void *options, size_t size, tenon_error *error)
{
    memset(options, 0, size);
    if (!given)
        return TENON_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "the options' struct_size is not set");
    if (given_size > size && !tn_is_zero((const uint8_t *)given + size, given_size - size))
        return tn_runtime_fail(error, TENON_UNSUPPORTED, "an option is set that Tenon %s does not have", TN_VERSION);
    memcpy(options, given, tn_min(size, given_size));
    return TENON_OK;
}
