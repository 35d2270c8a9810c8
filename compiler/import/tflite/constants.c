/* Constant tensors, whose buffers may be dense, packed below a byte, or sparse. */
#include "compiler/base/limits.h"
#include "compiler/import/tflite/model.h"

enum {
    BUFFER_DATA,
    BUFFER_OFFSET,
    BUFFER_SIZE
};

static size_t buffer_index(const tn_tflite_tensor *tensor)
{
    return (uint32_t)tn_flat_int(tensor->table, TN_TFLITE_TENSOR_BUFFER);
}

tn_flat_vector tn_tflite_buffer(tn_tflite_model *model, size_t index)
{
    if (index == 0)
        return tn_flat_span(&model->file, 0, 0); /* reserved for tensors with no data */
    tn_flat_table buffer = tn_flat_table_at(model->buffers, index);
    uint64_t offset = tn_flat_long(buffer, BUFFER_OFFSET);
    if (offset > 1)
        return tn_flat_span(&model->file, offset, tn_flat_long(buffer, BUFFER_SIZE));
    return tn_flat_array(buffer, BUFFER_DATA, 1);
}

/* -1 if the shape is absurd. */
static int64_t bytes_needed(const tn_shape *shape, int64_t element_bits)
{
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 0 || count > TN_MAX_TENSOR_BYTES)
            return -1;
        count *= shape->dims[i];
    }
    return count > TN_MAX_TENSOR_BYTES ? -1 : (count * element_bits + 7) / 8;
}

tn_value *tn_tflite_constant(tn_tflite_model *model, const tn_tflite_tensor *tensor, tn_type type, int packed_bits)
{
    tn_builder *b = model->b;
    size_t index = buffer_index(tensor);
    tn_flat_vector bytes = tn_tflite_buffer(model, index);
    if (tn_flat_int(tensor->table, TN_TFLITE_TENSOR_EXTERNAL_BUFFER))
        return tn_refuse(b, "tensor '%s' is stored in another file", tn_tflite_name(tensor));
    if (tn_flat_child(tensor->table, TN_TFLITE_TENSOR_SPARSITY).position)
        return packed_bits ? tn_refuse(b, "tensor '%s' is both sparse and packed", tn_tflite_name(tensor))
                           : tn_tflite_sparse_constant(b, tensor, type, bytes);

    int64_t needed = bytes_needed(&type.shape, packed_bits ? packed_bits : 8 * (int64_t)tenon_dtype_size(type.dtype));
    if (needed != 0 && bytes.count == 0)
        return tn_reject(b, "tensor '%s' has no data, and no earlier operator computes it", tn_tflite_name(tensor));
    if (needed < 0 || (uint64_t)needed > bytes.count)
        return tn_reject(b, "tensor '%s' is %s, but has %zu bytes of data", tn_tflite_name(tensor),
                         tn_type_text(&type).text, bytes.count);
    if (needed == 0)
        return tn_filled(b, type.dtype, type.shape, 0);

    tn_value **shared = &model->buffer_values[index];
    if (packed_bits)
        return tn_unpacked_constant(b, type.dtype, type.shape, tn_flat_bytes(bytes), packed_bits);
    if (!*shared || !tn_same_type(&(*shared)->type, &type))
        *shared = tn_constant(b, type.dtype, type.shape, tn_flat_bytes(bytes));
    return *shared;
}
