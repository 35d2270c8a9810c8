/* Fourier transforms, as products with a matrix, and their windows. A last axis of size 2 holds complex numbers. */
#include "compiler/import/onnx/operators.h"

#include <inttypes.h>
#include <math.h>

/* The matrix grows with the square of this. */
#define MAX_TRANSFORM_LENGTH 4096

/* Transforms x [..., samples, 1 or 2], cut or padded to `length` samples, into [..., frequencies, 2]. */
static tn_value *transform(tn_builder *b, tn_value *x, int64_t length, bool inverse, bool one_sided)
{
    if (!tn_require_fixed(b, length, "the length of the transform"))
        return NULL;
    if (length < 1 || length > MAX_TRANSFORM_LENGTH)
        return tn_refuse(b, "lengths from 1 to %d are supported, not %" PRId64, MAX_TRANSFORM_LENGTH, length);
    x = tn_python_slice(b, x, -2, 0, length, 1);
    if (x && tn_is_open(x->type.shape.dims[x->type.shape.rank - 2]))
        x = tn_resize_axis(b, x, x->type.shape.rank - 2, length, NULL);
    if (!x)
        return NULL;
    tn_shape shape = x->type.shape;
    int64_t samples = shape.dims[shape.rank - 2], parts = shape.dims[shape.rank - 1];
    int64_t frequencies = one_sided ? length / 2 + 1 : length;
    if (!tn_require_fixed(b, parts, "the signal's last axis"))
        return NULL;
    if (parts != 1 && parts != 2)
        return tn_reject(b, "the signal's last axis must have size 1 or 2, not %" PRId64, parts);
    void *data = NULL;
    tn_value *basis = tn_blank_constant(b, x->type.dtype, TN_SHAPE(samples * parts, frequencies * 2), &data);
    double turn = (inverse ? 2 : -2) * M_PI / (double)length, scale = inverse ? 1 / (double)length : 1;
    for (int64_t row = 0; basis && row < samples * parts; row++) {
        int64_t sample = row / parts;
        for (int64_t k = 0; k < frequencies; k++) {
            /* An imaginary part is a quarter turn ahead. */
            double angle = turn * (double)(sample * k % length) + (double)(row % parts) * M_PI / 2;
            tn_store_real(x->type.dtype, data, (row * frequencies + k) * 2, scale * cos(angle));
            tn_store_real(x->type.dtype, data, (row * frequencies + k) * 2 + 1, scale * sin(angle));
        }
    }
    tn_value *spectrum = tn_matmul(b, tn_onnx_as_matrix(b, x, shape.rank - 2), basis, NULL);
    shape.dims[shape.rank - 2] = frequencies;
    shape.dims[shape.rank - 1] = 2;
    return tn_reshape(b, spectrum, shape);
}

tn_value *tn_onnx_dft(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    const tn_shape *shape = &op->inputs[0]->type.shape;
    int64_t given = op->version < 20 ? tn_onnx_int(op, "axis", 1) : -2;
    if (op->inputs[2] && !tn_require_integer(b, op->inputs[2], "the axis", &given))
        return NULL;
    int axis = tn_normalize_axis(b, given, shape->rank);
    if (axis < 0)
        return NULL;
    if (axis == shape->rank - 1)
        return tn_reject(b, "the last axis holds the parts of a number, and cannot be transformed");
    int64_t length = shape->dims[axis];
    if (op->inputs[1] && !tn_require_integer(b, op->inputs[1], "dft_length", &length))
        return NULL;
    bool inverse = tn_onnx_flag(op, "inverse", false), one_sided = tn_onnx_flag(op, "onesided", false);
    if (inverse && one_sided)
        return tn_refuse(b, "a one-sided inverse is not supported");
    return tn_move_axis(b, transform(b, tn_move_axis(b, op->inputs[0], axis, -2), length, inverse, one_sided), -2,
                        axis);
}

tn_value *tn_onnx_stft(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0], *window = op->inputs[2];
    if (!tn_onnx_rank(op, 0, 2, 3) || !tn_onnx_rank(op, 2, 1, 1))
        return NULL;
    int64_t samples = x->type.shape.dims[1], step = 0, length = window ? window->type.shape.dims[0] : samples;
    if (!tn_require_integer(b, op->inputs[1], "frame_step", &step) ||
        (op->inputs[3] && !tn_require_integer(b, op->inputs[3], "frame_length", &length)))
        return NULL;
    if (!tn_require_fixed(b, length, "the length of a frame"))
        return NULL;
    if (step < 1 || length < 1 || length > tn_most(samples))
        return tn_reject(b, "frames of %" PRId64 " every %" PRId64 " do not fit %s samples", length, step,
                         tn_size_text(samples).text);
    int64_t count = tn_size_add(tn_size_div(tn_size_sub(samples, length), step), 1);
    tn_value *starts = tn_with_scalar(b, TN_FN_MUL, tn_iota(b, TENON_INT64, count), (double)step);
    starts = tn_unsqueeze(b, starts, 1);
    x = x->type.shape.rank == 2 ? tn_unsqueeze(b, x, 2) : x;
    tn_value *frames = tn_gather(b, x, tn_add(b, starts, tn_iota(b, TENON_INT64, length)), 1);
    if (window)
        frames = tn_mul(b, frames, tn_reshape(b, window, TN_SHAPE(length, 1)));
    return transform(b, frames, length, false, tn_onnx_flag(op, "onesided", true));
}

tn_value *tn_onnx_cosine_window(tn_onnx_op *op)
{
    static const double terms[][3] = {[TN_ONNX_HANN] = {0.5, -0.5, 0},
                                      [TN_ONNX_HAMMING] = {25.0 / 46, -21.0 / 46, 0},
                                      [TN_ONNX_BLACKMAN] = {0.42, -0.5, 0.08}};
    double term[3];
    memcpy(term, terms[op->variant], sizeof term);
    if (op->variant == TN_ONNX_HAMMING && op->version >= 29) {
        term[0] = tn_onnx_float(op, "alpha", 0.54F);
        term[1] = -tn_onnx_float(op, "beta", 0.46F);
    }
    int64_t size = 0;
    void *data = NULL;
    if (!tn_require_integer(op->b, op->inputs[0], "the size", &size))
        return NULL;
    tenon_dtype dtype = tn_onnx_dtype(op, "output_datatype", TENON_FLOAT32);
    tn_value *window = tn_blank_constant(op->b, dtype, TN_SHAPE(size), &data);
    double step = 2 * M_PI / ((double)size - !tn_onnx_flag(op, "periodic", true));
    for (int64_t i = 0; window && i < size; i++)
        tn_store_real(dtype, data, i, term[0] + term[1] * cos(step * (double)i) + term[2] * cos(2 * step * (double)i));
    return window;
}

static double to_mel(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

static double to_hertz(double mel)
{
    return 700 * (pow(10, mel / 2595) - 1);
}

tn_value *tn_onnx_mel_weights(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    int64_t bands = 0, length = 0, rate = 0;
    double low = 0, high = 0;
    if (!tn_require_integer(b, op->inputs[0], "num_mel_bins", &bands) ||
        !tn_require_integer(b, op->inputs[1], "dft_length", &length) ||
        !tn_require_integer(b, op->inputs[2], "sample_rate", &rate) ||
        !tn_require_real(b, op->inputs[3], "lower_edge_hertz", &low) ||
        !tn_require_real(b, op->inputs[4], "upper_edge_hertz", &high))
        return NULL;
    if (length < 1 || !(low >= 0 && low < high && high <= (double)rate / 2))
        return tn_reject(b, "dft_length must be positive, and the edges in order from 0 to half the sample rate");
    void *data = NULL;
    int64_t bins = length / 2 + 1;
    tenon_dtype dtype = tn_onnx_dtype(op, "output_datatype", TENON_FLOAT32);
    tn_value *weights = tn_blank_constant(b, dtype, TN_SHAPE(bins, bands), &data);
    double step = (to_mel(high) - to_mel(low)) / ((double)bands + 2);
    for (int64_t band = 0; weights && band < bands; band++) {
        int64_t corners[3]; /* of the band's triangle */
        for (int i = 0; i < 3; i++)
            corners[i] =
                (int64_t)((double)(length + 1) * to_hertz(to_mel(low) + (double)(band + i) * step) / (double)rate);
        for (int64_t bin = corners[0]; bin <= corners[2] && bin < bins; bin++) {
            int64_t foot = corners[bin < corners[1] ? 0 : 2];
            double weight = bin == corners[1] ? 1 : (double)(bin - foot) / (double)(corners[1] - foot);
            tn_store_real(dtype, data, bin * bands + band, fabs(weight));
        }
    }
    return weights;
}
