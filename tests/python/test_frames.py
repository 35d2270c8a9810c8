"""Cameras' frames and the ways to fit them, against OpenCV and Pillow."""

import gc
import tracemalloc

import cv2
import numpy as np
import pytest
from identity import identity
from module import EXAMPLE, tenon
from PIL import Image

TO_RGB = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
    "bgr": cv2.COLOR_BGR2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
    "rgba": cv2.COLOR_RGBA2RGB,
    "grey": cv2.COLOR_GRAY2RGB,
}


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def pixels_of(name, width, height):
    """Shaped as OpenCV has them."""
    if name in ("nv12", "nv21", "i420"):
        return noise(height * 3 // 2, width)
    return noise(height, width, *{"grey": (), "yuyv": (2,), "bgr": (3,)}.get(name, (4,)))


def sizes(seed, count=120):
    return (2 ** np.random.default_rng(seed).uniform(0, 9, (count, 2))).astype(int).tolist()


def padded(array):
    """The same values, in rows that lie further apart."""
    room = noise(len(array), array.shape[1] + 6, *array.shape[2:])
    room[:, 2:-4] = array
    return room[:, 2:-4]


@pytest.fixture
def echo(tmp_path):
    """Makes a model that returns the pixels of its input."""

    def make(width, height, channels=3, **options):
        shape = (1, height, width, channels)
        return tenon.compile(identity(tmp_path, shape, np.uint8), mean=0, std=1, image_layout="nhwc", **options)

    return make


def seen(model, image):
    return model.run(image)[0][0]


@pytest.mark.parametrize(("width", "height", "channels"), [(1, 1, 3), (64, 48, 3), (97, 15, 1), (6, 131, 3)])
def test_resizing_equals_opencvs(echo, width, height, channels):
    model = echo(width, height, channels, resize_filter="opencv")
    multiples = [(width * across, height * down) for across in (1, 2, 3, 4) for down in (1, 2, 3)]
    for across, down in [*sizes(width), *multiples, (40000, 2), (2, 40000), (1920, 1080)]:
        pixels = noise(down, across, channels)
        want = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR).reshape(height, width, channels)
        got = seen(model, tenon.Frame(pixels, "rgb" if channels == 3 else "grey"))
        np.testing.assert_array_equal(got, want, err_msg=str(pixels.shape))


@pytest.mark.parametrize(("width", "height"), [(64, 64), (50, 35)])
def test_a_letterbox_equals_ultralytics(echo, width, height):
    model = echo(width, height, resize_filter="opencv", pad_mode="center", pad_color=(114, 7, 200))
    halves = [(2 * width, rows) for rows in range(1, 12)]
    for across, down in [*sizes(width), *halves, (3000, 1)]:
        scale = min(width / across, height / down)
        columns, rows = max(round(across * scale), 1), max(round(down * scale), 1)
        left, top = round((width - columns) / 2 - 0.1), round((height - rows) / 2 - 0.1)
        pixels, want = noise(down, across, 3), np.full((height, width, 3), (114, 7, 200))
        want[top : top + rows, left : left + columns] = cv2.resize(pixels, (columns, rows))
        frame = tenon.Frame(pixels, "rgb")
        np.testing.assert_array_equal(seen(model, frame), want, err_msg=str(frame))
        box = model.inputs[0].placement(frame).to_frame([left, top, left + columns, top + rows])
        np.testing.assert_allclose(box, [0, 0, across, down], atol=1e-3)


def center_crop(picture, size, width, height):
    """As torchvision's, which pads with black where the picture is too small."""
    margins = [size[0] - width, size[1] - height]
    left, top = (round(margin / 2) if margin > 0 else -(-margin // 2) for margin in margins)
    return picture.resize(size, Image.Resampling.BILINEAR).crop((left, top, left + width, top + height))


@pytest.mark.parametrize(("width", "height", "side"), [(28, 28, 32), (28, 28, 28), (28, 28, 21), (40, 17, 30)])
def test_a_centre_crop_equals_torchvisions(echo, width, height, side):
    model = echo(width, height, shorter_side=side)
    for size in sizes(side):
        picture = Image.fromarray(noise(*size[::-1], 3))
        want = center_crop(picture, [int(side * length / min(size)) for length in size], width, height)
        np.testing.assert_array_equal(seen(model, picture), want, err_msg=str(size))


def test_a_centre_crop_without_a_size_fills_the_input(echo):
    model = echo(40, 17, center_crop=True)
    for across, down in sizes(0):
        picture = Image.fromarray(noise(down, across, 3))
        size = max(40, 17 * across // down), max(17, 40 * down // across)
        np.testing.assert_array_equal(seen(model, picture), center_crop(picture, size, 40, 17))


def test_a_centre_crop_cuts_only_what_open_sides_cannot_hold(echo):
    model = echo("width", "height", input_shape="1,8..40,8..40,3", shorter_side=20)
    for size, resized, kept in [((90, 60), (30, 20), (30, 20)), ((10, 50), (20, 100), (20, 40))]:
        picture = Image.fromarray(noise(*size[::-1], 3))
        np.testing.assert_array_equal(seen(model, picture), center_crop(picture, resized, *kept))


@pytest.mark.parametrize("name", TO_RGB)
def test_formats_equal_opencvs_conversion_and_then_a_resize(echo, name):
    by_opencv, by_pillow = echo(33, 20, resize_filter="opencv"), echo(33, 20)
    for across, down in sizes(1, 30):
        width, height = across * 2, down * 2
        pixels = pixels_of(name, width, height)
        rgb = cv2.cvtColor(pixels, TO_RGB[name])
        want = cv2.resize(rgb, (33, 20))
        for frame in (
            tenon.Frame(pixels, name),
            *([tenon.Frame(padded(pixels), name)] if name != "i420" else []),  # which one array cannot describe
            tenon.Frame(np.asfortranarray(pixels), name),
            tenon.Frame(pixels[::-1].copy()[::-1], name),
            tenon.Frame(pixels.tobytes(), name, width=width, height=height),
            tenon.Frame(memoryview(pixels.ravel()), name, width=width, height=height),
        ):
            np.testing.assert_array_equal(seen(by_opencv, frame), want, err_msg=str(frame))
        want = Image.fromarray(rgb).resize((33, 20), Image.Resampling.BILINEAR)
        np.testing.assert_array_equal(seen(by_pillow, tenon.Frame(pixels, name)), want)


def test_every_yuv_colour_equals_opencvs(echo):
    model = echo(256, 256)
    pixels = np.empty((256, 128, 4), np.uint8)
    pixels[..., ::2], pixels[..., 1] = np.arange(256).reshape(128, 2), np.arange(256)[:, None]
    frame = tenon.Frame(packed := pixels.reshape(256, 256, 2), "yuyv")
    for v in range(256):
        pixels[..., 3] = v
        assert np.array_equal(seen(model, frame), cv2.cvtColor(packed, TO_RGB["yuyv"]))


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("matrix", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)])
def test_other_matrices_invert_their_standards(echo, matrix, red, blue, full_range):
    pixels = noise(64, 64, 2)
    y, u, v = pixels[..., 0] / 1, pixels[:, ::2, 1].repeat(2, 1) - 128.0, pixels[:, 1::2, 1].repeat(2, 1) - 128.0
    if not full_range:
        y, u, v = np.maximum(y - 16, 0) * 255 / 219, u * 255 / 224, v * 255 / 224
    luma = np.array([red, 1 - red - blue, blue])
    to_yuv = [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    want = np.clip(np.dstack([y, u, v]) @ np.linalg.inv(to_yuv).T, 0, 255)
    got = seen(echo(64, 64), tenon.Frame(pixels, "yuyv", matrix=matrix, full_range=full_range))
    is_opencvs = matrix == "bt601" and not full_range  # whose coefficients have three decimals
    assert np.abs(got - want).max() < (0.75 if is_opencvs else 0.501)


@pytest.mark.parametrize("name", ["nv12", "i420"])
def test_padded_and_separate_planes(echo, name):
    model, pixels = echo(20, 12), pixels_of(name, 20, 12)
    want = cv2.cvtColor(pixels, TO_RGB[name])
    planes = [pixels[:12], *(pixels[12:].reshape(2, 6, 10) if name == "i420" else [pixels[12:]])]
    np.testing.assert_array_equal(seen(model, tenon.Frame(tuple(map(padded, planes)), name)), want)
    flat = b"".join(np.pad(plane, [(0, 0), (0, plane.shape[1] // 5)]).tobytes() for plane in planes)
    for buffer in (flat, flat[: -planes[-1].shape[1] // 5]):
        np.testing.assert_array_equal(seen(model, tenon.Frame(buffer, name, width=20, height=12, stride=24)), want)


def test_frames_are_not_copied(echo):
    model, bgr, nv12 = echo(8, 8), noise(1000, 1000, 3), bytes(noise(1500, 1000))
    assert np.array_equal(seen(model, bgr[..., ::-1]), seen(model, bgr[..., ::-1].copy()))
    tracemalloc.start()
    try:
        for image in (bgr[..., ::-1], bgr[9:, 50:], tenon.Frame(bgr[::2], "bgr")):
            model.run(image)
        for name in ("nv12", "i420"):
            model.run(tenon.Frame(nv12, name, width=1000, height=1000))
        assert tracemalloc.get_traced_memory()[1] < 400_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("pixels", "name", "options", "cause"),
    [
        (bytes(95), "nv12", {"width": 8, "height": 8}, "has 95 bytes, but 8x8 nv12 with a stride of 8 has 96"),
        (bytes(120), "nv12", {"width": 8, "height": 8}, "a tuple of planes for a padded height"),
        (bytes(96), "nv12", {}, "needs width= and height="),
        (bytes(84), "nv21", {"width": 8, "height": 7}, "needs an even width and height"),
        (bytes(14), "yuyv", {"width": 7, "height": 1}, "needs an even width$"),
        (bytes(96), "yuyv", {"width": 8, "height": 8, "stride": 12}, "shorter than a row"),
        (bytes(108), "i420", {"width": 8, "height": 8, "stride": 9}, "must be even"),
        (b"", "rgb", {"width": 0, "height": -1}, "each side must be"),
        (noise(8, 8), "nv12", {}, r"shape \(height \* 3 / 2, width\), not \(8, 8\)"),
        (noise(8, 8, 3), "yuyv", {}, r"shape \(height, width, 2\)"),
        (noise(12, 8), "nv12", {"height": 12}, "holds 8x8 nv12"),
        (noise(12, 8), "nv12", {"stride": 8}, "for a flat buffer"),
        ((noise(8, 8), noise(4, 4)), "nv12", {}, r"shape \(4, 8\), not \(4, 4\)"),
        (noise(12, 16)[:, :8], "i420", {}, "its flat buffer"),
        ((noise(8, 8), noise(4, 4)), "i420", {}, "has 3 planes, not 2"),
        (noise(8, 8, 3) / 255, "bgr", {}, "must be uint8"),
        (noise(8, 8, 3), "bgr", {"full_range": True}, "for YUV frames"),
        (noise(8, 8, 2), "uyvy", {}, "one of rgb, bgr"),
        (noise(8, 8, 2), "yuyv", {"matrix": "bt2020"}, "bt601 or bt709"),
        ("photo.jpg", "rgb", {}, "not this str"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_frame_that_does_not_fit_its_format_is_refused(pixels, name, options, cause):
    with pytest.raises(tenon.InputError, match=cause):
        tenon.Frame(pixels, name, **options)


def test_yuv_is_not_taken_for_grey(echo):
    for name in ("nv12", "yuyv"):
        with pytest.raises(tenon.InputError, match=rf'tenon.Frame\(array, "{name}"\)'):
            echo(8, 8).run(pixels_of(name, 20, 12))


def test_a_placement_takes_every_kind_of_image_and_outlives_its_model(echo, tmp_path):
    port, pixels = echo(20, 20, pad_mode="center").inputs[0], noise(40, 80, 3)
    gc.collect()
    Image.fromarray(pixels).save(path := tmp_path / "image.png")
    for image in (path, str(path), Image.fromarray(pixels), pixels, tenon.Frame(pixels_of("nv12", 80, 40), "nv12")):
        assert port.placement(image) == tenon.Placement((4, 0, 0), (0, 4, -20), 80, 40)
    placement = port.placement(pixels)
    assert placement.to_frame([[1, 6, 3, 19], [5, 9, 2, 0]]).tolist() == [[4, 4, 12, 40], [8, 0, 20, 16]]
    assert placement.to_frame(np.empty((0, 4))).shape == (0, 4)
    with pytest.raises(tenon.InputError, match="4 numbers"):
        placement.to_frame(np.zeros((2, 6)))


@pytest.mark.filterwarnings("ignore:8 calibration samples")
def test_frames_calibrate_and_simulate():
    arrays = [pixels_of("nv12", 30 + 2 * index, 30)[:, :30] for index in range(8)]
    pictures = [Image.fromarray(cv2.cvtColor(array, TO_RGB["nv12"])) for array in arrays]

    def from_one_buffer():
        frame = tenon.Frame(buffer := np.empty_like(arrays[0]), "nv12")
        for array in arrays:
            buffer[:] = array
            yield frame

    model = EXAMPLE / "model.h5"
    want = bytes(tenon.compile(model, preprocess="yolo", calibration=pictures))
    assert bytes(tenon.compile(model, preprocess="yolo", calibration=from_one_buffer())) == want
    reports = [
        tenon.simulate(model, want, samples, preprocess="yolo")
        for samples in (pictures, [tenon.Frame(array, "nv12") for array in arrays])
    ]
    assert reports[0] == reports[1]
