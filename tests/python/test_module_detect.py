"""Decoded boxes in Python and in emitted C."""

import numpy as np
import pytest
from detector_models import given, small_yolox, ultralytics
from emitted import check_bits
from module import tenon
from PIL import Image

ROWS = np.float32([[[60, 0, 120, 20, 0.5, 0], [10, 28, 50, 48, 0.75, 1]]])


def test_boxes_come_as_arrays_from_every_kind_of_image(tmp_path):
    model = tenon.compile(given(tmp_path, ROWS, metadata=ultralytics(["cat", "dog"], end2end="True")), decode="auto")
    pixels = np.zeros((192, 384, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    for image in (
        tmp_path / "a.png",
        Image.fromarray(pixels),
        pixels,
        tenon.Frame(np.zeros((288, 384), np.uint8), "nv12"),
    ):
        found = model.detect(image)
        assert found.boxes.tolist() == [[40, 80, 200, 160], [240, 0, 384, 48]]
        assert (found.scores.tolist(), found.classes.tolist(), found.names) == ([0.75, 0.5], [1, 0], ["dog", "cat"])


def test_no_boxes_and_no_decoder(tmp_path):
    path, image = given(tmp_path, ROWS), np.zeros((8, 8, 3), np.uint8)
    found = tenon.compile(path, decode="end-to-end", min_score=0.8).detect(image)
    assert (len(found), found.boxes.shape) == (0, (0, 4))
    assert tenon.compile(path, decode="end-to-end").detect(image).names == ["1", "0"]
    with pytest.raises(tenon.InputError, match="decode="):
        tenon.compile(path, preprocess="yolo").detect(image)


def test_emitted_c(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (1, 3, 64, 96)).astype(np.float32)
    check_bits(small_yolox(tmp_path), [x], tmp_path, "gcc", options=["--input-shape=x=1,3,64,96", "--decode=yolox"])
    assert "Each row is a box" in (tmp_path / "c/model.h").read_text()
