"""Formulas that exporters write out become single operators and keep their results; near misses stay as they are."""

import re

import numpy as np
import onnx.parser
import pytest
from command import tenon
from onnx_models import check, floats, ints, model, save

X = floats(4, 4, 4)  # equal sizes, so that a statistic can be broadcast along the wrong axis
NUMBERS = {"zero": 0, "eps": 1e-3, "quarter": 0.25, "half": 0.5, "minus_half": -0.5, "one": 1, "two": 2, "four": 4}
WEIGHTS = {name: np.float32(number) for name, number in NUMBERS.items()} | {
    "root2": np.float32(2**0.5),
    "gain": floats(4),
    "last": ints(-1),
    "middle": ints(1),
}


def remaining(formula, inputs, work, weights=WEIGHTS, want=None):
    """Checks the result `y` of nodes in ONNX's text syntax, and gives the optimised graph's operators."""
    proto = model(onnx.parser.parse_graph(f"g () => () {{ {formula} }}").node, inputs, weights=weights, opset=18)
    check(proto, inputs, work, want)
    return re.findall(
        r" = (?:elementwise )?(?!input|reshape|%)(\w+)", tenon("inspect", save(proto, work), "--dump", "graph")
    )


SQUARE = "s = Pow(x, two) v = ReduceMean(s, last) e = Add(v, eps) "
CENTERED = "m = ReduceMean(x, last) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s, last) e = Add(v, eps) r = Sqrt(e) "


def moments(axis="last", factor="quarter"):
    """As Flax writes it, with statistics that lose the last axis and regain `axis`."""
    return f"""t = ReduceSum<keepdims=0>(x, last) m = Mul(t, {factor}) s = Mul(x, x) u = ReduceSum<keepdims=0>(s, last)
        q = Div(u, four) mm = Mul(m, m) w = Sub(q, mm) c = Max(w, zero) v = Unsqueeze(c, {axis}) e = Add(v, eps)
        r = Sqrt(e) i = Reciprocal(r) g = Mul(i, gain) k = Unsqueeze(m, last) d = Sub(x, k) y = Mul(d, g)"""


SOFTMAX = "m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, {}) y = Div(e, s)"
ERF = "a = Div(x, root2) e = Erf(a) g = Add(e, one) "

RECOGNISED = [
    ("normalize", SQUARE + "r = Sqrt(e) y = Div(x, r)"),
    ("normalize", SQUARE + "r = Sqrt(e) i = Div(one, r) n = Mul(i, x) y = Mul(gain, n)"),
    ("normalize", SQUARE + "i = Pow(e, minus_half) y = Mul(x, i)"),
    ("normalize", SQUARE + "i = Reciprocal(e) r = Sqrt(i) y = Mul(x, r)"),
    ("normalize", SQUARE + "r = Sqrt(e) i = Reciprocal(r) c = Cast<to=1>(x) y = Mul(c, i)"),
    ("normalize", CENTERED + "g = Mul(gain, d) y = Div(g, r)"),
    ("normalize", moments()),
    ("softmax", SOFTMAX.format("last")),
    ("gelu", ERF + "p = Mul(x, g) y = Mul(p, half)"),
    ("gelu", ERF + "p = Mul(x, half) y = Mul(g, p)"),
    ("gelu", ERF + "p = Mul(half, g) y = Mul(x, p)"),
]


@pytest.mark.parametrize(("operator", "formula"), RECOGNISED)
def test_formula_becomes_one_operator(operator, formula, tmp_path):
    assert remaining(formula, {"x": X}, tmp_path) == [operator]


@pytest.mark.parametrize(
    "formula",
    [
        moments(axis="middle"),
        moments(factor="half"),
        SQUARE + "i = Pow(e, half) y = Mul(x, i)",
        SQUARE + "r = Sqrt(e) m = ReduceMean(x, last) d = Sub(x, m) y = Div(d, r)",
        SOFTMAX.format("middle"),
    ],
)
def test_near_miss_is_left_alone(formula, tmp_path):
    assert not {"normalize", "softmax"} & set(remaining(formula, {"x": X}, tmp_path))


def test_moments_do_not_cancel_digits(tmp_path):
    x = X + np.float32(100)
    exact = x.astype(np.float64)
    exact = (exact - exact.mean(-1, keepdims=True)) / np.sqrt(exact.var(-1, keepdims=True) + 1e-3) * WEIGHTS["gain"]
    assert remaining(moments(), {"x": x}, tmp_path, want=[exact.astype(np.float32)]) == ["normalize"]


def test_attention_is_one_step_and_keeps_its_guard(tmp_path):
    mask, values = np.zeros((4, 4), np.float32), floats(4, 4, 3)
    mask[1], mask[2, 2:] = -np.inf, -np.inf
    values[0, 0, 0], values[1, 3, 1] = np.nan, np.inf
    formula = """a = Mul(q, half) b = Div(k, four) s = MatMul(a, b) m = Add(s, mask) p = Softmax(m)
        n = IsNaN(p) g = Where(n, zero, p) y = MatMul(g, v)"""
    remaining(formula, {"q": X, "k": -X, "mask": mask, "v": values}, tmp_path)
    program = tenon("inspect", tmp_path / "model.onnx", "--dump", "program")
    assert re.findall(r"^\d+: (\w+)", program, re.MULTILINE) == ["attention"]


ONE_HOT = (
    "c = Unsqueeze(x, last) e = Equal(c, positions) h = Cast<to=1>(e) p = MatMul(h, w) s = Add(p, gain) y = Tanh(s)"
)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_one_hot_product_is_a_gather(dtype, tmp_path):
    x = np.array([[0, 2, 1, -1], [3, -3, np.iinfo(dtype).max, np.iinfo(dtype).min]], dtype)
    weights = WEIGHTS | {"positions": np.arange(3, dtype=dtype), "w": floats(3, 4)}
    operators = remaining(ONE_HOT, {"x": x}, tmp_path, weights)
    assert "gather" in operators and not {"matmul", "tanh"} & set(operators)


@pytest.mark.parametrize(("positions", "corner"), [(ints(0, 2, 1), 1), (ints(0, 1, 2), np.inf)])
def test_other_products_stay(positions, corner, tmp_path):
    matrix = floats(3, 4)
    matrix[0, 0] = corner
    assert "matmul" in remaining(
        ONE_HOT, {"x": ints(0, 1, 2)}, tmp_path, WEIGHTS | {"positions": positions, "w": matrix}
    )
