"""docs/bundle-format.md is enough to read a bundle from."""

import re

import numpy as np
import pytest
from bundle_reader import read
from command import ROOT, tenon
from onnx_models import floats, model, node, save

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
    originals = stored("plain")[1]
    for number, each in models.items():
        assert (each.weights, each.steps) == (originals[number].weights, originals[number].steps)


def test_every_kind_of_step_is_documented_and_stored():
    page = (ROOT / "docs/bundle-format.md").read_text()
    sizes = {int(kind): int(size) for kind, size in re.findall(r"^\| (\d+) \| [a-z_]+ \| (\d+)\+? \|", page, re.M)}
    kinds = re.findall(r"TN_STEP_(\w+) = (\d+)", (ROOT / "runtime/format/steps.h").read_text())
    assert set(sizes) == {int(number) for _, number in kinds}
    bundles = map(stored, ["plain", "lean", "narrow"])
    steps = {step for _, models in bundles for each in models.values() for step in each.steps}
    assert {kind for kind, _ in steps} == set(sizes)
    holders = {int(dict(kinds)[name]) for name in ("CHAIN", "SERIAL")}
    assert all(size == sizes[kind] for kind, size in steps if kind not in holders)


def test_what_is_compiled_today_reads_alike(tmp_path):
    weights = floats(5, 16)
    path = save(model([node("MatMul", ["x", "w"], ["y"])], {"x": floats(2, 5)}, weights={"w": weights}), tmp_path)
    tenon("compile", path, "-o", tmp_path / "model.tenon")
    (only,) = read((tmp_path / "model.tenon").read_bytes())[1].values()
    assert only.outputs[0].shape == (2, 16)
    assert weights.tobytes() in only.weights
