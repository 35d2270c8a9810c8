#include "compiler/base/limits.h"
#include "compiler/data/npy.h"
#include "compiler/data/view.h"
#include "tenon/data.h"

#include <stdlib.h>
#include <string.h>

/* Reads an array whose first axis is `step` bytes apart, and each later axis further, in row-major order. */
static uint8_t *gather(const uint8_t *source, size_t step, uint32_t rank, const int64_t *dims, size_t element_size,
                       uint8_t *target)
{
    if (rank == 0)
        return (uint8_t *)memcpy(target, source, element_size) + element_size;
    for (int64_t i = 0; i < dims[0]; i++)
        target = gather(source + i * step, step * dims[0], rank - 1, dims + 1, element_size, target);
    return target;
}

static void swap_bytes(uint8_t *elements, size_t bytes, size_t element_size)
{
    for (size_t start = 0; start < bytes; start += element_size) {
        for (size_t low = start, high = start + element_size - 1; low < high; low++, high--) {
            uint8_t held = elements[low];
            elements[low] = elements[high];
            elements[high] = held;
        }
    }
}

/* Copies one of the equal parts that the first `fixed_axes` (0 or 1) divide the array into. */
static void copy_part(const tn_npy *npy, uint32_t fixed_axes, size_t index, uint8_t *target)
{
    if (npy->bytes == 0)
        return;
    size_t element_size = tenon_dtype_size(npy->dtype);
    size_t parts = fixed_axes ? (size_t)npy->dims[0] : 1;
    size_t bytes = npy->bytes / parts;
    if (npy->column_major)
        gather(npy->elements + index * element_size, parts * element_size, npy->rank - fixed_axes,
               npy->dims + fixed_axes, element_size, target);
    else
        memcpy(target, npy->elements + index * bytes, bytes);
    if (npy->swapped)
        swap_bytes(target, bytes, element_size);
    if (npy->dtype == TENON_BOOL) /* NumPy takes any other byte for true */
        for (size_t i = 0; i < bytes; i++)
            target[i] = target[i] != 0;
}

void tn_npy_copy(const tn_npy *npy, void *target)
{
    copy_part(npy, 0, 0, target);
}

void tn_npy_copy_slice(const tn_npy *npy, size_t index, void *target)
{
    copy_part(npy, 1, index, target);
}

tenon_status tn_npy_of_view(const tn_file_view *file, tn_npy *npy, tenon_error *error)
{
    const tenon_array *array = file->array;
    if (!array)
        return tn_npy_parse(file->bytes, file->size, npy, error);
    *npy = (tn_npy){.dtype = array->dtype, .rank = array->rank, .elements = array->data};
    memcpy(npy->dims, array->dims, sizeof array->dims);
    if (!array->data || !tenon_dtype_size(array->dtype) || array->rank > TENON_MAX_RANK ||
        !tn_npy_size(array->dtype, array->rank, array->dims, &npy->bytes) || npy->bytes != array->bytes)
        return tn_fail(error, TENON_BAD_ARGUMENT, "the array's type, shape, bytes and data do not agree");
    return TENON_OK;
}

static tenon_status load_array(const tn_file_view *file, const tenon_limits *limits, tenon_array **result,
                               tenon_error *error)
{
    tn_npy npy;
    TN_TRY(tn_npy_of_view(file, &npy, error));
    if (tn_exceeds(limits, TN_LIMIT_RANK, npy.rank))
        return tn_over_limit(error, limits, TN_LIMIT_RANK, "the array has %u dimensions", npy.rank);
    if (tn_exceeds(limits, TN_LIMIT_TENSOR_BYTES, npy.bytes))
        return tn_over_limit(error, limits, TN_LIMIT_TENSOR_BYTES, "the array has %zu bytes", npy.bytes);
    TN_TRY(tn_load_part(file, npy.elements, npy.bytes, error));
    tenon_array *array = malloc(sizeof *array + npy.bytes);
    if (!array)
        return tn_out_of_memory(error);
    *array = (tenon_array){.dtype = npy.dtype, .rank = npy.rank, .bytes = npy.bytes, .data = array + 1};
    memcpy(array->dims, npy.dims, sizeof array->dims);
    tn_npy_copy(&npy, array->data);
    *result = array;
    return TENON_OK;
}

tenon_status tenon_npy_read_within(const char *path, const tenon_limits *limits, tenon_array **array,
                                   tenon_error *error)
{
    *array = NULL;
    tn_file_view file = {0};
    tenon_status status = tn_open_view(&file, path, limits, error);
    if (status == TENON_OK)
        status = tn_blame_file(load_array(&file, limits, array, error), path, error);
    tn_close_view(&file);
    return status;
}

void tenon_array_free(tenon_array *array)
{
    free(array);
}
