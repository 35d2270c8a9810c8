"""Reads a FlatBuffer's tables without a schema. An offset that leads outside the file is a ValueError."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

DAMAGED = "this is not a TFLite file, or it is truncated or damaged; copy or export it again"


class Table:
    """One that is absent has only absent fields."""

    def __init__(self, data: bytes, start: int | None) -> None:
        self._data, self._start = data, start

    @classmethod
    def root(cls, data: bytes) -> Table:
        return cls(data, _read(data, "<I", 0))

    def position(self, field: int) -> int | None:
        if self._start is None:
            return None
        layout = self._start - _read(self._data, "<i", self._start)
        entry = 4 + 2 * field
        offset = _read(self._data, "<H", layout + entry) if entry < _read(self._data, "<H", layout) else 0
        return self._start + offset if offset else None

    def number(self, field: int, form: str = "<i") -> int:
        at = self.position(field)
        return 0 if at is None else _read(self._data, form, at)

    def table(self, field: int) -> Table:
        return Table(self._data, self._target(field))

    def array(self, field: int, dtype: str) -> NDArray[Any]:
        at = self._target(field)
        count = 0 if at is None else _read(self._data, "<I", at)
        if not at or not count:
            return np.empty(0, dtype)
        if at + 4 + count * np.dtype(dtype).itemsize > len(self._data):
            raise ValueError(DAMAGED)
        return np.frombuffer(self._data, dtype, count, at + 4)

    def text(self, field: int) -> str:
        return self.array(field, "u1").tobytes().decode(errors="backslashreplace")

    def tables(self, field: int) -> list[Table]:
        first = (self._target(field) or 0) + 4
        return [Table(self._data, first + 4 * i + offset) for i, offset in enumerate(self.array(field, "<u4").tolist())]

    def _target(self, field: int) -> int | None:
        at = self.position(field)
        return None if at is None else at + _read(self._data, "<I", at)


def replace_integers(data: bytearray, position: int, numbers: list[int]) -> None:
    """Points the field at this position to a new vector, at the end. The old one may be shared, or too short."""
    data += bytes(-len(data) % 4)
    struct.pack_into("<I", data, position, len(data) - position)
    data += struct.pack(f"<I{len(numbers)}i", len(numbers), *numbers)


def _read(data: bytes, form: str, at: int) -> int:
    if not 0 <= at <= len(data) - struct.calcsize(form):
        raise ValueError(DAMAGED)
    return int(struct.unpack_from(form, data, at)[0])
