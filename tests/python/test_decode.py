"""`--decode`: the boxes in the graph, in every form that a model can take."""

import json

import numpy as np
import onnx
import pytest
from command import call, describe, refusal, run, tenon
from detector_models import HEIGHT, MAX_IOU, WIDTH, assert_boxes, decoded, given, random_head, small_yolox, ultralytics
from onnx_models import floats, ints, literal_session, model, node, save

KINDS = ["yolov5", "yolox", "yolov8", "end-to-end", "rtdetr"]
SIZE = f"--input-shape=x=1,3,{HEIGHT},{WIDTH}"


def blank(batch=1):
    return np.zeros((batch, 3, HEIGHT, WIDTH), np.float32)


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape).astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_boxes_are_those_of_plain_decoding(kind, seed, tmp_path):
    rng = np.random.default_rng(seed)
    head = random_head(kind, seed, batch=1 + seed % 3, classes=(5, 1, 70, 3)[seed])
    rules = {"min_score": round(rng.uniform(0, 0.5), 2), "max_boxes": int(rng.integers(1, 60))} if seed else {}
    rules |= {"max_iou": round(rng.uniform(0.1, 0.9), 2)} if seed and kind in MAX_IOU else {}
    options = ["--decode", kind, *(f"--{name.replace('_', '-')}={value}" for name, value in rules.items())]
    path, want = given(tmp_path, head), decoded(kind, head, **rules)
    (got,) = run(path, [blank(len(head))], tmp_path, *options)
    assert_boxes(got, want)
    tenon("convert", path, "-o", tmp_path / "boxes.onnx", "--opset", 13 + 2 * seed, *options)
    (got,) = literal_session(tmp_path / "boxes.onnx").run(None, {"x": blank(len(head))})
    assert_boxes(got, want)


def test_an_image_with_no_boxes_takes_none_from_its_batch(tmp_path):
    head = random_head("yolov8", 0, batch=3)
    head[1, 4:] = 0
    head[2, 4:, :50] = np.nan
    (got,) = run(given(tmp_path, head), [blank(3)], tmp_path, "--decode", "yolov8")
    assert_boxes(got, decoded("yolov8", np.nan_to_num(head)))


@pytest.mark.parametrize("kind", ["yolov5", "yolov8", "end-to-end"])
def test_fractions_of_the_image_become_pixels(kind, tmp_path):
    head = random_head(kind, 0)
    fractions = head.copy()
    (fractions.transpose(0, 2, 1) if kind == "yolov8" else fractions)[..., :4] /= (WIDTH, HEIGHT) * 2
    path = given(tmp_path, fractions, image=(1, HEIGHT, WIDTH, 3))
    assert_boxes(run(path, [blank().transpose(0, 2, 3, 1)], tmp_path, "--decode", kind)[0], decoded(kind, head))


@pytest.mark.parametrize("kind", ["detr", "rtdetr"])
def test_logits_apart_from_their_boxes(kind, tmp_path):
    boxes, logits = random_head("rtdetr", 0)[..., :4], 2 * floats(1, 40, 6)
    odds = np.exp(logits)
    scores = (odds / odds.sum(2, keepdims=True))[..., :-1] if kind == "detr" else odds / (1 + odds)
    (got,) = run(given(tmp_path, logits, boxes), [blank()], tmp_path, "--decode", kind)
    assert_boxes(got, decoded("rtdetr", np.concatenate([boxes, scores], 2)))


def test_a_head_alone_is_decoded_too(tmp_path):
    head = random_head("yolov8", 0)
    path = save(model([node("Identity", ["x"], ["y"])], {"x": head}), tmp_path)
    assert_boxes(run(path, [head], tmp_path, "--decode", "yolo11")[0], decoded("yolov8", head))


@pytest.mark.parametrize("metadata", [None, ultralytics("abcde", task="segment")])
def test_the_weights_of_masks_follow_their_boxes(metadata, tmp_path):
    head, weights, prototypes = random_head("yolov8", 0), floats(1, 32, 126), floats(1, 32, 16, 24)
    path = given(tmp_path, np.concatenate([head, weights], 1), prototypes, metadata=metadata)
    boxes, extras, kept = run(path, [blank()], tmp_path, "--decode", "yolov8")
    assert_boxes(boxes, decoded("yolov8", head))
    chosen = [head[0, 4:].max(0).tolist().index(score) for score in boxes[0, :, 4] if score]
    np.testing.assert_array_equal(extras[0], np.pad(weights[0].T[chosen], [(0, 300 - len(chosen)), (0, 0)]))
    np.testing.assert_array_equal(kept, prototypes)


def test_another_output_of_32_channels_holds_no_prototypes(tmp_path):
    head = random_head("yolov5", 0, classes=40)
    path = given(tmp_path, head, floats(1, 32, 8, 12))
    assert_boxes(run(path, [blank()], tmp_path, "--decode", "yolov5")[0], decoded("yolov5", head))


def test_a_yolov8_head_that_was_turned_into_rows(tmp_path):
    head = random_head("yolov8", 0)
    proto = onnx.load(given(tmp_path, head[:, :4], head[:, 4:]))
    proto.graph.node.extend(
        [node("Concat", ["y", "y1"], ["both"], axis=1), node("Transpose", ["both"], ["rows"], perm=[0, 2, 1])]
    )
    del proto.graph.output[1]
    proto.graph.output[0].name = "rows"
    path = save(proto, tmp_path)
    assert_boxes(run(path, [blank()], tmp_path, "--decode", "yolov8")[0], decoded("yolov8", head))
    assert "use --decode yolov8" in refusal("inspect", path, "--decode=yolov5")


def test_open_sizes(tmp_path):
    path, ranges = small_yolox(tmp_path), "--input-shape=x=1..2,3,32..96,32..96"
    tenon("compile", path, ranges, "--decode", "yolox", "-o", tmp_path / "bundle")
    tenon("convert", path, "--decode", "yolox", "-o", tmp_path / "boxes.onnx")
    for x in (pixels(2, 3, 32, 96), pixels(1, 3, 96, 64)):
        want = decoded("yolox", literal_session(path).run(None, {"x": x})[0], size=x.shape[2:])
        assert_boxes(run(tmp_path / "bundle", [x], tmp_path)[0], want)
        assert_boxes(literal_session(tmp_path / "boxes.onnx").run(None, {"x": x})[0], want)


def test_quantising_leaves_the_decoder_alone(tmp_path):
    path, x = small_yolox(tmp_path), pixels(1, 3, HEIGHT, WIDTH)
    np.save(tmp_path / "samples.npy", pixels(8, 3, HEIGHT, WIDTH))
    quantising, decoding = [SIZE, "--calibration", tmp_path / "samples.npy"], ["--decode", "yolox", "--max-iou", "0.3"]
    tenon("quantize", path, *quantising, "--mean=0", "-o", tmp_path / "raw.onnx")
    want = decoded("yolox", run(tmp_path / "raw.onnx", [x], tmp_path)[0], max_iou=0.3)
    tenon("quantize", path, *quantising, *decoding, "-o", tmp_path / "a.onnx")
    tenon("compile", path, *quantising, *decoding, "-o", tmp_path / "b.tenon")
    tenon("convert", path, SIZE, *decoding, "-o", tmp_path / "float.onnx")
    tenon("quantize", tmp_path / "float.onnx", *quantising, "-o", tmp_path / "c.onnx")
    tenon("combine", tmp_path / "b.tenon", "-o", tmp_path / "d.tenon")
    for name in ("a.onnx", "b.tenon", "c.onnx", "d.tenon"):
        assert_boxes(run(tmp_path / name, [x], tmp_path)[0], want)
        (output,) = describe(tmp_path / name)["Outputs"]
        assert output["boxes"] == {"decoder": "yolox", "min_score": 0.25, "max_iou": 0.3}


def test_a_written_file_takes_other_thresholds(tmp_path):
    head, written = random_head("yolov5", 0), tmp_path / "boxes.onnx"
    tenon("convert", given(tmp_path, head), "--decode", "yolov5", "--max-iou", "0.2", "-o", written)
    assert_boxes(run(written, [blank()], tmp_path, "--min-score", "0.01")[0], decoded("yolov5", head, 0.01, 0.2))
    np.testing.assert_array_equal(run(written, [blank()], tmp_path, "--outputs", "y")[0], head)
    proto = onnx.load(written)
    (entry,) = (entry for entry in proto.metadata_props if entry.key == "tenon.boxes.detections")
    entry.value = json.dumps(json.loads(entry.value) | {"heads": ["renamed"]})
    onnx.save(proto, written)
    assert_boxes(run(written, [blank()], tmp_path)[0], decoded("yolov5", head, max_iou=0.2))
    assert "no longer has the tensor" in refusal("inspect", written, "--min-score", "0.01")


# ---- Preprocessing and metadata ----

LETTERBOX = {"color": "rgb", "fit": "pad_center", "filter": "opencv", "pad_color": [114] * 3, "std": [255] * 3}


@pytest.mark.parametrize(
    ("kind", "options", "want"),
    [
        ("yolov5", [], LETTERBOX),
        ("yolox", [], LETTERBOX | {"color": "bgr", "fit": "pad_end", "std": [1] * 3}),
        ("yolox", ["--preprocess=pytorch"], {"color": "rgb", "fit": "pad_end"}),
        (
            "yolov8",
            ["--pad-mode=none", "--resize-filter=pillow"],
            {"fit": "stretch", "filter": "pillow", "std": [255] * 3},
        ),
        ("yolov8", ["--pad-color=0", "--std=2"], LETTERBOX | {"pad_color": [0] * 3, "std": [2] * 3}),
    ],
)
def test_a_decoder_fills_in_the_preprocessing(kind, options, want, tmp_path):
    described = describe(given(tmp_path, random_head(kind, 0)), "--decode", kind, *options)
    assert described["Inputs"][0]["preprocess"].items() >= want.items()


@pytest.mark.parametrize(
    "option",
    ["--crop=1,2,30,40", "--rotate=90", "--pad-mode=none", "--pad-color=1,2,3", "--std=1", "--preprocess=yolo"],
)
def test_a_written_file_takes_an_image_option_as_its_source_does(option, tmp_path):
    path = given(tmp_path, random_head("yolox", 0))
    tenon("convert", path, "--decode=yolox", "-o", tmp_path / "boxes.onnx")
    assert describe(tmp_path / "boxes.onnx", option)["Inputs"] == describe(path, "--decode=yolox", option)["Inputs"]


@pytest.mark.parametrize(
    ("kind", "metadata"),
    [
        ("yolov8", ultralytics("abcde")),
        ("yolov8", {"metadata.json": json.dumps({"stride": 32, "task": "detect", "names": dict(enumerate("abcde"))})}),
        ("yolov5", {"stride": "32", "names": str(list("abcde"))}),
        ("end-to-end", ultralytics("abcde", end2end="True")),
        ("rtdetr", ultralytics("abcde", head="RTDETRDecoder")),
    ],
)
def test_auto_goes_by_the_metadata(kind, metadata, tmp_path):
    path = given(tmp_path, random_head(kind, 0), metadata=metadata)
    assert describe(path, "--decode", "auto") == describe(path, "--decode", kind)
    assert describe(path, "--decode", "auto")["Outputs"][0]["class_names"] == list("abcde")


@pytest.mark.parametrize("kind", ["yolov8", "end-to-end"])
def test_yolo26_has_either_head(kind, tmp_path):
    path = given(tmp_path, random_head(kind, 0))
    assert describe(path, "--decode", "yolo26") == describe(path, "--decode", kind)


def test_auto_gives_a_classifier_its_crop_and_an_open_input_its_size(tmp_path):
    described = describe(given(tmp_path, floats(1, 2), metadata=ultralytics("ab", task="classify")), "--decode=auto")
    assert described["Inputs"][0]["preprocess"]["fit"] == "crop_center" and described["Outputs"][0]["shape"] == [1, 2]
    path = small_yolox(tmp_path, metadata=ultralytics("abc", imgsz="[32, 64]"))
    assert describe(path, "--decode=auto")["Inputs"][0]["shape"] == [1, 3, 32, 64]
    assert describe(path, "--decode=auto", "--size=batch=1..2")["Inputs"][0]["shape"] == [2, 3, 32, 64]


def test_eighty_classes_without_names_are_said_to_be_cocos(tmp_path):
    done = call("inspect", given(tmp_path, random_head("yolov8", 0, classes=80)), "--decode=yolov8", "--json")
    assert json.loads(done.stdout)["Outputs"][0]["class_names"][::79] == ["person", "toothbrush"]
    assert "taken to be COCO's" in done.stderr


# ---- Refusals ----


@pytest.mark.parametrize(
    ("heads", "metadata", "options", "message"),
    [
        ([random_head("yolov5", 0)], None, "--decode=yolox", "use --decode yolov5"),
        ([random_head("yolov5", 0)], None, "--decode=yolov8", "use --decode yolov5"),
        ([random_head("yolov8", 0)], None, "--decode=yolov5", "use --decode yolov8"),
        ([random_head("yolov8", 0)], None, "--decode=auto", "its output fits --decode yolov8"),
        ([random_head("yolox", 0, classes=80)], None, "--decode=yolov8", "a row for each cell"),
        ([random_head("yolov8", 0)], ultralytics("ab"), "--decode=auto", "5 classes, but the model names 2"),
        ([random_head("yolov8", 0)], ultralytics("abcd", task="obb"), "--decode=auto", "oriented boxes"),
        ([floats(1, 50, 9)], None, "--decode=yolox", "strides of 8, 16 and 32"),
        ([floats(1, 50, 9)], None, "--decode=end-to-end", "four corners, a score and a class"),
        ([floats(1, 50, 5)], None, "--decode=yolov5", "too few numbers"),
        ([floats(1, 50, 9)], None, "--decode=detr", "two outputs"),
        ([floats(1, 10)], None, "--decode=yolov5", "no output is a head"),
        ([floats(1, 50, 9)] * 2, None, "--decode=yolov5", "choose one with --outputs"),
        ([floats(1, 50, 4), floats(1, 50, 9)], None, "--decode=yolov8", "the boxes and their scores are apart"),
        ([floats(1, 10, 4), floats(1, 10)], None, "--decode=auto", "as an SSD's do"),
        ([floats(1, 1530, 4), floats(1, 1530, 9)], None, "--decode=rtdetr", "YOLO-NAS"),
        ([floats(1, 50, 6)], None, "--decode=end-to-end --max-iou=0.5", "suppresses no boxes"),
        ([floats(1, 50, 6)], None, "--min-score=0.5", "need --decode"),
        ([floats(1, 50, 6)], None, "--decode=ssd", "expected auto, yolov5"),
        ([floats(1, 50, 6)], None, "--decode=yolov5 --min-score=25", "such as 0.25"),
        ([floats(1, 50, 6)], None, "--decode=yolov5 --max-boxes=0", "from 1 to"),
    ],
)
def test_a_misfit_is_named(heads, metadata, options, message, tmp_path):
    assert message in refusal(
        "compile", given(tmp_path, *heads, metadata=metadata), *options.split(), "-o", tmp_path / "b"
    )


def test_the_layers_tell_heads_of_one_shape_apart(tmp_path):
    assert "use --decode yolox" in refusal("inspect", small_yolox(tmp_path), SIZE, "--decode=yolov5")
    tenon("convert", small_yolox(tmp_path), SIZE, "--decode=yolox", "-o", tmp_path / "boxes.onnx")
    proto = onnx.load(tmp_path / "boxes.onnx")
    del proto.metadata_props[:]
    assert "use --decode end-to-end" in refusal("inspect", save(proto, tmp_path), "--decode=yolov5")


@pytest.mark.parametrize("last", [node("Add", ["bias", "p"], ["y"]), node("Softmax", ["p"], ["y"])])
def test_a_sequence_of_scores_is_no_head(last, tmp_path):
    weights = {"w": floats(4, 20), "bias": floats(20)}
    path = save(model([node("MatMul", ["x", "w"], ["p"]), last], {"x": floats(1, 30, 4)}, weights=weights), tmp_path)
    assert "holds no boxes" in refusal("inspect", path, "--decode=yolov5")


@pytest.mark.parametrize(
    ("kind", "shape", "last"),
    [("yolov8", (1, 9, 126), "Identity"), ("yolov5", (1, 378, 9), "Sigmoid"), ("yolox", (1, 126, 9), "Sigmoid")],
)
def test_a_head_without_its_own_decoding_is_refused(kind, shape, last, tmp_path):
    weights = {"w": floats(np.prod(shape) // 6, 3, 1, 1), "shape": ints(*shape)}
    nodes = [
        node("Conv", ["x", "w"], ["c"], strides=[32, 32]),
        node("Reshape", ["c", "shape"], ["r"]),
        node(last, ["r"], ["y"]),
    ]
    path = save(model(nodes, {"x": blank()}, weights=weights), tmp_path)
    assert "with its whole head" in refusal("inspect", path, "--decode", kind)
