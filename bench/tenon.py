"""Compiles, runs and times a model with the `tenon` command."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench.case import Array, Case, EngineError, ModelFile

ROOT = Path(__file__).resolve().parents[1]
COMMAND = os.environ.get("TENON", str(ROOT / "build" / "tenon"))
RUN_ONCE = str(Path(COMMAND).parent / "examples" / "c" / "run_once")  # links the runtime alone
NAME = "Tenon"


class Crash(EngineError):
    """The command neither succeeded nor refused the model."""


def _call(*args: object) -> str:
    done = subprocess.run([COMMAND, *map(str, args)], capture_output=True, text=True, errors="replace")
    message = " ".join(done.stderr.split())
    if done.returncode == 1:
        raise EngineError(message)
    if done.returncode != 0:
        raise Crash(f"`tenon {args[0]}` ended with status {done.returncode}: {message}")
    return done.stdout


def _saved(path: Path, array: Array) -> Path:
    np.save(path, array)
    return path


def saved_inputs(model: ModelFile, folder: Path) -> list[Path]:
    return [_saved(folder / f"input_{index}.npy", x) for index, x in enumerate(model.inputs)]


def tenon_module() -> Any:
    """The one that was built with the command."""
    sys.path.insert(0, str(Path(COMMAND).parent / "python"))
    return importlib.import_module("tenon")


def version() -> str:
    return _call("--version").split()[-1]


def quantizer_sources() -> list[Path]:
    """A quantised model is made again when these change, rather than after every build."""
    return sorted(path for part in ("transform/quantize", "export") for path in (ROOT / "compiler" / part).rglob("*.c"))


def quantize(model: Path, samples: Path) -> bytes:
    with tempfile.TemporaryDirectory() as work:
        result = Path(work, "int8.onnx")
        _call("quantize", model, "-o", result, "--calibration", samples)
        return result.read_bytes()


class Tenon:
    """Keeps its files in the empty folder `work`."""

    def __init__(self, case: Case, threads: int, work: Path) -> None:
        bundle = self.bundle = work / "model.tenon"
        options = ["--input-shape", json.dumps(case.shapes)] if case.shapes else []
        for index, (name, value) in enumerate(case.constants.items()):
            options += ["--constant", f"{name}={_saved(work / f'constant_{index}.npy', value)}"]
        _call("compile", case.source.path, "-o", bundle, *options)
        self._arguments = [bundle, *saved_inputs(case.source, work), "--threads", threads]
        self._folder = work / "outputs"

    def outputs(self) -> list[Array]:
        _call("run", *self._arguments, "--output-dir", self._folder)
        return [np.load(self._folder / f"output_{index}.npy") for index in range(len(list(self._folder.iterdir())))]

    def median_ms(self, seconds: float) -> float:
        return float(json.loads(_call("bench", *self._arguments, "--json", "--time", seconds))["median_ms"])
