"""Awkward paths, layer names and locales, through every command, tenon-run, and a program that calls the library."""

import json
import os
import re
import subprocess
import unicodedata
from html.parser import HTMLParser

import keras_files
import numpy as np
import onnx
import pytest
import tflite_files
from cli_models import noise, save_array, save_model
from command import TENON, assert_matches, describe, refusal, run
from damage import pack
from emitted import STRICT, tool
from keras_files import layer
from onnx import helper

RUNNER, HOST = TENON.with_name("tenon-run"), TENON.parent / "tests/unit/locale_host"
BIDI = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
PIXELS = ["--mean", "0.5,1.25,2", "--std", "63.5", "--image-layout", "nchw"]

# The name of a folder and of the files in it; a name for layers and tensors; the locale, and how it writes a half.
CASES = {
    "spaces and markup": ("a b  'c' =%s", "</script><b a='&amp;\"> */ /* ??/ %s%n $@ \\", "C", "0.5"),
    "other alphabets": ("модель 模型 🙂", "слой 层 🙂", "POSIX", "0.5"),
    "Latin-1": (os.fsdecode(b"gr\xf6\xdfe \xff"), "größe \x7f\x85\x9b2J", "de_DE.ISO-8859-1", "0,5"),
    "Turkish": ("İı \u202egpj.", f"Iİı{BIDI}\u2028", "tr_TR.UTF-8", "0,5"),
    "terminal codes": ("\x1b[2J\t", "\x1b]0;title\x07\r\b\n#error \\\n", "xx_XX.UTF-8", "0.5"),
}


def is_harmless(character):
    return unicodedata.category(character) not in ("Cc", "Zl", "Zp") and character not in BIDI


def shown(text):
    return "".join(c if is_harmless(c) and unicodedata.category(c) != "Cs" else "?" for c in text)


def harmless_text(data):
    text = data.decode()
    assert all(map(is_harmless, text.replace("\n", ""))), ascii(text)
    return text


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.text = ""
        self.feed(text)

    def handle_data(self, data):
        self.text += data


class Place:
    """A folder with a model in it, and programs that run in the locale."""

    def __init__(self, root, stem, name, locale, half):
        self.stem, self.name, self.half, self.folder = stem, name, half, root / stem
        self.folder.mkdir()
        language, _, encoding = locale.partition(".")
        if half != "0.5":
            subprocess.run(["localedef", "-i", language, "-f", encoding, root / locale], check=True)
        # With LOCPATH set, glibc's newlocale leaks its copy of it, and libp11-kit calls that as it loads.
        (root / "leaks").write_text("leak:argz_add_sep\n")
        leaks = f"suppressions={root / 'leaks'}:print_suppressions=0"
        self.environment = os.environ | {"LC_ALL": locale, "LOCPATH": str(root), "LSAN_OPTIONS": leaks}
        self.input, self.output = f"in{name}", f"out{name}"
        nodes = [
            helper.make_node("Conv", [self.input, "w"], ["a"], name=name),
            helper.make_node("LeakyRelu", ["a"], [self.output], name=f"{name}2", alpha=0.25),
        ]
        plain = save_model(root / "m.onnx", nodes, {self.input: [1, 3, 4, 4]}, [self.output], {"w": noise(2, 3, 3, 3)})
        self.model = plain.rename(self.file(".onnx"))
        self.samples = save_array(self.file(".npy"), noise(4, 1, 3, 4, 4))
        self.bundle, self.quantized = self.file(".tenon"), self.file(".int8.onnx")
        self.run("compile", self.model, "-o", self.bundle)
        self.run("quantize", self.model, "-o", self.quantized, "--calibration", self.samples)

    def file(self, suffix):
        return self.folder / (self.stem + suffix)

    def run(self, *words, program=TENON, status=0):
        done = subprocess.run([program, *words], capture_output=True, env=self.environment)
        assert done.returncode == status, done.stderr
        messages = harmless_text(done.stderr)
        return messages if status else harmless_text(done.stdout)

    def host(self, job, model, *words):
        output = self.file(f".{job}")
        assert self.run(job, model, output, *words, program=HOST) == self.half
        return b"".join(path.read_bytes() for path in (sorted(output.iterdir()) if output.is_dir() else [output]))


@pytest.fixture(scope="module", params=CASES)
def place(request, tmp_path_factory):
    return Place(tmp_path_factory.mktemp("text"), *CASES[request.param])


@pytest.mark.parametrize("program", [TENON, RUNNER], ids=["tenon", "tenon-run"])
def test_using_a_bundle(place, program):
    def run(*words, **options):
        return place.run(*words, program=program, **options)

    summary = run("inspect", place.bundle)
    assert shown(place.bundle.name) in summary and shown(place.input) in summary
    assert json.loads(run("inspect", place.bundle, "--json"))["Outputs"][0]["name"] == place.output
    assert shown(place.output) in run("run", place.bundle, f"{place.input}={place.samples}")
    run("run", place.bundle, place.samples, "--output-dir", place.file(".results"))
    assert np.load(place.file(".results") / "output_0.npy").shape == (4, 1, 2, 2, 2)
    profile = ["bench", place.bundle, "--profile", "--time", "0.001"]
    assert shown(place.name) in run(*profile)
    assert any(step["layer"].startswith(place.name) for step in json.loads(run(*profile, "--json"))["steps"])
    assert shown(place.stem) in run("run", place.bundle, place.file(".missing"), status=1)
    assert "the model takes" in run("run", place.bundle, place.samples, place.samples, status=1)
    assert shown(place.stem) in run(place.stem, status=2)


def test_reading_and_writing_models(place):
    assert shown(place.name) in place.run("inspect", place.model)
    for stage in "graph", "program":
        place.run("inspect", place.model, "--dump", stage)
    place.run("convert", place.model, "-o", place.file(".converted"))
    assert onnx.load_from_string(place.file(".converted").read_bytes()).graph.output[0].name == place.output

    ranges, again = place.file(".json"), place.file(".again")
    place.run("quantize", place.model, "-o", again, "--calibration", place.samples, "--ranges-out", ranges)
    assert place.input in json.loads(harmless_text(ranges.read_bytes()))
    place.run("quantize", place.model, "-o", again, "--ranges-in", ranges, "--keep-float", place.name)

    place.run("keygen", "-o", place.file(".key"))
    place.run("combine", place.bundle, "-o", place.file(".secret"), "--key-file", place.file(".key"))
    assert shown(place.output) in place.run("inspect", place.file(".secret"), "--key-file", place.file(".key"))


def test_emitted_c(place):
    place.run("emit-c", place.model, "-o", place.file(".c"))
    assert all(harmless_text(path.read_bytes()).isascii() for path in place.file(".c").iterdir())
    tool("cc", *STRICT, "-fsyntax-only", place.file(".c") / "model.c")


def test_simulation(place):
    words = ["simulate", place.model, place.quantized, place.samples]
    assert shown(place.name) in place.run(*words)
    assert json.loads(place.run(*words, "--json"))["outputs"][0]["name"] == place.output
    text = Page(harmless_text(place.host("report", *words[1:]))).text
    assert shown(place.output) in text and shown(place.model.name) in text
    assert re.search(r"\d\.\d dB", text) and not re.search(r"\d,\d", text.partition("Quantisation report")[2])


@pytest.mark.parametrize("suffix", [".tar.gz", ".zip"])
def test_names_inside_archives(place, suffix):
    """Older zip programs store a name's bytes as they are."""
    name, archive = f"{place.stem}/{place.model.name}", place.file(suffix)
    stand_in = "n" * (len(os.fsencode(name)) - 5) + ".onnx"
    data = pack(suffix, {stand_in if suffix == ".zip" else name: place.model.read_bytes()})
    versions = [data.replace(stand_in.encode(), os.fsencode(name))]
    if suffix == ".zip" and "Cs" not in map(unicodedata.category, name):
        versions.append(pack(suffix, {name: place.model.read_bytes()}))
    for data in versions:
        archive.write_bytes(data)
        place.run("compile", archive, "-o", place.file(".unpacked"))
        assert place.file(".unpacked").read_bytes() == place.host("compile", archive) == place.bundle.read_bytes()


def test_a_program_in_the_locale_gets_the_commands_bytes(place):
    def written(command, option, *words):
        place.run(command, place.model, option, place.file(".out"), *words)
        return place.file(".out").read_bytes()

    calibration = ["--calibration", place.samples, "--percentile", "99.5", "--io-type", "INT8", *PIXELS]
    assert place.host("convert", place.model, *PIXELS) == written("convert", "-o", *PIXELS)
    assert place.host("quantize", place.model, *calibration) == written("quantize", "-o", *calibration)
    ranges = written("quantize", "--ranges-out", "-o", place.file(".unused"), *calibration)
    assert place.host("ranges", place.model, *calibration) == ranges
    reuse = ["--ranges-in", place.file(".ranges")]
    assert place.host("compile", place.model, *reuse) == written("compile", "-o", *reuse)

    model = place.file(".quantize")
    assert place.host("inspect", model).decode() == place.run("inspect", model, "--json")
    assert re.search(rb"scale=0\.\d", place.host("graph", model))
    place.run("emit-c", model, "-o", place.file(".ours"))
    assert place.host("emit-c", model) == b"".join(path.read_bytes() for path in sorted(place.file(".ours").iterdir()))
    pair = [place.model, place.quantized, place.samples]
    assert place.host("simulate", *pair).decode() == place.run("simulate", *pair, "--json")


def test_names_from_keras_and_tflite(place, tmp_path):
    inner = layer("Dense", place.name, units=2)
    layers = [layer("InputLayer", "x", batch_shape=[None, 3]), inner]
    datasets = {f"layers/dense/vars/{index}": array for index, array in enumerate(keras_files.WEIGHTS["dense"])}
    model = keras_files.write_zip(tmp_path / "m.keras", layer("Sequential", "model", layers=layers), datasets)
    assert place.name in [each["name"] for each in json.loads(place.host("inspect", model))["layers"]]
    flat = tflite_files.single("ABS", [tflite_files.Fed(noise(2), {"name": place.input})]).save(tmp_path)
    assert json.loads(place.host("inspect", flat))["Inputs"][0]["name"] == place.input


def test_onnx_names_go_on_after_a_nul(tmp_path):
    """Cut short, the first two would be one name, and the third would be an input that is left out."""
    nodes = [helper.make_node("Neg", ["x"], ["a\0one"]), helper.make_node("Abs", ["x"], ["a\0two"])]
    nodes.append(helper.make_node("Gemm", ["a\0one", "a\0two", "\0bias"], ["y\0z"]))
    x, bias = noise(2, 2), noise(2)
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [2, 2]}, ["y\0z"], {"\0bias": bias})
    assert_matches(run(model, [x], tmp_path), [-x @ abs(x) + bias])
    assert describe(model)["Outputs"][0]["name"] == "y\x1az"


def test_a_nul_in_a_keras_name_is_refused(tmp_path):
    def saved(name, output, kind="Activation", **config):
        only = (layer(kind, name, activation="relu", **config), ["x", 0, 0, {}])
        return keras_files.write_h5(tmp_path / "m.h5", keras_files.functional(only, output=[output, 0, 0]), {})

    assert r'a NUL in "a\u0000b"' in refusal("inspect", saved("a", "a\0b"))
    assert r'a NUL in "name\u0000"' in refusal("inspect", saved("a", "a", **{"name\0": "b"}))
    assert describe(saved(r"a\u0000", r"a\u0000"))["Outputs"][0]["name"] == r"a\u0000"
    bytecode = saved("a", "a", "Lambda", function=["c\1\0", None, None])
    assert "Lambda" in refusal("convert", bytecode, "-o", tmp_path / "out")


def test_a_nul_in_a_tflite_name_is_refused(tmp_path):
    flat = tflite_files.single("ABS", [tflite_files.Fed(noise(2), {"name": "a\0b"})]).save(tmp_path)
    assert "a NUL after 'a'" in refusal("inspect", flat)
