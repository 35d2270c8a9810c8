"""Measurements, and the ratios that follow from them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bench import tenon

# Keeps a time positive when a model is so quick that noise in the call overhead exceeds it.
MIN_SHARE_AFTER_OVERHEAD = 0.1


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

    rounds_ms: list[float] = field(default_factory=list)
    wrong: str | None = None  # how its output differs from the expected one
    error: str | None = None  # why it did not run
    crashed: bool = False
    start: Start | None = None

    @property
    def counts(self) -> bool:
        return bool(self.rounds_ms) and not self.wrong and not self.error

    @property
    def median_ms(self) -> float:
        return statistics.median(self.rounds_ms)

    def subtract(self, overhead_ms: float) -> None:
        self.rounds_ms = [max(ms - overhead_ms, MIN_SHARE_AFTER_OVERHEAD * ms) for ms in self.rounds_ms]


@dataclass(frozen=True)
class Result:
    """How every engine did on one model, at one thread count."""

    model: str
    group: str
    threads: int
    timings: dict[str, Timing]
    ms_at_peak: float | None = None

    @property
    def fastest_peer(self) -> str | None:
        """Among those that gave the right output."""
        peers = [name for name, timing in self.timings.items() if name != tenon.NAME and timing.counts]
        return min(peers, key=lambda name: self.timings[name].median_ms, default=None)

    @property
    def ratios(self) -> list[float]:
        """The fastest peer's time over Tenon's, round by round; empty if either has no time that counts."""
        ours = self.timings[tenon.NAME]
        if not self.fastest_peer or not ours.counts:
            return []
        return [a / b for a, b in zip(self.timings[self.fastest_peer].rounds_ms, ours.rounds_ms, strict=True)]

    @property
    def share_of_peak(self) -> float | None:
        ours = self.timings[tenon.NAME]
        return self.ms_at_peak / ours.median_ms if self.ms_at_peak and ours.counts else None

    @property
    def tenon_failed(self) -> bool:
        """A refusal is no failure: it is reported, and the model is left out of the mean."""
        return bool(self.timings[tenon.NAME].wrong) or self.timings[tenon.NAME].crashed


@dataclass(frozen=True)
class Run:
    """All that one run of the benchmark found."""

    command: str
    machine: str
    versions: dict[str, str]  # of each engine, Tenon first
    python: Start  # subtracted from each peer's start
    overheads_ms: dict[str, float]  # of calling each peer from Python
    results: list[Result] = field(default_factory=list)

    @property
    def tables(self) -> dict[int, list[Result]]:
        """The results by thread count, lowest first."""
        counts = sorted({result.threads for result in self.results})
        return {threads: [result for result in self.results if result.threads == threads] for threads in counts}

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")


def _read_result(fields: dict[str, Any]) -> Result:
    timings = {
        name: Timing(**x | {"start": x["start"] and Start(**x["start"])}) for name, x in fields["timings"].items()
    }
    return Result(fields["model"], fields["group"], fields["threads"], timings, fields["ms_at_peak"])


def load_run(path: Path) -> Run:
    fields = json.loads(path.read_bytes())
    return Run(**fields | {"python": Start(**fields["python"]), "results": list(map(_read_result, fields["results"]))})
