"""Each family of ONNX operators, in old and new opsets, against ONNX Runtime."""

import itertools
import re

import numpy as np
import onnx
import pytest
from command import ROOT
from onnx import TensorProto, numpy_helper
from onnx_models import NOT_IN_ONNX, check, floats, ints, one_node, onnxruntime_results

X = floats(2, 4, 5, 7)
POSITIVE = np.abs(X) + 1
CUBE = floats(2, 3, 4)
WHOLE = (CUBE * 9).astype(np.int32)
CHANNELS = [floats(4, seed=seed) for seed in range(3)] + [np.abs(floats(4)) + 0.5]
SPECIAL = np.float32([0, np.nan, np.inf, -np.inf, 2])


def case(op, opset, *arrays, **options):
    return pytest.param(op, opset, arrays, options, id=f"{op}-{opset}")


def elementwise():
    anywhere = "Abs Neg Sign Floor Ceil Round Exp Sin Cos Atan Sinh Cosh Tanh Asinh Erf Sigmoid Softplus Softsign"
    for op in f"{anywhere} Relu LeakyRelu Elu Selu Celu HardSigmoid HardSwish Mish Gelu ThresholdedRelu".split():
        yield case(op, 20, CUBE)
    for op in ["Sqrt", "Log", "Acosh", "Reciprocal"]:
        yield case(op, 13, POSITIVE)
    for op in ["Asin", "Acos", "Atanh", "Tan"]:
        yield case(op, 13, CUBE / 5)
    for op in ["Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]:
        yield case(op, 17, WHOLE, np.int32([3, -2, 5, 7]), variables=2)
    for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        yield case(op, 18, WHOLE, np.int32([3, -2, 5, 7]))
    for op in ["And", "Or", "Xor"]:
        yield case(op, 13, CUBE > 0, floats(4) > 0)
    for op in ["Sum", "Mean", "Min", "Max"]:
        yield case(op, 13, CUBE, floats(3, 1), floats(4), variables=3)
    for fmod in (0, 1):
        yield case("Mod", 13, WHOLE, np.int32([3, -2, 5, 7]), fmod=fmod)
    yield case("Not", 13, CUBE > 0)
    yield case("BitwiseNot", 18, WHOLE)
    yield case("BitShift", 11, np.uint8([1, 200]), np.uint8([3, 1]), direction="LEFT")
    yield case("Pow", 15, CUBE, ints(3))
    yield case("Pow", 15, np.abs(WHOLE), np.float32(0.5))
    yield case("Where", 16, CUBE > 0, CUBE, floats(4), variables=3)
    yield case("IsNaN", 13, SPECIAL)
    yield case("IsInf", 10, SPECIAL, detect_negative=0)
    yield case("Cast", 13, CUBE * 9, to=TensorProto.INT32)
    yield case("CastLike", 15, WHOLE, np.float64(0))
    yield case("Clip", 7, CUBE, min=-0.5, max=0.25)
    yield case("Clip", 13, CUBE, None, np.float32(0.3))
    yield case("Clip", 13, CUBE, np.array(0.5, np.float32), np.array(-0.5, np.float32), variables=3)
    yield case("Clip", 13, ints(2**60 + 1, 5, -(2**60)), np.int64(-(2**55) - 1), np.int64(2**55 + 1))
    yield case("PRelu", 16, X, floats(4, 1, 1))
    yield case("Gelu", 20, CUBE, approximate="tanh")
    yield case("HardSigmoid", 13, CUBE, alpha=0.4, beta=0.3)
    yield case("Celu", 13, CUBE, alpha=2.0)
    yield case("Shrink", 13, CUBE, bias=0.2, lambd=0.7)
    yield case("Dropout", 13, CUBE, outputs=2)


def shapes():
    yield case("Reshape", 13, X, ints(0, -1, 7))
    yield case("Reshape", 14, floats(0, 3), ints(3, 0), allowzero=1)
    for axis in (0, -1, 4):
        yield case("Flatten", 13, X, axis=axis)
    yield case("Squeeze", 11, floats(1, 3, 1), axes=[-1])
    yield case("Squeeze", 13, floats(1, 3, 1))
    yield case("Unsqueeze", 11, CUBE, axes=[4, 0])
    yield case("Unsqueeze", 13, CUBE, ints(-1, 1))
    yield case("Transpose", 13, X)
    yield case("Transpose", 13, X, perm=[2, 0, 3, 1])
    yield case("Expand", 13, floats(3, 1), ints(2, 1, 4))
    yield case("Tile", 13, CUBE, ints(2, 1, 3))
    yield case("Concat", 13, CUBE, floats(2, 0, 4), floats(2, 1, 4), axis=-2)
    yield case("Split", 11, X, axis=-1, split=[3, 4], outputs=2)
    yield case("Split", 13, X, ints(1, 3), axis=1, outputs=2)
    yield case("Split", 18, X, axis=3, num_outputs=3, outputs=3)
    yield case("Slice", 9, X, starts=[1, -3], ends=[99, -1], axes=[1, 3])
    yield case("Slice", 13, X, ints(-1, 0), ints(-(2**63), 2**63 - 1), ints(3, -2), ints(-2, 3))
    yield case("Slice", 13, X, ints(-99), ints(-99), ints(3), ints(-1))
    yield case("Pad", 7, CUBE, pads=[0, 1, 2, 1, 0, 1], value=1.5)
    yield case("Pad", 13, CUBE, ints(0, -1, 2, 1, 0, -1), np.float32(3))
    for mode in ("edge", "reflect", "wrap"):
        yield case("Pad", 19, X, ints(1, 2, 3, 0), None, ints(-1, 2), mode=mode)
    yield case("CenterCropPad", 18, X, ints(2, 10), axes=[2, 3])
    for mode in ("DCR", "CRD"):
        yield case("DepthToSpace", 13, floats(1, 18, 2, 3), blocksize=3, mode=mode)
    yield case("SpaceToDepth", 13, floats(1, 3, 4, 6), blocksize=2)
    yield case("Shape", 15, X, start=-3, end=-1)
    yield case("Size", 13, X)
    yield case("EyeLike", 13, floats(3, 5), k=1)
    yield case("ConstantOfShape", 13, ints(2, 3), value=numpy_helper.from_array(ints(2**60 + 1)), variables=0)
    yield case("Range", 13, np.int64(10), np.int64(-1), np.int64(-3), variables=0)
    for name, value in {"value_int": 3, "value_ints": [1, 2], "value_float": 0.5, "value_floats": [1.5, 2.0]}.items():
        yield case("Constant", 13, **{name: value})


def indexing():
    picks = ints(0, -1, 2, 1).reshape(2, 2, 1)
    yield case("Gather", 13, X, picks, axis=-2, variables=2)
    yield case("GatherElements", 13, CUBE, picks, axis=2, variables=2)
    yield case("GatherND", 13, CUBE, picks, batch_dims=1, variables=2)
    yield case("Scatter", 9, CUBE, np.abs(picks), floats(2, 2, 1), axis=2)
    for reduction in ("none", "add", "mul", "min", "max"):
        yield case("ScatterElements", 18, CUBE, picks, floats(2, 2, 1), axis=1, reduction=reduction)
        yield case("ScatterND", 18, CUBE, ints(1, 2, 0, 1).reshape(2, 2), floats(2, 4), reduction=reduction)
    yield case("OneHot", 11, ints(0, -1, 2, 9), np.int64(4), np.float32([2, 5]), axis=0)
    yield case("Compress", 11, CUBE, np.array([True, False, True]), axis=1)
    for upper in (0, 1):
        yield case("Trilu", 14, X, np.int64(-1), upper=upper)
    yield case("ReverseSequence", 13, CUBE, ints(3, 2), batch_axis=0, time_axis=1, variables=2)
    yield case("TensorScatter", 24, X, floats(2, 4, 2, 7), ints(1, 3), variables=3)


def reductions():
    for name in ["Sum", "Mean", "Prod", "Min", "Max", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]:
        yield case(f"Reduce{name}", 11, POSITIVE, axes=[-1, 1], keepdims=0)
        yield case(f"Reduce{name}", 18, POSITIVE, ints(2))
    yield case("ReduceSum", 13, X, noop_with_empty_axes=1)
    yield case("ReduceMean", 13, X)
    yield case("ReduceLogSumExp", 13, X * 200, axes=[1])
    for op in ("ArgMax", "ArgMin"):
        yield case(op, 13, np.round(X), axis=-1, select_last_index=1, keepdims=0)
    yield case("CumSum", 14, X, np.int64(-2), exclusive=1, reverse=1)
    yield case("TopK", 9, X, k=2, outputs=2)
    yield case("TopK", 11, X, ints(3), axis=2, largest=0, outputs=2)
    for op, opset in itertools.product(("Softmax", "LogSoftmax", "Hardmax"), (11, 13)):
        yield case(op, opset, CUBE)
    yield case("MatMul", 13, X, floats(7))
    for addend in (None, floats(2), floats(3, 1), floats(3, 2), np.float32(2)):
        yield case("Gemm", 13, floats(3, 4), floats(2, 4), addend, transB=1, beta=0.5)
    yield case("Gemm", 9, floats(4, 3), floats(4, 2), floats(2), transA=1, alpha=0.3)
    yield case("Einsum", 12, CUBE, floats(2, 4, 5), equation="bij, bjk -> bki", variables=2)
    labels = ints(0, 2, 1, 1, -7, 2, 0, 0).reshape(2, 4)
    for op, reduction in itertools.product(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), ("mean", "none")):
        yield case(op, 13, CUBE, labels, np.float32([1, 2, 4]), ignore_index=-7, reduction=reduction, variables=2)


def normalizations():
    yield case("BatchNormalization", 15, X, *CHANNELS, epsilon=0.01)
    yield case("BatchNormalization", 7, CUBE, *[np.abs(floats(3, 4, seed=i)) for i in range(4)], spatial=0)
    yield case("InstanceNormalization", 13, X, *CHANNELS[:2])
    yield case("GroupNormalization", 21, X, *CHANNELS[:2], num_groups=2)
    yield case("LayerNormalization", 17, X, floats(7), floats(7, seed=1))
    yield case("LayerNormalization", 17, X, floats(5, 7), axis=-2, outputs=3)
    yield case("RMSNormalization", 23, X, floats(7))
    yield case("MeanVarianceNormalization", 13, X)
    yield case("LpNormalization", 13, X * np.float32([0, 1]).reshape(2, 1, 1, 1), axis=1, p=1)
    yield case("LRN", 13, X, size=3, alpha=0.5, beta=0.6, bias=2.0)


def windows():
    for mode in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        yield case("Conv", 11, X, floats(6, 2, 2, 4), floats(6), group=2, strides=[2, 2], auto_pad=mode)
        yield case("ConvTranspose", 11, X, floats(4, 3, 3, 4), strides=[2, 3], auto_pad=mode)
        yield case("AveragePool", 11, X, kernel_shape=[2, 4], strides=[2, 2], auto_pad=mode, count_include_pad=1)
    yield case("Conv", 11, CUBE, floats(2, 3, 2), dilations=[2], pads=[2, 0])
    yield case("Conv", 11, floats(1, 2, 3, 4, 5), floats(3, 2, 2, 2, 3), pads=[1, 0, 1, 0, 1, 0])
    spread = {"strides": [3, 2], "group": 2, "dilations": [1, 2]}
    yield case(
        "ConvTranspose", 11, X, floats(4, 3, 3, 2), floats(6), pads=[1, 0, 1, 2], output_padding=[2, 1], **spread
    )
    yield case("ConvTranspose", 11, X, floats(4, 3, 3, 2), output_shape=[14, 12], **spread)
    for ceil_mode, pads in itertools.product((0, 1), ([0, 0, 0, 0], [1, 2, 1, 0])):
        window = {"kernel_shape": [2, 3], "strides": [2, 3], "pads": pads, "ceil_mode": ceil_mode}
        yield case("MaxPool", 22, X, outputs=2, storage_order=ceil_mode, **window)
        yield case("AveragePool", 22, X, **window)
        yield case("AveragePool", 22, X, count_include_pad=1, **window)
        yield case("LpPool", 22, X, p=3, **window)
    yield case("MaxPool", 12, X, kernel_shape=[2, 2], dilations=[2, 3])
    yield case("MaxUnpool", 11, floats(1, 1, 2), ints(1, 2).reshape(1, 1, 2), kernel_shape=[2], strides=[2])
    yield case("Col2Im", 18, floats(2, 12, 12), ints(4, 5), ints(2, 3), pads=[1, 1, 0, 1], strides=[1, 2])
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield case(op, 13, X)


def sampling():
    scales = np.float32([1, 1, 0.6, 2.5])
    for mode in ("nearest", "linear"):
        yield case("Upsample", 7, X, scales=[1.0, 1.0, 2.0, 3.0], mode=mode)
        yield case("Upsample", 9, X, np.float32([1, 1, 1.5, 2]), mode=mode)
        yield case("Resize", 10, X, scales, mode=mode)
    for mode, coordinates in itertools.product(
        ("nearest", "linear", "cubic"), ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    ):
        yield case("Resize", 13, X, None, None, ints(2, 4, 8, 3), mode=mode, coordinate_transformation_mode=coordinates)
    yield case("Resize", 11, X, floats(0), scales, nearest_mode="floor")
    yield case("Resize", 18, X, None, scales, mode="linear", antialias=1)
    yield case("Resize", 18, X, None, None, ints(9, 9), axes=[2, 3], keep_aspect_ratio_policy="not_larger")
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0, "mode": "linear"}
    yield case("Resize", 13, X, np.float32([0, 0, -0.2, 0.3, 1, 1, 0.8, 1.4]), None, ints(2, 4, 4, 5), **crop)
    for mode, padding, corners in itertools.product(
        ("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        grid = floats(2, 3, 6, 2)
        yield case("GridSample", 20, X, grid, mode=mode, padding_mode=padding, align_corners=corners, variables=2)
    for corners in (0, 1):
        yield case("AffineGrid", 20, floats(2, 2, 3), ints(2, 1, 3, 4), align_corners=corners)
    regions = np.float32([[1, 2, 9, 7], [-4, 3, 19, 14], [5, 5, 5.5, 6]]), ints(1, 0, 1)
    bins = {"output_height": 2, "output_width": 3, "sampling_ratio": 2, "spatial_scale": 0.5}
    for opset in (10, 16):
        yield case("RoiAlign", opset, X, *regions, variables=3, **bins)


def recurrent_inputs(gates, directions):
    rows = gates * 3
    weights = floats(directions, rows, 4), floats(directions, rows, 3), floats(directions, 2 * rows)
    return floats(5, 2, 4), *weights, np.int32([5, 3]), floats(directions, 2, 3)


def sequences():
    for direction in ("forward", "reverse", "bidirectional"):
        count = 2 if direction == "bidirectional" else 1
        common = {"direction": direction, "hidden_size": 3}
        yield case("RNN", 14, *recurrent_inputs(1, count), outputs=2, activations=["Relu"] * count, **common)
        for variant in (0, 1):
            yield case("GRU", 14, *recurrent_inputs(3, count), outputs=2, linear_before_reset=variant, **common)
        cell = floats(count, 2, 3, seed=1), floats(count, 9)
        yield case("LSTM", 14, *recurrent_inputs(4, count), *cell, outputs=3, **common)
    gates = {
        "activations": ["HardSigmoid", "LeakyRelu", "Softsign"],
        "activation_alpha": [0.3, 0.1],
        "activation_beta": [0.4],
    }
    yield case("LSTM", 7, *recurrent_inputs(4, 1)[:3], hidden_size=3, clip=0.8, **gates)
    yield case("DFT", 17, floats(2, 6, 3, 2), inverse=1)
    yield case("DFT", 20, floats(2, 6, 1), np.int64(8), onesided=1)
    yield case("STFT", 17, floats(2, 30, 1), np.int64(4), floats(8))
    for op in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        yield case(op, 17, np.int64(9), periodic=0, variables=0)
    yield case("MelWeightMatrix", 17, *ints(8, 64, 8000), *np.float32([60, 3800]), variables=0)
    heads = floats(2, 3, 8), floats(2, 5, 4), floats(2, 5, 6)
    yield case("Attention", 23, *heads, floats(3, 5), q_num_heads=4, kv_num_heads=2, variables=3)
    yield case("Attention", 23, X, X, X, is_causal=1, scale=0.2, softcap=1.0, variables=3)
    for interleaved in (0, 1):
        tables = floats(9, 2), floats(9, 2, seed=1), ints(1, 8, 3, 0, 2, 2).reshape(2, 3)
        yield case("RotaryEmbedding", 23, floats(2, 2, 3, 6), *tables, interleaved=interleaved, rotary_embedding_dim=4)


FAMILIES = elementwise, shapes, indexing, reductions, normalizations, windows, sampling, sequences


@pytest.mark.parametrize(("op", "opset", "arrays", "options"), [each for family in FAMILIES for each in family()])
def test_matches_onnxruntime(op, opset, arrays, options, tmp_path):
    check(*one_node(op, opset, *arrays, **options), tmp_path)


def test_batch_first_recurrence_is_the_transpose_of_time_first(tmp_path):
    x, *weights, state = recurrent_inputs(4, 2)
    options = {"hidden_size": 3, "direction": "bidirectional", "outputs": 3}
    sequence, *states = onnxruntime_results(*one_node("LSTM", 14, x, *weights, state, -state, **options))
    x, state = x.swapaxes(0, 1), state.swapaxes(0, 1)
    want = [np.moveaxis(sequence, 2, 0), *(each.swapaxes(0, 1) for each in states)]
    check(*one_node("LSTM", 14, x, *weights, state, -state, layout=1, **options), tmp_path, want)


def test_opset_6_broadcasts_from_an_axis(tmp_path):
    vector = floats(4)
    column = vector.reshape(4, 1, 1)
    check(*one_node("Sub", 6, X, vector, broadcast=1, axis=1), tmp_path, [X - column])
    check(*one_node("PRelu", 6, X, vector), tmp_path, [np.where(X < 0, X * column, X)])


def test_group_normalization_18_scales_each_group(tmp_path):
    scale, bias = floats(2, 1), floats(2, 1, seed=1)
    groups = X.reshape(2, 2, -1)
    want = (groups - groups.mean(-1, keepdims=True)) / np.sqrt(groups.var(-1, keepdims=True) + 1e-5) * scale + bias
    proto, inputs = one_node("GroupNormalization", 18, X, scale.ravel(), bias.ravel(), num_groups=2)
    check(proto, inputs, tmp_path, [want.reshape(X.shape)])


def test_operator_table_is_sorted_and_agrees_with_the_schemas():
    source = (ROOT / "compiler/import/onnx/operators.c").read_text()
    rows = re.findall(r'\{"(\w+)", STANDARD,\s+\w+,\s+\w+,\s+(\d+),\s+\w+,\s+(\d+),\s+(\w+)\}', source)
    assert len(rows) == source.count("STANDARD,")
    assert rows == sorted(rows)
    for name, first, fewest, most in (row for row in rows if row[0] not in NOT_IN_ONNX):
        if int(first) > onnx.defs.onnx_opset_version():
            continue
        history = [s for s in onnx.defs.get_all_schemas_with_history() if s.name == name and s.domain == ""]
        versions = [s for s in history if s.since_version >= int(first)]
        assert min(s.since_version for s in versions) == int(first), name
        if most == "TN_ONNX_MANY_OPTIONAL":  # the handler checks which inputs are present
            most = "TN_ONNX_MANY"
        else:
            assert min(s.min_input for s in versions) == int(fewest), name
        assert max(s.max_input for s in versions) == (2**31 - 1 if most == "TN_ONNX_MANY" else int(most)), name
