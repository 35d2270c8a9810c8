#include "compiler/compat/neo.h"

#include <string.h>

#define BLAME "InputConfiguration: "

tenon_status tn_blame_input(tenon_status status, const char *file_name, tenon_error *error)
{
    if (status != TENON_OK && file_name)
        tn_prefix_error(error, "%s: ", file_name);
    if (status != TENON_OK && status != TENON_NO_MEMORY && status != TENON_INTERNAL_ERROR)
        tn_prefix_error(error, BLAME);
    return status;
}

void tn_drop_blame(tenon_error *error)
{
    size_t length = strlen(BLAME);
    if (error && strncmp(error->message, BLAME, length) == 0)
        memmove(error->message, error->message + length, strlen(error->message + length) + 1);
}
