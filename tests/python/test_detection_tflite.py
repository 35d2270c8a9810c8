"""TFLite's detection post-processing, non-maximum suppression and WHERE, against LiteRT."""

import numpy as np
import pytest
from command import assert_matches, call, refusal, run
from converted import run_converted
from flatbuffers import flexbuffers
from tflite_files import Fed, Model, Stored, interpret, options, single, table

ANCHORS, CLASSES = 60, 4
SETTINGS = {
    "max_detections": 12,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.25,
    "nms_iou_threshold": 0.3,
    "num_classes": CLASSES,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def as_bytes(array, scale, zero):
    parameters = table("QuantizationParameters", scale=[scale], zeroPoint=[zero])
    return np.clip(np.round(array / scale) + zero, 0, 255).astype(np.uint8), {"quantization": parameters}


def detector(background=1, columns=4, quantized=False, ties=True, stored=None, **settings):
    random = np.random.default_rng(0)
    encodings = random.standard_normal((1, ANCHORS, columns)).astype(np.float32)
    scores = random.random((1, ANCHORS, CLASSES + background), np.float32)
    scores = np.floor(scores * 8) / 8 if ties else scores
    anchors = random.uniform(0.2, 0.8, (ANCHORS, 4)).astype(np.float32)
    operands = [Fed(encodings), Fed(scores), anchors]
    if quantized:
        operands = [Fed(*as_bytes(encodings, 0.03, 120)), Fed(*as_bytes(scores, 1 / 256, 0))]
        operands.append(Stored(*as_bytes(anchors, 0.004, 0)))
    stored = flexbuffers.Dumps(SETTINGS | settings) if stored is None else stored
    return single("TFLite_Detection_PostProcess", operands, None, ["float32"] * 4, customOptions=list(stored))


def check(model, work, want=None):
    path = model.save(work)
    want = want or interpret(path, model.feeds)[0]
    assert_matches(run(path, model.feeds, work), want, 1e-6)
    assert_matches(run_converted(path, model.feeds, work), want, 1e-6)


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"background": 0, "columns": 6},
        {"quantized": True},
        {"nms_score_threshold": 0.875},
        {"nms_score_threshold": 0.0, "max_detections": 300, "nms_iou_threshold": 1.0},
        {"nms_score_threshold": 2.0},
        {"detections_per_class": 2},
        {"max_classes_per_detection": 3, "ties": False},
        {"max_classes_per_detection": 6, "ties": False},
    ],
    ids=str,
)
def test_post_processing(tmp_path, regular, settings):
    model = detector(use_regular_nms=regular, **settings)
    want = interpret(model.save(tmp_path), model.feeds)[0]
    stride = 1 if regular else settings.get("max_classes_per_detection", 1)
    places = np.arange(want[1].shape[1])
    unwritten = (places >= want[3][0] * stride) | (places % stride >= CLASSES)  # LiteRT leaves whatever was there
    for array in want[:3]:
        array[0, unwritten] = 0
    check(model, tmp_path, want)


def test_bad_options_are_named(tmp_path):
    assert "num_classes" in refusal("inspect", detector(num_classes="four").save(tmp_path))
    assert "a score for each class" in refusal("inspect", detector(num_classes=2).save(tmp_path))


def test_truncated_options_are_refused(tmp_path):
    stored = flexbuffers.Dumps(SETTINGS)
    for size in range(0, len(stored), 17):
        assert refusal("inspect", detector(stored=stored[:size]).save(tmp_path))
        assert call("inspect", detector(stored=stored[size:]).save(tmp_path)).returncode == (1 if size else 0)


def boxes_and_scores():
    random = np.random.default_rng(1)
    corners = random.integers(0, 4, (40, 2))  # on a grid, so that overlaps often equal the threshold
    boxes = np.hstack([corners, corners + random.integers(1, 4, (40, 2))]).astype(np.float32)
    boxes[::3] = boxes[::3, [2, 1, 0, 3]]
    return Fed(boxes), Fed(random.random(40, np.float32))


def suppression(size, overlap, floor, *sigma):
    operands = [*boxes_and_scores(), size, Fed(np.array(overlap, np.float32)), *map(np.float32, (floor, *sigma))]
    results = ["int32", "float32", "int32"] if sigma else ["int32", "int32"]
    return single(f"NON_MAX_SUPPRESSION_V{4 + len(sigma)}", operands, None, results)


@pytest.mark.parametrize("sigma", [(), (0,)])
@pytest.mark.parametrize("settings", [(5, 0.5, 0), (50, 0.5, 0.2), (50, 0.25, 0), (9, 0, 0), (9, 0.5, 2)], ids=str)
def test_suppression(tmp_path, settings, sigma):
    check(suppression(*settings, *sigma), tmp_path)


def test_soft_suppression_runs_but_has_no_onnx_form(tmp_path):
    model = suppression(30, 0.9, 0.1, 0.4)
    path = model.save(tmp_path)
    assert_matches(run(path, model.feeds, tmp_path), interpret(path, model.feeds)[0], 1e-6)
    assert "soft" in refusal("convert", path, "-o", tmp_path / "out.onnx")


@pytest.mark.parametrize("least", [0.0, 0.6, 2.0])
def test_a_boolean_mask_before_suppression(tmp_path, least):
    model = Model()
    boxes, scores = map(model.add, boxes_and_scores())
    (mask,) = model.op("GREATER", [scores, np.float32(least)], results=["bool"])
    (rows,) = model.op("WHERE", [mask], results=["int64"])
    (kept,) = model.op("RESHAPE", [rows, [-1]], results=["int64"])
    (boxes,) = model.op("GATHER", [boxes, kept], options("Gather"))
    (scores,) = model.op("GATHER_ND", [scores, rows])
    settings = [8, np.float32(0.4), np.float32(0)]
    if least < 1:  # LiteRT cannot hand out an empty tensor
        model.give(rows, boxes)
    model.give(*model.op("NON_MAX_SUPPRESSION_V4", [boxes, scores, *settings], results=["int32"] * 2))
    model.give(*model.op("SHAPE", [boxes], options("Shape", outType=2), results=["int32"]))
    check(model, tmp_path)
