"""What a TFLite file declares about its tensors and signatures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon._any_size import Shape
from tenon.litert._flatbuffer import DAMAGED, Table, replace_integers

# The numbers of the fields in TFLite's schema.
SUBGRAPHS, BUFFERS, SIGNATURES = 2, 4, 7
TENSORS, INPUTS, OUTPUTS = 0, 1, 2
SHAPE, TYPE, BUFFER, NAME, QUANTIZATION, IS_VARIABLE, SPARSITY, SHAPE_SIGNATURE = range(8)
SCALES, ZERO_POINTS, DETAILS_TYPE, DETAILS, QUANTIZED_DIMENSION, BLOCK_SCALES, BLOCK_SIZE = 2, 3, 4, 5, 6, 0, 2
SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_SUBGRAPH, PORT_NAME, PORT_TENSOR = 0, 1, 2, 4, 0, 1
DATA, DATA_OFFSET, DATA_SIZE = range(3)

BLOCKWISE, RESOURCE = 2, 13
NUMBERS: dict[int, type[np.generic]] = {
    0: np.float32,
    1: np.float16,
    2: np.int32,
    3: np.uint8,
    4: np.int64,
    6: np.bool_,
    7: np.int16,
    8: np.complex64,
    9: np.int8,
    10: np.float64,
    11: np.complex128,
    12: np.uint64,
    15: np.uint32,
    16: np.uint16,
}
OTHER_TYPES: dict[int, type[np.generic]] = {
    5: np.bytes_,
    17: np.int8,
    19: np.int8,
    20: np.uint8,
}  # strings, 4 and 2 bits


class Tensor:
    def __init__(self, table: Table, index: int) -> None:
        self.table, self.index = table, index

    @property
    def name(self) -> str:
        return self.table.text(NAME)

    @property
    def shape(self) -> Shape:
        return tuple(self.table.array(SHAPE, "<i4").tolist())

    @property
    def signature(self) -> Shape:
        """The shape with -1 for each open size. It is empty if the file has none."""
        return tuple(self.table.array(SHAPE_SIGNATURE, "<i4").tolist())

    @property
    def type(self) -> int:
        return self.table.number(TYPE, "b")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(NUMBERS.get(self.type) or OTHER_TYPES.get(self.type, np.object_))

    @property
    def is_variable(self) -> bool:
        return bool(self.table.number(IS_VARIABLE, "B"))

    @property
    def is_quantized(self) -> bool:
        quantization = self.table.table(QUANTIZATION)
        return bool(quantization.array(SCALES, "<f4").size or quantization.number(DETAILS_TYPE, "B"))

    def takes(self, shape: Shape) -> bool:
        declared = self.signature or self.shape
        return len(shape) == len(declared) and all(d in (-1, s) for d, s in zip(declared, shape, strict=True))

    def details(
        self, shape: Shape, compresses_zero_points: bool, read: Callable[[int], NDArray[Any]]
    ) -> dict[str, Any]:
        """`read` gives another tensor's elements, since the scales of blocks are a tensor."""
        quantization = self.table.table(QUANTIZATION)
        scales, zero_points = quantization.array(SCALES, "<f4"), quantization.array(ZERO_POINTS, "<i8")
        if len(zero_points) and (zero_points == zero_points[0]).all():
            zero_points = zero_points[:1].repeat(min(len(scales), 1) if compresses_zero_points else len(scales))
        is_blockwise = quantization.number(DETAILS_TYPE, "B") == BLOCKWISE
        is_per_tensor = len(scales) == len(zero_points) == 1
        if is_blockwise:
            scales = read(quantization.table(DETAILS).number(BLOCK_SCALES)).ravel()
        details = {
            "name": self.name,
            "index": self.index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(self.signature or shape, np.int32),
            "dtype": self.dtype.type,
            "quantization": (float(scales[0]), int(zero_points[0])) if is_per_tensor else (0.0, 0),
            "quantization_parameters": {
                "scales": scales.copy(),
                "zero_points": zero_points.astype(np.int32),
                "quantized_dimension": quantization.number(QUANTIZED_DIMENSION),
                "block_size": quantization.table(DETAILS).number(BLOCK_SIZE) if is_blockwise else 0,
            },
        }
        return details if self.table.position(SPARSITY) else details | {"sparsity_parameters": {}}


@dataclass(frozen=True)
class Graph:
    tensors: list[Tensor]
    inputs: list[int]
    outputs: list[int]


@dataclass(frozen=True)
class Signature:
    graph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class TfliteFile:
    def __init__(self, content: bytes) -> None:
        if content[4:8] != b"TFL3":
            raise ValueError(DAMAGED)
        self.content, self._root = content, Table.root(content)
        self.graphs = [_graph(table) for table in self._root.tables(SUBGRAPHS)]
        self.signatures = {table.text(SIGNATURE_KEY): _signature(table) for table in self._root.tables(SIGNATURES)}
        if not self.graphs or not all(0 <= each.graph < len(self.graphs) for each in self.signatures.values()):
            raise ValueError(DAMAGED)
        self.has_resources = any(tensor.type == RESOURCE for graph in self.graphs for tensor in graph.tensors)

    def constant(self, tensor: Tensor) -> NDArray[Any] | None:
        """None unless the file holds the tensor's elements, dense and in whole bytes."""
        buffers, index = self._root.tables(BUFFERS), tensor.table.number(BUFFER, "<I")
        if index >= len(buffers) or tensor.type not in NUMBERS or tensor.table.position(SPARSITY) or tensor.is_variable:
            return None
        start, size = (buffers[index].number(field, "<Q") for field in (DATA_OFFSET, DATA_SIZE))
        data = self.content[start : start + size] or buffers[index].array(DATA, "u1").tobytes()
        return np.frombuffer(data, tensor.dtype).reshape(tensor.shape) if data else None

    def with_open_sizes(self, tensors: Sequence[tuple[Tensor, int]]) -> bytes:
        """The file, with each of these tensors declared to have this rank and no fixed sizes."""
        if not tensors:
            return self.content
        content = bytearray(self.content)
        for tensor, rank in tensors:
            positions = list(filter(None, map(tensor.table.position, (SHAPE, SHAPE_SIGNATURE))))
            if not positions:
                raise RuntimeError(f"input '{tensor.name}' has no shape to resize; convert the model with one")
            for position in positions:
                replace_integers(content, position, [-1] * rank)
        return bytes(content)


def _graph(table: Table) -> Graph:
    tensors = [Tensor(each, index) for index, each in enumerate(table.tables(TENSORS))]
    inputs, outputs = (table.array(field, "<i4").tolist() for field in (INPUTS, OUTPUTS))
    if not all(0 <= index < len(tensors) for index in inputs + outputs):
        raise ValueError(DAMAGED)
    return Graph(tensors, inputs, outputs)


def _signature(table: Table) -> Signature:
    inputs, outputs = (
        dict(sorted((port.text(PORT_NAME), port.number(PORT_TENSOR, "<I")) for port in table.tables(field)))
        for field in (SIGNATURE_INPUTS, SIGNATURE_OUTPUTS)
    )
    return Signature(table.number(SIGNATURE_SUBGRAPH), inputs, outputs)
