"""Whole ONNX graphs from a seed: layers, blocks and views, with branches that part and meet.

Every operator is continuous, and a value that grows or fades is scaled back to about 1. So rounding stays small, and
one tolerance suits every graph.
"""

import math
import random
from typing import NamedTuple

import numpy as np
from onnx_models import ints, model, node, onnxruntime_results

MOST_ELEMENTS = 60_000
EPSILON = 0.01  # large, since a normalisation magnifies the rounding in a nearly constant input


class Value(NamedTuple):
    name: str
    data: np.ndarray  # for the graph's first inputs

    @property
    def shape(self):
        return self.data.shape

    @property
    def rank(self):
        return self.data.ndim


class Graph:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights, self.values = [], {}, {}, []

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        return self.random.randint(low, high)

    def noise(self, *shape, scale=1.0):
        return np.asarray(self.numbers.standard_normal(shape) * scale, np.float32)

    def input(self, *shape):
        value = Value(f"x{len(self.inputs)}", self.noise(*shape))
        self.inputs[value.name] = value.data
        return value

    def name_of(self, operand):
        if isinstance(operand, Value):
            return operand.name
        if operand is None:
            return ""
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        return name

    def add(self, op, *operands, results=1, **attributes):
        """Operands are values, constants, or None if left out. ONNX Runtime works out the results."""
        names, outputs = list(map(self.name_of, operands)), [f"v{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(node(op, names, outputs, **attributes))
        feeds = {x.name: x.data for x in operands if isinstance(x, Value)}
        weights = {name: self.weights[name] for name in names if name in self.weights}
        arrays = onnxruntime_results(model(self.nodes[-1:], feeds, outputs, weights), feeds)
        values = list(map(Value, outputs, arrays))
        return values[0] if results == 1 else values

    def earlier(self, suits, otherwise):
        return self.pick(otherwise, *(x for x in self.values if suits(x)))

    def axis(self, x):
        return self.random.randrange(x.rank)


STEPS = []


def step(least_rank=1, most_rank=5, weight=1):
    """Lists a function from a graph and one of its values, of such a rank, to a new value."""

    def register(function):
        STEPS.extend([(range(least_rank, most_rank + 1), function)] * weight)
        return function

    return register


def filters(g, outputs, inputs, *kernel):
    return g.noise(outputs, inputs, *kernel, scale=1 / math.sqrt(inputs * math.prod(kernel)))


def same_size_convolution(g, x, outputs, size, groups=1):
    kernel = [size] * (x.rank - 2)
    weights = filters(g, outputs, x.shape[1] // groups, *kernel)
    return g.add("Conv", x, weights, g.noise(outputs, scale=0.3), group=groups, pads=[size // 2] * 2 * len(kernel))


def some_groups(g, x):
    return g.pick(1, 1, x.shape[1], math.gcd(x.shape[1], 2))


@step(3, weight=5)
def convolution(g, x):
    groups, sizes = some_groups(g, x), x.shape[2:]
    kernel, dilations = [g.pick(1, 2, 3, 3, 5) for _ in sizes], [g.pick(1, 1, 1, 2) for _ in sizes]
    reaches = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    before = [g.between(0, reach // 2) for reach in reaches]
    after = [max(g.between(0, r // 2), r - size - b) for r, size, b in zip(reaches, sizes, before, strict=True)]
    outputs = groups * g.pick(1, 1, 2) if groups > 2 else groups * g.pick(1, 3, 8, 16, 20)
    operands = filters(g, outputs, x.shape[1] // groups, *kernel), *g.pick([], [g.noise(outputs)])
    strides = [g.pick(1, 1, 2) for _ in sizes]
    return g.add("Conv", x, *operands, group=groups, dilations=dilations, strides=strides, pads=before + after)


@step(3, weight=2)
def transposed_convolution(g, x):
    groups, sizes = some_groups(g, x), x.shape[2:]
    kernel, strides = [g.between(1, 4) for _ in sizes], [g.pick(1, 2, 2, 3) for _ in sizes]
    outputs = g.pick(1, 2) if groups > 2 else g.pick(1, 4, 9)
    weights = g.noise(x.shape[1], outputs, *kernel, scale=math.sqrt(groups / x.shape[1]))
    attributes = {
        "dilations": [g.pick(1, 1, 2) for _ in sizes],
        "pads": [g.between(0, (k - 1) // 2) for k in kernel * 2],
        "output_padding": [g.between(0, stride - 1) for stride in strides],
    }
    return g.add("ConvTranspose", x, weights, g.noise(groups * outputs), group=groups, strides=strides, **attributes)


@step(4, 4, weight=3)
def residual_block(g, x):
    """Often wide enough for Winograd's method."""
    width = g.pick(8, 24, 40)
    x = same_size_convolution(g, x, width, 1)
    inner = activation(g, same_size_convolution(g, x, width, 3))
    return g.add("Relu", g.add("Add", same_size_convolution(g, inner, width, 3), x))


@step(3, 4, weight=2)
def inverted_residual_block(g, x):
    width = g.pick(6, 16, 36)
    wide = g.add("Clip", same_size_convolution(g, x, width, 1), 0.0, 6.0)
    wide = activation(g, same_size_convolution(g, wide, width, g.pick(3, 5), groups=width))
    if g.pick(False, True):
        gate = same_size_convolution(g, g.add("GlobalAveragePool", wide), width, 1)
        wide = g.add("Mul", wide, g.add("Sigmoid", gate))
    return g.add("Add", x, same_size_convolution(g, wide, x.shape[1], 1))


@step(3, weight=3)
def pool(g, x):
    kernel = [min(size, g.pick(2, 3)) for size in x.shape[2:]]
    window = {"kernel_shape": kernel, "strides": [g.pick(1, 2) for _ in kernel]}
    window["pads"] = [g.between(0, k // 2) for k in kernel * 2]
    if g.pick(False, True):
        return g.add("MaxPool", x, **window)
    return g.add("AveragePool", x, count_include_pad=g.pick(0, 1), **window)


@step(3, weight=2)
def channel_normalization(g, x):
    scale, bias, mean, spread = (g.noise(x.shape[1]) for _ in range(4))
    if g.pick(False, False, True):
        return g.add("InstanceNormalization", x, scale, bias, epsilon=EPSILON)
    return g.add("BatchNormalization", x, scale, bias, mean, 0.5 + np.abs(spread))


@step(2)
def layer_normalization(g, x):
    scale, bias = g.noise(x.shape[-1]), g.noise(x.shape[-1])
    if g.pick(False, True):
        return g.add("LayerNormalization", x, scale, bias, epsilon=EPSILON)
    axes = [g.pick(-1, -1, g.axis(x))]
    centred = g.add("Sub", x, g.add("ReduceMean", x, axes=axes))
    variance = g.add("ReduceMean", g.add("Pow", centred, 2.0), axes=g.pick(axes, axes, [-1]))
    return g.add(
        "Add", g.add("Mul", g.add("Div", centred, g.add("Sqrt", g.add("Add", variance, EPSILON))), scale), bias
    )


@step(weight=4)
def activation(g, x):
    op = g.pick("Relu", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "Elu", "Softplus", "Abs")
    return g.add(op, x)


@step(weight=2)
def activation_formula(g, x):
    """Those that Tenon fuses, and some that only look like them."""
    kind = g.pick("swish", "gelu", "hard swish", "prelu", "maximum")
    if kind == "swish":
        return g.add("Mul", x, g.add("Sigmoid", g.pick(x, x, partner(g, x))))
    if kind == "gelu":
        gate = g.add("Add", g.add("Erf", g.add("Div", x, g.pick(math.sqrt(2), 1.5))), 1.0)
        return g.add("Mul", g.add("Mul", x, gate), 0.5)
    if kind == "hard swish":
        return g.add("Div", g.add("Mul", x, g.add("Clip", g.add("Add", x, g.pick(3.0, 2.0)), 0.0, 6.0)), 6.0)
    if kind == "prelu":
        return g.add("PRelu", x, broadcast_constant(g, x))
    other = partner(g, x)
    return g.add("Where", g.add("Greater", x, other), x, other)


def broadcast_constant(g, x):
    axis = g.axis(x)
    return g.noise(*g.pick((), x.shape[axis:], (x.shape[axis], *[1] * (x.rank - 1 - axis))))


def partner(g, x):
    """An earlier value that broadcasts to x."""
    return g.earlier(lambda y: y.rank == x.rank and all(a in (1, b) for a, b in zip(y.shape, x.shape, strict=True)), x)


@step(weight=5)
def arithmetic(g, x):
    operands = [x, g.pick(partner, partner, broadcast_constant)(g, x)]
    g.random.shuffle(operands)
    return g.add(g.pick("Add", "Add", "Sub", "Mul", "Max", "Min"), *operands)


@step()
def second_input(g, x):
    return g.add("Add", x, g.input(*(g.pick(1, size, size) for size in x.shape)))


@step(weight=3)
def concatenation(g, x):
    axis = g.axis(x)

    def fits(y):
        return y.rank == x.rank and y.shape[:axis] + y.shape[axis + 1 :] == x.shape[:axis] + x.shape[axis + 1 :]

    parts = [x, *(g.earlier(fits, x) for _ in range(g.pick(1, 2)))]
    g.random.shuffle(parts)
    return g.add("Concat", *parts, axis=axis)


@step()
def joined_constant(g, x):
    axis = g.axis(x)
    parts = [x, g.noise(*x.shape[:axis], g.between(1, 3), *x.shape[axis + 1 :], scale=g.pick(0, 1, 4))]
    g.random.shuffle(parts)
    return g.add("Concat", *parts, axis=axis)


@step()
def split_and_join(g, x):
    axis = g.axis(x)
    if x.shape[axis] == 1:
        return x
    size = g.between(1, x.shape[axis] - 1)
    first, second = g.add("Split", x, ints(size, x.shape[axis] - size), axis=axis, results=2)
    g.values.append(first)
    return g.add("Concat", activation(g, second), first, axis=axis)


@step(weight=2)
def selection(g, x):
    axis = g.axis(x)
    size = x.shape[axis]
    if g.pick(False, False, True):
        return g.add("Gather", x, g.numbers.integers(-size, size, g.between(1, size + 1)), axis=axis)
    start, stride = g.between(0, size // 3), g.pick(1, 1, 2, -1, -2)
    bounds = (start, size) if stride > 0 else (size - 1 - start, -size - 1)
    return g.add("Slice", x, *map(ints, bounds), ints(axis), ints(stride))


@step(2, weight=2)
def transposition(g, x):
    return g.add("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


@step(weight=2)
def reshaping(g, x):
    axis, shape = g.axis(x), list(x.shape)
    if axis and (x.rank == 5 or g.pick(False, True)):
        shape[axis - 1 : axis + 1] = [-1]
    elif x.rank < 5:
        shape[axis : axis + 1] = [math.gcd(shape[axis], g.pick(2, 3, 4)), -1]
    return g.add("Reshape", x, ints(*shape))


@step()
def padding(g, x):
    pads = [g.between(0, min(2, size - 1)) for size in x.shape * 2]
    return g.add("Pad", x, ints(*pads), mode=g.pick("constant", "constant", "reflect", "edge"))


@step()
def repetition(g, x):
    if 1 in x.shape:
        return g.add("Expand", x, ints(*(size if size > 1 else g.pick(1, 2) for size in x.shape)))
    axis = g.axis(x)
    return g.add("Tile", x, ints(*(2 if i == axis else 1 for i in range(x.rank))))


@step(4, 4)
def resizing(g, x):
    if x.shape[1] % 4 == 0 and g.pick(False, True):
        return g.add("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
    scales = np.array([1, 1, *(g.pick(2, 0.5 if size % 2 == 0 else 1) for size in x.shape[2:])], np.float32)
    coordinates = g.pick("half_pixel", "asymmetric")
    return g.add(
        "Resize", x, None, scales, mode=g.pick("nearest", "linear"), coordinate_transformation_mode=coordinates
    )


@step(2)
def reduction(g, x):
    axes, keep = g.random.sample(range(x.rank), g.between(1, min(2, x.rank - 1))), g.pick(0, 1, 1)
    return g.add(g.pick("ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"), x, axes=axes, keepdims=keep)


@step()
def softmax(g, x):
    return g.add(g.pick("Softmax", "LogSoftmax"), x, axis=g.axis(x))


def projection(g, x, outputs):
    return g.add("MatMul", x, filters(g, outputs, x.shape[-1]).T.copy())


@step(2, weight=3)
def dense(g, x):
    outputs = g.pick(1, 5, 16, 33)
    if g.pick(False, True):
        return g.add("Add", projection(g, x, outputs), g.noise(outputs))
    x = g.add("Flatten", x)
    return g.add("Gemm", x, filters(g, outputs, x.shape[1]), g.noise(outputs), transB=1, alpha=g.pick(1.0, 0.5))


@step(3, 3, weight=3)
def attention(g, x):
    (batch, length, _), heads, width = x.shape, g.pick(1, 2, 3), g.pick(4, 8)
    if batch * length * length > MOST_ELEMENTS:
        return x

    def by_head(order):
        split = g.add("Reshape", projection(g, x, heads * width), ints(batch, length, heads, width))
        return g.add("Transpose", split, perm=order)

    scores = g.add("Div", g.add("MatMul", by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1])), 2.0 * width)
    if g.pick(False, True):
        scores = g.add("Add", scores, np.triu(np.full((length, length), -1e4, np.float32), 1))
    mixed = g.add("MatMul", g.add("Softmax", scores), by_head([0, 2, 1, 3]))
    return g.add("Reshape", g.add("Transpose", mixed, perm=[0, 2, 1, 3]), ints(batch, length, -1))


@step(3, 3)
def recurrence(g, x):
    (op, gates), size, ways = g.pick(("LSTM", 4), ("GRU", 3)), g.pick(3, 16), g.pick(1, 2)
    weights = [g.noise(ways, gates * size, depth, scale=0.7 / math.sqrt(depth)) for depth in (x.shape[2], size)]
    direction = "bidirectional" if ways == 2 else g.pick("forward", "reverse")
    return g.add(op, x, *weights, g.noise(ways, 2 * gates * size, scale=0.3), hidden_size=size, direction=direction)


def tamed(g, x):
    while x.data.size > MOST_ELEMENTS:
        axis = int(np.argmax(x.shape))
        x = g.add("Slice", x, ints(0), ints(x.shape[axis] // 2), ints(axis))
    size = float(np.sqrt(np.mean(np.square(x.data))))
    if size > 3:
        return g.add("Mul", x, 1 / size)
    # Scaling up would magnify the rounding.
    return g.add("Add", x, g.noise(*x.shape[-1:])) if size < 0.1 else x


def first_shape(g):
    batch, channels = g.pick(1, 1, 1, 2), g.pick(1, 3, 4, 8, 17)
    image = (batch, channels, g.between(5, 24), g.between(5, 24))
    sequence, volume = (batch, g.between(2, 20), g.between(4, 40)), (batch, channels, 4, g.between(3, 7), 6)
    return g.pick(image, image, image, image, sequence, sequence, volume, (batch, g.between(1, 70)))


def random_graph(seed):
    """A model, and inputs for it."""
    g = Graph(seed)
    g.values.append(g.input(*first_shape(g)))
    for _ in range(g.between(3, 14)):
        x = g.pick(*g.values) if g.random.random() < 0.2 else g.values[-1]
        grow = g.pick(*(function for ranks, function in STEPS if x.rank in ranks))
        g.values.append(tamed(g, grow(g, x)))
    if g.pick(False, False, True) or not g.nodes:
        g.values.append(joined_constant(g, g.values[-1]))
    read = {name for each in g.nodes for name in each.input}
    outputs = [x.name for x in g.values if x.name not in g.inputs and (x.name not in read or g.random.random() < 0.1)]
    return model(g.nodes, g.inputs, dict.fromkeys(outputs), g.weights), g.inputs
