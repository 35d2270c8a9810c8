"""One subgraph of an interpreter: the shapes and the values of its inputs and outputs, and its compiled models."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon._any_size import AnySize, Compiled, Shape, Shapes, blank, explain
from tenon._errors import Error
from tenon._held_model import HeldModel
from tenon._library import lib
from tenon._model import Model
from tenon.litert._file import Tensor, TfliteFile

LOSES_STATE = (
    "these inputs need the model compiled again, which would lose its variables; "
    "keep the sizes of the first run, or use a new Interpreter"
)


class Source:
    """Gives the compiler a subgraph. LiteRT lets a program resize even the sizes that the file fixes."""

    def __init__(self, file: TfliteFile, name: str, index: int) -> None:
        self._file, self._name = file, name
        graph = file.graphs[index]
        self._inputs = [graph.tensors[tensor] for tensor in graph.inputs]
        self._key = next((key for key, each in file.signatures.items() if index and each.graph == index), None)
        ports = file.signatures[self._key].inputs if self._key else {}
        renamed = {tensor: port for port, tensor in ports.items()}
        self.input_names = [renamed.get(tensor.index, tensor.name) for tensor in self._inputs]
        if len(set(self.input_names)) < len(self._inputs):
            self.input_names = [f"input {position}" for position in range(len(self._inputs))]

    def __call__(self, _: Sequence[str], least: Shapes, most: Shapes) -> HeldModel:
        resized = [
            (tensor, len(high))
            for tensor, low, high in zip(self._inputs, least, most, strict=True)
            if not (tensor.takes(low) and tensor.takes(high))
        ]
        return HeldModel(self._name, self._file.with_open_sizes(resized), signature=self._key)


class Subgraph:
    """`has_run` is shared by an interpreter's subgraphs, and tells for each that has run whether it keeps a state."""

    def __init__(self, file: TfliteFile, name: str, index: int, threads: int, has_run: dict[int, bool]) -> None:
        self._file, self._index, self._has_run = file, index, has_run
        self.graph = graph = file.graphs[index]
        self._has_variables = any(tensor.is_variable for each in file.graphs for tensor in each.tensors)
        self._source = Source(file, name, index)
        self._has_state = self._has_variables or file.has_resources
        self._models = AnySize(self._source, threads, is_exact=self._has_state)
        self._state: Compiled | None = None  # the model whose state the next run must continue
        self._shapes = {index: graph.tensors[index].shape for index in graph.inputs}
        self._values: dict[int, NDArray[Any]] = {}
        self._views: list[weakref.ref[NDArray[Any]]] = []
        self._is_allocated = self._lacks_output_shapes = False

    def tensor(self, index: int) -> Tensor:
        if not 0 <= operator.index(index) < len(self.graph.tensors):
            raise ValueError(f"there is no tensor {index}; the subgraph has {len(self.graph.tensors)}")
        return self.graph.tensors[index]

    def shape(self, index: int) -> Shape:
        if index in self._shapes:
            return self._shapes[index]
        if self._lacks_output_shapes and self._is_allocated and index in self.graph.outputs:
            self._measure_outputs()
        return self._values[index].shape if index in self._values else self.tensor(index).shape

    def resize(self, index: int, shape: Shape) -> None:
        if index not in self._shapes:
            raise RuntimeError(f"tensor {index} is not an input; the inputs are {self.graph.inputs}")
        if min(shape, default=0) < 0:
            raise RuntimeError(f"the shape {list(shape)} has a negative size")
        self._is_allocated &= shape == self._shapes[index]
        self._shapes[index] = shape

    def allocate(self) -> None:
        if self._is_allocated:
            return
        blanks = {index: blank(shape, self.graph.tensors[index].dtype) for index, shape in self._shapes.items()}
        self.reset_variables()
        if self._state and not self._state.covers(tuple(self._shapes[index] for index in self.graph.inputs)):
            raise RuntimeError(LOSES_STATE)
        try:
            compiled = self._models.prepare(self._feeds(blanks))
        except Error as error:
            raise RuntimeError(explain(error)) from None
        for index, zeros in blanks.items():
            if index not in self._values or self._values[index].shape != zeros.shape:
                self._values[index] = np.zeros(zeros.shape, zeros.dtype)
        ports = compiled.model.outputs if compiled else [None] * len(self.graph.outputs)
        for index, port in zip(self.graph.outputs, ports, strict=True):
            tensor = self.graph.tensors[index]
            if index not in blanks:
                shape = port.shape if port and not port.bounded_axes else tensor.shape
                self._values[index] = np.zeros(shape, tensor.dtype)
        self._lacks_output_shapes = bool(compiled and compiled.least != compiled.most)
        self._is_allocated = True

    def value(self, index: int) -> NDArray[Any]:
        """The tensor's own memory."""
        tensor = self.tensor(index)
        if index not in self._shapes and index not in self.graph.outputs:
            if (constant := self._file.constant(tensor)) is None:
                raise ValueError(
                    f"Tenon keeps only inputs, outputs and dense constants, and '{tensor.name}' is none of those; "
                    "to see it, use tenon.compile with outputs="
                )
            return constant
        if not self._is_allocated:
            raise ValueError(f"tensor '{tensor.name}' has no memory yet; call allocate_tensors() first")
        self.shape(index)
        return self._values[index]

    def store(self, index: int, value: object) -> None:
        if index not in self._shapes:
            raise ValueError(f"tensor '{self.tensor(index).name}' is not an input, and Tenon sets only those")
        memory, array = self.value(index), np.asarray(value)
        if array.shape != memory.shape or (array.dtype != memory.dtype and array.dtype.name != memory.dtype.name):
            wanted, given = (f"{each.dtype.name} {list(each.shape)}" for each in (memory, array))
            raise ValueError(f"input '{self.tensor(index).name}' takes {wanted}, not {given}")
        memory[...] = array

    def view(self, index: int) -> NDArray[Any]:
        """Going through a memoryview makes this array the base of all slices of it, so it lives while any does."""
        view = np.asarray(memoryview(self.value(index)))  # type: ignore[arg-type]
        self._views = [*(each for each in self._views if each() is not None), weakref.ref(view)]
        return view

    def require_no_views(self) -> None:
        if any(each() is not None for each in self._views):
            raise RuntimeError("an array from tensor() is still in use; keep the function, and not its result")

    def invoke(self) -> None:
        if not self._is_allocated:
            raise RuntimeError("the interpreter is not ready; call allocate_tensors() first")
        try:
            self._run(self._values)
        except Error as error:
            raise RuntimeError(explain(error)) from None

    def reset_variables(self) -> None:
        """LiteRT resets the variable tensors of fused recurrent layers, but not resource variables."""
        if self._state and self._has_variables:
            if self._file.has_resources:
                raise RuntimeError("Tenon cannot reset a layer's state apart from resource variables; load it again")
            self._state.model.reset_state()
            self._state = None

    def _feeds(self, values: dict[int, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return {name: values[index] for name, index in zip(self._source.input_names, self.graph.inputs, strict=True)}

    def _run(self, values: dict[int, NDArray[Any]]) -> None:
        compiled, results = self._models.run(self._feeds(values), self._check_state if self._has_state else None)
        if self._has_state:
            self._state = compiled if _is_stateful(compiled.model) else None
            self._has_run[self._index] = bool(self._state)
        for index, result in zip(self.graph.outputs, results, strict=True):
            if index not in self._shapes:
                self._values[index] = result
        self._lacks_output_shapes = False

    def _measure_outputs(self) -> None:
        """A model with ranges tells the shapes of its outputs only by running. One with a state has no ranges."""
        try:
            self._run({index: np.zeros_like(self._values[index]) for index in self._shapes})
        except Error:  # zeros do not suit it, so the shapes are known only after invoke()
            self._lacks_output_shapes = False

    def _check_state(self, compiled: Compiled) -> None:
        if self._state and compiled is not self._state:
            raise RuntimeError(LOSES_STATE)
        others = [is_stateful for index, is_stateful in self._has_run.items() if index != self._index]
        if self._file.has_resources and others and (any(others) or _is_stateful(compiled.model)):
            raise RuntimeError(
                "in Tenon, signatures share no variables, and another one has already run; "
                "use one signature for each Interpreter, or export the model with its state as an input and an output"
            )


def _is_stateful(model: Model) -> bool:
    return bool(lib.tenon_model_is_stateful(model._model))
