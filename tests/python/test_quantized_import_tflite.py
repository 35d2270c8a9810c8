"""Quantised TFLite operators, against LiteRT's reference kernels. Those round twice, so sums may differ by a step."""

import numpy as np
import pytest
from command import refusal, run
from quantized_models import RANDOM, assert_within, port_parameters, steps
from tflite_files import Fed, Model, Stored, interpret, options, table

SAME, VALID = 0, 1
RELU, RELU6 = 1, 3
IMAGE = (1, 7, 6, 4)
STRIDES = {"strideH": 2, "strideW": 1}


def on(scale, zero=0, axis=0):
    scales = list(np.atleast_1d(scale))
    parameters = table("QuantizationParameters", scale=scales, zeroPoint=[zero] * len(scales), quantizedDimension=axis)
    return {"quantization": parameters}


def zero_of(dtype, offset):
    return {"int8": offset, "uint8": 128 + offset, "int16": 0}[dtype]


def grid(dtype, scale, offset):
    """Parameters that cover about the same reals in each type."""
    return on(scale / 256 if dtype == "int16" else scale, zero_of(dtype, offset))


def fed(dtype, scale=0.05, offset=-9, shape=IMAGE):
    return Fed(steps(dtype, *shape), grid(dtype, scale, offset))


def one(name, operands, settings, dtype, parameters, outputs=1):
    model = Model()
    results = [model.tensor(dtype, **parameters) for _ in range(outputs)]
    return model.give(*model.op(name, operands, settings, results))


def check(model, work, distance):
    path = model.save(work)
    want = interpret(path, model.feeds)[0]
    assert len(np.unique(want[0])) > 1
    assert_within(run(path, model.feeds, work), want, distance)


def layer(dtype, x, shape, axis=0, scales=None, bias_error=1.0):
    """Weights and a bias. The scales differ a hundredfold, but uint8 has only one."""
    count = shape[axis]
    if dtype == "uint8":
        scales = np.float32([0.002])
        weights = Stored(steps("uint8", *shape), on(scales, 117))
    else:
        scales = np.geomspace(0.00004, 0.004, count, dtype=np.float32) if scales is None else np.float32(scales)
        weights = Stored(np.maximum(steps("int8", *shape), -127), on(scales, 0, axis))
    bias = RANDOM.integers(-9000, 9000, count, np.int64 if dtype == "int16" else np.int32)
    return [weights, Stored(bias, on(scales * x.fields["quantization"].scale[0] * bias_error))]


def products(dtype):
    x, rows = fed(dtype), fed(dtype, shape=(3, 21))
    clamped = options("Conv2D", padding=SAME, fusedActivationFunction=RELU6, **STRIDES)
    yield "CONV_2D", [x, *layer(dtype, x, (5, 3, 2, 4))], clamped
    dilated = options("Conv2D", padding=VALID, strideH=1, strideW=1, dilationHFactor=2, dilationWFactor=2)
    yield "CONV_2D", [x, *layer(dtype, x, (5, 2, 3, 4))], dilated
    doubled = options("DepthwiseConv2D", padding=SAME, depthMultiplier=2, fusedActivationFunction=RELU, **STRIDES)
    yield "DEPTHWISE_CONV_2D", [x, *layer(dtype, x, (1, 3, 3, 8), axis=3)], doubled
    weights, bias = layer(dtype, x, (5, 3, 2, 4))
    yield "TRANSPOSE_CONV", [[1, 14, 6, 5], weights, x, bias], options("TransposeConv", padding=SAME, **STRIDES)
    yield "FULLY_CONNECTED", [rows, *layer(dtype, rows, (6, 21))], options("FullyConnected")


def computations(dtype):
    """Operators whose result may have any parameters."""
    yield from products(dtype)
    x, y = fed(dtype), fed(dtype, 0.02, 30)
    yield "ADD", [x, y], options("Add", fusedActivationFunction=RELU, potScaleInt16=False)
    yield "SUB", [x, fed(dtype, 0.02, 30, (4,))], options("Sub", potScaleInt16=False)
    yield "MUL", [x, Stored(steps(dtype, 4), grid(dtype, 0.01, 3))], options("Mul")
    yield "MEAN", [x, [1, 2]], options("Reducer", keepDims=True)
    yield "LEAKY_RELU", [x], options("LeakyRelu", alpha=0.2)
    yield "RELU", [x], None
    yield "QUANTIZE", [x], None
    yield "QUANTIZE", [Fed(RANDOM.normal(0, 6, IMAGE).astype(np.float32))], None
    if dtype != "int16":
        yield "HARD_SWISH", [x], None
        yield "SUM", [y, [3]], options("Reducer")
        yield "PRELU", [x, Stored(steps(dtype, 1, 1, 4), grid(dtype, 0.004, 3))], None
    if dtype == "uint8":
        yield "CONCATENATION", [x, y], options("Concatenation", axis=3)
    if dtype == "int8":
        yield "SQUARED_DIFFERENCE", [fed(dtype, 0.01), y], None
        yield "BATCH_MATMUL", [fed(dtype, shape=(2, 3, 5)), fed(dtype, 0.01, 7, (2, 5, 4))], options("BatchMatMul")
        yield "ABS", [x], None
        yield "GELU", [x], options("Gelu")


def cases(source, *dtypes):
    return [pytest.param(dtype, *case, id=f"{case[0]}-{dtype}") for dtype in dtypes for case in source(dtype)]


@pytest.mark.parametrize(("dtype", "name", "operands", "settings"), cases(computations, "int8", "uint8", "int16"))
def test_computation(dtype, name, operands, settings, tmp_path):
    check(one(name, operands, settings, dtype, grid(dtype, 0.07, 11)), tmp_path, 1)


def movements(dtype):
    x, y = fed(dtype), fed(dtype, 0.02, 30)
    window = {"filterHeight": 3, "filterWidth": 2, "padding": SAME, **STRIDES}
    yield "RESHAPE", [x, [6, 28]], None
    yield "TRANSPOSE", [x, [0, 3, 1, 2]], None
    yield "PAD", [x, [[0, 0], [1, 2], [0, 1], [1, 0]]], None
    yield "SLICE", [x, [0, 1, 2, 0], [1, 4, 3, 4]], None
    yield "GATHER", [x, [2, 0]], options("Gather", axis=2)
    yield "DEPTH_TO_SPACE", [x], options("DepthToSpace", blockSize=2)
    yield "RESIZE_NEAREST_NEIGHBOR", [x, [14, 9]], options("ResizeNearestNeighbor")
    yield "MAX_POOL_2D", [x], options("Pool2D", fusedActivationFunction=RELU6, **window)
    yield "MAXIMUM", [x, y], None
    yield "SELECT_V2", [Fed(RANDOM.random(IMAGE) < 0.5), x, y], None
    if dtype == "int8":
        yield "FLOOR_MOD", [x, Stored(np.int8([7]), on(0.3, 2))], None


@pytest.mark.parametrize(("dtype", "name", "operands", "settings"), cases(movements, "int8", "uint8"))
def test_stored_integers_move_whatever_their_parameters(dtype, name, operands, settings, tmp_path):
    check(one(name, operands, settings, dtype, grid(dtype, 0.07, 11)), tmp_path, 0)


def averages(dtype):
    x = fed(dtype)
    yield "AVERAGE_POOL_2D", [x], options("Pool2D", filterHeight=3, filterWidth=2, padding=SAME, **STRIDES)
    yield "RESIZE_BILINEAR", [x, [14, 12]], options("ResizeBilinear", halfPixelCenters=True)


@pytest.mark.parametrize(("dtype", "name", "operands", "settings"), cases(averages, "int8", "uint8"))
def test_stored_integers_are_averaged(dtype, name, operands, settings, tmp_path):
    check(one(name, operands, settings, dtype, grid(dtype, 0.07, 11)), tmp_path, 1)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    ("name", "settings", "scale", "offset"),
    [
        ("SOFTMAX", options("Softmax", beta=0.7), 1 / 256, -128),
        ("LOG_SOFTMAX", None, 1 / 16, 127),
        ("LOGISTIC", None, 1 / 256, -128),
        ("TANH", None, 1 / 128, 0),
        ("L2_NORMALIZATION", options("L2Norm"), 1 / 128, 0),
    ],
)
def test_fixed_result_range(dtype, name, settings, scale, offset, tmp_path):
    check(one(name, [fed(dtype)], settings, dtype, grid(dtype, scale, offset)), tmp_path, 1)


def test_comparison_goes_by_the_reals(tmp_path):
    check(one("LESS", [fed("int8", 1 / 16), fed("int8", 1 / 32, 30)], None, "bool", {}), tmp_path, 0)


def test_dense_rows_of_very_different_size_each_use_their_scale(tmp_path):
    x = Fed(np.int8([[10, 20]]), on(1.0))
    weights = Stored(np.int8([[100, 50], [100, 50]]), on([0.0005, 0.05]))
    model = one("FULLY_CONNECTED", [x, weights, None], options("FullyConnected"), "int8", on(1.0))
    assert run(model.save(tmp_path), model.feeds, tmp_path)[0].tolist() == [[1, 100]]


@pytest.mark.parametrize("dead", [0.0, 1e-41, 2e-38])
def test_dead_channel(dead, tmp_path):
    x = fed("int8")
    operands = [x, *layer("int8", x, (3, 3, 2, 4), scales=[0.002, dead, 0.001])]
    check(one("CONV_2D", operands, options("Conv2D", **STRIDES), "int8", on(0.07, 11)), tmp_path, 1)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("error", [0.0, 1.3])
def test_a_bias_counts_in_units_of_the_products(dtype, error, tmp_path):
    x = fed(dtype)
    operands = [x, *layer(dtype, x, (5, 1, 1, 4), bias_error=error)]
    check(one("CONV_2D", operands, options("Conv2D", **STRIDES), dtype, grid(dtype, 0.03, 11)), tmp_path, 1)


def test_ports_keep_their_parameters(tmp_path):
    path = one("QUANTIZE", [fed("uint8", 0.25, 3)], None, "int8", on(0.5, -7)).save(tmp_path)
    assert port_parameters(path) == [(0.25, 131), (0.5, -7)]


def lopsided_filter():
    operands = [fed("int8"), Stored(steps("int8", 2, 1, 1, 4), on(0.01, 5))]
    return one("CONV_2D", operands, options("Conv2D", **STRIDES), "int8", on(0.1))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lopsided_filter(), "int8 filters with a zero point"),
        (one("RELU", [fed("int8")], None, "int8", on(-0.1)), "not a positive normal number"),
        (one("RELU", [fed("int8")], None, "int8", on(1e-41)), "not a positive normal number"),
        (one("RELU", [fed("int8")], None, "int8", on(0.1, 300)), "zero point"),
    ],
)
def test_refusal(model, words, tmp_path):
    assert words in refusal("compile", model.save(tmp_path), "-o", tmp_path / "model.tenon")
