"""The cross-built tenon-run, on emulated Arm CPUs, gives the bits that tenon gives here. `make test-arm` runs this."""

import json
import subprocess

import numpy as np
import pytest
from command import ROOT, TENON, run, tenon
from emitted_models import subnormal_arithmetic
from onnx_models import floats, model, node, save

pytestmark = pytest.mark.slow

RUNNER = TENON.parent / "aarch64" / "tenon-run"
STORED = ROOT / "tests" / "bundles"
# Each emulated CPU, and the target that suits it.
TARGETS = {"cortex-a53": "aarch64", "cortex-a76": "aarch64-dotprod"}
SAMPLES = 2


def emulate(cpu, *args, status=0):
    done = subprocess.run(["qemu-aarch64", "-cpu", cpu, RUNNER, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def assert_same_bits(cpu, bundle, want, work, *options):
    """Runs the input that `run` has left in `work`, and returns what was said on standard error."""
    done = emulate(cpu, "run", bundle, work / "input_0.npy", "--output-dir", work / "arm", *options)
    for index, expected in enumerate(want):
        got = np.load(work / "arm" / f"output_{index}.npy")
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        np.testing.assert_array_equal(got.view(np.uint8), expected.view(np.uint8), f"{cpu}, output {index}")
    return done.stderr


def random_network(seed):
    """Every family of tuned kernels, at sizes that leave tiles partly filled. Also gives the input's shape."""
    random = np.random.default_rng(seed)
    shape = [1, int(random.integers(1, 5)), *map(int, random.integers(17, 30, 2))]
    narrow, wide, classes = (int(random.integers(*limits)) for limits in [(5, 40), (33, 70), (3, 30)])
    nodes, weights = [], {}

    def layer(op, *inputs, **attributes):
        nodes.append(node(op, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def weight(*dims):
        name = f"w{len(weights)}"
        weights[name] = (random.standard_normal(dims) / np.sqrt(np.prod(dims[1:]))).astype(np.float32)
        return name

    def conv(x, filters, depth, size, **attributes):
        return layer("Conv", x, weight(filters, depth, size, size), weight(filters), pads=[size // 2] * 4, **attributes)

    def activate(x):
        return layer(str(random.choice(["Relu", "HardSwish", "Sigmoid", "Tanh", "LeakyRelu"])), x)

    stem = activate(conv("x", narrow, shape[1], 3))
    x = activate(conv(stem, wide, narrow, 1))
    x = activate(conv(x, wide, 1, int(random.choice([3, 5])), group=wide))
    block = layer("Add", stem, conv(x, narrow, wide, 3))
    x = layer(str(random.choice(["MaxPool", "AveragePool"])), block, kernel_shape=[3, 3], strides=[2, 2])
    x = conv(x, narrow, 1, 3, group=narrow, strides=[2, 2])
    x = layer("Mul", x, layer("Sigmoid", layer("GlobalAveragePool", x)))
    x = layer("Flatten", layer("GlobalAveragePool", x))
    scores = layer("Softmax", layer("Gemm", x, weight(classes, narrow), weight(classes), transB=1))
    return model(nodes, {"x": floats(*shape)}, [block, scores], weights), shape


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("quantised", [False, True], ids=["float", "int8"])
def test_random_networks(tmp_path, seed, quantised):
    proto, shape = random_network(seed)
    path, samples = save(proto, tmp_path), floats(SAMPLES, *shape, seed=seed)
    if quantised:
        np.save(tmp_path / "calibration.npy", floats(8, *shape))
        tenon("quantize", path, "-o", tmp_path / "int8.onnx", "--calibration", tmp_path / "calibration.npy")
        path = tmp_path / "int8.onnx"
    want = run(path, [samples], tmp_path)
    assert all(len(np.unique(output)) > 2 for output in want)
    for target in [*TARGETS.values(), "x86-64"]:
        bundle = tmp_path / f"{target}.tenon"
        tenon("compile", path, "-o", bundle, "--target", target)
        if not quantised:  # a target chooses where float sums use Winograd's method
            want = run(bundle, [samples], tmp_path)
        for cpu, native in TARGETS.items():
            note = assert_same_bits(cpu, bundle, want, tmp_path, "--threads", 1 + seed % 3)
            assert note == "" if target == native else note.endswith(f"--target {native}\n")


@pytest.mark.parametrize("cpu", TARGETS)
def test_subnormal_results(tmp_path, cpu):
    x = np.logspace(-37, -30, 64).astype(np.float32)
    path = save(model([node("Mul", ["x", "w"], ["y"])], {"x": x}, weights={"w": np.float32([[1e-3], [1e6]])}), tmp_path)
    tenon("compile", path, "-o", tmp_path / "model.tenon", "--target", TARGETS[cpu])
    assert_same_bits(cpu, tmp_path / "model.tenon", run(path, [x], tmp_path), tmp_path)


@pytest.mark.parametrize("cpu", TARGETS)
def test_a_quantised_model_keeps_subnormal_numbers(tmp_path, cpu):
    proto, [x], want = subnormal_arithmetic()
    np.save(tmp_path / "input_0.npy", x)
    tenon("compile", save(proto, tmp_path), "-o", tmp_path / "model.tenon", "--target", TARGETS[cpu])
    assert_same_bits(cpu, tmp_path / "model.tenon", want, tmp_path, "--threads", 2)


@pytest.mark.parametrize("cpu", TARGETS)
def test_stored_integer_model(tmp_path, cpu):
    want = run(STORED / "plain.tenon", [floats(1, 1, 24, 24)], tmp_path, "--model-id", 5)
    assert_same_bits(cpu, STORED / "plain.tenon", want, tmp_path, "--model-id", 5)


@pytest.mark.parametrize(("cpu", "isa"), [("cortex-a53", "neon"), ("cortex-a76", "neon-dotprod")])
def test_the_kernels_suit_the_cpu(cpu, isa):
    assert json.loads(emulate(cpu, "bench", STORED / "plain.tenon", "--json", "--runs", 1).stdout)["isa"] == isa


def test_an_instruction_set_that_the_cpu_lacks():
    done = emulate("cortex-a53", "bench", STORED / "plain.tenon", "--isa", "neon-dotprod", status=1)
    assert "neon-dotprod" in done.stderr


@pytest.mark.parametrize(("name", "option"), [("compressed", "TENON_WITH_ZSTD"), ("encrypted", "TENON_WITH_SODIUM")])
def test_packed_bundles_are_refused(name, option):
    message = emulate("cortex-a53", "inspect", STORED / f"{name}.tenon", status=1).stderr
    assert f"the bundle is {name}" in message and option in message
