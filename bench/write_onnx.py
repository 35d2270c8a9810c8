"""Writes a network as ONNX, channels first."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.case import Array
from bench.layers import EPSILON, MASKED_SCORE, Layer, Network

OPSET = 17
ONE_NODE_ACTIVATIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "hard_swish": "HardSwish"}


class _Writer:
    def __init__(self, net: Network) -> None:
        self.net = net
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: Array) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)

    def node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self.nodes)}"
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def conv(self, layer: Layer, x: str) -> str:
        attributes = {"group": layer.groups, **_window(layer)}
        if not (self.net.keeps_norm and layer.norm):
            return self.node("Conv", x, *layer.folded(), **attributes)
        y, norm = self.node("Conv", x, layer.weights, **attributes), layer.norm
        return self.node("BatchNormalization", y, norm.scale, norm.offset, norm.mean, norm.variance, epsilon=EPSILON)

    def dense(self, layer: Layer, x: str) -> str:
        if self.net.input.kind == "tokens":
            return self.node("Add", self.node("MatMul", x, layer.weights.T), layer.bias)
        return self.node("Gemm", x, layer.weights, layer.bias, transB=1)

    def attention(self, layer: Layer, query: str, key: str, value: str, mask: str) -> str:
        depth = layer.channels // layer.groups

        def heads(x: str, order: list[int]) -> str:
            return self.node("Transpose", self.node("Reshape", x, np.array([0, 0, layer.groups, depth])), perm=order)

        scores = self.node("MatMul", heads(query, [0, 2, 1, 3]), heads(key, [0, 2, 3, 1]))
        scores = self.node("Add", self.node("Div", scores, _scalar(np.sqrt(depth))), mask)
        mixed = self.node("MatMul", self.node("Softmax", scores, axis=3), heads(value, [0, 2, 1, 3]))
        return self.node("Reshape", self.node("Transpose", mixed, perm=[0, 2, 1, 3]), np.array([0, 0, layer.channels]))

    def mask(self, tokens: str) -> str:
        padding = self.node("Cast", self.node("Equal", tokens, np.array(0, np.int32)), to=onnx.TensorProto.FLOAT)
        return self.node("Mul", self.node("Unsqueeze", padding, np.array([1, 2])), _scalar(MASKED_SCORE))

    def compute(self, layer: Layer, inputs: list[str]) -> str:
        match layer.kind:
            case "conv":
                return self.conv(layer, *inputs)
            case "max_pool":
                return self.node("MaxPool", *inputs, **_window(layer))
            case "add":
                return self.node("Add", *inputs)
            case "mean":
                return self.node("Flatten", self.node("GlobalAveragePool", *inputs))
            case "dense":
                return self.dense(layer, *inputs)
            case "squeeze":
                return self.node("GlobalAveragePool", *inputs)
            case "multiply":
                return self.node("Mul", *inputs)
            case "concat":
                return self.node("Concat", *inputs, axis=1)
            case "embedding":
                return self.node("Add", self.node("Gather", layer.weights, *inputs), layer.bias)
            case "mask":
                return self.mask(*inputs)
            case "layer_norm":
                return self.node("LayerNormalization", *inputs, layer.weights, layer.bias, epsilon=EPSILON)
            case "attention":
                return self.attention(layer, *inputs)
        raise ValueError(f"cannot write a layer of kind {layer.kind}")

    def activate(self, layer: Layer, x: str) -> str:
        match layer.activation:
            case None:
                return x
            case "relu6":
                return self.node("Clip", x, _scalar(0), _scalar(6))
            case "hard_sigmoid":
                return self.node("HardSigmoid", x, alpha=1 / 6)
            case "silu":
                return self.node("Mul", x, self.node("Sigmoid", x))
            case "gelu":
                factor = self.node("Add", self.node("Erf", self.node("Div", x, _scalar(np.sqrt(2)))), _scalar(1))
                return self.node("Mul", self.node("Mul", x, factor), _scalar(0.5))
        return self.node(ONE_NODE_ACTIVATIONS[layer.activation], x)


def _scalar(value: float) -> Array:
    return np.array(value, np.float32)


def _window(layer: Layer) -> dict[str, list[int]]:
    """SAME padding, for an input whose side is a multiple of the stride."""
    total = max(layer.window - layer.stride, 0) if layer.padded else 0
    pads = [total // 2] * 2 + [total - total // 2] * 2
    return {"kernel_shape": [layer.window] * 2, "strides": [layer.stride] * 2, "pads": pads}


def to_onnx(net: Network) -> bytes:
    writer = _Writer(net)
    names = {net.input: str(net.input.kind)}
    for layer in net.layers:
        names[layer] = writer.activate(layer, writer.compute(layer, [names[x] for x in layer.inputs]))
    (sample,) = net.samples(1, seed=0)
    port = helper.make_tensor_value_info(names[net.input], helper.np_dtype_to_tensor_dtype(sample.dtype), sample.shape)
    result = helper.make_tensor_value_info(names[net.layers[-1]], onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(writer.nodes, "network", [port], [result], writer.constants)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return bytes(onnx.shape_inference.infer_shapes(model, strict_mode=True).SerializeToString())
