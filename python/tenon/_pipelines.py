"""The functions that stand for the commands."""

from __future__ import annotations

import ctypes
import operator
import os
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from tenon._errors import Error, FileError, InputError, ModelError
from tenon._instances import Bundle
from tenon._job import OPTIONS, Job
from tenon._library import Bytes, FilePath, Group, Handle, InstanceOptions, ResultKind, c_string, call, lib
from tenon._model import Model, find_model
from tenon._port import Port
from tenon._scratch import keeps_names

Source = FilePath | bytes | bytearray | memoryview | Model

QUANTIZING = Group.MODEL | Group.QUANTIZE | Group.CONFIG
OPENING = Group.MODEL | Group.TARGET | Group.KEY
MAX_THREADS = 256


class Onnx(bytes):
    """The bytes of an ONNX file. `inputs`, `outputs` and `run` compile it when first used."""

    def save(self, path: FilePath) -> None:
        """Writes the file, in one step."""
        _save(self, path)

    @property
    def inputs(self) -> list[Port]:
        return self._model().inputs

    @property
    def outputs(self) -> list[Port]:
        return self._model().outputs

    def run(self, /, *arrays: object, **named: object) -> list[NDArray[Any]]:
        """As `Model.run`."""
        return self._model().run(*arrays, **named)

    def __repr__(self) -> str:
        return f"<tenon.Onnx of {len(self)} bytes>"

    __str__ = __repr__

    def __reduce__(self) -> tuple[type[Onnx], tuple[bytes]]:
        return Onnx, (bytes(self),)

    def _model(self) -> Model:
        if not hasattr(self, "_compiled"):
            self._compiled = compile(self)
        return self._compiled


def compile(
    path: Source | Sequence[Source] | None = None,
    *,
    output: FilePath | None = None,  # by name only, or a second model would be written over
    threads: int | None = None,
    isa: str | None = None,
    **options: object,
) -> Model:
    """Compiles a model, or a list of them, into a bundle, and saves it if `output` is given.

    With `calibration`, it is quantised first, as by `quantize`. `config` or `batch` may name the models instead.
    """
    paths = [path] if isinstance(path, (str, bytes, bytearray, memoryview)) or not isinstance(path, Sequence) else path
    settings = _instance_options(threads, isa)
    groups = QUANTIZING | OPENING | Group.BATCH | Group.BUNDLE
    with Job("compile", groups, options, (output, ResultKind.BUNDLE)) as job:
        files = [job.path(model) for model in paths]
        stored = binary = _compile(job, files)
        if not lib.tenon_is_bundle(lib.tenon_bytes_data(stored), lib.tenon_bytes_size(stored)):
            job.set("format", "binary")  # Intel HEX can be saved, but not run
            binary = _compile(job, files)
        try:
            bundle = _open(job, binary)
        except InputError:
            if "batch" not in job.given:
                raise
            job.set("key_config", job.given["batch"])  # which has encrypted the bundle
            bundle = _open(job, binary)
        model = Model(stored, Bundle(bundle, job.limits, settings), None)
    if isa is not None:  # otherwise nothing is made until a run: a model may be too large to run here
        model._instances.prepare()
    if output is not None:
        model.save(output)
    return model


def load(
    path: Source,
    *,
    model_id: int | None = None,
    threads: int | None = None,
    isa: str | None = None,
    **options: object,
) -> Model:
    """Reads a bundle, and gives its first model or that of `model_id`. Like `tenon run`, it compiles a model file."""
    settings = _instance_options(threads, isa)
    with Job("load", OPENING, options) as job:
        stored, bundle = _read(job, job.path(path))
        model = Model(stored, Bundle(bundle, job.limits, settings), _chosen_id(path, model_id))
    model._instances.prepare()
    return model


def convert(path: Source, output: FilePath | None = None, **options: object) -> Onnx:
    """Converts a model to standard ONNX, and saves it if `output` is given."""
    result = Bytes()
    with Job("convert", Group.MODEL | Group.ONNX, options, (output, ResultKind.ONNX)) as job:
        call(lib.tenon_convert, job.path(path), job.options, result.out)
    if output is not None:
        result.save(output)
    return Onnx(result)


def quantize(
    path: Source | None = None,
    calibration: object = None,
    output: FilePath | None = None,
    *,
    ranges_out: FilePath | None = None,
    **options: object,
) -> Onnx:
    """Quantises a float model to 8 bits, as QDQ ONNX, and saves it if `output` is given.

    `calibration` is a folder, a .npy file, an array of stacked samples, any iterable of samples, or a dict of those by
    input name. A sample is an array of the input's type and shape, an image's path or a Pillow image; for several
    inputs, a tuple, list or dict of them. An iterable is read once.
    """
    if output and ranges_out and os.path.realpath(c_string(output)) == os.path.realpath(c_string(ranges_out)):
        raise FileError(f"ranges_out '{os.fsdecode(ranges_out)}' is the output itself; choose another name")
    result, ranges = Bytes(), Bytes()
    options["calibration"] = calibration
    with Job("quantize", QUANTIZING | Group.ONNX, options, (output, ResultKind.ONNX), ranges_out) as job:
        call(lib.tenon_quantize_with_ranges, job.path(path), job.options, result.out, ranges.out)
    if ranges_out is not None:
        ranges.save(ranges_out)
    if output is not None:
        result.save(output)
    return Onnx(result)


def simulate(
    path: Source | None = None,
    quantized: Source | None = None,
    inputs: object = None,
    *more_inputs: object,
    report: FilePath | None = None,
    **options: object,
) -> dict[str, Any]:
    """Compares a float model with its quantised form, and returns what `tenon simulate --json` prints.

    `inputs` holds samples in any form that `quantize` takes. `report` is where to write the HTML page.
    """
    groups = Group.MODEL | Group.SIMULATE | Group.KEY | Group.CONFIG
    options["model_id"] = _chosen_id(quantized, options.get("model_id"))
    given = [] if inputs is None else [inputs, *more_inputs]
    if options.get("labels_csv") is not None and not all(map(keeps_names, given)):
        raise InputError("labels_csv cannot name the items of an iterable; give a folder, or an array of samples")
    findings, page = Bytes(), Bytes()
    with Job("simulate", groups | QUANTIZING if options.get("config") else groups, options, report=report) as job:
        models = job.path(path), job.path(quantized, "quantized")
        if not job.given.get("config") and None in models:
            raise TypeError("simulate() needs a float model and a quantised one, or config")
        operands = [c_string(operand) for samples in given for operand in job.scratch.operands(samples, "inputs")]
        page_out = None if report is None else page.out
        call(lib.tenon_simulate, *models, _strings(operands), len(operands), job.options, findings.out, page_out)
    if report is not None:
        _save(job.scratch.relabel(bytes(page).decode(), _as_html).encode(), report)
    return job.parse(findings)


def inspect(path: Source, *, model_id: int | None = None, **options: object) -> dict[str, Any]:
    """Describes a model or a bundle, as `tenon inspect --json` does."""
    text = Bytes()
    with Job("inspect", OPENING, options) as job:
        file = job.path(path)
        if model_id is None and not _is_bundle(job, file):
            call(lib.tenon_inspect, file, job.options, text.out)
        else:
            _, bundle = _read(job, file)
            call(lib.tenon_inspect_bundle, bundle, find_model(bundle, _chosen_id(path, model_id)), text.out)
    return job.parse(text)


def emit_c(path: Source | None, output: FilePath, **options: object) -> None:
    """Compiles a model to plain C99, in the folder `output`."""
    with Job("emit_c", QUANTIZING | Group.TARGET | Group.C, options) as job:
        call(lib.tenon_emit_c, job.path(path), job.options, c_string(output))


def _chosen_id(source: Source | None, model_id: Any) -> Any:
    """A Model stands for itself, not for the first of its bundle."""
    return source.id if model_id is None and isinstance(source, Model) else model_id


def _compile(job: Job, files: Sequence[bytes | None]) -> Bytes:
    result = Bytes()
    if len(files) == 1:  # which may be None, for `config` or `batch`
        call(lib.tenon_compile, files[0], job.options, result.out)
    else:
        call(lib.tenon_compile_many, _strings(files), len(files), job.options, result.out)
    return result


def _open(job: Job, stored: Bytes) -> Handle:
    bundle = Handle(lib.tenon_bundle_close, stored, job.options)
    call(lib.tenon_open_bundle_bytes, stored, job.options, bundle.out)
    return bundle


def _is_bundle(job: Job, file: bytes | None) -> bool:
    """With a key, nothing else will do."""
    if file is None:
        raise TypeError("a model or a bundle is needed, not None")
    return bool(lib.tenon_is_bundle_file(file)) or any(OPTIONS[name].group == Group.KEY for name in job.given)


def _read(job: Job, file: bytes | None) -> tuple[Bytes, Handle]:
    """A bundle is copied, because a mapped one would change with its file."""
    if not _is_bundle(job, file):
        stored = _compile(job, [file])
        return stored, _open(job, stored)
    label = os.fsdecode(file or b"")
    for name in job.given:
        if OPTIONS[name].group & (Group.MODEL | Group.TARGET):
            raise ModelError(f"InputConfiguration: {label}: a bundle is compiled already; give {name} to compile()")
    stored = Bytes()
    call(lib.tenon_bytes_load, file, job.limits, stored.out)
    try:
        return stored, _open(job, stored)
    except Error as error:
        raise type(error)(f"{label}: {error}") from None


def _instance_options(threads: int | None, isa: str | None) -> InstanceOptions:
    count = lib.tenon_default_threads() if threads is None else operator.index(threads)
    if not 1 <= count <= MAX_THREADS:
        raise InputError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads}")
    return InstanceOptions(ctypes.sizeof(InstanceOptions), count, None if isa is None else c_string(isa))


def _as_html(text: str) -> str:
    """As the library spells it."""
    return "".join(f"&#{ord(letter)};" if letter in "<>&\"'" else letter for letter in text)


def _save(data: bytes, path: FilePath) -> None:
    copy = Bytes()
    call(lib.tenon_bytes_copy, data, len(data), copy.out)
    copy.save(path)


def _strings(texts: Sequence[bytes | None]) -> object:
    return (ctypes.c_char_p * len(texts))(*texts)
