"""What a detector found in one image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tenon._placement import Placement


@dataclass(frozen=True, eq=False)
class Detections:
    """From `Model.detect`, the best first. A row of `boxes` is a left, top, right and bottom in the image's pixels.

    `names` has each box's class as text, which is its number if the model names no classes.
    """

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    classes: NDArray[np.int64]
    names: list[str]

    def __len__(self) -> int:
        return len(self.scores)


def detections_in(rows: NDArray[np.float32], placement: Placement, names: Sequence[str]) -> Detections:
    rows = rows[rows[:, 4] > 0]
    classes = rows[:, 5].astype(np.int64)
    texts = [names[number] if 0 <= number < len(names) else str(number) for number in classes.tolist()]
    return Detections(placement.to_frame(rows[:, :4]), rows[:, 4].copy(), classes, texts)
