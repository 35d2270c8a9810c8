"""docs/bundle-format.md is enough to read a bundle from."""

import re

import numpy as np
import pytest
from bundle_reader import read
from command import ROOT, describe, run, tenon
from onnx_models import floats, model, node, save

from tests.bundles import models as originals

KEYS = {
    "plain": None,
    "compressed": None,
    "encrypted": bytes.fromhex("12345678"),
    "both": b"a key for tests, and no secret..",
}
OWN_SPACE = 3


def stored(name):
    return read((ROOT / "tests/bundles" / f"{name}.tenon").read_bytes(), KEYS.get(name))


@pytest.mark.parametrize("name", KEYS)
def test_each_packing_holds_the_same_models(name):
    address, models = stored(name)
    assert address == (0x60000000 if name == "compressed" else None)
    head = models[2]
    ports = [(port.name, port.dtype, port.shape) for port in head.inputs + head.outputs]
    assert ports == [("x", 1, (1, 16)), ("y", 1, (1, 4))]
    assert (head.spaces[head.outputs[0].buffer] == OWN_SPACE) == head.dedicated == (name != "plain")
    assert np.pad(floats(16, 4) / 4, [(0, 0), (0, 12)]).tobytes() in head.weights
    plain = stored("plain")[1]
    for number, each in models.items():
        assert (each.weights, each.steps) == (plain[number].weights, plain[number].steps)


def test_the_stored_bundles_have_every_kind_of_step_of_format_1():
    bundles = map(stored, ["plain", "lean", "narrow"])
    assert {step[0] for _, models in bundles for each in models.values() for step in each.steps} == set(range(1, 31))


def test_migrated_steps_have_the_documented_kinds_and_sizes(tmp_path):
    page = (ROOT / "docs/bundle-format.md").read_text()
    rows = re.findall(r"^\| (\d+) \| ([a-z_]+) \| (\d+)(?: \+ (\w+)n?)? \|", page, re.M)
    listed = re.findall(r"X\(\w+, (\d+), (\w+)\)", (ROOT / "runtime/format/steps.h").read_text())
    assert [row[:2] for row in rows] == listed
    steps = set()
    for name in ["plain", "lean"]:
        tenon("combine", ROOT / f"tests/bundles/{name}.tenon", "-o", tmp_path / "new.tenon")
        steps |= {step for each in read((tmp_path / "new.tenon").read_bytes())[1].values() for step in each.steps}
    assert len({step[0] for step in steps}) > 20
    sizes = {int(kind): (int(size), item) for kind, _, size, item in rows}
    for kind, count, size in steps:
        fixed, item = sizes[kind]
        assert size > fixed if item == "steps" else size == fixed + count * int(item[:-1] or 0)


@pytest.mark.parametrize(
    ("name", "number", "case"), [("plain", 5, "int8"), ("lean", 5, "int8"), ("serial", 1, "features")]
)
def test_combining_rewrites_format_1_with_the_same_results(name, number, case, tmp_path):
    old, new = ROOT / f"tests/bundles/{name}.tenon", tmp_path / "new.tenon"
    tenon("combine", old, "-o", new, "--output-buffers", "dedicated")
    assert (old.read_bytes()[8], new.read_bytes()[8]) == (1, 2)
    inputs = getattr(originals, case)()[1].values()
    before, after = (run(path, inputs, tmp_path, "--model-id", number) for path in (old, new))
    assert [x.tobytes() for x in before] == [x.tobytes() for x in after]
    assert read(new.read_bytes())[1][number].reproducible == (case == "int8")


@pytest.mark.parametrize(("case", "reproducible"), [(originals.int8, True), (originals.head, False)])
def test_inspect_says_whether_a_model_is_reproducible(case, reproducible, tmp_path):
    path = save(case()[0], tmp_path)
    tenon("compile", path, "-o", tmp_path / "model.tenon")
    assert describe(path)["reproducible"] is describe(tmp_path / "model.tenon")["reproducible"] is reproducible


def test_what_is_compiled_today_reads_alike(tmp_path):
    weights = floats(5, 16)
    path = save(model([node("MatMul", ["x", "w"], ["y"])], {"x": floats(2, 5)}, weights={"w": weights}), tmp_path)
    tenon("compile", path, "-o", tmp_path / "model.tenon")
    (only,) = read((tmp_path / "model.tenon").read_bytes())[1].values()
    assert only.outputs[0].shape == (2, 16)
    assert weights.tobytes() in only.weights
