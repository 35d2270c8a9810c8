"""The quantiser, on small models. ONNX Runtime gives the float answers, and runs the quantised files too."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from cli_models import node, noise, save_array, save_model
from command import TENON, call, describe, refusal, run, sqnr, tenon
from onnx import numpy_helper
from onnx_models import literal_session
from PIL import Image

IMAGE = [1, 4, 10, 10]


def reference(model, samples):
    session = literal_session(model)
    return np.stack([session.run(None, {"x": sample})[0] for sample in samples])


class Case:
    """A float model from x to y, with calibration samples and other samples to test on."""

    def __init__(self, work, nodes, constants, shape=IMAGE, shape_samples=lambda x: x):
        self.work, self.quantized = work, work / "int8.onnx"
        constants = {name: np.asarray(value) for name, value in constants.items()}
        self.model = save_model(work / "float.onnx", nodes, {"x": shape}, ["y"], constants)
        self.calibration = save_array(work / "calibration.npy", shape_samples(noise(60, *shape, seed=1)))
        self.samples = shape_samples(noise(20, *shape, seed=2))

    def command(self, *options):
        return ["quantize", self.model, "-o", self.quantized, "--calibration", self.calibration, *options]

    def quantize(self, *options):
        """Returns the warnings."""
        done = call(*self.command(*options))
        assert done.returncode == 0, done.stderr
        onnx.checker.check_model(self.quantized, full_check=True)
        self.graph = onnx.load(self.quantized).graph
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        self.producers = {step.output[0]: step for step in self.graph.node}
        return done.stderr

    def exact(self):
        return reference(self.model, self.samples)

    def rough(self):
        return run(self.quantized, [self.samples], self.work)[0]

    def sqnr(self):
        return sqnr(self.exact(), self.rough())

    def kinds(self):
        return [step.op_type for step in self.graph.node]

    def products(self):
        return [step for step in self.graph.node if step.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")]

    def stored(self, name):
        """The integers, scale and zero point behind a dequantised value; None for each that is not a constant."""
        step = self.producers.get(name)
        dequantized = step is not None and step.op_type == "DequantizeLinear"
        return [self.constants.get(part) for part in step.input] if dequantized else [None] * 3

    def in_integers(self):
        return [self.stored(step.input[1])[0] is not None for step in self.products()]


def filters(*shape, seed=3):
    return noise(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))


def sandwich(work, middle, constants=None, channels=8, **options):
    """A convolution gives `a`, the middle nodes turn that into `b`, and a convolution of `b` gives the output."""
    nodes = [node("Conv", "x first bias", "a", pads=[1] * 4), *middle, node("Conv", "b last", "y")]
    weights = {"first": filters(8, 4, 3, 3), "bias": noise(8) / 2, "last": filters(6, channels, 1, 1, seed=4)}
    return Case(work, nodes, weights | (constants or {}), **options)


SIX = {"zero": np.float32(0), "six": np.float32(6)}
MIDDLES = {
    "relu": ([node("Relu", "a", "b")], {}),
    "relu6": ([node("Clip", "a zero six", "b")], SIX),
    "leaky relu": ([node("LeakyRelu", "a", "b", alpha=0.1)], {}),
    "hard swish": ([node("HardSwish", "a", "b")], {}),
    "silu": ([node("Sigmoid", "a", "s"), node("Mul", "a s", "b")], {}),
    "max pool": ([node("Relu", "a", "r"), node("MaxPool", "r", "b", kernel_shape=[2, 2], strides=[2, 2])], {}),
    "average pool": ([node("AveragePool", "a", "b", kernel_shape=[3, 3], pads=[1] * 4)], {}),
    "depthwise": ([node("Conv", "a w", "b", group=8, strides=[2, 2], pads=[1] * 4)], {"w": filters(8, 1, 3, 3)}),
    "grouped": ([node("Conv", "a w", "b", group=2, dilations=[2, 2])], {"w": filters(8, 4, 3, 3)}),
    "transposed": ([node("ConvTranspose", "a w", "b", strides=[2, 2], pads=[1] * 4)], {"w": filters(8, 8, 3, 3)}),
    "residual": (
        [node("Conv", "a w", "c"), node("Add", "a c", "s"), node("Relu", "s", "b")],
        {"w": filters(8, 8, 1, 1)},
    ),
    "gate": (
        [
            node("GlobalAveragePool", "a", "m"),
            node("Conv", "m w", "c"),
            node("Sigmoid", "c", "s"),
            node("Mul", "a s", "b"),
        ],
        {"w": filters(8, 8, 1, 1)},
    ),
    "concat": ([node("Relu", "a", "r"), node("Concat", "a r", "b", axis=2)], {}),
    "upsample": ([node("Resize", "a _ scales", "b")], {"scales": np.float32([1, 1, 2, 2]), "_": np.float32([])}),
    "channels become rows": (
        [node("Transpose", "a", "t", perm=[0, 2, 1, 3]), node("Conv", "t w", "b")],
        {"w": filters(8, 10, 1, 1)},
    ),
    "float in between": ([node("Softmax", "a", "b", axis=1)], {}),
}


@pytest.mark.parametrize("name", MIDDLES)
def test_layers_stay_close_to_float_and_agree_with_onnx_runtime(tmp_path, name):
    case = sandwich(tmp_path, *MIDDLES[name])
    assert case.quantize() == ""
    assert all(case.in_integers())
    assert case.sqnr() > 30
    assert sqnr(reference(case.quantized, case.samples), case.rough()) > 45


def uneven_filters():
    return filters(8, 4, 3, 3) * np.geomspace(1, 0.01, 8, dtype=np.float32).reshape(8, 1, 1, 1)


@pytest.mark.parametrize("name", ["relu", "relu6", "max pool", "leaky relu"])
def test_narrow_channels_are_amplified(tmp_path, name):
    # The last layer undoes a spread of 100 between the channels. One scale for them all gives under 20 dB.
    middle, constants = MIDDLES[name]
    last = filters(6, 8, 1, 1) * np.geomspace(1, 100, 8, dtype=np.float32).reshape(1, 8, 1, 1)
    weights = {"first": 3 * uneven_filters(), "bias": np.zeros(8, np.float32), "last": last}
    case = sandwich(tmp_path, middle, constants | weights)
    case.quantize()
    assert case.sqnr() > 23


def test_dense_layer_reads_a_flattened_map_and_softmax_stays_in_float(tmp_path):
    nodes = [
        node("Conv", "x first", "a", strides=[3, 3]),
        node("Relu", "a", "r"),
        node("Flatten", "r", "f"),
        node("Gemm", "f last", "logits", transB=1),
        node("Softmax", "logits", "y"),
    ]
    case = Case(tmp_path, nodes, {"first": uneven_filters(), "last": filters(5, 72)})
    case.quantize()
    assert case.in_integers() == [True, True]
    assert case.producers[case.producers["y"].input[0]].op_type != "DequantizeLinear"
    assert case.sqnr() > 35


def test_error_feedback_beats_nearest_rounding_on_correlated_inputs(tmp_path):
    # Deeper than one block. The inputs are whole numbers, so that only the weights' rounding counts.
    def correlated(x):
        return np.clip(np.round(40 * x[..., :4].repeat(150, axis=-1)), -127, 127)

    weights = noise(600, 16)
    case = Case(tmp_path, [node("MatMul", "x w", "y")], {"w": weights}, [32, 600], correlated)
    case.quantize("--ranges", "min-max")
    integers, scales = case.stored(case.products()[0].input[1])[:2]
    nearest, ours = np.round(weights / scales) * scales, integers.reshape(weights.shape) * scales
    exact = case.samples @ weights
    assert sqnr(exact, case.samples @ ours) > sqnr(exact, case.samples @ nearest) + 6


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (8, 3, 3, 3), (4, 1, 3, 3)])
def test_paired_weights_cannot_saturate_16_bits(tmp_path, shape):
    depthwise = shape[1] == 1
    nodes = [node("Conv", "x w", "y", group=4 if depthwise else 1)]
    case = Case(tmp_path, nodes, {"w": 1 + filters(*shape) / 20}, [1, 4 if depthwise else shape[1], 10, 10])
    case.quantize()
    weights = case.stored(case.products()[0].input[1])[0].astype(int)
    runs = weights[:, 0].swapaxes(1, 2) if depthwise else weights.transpose(0, 2, 3, 1).reshape(shape[0], 3, -1)
    sums = runs[..., 0:-1:2] + runs[..., 1::2]
    assert 126 <= np.abs(sums).max() <= 128


def test_a_large_bias_on_tiny_weights_survives(tmp_path):
    weights = filters(4, 4, 1, 1) * np.float32([1, 1e-7, 1e-30, 0]).reshape(4, 1, 1, 1)
    case = Case(tmp_path, [node("Conv", "x w bias", "y")], {"w": weights, "bias": np.float32([0, 5, -5, 5])})
    case.quantize()
    assert case.in_integers() == [True]
    np.testing.assert_allclose(case.rough()[:, :, 1:], case.exact()[:, :, 1:], rtol=1e-5)


def test_a_clamp_goes_only_if_the_range_enforces_it(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["relu"])
    case.quantize()
    assert "Relu" not in case.kinds()
    signed = [node("Conv", "x first", "c", pads=[1] * 4), node("Relu", "a", "r"), node("Concat", "c r", "b", axis=2)]
    case = sandwich(tmp_path, signed)
    case.quantize()
    assert "Relu" in case.kinds()
    assert case.sqnr() > 30


@pytest.mark.parametrize("options", [[], ["--io-type", "uint8"]])
def test_scores_survive_beside_boxes(tmp_path, options):
    nodes = [
        node("Conv", "x large", "boxes"),
        node("Conv", "x small", "logits"),
        node("Sigmoid", "logits", "scores"),
        node("Concat", "boxes scores", "y", axis=1),
    ]
    case = Case(tmp_path, nodes, {"large": 200 * filters(4, 4, 1, 1), "small": filters(2, 4, 1, 1)})
    warnings = case.quantize(*options)
    assert ("'y_layer' joins values of unlike ranges" in warnings) == bool(options)
    exact = case.exact()
    if options:
        case.samples = to_integers(case.samples, ports(case)["Inputs"][0])
    assert sqnr(exact[:, :, 4:], case.rough()[:, :, 4:]) > 35


def test_unlike_parts_keep_their_own_scales_inside_a_model(tmp_path):
    middle = [
        node("Conv", "a large", "c"),
        node("Concat", "c a", "both", axis=1),
        node("Slice", "both start end axis", "b"),
    ]
    bounds = {"start": [9], "end": [16], "axis": [1]}
    case = sandwich(tmp_path, middle, bounds | {"large": 600 * filters(8, 8, 1, 1)}, channels=7)
    assert "unlike ranges" in case.quantize()
    assert case.sqnr() > 30


def ports(case):
    return describe(case.quantized)


def to_integers(values, port):
    limits = np.iinfo(port["dtype"])
    return np.clip(np.round(values / port["scale"]) + port["zero_point"], limits.min, limits.max).astype(port["dtype"])


def test_a_skip_connection_keeps_its_levels_beside_a_wide_part(tmp_path):
    # The wide part decides the output, and is computed from the narrow one.
    middle = [node("Conv", "a wide", "c"), node("Concat", "a c", "b", axis=1)]
    constants = {"wide": 20 * filters(8, 8, 1, 1), "last": filters(6, 16, 1, 1, seed=4)}
    case = sandwich(tmp_path, middle, constants)
    assert case.quantize() == ""
    assert case.sqnr() > 30


def test_formulas_before_a_quantised_layer_stay_single_operators(tmp_path):
    gelu = [
        node("Div", "n root", "d"),
        node("Erf", "d", "e"),
        node("Add", "e one", "s"),
        node("Mul", "n s", "m"),
        node("Mul", "m half", "b"),
    ]
    numbers = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    case = sandwich(tmp_path, [node("Softmax", "a", "n", axis=1), *gelu], numbers)
    case.quantize()
    graph = tenon("inspect", case.quantized, "--dump", "graph")
    assert graph.count("elementwise") == graph.count("elementwise gelu") == 1
    assert sqnr(reference(case.quantized, case.samples), case.rough()) > 45


def with_rare_objects(x):
    """Faint noise with one bright patch in each sample, so that strong responses are a tiny share of any tensor."""
    random = np.random.default_rng(len(x))
    x = x / 20
    for sample in x:
        row, column = 2 * random.integers(1, x.shape[-1] // 2 - 2, size=2)
        sample[..., row : row + 3, column : column + 3] += random.uniform(0.6, 2)
    return x


def test_a_detector_keeps_its_confident_boxes(tmp_path):
    side, anchors = 64, 32 * 32
    nodes = [
        node("Conv", "x stem", "a", pads=[1] * 4, strides=[2, 2]),
        node("Relu", "a", "r"),
        node("Conv", "r depthwise", "d", pads=[1] * 4, group=8),
        node("Relu", "d", "features"),
        node("Conv", "features box_head", "boxes"),
        node("Conv", "features score_head prior", "logits"),
        node("Sigmoid", "logits", "scores"),
        node("Concat", "boxes scores", "map", axis=1),
        node("Reshape", "map rows", "y"),
    ]
    constants = {
        "stem": np.abs(filters(8, 3, 3, 3)),
        "depthwise": np.abs(filters(8, 1, 3, 3)),
        "box_head": 10 * filters(4, 8, 1, 1),
        "score_head": np.abs(filters(1, 8, 1, 1, seed=5)),
        "prior": np.float32([-6]),
        "rows": np.int64([1, 5, anchors]),
    }
    case = Case(tmp_path, nodes, constants, [1, 3, side, side], with_rare_objects)
    case.quantize()
    assert all(case.in_integers())
    exact, rough = (result[:, 0].transpose(0, 2, 1) for result in (case.exact(), case.rough()))
    confident = exact[..., 4] > 0.7
    assert 10 <= confident.sum() < confident.size / 200
    assert np.abs(rough - exact)[..., 4].max() < 0.05
    assert np.abs(rough - exact)[confident][:, :4].max() < 0.03 * np.abs(exact[confident][:, :4]).max()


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
        case.quantize(*options)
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
    case.quantize()
    assert case.sqnr() < 10
    assert "'d_layer' stays in float" in case.quantize("--min-sqnr", "12")
    assert case.in_integers() == [True, False, True]
    assert case.sqnr() > 12
    case.quantize("--min-sqnr", "90")
    assert case.in_integers() == [False] * 3
    assert case.quantize("--min-sqnr", "0.1") == ""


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
    assert "add --calibration" in refusal("compile", case.model, "-o", case.quantized, "--io-type", "int8")
    assert not case.quantized.exists()


def test_a_quantised_model_is_refused(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["relu"])
    case.quantize()
    case.model, case.quantized = case.quantized, tmp_path / "again.onnx"
    assert "already quantised" in refusal(*case.command())


@pytest.mark.parametrize("option", ["--ranges=best", "--percentile=0.999", "--min-sqnr=nan", "--io-type=int4"])
def test_bad_settings_are_refused(tmp_path, option):
    assert "expected" in refusal("quantize", "model.onnx", "-o", tmp_path / "int8.onnx", option)


PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def test_memory_does_not_grow_with_the_number_of_images(tmp_path):
    nodes = [node("Conv", "x w", "y", strides=[8, 8])]
    model = save_model(tmp_path / "float.onnx", nodes, {"x": [1, 3, 128, 128]}, ["y"], {"w": filters(4, 3, 1, 1)})
    Image.fromarray(np.uint8(128 + 30 * noise(8, 8, 3))).save(tmp_path / "image.bmp")

    def peak_memory(count):
        folder = tmp_path / str(count)
        folder.mkdir()
        for index in range(count):
            os.link(tmp_path / "image.bmp", folder / f"{index}.bmp")
        # A child's peak starts from its parent's, so a small process stands in between and reports it.
        command = [TENON, "quantize", model, "-o", tmp_path / "int8.onnx", "--preprocess=yolo", "--calibration", folder]
        environment = os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=0"}
        return int(subprocess.check_output([sys.executable, "-S", "-c", PEAK_OF_CHILD, *command], env=environment))

    assert peak_memory(1000) < 1.2 * peak_memory(100)
