"""Describes and gives a model's outputs as ONNX Runtime does, where Tenon has only tensors of numbers."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon._errors import LimitError, ModelError, UnsupportedError
from tenon._model import Model
from tenon.onnxruntime._errors import Unsupported
from tenon.onnxruntime._file import Dims, NodeArg, OnnxFile, tensor_type

ANY_SIZE = (1, 2**31 - 1)
NEEDS_INPUTS = re.compile("--(constant|input-shape|max-length|size)")
MAP_KEYS: dict[str, Callable[[str], object]] = {
    "seq(map(int64,tensor(float)))": int,
    "seq(map(string,tensor(float)))": str,
}
Inferred = Mapping[str, tuple[np.dtype[Any], Dims, bool]]  # each port's type and shape, and whether it names classes


def from_model(model: Model) -> Inferred:
    found = {}
    for index, port in enumerate(model.outputs):
        dims: Dims = [None if axis in port.bounded_axes else size for axis, size in enumerate(port.shape)]
        found[port.name] = port.dtype, dims, bool(model.class_names(index))
    return found


def from_inspection(file: OnnxFile) -> Inferred:
    """For a model that cannot be compiled until its inputs arrive. Refuses one that no inputs would make supported."""
    ranges = [[size if isinstance(size, int) else ANY_SIZE for size in port.shape] for port in file.inputs]
    report = None
    if not any(port.name in file.rankless for port in file.inputs):
        with contextlib.suppress(ModelError, LimitError):  # which may be due to these ranges
            report = file.held.inspect(input_shape=ranges)
    if not report:
        file.held.inspect()  # this fails only if sizes have no part in it
        return {}
    if any(layer.get("unsupported") for layer in report["layers"]) and not NEEDS_INPUTS.search(report["problem"]):
        raise UnsupportedError(report["problem"])
    symbols = {size for port in file.inputs for size in port.shape if isinstance(size, str)}
    found = {}
    for port in report["Outputs"]:
        names = {size["axis"]: size["name"] if size["name"] in symbols else None for size in port.get("sizes", ())}
        dims = [names.get(axis, None if size < 0 else size) for axis, size in enumerate(port.get("shape", ()))]
        found[port["name"]] = np.dtype(port["dtype"]), dims, "class_names" in port
    return found


def describe(file: OnnxFile, inferred: Inferred) -> list[NodeArg]:
    """The file's declarations, completed by what the compiler has worked out."""
    sequences = {port.name for port in file.outputs if "seq(tensor" in port.type}
    for port in file.outputs:
        stem, _, number = port.name.rpartition(".")
        if stem in sequences and number.isdigit():
            raise Unsupported(f"Tenon would take output '{port.name}' for an element of output '{stem}'; rename one")
        if "\0" in port.name:
            raise Unsupported(f"Tenon does not support a null character in the name of output {port.name!r}; rename it")
    return [_complete(port, port.name in file.rankless, inferred) for port in file.outputs]


def _complete(port: NodeArg, is_rankless: bool, inferred: Inferred) -> NodeArg:
    if not port.type and (port.name not in inferred or inferred[port.name][2]):  # it may be a list, a map or a string
        raise Unsupported(f"output '{port.name}' declares no type; add one with onnx.shape_inference.infer_shapes")
    if port.name not in inferred or (port.type and not port.type.startswith("tensor")):
        return port
    dtype, dims, _ = inferred[port.name]
    if not is_rankless:
        dims = list(map(_merge, port.shape, dims)) if len(dims) == len(port.shape) else []
    return NodeArg(port.name, port.type or tensor_type(dtype), dims)


def _merge(declared: int | str | None, inferred: int | str | None) -> int | str | None:
    if isinstance(inferred, int):
        return None if isinstance(declared, int) and declared != inferred else inferred
    return inferred if declared is None else declared


def collect(ports: Sequence[NodeArg], model: Model, arrays: Sequence[NDArray[Any]]) -> list[Any]:
    indices = {port.name: index for index, port in enumerate(model.outputs)}

    def value_of(port: NodeArg) -> Any:
        if port.name not in indices:  # each element of a sequence is a port
            names = itertools.takewhile(indices.__contains__, map(f"{port.name}.".__add__, map(str, itertools.count())))
            return [arrays[indices[name]] for name in names]
        index = indices[port.name]
        if port.type in MAP_KEYS:
            keys = list(map(MAP_KEYS[port.type], model.class_names(index)))
            return [dict(sorted(zip(keys, row, strict=True))) for row in arrays[index].tolist()]
        if port.type == "tensor(string)":
            return np.asarray(np.array(model.class_names(index), object)[arrays[index]], object)
        return arrays[index]

    return [value_of(port) for port in ports]
