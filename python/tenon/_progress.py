"""One line of progress on standard error, where a person is watching it."""

import sys
import time

QUIET_SECONDS = 0.5  # a shorter call shows nothing
REFRESH_SECONDS = 0.1


class Progress:
    def __init__(self) -> None:
        self._latest = self._shown = ""
        self._due = time.monotonic() + QUIET_SECONDS

    def note(self, _: object, stage: bytes, done: int, total: int) -> None:
        """The library's callback."""
        if done < total:
            self._latest = f"{stage.decode()}... " + (str(done) if total > sys.maxsize else f"{100 * done // total}%")

    def show(self) -> None:
        if self._latest != self._shown and time.monotonic() >= self._due and _is_watched(sys.stderr):
            self._write(self._latest)
            self._due = time.monotonic() + REFRESH_SECONDS

    def clear(self) -> None:
        if self._shown:
            self._write("", end="\r")

    def _write(self, line: str, end: str = "") -> None:
        """A notebook knows no escape that clears a line, so spaces cover the old one."""
        print(f"\r{line:{len(self._shown)}}", end=end, file=sys.stderr, flush=True)
        self._shown = line


def _is_watched(stream: object) -> bool:
    return type(stream).__module__.startswith("ipykernel") or getattr(stream, "isatty", bool)()
