"""A compiled model."""

from __future__ import annotations

import ctypes
import itertools
import operator
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tenon._detections import Detections, detections_in
from tenon._errors import InputError, printable
from tenon._instances import Bundle, Instances, StatefulInstance
from tenon._library import Bytes, Dims, FilePath, Handle, call, lib, readable
from tenon._many import run_samples
from tenon._port import Port, describe, frame_of, input_array, share_archive, size_texts
from tenon._worker import TICK_SECONDS, Worker


def models_by_id(bundle: Handle) -> dict[int, int]:
    models = [lib.tenon_bundle_model(bundle, index) for index in range(lib.tenon_bundle_model_count(bundle))]
    return {lib.tenon_model_describe(model).contents.id: model for model in models}


def find_model(bundle: Handle, model_id: int | None) -> int:
    models = models_by_id(bundle)
    if model_id is None:
        return next(iter(models.values()))
    if model_id not in models:
        raise InputError(f"no model has the id {model_id!r}; the bundle has {', '.join(map(str, models))}")
    return models[model_id]


class Model:
    """One model of a bundle, from `compile` or `load`. Any number of threads may share it."""

    def __init__(self, stored: Bytes, bundle: Bundle, model_id: int | None) -> None:
        self._stored = stored
        self._bundle = bundle
        self._model = find_model(bundle.handle, model_id)
        self._info = info = lib.tenon_model_describe(self._model).contents
        self._input_infos = [lib.tenon_model_input(self._model, i).contents for i in range(info.input_count)]
        self._inputs = [describe(port) for port in self._input_infos]
        self._outputs = [describe(lib.tenon_model_output(self._model, i).contents) for i in range(info.output_count)]
        self._open_inputs = [index for index, port in enumerate(self._inputs) if port.bounded_axes]
        self._open_outputs = [index for index, port in enumerate(self._outputs) if port.bounded_axes]
        self._instances = StatefulInstance(bundle) if lib.tenon_model_is_stateful(self._model) else Instances(bundle)
        self._may_be_slow = True
        boxes = [i for i in range(info.output_count) if lib.tenon_model_output(self._model, i).contents.holds_boxes]
        self._boxes_output = boxes[0] if boxes else None
        self._box_names = self.class_names(boxes[0]) if boxes else []

    @property
    def inputs(self) -> list[Port]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[Port]:
        return list(self._outputs)

    @property
    def metadata(self) -> dict[str, str]:
        """What the model's file says about it, such as a licence or a dictionary."""
        entries = (lib.tenon_model_metadata(self._model, index) for index in itertools.count())
        return {readable(e.key): readable(e.value) for e in itertools.takewhile(lambda e: e.key is not None, entries)}

    def class_names(self, output: int = 0) -> list[str]:
        """What the scores or the class numbers of this output stand for; empty if the model's file does not say."""
        index = range(len(self._outputs))[output]
        count = lib.tenon_model_output(self._model, index).contents.class_count
        return [readable(lib.tenon_class_name(self._model, index, number)) for number in range(count)]

    @property
    def id(self) -> int:
        return int(self._info.id)

    @property
    def ids(self) -> list[int]:
        """The ids of all the models in the bundle."""
        return list(models_by_id(self._bundle.handle))

    def select(self, model_id: int) -> Model:
        """The bundle's model with this id, in its initial state."""
        return Model(self._stored, self._bundle, model_id)

    def run(self, /, *arrays: object, **named: object) -> list[NDArray[Any]]:
        """Takes the inputs in order or by name, and returns the outputs in order, as new arrays.

        Each input is an array or Python numbers, in a shape within the port's ranges, or any path that `tenon run`
        takes. Many samples, such as N rows for a batch of 1, are run in turn. An input that accepts images also takes a
        Pillow image, or uint8 grey, RGB or RGBA pixels without a batch axis. An array may be read in place, so no other
        thread may change it during the run.
        """
        values = self._match(arrays if named else share_archive(arrays, self._inputs), named)
        inputs = [
            input_array(value, port, info, self._bundle.limits)
            for value, port, info in zip(values, self._inputs, self._input_infos, strict=True)
        ]
        return run_samples(self._run_once, inputs)

    def detect(self, image: object) -> Detections:
        """The boxes that a model made with `decode=` finds in a path, a Pillow image, uint8 pixels or a `Frame`."""
        if self._boxes_output is None:
            raise InputError('the model gives no boxes; compile it with decode=, as in decode="auto" or "yolov5"')
        if len(self._inputs) != 1:
            raise self._mismatch("detect gives one image, so use run")
        frame = frame_of(image, self._inputs[0], self._bundle.limits)
        return detections_in(self.run(frame)[self._boxes_output][0], self._inputs[0].placement(frame), self._box_names)

    def _run_once(self, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        outputs: list[Any] = [None if port.bounded_axes else np.empty(port.shape, port.dtype) for port in self._outputs]

        def run_on(instance: Handle) -> None:
            for index in self._open_inputs:
                call(lib.tenon_set_input_shape, instance, self._model, index, Dims(*inputs[index].shape))
            call(lib.tenon_run, instance, self._model, _pointers(inputs), _pointers(outputs))
            for index in self._open_outputs:
                outputs[index] = self._fetch(instance, index)

        start = time.monotonic()
        if self._may_be_slow:  # a Ctrl-C then returns at once, and the run ends unseen
            Worker().run(lambda: self._instances.lend(run_on))
        else:
            self._instances.lend(run_on)
        self._may_be_slow = time.monotonic() - start > TICK_SECONDS
        return outputs

    def reset_state(self) -> None:
        """Returns a stateful model to its initial state, and starts its random numbers again."""
        self._instances.reset_state(self._model)

    def set_seed(self, seed: int) -> None:
        """Starts the model's random numbers again from this seed, which is 0 at first."""
        if not 0 <= operator.index(seed) < 2**64:
            raise InputError(f"the seed must be a whole number from 0 to 2**64 - 1, not {seed}")
        self._instances.set_seed(self._model, operator.index(seed))

    def save(self, path: FilePath) -> None:
        """Writes the whole bundle, in one step."""
        self._stored.save(path)

    def __bytes__(self) -> bytes:
        return bytes(self._stored)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a tenon.Model cannot be pickled or copied; pass bytes(model) to tenon.load, "
            "or call model.select(model.id) for one with a state of its own"
        )

    def __repr__(self) -> str:
        return printable(f"<tenon.Model {_summary(self._inputs)} -> {_summary(self._outputs)}>")

    def _match(self, arrays: Sequence[object], named: Mapping[str, object]) -> list[object]:
        values = dict(enumerate(arrays))
        for name, value in named.items():
            index = self._input_index(name)
            if index in values:
                raise InputError(f"input '{name}' is given twice")
            values[index] = value
        if len(values) != len(self._inputs):
            count = len(self._inputs)
            raise self._mismatch(f"expected {count} input{'s' * (count != 1)} but got {len(values)}")
        return [values[index] for index in range(len(values))]

    def _input_index(self, name: str) -> int:
        names = [port.name for port in self._inputs]
        for spelling in (name, f"{name}:0", name.removesuffix(":0")):
            if spelling in names:
                return names.index(spelling)
        raise self._mismatch(f"'{name}' names no input")

    def _mismatch(self, problem: str) -> InputError:
        return InputError(f"{problem}; the model takes {_summary(self._inputs)}")

    def _fetch(self, instance: Handle, index: int) -> NDArray[Any]:
        """Copies an output whose size is known only after the run."""
        port, dims = self._outputs[index], Dims()
        size = lib.tenon_output_shape(instance, self._model, index, dims)
        output = np.empty(dims[: len(port.shape)], port.dtype)
        ctypes.memmove(output.ctypes.data, lib.tenon_output_data(instance, self._model, index), size)
        return output


def _pointers(arrays: Sequence[NDArray[Any] | None]) -> object:
    return (ctypes.c_void_p * len(arrays))(*[None if array is None else array.ctypes.data for array in arrays])


def _summary(ports: Sequence[Port]) -> str:
    return ", ".join(f"'{port.name}' {port.dtype}[{','.join(size_texts(port))}]" for port in ports) or "nothing"
