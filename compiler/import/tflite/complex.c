/* Complex tensors, as far as a spectrogram needs them: from RFFT2D, through changes of shape, to real numbers. The
 * graph holds their two parts as separate floats. Any other use of one is refused for its type. */
#include "compiler/import/tflite/operators.h"

#include <math.h>

enum {
    REAL,
    IMAGINARY
};

#define MAX_TRANSFORM_LENGTH 4096 /* its matrices grow with the square of this */

static tn_tflite_handler *const takers[] = {
    tn_tflite_reshape, tn_tflite_squeeze,       tn_tflite_expand_dims,  tn_tflite_transpose,
    tn_tflite_slice,   tn_tflite_strided_slice, tn_tflite_complex_part, tn_tflite_complex_abs,
};

bool tn_tflite_takes_complex(tn_tflite_handler *handler)
{
    return TN_IS_AMONG(handler, takers);
}

/* One part of exp(-2 pi i j k / length), as [j, k]. Rows past `length` are zero, which crops the signal. */
static tn_value *fourier_matrix(tn_builder *b, int part, int64_t samples, int64_t length, int64_t frequencies)
{
    void *data = NULL;
    tn_value *matrix = tn_blank_constant(b, TENON_FLOAT32, TN_SHAPE(samples, frequencies), &data);
    for (int64_t j = 0; matrix && j < samples && j < length; j++) {
        for (int64_t k = 0; k < frequencies; k++) {
            double angle = -2 * M_PI * (double)(j * k % length) / (double)length;
            ((float *)data)[j * frequencies + k] = (float)(part == REAL ? cos(angle) : sin(angle));
        }
    }
    return matrix;
}

/* An open size is cropped or padded to the transform's length, since the matrices need a fixed one. */
static tn_value *fit_open_axis(tn_builder *b, tn_value *x, int axis, int64_t length)
{
    return x && tn_is_open(x->type.shape.dims[axis]) ? tn_resize_axis(b, x, axis, length, NULL) : x;
}

/* Transforms the rows, and then the columns. */
tn_value *tn_tflite_rfft_2d(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    int row_axis = tn_axis_of(b, op->in[0], -2);
    tn_shape lengths;
    if (row_axis < 0 || !tn_require_list(b, op->in[1], "the transform's length", &lengths))
        return NULL;
    int64_t height = lengths.dims[0], width = lengths.dims[1];
    if (lengths.rank != 2 || height < 1 || width < 1)
        return tn_reject(b, "%s is not a height and a width", tn_shape_text(&lengths).text);
    if (height > MAX_TRANSFORM_LENGTH || width > MAX_TRANSFORM_LENGTH)
        return tn_refuse(b, "a transform of over %d points", MAX_TRANSFORM_LENGTH);

    tn_value *x = fit_open_axis(b, fit_open_axis(b, op->in[0], row_axis, height), row_axis + 1, width);
    if (!x)
        return NULL;
    const tn_shape *shape = &x->type.shape;
    tn_value *rows[2], *mix[2];
    for (int part = REAL; part <= IMAGINARY; part++) {
        tn_value *matrix = fourier_matrix(b, part, shape->dims[row_axis + 1], width, width / 2 + 1);
        rows[part] = tn_matmul(b, x, matrix, NULL);
        mix[part] = tn_move_axis(b, fourier_matrix(b, part, shape->dims[row_axis], height, height), 0, 1);
    }
    if (height == 1) {
        op->imaginary_out = tn_narrow(b, rows[IMAGINARY], row_axis, 0, 1);
        return tn_narrow(b, rows[REAL], row_axis, 0, 1);
    }
    op->imaginary_out =
        tn_add(b, tn_matmul(b, mix[REAL], rows[IMAGINARY], NULL), tn_matmul(b, mix[IMAGINARY], rows[REAL], NULL));
    return tn_sub(b, tn_matmul(b, mix[REAL], rows[REAL], NULL), tn_matmul(b, mix[IMAGINARY], rows[IMAGINARY], NULL));
}

tn_value *tn_tflite_complex_part(tn_tflite_op *op)
{
    if (!op->imaginary_in)
        return tn_reject(op->b, "its input is not complex");
    return op->variant == IMAGINARY ? op->imaginary_in : op->in[0];
}

tn_value *tn_tflite_complex_abs(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    tn_value *real = tn_tflite_complex_part(op);
    return tn_unary(b, TN_FN_SQRT, tn_add(b, tn_mul(b, real, real), tn_mul(b, op->imaginary_in, op->imaginary_in)));
}

tn_value *tn_tflite_apply(tn_tflite_op *op, tn_tflite_handler *handler)
{
    tn_value *first = handler(op);
    if (op->imaginary_in && handler != tn_tflite_complex_part && handler != tn_tflite_complex_abs) {
        op->in[0] = op->imaginary_in;
        op->imaginary_out = handler(op);
    }
    return first;
}
