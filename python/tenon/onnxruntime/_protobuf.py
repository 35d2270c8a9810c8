"""Reads and filters protobuf messages without a schema. The compiler has one, but keeps only what it computes with."""

from __future__ import annotations

from collections.abc import Callable

from tenon.onnxruntime._errors import InvalidProtobuf

VARINT, SIZED = 0, 2
FIXED_BYTES = {1: 8, 5: 4}  # by wire type


class Message:
    def __init__(self, data: bytes | memoryview) -> None:
        self._data = view = memoryview(data)
        self._fields: list[tuple[int, int | memoryview, int]] = []  # the tag, the value, and where the field ends
        at = 0
        while at < len(view):
            tag, at = _read_varint(view, at)
            number, at = (FIXED_BYTES[tag & 7], at) if tag & 7 in FIXED_BYTES else _read_varint(view, at)
            end = at if tag & 7 == VARINT else at + number
            if tag < 8 or tag & 7 not in (VARINT, SIZED, *FIXED_BYTES) or end > len(view):
                raise _damaged()
            self._fields.append((tag, number if tag & 7 == VARINT else view[at:end], end))
            at = end

    def __bytes__(self) -> bytes:
        return bytes(self._data)

    def has(self, field: int) -> bool:
        return any(tag >> 3 == field for tag, _, _ in self._fields)

    def integer(self, field: int, default: int = 0) -> int:
        found = [value for tag, value, _ in self._fields if tag == field << 3 and isinstance(value, int)]
        return (found[-1] + 2**63) % 2**64 - 2**63 if found else default

    def text(self, field: int) -> str:
        found = self._parts(field)
        return bytes(found[-1]).decode(errors="backslashreplace") if found else ""

    def messages(self, field: int) -> list[Message]:
        return [Message(part) for part in self._parts(field)]

    def message(self, field: int) -> Message:
        """An absent one is empty, and one that occurs twice is merged."""
        parts = self._parts(field)
        return Message(parts[0] if len(parts) == 1 else b"".join(parts))

    def rewrite(self, field: int, change: Callable[[Message], Message | None]) -> Message:
        """A copy with each message in this field changed, or left out in place of None."""
        pieces: list[bytes | memoryview] = []
        start = 0
        for tag, value, end in self._fields:
            if tag != field << 3 | SIZED or isinstance(value, int):
                pieces.append(self._data[start:end])
            elif changed := change(Message(value)):
                pieces += _varint(tag), _varint(len(changed._data)), changed._data
            start = end
        return Message(b"".join(pieces))

    def _parts(self, field: int) -> list[memoryview]:
        return [value for tag, value, _ in self._fields if tag == field << 3 | SIZED and not isinstance(value, int)]


def _read_varint(view: memoryview, at: int) -> tuple[int, int]:
    number = shift = 0
    while at < len(view) and shift < 70:
        byte, at = view[at], at + 1
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            return number, at
    raise _damaged()


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _damaged() -> InvalidProtobuf:
    return InvalidProtobuf("this is not an ONNX file, or it is truncated or damaged; copy or export it again")
