"""Stands in for the module `onnxruntime`, on the CPU.

    import tenon.onnxruntime as ort

For a program that imports `onnxruntime` itself, set `sys.modules["onnxruntime"]` to this module first.
"""

from importlib.machinery import PathFinder as _PathFinder

import tenon as _tenon
from tenon._any_size import set_seed
from tenon.onnxruntime import capi
from tenon.onnxruntime._binding import IOBinding, OrtValue
from tenon.onnxruntime._file import ModelMetadata, NodeArg
from tenon.onnxruntime._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from tenon.onnxruntime._session import CPU as _CPU
from tenon.onnxruntime._session import InferenceSession

__version__ = "1.32.0"  # the release of ONNX Runtime that this follows, since programs choose their calls by it

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

# Programs also import ONNX Runtime's tools, such as onnxruntime.quantization. Those come from it, if it is installed.
if _installed := _PathFinder.find_spec("onnxruntime"):
    __path__ += _installed.submodule_search_locations or []


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Tenon {_tenon.__version__}, in place of ONNX Runtime {__version__}"


def _do_nothing(*_: object, **__: object) -> None:
    """Tenon has no log, no telemetry and no libraries for GPUs."""


get_all_providers = get_available_providers
set_default_logger_severity = set_default_logger_verbosity = _do_nothing
enable_telemetry_events = disable_telemetry_events = preload_dlls = _do_nothing
