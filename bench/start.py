"""Measures a fresh process that runs a stored model once."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench import tenon
from bench.case import EngineError, ModelFile
from bench.peers import Peer
from bench.results import Start

FIRST_RUN = [sys.executable, "-m", "bench.first_run"]
STARTS = 3
PYTHON_STARTS = 9
KIB_PER_MIB = 1024


def measure_process(command: Sequence[object], given: bytes = b"") -> Start:
    """GNU time stands between, because Linux counts the parent's memory at a fork towards the child's peak."""
    timed = ["time", "--format", "\n%M", *map(str, command)]
    began = time.perf_counter()
    done = subprocess.run(timed, input=given, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    ms = 1000 * (time.perf_counter() - began)
    if done.returncode != 0:
        raise EngineError("in a fresh process: " + " ".join(done.stderr.decode(errors="replace").split()))
    return Start(ms, int(done.stderr.split()[-1]) / KIB_PER_MIB)


def best_of(count: int, command: Sequence[object], given: bytes = b"") -> Start:
    """Noise only adds time, and a difference of two noisy times could come out as nothing."""
    return min((measure_process(command, given) for _ in range(count)), key=lambda start: start.ms)


def measure_tenon(bundle: Path, model: ModelFile) -> Start:
    return best_of(STARTS, [tenon.RUN_ONCE, bundle], b"".join(x.tobytes() for x in model.inputs))


def measure_python() -> Start:
    """What a peer's process costs before it imports the peer."""
    return best_of(PYTHON_STARTS, FIRST_RUN)


def measure_peer(peer: Peer, model: ModelFile, python: Start) -> Start:
    with tempfile.TemporaryDirectory() as work:
        inputs = tenon.saved_inputs(model, Path(work))
        return best_of(STARTS, [*FIRST_RUN, peer.package, model.path.resolve(), *inputs]).less(python)
