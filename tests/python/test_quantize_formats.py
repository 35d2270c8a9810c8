"""Every format of `--activations` and `--weights`, on seeded networks, against ONNX Runtime."""

import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_models import node, noise, save_array, save_model
from command import call, describe, peak_bytes, refusal, run, sqnr, tenon
from emitted import check_bits
from onnx import TensorProto, helper
from onnx_models import floats, graph, ints, literal_session, model, save
from quantize_cases import MIDDLES, Case, filters, sandwich
from quantized_models import run_everywhere, steps_of
from random_networks import FORMATS, NETWORKS, quantized_network

# The step that does its products, the least dB against float, and the most that its weights take beside float's.
EXPECTED = {
    "int8": ("int_conv", 24, 0.4),
    "int16": ("int16_conv", 33, 0.4),
    "int8 by int4": ("int_conv", 11, 0.35),
    "dynamic": ("dynamic_conv", 33, 0.45),
    "dynamic by int4": ("dynamic_conv", 14, 0.4),
    "int8 weights": ("compact_conv", 35, 0.45),
    "int4 weights": ("compact_conv", 14, 0.4),
    "float16 weights": ("compact_conv", 64, 0.66),
}


def results_of(session, samples):
    return np.stack([session.run(None, {"x": sample})[0] for sample in samples])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kind", NETWORKS)
def test_a_format_runs_as_onnx_runtime_reads_it(kind, form, seed, tmp_path):
    original, quantized, options, samples = quantized_network(kind, seed, form, tmp_path, calibrated=seed == 2)
    onnx.checker.check_model(quantized, full_check=True)
    assert {opset.domain for opset in onnx.load(quantized).opset_import} == {""}
    rounds_activations, (step, least_db, most_share) = "weights" not in form, EXPECTED[form]
    got = (run_everywhere if rounds_activations else run)(quantized, [samples], tmp_path)[0]
    exact = results_of(literal_session(original), samples)
    assert sqnr(exact, got) > least_db
    assert sqnr(results_of(literal_session(quantized), samples), got) > (36 if rounds_activations else 100)
    assert sqnr(exact, results_of(onnxruntime.InferenceSession(quantized), samples)) > least_db - 3
    assert step in steps_of(quantized) and describe(quantized)["reproducible"] == rounds_activations

    bundles = tmp_path / "float.tenon", tmp_path / "direct.tenon"
    tenon("compile", original, "-o", bundles[0], "--target", "cortex-m4")
    tenon("compile", original, "-o", bundles[1], *options)
    np.testing.assert_array_equal(run(bundles[1], [samples], tmp_path)[0], got)
    tenon("compile", quantized, "-o", bundles[1], "--target", "cortex-m4")
    assert bundles[1].stat().st_size - 4000 < most_share * bundles[0].stat().st_size
    assert quantized.stat().st_size - 12000 < most_share * original.stat().st_size


@pytest.mark.parametrize(("seed", "target", "goal"), [(4, "portable", "speed"), (5, "cortex-m4", "memory")])
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kind", NETWORKS)
def test_emitted_c_gives_the_same_bits(kind, form, seed, target, goal, tmp_path):
    _, quantized, _, samples = quantized_network(kind, seed, form, tmp_path, "--target", target)
    isa = "portable" if "weights" in form else None
    check_bits(quantized, [samples[0]], tmp_path, "tcc", "-Wall", target=target, options=["--optimize", goal], isa=isa)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kind", NETWORKS)
def test_simulate_takes_every_format(kind, form, tmp_path):
    original, quantized, _, _ = quantized_network(kind, 1, form, tmp_path, calibrated=True)
    tenon("compile", quantized, "-o", tmp_path / "model.tenon")
    for second in tmp_path / "model.tenon", quantized:
        found = json.loads(tenon("simulate", original, second, tmp_path / "calibration.npy", "--json"))
        assert not found["unquantized"] and found["bit_exact"] is (None if "weights" in form else True)
    assert min(layer["sqnr_db"] for layer in found["layers"]) > EXPECTED[form][1] - 5


@pytest.mark.parametrize("form", ["int8", "int16", "int8 by int4"])
@pytest.mark.parametrize("kind", NETWORKS)
def test_a_range_file_gives_the_same_steps(kind, form, tmp_path):
    ranges, again = tmp_path / "ranges.json", tmp_path / "again.onnx"
    original, quantized, _, samples = quantized_network(kind, 0, form, tmp_path, "--ranges-out", ranges)
    options = [option for option in FORMATS[form][0] if option not in ("--min-sqnr", "0")]
    tenon("quantize", original, "-o", again, "--ranges-in", ranges, *options)
    assert steps_of(again) == steps_of(quantized)
    exact = results_of(literal_session(original), samples)
    assert sqnr(exact, run(again, [samples], tmp_path)[0]) > EXPECTED[form][1] - 3


@pytest.mark.parametrize("form", ["int16", "int8 weights", "float16 weights"])
@pytest.mark.parametrize(("size", "stride", "dilation"), [(2, 2, 1), (3, 2, 1), (2, 3, 2)])
def test_a_transposed_convolution_stays_compact(size, stride, dilation, form, tmp_path):
    nodes = [node("ConvTranspose", "x w b", "y", strides=[stride] * 2, dilations=[dilation] * 2)]
    case = Case(tmp_path, nodes, {"w": filters(20, 18, size, size), "b": noise(18)}, [1, 20, 5, 4])
    case.quantize(*FORMATS[form][0])
    assert "conv" not in steps_of(case.quantized) and EXPECTED[form][0] in steps_of(case.quantized)
    assert sqnr(results_of(literal_session(case.quantized), case.samples), case.rough()) > 100 and case.sqnr() > 40


def correlated_rows(work):
    """Most of the input's energy is in four directions, which rounding can spare once it knows them."""
    mixing = noise(4, 64, seed=8)
    return Case(
        work, [node("MatMul", "x w", "y")], {"w": noise(64, 48)}, [8, 64], lambda x: x[..., :4] @ mixing + x / 20
    )


def test_int4_uses_samples(tmp_path):
    case = correlated_rows(tmp_path)
    case.quantize("--weights", "int4", "--activations", "float")
    fitted = case.sqnr()
    done = call("quantize", case.model, "-o", case.quantized, "--weights", "int4")
    assert "was not checked" in done.stderr and "100% in int4" in done.stderr
    assert fitted > case.sqnr() + 6 > 24


@pytest.mark.parametrize("form", ["int8 weights", "int4 weights"])
def test_without_samples_the_errors_of_a_filter_cancel_on_a_common_offset(form, tmp_path):
    case = Case(
        tmp_path, [node("MatMul", "x w", "y")], {"w": noise(512, 40)}, [2, 512], lambda x: x * [[1], [0]] + [[0], [1]]
    )
    case.samples = np.float32(case.samples)
    tenon("quantize", case.model, "-o", case.quantized, *FORMATS[form][0])
    centred, offset = np.square(case.exact() - case.rough()).mean((0, 2))
    assert offset < centred / 4


@pytest.mark.parametrize("form", ["dynamic", "dynamic by int4"])
def test_each_row_has_its_own_scale(form, tmp_path):
    sizes = np.float32([1e-12, 1e-3, 0, 1, 1e4, 1e15]).reshape(6, 1)
    case = Case(tmp_path, [node("MatMul", "x w", "y")], {"w": noise(70, 40)}, [6, 70], lambda x: x * sizes)
    tenon("quantize", case.model, "-o", case.quantized, *FORMATS[form][0])
    exact, rough = case.exact(), case.rough()
    assert not rough[:, 2].any()
    assert min(sqnr(exact[:, row], rough[:, row]) for row in (0, 1, 3, 4, 5)) > (20 if "int4" in form else 38)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_row_that_is_not_finite_stays_so_and_spares_the_others(bad, tmp_path):
    case = Case(tmp_path, [node("MatMul", "x w", "y")], {"w": noise(64, 40)}, [3, 64])
    case.samples[:, 1, 37] = bad
    tenon("quantize", case.model, "-o", case.quantized, "--activations", "dynamic")
    (rough,) = run_everywhere(case.quantized, [case.samples], tmp_path)
    assert not np.isfinite(rough[:, 1]).any() and sqnr(case.exact()[:, ::2], rough[:, ::2]) > 38


@pytest.mark.parametrize("form", [name for name, (_, needs_samples) in FORMATS.items() if not needs_samples])
def test_open_sizes(form, tmp_path):
    nodes = [node("MatMul", "x w", "a"), node("Relu", "a", "r"), node("MatMul", "r v", "y")]
    path = save_model(
        tmp_path / "open.onnx", nodes, {"x": [1, "rows", 72]}, ["y"], {"w": noise(72, 40), "v": noise(40, 50)}
    )
    tenon("quantize", path, "-o", quantized := tmp_path / "quantized.onnx", *FORMATS[form][0])
    tenon("compile", quantized, "-o", bundle := tmp_path / "open.tenon", "--size", "rows=1..300")
    assert steps_of(quantized, "--size", "rows=1..300") == ["sizes", *[EXPECTED[form][0]] * 2]
    for rows in 1, 2, 5, 300:
        x = noise(1, rows, 72)
        assert sqnr(literal_session(quantized).run(None, {"x": x})[0], run(bundle, [x], tmp_path)[0]) > 55


@pytest.mark.parametrize("size", [1e6, 1e-9])
def test_weights_that_float16_cannot_hold_stay_float32(size, tmp_path):
    case = Case(tmp_path, [node("MatMul", "x w", "y")], {"w": noise(64, 40) * np.float32(size)}, [3, 64])
    done = call("quantize", case.model, "-o", case.quantized, "--weights", "float16")
    np.testing.assert_allclose(case.rough(), case.exact(), atol=size * 1e-4)
    assert "100% in float32" in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--weights float16 --activations dynamic", "use --weights int8, or --activations float"),
        ("--weights int4 --activations int16", "use --weights int8, or --activations float"),
        ("--activations int16", "--calibration"),
        ("--activations dynamic --io-type int8", "add --calibration"),
        ("--weights int4 --min-sqnr 20", "add --calibration"),
        ("--weights int4 --opset 17", "opset"),
    ],
)
def test_refusal(options, words, tmp_path):
    case = correlated_rows(tmp_path)
    assert words in refusal("quantize", case.model, "-o", case.quantized, *options.split())
    assert not case.quantized.exists()


def test_a_table_of_indices_stays_exact(tmp_path):
    nodes = [
        node("Gather", "places ids", "p"),
        node("Cast", "p", "i", to=TensorProto.INT64),
        node("Gather", "rows i", "y"),
    ]
    weights = {"places": np.float32(np.random.default_rng(0).integers(0, 900, (300, 4))), "rows": floats(900, 8)}
    inputs = {"ids": ints(0, 7, 299)}
    original, quantized = save(model(nodes, inputs, weights=weights), tmp_path), tmp_path / "q.onnx"
    tenon("quantize", original, "-o", quantized, "--weights", "int8")
    assert 40 < sqnr(literal_session(original).run(None, inputs)[0], run(quantized, inputs.values(), tmp_path)[0]) < 60


@pytest.mark.parametrize("form", ["int8", "int16", "dynamic"])
def test_weights_that_many_layers_share_are_stored_once(form, tmp_path):
    nodes, x = [], "x"
    for i in range(12):
        nodes += [node("MatMul", f"{x} w", f"m{i}"), node("Tanh", f"m{i}", f"t{i}")]
        nodes.append(node("Add", f"t{i} x", x := "y" if i == 11 else f"s{i}"))
    case = Case(tmp_path, nodes, {"w": noise(256, 256) / 20}, [2, 256])
    case.quantize(*FORMATS[form][0])
    tenon("compile", case.quantized, "-o", bundle := tmp_path / "model.tenon")
    assert max(bundle.stat().st_size, case.quantized.stat().st_size) < case.model.stat().st_size * 0.6
    assert case.sqnr() > 30 and steps_of(case.quantized).count(EXPECTED[form][0]) == 12


def test_the_bias_of_a_dead_filter_survives_in_onnx_runtime(tmp_path):
    first = filters(8, 4, 3, 3)
    first[2] = 0
    case = sandwich(tmp_path, *MIDDLES["relu"][:1], {"first": first, "bias": np.full(8, 2, np.float32)})
    case.quantize("--activations", "int16")
    assert sqnr(case.exact(), results_of(onnxruntime.InferenceSession(case.quantized), case.samples)) > 40


@pytest.mark.parametrize("form", ["int8", "int16", "dynamic by int4"])
@pytest.mark.parametrize("first", ["Identity", "Transpose"])
def test_onnx_runtime_loads_int8_ports_at_opset_21(first, form, tmp_path):
    nodes = [node(first, "x", "t"), node("MatMul", "t w", "m"), node("Add", "m b", "y")]
    case = Case(tmp_path, nodes, {"w": noise(40, 48), "b": noise(48)}, [40, 3, 40])
    case.quantize(*FORMATS[form][0], "--io-type", "int8", "--opset", 21)
    case.samples = np.int8(case.samples[:2] * 20)
    assert (
        np.abs(results_of(onnxruntime.InferenceSession(case.quantized), case.samples) - case.rough().astype(int)).max()
        <= 2
    )


def test_a_layer_may_fix_a_size_that_the_input_leaves_open(tmp_path):
    nodes = [node("Conv", "x w", "a"), node("Flatten", "a", "f"), node("MatMul", "f v", "y")]
    path = save_model(
        tmp_path / "open.onnx", nodes, {"x": [1, 3, "h", "w"]}, ["y"], {"w": noise(4, 3, 3, 3), "v": noise(64, 9)}
    )
    samples, quantized = noise(20, 1, 3, 6, 6), tmp_path / "q.onnx"
    options = "--calibration", save_array(tmp_path / "x.npy", samples), "--size", "h=4..10", "--size", "w=4..10"
    tenon("quantize", path, "-o", quantized, *options)
    assert sqnr(results_of(literal_session(path), samples), run(quantized, [samples], tmp_path)[0]) > 30


# ---- Choosing for a target ----


@pytest.mark.parametrize("target", ["x86-64", "x86-64-vnni", "aarch64", "cortex-m4"])
def test_quantize_agrees_with_compile_for_a_target(target, tmp_path):
    case, bundles = sandwich(tmp_path, *MIDDLES["silu"]), [tmp_path / "a.tenon", tmp_path / "b.tenon"]
    options = "--target", target, "--min-sqnr", 39
    case.quantize(*options)
    tenon("compile", case.quantized, "-o", bundles[0], "--target", target)
    tenon("compile", case.model, "-o", bundles[1], "--calibration", case.calibration, *options)
    np.testing.assert_array_equal(*(run(bundle, [case.samples], tmp_path)[0] for bundle in bundles))
    assert describe(bundles[0])["steps"] == describe(bundles[1])["steps"] and case.sqnr() > 38


def test_a_microcontroller_widens_to_int16_and_keeps_its_weights_small(tmp_path):
    case = sandwich(tmp_path, [node("Identity", "a", "b")], {"bias": np.full(8, 300, np.float32)})
    case.quantize("--target", "cortex-m4")
    assert case.widths() == ["int8", "int16"] and "In int16: 1 of the 2" in case.report


@pytest.mark.parametrize("size", [1, 3])
def test_the_largest_bytes_do_not_overflow_sums_in_16_bits(size, tmp_path):
    """Weights of one sign, and inputs at the top of their range."""
    weights = np.abs(filters(24, 16, size, size)) * np.float32([1, -1] * 12).reshape(24, 1, 1, 1)
    case = Case(tmp_path, [node("Conv", "x w", "y", strides=[2, 2])], {"w": weights}, [1, 16, 9, 9], np.abs)
    case.quantize("--target", "x86-64")
    case.samples[::2] = 100
    quads = case.stored(case.products()[0].input[1])[0].astype(int).reshape(24, 2, 2, 2, 2, -1).sum((2, 4))
    assert 120 < np.abs(quads).max() <= 128
    np.testing.assert_allclose(
        run_everywhere(case.quantized, [case.samples], tmp_path)[0],
        results_of(literal_session(case.quantized), case.samples),
        rtol=1e-5,
    )


# ---- What stays in integers ----

CHANNEL_SIZES = np.geomspace(0.02, 4, 8, dtype=np.float32).reshape(8, 1, 1)
IN_INTEGERS = {
    "PRelu": ([node("PRelu", "a slope", "b")], {"slope": noise(8, 1, 1) / 3}),
    "constants": (
        [node("Tanh", "a", "t"), node("Mul", "t k", "m"), node("Add", "m c", "b")],
        {"k": noise(8, 1, 1), "c": noise(8, 10, 10)},
    ),
    "normalised after its activation": (
        [
            node("Relu", "a", "r"),
            node("Mul", "r k", "m"),
            node("Add", "m c", "n"),
            node("MaxPool", "n", "b", kernel_shape=[2, 2]),
        ],
        {"k": noise(8, 1, 1), "c": noise(8, 1, 1, seed=1)},
    ),
    "gate": MIDDLES["gate"],
}


@pytest.mark.parametrize("target", ["x86-64", "cortex-m4"])
@pytest.mark.parametrize("name", IN_INTEGERS)
def test_no_float_tensor_lies_between_the_layers(name, target, tmp_path):
    case = sandwich(tmp_path, *IN_INTEGERS[name])
    case.quantize("--target", target)
    program = tenon("inspect", case.quantized, "--dump", "program", "--target", target)
    assert 8 * 100 * 4 not in map(int, re.findall(r"(\d+) bytes, shared", program))
    assert case.sqnr() > 30 and all(case.in_integers())


def test_a_linear_resize_reads_and_gives_bytes(tmp_path):
    constants = {"scales": np.float32([1, 1, 2, 2]), "_": np.float32([])}
    case = sandwich(tmp_path, [node("Resize", "a _ scales", "b", mode="linear")], constants)
    case.quantize()
    found = json.loads(tenon("simulate", case.model, case.quantized, case.calibration, "--json"))
    assert case.sqnr() > 30 and all(layer["integer"] for layer in found["layers"])


@pytest.mark.parametrize("name", ["silu", "hard swish", "gate"])
def test_narrow_channels_keep_their_levels_behind_a_curve(name, tmp_path):
    """The last layer undoes the channels' sizes, so each matters as much as any other."""
    middle, constants = MIDDLES[name]
    given = {"first": filters(8, 4, 3, 3) * CHANNEL_SIZES[..., None], "bias": np.zeros(8, np.float32)}
    case = sandwich(tmp_path, middle, constants | given | {"last": filters(6, 8, 1, 1) / CHANNEL_SIZES})
    case.quantize("--activations", "int8", "--target", "x86-64")
    assert case.sqnr() > 19


@pytest.mark.parametrize("bound", [np.inf, 0.5])
def test_narrow_channels_keep_their_levels_in_a_concatenation(bound, tmp_path):
    """Behind a bound they cannot, since an amplified channel would run into it."""
    middle = [
        node("Conv", "x other", "c", pads=[1] * 4),
        node("Concat", "a c", "j", axis=1),
        node("Clip", "j low high", "b"),
    ]
    given = {
        name: filters(8, 4, 3, 3, seed=seed) * CHANNEL_SIZES[..., None] for seed, name in enumerate(["first", "other"])
    }
    given |= {"bias": np.zeros(8, np.float32), "low": np.float32(0), "high": np.float32(bound)}
    sizes = np.tile(CHANNEL_SIZES, (2, 1, 1)) if bound > 1 else 1
    case = sandwich(tmp_path, middle, given | {"last": filters(6, 16, 1, 1) / sizes})
    case.quantize("--activations", "int8", "--ranges-out", ranges := tmp_path / "ranges.json")
    assert case.sqnr() > 19
    tenon("quantize", case.model, "-o", case.quantized, "--activations", "int8", "--ranges-in", ranges)
    assert case.sqnr() > 19


def test_an_outlying_channel_of_a_normalisation_is_smoothed(tmp_path):
    gain = np.ones(48, np.float32)
    gain[[5, 30]] = 80
    nodes = [node("LayerNormalization", "x gain", "n"), node("MatMul", "n w", "a"), node("MatMul", "n v", "b")]
    constants = {"gain": gain, "w": noise(48, 20) / gain[:, None], "v": noise(48, 20, seed=1) / gain[:, None]}
    case = Case(tmp_path, [*nodes, node("Mul", "a b", "y")], constants, [1, 9, 48])
    case.quantize("--activations", "int8")
    assert case.sqnr() > 20


# ---- Loops and branches ----


def dense(x, weights, result):
    return [
        helper.make_node("MatMul", [x, weights], [f"{result}_sum"]),
        helper.make_node("Tanh", [f"{result}_sum"], [result]),
    ]


def with_region(name):
    weights = {key: floats(48, 48, seed=seed) / 7 for seed, key in enumerate("uvw")} | {"turns": np.int64(40)}
    state, weights["v"] = floats(4, 48), weights["v"] * np.float32(0.6 if name == "Loop" else 1)
    if name == "Loop":
        steps = [*dense("state", "v", "turned"), helper.make_node("Add", ["turned", "a"], ["next"])]
        steps += [helper.make_node("Identity", ["go"], ["again"])]
        body = graph(steps, {"i": np.int64(0), "go": np.array(True), "state": state}, ["again", "next"])
        middle = [helper.make_node("Loop", ["turns", "", "a"], ["b"], body=body)]
    else:
        arms = {f"{arm}_branch": graph(dense("a", key, arm), {}, [arm]) for arm, key in [("then", "v"), ("else", "w")]}
        weights |= {"zero": np.float32(0), "corner": ints(0, 0)}
        middle = [helper.make_node("GatherND", ["x", "corner"], ["first"])]
        middle += [helper.make_node("Less", ["first", "zero"], ["go"]), helper.make_node("If", ["go"], ["b"], **arms)]
    return model([*dense("x", "u", "a"), *middle, *dense("b", "v", "y")], {"x": state}, weights=weights)


@pytest.mark.parametrize("form", ["int8", "int16", "dynamic by int4", "float16 weights"])
@pytest.mark.parametrize("name", ["Loop", "If"])
def test_the_layers_in_a_loop_or_a_branch_are_quantised(name, form, tmp_path):
    original, quantized, samples = save(with_region(name), tmp_path), tmp_path / "q.onnx", floats(10, 4, 48)
    calibration = save_array(tmp_path / "x.npy", floats(40, 4, 48))
    tenon("quantize", original, "-o", quantized, "--calibration", calibration, *FORMATS[form][0])
    onnx.checker.check_model(quantized, full_check=True)
    steps, (got,) = steps_of(quantized), run(quantized, [samples], tmp_path)
    assert ("repeat" if name == "Loop" else "skip") in steps
    assert "conv" not in steps and steps.count(EXPECTED[form][0]) == (3 if name == "Loop" else 4)
    assert sqnr(results_of(literal_session(original), samples), got) > EXPECTED[form][1]
    assert sqnr(results_of(literal_session(quantized), samples), got) > 36
    assert sqnr(results_of(onnxruntime.InferenceSession(quantized), samples), got) > 28


def test_a_branch_that_no_sample_takes_stays_in_float(tmp_path):
    original, quantized, samples = save(with_region("If"), tmp_path), tmp_path / "q.onnx", floats(10, 4, 48)
    calibration = floats(40, 4, 48)
    calibration[:, 0, 0] = 1
    done = call("quantize", original, "-o", quantized, "--calibration", save_array(tmp_path / "x.npy", calibration))
    assert "never computed" in done.stderr or "In float: 0" in done.stderr
    assert sqnr(results_of(literal_session(original), samples), run(quantized, [samples], tmp_path)[0]) > 28


def test_a_harmful_tensor_in_a_loop_is_widened(tmp_path):
    proto = with_region("Loop")
    body = proto.graph.node[2].attribute[0].g
    body.node[0].input[0] = "raised"
    body.node.insert(0, helper.make_node("Add", ["state", "offset"], ["raised"]))
    centred = floats(48, 48) / 7
    for tensor in proto.graph.initializer:
        if tensor.name == "v":
            tensor.CopyFrom(onnx.numpy_helper.from_array(centred - centred.mean(0), "v"))
    proto.graph.initializer.append(helper.make_tensor("offset", TensorProto.FLOAT, [], [500]))
    original, quantized, samples = save(proto, tmp_path), tmp_path / "q.onnx", floats(10, 4, 48)
    tenon("quantize", original, "-o", quantized, "--calibration", save_array(tmp_path / "x.npy", floats(40, 4, 48)))
    assert steps_of(quantized).count("int_conv") == 2
    assert sqnr(results_of(literal_session(original), samples), run(quantized, [samples], tmp_path)[0]) > 25


# ---- Memory ----


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("kind", "seed"), [("image", 7), ("text", 7), ("text", 8)])
def test_steps_that_write_over_their_inputs_give_the_same_bits(kind, seed, form, tmp_path):
    _, quantized, _, samples = quantized_network(kind, seed, form, tmp_path)
    results = [run(quantized, [samples], tmp_path, "--optimize", goal)[0] for goal in ("speed", "memory")]
    np.testing.assert_array_equal(*results)


def test_gains_are_applied_in_place_row_by_row(tmp_path):
    nodes = [node("Sin", "x", "s"), node("Gather", "s rows", "g"), node("MatMul", "g w", "y")]
    constants = {"w": noise(128, 4), "rows": np.arange(64) % 3}
    case = Case(tmp_path, nodes, constants, [3, 128], lambda x: x * np.linspace(0.02, 1, 128, dtype=np.float32))
    case.quantize("--activations", "int8")
    assert "serial" in tenon("inspect", case.quantized, "--dump", "program", "--optimize", "memory")
    np.testing.assert_array_equal(
        run(case.quantized, [case.samples], tmp_path, "--optimize", "memory")[0], case.rough()
    )


def test_calibration_takes_little_more_memory_than_a_run(tmp_path):
    nodes, weights, x = [], {}, "x"
    for i in range(10):
        nodes += [node("Conv", f"{x} w{i}", f"c{i}", pads=[1] * 4), node("Relu", f"c{i}", x := f"r{i}")]
        weights[f"w{i}"] = filters(3 if i == 9 else 16, 16 if i else 3, 3, 3, seed=i) * np.float32(1.4)
    path = save_model(tmp_path / "large.onnx", nodes, {"x": [1, 3, 1080, 1920]}, [x], weights)
    sample = save_array(tmp_path / "x.npy", noise(2, 1, 3, 1080, 1920))
    running = peak_bytes("run", path, sample, "--threads", 1)
    quantizing = peak_bytes("quantize", path, "-o", tmp_path / "q.onnx", "--calibration", sample)
    assert quantizing < 3 * running
