"""ONNX operators and types that have no kernel and are written out, against ONNX Runtime and NumPy."""

import numpy as np
import pytest
from command import run
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_models import check, floats, ints, model, node, one_node, save


def doubles(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def case(op, opset, *arrays, **options):
    return pytest.param(op, opset, arrays, options, id=op)


IMAGE = doubles(2, 4, 5, 6)
STEPS = doubles(4, 2, 3)


def cell(gates, make=doubles, directions=1):
    return make(directions, gates * 5, 3), make(directions, gates * 5, 5), make(directions, gates * 10)


@pytest.mark.parametrize(
    ("op", "opset", "arrays", "options"),
    [
        case("Conv", 19, IMAGE, doubles(6, 2, 3, 2), doubles(6), group=2, pads=[1, 0, 2, 1], strides=[2, 1]),
        case("Conv", 19, doubles(1, 2, 4, 5, 3), doubles(3, 2, 2, 2, 2), dilations=[1, 2, 1], variables=2),
        case("ConvTranspose", 19, IMAGE, doubles(4, 3, 3, 2), doubles(3), strides=[2, 3], pads=[1, 0, 0, 1]),
        case("MaxPool", 19, IMAGE, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 1, 1]),
        case("AveragePool", 19, IMAGE, kernel_shape=[3, 2], pads=[1, 1, 1, 1]),
        case("Softmax", 19, IMAGE * 500, axis=1),
        case("LogSoftmax", 19, IMAGE, axis=2),
        case("LayerNormalization", 19, IMAGE, doubles(6), doubles(6, seed=1)),
        case("Resize", 19, IMAGE, None, np.float32([1, 1, 2, 0.5]), mode="linear"),
        case("RNN", 14, STEPS, *cell(1), outputs=2),
        case("GRU", 14, STEPS, *cell(3), outputs=2),
        case("GRU", 14, STEPS, *cell(3), outputs=2, linear_before_reset=1),
        case("LSTM", 14, STEPS, *cell(4), None, doubles(1, 2, 5), doubles(1, 2, 5), doubles(1, 15), outputs=2),
    ],
)
def test_float64_is_computed_in_float64(op, opset, arrays, options, tmp_path):
    proto, inputs = one_node(op, opset, *arrays, **options)
    want = ReferenceEvaluator(proto).run(None, inputs)
    got = run(save(proto, tmp_path), inputs.values(), tmp_path)
    for ours, theirs in zip(got, want, strict=True):
        assert ours.dtype == np.float64
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-11)


SEQUENCE = floats(4, 2, 3)
REGIONS = np.float32([[0, 0, 6, 5], [1.2, 0.4, 3.1, 4.4], [2, 2, 2, 2], [-40, -9, 70, 30], [-3, 1, -0.5, 2]])


@pytest.mark.parametrize(
    ("op", "opset", "arrays", "options"),
    [
        case("LSTM", 14, SEQUENCE, *cell(4, floats), input_forget=1, hidden_size=5, outputs=3),
        case(
            "LSTM",
            14,
            SEQUENCE,
            *cell(4, floats, 2),
            np.int32([4, 2]),
            activations=["Sigmoid", "ScaledTanh", "Affine"] * 2,
            activation_alpha=[0.5, 0.75, 1.5, 0.25],
            activation_beta=[2.0, 0.1, 0.5, -0.2],
            direction="bidirectional",
            hidden_size=5,
            outputs=3,
        ),
        case(
            "RNN",
            14,
            SEQUENCE,
            *cell(1, floats),
            activations=["ThresholdedRelu"],
            activation_alpha=[0.5],
            hidden_size=5,
        ),
        case("Det", 11, floats(2, 3, 5, 5)),
        case("Det", 11, np.float32([[[0, 1], [0, 2]], [[0, 1], [1, 0]]])),
        case("RoiAlign", 10, floats(2, 3, 5, 6), REGIONS, ints(0, 1, 1, 0, 1), variables=3, output_height=2),
        case("RoiAlign", 16, floats(2, 3, 5, 6), REGIONS, ints(0, 1, 1, 0, 1), variables=3, output_width=3),
        case(
            "DeformConv",
            19,
            floats(2, 4, 5, 6),
            floats(6, 2, 3, 2),
            floats(2, 24, 3, 5),
            floats(6),
            floats(2, 12, 3, 5),
            variables=5,
            group=2,
            offset_group=2,
            strides=[2, 1],
            pads=[1, 0, 1, 0],
        ),
    ],
)
def test_against_onnxruntime(op, opset, arrays, options, tmp_path):
    check(*one_node(op, opset, *arrays, **options), tmp_path)


X, Y = floats(2, 3, 7), floats(2, 3, 7, seed=1)
EDGES = np.float32([1e-30, -1e-8, 0.3, -0.7, 3, np.inf])
SUMMANDS = np.float32([-np.inf, -np.inf, -900, 2, 900, 900, np.inf, np.inf])
HAMMING = np.hamming(9).astype(np.float32)
PADDED = np.pad(X, [(0, 0), (0, 0), (2, 0)])
CHOSEN = ints([1, 0], [1, 1], [0, 1])


@pytest.mark.parametrize(
    ("op", "arrays", "options", "want"),
    [
        ("CumProd", [X, np.int64(-1)], {}, np.cumprod(X, -1)),
        ("CumProd", [ints(2, 3, 5), np.int64(0)], {"exclusive": 1, "reverse": 1}, ints(15, 5, 1)),
        ("LogCumSumExp", [SUMMANDS], {}, np.logaddexp.accumulate(SUMMANDS)),
        ("Expm1", [EDGES], {}, np.expm1(EDGES)),
        ("Log1p", [EDGES], {}, np.log1p(EDGES)),
        ("SwiGLU", [X, Y], {"alpha": 2.0}, X / (1 + np.exp(-2 * X)) * Y),
        ("GeGLU", [X, Y], {"approximate": "tanh"}, X / (1 + np.exp(-1.5957691 * (X + 0.044715 * X**3))) * Y),
        ("Gemm", [X, Y[0], floats(7, 1)], {"transA": 1}, X.transpose(0, 2, 1) @ Y[0] + floats(7, 1)),
        ("Gemm", [X[0, 0], Y[0], floats(3)], {"transA": 1, "transB": 1}, Y[0] @ X[0, 0] + floats(3)),
        ("GroupedMatMul", [X[0], Y, CHOSEN], {"transB": 1}, np.einsum("mk,msnk->msn", X[0], Y[CHOSEN])),
        ("HammingWindow", [np.int64(9)], {"periodic": 0, "variables": 0}, HAMMING),
        ("Mod", [np.float32([-1, 5]), np.float32([np.inf, -3])], {}, np.float32([np.inf, -1])),
        ("BitShift", [np.int8([-8, -8, 8]), np.int8([1, 9, -1])], {"direction": "RIGHT"}, np.int8([-4, -1, 0])),
        (
            "CausalConvWithState",
            [X, floats(3, 1, 2)],
            {"dilation": 2},
            PADDED[..., :-2] * floats(3, 1, 2)[..., 0] + X * floats(3, 1, 2)[..., 1],
        ),
        (
            "SpaceToDepth",
            [floats(1, 3, 2, 2)],
            {"blocksize": 2, "mode": "CRD"},
            floats(1, 3, 2, 2).reshape(1, 12, 1, 1),
        ),
    ],
)
def test_opset_29_against_numpy(op, arrays, options, want, tmp_path):
    proto, inputs = one_node(op, 29, *arrays, **options)
    (got,) = run(save(proto, tmp_path), inputs.values(), tmp_path)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=0 if op in ("Expm1", "Log1p") else 1e-6)


KEY, QUERY = np.arange(5), np.arange(3)[:, None]
BLIND = np.array([[1, 0, 1, 1, 0], [0] * 5, [1] * 5], bool)


@pytest.mark.parametrize(
    ("extra", "options", "visible"),
    [
        ([BLIND], {}, BLIND),
        ([None, None, None, ints(4)], {"is_causal": 1}, KEY <= QUERY + 1),
        ([None, None, None, ints(2)], {"is_causal": 1}, KEY <= QUERY - 1),
        ([], {"left_window_size": 1, "right_window_size": 2}, (KEY >= QUERY - 1) & (KEY <= QUERY + 2)),
    ],
)
def test_attention_masks(extra, options, visible, tmp_path):
    q, k, v = floats(1, 2, 3, 4), floats(1, 2, 5, 4), floats(1, 2, 5, 4, seed=1)
    powers = np.exp(q @ k.transpose(0, 1, 3, 2) / 2) * visible
    want = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-30) @ v
    check(*one_node("Attention", 25, q, k, v, *extra, variables=4, **options), tmp_path, [want])


@pytest.mark.parametrize("mode", [1, 2])
def test_attention_caps_before_it_masks(mode, tmp_path):
    q, k, mask = floats(1, 2, 3, 4), floats(1, 2, 5, 4), floats(3, 5)
    proto, inputs = one_node("Attention", 26, q, k, k, mask, outputs=4, softcap=1.0, qk_matmul_output_mode=mode)
    capped = np.tanh(q @ k.transpose(0, 1, 3, 2) / 2)
    powers = np.exp(capped + mask)
    y = powers / powers.sum(-1, keepdims=True) @ k
    check(proto, inputs, tmp_path, [y, k, k, capped if mode == 1 else capped + mask])


@pytest.mark.parametrize("indices", [ints(1, 5), ints([0, 1], [1, 2])])
@pytest.mark.parametrize("in_node", [False, True])
def test_sparse_tensors(indices, in_node, tmp_path):
    values = numpy_helper.from_array(np.float32([4, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])
    inputs = {"x": floats(2, 3)}
    proto = model([node("Add", ["x", "w"], ["y"])], inputs)
    if in_node:
        proto.graph.node.insert(0, node("Constant", [], ["w"], sparse_value=sparse))
    else:
        proto.graph.sparse_initializer.append(sparse)
    check(proto, inputs, tmp_path, [floats(2, 3) + np.float32([[0, 4, 0], [0, 0, 7]])])


def test_thousands_of_tensors_alive_at_once(tmp_path):
    """Twice, so that the second lot may take the first one's memory."""
    nodes, weights = [], {f"w{i}": np.float32(i % 7) for i in range(2500)}
    for source, result in ("xt", "ty"):
        nodes += [node("Max", [source, name], [result + name]) for name in weights]
        nodes.append(node("Mean", [result + name for name in weights], [result]))
    inputs = {"x": floats(5) * 3}
    check(model(nodes, inputs, weights=weights), inputs, tmp_path)
