"""Measures a fresh process that runs a stored model once."""

import statistics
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
PYTHON_STARTS = 5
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


def measure_tenon(bundle: Path, model: ModelFile) -> Start:
    return measure_process([tenon.RUN_ONCE, bundle], b"".join(x.tobytes() for x in model.inputs))


def measure_python() -> Start:
    """What a peer's process costs before it imports the peer."""
    starts = [measure_process(FIRST_RUN) for _ in range(PYTHON_STARTS)]
    return Start(statistics.median(x.ms for x in starts), statistics.median(x.peak_mib for x in starts))


def measure_peer(peer: Peer, model: ModelFile, python: Start) -> Start:
    with tempfile.TemporaryDirectory() as work:
        inputs = tenon.saved_inputs(model, Path(work))
        return measure_process([*FIRST_RUN, peer.package, model.path.resolve(), *inputs]).less(python)
