"""Layers of one input with random options. Each recipe takes a `Draw` and the input's shape without its batch."""

import math
import random

import numpy as np

ACTIVATIONS = "linear relu elu selu gelu swish tanh sigmoid hard_sigmoid softplus softsign softmax mish"
NEWER_ACTIVATIONS = (
    "relu6 leaky_relu celu hard_tanh hard_silu log_softmax log_sigmoid tanh_shrink soft_shrink hard_shrink squareplus "
    "sparse_plus sparse_sigmoid"
)
RECIPES = []


class Draw(random.Random):
    """A source of random choices for one version of Keras."""

    def __init__(self, seed, keras, width):
        super().__init__(seed)
        self.width = width  # multiplies numbers of channels
        self.keras, self.layers, self.is_3 = keras, keras.layers, keras.__name__ == "keras"

    def pick(self, *choices):
        return self.choice(choices)

    def flag(self, chance=0.5):
        return self.random() < chance

    def sizes(self, count, least, most):
        return tuple(self.randint(least, most) for _ in range(count))

    def within(self, shape, most):
        return tuple(self.randint(1, min(size, most)) for size in shape)

    def axis(self, shape):
        """Any but the batch, counted from either end."""
        return self.randint(1, len(shape)) - self.pick(0, len(shape) + 1)

    def axes(self, shape):
        return sorted(self.sample(range(1, len(shape) + 1), self.randint(1, len(shape))))

    def activation(self):
        return self.choice(f"{ACTIVATIONS} {NEWER_ACTIVATIONS if self.is_3 else ''}".split())

    def output_options(self):
        return {"activation": self.activation() if self.flag() else None, "use_bias": self.flag(0.8)}

    def layout(self, shape):
        """The format as an option, the spatial sizes and the number of channels."""
        if self.flag(0.2):
            return {"data_format": "channels_first"}, shape[1:], shape[0]
        return {}, shape[:-1], shape[-1]

    def spatial(self, name, space):
        return getattr(self.layers, name.replace("#", f"{len(space)}D"))


def recipe(*ranks, weight=1):
    return lambda function: RECIPES.append((function, ranks or (1, 2, 3, 4), weight)) or function


def random_layer(d, shape):
    fitting = [(function, weight) for function, ranks, weight in RECIPES if len(shape) in ranks]
    layer = d.choices(*zip(*fitting, strict=True))[0](d, shape)
    if d.flag(0.15):
        layer.trainable = False
    return layer


@recipe(weight=2)
def dense(d, shape):
    return d.layers.Dense(d.pick(shape[-1], d.width * d.randint(1, 7)), **d.output_options())


@recipe(2)
def einsum_dense(d, shape):
    equation, size, bias = d.pick(
        ("abc,cd->abd", (shape[0], 3), "d"),
        ("abc,cde->abde", (shape[0], 2, 3), "de"),
        ("abc,bd->adc", (2, shape[1]), "d"),
        ("abc,bcd->ad", (4,), "d"),
        ("...c,cd->...d", (5,), "d"),
    )
    return d.layers.EinsumDense(equation, size, d.output_options()["activation"], bias_axes=d.pick(bias, None))


def window(d, space, *paddings):
    options = {"padding": d.pick("valid", "same", *paddings), "kernel_size": d.within(space, 4)}
    if d.flag(0.3):
        reach = [
            (size - 1) // max(kernel - 1, 1) or 1 for size, kernel in zip(space, options["kernel_size"], strict=True)
        ]
        return {**options, "dilation_rate": d.within(reach, 3)}
    return {**options, "strides": d.sizes(len(space), 1, 3)}


@recipe(2, 3, 4, weight=4)
def convolution(d, shape):
    layout, space, channels = d.layout(shape)
    groups = d.choice([n for n in range(1, channels + 1) if channels % n == 0]) if d.flag(0.2) else 1
    options = window(d, space, *["causal"] * (len(space) == 1))
    return d.spatial("Conv#", space)(
        d.width * groups * d.randint(1, 4), groups=groups, **options, **layout, **d.output_options()
    )


@recipe(2, 3, weight=3)
def depthwise(d, shape):
    layout, space, _ = d.layout(shape)
    options = {**window(d, space), **layout, **d.output_options(), "depth_multiplier": d.randint(1, 3)}
    if "strides" in options:
        options["strides"] = options["strides"][0]  # TensorFlow wants them equal
    if d.flag():
        return d.spatial("DepthwiseConv#", space)(**options)
    return d.spatial("SeparableConv#", space)(d.randint(1, 5), **options)


@recipe(2, 3, 4, weight=3)
def transposed(d, shape):
    layout, space, _ = d.layout(shape)
    options = window(d, [4] * len(space))
    if "strides" in options and d.flag(0.3):
        options["output_padding"] = tuple(d.randrange(stride) for stride in options["strides"])
    return d.spatial("Conv#Transpose", space)(d.randint(1, 4), **options, **layout, **d.output_options())


@recipe(2, 3, 4, weight=3)
def pooling(d, shape):
    layout, space, _ = d.layout(shape)
    kind = d.pick("MaxPooling#", "AveragePooling#")
    if d.flag(0.35):
        return d.spatial("Global" + kind, space)(keepdims=d.flag(), **layout)
    strides = d.pick(None, d.sizes(len(space), 1, 3))
    return d.spatial(kind, space)(d.within(space, 3), strides, d.pick("valid", "same"), **layout)


@recipe(2, 3, 4, weight=2)
def borders(d, shape):
    layout, space, _ = d.layout(shape) if len(shape) > 2 else ({}, shape[:1], None)
    crop = d.flag()
    sides = tuple(d.sizes(2, 0, (size - 1) // 2 if crop else 2) for size in space)
    amounts = sides[0] if len(space) == 1 else d.pick(sides, tuple(map(min, sides)))
    return d.spatial("Cropping#" if crop else "ZeroPadding#", space)(amounts, **layout)


@recipe(2, 3, 4, weight=2)
def up_sampling(d, shape):
    if len(shape) == 2:
        return d.layers.UpSampling1D(d.randint(1, 3))
    layout, space, _ = d.layout(shape)
    if len(space) == 2:
        layout["interpolation"] = d.pick("nearest", "bilinear", "bicubic")
    return d.spatial("UpSampling#", space)(d.sizes(len(space), 1, 5 - len(space)), **layout)


@recipe(3, weight=3)
def image_size(d, shape):
    size, layout = d.sizes(2, 1, 11), d.layout(shape)[0] if d.is_3 else {}
    if d.flag(0.35):
        return d.pick(d.layers.CenterCrop, d.layers.RandomCrop)(*size, **layout)
    if d.is_3 and d.flag(0.3):
        layout["antialias"] = True
    return d.layers.Resizing(*size, d.pick("nearest", "bilinear", "bicubic"), d.flag(0.3), **layout)


@recipe(weight=2)
def rearrangement(d, shape):
    L, order = d.layers, d.sample(range(1, len(shape) + 1), len(shape))
    if len(shape) == 1:
        return L.RepeatVector(d.randint(2, 5)) if d.flag() else L.Reshape(d.pick((-1, 1), (1, -1), (1, 1, -1)))
    if d.flag(0.3):
        return L.Flatten(**d.layout(shape)[0])
    return L.Permute(order) if d.flag() else L.Reshape(d.pick((-1, shape[-1]), shape[::-1], (shape[0], 1, -1)))


@recipe(weight=3)
def activation(d, shape):
    L = d.layers
    return d.pick(
        lambda: L.Activation(d.activation()),
        lambda: L.Activation(d.pick("exponential", *["sparsemax", "glu"] * d.is_3)),
        lambda: L.ReLU(d.pick(None, 1.5, 6.0), d.pick(0.0, 0.2), d.pick(0.0, 0.3)),
        lambda: L.LeakyReLU(d.random()),
        lambda: L.ELU(d.uniform(0.2, 2)),
        lambda: L.PReLU(shared_axes=d.pick(None, d.axes(shape))),
        lambda: L.Softmax(d.pick(d.axis(shape), d.axes(shape))),
        lambda: L.Identity() if d.is_3 else L.ThresholdedReLU(d.random()),
    )()


@recipe(weight=4)
def normalization(d, shape):
    L, axis = d.layers, d.pick(-1, d.axis(shape))
    affine = {"epsilon": d.pick(1e-3, 0.1), "center": d.flag(0.8), "scale": d.flag(0.8)}
    channels = (1, *shape)[axis]
    return d.pick(
        lambda: L.BatchNormalization(axis, **affine),
        lambda: L.BatchNormalization(axis, renorm=d.flag(), **affine),
        lambda: L.LayerNormalization(d.pick(axis, d.axes(shape)), **affine),
        lambda: L.GroupNormalization(d.pick(-1, *[n for n in (1, 2, 3) if channels % n == 0]), axis, **affine),
        lambda: L.UnitNormalization(d.pick(axis, d.axes(shape))),
        lambda: L.RMSNormalization(epsilon=0.01) if d.is_3 else L.BatchNormalization(d.axes(shape), **affine),
    )()


@recipe()
def scaling(d, shape):
    def per_channel():
        return [d.uniform(0.5, 2) for _ in range(shape[-1])]

    return d.pick(
        lambda: d.layers.Rescaling(d.pick(0.25, per_channel()), d.pick(0.0, -1.0, per_channel())),
        lambda: d.layers.Normalization(mean=per_channel(), variance=per_channel(), invert=d.flag(0.3)),
        lambda: d.layers.Normalization(d.pick(None, d.axis(shape))),
    )()


@recipe()
def idle_at_inference(d, shape):
    names = ["Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout", "ActivityRegularization"]
    if len(shape) > 1:
        names.append(f"SpatialDropout{len(shape) - 1}D")
    if len(shape) == 3 and d.flag():
        names = ["RandomRotation", "RandomZoom", "RandomContrast", "RandomBrightness"]
    return getattr(d.layers, d.choice(names))(0.3)


@recipe(2, 3, 4)
def time_distributed(d, shape):
    return d.layers.TimeDistributed(random_layer(d, shape[1:]))


def cell_options(d, kind):
    options = {"use_bias": d.flag(0.8), "activation": d.pick("tanh", "tanh", "relu", d.activation())}
    if kind != "SimpleRNN":
        options["recurrent_activation"] = d.pick("sigmoid", "hard_sigmoid")
    if kind == "GRU":
        options["reset_after"] = d.flag()
    return options


def recurrent_layer(d, units, **options):
    def cell(kind):
        return getattr(d.layers, kind + "Cell")(units, **cell_options(d, kind))

    kinds = "SimpleRNN", "GRU", "LSTM"
    options = {"go_backwards": d.flag(0.3), "unroll": d.flag(0.2), "zero_output_for_mask": d.flag(0.2), **options}
    if d.flag(0.25):
        return d.layers.RNN(
            [cell(kind) for kind in d.sample(kinds, 2)] if d.flag() else cell(d.choice(kinds)), **options
        )
    kind = d.choice(kinds)
    return getattr(d.layers, kind)(units, **cell_options(d, kind), **options)


def bidirectional(d, merges, **options):
    units = d.randint(1, 4)
    forward = recurrent_layer(d, units, **options)
    backward = recurrent_layer(d, units, go_backwards=not forward.go_backwards, **options) if d.flag(0.3) else None
    return d.layers.Bidirectional(forward, d.pick("concat", "sum", "ave", "mul", *merges), backward_layer=backward)


@recipe(2, weight=6)
def recurrent(d, shape):
    if d.flag(0.3):
        return bidirectional(d, [], return_sequences=d.flag(0.7))
    return recurrent_layer(d, d.pick(shape[-1], d.randint(1, 4)), return_sequences=d.flag(0.7))


@recipe(3, 4)
def convolutional_lstm(d, shape):
    layout, space, _ = d.layout(shape[1:])
    options = {**window(d, space), **cell_options(d, "LSTM"), **layout}
    return d.spatial("ConvLSTM#", space)(d.randint(1, 3), return_sequences=d.flag(), go_backwards=d.flag(), **options)


def constant(d, *shape):
    return np.float32([d.uniform(0.5, 2) for _ in range(math.prod(shape))]).reshape(shape)
