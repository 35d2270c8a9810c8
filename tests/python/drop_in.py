"""Tenon's stand-ins for ONNX Runtime and LiteRT, and what their tests share."""

import importlib

import numpy as np
import onnx
import pytest
from command import assert_matches
from module import tenon
from onnx import helper, numpy_helper

ort, litert = (importlib.import_module(f"{tenon.__name__}.{name}") for name in ("onnxruntime", "litert"))
any_size = importlib.import_module("tenon._any_size")
errors = ort.capi.onnxruntime_pybind11_state


def port(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def declared(nodes, inputs, outputs, weights=None, ir_version=8, **fields):
    """The bytes of an ONNX model. Each port is given whole, or by its name to leave it to inference."""
    outputs = [onnx.ValueInfoProto(name=each) if isinstance(each, str) else each for each in outputs]
    tensors = [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors, doc_string="about the graph")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version, **fields).SerializeToString()


def assert_same(got, want):
    """Of arrays, and of any nest of lists, tuples and dicts, whose order counts."""
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()))
    elif isinstance(want, list | tuple):
        for ours, theirs in zip(got, want, strict=True):
            assert_same(ours, theirs)
    elif isinstance(want, np.ndarray):
        assert_matches([got], [want])
    else:
        assert got == (pytest.approx(want, rel=1e-5) if isinstance(want, float) else want)


def outcome(function, *arguments):
    """What it returns, or else the name of its exception."""
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__


@pytest.fixture
def compiled(monkeypatch):
    """Lists the models that the stand-ins compile."""
    made, compile_one = [], any_size.AnySize._compile

    def record(*arguments):
        made.append(compile_one(*arguments))
        return made[-1]

    monkeypatch.setattr(any_size.AnySize, "_compile", record)
    return made
