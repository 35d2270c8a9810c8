"""From an image to an input, against Pillow and the methods' published formulas."""

import numpy as np
import pytest
from command import refusal, run, tenon
from identity import PLAIN_PIXELS, identity
from PIL import Image

METHODS = {
    "kneron": lambda p: p / 256 - 0.5,
    "tensorflow": lambda p: p / 127.5 - 1,
    "TF": lambda p: p / 127.5 - 1,
    "Yolo": lambda p: p / 255,
    "pytorch": lambda p: (p / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
    "torch": lambda p: (p / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
    "caffe": lambda p: p[..., ::-1] - [103.939, 116.779, 123.68],
}


def noise(width, height):
    return np.random.default_rng(width * height).integers(0, 256, (height, width, 3), np.uint8)


def as_input(work, pixels, shape, *options, dtype=np.float32):
    Image.fromarray(pixels).save(work / "image.png")
    return run(identity(work, shape, dtype), [work / "image.png"], work, *options)[0]


@pytest.mark.parametrize(("mode", "channels"), [("RGB", 3), ("L", 1)])
@pytest.mark.parametrize(("width", "height"), [(2, 2), (28, 28), (97, 15), (16, 130), (224, 224)])
def test_resizing_equals_pillows(tmp_path, width, height, mode, channels):
    sizes = (2 ** np.random.default_rng(width).uniform(0, 9, (60, 2))).astype(int).tolist()
    sizes += [(width, height), (width, 50), (50, height), (1, 1), (40000, 2), (2, 40000), (640, 480), (720, 1280)]
    pictures = [Image.fromarray(noise(*size)) for size in sizes] + [Image.new("RGB", (100000, 1), "white")]
    (tmp_path / "set").mkdir()
    for index, picture in enumerate(pictures):
        picture.save(tmp_path / "set" / f"{index:03}.bmp")
    (got,) = run(identity(tmp_path, (height, width, channels)), [tmp_path / "set"], tmp_path, *PLAIN_PIXELS)
    for ours, picture in zip(got, pictures, strict=True):
        want = picture.convert(mode).resize((width, height), Image.Resampling.BILINEAR)
        np.testing.assert_array_equal(ours, np.atleast_3d(want), err_msg=str(picture.size))


def test_fine_stripes_are_averaged_not_sampled(tmp_path):
    stripes = np.tile(np.array([255, 0, 0, 255], np.uint8), (64, 16))
    assert np.all(as_input(tmp_path, stripes, (1, 16, 16, 1), *PLAIN_PIXELS)[0, :, 1:-1] == 128)


@pytest.mark.parametrize("method", METHODS)
def test_methods_in_both_layouts(tmp_path, method):
    pixels = noise(20, 14)
    want = METHODS[method](pixels.astype(np.float64))[None]
    for expected in [want, want.transpose(0, 3, 1, 2)]:
        got = as_input(tmp_path, pixels, expected.shape, "--preprocess", method)
        np.testing.assert_allclose(got, expected, rtol=0, atol=2e-7 * np.abs(want).max())


def test_mean_and_std_belong_to_colours(tmp_path):
    pixels = noise(5, 4)
    got = as_input(tmp_path, pixels, (1, 4, 5, 3), "--mean", "10,20,30", "--std", "2,4,8", "--color", "bgr")
    np.testing.assert_array_equal(got[0], ((pixels - [10, 20, 30]) / [2, 4, 8])[..., ::-1])


@pytest.mark.parametrize(
    ("dtype", "mean", "std"),
    [
        *[("float16", 100, std) for std in [255, 2.0**-9, 2.0**22, 2.0**27]],
        ("float64", 100, 255),
        ("uint8", 0, 1),
        ("int8", 128, 1),
        ("int16", 0.5, 1),
        ("int32", 200, 0.25),
        ("int64", 200, 1),
    ],
)
def test_other_element_types(tmp_path, dtype, mean, std):
    pixels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    want = (pixels - np.float64(mean)) / std
    with np.errstate(over="ignore"):
        want = (want if dtype.startswith("float") else np.rint(want)).astype(dtype)
    options = ["--mean", f"{mean},{mean},{mean}", "--std", f"{std},{std},{std}"]
    np.testing.assert_array_equal(as_input(tmp_path, pixels, (1, 16, 16), *options, dtype=dtype)[0], want, strict=True)


def test_a_bundle_keeps_the_aspect_ratio_and_pads_with_black(tmp_path):
    picture = Image.fromarray(noise(40, 25))
    picture.save(tmp_path / "image.png")
    model, bundle = identity(tmp_path, (1, 20, 20, 3)), tmp_path / "model.tenon"
    tenon("compile", model, "-o", bundle, "--preprocess", "kneron", "--keep-aspect-ratio")
    want = np.zeros((20, 20, 3))
    want[:13] = picture.resize((20, 13), Image.Resampling.BILINEAR)  # 12.5 rows round up
    np.testing.assert_array_equal(run(bundle, [tmp_path / "image.png"], tmp_path)[0][0], want / 256 - 0.5)


def test_an_ambiguous_layout_can_be_named(tmp_path):
    got = as_input(tmp_path, noise(3, 8), (1, 3, 8, 3), *PLAIN_PIXELS, "--image-layout", "nchw")
    np.testing.assert_array_equal(got[0], noise(3, 8).transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "cause"),
    [
        ((1, 8, 8, 3), "float32", "", "--preprocess"),
        ((1, 8, 8, 3), "float32", "--preprocess customized", "'customized' is not a preprocessing method"),
        ((1, 8, 8, 3), "float32", "--mean 0,0,0 --std 1,0,1", "must not be 0"),
        ((1, 8, 8, 3), "float32", "--preprocess caffe --color rgb", "always gives BGR"),
        ((1, 8, 8, 3), "float32", "--preprocess yolo --color grey", "1 channel"),
        ((1, 8, 8, 1), "float32", "--preprocess pytorch", "one channel"),
        ((1, 8, 8, 4), "float32", "--preprocess yolo", "1 or 3 channels"),
        ((1, 3, 8, 3), "float32", "--preprocess yolo", "--image-layout"),
        ((2, 8, 8, 3), "float32", "--preprocess yolo", "batch of 1"),
        ((1, 8, 8, 3), "uint8", "--preprocess yolo", "--mean 0 --std 1"),
        ((1, 8, 8, 3), "int8", "--mean 0,0,0 --std 1,1,1", "--mean 128 --std 1"),
    ],
)
def test_refusals(tmp_path, shape, dtype, options, cause):
    Image.fromarray(noise(8, 8)).save(tmp_path / "image.png")
    message = refusal("run", identity(tmp_path, shape, dtype), tmp_path / "image.png", *options.split())
    assert cause in message and "'x'" in message
