"""Measurements, and the scores and ratios that follow from them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bench import tenon

DIGITS = 3  # significant ones, of a time
STEADY_TURNS = 4
STEADY_SPREAD = 1.05


@dataclass(frozen=True)
class Start:
    """What a fresh process needs to give its first result."""

    ms: float
    peak_mib: float  # resident

    def less(self, other: "Start") -> "Start":
        return Start(max(self.ms - other.ms, 0), max(self.peak_mib - other.peak_mib, 0))


@dataclass
class Timing:
    """How one engine did on one model."""

    turns_ms: list[float] = field(default_factory=list)  # the median of each turn
    wrong: str | None = None  # how its output differs from the expected one
    error: str | None = None  # why it did not run
    crashed: bool = False
    start: Start | None = None

    @property
    def failure(self) -> str | None:
        return self.error or self.wrong

    @property
    def counts(self) -> bool:
        return bool(self.turns_ms) and not self.failure

    @property
    def ms(self) -> float:
        """The second-quickest turn: other work on the machine only adds time, and the quickest may be a fluke.
        It is rounded here, so that a ratio is the quotient of the times as they are printed."""
        return float(f"{sorted(self.turns_ms)[:2][-1]:.{DIGITS}g}")

    @property
    def steady(self) -> bool:
        """Whether the next quickest turns confirm the score, so that another run is likely to give it again."""
        turns = sorted(self.turns_ms)
        return len(turns) >= STEADY_TURNS and turns[STEADY_TURNS - 1] <= STEADY_SPREAD * turns[1]


@dataclass(frozen=True)
class Result:
    """How every engine did on one model, at one thread count."""

    model: str
    group: str
    threads: int
    timings: dict[str, Timing]

    @property
    def peers(self) -> dict[str, Timing]:
        """Those that gave the right output."""
        return {name: timing for name, timing in self.timings.items() if name != tenon.NAME and timing.counts}

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=lambda name: self.timings[name].ms, default=None)

    @property
    def compared(self) -> tuple[Timing, Timing] | None:
        """Tenon's timing and the fastest peer's, if both count."""
        ours = self.timings[tenon.NAME]
        return (ours, self.timings[self.fastest_peer]) if self.fastest_peer and ours.counts else None

    @property
    def speed_up(self) -> float | None:
        return self.compared[1].ms / self.compared[0].ms if self.compared else None

    @property
    def steady(self) -> bool:
        return all(timing.steady for timing in self.compared or ())

    @property
    def tenon_failed(self) -> bool:
        """A refusal is no failure: it is reported, and the model is left out of the mean."""
        return bool(self.timings[tenon.NAME].wrong) or self.timings[tenon.NAME].crashed


@dataclass
class Run:
    """All that one run of the benchmark found."""

    command: str
    cpu: str  # names the run's table on the page
    features: str  # of the machine
    versions: dict[str, str]  # of each engine, Tenon first
    results: list[Result] = field(default_factory=list)
    finished: bool = False

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")


def _read_result(fields: dict[str, Any]) -> Result:
    timings = {
        name: Timing(**x | {"start": x["start"] and Start(**x["start"])}) for name, x in fields["timings"].items()
    }
    return Result(fields["model"], fields["group"], fields["threads"], timings)


def load_run(path: Path) -> Run:
    fields = json.loads(path.read_bytes())
    return Run(**fields | {"results": list(map(_read_result, fields["results"]))})
