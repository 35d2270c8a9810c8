#include "compiler/import/onnx/tensor.h"

#include "compiler/base/limits.h"
#include "compiler/graph/compose.h"
#include "compiler/import/shared.h"
#include "compiler/import/source.h"

#include <inttypes.h>
#include <stdlib.h>

bool tn_onnx_check_type(tn_builder *b, int64_t number, const char *what, const char *name)
{
    static const char *const others[] = {
        [8] = "string",        [14] = "complex64",      [15] = "complex128", [16] = "bfloat16",
        [17] = "float8e4m3fn", [18] = "float8e4m3fnuz", [19] = "float8e5m2", [20] = "float8e5m2fnuz",
        [21] = "uint4",        [22] = "int4",           [23] = "float4e2m1", [24] = "float8e8m0",
        [25] = "uint2",        [26] = "int2",           [27] = "float6e2m3", [28] = "float6e3m2"};
    if (number < 1 || number >= (int64_t)TN_COUNT(others))
        tn_reject(b, "%s '%s' has the unknown element type %" PRId64, what, name, number);
    else if (!others[number])
        return true;
    else if (b->layer)
        tn_refuse(b, "the element type %s is not supported", others[number]);
    else
        tn_reject_as(b, TENON_UNSUPPORTED, "%s '%s': the element type %s is not supported", what, name, others[number]);
    return false;
}

static bool read_type(tn_builder *b, const Tn__Onnx__Tensor *tensor, tn_type *type)
{
    if (!tn_onnx_check_type(b, tensor->element_type, "tensor", tensor->name))
        return false;
    if (tensor->n_dims > TN_MAX_RANK) {
        tn_reject_over(b, TN_LIMIT_RANK, "tensor '%s' has %zu dimensions", tensor->name, tensor->n_dims);
        return false;
    }
    *type = (tn_type){.dtype = (tenon_dtype)tensor->element_type, .shape.rank = (int)tensor->n_dims};
    double bytes = (double)tenon_dtype_size(type->dtype);
    bool negative = false;
    for (size_t i = 0; i < tensor->n_dims; i++) {
        type->shape.dims[i] = tensor->dims[i];
        negative |= tensor->dims[i] < 0;
        bytes *= tensor->dims[i] ? (double)tensor->dims[i] : 1;
    }
    if (negative)
        tn_reject(b, "tensor '%s' has the shape %s, which is negative", tensor->name, tn_shape_text(&type->shape).text);
    else if (bytes > (double)tn_build_limit(b, TN_LIMIT_TENSOR_BYTES))
        tn_reject_over(b, TN_LIMIT_TENSOR_BYTES, "tensor '%s' has the shape %s, which is too large", tensor->name,
                       tn_shape_text(&type->shape).text);
    else
        return true;
    return false;
}

static bool check_size(tn_builder *b, const char *name, const tn_type *type, uint64_t size)
{
    if (size != tn_type_bytes(type))
        tn_reject(b, "tensor '%s' holds %" PRIu64 " bytes, but %s needs %zu", name, size, tn_type_text(type).text,
                  tn_type_bytes(type));
    return size == tn_type_bytes(type);
}

static tn_value *from_bytes(tn_builder *b, const char *name, const tn_type *type, const void *bytes, uint64_t size)
{
    return check_size(b, name, type, size) ? tn_constant(b, type->dtype, type->shape, bytes) : NULL;
}

/* For types that are stored in a list of wider integers. */
static tn_value *from_wider(tn_builder *b, const Tn__Onnx__Tensor *tensor, const tn_type *type)
{
    bool is_uint32 = type->dtype == TENON_UINT32;
    int64_t count = (int64_t)(is_uint32 ? tensor->n_uint64s : tensor->n_int32s);
    if (count != tn_element_count(type))
        return tn_reject(b, "tensor '%s' holds %" PRId64 " elements, but %s needs %" PRId64, tensor->name, count,
                         tn_type_text(type).text, tn_element_count(type));
    void *data = NULL;
    tn_value *value = tn_blank_constant(b, type->dtype, type->shape, &data);
    tenon_dtype stored = type->dtype == TENON_FLOAT16 ? TENON_UINT16 : type->dtype;
    for (int64_t i = 0; value && i < count; i++)
        tn_store_integer(stored, data, i, is_uint32 ? (int64_t)tensor->uint64s[i] : tensor->int32s[i]);
    return value;
}

static const char *external_entry(const Tn__Onnx__Tensor *tensor, const char *key)
{
    for (size_t i = 0; i < tensor->n_external; i++)
        if (strcmp(tensor->external[i]->key, key) == 0)
            return tensor->external[i]->value;
    return NULL;
}

/* Text that is not a number gives a size that no file has. */
static uint64_t external_number(const Tn__Onnx__Tensor *tensor, const char *key, uint64_t fallback)
{
    const char *text = external_entry(tensor, key);
    if (!text)
        return fallback;
    char *end = NULL;
    uint64_t number = strtoull(text, &end, 10);
    return end == text || *end ? UINT64_MAX : number;
}

static tenon_status find_file(tn_builder *b, tn_onnx_files *files, const char *path, tn_file **file, tenon_error *error)
{
    *file = tn_map_get(&files->by_path, path);
    if (*file)
        return TENON_OK;
    TN_TRY(tn_find_neighbor(b, files->model, path, file, error));
    const char *key = tn_arena_string(&files->arena, path);
    return key && tn_map_put(&files->by_path, &files->arena, key, *file) ? TENON_OK : tn_out_of_memory(error);
}

static tn_value *reject_file(tn_builder *b, const char *tensor_name, const char *path, const tenon_error *cause)
{
    return tn_reject_as(b, cause->status, "tensor '%s' has its data in '%s': %s", tensor_name, path, cause->message);
}

/* Reads straight into the constant, since external data is what makes a model large. */
static tn_value *read_external(tn_builder *b, tn_onnx_files *files, const Tn__Onnx__Tensor *tensor, const tn_type *type)
{
    const char *path = external_entry(tensor, "location");
    if (!path)
        return tn_reject(b, "tensor '%s' has external data but names no file", tensor->name);
    tn_file *file = NULL;
    tenon_error cause;
    if (find_file(b, files, path, &file, &cause) != TENON_OK)
        return reject_file(b, tensor->name, path, &cause);
    uint64_t offset = external_number(tensor, "offset", 0);
    uint64_t length = external_number(tensor, "length", tn_type_bytes(type));
    if (offset > file->size || length > file->size - offset)
        return tn_reject(b, "the data of tensor '%s' lies outside '%s', which has %zu bytes", tensor->name, path,
                         file->size);
    void *data = NULL;
    tn_value *value =
        check_size(b, tensor->name, type, length) ? tn_blank_constant(b, type->dtype, type->shape, &data) : NULL;
    if (value && tn_read_range(file, files->model->limits, offset, length, data, &cause) != TENON_OK)
        return reject_file(b, tensor->name, path, &cause);
    for (size_t i = 0; value && type->dtype == TENON_BOOL && i < length; i++) /* a file may hold any byte for true */
        ((uint8_t *)data)[i] = ((uint8_t *)data)[i] != 0;
    return value;
}

static tn_value *from_file(tn_builder *b, tn_onnx_files *files, const Tn__Onnx__Tensor *tensor, const tn_type *type)
{
    bool was_sound = b->status == TENON_OK;
    tn_value *value = read_external(b, files, tensor, type);
    files->failed |= was_sound && !value;
    return value;
}

tn_value *tn_onnx_tensor(tn_builder *b, tn_onnx_files *files, const Tn__Onnx__Tensor *tensor)
{
    tn_type type;
    if (!read_type(b, tensor, &type))
        return NULL;
    if (tensor->is_external)
        return from_file(b, files, tensor, &type);
    if (tensor->raw.len)
        return from_bytes(b, tensor->name, &type, tensor->raw.data, tensor->raw.len);
    switch (type.dtype) {
    case TENON_FLOAT32:
        return from_bytes(b, tensor->name, &type, tensor->floats, tensor->n_floats * sizeof(float));
    case TENON_FLOAT64:
        return from_bytes(b, tensor->name, &type, tensor->doubles, tensor->n_doubles * sizeof(double));
    case TENON_INT64:
        return from_bytes(b, tensor->name, &type, tensor->int64s, tensor->n_int64s * sizeof(int64_t));
    case TENON_UINT64:
        return from_bytes(b, tensor->name, &type, tensor->uint64s, tensor->n_uint64s * sizeof(uint64_t));
    default:
        return from_wider(b, tensor, &type);
    }
}

tn_value *tn_onnx_sparse_tensor(tn_builder *b, tn_onnx_files *files, const Tn__Onnx__SparseTensor *sparse)
{
    if (!sparse || !sparse->values || !sparse->indices)
        return tn_reject(b, "a sparse tensor lacks its values or its indices");
    Tn__Onnx__Tensor dense = *sparse->values;
    dense.n_dims = sparse->n_dims;
    dense.dims = sparse->dims;
    tn_type type;
    tn_value *values = tn_onnx_tensor(b, files, sparse->values), *indices = tn_onnx_tensor(b, files, sparse->indices);
    if (!values || !indices || !read_type(b, &dense, &type))
        return NULL;
    tn_value *zeros = tn_filled(b, type.dtype, type.shape, 0);
    if (indices->type.shape.rank == 1) {
        zeros = tn_reshape(b, zeros, TN_SHAPE(tn_element_count(&type)));
        indices = tn_unsqueeze(b, indices, 1);
    }
    return tn_reshape(b, tn_scatter_nd(b, zeros, indices, values, TN_SCATTER_REPLACE), type.shape);
}

const tn_onnx_packing *tn_onnx_packed_type(int64_t number)
{
    static const tn_onnx_packing types[] = {
        {21, 4, TENON_UINT8}, {22, 4, TENON_INT8}, {25, 2, TENON_UINT8}, {26, 2, TENON_INT8}};
    for (size_t i = 0; i < TN_COUNT(types); i++)
        if (types[i].number == number)
            return &types[i];
    return NULL;
}

const tn_onnx_packing *tn_onnx_packing_of(const tn_onnx_files *files, const tn_value *value)
{
    return tn_map_get_bytes(&files->packed, &value->id, sizeof value->id);
}

tn_value *tn_onnx_mark_packed(tn_builder *b, tn_onnx_files *files, tn_value *value, const tn_onnx_packing *packing)
{
    if (!value)
        return NULL;
    void *kept = tn_arena_copy(&files->arena, packing, sizeof *packing);
    if (!kept || !tn_map_put_bytes(&files->packed, &files->arena, &value->id, sizeof value->id, kept))
        return tn_reject_for_memory(b);
    return value;
}

bool tn_onnx_check_unpacked(tn_builder *b, const tn_onnx_files *files, const tn_value *value, const char *what,
                            const char *name)
{
    const tn_onnx_packing *packing = tn_onnx_packing_of(files, value);
    return !packing || tn_onnx_check_type(b, packing->number, what, name);
}

/* Packed elements are read as bytes, wherever those are stored. */
tn_value *tn_onnx_initializer(tn_builder *b, tn_onnx_files *files, const Tn__Onnx__Tensor *tensor)
{
    const tn_onnx_packing *packing = tn_onnx_packed_type(tensor->element_type);
    if (!packing)
        return tn_onnx_tensor(b, files, tensor);
    Tn__Onnx__Tensor as_bytes = *tensor;
    as_bytes.element_type = TENON_UINT8;
    tn_type type;
    if (!read_type(b, &as_bytes, &type))
        return NULL;
    int64_t size = (tn_element_count(&type) * packing->bits + 7) / 8;
    as_bytes.n_dims = 1;
    as_bytes.dims = &size;
    const tn_value *bytes = tn_onnx_tensor(b, files, &as_bytes);
    tn_value *value = bytes ? tn_unpacked_constant(b, packing->dtype, type.shape, bytes->data, packing->bits) : NULL;
    return tn_onnx_mark_packed(b, files, value, packing);
}
