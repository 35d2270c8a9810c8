"""Runs one fuzzer. On first use, makes its corpus from the files that the tests kept."""

import argparse
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

HERE = Path(__file__).resolve().parent
MAX_BYTES = 32768
OPTIONS = [f"-max_len={MAX_BYTES}", "-timeout=10", "-malloc_limit_mb=1024", "-rss_limit_mb=3072"]


def hdf5_tables(file: h5py.File) -> dict[str, Any]:
    shapes, attributes = {}, {}

    def visit(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            shapes[path] = item.shape
        for key, value in item.attrs.items():
            if key != "model_config" and not isinstance(value, h5py.Empty):
                attributes[f"{path}@{key}"] = [str(text) for text in np.atleast_1d(value).astype(str)]

    visit("", file)
    file.visititems(visit)
    return {"shapes": shapes, "attributes": attributes}


def keras_model(path: Path) -> bytes:
    """A Keras file in the form that targets/keras.c reads. Empty if it is damaged."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive, h5py.File(archive.open("model.weights.h5")) as file:
                config = json.loads(archive.read("config.json")) | json.loads(archive.read("metadata.json"))
                assets = {name: archive.read(name).decode() for name in archive.namelist() if name.endswith(".txt")}
                model = {"architecture": config, "assets": assets, **hdf5_tables(file)}
        else:
            with h5py.File(path) as file:
                model = {"model_config": json.loads(file.attrs["model_config"]), **hdf5_tables(file)}
        return json.dumps(model, separators=(",", ":")).encode()
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile):
        return b""


def small_bundle(path: Path) -> bytes:
    """Some kinds of step come only with large weights. Those are dropped, and working memory takes their place."""
    data = bytearray(path.read_bytes())
    if len(data) <= MAX_BYTES or struct.unpack_from("<I", data, 12)[0]:  # a packed bundle has flags
        return bytes(data)
    models, model_count, weights, weight_bytes = struct.unpack_from("<4Q", data, 40)
    struct.pack_into("<Q", data, 64, 0)
    for model in range(models, models + 136 * model_count, 136):
        own_bytes, buffers, buffer_count = struct.unpack_from("<3Q", data, model + 32)
        struct.pack_into("<Q", data, model + 32, max(own_bytes, weight_bytes))
        for buffer in range(buffers, buffers + 16 * buffer_count, 16):
            data[buffer] = 3 if data[buffer] == 1 else data[buffer]
    return bytes(data[:weights])


def kneron_config(path: Path) -> bytes:
    """A config file, naming the one model that its fuzzer can find."""
    return re.sub(rb'"[^"]*\.onnx"', b'"model.onnx"', path.read_bytes())


# For each target, the suffixes of the files that seed it, and what makes a seed of one.
SEEDS: dict[str, tuple[tuple[str, ...], Callable[[Path], bytes]]] = {
    "onnx": ((".onnx",), Path.read_bytes),
    "tflite": ((".tflite",), Path.read_bytes),
    "keras": ((".h5", ".keras"), keras_model),
    "bundle": ((".tenon",), small_bundle),
    "samples": ((".npy", ".npz", ".csv", ".txt", ".json", ".wav", ".bin", ".dat"), Path.read_bytes),
    "input_params": ((".json",), kneron_config),
    "batch_params": ((".json",), kneron_config),
}


def make_corpus(fuzzer: Path, target: str, kept: Path, corpus: Path) -> None:
    """Keeps only the seeds that reach something new."""
    suffixes, make_seed = SEEDS[target]
    with tempfile.TemporaryDirectory() as seeds:
        for path in [*kept.iterdir(), *(HERE.parent / "tests/bundles").iterdir()]:  # those are of format 1
            if path.suffix in suffixes and 0 < len(seed := make_seed(path)) <= MAX_BYTES:
                Path(seeds, path.name).write_bytes(seed)
        subprocess.run([fuzzer, *OPTIONS, f"-artifact_prefix={corpus}-", "-merge=1", corpus, seeds], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="holds the fuzzers and the folder 'kept'")
    parser.add_argument("target", choices=SEEDS)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="for libFuzzer")
    args = parser.parse_args()

    os.environ.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")
    fuzzer = args.build.resolve() / f"fuzz_{args.target}"
    corpus, findings = (args.build / folder / args.target for folder in ("corpus", "findings"))
    corpus.mkdir(parents=True, exist_ok=True)
    findings.mkdir(parents=True, exist_ok=True)
    if not any(corpus.iterdir()):
        make_corpus(fuzzer, args.target, args.build / "kept", corpus)
    options = [*OPTIONS, f"-artifact_prefix={findings}/", "-print_final_stats=1"]
    if (words := HERE / "targets" / f"{args.target}.dict").exists():
        options.append(f"-dict={words}")
    return subprocess.call([fuzzer, *options, *args.options, corpus])


if __name__ == "__main__":
    sys.exit(main())
