"""Lends a model's working memory and worker threads to one caller at a time."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass

from tenon._errors import Error
from tenon._library import Handle, InstanceOptions, call, lib


@dataclass(frozen=True)
class Bundle:
    """An open bundle, and how to run it."""

    handle: Handle
    limits: int  # a pointer that lasts as long as the handle
    settings: InstanceOptions

    def create_instance(self) -> Handle:
        instance = Handle(lib.tenon_instance_destroy, self.handle)
        call(lib.tenon_instance_create_within, self.handle, ctypes.byref(self.settings), self.limits, instance.out)
        return instance


class Instances:
    """Callers of a stateless model get one each, which is made when it is first needed."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._idle: list[Handle] = []
        _everyone.add(self)

    def prepare(self) -> None:
        if not self._idle:
            self._idle.append(self._bundle.create_instance())

    def lend(self, use: Callable[[Handle], None]) -> None:
        """Not a context manager: a Ctrl-C can skip the exit of one that is written in Python, and so keep a lock."""
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = None
        instance = instance or self._bundle.create_instance()
        try:
            use(instance)
        finally:
            self._idle.append(instance)

    def reset_state(self, model: int) -> None:
        pass

    def set_seed(self, model: int, seed: int) -> None:
        pass

    def forget_parent(self) -> None:
        """The child of a fork has none of its parent's workers."""
        self._idle = []


class StatefulInstance(Instances):
    """Callers take turns with the one that holds the state."""

    def __init__(self, bundle: Bundle) -> None:
        self._turn = threading.Lock()
        self._has_run = False
        self._is_inherited = False
        self._seeding: tuple[int, int] | None = None  # the model and its seed
        super().__init__(bundle)

    def prepare(self) -> None:
        if not self._idle:
            instance = self._bundle.create_instance()
            if self._seeding:
                lib.tenon_set_seed(instance, *self._seeding)
            self._idle.append(instance)

    def lend(self, use: Callable[[Handle], None]) -> None:
        with self._turn:
            if not self._idle and self._has_run:
                raise Error("the process forked while another thread ran this model; call reset_state() first")
            self.prepare()
            self._has_run = True
            use(self._idle[0])

    def reset_state(self, model: int) -> None:
        with self._turn:
            if self._is_inherited:  # a new one will have workers
                self._idle, self._is_inherited = [], False
            for instance in self._idle:
                lib.tenon_reset_state(instance, model)
            self._has_run = False

    def set_seed(self, model: int, seed: int) -> None:
        with self._turn:
            self._seeding = (model, seed)
            for instance in self._idle:
                lib.tenon_set_seed(instance, model, seed)

    def forget_parent(self) -> None:
        """A state that is in use is worth more than the workers, unless the fork has caught it half written."""
        if self._turn.locked() or not self._has_run:
            super().forget_parent()
        self._is_inherited = bool(self._idle)
        self._turn = threading.Lock()  # the thread that held it may be gone


def _after_fork() -> None:
    for instances in _everyone:
        instances.forget_parent()


_everyone: weakref.WeakSet[Instances] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
