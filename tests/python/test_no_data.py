"""A no-data mark must reach only the outputs whose windows hold it, layer after layer."""

import numpy as np
import pytest
from command import run, tenon
from onnx_models import check, floats, model, node, one_node, onnxruntime_results, save

MARKS = [-9999, 1e9, -3.4e38, np.nan, np.inf]
PLACES = {"element": np.s_[0, 5, 2, 1], "pixel": np.s_[0, 0, 6], "region": np.s_[0, 2:, :2]}


def two_layers(x, gains=1):
    channels = x.shape[-1]
    weights = {name: floats(channels, channels, 3, 3, seed=i) / (9 * channels) for i, name in enumerate("vw")}
    weights["v"] *= gains
    nodes = [
        node("Transpose", ["x"], ["image"], perm=[0, 3, 1, 2]),
        node("Conv", ["image", "v"], ["inner"], pads=[1] * 4),
        node("LeakyRelu", ["inner"], ["active"], alpha=0.5),
        node("Conv", ["active", "w"], ["outer"], pads=[1] * 4),
        node("Add", ["outer", "inner"], ["y"]),
    ]
    return model(nodes, {"x": x}, weights=weights)


def check_marked(proto, x, place, mark, work):
    path, marked = save(proto, work), x.copy()
    assert tenon("inspect", path, "--dump", "program").count(": winograd") == 2
    marked[place] = np.nan
    (clean,), (spread,) = (onnxruntime_results(proto, {"x": value}) for value in (x, marked))
    reached = np.isnan(spread)
    marked[place] = mark
    (want,), (got,) = onnxruntime_results(proto, {"x": marked}), run(path, [marked], work)
    assert 0 < reached.mean() < 0.7
    np.testing.assert_allclose(got[~reached], clean[~reached], rtol=0, atol=1e-4 * clean.std())
    if np.isfinite(mark):
        scale = np.abs(want).max(axis=1, keepdims=True)
        np.testing.assert_allclose(got / scale, want / scale, rtol=0, atol=1e-4)
    else:
        assert not np.isfinite(got[reached]).any()
    for options in (["--threads", 3], ["--optimize", "memory"]):
        np.testing.assert_array_equal(run(path, [marked], work, *options)[0], got)


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("shape", [(1, 22, 21, 32), (1, 7, 7, 192)], ids=["large map", "small map"])
def test_a_mark_stays_in_its_windows(shape, place, mark, tmp_path):
    x = floats(*shape)
    check_marked(two_layers(x), x, PLACES[place], mark, tmp_path)


def test_a_channel_in_large_units_does_not_hide_a_mark(tmp_path):
    units = np.ones(32, np.float32)
    units[7] = 1e5
    x = floats(1, 22, 21, 32) * units
    check_marked(two_layers(x, 1 / units[:, None, None]), x, PLACES["element"], -9999, tmp_path)


def check_reach(op, work, *weights, **attributes):
    x = floats(1, 4, 9, 9)
    x[0, 1, 4, 4] = np.nan
    check(*one_node(op, 19, x, *weights, **attributes), work)


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(3, 2, 1), (2, 3, 1), (3, 1, 2), (4, 2, 2), (5, 3, 2)])
def test_a_transposed_convolution_spreads_a_nan_no_further(kernel, stride, dilation, tmp_path):
    weights = floats(4, 3, kernel, kernel), floats(3)
    check_reach("ConvTranspose", tmp_path, *weights, strides=[stride] * 2, dilations=[dilation] * 2)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(("coordinates", "scale"), [("asymmetric", 2), ("half_pixel", 3)])
def test_a_resize_spreads_a_nan_no_further(mode, coordinates, scale, tmp_path):
    scales = np.array([1, 1, scale, scale], np.float32)
    check_reach("Resize", tmp_path, None, scales, mode=mode, coordinate_transformation_mode=coordinates)
