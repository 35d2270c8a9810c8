"""What the benchmark knows about a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MAIN_GROUPS = ("float32", "int8", "tiny")
GROUPS = (*MAIN_GROUPS, "other-float32", "other-int8")
SQNR_FLOOR_DB = 20  # so that a poor quantiser cannot excuse a wrong engine


def sqnr_db(got: Array, want: Array) -> float:
    signal, noise = (np.square(x, dtype=np.float64).sum() for x in (want, got.astype(np.float64) - want))
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(signal / noise))


def channels_last(images: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(images, 1, -1))


class EngineError(Exception):
    """An engine could not load or run a model."""


@dataclass(frozen=True)
class ModelFile:
    path: Path
    inputs: list[Array]  # in the file's own order and layout


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    source: ModelFile  # what Tenon compiles
    for_peers: list[ModelFile]  # forms of the same model; a peer takes the first that it can run
    expected: list[Array]  # the source framework's outputs
    tolerances: list[float]  # the largest error allowed in each output
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of the inputs, if the source leaves them open
    constants: dict[str, Array] = field(default_factory=dict)  # inputs of the source to freeze
    least_sqnr_db: float | None = None  # if set, it replaces the tolerances

    def mismatch(self, outputs: Sequence[Array], slack: float) -> str | None:
        """Says how the outputs are wrong, if they are off by more than `slack` times the allowed error."""
        have, need = ([list(x.shape) for x in side] for side in (outputs, self.expected))
        if have != need:
            return f"the outputs' shapes are {have}, not {need}"
        if self.least_sqnr_db is not None:
            worst = np.min([sqnr_db(got, want) for got, want in zip(outputs, self.expected, strict=True)])
            least = max(self.least_sqnr_db - 20 * np.log10(slack), SQNR_FLOOR_DB)
            return None if worst >= least else f"the SQNR is {worst:.1f} dB, where {least:.1f} dB is needed"
        for index, (got, want, tolerance) in enumerate(zip(outputs, self.expected, self.tolerances, strict=True)):
            error = np.abs(got.astype(np.float64) - want).max(initial=0)
            if not error <= slack * tolerance:
                return f"output {index} is off by {error:.3g}, where {slack * tolerance:.3g} is allowed"
        return None
