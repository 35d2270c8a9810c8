"""The quantiser's options and calibration samples, and what it refuses."""

import os

import numpy as np
import onnx
import pytest
from cli_models import node, noise, save_array, save_model
from command import peak_bytes, refusal, run, sqnr, tenon
from PIL import Image
from quantize_cases import IMAGE, MIDDLES, Case, filters, ports, reference, sandwich, to_integers


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_integer_ports(tmp_path, dtype):
    case = sandwich(tmp_path, *MIDDLES["residual"])
    case.quantize("--io-type", dtype)
    (given,), (result,) = ports(case)["Inputs"], ports(case)["Outputs"]
    assert given["dtype"] == result["dtype"] == dtype
    exact, case.samples = case.exact(), to_integers(case.samples, given)
    assert sqnr(exact, (case.rough().astype(float) - result["zero_point"]) * result["scale"]) > 28


def test_token_numbers_stay_float32_despite_the_port_type(tmp_path):
    nodes = [
        node("Reshape", "x flat", "row"),
        node("Cast", "row", "tokens", to=onnx.TensorProto.INT64),
        node("Gather", "table tokens", "vectors"),
        node("MatMul", "vectors w", "y"),
    ]
    constants = {"flat": np.int64([6]), "table": noise(1000, 8), "w": noise(8, 5, seed=1)}
    case = Case(tmp_path, nodes, constants, [1, 6], lambda x: np.floor(np.abs(x) * 1000) % 1000)
    assert "input 'x' holds whole numbers" in case.quantize("--io-type", "uint8")
    (result,) = ports(case)["Outputs"]
    assert sqnr(case.exact(), (case.rough().astype(float) - result["zero_point"]) * result["scale"]) > 30


def test_class_numbers_stay_float32_despite_the_port_type(tmp_path):
    nodes = [
        node("MatMul", "x w", "scores"),
        node("ArgMax", "scores", "best", axis=1),
        node("Cast", "best", "y", to=onnx.TensorProto.FLOAT),
    ]
    case = Case(tmp_path, nodes, {"w": noise(6, 700)}, [1, 6])
    assert "output 'y' holds whole numbers" in case.quantize("--io-type", "int8")
    assert ports(case)["Outputs"][0]["dtype"] == "float32"


def test_an_int8_output_after_softmax_is_rounded_in_one_step(tmp_path):
    case = Case(tmp_path, [node("MatMul", "x w", "a"), node("Softmax", "a", "y")], {"w": noise(6, 9)}, [1, 6])
    case.quantize("--io-type", "int8")
    program = tenon("inspect", case.quantized, "--dump", "program")
    assert program[program.index(": softmax") :].count("byte_map") == 1
    case.samples = to_integers(case.samples, ports(case)["Inputs"][0])
    assert np.abs(case.rough().astype(int) - reference(case.quantized, case.samples)).max() <= 1


def test_range_methods(tmp_path):
    case = Case(tmp_path, [node("Conv", "x w", "y")], {"w": filters(4, 4, 1, 1)})
    samples = np.load(case.calibration)

    def width(*options):
        case.quantize("--activations", "int8", *options)
        return 255 * case.stored(case.products()[0].input[0])[1]

    assert width("--ranges", "min-max") == pytest.approx(np.ptp(samples), rel=1e-5)
    assert width("--percentile", "100") == pytest.approx(np.ptp(samples), rel=1e-5)
    assert width("--percentile", "90") == pytest.approx(2 * np.percentile(np.abs(samples), 90), rel=0.02)
    assert width("--percentile", "99.9") < width() <= width("--ranges", "min-max")


def test_keep_float(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["depthwise"])
    case.quantize("--keep-float", "b_layer")
    assert case.in_integers() == [True, False, True]
    assert "--keep-float 'other': the model has no such layer" in refusal(*case.command("--keep-float", "other"))


def test_min_sqnr_keeps_only_the_sensitive_layer(tmp_path):
    # The middle layer takes the difference of nearly equal channels, which 8 bits cannot tell apart.
    common = filters(1, 4, 3, 3)
    weights = {"first": common * (1 + noise(8, 1, 1, 1) / 200), "bias": np.zeros(8, np.float32)}
    difference = (np.eye(8) - np.roll(np.eye(8), 1, axis=1)).astype(np.float32).reshape(8, 8, 1, 1)
    nodes = [node("Conv", "a difference", "d"), node("Relu", "d", "b")]
    case = sandwich(tmp_path, nodes, weights | {"difference": difference})
    case.quantize("--min-sqnr", "-10")
    assert case.in_integers() == [True] * 3 and case.sqnr() < 10
    case.quantize("--min-sqnr", "12")
    assert "1 of the 3 convolutions and dense layers ('d_layer')" in case.report
    assert case.in_integers() == [True, False, True]
    assert case.sqnr() > 12
    case.quantize("--min-sqnr", "90")
    assert case.in_integers() == [False] * 3


def test_compile_quantises_the_same_way_every_time(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["residual"])
    case.quantize()
    first = case.quantized.read_bytes()
    case.quantize()
    assert case.quantized.read_bytes() == first
    tenon("compile", case.model, "-o", tmp_path / "int8.tenon", "--calibration", case.calibration)
    np.testing.assert_array_equal(run(tmp_path / "int8.tenon", [case.samples], tmp_path)[0], case.rough())


def test_a_single_blank_sample_gives_a_valid_model(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["relu"])
    case.samples = np.zeros([1, *IMAGE], np.float32)
    save_array(case.calibration, case.samples)
    assert "input 'x' is blank or constant" in case.quantize()
    assert case.sqnr() > 30


def test_an_open_batch_gives_no_warning(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["relu"])
    model = onnx.load(case.model)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    onnx.save(model, case.model)
    assert case.quantize() == ""


def test_several_inputs(tmp_path):
    nodes = [node("MatMul", "a w", "p"), node("MatMul", "b w", "q"), node("Sub", "p q", "y")]
    weights = noise(6, 3)
    model = save_model(tmp_path / "two.onnx", nodes, {"a": [1, 6], "b": [1, 6]}, ["y"], {"w": weights})
    a, b = noise(50, 1, 6), 100 * noise(50, 1, 6, seed=1)
    first, second = save_array(tmp_path / "a.npy", a), save_array(tmp_path / "b=1.npy", b)
    command = ["quantize", model, "-o", tmp_path / "int8.onnx", "--calibration", f"b={second}"]
    assert "input 'a' has no calibration data" in refusal(*command)
    assert "names no input" in refusal(*command, "--calibration", f"c={first}")
    assert "takes 'a' float32[1,6], 'b'" in refusal(*command, "--calibration", first, "--calibration", first)
    assert "twice" in refusal(*command, "--calibration", f"b={first}")
    assert "needs as many" in refusal(*command, "--calibration", save_array(tmp_path / "few.npy", a[:5]))
    tenon(*command, "--calibration", f"a:0={first}")
    tenon(*command, "--calibration", first)
    assert sqnr((a - b) @ weights, run(tmp_path / "int8.onnx", [a, b], tmp_path)[0]) > 35


def test_bad_calibration_is_refused(tmp_path):
    case = sandwich(tmp_path, [node("Log", "a", "b")])
    assert "Log 'b_layer': its result holds NaN" in refusal(*case.command())
    case = sandwich(tmp_path, *MIDDLES["relu"])
    for bad in (np.nan, np.inf):
        samples = noise(5, *IMAGE)
        samples[3, 0, 1, 2, 3] = bad
        save_array(case.calibration, samples)
        assert "calibration.npy[3]: this calibration sample for input 'x' holds NaN" in refusal(*case.command())
    save_array(case.calibration, noise(5, 1, 3, 10, 10))
    assert "input 'x' takes (1, 4, 10, 10)" in refusal(*case.command())
    case.calibration = tmp_path / "empty"
    case.calibration.mkdir()
    assert str(case.calibration) in refusal(*case.command())
    assert "add --calibration" in refusal("quantize", case.model, "-o", case.quantized)
    assert "add --calibration" in refusal("compile", case.model, "-o", tmp_path / "int8.tenon", "--io-type", "int8")
    assert not case.quantized.exists()


def test_a_quantised_model_is_refused(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["relu"])
    case.quantize()
    case.model, case.quantized = case.quantized, tmp_path / "again.onnx"
    assert "already quantised" in refusal(*case.command())


@pytest.mark.parametrize("option", ["--ranges=best", "--percentile=0.999", "--min-sqnr=nan", "--io-type=int4"])
def test_bad_settings_are_refused(tmp_path, option):
    assert "expected" in refusal("quantize", "model.onnx", "-o", tmp_path / "int8.onnx", option)


def test_memory_does_not_grow_with_the_number_of_images(tmp_path):
    nodes = [node("Conv", "x w", "y", strides=[8, 8])]
    model = save_model(tmp_path / "float.onnx", nodes, {"x": [1, 3, 128, 128]}, ["y"], {"w": filters(4, 3, 1, 1)})
    Image.fromarray(np.uint8(128 + 30 * noise(8, 8, 3))).save(tmp_path / "image.bmp")

    def peak_memory(count):
        folder = tmp_path / str(count)
        folder.mkdir()
        for index in range(count):
            os.link(tmp_path / "image.bmp", folder / f"{index}.bmp")
        return peak_bytes("quantize", model, "-o", tmp_path / "int8.onnx", "--preprocess=yolo", "--calibration", folder)

    assert peak_memory(1000) < 1.2 * peak_memory(100)
