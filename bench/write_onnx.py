"""Writes a network as ONNX, channels first."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.networks import EPSILON, Floats, Layer, Network

OPSET = 13


class _Writer:
    def __init__(self, keeps_norm: bool) -> None:
        self.keeps_norm = keeps_norm
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: Floats) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)

    def node(self, operator: str, *inputs: str | Floats, **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self.nodes)}"
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def conv(self, layer: Layer, x: str) -> str:
        attributes = {"group": layer.groups, **_window(layer)}
        if not (self.keeps_norm and layer.norm):
            return self.node("Conv", x, *layer.folded(), **attributes)
        y, norm = self.node("Conv", x, layer.weights, **attributes), layer.norm
        return self.node("BatchNormalization", y, norm.scale, norm.offset, norm.mean, norm.variance, epsilon=EPSILON)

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
                return self.node("Gemm", *inputs, layer.weights, np.zeros(layer.channels, np.float32), transB=1)
        raise ValueError(f"cannot write a layer of kind {layer.kind}")

    def activate(self, layer: Layer, x: str) -> str:
        if layer.activation == "relu6":
            return self.node("Clip", x, np.array(0, np.float32), np.array(6, np.float32))
        return self.node("Relu", x) if layer.activation else x


def _window(layer: Layer) -> dict[str, list[int]]:
    """SAME padding, for an input whose side is a multiple of the stride."""
    total = max(layer.window - layer.stride, 0)
    pads = [total // 2] * 2 + [total - total // 2] * 2
    return {"kernel_shape": [layer.window] * 2, "strides": [layer.stride] * 2, "pads": pads}


def to_onnx(net: Network) -> bytes:
    writer = _Writer(net.keeps_norm)
    names = {net.image: "image"}
    for layer in net.layers:
        names[layer] = writer.activate(layer, writer.compute(layer, [names[x] for x in layer.inputs]))
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, net.image.channels, net.size, net.size])
    result = helper.make_tensor_value_info(names[net.layers[-1]], onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(writer.nodes, "network", [image], [result], writer.constants)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return bytes(onnx.shape_inference.infer_shapes(model, strict_mode=True).SerializeToString())
