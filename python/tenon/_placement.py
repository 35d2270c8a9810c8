"""The way back from an input's coordinates to those of its image."""

import ctypes
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenon._errors import InputError
from tenon._library import PlacementInfo, lib


@dataclass(frozen=True)
class Placement:
    """From `Port.placement`. The frame's x is x[0] * input x + x[1] * input y + x[2], and its y is the same with `y`.

    Pixel i spans i to i + 1. `width` and `height` are the frame's.
    """

    x: tuple[float, ...]
    y: tuple[float, ...]
    width: int
    height: int

    def to_frame(self, boxes: ArrayLike) -> NDArray[np.float32]:
        """Maps boxes, each a left, top, right and bottom along the last axis, and clips them to the frame."""
        result = np.array(boxes, np.float32, order="C")
        if result.shape[-1:] != (4,):
            raise InputError(f"boxes have 4 numbers along their last axis, but these have the shape {result.shape}")
        info = ctypes.byref(PlacementInfo(self.x, self.y, self.width, self.height))
        for box in range(result.ctypes.data, result.ctypes.data + result.nbytes, 4 * result.itemsize):
            lib.tenon_box_to_frame(info, box, box)
        return result
