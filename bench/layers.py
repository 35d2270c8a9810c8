"""Describes a network with seeded weights, once for every file format."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Activation = Literal["relu", "relu6", "sigmoid", "hard_sigmoid", "silu", "hard_swish", "gelu"] | None
Kind = Literal[
    "image",
    "tokens",
    "conv",
    "max_pool",
    "squeeze",
    "mean",
    "dense",
    "add",
    "multiply",
    "concat",
    "embedding",
    "mask",
    "layer_norm",
    "attention",
]
CLASSES = 1000
EPSILON = 1e-5
MASKED_SCORE = -10000
# Of a convolution's weights. With less, the image fades on its way, and a wrong first layer would go unnoticed.
GAINS: dict[Activation, float] = {None: 0.5, "silu": 2.5, "hard_swish": 2.5}


@dataclass(frozen=True)
class Norm:
    scale: Floats
    offset: Floats
    mean: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Layer:
    """Padded windows follow TensorFlow's SAME, which every format expresses without a separate operator."""

    kind: Kind
    inputs: tuple["Layer", ...]
    channels: int
    activation: Activation = None
    window: int = 1
    stride: int = 1
    groups: int = 1  # or attention heads
    weights: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # [out, in / groups, ...]
    norm: Norm | None = None
    bias: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # of a layer without `norm`
    padded: bool = True

    def folded(self) -> tuple[Floats, Floats]:
        """The weights and bias of a convolution that does the work of its batch normalisation too."""
        assert self.norm
        factor = self.norm.scale / np.sqrt(self.norm.variance + np.float32(EPSILON))
        return self.weights * factor[:, None, None, None], self.norm.offset - self.norm.mean * factor


def channels_last(sample: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(sample.transpose(0, 2, 3, 1)) if sample.ndim == 4 else sample


class Network:
    """Layers in running order, from a square image or a row of tokens. Activations stay near 1 at any depth."""

    def __init__(self, size: int = 224, channels: int = 3, keeps_norm: bool = False, vocabulary: int = 0) -> None:
        self.size = size
        self.keeps_norm = keeps_norm  # whether the ONNX file leaves batch normalisation for the engine to fold
        self.vocabulary = vocabulary
        self.input = Layer("tokens" if vocabulary else "image", (), channels)
        self.layers: list[Layer] = []
        self._random = np.random.default_rng(0)

    def samples(self, count: int, seed: int) -> NDArray[Any]:
        """A stack of inputs. Images are channels first."""
        random = np.random.default_rng(seed)
        if self.vocabulary:
            return random.integers(1, self.vocabulary, (count, 1, self.size), np.int32)
        return random.standard_normal((count, 1, self.input.channels, self.size, self.size), np.float32)

    def conv(
        self,
        x: Layer,
        channels: int,
        window: int,
        stride: int = 1,
        activation: Activation = None,
        groups: int = 1,
        padded: bool = True,
    ) -> Layer:
        gain = GAINS.get(activation, 2) * (4 if x.kind == "multiply" else 1)  # a gate about halves its input
        weights = self._weights((channels, x.channels // groups, window, window), gain)
        scale, variance = self._random.uniform(0.8, 1.2, (2, channels)).astype(np.float32)
        offset, mean = self._random.uniform(-0.1, 0.1, (2, channels)).astype(np.float32)
        norm = Norm(scale, offset, mean, variance)
        return self._append(
            Layer("conv", (x,), channels, activation, window, stride, groups, weights, norm, padded=padded)
        )

    def max_pool(self, x: Layer, window: int, stride: int, padded: bool = True) -> Layer:
        return self._append(Layer("max_pool", (x,), x.channels, window=window, stride=stride, padded=padded))

    def add(self, a: Layer, b: Layer, activation: Activation = None) -> Layer:
        return self._append(Layer("add", (a, b), a.channels, activation))

    def concat(self, a: Layer, b: Layer) -> Layer:
        return self._append(Layer("concat", (a, b), a.channels + b.channels))

    def mean(self, x: Layer) -> Layer:
        return self._append(Layer("mean", (x,), x.channels))

    def dense(self, x: Layer, channels: int, activation: Activation = None) -> Layer:
        weights, bias = self._weights((channels, x.channels), gain=2 if activation else 1), self._near(0, channels)
        return self._append(Layer("dense", (x,), channels, activation, weights=weights, bias=bias))

    def classify(self, x: Layer) -> None:
        self.dense(self.mean(x), CLASSES)

    def squeeze_excite(self, x: Layer, width: int, activation: Activation, gate: Activation) -> Layer:
        squeezed = self._append(Layer("squeeze", (x,), x.channels))
        factors = self.conv(self.conv(squeezed, width, 1, 1, activation), x.channels, 1, 1, gate)
        return self._append(Layer("multiply", (x, factors), x.channels))

    def embedding(self, channels: int) -> Layer:
        """Its bias is the embedding of the positions."""
        words, places = (self._weights((rows, channels), gain=channels) for rows in (self.vocabulary, self.size))
        return self._append(Layer("embedding", (self.input,), channels, weights=words, bias=places))

    def mask(self) -> Layer:
        """What attention adds to its scores, to ignore the padding token 0."""
        return self._append(Layer("mask", (self.input,), 1))

    def layer_norm(self, x: Layer) -> Layer:
        scale, offset = self._near(1, x.channels), self._near(0, x.channels)
        return self._append(Layer("layer_norm", (x,), x.channels, weights=scale, bias=offset))

    def attention(self, x: Layer, mask: Layer, heads: int) -> Layer:
        query, key, value = (self.dense(x, x.channels) for _ in range(3))
        mixed = self._append(Layer("attention", (query, key, value, mask), x.channels, groups=heads))
        return self.dense(mixed, x.channels)

    def _near(self, middle: float, count: int) -> Floats:
        return self._random.uniform(middle - 0.1, middle + 0.1, count).astype(np.float32)

    def _weights(self, shape: tuple[int, ...], gain: float) -> Floats:
        return self._random.standard_normal(shape, np.float32) * np.float32(np.sqrt(gain / np.prod(shape[1:])))

    def _append(self, layer: Layer) -> Layer:
        self.layers.append(layer)
        return layer
