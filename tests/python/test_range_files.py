"""Ranges written by --ranges-out, edited, or in Kneron's form."""

import json

import numpy as np
import onnx
import pytest
from batch_models import SHAPE, convnet, write_json
from cli_models import node, noise, save_array, save_model
from command import refusal, run, sqnr, tenon
from onnx import numpy_helper

SAMPLES = noise(16, *SHAPE, seed=9)


@pytest.fixture
def model(tmp_path):
    return convnet(tmp_path / "model.onnx", 1)


@pytest.fixture
def ranges(model, tmp_path):
    samples, path = save_array(tmp_path / "samples.npy", SAMPLES), tmp_path / "written.json"
    tenon("quantize", model, "--calibration", samples, "-o", tmp_path / "calibrated.onnx", "--ranges-out", path)
    return json.loads(path.read_text())


def reuse(model, ranges, *options):
    path = write_json(model.with_name("ranges.json"), ranges)
    tenon("quantize", model, "--ranges-in", path, "-o", model.with_name("reused.onnx"), *options)
    return model.with_name("reused.onnx")


def grids(path):
    """The scale and the zero point of each rounding, in order."""
    graph = onnx.load(path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return np.array(
        [[constants[name].item() for name in n.input[1:]] for n in graph.node if n.op_type == "QuantizeLinear"]
    )


def model_sqnr(model, quantized):
    want, got = (run(path, [SAMPLES], model.parent)[0] for path in [model, quantized])
    return sqnr(want, got)


def test_reuse_gives_the_same_scales_and_nearly_the_accuracy(model, ranges, tmp_path):
    assert list(ranges) == ["tenon_ranges_version", "x", "relu1", "norm", "conv3"]
    assert len(set(ranges["relu1"]["output_scale"])) == 8
    calibrated, reused = tmp_path / "calibrated.onnx", reuse(model, ranges)
    np.testing.assert_allclose(grids(reused), grids(calibrated), rtol=1e-5)
    best = model_sqnr(model, calibrated)
    assert model_sqnr(model, reused) > max(30, best - 3)
    assert model_sqnr(model, reuse(model, ranges, "--calibration", tmp_path / "samples.npy")) > best - 0.2


@pytest.mark.parametrize(("name", "changed"), [("x", [2, 1, 1, 1]), ("relu1", [1, 2, 2, 1]), ("norm", [1, 1, 1, 2])])
def test_an_edit_takes_effect(model, ranges, name, changed):
    before = grids(reuse(model, ranges))
    ranges[name]["output_datapath_radix"] -= 1
    np.testing.assert_allclose(grids(reuse(model, ranges))[:, 0] / before[:, 0], changed, rtol=1e-5)


def test_input_means_cancel_the_mean_error_of_rounded_weights(tmp_path):
    weights = {"w": noise(256, 8)}
    model = save_model(tmp_path / "dense.onnx", [node("MatMul", "x w", "y")], {"x": [1, 256]}, ["y"], weights)
    samples, path = 1 + noise(256) / 10 + noise(64, 1, 256, seed=1) / 20, tmp_path / "written.json"
    calibration = save_array(tmp_path / "samples.npy", samples)
    options = ["--calibration", calibration, "--activations", "int8", "--ranges-out", path]
    tenon("quantize", model, "-o", tmp_path / "unused.onnx", *options)
    ranges = json.loads(path.read_text())
    np.testing.assert_allclose(
        list(ranges.values())[-1]["input_mean"], samples.mean(axis=(0, 1)), atol=0.015
    )  # of 3 in 4
    corrected, plain = (
        np.abs((run(reuse(model, given), [samples], tmp_path)[0] - samples @ weights["w"]).mean(axis=0)).max()
        for given in [ranges, {"x": ranges["x"]}]
    )
    assert corrected < plain / 5


def test_knerons_form(model):
    ranges = {
        "conv1": {"input_datapath_radix": [5], "input_scale": [[1.0, 1.0, 1.0]], "output_datapath_radix": 0},
        "relu1": {"output_datapath_radix": [[3] * 8], "output_scale": [[[2.0] * 8]], "cpu_mode": False},
        "conv2": {"output_datapath_radix": 7},
        "norm": {"output_datapath_radix": 9, "output_scale": [1.25], "output_datapath_bitwidth": 16},
    }
    relu = [127 / 16 / 255, 0]
    want = [[1 / 32, 128], relu, relu, [65535 / 640 / 255, 128]]
    np.testing.assert_allclose(grids(reuse(model, ranges)), want, rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        ({"x": {}, "norm": {}}, "for 'x', 'norm';"),
        ({"conv3": {"input_mean": [1, 2]}}, "conv3.input_mean has 2"),
        ({"tenon_ranges_version": 3}, "only versions 1 and 2"),
        ({"x": {"keep_float": "maybe"}}, "x.keep_float"),
        ({"tenon_ranges_version": 1.0, "x": {"output_scale": "0"}}, "x.output_scale"),
        ({"x": {"output_datapath_radix": 1, "output_scale": [0]}}, "x.output_scale"),
        ({"x": {"output_datapath_radix": "seven"}}, "x.output_datapath_radix"),
        ({"x": {"output_datapath_radix": [1, 2], "output_scale": [1, 2, 3]}}, "3 numbers"),
        ({"x": {"output_datapath_radix": -100, "output_scale": 1e-30}}, "too wide"),
    ],
)
def test_bad_ranges_are_named(model, ranges, tmp_path, change, mention):
    path = write_json(tmp_path / "ranges.json", ranges | change)
    assert mention in refusal("compile", model, "--ranges-in", path, "-o", tmp_path / "out.tenon")


def test_the_output_cannot_replace_the_range_file(model, ranges, tmp_path):
    path = (tmp_path / "written.json").rename(tmp_path / "ranges")
    assert f"the input '{path}' itself" in refusal("compile", model, "--ranges-in", path, "-o", path)
    assert json.loads(path.read_text()) == ranges
