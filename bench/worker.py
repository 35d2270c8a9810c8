"""Runs a peer in a process of its own, which is stopped between its turns.

A thread pool spins for a while after its last task. Stopped, it cannot take time from the next engine; and a peer
that crashes loses only its own result.
"""

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from typing import Any

from bench.case import Array, EngineError, ModelFile
from bench.peers import Peer

MIN_RUNS = 3
WARM_UP_SHARE = 0.1
PATIENCE_SECONDS = 120

_context = multiprocessing.get_context("forkserver")


def preload(peers: Iterable[Peer]) -> None:
    """Workers fork from a server that has imported the peers, and that has loaded no model and no TensorFlow."""
    _context.set_forkserver_preload(["__main__", "bench.worker", *(peer.module for peer in peers if peer.module)])


def _times_ms(run: Callable[[], object], seconds: float, min_runs: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < min_runs or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - start))
    return times


def _serve(pipe: Connection, peer: Peer, model: ModelFile, threads: int) -> None:
    """Sends the first run's outputs, then answers each time budget with a median."""
    for stream in (1, 2):  # the engines' logs would bury the report; errors use the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        session = peer.load(model, threads)
        session.run()
        pipe.send(session.outputs())
        while True:
            seconds = pipe.recv()
            _times_ms(session.run, WARM_UP_SHARE * seconds, 1)
            pipe.send(statistics.median(_times_ms(session.run, seconds, MIN_RUNS)))
    except Exception as error:  # each engine has exception types of its own
        pipe.send(EngineError(" ".join(str(error).split()) or type(error).__name__))


class Worker:
    def __init__(self, peer: Peer, model: ModelFile, threads: int) -> None:
        self._pipe, theirs = _context.Pipe()
        self._process = _context.Process(target=_serve, args=(theirs, peer, model, threads))
        self._process.start()
        theirs.close()

    def outputs(self) -> list[Array]:
        """Call once, before any timing."""
        return list(self._answer(PATIENCE_SECONDS))

    def median_ms(self, seconds: float) -> float:
        self._pipe.send(seconds)
        self._signal(signal.SIGCONT)
        return float(self._answer(PATIENCE_SECONDS + 2 * seconds))

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _signal(self, number: int) -> None:
        assert self._process.pid
        os.kill(self._process.pid, number)

    def _answer(self, timeout: float) -> Any:
        if not self._pipe.poll(timeout):
            raise EngineError(f"no answer in {timeout:.0f} s")
        try:
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise EngineError("its process crashed") from None
        if isinstance(answer, EngineError):
            raise answer
        self._signal(signal.SIGSTOP)
        return answer
