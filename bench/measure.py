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
CONTENDER_FACTOR = 1.25  # a peer this much slower than the fastest will not overtake it in a few more turns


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
        timing.error = str(error) or "no message"
        timing.crashed = isinstance(error, tenon.Crash)


def take_turns(engines: Mapping[str, Engine], result: Result, plan: Plan) -> None:
    """Each round starts with the next engine, so that none always follows the same one. While the ratio is unsteady,
    the engines that bear on it get up to half as many rounds again."""
    names = list(engines)
    for index in range(plan.rounds + plan.rounds // 2):
        if index >= plan.rounds:
            if result.steady or not result.compared:
                break
            limit = CONTENDER_FACTOR * result.compared[1].ms
            names = [tenon.NAME, *(name for name, timing in result.peers.items() if timing.ms <= limit)]
        for turn in range(len(names)):
            name = names[(index + turn) % len(names)]
            timing = result.timings[name]
            if not timing.failure:
                with _noting_errors(timing):
                    timing.turns_ms.append(engines[name].median_ms(plan.seconds))


def _start_peers(case: Case, plan: Plan, timings: dict[str, Timing], stack: ExitStack) -> dict[str, Engine]:
    """Loads the model in each peer that can run it, and checks the outputs."""
    engines: dict[str, Engine] = {}
    for peer in plan.peers:
        for model in (model for model in case.for_peers if model.path.suffix in peer.suffixes):
            timing = timings[peer.name] = Timing()
            with _noting_errors(timing):
                engines[peer.name] = stack.enter_context(closing(Worker(peer, model, plan.threads)))
                timing.wrong = case.mismatch(engines[peer.name].outputs(), PEER_SLACK)
                if plan.python and not timing.wrong:
                    timing.start = start.measure_peer(peer, model, plan.python)
                break
    return engines


def measure(case: Case, plan: Plan) -> Result:
    ours = Timing()
    result = Result(case.name, case.group, plan.threads, {tenon.NAME: ours})
    engines: dict[str, Engine] = {}
    with tempfile.TemporaryDirectory() as work, ExitStack() as stack:
        with _noting_errors(ours):
            compiled = engines[tenon.NAME] = tenon.Tenon(case, plan.threads, Path(work))
            ours.wrong = case.mismatch(compiled.outputs(), slack=1)
            if plan.python:
                ours.start = start.measure_tenon(compiled.bundle, case.source)
        take_turns(engines | _start_peers(case, plan, result.timings, stack), result, plan)
    return result
