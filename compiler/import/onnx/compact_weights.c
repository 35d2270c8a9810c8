/* ONNX Runtime's operators on float inputs and quantised weights. */
#include "compiler/import/onnx/quantization.h"
#include "compiler/import/onnx/scope.h"

#include <inttypes.h>
#include <limits.h>

static bool require_constants(tn_onnx_op *op, int first, int end)
{
    for (int i = first; i < end; i++)
        if (op->inputs[i] && !op->inputs[i]->data)
            return tn_refuse(op->b, "input %d must be constant, since it holds weights", i);
    return true;
}

/* 0 after a failure. */
static int read_bits(tn_onnx_op *op)
{
    const int64_t bits = tn_onnx_int(op, "bits", 4);
    if (bits == 2 || bits == 4 || bits == CHAR_BIT)
        return (int)bits;
    tn_refuse(op->b, "weights of %" PRId64 " bits are not supported, only of 2, 4 or 8", bits);
    return 0;
}

/* Unpacks uint8 into `shape`. Each row along the last axis starts a new byte, and may be padded. */
static tn_value *unpack_rows(tn_builder *b, const tn_value *packed, int bits, tn_shape shape, int64_t padded_width,
                             const char *what)
{
    const int last = shape.rank - 1;
    const int64_t width = shape.dims[last], row_bytes = (padded_width * bits + CHAR_BIT - 1) / CHAR_BIT,
                  rows = tn_shape_product(&shape, 0, last), count = tn_element_count(&packed->type);
    if (packed->type.dtype != TENON_UINT8 || !rows || count % rows || count / rows != row_bytes)
        return tn_reject(b, "%s must be %" PRId64 " rows of %" PRId64 " uint8, not %s", what, rows, row_bytes,
                         tn_type_text(&packed->type).text);
    shape.dims[last] = row_bytes * CHAR_BIT / bits;
    return tn_narrow(b, tn_unpacked_constant(b, TENON_UINT8, shape, packed->data, bits), last, 0, width);
}

/* Zero points that are floats must be whole, as they are unless a tool such as HQQ fitted them. */
static tn_value *whole_zeros(tn_builder *b, tn_value *zeros, tn_shape shape)
{
    for (int64_t i = tn_element_count(&zeros->type); i-- > 0;) {
        const double zero = tn_load_real(zeros->type.dtype, zeros->data, i);
        if (!(zero >= 0 && zero <= UINT8_MAX) || zero != (int)zero)
            return tn_refuse(b,
                             "zero points that are not whole numbers are not supported; quantise the float model with "
                             "'tenon quantize --weights int4'");
    }
    return tn_reshape(b, tn_cast(b, zeros, TENON_UINT8), shape);
}

tn_value *tn_onnx_matmul_nbits(tn_onnx_op *op)
{
    enum {
        X,
        WEIGHTS,
        SCALES,
        ZEROS,
        GROUP_INDICES,
        BIAS,
        INT8_ACCURACY = 4
    };
    tn_builder *b = op->b;
    const int64_t depth = tn_onnx_size(op, "K"), filters = tn_onnx_size(op, "N"),
                  block = tn_onnx_size(op, "block_size");
    const int bits = read_bits(op);
    const bool dynamic = tn_onnx_int(op, "accuracy_level", 0) == INT8_ACCURACY;
    if (!depth || !filters || !block || !bits || !require_constants(op, WEIGHTS, GROUP_INDICES))
        return NULL;
    if (op->inputs[GROUP_INDICES] || tn_onnx_int(op, "weight_prepacked", 0))
        return tn_refuse(b, "weights with g_idx, or packed for a GPU, are not supported; export the model for the CPU");
    if (!tn_is_float(op->inputs[X]->type.dtype) || !tn_is_float(op->inputs[SCALES]->type.dtype))
        return tn_reject(b, "its input and its scales must be floats");
    const tn_shape blocks = TN_SHAPE(filters, (depth + block - 1) / block);
    tn_value *weights =
        unpack_rows(b, op->inputs[WEIGHTS], bits, TN_SHAPE(filters, depth), blocks.dims[1] * block, "the weights");
    tn_value *zeros = op->inputs[ZEROS];
    if (!zeros)
        zeros = tn_scalar(b, TENON_UINT8, 1 << (bits - 1));
    else if (tn_is_float(zeros->type.dtype))
        zeros = whole_zeros(b, zeros, blocks);
    else
        zeros = unpack_rows(b, zeros, bits, blocks, blocks.dims[1], "the zero points");
    const tn_grid grid = {tn_reshape(b, tn_cast(b, op->inputs[SCALES], TENON_FLOAT32), blocks), zeros};
    weights = zeros ? tn_transpose(b, tn_from_blocks(b, weights, grid, 1, block), TN_SHAPE(1, 0)) : NULL;
    tn_value *x = tn_cast(b, op->inputs[X], TENON_FLOAT32);
    if (dynamic && x && x->type.shape.rank && x->type.shape.dims[x->type.shape.rank - 1] == depth)
        x = tn_round_blocks(b, x, (tn_block_attrs){.axis = x->type.shape.rank - 1, .size = block});
    return tn_cast(b, tn_matmul(b, x, weights, tn_cast(b, op->inputs[BIAS], TENON_FLOAT32)), op->inputs[X]->type.dtype);
}

/* An index that is out of range gives zeros. */
static tn_value *gather_or_zero(tn_builder *b, tn_value *table, tn_value *indices, int axis)
{
    if (!table)
        return NULL;
    const tn_shape *shape = &table->type.shape;
    tn_value *inside = tn_clamp(b, indices, (double)-shape->dims[axis], (double)(shape->dims[axis] - 1));
    tn_value *kept = tn_binary(b, TN_FN_EQUAL, inside, indices);
    for (int i = axis + 1; i < shape->rank; i++)
        kept = tn_unsqueeze(b, kept, -1);
    return tn_zero_unless(b, kept, tn_gather(b, table, inside, axis));
}

tn_value *tn_onnx_gather_block_quantized(tn_onnx_op *op)
{
    enum {
        TABLE,
        INDICES,
        SCALES,
        ZEROS
    };
    tn_builder *b = op->b;
    tn_value *table = op->inputs[TABLE], *scales = op->inputs[SCALES], *zeros = op->inputs[ZEROS];
    tn_shape shape = table->type.shape;
    const int axis = tn_onnx_axis(op, "gather_axis", 0, shape.rank),
              along = tn_onnx_axis(op, "quantize_axis", 1, shape.rank), bits = read_bits(op);
    const int64_t block = tn_onnx_size_or(op, "block_size", 128);
    if (axis < 0 || along < 0 || !bits || !block || !require_constants(op, TABLE, INDICES) ||
        !require_constants(op, SCALES, ZEROS + 1) || !tn_onnx_check_integers(b, table, zeros))
        return NULL;
    if (!tn_is_byte(table->type.dtype) || !tn_is_float(scales->type.dtype) || scales->type.shape.rank != shape.rank)
        return tn_reject(b, "it needs a table of 4 or 8 bits, and float scales of the same rank");
    if (!tn_onnx_packing_of(&op->scope->importer->files, table)) {
        const tn_shape *blocks = &scales->type.shape;
        shape.dims[shape.rank - 1] *= CHAR_BIT / bits;
        table = unpack_rows(b, table, bits, shape, shape.dims[shape.rank - 1], "the table");
        zeros = zeros ? unpack_rows(b, zeros, bits, *blocks, blocks->dims[shape.rank - 1], "the zero points")
                      : tn_scalar(b, TENON_UINT8, 1 << (bits - 1));
    }
    if (!table || !tn_onnx_check_blocks(b, scales, table, along, block) ||
        (op->inputs[ZEROS] && !tn_onnx_check_blocks(b, zeros, table, along, block)))
        return NULL;
    table = tn_from_blocks(b, table, (tn_grid){tn_cast(b, scales, TENON_FLOAT32), zeros}, along, block);
    return tn_cast(b, gather_or_zero(b, table, op->inputs[INDICES], axis), scales->type.dtype);
}

/* Weights [directions, inputs, gates] as ONNX's LSTM has them. Their grid has one entry for each direction, or for each
 * of its gates' rows. */
static tn_value *lstm_weights(tn_onnx_op *op, int input, int first_of_grid)
{
    tn_builder *b = op->b;
    tn_value *weights = op->inputs[input], *scales = op->inputs[first_of_grid], *zeros = op->inputs[first_of_grid + 1];
    if (!scales || !zeros || !tn_is_byte(weights->type.dtype) || scales->type.dtype != TENON_FLOAT32)
        return tn_reject(b, "input %d must be 8-bit weights, with float scales and with zero points", input);
    if (!tn_onnx_rank(op, input, 3, 3) || !tn_onnx_check_integers(b, weights, zeros))
        return NULL;
    const tn_shape shape = TN_SHAPE(weights->type.shape.dims[0], 1, -1);
    const tn_grid grid = {tn_reshape(b, scales, shape), tn_reshape(b, zeros, shape)};
    return grid.zero ? tn_transpose(b, tn_from_blocks(b, weights, grid, 0, 0), TN_SHAPE(0, 2, 1)) : NULL;
}

tn_value *tn_onnx_dynamic_lstm(tn_onnx_op *op)
{
    enum {
        FIRST_GRID = 8,
        INPUT_COUNT = 12
    };
    if (!require_constants(op, 1, 3) || !require_constants(op, FIRST_GRID, INPUT_COUNT) || !tn_onnx_rank(op, 0, 3, 3))
        return NULL;
    op->inputs[1] = lstm_weights(op, 1, FIRST_GRID);
    op->inputs[2] = lstm_weights(op, 2, FIRST_GRID + 2);
    if (!op->inputs[1] || !op->inputs[2])
        return NULL;
    const int64_t depth = op->inputs[1]->type.shape.dims[2];
    if (op->inputs[0]->type.shape.dims[2] == depth)
        op->inputs[0] = tn_round_blocks(op->b, op->inputs[0], (tn_block_attrs){.axis = 2, .size = depth});
    return op->inputs[0] ? tn_onnx_recurrent(op) : NULL;
}
