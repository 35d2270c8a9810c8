"""Writes a transformer encoder in ncnn's format, since pnnx cannot convert a model that looks up tokens."""

import json

import numpy as np

from bench.case import Array
from bench.layers import EPSILON, MASKED_SCORE, Layer, Network

MAGIC = 7767517
FLOAT32_TAG = np.zeros(1, np.float32)  # stands before weights that could also be stored in fewer bits
BIAS_BY_COLUMN = 4


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[tuple[str, list[int], dict[int, float]]] = []  # kind, the nodes read, numbered parameters
        self.weights: list[Array] = []

    def node(self, kind: str, inputs: list[int], parameters: dict[int, float], *weights: Array) -> int:
        self.nodes.append((kind, inputs, parameters))
        self.weights += weights
        return len(self.nodes) - 1

    def dense(self, layer: Layer, made: dict[Layer, int]) -> int:
        (x,), width = layer.inputs, layer.channels
        if x.kind == "attention":  # ncnn's layer includes the four projections
            *projections, mask = x.inputs
            weights = [part for p in (*projections, layer) for part in (FLOAT32_TAG, p.weights, p.bias)]
            inputs = [made[projections[0].inputs[0]], made[mask]]
            sizes: dict[int, float] = {0: width, 1: x.groups, 2: width * width, 3: width, 4: width, 5: 1}
            return self.node("MultiHeadAttention", inputs, sizes, *weights)
        sizes = {3: 1, 5: 1, 6: 1, 8: width, 9: x.channels, 10: BIAS_BY_COLUMN}
        y = self.node("Gemm", [made[x]], sizes, FLOAT32_TAG, layer.weights, FLOAT32_TAG, layer.bias)
        return self.node({"gelu": "GELU"}[layer.activation], [y], {}) if layer.activation else y

    def compute(self, layer: Layer, made: dict[Layer, int]) -> int:
        inputs, width = [made[x] for x in layer.inputs if x in made], layer.channels
        match layer.kind:
            case "tokens" | "mask":
                return self.node("Input", [], {})
            case "embedding":
                sizes: dict[int, float] = {0: width, 1: len(layer.weights), 3: layer.weights.size}
                words = self.node("Embed", inputs, sizes, FLOAT32_TAG, layer.weights)
                places = self.node("MemoryData", [], {0: width, 1: len(layer.bias)}, layer.bias)
                return self.node("BinaryOp", [words, places], {})
            case "layer_norm":
                return self.node("LayerNorm", inputs, {0: width, 1: EPSILON}, layer.weights, layer.bias)
            case "add":
                return self.node("BinaryOp", inputs, {})
            case "dense":
                return self.dense(layer, made)
        raise ValueError(f"cannot write a layer of kind {layer.kind}")

    def param(self) -> str:
        """A blob may have only one reader, so a Split follows each node that has more."""
        ports = (f"in{index}" for index in range(len(self.nodes)))
        unread: list[list[str]] = []
        lines, blobs = [], 0
        for index, (kind, inputs, parameters) in enumerate(self.nodes):
            blob = next(ports) if kind == "Input" else "out0" if index == len(self.nodes) - 1 else f"b{index}"
            settings = [f"{key}={x:e}" if isinstance(x, float) else f"{key}={x}" for key, x in parameters.items()]
            reads = [unread[source].pop() for source in inputs]
            lines.append(" ".join([f"{kind} n{index} {len(inputs)} 1", *reads, blob, *settings]))
            readers = sum(sources.count(index) for _, sources, _ in self.nodes)
            copies = [f"{blob}_{copy}" for copy in range(readers)] if readers > 1 else []
            if copies:
                lines.append(" ".join([f"Split s{index} 1 {readers}", blob, *copies]))
            unread.append(copies or [blob])
            blobs += 1 + len(copies)
        return "\n".join([str(MAGIC), f"{len(lines)} {blobs}", *lines, ""])


def to_ncnn(net: Network) -> dict[str, bytes]:
    """The files' contents by suffix. The attention mask is a second input: see `ncnn_inputs`."""
    writer = _Writer()
    absorbed = {x for layer in net.layers if layer.kind == "attention" for x in (layer, *layer.inputs[:3])}
    made: dict[Layer, int] = {}
    for layer in (net.input, *net.layers):
        if layer not in absorbed:
            made[layer] = writer.compute(layer, made)
    weights = b"".join(x.tobytes() for x in writer.weights)
    return {".param": writer.param().encode(), ".bin": weights, ".axes": json.dumps([0, 0, 0]).encode()}


def ncnn_inputs(tokens: Array) -> list[Array]:
    scores = np.where(tokens == 0, MASKED_SCORE, 0).astype(np.float32)
    return [tokens, np.repeat(scores[:, None], tokens.shape[1], axis=1)]
