"""Measurements, and the ratios that follow from them."""

import statistics
from dataclasses import dataclass, field

from bench import tenon

# Keeps a time positive when a model is so quick that noise in the call overhead exceeds it.
MIN_SHARE_AFTER_OVERHEAD = 0.1


@dataclass
class Timing:
    """How one engine did on one model."""

    rounds_ms: list[float] = field(default_factory=list)
    wrong: str | None = None  # how its output differs from the expected one
    error: str | None = None  # why it did not run
    crashed: bool = False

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
    def tenon_failed(self) -> bool:
        """A refusal is no failure: it is reported, and the model is left out of the mean."""
        return bool(self.timings[tenon.NAME].wrong) or self.timings[tenon.NAME].crashed
