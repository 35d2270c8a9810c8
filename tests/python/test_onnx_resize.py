"""Resize with scales that give fractional sizes, compiled and converted, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from command import assert_matches, run
from converted import results, run_converted
from onnx import TensorProto, helper, numpy_helper
from onnx_models import floats

X = floats(1, 2, 5, 7)
MODES = [{"mode": "nearest"}, {"mode": "linear"}, {"mode": "cubic"}, {"mode": "linear", "antialias": 1}]
COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
SCALES = [(0.7, 0.65), (1.5, 1.5), (0.3, 0.2), (1.1, 2.3), (2.5, 0.5)]


def resizes(targets, roi="", **attributes):
    """One output for each target, which is a pair of scales, or a policy and a pair of sizes."""
    nodes, constants = [], [numpy_helper.from_array(np.float32([0.1, -0.25, 0.85, 0.8]), roi)] if roi else []
    for index, (*policy, height, width) in enumerate(targets):
        name = f"target_{index}"
        constants.append(numpy_helper.from_array(np.array([height, width], np.int64 if policy else np.float32), name))
        own = {"keep_aspect_ratio_policy": policy[0]} if policy else {}
        inputs = ["x", roi, "", name] if policy else ["x", roi, name]
        nodes.append(helper.make_node("Resize", inputs, [f"y_{index}"], axes=[2, 3], **own, **attributes))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, X.shape)
    outputs = [helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None) for node in nodes]
    graph = helper.make_graph(nodes, "resizes", [x], outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def check(model, work):
    onnx.save(model, work / "model.onnx")
    want = results(model, [X])
    assert_matches(run(work / "model.onnx", [X], work), want)
    assert_matches(run_converted(work / "model.onnx", [X], work), want)


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_fractional_sizes(coordinates, mode, tmp_path):
    targets = [*SCALES, (1.1, 1.1), ("not_larger", 4, 9), ("not_smaller", 4, 3), ("stretch", 1, 4)]
    check(resizes(targets, coordinate_transformation_mode=coordinates, **mode), tmp_path)


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
def test_a_crop_to_fractional_sizes(mode, tmp_path):
    check(resizes(SCALES, "roi", coordinate_transformation_mode="tf_crop_and_resize", **mode), tmp_path)


def test_aligned_corners_are_the_inputs_corners(tmp_path):
    model = resizes([(1.5, 0.5)], mode="linear", coordinate_transformation_mode="align_corners")
    onnx.save(model, tmp_path / "model.onnx")
    (y,) = run(tmp_path / "model.onnx", [X], tmp_path)
    assert_matches([y[..., ::6, ::2]], [X[..., ::4, ::6]])
