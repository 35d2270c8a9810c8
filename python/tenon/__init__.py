"""Compiles, quantises and runs Keras, TFLite, ONNX and PyTorch models.

    model = tenon.compile("model.h5")
    scores = model.run(x)[0]

Keyword options are those of the `tenon` command, with underscores for dashes.
"""

from tenon._detections import Detections
from tenon._errors import Error, FileError, InputError, LimitError, ModelError, TenonWarning, UnsupportedError
from tenon._frame import Frame
from tenon._library import lib as _lib
from tenon._model import Model
from tenon._pipelines import Onnx, compile, convert, emit_c, inspect, load, load_mapped, quantize, simulate
from tenon._placement import Placement
from tenon._port import Port

__version__: str = _lib.tenon_version().decode()

__all__ = [
    "Detections",
    "Error",
    "FileError",
    "Frame",
    "InputError",
    "LimitError",
    "Model",
    "ModelError",
    "Onnx",
    "Placement",
    "Port",
    "TenonWarning",
    "UnsupportedError",
    "compile",
    "convert",
    "emit_c",
    "inspect",
    "load",
    "load_mapped",
    "quantize",
    "simulate",
]

# Tracebacks, help and pickles then give the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
