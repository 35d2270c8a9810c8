"""Checks and times every engine on one model."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench import tenon
from bench.case import Array, Case, EngineError
from bench.peers import Peer
from bench.results import Result, Timing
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


def _time_engines(case: Case, plan: Plan, with_tenon: bool) -> dict[str, Timing]:
    engines: dict[str, Engine] = {}
    timings: dict[str, Timing] = {}
    with ExitStack() as stack:
        if with_tenon:
            work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            with _noting_errors(timings.setdefault(tenon.NAME, Timing())):
                engines[tenon.NAME] = tenon.Tenon(case, plan.threads, work)
                timings[tenon.NAME].wrong = case.mismatch(engines[tenon.NAME].outputs(), slack=1)
        for peer in plan.peers:
            for model in (model for model in case.for_peers if model.path.suffix in peer.suffixes):
                timings[peer.name] = Timing()
                with _noting_errors(timings[peer.name]):
                    engines[peer.name] = stack.enter_context(closing(Worker(peer, model, plan.threads)))
                    timings[peer.name].wrong = case.mismatch(engines[peer.name].outputs(), PEER_SLACK)
                    break
        take_turns(engines, timings, plan)
    return timings


def call_overheads_ms(trivial: Case, plan: Plan) -> dict[str, float]:
    """What it costs to call each peer from Python. Tenon is timed in C, and nothing is taken off its time."""
    timings = _time_engines(trivial, plan, with_tenon=False)
    for name, timing in timings.items():
        if not timing.counts:
            raise EngineError(f"{name} fails on a trivial model: {timing.error or timing.wrong}")
    return {name: timing.median_ms for name, timing in timings.items()}


def measure(case: Case, plan: Plan, overheads_ms: Mapping[str, float]) -> Result:
    timings = _time_engines(case, plan, with_tenon=True)
    for name, timing in timings.items():
        timing.subtract(overheads_ms.get(name, 0))
    return Result(case.name, case.group, plan.threads, timings)
