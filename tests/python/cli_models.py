"""Tiny ONNX models for the tests of the command itself."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(5)
WEIGHTS = RANDOM.normal(size=(4, 3)).astype(np.float32)
BIAS = RANDOM.normal(size=3).astype(np.float32)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def save_array(path, array):
    np.save(path, array)
    return path


def node(kind, inputs, output, **attributes):
    return helper.make_node(kind, inputs.split(), [output], name=f"{output}_layer", **attributes)


def save_model(path, nodes, inputs, outputs, constants=None, **options):
    """`inputs` maps names to shapes; everything is float32."""
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("example.custom", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path, **options)
    return path


def classifier(path, **options):
    nodes = [node("Gemm", "x weights bias", "logits"), node("Softmax", "logits", "scores")]
    return save_model(path, nodes, {"x": [1, 4]}, ["scores"], {"weights": WEIGHTS, "bias": BIAS}, **options)


def classify(x):
    powers = np.exp(x @ WEIGHTS + BIAS)
    return powers / powers.sum(axis=-1, keepdims=True)


def difference(path, a, b):
    return save_model(path, [node("Sub", "a b", "y")], {"a": a, "b": b}, ["y"])


def negation(path, shape):
    return save_model(path, [node("Neg", "x", "y")], {"x": shape}, ["y"])


def half_supported(path):
    nodes = [
        node("Relu", "x", "rectified"),
        node("Frobnicate", "rectified", "odd", domain="example.custom"),
        node("Twiddle", "odd", "y", domain="example.custom"),
    ]
    return save_model(path, nodes, {"x": [1, 4]}, ["y", "rectified"])
