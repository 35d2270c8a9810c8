"""Values and bindings in the CPU's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenon._library import DTYPES
from tenon.onnxruntime._file import NUMPY_TYPES, tensor_type


class OrtValue:
    """A tensor. It shares the memory of the array that it is made from, if that is contiguous."""

    def __init__(self, array: NDArray[Any]) -> None:
        if not isinstance(array, np.ndarray) or array.dtype.name not in DTYPES:
            raise RuntimeError("in Tenon, an OrtValue holds only an array of numbers; for other values, call run()")
        self._array = np.asarray(array, order="C")

    @classmethod
    def ortvalue_from_numpy(
        cls, array: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(array)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype_of(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        return self._array.view()

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return tensor_type(self._array.dtype)

    def element_type(self) -> int:
        return DTYPES[self._array.dtype.name]

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    has_value = is_tensor
    is_tensor_sequence = is_sparse_tensor

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        array = np.asarray(data)
        if (array.dtype, array.size) != (self._array.dtype, self._array.size):
            raise RuntimeError(f"a value of {_summary(self._array)} cannot be updated from {_summary(array)}")
        self._array[...] = array.reshape(self._array.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


class IOBinding:
    """Inputs are read, and outputs written, at each run. An output without memory gets some at its first run."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        ports = self._session.get_inputs() + self._session.get_overridable_initializers()
        self._inputs[_require_among(name, [port.name for port in ports])] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self.bind_ortvalue_input(name, _at_address(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | None) -> None:
        self._outputs[_require_among(name, [port.name for port in self._session.get_outputs()])] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            return self.bind_ortvalue_output(name, None)
        if element_type is None or shape is None:
            raise ValueError("an output with a buffer_ptr needs an element_type and a shape")
        self.bind_ortvalue_output(name, _at_address(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        values = [value for value in self._outputs.values() if value]
        if len(values) < len(self._outputs):
            raise RuntimeError("the outputs have no values until run_with_iobinding() is called")
        return values

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """The CPU's memory is always up to date."""

    synchronize_outputs = synchronize_inputs

    def _store(self, results: Sequence[NDArray[Any]]) -> None:
        for (name, value), result in zip(self._outputs.items(), results, strict=True):
            if not value:
                self._outputs[name] = OrtValue(result)
            elif _summary(value.numpy()) == _summary(result):
                value.update_inplace(result)
            else:
                bound = _summary(value.numpy())
                raise RuntimeError(f"output '{name}' is {_summary(result)}, but is bound to {bound}; bind it again")


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"Tenon runs on the CPU, and has no memory on '{device_type}'; use 'cpu'")


def _require_among(name: str, names: Collection[str]) -> str:
    if name not in names:
        raise RuntimeError(f"'{name}' cannot be bound; the choices are {', '.join(map(repr, names))}")
    return name


def _dtype_of(element_type: DTypeLike | int) -> np.dtype[Any]:
    if isinstance(element_type, int) and element_type not in NUMPY_TYPES:
        raise RuntimeError(f"Tenon does not support ONNX's element type {element_type}")
    return NUMPY_TYPES[element_type] if isinstance(element_type, int) else np.dtype(element_type)


def _at_address(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> OrtValue:
    dtype, count = _dtype_of(element_type), math.prod(shape)
    if not count:  # PyTorch gives an empty tensor no address
        return OrtValue(np.empty(shape, dtype))
    if not address:
        raise RuntimeError(f"buffer_ptr is 0, but the shape {list(shape)} has elements")
    memory = (ctypes.c_uint8 * (count * dtype.itemsize)).from_address(address)
    return OrtValue(np.asarray(memory).view(dtype).reshape(shape))


def _summary(array: NDArray[Any]) -> str:
    return f"{tensor_type(array.dtype)} {list(array.shape)}"
