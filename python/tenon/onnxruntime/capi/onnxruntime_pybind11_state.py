from tenon.onnxruntime._errors import *  # noqa: F403
from tenon.onnxruntime._file import ModelMetadata, NodeArg  # noqa: F401
from tenon.onnxruntime._options import (  # noqa: F401
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
