"""Pruned networks through the commands. `tests/unit/test_dead_channels.c` tests the pass itself."""

import json

import numpy as np
import onnx
import pytest
from command import describe, tenon
from emitted import check_bits, compilers
from onnx_models import floats, model, node, onnxruntime_results, save
from quantized_models import assert_within, run_everywhere

WIDTH, SIDE, CLASSES = 32, 6, 5
SAMPLES = floats(24, 1, 3, SIDE, SIDE)
X = SAMPLES[0]


def network(seed, quantized=True):
    """A MobileNet block with a residual sum, and a dense layer. Scales are powers of two, so float sums are exact."""
    random = np.random.default_rng(seed)
    nodes, constants = [], {"step": np.float32(2**-4), "zero": np.int8(-100), "fine": np.float32(2**-6)}

    def add(op, *inputs, **attributes):
        name = attributes.get("name", f"t{len(nodes)}")
        nodes.append(node(op, inputs, [name], **attributes))
        return name

    def rounded(x):
        return add("DequantizeLinear", add("QuantizeLinear", x, "step", "zero"), "step", "zero") if quantized else x

    def layer(op, x, name, shape, dead=None, **attributes):
        weights = random.integers(-20, 21, shape, np.int8)
        weights[[] if dead is None else dead] = 0
        constants[f"{name}_w"] = weights if quantized else weights * constants["fine"]
        constants[f"{name}_b"] = np.float32(random.integers(-512, 512, shape[0]) / 1024)
        w = add("DequantizeLinear", f"{name}_w", "fine") if quantized else f"{name}_w"
        return add(op, x, w, f"{name}_b", name=name, **attributes)

    def activated(x):
        return rounded(add("Relu", x))

    outer, inner = (random.permutation(WIDTH)[6:] for _ in range(2))
    stem = activated(layer("Conv", rounded("x"), "stem", (WIDTH, 3, 3, 3), outer, pads=[1] * 4))
    x = activated(layer("Conv", stem, "expand", (WIDTH, WIDTH, 1, 1), inner))
    x = activated(layer("Conv", x, "depthwise", (WIDTH, 1, 3, 3), group=WIDTH, pads=[1] * 4))
    x = rounded(layer("Conv", x, "project", (WIDTH, WIDTH, 1, 1), outer))
    x = rounded(add("MaxPool", rounded(add("Add", x, stem)), kernel_shape=[2, 2], strides=[2, 2]))
    y = rounded(layer("Gemm", add("Flatten", x), "dense", (CLASSES, WIDTH * SIDE * SIDE // 4), transB=1))
    return model(nodes, {"x": X}, [y], constants)


def work_done(path):
    profile = json.loads(tenon("bench", path, "--json", "--profile", "--runs", 1))
    return sum(step["multiply_adds"] for step in profile["steps"])


@pytest.mark.parametrize("seed", range(4))
def test_less_work_gives_the_bits_of_onnx_runtime(tmp_path, seed):
    proto = network(seed)
    path = save(proto, tmp_path)
    assert_within(run_everywhere(path, [X], tmp_path), onnxruntime_results(proto, {"x": X}), 0)
    assert work_done(path) < describe(path)["multiply_adds"] / 3


@compilers
@pytest.mark.parametrize("target", ["portable", "cortex-m4"])
def test_emitted_c(tmp_path, target):
    check_bits(save(network(0), tmp_path), [X], tmp_path, "tcc", target=target)


def test_a_pruned_model_is_quantised_and_simulated(tmp_path):
    original, quantized, samples = tmp_path / "float.onnx", tmp_path / "int8.onnx", tmp_path / "x.npy"
    onnx.save(network(0, quantized=False), original)
    np.save(samples, SAMPLES)
    tenon("quantize", original, "-o", quantized, "--calibration", samples)
    whole = describe(original)["multiply_adds"]
    assert describe(quantized)["multiply_adds"] == work_done(original) == whole
    assert work_done(quantized) < whole / 3
    found = json.loads(tenon("simulate", original, quantized, samples, "--json"))
    assert found["bit_exact"] is True and not found["unmatched_layers"]
    assert all(layer["sqnr_db"] > 20 for layer in found["layers"])
