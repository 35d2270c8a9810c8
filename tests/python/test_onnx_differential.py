"""Random whole graphs, against ONNX Runtime under every plan. `-m slow --seeds FIRST:END` runs many more."""

import numpy as np
import pytest
from command import run
from onnx_models import onnxruntime_results, save
from onnx_random_graphs import random_graph

# The plans of one family give the same bits.
FAMILIES = [
    [["--threads", 1], ["--threads", 3], ["--optimize", "memory"]],
    [["--isa", "portable"]],
    [["--target", "cortex-m4"], ["--target", "cortex-m4", "--optimize", "memory"]],
]


def assert_same_bits(got, want, plan):
    assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in want]
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=str(plan))


def check_float(seed, work):
    proto, inputs = random_graph(seed)
    path, want = save(proto, work), onnxruntime_results(proto, inputs)
    for first, *others in FAMILIES:
        got = run(path, inputs.values(), work, *first)
        for ours, theirs in zip(got, want, strict=True):
            # All values are built to be about 1.
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, err_msg=str(first), strict=True)
        for plan in others:
            assert_same_bits(run(path, inputs.values(), work, *plan), got, plan)


@pytest.mark.parametrize("seed", range(60))
def test_float(seed, tmp_path):
    check_float(seed, tmp_path)


@pytest.mark.slow
def test_many_floats(chosen_seed, tmp_path):
    check_float(chosen_seed, tmp_path)
