"""The parts of include/tenon that the module uses. ctypes releases the GIL during every call.

A struct may leave out the last fields of its C namesake.
"""

import ctypes
import os
import weakref
from collections.abc import Callable
from ctypes import POINTER, Structure, c_char, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from enum import IntEnum, IntFlag
from importlib.resources import files
from typing import Any

from tenon._errors import BY_STATUS, Error, InputError

FilePath = str | os.PathLike[str]
Dims = c_int64 * 8
WarningCallback = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)
ProgressCallback = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_size_t, c_size_t)
CANCELLED = 11
COLOR_GREY = 2


class ResultKind(IntEnum):
    ONNX = 1
    BUNDLE = 2


class Group(IntFlag):
    MODEL = 1
    QUANTIZE = 2
    ONNX = 4
    SIMULATE = 8
    CONFIG = 16
    BUNDLE = 32
    KEY = 64
    BATCH = 128
    TARGET = 256
    C = 512
    LIMITS = 1024
    SELECT = 2048
    RUN = 4096


class ErrorInfo(Structure):
    _fields_ = (("status", c_int), ("message", c_char * 4092))


class OptionInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("value_name", c_char_p),
        ("help", c_char_p),
        ("group", c_uint32),
        ("repeatable", c_uint32),
    )


class ModelInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("id", c_uint32),
        ("version", c_uint32),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
    )


class PortInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_uint32),
        ("dims", Dims),
        ("bytes", c_size_t),
        ("scale", c_float),
        ("zero_point", c_int32),
        ("preprocess", c_void_p),
        ("bounded_axes", c_uint32),
        ("least_dims", Dims),
        ("size_names", c_char_p * 8),
        ("class_count", c_size_t),
        ("holds_boxes", c_uint32),
    )


class MetadataEntry(Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class InstanceOptions(Structure):
    _fields_ = (("struct_size", c_size_t), ("threads", c_uint32), ("isa", c_char_p))


class Image(Structure):
    _fields_ = (
        ("pixels", c_void_p),
        ("width", c_uint32),
        ("height", c_uint32),
        ("stride", c_size_t),
        ("format", c_int),
    )


class Planes(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("format", c_int),
        ("starts", c_void_p * 3),
        ("strides", c_size_t * 3),
        ("matrix", c_uint32),
        ("full_range", c_uint32),
    )


class Preprocess(Structure):
    _fields_ = (("struct_size", c_uint32), ("channels_first", c_uint32), ("color", c_uint32))


class PlacementInfo(Structure):
    _fields_ = (("x", ctypes.c_double * 3), ("y", ctypes.c_double * 3), ("width", c_uint32), ("height", c_uint32))


class Array(Structure):
    _fields_ = (("dtype", c_int), ("rank", c_uint32), ("dims", Dims), ("bytes", c_size_t), ("data", c_void_p))


class Source(Structure):
    def __init__(self, owner: object = None, **fields: object) -> None:
        """`owner` holds the memory that the fields point to."""
        super().__init__(ctypes.sizeof(Source), **fields)
        self.owner = owner


SampleCallback = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t, POINTER(Source), c_void_p)
Source._fields_ = (
    ("struct_size", c_size_t),
    ("path", c_char_p),
    ("bytes", c_void_p),
    ("size", c_size_t),
    ("array", POINTER(Array)),
    ("image", POINTER(Image)),
    ("read_sample", SampleCallback),
    ("user", c_void_p),
    ("sample_count", c_size_t),
)

# A letter for each type: `e` is the tenon_error of a function that returns a status.
_TYPES: dict[str, Any] = {
    "p": c_void_p,
    "s": c_char_p,
    "z": c_size_t,
    "u": c_uint32,
    "q": ctypes.c_uint64,
    "i": c_int,
    "e": c_void_p,
}

# Each function's result and arguments.
SIGNATURES: dict[str, tuple[Any, str]] = {
    "tenon_version": (c_char_p, ""),
    "tenon_dtype_name": (c_char_p, "i"),
    "tenon_default_threads": (c_uint32, ""),
    "tenon_option_describe": (POINTER(OptionInfo), "z"),
    "tenon_options_create": (c_int, "pe"),
    "tenon_options_destroy": (None, "p"),
    "tenon_options_set": (c_int, "psse"),
    "tenon_check_scaling": (c_int, "ppe"),
    "tenon_options_on_warning": (None, "ppp"),
    "tenon_options_on_summary": (None, "ppp"),
    "tenon_options_on_progress": (None, "ppp"),
    "tenon_options_cancel": (None, "p"),
    "tenon_options_add_source": (c_int, "pspe"),
    "tenon_options_reserve_output": (c_int, "pse"),
    "tenon_options_reserve_result": (c_int, "psie"),
    "tenon_options_limits": (c_void_p, "p"),
    "tenon_bytes_copy": (c_int, "pzpe"),
    "tenon_bytes_map": (c_int, "sppe"),
    "tenon_bytes_data": (c_void_p, "p"),
    "tenon_bytes_size": (c_size_t, "p"),
    "tenon_bytes_save": (c_int, "pse"),
    "tenon_bytes_free": (None, "p"),
    "tenon_compile_many": (c_int, "pzppe"),
    "tenon_convert": (c_int, "sppe"),
    "tenon_quantize_with_ranges": (c_int, "spppe"),
    "tenon_simulate": (c_int, "sspzpppe"),
    "tenon_emit_c": (c_int, "spse"),
    "tenon_inspect": (c_int, "sppe"),
    "tenon_is_bundle": (c_int, "pz"),
    "tenon_load": (c_int, "sppe"),
    "tenon_open_bundle": (c_int, "sppe"),
    "tenon_bundle_close": (None, "p"),
    "tenon_bundle_model_count": (c_size_t, "p"),
    "tenon_bundle_model": (c_void_p, "pz"),
    "tenon_model_describe": (POINTER(ModelInfo), "p"),
    "tenon_model_is_stateful": (c_int, "p"),
    "tenon_model_input": (POINTER(PortInfo), "pz"),
    "tenon_model_output": (POINTER(PortInfo), "pz"),
    "tenon_class_name": (c_char_p, "pzz"),
    "tenon_model_metadata": (MetadataEntry, "pz"),
    "tenon_instance_bytes": (c_size_t, "pp"),
    "tenon_instance_create_within": (c_int, "ppppe"),
    "tenon_instance_destroy": (None, "p"),
    "tenon_set_input_shape": (c_int, "ppzpe"),
    "tenon_run": (c_int, "ppppe"),
    "tenon_output_data": (c_void_p, "ppz"),
    "tenon_output_shape": (c_size_t, "ppzp"),
    "tenon_reset_state": (None, "pp"),
    "tenon_set_seed": (None, "ppq"),
    "tenon_convert_array": (c_int, "pppe"),
    "tenon_samples_open_within": (c_int, "spppe"),
    "tenon_samples_close": (None, "p"),
    "tenon_samples_count": (c_size_t, "p"),
    "tenon_samples_get_form": (c_int, "p"),
    "tenon_samples_read": (c_int, "pzpe"),
    "tenon_samples_shape": (c_size_t, "pp"),
    "tenon_image_shape": (c_int, "pppe"),
    "tenon_image_scratch_bytes": (c_size_t, "pp"),
    "tenon_image_to_input": (c_int, "ppppze"),
    "tenon_image_placement": (c_int, "pppe"),
    "tenon_box_to_frame": (None, "ppp"),
    "tenon_image_read_within": (c_int, "sppe"),
    "tenon_image_free": (None, "p"),
}

lib = ctypes.CDLL(str(files("tenon") / "libtenon.so"))
for _name, (_result, _arguments) in SIGNATURES.items():
    getattr(lib, _name).restype = _result
    getattr(lib, _name).argtypes = [_TYPES[letter] for letter in _arguments]
DTYPES = {lib.tenon_dtype_name(number).decode(): number for number in range(1, 14)}


def call(function: Callable[..., int], *arguments: object) -> None:
    """Calls a function that returns a status, and raises its error."""
    error = ErrorInfo()
    if status := function(*arguments, ctypes.byref(error)):
        raise BY_STATUS.get(status, Error)(readable(error.message))


def readable(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def c_string(text: FilePath) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise InputError(f"{os.fspath(text)!r} holds a NUL character")
    return encoded


class Handle:
    """An object of the library's, which is freed along with this one. Functions take it as a pointer."""

    def __init__(self, free: Callable[[c_void_p], None], *needs: object) -> None:
        """`needs` are kept alive until then."""
        self._as_parameter_ = c_void_p()
        finalizer = weakref.finalize(self, lambda pointer, _: free(pointer), self._as_parameter_, needs)
        finalizer.atexit = False  # a daemon thread may still be using it

    @property
    def out(self) -> object:
        """The argument through which a function gives the object. It holds this one, which a call may outlast."""
        pointer = ctypes.pointer(self._as_parameter_)
        pointer.handle = self  # type: ignore[attr-defined]
        return pointer


class Bytes(Handle):
    def __init__(self) -> None:
        super().__init__(lib.tenon_bytes_free)

    @classmethod
    def of(cls, data: bytes) -> "Bytes":
        copy = cls()
        call(lib.tenon_bytes_copy, data, len(data), copy.out)
        return copy

    def __bytes__(self) -> bytes:
        return bytes((c_char * lib.tenon_bytes_size(self)).from_address(lib.tenon_bytes_data(self)))

    def save(self, path: FilePath) -> None:
        call(lib.tenon_bytes_save, self, c_string(path))
