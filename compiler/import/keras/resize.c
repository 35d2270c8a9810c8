/* Resizing as tf.image.resize does it. */
#include "compiler/import/keras/call.h"

#include <math.h>

/* TensorFlow looks cubic weights up in a table, which rounds a position to one of this many per pixel. */
#define CUBIC_PHASES 1024

tn_resize_attrs tn_keras_resize_attrs(const tn_value *x, bool channels_last, tn_shape size, int method)
{
    tn_resize_attrs resize = {
        .mode = (tn_resize_mode)method,
        .coordinates = method == TN_RESIZE_NEAREST ? TN_COORDINATES_TF_HALF_PIXEL_FOR_NN : TN_COORDINATES_HALF_PIXEL,
        .rounding = TN_ROUND_FLOOR,
        .exclude_outside = method == TN_RESIZE_CUBIC,
        .cubic_coefficient = -0.5f,
    };
    int first = tn_keras_rank(x) - size.rank - channels_last;

    for (int i = 0; i < tn_keras_rank(x); i++)
        resize.size[i] = i >= first && i < first + size.rank ? size.dims[i - first] : tn_keras_dim(x, i);
    return resize;
}

/* Keys's kernel, with a = -0.5. */
static float cubic_weight(float distance)
{
    float d = fabsf(distance);

    return d <= 1 ? (1.5f * d - 2.5f) * d * d + 1 : ((-0.5f * d + 2.5f) * d - 4) * d + 2;
}

/* Fills [4, size] tables of the pixels that each result reads, and their weights. Pixels outside have none. */
static void cubic_taps(int64_t input_size, int64_t size, int64_t *indices, float *weights)
{
    float scale = (float)input_size / (float)size;

    for (int64_t i = 0; i < size; i++) {
        float position = ((float)i + 0.5f) * scale - 0.5f, left = floorf(position), total = 0;
        float phase = rintf((position - left) * CUBIC_PHASES) / CUBIC_PHASES;
        for (int tap = 0; tap < 4; tap++) {
            int64_t pixel = (int64_t)left + tap - 1;
            bool inside = pixel >= 0 && pixel < input_size;
            indices[tap * size + i] = inside ? pixel : pixel < 0 ? 0 : input_size - 1;
            total += weights[tap * size + i] = inside ? cubic_weight(phase - (float)(tap - 1)) : 0;
        }
        for (int tap = 0; tap < 4; tap++)
            weights[tap * size + i] /= total;
    }
}

static tn_value *tabled_cubic(tn_builder *b, tn_value *x, int axis, int64_t size)
{
    void *index_data = NULL, *weight_data = NULL;
    tn_value *indices = tn_blank_constant(b, TENON_INT64, TN_SHAPE(4, size), &index_data);
    tn_value *weights = tn_blank_constant(b, TENON_FLOAT32, TN_SHAPE(4, size), &weight_data), *sum = NULL;

    if (!indices || !weights)
        return NULL;
    cubic_taps(tn_keras_dim(x, axis), size, index_data, weight_data);
    for (int tap = 0; tap < 4; tap++) {
        tn_value *term = tn_mul(b, tn_gather(b, x, tn_take(b, indices, 0, tap), axis),
                                tn_along_axis(b, tn_take(b, weights, 0, tap), axis, tn_keras_rank(x)));
        sum = tap ? tn_add(b, sum, term) : term;
    }
    return sum;
}

tn_value *tn_keras_resize(const tn_keras_call *call, tn_value *x, const tn_resize_attrs *resize)
{
    if (resize->mode != TN_RESIZE_CUBIC || resize->antialias)
        return tn_resize(call->b, x, resize);
    x = tn_cast(call->b, x, TENON_FLOAT32);
    for (int i = 0; x && i < tn_keras_rank(x); i++) {
        int64_t size = resize->size[i];
        bool on_the_table = size < 1 || tn_keras_dim(x, i) % size * (CUBIC_PHASES / 2) % size == 0;
        if (!on_the_table)
            x = tabled_cubic(call->b, x, i, size);
    }
    return tn_resize(call->b, x, resize);
}
