"""A model's files, held in memory so that it can be compiled again after they have changed or gone."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tenon._instances import Bundle
from tenon._job import Job
from tenon._library import Bytes, Handle, Source, c_string, call, lib
from tenon._model import Model
from tenon._pipelines import MAX_THREADS, OPENING, _instance_options
from tenon._sources import MAX_BYTES

# The libraries that these modules stand in for have no such limits, and so their callers have no way to raise one.
LIMITS = {"file_bytes": 1 << 40, "constant_bytes": 1 << 40, "run_work": 1 << 56, "loop_trips": "16M"}


class _QuietJob(Job):
    def call(self, function: Callable[..., int], *arguments: object) -> None:
        """On the caller's thread, so a Ctrl-C waits. A thread that has just slept is slow in its next run."""
        call(function, *arguments)

    def _create_options(self) -> Handle:
        """The compiler's notes are about options that the caller never sees, and a callback would swallow a Ctrl-C."""
        self._callbacks = {}
        return super()._create_options()


@dataclass(frozen=True)
class HeldModel:
    name: str
    content: bytes
    neighbors: Mapping[str, bytes] = field(default_factory=dict)  # external weights, by the path that the model gives
    signature: str | None = None

    def compile(self, threads: int | None, **options: object) -> tuple[Model, int, int]:
        """Gives the model, the bytes of its bundle, and those of its working memory."""
        settings, stored = _instance_options(threads and min(threads, MAX_THREADS), None), Bytes()
        with self._job(options) as job:
            job.call(lib.tenon_load, self._add_to(job), job.options, stored.out)
            bundle = Bundle(*job.open(stored, self.name), settings)
        model = Model(stored, bundle, None)
        model._instances.prepare()
        return model, lib.tenon_bytes_size(stored), lib.tenon_instance_bytes(bundle.handle, ctypes.byref(settings))

    def inspect(self, **options: object) -> dict[str, Any]:
        text = Bytes()
        with self._job(options) as job:
            job.call(lib.tenon_inspect, self._add_to(job), job.options, text.out)
        return dict(json.loads(bytes(text)))

    def _job(self, options: Mapping[str, object]) -> Job:
        limits = LIMITS | {"run_bytes": 2 * MAX_BYTES}
        return _QuietJob("load", OPENING, {"limit": limits, "signature": self.signature, **options})

    def _add_to(self, job: Job) -> bytes | None:
        for path, data in self.neighbors.items():
            source = Source(bytes=ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p), size=len(data))
            call(lib.tenon_options_add_source, job.options, c_string(path), ctypes.byref(source))
        return job.sources.model(self.content, self.name)
