#include "tenon/types.h"

static const struct {
    const char *name;
    uint8_t size;
} dtypes[] = {
    [TENON_FLOAT32] = {"float32", 4}, [TENON_UINT8] = {"uint8", 1},   [TENON_INT8] = {"int8", 1},
    [TENON_UINT16] = {"uint16", 2},   [TENON_INT16] = {"int16", 2},   [TENON_INT32] = {"int32", 4},
    [TENON_INT64] = {"int64", 8},     [TENON_BOOL] = {"bool", 1},     [TENON_FLOAT16] = {"float16", 2},
    [TENON_FLOAT64] = {"float64", 8}, [TENON_UINT32] = {"uint32", 4}, [TENON_UINT64] = {"uint64", 8},
};

size_t tenon_dtype_size(tenon_dtype dtype)
{
    return (size_t)dtype < sizeof dtypes / sizeof dtypes[0] ? dtypes[dtype].size : 0;
}

const char *tenon_dtype_name(tenon_dtype dtype)
{
    return tenon_dtype_size(dtype) ? dtypes[dtype].name : "unknown";
}
