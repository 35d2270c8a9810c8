"""Keeps the files that are slow to make."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

DIGEST_LENGTH = 12


def cached(folder: Path, name: str, sources: Iterable[Path], make: Callable[[], bytes]) -> Path:
    """The path of a file that `make` fills, and fills again only when the content of `sources` changes."""
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    path = folder / f"{digest[:DIGEST_LENGTH]}-{name}"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_bytes(make())
        partial.rename(path)
    return path


def newest(folder: Path, name: str) -> Path | None:
    """The file of this name that was made last, from whatever sources."""
    return max(folder.glob(f"{'?' * DIGEST_LENGTH}-{name}"), key=lambda path: path.stat().st_mtime, default=None)


def modules(*names: str) -> list[Path]:
    """The source files of some of the benchmark's modules."""
    return [Path(__file__).with_name(f"{name}.py") for name in names]
