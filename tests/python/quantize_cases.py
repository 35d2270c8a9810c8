"""Small float models to quantise. ONNX Runtime gives the float answers, and runs the quantised files too."""

import numpy as np
import onnx
from cli_models import node, noise, save_array, save_model
from command import call, describe, run, sqnr
from onnx import numpy_helper
from onnx_models import literal_session

IMAGE = [1, 4, 10, 10]


def reference(model, samples):
    session = literal_session(model)
    return np.stack([session.run(None, {"x": sample})[0] for sample in samples])


class Case:
    """A float model from x to y, with calibration samples and other samples to test on."""

    def __init__(self, work, nodes, constants, shape=IMAGE, shape_samples=lambda x: x):
        self.work, self.quantized = work, work / "int8.onnx"
        constants = {name: np.asarray(value) for name, value in constants.items()}
        self.model = save_model(work / "float.onnx", nodes, {"x": shape}, ["y"], constants)
        self.calibration = save_array(work / "calibration.npy", shape_samples(noise(60, *shape, seed=1)))
        self.samples = shape_samples(noise(20, *shape, seed=2))

    def command(self, *options):
        return ["quantize", self.model, "-o", self.quantized, "--calibration", self.calibration, *options]

    def quantize(self, *options):
        """Returns the warnings, and keeps the rest of what was said as `report`."""
        done = call(*self.command(*options))
        assert done.returncode == 0, done.stderr
        onnx.checker.check_model(self.quantized, full_check=True)
        self.graph = onnx.load(self.quantized).graph
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        self.producers = {step.output[0]: step for step in self.graph.node}
        warnings, self.report = done.stderr.split("Quantised ")
        return warnings

    def exact(self):
        return reference(self.model, self.samples)

    def rough(self):
        return run(self.quantized, [self.samples], self.work)[0]

    def sqnr(self):
        return sqnr(self.exact(), self.rough())

    def kinds(self):
        return [step.op_type for step in self.graph.node]

    def products(self):
        return [step for step in self.graph.node if step.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")]

    def stored(self, name):
        """The integers, scale and zero point behind a dequantised value; None for each that is not a constant."""
        step = self.producers.get(name)
        dequantized = step is not None and step.op_type == "DequantizeLinear"
        return [self.constants.get(part) for part in step.input] if dequantized else [None] * 3

    def width(self, product):
        if self.stored(product.input[1])[0] is None:
            return "float"
        zero = self.stored(product.input[0])[2]
        return "dynamic" if zero is None else f"int{8 * zero.itemsize}"

    def widths(self):
        return [self.width(step) for step in self.products()]

    def in_integers(self):
        """For each product, whether it has 8 bits."""
        return [width == "int8" for width in self.widths()]


def filters(*shape, seed=3):
    return noise(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))


def sandwich(work, middle, constants=None, channels=8, **options):
    """A convolution gives `a`, the middle nodes turn that into `b`, and a convolution of `b` gives the output."""
    nodes = [node("Conv", "x first bias", "a", pads=[1] * 4), *middle, node("Conv", "b last", "y")]
    weights = {"first": filters(8, 4, 3, 3), "bias": noise(8) / 2, "last": filters(6, channels, 1, 1, seed=4)}
    return Case(work, nodes, weights | (constants or {}), **options)


SIX = {"zero": np.float32(0), "six": np.float32(6)}
MIDDLES = {
    "relu": ([node("Relu", "a", "b")], {}),
    "relu6": ([node("Clip", "a zero six", "b")], SIX),
    "leaky relu": ([node("LeakyRelu", "a", "b", alpha=0.1)], {}),
    "hard swish": ([node("HardSwish", "a", "b")], {}),
    "silu": ([node("Sigmoid", "a", "s"), node("Mul", "a s", "b")], {}),
    "max pool": ([node("Relu", "a", "r"), node("MaxPool", "r", "b", kernel_shape=[2, 2], strides=[2, 2])], {}),
    "average pool": ([node("AveragePool", "a", "b", kernel_shape=[3, 3], pads=[1] * 4)], {}),
    "depthwise": ([node("Conv", "a w", "b", group=8, strides=[2, 2], pads=[1] * 4)], {"w": filters(8, 1, 3, 3)}),
    "grouped": ([node("Conv", "a w", "b", group=2, dilations=[2, 2])], {"w": filters(8, 4, 3, 3)}),
    "transposed": ([node("ConvTranspose", "a w", "b", strides=[2, 2], pads=[1] * 4)], {"w": filters(8, 8, 3, 3)}),
    "residual": (
        [node("Conv", "a w", "c"), node("Add", "a c", "s"), node("Relu", "s", "b")],
        {"w": filters(8, 8, 1, 1)},
    ),
    "gate": (
        [
            node("GlobalAveragePool", "a", "m"),
            node("Conv", "m w", "c"),
            node("Sigmoid", "c", "s"),
            node("Mul", "a s", "b"),
        ],
        {"w": filters(8, 8, 1, 1)},
    ),
    "concat": ([node("Relu", "a", "r"), node("Concat", "a r", "b", axis=2)], {}),
    "upsample": ([node("Resize", "a _ scales", "b")], {"scales": np.float32([1, 1, 2, 2]), "_": np.float32([])}),
    "channels become rows": (
        [node("Transpose", "a", "t", perm=[0, 2, 1, 3]), node("Conv", "t w", "b")],
        {"w": filters(8, 10, 1, 1)},
    ),
    "float in between": ([node("Softmax", "a", "b", axis=1)], {}),
}


def ports(case):
    return describe(case.quantized)


def to_integers(values, port):
    limits = np.iinfo(port["dtype"])
    return np.clip(np.round(values / port["scale"]) + port["zero_point"], limits.min, limits.max).astype(port["dtype"])
