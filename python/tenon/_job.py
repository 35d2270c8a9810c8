"""One call into the compiler: its options, its temporary files, its warnings and its errors."""

from __future__ import annotations

import itertools
import json
import numbers
import operator
import os
import re
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tenon._errors import Error, InputError, TenonWarning, printable
from tenon._library import Bytes, FilePath, Group, Handle, ResultKind, WarningCallback, c_string, call, lib, readable
from tenon._scratch import Scratch

_LISTED = itertools.takewhile(bool, map(lib.tenon_option_describe, itertools.count()))
OPTIONS = {info.contents.name.decode().replace("-", "_"): info.contents for info in _LISTED}
HEXADECIMAL = {"model_version": "{:x}", "load_address": "{:#x}"}
UNORDERED = {"keep_float", "channels_first", "limit"}
ONE_LINE = re.compile(rb"[^\0-\x1f{]{1,4096}")  # as a path is, and no model


class Job:
    """A context manager, to be used in the public function itself."""

    def __init__(
        self,
        function: str,
        groups: Group,
        options: Mapping[str, object],
        result: tuple[FilePath | None, ResultKind] | None = None,
        report: FilePath | None = None,
    ) -> None:
        """The call is to write `result` and `report`, so the library checks their paths and will not read them."""
        for name in options:
            if name not in OPTIONS or not OPTIONS[name].group & (groups | Group.LIMITS):
                raise TypeError(f"{function}() got an unexpected keyword argument '{name}'")
        self.given = {name: value for name, value in options.items() if value is not None}
        self.scratch = Scratch()
        self._warnings: list[bytes] = []
        self._summaries: list[bytes] = []
        # A KeyboardInterrupt would be lost in a callback that ran Python code. The user pointer is insert's index.
        on_warning, on_summary = WarningCallback(self._warnings.insert), WarningCallback(self._summaries.insert)
        self.options = Handle(lib.tenon_options_destroy, on_warning, on_summary)
        call(lib.tenon_options_create, self.options.out)
        lib.tenon_options_on_warning(self.options, on_warning, sys.maxsize)
        lib.tenon_options_on_summary(self.options, on_summary, sys.maxsize)
        self._result = result
        if report is not None:
            call(lib.tenon_options_reserve_output, self.options, c_string(report))

    def __enter__(self) -> Job:
        try:
            for name, value in self.given.items():
                if name != "calibration":
                    self.set(name, value)
            if self._result and self._result[0] is not None:  # its format is an option
                call(lib.tenon_options_reserve_result, self.options, c_string(self._result[0]), self._result[1])
            if "calibration" in self.given:  # last, so that a mistake does not use up a generator
                self.set("calibration", self.given["calibration"])
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.scratch.remove()
        if isinstance(error, Error):
            error.args = (self.scratch.relabel(str(error)),)
        for summary in self._summaries:
            print(printable(self.scratch.relabel(readable(summary))), file=sys.stderr)
        for message in dict.fromkeys(self._warnings):
            warnings.warn(printable(self.scratch.relabel(readable(message))), TenonWarning, stacklevel=3)

    @property
    def limits(self) -> int:
        return int(lib.tenon_options_limits(self.options) or 0)

    def set(self, name: str, value: object) -> None:
        for text in self._texts(name, value):
            call(lib.tenon_options_set, self.options, OPTIONS[name].name, c_string(text))

    def path(self, model: object, label: str = "model") -> bytes | None:
        """The path of a model that may be in memory."""
        if isinstance(model, (str, os.PathLike)):
            return c_string(model)
        if isinstance(model, bytes) and ONE_LINE.fullmatch(model):
            raise InputError(f"{label}: bytes stand for a file's contents, but these are text; give a path as a str")
        if hasattr(model, "__bytes__") or isinstance(model, (bytes, bytearray, memoryview)):
            return c_string(self.scratch.content(bytes(model), f"<{label}>"))
        if model is None:
            return None
        raise TypeError(f"{label} must be a path or a file's bytes, not {type(model).__name__}; save it first")

    def parse(self, report: Bytes) -> dict[str, Any]:
        """The library's JSON, without the names of temporary files."""

        def relabel(fields: dict[str, Any]) -> dict[str, Any]:
            return {key: self.scratch.relabel(item) if isinstance(item, str) else item for key, item in fields.items()}

        return dict(json.loads(bytes(report), object_hook=relabel))

    def _texts(self, name: str, value: Any) -> list[str]:
        """What would follow the option on a command line, each time that it is given."""
        if not OPTIONS[name].value_name:
            if value not in (False, True):
                raise TypeError(f"{name} must be True or False, not {value!r}")
            return ["true" if value else "false"]
        if name == "calibration":
            return self.scratch.operands(value, name)
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if name not in UNORDERED:
            _refuse_set(name, value)
        if name == "input_shape":
            return _shape_texts(value)
        if name == "constant" and isinstance(value, Mapping):
            return [f"{key}={self.scratch.file(item, f'constant[{key!r}]')}" for key, item in value.items()]
        if name == "limit" and isinstance(value, Mapping):
            return [f"{key.replace('_', '-')}={_text(name, item)}" for key, item in value.items()]
        if name in ("io_type", "input_type", "output_type") and not isinstance(value, str):
            return [np.dtype(value).name]
        if isinstance(value, (str, bytes, Mapping)) or not isinstance(value, Iterable):
            return [_text(name, value)]
        texts = [_text(name, item) for item in value]
        return texts if OPTIONS[name].repeatable else [",".join(texts)]


def _text(name: str, value: object) -> str:
    if isinstance(value, (str, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} cannot be of type {type(value).__name__}")  # the value might be a key
    if isinstance(value, numbers.Integral):
        return HEXADECIMAL.get(name, "{}").format(int(value))
    return repr(float(value))


def _refuse_set(name: str, value: object) -> None:
    if isinstance(value, (set, frozenset)):
        raise TypeError(f"{name} cannot take a set, which has no order; give a tuple")


def _shape_texts(shapes: object) -> list[str]:
    if isinstance(shapes, str):
        return [shapes]
    if isinstance(shapes, (list, tuple)) and shapes and all(isinstance(shape, str) for shape in shapes):
        return list(shapes)
    return [json.dumps(shapes, default=_plain_size)]


def _plain_size(value: Any) -> object:
    """Lets JSON write NumPy's integers and any kind of sequence."""
    _refuse_set("input_shape", value)
    return list(value) if isinstance(value, Iterable) else operator.index(value)
