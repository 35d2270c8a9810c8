"""Random operations between layers: TensorFlow's functions in Keras 2, and keras.ops in Keras 3."""

import tensorflow as tf
from keras_random_layers import constant


def python_operator(d, x, y):
    shape = x.shape[1:]
    index = [d.pick(slice(None), slice(d.randrange(n), None), slice(None, None, d.pick(-1, 2)), -1) for n in shape]
    return d.pick(
        lambda: x + y,
        lambda: x * y - 0.5,
        lambda: 1.5 - x,
        lambda: x / (abs(y) + 1),
        lambda: (abs(x) + 0.5) ** d.pick(2, 0.5, -1.5),
        lambda: -x * constant(d, shape[-1]),
        lambda: x[(slice(None), *index, None)],
        lambda: x[..., : d.randint(1, shape[-1])],
    )()


def tensorflow_function(d, x, y):
    shape = tuple(x.shape[1:])
    axis, axes, keep = d.axis(shape), d.axes(shape), d.flag()
    size, reductions = (1, *shape)[axis], ("sum", "mean", "max", "min", "prod", "std", "variance", "logsumexp")
    return d.pick(
        lambda: d.pick(tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.selu, tf.nn.silu, tf.nn.gelu, tf.nn.leaky_relu)(x),
        lambda: d.pick(tf.sigmoid, tf.tanh, tf.square, tf.math.erf, tf.math.softplus, tf.atan, tf.math.asinh)(x),
        lambda: d.pick(tf.sqrt, tf.math.rsqrt, tf.math.log, tf.math.log1p, tf.math.reciprocal)(abs(x) + 0.5),
        lambda: d.pick(tf.exp, tf.math.expm1, tf.sin, tf.cos, tf.sinh, tf.cosh, tf.asin)(
            tf.clip_by_value(x, -0.9, 0.8)
        ),
        lambda: d.pick(tf.maximum, tf.minimum, tf.math.squared_difference)(x, y),
        lambda: tf.math.divide_no_nan(x, tf.round(y)),
        lambda: tf.add_n([x, y, x]),
        lambda: getattr(tf.math, "reduce_" + d.choice(reductions))(x, axes, keepdims=keep or len(axes) == len(shape)),
        lambda: d.pick(tf.nn.softmax, tf.nn.log_softmax, tf.math.l2_normalize)(x, axis),
        lambda: tf.norm(x, d.pick("euclidean", 1, 2), axis, keepdims=True),
        lambda: tf.cumsum(x, axis, exclusive=d.flag(), reverse=d.flag()),
        lambda: d.pick(tf.concat, tf.stack)([x, y], axis),
        lambda: tf.split(x, d.pick(size, [1, -1]) if size > 1 else 1, axis)[-1],
        lambda: tf.unstack(tf.stack([x, y], 1), axis=d.randint(1, len(shape) + 1))[-1],
        lambda: tf.transpose(x, [0, *d.sample(range(1, len(shape) + 1), len(shape))]),
        lambda: tf.reshape(x, [d.pick(-1, tf.shape(x)[0]), *shape[::-1]]),
        lambda: tf.expand_dims(x, axis),
        lambda: tf.reverse(x, axes),
        lambda: tf.roll(x, d.randint(-3, 3), axis),
        lambda: tf.tile(x, [1, *d.sizes(len(shape), 1, 2)]),
        lambda: tf.repeat(x, 2, axis),
        lambda: tf.pad(
            x, [(0, 0), *[d.sizes(2, 0, min(n - 1, 2)) for n in shape]], d.pick("CONSTANT", "REFLECT", "SYMMETRIC")
        ),
        lambda: tf.slice(x, [0, *[n // 2 for n in shape]], [-1, *[d.pick(1, -1) for _ in shape]]),
        lambda: tf.gather(x, d.sizes(3, 0, size - 1), axis=axis),
        lambda: tf.where(x > 0.1, y, 0.5) + tf.cast(y < 0.1, tf.float32),
        lambda: tf.math.top_k(x, d.randint(1, shape[-1]))[0],
        lambda: tf.matmul(x, y, transpose_b=True) if len(shape) > 1 else tf.matmul(x, constant(d, *shape, 3)),
        lambda: x + tf.cast(tf.range(tf.shape(x)[-1]), tf.float32) * tf.fill(tf.shape(y), 0.5),
        lambda: tf.tensordot(x, constant(d, shape[-1], 3), 1),
        lambda: tf.nn.bias_add(x, constant(d, shape[-1])),
    )()


def keras_function(d, x, y):
    ops, shape = d.keras.ops, tuple(x.shape[1:])
    axis, axes, keep = d.axis(shape), d.axes(shape), d.flag()
    size, reductions = (1, *shape)[axis], ("sum", "mean", "max", "min", "prod", "std", "var", "logsumexp")
    return d.pick(
        lambda: d.pick(ops.relu, ops.relu6, ops.elu, ops.selu, ops.silu, ops.gelu, ops.leaky_relu, ops.hard_silu)(x),
        lambda: d.pick(ops.sigmoid, ops.tanh, ops.square, ops.erf, ops.softplus, ops.arctan, ops.arcsinh)(x),
        lambda: d.pick(ops.sqrt, ops.rsqrt, ops.log, ops.log1p, ops.log2, ops.log10, ops.reciprocal)(abs(x) + 0.5),
        lambda: d.pick(ops.exp, ops.expm1, ops.sin, ops.cos, ops.sinh, ops.cosh, ops.arcsin)(ops.clip(x, -0.9, 0.8)),
        lambda: d.pick(ops.maximum, ops.minimum)(x, y),
        lambda: ops.divide_no_nan(x, ops.round(y)),
        lambda: getattr(ops, d.choice(reductions))(x, axes, keepdims=keep or len(axes) == len(shape)),
        lambda: d.pick(ops.softmax, ops.log_softmax, ops.normalize, ops.cumsum, ops.flip, ops.sort)(x, axis),
        lambda: ops.norm(x, d.pick(None, 1, 2), axis, keepdims=True),
        lambda: d.pick(ops.concatenate, ops.stack)([x, y], axis),
        lambda: ops.split(x, d.pick(size, [1]) if size > 1 else 1, axis)[-1],
        lambda: ops.unstack(ops.stack([x, y], 1), axis=d.randint(1, len(shape) + 1))[-1],
        lambda: ops.transpose(x, [0, *d.sample(range(1, len(shape) + 1), len(shape))]),
        lambda: d.pick(ops.swapaxes, ops.moveaxis)(x, axis, d.axis(shape)),
        lambda: ops.reshape(x, (-1, *shape[::-1])),
        lambda: ops.expand_dims(x, axis),
        lambda: ops.roll(x, d.randint(-3, 3), axis),
        lambda: ops.tile(x, [1, *d.sizes(len(shape), 1, 2)]),
        lambda: ops.repeat(x, 2, axis),
        lambda: ops.pad(
            x, [(0, 0), *[d.sizes(2, 0, min(n - 1, 2)) for n in shape]], d.pick("constant", "reflect", "symmetric")
        ),
        lambda: ops.take(x, constant(d, 3).astype("int32") % size, axis),
        lambda: ops.where(x > 0.1, y, 0.5) + ops.cast(y < 0.1, "float32"),
        lambda: ops.top_k(x, d.randint(1, shape[-1]))[0],
        lambda: ops.matmul(x, ops.swapaxes(y, -1, -2) if len(shape) > 1 else constant(d, *shape, 3)),
        lambda: ops.einsum("bi,bj->bij" if len(shape) == 1 else "...ij,...kj->...ik", x, y),
        lambda: ops.tensordot(x, constant(d, shape[-1], 3), 1),
    )()


def random_operation(d, x, y):
    """`y` has the shape of `x`."""
    return (python_operator if d.flag(0.25) else keras_function if d.is_3 else tensorflow_function)(d, x, y)
