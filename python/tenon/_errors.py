"""The exceptions, and the statuses of tenon/types.h that they stand for."""


class Error(Exception):
    """The base of Tenon's exceptions."""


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
