"""Scores image models in float, after `tenon quantize` and after NNCF's quantiser, and times Tenon's two."""

import argparse
import contextlib
import csv
import io
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bench.case import Array
from bench.tenon import tenon_module

# Both must be set before the imports, to turn off NNCF's and OpenVINO's telemetry.
os.environ["NNCF_CI"] = "1"
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]

GREY = 114  # what YOLO models are padded with
LEAST_SCORE, MOST_CANDIDATES, MOST_OVERLAP, MOST_BOXES = 0.01, 2000, 0.65, 100
TURNS, TURN_RUNS = 9, 10

Engine = Callable[[Array], Array]


# ---- Classifiers ----


def imagenet_pixels(image: Image.Image, side: int) -> Array:
    shorter = min(image.size)
    left, top = (image.width - shorter) / 2, (image.height - shorter) / 2
    square = image.resize((side, side), Image.Resampling.BILINEAR, (left, top, left + shorter, top + shorter))
    pixels: Array = (np.asarray(square) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels


def top1(outputs: Sequence[Array], files: Sequence[Path], folder: Path, side: int) -> float:
    with (folder / "labels.csv").open(newline="") as table:
        labels = {folder / row["file"]: int(row["label"]) for row in csv.DictReader(table)}
    return 100 * sum(int(y.argmax()) == labels[file] for y, file in zip(outputs, files, strict=True)) / len(files)


# ---- Detectors, whose rows are a centre, a size, an object's score and the classes' scores ----


def fitted_size(image: Image.Image, side: int) -> tuple[int, int]:
    factor = side / max(image.size)
    return round(image.width * factor), round(image.height * factor)


def letterboxed(image: Image.Image, side: int) -> Array:
    pixels, (width, height) = np.full((side, side, 3), GREY, np.float32), fitted_size(image, side)
    pixels[:height, :width] = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    return pixels


def from_cells(rows: Array, side: int) -> Array:
    """YOLOX leaves its boxes relative to the cells of three grids."""
    rows, first = rows.copy(), 0
    for stride in 8, 16, 32:
        count = side // stride
        level = rows[first : (first := first + count * count)]
        level[:, :2] = (level[:, :2] + np.stack(np.divmod(np.arange(count * count), count)[::-1], 1)) * stride
        level[:, 2:4] = np.exp(level[:, 2:4]) * stride
    return rows


def suppressed(rows: Array) -> Array:
    """The best boxes, each as left, top, width, height, score and class."""
    scores = (rows[:, 5:] * rows[:, 4:5]).ravel()
    best = np.argsort(-scores, kind="stable")[: min(MOST_CANDIDATES, int((scores > LEAST_SCORE).sum()))]
    row, kind = np.divmod(best, rows.shape[1] - 5)
    left = np.column_stack([rows[row, :2] - rows[row, 2:4] / 2, rows[row, 2:4], scores[best], kind])
    kept: list[Array] = []
    while len(left) and len(kept) < MOST_BOXES:
        box, left = left[0], left[1:]
        kept.append(box)
        ends = np.minimum(box[:2] + box[2:4], left[:, :2] + left[:, 2:4])
        shared = np.maximum(ends - np.maximum(box[:2], left[:, :2]), 0).prod(1)
        union = box[2:4].prod() + left[:, 2:4].prod(1) - shared
        left = left[(left[:, 5] != box[5]) | (shared <= MOST_OVERLAP * union)]
    return np.reshape(kept, (-1, 6))


def mean_precision(outputs: Sequence[Array], files: Sequence[Path], folder: Path, side: int) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truths: list[dict[str, Any]] = []
    for image, file in enumerate(files):
        size = np.array(fitted_size(Image.open(file), side))
        for line in (folder / "labels" / file.with_suffix(".txt").name).read_text().splitlines():
            kind, centre, extent = np.split(np.array(line.split(), float), [1, 3])
            box = {"bbox": [*(centre - extent / 2) * size, *extent * size], "area": (extent * size).prod()}
            truths.append(box | {"id": len(truths) + 1, "image_id": image, "category_id": int(kind[0]), "iscrowd": 0})
    found = np.concatenate([np.insert(suppressed(y[0]), 0, image, axis=1) for image, y in enumerate(outputs)])
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO()
        images, kinds = ([{"id": i} for i in range(count)] for count in (len(files), outputs[0].shape[-1] - 5))
        labels.dataset = {"info": {}, "images": images, "categories": kinds, "annotations": truths}
        labels.createIndex()
        comparison = COCOeval(labels, labels.loadRes(found), "bbox")
        for phase in comparison.evaluate, comparison.accumulate, comparison.summarize:
            phase()
    return 100 * float(comparison.stats[0])


@dataclass(frozen=True)
class Task:
    pixels: Callable[[Image.Image, int], Array]
    score: Callable[[Sequence[Array], Sequence[Path], Path, int], float]


TASKS = {
    "classifier": Task(imagenet_pixels, top1),
    "yolov5": Task(lambda image, side: letterboxed(image, side) / 255, mean_precision),
    "yolox": Task(
        lambda image, side: letterboxed(image, side)[..., ::-1],
        lambda outputs, files, folder, side: mean_precision(
            [from_cells(y[0], side)[None] for y in outputs], files, folder, side
        ),
    ),
}


# ---- Engines ----


def nncf_engines(file: Path, samples: Sequence[Array], ignored: list[str]) -> list[Engine]:
    """With its preset for convolutional networks, and with that for transformers."""
    import nncf
    import openvino

    nncf.disable_logging()
    core, engines = openvino.Core(), []
    for kind in None, nncf.ModelType.TRANSFORMER:
        with contextlib.redirect_stdout(io.StringIO()):
            model = nncf.quantize(
                core.read_model(file),
                nncf.Dataset(samples),
                preset=nncf.QuantizationPreset.MIXED,
                subset_size=len(samples),
                model_type=kind,
                ignored_scope=nncf.IgnoredScope(patterns=ignored),
            )
        engines.append(core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}))
    return [lambda x, engine=engine: engine(x)[0] for engine in engines]  # type: ignore[misc]


def speed_up(models: Sequence[Any], x: Array) -> float:
    """Of the second over the first, from each one's quickest run in alternating turns."""
    quickest = [np.inf] * len(models)
    for _ in range(TURNS):
        for index, model in enumerate(models):
            for _ in range(TURN_RUNS):
                start = time.perf_counter()
                model.run(x)
                quickest[index] = min(quickest[index], time.perf_counter() - start)
    return quickest[0] / quickest[1]


def table_row(file: Path, task: Task, folder: Path, ignored: list[str] | None) -> str:
    """Without `ignored`, NNCF is left out."""
    original = tenon_module().compile(file, threads=1)
    side, files = (
        original.inputs[0].shape[-1],
        {part: sorted((folder / part).iterdir()) for part in ("calibration", "test")},
    )

    def load(path: Path) -> Array:
        return np.ascontiguousarray(
            task.pixels(Image.open(path).convert("RGB"), side).transpose(2, 0, 1)[None], np.float32
        )

    def score(engine: Engine) -> float:
        return task.score([np.array(engine(load(path))) for path in files["test"]], files["test"], folder, side)

    samples = [load(path) for path in files["calibration"]]
    quantized = tenon_module().compile(file, threads=1, calibration=samples)
    ours = [f"{score(lambda x, model=model: model.run(x)[0]):.1f}" for model in (original, quantized)]  # type: ignore[misc]
    peer = "-" if ignored is None else f"{max(map(score, nncf_engines(file, samples, ignored))):.1f}"
    return f"| {file} | {' | '.join(ours)} | {peer} | {speed_up([original, quantized], samples[0]):.2f}x |"


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.accuracy", description=__doc__)
    parser.add_argument("folder", type=Path, help="with images in calibration/ and test/, and labels.csv or labels/")
    parser.add_argument("models", type=Path, nargs="+", help="ONNX files that take one square NCHW image")
    parser.add_argument("--task", choices=TASKS, default="classifier")
    parser.add_argument("--nncf-ignores", nargs="*", default=[], metavar="REGEX", help="layers that NNCF leaves alone")
    parser.add_argument("--without-nncf", action="store_true")
    args = parser.parse_args()
    print("| Model | Float | Tenon | NNCF | Speed-up |\n|---|---:|---:|---:|---:|")
    for file in args.models:
        print(
            table_row(file, TASKS[args.task], args.folder, None if args.without_nncf else args.nncf_ignores), flush=True
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
