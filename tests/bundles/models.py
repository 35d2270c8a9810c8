"""Small models that between them compile to every kind of step. Each comes with its inputs."""

import numpy as np
from onnx import TensorProto, helper
from onnx_models import floats, ints, model, node
from tflite_files import Fed, Variable, options, single


def head():
    inputs = {"x": floats(1, 16)}
    nodes = [node("Gemm", ["x", "w", "b"], ["logits"]), node("Softmax", ["logits"], ["y"])]
    return model(nodes, inputs, weights={"w": floats(16, 4) / 4, "b": floats(4)}), inputs


def features():
    inputs = {"x": floats(1, 1, 32, 32)}
    weights = {
        "wide": floats(64, 1, 1, 1),
        "depthwise": floats(64, 1, 3, 3) / 3,
        "narrow": floats(16, 64, 1, 1) / 8,
        "square": floats(16, 16, 3, 3) / 12,
    }
    nodes = [
        node("Conv", ["x", "wide"], ["a"]),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "depthwise"], ["c"], group=64, pads=[1] * 4),
        node("Conv", ["c", "narrow"], ["d"]),
        node("Conv", ["d", "square"], ["e"], pads=[1] * 4),
        node("MaxPool", ["e"], ["f"], kernel_shape=[2, 2], strides=[2, 2]),
        node("ReduceMean", ["f"], ["y"], axes=[2, 3], keepdims=0),
    ]
    return model(nodes, inputs, weights=weights), inputs


def assorted():
    inputs = {"x": floats(1, 6, 8), "z": floats(1, 8, 6), "at": ints(4, 1)}
    weights = {
        "one": np.array(1, np.int64),
        "k": ints(2),
        "scale": floats(8),
        "factors": np.array([1, 1, 2], np.float32),
        "row": ints(0, 3).reshape(1, 2),
        "update": floats(1, 8),
        "w": floats(1, 16, 8) / 3,
        "r": floats(1, 16, 4) / 2,
    }
    nodes = [
        node("Transpose", ["x"], ["copy"], perm=[0, 2, 1]),
        node("Mul", ["x", "x"], ["map"]),
        node("Sin", ["x"], ["scalar_map"]),
        node("MatMul", ["z", "x"], ["matmul"]),
        node("ReduceMax", ["x"], ["reduce"], axes=[2]),
        node("CumSum", ["x", "one"], ["scan"]),
        node("TopK", ["x", "k"], ["top_values", "top_indices"]),
        node("LayerNormalization", ["x", "scale"], ["normalize"]),
        node("Gather", ["x", "at"], ["gather"], axis=1),
        node("ScatterND", ["x", "row", "update"], ["scatter"]),
        node("Resize", ["x", "", "factors"], ["resample"], mode="linear"),
        node("LSTM", ["x", "w", "r"], ["recurrent"], hidden_size=4),
        node("MatMul", ["x", "z"], ["_scores"]),
        node("Softmax", ["_scores"], ["_shares"]),
        node("MatMul", ["_shares", "x"], ["attention"]),
    ]
    outputs = [name for each in nodes for name in each.output if not name.startswith("_")]
    return model(nodes, inputs, outputs, weights), inputs


def detector():
    corners = np.abs(floats(1, 6, 2))
    inputs = {"boxes": np.concatenate([corners, corners + 2], 2), "scores": floats(1, 2, 6), "trips": np.array(3)}
    port = helper.make_tensor_value_info
    body = helper.make_graph(
        [node("Identity", ["go"], ["again"]), node("Add", ["sum", "scores"], ["next"])],
        "body",
        [port("i", TensorProto.INT64, []), port("go", TensorProto.BOOL, []), port("sum", TensorProto.FLOAT, [1, 2, 6])],
        [port("again", TensorProto.BOOL, []), port("next", TensorProto.FLOAT, [1, 2, 6])],
    )
    weights = {"true": np.array(True), "most": ints(5), "overlap": np.array([0.4], np.float32)}
    nodes = [
        node("Loop", ["trips", "true", "scores"], ["total"], body=body),
        node("NonMaxSuppression", ["boxes", "total", "most", "overlap"], ["rows"]),
        node("Transpose", ["rows"], ["columns"]),
    ]
    return model(nodes, inputs, ["total", "rows", "columns"], weights), inputs


def int8():
    inputs = {"x": floats(1, 1, 24, 24)}
    nodes, weights = [], {"zero": np.array(128, np.uint8)}

    def rounded(name, scale):
        weights[f"{name}_scale"] = np.array(scale, np.float32)
        nodes.append(node("QuantizeLinear", [name, f"{name}_scale", "zero"], [f"{name}_bytes"]))
        nodes.append(node("DequantizeLinear", [f"{name}_bytes", f"{name}_scale", "zero"], [f"{name}_rounded"]))
        return f"{name}_rounded"

    def conv(x, name, shape, **attributes):
        weights[f"{name}_bytes_w"] = (floats(*shape) * 20).astype(np.int8)
        weights[f"{name}_scale_w"] = np.array(0.05 / np.sqrt(np.prod(shape[1:])), np.float32)
        nodes.append(node("DequantizeLinear", [f"{name}_bytes_w", f"{name}_scale_w"], [f"{name}_w"]))
        nodes.append(node("Conv", [x, f"{name}_w"], [name], **attributes))
        return rounded(name, 0.04)

    x = conv(rounded("x", 0.04), "direct", (48, 1, 3, 3), pads=[1] * 4)
    x = conv(x, "winograd", (32, 48, 3, 3), pads=[1] * 4)
    x = conv(x, "depthwise", (32, 1, 3, 3), group=32, strides=[6, 6])
    nodes.append(node("Softmax", [x], ["y"]))
    return model(nodes, inputs, ["y", x], weights), inputs


def narrow():
    """A dense layer of three filters, with 8-bit ports."""
    inputs = {"x": (floats(1, 403) * 30 + 120).clip(0, 255).astype(np.uint8)}
    weights = {"bytes": (floats(403, 3) * 30).astype(np.int8), "scale": np.float32(0.002), "zero": np.uint8(120)}
    nodes = [
        node("DequantizeLinear", ["x", "scale", "zero"], ["real"]),
        node("DequantizeLinear", ["bytes", "scale"], ["w"]),
        node("MatMul", ["real", "w"], ["sums"]),
        node("QuantizeLinear", ["sums", "scale", "zero"], ["y"]),
    ]
    return model(nodes, inputs, ["y"], weights), inputs


def stateful():
    """A TFLite model, and the inputs of two runs."""
    operands = [Fed(floats(1, 3)), floats(5, 3) / 2, floats(5, 5) / 2, floats(5), Variable((1, 5))]
    return single("RNN", operands, options("RNN")), [[floats(1, 3, seed=seed)] for seed in range(2)]


def functions():
    """Every elementwise function, each on a row of the result."""
    inputs = {"x": np.linspace(-0.9, 0.8, 8, dtype=np.float32), "z": np.linspace(2.6, 1.1, 8, dtype=np.float32)}
    inputs |= {"i": np.uint8([9, 12, 7, 5, 3, 14, 2, 11]), "j": np.uint8([1, 2, 0, 1, 3, 1, 2, 0])}
    unary = (
        "Neg Abs Exp Tanh Erf Sigmoid Softsign Relu LeakyRelu Elu HardSigmoid HardSwish Gelu Softplus Sign Floor Ceil"
    )
    unary += " Round Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Atanh"
    nodes = [node(op, ["x"], [op]) for op in unary.split()] + [node(op, ["z"], [op]) for op in ["Sqrt", "Log", "Acosh"]]
    nodes += [node(op, ["x", "z"], [op]) for op in ["Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu"]]
    nodes += [node(op, ["i", "j"], [op]) for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]]
    nodes += [node(op, ["Floor", "Round"], [op]) for op in ["Equal", "Less", "LessOrEqual"]]
    nodes += [node("BitShift", ["i", "j"], [way], direction=way) for way in ["LEFT", "RIGHT"]]
    nodes += [
        node("Gelu", ["x"], ["gelu_tanh"], approximate="tanh"),
        node("Sigmoid", ["z"], ["gate"]),
        node("Mul", ["z", "gate"], ["silu"]),
        node("Pow", ["z", "x"], ["power"]),
        node("Sub", ["Sign", "z"], ["negative"]),
        node("Cast", ["negative"], ["whole"], to=TensorProto.INT32),
        node("Mod", ["whole", "five"], ["floor_mod"]),
        node("Mod", ["negative", "z"], ["trunc_mod"], fmod=1),
        node("Not", ["Less"], ["not"]),
        node("Where", ["Less", "x", "z"], ["where"]),
    ]
    rows = [each.output[0] for each in nodes if each.output[0] != "gate"]
    nodes += [node("Cast", [row], [f"{row}_row"], to=TensorProto.FLOAT) for row in rows]
    nodes.append(node("Concat", [f"{row}_row" for row in rows], ["y"], axis=0))
    return model(nodes, inputs, weights={"five": np.int32([5])}, opset=20), inputs
