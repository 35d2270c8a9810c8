"""A model that returns its input, so that a test sees what the command made of a file."""

import numpy as np
import onnx
from onnx import helper

PLAIN_PIXELS = ("--mean", "0,0,0", "--std", "1,1,1")


def identity(work, shape, dtype=np.float32):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = (helper.make_tensor_value_info(name, element, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    path = work / "identity.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path
