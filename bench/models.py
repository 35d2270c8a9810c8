"""The models that the benchmark builds for itself."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import networks
from bench.cache import cached, modules
from bench.case import Case, ModelFile
from bench.peers import reference_outputs
from bench.write_onnx import to_onnx

RELATIVE_TOLERANCE = 1e-4  # of the largest expected magnitude


@dataclass(frozen=True)
class Model:
    name: str
    group: str
    describe: Callable[[], networks.Network]


MODELS = [
    Model("resnet18", "float32", networks.resnet18),
    Model("resnet50", "float32", networks.resnet50),
    Model("mobilenet-v2", "float32", networks.mobilenet_v2),
]
TRIVIAL = Model("trivial", "call overhead", networks.trivial)


def _to_tflite(net: networks.Network) -> bytes:
    from bench.write_tflite import network_to_tflite  # loads TensorFlow, which a warm cache never needs

    return network_to_tflite(net)


def build_case(model: Model, cache: Path) -> Case:
    net = model.describe()
    onnx = cached(cache, f"{model.name}.onnx", modules("networks", "write_onnx"), lambda: to_onnx(net))
    tflite = cached(cache, f"{model.name}.tflite", modules("networks", "write_tflite"), lambda: _to_tflite(net))
    image = np.random.default_rng(0).standard_normal((1, net.image.channels, net.size, net.size), np.float32)
    source = ModelFile(onnx, [image])
    for_peers = [source, ModelFile(tflite, [np.ascontiguousarray(image.transpose(0, 2, 3, 1))])]
    expected = reference_outputs(source)
    tolerances = [RELATIVE_TOLERANCE * float(np.abs(output).max()) for output in expected]
    return Case(model.name, model.group, source, for_peers, expected, tolerances)
