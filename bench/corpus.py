"""Reads a folder of real models with their inputs and expected outputs. README.md gives the layout."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench import tenon
from bench.cache import cached, fetched_cases, modules
from bench.case import Array, Case, ModelFile, channels_last, sqnr_db
from bench.peers import reference_outputs

SQNR_MARGIN_DB = 3
LEFT_OUT = {"hybrid", "refuse"}
# How the names end of the cases that join the fetched models in the main groups.
MAIN_CASES = {
    "float32": ("blazeface-fp16", "fastestdet", "selfie-fp16", "silero-vad"),
    "int8": ("mobilenet-v2-int8",),
    "tiny": ("tiny-anomaly-int8", "tiny-kws-int8", "tiny-resnet-int8", "tiny-vww-int8"),
}


def _fields(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "case.json").read_bytes()))


def _tags(folder: Path) -> set[str]:
    return set(_fields(folder)["tags"])


def folders(corpus: Path) -> list[Path]:
    return [path.parent for path in sorted(corpus.glob("*/case.json")) if not LEFT_OUT & _tags(path.parent)]


def group_of(folder: Path) -> str:
    other = "other-int8" if "quantized" in _tags(folder) else "other-float32"
    return next((group for group, endings in MAIN_CASES.items() if folder.name.endswith(endings)), other)


def _arrays(path: Path) -> list[Array]:
    with np.load(path) as archive:
        return [archive[str(index)] for index in range(len(archive.files))]


def _make_activations_unsigned(graph: onnx.GraphProto) -> None:
    """The same numbers, 128 higher. On x86, ONNX Runtime's fast integer kernels want uint8, and it leaves an int8
    tensor that has several readers to float kernels."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    outputs = {port.name for port in graph.output}
    for maker in graph.node:
        if maker.op_type != "QuantizeLinear" or maker.input[0] in constants or maker.output[0] in outputs:
            continue
        readers = [node for node in graph.node if maker.output[0] in node.input]
        zeros = [constants.get(node.input[-1]) for node in [maker, *readers]]
        signed = [zero for zero in zeros if zero and zero.data_type == onnx.TensorProto.INT8]
        if len(signed) < len(zeros) or any(node.op_type != "DequantizeLinear" for node in readers):
            continue
        for index, (node, zero) in enumerate(zip([maker, *readers], signed, strict=True)):
            node.input[-1] = f"{maker.output[0]}_unsigned_zero_{index}"
            shifted = (onnx.numpy_helper.to_array(zero).astype(np.int16) + 128).astype(np.uint8)
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(shifted), node.input[-1]))
    del graph.value_info[:]


def _fixed_onnx(path: Path, inputs: Mapping[str, Array], constants: Mapping[str, Array]) -> bytes:
    """Gives the peers all that Tenon is told: fixed shapes and constants. Weights listed as inputs stop being
    inputs, since ONNX Runtime would not optimise them."""
    model = onnx.load(path)
    model.ir_version = max(model.ir_version, 4)  # earlier versions require every weight to be an input
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in constants.items())
    if any(node.op_type == "QuantizeLinear" for node in model.graph.node):
        _make_activations_unsigned(model.graph)
    del model.graph.input[:]
    for name, x in inputs.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, x.shape))
    return bytes(model.SerializeToString())


def _converted_keras(source: ModelFile) -> bytes:
    """Empty if TensorFlow cannot convert the model, so that the failure is cached too."""
    from bench.keras_files import keras_to_tflite  # loads TensorFlow, which a warm cache never needs

    try:
        return keras_to_tflite(source)
    except Exception as error:  # Keras and the converter raise many unrelated types
        print(f"{source.path} cannot be converted for the peers: {str(error)[:300]}", file=sys.stderr)
        return b""


def read_case(folder: Path, group: str, cache: Path) -> Case:
    fields = _fields(folder)
    original = ModelFile(folder / fields["model"], _arrays(folder / "inputs.npz"))
    inputs = dict(zip(fields["inputs"], original.inputs, strict=True))
    constants = {name: inputs.pop(name) for name in fields.get("constants", [])}
    source = ModelFile(original.path, list(inputs.values()))

    def derived(given: ModelFile, suffix: str, module: str, make: Callable[[], bytes]) -> list[ModelFile]:
        sources = [source.path, folder / "case.json", folder / "inputs.npz", *modules(module)]
        path = cached(cache, folder.name + suffix, sources, make)
        return [ModelFile(path, given.inputs)] if path.stat().st_size else []

    if source.path.suffix == ".tflite":
        for_peers = [original]
    elif source.path.suffix == ".onnx":
        # The original stays on offer, since folding a constant condition can defeat a peer's optimiser.
        for_peers = derived(source, ".onnx", "corpus", lambda: _fixed_onnx(source.path, inputs, constants))
        for_peers.append(original)
    else:
        for_peers = derived(original, ".tflite", "keras_files", lambda: _converted_keras(original))
    if "channels_last_tflite" in fields:
        for_peers.append(ModelFile(folder / fields["channels_last_tflite"], list(map(channels_last, source.inputs))))

    shapes = {name: x.shape for name, x in inputs.items()} if "input_shape" in fields else {}
    expected = _arrays(folder / "expected.npz")
    return Case(folder.name, group, source, for_peers, expected, fields["tolerance"], shapes, constants)


def _quantized_case(folder: Path, name: str, cache: Path) -> Case:
    """A rounding that falls the other way spreads through the later layers, so two right int8 engines differ by
    nearly as much as either does from float. The allowance is therefore set by the quantisation's own noise."""
    fields = _fields(folder)
    original, samples = folder / fields["model"], folder / fields["int8_samples"]
    sources = [original, samples, *tenon.quantizer_sources()]
    path = cached(cache, f"{name}.onnx", sources, lambda: tenon.quantize(original, samples))
    source = ModelFile(path, _arrays(folder / "inputs.npz"))
    expected = reference_outputs(source)
    least = min(map(sqnr_db, expected, _arrays(folder / "expected.npz"))) - SQNR_MARGIN_DB
    return Case(name, "int8", source, [source], expected, [], least_sqnr_db=least)


def read_cases(corpus: Path | None, cache: Path, wanted: Callable[[str, str], bool]) -> Iterator[Case]:
    """The fetched cases and those of a corpus, if `wanted` takes their name and group."""
    for folder in folders(fetched_cases(cache)):
        if wanted(folder.name, "float32"):
            yield read_case(folder, "float32", cache)
        if "int8_samples" in _fields(folder) and wanted(name := f"{folder.name}-int8", "int8"):
            yield _quantized_case(folder, name, cache)
    for folder in folders(corpus) if corpus else []:
        if wanted(folder.name, group := group_of(folder)):
            yield read_case(folder, group, cache)
