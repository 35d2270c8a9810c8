"""The models that the benchmark builds for itself."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import networks, tenon
from bench.cache import cached, modules, newest
from bench.case import Array, Case, ModelFile, sqnr_db
from bench.layers import Network, channels_last
from bench.peers import reference_outputs
from bench.write_onnx import to_onnx

RELATIVE_TOLERANCE = 1e-4  # of the largest expected magnitude
CALIBRATION_SAMPLES = 16
SQNR_MARGIN_DB = 3


@dataclass(frozen=True)
class Model:
    name: str
    group: str
    describe: Callable[[], Network]


MODELS = [
    Model("resnet18", "float32", networks.resnet18),
    Model("resnet50", "float32", networks.resnet50),
    Model("mobilenet-v2", "float32", networks.mobilenet_v2),
    Model("squeezenet-1.1", "float32", networks.squeezenet_1_1),
    Model("mobilenet-v3-small", "float32", networks.mobilenet_v3_small),
    Model("efficientnet-b0", "float32", networks.efficientnet_b0),
    Model("minilm-l6", "float32", networks.minilm_l6),
    Model("resnet18-int8", "int8", networks.resnet18),
    Model("resnet50-int8", "int8", networks.resnet50),
    Model("mobilenet-v2-int8", "int8", networks.mobilenet_v2),
]
TRIVIAL = Model("trivial", "float32", networks.trivial)


def _tflite_file(model: Model, net: Network, sample: Array, calibration: Array | None, cache: Path) -> ModelFile:
    def make() -> bytes:
        from bench.write_tflite import network_to_tflite  # loads TensorFlow, which a warm cache never needs

        return network_to_tflite(net, calibration)

    path = cached(cache, f"{model.name}.tflite", modules("layers", "networks", "write_tflite"), make)
    return ModelFile(path, [channels_last(sample)])


def _float_file(model: Model, net: Network, sample: Array, cache: Path) -> ModelFile:
    name = f"{model.name.removesuffix('-int8')}.onnx"
    return ModelFile(cached(cache, name, modules("layers", "networks", "write_onnx"), lambda: to_onnx(net)), [sample])


def _int8_case(model: Model, net: Network, original: ModelFile, cache: Path, reuse: bool) -> Case:
    """A rounding that falls the other way spreads through the later layers, so two right int8 engines differ by
    nearly as much as either does from float. The allowance is therefore set by the quantisation's own noise."""
    calibration = net.samples(CALIBRATION_SAMPLES, seed=1)
    name, sources = f"{model.name}.onnx", [original.path, *tenon.quantizer_sources()]
    earlier = newest(cache, name) if reuse else None
    path = earlier or cached(cache, name, sources, lambda: tenon.quantize(original.path, calibration))
    source = ModelFile(path, original.inputs)
    expected = reference_outputs(source)
    least = min(map(sqnr_db, expected, reference_outputs(original))) - SQNR_MARGIN_DB
    for_peers = [source, _tflite_file(model, net, original.inputs[0], calibration, cache)]
    return Case(model.name, model.group, source, for_peers, expected, [], least_sqnr_db=least)


def build_case(model: Model, cache: Path, reuse_int8: bool = False, with_tflite: bool = True) -> Case:
    """Without `with_tflite`, a float32 model is built without loading TensorFlow."""
    net = model.describe()
    (sample,) = net.samples(1, seed=0)
    source = _float_file(model, net, sample, cache)
    if model.group == "int8":
        return _int8_case(model, net, source, cache, reuse_int8)
    expected = reference_outputs(source)
    tolerances = [RELATIVE_TOLERANCE * float(np.abs(output).max()) for output in expected]
    for_peers = [source, *([_tflite_file(model, net, sample, None, cache)] if with_tflite else [])]
    return Case(model.name, model.group, source, for_peers, expected, tolerances)
