"""Emitted C on an emulated Cortex-M gives the bits of `tenon run`. `make test-cortex-m` runs these."""

import functools
import subprocess

import numpy as np
import pytest
from command import ROOT, TENON, run, tenon
from emitted import SIZED_MAIN, build, compare_sized, emit_sized
from emitted_models import OPEN, samples_of
from onnx_models import save
from PIL import Image
from random_networks import FORMATS, quantized_network
from tflite_files import Fed, Model, Stored, options, table

from bench.cortex_m import BOARD, CLANG, CORES, GCC, call, describe, random_samples, run_on_board, run_on_desktop

pytestmark = pytest.mark.slow

SAME, VALID = 0, 1
LINEAR, RELU, RELU6 = 0, 1, 3
SCALE = 0.05
STACK_LIMIT, CODE_LIMIT = 2000, 24_000


def on(scales, zero, axis=0):
    scales = list(np.atleast_1d(scales))
    parameters = table("QuantizationParameters", scale=scales, zeroPoint=[zero] * len(scales), quantizedDimension=axis)
    return {"quantization": parameters}


class Network(Model):
    """A seeded 8-bit network whose activations neither die nor saturate. A value is a tensor and its channels."""

    def __init__(self, dtype, seed):
        super().__init__()
        self.dtype, self.random = dtype, np.random.default_rng(seed)
        self.middle = 128 if dtype == "uint8" else 0

    def grid(self):
        return on(SCALE * self.random.uniform(0.8, 1.2), self.middle + int(self.random.integers(-20, 20)))

    def start(self, *shape):
        return self.add(Fed(np.zeros(shape, self.dtype), self.grid())), shape[-1]

    def grid_of(self, x):
        return {"quantization": self.table.tensors[x[0].index].quantization}

    def apply(self, name, operands, settings, channels, grid=None):
        return self.op(name, operands, settings, [self.tensor(self.dtype, **grid or self.grid())])[0], channels

    def layer(self, name, x, shape, axis, settings):
        count = shape[axis]
        spread = self.random.uniform(0.7, 1.3, 1 if self.dtype == "uint8" else count)
        scales = np.float32(spread / 70 / np.sqrt(np.prod(shape) / count))
        zero = int(self.random.integers(110, 146)) if self.dtype == "uint8" else 0
        weights = (self.random.integers(-127, 128, shape) + self.middle).astype(self.dtype)
        bias = self.random.integers(-2000, 2000, count, np.int32)
        bias_scales = scales * self.grid_of(x)["quantization"].scale[0]
        operands = [x[0], Stored(weights, on(scales, zero, axis)), Stored(bias, on(bias_scales, 0))]
        return self.apply(name, operands, settings, count)

    def conv(self, x, channels, kernel, stride=1, dilation=1, activation=LINEAR):
        settings = options("Conv2D", **window(stride, dilation, activation))
        return self.layer("CONV_2D", x, (channels, kernel, kernel, x[1]), 0, settings)

    def depthwise(self, x, kernel, stride=1, dilation=1, activation=LINEAR):
        settings = options("DepthwiseConv2D", depthMultiplier=1, **window(stride, dilation, activation))
        return self.layer("DEPTHWISE_CONV_2D", x, (1, kernel, kernel, x[1]), 3, settings)

    def sum(self, a, b, activation=LINEAR):
        return self.apply("ADD", [a[0], b[0]], options("Add", fusedActivationFunction=activation), a[1])

    def pool(self, name, x, side, stride, padding):
        settings = options(
            "Pool2D", padding=padding, filterHeight=side, filterWidth=side, strideH=stride, strideW=stride
        )
        return self.apply(name, [x[0]], settings, x[1], self.grid_of(x))

    def classify(self, x, side, classes):
        """The features are an output too, as pooling would hide a wrong bit."""
        pooled = self.pool("AVERAGE_POOL_2D", x, side, side, VALID)
        scores = self.layer("FULLY_CONNECTED", pooled, (classes, x[1]), 0, options("FullyConnected"))
        grid = on(1 / 256, self.middle - 128)
        return self.give(x[0], self.apply("SOFTMAX", [scores[0]], options("Softmax", beta=1.0), classes, grid)[0])


def window(stride, dilation, activation):
    steps = {"strideH": stride, "strideW": stride, "dilationHFactor": dilation, "dilationWFactor": dilation}
    return {"padding": SAME, "fusedActivationFunction": activation, **steps}


def residual():
    """The layers of a small ResNet."""
    n = Network("int8", 1)
    x = n.conv(n.start(1, 24, 24, 3), 16, 3)
    x = n.sum(x, n.conv(n.conv(x, 16, 3), 16, 3))
    x = n.sum(n.conv(x, 32, 1, stride=2), n.conv(n.conv(x, 32, 3, stride=2), 32, 3))
    return n.classify(x, 12, 10)


def separable():
    """The layers of a MobileNet, with rows longer than a strip of the depthwise kernel."""
    n = Network("int8", 2)
    x = n.conv(n.start(1, 30, 34, 3), 8, 3, stride=2)
    for channels, stride in (16, 1), (32, 2), (80, 1):
        x = n.conv(n.depthwise(x, 3, stride, activation=RELU6), channels, 1)
    return n.classify(x, 8, 2)


def awkward(dtype):
    """Odd sizes everywhere, so that words are unaligned and every kernel has a tail."""
    n = Network(dtype, 3)
    x = n.conv(n.start(1, 15, 17, 5), 7, 3, activation=RELU6)
    x = n.conv(n.depthwise(x, 3), 19, 1)
    x = n.sum(x, n.depthwise(x, 5), RELU)
    x = n.conv(n.pool("MAX_POOL_2D", x, 3, 2, SAME), 13, 2, dilation=2)
    x = n.pool("AVERAGE_POOL_2D", n.depthwise(x, 3, dilation=2), 2, 1, SAME)
    return n.classify(n.conv(n.depthwise(x, 3, stride=2), 9, 3), 4, 5)


NETWORKS = {
    "residual": residual,
    "separable": separable,
    "awkward": lambda: awkward("int8"),
    "uint8": lambda: awkward("uint8"),
}


@pytest.fixture(scope="module")
def measure(tmp_path_factory):
    """Runs a network on the board, requires the desktop's bits, and returns the figures and its multiply-adds."""

    @functools.cache
    def on_desktop(name):
        work = tmp_path_factory.mktemp(name)
        model = NETWORKS[name]().save(work)
        samples = random_samples(model, 2)
        expected = run_on_desktop(model, samples, work)
        assert len(set(expected)) > 50
        return model, samples, expected

    def on_board(name, core, optimize, compiler):
        model, samples, expected = on_desktop(name)
        found = run_on_board(model, samples, tmp_path_factory.mktemp("board"), CORES[core], optimize, compiler)
        assert found.outputs == expected
        return found, describe(model)["multiply_adds"]

    return on_board


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("optimize", "compiler"), [("speed", f"{GCC} -O2"), ("memory", f"{GCC} -Os")])
def test_a_cortex_m4_gives_the_same_bits_in_little_code_and_stack(measure, name, optimize, compiler):
    found, multiply_adds = measure(name, "m4", optimize, compiler)
    assert 0 < found.stack_bytes < STACK_LIMIT
    assert 0 < found.code_bytes < CODE_LIMIT
    if name == "residual":
        assert 19 / 16 < found.instructions / multiply_adds < 2


@pytest.mark.parametrize(
    ("name", "core", "optimize", "compiler"),
    [
        ("awkward", "m4-soft", "speed", f"{GCC} -Os"),
        ("uint8", "m4-soft", "memory", f"{GCC} -O2"),
        ("awkward", "m4", "memory", f"{GCC} -O0"),
        ("uint8", "m4", "speed", f"{CLANG} -O0"),
        ("awkward", "m4", "memory", f"{CLANG} -O2 -ffp-contract=fast"),
        ("uint8", "m7", "speed", f"{GCC} -O3 -ffp-contract=fast"),
        ("awkward", "m4-portable", "memory", f"{GCC} -O2 -ffp-contract=fast"),
        ("uint8", "m0", "memory", f"{GCC} -Os"),
        ("awkward", "m0", "speed", f"{GCC} -Os"),
    ],
)
def test_other_cores_and_compilers_give_the_same_bits(measure, name, core, optimize, compiler):
    measure(name, core, optimize, compiler)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kind", ["image", "text"])
def test_every_format_gives_the_same_bits(kind, form, tmp_path):
    _, model, _, samples = quantized_network(kind, 6, form, tmp_path, "--target", "cortex-m4")
    (board := tmp_path / "board").mkdir()
    found = run_on_board(model, [samples], board, CORES["m4"], "memory", f"{GCC} -O2")
    want = run(model, [samples], tmp_path, "--target", "cortex-m4", *["--isa", "portable"] * ("weights" in form))
    assert found.outputs == b"".join(output.tobytes() for sample in zip(*want, strict=True) for output in sample)
    assert found.stack_bytes < STACK_LIMIT


def test_open_sizes_give_the_same_bits_and_errors(tmp_path):
    proto, _, shapes = OPEN["in a row"]
    path, samples = save(proto, tmp_path), samples_of(OPEN["in a row"], 6)
    samples.insert(2, [np.zeros((1, 8, 12, 3), np.uint8)])
    options = {"input_shape": shapes, "target": "cortex-m4", "optimize": "memory"}
    compiler = [GCC, "-mthumb", *CORES["m4"].flags.split(), "-Os", "-Wall", "-Wextra", "-Werror"]
    board = [BOARD / "startup.c", "-T", BOARD / "mps2.ld", "-nostartfiles", "--specs=rdimon.specs", "-Wl,--gc-sections"]
    firmware = build(emit_sized(path, samples, tmp_path, **options), *compiler, *board, main=SIZED_MAIN)
    qemu = ["qemu-system-arm", "-machine", CORES["m4"].machine, "-display", "none", "-semihosting"]
    call(*qemu, "-kernel", firmware, folder=tmp_path)
    errors = compare_sized(path, samples, tmp_path, **options)
    assert errors == ["input 'x': axis 2 (n3_11) is 12, but must be from 3 to 11"]


def make_example(work, *settings):
    command = ["make", "-C", BOARD, f"BUILD={work / 'firmware'}", f"TENON={TENON}", *settings]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_the_example_classifies_the_boot_as_the_desktop_does(tmp_path):
    fashion = ROOT / "examples" / "fashion"
    assert (BOARD / "boot.gray").read_bytes() == Image.open(fashion / "boot.png").tobytes()
    settings = ["--preprocess", "yolo", "--calibration", fashion / "calibration", "--io-type", "uint8"]
    tenon("compile", fashion / "model.h5", "-o", tmp_path / "model.tenon", *settings, "--target", "cortex-m4")
    (scores,) = run(tmp_path / "model.tenon", [fashion / "boot.png"], tmp_path)
    done = make_example(tmp_path)
    assert done.returncode == 0, done.stderr
    boot = (fashion / "labels.txt").read_text().splitlines().index("Ankle boot")
    assert f"output 0: {' '.join(map(str, scores.flat))}\nlargest: element {boot}\n" in done.stdout


def test_the_example_takes_another_model_and_refuses_an_input_of_the_wrong_size(tmp_path):
    done = make_example(tmp_path, f"MODEL={residual().save(tmp_path)}", f"INPUT={BOARD / 'boot.gray'}")
    assert done.returncode != 0
    assert "boot.gray: is shorter than the model's inputs" in done.stderr
    (tmp_path / "long.bin").write_bytes(bytes(1 << 16))
    done = make_example(tmp_path, f"MODEL={residual().save(tmp_path)}", f"INPUT={tmp_path / 'long.bin'}")
    assert "long.bin: is longer than the model's inputs" in done.stderr
