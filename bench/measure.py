"""Checks and times every engine on one model."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench import start, tenon
from bench.case import Array, Case, EngineError
from bench.peers import Peer
from bench.results import Result, Start, Timing
from bench.worker import Worker

# Dropping a fast peer for its rounding would flatter Tenon, so a peer's output may be this much further off.
PEER_SLACK = 10


class Engine(Protocol):
    def outputs(self) -> list[Array]: ...

    def median_ms(self, seconds: float) -> float: ...


@dataclass(frozen=True)
class Plan:
    peers: Sequence[Peer]
    threads: int
    rounds: int
    seconds: float  # of one engine's turn in one round
    python: Start | None = None  # if given, fresh processes are measured too, and the peers' are rid of this cost


@contextmanager
def _noting_errors(timing: Timing) -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        timing.error = str(error)
        timing.crashed = isinstance(error, tenon.Crash)


def take_turns(engines: Mapping[str, Engine], timings: Mapping[str, Timing], plan: Plan) -> None:
    """Each round starts with the next engine, so that none always follows the same one."""
    names = list(engines)
    for round_index in range(plan.rounds):
        for turn in range(len(names)):
            name = names[(round_index + turn) % len(names)]
            if not timings[name].error:
                with _noting_errors(timings[name]):
                    timings[name].rounds_ms.append(engines[name].median_ms(plan.seconds))


def _start_peers(case: Case, plan: Plan, timings: dict[str, Timing], stack: ExitStack) -> dict[str, Engine]:
    """Loads the model in each peer that can run it, and checks the outputs."""
    engines: dict[str, Engine] = {}
    for peer in plan.peers:
        for model in (model for model in case.for_peers if model.path.suffix in peer.suffixes):
            timing = timings[peer.name] = Timing()
            with _noting_errors(timing):
                engines[peer.name] = stack.enter_context(closing(Worker(peer, model, plan.threads)))
                timing.wrong = case.mismatch(engines[peer.name].outputs(), PEER_SLACK)
                if plan.python:
                    timing.start = start.measure_peer(peer, model, plan.python)
                break
    return engines


def call_overheads_ms(trivial: Case, plan: Plan) -> dict[str, float]:
    """What it costs to call each peer from Python. The plan has one thread, since waking others is the peer's own work.
    Tenon is timed in C, and nothing is taken off its time."""
    timings: dict[str, Timing] = {}
    with ExitStack() as stack:
        take_turns(_start_peers(trivial, plan, timings, stack), timings, plan)
    for name, timing in timings.items():
        if not timing.counts:
            raise EngineError(f"{name} fails on a trivial model: {timing.error or timing.wrong}")
    return {name: timing.median_ms for name, timing in timings.items()}


def measure(case: Case, plan: Plan, overheads_ms: Mapping[str, float]) -> Result:
    ours, ms_at_peak = Timing(), None
    timings = {tenon.NAME: ours}
    engines: dict[str, Engine] = {}
    with tempfile.TemporaryDirectory() as work, ExitStack() as stack:
        with _noting_errors(ours):
            compiled = engines[tenon.NAME] = tenon.Tenon(case, plan.threads, Path(work))
            ours.wrong = case.mismatch(compiled.outputs(), slack=1)
            ms_at_peak = compiled.ms_at_peak()
            if plan.python:
                ours.start = start.measure_tenon(compiled.bundle, case.source)
        take_turns(engines | _start_peers(case, plan, timings, stack), timings, plan)
    for name, timing in timings.items():
        timing.subtract(overheads_ms.get(name, 0))
    return Result(case.name, case.group, plan.threads, timings, ms_at_peak)
