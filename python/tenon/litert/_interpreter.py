"""Interpreter, and what programs use around it."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenon.litert._file import TfliteFile
from tenon.litert._subgraph import Subgraph

Details = dict[str, Any]


class OpResolverType(enum.Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class DelegateError(ValueError, OSError):
    """LiteRT raises one or the other, and programs that can do without a delegate catch either."""


class Delegate:
    def __init__(self, library: str, options: Mapping[str, object] | None = None) -> None:
        raise DelegateError(f"Tenon runs on the CPU, and cannot load the delegate '{library}'; leave it out")


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> Delegate:
    return Delegate(library, options)


class Interpreter:
    """A TFLite model, which `allocate_tensors` compiles. As in LiteRT, only one thread at a time may use it."""

    def __init__(
        self,
        model_path: str | bytes | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"{experimental_op_resolver_type!r} is not an OpResolverType of tenon.litert")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise ValueError(f"num_threads must be None, or an int of at least 1, not {num_threads!r}")
        if experimental_delegates:
            raise DelegateError("Tenon runs on the CPU, and takes no delegates; leave experimental_delegates out")
        path = os.fsdecode(model_path or "")
        self._file = file = TfliteFile(_read(path, model_content))
        if experimental_op_resolver_type is OpResolverType.BUILTIN_REF and any(
            tensor.is_quantized for graph in file.graphs for tensor in graph.tensors
        ):
            raise ValueError("Tenon does not round as BUILTIN_REF does in a quantised model; use OpResolverType.AUTO")
        self.experimental_compress_quantization_zero_points = experimental_compress_quantization_zero_points
        name, has_run = Path(path or "model").name, dict[int, bool]()
        self._subgraphs = [Subgraph(file, name, i, num_threads or 1, has_run) for i in range(len(file.graphs))]
        self._main = self._subgraphs[0]

    def allocate_tensors(self) -> None:
        self._main.require_no_views()
        self._main.allocate()

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """With `strict`, only the sizes that the file leaves open may change."""
        self._main.require_no_views()
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"tensor_size must be a list of sizes, but has {sizes.ndim} dimensions")
        shape = tuple(sizes.tolist())
        if strict and not (tensor := self._main.tensor(input_index)).takes(shape):
            declared = list(tensor.signature or tensor.shape)
            raise RuntimeError(f"input '{tensor.name}' is {declared}, so strict=True does not allow {list(shape)}")
        self._main.resize(input_index, shape)

    def get_input_details(self) -> list[Details]:
        return [self._details(self._main, index) for index in self._main.graph.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._details(self._main, index) for index in self._main.graph.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        """Tensors other than inputs and outputs keep the shapes that the file gives them."""
        subgraph = self._subgraph(subgraph_index)
        return [self._details(subgraph, index) for index in range(len(subgraph.graph.tensors))]

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        self._main.store(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        return self._subgraph(subgraph_index).value(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """Gives a function that returns a view of the tensor. No such view may be alive at the next `invoke`."""
        return lambda: self._main.view(tensor_index)

    def invoke(self) -> None:
        self._main.require_no_views()
        self._main.invoke()

    def reset_all_variables(self) -> None:
        self._main.reset_variables()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = self._file.signatures.items()
        return {key: {"inputs": list(each.inputs), "outputs": list(each.outputs)} for key, each in signatures}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        keys = list(self._file.signatures)
        return SignatureRunner(self, keys[0] if signature_key is None and len(keys) == 1 else signature_key)

    def _subgraph(self, index: int) -> Subgraph:
        if not 0 <= index < len(self._subgraphs):
            raise ValueError(f"there is no subgraph {index}; the model has {len(self._subgraphs)}")
        return self._subgraphs[index]

    def _details(self, subgraph: Subgraph, index: int) -> Details:
        compresses = self.experimental_compress_quantization_zero_points
        return subgraph.tensor(index).details(subgraph.shape(index), compresses, subgraph.value)


class SignatureRunner:
    """Call it with the inputs by name. It resizes and allocates as they need, and returns the outputs by name."""

    def __init__(self, interpreter: Interpreter, signature_key: str | None) -> None:
        signatures = interpreter._file.signatures
        if signature_key is None or signature_key not in signatures:
            raise ValueError(f"the signature must be one of {list(signatures)}, not {signature_key!r}")
        self._interpreter, self._signature = interpreter, signatures[signature_key]
        self._subgraph = interpreter._subgraph(self._signature.graph)

    def __call__(self, /, **inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        indices, subgraph = self._signature.inputs, self._subgraph
        if inputs.keys() != indices.keys():
            raise ValueError(f"the signature takes {list(indices)}, not {list(inputs)}")
        for name, value in inputs.items():
            subgraph.resize(indices[name], tuple(value.shape))
        subgraph.allocate()
        for name, value in inputs.items():
            subgraph.store(indices[name], value)
        subgraph.invoke()
        return {name: subgraph.value(index).copy() for name, index in self._signature.outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return self._details(self._signature.inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details(self._signature.outputs)

    def _details(self, ports: Mapping[str, int]) -> dict[str, Details]:
        return {name: self._interpreter._details(self._subgraph, index) for name, index in ports.items()}


def _read(path: str, content: bytes | None) -> bytes:
    if bool(path) == bool(content):
        raise ValueError("give either model_path or model_content")
    if not path:
        if not isinstance(content, bytes):
            raise TypeError(f"model_content must be bytes, not {type(content).__name__}")
        return content
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read '{path}': {error.strerror}") from None
