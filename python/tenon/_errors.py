"""The exceptions, and the statuses of tenon/types.h that they stand for."""

import re

_CONTROL = re.compile(r"[\0-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Names come from strangers' files, and end up in terminals. The command hides the same characters."""
    return _CONTROL.sub("?", text)


class Error(Exception):
    """The base of Tenon's exceptions."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(Error, ValueError):
    """An array, an image, an argument or a key is wrong."""


class ModelError(Error):
    """A model, a bundle or a config is damaged, or an option does not suit it."""


class UnsupportedError(ModelError):
    """The model is well formed, but uses something that Tenon does not implement."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class LimitError(Error):
    """A limit was passed, or memory ran out."""


class TenonWarning(UserWarning):
    """What the command would print as a warning."""


BY_STATUS: dict[int, type[Error]] = {
    1: InputError,
    2: ModelError,
    3: UnsupportedError,
    4: ModelError,
    5: InputError,
    6: FileError,
    7: LimitError,
    8: LimitError,
    10: InputError,
}
