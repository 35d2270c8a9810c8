"""One line of progress on standard error, where a person is watching it."""

import contextlib
import sys
import time

QUIET_SECONDS = 0.5  # a shorter call shows nothing
REFRESH_SECONDS = 0.1
UNKNOWN_TOTAL = 2 * sys.maxsize + 1  # SIZE_MAX


class Progress:
    def __init__(self) -> None:
        self._latest = self._shown = ""
        self._due = time.monotonic() + QUIET_SECONDS

    def note(self, _: object, stage: bytes, done: int, total: int) -> None:
        """The library's callback."""
        if done < total:
            self._latest = f"{stage.decode()}... " + (
                str(done) if total == UNKNOWN_TOTAL else f"{100 * done // total}%"
            )

    def show(self) -> None:
        if self._latest != self._shown and time.monotonic() >= self._due:
            self._write(self._latest)
            self._due = time.monotonic() + REFRESH_SECONDS

    def clear(self) -> None:
        if self._shown:
            self._write("", end="\r")

    def _write(self, line: str, end: str = "") -> None:
        """A notebook knows no escape that clears a line, so spaces cover the old one."""
        with contextlib.suppress(OSError, ValueError):  # a closed stream must not cost the call its result
            if type(sys.stderr).__module__.startswith("ipykernel") or getattr(sys.stderr, "isatty", bool)():
                print(f"\r{line:{len(self._shown)}}", end=end, file=sys.stderr, flush=True)
                self._shown = line
