"""Makes the files of the peers that read only their own format. A failure leaves empty files, so it is cached too."""

import contextlib
import dataclasses
import functools
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import distribution, version
from pathlib import Path

from bench.cache import cached, modules
from bench.case import Case, ModelFile
from bench.peers import MNN, NCNN, Peer

PATIENCE_SECONDS = 300
# The converter's own extension module. The `mnnconvert` command around it installs a package and uploads a log.
MNN_CONVERTER = [sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)"]


@contextlib.contextmanager
def _converted(model: Path, command: Sequence[str]) -> Iterator[Path | None]:
    """The folder in which the command has run on a copy of the model, named `model`; None if it has failed."""
    with tempfile.TemporaryDirectory() as work:
        Path(work, "model" + model.suffix).write_bytes(model.read_bytes())
        done = subprocess.run(command, cwd=work, capture_output=True, timeout=PATIENCE_SECONDS)
        yield Path(work) if done.returncode == 0 else None


def _run_pnnx(model: Path) -> dict[str, bytes]:
    """The files' contents by suffix. `.axes` lists each input's and output's batch axis."""
    program = distribution("pnnx").locate_file("pnnx/pnnx")  # the program needs no PyTorch; the Python module does
    with _converted(model, [str(program), "model.onnx", "fp16=0"]) as work:
        if not work or not (work / "model.ncnn.param").exists():
            return {}
        axes = re.findall(rb"batch_index=(\d+)", (work / "model_ncnn.py").read_bytes())  # its example of use
        files = {suffix: (work / f"model.ncnn{suffix}").read_bytes() for suffix in (".param", ".bin")}
        return files | {".axes": json.dumps(list(map(int, axes))).encode()}


def _for_ncnn(name: str, model: ModelFile, cache: Path) -> ModelFile:
    convert = functools.cache(lambda: _run_pnnx(model.path))

    def file(suffix: str) -> Path:
        sources = [model.path, *modules("convert")]
        return cached(cache, f"{name}-{version('pnnx')}{suffix}", sources, lambda: convert().get(suffix, b""))

    param, _, _ = map(file, (".param", ".bin", ".axes"))
    return ModelFile(param, model.inputs)


def _for_mnn(name: str, model: ModelFile, cache: Path) -> ModelFile:
    def convert() -> bytes:
        suffix = model.path.suffix
        options = ["--framework", suffix[1:].upper(), "--modelFile", "model" + suffix, "--MNNModel", "model.mnn"]
        with _converted(model.path, MNN_CONVERTER + options) as work:
            return (work / "model.mnn").read_bytes() if work and (work / "model.mnn").exists() else b""

    path = cached(cache, f"{name}-{version(MNN.package)}.mnn", [model.path, *modules("convert")], convert)
    return ModelFile(path, model.inputs)


def with_converted_files(case: Case, peers: Sequence[Peer], cache: Path) -> Case:
    """Only float32 models are converted: neither peer would compute the same quantised model as the others."""
    if not case.for_peers or not case.group.endswith("float32"):
        return case
    model = case.for_peers[0]
    files = [_for_ncnn(case.name, model, cache)] if NCNN in peers and model.path.suffix == ".onnx" else []
    if MNN in peers:
        files.append(_for_mnn(case.name, model, cache))
    return dataclasses.replace(case, for_peers=case.for_peers + files)
