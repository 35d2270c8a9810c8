"""`tenon simulate` on segmenters and embeddings, against NumPy."""

import numpy as np
import pytest
from command import refusal, tenon
from onnx_models import floats, model, node, save
from PIL import Image
from simulated_vision import RAW_PIXELS, findings, paint_masks, row_models, save_image, segmenters, write


def mean_iou(ours, theirs):
    counted = ours != 255
    ours, theirs = ours[counted], theirs[counted]
    return np.mean(
        [((ours == c) & (theirs == c)).sum() / ((ours == c) | (theirs == c)).sum() for c in {*ours, *theirs}]
    )


def enlarged(masks, classes):
    """What the "smaller" model finds, once Pillow has resized its scores bilinearly."""
    scores = -np.abs(masks[:, None, ::4, ::4] - np.arange(classes, dtype=np.float32)[:, None, None]).astype(np.float32)
    return np.array([[Image.fromarray(plane).resize((32, 32), Image.BILINEAR) for plane in s] for s in scores]).argmax(
        1
    )


def paint_samples(work, classes, rows=8):
    """Gives the labels and the two models' masks for three images."""
    random = np.random.default_rng(classes)
    cells = np.stack([random.integers(classes, size=(3, rows, 8))] * 3)
    cells = np.where(random.random(cells.shape) < 0.2, random.integers(classes, size=cells.shape), cells)
    masks = cells.repeat(4, 2).repeat(4, 3).astype(np.uint8)
    for i in range(3):
        paint_masks(work / f"images/{i}.png", masks[1, i], masks[2, i])
    return masks


def save_labels(work, labels, mode="L"):
    (work / "masks").mkdir(exist_ok=True)
    for i, mask in enumerate(labels):
        image = Image.fromarray(mask.astype(np.uint16) if mode == "I;16" else mask)
        if mode == "P":
            image.putpalette(np.random.default_rng(0).bytes(768))
        image.convert(mode).save(work / f"masks/{i}.png")
    return "--labels-dir", work / "masks"


@pytest.mark.parametrize(
    ("kind", "classes", "mode"),
    [
        ("logits", 4, "L"),
        ("channels last", 3, "P"),
        ("smaller", 4, "RGB"),
        ("numbers", 4, "I;16"),
        ("one logit", 2, "LA"),
        ("one probability", 2, "1"),
    ],
)
def test_mean_iou(tmp_path, kind, classes, mode):
    labels, ours, theirs = paint_samples(tmp_path, classes)
    args = [*segmenters(tmp_path, kind, classes), tmp_path / "images", *RAW_PIXELS]
    got = findings(*args)
    assert got["masks"] == pytest.approx(
        {"output": "y", "mean_iou": mean_iou(ours, theirs), "same_pixels": (ours == theirs).mean()}
    )
    changes = sorted((ours != theirs).mean((1, 2)), reverse=True)
    assert [sample["change"] for sample in got["most_changed"]] == pytest.approx(changes)
    if kind == "smaller":
        ours, theirs = enlarged(ours, classes), enlarged(theirs, classes)
    if mode != "1":
        labels[:, :5] = 255
    got = findings(*args, *save_labels(tmp_path, labels * 255 if mode == "1" else labels, mode))
    assert got["mean_iou"] == pytest.approx({"float": mean_iou(labels, ours), "quantized": mean_iou(labels, theirs)})


def test_white_objects_are_scored_in_the_images_pixels(tmp_path):
    labels, ours, theirs = paint_samples(tmp_path, 2, rows=4)
    args = [*segmenters(tmp_path, "one probability"), tmp_path / "images", *RAW_PIXELS, "--pad-mode", "center"]
    args += save_labels(tmp_path, labels[:2] * 255)
    got = findings(*args)
    assert got["mean_iou"]["float"] == pytest.approx(mean_iou(labels[:2], ours[:2])) and got["scored_samples"] == 2
    assert got["masks"]["mean_iou"] == pytest.approx(mean_iou(ours, theirs))
    assert "leaves them out" in got["notes"][0] and "white is taken" in got["notes"][1]
    assert f"mean IoU {100 * got['mean_iou']['float']:.1f}%" in tenon("simulate", *args)


def test_an_offset_ignores_what_falls_below_zero(tmp_path):
    labels, ours, _ = paint_samples(tmp_path, 4)
    labels[:, :5] = 255
    shifted = (*save_labels(tmp_path, labels + 1), "--label-offset", "-1")
    got = findings(*segmenters(tmp_path, "logits"), tmp_path / "images", *RAW_PIXELS, *shifted)
    assert got["mean_iou"]["float"] == pytest.approx(mean_iou(labels, ours))


def test_a_depth_map_has_no_masks(tmp_path):
    paint_samples(tmp_path, 4)
    got = findings(*segmenters(tmp_path, "depth"), tmp_path / "images", *RAW_PIXELS)
    assert "masks" not in got and got["most_changed"] == []


def test_a_head_of_mostly_probabilities_has_no_masks(tmp_path):
    nodes = [node("Sigmoid", ["x"], ["p"]), node("Concat", ["x", *"ppppp"], ["y"], axis=1)]
    np.save(tmp_path / "x.npy", x := 4 * floats(1, 1, 8, 8))
    path = save(model(nodes, {"x": x}), tmp_path)
    assert "masks" not in findings(path, path, tmp_path / "x.npy")


def test_labels_make_a_segmenter_of_what_looks_like_features(tmp_path):
    masks = np.full((1, 32, 32), 3, np.uint8)
    paint_masks(tmp_path / "images/0.png", masks[0], masks[0] - 1)
    args = [*segmenters(tmp_path, "smaller", 32), tmp_path / "images", *RAW_PIXELS]
    assert "masks" not in findings(*args)
    assert findings(*args, *save_labels(tmp_path, masks))["mean_iou"] == {"float": 1, "quantized": 0}


def test_class_numbers_survive_rounding(tmp_path):
    np.save(tmp_path / "x.npy", x := np.arange(64, dtype=np.float32).reshape(1, 1, 8, 8) % 5)
    paths = [tmp_path / "float.onnx", tmp_path / "other.onnx"]
    for path, gain in zip(paths, np.float32([1, 0.99]), strict=True):
        scaled = model([node("Mul", ["x", "gain"], ["y"])], {"x": x}, weights={"gain": gain})
        path.write_bytes(scaled.SerializeToString())
    assert findings(*paths, tmp_path / "x.npy")["masks"]["same_pixels"] == 1


def test_one_name_is_that_of_the_object(tmp_path):
    labels, _, _ = paint_samples(tmp_path, 2)
    args = [*segmenters(tmp_path, "one probability"), tmp_path / "images", *RAW_PIXELS, *save_labels(tmp_path, labels)]
    tenon("simulate", *args, "--labels", write(tmp_path / "names.txt", "person"), "--report", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert ">person<" in page and ">background<" in page and ">class 1<" not in page


def test_a_sequence_is_no_image(tmp_path):
    np.save(tmp_path / "x.npy", x := floats(1, 8, 16))
    path = save(model([node("Neg", ["x"], ["y"])], {"x": x}), tmp_path)
    assert "masks" not in findings(path, path, tmp_path / "x.npy")


def test_class_folders_are_scored_beside_a_map(tmp_path):
    nodes = [node("GlobalAveragePool", ["x"], ["y"]), node("Neg", ["x"], ["map"])]
    path = save(model(nodes, {"x": floats(1, 3, 8, 8)}, ["map", "y"]), tmp_path)
    save_image(tmp_path / "images/green/0.png", np.full((8, 8, 3), [0, 200, 0], np.uint8))
    names = write(tmp_path / "names.txt", "red\ngreen\nblue")
    assert findings(path, path, tmp_path / "images", *RAW_PIXELS, "--labels", names)["float"]["top1"] == 1


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [
        ("0.png", np.full((32, 32), 9), "class 9 is not among the model's 0 to 3"),
        ("0.png", np.zeros((32, 30)), "the mask is 30x32"),
        ("0.png", np.full((32, 32, 3), [128, 0, 0]), "the mask has colours"),
        ("0.png", np.full((32, 32), 255), "every pixel of the masks is 255"),
        ("0_mask.png", np.zeros((32, 32)), "match no image"),
        ("0.jpg", np.zeros((32, 32)), "no .png mask"),
    ],
)
def test_bad_masks(tmp_path, name, mask, message):
    paint_samples(tmp_path, 4)
    save_image(tmp_path / "masks" / name, mask.astype(np.uint8))
    args = [*segmenters(tmp_path, "logits"), tmp_path / "images", *RAW_PIXELS]
    assert message in refusal("simulate", *args, "--labels-dir", tmp_path / "masks")


@pytest.mark.parametrize(
    ("width", "unit", "embedding", "has_agreement"),
    [(10, False, False, True), (10, True, True, False), (128, False, True, True)],
)
def test_each_samples_cosine(tmp_path, width, unit, embedding, has_agreement):
    pixels = np.random.default_rng(0).integers(64, 192, (9, 16, 16, 1)) + np.random.default_rng(1).integers(
        -40, 40, (9, 16, 16, 3)
    )
    for i, image in enumerate(pixels):
        save_image(tmp_path / f"images/{i}.png", image.astype(np.uint8))
    ours, theirs = (pixels[..., channel].reshape(9, -1)[:, :width] - 128 for channel in (0, 1))
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    args = [*row_models(tmp_path, width, unit=unit), tmp_path / "images", *RAW_PIXELS]
    got = findings(*args)
    worst = str(tmp_path / f"images/{cosines.argmin()}.png")
    assert got["cosine"] == pytest.approx(
        {"output": "y", "mean": cosines.mean(), "worst": cosines.min(), "worst_sample": worst}
    )
    assert got["embedding"] == embedding and ("agreement" in got) == has_agreement
    assert ("top class" in tenon("simulate", *args)) != embedding
    changes = 1 - cosines + 2 * (ours.argmax(1) != theirs.argmax(1)) * (not embedding)
    assert [sample["change"] for sample in got["most_changed"]] == pytest.approx(sorted(changes)[:-7:-1], abs=1e-6)


def test_tokens_have_a_cosine(tmp_path):
    np.save(tmp_path / "x.npy", x := floats(1, 5, 16))
    paths = [tmp_path / "float.onnx", tmp_path / "other.onnx"]
    for path, kind in zip(paths, ("Identity", "Relu"), strict=True):
        tokens = model([node(kind, ["x"], ["last_hidden_state"])], {"x": x}, ["last_hidden_state"])
        path.write_bytes(tokens.SerializeToString())
    got = findings(*paths, tmp_path / "x.npy")
    assert got["embedding"] and "agreement" not in got
    assert got["cosine"]["mean"] == pytest.approx(np.linalg.norm(x.clip(0)) / np.linalg.norm(x))


@pytest.mark.parametrize(("name", "gain"), [("y", 1 / 255), ("features/dense", 1)])
def test_class_folders_outweigh_signs_of_an_embedding(tmp_path, name, gain):
    nodes = [node("GlobalAveragePool", ["x"], ["p"]), node("Mul", ["p", "gain"], [name])]
    path = save(model(nodes, {"x": floats(1, 3, 8, 8)}, [name], weights={"gain": np.float32(gain)}), tmp_path)
    for folder, colour in zip("abc", 250 * np.eye(3) + 5, strict=True):
        save_image(tmp_path / f"images/{folder}/0.png", np.full((8, 8, 3), colour, np.uint8))
    got = findings(path, path, tmp_path / "images", *RAW_PIXELS)
    assert got["float"]["top1"] == got["agreement"] == 1


def test_labels_make_a_classifier_of_what_looks_like_an_embedding(tmp_path):
    save_image(tmp_path / "a.png", np.full((16, 16, 3), 200, np.uint8))
    table = write(tmp_path / "labels.csv", "a.png,0")
    got = findings(*row_models(tmp_path, 128, unit=True), tmp_path / "a.png", *RAW_PIXELS, "--labels-csv", table)
    assert not got["embedding"] and got["float"]["top1"] == 1
