"""Quantised files in ONNX Runtime and OpenVINO, on the AVX2 kernels, which add pairs of products in 16 bits."""

import platform
import sys

import numpy as np
import other_runtimes
import pytest
from cli_models import node, noise
from command import output, sqnr
from quantize_cases import Case, filters

# Valgrind's CPU has no AVX-512 or VNNI, and oneDNN can be told to do without.
ON_AVX2 = ["valgrind", "--quiet", "--tool=none"] if platform.machine() == "x86_64" else []
NO_VNNI = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ORT_DISABLE_TELEMETRY": "1"}


def bright_case(work, channels, kernel, groups):
    """Large inputs meet weights that are all large. Along a kernel's row, which is how Tenon's kernels pair them, each
    two have opposite signs; in any other order they may not."""
    length = kernel * channels // groups
    pairs = np.sign(noise(16, kernel, length, 1)) * np.float32([1, -1])
    rows = pairs.reshape(16, kernel, -1)[..., :length].reshape(16, kernel, kernel, -1)
    first = np.ascontiguousarray(rows.transpose(0, 3, 1, 2))
    nodes = [
        node("Conv", "x first", "a", strides=[2, 2], group=groups),
        node("Conv", "a second", "b"),
        node("Conv", "b third", "c"),
        node("Conv", "c last", "y"),
    ]
    # The layers of one width would share a zero point if they could.
    weights = {name: filters(16, 16, 1, 1, seed=seed) for seed, name in enumerate(["second", "third", "last"])}
    return Case(work, nodes, weights | {"first": first}, [1, channels, 15, 15], lambda x: np.float32(x > -0.5))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    made = []
    for layer in (3, 3, 1), (3, 2, 1), (3, 7, 1), (1, 3, 1), (5, 3, 1), (6, 3, 2), (6, 3, 1), (16, 3, 16):
        made.append(case := bright_case(tmp_path_factory.mktemp("case"), *layer))
        case.quantize("--activations", "int8")
        np.save(f"{case.quantized}.npy", case.samples)
    return made


@pytest.mark.parametrize("runtime", other_runtimes.RUNTIMES)
def test_the_file_is_as_accurate_as_in_tenon(cases, runtime):
    program = [*(ON_AVX2 if runtime == "onnxruntime" else []), sys.executable, other_runtimes.__file__]
    output(*program, runtime, *(case.quantized for case in cases), env=NO_VNNI)
    for case in cases:
        theirs = sqnr(case.exact(), np.load(f"{case.quantized}.{runtime}.npy"))
        assert theirs > max(case.sqnr() - 1, 25), case.model
