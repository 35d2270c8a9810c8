"""A model's inputs and outputs, and the values that suit them."""

import ctypes
import operator
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon._errors import InputError
from tenon._library import Dims, Handle, Image, PortInfo, c_string, call, lib, readable

PIXEL_FORMATS = {(): 4, (1,): 4, (3,): 0, (4,): 2}  # tenon_pixel_format, by the axes after the height and the width


@dataclass(frozen=True)
class Port:
    """An input or an output.

    If `scale` is not None, an element q stands for (q - zero_point) * scale. Each run has its own size along the
    `bounded_axes`, from `least_shape` to `shape`. `size_names` names those sizes, and has None for the other axes.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    scale: float | None
    zero_point: int
    accepts_images: bool
    bounded_axes: tuple[int, ...]
    least_shape: tuple[int, ...]
    size_names: tuple[str | None, ...]


def describe(info: PortInfo) -> Port:
    return Port(
        name=readable(info.name),
        dtype=np.dtype(lib.tenon_dtype_name(info.dtype).decode()),
        shape=tuple(info.dims[: info.rank]),
        scale=info.scale or None,
        zero_point=info.zero_point,
        accepts_images=bool(info.preprocess),
        bounded_axes=tuple(axis for axis in range(info.rank) if info.bounded_axes >> axis & 1),
        least_shape=tuple(info.least_dims[: info.rank]),
        size_names=tuple(None if name is None else readable(name) for name in info.size_names[: info.rank]),
    )


def size_texts(port: Port) -> list[str]:
    """As --input-shape spells them."""
    return [
        f"{low}..{high}" if low < high else str(high) for low, high in zip(port.least_shape, port.shape, strict=True)
    ]


def _takes(port: Port, shape: tuple[int, ...]) -> bool:
    return shape == port.shape or (
        len(shape) == len(port.shape)
        and all(map(operator.le, port.least_shape, shape))
        and all(map(operator.le, shape, port.shape))
    )


def is_pillow_image(value: object) -> bool:
    return hasattr(value, "getbands")


def to_rgb(image: Any) -> Any:
    if image.mode[0] in "IF":  # Pillow would clip these to 255
        raise InputError(f"the image has Pillow's mode {image.mode}; scale it to 8 bits, or give its file")
    return image.convert("RGB")


def as_array(value: object, what: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{what}: {error}") from None
    if array.dtype.kind not in "biuf" or (hasattr(value, "mask") and np.ma.is_masked(value)):
        kind = f"array of {value.dtype}" if type(value) is np.ndarray else type(value).__name__
        raise InputError(f"{what}: expected an array of numbers, not this {kind}")
    return array


def input_array(value: object, port: Port, info: PortInfo, limits: int) -> NDArray[Any]:
    """A dense array of the port's type, in a shape that it takes."""
    what = f"input '{port.name}'"
    if isinstance(value, (str, os.PathLike)) or is_pillow_image(value):
        if not port.accepts_images:
            raise InputError(f"{what} takes an array; for images, give the model preprocess=, or mean= and std=")
        if isinstance(value, (str, os.PathLike)):
            decoded = Handle(lib.tenon_image_free)
            call(lib.tenon_image_read_within, c_string(value), limits, decoded.out)
            return _preprocess(decoded, port, info)  # a tenon_decoded_image starts with its tenon_image
        return _from_pixels(np.asarray(to_rgb(value)), port, info)
    array = as_array(value, what)
    if port.accepts_images and _holds_pixels(array, port):
        return _from_pixels(array, port, info)
    if not _takes(port, array.shape):
        wanted = ", ".join(size_texts(port)) + "," * (len(port.shape) == 1)
        raise InputError(f"the array's shape is {array.shape}, but {what} takes ({wanted}){_shape_advice(array, port)}")
    if array.dtype.newbyteorder("=") != port.dtype:
        if not _is_untyped(value) or (port.scale and array.dtype.kind == "f"):
            raise InputError(f"the array is {array.dtype.name}, but {what} takes {_type_advice(array, port)}")
        array = _from_python_numbers(value, port)
    elif array.dtype.kind == "b":
        array = array.view(np.uint8) != 0  # Pillow's are 0 or 255
    array = np.asarray(array, port.dtype, order="C")
    if port.accepts_images:
        sized = PortInfo.from_buffer_copy(info)
        sized.dims, sized.bytes = Dims(*array.shape), array.nbytes
        call(lib.tenon_check_scaling, ctypes.byref(sized), ctypes.c_void_p(array.ctypes.data))
    return array


def _is_untyped(value: object) -> bool:
    return all(map(_is_untyped, value)) if isinstance(value, (list, tuple)) else type(value) in (bool, int, float)


def _from_python_numbers(value: object, port: Port) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        if port.dtype.kind == "f":
            given = np.array(value, float)
            kept = np.isfinite(given.astype(port.dtype)) == np.isfinite(given)
        else:
            given = np.array(value, object)  # as floats, large integers would be rounded
            low, high = (0, 1) if port.dtype.kind == "b" else (np.iinfo(port.dtype).min, np.iinfo(port.dtype).max)
            kept = np.asarray((low <= given) & (given <= high) & (given % 1 == 0))
    if not kept.all():
        raise InputError(f"input '{port.name}' takes {port.dtype}, which cannot hold {given[~kept][0]}")
    return given.astype(port.dtype)


def _shape_advice(array: NDArray[Any], port: Port) -> str:
    if _takes(port, (1, *array.shape)):
        return "; add the batch axis with array[None]"
    if array.ndim != len(port.shape):
        return ""
    wrong = [axis for axis, size in enumerate(array.shape) if not port.least_shape[axis] <= size <= port.shape[axis]]
    if set(wrong) <= set(port.bounded_axes):
        axis = wrong[0]
        found = f"its size '{port.size_names[axis]}', along axis {axis}, is {array.shape[axis]}"
        return f"; {found}, but must be from {port.least_shape[axis]} to {port.shape[axis]}"
    if array.ndim > 1 and wrong == [0]:
        return "; that size was fixed when compiling, so split the batch, or compile with input_shape="
    return ""


def _type_advice(array: NDArray[Any], port: Port) -> str:
    if port.accepts_images and (array.dtype == np.uint8 or (array.dtype.kind in "iu" and port.dtype.kind == "f")):
        advice = "to have pixels preprocessed, give them as HxW or HxWxC uint8"
        return f"{port.dtype} values that are scaled already; {advice}"
    if port.scale:
        formula = f"round(array / {port.scale:.9g}) + {port.zero_point}"
        return f"quantised {port.dtype}; give {formula}, clipped, as that type"
    return f"{port.dtype}; give array.astype('{port.dtype}')"


def _holds_pixels(array: NDArray[Any], port: Port) -> bool:
    """Not if it might be the input's own values, with or without their batch axis."""
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in PIXEL_FORMATS:
        return False
    return not _takes(port, array.shape) and (port.dtype != np.uint8 or not _takes(port, (1, *array.shape)))


def image_of(dense: NDArray[Any]) -> Image:
    height, width = (min(side, 2**32 - 1) for side in dense.shape[:2])
    return Image(dense.ctypes.data, width, height, 0, PIXEL_FORMATS[dense.shape[2:]])


def _from_pixels(pixels: NDArray[Any], port: Port, info: PortInfo) -> NDArray[Any]:
    dense = np.ascontiguousarray(pixels)
    return _preprocess(ctypes.byref(image_of(dense)), port, info)


def _preprocess(image: object, port: Port, info: PortInfo) -> NDArray[Any]:
    dims = Dims()
    call(lib.tenon_image_shape, image, ctypes.byref(info), dims)
    result = np.empty(dims[: info.rank], port.dtype)
    scratch = np.empty(lib.tenon_image_scratch_bytes(image, ctypes.byref(info)), np.uint8)
    call(lib.tenon_image_to_input, image, ctypes.byref(info), result.ctypes.data, scratch.ctypes.data, scratch.size)
    return result
