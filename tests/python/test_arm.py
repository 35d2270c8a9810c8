"""The cross-built tenon-run, on emulated Arm CPUs, gives the bits that tenon gives here. `make test-arm` runs this."""

import json
import subprocess

import numpy as np
import pytest
from command import ROOT, TENON, run, tenon
from emitted_models import subnormal_arithmetic
from onnx_models import floats, model, node, save
from random_networks import FORMATS, NETWORKS, quantized_network

pytestmark = pytest.mark.slow

RUNNER = TENON.parent / "aarch64" / "tenon-run"
STORED = ROOT / "tests" / "bundles"
# Each emulated CPU, and the target that suits it.
TARGETS = {"cortex-a53": "aarch64", "cortex-a76": "aarch64-dotprod"}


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


@pytest.mark.parametrize(
    ("kind", "form", "seed"),
    [("image", form, seed) for form in ["float", "int8"] for seed in range(4)]
    + [(kind, form, 4 + i % 4) for kind in NETWORKS for i, form in enumerate(FORMATS)],
)
def test_random_networks(tmp_path, kind, form, seed):
    original, path, _, samples = quantized_network(kind, seed, "int8 weights" if form == "float" else form, tmp_path)
    path, quantised = original if form == "float" else path, form != "float" and "weights" not in form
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
