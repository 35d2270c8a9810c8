"""Float16 models are computed in float32, with the same fusions, and round only where the model relies on it."""

import json
import re

import numpy as np
import onnx.parser
import pytest
from command import assert_matches, describe, refusal, run, sqnr, tenon
from onnx_models import floats, ints, literal_session, model, onnxruntime_results, save

ULP = 2.0**-10


def written(formula, inputs, weights=None):
    return model(onnx.parser.parse_graph(f"g () => () {{ {formula} }}").node, inputs, weights=weights, opset=20)


def operators(path):
    return re.findall(r" = (?:elementwise )?(?!input|reshape|%)(\w+)", tenon("inspect", path, "--dump", "graph"))


def network(dtype):
    """Convolutions with SiLU and a residual sum, and then masked attention."""
    formula = """a = Conv<pads=[1,1,1,1]>(x, w) s = Sigmoid(a) m = Mul(a, s) b = Conv<pads=[1,1,1,1]>(m, w)
        r = Add(b, m) t = Reshape(r, rows) k = Transpose<perm=[0,2,1]>(t) p = MatMul(t, k) q = Mul(p, scale)
        h = Add(q, mask) u = Cast<to=1>(h) v = Softmax(u) z = CastLike(v, x) y = MatMul(z, t)"""
    numbers = {"w": floats(8, 8, 3, 3) / 8, "scale": 1 / 64, "mask": np.triu(np.full((8, 8), -65504), 1)}
    weights = {name: np.asarray(value, np.float16).astype(dtype) for name, value in numbers.items()}
    inputs = {"x": floats(1, 8, 6, 6).astype(np.float16).astype(dtype)}
    return written(formula, inputs, weights | {"rows": ints(1, 8, 36)}), inputs


def test_a_network_has_the_steps_and_the_results_of_its_float32_form(tmp_path):
    steps, results = [], []
    for dtype in (np.float32, np.float16):
        proto, inputs = network(dtype)
        path = save(proto, tmp_path)
        steps.append(re.findall(r"^\d+: (\w+)", tenon("inspect", path, "--dump", "program"), re.MULTILINE))
        results += run(path, inputs.values(), tmp_path)
    assert "attention" in steps[0] and steps[1] == ["typed_map", *steps[0], "typed_map"]
    assert_matches(results[1:], [results[0].astype(np.float16)], 0, 0)
    assert_matches(results[1:], onnxruntime_results(proto, inputs), ULP)


def test_a_converted_network_keeps_its_ports(tmp_path):
    proto, inputs = network(np.float16)
    tenon("convert", save(proto, tmp_path), "-o", tmp_path / "converted.onnx")
    onnx.checker.check_model(tmp_path / "converted.onnx", full_check=True)
    got = literal_session(tmp_path / "converted.onnx").run(["y"], inputs)
    assert_matches(got, onnxruntime_results(proto, inputs), ULP)


def test_a_network_is_quantised(tmp_path):
    proto, inputs = network(np.float16)
    samples, quantized = floats(32, 8, 6, 6).astype(np.float16), tmp_path / "int8.onnx"
    command = ["quantize", save(proto, tmp_path), "-o", quantized, "--calibration", tmp_path / "samples.npy"]
    np.save(tmp_path / "samples.npy", samples)
    tenon(*command)
    assert tenon("inspect", quantized, "--dump", "program").count(": int_") >= 2
    ports = describe(quantized)
    assert [port["dtype"] for port in ports["Inputs"] + ports["Outputs"]] == ["float16"] * 2
    want = onnxruntime_results(proto, inputs)[0].astype(float)
    assert sqnr(want, run(quantized, inputs.values(), tmp_path)[0]) > 25
    samples[3, 0, 0, 0] = np.inf
    np.save(tmp_path / "samples.npy", samples)
    assert "holds NaN or infinity" in refusal(*command)


@pytest.mark.parametrize(
    ("formula", "dtype"),
    [
        ("a = Cast<to=10>(x) y = Cast<to=1>(a)", np.float32),
        ("a = Cast<to=10>(x) t = Transpose(a) y = Cast<to=1>(t)", np.float32),
        ("a = Mul(x, tiny) h = Cast<to=10>(a) y = Sign(h)", np.float32),
        ("h = Cast<to=10>(x) m = Max(h, lowest) w = Cast<to=1>(m) y = Sub(w, x)", np.float32),
        ("h = Cast<to=10>(x) i = IsInf(h) y = Where(i, k, h)", np.float32),
        ("r = Unsqueeze(x, zero) h = Cast<to=10>(r) p = MatMul(h, column) y = Cast<to=1>(p)", np.float32),
        ("a = Mul(x, x) i = IsInf(a) y = Where(i, k, a)", np.float16),
        ("a = Mul(x, lowest) t = Transpose(a) y = IsInf<detect_positive=0>(t)", np.float16),
        ("a = Mul(x, k) c = Concat<axis=0>(x, a) y = IsInf(c)", np.float16),
        ("a = Mul(x, k) y = Div(a, k)", np.float16),
        ("a = Mul(x, k) y = Mul(a, k)", np.float16),
        ("a = Mul(x, k) y = Equal(a, rounded)", np.float16),
        ("a = Mul(x, k) y = Cast<to=6>(a)", np.float16),
        ("a = Add(x, lowest) b = Add(a, lowest) y = Cast<to=1>(b)", np.float16),
    ],
)
def test_rounding_and_overflow_are_those_of_onnx_runtime(formula, dtype, tmp_path):
    inputs = {"x": np.array([1.0001, 0.1, -3, 70000 if dtype == np.float32 else 60000], dtype)}
    weights = {"k": np.float16(3.1), "rounded": np.float16(3.1) * np.float16(0.1), "lowest": np.float16(-65504)}
    weights |= {"tiny": np.float32(1e-9), "column": np.ones((4, 1), np.float16), "zero": ints(0)}
    proto = written(formula, inputs, weights)
    want = onnxruntime_results(proto, inputs)
    np.testing.assert_allclose(run(save(proto, tmp_path), inputs.values(), tmp_path)[0], want[0], 1e-6, strict=True)


@pytest.mark.parametrize(
    "test",
    [
        "y = Equal(a, infinity)",
        "m = Abs(a) f = Less(m, infinity) y = Not(f)",
        "y = LessOrEqual(infinity, a)",
        "w = Cast<to=11>(a) y = IsInf(w)",
        "w = Cast<to=1>(a) t = Transpose(w) m = Abs(t) y = IsInf(m)",
    ],
)
def test_every_test_for_infinity_sees_an_overflow(test, tmp_path):
    inputs = {"x": np.float16([300, 1, -300, 255.9])}
    proto = written("a = Mul(x, x) " + test, inputs, {"infinity": np.float16(np.inf)})
    assert run(save(proto, tmp_path), inputs.values(), tmp_path)[0].tolist() == [True, False, True, False]


def test_a_cast_to_float16_rounds_before_arithmetic(tmp_path):
    inputs = {"x": np.float32([1.0001, 1e-9, 2049, 70000])}
    proto = written("h = Cast<to=10>(x) n = Neg(h) y = Cast<to=1>(n)", inputs)
    assert run(save(proto, tmp_path), inputs.values(), tmp_path)[0].tolist() == [-1, 0, -2048, -np.inf]


@pytest.mark.parametrize(
    ("formula", "outputs"),
    [
        ("y = Cast<to=7>(a)", ["y", "a"]),
        ("t = Reshape(a, column) y = Cast<to=7>(t)", ["y"]),
        ("t = Reshape(a, column) y = Cast<to=7>(a)", ["y", "t"]),
        ("m = Max(a, tenth) y = Cast<to=7>(m)", ["y"]),
    ],
)
def test_a_cast_to_an_integer_reads_a_value_that_is_rounded_anyway(formula, outputs, tmp_path):
    inputs = {"x": np.float16([10, 20, 30, 50, 100])}
    nodes = onnx.parser.parse_graph(f"g () => () {{ a = Mul(x, tenth) {formula} }}").node
    proto = model(nodes, inputs, outputs, {"tenth": np.float16(0.1), "column": ints(5, 1)}, opset=20)
    got = run(save(proto, tmp_path), inputs.values(), tmp_path)[0]
    assert got.ravel().tolist() == onnxruntime_results(proto, inputs)[0].ravel().tolist() == [1, 2, 3, 5, 10]


@pytest.mark.parametrize("update", ["Concat<axis=0>(cache, row)", "ScatterND(cache, place, row)"])
def test_a_cache_stays_float16(update, tmp_path):
    inputs = {"cache": floats(256, 64).astype(np.float16), "x": floats(1, 64).astype(np.float16)}
    proto = written(f"row = Tanh(x) y = {update}", inputs, {"place": np.array([[3]])})
    got = run(save(proto, tmp_path), inputs.values(), tmp_path, "--ram-limit", 2 * inputs["cache"].nbytes + 2048)
    assert_matches(got, onnxruntime_results(proto, inputs), ULP)


@pytest.mark.parametrize("options", [[], ["--io-type", "uint8"], ["--input-type", "int8"], ["--output-type", "int8"]])
def test_ports_and_simulated_layers_are_those_of_the_float32_form(options, tmp_path):
    samples, quantized = tmp_path / "samples.npy", tmp_path / "int8.onnx"
    numbers = {"w": floats(8, 8, 3, 3) / 8, "v": floats(8, 8, 1, 1) / 3, "x": floats(16, 8, 6, 6)}
    ports, layers = [], []
    for dtype in (np.float32, np.float16):
        w, v, x = (each.astype(np.float16).astype(dtype) for each in numbers.values())
        formula = "t = Transpose<perm=[0,1,3,2]>(x) a = Conv(t, w) r = Relu(a) y = Conv(r, v)"
        path = save(written(formula, {"x": x[:1]}, {"w": w, "v": v}), tmp_path)
        np.save(samples, x)
        tenon("quantize", path, "-o", quantized, "--calibration", samples, *options)
        described = describe(quantized)
        ports.append([port["dtype"] for port in described["Inputs"] + described["Outputs"]])
        found = json.loads(tenon("simulate", path, quantized, samples, "--json"))
        assert not found["unmatched_layers"] and all(layer["sqnr_db"] > 25 for layer in found["layers"])
        layers.append([layer["name"] for layer in found["layers"]])
    assert ports[1] == [name.replace("float32", "float16") for name in ports[0]]
    assert layers[1] == layers[0] and layers[0][-2:] == ["a", "y"]


@pytest.mark.parametrize(
    ("gate", "name"),
    [
        ("a = Div(x, root2) g = Erf(a)", "gelu"),
        ("a = Mul(x, inverse) g = Erf(a)", "gelu"),
        ("a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) d = Mul(c, slope) g = Tanh(d)", "gelu_tanh"),
    ],
)
def test_gelu_is_recognised_with_float16_constants(gate, name, tmp_path):
    numbers = {"root2": 2**0.5, "inverse": 0.5**0.5, "slope": (2 / np.pi) ** 0.5, "cubic": 0.044715}
    weights = {key: np.float16(value) for key, value in (numbers | {"three": 3, "one": 1, "half": 0.5}).items()}
    inputs = {"x": floats(8, 50).astype(np.float16)}
    proto = written(gate + " s = Add(g, one) p = Mul(x, s) y = Mul(p, half)", inputs, weights)
    assert operators(save(proto, tmp_path)) == ["cast", name, "cast"]
    assert_matches(run(save(proto, tmp_path), inputs.values(), tmp_path), onnxruntime_results(proto, inputs), ULP)


def test_a_table_of_embeddings_stays_float16(tmp_path):
    inputs = {"x": ints(3, 0)}
    proto = written("e = Gather(table, x) y = Tanh(e)", inputs, {"table": floats(9, 4).astype(np.float16)})
    assert operators(save(proto, tmp_path)) == ["gather", "cast", "tanh", "cast"]


def test_a_loop_reads_and_carries_float16(tmp_path):
    inputs = {"x": floats(5).astype(np.float16), "n": np.array(3)}
    body = """body (int64 i, bool go, float16[5] v) => (bool on, float16[5] w) {
        on = Identity(go) p = Mul(v, x) w = Add(p, a) }"""
    formula = f"a = Tanh(x) r = Loop<body={body}>(n, yes, a) y = Mul(r, x)"
    proto = written(formula, inputs, {"yes": np.array(True)})
    assert_matches(run(save(proto, tmp_path), inputs.values(), tmp_path), onnxruntime_results(proto, inputs), 2 * ULP)
