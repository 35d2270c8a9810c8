"""InferenceSession."""

from __future__ import annotations

import copy
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon._any_size import AnySize, blank, explain
from tenon._errors import Error, InputError, ModelError, TenonWarning, UnsupportedError
from tenon.onnxruntime import _outputs
from tenon.onnxruntime._binding import IOBinding, OrtValue
from tenon.onnxruntime._errors import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile, Unsupported
from tenon.onnxruntime._file import TENSOR_TYPES, ModelMetadata, NodeArg, OnnxFile, tensor_type
from tenon.onnxruntime._options import WEIGHTS_FOLDER, RunOptions, SessionOptions

CPU = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None


class InferenceSession:
    """An ONNX model, which is compiled for the sizes of the inputs that it is given. Threads may share it."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **_: object,
    ) -> None:
        if not isinstance(path_or_bytes, (str, bytes, os.PathLike)):
            raise TypeError(f"the model must be a path or bytes, not {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError("sess_options must be a SessionOptions of tenon.onnxruntime, or None")
        # Optimum and InsightFace read these three attributes of ONNX Runtime's.
        self._providers, self._provider_options = self.get_providers(), self.get_provider_options()
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._options = options = copy.deepcopy(sess_options or SessionOptions())
        self.set_providers(providers, provider_options)
        for setting in "enable_profiling", "optimized_model_filepath":
            if getattr(options, setting):
                warnings.warn(f"Tenon writes no file for {setting}", TenonWarning, stacklevel=2)
        self._file = file = _read(path_or_bytes, options)
        for port in file.inputs:
            _dtype_of(port)
        threads = max(options.intra_op_num_threads, 0) or None
        # Ranges can change which kernels run, and so the last bits of a result.
        self._model = AnySize(file.for_inputs, threads, is_exact=options.use_deterministic_compute)
        try:
            self._outputs = {port.name: port for port in _outputs.describe(file, self._infer_outputs())}
        except UnsupportedError as error:
            raise Unsupported(explain(error)) from None
        except ModelError as error:
            raise InvalidGraph(explain(error)) from None

    def _infer_outputs(self) -> _outputs.Inferred:
        file = self._file
        blanks = {}
        for port in file.inputs:
            shape = tuple(size for size in port.shape if isinstance(size, int))
            if len(shape) < len(port.shape) or port.name in file.rankless:
                return _outputs.from_inspection(file)
            blanks[port.name] = blank(shape, _dtype_of(port))
        compiled = self._model.prepare(blanks)
        return _outputs.from_model(compiled.model) if compiled else {}

    def get_inputs(self) -> list[NodeArg]:
        return _copies(self._file.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _copies([self._outputs[port.name] for port in self._file.outputs])

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _copies(self._file.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._file.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Providers = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        """As in ONNX Runtime, the CPU takes the place of a provider that is missing, with a warning."""
        if providers is not None and provider_options is not None and len(providers) != len(provider_options):
            raise ValueError("provider_options must have one entry for each of the providers")
        for provider in [providers] if isinstance(providers, str) else providers or ():
            if (name := provider if isinstance(provider, str) else provider[0]) != CPU:
                warnings.warn(f"Tenon has no {name}, and runs the model on the CPU", TenonWarning, stacklevel=2)

    def enable_fallback(self) -> None:
        """There is only one provider, and so none to fall back to."""

    disable_fallback = enable_fallback

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty when none was written."""
        return ""

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the outputs of these names, or else all of them."""
        ports, feeds = self._choose(output_names), self._check(input_feed)
        if run_options and run_options.terminate:
            raise Fail("the run's options have `terminate` set")
        try:
            compiled, arrays = self._model.run(feeds)
        except UnsupportedError as error:
            raise Unsupported(explain(error)) from None
        except Error as error:
            is_index = isinstance(error, InputError) and "index" in str(error)
            raise (InvalidArgument if is_index else Fail)(explain(error)) from None
        return _outputs.collect(ports, compiled.model, arrays)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(result) for result in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback` on another thread with the outputs, `user_data` and the message of any error."""

        def work(feeds: Mapping[str, Any]) -> None:
            try:
                results, problem = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                results, problem = [], str(error)
            callback(results, user_data, problem)

        self._require_inputs(input_feed)
        threading.Thread(target=work, args=[dict(input_feed)], name="tenon").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise ValueError("this IOBinding belongs to another session")
        if not iobinding._outputs:
            raise RuntimeError("no output is bound; call bind_output() first")
        try:
            results = self.run(list(iobinding._outputs), iobinding._inputs, run_options)
        except (Error, ValueError) as error:
            raise RuntimeError(str(error)) from None
        iobinding._store(results)

    def _choose(self, names: Sequence[str] | None) -> list[NodeArg]:
        if names and isinstance(names, str):
            raise TypeError("output_names must be a list of names, or None")
        try:
            return [self._outputs[name] for name in names or [port.name for port in self._file.outputs]]
        except KeyError as error:
            raise InvalidArgument(f"{error} names no output; the model gives {list(self._outputs)}") from None

    def _require_inputs(self, given: Mapping[str, Any]) -> None:
        if missing := [port.name for port in self._file.inputs if port.name not in given]:
            raise ValueError(f"the inputs {missing} are missing; {list(given)} were given")

    def _check(self, given: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        self._require_inputs(given)
        ports = self._file.feedable
        for name, value in given.items():
            if name not in ports and value is not None:
                raise InvalidArgument(f"'{name}' names no input; the model takes {list(ports)}")
        if empty := [port.name for port in self._file.inputs if given[port.name] is None]:
            raise Fail(f"the inputs {empty} are None")
        return {name: _as_input(given[name], port) for name, port in ports.items() if given.get(name) is not None}


def _read(model: str | bytes | os.PathLike[str], options: SessionOptions) -> OnnxFile:
    if isinstance(model, bytes):
        folder = options._entries.get(WEIGHTS_FOLDER)
        return OnnxFile("model", model, [Path(folder)] if folder else [], options._sizes)
    path = Path(model)
    try:
        content = path.read_bytes()
    except OSError as error:
        kind = {FileNotFoundError: NoSuchFile, IsADirectoryError: InvalidProtobuf}.get(type(error), Fail)
        raise kind(f"cannot read '{path}': {error.strerror}") from None
    return OnnxFile(path.name, content, [path.parent, path.resolve().parent], options._sizes)


def _dtype_of(port: NodeArg) -> np.dtype[Any]:
    if port.type not in TENSOR_TYPES:
        raise Unsupported(
            f"input '{port.name}' is a {port.type}, but Tenon takes only tensors of NumPy's numbers and bools; "
            "move the step that reads it out of the model"
        )
    return TENSOR_TYPES[port.type]


def _as_input(value: object, port: NodeArg) -> NDArray[Any]:
    dtype = _dtype_of(port)
    if not isinstance(value, (np.ndarray, list, OrtValue)):
        raise RuntimeError(f"input '{port.name}' takes an array, a list or an OrtValue, not {type(value).__name__}")
    array = np.asarray(value, dtype if isinstance(value, list) else None)
    if array.dtype != dtype:
        if array.dtype.name != dtype.name:
            raise InvalidArgument(f"input '{port.name}' takes a {port.type}, not a {tensor_type(array.dtype)}")
        array = array.astype(dtype)  # of the other byte order
    if port.shape and (
        array.ndim != len(port.shape)
        or any(size != wanted and isinstance(wanted, int) for size, wanted in zip(array.shape, port.shape, strict=True))
    ):
        raise InvalidArgument(f"input '{port.name}' takes the shape {port.shape}, not {list(array.shape)}")
    return array


def _copies(ports: Sequence[NodeArg]) -> list[NodeArg]:
    """Callers change the shapes that they are given, to fill in the open sizes."""
    return [NodeArg(port.name, port.type, list(port.shape)) for port in ports]
