"""Keeps the files that are slow to make."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from bench.tenon import ROOT

DEFAULT_CACHE = ROOT / "build" / "bench-models"
DIGEST_LENGTH = 12


def fetched_cases(cache: Path) -> Path:
    """The corpus that `python -m bench.fetch` writes."""
    return cache / "cases"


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


def modules(*names: str) -> list[Path]:
    """The source files of some of the benchmark's modules."""
    return [Path(__file__).with_name(f"{name}.py") for name in names]
