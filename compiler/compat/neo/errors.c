#include "compiler/compat/neo/errors.h"

tenon_status tn_add_neo_prefix(tenon_status status, tenon_error *error)
{
    if (status == TENON_BAD_MODEL || status == TENON_UNSUPPORTED || status == TENON_BAD_DATA ||
        status == TENON_IO_ERROR || status == TENON_OVER_LIMIT)
        tn_prefix_error(error, "InputConfiguration: ");
    return status;
}
