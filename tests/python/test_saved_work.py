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


def bundle_bytes(nodes, inputs, weights, tmp_path):
    path = save(model(nodes, inputs, nodes[-1].output, weights), tmp_path)
    tenon("compile", path, "-o", tmp_path / "model.tenon", "--target", "x86-64")
    return (tmp_path / "model.tenon").stat().st_size


def test_a_shared_constant_is_not_sliced_for_each_reader(tmp_path):
    nodes, weights = [], {"shared": floats(128, 128)}
    for i in range(8):
        weights |= {f"w{i}": floats(4, 128), f"start{i}": ints(i), f"end{i}": ints(i + 64)}
        nodes += [
            node("MatMul", ["x", f"w{i}"], [f"product{i}"]),
            node("Add", [f"product{i}", "shared"], [f"sum{i}"]),
            node("Slice", [f"sum{i}", f"start{i}", f"end{i}"], [f"rows{i}"]),
        ]
    nodes.append(node("Sum", [f"rows{i}" for i in range(8)], ["y"]))
    assert bundle_bytes(nodes, {"x": floats(128, 4)}, weights, tmp_path) < 2 * weights["shared"].nbytes


@pytest.mark.parametrize("readers", [1, 2])
def test_shared_weights_are_not_sliced_to_postpone_upsampling(readers, tmp_path):
    nodes = []
    for i in range(readers):
        nodes += [
            node("Resize", [f"x{i}", "", "twice"], [f"large{i}"], mode="nearest"),
            node("Concat", [f"large{i}", "side"], [f"both{i}"], axis=1),
            node("Conv", [f"both{i}", "w"], [f"y{i}"]),
        ]
    inputs = {f"x{i}": floats(1, 128, 2, 2) for i in range(readers)} | {"side": floats(1, 8, 4, 4)}
    weights = {"w": floats(64, 136, 1, 1), "twice": np.float32([1, 1, 2, 2])}
    path = save(model(nodes, inputs, [f"y{i}" for i in range(readers)], weights), tmp_path)
    assert (work_saved(path, "--target", "x86-64") > 0) == (readers == 1)


def test_a_gate_takes_no_copy_of_the_next_weights(tmp_path):
    nodes = [
        node("Conv", ["x", "w0"], ["a"], pads=[1] * 4),
        node("GlobalAveragePool", ["a"], ["mean"]),
        node("Sigmoid", ["mean"], ["gate"]),
        node("Mul", ["a", "gate"], ["gated"]),
        node("Conv", ["gated", "w1"], ["b"]),
        node("GlobalMaxPool", ["b"], ["y"]),
    ]
    weights = {"w0": floats(64, 3, 3, 3), "w1": floats(64, 64, 1, 1)}
    path = save(model(nodes, {"x": floats(1, 3, 32, 32)}, ["y"], weights), tmp_path)
    tenon("compile", path, "-o", tmp_path / "model.tenon", "--target", "x86-64", "--ram-limit", 275712)


@pytest.mark.parametrize("parts", [["p", "q"], ["p", "q", "r"], ["r", "p", "q", "p"], ["q", "p"]])
def test_a_split_is_rejoined_only_after_quantising(parts, tmp_path):
    nodes = [
        node("Conv", ["x", "w0"], ["a"]),
        node("Split", ["a", "halves"], ["p", "q"], name="split", axis=1),
        node("Conv", ["q", "w1"], ["r"]),
        node("Concat", parts, ["all"], name="join", axis=1),
        node("Conv", ["all", "w2"], ["y"]),
    ]
    weights = {"w0": floats(16, 32, 1, 1), "w1": floats(8, 8, 1, 1) / 3, "w2": floats(8, 8 * len(parts), 1, 1)}
    proto = model(nodes, {"x": X}, ["y"], weights | {"halves": ints(8, 8)})
    check(proto, {"x": X}, tmp_path)
    path, quantized, samples = save(proto, tmp_path), tmp_path / "int8.onnx", tmp_path / "x.npy"
    if parts == ["p", "q"]:
        assert tenon("inspect", path, "--dump", "program").count(": copy") <= 1
    np.save(samples, SAMPLES)
    for options in ([], ["--keep-float=split"], ["--keep-float=join"]):
        tenon("quantize", path, "-o", quantized, "--calibration", samples, *options)
        found = json.loads(tenon("simulate", path, quantized, samples, "--json"))
        assert found["bit_exact"] is True and all(layer["sqnr_db"] > 20 for layer in found["layers"])
