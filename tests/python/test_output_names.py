"""A result is never written under a suffix that promises another format, by the command or the module."""

import re

import pytest
from cli_models import classifier, noise
from command import refusal
from command import tenon as command
from module import tenon

FOREIGN = [
    ".tflite",
    ".tfl",
    ".cc",
    ".TFLite",
    ".h5",
    ".hdf5",
    ".keras",
    ".nef",
    ".bie",
    ".pt",
    ".pb",
    ".tar.gz",
    ".npy",
    ".c",
]
WRITERS = {
    "convert absent.onnx": ".onnx",
    "quantize absent.onnx --calibration absent.npy": ".onnx",
    "quantize absent.onnx --calibration absent.npy --ranges-out ranges.json": ".onnx",
    "compile absent.onnx": ".tenon",
    "compile --config absent.json": ".tenon",
    "compile absent.onnx --format hex": ".hex",
    "combine absent.tenon": ".tenon",
}


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("line", "own"), WRITERS.items())
def test_another_formats_suffix_is_refused_before_anything_is_read(line, own, work):
    for suffix in {*FOREIGN, ".onnx", ".ONNX", ".tenon", ".hex"}:
        message = refusal(*line.split(), "-o", f"out{suffix}")
        assert ("absent" if suffix.lower() == own else f"end the name in {own}") in message
    assert not list(work.iterdir())


@pytest.mark.parametrize("name", ["out", "out.bin", "out.v2", "out.tflite.new", "models.h5/out", "tflite"])
def test_other_names_are_free(name, work):
    (work / "models.h5").mkdir()
    model = classifier(work / "m.onnx")
    command("convert", model, "-o", name)
    assert (work / name).read_bytes() == tenon.convert(model)
    command("compile", model, "-o", name)
    assert (work / name).read_bytes() == bytes(tenon.compile(model))


def test_the_module_refuses_alike(work):
    model = classifier(work / "m.onnx")
    samples = iter(noise(3, 1, 4))
    attempts = [
        ("a.tflite", ".onnx", lambda path: tenon.convert("absent.onnx", path)),
        ("a.TENON", ".onnx", lambda path: tenon.quantize(model, samples, path)),
        ("a.onnx", ".tenon", lambda path: tenon.compile(model, calibration=samples, output=path)),
        ("a.tenon", ".hex", lambda path: tenon.compile("absent.onnx", format="hex", output=path)),
        ("a.keras", ".onnx", tenon.convert(model).save),
        ("a.onnx", ".tenon", tenon.compile(model).save),
        ("a.tenon", ".hex", tenon.compile(model, format="hex").save),
    ]
    for path, own, attempt in attempts:
        with pytest.raises(tenon.FileError, match=re.escape(f"end the name in {own}")):
            attempt(path)
    assert len(list(samples)) == 3 and list(work.iterdir()) == [model]
