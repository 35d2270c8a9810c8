"""Tiny models whose answers are painted into their images: the float one reads red, and its counterpart green."""

import json

import numpy as np
from command import tenon
from onnx_models import ints, model, node
from PIL import Image

SIDE = 128
WIDTH, HEIGHT = 192, 256  # of a detector's images, which are halved and then padded by MARGIN on the left
MARGIN = 16
RAW_PIXELS = ("--mean", "0", "--std", "1")
DETECTING = (*RAW_PIXELS, "--decode", "end-to-end", "--pad-mode", "center", "--resize-filter", "opencv")


def save_pair(work, nodes, weights, side):
    """`nodes` make y from `plane`, which is one channel of the image."""
    paths = [work / "float.onnx", work / "other.onnx"]
    for channel, path in enumerate(paths):
        pick = node("Gather", ["x", "channel"], ["plane"], axis=1)
        inputs = {"x": np.zeros((1, 3, side, side), np.float32)}
        path.write_bytes(
            model([pick, *nodes], inputs, weights=weights | {"channel": ints(channel)}).SerializeToString()
        )
    return paths


def detectors(work):
    nodes = [
        node("Slice", ["plane", "start", "end", "axis"], ["table"]),
        node("Reshape", ["table", "shape"], ["rows"]),
        node("Mul", ["rows", "units"], ["y"]),
    ]
    weights = {"start": ints(MARGIN), "end": ints(MARGIN + 6), "axis": ints(3), "shape": ints(1, SIDE, 6)}
    return save_pair(work, nodes, weights | {"units": np.float32([1, 1, 1, 1, 1 / 200, 1])}, SIDE)


def paint_boxes(path, ours, theirs):
    """A box is its left, top, right and bottom in the image's pixels, which are even, its score and its class."""
    pixels = np.zeros((HEIGHT // 2, WIDTH // 2, 3), np.uint8)
    for channel, boxes in enumerate((ours, theirs)):
        rows = np.reshape(boxes, (-1, 6)) * [0.5, 0.5, 0.5, 0.5, 200, 1] + [MARGIN, 0, MARGIN, 0, 0, 0]
        pixels[: len(rows), :6, channel] = np.round(rows)
    save_image(path, pixels.repeat(2, 0).repeat(2, 1))


def segmenters(work, kind, classes=4):
    """A pixel's class is its level over 50. The input is 32 by 32."""
    weights = {"levels": np.arange(classes, dtype=np.float32).reshape(1, -1, 1, 1) * 50, "half": np.float32(25)}
    logits = [node("Sub", ["plane", "levels"], ["d"]), node("Abs", ["d"], ["a"]), node("Sub", ["half", "a"], ["s"])]
    margin = node("Sub", ["plane", "half"], ["s"])
    nodes = {
        "logits": [*logits, node("Identity", ["s"], ["y"])],
        "channels last": [
            *logits,
            node("Softmax", ["s"], ["p"], axis=1),
            node("Transpose", ["p"], ["y"], perm=[0, 2, 3, 1]),
        ],
        "smaller": [*logits, node("AveragePool", ["s"], ["y"], kernel_shape=[4, 4], strides=[4, 4])],
        "numbers": [*logits, node("ArgMax", ["s"], ["y"], axis=1, keepdims=0)],
        "one logit": [margin, node("Div", ["s", "levels"], ["y"])],
        "one probability": [margin, node("Sigmoid", ["s"], ["y"])],
        "depth": [node("Sqrt", ["plane"], ["y"])],
    }[kind]
    return save_pair(work, nodes, weights | ({"levels": np.float32(7)} if kind == "one logit" else {}), 32)


def paint_masks(path, ours, theirs):
    save_image(path, np.stack([ours * 50, theirs * 50, ours * 0], -1).astype(np.uint8))


def row_models(work, width, *, unit=False):
    """The row is the first pixels of an image of 16 by 16, less 128."""
    nodes = [node("Flatten", ["plane"], ["all"]), node("Slice", ["all", "start", "end", "axis"], ["first"])]
    nodes += [
        node("Sub", ["first", "middle"], ["row"]),
        node("LpNormalization" if unit else "Identity", ["row"], ["y"]),
    ]
    return save_pair(
        work, nodes, {"start": ints(0), "end": ints(width), "axis": ints(1), "middle": np.float32(128)}, 16
    )


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def findings(*args):
    return json.loads(tenon("simulate", *args, "--json"))
