"""A model's inputs and outputs, and the values that suit them."""

import ctypes
import math
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon._errors import InputError
from tenon._frame import Frame, image_of
from tenon._library import (
    COLOR_GREY,
    DTYPES,
    Array,
    Dims,
    Handle,
    Image,
    PlacementInfo,
    PortInfo,
    Preprocess,
    c_string,
    call,
    lib,
    readable,
)
from tenon._many import Many
from tenon._placement import Placement

PIXEL_FORMATS = {(): "grey", (1,): "grey", (2,): "yuyv", (3,): "rgb", (4,): "rgba"}  # by the axes after the width
ONE_SAMPLE, STACK_OF_SAMPLES, BATCH_OF_SAMPLES = range(3)  # tenon_samples_form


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
    _preprocess: bytes | None = field(
        default=None, repr=False, compare=False
    )  # a copy, as a port may outlive its model

    def placement(self, image: object) -> Placement:
        """The mapping from this input back to an image: a path, a Pillow image, an array of pixels or a `Frame`."""
        frame, found = frame_of(image, self), PlacementInfo()
        call(
            lib.tenon_image_placement, ctypes.byref(image_of(frame)), ctypes.byref(_info_of(self)), ctypes.byref(found)
        )
        return Placement(tuple(found.x), tuple(found.y), found.width, found.height)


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
        _preprocess=(
            ctypes.string_at(info.preprocess, Preprocess.from_address(info.preprocess).struct_size)
            if info.preprocess
            else None
        ),
    )


def _info_of(port: Port) -> PortInfo:
    """As much of it as decides where an image lands."""
    return PortInfo(
        dtype=DTYPES[port.dtype.name],
        rank=len(port.shape),
        dims=port.shape,
        bytes=math.prod(port.shape) * port.dtype.itemsize,
        preprocess=ctypes.cast(ctypes.c_char_p(port._preprocess), ctypes.c_void_p),
        bounded_axes=sum(1 << axis for axis in port.bounded_axes),
        least_dims=port.least_shape,
        size_names=tuple(None if name is None else name.encode() for name in port.size_names),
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


def pillow_frame(image: Any) -> Frame:
    if image.mode[0] in "IF":  # Pillow would clip these to 255
        raise InputError(f"the image has Pillow's mode {image.mode}; scale it to 8 bits, or give its file")
    return Frame(np.asarray(image.convert("RGB")), "rgb")


def as_array(value: object, what: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{what}: {error}") from None
    if array.dtype.kind not in "biuf" or (hasattr(value, "mask") and np.ma.is_masked(value)):
        kind = f"array of {value.dtype}" if type(value) is np.ndarray else type(value).__name__
        raise InputError(f"{what}: expected an array of numbers, not this {kind}")
    return array


def describe_array(dense: NDArray[Any]) -> Array:
    return Array(DTYPES[dense.dtype.name], dense.ndim, Dims(*dense.shape), dense.nbytes, dense.ctypes.data)


def dense_array(array: NDArray[Any], what: str, copy: bool = False) -> NDArray[Any]:
    """As the library reads arrays."""
    if array.dtype.name not in DTYPES or array.ndim > len(Dims()):
        raise InputError(f"{what}: no input takes an array of {array.dtype.name} with the shape {array.shape}")
    return (np.array if copy else np.asarray)(array, array.dtype.newbyteorder("="), order="C")


def share_archive(values: Sequence[object], ports: Sequence[Port]) -> Sequence[object]:
    """The path of one .npz file stands for its arrays that are named after the inputs."""
    if len(values) == 1 < len(ports) and isinstance(values[0], (str, os.PathLike)):
        path = os.fsdecode(values[0])
        return [f"{path}:{port.name}" for port in ports] if path.lower().endswith(".npz") else values
    return values


def input_array(value: object, port: Port, info: PortInfo, limits: int) -> NDArray[Any] | Many:
    """A dense array of the port's type, in a shape that it takes; or many of those."""
    if (
        type(value) is np.ndarray
        and value.shape == port.shape
        and value.dtype == port.dtype
        and value.dtype.kind != "b"
    ):
        return _checked(np.asarray(value, order="C"), port, info)  # the usual case, without the cost of the others
    what = f"input '{port.name}'"
    if isinstance(value, (str, os.PathLike)):
        return _from_path(value, port, info, limits)
    if isinstance(value, Frame) or is_pillow_image(value):
        return _preprocess(frame_of(value, port), port, info)
    array = as_array(value, what)
    if port.accepts_images and _holds_pixels(array, port):
        return _preprocess(frame_of(array, port), port, info)
    form, shape = (ONE_SAMPLE, array.shape) if _takes(port, array.shape) else _divide(array, port)
    if array.dtype != port.dtype or array.dtype.kind == "b":  # Pillow's bools are 0 or 255
        is_plain = not port.scale and _is_untyped(value)
        if is_plain and port.dtype.kind in "iu":
            array = _from_python_numbers(value, port)
        else:
            array = _convert(array.astype(float) if is_plain else dense_array(array, what), port, info)
    array = np.asarray(array, order="C")
    if form == ONE_SAMPLE:
        return _checked(array.reshape(shape), port, info)
    return Many(
        len(array), lambda index: _checked(array[index, ...].reshape(shape), port, info), form == BATCH_OF_SAMPLES
    )


def _divide(array: NDArray[Any], port: Port) -> tuple[int, tuple[int, ...]]:
    """How an array that is not in the port's own shape holds samples, and the shape of each, as in the command."""
    has_batch = port.shape[:1] == (1,) or (port.shape and (port.size_names[0] or "").lower().startswith("batch"))
    if has_batch and _takes(port, (1, *array.shape)):
        if port.accepts_images and array.dtype == port.dtype == np.uint8:
            doubt = f"this array may be an image or the values of input '{port.name}'"
            raise InputError(f"{doubt}; give Image.fromarray(array), or add the batch axis with array[None]")
        return ONE_SAMPLE, (1, *array.shape)
    if array.ndim and len(array) and _takes(port, array.shape[1:]):
        return STACK_OF_SAMPLES, array.shape[1:]
    if array.ndim and len(array) and has_batch and _takes(port, (1, *array.shape[1:])):
        return BATCH_OF_SAMPLES, (1, *array.shape[1:])
    wanted = ", ".join(size_texts(port)) + "," * (len(port.shape) == 1)
    problem = f"the array's shape is {array.shape}, but input '{port.name}' takes ({wanted})"
    raise InputError(problem + _shape_advice(array, port))


def _convert(dense: NDArray[Any], port: Port, info: PortInfo) -> NDArray[Any]:
    result = np.empty(dense.shape, port.dtype)
    try:
        call(lib.tenon_convert_array, ctypes.byref(describe_array(dense)), ctypes.byref(info), result.ctypes.data)
    except InputError as error:
        are_pixels = port.accepts_images and dense.dtype.kind in "iu"
        raise InputError(
            f"{error}" + "; to have pixels preprocessed, give them as HxWxC uint8 or a tenon.Frame" * are_pixels
        ) from None
    return result


def _checked(array: NDArray[Any], port: Port, info: PortInfo) -> NDArray[Any]:
    if port.accepts_images:
        sized = PortInfo.from_buffer_copy(info)
        sized.dims, sized.bytes = Dims(*array.shape), array.nbytes
        call(lib.tenon_check_scaling, ctypes.byref(sized), ctypes.c_void_p(array.ctypes.data))
    return array


def _from_path(path: str | os.PathLike[str], port: Port, info: PortInfo, limits: int) -> NDArray[Any] | Many:
    samples = Handle(lib.tenon_samples_close)
    call(lib.tenon_samples_open_within, c_string(path), ctypes.byref(info), limits, samples.out)

    def read(index: int) -> NDArray[Any]:
        room, dims = np.empty(info.bytes, np.uint8), Dims()
        call(lib.tenon_samples_read, samples, index, room.ctypes.data)
        size = lib.tenon_samples_shape(samples, dims)
        return room[:size].view(port.dtype).reshape(dims[: info.rank])

    form = lib.tenon_samples_get_form(samples)
    return read(0) if form == ONE_SAMPLE else Many(lib.tenon_samples_count(samples), read, form == BATCH_OF_SAMPLES)


def _is_untyped(value: object) -> bool:
    return all(map(_is_untyped, value)) if isinstance(value, (list, tuple)) else type(value) in (bool, int, float)


def _from_python_numbers(value: object, port: Port) -> NDArray[Any]:
    given = np.array(value, object)  # as floats, large integers would be rounded
    with np.errstate(all="ignore"):
        kept = np.asarray((np.iinfo(port.dtype).min <= given) & (given <= np.iinfo(port.dtype).max) & (given % 1 == 0))
    if not kept.all():
        raise InputError(f"input '{port.name}' takes {port.dtype}, which cannot hold {given[~kept][0]}")
    return given.astype(port.dtype)


def _shape_advice(array: NDArray[Any], port: Port) -> str:
    if _takes(port, (1, *array.shape)):
        return "; add the first axis with array[None]"
    if array.ndim != len(port.shape):
        return ""
    wrong = [axis for axis, size in enumerate(array.shape) if not port.least_shape[axis] <= size <= port.shape[axis]]
    if set(wrong) <= set(port.bounded_axes):
        axis = wrong[0]
        found = f"its size '{port.size_names[axis]}', along axis {axis}, is {array.shape[axis]}"
        return f"; {found}, but must be from {port.least_shape[axis]} to {port.shape[axis]}"
    return ""


def _holds_pixels(array: NDArray[Any], port: Port) -> bool:
    """Not if it might be the input's own values, with or without their batch axis."""
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in PIXEL_FORMATS:
        return False
    return not _takes(port, array.shape) and (port.dtype != np.uint8 or not _takes(port, (1, *array.shape)))


def frame_of(image: object, port: Port, limits: int | None = None) -> Frame:
    """Any kind of image that an input takes. A file is decoded here, so the result can be used many times."""
    if port._preprocess is None:
        raise InputError(
            f"input '{port.name}' takes an array; for images, give the model preprocess=, or mean= and std="
        )
    if isinstance(image, Frame):
        return image
    if isinstance(image, (str, os.PathLike)):
        return _decode(image, limits)
    if is_pillow_image(image):
        return pillow_frame(image)
    pixels = as_array(image, f"input '{port.name}'")
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in PIXEL_FORMATS:
        raise InputError(f"an image is HxWxC uint8, not {pixels.dtype} with the shape {pixels.shape}")
    if pixels.shape[2:] == (2,):
        raise InputError('for pixels of two bytes, name their format, as in tenon.Frame(array, "yuyv")')
    if pixels.ndim == 2 and Preprocess.from_buffer_copy(port._preprocess).color != COLOR_GREY:
        raise InputError(
            f"input '{port.name}' takes colour, and an array of two axes may be grey or YUV; "
            'name its format, as in tenon.Frame(array, "grey") or tenon.Frame(array, "nv12")'
        )
    return Frame(pixels, PIXEL_FORMATS[pixels.shape[2:]])


def _decode(path: str | os.PathLike[str], limits: int | None) -> Frame:
    decoded = Handle(lib.tenon_image_free)
    call(lib.tenon_image_read_within, c_string(path), limits, decoded.out)
    image = ctypes.cast(decoded._as_parameter_, ctypes.POINTER(Image)).contents
    pixels = (ctypes.c_uint8 * (image.stride * image.height)).from_address(image.pixels)
    pixels.owner = decoded
    return Frame(pixels, "rgb", width=image.width, height=image.height, stride=image.stride)


def _preprocess(frame: Frame, port: Port, info: PortInfo) -> NDArray[Any]:
    image, dims = ctypes.byref(image_of(frame)), Dims()
    call(lib.tenon_image_shape, image, ctypes.byref(info), dims)
    result = np.empty(dims[: info.rank], port.dtype)
    scratch = np.empty(lib.tenon_image_scratch_bytes(image, ctypes.byref(info)), np.uint8)
    call(lib.tenon_image_to_input, image, ctypes.byref(info), result.ctypes.data, scratch.ctypes.data, scratch.size)
    return result
