"""The quantiser's check of its own work: what it keeps in float, what it refuses, and what it says."""

import json
import re

import numpy as np
import onnx
import pytest
from cli_models import node, noise, save_array, save_model
from command import call, describe, refusal, run, sqnr, tenon
from PIL import Image
from quantize_cases import MIDDLES, Case, filters, ports, sandwich, to_integers


def column_sqnr(exact, rough, axis=-1):
    """That of the worst column, against how much it varies."""
    exact, rough = (np.moveaxis(x, axis, -1).reshape(-1, x.shape[axis]).astype(float) for x in (exact, rough))
    return np.min(10 * np.log10(exact.var(axis=0) / (np.square(exact - rough).mean(axis=0) + 1e-60)))


def reported_fidelity(case):
    return float(re.search(r"Fidelity: (\S+) dB", case.report)[1])


def dense_layers(work, sizes, shape_samples=lambda x: x, **given):
    """Layer i has the weights wi and the bias bi, and a ReLU unless it is the last."""
    nodes, constants, x = [], {}, "x"
    for i, (depth, width) in enumerate(zip(sizes, sizes[1:], strict=False)):
        last = i == len(sizes) - 2
        constants |= {f"w{i}": filters(width, depth, seed=10 + i).T.copy(), f"b{i}": 0.5 + noise(width, seed=i) / 4}
        nodes.append(node("Gemm", f"{x} w{i} b{i}", "y" if last else f"sum{i}"))
        nodes += [] if last else [node("Relu", f"sum{i}", x := f"relu{i}")]
    return Case(work, nodes, constants | given, [1, sizes[0]], shape_samples)


def sensors(work, means, spreads, sizes=(4, 24, 24, 2)):
    """The first layer standardises its raw columns."""
    means, spreads = np.float32(means), np.float32(spreads)
    first = filters(sizes[1], sizes[0]).T / spreads[:, None]
    return dense_layers(work, sizes, lambda x: x * spreads + means, w0=first, b0=0.5 - means @ first)


RAW = {
    "unlike scales": ([0, 0, 0, 0], [3000, 1, 0.01, 20]),
    "unlike offsets": ([900, 0, -40, 0], [1, 1, 1, 1]),
    "one large offset": ([700] * 4, [1] * 4),
    "weather": ([101325, 20, 0.5, 3], [500, 6, 0.2, 2]),
}


@pytest.mark.parametrize("name", RAW)
def test_only_the_layer_that_reads_raw_columns_is_widened(tmp_path, name):
    case = sensors(tmp_path, *RAW[name])
    assert case.quantize() == ""
    assert case.in_integers() == [False, True, True]
    assert "1 of the 3 convolutions and dense layers ('sum0_layer')" in case.report
    assert column_sqnr(case.exact(), case.rough()) > 25


def test_all_int8_fails_on_garbage_unless_the_floor_is_lowered(tmp_path):
    case = sensors(tmp_path, *RAW["weather"])
    ranges = tmp_path / "ranges.json"
    message = refusal(*case.command("--activations", "int8", "--ranges-out", ranges))
    assert "rounding the input 'x'" in message and "--min-sqnr" in message
    for command, result in ("compile", "out.tenon"), ("emit-c", "c"):
        options = "--calibration", case.calibration, "--activations", "int8"
        assert "below the floor" in refusal(command, case.model, "-o", tmp_path / result, *options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["calibration.npy", "float.onnx"]
    case.quantize("--activations", "int8", "--min-sqnr", "-20")
    assert all(case.in_integers()) and reported_fidelity(case) < 8


def test_all_int8_takes_a_higher_floor_too(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["relu"])
    assert "below the floor of 60 dB" in refusal(*case.command("--activations", "int8", "--min-sqnr", "60"))


@pytest.mark.parametrize("place", ["hidden", "last"])
def test_huge_biases(tmp_path, place):
    last = filters(2, 24).T.copy()
    given = {"b1": np.full(24, 3000, np.float32), "w2": last, "b2": -3000 * last.sum(axis=0)}
    case = dense_layers(tmp_path, (8, 24, 24, 2), **(given if place == "hidden" else {"b2": np.float32([2e4, -2e4])}))
    case.quantize()
    assert case.in_integers()[0]
    assert column_sqnr(case.exact(), case.rough()) > 25


@pytest.mark.parametrize("activations", ["auto", "int8"])
@pytest.mark.parametrize("marks", [{7: -9999}, {3: 1e30}, {0: 300, 31: -9999, 59: 65535}])
def test_outliers_are_left_out_of_the_ranges(tmp_path, marks, activations):
    case = dense_layers(tmp_path, (8, 24, 2))
    samples = np.load(case.calibration)
    for row, mark in marks.items():
        samples[row, 0, 1] = mark
    save_array(case.calibration, samples)
    assert f"calibration.npy[{min(marks)}]" in case.quantize("--activations", activations)
    assert f"{60 - len(marks)} used" in case.report and f"{len(marks)} outlier" in case.report
    assert all(case.in_integers()) and column_sqnr(case.exact(), case.rough()) > 28


@pytest.mark.parametrize("loudness", [15, 300])
def test_rare_large_events_are_not_taken_for_outliers(tmp_path, loudness):
    def mostly_quiet(x):
        return x * np.where(np.arange(len(x)) % 30 == 1, loudness, 1).astype(np.float32).reshape(-1, 1, 1, 1, 1)

    case = sandwich(tmp_path, *MIDDLES["relu"], shape_samples=mostly_quiet)
    assert case.quantize() == ""
    assert min(map(sqnr, case.exact(), case.rough())) > 15


@pytest.mark.parametrize("row", range(4))
def test_one_ruined_sample_is_found_wherever_it_is(tmp_path, row):
    nodes = [node("MatMul", "x w", "a"), node("LpNormalization", "a", "y")]
    case = Case(tmp_path, nodes, {"w": noise(16, 16)}, [1, 16])
    samples = np.load(case.calibration)
    samples[row] /= 1000
    save_array(case.calibration, samples)
    case.quantize()
    case.samples /= 1000
    assert case.sqnr() > 25


@pytest.mark.parametrize("row", range(4))  # one of these is held back from fitting
def test_a_mark_that_a_larger_column_hides_does_no_harm(tmp_path, row):
    case = sensors(tmp_path, *RAW["weather"])
    samples = np.load(case.calibration)
    samples[row, 0, 1] = -9999
    save_array(case.calibration, samples)
    case.quantize()
    assert column_sqnr(case.exact(), case.rough()) > 25


@pytest.mark.parametrize("row", range(4))
def test_the_ranges_cover_the_samples_that_are_held_back(tmp_path, row):
    case = dense_layers(tmp_path, (8, 2))
    samples = np.load(case.calibration)
    samples[row, 0, 0] = 9
    save_array(case.calibration, samples)
    case.quantize("--ranges", "min-max")
    assert 255 * case.stored(case.products()[0].input[0])[1] == pytest.approx(np.ptp(samples), rel=1e-5)


def test_few_values_leave_room_for_larger_ones(tmp_path):
    case = dense_layers(tmp_path, (4, 2))
    save_array(case.calibration, np.load(case.calibration)[:12])
    case.samples = noise(500, 1, 4, seed=2)
    case.quantize("--ranges", "min-max")
    clipped = column_sqnr(case.exact(), case.rough())
    case.quantize()
    assert all(case.in_integers()) and column_sqnr(case.exact(), case.rough()) > max(clipped + 6, 30)


def test_the_check_does_not_use_the_samples_that_fitting_did(tmp_path):
    # With the input's means taken from the very same samples, the bias would hide much of the error.
    case = dense_layers(tmp_path, (400, 300))
    save_array(case.calibration, noise(2, 1, 400))
    case.quantize("--activations", "int8", "--ranges", "min-max")
    samples = np.load(case.calibration)
    exact, rough = (run(path, [samples], tmp_path)[0] for path in (case.model, case.quantized))
    fitted, held_back = (sqnr(exact[i], rough[i]) for i in range(2))
    assert fitted > held_back + 20 and reported_fidelity(case) < held_back + 1


def test_large_columns_do_not_hide_a_ruined_one(tmp_path):
    # The last column depends on the one narrow input alone.
    weights = np.zeros((16, 5), np.float32)
    weights[:15, :4], weights[15, 4] = noise(15, 4), 1
    spreads = np.float32([300] * 15 + [1])
    case = dense_layers(tmp_path, (16, 5), lambda x: x * spreads, w0=weights)
    case.quantize("--activations", "int8", "--min-sqnr", "-20")
    assert case.sqnr() > 35 and column_sqnr(case.exact(), case.rough()) < 5
    case.quantize()
    assert column_sqnr(case.exact(), case.rough()) > 25


def test_loud_samples_do_not_hide_the_ruin_of_quiet_ones(tmp_path):
    def partly_quiet(x):
        return x * np.where(np.arange(len(x)) % 3, 1, 0.004).astype(np.float32).reshape(-1, 1, 1, 1, 1)

    case = Case(tmp_path, [node("Conv", "x w", "y")], {"w": filters(6, 4, 3, 3)}, shape_samples=partly_quiet)
    case.quantize("--activations", "int8", "--min-sqnr", "-20")
    assert case.sqnr() > 35 and sqnr(case.exact()[0], case.rough()[0]) < 5
    case.quantize()
    assert sqnr(case.exact()[0], case.rough()[0]) > 25


def tower(work, faulty, depth=12):
    """Residual blocks. In a faulty one, the inner tensor has a large offset, which its reader takes away again."""
    nodes, constants, x = [], {}, "x"
    for i in range(depth):
        offset, mix = (4000 if i in faulty else 0), filters(8, 8, 1, 1, seed=40 + i) / 2
        constants |= {f"w{i}": filters(8, 8, 3, 3, seed=i), f"b{i}": np.full(8, offset, np.float32)}
        constants |= {f"v{i}": mix, f"c{i}": -offset * mix.sum(axis=(1, 2, 3))}
        nodes.append(node("Conv", f"{x} w{i} b{i}", f"inner{i}", pads=[1] * 4))
        nodes.append(node("Conv", f"inner{i} v{i} c{i}", f"branch{i}"))
        nodes.append(node("Add", f"{x} branch{i}", x := "y" if i == depth - 1 else f"sum{i}"))
    return Case(work, nodes, constants, [1, 8, 10, 10])


@pytest.mark.parametrize("seed", range(6))
def test_the_harmful_tensors_are_found_and_no_others(tmp_path, seed):
    faulty = set(np.random.default_rng(seed).choice(12, 1 + seed % 3, replace=False))
    case = tower(tmp_path, faulty)
    case.quantize()
    assert case.in_integers() == [not (second and i in faulty) for i in range(12) for second in (False, True)]
    assert case.sqnr() > 20


@pytest.mark.parametrize("target", [20, 28, 34, 45])
def test_other_samples_reach_the_target(tmp_path, target):
    case = tower(tmp_path, {2})
    case.quantize("--min-sqnr", target)
    assert reported_fidelity(case) >= target if set(case.widths()) != {"float"} else "as exact as" in case.report
    assert case.sqnr() > target - 0.5


def test_of_two_equal_harms_the_cheaper_is_removed(tmp_path):
    nodes = [node("Conv", "x spread", "a"), node("Conv", "x spread2", "b")]
    nodes += [node("Conv", "a heavy", "p", pads=[3] * 4), node("Conv", "b light", "q"), node("Add", "p q", "y")]
    nodes[0].input.append("offset"), nodes[1].input.append("offset")
    heavy, light = np.zeros((8, 8, 7, 7), np.float32), np.eye(8, dtype=np.float32).reshape(8, 8, 1, 1)
    heavy[..., 3:4, 3:4] = light
    constants = {"spread": light, "spread2": np.roll(light, 1, 0), "heavy": heavy, "light": light}
    case = Case(tmp_path, nodes, constants | {"offset": np.full(8, 100, np.float32)}, [1, 8, 16, 16])
    case.quantize("--activations", "int8")
    case.quantize("--min-sqnr", reported_fidelity(case) + 0.5)
    assert case.in_integers() == [True, True, True, False]


def test_a_float_layer_still_amplifies_its_narrow_channels(tmp_path):
    spread = np.geomspace(1, 0.01, 24, dtype=np.float32)
    means, spreads = np.float32(RAW["weather"])
    first = filters(24, 4).T / spreads[:, None] * spread
    given = {"w0": first, "b0": -means @ first, "w1": filters(2, 24).T / spread[:, None]}
    case = dense_layers(tmp_path, (4, 24, 2), lambda x: x * spreads + means, **given)
    case.quantize("--min-sqnr", "18")
    assert case.in_integers() == [False, True]
    assert column_sqnr(case.exact(), case.rough()) > 18


# ---- Outputs that are choices ----


@pytest.mark.parametrize("name", ["weather", "sound"])
def test_a_class_number_is_judged_by_its_scores(tmp_path, name):
    case = sensors(tmp_path, *RAW.get(name, ([0] * 4, [1] * 4)), sizes=(4, 24, 6))
    proto = onnx.load(case.model)
    proto.graph.node[-1].output[0] = proto.graph.node[-1].name = "scores"
    proto.graph.node.append(node("ArgMax", "scores", "y", axis=1))
    proto.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    onnx.save(proto, case.model)
    case.quantize()
    assert case.in_integers() == [name == "sound", True]
    assert np.mean(case.exact() == case.rough()) >= 0.95


@pytest.mark.parametrize("last", ["ArgMax", "LogSoftmax", "Softmax"])
def test_what_scores_have_in_common_is_no_signal(tmp_path, last):
    weights = noise(8, 5)
    weights[0] = 1
    nodes = [node("MatMul", "x w", "scores"), node(last, "scores", "best", axis=1)]
    nodes.append(node("Cast", "best", "y", to=onnx.TensorProto.FLOAT))
    case = Case(tmp_path, nodes, {"w": weights}, [1, 8], lambda x: x * np.float32([150] + [1] * 7))
    case.quantize()
    np.testing.assert_allclose(case.rough(), case.exact(), atol=0.05)


def test_a_wrong_entry_of_a_table_counts_as_an_error(tmp_path):
    nodes = [node("MatMul", "x w", "a"), node("Cast", "a", "index", to=onnx.TensorProto.INT64)]
    nodes.append(node("Gather", "table index", "y"))
    case = Case(tmp_path, nodes, {"w": 30 * noise(8, 6), "table": noise(1000, 3)}, [1, 8])
    case.quantize()
    assert np.mean(case.rough() == case.exact()) > 0.98


def test_rows_that_only_change_places_are_no_harm(tmp_path):
    nodes = [
        node("MatMul", "x w", "rows"),
        node("ReduceMax", "rows", "best", axes=[1], keepdims=0),
        onnx.helper.make_node("TopK", ["best", "k"], ["kept", "places"]),
        node("Gather", "rows places", "picked"),
        node("MatMul", "picked v", "y"),
    ]
    case = Case(tmp_path, nodes, {"w": noise(8, 6), "k": np.int64([100]), "v": noise(6, 3)}, [300, 8])
    case.quantize()
    assert all(case.in_integers()) and case.sqnr() < 15
    assert sqnr(*(np.median(result, axis=1) for result in (case.exact(), case.rough()))) > 20


# ---- Ports ----


@pytest.mark.parametrize("axis", [1, 2])
def test_an_output_of_unlike_columns_stays_float(tmp_path, axis):
    sizes = np.float32([640, 640, 200, 200, 1, 1]).reshape([6, 1] if axis == 1 else [6])
    nodes = [node("MatMul", "x w", "a"), node("Sigmoid", "a", "s"), node("Mul", "s sizes", "y")]
    case = Case(tmp_path, nodes, {"w": noise(8, 6), "sizes": sizes}, [1, 6, 8])
    assert "output 'y' holds values of unlike ranges" in case.quantize("--output-type", "uint8")
    assert all(case.in_integers()) and column_sqnr(case.exact(), case.rough(), axis + 1) > 25


@pytest.mark.parametrize("bias", [[350000, 0.01, 21], [9000, 9000, 9000]])
def test_an_output_that_varies_little_beside_its_size_stays_float(tmp_path, bias):
    case = dense_layers(tmp_path, (8, 3), b0=np.float32(bias))
    assert "output 'y'" in case.quantize("--output-type", "int8")
    assert column_sqnr(case.exact(), case.rough()) > 25


def test_rare_classes_do_not_keep_probabilities_float(tmp_path):
    nodes = [node("Gemm", "x w prior", "a"), node("Softmax", "a", "y")]
    case = Case(tmp_path, nodes, {"w": noise(6, 9), "prior": -3 * np.arange(9, dtype=np.float32)}, [1, 6])
    assert case.quantize("--io-type", "uint8") == ""
    assert ports(case)["Outputs"][0]["dtype"] == "uint8"


def test_an_input_stays_float_only_if_its_narrow_columns_matter(tmp_path):
    case = sensors(tmp_path, *RAW["weather"])
    assert "input 'x' holds values of unlike ranges" in case.quantize("--input-type", "int8")
    assert column_sqnr(case.exact(), case.rough()) > 25
    case = dense_layers(tmp_path, (4, 2), lambda x: x * np.float32([1, 1, 1, 1e-4]))
    assert case.quantize("--input-type", "int8") == ""
    assert ports(case)["Inputs"][0]["dtype"] == "int8"


@pytest.mark.parametrize(
    ("options", "types"),
    [
        ("--input-type uint8", "uint8 float32"),
        ("--output-type int8", "float32 int8"),
        ("--input-type uint8 --output-type int8", "uint8 int8"),
        ("--output-type uint8 --io-type int8", "int8 uint8"),
        ("--io-type int8 --input-type float32", "float32 int8"),
    ],
)
def test_each_side_has_its_own_type(tmp_path, options, types):
    case = sandwich(tmp_path, *MIDDLES["residual"])
    case.quantize(*options.split())
    (given,), (result,) = ports(case)["Inputs"], ports(case)["Outputs"]
    assert [given["dtype"], result["dtype"]] == types.split()
    exact = case.exact()
    case.samples = to_integers(case.samples, given) if "scale" in given else case.samples
    assert sqnr(exact, (case.rough().astype(float) - result.get("zero_point", 0)) * result.get("scale", 1)) > 28


def test_an_integer_output_does_not_round_what_its_readers_get(tmp_path):
    nodes = [node("Gemm", "x w b", "y"), node("Mul", "y factor", "large"), node("Sin", "large", "z")]
    constants = {"w": np.eye(4, dtype=np.float32), "b": np.full(4, 15, np.float32), "factor": np.float32(2)}
    model = save_model(tmp_path / "two.onnx", nodes, {"x": [1, 4]}, ["y", "z"], constants)
    samples = noise(60, 1, 4)
    results = []
    for options in [], ["--output-type", "int8"]:
        path = tmp_path / "int8.onnx"
        tenon("quantize", model, "-o", path, "--calibration", save_array(tmp_path / "x.npy", samples), *options)
        port = describe(path)["Outputs"][1]
        results.append((run(path, [samples], tmp_path)[1] * 1.0 - port.get("zero_point", 0)) * port.get("scale", 1))
    assert np.abs(results[0] - results[1]).max() < 0.51 * port["scale"]


def test_an_integer_output_has_room_for_larger_values_and_its_rounding_is_reported(tmp_path):
    case = dense_layers(tmp_path, (4, 1))
    save_array(case.calibration, np.load(case.calibration)[:20])
    case.samples = noise(500, 1, 4, seed=2)
    case.quantize("--output-type", "uint8")
    (port,) = ports(case)["Outputs"]
    assert column_sqnr(case.exact(), (case.rough() * 1.0 - port["zero_point"]) * port["scale"]) > 28
    rounding = 10 * np.log10(case.exact().var() * 12 / port["scale"] ** 2)
    assert float(re.search(r"Ports: .* (\S+) dB", case.report)[1]) == pytest.approx(rounding, abs=4)


def test_an_output_may_join_a_constant(tmp_path):
    nodes = [node("MatMul", "x w", "a"), node("Concat", "one a", "y", axis=1)]
    case = Case(tmp_path, nodes, {"w": noise(4, 2), "one": np.ones((1, 1), np.float32)}, [1, 4])
    case.quantize("--output-type", "int8", "--ranges-out", tmp_path / "ranges.json")
    (result,) = ports(case)["Outputs"]
    assert sqnr(case.exact(), (case.rough().astype(float) - result["zero_point"]) * result["scale"]) > 30


# ---- Range files ----


def test_a_range_file_records_what_stayed_in_float(tmp_path):
    case, path = sensors(tmp_path, *RAW["weather"]), tmp_path / "ranges.json"
    case.quantize("--ranges-out", path, "--input-type", "uint8")
    ranges = json.loads(path.read_text())
    assert ranges["tenon_ranges_version"] == 2 and ranges["x"]["keep_float"] and ranges["x"]["float_port"]
    done = call("quantize", case.model, "-o", case.quantized, "--ranges-in", path, "--input-type", "uint8")
    assert "was not checked" in done.stderr and "1 of the 3" in done.stderr
    assert column_sqnr(case.exact(), case.rough()) > 25


def test_a_file_that_keeps_nothing_in_float_is_checked_if_there_are_samples(tmp_path):
    case, path = sensors(tmp_path, *RAW["weather"]), tmp_path / "ranges.json"
    case.quantize("--ranges-out", path, "--activations", "int8", "--min-sqnr", "-20")
    assert json.loads(path.read_text())["tenon_ranges_version"] == 1
    case.quantize("--ranges-in", path)
    assert case.in_integers() == [False, True, True]


def test_without_samples_a_join_of_unlike_parts_is_not_rounded(tmp_path):
    middle = [node("Conv", "a large", "c"), node("Concat", "c a", "b", axis=1)]
    last = filters(6, 16, 1, 1) * np.repeat(np.float32([1 / 600, 1]), 8).reshape(16, 1, 1)
    case = sandwich(tmp_path, middle, {"large": 600 * filters(8, 8, 1, 1), "last": last})
    case.quantize("--ranges-out", tmp_path / "ranges.json", "--activations", "int8", "--min-sqnr", "-20")
    assert case.sqnr() < 10
    tenon("quantize", case.model, "-o", case.quantized, "--ranges-in", tmp_path / "ranges.json")
    assert case.sqnr() > 28


# ---- What is said ----


@pytest.mark.parametrize(("command", "result"), [("quantize", "q.onnx"), ("compile", "q.tenon"), ("emit-c", "c")])
def test_every_command_reports_the_outcome(tmp_path, command, result):
    case = sandwich(tmp_path, *MIDDLES["relu"])
    done = call(command, case.model, "-o", tmp_path / result, "--calibration", case.calibration, "--target", "portable")
    title, samples, fidelity, widths = done.stderr.splitlines()
    assert str(case.model) in title and "60 used, 15 of them held back" in samples and "0 of the 2" in widths
    case.quantize("--target", "portable")
    assert f"{reported_fidelity(case)} dB" in fidelity
    assert reported_fidelity(case) == pytest.approx(column_sqnr(case.exact(), case.rough(), 2), abs=2)


def test_several_models_are_reported_in_order(tmp_path):
    paths = [tmp_path / f"{name}.onnx" for name in "ab"]
    for path in paths:
        save_model(path, [node("MatMul", "x w", "y")], {"x": [1, 4]}, ["y"], {"w": noise(4, 3)})
    samples = save_array(tmp_path / "samples.npy", noise(20, 4))
    done = call("compile", *paths, "-o", tmp_path / "both.tenon", "--calibration", samples)
    assert re.findall("Quantised (.*)", done.stderr) == list(map(str, paths))


def test_few_narrow_and_skipped_samples_are_mentioned(tmp_path):
    case = Case(tmp_path, [node("Conv", "x w", "y")], {"w": filters(4, 3, 1, 1)}, [1, 3, 8, 8])
    case.calibration = tmp_path / "photos"
    for index in range(4):
        (case.calibration / f"class{index % 2}").mkdir(parents=True, exist_ok=True)
        dark = np.uint8(20 + 3 * noise(8, 8, 3, seed=index))
        Image.fromarray(dark).save(case.calibration / f"class{index % 2}" / f"{index}.png")
    (case.calibration / "notes.txt").write_text("Taken at night")
    warnings = case.quantize("--preprocess", "yolo")
    assert "4 calibration samples are too few" in warnings and "of the 0 to 1 that images give" in warnings
    assert "4 used" in case.report and "1 other file skipped" in case.report


def test_copies_of_one_sample_get_a_warning(tmp_path):
    case = dense_layers(tmp_path, (8, 2))
    save_array(case.calibration, noise(1, 1, 8).repeat(50, axis=0))
    assert "every calibration sample for input 'x'" in case.quantize()


# ---- The same bits ----


@pytest.mark.parametrize("width", [1, 12])
@pytest.mark.parametrize("options", [[], ["--keep-float", "a_layer"]])
def test_compile_gives_the_bits_of_the_file(tmp_path, width, options):
    nodes = [node("MatMul", "x w", "a"), node("Add", "a bias", "b"), node("Tanh", "b", "c"), node("MatMul", "c v", "y")]
    case = Case(tmp_path, nodes, {"w": noise(5, width), "bias": noise(width), "v": noise(width, 7)}, [1, 6, 5])
    case.quantize(*options)
    tenon("compile", case.model, "-o", tmp_path / "int8.tenon", "--calibration", case.calibration, *options)
    np.testing.assert_array_equal(run(tmp_path / "int8.tenon", [case.samples], tmp_path)[0], case.rough())
    assert describe(tmp_path / "int8.tenon")["steps"] == describe(case.quantized)["steps"]
