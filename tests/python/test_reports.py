"""What `inspect` says of a model is true of its bundle, and `simulate` needs only what no file holds."""

import json

import numpy as np
import pytest
from batch_models import SHAPE, convnet
from cli_models import node, noise, save_array, save_model
from command import describe, refusal, tenon

MEMORY = ("target", "reproducible", "steps", "arena_bytes", "weight_bytes", "flash_bytes", "peak")


def heavy(path):
    """Weights that are too large for `inspect` to pack: equal ones, distinct ones, reversed ones and a plain table."""
    nodes = [
        node("Conv", "x first", "a", pads=[1] * 4),
        node("Conv", "a same", "b", pads=[1] * 4),
        node("Conv", "b other", "c", pads=[1] * 4),
        node("ConvTranspose", "c first", "d", pads=[1] * 4),
        node("Flatten", "d", "e"),
        node("MatMul", "e dense", "f"),
        node("Add", "f table", "y"),
    ]
    filters = noise(192, 192, 3, 3) / 40
    weights = {"first": filters, "same": filters.copy(), "other": filters[::-1], "dense": noise(192 * 16, 100) / 50}
    return save_model(path, nodes, {"x": [1, 192, 4, 4]}, ["y"], weights | {"table": noise(1000, 100)})


@pytest.mark.parametrize("flags", ["", "--target cortex-m4 --optimize memory"])
@pytest.mark.parametrize("quantized", [False, True])
def test_inspect_foretells_the_bundle(quantized, flags, tmp_path):
    model = heavy(tmp_path / "m.onnx")
    if quantized:
        samples = save_array(tmp_path / "x.npy", noise(4, 1, 192, 4, 4))
        tenon("quantize", model, "-o", model := tmp_path / "q.onnx", "--calibration", samples, "--activations", "int8")
    tenon("compile", model, "-o", tmp_path / "m.tenon", *flags.split())
    foretold, found = describe(model, *flags.split()), describe(tmp_path / "m.tenon")
    assert [foretold[key] for key in MEMORY] == [found[key] for key in MEMORY]
    assert foretold["flash_bytes"] == (tmp_path / "m.tenon").stat().st_size


def test_inspect_sees_equal_weights_in_other_layouts(tmp_path):
    w = noise(256, 256)
    nodes = [node("Conv", "x filters", "a"), node("Flatten", "a", "b"), node("MatMul", "b w", "y")]
    model = save_model(
        tmp_path / "m.onnx", nodes, {"x": [1, 256, 1, 1]}, ["y"], {"filters": w.T[..., None, None], "w": w}
    )
    assert describe(model)["weight_bytes"] < 2 * w.nbytes


@pytest.mark.parametrize("command", ["quantize", "compile"])
@pytest.mark.parametrize("flags", [[], ["--channels-first", "x"]])
def test_simulate_takes_open_sizes_from_the_quantised_model(command, flags, tmp_path):
    nodes = [node("MatMul", "x w", "y")]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ["n", "h", "w", 3]}, ["y"], {"w": noise(3, 8)})
    x, result = noise(20, 2, 5, 6, 3), tmp_path / "result"
    calibration = save_array(tmp_path / "c.npy", x.transpose(0, 1, 4, 2, 3) if flags else x)
    tenon(command, model, "-o", result, "--input-shape", "2,5,6,3", "--calibration", calibration, *flags)
    args = ["simulate", model, result, save_array(tmp_path / "x.npy", x), "--json"]
    assert tenon(*args) == tenon(*args, "--input-shape", "2,5,6,3")
    assert json.loads(tenon(*args))["outputs"][0]["sqnr_db"] > 30


def test_simulate_gives_its_verdict_first_on_any_threads(tmp_path):
    model, other = convnet(tmp_path / "m.onnx", 1), convnet(tmp_path / "other.onnx", 2)
    samples = save_array(tmp_path / "x.npy", noise(20, *SHAPE))
    tenon("quantize", model, "-o", tmp_path / "q.onnx", "--calibration", samples)
    one, three = (
        json.loads(tenon("simulate", model, tmp_path / "q.onnx", samples, "--json", "--threads", n)) for n in (1, 3)
    )
    assert three == one | {"threads": 3}
    good, poor = (tenon("simulate", m, tmp_path / "q.onnx", samples).splitlines()[0] for m in (model, other))
    assert good.startswith("Verdict:") and f"{one['outputs'][0]['sqnr_db']:.1f} dB" in good
    assert "POOR" in poor and "POOR" not in good


@pytest.mark.parametrize("command", ["compile {} -o out", "emit-c {} -o out", "run {} x.npy", "simulate {0} {0} x.npy"])
def test_neos_prefix_comes_once_and_first(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", noise(1))
    message = refusal(*command.format("x.npy").split())
    assert message.startswith("tenon: error: InputConfiguration: x.npy: ") and message.count("InputConfiguration") == 1
