"""--target, --optimize and --ram-limit, as a user meets them."""

import itertools
import re

import numpy as np
import pytest
from command import assert_matches, describe, refusal, run, tenon
from emitted_models import INTEGER
from onnx import TensorProto
from onnx_models import floats, model, node, save

TARGETS = ["x86-64", "aarch64", "aarch64-dotprod", "portable", "cortex-m4", "cortex-m7", "cortex-m33", "x86-64-vnni"]
IMAGE = floats(1, 16, 24, 24)
TWO_RESULTS = 2 * 32 * 24 * 24 * 4  # bytes: the least for running the network a layer at a time


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """A residual block, whose convolutions suit Winograd's method, and a classifier."""
    nodes = [
        node("Conv", ["x", "w1"], ["a"], name="first", pads=[1] * 4),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w2"], ["c"], name="second", pads=[1] * 4),
        node("Add", ["c", "b"], ["d"]),
        node("Conv", ["d", "w3"], ["y"], name="last", strides=[4, 4]),
    ]
    weights = {"w1": floats(32, 16, 3, 3) / 12, "w2": floats(32, 32, 3, 3) / 17, "w3": floats(4, 32, 1, 1) / 6}
    return save(model(nodes, {"x": IMAGE}, weights=weights), tmp_path_factory.mktemp("network"))


def test_a_quantised_model_gives_the_same_bits_for_every_target_and_goal(network, tmp_path):
    np.save(tmp_path / "samples.npy", np.stack([floats(1, 16, 24, 24, seed=seed) for seed in range(4)]))
    quantized = tmp_path / "int8.onnx"
    tenon("quantize", network, "-o", quantized, "--calibration", tmp_path / "samples.npy", "--keep-float", "second")
    (expected,) = run(quantized, [IMAGE], tmp_path)
    for target in TARGETS:
        for goal in ["speed", "memory"]:
            tenon("compile", quantized, "-o", tmp_path / "m.tenon", "--target", target, "--optimize", goal)
            assert describe(tmp_path / "m.tenon")["target"] == target
            assert run(tmp_path / "m.tenon", [IMAGE], tmp_path)[0].tobytes() == expected.tobytes()


@pytest.mark.parametrize("target", ["x86-64", "portable"])
def test_a_float_model_gives_the_same_bits_in_less_memory(network, tmp_path, target):
    options = {goal: ["--target", target, "--optimize", goal] for goal in ["speed", "memory"]}
    fast, lean = (run(network, [IMAGE], tmp_path, *each)[0] for each in options.values())
    assert fast.tobytes() == lean.tobytes()
    most, least = (describe(network, *each)["arena_bytes"] for each in options.values())
    assert least < TWO_RESULTS <= most


def test_a_limit_is_met_or_the_least_is_named(network, tmp_path):
    out = tmp_path / "m.tenon"
    message = refusal("compile", network, "-o", out, "--ram-limit", "1K")
    least = int(re.search(r"--ram-limit 1024: the least is (\d+) bytes", message)[1])
    assert not out.exists() and least == describe(network, "--optimize", "memory")["arena_bytes"]
    tenon("compile", network, "-o", out, "--ram-limit", least)
    assert describe(out)["arena_bytes"] == least

    tenon("compile", network, "-o", out, "--ram-limit", "2 MiB")
    tenon("compile", network, "-o", tmp_path / "usual.tenon")
    assert out.read_bytes() == (tmp_path / "usual.tenon").read_bytes()


def test_a_limit_holds_for_a_whole_bundle(network, tmp_path):
    least = describe(network, "--optimize", "memory")["arena_bytes"]
    command = ["compile", network, network, "-o", tmp_path / "m.tenon", "--ram-limit", least]
    together = int(re.search(r"the least is (\d+) bytes for the whole bundle", refusal(*command))[1])
    tenon(*command, "--output-buffers", "shared")
    tenon(*command[:-1], together)
    assert describe(tmp_path / "m.tenon")["bundle_arena_bytes"] == together
    assert f"{together:,} bytes with the bundle's other models" in tenon("inspect", tmp_path / "m.tenon")
    tenon(*command[:-1], describe(network)["arena_bytes"])  # which the usual plan of each just fits, alone


def test_float_convolutions_between_roundings_give_the_same_bits_for_every_target(tmp_path):
    nodes = [
        node("Conv", ["x", "w1"], ["a"]),
        node("Conv", ["a", "w2"], ["b"], pads=[1] * 4),
        node("QuantizeLinear", ["b", "scale"], ["q"]),
        node("DequantizeLinear", ["q", "scale"], ["rounded"]),
        node("Sub", ["b", "rounded"], ["y"]),
    ]
    weights = {"w1": floats(32, 16, 1, 1) / 4, "w2": floats(32, 32, 3, 3) / 17, "scale": np.float32(0.02)}
    path = save(model(nodes, {"x": IMAGE}, weights=weights), tmp_path)
    desktop, device = (run(path, [IMAGE], tmp_path, "--target", target)[0] for target in ["x86-64", "cortex-m4"])
    assert desktop.tobytes() == device.tobytes()


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("leading", [[], [1]], ids=["one axis", "one row, as TFLite writes it"])
def test_a_signal_goes_through_rings(tmp_path, leading, quantized):
    signal, window = floats(1, 3, *leading, 1000), [*leading, 5]
    nodes = [
        node("Conv", ["x", "w1"], ["a"]),
        node("Conv", ["a", "w2"], ["b"], group=32),
        node("MaxPool", ["b"], ["c"], kernel_shape=window, strides=[*leading, 2]),
        node("AveragePool", ["c"], ["d"], kernel_shape=window),
        node("Conv", ["d", "w3"], ["y"]),
    ]
    weights = {"w1": floats(32, 3, *window), "w2": floats(32, 1, *window), "w3": floats(2, 32, *window)}
    path = save(model(nodes, {"x": signal}, weights=weights), tmp_path)
    options = ["--target", "cortex-m4"]
    if quantized:
        np.save(tmp_path / "samples.npy", signal[None])
        tenon("quantize", path, "-o", tmp_path / "int8.onnx", "--calibration", tmp_path / "samples.npy")
        path = tmp_path / "int8.onnx"
    fast, lean = (run(path, [signal], tmp_path, *options, "--optimize", goal)[0] for goal in ["speed", "memory"])
    assert fast.tobytes() == lean.tobytes()
    one_result = 32 * 1000 * (1 if quantized else 4)
    assert describe(path, *options, "--optimize", "memory")["arena_bytes"] < 0.6 * one_result


def test_a_narrow_dense_layer_is_not_padded(tmp_path):
    proto, inputs = INTEGER["narrow dense"]
    path, x = save(proto, tmp_path), list(inputs.values())
    assert describe(path, "--target", "cortex-m4")["weight_bytes"] < 1.2 * 3 * x[0].size
    desktop, device = (run(path, x, tmp_path, "--target", target)[0] for target in ["x86-64", "cortex-m4"])
    assert desktop.tobytes() == device.tobytes()


@pytest.mark.parametrize("goal", ["speed", "memory"])
@pytest.mark.parametrize("leading", [[], [1]], ids=["one axis", "one row"])
def test_the_taps_of_a_mono_signal_are_not_padded(tmp_path, leading, goal):
    signal, filters = floats(1, 1, *leading, 900), floats(16, 1, *leading, 80)
    nodes = [
        node("Conv", ["x", "w"], ["a"], strides=[*leading, 4]),
        node("MaxPool", ["a"], ["y"], kernel_shape=[*leading, 4], strides=[*leading, 4]),
    ]
    np.save(tmp_path / "samples.npy", signal[None])
    source, path = save(model(nodes, {"x": signal}, weights={"w": filters}), tmp_path), tmp_path / "int8.onnx"
    tenon("quantize", source, "-o", path, "--calibration", tmp_path / "samples.npy")
    options = ["--target", "cortex-m4", "--optimize", goal]
    assert describe(path, *options)["weight_bytes"] < 1.2 * filters.size
    assert run(path, [signal], tmp_path, *options)[0].tobytes() == run(path, [signal], tmp_path)[0].tobytes()


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("channels", [16, 21])
def test_an_8_bit_resize_is_never_whole_in_float(tmp_path, mode, channels):
    x = (floats(1, channels, 20, 24) * 40).astype(np.int8)
    nodes = [
        node("DequantizeLinear", ["x", "scale", "zero"], ["real"]),
        node("Resize", ["real", "", "factors"], ["larger"], mode=mode),
        node("QuantizeLinear", ["larger", "scale", "zero"], ["y"]),
    ]
    weights = {"scale": np.float32(0.1), "zero": np.int8(3), "factors": np.float32([1, 1, 2, 1.5])}
    path = save(model(nodes, {"x": x}, weights=weights), tmp_path)
    desktop, device = (run(path, [x], tmp_path, "--target", target)[0] for target in ["x86-64", "cortex-m4"])
    assert desktop.tobytes() == device.tobytes()
    assert describe(path, "--target", "cortex-m4")["arena_bytes"] < 3 * device.size


def test_scalar_steps_work_in_place(tmp_path):
    x = floats(8000)
    nodes = [node("Round", ["x"], ["a"]), node("Sin", ["a"], ["b"]), node("Cast", ["b"], ["y"], to=TensorProto.FLOAT16)]
    path = save(model(nodes, {"x": x}), tmp_path)
    assert describe(path, "--optimize", "memory")["arena_bytes"] < 1.1 * x.nbytes
    assert_matches(run(path, [x], tmp_path, "--optimize", "memory"), [np.sin(np.rint(x)).astype(np.float16)], 1e-3)


def test_weights_that_are_stored_once_are_counted_once(tmp_path):
    names, weights = ["x", "a", "b", "y"], floats(32, 32)
    nodes = [node("MatMul", [x, "w"], [y]) for x, y in itertools.pairwise(names)]
    path = save(model(nodes, {"x": floats(1, 32)}, weights={"w": weights}), tmp_path)
    assert weights.nbytes <= describe(path)["weight_bytes"] < 1.1 * weights.nbytes


def test_the_least_is_never_more_than_the_usual(tmp_path):
    nodes = [node("Conv", ["x", "w"], ["a"], group=13, pads=[2, 2]), node("Concat", ["x", "a"], ["y"], axis=2)]
    path = save(model(nodes, {"x": floats(1, 13, 1)}, weights={"w": floats(13, 1, 5)}), tmp_path)
    assert describe(path, "--optimize", "memory")["arena_bytes"] <= describe(path)["arena_bytes"]


def test_combining_keeps_the_target_and_the_plan(network, tmp_path):
    lean, usual, both = (tmp_path / f"{name}.tenon" for name in ["lean", "usual", "both"])
    tenon("compile", network, "-o", lean, "--target", "cortex-m4", "--optimize", "memory")
    tenon("compile", network, "-o", usual, "--id", "1")
    tenon("combine", lean, usual, "-o", both)
    assert (
        describe(both)["target"] == "cortex-m4" and describe(both)["arena_bytes"] < 1.1 * describe(lean)["arena_bytes"]
    )
    assert run(both, [IMAGE], tmp_path)[0].tobytes() == run(lean, [IMAGE], tmp_path)[0].tobytes()


def test_inspect_names_the_step_at_the_peak(network, tmp_path):
    tenon("compile", network, "-o", tmp_path / "m.tenon", "--target", "portable")
    report = describe(tmp_path / "m.tenon")
    assert report["flash_bytes"] == (tmp_path / "m.tenon").stat().st_size
    assert (report["peak"]["layer"], report["peak"]["kind"]) == ("second", "conv")
    assert TWO_RESULTS <= report["peak"]["bytes"] <= report["arena_bytes"]
    assert describe(network, "--target", "portable")["peak"] == report["peak"]
    text = tenon("inspect", tmp_path / "m.tenon")
    assert re.search(rf"RAM +{report['arena_bytes']:,} bytes", text) and re.search(r"Peak .* conv 'second'", text)


def test_an_unknown_target_lists_the_known_ones(network):
    assert ", ".join(TARGETS) in refusal("inspect", network, "--target", "z80")


@pytest.mark.parametrize("limit", ["0", "-5", "1.5M", "12Q", "K", "99999999999999999999", "9999999999999G"])
def test_a_malformed_limit_is_refused(network, limit):
    assert "expected a number of bytes" in refusal("inspect", network, f"--ram-limit={limit}")


def test_a_bundle_takes_no_target_options(network, tmp_path):
    tenon("compile", network, "-o", tmp_path / "m.tenon")
    assert "--optimize" in refusal("inspect", tmp_path / "m.tenon", "--optimize", "memory")
