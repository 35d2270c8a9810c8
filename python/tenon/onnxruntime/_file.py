"""What an ONNX file declares about itself."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tenon._any_size import Shapes
from tenon._held_model import HeldModel
from tenon._library import DTYPES
from tenon.onnxruntime._errors import Fail, InvalidArgument, NoSuchFile
from tenon.onnxruntime._protobuf import Message

# The numbers of the fields in onnx.proto.
IR_VERSION, PRODUCER, DOMAIN, MODEL_VERSION, MODEL_DOC, GRAPH, METADATA, FUNCTIONS = 1, 2, 4, 5, 6, 7, 14, 25
NODES, GRAPH_NAME, INITIALIZERS, GRAPH_DOC, INPUTS, OUTPUTS, SPARSE_INITIALIZERS = 1, 2, 5, 10, 11, 12, 15
FUNCTION_NODES, ATTRIBUTES, ATTRIBUTE_TENSOR, ATTRIBUTE_GRAPH = 7, 5, 5, 6
PORT_NAME, PORT_TYPE, TENSOR_NAME, EXTERNAL_DATA, SPARSE_VALUES, KEY, VALUE = 1, 2, 8, 13, 1, 1, 2
TENSOR_TYPE, SEQUENCE_TYPE, MAP_TYPE, OPTIONAL_TYPE, ELEMENT_TYPE, SHAPE = 1, 4, 5, 9, 1, 2
DIMS, DIM_SIZE, DIM_SYMBOL, DIM_DENOTATION = 1, 1, 2, 3

FIRST_OVERRIDABLE_IR = 4  # earlier files had to list all their weights as inputs
OWN_KEYS = "tenon."  # ONNX Runtime ignores this metadata, so it must not change or refuse a model here
STRING = 8
# Tenon numbers its types as ONNX does.
NUMPY_TYPES: dict[int, np.dtype[Any]] = {number: np.dtype(name) for name, number in DTYPES.items() if number != STRING}
ELEMENT_NAMES = {number: dtype.name for number, dtype in NUMPY_TYPES.items()} | {1: "float", 8: "string", 11: "double"}
TENSOR_TYPES = {f"tensor({ELEMENT_NAMES[number]})": dtype for number, dtype in NUMPY_TYPES.items()}

Dims = list[int | str | None]


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or an output. An open size is its name, or None. The shape is empty if the rank is open too."""

    name: str
    type: str
    shape: Dims


@dataclass(frozen=True, eq=False)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def tensor_type(dtype: np.dtype[Any]) -> str:
    return f"tensor({ELEMENT_NAMES.get(DTYPES.get(dtype.name, 0), dtype.name)})"


class OnnxFile:
    """`sizes` fixes the open sizes of inputs, by ("name", NAME) or ("denotation", DENOTATION)."""

    def __init__(
        self, name: str, content: bytes, folders: Sequence[Path], sizes: Mapping[tuple[str, str], int]
    ) -> None:
        self._model = model = Message(content)
        if not model.has(GRAPH):
            raise InvalidArgument(f"{name}: the ONNX model has no graph")
        graph = model.message(GRAPH)
        weights = {tensor.text(TENSOR_NAME) for tensor in _initializers(graph)}
        ports = [_node_arg(port, sizes) for port in graph.messages(INPUTS)]
        can_override = model.integer(IR_VERSION) >= FIRST_OVERRIDABLE_IR
        self.feedable = {port.name: port for port in ports if can_override or port.name not in weights}
        self.inputs = [port for port in ports if port.name not in weights]
        self.overridable = [port for port in self.feedable.values() if port.name in weights]
        self.outputs = [_node_arg(port, {}) for port in graph.messages(OUTPUTS)]
        self.rankless = {
            port.text(PORT_NAME)
            for port in graph.messages(INPUTS) + graph.messages(OUTPUTS)
            if not port.message(PORT_TYPE).message(TENSOR_TYPE).has(SHAPE)
        }
        self.metadata = ModelMetadata(
            producer_name=model.text(PRODUCER),
            graph_name=graph.text(GRAPH_NAME),
            domain=model.text(DOMAIN),
            description=model.text(MODEL_DOC),
            graph_description=graph.text(GRAPH_DOC),
            version=model.integer(MODEL_VERSION, 2**63 - 1),
            custom_metadata_map=_entries(model, METADATA),
        )
        if any(key.startswith(OWN_KEYS) for key in self.metadata.custom_metadata_map):
            self._model = model.rewrite(METADATA, lambda entry: None if entry.text(KEY).startswith(OWN_KEYS) else entry)
            content = bytes(self._model)
        locations = _locations(model) if b"location" in content else ()  # which saves walking most models
        self.held = HeldModel(name, content, {path: _read_neighbor(path, folders) for path in locations})

    def for_inputs(self, names: Sequence[str], _: Shapes, most: Shapes) -> HeldModel:
        """Without the initializers that these override. ONNX Runtime takes any rank for an input that is a scalar."""
        overridden = {port.name for port in self.overridable if port.name in names}
        reshaped = {name for name, shape in zip(names, most, strict=True) if shape and not self.feedable[name].shape}
        if not overridden and reshaped <= self.rankless:
            return self.held

        def open_rank(port: Message) -> Message:
            def forget_shape(kind: Message) -> Message:
                return kind.rewrite(TENSOR_TYPE, lambda tensor: tensor.rewrite(SHAPE, lambda _: None))

            return port.rewrite(PORT_TYPE, forget_shape) if port.text(PORT_NAME) in reshaped else port

        def change(graph: Message) -> Message:
            graph = graph.rewrite(INITIALIZERS, lambda t: None if t.text(TENSOR_NAME) in overridden else t)
            graph = graph.rewrite(
                SPARSE_INITIALIZERS, lambda t: None if t.message(SPARSE_VALUES).text(TENSOR_NAME) in overridden else t
            )
            return graph.rewrite(INPUTS, open_rank)

        return dataclasses.replace(self.held, content=bytes(self._model.rewrite(GRAPH, change)))


def _node_arg(port: Message, sizes: Mapping[tuple[str, str], int]) -> NodeArg:
    def size(dim: Message) -> int | str | None:
        if dim.integer(DIM_SIZE, -1) >= 0:
            return dim.integer(DIM_SIZE)
        keys = ("name", dim.text(DIM_SYMBOL)), ("denotation", dim.text(DIM_DENOTATION).lower())
        return next((sizes[key] for key in keys if key in sizes), dim.text(DIM_SYMBOL) or None)

    kind = port.message(PORT_TYPE)
    dims = kind.message(TENSOR_TYPE).message(SHAPE).messages(DIMS)
    return NodeArg(port.text(PORT_NAME), _type_text(kind), [size(dim) for dim in dims])


def _type_text(kind: Message) -> str:
    """Empty if the file leaves the type to be inferred."""
    if kind.has(SEQUENCE_TYPE) or kind.has(OPTIONAL_TYPE):
        word, field = ("seq", SEQUENCE_TYPE) if kind.has(SEQUENCE_TYPE) else ("optional", OPTIONAL_TYPE)
        return f"{word}({_type_text(kind.message(field).message(ELEMENT_TYPE))})"
    if kind.has(MAP_TYPE):
        pair = kind.message(MAP_TYPE)
        return f"map({ELEMENT_NAMES.get(pair.integer(KEY))},{_type_text(pair.message(VALUE))})"
    element = kind.message(TENSOR_TYPE).integer(ELEMENT_TYPE)
    return f"tensor({ELEMENT_NAMES.get(element, element)})" if element else ""


def _entries(message: Message, field: int) -> dict[str, str]:
    return {entry.text(KEY): entry.text(VALUE) for entry in message.messages(field)}


def _initializers(graph: Message) -> list[Message]:
    return graph.messages(INITIALIZERS) + [each.message(SPARSE_VALUES) for each in graph.messages(SPARSE_INITIALIZERS)]


def _tensors(model: Message) -> Iterator[Message]:
    graphs = [model.message(GRAPH)]
    nodes = [node for function in model.messages(FUNCTIONS) for node in function.messages(FUNCTION_NODES)]
    while graphs or nodes:
        if graphs:
            yield from _initializers(graphs[-1])
            nodes += graphs.pop().messages(NODES)
            continue
        for attribute in nodes.pop().messages(ATTRIBUTES):
            yield from attribute.messages(ATTRIBUTE_TENSOR)
            graphs += attribute.messages(ATTRIBUTE_GRAPH)


def _locations(model: Message) -> set[str]:
    found = (_entries(tensor, EXTERNAL_DATA).get("location") for tensor in _tensors(model))
    return {str(Path(location)) for location in found if location}


def _read_neighbor(location: str, folders: Sequence[Path]) -> bytes:
    """The first folder is where it is looked for. A link may lead into any of them, as in Hugging Face's cache."""
    if not folders:
        raise Fail(f"the model keeps weights in '{location}', but bytes have no folder; give the model's path")
    path = (folders[0] / location).resolve()
    if not any(path.is_relative_to(folder.resolve()) for folder in folders):
        raise Fail(f"the model refers to '{location}', which lies outside its folder")
    if not path.is_file():
        raise NoSuchFile(f"the model keeps weights in '{folders[0] / location}', which is not a file")
    return path.read_bytes()
