"""Quantising and simulating models whose sizes each run chooses, on samples of mixed sizes."""

import json

import numpy as np
import onnx
import onnx_models
import pytest
from cli_models import node, noise, save_model
from command import call, describe, peak_bytes, refusal, run, sqnr, tenon
from onnx_models import literal_session
from PIL import Image
from quantize_cases import MIDDLES, Case, filters, sandwich

MAPS = ["batch", 4, "height", "width"]
RANGES = ["--size", "batch=1..3", "--size", "height=6..24", "--size", "width=6..40"]
SHAPES = [(1 + i % 2, 4, 8 + i % 5, 20 - i) for i in range(12)]
UNSEEN = [(1, 4, 6, 6), (2, 4, 13, 7), (3, 4, 24, 40)]


def save_folder(folder, arrays):
    folder.mkdir()
    for index, array in enumerate(arrays):
        np.save(folder / f"{index:02}.npy", array)
    return folder


def mixed(shapes, seed=1):
    return [noise(*shape, seed=100 * seed + index) for index, shape in enumerate(shapes)]


def opened(case, dims=MAPS, samples=None):
    """Names the open sizes of the case's input, and gives it a folder of samples."""
    proto = onnx.load(case.model)
    for dim, name in zip(proto.graph.input[0].type.tensor_type.shape.dim, dims, strict=True):
        if isinstance(name, str):
            dim.dim_param = name
    onnx.save(proto, case.model)
    case.calibration = save_folder(case.work / "samples", mixed(SHAPES) if samples is None else samples)
    return case


def answer(model, x):
    return literal_session(model).run(None, {"x": x})[0]


def fixed_at(x):
    return ["--input-shape", "x=" + ",".join(map(str, x.shape))]


def check_sizes(case, samples, least_db=28):
    """One bundle is close to float, agrees with ONNX Runtime, and equals the compile for each size."""
    bundle = case.work / "int8.tenon"
    tenon("compile", case.quantized, "-o", bundle)
    for x in samples:
        y = run(bundle, [x], case.work)[0]
        assert sqnr(answer(case.model, x), y) > least_db
        np.testing.assert_allclose(y, answer(case.quantized, x), atol=0.02 * np.abs(y).max())
        np.testing.assert_array_equal(y, run(case.quantized, [x], case.work, *fixed_at(x))[0], strict=True)


def simulate(*args):
    return json.loads(tenon("simulate", *args, "--json"))


# ---- quantize ----


@pytest.mark.parametrize("name", [name for name in MIDDLES if name != "channels become rows"])
def test_layers_run_in_integers_at_sizes_that_no_sample_had(tmp_path, name):
    case = opened(sandwich(tmp_path, *MIDDLES[name]))
    assert case.quantize(*RANGES) == ""
    assert all(case.in_integers())
    check_sizes(case, mixed(UNSEEN, seed=2), least_db=24)
    findings = simulate(case.model, case.quantized, case.calibration)
    assert findings["bit_exact"] is True and findings["checked_operators"] >= len(case.products())
    assert findings["unmatched_layers"] == []


@pytest.fixture(scope="module")
def residual(tmp_path_factory):
    case = opened(sandwich(tmp_path_factory.mktemp("residual"), *MIDDLES["residual"]))
    case.quantize(*RANGES)
    case.bundle = case.work / "direct.tenon"
    tenon("compile", case.model, "-o", case.bundle, "--calibration", case.calibration, *RANGES)
    return case


def test_the_file_and_the_bundle_keep_the_ranges_and_agree(residual):
    tenon("compile", residual.quantized, "-o", residual.work / "saved.tenon")
    for bundle in (residual.bundle, residual.work / "saved.tenon"):
        sizes = describe(bundle)["Inputs"][0]["sizes"]
        assert [(size["least"], size["most"]) for size in sizes] == [(1, 3), (6, 24), (6, 40)]
    for x in mixed(UNSEEN):
        np.testing.assert_array_equal(*(run(m, [x], residual.work)[0] for m in (residual.bundle, residual.quantized)))


def test_samples_of_one_size_give_the_fixed_models_numbers(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["gate"])
    case.quantize()
    want = case.constants
    opened(case, samples=np.load(case.calibration)).quantize(*RANGES)
    for name, value in want.items():
        np.testing.assert_allclose(case.constants[name], value, rtol=1e-5, err_msg=name)


def test_ranges_cover_all_of_every_sample_and_nothing_else(tmp_path):
    samples = [np.abs(x) for x in mixed(SHAPES)]
    samples[3][-1, -1, -1, -1] = 12.75
    case = opened(sandwich(tmp_path, *MIDDLES["relu"]), samples=samples)
    case.quantize(*RANGES, "--ranges", "min-max")
    _, scale, zero_point = case.stored(case.products()[0].input[0])
    assert (scale, zero_point) == (pytest.approx(0.05), 0)


def test_weights_are_fitted_on_rows_of_mixed_lengths(tmp_path):
    def correlated(x):
        return np.clip(np.round(40 * x[..., :4].repeat(50, axis=-1)), -127, 127)

    weights = noise(200, 16)
    case = Case(tmp_path, [node("MatMul", "x w", "y")], {"w": weights}, [1, 4, 200])
    opened(case, [1, "rows", 200], map(correlated, mixed([(1, 10 + 7 * i, 200) for i in range(12)])))
    case.quantize("--size", "rows=1..100", "--ranges", "min-max")
    integers, scales = case.stored(case.products()[0].input[1])[:2]
    nearest, ours = np.round(weights / scales) * scales, integers.reshape(weights.shape) * scales
    x = correlated(noise(100, 200))
    assert sqnr(x @ weights, x @ ours) > sqnr(x @ weights, x @ nearest) + 6


def test_harmful_tensors_are_found_at_mixed_sizes(tmp_path):
    case = opened(sandwich(tmp_path, *MIDDLES["residual"]))
    case.quantize(*RANGES, "--min-sqnr", 42)
    assert not all(case.in_integers())
    x = noise(*SHAPES[0], seed=9).clip(-2, 2)
    assert sqnr(answer(case.model, x), run(case.quantized, [x], tmp_path)[0]) > 41


def test_integer_ports_and_range_files(tmp_path):
    case = opened(sandwich(tmp_path, *MIDDLES["relu"]))
    case.quantize(*RANGES, "--io-type", "int8", "--ranges-out", tmp_path / "ranges.json")
    assert [describe(case.quantized)[side][0]["dtype"] for side in ("Inputs", "Outputs")] == ["int8", "int8"]
    assert simulate(case.model, case.quantized, case.calibration)["outputs"][0]["sqnr_db"] > 28
    tenon("quantize", case.model, "-o", case.quantized, "--ranges-in", tmp_path / "ranges.json", *RANGES)
    check_sizes(case, mixed(UNSEEN[1:]), least_db=24)


def test_an_output_whose_size_the_data_decide_stays_float(tmp_path):
    nodes = [node("MatMul", "x w", "a"), node("Compress", "a keep", "y", axis=0)]
    proto = onnx_models.model(nodes, {"x": noise(6, 8), "keep": np.ones(6, bool)}, weights={"w": filters(8, 8)})
    samples = {"x": noise(20, 6, 8), "keep": noise(20, 6) > 0}
    for name, stack in samples.items():
        np.save(tmp_path / name, stack)
    options = [f"--calibration={name}={tmp_path / name}.npy" for name in samples]
    tenon("compile", onnx_models.save(proto, tmp_path), *options, "--io-type", "int8", "-o", tmp_path / "m.tenon")
    ports = describe(tmp_path / "m.tenon")
    assert (ports["Inputs"][0]["dtype"], ports["Outputs"][0]["dtype"]) == ("int8", "float32")


def test_positions_are_not_clipped_beyond_the_longest_sample(tmp_path):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "rows"),
        node("Range", "zero rows one", "steps"),
        node("Cast", "steps", "real", to=onnx.TensorProto.FLOAT),
        node("Unsqueeze", "real last", "column"),
        node("MatMul", "column spread", "positions"),
        node("MatMul", "x w", "a"),
        node("Add", "a positions", "y"),
    ]
    constants = {"zero": 0, "one": 1, "last": [1], "spread": noise(1, 8), "w": filters(8, 8)}
    case = opened(Case(tmp_path, nodes, constants, [1, 4, 8]), [1, "rows", 8], mixed([(1, 5, 8), (1, 9, 8)] * 6))
    case.quantize("--size", "rows=1..200")
    x = noise(1, 200, 8)
    assert sqnr(answer(case.model, x), run(case.quantized, [x], tmp_path)[0]) > 50


def picked_rows(work, samples):
    """A dense layer reads only the rows whose first value is over 1."""
    nodes = [
        node("Gather", "x zero", "scores", axis=1),
        node("Greater", "scores one", "mask"),
        node("Compress", "x mask", "rows", axis=0),
        node("MatMul", "rows w", "y"),
    ]
    case = Case(work, nodes, {"zero": 0, "one": np.float32(1), "w": filters(8, 8)}, [4, 8])
    return opened(case, ["rows", 8], samples)


def test_a_layer_after_a_size_that_the_data_decide(tmp_path):
    case = picked_rows(tmp_path, [np.zeros((3, 8), np.float32), *mixed([(30 + 5 * i, 8) for i in range(11)])])
    case.quantize("--size", "rows=1..100")
    assert case.in_integers() == [True]
    check_sizes(case, mixed([(100, 8), (41, 8)], seed=2), least_db=24)
    for quantized in (case.quantized, tmp_path / "int8.tenon"):
        findings = simulate(case.model, quantized, case.calibration)
        (y,) = findings["outputs"]
        assert findings["bit_exact"] is not False and y["sqnr_db"] > 30


def test_a_layer_that_no_sample_reaches_stays_in_float(tmp_path):
    case = picked_rows(tmp_path, [-np.abs(x) for x in mixed([(5 + i, 8) for i in range(12)])])
    assert "is empty, or is never computed, on every calibration sample" in case.quantize("--size", "rows=1..100")
    assert case.in_integers() == [False]


def test_memory_follows_the_samples_and_not_the_bounds(tmp_path):
    case = opened(sandwich(tmp_path, *MIDDLES["residual"]))
    wide = ["--size", "height=6..1500", "--size", "width=6..1500", "--size", "batch=1..2"]
    one_map = 2 * 8 * 1500 * 1500 * 4
    assert peak_bytes(*case.command(*wide)) < peak_bytes(*case.command(*RANGES)) + one_map


def test_images_keep_their_own_sizes(tmp_path):
    nodes = [node("Conv", "x first", "a"), node("Relu", "a", "b"), node("Conv", "b last", "y")]
    constants = {"first": filters(8, 3, 3, 3), "last": filters(4, 8, 1, 1)}
    model = save_model(tmp_path / "float.onnx", nodes, {"x": ["batch", 3, "height", "width"]}, ["y"], constants)
    photos, quantized = tmp_path / "photos", tmp_path / "int8.onnx"
    photos.mkdir()
    pixels = [np.random.default_rng(i).integers(0, 256, (9 + i, 30 - 2 * i, 3), np.uint8) for i in range(10)]
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(photos / f"{index}.png")
    tenon("quantize", model, "-o", quantized, "--calibration", photos, "--preprocess", "yolo", *RANGES)
    arrays = [image.transpose(2, 0, 1)[None] / np.float32(255) for image in pixels]
    assert sqnr(answer(model, arrays[7]), run(quantized, [photos / "7.png"], tmp_path)[0]) > 30
    from_arrays = simulate(model, quantized, save_folder(tmp_path / "arrays", arrays))["outputs"][0]["sqnr_db"]
    assert simulate(model, quantized, photos)["outputs"][0]["sqnr_db"] == pytest.approx(from_arrays, abs=0.01)


# ---- simulate ----


@pytest.mark.parametrize("form", ["quantized", "bundle"])
def test_simulate_measures_every_value_once(residual, tmp_path, form):
    samples = mixed([*UNSEEN, (1, 4, 9, 9)], seed=3)
    findings = simulate(residual.model, getattr(residual, form), save_folder(tmp_path / "test", samples))
    exact = np.concatenate([answer(residual.model, x).ravel() for x in samples])
    rough = np.concatenate([run(residual.bundle, [x], tmp_path)[0].ravel() for x in samples])
    assert findings["samples"] == 4
    assert findings["outputs"][0]["sqnr_db"] == pytest.approx(sqnr(exact, rough), abs=0.01)
    assert findings["outputs"][0]["max_error"] == pytest.approx(np.abs(exact - rough).max(), rel=1e-3)
    if form == "quantized":
        assert findings["layers"][-1]["sqnr_db"] == pytest.approx(sqnr(exact, rough), abs=0.01)


def test_an_output_that_is_shorter_in_one_model_is_filled_up_with_zeros(tmp_path):
    case = picked_rows(tmp_path, mixed([(30, 8)] * 12))
    case.quantize("--size", "rows=1..100")
    proto = onnx.load(case.model)
    threshold = next(tensor for tensor in proto.graph.initializer if tensor.name == "one")
    threshold.raw_data = np.float32(0.5).tobytes()
    onnx.save(proto, case.model)
    x = noise(60, 8)
    exact, rough = answer(case.model, x), run(case.quantized, [x], tmp_path)[0]
    assert len(rough) < len(exact)
    want = sqnr(exact, np.pad(rough, [(0, len(exact) - len(rough)), (0, 0)]))
    findings = simulate(case.model, case.quantized, save_folder(tmp_path / "test", [x]))
    assert findings["outputs"][0]["sqnr_db"] == pytest.approx(want, abs=0.01)


def test_the_report_times_a_sample(residual, tmp_path):
    findings = simulate(residual.model, residual.quantized, residual.calibration, "--report", tmp_path / "report.html")
    assert findings["quantized"]["median_ms"] > 0


def test_a_classifier_of_any_size_is_scored(tmp_path):
    nodes = [node("Conv", "x w", "a"), node("ReduceMax", "a", "y", axes=[2, 3], keepdims=0)]
    samples = mixed([(1, *shape[1:]) for shape in SHAPES])
    case = opened(Case(tmp_path, nodes, {"w": filters(5, 4, 3, 3)}), samples=samples)
    case.quantize(*RANGES)
    rows = [f"{i:02}.npy,{(answer(case.model, x).argmax() + (i < 3)) % 5}\n" for i, x in enumerate(samples)]
    (tmp_path / "labels.csv").write_text("".join(rows))
    words = [case.model, case.quantized, case.calibration, "--labels-csv", tmp_path / "labels.csv"]
    assert simulate(*words)["float"]["top1"] == 0.75
    np.save(case.calibration / "05.npy", noise(2, 4, 8, 8))
    assert "its batch must be 1" in refusal("simulate", *words)


# ---- Bad input ----


def test_a_sample_out_of_range_is_named(residual, tmp_path):
    folder = save_folder(tmp_path / "bad", mixed([(1, 4, 8, 8), (1, 4, 8, 41)]))
    for words in (
        ["quantize", residual.model, "-o", tmp_path / "int8.onnx", "--calibration", folder, *RANGES],
        ["compile", residual.model, "-o", tmp_path / "int8.tenon", "--calibration", folder, *RANGES],
        ["simulate", residual.model, residual.quantized, folder],
        ["simulate", residual.model, residual.bundle, folder],
    ):
        message = refusal(*words)
        assert "01.npy" in message and "its size 'width', along axis 3, is 41, but must be from 6 to 40" in message


def test_samples_whose_sizes_disagree_are_named(tmp_path):
    nodes = [node("Add", "a b", "s"), node("MatMul", "s w", "y")]
    shapes = {"a": [1, "rows", 8], "b": [1, "rows", 8]}
    model = save_model(tmp_path / "float.onnx", nodes, shapes, ["y"], {"w": filters(8, 8)})
    a = save_folder(tmp_path / "a", mixed([(1, 3, 8), (1, 5, 8)]))
    b = save_folder(tmp_path / "b", mixed([(1, 3, 8), (1, 6, 8)]))
    words = ["quantize", model, "-o", tmp_path / "int8.onnx", "--size", "rows=1..9", "--calibration", a]
    message = refusal(*words, "--calibration", b)
    assert "01.npy" in message and "'b', rows, is 6" in message and "make it 5" in message
    assert call(*words, "--calibration", a).returncode == 0
    message = refusal("simulate", model, tmp_path / "int8.onnx", a, b)
    assert "01.npy" in message and "rows" in message


@pytest.mark.parametrize("widths", [[9], [8, 9, 10]])
def test_a_sample_that_a_layer_cannot_take_is_named(tmp_path, widths):
    middle = [
        node("MaxPool", "a", "half", kernel_shape=[1, 2], strides=[1, 2]),
        node("Concat", "half half", "whole", axis=3),
        node("Add", "a whole", "b"),
    ]
    case = opened(sandwich(tmp_path, middle), samples=mixed([(1, 4, 8, width) for width in widths]))
    message = refusal(*case.command(*RANGES))
    assert f"0{widths.index(9)}.npy: Add 'b_layer': sizes disagree" in message
    assert message.endswith("; input 'x' is [1,4,8,9]\n")


def test_a_growing_state_is_refused_with_advice_that_works(tmp_path):
    nodes = [node("MatMul", "x w", "k"), node("Concat", "past k", "present", axis=0), node("MatMul", "present w", "y")]
    shapes = {"x": ["new", 8], "past": ["old", 8]}
    model = save_model(tmp_path / "float.onnx", nodes, shapes, ["y", "present"], {"w": filters(8, 8)})
    x = save_folder(tmp_path / "x", mixed([(1 + i % 3, 8) for i in range(20)]))
    past = save_folder(tmp_path / "past", mixed([(i % 7, 8) for i in range(20)], seed=2))
    quantized, feed = tmp_path / "int8.onnx", ["--feed", "present=past"]
    words = ["quantize", model, "-o", quantized, "--size", "new=1..3", "--size", "old=0..60", "--calibration", x]
    assert "without --feed" in refusal(*words, *feed)
    tenon(*words, "--calibration", past)
    findings = simulate(model, quantized, x, "--size", "new=1..3", "--size", "old=0..60", *feed)
    assert findings["bit_exact"] is True and findings["outputs"][0]["sqnr_db"] > 30
