"""What `run` prints and draws for detectors and segmenters."""

import json

import numpy as np
import pytest
from command import TENON, call, output, refusal, tenon
from detector_models import HEIGHT, WIDTH, given, ultralytics
from onnx_models import floats
from PIL import Image
from simulated_vision import RAW_PIXELS, paint_masks, save_image, segmenters

# A photo of 384x192 is quartered, and padded by 8 above.
ROWS = np.float32([[[10, 28, 50, 48, 0.9, 1], [60, 0, 120, 20, 0.5, 0], [0, 0, 9, 9, 0.1, 0]]])
IN_PHOTO = [[40, 80, 200, 160], [240, 0, 384, 48]]
NAMES = ['<b>"%s\\', "кошка"]
SIDES = ("left", "top", "right", "bottom")
DECODE = "--decode=end-to-end"


@pytest.fixture
def photo(tmp_path):
    save_image(path := tmp_path / "photos/a.png", np.full((192, 384, 3), 255, np.uint8))
    return path


@pytest.fixture
def detector(tmp_path):
    return given(tmp_path, ROWS, metadata=ultralytics(NAMES))


def changed(path):
    return (np.asarray(Image.open(path)) != 255).any(2)


def test_boxes_are_named_and_in_the_photos_pixels(detector, photo):
    assert tenon("run", detector, photo, DECODE).splitlines() == [
        "detections: 2 boxes, as left, top, right and bottom in the 384x192 image",
        "   90.00%    40.0   80.0  200.0  160.0  кошка (class 1)",
        f"   50.00%   240.0    0.0  384.0   48.0  {NAMES[0]} (class 0)",
    ]
    (sample,) = json.loads(tenon("run", detector, photo, DECODE, "--json"))["samples"]
    assert (sample["file"], sample["width"], sample["height"]) == (str(photo), 384, 192)
    assert [[box[side] for side in SIDES] for box in sample["boxes"]] == IN_PHOTO
    assert [(b["class"], b["name"], round(b["score"], 6)) for b in sample["boxes"]] == [
        (1, NAMES[1], 0.9),
        (0, NAMES[0], 0.5),
    ]
    assert "no box has a score above 0.95" in tenon("run", detector, photo, DECODE, "--min-score=0.95")


def test_an_arrays_boxes_stay_in_the_inputs_pixels(detector, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((1, 3, HEIGHT, WIDTH), np.float32))
    tenon("compile", detector, DECODE, "-o", tmp_path / "bundle")
    text = output(TENON.with_name("tenon-run"), "run", tmp_path / "bundle", tmp_path / "x.npy", "--json")
    assert [[box[side] for side in SIDES] for box in json.loads(text)["samples"][0]["boxes"]] == ROWS[
        0, :2, :4
    ].tolist()


def test_labels_must_fit_the_classes(detector, photo, tmp_path):
    (labels := tmp_path / "labels.txt").write_text("one\ntwo\n")
    assert "two (class 1)" in tenon("run", detector, photo, DECODE, "--labels", labels)
    labels.write_text("background\none\ntwo\n")
    assert "3 labels, but output 'detections' has 2" in refusal("run", detector, photo, DECODE, "--labels", labels)


def test_json_has_a_classifiers_top_classes(photo, tmp_path):
    path = given(tmp_path, np.float32([[0.25, 0.75]]), metadata=ultralytics(NAMES))
    (scores,) = json.loads(tenon("run", path, photo, "--preprocess=yolo", "--json"))["samples"][0]["outputs"]
    assert (scores["shape"], scores["least"], scores["most"]) == ([1, 2], 0.25, 0.75)
    assert scores["top_classes"][0] == {"class": 1, "name": NAMES[1], "score": 0.75}


def test_boxes_are_drawn_with_their_names(detector, photo, tmp_path):
    def picture(name):
        (tmp_path / "labels.txt").write_text(f"a\n{name}\n")
        tenon("run", detector, photo, DECODE, "--draw", tmp_path / "out", "--labels", tmp_path / "labels.txt")
        return np.asarray(Image.open(tmp_path / "out/a.png"))

    assert len({picture(name).tobytes() for name in ("é", "è", "ж", "?")}) == 4
    outline = np.ones((80, 160), bool)
    outline[1:-1, 1:-1] = False
    np.testing.assert_array_equal(changed(tmp_path / "out/a.png")[80:, :240], np.pad(outline, [(0, 32), (40, 40)]))


def test_a_folders_pictures_keep_their_places(detector, photo, tmp_path):
    for name in ("b/a.jpg", "b/a.bmp"):
        save_image(photo.parent / name, np.zeros((20, 30, 3), np.uint8))
    tenon("run", detector, f"{photo.parent}/", DECODE, "--draw", out := tmp_path / "out")
    found = {str(path.relative_to(out)): Image.open(path).format for path in out.rglob("*.*")}
    assert found == {"a.png": "PNG", "b/a.jpg": "JPEG", "b/a.bmp.png": "PNG"}


def test_a_failure_draws_nothing_and_no_input_is_replaced(detector, photo, tmp_path):
    before = photo.read_bytes()
    for source in (photo, photo.parent):
        assert "write over the input" in refusal("run", detector, source, DECODE, "--draw", photo.parent / "../photos")
    (photo.parent / "z.png").write_bytes(before[:60])
    assert "z.png" in refusal("run", detector, photo.parent, DECODE, "--draw", tmp_path / "out/deep")
    assert "needs --decode" in refusal("run", detector, photo, "--preprocess=yolo", "--draw", tmp_path / "out")
    np.save(tmp_path / "x.npy", np.zeros((1, 3, HEIGHT, WIDTH), np.float32))
    assert "needs images" in refusal("run", detector, tmp_path / "x.npy", DECODE, "--draw", tmp_path / "out")
    assert photo.read_bytes() == before and not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["logits", "numbers", "one probability"])
def test_a_segmenters_mask_is_drawn(kind, tmp_path):
    mask = np.zeros((64, 64), np.uint8)
    mask[32:, 16:48] = 1
    paint_masks(tmp_path / "a.png", mask, mask)
    done = call("run", segmenters(tmp_path, kind)[0], tmp_path / "a.png", *RAW_PIXELS, "--draw", tmp_path / "out")
    assert (done.returncode, done.stderr) == (0, "")
    before, after = (np.asarray(Image.open(tmp_path / name)) for name in ("a.png", "out/a.png"))
    np.testing.assert_array_equal((before != after).any(2)[34:], mask[34:])
    np.testing.assert_array_equal(before[16:30], after[16:30])


def test_a_depth_map_is_no_mask(tmp_path):
    paint_masks(tmp_path / "a.png", *[np.arange(64).reshape(8, 8) % 4] * 2)
    depth = segmenters(tmp_path, "depth")[0]
    assert "look like a picture" in refusal(
        "run", depth, tmp_path / "a.png", *RAW_PIXELS, "--draw", tmp_path / "out", "--output-dir", tmp_path / "arrays"
    )
    assert not (tmp_path / "out").exists() and not (tmp_path / "arrays").exists()


def test_a_mask_fills_its_box_where_its_prototypes_say(photo, tmp_path):
    weights, prototypes = floats(32), np.zeros((1, 32, 16, 24), np.float32)
    prototypes[0] = weights[:, None, None] * np.where(np.arange(24) < 8, 1, -1)
    rows = np.concatenate([ROWS[:, :1], weights[None, None]], 2)
    tenon("run", given(tmp_path, rows, prototypes), photo, DECODE, "--draw", tmp_path / "out")
    tinted = changed(tmp_path / "out/a.png")[81:159]
    assert tinted[:, 40:128].all() and not tinted[:, 128:199].any() and not tinted[:, :40].any()
