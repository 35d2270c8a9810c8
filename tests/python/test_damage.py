"""Truncated and bit-flipped models and bundles end in a result or a plain error, within 4 GB and 20 s.

The whole sweep is `pytest -m slow -s tests/python/test_damage.py`. To repeat a case, add `--damage-seeds N:N+1`.
"""

import functools
import os
import shutil
import struct
import subprocess
from collections import Counter

import numpy as np
import pytest
from cli_models import node, save_model
from command import TENON, refusal
from damage import damage, reseal
from damage_originals import originals_by_format

SECONDS, MEMORY_BYTES = 20, 4 * 10**9
ROTA = [".onnx", ".tflite", ".tenon", ".h5", ".onnx", ".keras", ".tflite", ".tenon", ".tar.gz", ".tenon", ".zip"]
OTHER_COMMANDS = ["inspect", "convert", "emit-c", *[None] * 5]

# AddressSanitizer reserves terabytes of addresses, so it has to apply the cap itself.
SANITIZED = b"__asan_init" in TENON.read_bytes()
CAP = [] if SANITIZED else ["prlimit", f"--as={MEMORY_BYTES}"]
ASAN_OPTIONS = os.environ.get("ASAN_OPTIONS", "") + ":allocator_may_return_null=1:max_allocation_size_mb=2000"


def succeeds(*words, output=None):
    environment = os.environ | {"ASAN_OPTIONS": ASAN_OPTIONS}
    done = subprocess.run([*CAP, TENON, *words], capture_output=True, timeout=SECONDS, env=environment)
    message = done.stderr.decode()
    complaint = f"{words[0]} gave status {done.returncode}: {message[:300]}"
    assert done.returncode in (0, 1), complaint
    assert not any(word in message for word in ["internal error", "ERROR: ", "runtime error", "HDF5-DIAG"]), complaint
    assert done.returncode == 0 or "tenon: error: " in message, complaint
    if output:
        written = output.is_file() or (output.is_dir() and any(output.iterdir()))
        assert done.returncode == 0 or not written, f"{words[0]} failed, but left {output.name}"
    return done.returncode == 0


def attempt(path, original, work):
    """Returns the outcome, and the outputs if there are any."""
    bundle, options, results = path, original.options, work / "results"
    if path.suffix != ".tenon":
        bundle, options = work / "compiled.tenon", []
        if not succeeds("compile", path, "-o", bundle, *original.options, output=bundle):
            return "refused", None
    if succeeds("run", bundle, *original.inputs, "--output-dir", results, "--threads", "2", *options, output=results):
        return "ran", [file.read_bytes() for file in sorted(results.iterdir())]
    # The damage may have changed the inputs, and `bench` makes up its own.
    return "ran" if succeeds("bench", bundle, "--time", "0", "--threads", "1", *options) else "refused", None


def emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def try_case(seed, formats, work, sound_outputs):
    random, suffix = np.random.default_rng(seed), ROTA[seed % len(ROTA)]
    original = random.choice(formats[suffix])
    data, guarded = damage(suffix, original.path.read_bytes(), random)
    path = emptied(work / "case") / original.path.name
    path.write_bytes(data)
    outcome, outputs = attempt(path, original, path.parent)
    if guarded and outcome == "ran":
        assert outputs == sound_outputs(suffix, formats[suffix].index(original)), "damage got past a checksum"
    other, output = random.choice(OTHER_COMMANDS), path.parent / "other"
    if other == "inspect":
        succeeds(other, path, *original.options)
    elif other and suffix != ".tenon":
        succeeds(other, path, "-o", output, *original.options, output=output)
    return outcome


def sweep(seeds, work, outside=None):
    formats = originals_by_format(emptied(work / "originals"), outside)

    @functools.cache
    def sound_outputs(suffix, index):
        return attempt(formats[suffix][index].path, formats[suffix][index], emptied(work / "sound"))[1]

    counts, faults = {suffix: Counter() for suffix in ROTA}, []
    for seed in seeds:
        try:
            outcome = try_case(seed, formats, work, sound_outputs)
        except (AssertionError, UnicodeDecodeError, subprocess.TimeoutExpired) as fault:
            outcome = "FAULT"
            faults.append(f"{(work / 'case').rename(work / f'seed-{seed}')}: {str(fault).splitlines()[0]}")
            print(faults[-1])
        counts[ROTA[seed % len(ROTA)]][outcome] += 1
    print(*(f"\n{suffix:8} {dict(sorted(count.items()))}" for suffix, count in counts.items()))
    assert not faults
    return counts


def test_a_few_hundred(tmp_path):
    counts = sweep(range(330), tmp_path)
    assert all(count["ran"] and count["refused"] for count in counts.values()), "the damage is too heavy or too light"


@pytest.mark.slow
def test_ten_thousand(tmp_path, pytestconfig):
    seeds = range(*map(int, pytestconfig.getoption("damage_seeds").split(":")))
    sweep(seeds, tmp_path, pytestconfig.getoption("damage_also"))


def test_a_step_cannot_spend_minutes_on_one_small_result(tmp_path):
    """One flipped bit turns a step's single row into millions, all in the same place."""
    model, bundle = save_model(tmp_path / "m.onnx", [node("Sin", "x", "y")], {"x": [37]}, ["y"]), tmp_path / "m.tenon"
    assert succeeds("compile", model, "-o", bundle)
    rank_and_sizes = [struct.pack("<3I", 2, rows, 37) for rows in (1, 1 + 2**24)]
    bundle.write_bytes(reseal(bundle.read_bytes().replace(*rank_and_sizes)))
    assert "writes an element twice" in refusal("inspect", bundle)
