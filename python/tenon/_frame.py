"""A camera's or a decoder's pixels, described for the library without a copy."""

from __future__ import annotations

import ctypes
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon._errors import InputError
from tenon._library import Image, Planes

Pixels = NDArray[np.uint8]

# In the order of tenon_pixel_format, each with the bytes of a pixel in its first plane.
FORMATS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "grey": 1, "nv12": 1, "nv21": 1, "i420": 1, "yuyv": 2}
PLANES_FORMAT = len(FORMATS)
MATRICES = ("bt601", "bt709")
# The bytes of a sample in each later plane. One sample serves a square of four pixels.
CHROMA_PLANES = {"nv12": (2,), "nv21": (2,), "i420": (1, 1)}
REVERSED = {"rgb": "bgr", "bgr": "rgb"}


class Frame:
    """Pixels in a given format. They are not copied, so each use reads what the buffer then holds.

    `pixels` is a uint8 array shaped as in OpenCV, a tuple of such arrays for separate planes, or any flat buffer. A
    flat buffer needs `width` and `height`, and `stride` if its rows are padded. `matrix` and `full_range` say how YUV
    stands for colours.
    """

    def __init__(
        self,
        pixels: Any,
        format: str,
        *,
        width: int | None = None,
        height: int | None = None,
        stride: int | None = None,
        matrix: str = "bt601",
        full_range: bool = False,
    ) -> None:
        if format not in FORMATS:
            raise InputError(f"a frame's format is one of {', '.join(FORMATS)}, not {format!r}")
        if matrix not in MATRICES:
            raise InputError(f"a frame's matrix is {' or '.join(MATRICES)}, not {matrix!r}")
        self._format, self._colors = format, (MATRICES.index(matrix), bool(full_range))
        if any(self._colors) and not self._is_yuv:
            raise InputError(f"matrix= and full_range= are for YUV frames, not for {format}")
        self._parts = [_bytes_of(part) for part in (pixels if isinstance(pixels, (tuple, list)) else [pixels])]
        count = 1 + len(CHROMA_PLANES.get(format, ()))
        if len(self._parts) not in (1, count):
            raise InputError(f"{format} has {count} plane{'s' * (count > 1)}, not {len(self._parts)}")
        if len(self._parts) == 1 == self._parts[0].ndim:
            if width is None or height is None:
                raise InputError("a flat buffer needs width= and height=")
            self._set_size(operator.index(width), operator.index(height))
            self._parts = self._cut(
                self._parts[0], self._width * FORMATS[format] if stride is None else operator.index(stride)
            )
        elif format == "i420" and len(self._parts) == 1 and (stride or _has_padded_rows(self._parts[0])):
            raise InputError(
                "one array cannot say where the chroma of a padded i420 frame lies; "
                "give its flat buffer with width=, height= and stride=, or a tuple of its planes"
            )
        elif stride is not None:
            raise InputError("stride= is for a flat buffer; an array has its own strides, so slice its padding off")
        else:
            self._take_size_from_arrays(width, height)

    @property
    def format(self) -> str:
        return self._format

    @property
    def width(self) -> int:
        return self._width

    @property
    def height(self) -> int:
        return self._height

    def __repr__(self) -> str:
        return f"<tenon.Frame {self._name}>"

    @property
    def _name(self) -> str:
        return f"{self._width}x{self._height} {self._format}"

    @property
    def _is_yuv(self) -> bool:
        return self._format in (*CHROMA_PLANES, "yuyv")

    def _set_size(self, width: int, height: int) -> None:
        self._width, self._height = width, height
        if not (0 < width <= 1 << 20 and 0 < height <= 1 << 20):
            raise InputError(f"the image is {width}x{height}; each side must be 1 to {1 << 20} pixels")
        if (self._is_yuv and width % 2) or (self._format in CHROMA_PLANES and height % 2):
            sides = "width and height" if self._format in CHROMA_PLANES else "width"
            raise InputError(f"the frame is {width}x{height}, but {self._format} needs an even {sides}")

    def _plane_shapes(self) -> list[tuple[int, int, int]]:
        chroma = [(self._height // 2, self._width // 2, size) for size in CHROMA_PLANES.get(self._format, ())]
        return [(self._height, self._width, FORMATS[self._format]), *chroma]

    def _cut(self, flat: Pixels, stride: int) -> list[Pixels]:
        """Views of the planes that follow each other in a buffer. The last row may lack its padding."""
        shapes = self._plane_shapes()
        row = self._width * FORMATS[self._format]
        if stride < row:
            raise InputError(f"the stride, {stride} bytes, is shorter than a row of {self._name}, which has {row}")
        if self._format == "i420" and stride % 2:
            raise InputError(f"the stride, {stride} bytes, must be even, since i420's later planes have half of it")
        strides = [stride * columns * size // row for _, columns, size in shapes]
        sizes = [shape[0] * step for shape, step in zip(shapes, strides, strict=True)]
        if len(flat) not in (sum(sizes), sum(sizes) - strides[-1] + shapes[-1][1] * shapes[-1][2]):
            problem = f"the buffer has {len(flat)} bytes, but {self._name} with a stride of {stride} has {sum(sizes)}"
            advice = "; give stride= for padded rows, or a tuple of planes for a padded height"
            raise InputError(problem + advice * (len(flat) > sum(sizes)))
        if not flat.flags.c_contiguous:
            raise InputError("a flat buffer's bytes must be adjacent")
        return [
            np.ndarray(shape, np.uint8, flat.data, sum(sizes[:index]), (strides[index], shape[2], 1))
            for index, shape in enumerate(shapes)
        ]

    def _take_size_from_arrays(self, width: int | None, height: int | None) -> None:
        first, size = self._parts[0], FORMATS[self._format]
        is_stacked = self._format in CHROMA_PLANES and len(self._parts) == 1
        if first.ndim < 2 or (first.shape[2:] or (1,)) != (size,) or (is_stacked and len(first) % 3):
            wanted = f"(height{' * 3 / 2' * is_stacked}, width{f', {size}' * (size > 1)})"
            raise InputError(f"an array of {self._format} has the shape {wanted}, not {first.shape}")
        self._set_size(first.shape[1], len(first) * 2 // 3 if is_stacked else len(first))
        if width not in (None, self._width) or height not in (None, self._height):
            raise InputError(f"the array holds {self._name}, which is not the width and height given")
        for part, (rows, columns, size) in zip(self._parts[1:], self._plane_shapes()[1:], strict=False):
            if part.shape not in ((rows, columns, size), (rows, columns * size)):
                raise InputError(
                    f"a later plane of {self._name} has the shape {rows, columns * size}, not {part.shape}"
                )


def _bytes_of(value: Any) -> Pixels:
    try:
        array = np.asarray(value if hasattr(value, "__array__") else memoryview(value))
    except TypeError:
        raise InputError(f"a frame takes a buffer or an array, not this {type(value).__name__}") from None
    if array.dtype != np.uint8:
        raise InputError(f"a frame's pixels must be uint8, not {array.dtype}")
    return array


def _has_padded_rows(array: Pixels) -> bool:
    return array.ndim > 1 and len(array) > 1 and array.strides[0] > array[0].size


def _with_dense_rows(plane: Pixels, copy: bool) -> Pixels:
    is_readable = plane[0].flags.c_contiguous and plane.strides[0] >= plane[0].size
    return plane if is_readable and not copy else np.array(plane, order="C")


def image_of(frame: Frame, copy: bool = False) -> Image:
    """The result keeps its pixels alive. They are copied only if asked, or if no strides describe them."""
    planes, name = frame._parts, frame.format
    if name in REVERSED and planes[0].strides[2] == -1:
        planes, name = [planes[0][..., ::-1]], REVERSED[name]
    if name in CHROMA_PLANES and len(planes) == 1:
        luma, chroma = planes[0][: frame.height], planes[0][frame.height :]
        planes = [luma, *chroma.reshape(2, frame.height // 2, -1)] if name == "i420" else [luma, chroma]
    planes = [_with_dense_rows(plane, copy) for plane in planes]
    starts = [plane.ctypes.data for plane in planes]
    strides = [plane.strides[0] for plane in planes]
    number = list(FORMATS).index(name)
    if frame._is_yuv:
        described = Planes(ctypes.sizeof(Planes), number, (*starts,), (*strides,), *frame._colors)
        image = Image(ctypes.addressof(described), frame.width, frame.height, 0, PLANES_FORMAT)
        image.owner = planes, described
    else:
        image = Image(starts[0], frame.width, frame.height, strides[0], number)
        image.owner = planes
    image.nbytes = sum(plane.nbytes for plane in planes)
    return image
