"""Runs a model on inputs of any size, by compiling it for those that arrive."""

from __future__ import annotations

import math
import operator
import os
import re
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon._errors import Error, InputError, LimitError, ModelError, UnsupportedError
from tenon._held_model import HeldModel
from tenon._model import Model

Shape = tuple[int, ...]
Shapes = tuple[Shape, ...]
Feeds = Mapping[str, NDArray[Any]]  # in the order of the model's inputs, and of their types

FIRST_MAX_LENGTH = 512
MOST_KEPT, MOST_KEPT_BYTES = 8, 1 << 30
# Widened ranges leave room for this many times the elements. It is more while the working memory is small, or smaller
# than the weights, since a run then costs much less than compiling does.
LEAST_ROOM, MOST_ROOM, CHEAP_BYTES = 1.5, 16, 64 << 20
MOST_WASTE = 4  # past MOST_KEPT_BYTES, ranges may take only this many times the memory that the inputs need

_seed = 0


def set_seed(seed: int) -> None:
    """Sets where the random numbers of the models that are made from now on start."""
    global _seed
    _seed = operator.index(seed)


@dataclass
class Compiled:
    model: Model
    least: Shapes
    most: Shapes
    seen: Shapes  # the most that each size has been
    frozen: frozenset[str]
    max_length: int  # 0 if the model needs none
    bundle_bytes: int
    working_bytes: int

    def covers(self, shapes: Shapes) -> bool:
        return shapes == self.most or all(
            all(map(operator.le, least, shape)) and all(map(operator.le, shape, most))
            for least, shape, most in zip(self.least, shapes, self.most, strict=True)
        )

    def estimate_bytes(self, shapes: Shapes) -> float:
        """Working memory follows the input that grows most, or else all of them together, whichever grows less."""
        new, old = list(map(_elements, shapes)), list(map(_elements, self.most))
        growths = [a / b for a, b in zip(new, old, strict=True) if a != b]
        return max(self.working_bytes, 1) * min(max(growths, default=1), sum(new) / sum(old))

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        """Bypasses `Model.run`, which would take some arrays for images or for many samples."""
        self.model._may_be_slow = False  # as in the other libraries, a Ctrl-C waits for the run, which saves a thread
        return self.model._run_once([_dense(array) for name, array in feeds.items() if name not in self.frozen])


class AnySize:
    """The first inputs get a model of exactly their sizes. Once sizes vary, one with ranges takes its place, and is
    widened as they grow. Sizes that ranges cannot serve get models of their own, of which the latest few are kept.

    `source` gives the files to compile for inputs of these names, with shapes between the least and the most. With
    `is_exact`, no model has ranges.
    """

    def __init__(
        self, source: Callable[[Sequence[str], Shapes, Shapes], HeldModel], threads: int | None, is_exact: bool = False
    ) -> None:
        self._source, self._threads, self._is_exact = source, threads, is_exact
        self._frozen: frozenset[str] = frozenset()  # inputs whose values the compiler must know
        self._max_length = 0
        self._kept: dict[Hashable, Compiled] = {}  # the one used last comes last
        self._cannot_widen = False
        self._seed = _seed
        self._lock = threading.Lock()
        _everyone.add(self)

    def prepare(self, blanks: Feeds) -> Compiled | None:
        """Compiles for the shapes of these arrays, unless that takes the inputs' real values."""
        with self._lock:
            return self._find(blanks, self._is_exact, 0, has_values=False)

    def run(self, feeds: Feeds, check: Callable[[Compiled], None] | None = None) -> tuple[Compiled, list[NDArray[Any]]]:
        """`check` may refuse a model before it runs."""
        is_exact, max_length = self._is_exact, 0
        while True:
            with self._lock:
                compiled = self._find(feeds, is_exact, max_length, has_values=True)
            assert compiled
            if check:
                check(compiled)
            try:
                return compiled, compiled.run(feeds)
            except InputError as error:
                if needed := _needed_length(error, compiled.max_length):
                    max_length = needed
                elif compiled.least != compiled.most:  # a size of 1 broadcasts in more places if it is fixed
                    is_exact = True
                else:
                    raise

    def _find(self, feeds: Feeds, is_exact: bool, max_length: int, has_values: bool) -> Compiled | None:
        shapes = tuple(array.shape for array in feeds.values())
        known_needs = self._frozen, self._max_length
        while has_values or not self._frozen:
            values = tuple((feeds[name].shape, feeds[name].tobytes()) for name in self._frozen if name in feeds)
            form = (tuple(feeds), tuple(map(len, shapes)), values)
            key: Hashable = (form, shapes) if is_exact or (form, shapes) in self._kept else form
            old = self._kept.get(key)
            if old and old.covers(shapes) and old.max_length >= max_length:
                self._kept[key], old.seen = self._kept.pop(key), _larger(old.seen, shapes)
                return old
            if not old:
                least = most = shapes
            else:
                least, most = (old.least, old.most) if old.covers(shapes) else _widen(old, shapes)
            if old and least != most and (self._cannot_widen or _is_wasteful(old, shapes, most)):
                is_exact = True
                continue
            try:
                new = self._compile(feeds, least, most, max(max_length, self._max_length))
                new.seen = _larger(old.seen, shapes) if old else shapes
                return self._keep(key, new)
            except (ModelError, LimitError) as error:
                # An input that lists several sizes is better frozen, since one bound for them all would be cubed.
                if not self._max_length and "--max-length" in str(error) and "=FILE.npy" not in str(error):
                    self._max_length = FIRST_MAX_LENGTH
                elif least != most:
                    is_exact = True
                    compiled = self._find(feeds, is_exact, max_length, has_values)
                    # Only now is it clear that the ranges were at fault, and not these inputs.
                    self._cannot_widen = isinstance(error, ModelError)
                    return compiled
                elif not self._freeze_more(feeds, shapes, error):
                    self._frozen, self._max_length = known_needs  # one bad input must not slow the later ones
                    raise
        return None

    def _freeze_more(self, feeds: Feeds, shapes: Shapes, error: Error) -> bool:
        """Follows the compiler's advice. A bound that did no good hides it, so the model is looked at without one."""
        advice = str(error)
        if self._max_length and "--constant" not in advice:
            try:
                self._compile(feeds, shapes, shapes, 0)
            except Error as first_error:
                advice = str(first_error)
        advice = advice.replace("'\\''", "'")  # it is quoted for a shell
        names = {name for name in feeds if re.search(f"--constant '?{re.escape(name)}=", advice)} - self._frozen
        if names:
            self._frozen, self._max_length = self._frozen | names, 0
        return bool(names)

    def _compile(self, feeds: Feeds, least: Shapes, most: Shapes, max_length: int) -> Compiled:
        fed = [
            (array.dtype, low, high)
            for (name, array), low, high in zip(feeds.items(), least, most, strict=True)
            if name not in self._frozen
        ]
        ranges = [list(zip(low, high, strict=True)) for _, low, high in fed]
        model, bundle_bytes, working_bytes = self._source(list(feeds), least, most).compile(
            self._threads,
            input_shape=ranges or None,
            constant={name: _dense(feeds[name]) for name in feeds if name in self._frozen},
            max_length=max_length or None,
        )
        if [(port.dtype, port.least_shape, port.shape) for port in model.inputs] != fed:  # runs check nothing more
            raise UnsupportedError(f"the compiled model does not take the inputs that its file declares: {model}")
        model.set_seed(self._seed % 2**64)
        self._seed += 1  # or else a new model would repeat the numbers that the last one drew
        self._max_length = max(self._max_length, max_length)
        return Compiled(model, least, most, most, self._frozen, max_length, bundle_bytes, working_bytes)

    def _keep(self, key: Hashable, compiled: Compiled) -> Compiled:
        self._kept.pop(key, None)
        while self._kept and (
            len(self._kept) >= MOST_KEPT
            or sum(kept.bundle_bytes + kept.working_bytes for kept in self._kept.values()) > MOST_KEPT_BYTES
        ):
            del self._kept[next(iter(self._kept))]
        self._kept[key] = compiled
        return compiled


def _after_fork() -> None:
    """The thread that was compiling is gone, and the child compiles again."""
    for each in _everyone:
        each._lock = threading.Lock()


_everyone: weakref.WeakSet[AnySize] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)


def _widen(old: Compiled, shapes: Shapes) -> tuple[Shapes, Shapes]:
    """An axis that has varied starts at 1, or at 0 once it has been empty. Those of one input share the room."""
    seen = _larger(old.seen, shapes)
    room = min(max(max(CHEAP_BYTES, old.bundle_bytes) / old.estimate_bytes(seen), LEAST_ROOM), MOST_ROOM)
    ends = [
        [(min(low, size), high) for low, size, high in zip(*sizes, strict=True)]
        for sizes in zip(old.least, shapes, seen, strict=True)
    ]
    factor = room ** (1 / max(1, *(sum(low < high for low, high in each) for each in ends)))
    return (
        tuple(tuple(min(low, 1) if low < high else low for low, high in each) for each in ends),
        tuple(tuple(math.ceil(high * factor) if low < high else high for low, high in each) for each in ends),
    )


def _larger(first: Shapes, second: Shapes) -> Shapes:
    return first if first == second else tuple(tuple(map(max, a, b)) for a, b in zip(first, second, strict=True))


def _is_wasteful(old: Compiled, shapes: Shapes, most: Shapes) -> bool:
    """As after a tall, thin image and a wide, low one."""
    return old.estimate_bytes(most) > max(MOST_KEPT_BYTES, MOST_WASTE * old.estimate_bytes(shapes))


def _elements(shape: Shape) -> int:
    return math.prod(max(size, 1) for size in shape)


def _needed_length(error: InputError, max_length: int) -> int:
    """A bound with room for the size that passed `max_length`, or 0 if the run failed for another reason."""
    found = re.search(r"--max-length bounds, is (\d+)", str(error))
    return 2 * int(found[1]) if found and int(found[1]) > max_length else 0


def _dense(array: NDArray[Any]) -> NDArray[Any]:
    """As the library reads arrays. A true that NumPy did not write may be any byte."""
    return np.asarray(array.view(np.uint8) != 0 if array.dtype.kind == "b" else array, order="C")


def blank(shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that take no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def explain(error: Error) -> str:
    """The compiler's advice names options, which these modules do not take."""
    has_options = not isinstance(error, InputError) and " --" in str(error)
    return f"{error}" + ". To give such options, use tenon.compile" * has_options
