"""Detectors whose heads are given, and their decoding written out in NumPy."""

import numpy as np
import onnx
from onnx_models import floats, ints, model, node, save

HEIGHT, WIDTH = 64, 96
STRIDES = (8, 16, 32)
MAX_IOU = {"yolov5": 0.45, "yolox": 0.45, "yolov8": 0.7}


def cells(height=HEIGHT, width=WIDTH):
    return np.float32([(x, y, s) for s in STRIDES for y in range(height // s) for x in range(width // s)])


def random_head(kind, seed, batch=1, classes=5):
    """Crowded, so that many boxes suppress others."""
    rng = np.random.default_rng(seed)
    count = {"yolov5": 3 * len(cells()), "end-to-end": 40, "rtdetr": 40}.get(kind, len(cells()))
    centers, sizes = rng.uniform(0, (WIDTH, HEIGHT), (batch, count, 2)), rng.uniform(30, 50, (batch, count, 2))
    scores = rng.random((batch, count, classes + 1)) ** 2
    parts = {
        "yolov5": [centers, sizes, scores],
        "yolox": [rng.normal(0.5, 1, centers.shape), np.log(sizes / cells()[:, 2:]) if kind == "yolox" else 0, scores],
        "yolov8": [centers, sizes, scores[..., 1:]],
        "end-to-end": [
            centers - sizes / 2,
            centers + sizes / 2,
            scores[..., :1],
            rng.integers(0, classes, (batch, count, 1)),
        ],
        "rtdetr": [centers / (WIDTH, HEIGHT), sizes / (WIDTH, HEIGHT), scores[..., 1:]],
    }[kind]
    head = np.concatenate(parts, 2).astype(np.float32)
    return head.transpose(0, 2, 1).copy() if kind == "yolov8" else head


def given(work, *heads, metadata=None, image=None):
    """A model that takes an image, and gives these outputs whatever it is."""
    names = [f"y{index or ''}" for index in range(len(heads))]
    nodes = [node("ReduceMin", ["x"], ["least"], keepdims=0), node("Min", ["least", "zero"], ["low"])]
    nodes += [node("Max", ["low", "zero"], ["nothing"]), *(node("Add", ["nothing", f"{y}_"], [y]) for y in names)]
    weights = {f"{y}_": head for y, head in zip(names, heads, strict=True)} | {"zero": np.float32(0)}
    image = np.zeros(image or (len(heads[0]), 3, HEIGHT, WIDTH), np.float32)
    return with_metadata(model(nodes, {"x": image}, names, weights), work, metadata)


def with_metadata(proto, work, metadata):
    onnx.helper.set_model_props(proto, metadata or {})
    return save(proto, work)


def ultralytics(names, **fields):
    return {"stride": "32", "task": "detect", "names": str(dict(enumerate(names)))} | fields


def small_yolox(work, classes=3, metadata=None):
    """One convolution for each grid. Its batch, height and width are open."""
    nodes, weights = [], {"rows": ints(0, 5 + classes, -1), "parts": ints(4, 1 + classes)}
    for s in STRIDES:
        weights[f"w{s}"] = floats(5 + classes, 3, s, s) / (200 * s)
        nodes += [
            node("Conv", ["x", f"w{s}"], [f"c{s}"], strides=[s, s]),
            node("Split", [f"c{s}", "parts"], [f"box{s}", f"logits{s}"], axis=1),
            node("Sigmoid", [f"logits{s}"], [f"scores{s}"]),
            node("Concat", [f"box{s}", f"scores{s}"], [f"grid{s}"], axis=1),
            node("Reshape", [f"grid{s}", "rows"], [f"flat{s}"]),
        ]
    nodes += [node("Concat", [f"flat{s}" for s in STRIDES], ["all"], axis=2)]
    nodes += [node("Transpose", ["all"], ["y"], perm=[0, 2, 1])]
    proto = model(nodes, {"x": floats(1, 3, HEIGHT, WIDTH)}, weights=weights)
    for axis, name in ((0, "batch"), (2, "height"), (3, "width")):
        proto.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    return with_metadata(proto, work, metadata)


def iou(a, b):
    common = np.prod(np.clip(np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2]), 0, None))
    return common / (np.prod(a[2:4] - a[:2]) + np.prod(b[2:4] - b[:2]) - common)


def candidates(kind, head, height, width):
    rows = np.float64(head.T if kind == "yolov8" else head)
    if kind == "end-to-end":
        return rows
    centers, sizes, scores = rows[:, :2], rows[:, 2:4], rows[:, 4:]
    if kind == "yolox":
        grid = cells(height, width)
        centers, sizes = (centers + grid[:, :2]) * grid[:, 2:], np.exp(sizes) * grid[:, 2:]
    if kind == "rtdetr":
        centers, sizes = centers * (width, height), sizes * (width, height)
    if kind in ("yolov5", "yolox"):
        scores = scores[:, :1] * scores[:, 1:]
    return np.c_[centers - sizes / 2, centers + sizes / 2, scores.max(1), scores.argmax(1)]


def decoded(kind, heads, min_score=0.25, max_iou=None, max_boxes=300, size=(HEIGHT, WIDTH)):
    result, max_iou = np.zeros((len(heads), max_boxes, 6), np.float32), max_iou or MAX_IOU.get(kind, 1)
    for head, rows in zip(heads, result, strict=True):
        found, kept = candidates(kind, head, *size), []
        for row in found[np.argsort(-found[:, 4], kind="stable")]:
            if row[4] > min_score and not any(row[5] == best[5] and iou(row, best) > max_iou for best in kept):
                kept.append(row)
        rows[: len(kept)] = np.reshape(kept, (-1, 6))[:max_boxes]
    return result


def assert_boxes(got, want):
    assert want[..., 4].any()
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-4, strict=True)
