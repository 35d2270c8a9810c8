"""Random whole graphs, against ONNX Runtime under every plan. `-m slow --seeds FIRST:END` runs many more."""

import re

import numpy as np
import pytest
from command import describe, run, tenon
from converted import convert
from onnx_models import onnxruntime_results, save
from onnx_random_graphs import random_graph
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_errors

# The plans of one family give the same bits.
FAMILIES = [
    [["--threads", 1], ["--threads", 3], ["--optimize", "memory"]],
    [["--isa", "portable"]],
    [["--target", "cortex-m4"], ["--target", "cortex-m4", "--optimize", "memory"]],
]
OPEN_PLANS = [[], ["--optimize", "memory"], ["--target", "cortex-m4"]]
PORT_TYPES = [[], ["--io-type", "int8"], ["--io-type", "uint8"]]


def assert_same_bits(got, want, plan):
    assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in want]
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=str(plan))


def check_float(seed, work):
    proto, inputs = random_graph(seed)
    path, want = save(proto, work), onnxruntime_results(proto, inputs)
    for first, *others in FAMILIES:
        got = run(path, inputs.values(), work, *first)
        for ours, theirs in zip(got, want, strict=True):
            # All values are built to be about 1.
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, err_msg=str(first), strict=True)
        for plan in others:
            assert_same_bits(run(path, inputs.values(), work, *plan), got, plan)


def open_sizes(proto, inputs, random):
    """Names some sizes, one name for each number. Returns ranges that hold them. A filter's channels stay fixed."""
    numbers = {
        size for x in inputs.values() for axis, size in enumerate(x.shape) if axis != 1 and random.random() < 0.7
    }
    for port in proto.graph.input:
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            if axis != 1 and dim.dim_value in numbers:
                dim.dim_param = f"n{dim.dim_value}"
    return {f"n{size}": (random.integers(1, size + 1), size + random.integers(1, 9)) for size in sorted(numbers)}


def inputs_in(ranges, proto, random):
    sizes = {name: random.integers(least, most + 1) for name, (least, most) in ranges.items()}
    shapes = {
        x.name: [sizes.get(d.dim_param, d.dim_value) for d in x.type.tensor_type.shape.dim] for x in proto.graph.input
    }
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def check_open(seed, work):
    """Many of these graphs suit only some sizes in their ranges, and ONNX Runtime tells which."""
    (proto, first), random = random_graph(seed), np.random.default_rng(seed)
    ranges = open_sizes(proto, first, random)
    sizes = [f"--size={name}={least}..{most}" for name, (least, most) in ranges.items()]
    tenon("compile", save(proto, work), *sizes, *OPEN_PLANS[seed % 3], "-o", work / "open.tenon")
    converted, warnings = convert(save(proto, work), work, *sizes * (seed % 2))
    for inputs in first, *(inputs_in(ranges, proto, random) for _ in range(4)):
        try:
            want = onnxruntime_results(proto, inputs)
        except (onnxruntime_errors.Fail, onnxruntime_errors.InvalidArgument, onnxruntime_errors.RuntimeException):
            assert inputs is not first
            continue
        results = [run(work / "open.tenon", inputs.values(), work)]
        if "fixed at 1" not in warnings:
            results.append(onnxruntime_results(converted, inputs))
        for got in results:
            for ours, theirs in zip(got, want, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


def calibration_options(seed, inputs, work):
    random = np.random.default_rng(seed)
    for name, x in inputs.items():
        np.save(work / f"{name}.npy", random.standard_normal((16, *x.shape), np.float32))
    return [f"--calibration={name}={work / name}.npy" for name in inputs]


def as_port_takes(x, port):
    if port["dtype"] == "float32":
        return x
    limits = np.iinfo(port["dtype"])
    return np.clip(np.rint(x / port["scale"]) + port["zero_point"], limits.min, limits.max).astype(port["dtype"])


def check_quantized(seed, work):
    """By way of an ONNX file or not, and under every plan, a quantised model gives the same bits."""
    proto, inputs = random_graph(seed)
    path, file, bundle = save(proto, work), work / "quantized.onnx", work / "direct.tenon"
    options = [*calibration_options(seed, inputs, work), *PORT_TYPES[seed % len(PORT_TYPES)]]
    tenon("quantize", path, "-o", file, "--ranges-out", work / "ranges.json", *options)
    tenon("compile", path, "-o", bundle, *options)
    given = list(map(as_port_takes, inputs.values(), describe(bundle)["Inputs"]))
    want = run(bundle, given, work)
    assert_same_bits(run(file, given, work), want, "through ONNX")
    if ": int_" in tenon("inspect", file, "--dump", "program"):  # else it is a float model still
        for plan in [family[-1] for family in FAMILIES]:
            assert_same_bits(run(file, given, work, *plan), want, plan)


@pytest.mark.parametrize("seed", range(60))
def test_float(seed, tmp_path):
    check_float(seed, tmp_path)


@pytest.mark.slow
def test_many_floats(chosen_seed, tmp_path):
    check_float(chosen_seed, tmp_path)


@pytest.mark.parametrize("seed", [*range(40), 274, 507])
def test_open(seed, tmp_path):
    check_open(seed, tmp_path)


@pytest.mark.slow
def test_many_open(chosen_seed, tmp_path):
    try:
        check_open(chosen_seed, tmp_path)
    except AssertionError as error:
        # A computed size of 1 does not broadcast, and a window must fit its input.
        if not re.search("sizes disagree: a size|cannot broadcast|inner sizes differ|a window's input", str(error)):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize("seed", range(24))
def test_quantized(seed, tmp_path):
    check_quantized(seed, tmp_path)


@pytest.mark.slow
def test_many_quantized(chosen_seed, tmp_path):
    check_quantized(chosen_seed, tmp_path)
