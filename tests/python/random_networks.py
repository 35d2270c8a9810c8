"""Seeded float networks with every family of tuned kernels, and the formats that they can be quantised to."""

import numpy as np
from command import call
from onnx_models import floats, ints, model, node, save

# The options of each format, and whether it needs samples.
FORMATS = {
    "int8": (["--activations", "int8"], True),
    "int16": (["--activations", "int16"], True),
    "int8 by int4": (["--activations", "int8", "--weights", "int4", "--min-sqnr", "0"], True),
    "dynamic": (["--activations", "dynamic"], False),
    "dynamic by int4": (["--activations", "dynamic", "--weights", "int4"], False),
    "int8 weights": (["--activations", "float"], False),
    "int4 weights": (["--activations", "float", "--weights", "int4"], False),
    "float16 weights": (["--weights", "float16"], False),
}


class Network:
    def __init__(self, seed):
        self.random, self.nodes, self.weights = np.random.default_rng(seed), [], {}

    def size(self, least, end):
        return int(self.random.integers(least, end))

    def pick(self, *choices):
        return choices[self.size(0, len(choices))]

    def layer(self, op, *inputs, **attributes):
        self.nodes.append(node(op, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array):
        self.weights[name := f"w{len(self.weights)}"] = array
        return name

    def weight(self, *dims, depth=None):
        return self.constant(np.float32(self.random.standard_normal(dims) / np.sqrt(depth or np.prod(dims[1:]))))

    def conv(self, x, filters, depth, size, **attributes):
        weights, bias = self.weight(filters, depth, size, size), self.weight(filters)
        return self.layer("Conv", x, weights, bias, pads=[size // 2] * 4, **attributes)

    def dense(self, x, depth, width):
        return self.layer("Add", self.layer("MatMul", x, self.weight(depth, width, depth=depth)), self.weight(width))

    def activate(self, x):
        kind = self.pick("Relu", "HardSwish", "Sigmoid", "Tanh", "LeakyRelu", "SiLU")
        return self.layer("Mul", x, self.layer("Sigmoid", x)) if kind == "SiLU" else self.layer(kind, x)


def image_network(seed):
    """Its sizes leave tiles partly filled. Also gives a function that makes samples."""
    n = Network(seed)
    shape = [1, n.size(1, 5), n.size(17, 30), n.size(17, 30)]
    narrow, wide, classes = n.pick(n.size(17, 40), 24, 32), n.pick(n.size(65, 100), 80), n.size(3, 30)
    stem = n.activate(n.conv("x", narrow, shape[1], 3))
    x = n.activate(n.conv(stem, wide, narrow, 1))
    x = n.activate(n.conv(x, wide, 1, n.pick(3, 5), group=wide))
    block = n.layer("Add", stem, n.conv(x, narrow, wide, 3))
    x = n.layer(n.pick("MaxPool", "AveragePool"), block, kernel_shape=[3, 3], strides=[2, 2])
    x = n.conv(x, narrow, 1, 3, group=narrow, strides=[2, 2])
    x = n.layer("Mul", x, n.layer("Sigmoid", n.layer("GlobalAveragePool", x)))
    x = n.layer("Flatten", n.layer("GlobalAveragePool", x))
    scores = n.layer("Softmax", n.layer("Gemm", x, n.weight(classes, narrow), n.weight(classes), transB=1))
    proto = model(n.nodes, {"x": floats(*shape)}, [block, scores], n.weights)
    return proto, lambda count, seed: floats(count, *shape, seed=seed)


def text_network(seed):
    """An embedding table, a recurrent layer and dense layers, of which the last may be tied to the table."""
    n = Network(seed)
    words, length, width = n.size(130, 200), n.pick(1, n.size(2, 14)), n.pick(n.size(33, 100), 64, 96)
    (cell, gates), cells, hidden = n.pick(("LSTM", 4), ("GRU", 3)), n.size(20, 50), n.pick(n.size(60, 130), 128)
    table = np.float32(n.random.standard_normal((words, width)))
    embedded = n.layer("Gather", n.constant(table), "x")
    matrices = [n.weight(1, gates * cells, depth, depth=depth) for depth in (width, cells)]
    x = n.layer(cell, embedded, *matrices, n.weight(1, 2 * gates * cells), hidden_size=cells)
    x = n.activate(n.dense(n.layer("Squeeze", x, n.constant(ints(1))), cells, hidden))
    x = n.layer("Add", embedded, n.dense(x, hidden, width))
    x = n.layer("LayerNormalization", x, n.weight(width), n.weight(width))
    logits = n.layer("MatMul", x, n.constant(table.T.copy()) if seed % 2 else n.weight(width, words))
    proto = model(n.nodes, {"x": np.zeros((length, 1), np.int64)}, [logits], n.weights)
    return proto, lambda count, seed: np.random.default_rng(seed).integers(0, words, (count, length, 1))


NETWORKS = {"image": image_network, "text": text_network}


def quantized_network(kind, seed, form, work, *more, calibrated=False):
    """Returns the float file, the quantised one, the options that made it, and two other samples."""
    proto, samples = NETWORKS[kind](seed)
    options, needs_samples = FORMATS[form]
    options = [*options, *more]
    if needs_samples or calibrated:
        np.save(work / "calibration.npy", samples(12 if kind == "image" else 200, 100))
        options += ["--calibration", work / "calibration.npy"]
    original, quantized = save(proto, work), work / "quantized.onnx"
    done = call("quantize", original, "-o", quantized, *options)
    assert done.returncode == 0, done.stderr
    return original, quantized, options, samples(2, seed)
