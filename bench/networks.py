"""Standard image classifiers with seeded weights, described once for every file format."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Activation = Literal["relu", "relu6"] | None
CLASSES = 1000
EPSILON = 1e-5


@dataclass(frozen=True)
class Norm:
    scale: Floats
    offset: Floats
    mean: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Layer:
    """Windows are padded as TensorFlow's SAME, which every format expresses without a separate operator."""

    kind: Literal["input", "conv", "max_pool", "add", "mean", "dense"]
    inputs: tuple["Layer", ...]
    channels: int
    activation: Activation = None
    window: int = 1
    stride: int = 1
    groups: int = 1
    weights: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # [out, in / groups, ...]
    norm: Norm | None = None

    def folded(self) -> tuple[Floats, Floats]:
        """The weights and bias of a convolution that does the work of its batch normalisation too."""
        assert self.norm
        factor = self.norm.scale / np.sqrt(self.norm.variance + np.float32(EPSILON))
        return self.weights * factor[:, None, None, None], self.norm.offset - self.norm.mean * factor


class Network:
    """Layers in running order, from a square image to the last layer. Activations stay near 1 at any depth."""

    def __init__(self, size: int = 224, channels: int = 3, keeps_norm: bool = False) -> None:
        self.size = size
        self.keeps_norm = keeps_norm  # whether the ONNX file leaves batch normalisation for the engine to fold
        self.image = Layer("input", (), channels)
        self.layers: list[Layer] = []
        self._random = np.random.default_rng(0)

    def conv(
        self, x: Layer, channels: int, window: int, stride: int = 1, activation: Activation = None, groups: int = 1
    ) -> Layer:
        weights = self._weights((channels, x.channels // groups, window, window), gain=2 if activation else 0.5)
        scale, variance = self._random.uniform(0.8, 1.2, (2, channels)).astype(np.float32)
        offset, mean = self._random.uniform(-0.1, 0.1, (2, channels)).astype(np.float32)
        norm = Norm(scale, offset, mean, variance)
        return self._append(Layer("conv", (x,), channels, activation, window, stride, groups, weights, norm))

    def max_pool(self, x: Layer, window: int, stride: int) -> Layer:
        return self._append(Layer("max_pool", (x,), x.channels, window=window, stride=stride))

    def add(self, a: Layer, b: Layer, activation: Activation = None) -> Layer:
        return self._append(Layer("add", (a, b), a.channels, activation))

    def classify(self, x: Layer) -> None:
        mean = self._append(Layer("mean", (x,), x.channels))
        self._append(Layer("dense", (mean,), CLASSES, weights=self._weights((CLASSES, x.channels), gain=1)))

    def _weights(self, shape: tuple[int, ...], gain: float) -> Floats:
        return self._random.standard_normal(shape, np.float32) * np.float32(np.sqrt(gain / np.prod(shape[1:])))

    def _append(self, layer: Layer) -> Layer:
        self.layers.append(layer)
        return layer


def _resnet(net: Network, depths: tuple[int, ...], bottleneck: bool) -> Network:
    x = net.max_pool(net.conv(net.image, 64, 7, 2, "relu"), 3, 2)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            if bottleneck:
                y = net.conv(net.conv(net.conv(x, width, 1, 1, "relu"), width, 3, stride, "relu"), 4 * width, 1)
            else:
                y = net.conv(net.conv(x, width, 3, stride, "relu"), width, 3)
            shortcut = x if x.channels == y.channels else net.conv(x, y.channels, 1, stride)
            x = net.add(y, shortcut, "relu")
    net.classify(x)
    return net


def resnet18() -> Network:
    return _resnet(Network(), (2, 2, 2, 2), bottleneck=False)


def resnet50() -> Network:
    return _resnet(Network(keeps_norm=True), (3, 4, 6, 3), bottleneck=True)


def mobilenet_v2() -> Network:
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    net = Network()
    x = net.conv(net.image, 32, 3, 2, "relu6")
    for expansion, channels, depth, stride in stages:
        for block in range(depth):
            y = net.conv(x, expansion * x.channels, 1, 1, "relu6") if expansion > 1 else x
            y = net.conv(y, y.channels, 3, stride if block == 0 else 1, "relu6", groups=y.channels)
            y = net.conv(y, channels, 1)
            x = net.add(y, x) if block > 0 else y
    net.classify(net.conv(x, 1280, 1, 1, "relu6"))
    return net


def trivial() -> Network:
    """One addition of one number: timing it measures the cost of calling an engine."""
    net = Network(size=1, channels=1)
    net.add(net.image, net.image)
    return net
