"""Makes a long call of the library on another thread, since Python handles a Ctrl-C only while it runs Python."""

from __future__ import annotations

import contextlib
import queue
import sys
import threading
from collections.abc import Callable

from tenon._errors import Error

TICK_SECONDS = 0.1
PATIENCE_SECONDS = 0.4  # for an interrupted call to end. After that it is left to end by itself


class Worker:
    def __init__(self, tick: Callable[[], None] = lambda: None, cancel: Callable[[], None] = lambda: None) -> None:
        self._tick, self._cancel = tick, cancel
        self._requests: queue.SimpleQueue[Callable[[], None] | BaseException | None] = queue.SimpleQueue()
        self._was_interrupted = self._is_inline = False
        self._failure: BaseException | None = None

    def run(self, work: Callable[[], None]) -> None:
        """Waits for `work`, and meanwhile ticks and serves what it asks for."""
        thread = threading.Thread(target=self._report_end, args=[work], name="tenon", daemon=True)
        try:
            if not _start(thread):
                return self._run_inline(work)
            while callable(request := self._next_request()):
                request()
        except BaseException:
            self._was_interrupted = True
            if not self._is_inline:
                self._cancel()
            if thread.is_alive():
                thread.join(PATIENCE_SECONDS)
            raise
        thread.join()
        if request:
            raise request

    def ask(self, function: Callable[[], None]) -> bool:
        """From the library's threads, has the waiting one call `function`: a user's generator may belong to it."""
        if self._is_inline:
            try:
                function()
            except BaseException as error:  # it cannot pass through the library
                self._failure = error
            return not self._failure
        done = threading.Event()

        def serve() -> None:
            function()
            done.set()

        self._requests.put(serve)
        while not done.wait(TICK_SECONDS) and not self._was_interrupted:
            pass
        return done.is_set()

    def _run_inline(self, work: Callable[[], None]) -> None:
        self._is_inline = True
        try:
            work()
        except Error:
            if self._failure:
                raise self._failure from None
            raise

    def _next_request(self) -> Callable[[], None] | BaseException | None:
        while True:
            self._tick()
            with contextlib.suppress(queue.Empty):
                return self._requests.get(timeout=TICK_SECONDS)

    def _report_end(self, work: Callable[[], None]) -> None:
        try:
            work()
            self._requests.put(None)
        except BaseException as error:
            self._requests.put(error)


def _start(thread: threading.Thread) -> bool:
    """No thread can start once Python is shutting down, and an atexit handler may still call the library."""
    try:
        if not sys.is_finalizing():
            thread.start()
    except RuntimeError:
        return False
    return thread.ident is not None
