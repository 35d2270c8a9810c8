"""Comparisons for quantised models."""

import re

import numpy as np
from command import call, describe, run, tenon

RANDOM = np.random.default_rng(27)


def steps(dtype, *shape):
    """Integers over the whole range of a type."""
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def assert_within(got, want, distance):
    assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in want]
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours.astype(np.float64), theirs.astype(np.float64), rtol=0, atol=distance)


def port_parameters(path):
    """The scale and zero point of each input, and then of each output."""
    summary = describe(path)
    return [(port.get("scale"), port.get("zero_point")) for port in summary["Inputs"] + summary["Outputs"]]


def run_everywhere(path, inputs, work):
    """The outputs, which must be the same bits on each instruction set that the CPU has and at each thread count."""
    bundle = work / "model.tenon"
    tenon("compile", path, "-o", bundle)
    first = run(bundle, inputs, work, "--isa", "portable", "--threads", 1)
    complaint = call("run", bundle, *sorted(work.glob("input_*.npy")), "--isa", "none").stderr
    for isa in complaint.partition("this CPU has: ")[2].strip().split(", "):
        for threads in (1, 2, 3):
            again = run(bundle, inputs, work, "--isa", isa, "--threads", threads)
            assert [a.tobytes() for a in again] == [a.tobytes() for a in first], (isa, threads)
    return first


def steps_of(*arguments):
    return re.findall(r"^ *\d+: (?:open )?(\w+)", tenon("inspect", *arguments, "--dump", "program"), re.MULTILINE)
