"""Hands the library models, arrays, images and iterables of samples that are in memory, each under a name."""

from __future__ import annotations

import ctypes
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tenon._errors import FileError, InputError, LimitError
from tenon._frame import Frame, image_of
from tenon._library import CANCELLED, Dims, Handle, SampleCallback, Source, c_string, call, lib
from tenon._port import as_array, dense_array, describe_array, is_pillow_image, pillow_frame
from tenon._progress import UNKNOWN_TOTAL, Progress
from tenon._worker import Worker

# So that an endless generator, such as Keras's, comes to an error before it has filled the memory.
MAX_SAMPLES = 100_000
MAX_BYTES = min(8 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)

ONE_LINE = re.compile(rb"[^\0-\x1f{]{1,4096}")  # as a path is, and no model
Row = dict[object, Source]  # one sample, by each input's name or position


class Sources:
    def __init__(self, options: Handle, worker: Worker, progress: Progress) -> None:
        self._options, self._worker, self._progress = options, worker, progress
        self._added: dict[str, Source] = {}

    def model(self, model: Any, label: str = "model") -> bytes | None:
        """The path or the name of a model or a bundle."""
        if model is None or isinstance(model, (str, os.PathLike)):
            return None if model is None else c_string(model)
        if isinstance(model, bytes) and ONE_LINE.fullmatch(model):
            raise InputError(f"{label}: bytes stand for a file's contents, but these are text; give a path as a str")
        if not hasattr(model, "__bytes__") and not isinstance(model, (bytes, bytearray, memoryview)):
            raise TypeError(
                f"{label} must be a path, a file's bytes, or a Keras or PyTorch model, not {type(model).__name__}"
            )
        data = model if isinstance(model, bytes) else bytes(model)
        source = Source(data, bytes=ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p), size=len(data))
        return c_string(self._add(source, f"<{label}>"))

    def file(self, value: object, label: str) -> str:
        """A path as it is, or the name of an array or an image."""
        return os.fsdecode(value) if isinstance(value, (str, os.PathLike)) else self._add(_sample(value, label), label)

    def operands(self, samples: Any, label: str, *, is_kept: bool, is_shared: bool = False) -> list[str]:
        """PATH or NAME=PATH for each input that `samples` feeds. Several models read the samples that are shared."""
        if isinstance(samples, np.lib.npyio.NpzFile) and len(samples) == 1:
            (samples,) = samples.values()
        if isinstance(samples, Mapping) and samples:
            parts = {name: f"{label}[{name!r}]" for name in samples}
            return [
                f"{name}={_only(self.operands(samples[name], part, is_kept=is_kept, is_shared=is_shared), part)}"
                for name, part in parts.items()
            ]
        if isinstance(samples, (str, os.PathLike, Frame)) or hasattr(samples, "__array__") or is_pillow_image(samples):
            if getattr(samples, "ndim", 0) <= len(Dims()):
                return [self.file(samples, label)]
        elif isinstance(samples, bytes) or not isinstance(samples, Iterable):
            raise TypeError(f"{label} must be a path, an array or an iterable of samples, not {type(samples).__name__}")
        count, row_at = _index_rows(samples, label, self._progress if is_kept else None, is_shared)
        if not (first := row_at(0)):
            raise InputError(f"{label} holds no samples; a generator can be used only once")
        names = {key: self._add(self._reader(count, row_at, key, list(first), label), label) for key in first}
        return [f"{key}={name}" if isinstance(key, str) else name for key, name in names.items()]

    def _add(self, source: Source, name: str) -> str:
        while name in self._added or os.path.lexists(name):  # it would hide that file
            name += "'"
        self._added[name] = source
        call(lib.tenon_options_add_source, self._options, c_string(name), ctypes.byref(source))
        return name

    def _reader(
        self, count: int, row_at: Callable[[int], Row | None], key: object, keys: list[object], label: str
    ) -> Source:
        worker = self._worker
        in_use: dict[int, Source] = {}  # by thread

        def read(_: object, index: int, sample: Any, error: object) -> int:
            thread = threading.get_ident()

            def fetch() -> None:
                row = row_at(index)
                if row is not None and row.keys() != set(keys):
                    raise InputError(f"{label}[{index}] has the inputs {list(row)}, but the first has {keys}")
                in_use[thread] = row[key] if row else Source()

            if not worker.ask(fetch):
                return CANCELLED
            sample[0] = in_use[thread]
            return 0

        return Source(read_sample=SampleCallback(read), sample_count=count)


def _only(operands: list[str], label: str) -> str:
    if len(operands) != 1:
        raise InputError(f"{label} must hold the samples of one input, not of {len(operands)}")
    return operands[0]


def _index_rows(
    samples: Any, label: str, progress: Progress | None, is_shared: bool
) -> tuple[int, Callable[[int], Row | None]]:
    """The count, or 0 if the rows can only be asked for in order, and the function that gives them."""
    if isinstance(samples, (list, tuple)):
        return len(samples), lambda index: _row(samples[index], f"{label}[{index}]") if samples else None
    max_bytes = MAX_BYTES if is_shared else np.inf  # the library counts what it keeps itself
    rows = _limited_rows(samples, label, progress, max_bytes)
    if is_shared:
        held = list(rows)
        return len(held), lambda index: held[index] if held else None
    latest: dict[int, Row | None] = {}

    def row_at(index: int) -> Row | None:
        if index not in latest:
            latest.clear()
            latest[index] = next(rows, None)
        return latest[index]

    return 0, row_at


def _limited_rows(samples: Iterable[object], label: str, progress: Progress | None, max_bytes: float) -> Iterator[Row]:
    size = 0
    for index, sample in enumerate(samples):
        row = _row(sample, f"{label}[{index}]", copy=True)  # a generator may fill one buffer again and again
        size += sum(getattr(source.owner, "nbytes", 0) for source in row.values())
        if index == MAX_SAMPLES or size > max_bytes:
            excess = f"{MAX_SAMPLES} samples" if index == MAX_SAMPLES else f"{max_bytes / 2**30:.2g} GiB"
            raise LimitError(f"{label} has over {excess}; cut it short with itertools.islice, or give a folder")
        if progress:
            progress.note(None, b"reading samples", index, UNKNOWN_TOTAL)
            progress.show()
        yield row


def _row(sample: object, label: str, copy: bool = False) -> Row:
    if isinstance(sample, Mapping):
        return {str(name): _sample(value, label, copy) for name, value in sample.items()}
    parts = sample if isinstance(sample, (tuple, list)) else [sample]
    return {position: _sample(value, label, copy) for position, value in enumerate(parts)}


def _sample(value: object, label: str, copy: bool = False) -> Source:
    if isinstance(value, (str, os.PathLike)):
        if not os.path.isfile(c_string(value)):
            raise FileError(f"the sample '{os.fsdecode(value)}' is not a file")
        return Source(path=c_string(os.path.join(os.getcwd(), value) if copy else value))  # it may change folder too
    if isinstance(value, Frame) or is_pillow_image(value):
        image = image_of(value, copy) if isinstance(value, Frame) else image_of(pillow_frame(value))
        return Source(image, image=ctypes.pointer(image))
    array = dense_array(as_array(value, label), label, copy)
    return Source(array, array=ctypes.pointer(describe_array(array)))
