"""ONNX Runtime's exceptions, by which programs tell failures apart."""

from tenon._errors import Error


class Fail(Error):
    pass


class InvalidArgument(Error):
    pass


class NoSuchFile(Error):
    pass


class InvalidProtobuf(Error):
    pass


class InvalidGraph(Error):
    pass


class NotImplemented(Error):
    pass


Unsupported = NotImplemented  # for raising, where the name would be taken for Python's own


# Tenon raises none of the rest, but programs name them in `except` clauses.


class NoModel(Error):
    pass


class EngineError(Error):
    pass


class RuntimeException(Error):
    pass


class ModelLoaded(Error):
    pass


class EPFail(Error):
    pass
