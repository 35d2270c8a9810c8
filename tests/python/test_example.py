"""The example in examples/fashion does what its README says."""

import csv

import keras
import numpy as np
import pytest
from command import ROOT, assert_matches, run, tenon
from PIL import Image

EXAMPLE = ROOT / "examples" / "fashion"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "fashion.tenon"
    tenon("compile", EXAMPLE / "model.h5", "-o", path, "--preprocess", "yolo")
    return path


def test_the_demo_names_the_boot_first(bundle):
    summary = tenon("run", bundle, EXAMPLE / "boot.png", "--labels", EXAMPLE / "labels.txt")
    named = [label for label in (EXAMPLE / "labels.txt").read_text().splitlines() if label in summary]
    assert min(named, key=summary.index) == "Ankle boot"


def test_a_folder_of_images_gets_the_answers_of_keras(bundle, tmp_path):
    pixels = np.stack([Image.open(path) for path in sorted((EXAMPLE / "test").iterdir())])
    model = keras.models.load_model(EXAMPLE / "model.h5", compile=False)
    want = np.asarray(model(pixels[..., None].astype(np.float32) / 255))
    assert_matches(run(bundle, [EXAMPLE / "test"], tmp_path), [want[:, None]])


def test_the_listed_labels_belong_to_the_images(bundle, tmp_path):
    with (EXAMPLE / "test.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [EXAMPLE / row["file"] for row in rows] == sorted((EXAMPLE / "test").iterdir())
    (scores,) = run(bundle, [EXAMPLE / "test"], tmp_path)
    assert np.mean(scores[:, 0].argmax(axis=1) == [int(row["label"]) for row in rows]) > 0.85
