"""Makes the files of the peers that read only their own format."""

import dataclasses
import functools
import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.metadata import distribution, version
from pathlib import Path

from bench import networks
from bench.cache import cached, modules
from bench.case import Case, ModelFile
from bench.peers import NCNN, TVM, Peer
from bench.write_ncnn import ncnn_inputs, to_ncnn

TVM_MODELS = ("trivial", "squeezenet-1.1", "mobilenet-v3-small")
ENCODERS = {"minilm-l6": networks.minilm_l6}  # written for ncnn from their description
PATIENCE_SECONDS = 300


def _run_pnnx(model: Path) -> dict[str, bytes]:
    """The files' contents by suffix, or nothing if pnnx fails. `.axes` lists each input's and output's batch axis."""
    program = distribution("pnnx").locate_file("pnnx/pnnx")  # the program needs no PyTorch; the Python module does
    with tempfile.TemporaryDirectory() as work:
        Path(work, "model.onnx").write_bytes(model.read_bytes())
        command = [str(program), "model.onnx", "fp16=0"]
        done = subprocess.run(command, cwd=work, capture_output=True, timeout=PATIENCE_SECONDS)
        if done.returncode != 0 or not Path(work, "model.ncnn.param").exists():
            return {}
        axes = re.findall(rb"batch_index=(\d+)", Path(work, "model_ncnn.py").read_bytes())  # its example of use
        files = {suffix: Path(work, "model.ncnn" + suffix).read_bytes() for suffix in (".param", ".bin")}
        return files | {".axes": json.dumps(list(map(int, axes))).encode()}


def _for_ncnn(name: str, model: ModelFile, cache: Path) -> ModelFile:
    """A failure leaves empty files, so that it is cached too."""
    convert = functools.cache(lambda: to_ncnn(ENCODERS[name]()) if name in ENCODERS else _run_pnnx(model.path))

    def file(suffix: str) -> Path:
        sources = [model.path, *modules("convert", "write_ncnn")]
        return cached(cache, f"{name}-{version('pnnx')}{suffix}", sources, lambda: convert().get(suffix, b""))

    param, _, _ = map(file, (".param", ".bin", ".axes"))
    return ModelFile(param, ncnn_inputs(*model.inputs) if name in ENCODERS else model.inputs)


def _compile_with_tvm(model: Path) -> bytes:
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    with target, tempfile.TemporaryDirectory() as work:
        fused = tvm.relax.get_pipeline("zero")(from_onnx(onnx.load(model)))
        library = Path(work, "model.so")
        tvm.compile(fused, target).export_library(str(library))
        return library.read_bytes()


def _for_tvm(name: str, model: ModelFile, cache: Path) -> ModelFile:
    library, sources = f"{name}-{version(TVM.package)}.so", [model.path, *modules("convert")]
    return ModelFile(cached(cache, library, sources, lambda: _compile_with_tvm(model.path)), model.inputs)


def with_converted_files(case: Case, peers: Sequence[Peer], cache: Path) -> Case:
    """Only float32 ONNX models are converted: neither peer would get the same quantisation as the others."""
    model = next((model for model in case.for_peers if model.path.suffix == ".onnx"), None)
    if not model or not case.group.endswith("float32"):
        return case
    files = [_for_ncnn(case.name, model, cache)] if NCNN in peers else []
    if TVM in peers and case.name in TVM_MODELS:
        files.append(_for_tvm(case.name, model, cache))
    return dataclasses.replace(case, for_peers=case.for_peers + files)
