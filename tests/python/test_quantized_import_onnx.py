"""ONNX's quantisation operators and ONNX Runtime's own, against ONNX Runtime."""

import numpy as np
import pytest
from command import assert_matches, refusal, run
from onnx import TensorProto, helper
from onnx_models import check, floats, model, node, one_node, onnxruntime_results, save
from quantized_models import RANDOM, assert_within, port_parameters, steps

f32, u8, i8 = np.float32, np.uint8, np.int8
INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(number) for number in (TensorProto.INT4, TensorProto.UINT4))
MICROSOFT = "com.microsoft"
IMAGE = (2, 4, 7, 6)


def scales(*shape):
    return RANDOM.uniform(0.005, 0.03, shape).astype(f32)


def microsoft(op, *arrays, **attributes):
    proto, inputs = one_node(op, 17, *arrays, domain=MICROSOFT, **attributes)
    proto.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return proto, inputs


def grids():
    """The opset, scales, zero points and attributes for a tensor of shape (3, 4, 5)."""
    yield 10, f32(0.02), u8(100), {}
    yield 10, f32([0.02]), i8([-3]), {}
    yield 13, f32(0.02), None, {}
    yield 13, scales(4), steps(i8, 4), {}
    yield 19, scales(5), steps(u8, 5), {"axis": -1}
    yield 13, f32([0.02]), u8([9]), {"axis": 0}
    yield 21, scales(3) / 256, steps(np.int16, 3), {"axis": 0}
    yield 21, f32(0.0001), np.uint16(30000), {}
    yield 21, scales(3, 4, 3), steps(i8, 3, 4, 3), {"axis": 2, "block_size": 2}
    yield 21, scales(3, 1, 5), steps(u8, 3, 1, 5), {"block_size": 64}
    yield 19, np.float16(1 / 64), i8(5), {}
    yield 13, f32(-0.02), u8(100), {}


@pytest.mark.parametrize("variables", [1, 3], ids=["constant", "run-time"])
@pytest.mark.parametrize(("opset", "scale", "zero", "attributes"), list(grids()))
def test_linear_quantisation(opset, scale, zero, attributes, variables, tmp_path):
    parameters = [np.asarray(scale), None if zero is None else np.asarray(zero)]
    reals, integers = floats(3, 4, 5).astype(scale.dtype) * 2, steps(u8 if zero is None else zero.dtype, 3, 4, 5)
    for op, x in [("QuantizeLinear", reals), ("DequantizeLinear", integers)]:
        check(*one_node(op, opset, x, *parameters, variables=variables, **attributes), tmp_path)


def test_ties_go_to_even_and_the_ends_saturate(tmp_path):
    proto, inputs = one_node("QuantizeLinear", 13, f32([0.25, 0.75, -0.25, -0.75, 1e9, -np.inf]), f32(0.5), i8(1))
    check(proto, inputs, tmp_path, [i8([1, 3, 1, -1, 127, -128])])


def test_chosen_type_and_precision(tmp_path):
    x, scale = floats(900), f32(0.00123)
    check(*one_node("QuantizeLinear", 21, x, scale, output_dtype=TensorProto.INT16), tmp_path)
    coarse = one_node("QuantizeLinear", 23, x, scale, np.int16(0), precision=TensorProto.FLOAT16)
    check(*coarse, tmp_path, [np.rint(x.astype(np.float16) / np.float16(scale)).astype(np.int16)])


@pytest.mark.parametrize(("dtype", "low"), [(INT4, -8), (UINT4, 0)])
def test_four_bits(dtype, low, tmp_path):
    def nibbles(*shape):
        return RANDOM.integers(low, low + 16, shape).astype(dtype)

    nodes = [
        node("QuantizeLinear", ["x", "x_scale", "x_zero"], ["q"]),
        node("DequantizeLinear", ["q", "x_scale", "x_zero"], ["rounded"]),
        node("DequantizeLinear", ["w", "w_scale", "w_zero"], ["weights"], axis=0, block_size=4),
        node("MatMul", ["rounded", "weights"], ["y"]),
    ]
    weights = {"x_scale": f32(0.1), "x_zero": nibbles(), "w": nibbles(7, 3), "w_scale": scales(2, 3)}
    inputs = {"x": floats(5, 7)}
    check(model(nodes, inputs, weights=weights | {"w_zero": nibbles(2, 3)}, opset=21), inputs, tmp_path)


def operand(dtype, *shape, scale=0.03):
    return [steps(dtype, *shape), f32(scale), dtype(120 if dtype is u8 else -8)]


def filters(dtype, count, *shape):
    """Weights with `count` scales. They span 7 bits, since ONNX Runtime's sums saturate on some CPUs."""
    zero = 60 if dtype is u8 else 0
    return [(RANDOM.integers(-60, 60, shape) + zero).astype(dtype), scales(count) / 4, np.full(count, zero, dtype)]


def integer_operators(dtype):
    x, other, result = operand(dtype, *IMAGE), operand(dtype, 4, 1, 6, scale=0.01), operand(dtype, scale=0.04)[1:]
    bias = RANDOM.integers(-9000, 9000, 6, np.int32)
    last = operand(dtype, 2, 7, 6, 4)
    window = {"pads": [1, 0, 2, 1], "strides": [2, 1]}
    yield one_node("QLinearConv", 10, *x, *filters(dtype, 6, 6, 2, 3, 2), *result, bias, group=2, **window)
    yield one_node("QLinearConv", 10, *x, *filters(i8, 1, 5, 4, 1, 1), *result)
    yield microsoft("QLinearConv", *last, *filters(i8, 6, 6, 4, 3, 3), *result, bias, channels_last=1)
    yield one_node("QLinearMatMul", 10, *x, *filters(dtype, 5, 6, 5), *result)
    yield one_node("QLinearMatMul", 21, *x, *operand(dtype, 2, 4, 6, 3, scale=0.002), *result, variables=8)
    yield microsoft("QGemm", *operand(dtype, 3, 9), *filters(i8, 6, 6, 9), bias, *result, transB=1)
    yield microsoft("QGemm", *operand(dtype, 9, 3), *filters(i8, 6, 9, 6), bias, *result, transA=1, alpha=0.5)
    yield microsoft("QLinearAdd", *x, *other, *result)
    yield microsoft("QLinearMul", *x, *other, *result, variables=4)
    yield microsoft("QLinearAveragePool", *x, *result, kernel_shape=[3, 2], **window)
    yield microsoft(
        "QLinearAveragePool", *last, *result, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1, channels_last=1
    )
    yield microsoft("QLinearGlobalAveragePool", *x, f32(0.005), result[1])
    yield microsoft("QLinearGlobalAveragePool", *last, f32(0.005), result[1], channels_last=1)
    yield microsoft("QLinearConcat", *result, *x, *operand(dtype, 2, 3, 7, 6, scale=0.04), axis=-3, variables=0)
    yield microsoft("QLinearLeakyRelu", *x, *result, alpha=0.2)
    yield microsoft("QLinearSigmoid", *x, f32(0.008), result[1])
    unit = [f32(1 / 256), dtype(np.iinfo(dtype).min)]
    yield microsoft("QLinearSoftmax", *x, *unit, opset=13, axis=1)
    yield microsoft("QLinearSoftmax", *x, *unit, opset=12, axis=2)
    yield microsoft("QLinearWhere", RANDOM.random(IMAGE) < 0.5, *x, *other, *result, variables=2)
    yield microsoft("QuantizeLinear", floats(*IMAGE), *result)


def named(*cases):
    return [pytest.param(*case, id=case[0].graph.node[0].op_type) for case in cases]


@pytest.mark.parametrize(("proto", "inputs"), named(*integer_operators(u8), *integer_operators(i8)))
def test_integer_operator(proto, inputs, tmp_path):
    inputs = {name: np.asarray(x) for name, x in inputs.items()}
    got, want = run(save(proto, tmp_path), inputs.values(), tmp_path), onnxruntime_results(proto, inputs)
    assert_within(got, want, 1)
    assert np.mean(got[0] != want[0]) < 0.1


def exact_operators():
    x, w = steps(u8, 1, 700, 3, 2) | 192, steps(u8, 3, 700, 2, 2) | 192  # sums that float32 cannot hold
    yield one_node("ConvInteger", 10, x, w, u8(3), u8(1), pads=[1, 0, 0, 1])
    yield one_node("ConvInteger", 10, steps(u8, 1, 480, 8, 8), steps(u8, 32, 480, 3, 3), u8(9), u8(200), pads=[1] * 4)
    yield one_node("ConvInteger", 10, steps(u8, *IMAGE), steps(u8, 4, 2, 2, 2), group=2)
    yield one_node("MatMulInteger", 10, x.reshape(2, -1), w.reshape(-1, 4), u8(3), steps(u8, 4) // 8)
    # Sums far past 2^24, where float32 has lost the last bits.
    yield one_node("MatMulInteger", 10, steps(u8, 3, 1001) | 240, steps(u8, 1001, 5) | 240)
    yield one_node("MatMulInteger", 10, steps(i8, 2, 3, 5), steps(i8, 5, 4) // 2, np.asarray(i8(-4)), variables=3)
    for reals in (floats(4, 9), np.abs(floats(9)), -np.abs(floats(9)), np.zeros(3, f32)):
        yield one_node("DynamicQuantizeLinear", 11, reals, outputs=3)
    yield one_node("DequantizeLinear", 13, RANDOM.integers(-(2**30), 2**30, (2, 3), np.int32), scales(3))
    yield microsoft("DequantizeLinear", steps(np.int16, 2, 3), scales(3), steps(np.int16, 3), axis=1)
    yield microsoft("QGemm", *operand(u8, 3, 9), *filters(i8, 6, 9, 6), steps(np.int16, 3, 6).astype(np.int32))


@pytest.mark.parametrize(("proto", "inputs"), named(*exact_operators()))
def test_exact_operator(proto, inputs, tmp_path):
    check(proto, inputs, tmp_path)


def test_zero_points_may_be_left_out(tmp_path):
    x, y, half = steps(i8, 40), steps(i8, 40), f32(0.5)
    proto, inputs = microsoft("QLinearAdd", x, half, None, y, half, None, f32(1))
    check(proto, inputs, tmp_path, [np.rint((x.astype(int) + y) / 2).astype(i8)])


def test_mean(tmp_path):
    """ONNX Runtime defines this operator, but has no CPU kernel for it."""
    x = steps(u8, 3, 5, 7)
    proto, inputs = microsoft("QLinearReduceMean", x, f32(0.5), u8(9), f32(0.25), u8(3), axes=[-1], keepdims=0)
    check(proto, inputs, tmp_path, [np.clip(np.rint((x.mean(-1) - 9) * 2) + 3, 0, 255).astype(u8)])


def test_a_dead_channel_keeps_its_bias(tmp_path):
    nodes = [
        node("DequantizeLinear", ["x", "scale"], ["real"]),
        node("DequantizeLinear", ["w", "w_scale"], ["weights"], axis=0),
        node("Conv", ["real", "weights", "bias"], ["sum"]),
        node("QuantizeLinear", ["sum", "scale"], ["y"]),
    ]
    weights = {"scale": f32(0.02), "w": steps(i8, 3, 4, 1, 1), "w_scale": f32([0.004, 0, 1e-42])}
    inputs = {"x": steps(u8, *IMAGE)}
    proto = model(nodes, inputs, weights=weights | {"bias": f32([2, 0.5, 1.5])})
    assert_within(run(save(proto, tmp_path), inputs.values(), tmp_path), onnxruntime_results(proto, inputs), 1)


def test_ports_show_parameters_that_are_beyond_doubt(tmp_path):
    nodes = [
        node("DequantizeLinear", ["once", "half", "zero"], ["a"]),
        node("DequantizeLinear", ["twice", "half", "zero"], ["b"]),
        node("DequantizeLinear", ["twice", "quarter"], ["c"]),
        node("Sum", ["a", "b", "c"], ["sum"]),
        node("QuantizeLinear", ["sum", "quarter", "zero"], ["q"]),
        node("Transpose", ["q"], ["moved"]),
        node("Neg", ["q"], ["negated"]),
    ]
    inputs = {"once": steps(i8, 2, 3) // 8, "twice": steps(i8, 2, 3) // 8}
    proto = model(nodes, inputs, ["moved", "negated"], {"half": f32(0.5), "quarter": f32(0.25), "zero": i8(-3)})
    path = save(proto, tmp_path)
    assert port_parameters(path) == [(0.5, -3), (None, None), (0.25, -3), (None, None)]
    assert_matches(run(path, inputs.values(), tmp_path), onnxruntime_results(proto, inputs))


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (one_node("QuantizeLinear", 21, floats(3), f32(1), np.zeros((), INT4)), "int4"),
        (one_node("Transpose", 21, np.zeros((2, 3), UINT4), variables=0), "uint4"),
        (one_node("QuantizeLinear", 21, floats(3), f32(1), output_dtype=TensorProto.FLOAT8E5M2), "float8e5m2"),
        (one_node("QuantizeLinear", 13, floats(2, 3), scales(2)), "do not suit [2,3]"),
        (one_node("DequantizeLinear", 21, steps(i8, 2, 9), scales(2, 2), block_size=4), "of shape [2,3]"),
        (one_node("DequantizeLinear", 13, steps(i8, 3), f32(1), u8(0)), "its zero point is uint8"),
        (microsoft("QLinearAdd", *operand(u8, 3), *operand(u8, 3)), "input 6 must be a float scale"),
    ],
)
def test_refusal(case, words, tmp_path):
    assert words in refusal("compile", save(case[0], tmp_path), "-o", tmp_path / "model.tenon")
