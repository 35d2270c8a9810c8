"""Lets models and samples that are in memory stand where the library takes a path.

The quantiser reads its samples several times and out of order. On disk, those of a generator are made once and need
no memory, and they give the bytes that the command gives.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tenon._errors import FileError, InputError, LimitError
from tenon._library import c_string
from tenon._port import as_array, is_pillow_image, to_rgb

# So that an endless generator, such as Keras's, comes to an error before it has filled the disk.
MAX_SAMPLES = 100_000
MAX_GIB = 8


class Scratch:
    """Temporary files, in a folder that is made when the first is needed."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self._labels: dict[str, str] = {}

    def remove(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def relabel(self, message: str, escape: Callable[[str], str] = str) -> str:
        """Replaces the files' paths by the names of what they hold."""
        if not self._folder:
            return message
        paths = re.escape(escape(self._folder)) + r"(/\d+(/sample\d+\.npy)?)"
        return re.sub(paths, lambda found: escape(self._labels.get(f"{self._folder}{found[1]}", found[1])), message)

    def content(self, data: bytes, label: str) -> str:
        path = self._new_path(label)
        with _writing(label):
            Path(path).write_bytes(data)
        return path

    def file(self, value: object, label: str) -> str:
        """A path as it is, or that of an array or an image."""
        if isinstance(value, (str, os.PathLike)):
            return os.fsdecode(value)
        path = self._new_path(label)
        _write_sample(value, path, label)
        return path

    def operands(self, samples: object, label: str) -> list[str]:
        """PATH or NAME=PATH for each input that `samples` feeds."""
        if isinstance(samples, Mapping) and samples:
            return [f"{name}={self._source(value, f'{label}[{name!r}]')}" for name, value in samples.items()]
        if _is_one_file(samples):
            return [self.file(samples, label)]
        if isinstance(samples, bytes) or not isinstance(samples, Iterable):
            raise TypeError(f"{label} must be a path, an array or an iterable of samples, not {type(samples).__name__}")
        folders = self._write_samples(samples, label)
        return [f"{key}={folder}" if isinstance(key, str) else folder for key, folder in folders.items()]

    def _source(self, samples: object, label: str) -> str:
        operands = self.operands(samples, label)
        if len(operands) != 1:
            raise InputError(f"{label} must hold the samples of one input, not of {len(operands)}")
        return operands[0]

    def _write_samples(self, samples: Iterable[object], label: str) -> dict[object, str]:
        """A folder for each input, by its name or its position."""
        folders: dict[object, str] = {}
        written = 0
        for index, sample in enumerate(samples):
            if index == MAX_SAMPLES or written > MAX_GIB * 2**30:
                raise LimitError(
                    f"{label} has over {MAX_SAMPLES} samples or {MAX_GIB} GiB; "
                    "cut it short with itertools.islice, or give a folder"
                )
            parts = _by_input(sample)
            if index == 0:
                folders = {key: self._new_folder(label) for key in parts}
            if parts.keys() != folders.keys():
                raise InputError(f"{label}[{index}] has the inputs {list(parts)}, but the first has {list(folders)}")
            for key, value in parts.items():
                path = f"{folders[key]}/sample{index:06}.npy"  # the content decides whether it is an image
                self._labels[path] = (
                    os.fsdecode(value) if isinstance(value, (str, os.PathLike)) else f"{label}[{index}]"
                )
                _write_sample(value, path, self._labels[path])
                written += os.lstat(path).st_size
        if not folders:
            raise InputError(f"{label} holds no samples; a generator can be used only once")
        return folders

    def _new_path(self, label: str) -> str:
        with _writing(label):
            self._folder = self._folder or os.path.abspath(tempfile.mkdtemp(prefix="tenon-"))
        path = f"{self._folder}/{len(self._labels)}"
        self._labels[path] = label
        return path

    def _new_folder(self, label: str) -> str:
        path = self._new_path(label)
        with _writing(label):
            os.mkdir(path)
        return path


def keeps_names(samples: object) -> bool:
    """Whether the library will know each sample by its own file's name, or by its index in a stack."""
    return all(map(keeps_names, samples.values())) if isinstance(samples, Mapping) else _is_one_file(samples)


def _is_one_file(samples: object) -> bool:
    return isinstance(samples, (str, os.PathLike)) or hasattr(samples, "__array__") or is_pillow_image(samples)


def _by_input(sample: object) -> dict[object, object]:
    if isinstance(sample, Mapping):
        return {str(name): value for name, value in sample.items()}
    return dict(enumerate(sample)) if isinstance(sample, (tuple, list)) else {0: sample}


def _write_sample(value: object, path: str, label: str) -> None:
    if isinstance(value, (str, os.PathLike)):
        if not os.path.isfile(c_string(value)):
            raise FileError(f"the sample '{label}' is not a file")
        with _writing(label):
            os.symlink(os.path.realpath(value), path)
    elif is_pillow_image(value):
        image = to_rgb(value)
        with _writing(label):
            image.save(path, "BMP")
    else:
        array = as_array(value, label)
        with _writing(label), open(path, "wb") as file:
            np.save(file, array)


@contextmanager
def _writing(label: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot keep {label} in a temporary file ({error}); TMPDIR chooses the folder") from error
