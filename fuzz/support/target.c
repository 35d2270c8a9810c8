#include "fuzz/support/target.h"

#include <stdio.h>
#include <stdlib.h>

void fuzz_report(const char *message)
{
    fprintf(stderr, "FINDING: %s\n", message);
    abort();
}

bool fuzz_succeeded(tenon_status status, const tenon_error *error)
{
    if (status != TENON_OK && !error->message[0])
        fuzz_report("a failure has no message");
    if (status == TENON_INTERNAL_ERROR)
        fuzz_report(error->message);
    return status == TENON_OK;
}
