"""Fetches the benchmark's own models, and writes each as a corpus case. Needs requirements/bench-models.txt."""

# PyTorch and its companions are in an environment of their own, which `make lint` does not have.
# mypy: disable-error-code="import-not-found, import-untyped"

import argparse
import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bench.cache import DEFAULT_CACHE, fetched_cases
from bench.case import Array, ModelFile, channels_last
from bench.peers import reference_outputs
from bench.tenon import ROOT

RELATIVE_TOLERANCE = 1e-3  # of the largest expected magnitude
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
PHOTOS = ("bus.jpg", "zidane.jpg")  # the samples in Ultralytics' package; the first is every image model's input
LETTERING = (550, 326, 740, 356)  # the box of the first photo that holds a line of text on the bus
CROPS_PER_PHOTO = 8
TOKENS = 128

Box = tuple[int, int, int, int]
# Writes an ONNX model at the path, and perhaps a TFLite form beside it. Returns the inputs.
Recipe = Callable[[Path, "Hub"], list[Array]]


class Hub:
    """Hugging Face, and before it a folder of files that the user has already."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder and folder.resolve()

    def file(self, repository: str, name: str) -> Path:
        if self._folder and (path := self._folder / repository / name).exists():
            return path
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(repository, name))


def _photo(name: str = PHOTOS[0]) -> Image.Image:
    return Image.open(str(distribution("ultralytics").locate_file(f"ultralytics/assets/{name}")))


def _pixels(
    image: Image.Image, width: int, height: int, mean: Sequence[float] = (0,), std: Sequence[float] = (1,)
) -> Array:
    """A batch of one, channels first. `mean` and `std` apply to values from 0 to 1."""
    values = (np.asarray(image.resize((width, height))) / 255 - mean) / std
    return np.ascontiguousarray(np.moveaxis(values, -1, 0)[None], np.float32)


def _calibration_crops() -> Array:
    random, crops = np.random.default_rng(0), []
    for image in map(_photo, PHOTOS):
        for side in np.linspace(0.5, 1, CROPS_PER_PHOTO) * min(image.size):
            left, top = (random.uniform(0, length - side) for length in image.size)
            crops.append(_pixels(image.crop((left, top, left + side, top + side)), 224, 224, **IMAGENET))
    return np.concatenate(crops)


def _write_tflite(network: Any, image: Array, path: Path) -> None:
    """For LiteRT, by its makers' converter. The input is channels last, as LiteRT's kernels are."""
    import litert_torch
    import torch

    adapted = litert_torch.to_channel_last_io(network, args=[0]).eval()
    litert_torch.convert(adapted, (torch.tensor(channels_last(image)),)).export(str(path.with_suffix(".tflite")))


def _timm(name: str, path: Path, hub: Hub) -> list[Array]:
    import timm
    import torch

    weights = {"file": str(hub.file(f"timm/{name}", "model.safetensors"))}
    network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=weights).eval()
    image = _pixels(_photo(), 224, 224, **IMAGENET)
    torch.onnx.export(network, (torch.tensor(image),), path, external_data=False, verbose=False)
    _write_tflite(network, image, path)
    return [image]


def _yolo11n(path: Path, hub: Hub) -> list[Array]:
    """Ultralytics' network and exporter with seeded weights, since float32 times do not depend on their values."""
    import torch
    import ultralytics

    torch.manual_seed(0)
    detector, image = ultralytics.YOLO("yolo11n.yaml"), _pixels(_photo(), 640, 640)
    # With untrained batch norms the image would fade on its way, and a wrong early layer would go unnoticed.
    torch.optim.swa_utils.update_bn([torch.tensor(image)], detector.model)
    shutil.move(detector.export(format="onnx", simplify=False), path)
    network = detector.model.eval().fuse(verbose=False)
    network.model[-1].export = True  # the head then gives only the boxes and scores, as in the ONNX file
    _write_tflite(network, image, path)
    return [image]


def _ppocr(stage: str, box: Box | None, width: int, height: int, path: Path, hub: Hub) -> list[Array]:
    shutil.copyfile(hub.file(f"PaddlePaddle/PP-OCRv6_small_{stage}_onnx", "inference.onnx"), path)
    return [_pixels(_photo().crop(box), width, height, mean=(0.5,), std=(0.5,))[:, ::-1].copy()]  # BGR


def _minilm(path: Path, hub: Hub) -> list[Array]:
    from tokenizers import Tokenizer

    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hub.file(repository, "onnx/model.onnx"), path)
    tokenizer = Tokenizer.from_file(str(hub.file(repository, "tokenizer.json")))
    tokenizer.enable_truncation(TOKENS)
    text = tokenizer.encode((ROOT / "LICENSE").read_text(encoding="utf-8"))
    return [np.array([row], np.int64) for row in (text.ids, text.attention_mask, text.type_ids)]


RECIPES: dict[str, Recipe] = {
    "convnext-atto": partial(_timm, "convnext_atto.d2_in1k"),
    "deit-tiny": partial(_timm, "deit_tiny_patch16_224.fb_in1k"),
    "efficientnet-b0": partial(_timm, "efficientnet_b0.ra_in1k"),
    "minilm-l6": _minilm,
    "mobilenet-v2": partial(_timm, "mobilenetv2_100.ra_in1k"),
    "mobilenet-v3-large": partial(_timm, "mobilenetv3_large_100.ra_in1k"),
    "ppocr-v6-det": partial(_ppocr, "det", None, 480, 640),
    "ppocr-v6-rec": partial(_ppocr, "rec", LETTERING, 320, 48),
    "resnet18": partial(_timm, "resnet18.a1_in1k"),
    "resnet50": partial(_timm, "resnet50.a1_in1k"),
    "yolo11n": _yolo11n,
}
ALSO_IN_INT8 = ("mobilenet-v2", "resnet18", "resnet50")


def _write_case(name: str, folder: Path, hub: Hub) -> None:
    import onnx

    path = folder / "model.onnx"
    inputs = RECIPES[name](path, hub)
    expected = reference_outputs(ModelFile(path, inputs))
    for file, arrays in (("inputs.npz", inputs), ("expected.npz", expected)):
        np.savez(folder / file, allow_pickle=False, **{str(index): x for index, x in enumerate(arrays)})
    shapes = {port.name: x.shape for port, x in zip(onnx.load(path).graph.input, inputs, strict=True)}
    fields = {"model": path.name, "inputs": list(shapes), "input_shape": shapes, "tags": []}
    fields["tolerance"] = [RELATIVE_TOLERANCE * float(np.abs(y).max()) for y in expected]
    if (lite := path.with_suffix(".tflite")).exists():
        fields["channels_last_tflite"] = lite.name
    if name in ALSO_IN_INT8:
        fields["int8_samples"] = "samples.npy"
        np.save(folder / "samples.npy", _calibration_crops())
    (folder / "case.json").write_text(json.dumps(fields) + "\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.fetch", description=__doc__)
    add = parser.add_argument
    add("--cache", type=Path, default=DEFAULT_CACHE, metavar="DIR", help="where the benchmark keeps its models")
    add("--from", type=Path, dest="copies", metavar="DIR", help="use DIR/OWNER/REPOSITORY/FILE in place of a download")
    add("--check", action="store_true", help="fetch nothing; the exit status is 1 if a model is missing")
    args = parser.parse_args()
    cases, hub = fetched_cases(args.cache).resolve(), Hub(args.copies)
    missing = [name for name in RECIPES if not (cases / name).exists()]
    if args.check:
        return int(bool(missing))
    cases.mkdir(parents=True, exist_ok=True)
    # The exporters leave files in the working folder.
    with tempfile.TemporaryDirectory(dir=cases.parent) as work, contextlib.chdir(work):
        os.environ.update(
            HF_HUB_DISABLE_TELEMETRY="1", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=work
        )
        for name in missing:
            print(f"Fetching {name}", flush=True)
            folder = Path(work, name)
            folder.mkdir()
            try:
                _write_case(name, folder, hub)
            except OSError as error:  # which the hub's errors derive from
                print(f"{name} is left out of the benchmark: {error}", file=sys.stderr)
            else:
                folder.rename(cases / name)
    return 0


if __name__ == "__main__":
    sys.exit(main())
