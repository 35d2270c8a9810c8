"""Runs one fuzzer. On first use, makes its corpus from the files that the tests kept."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import h5py

HERE = Path(__file__).resolve().parent
MAX_BYTES = 32768
OPTIONS = [f"-max_len={MAX_BYTES}", "-timeout=10", "-malloc_limit_mb=1024", "-rss_limit_mb=3072"]


def keras_config(path: Path) -> bytes:
    """A model's architecture, with the version of Keras in it. Empty if the file is damaged."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                config, about = archive.read("config.json"), json.loads(archive.read("metadata.json"))
        else:
            with h5py.File(path) as file:
                config, about = file.attrs["model_config"], dict(file.attrs)
        model = {**json.loads(config), "keras_version": about["keras_version"]}
        return json.dumps(model, separators=(",", ":")).encode()
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile):
        return b""


# For each target, the suffixes of the files that seed it, and what makes a seed of one.
SEEDS: dict[str, tuple[tuple[str, ...], Callable[[Path], bytes]]] = {
    "onnx": ((".onnx",), Path.read_bytes),
    "tflite": ((".tflite",), Path.read_bytes),
    "keras": ((".h5", ".keras"), keras_config),
}


def make_corpus(fuzzer: Path, target: str, kept: Path, corpus: Path) -> None:
    """Keeps only the seeds that reach something new."""
    suffixes, make_seed = SEEDS[target]
    with tempfile.TemporaryDirectory() as seeds:
        for path in kept.iterdir():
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
