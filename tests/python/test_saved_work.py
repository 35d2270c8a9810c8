"""Unread rows, gates and upsampling, through the commands. `tests/unit/test_saved_work.c` tests the passes."""

import json

import numpy as np
import onnx
import pytest
from command import describe, run, tenon
from emitted import check_bits, compilers
from onnx_models import check, floats, ints, model, node, save

SAMPLES = floats(8, 1, 32, 6, 6)
X = SAMPLES[0]
SAVED_BY_UPSAMPLING, SAVED_BY_ROWS = 32 * 16 * (144 - 36), 144 * 8 * 7


def network(*tail):
    """A detector's neck, two gates, and a dense layer of whose rows only the last is read."""
    nodes = [
        node("Resize", ["x", "", "twice"], ["large"], mode="nearest"),
        node("ConvTranspose", ["x", "w0"], ["side"], name="side", strides=[2, 2]),
        node("Concat", ["large", "side"], ["both"], axis=1),
        node("Conv", ["both", "w1"], ["neck"], name="neck"),
        node("GlobalAveragePool", ["neck"], ["mean"]),
        node("HardSigmoid", ["mean"], ["gate"]),
        node("Mul", ["neck", "gate"], ["gated"]),
        node("Add", ["neck", "gated"], ["sum"]),
        node("Mul", ["sum", "gate"], ["again"]),
        node("Conv", ["again", "w2"], ["projected"], name="project"),
        node("Reshape", ["projected", "flat"], ["rows"]),
        node("MatMul", ["rows", "w3"], ["all"], name="dense"),
        node("Gather", ["all", "last"], ["y"]),
        *tail,
    ]
    weights = {"w0": floats(32, 8, 2, 2) / 6, "w1": floats(16, 40, 1, 1) / 6, "w2": floats(8, 16, 1, 1) / 4}
    weights |= {"w3": floats(144, 8) / 12, "twice": np.float32([1, 1, 2, 2]), "flat": ints(8, 144), "last": ints(7)}
    return model(nodes, {"x": X}, nodes[-1].output, weights)


def work_saved(path, *options):
    profile = json.loads(tenon("bench", path, "--json", "--profile", "--runs", 1, *options))
    return describe(path)["multiply_adds"] - sum(step["multiply_adds"] for step in profile["steps"])


def test_less_work_gives_the_same_results_for_either_goal(tmp_path):
    check(network(), {"x": X}, tmp_path)
    path = save(network(), tmp_path)
    assert work_saved(path, "--target", "x86-64") == SAVED_BY_UPSAMPLING + SAVED_BY_ROWS
    fast, lean = (run(path, [X], tmp_path, "--optimize", goal)[0] for goal in ["speed", "memory"])
    assert fast.tobytes() == lean.tobytes()


def test_an_output_whose_size_the_data_decide(tmp_path):
    tail = [node("Relu", ["y"], ["positive"]), node("NonZero", ["positive"], ["places"])]
    check(network(*tail), {"x": X}, tmp_path)


@compilers
@pytest.mark.parametrize("target", ["portable", "cortex-m4"])
def test_a_microcontroller_only_skips_rows(tmp_path, target):
    path = save(network(), tmp_path)
    assert work_saved(path, "--target", target) == SAVED_BY_ROWS
    check_bits(path, [X], tmp_path, "tcc", target=target)


def test_exported_onnx_keeps_its_layers(tmp_path):
    path, converted = save(network(), tmp_path), tmp_path / "converted.onnx"
    tenon("convert", path, "-o", converted)
    assert sum(each.op_type == "Conv" for each in onnx.load(converted).graph.node) == 2
    assert describe(converted)["multiply_adds"] == describe(path)["multiply_adds"]


def test_float_layers_of_a_quantised_model_keep_their_bits(tmp_path):
    original, quantized, samples = save(network(), tmp_path), tmp_path / "int8.onnx", tmp_path / "x.npy"
    np.save(samples, SAMPLES)
    kept = [f"--keep-float={name}" for name in ["neck", "project", "dense"]]
    tenon("quantize", original, "-o", quantized, "--calibration", samples, *kept)
    desktop, device = (run(quantized, [X], tmp_path, "--target", target)[0] for target in ["x86-64", "cortex-m4"])
    assert desktop.tobytes() == device.tobytes()
    found = json.loads(tenon("simulate", original, quantized, samples, "--json"))
    assert found["bit_exact"] is True and not found["unmatched_layers"]
    assert all(layer["sqnr_db"] > 20 for layer in found["layers"])
