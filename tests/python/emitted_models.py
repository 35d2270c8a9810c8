"""Models for `tenon emit-c`. Each is small enough that a kernel which it lacks cannot be there for another's sake."""

import numpy as np
import onnx
from numpy.random import default_rng
from onnx import TensorProto, compose, helper, shape_inference, version_converter
from onnx_models import floats, ints, model, node, one_node

X = floats(3, 7)
IMAGE = floats(1, 4, 7, 6)
WHOLE = np.arange(-10, 11, dtype=np.int32).reshape(3, 7)
BYTES = np.arange(21, dtype=np.uint8).reshape(3, 7)
BOOLS = X > 0


def single(op, *arrays, opset=20, **attributes):
    return one_node(op, opset, *arrays, **{"variables": len(arrays), **attributes})


def layer(op, *arrays, **attributes):
    """Only the first array is an input."""
    return single(op, *arrays, variables=1, **attributes)


def then(first, *constants, op):
    """A convolution with another operator after it, which becomes its epilogue."""
    weights = {"w": first, **{f"k{i}": each for i, each in enumerate(constants)}}
    nodes = [node("Conv", ["x", "w"], ["sum"], group=4 // first.shape[1]), node(op, ["sum", *list(weights)[1:]], ["y"])]
    return model(nodes, {"x": IMAGE}, weights=weights), {"x": IMAGE}


def one_query():
    """Attention that reads its keys and values in place."""
    inputs = {"q": X[:1], "k": X, "v": -X, "mask": floats(3)}
    nodes = [node("Transpose", ["k"], ["t"]), node("MatMul", ["q", "t"], ["s"]), node("Add", ["s", "mask"], ["m"])]
    return model([*nodes, node("Softmax", ["m"], ["p"]), node("MatMul", ["p", "v"], ["y"])], inputs), inputs


def tied_embeddings():
    inputs, table = {"ids": ints(3, -1)}, floats(130, 32)
    nodes = [node("Gather", ["table", "ids"], ["x"]), node("MatMul", ["x", "head"], ["y"])]
    return model(nodes, inputs, weights={"table": table, "head": table.T.copy()}), inputs


def branch():
    def arm(op):
        result = helper.make_tensor_value_info(op, TensorProto.FLOAT, X.shape)
        return helper.make_graph([node(op, ["x"], [op])], op, [], [result])

    inputs = {"x": X, "go": np.array(False)}
    return model([node("If", ["go"], ["y"], then_branch=arm("Neg"), else_branch=arm("Exp"))], inputs), inputs


def quantized(*ops, dtype=np.uint8, weight_zero=0, real_result=False):
    """Operators in a row between 8-bit tensors. Each is (name, weights' shape or "x" or None, attributes)."""
    inputs = {"x": (floats(1, 8, 9, 7) * 40).astype(np.int8).view(dtype)}
    weights = {"zero": np.array(100, dtype), "scale": np.float32(0.037), "w_zero": np.int8(weight_zero)}
    weights |= {"x_scale": np.float32(0.021), "w_scale": np.float32(0.0031)}
    nodes, last = [node("DequantizeLinear", ["x", "x_scale", "zero"], ["real"])], "real"
    for i, (op, second, attributes) in enumerate(ops):
        if isinstance(second, tuple):
            weights[f"bytes{i}"] = (floats(*second) * 30).astype(np.int8)
            nodes.append(node("DequantizeLinear", [f"bytes{i}", "w_scale", "w_zero"], [f"w{i}"]))
        operands = [] if second is None else ["real" if second == "x" else f"w{i}"]
        nodes.append(node(op, [last, *operands], [f"r{i}"], **attributes))
        nodes.append(node("QuantizeLinear", [f"r{i}", "scale", "zero"], [f"q{i}"]))
        nodes.append(node("DequantizeLinear", [f"q{i}", "scale", "zero"], [last := f"d{i}"]))
    return model(nodes, inputs, [f"{'r' if real_result else 'q'}{len(ops) - 1}"], weights), inputs


def subnormal_arithmetic():
    """A quantised model that reads and makes subnormal numbers, with its inputs and NumPy's results. The steps are
    large enough for threads to share."""
    f32 = np.float32
    x = np.resize(np.logspace(-45, -34, 997).astype(f32), 1 << 16)
    weights = {"tiny": f32(1.5e-38), "zero": np.uint8(0), "up": f32(1e30), "down": f32(1e-3)}
    nodes = [
        node("QuantizeLinear", ["x", "tiny", "zero"], ["bytes"]),
        node("DequantizeLinear", ["bytes", "tiny", "zero"], ["real"]),
        node("Mul", ["x", "up"], ["larger"]),
        node("Mul", ["x", "down"], ["smaller"]),
        node("Less", ["smaller", "x"], ["shrinks"]),
    ]
    steps = np.minimum(np.rint(x / weights["tiny"]), 255)
    want = {"bytes": steps.astype(np.uint8), "real": steps * weights["tiny"]}
    want |= {"larger": x * weights["up"], "smaller": x * weights["down"], "shrinks": x * weights["down"] < x}
    return model(nodes, {"x": x}, list(want), weights), [x], list(want.values())


def side_by_side(cases):
    """One model that computes all of them."""
    whole, inputs = model([], {}, [], opset=20), {}
    for number, (proto, arrays) in enumerate(cases):
        proto = version_converter.convert_version(shape_inference.infer_shapes(proto), 20)
        whole.graph.MergeFrom(compose.add_prefix_graph(proto.graph, f"m{number}_"))
        inputs |= {f"m{number}_{name}": array for name, array in arrays.items()}
    return whole, inputs


UNARY = "Neg Abs Exp Tanh Erf Sigmoid Softsign Relu LeakyRelu Elu HardSigmoid HardSwish Gelu Softplus Sign Floor Ceil"
RARE = "Round Sin Cos Tan Atan Sinh Cosh Asinh"
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1]}

FLOAT = {
    **{op: single(op, X) for op in f"{UNARY} {RARE} Softmax LogSoftmax".split()},
    **{op: single(op, np.tanh(X)) for op in ["Asin", "Acos", "Atanh"]},
    **{op: single(op, np.abs(X) + 1) for op in ["Sqrt", "Log", "Acosh"]},
    **{
        op: single(op, np.abs(X), X[::-1])
        for op in ["Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu", "Pow", "Less", "LessOrEqual", "Equal"]
    },
    **{
        f"{op} of int32": single(op, WHOLE, WHOLE[::-1] | 1)
        for op in ["Add", "Div", "Mod", "Max", "BitwiseXor", "Less"]
    },
    **{f"{op} of float64": single(op, np.abs(X).astype(np.float64)) for op in ["Sqrt", "Abs"]},
    **{
        f"Reduce{kind} {axis}": layer(f"Reduce{kind}", X, ints(axis))
        for kind in ["Sum", "Mean", "Min", "Max", "Prod"]
        for axis in [0, 1]
    },
    **{f"Reduce{kind} of int32": layer(f"Reduce{kind}", WHOLE, ints(1)) for kind in ["Mean", "Min"]},
    **{
        op: layer(op, floats(3, 2, 5), floats(1, 4 * gates, 5), floats(1, 4 * gates, 4), hidden_size=4)
        for op, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]
    },
    "tanh Gelu": single("Gelu", X, approximate="tanh"),
    "fmod": single("Mod", X, X[::-1], fmod=1),
    "BitShift": single("BitShift", BYTES, BYTES % 5, direction="LEFT"),
    "Not": single("Not", BOOLS),
    "Where": single("Where", BOOLS, X, -X),
    "to float16": single("Cast", X, to=TensorProto.FLOAT16),
    "from float16": single("Cast", X.astype(np.float16), to=TensorProto.INT32),
    "ArgMax": single("ArgMax", X),
    "ScatterND": single("ScatterND", X, ints(2, 0).reshape(2, 1), floats(2, 7), reduction="mul"),
    "MatMul": single("MatMul", X, X.T),
    "MatMul of one row": single("MatMul", X[:1], X.T.copy()),
    "MatMul of one column": single("MatMul", X, X[:1].T.copy()),
    "MatMul of int32": single("MatMul", WHOLE, WHOLE.T),
    "LayerNormalization": layer("LayerNormalization", X, floats(7)),
    "Resize": layer("Resize", IMAGE, None, np.array([1, 1, 2, 1.5], np.float32), mode="linear"),
    "MaxPool": single("MaxPool", IMAGE, **WINDOW),
    "AveragePool": single("AveragePool", IMAGE, **WINDOW),
    "Conv and PRelu": then(floats(7, 4, 3, 3), floats(7, 1, 1), op="PRelu"),
    "depthwise and Tanh": then(floats(4, 1, 3, 3), op="Tanh"),
    "RandomNormalLike": single("RandomNormalLike", X),
    "attention of one query": one_query(),
    "tied embeddings": tied_embeddings(),
    "If": branch(),
    "Identity": single("Identity", X),
    "empty": layer("Slice", X, ints(1), ints(1)),
    "scalar": single("Neg", np.array(2, np.float32)),
}

CONV = ("Conv", (8, 8, 3, 3), {"pads": [1] * 4})
DEPTHWISE = ("Conv", (8, 1, 3, 3), {"pads": [1] * 4, "group": 8})

INTEGER = {
    "Conv": quantized(("Conv", (7, 8, 3, 3), {})),
    "Conv of int8": quantized(CONV, dtype=np.int8),
    "weights with a zero point": quantized(CONV, weight_zero=-90),
    "narrow dense": quantized(("Conv", (3, 8, 9, 7), {})),
    "real result": quantized(CONV, real_result=True),
    "real depthwise result": quantized(DEPTHWISE, real_result=True),
    "residual": quantized(CONV, ("Add", "x", {})),
    "table": quantized(DEPTHWISE, ("Tanh", None, {})),
    "Add": quantized(("Sigmoid", None, {}), ("Add", "x", {})),
    "Mul": quantized(("Mul", "x", {})),
    "MaxPool": quantized(("MaxPool", None, WINDOW)),
    "AveragePool": quantized(("AveragePool", None, WINDOW)),
    "Softmax": quantized(("Softmax", None, {})),
    "float steps": quantized(CONV, ("LogSoftmax", None, {}), ("Mul", "x", {}), ("Softmax", None, {"axis": 1})),
    "in a row": quantized(("Conv", (48, 8, 1, 1), {}), ("Conv", (8, 48, 3, 3), {"pads": [1] * 4}), DEPTHWISE),
}


def opened(case, **ranges):
    """Gives inputs ranges, as `--input-shape` spells them. Returns the model, its arrays, and the option."""
    proto, inputs = onnx.ModelProto.FromString(case[0].SerializeToString()), case[1]
    for port in proto.graph.input:
        for axis, size in enumerate(ranges.get(port.name, "").split(",")):
            if ".." in size:
                port.type.tensor_type.shape.dim[axis].dim_param = f"n{size.replace('..', '_')}"
    return proto, inputs, [f"{name}={shape}" for name, shape in ranges.items()]


def samples_of(case, count):
    """Inputs for what `opened` gives: the largest, the smallest, and then random sizes. Equal ranges are one size."""
    _, inputs, shapes = case
    shapes, random = {name: text.split(",") for name, text in (shape.split("=") for shape in shapes)}, default_rng(0)
    bounds = {size: [int(end) for end in size.split("..")] for shape in shapes.values() for size in shape}
    picks = [max, min, *[lambda ends: random.integers(ends[0], ends[-1] + 1)] * (count - 2)]
    return [
        [np.resize(x, [sizes[size] for size in shapes[name]]) if name in shapes else x for name, x in inputs.items()]
        for sizes in ({size: pick(ends) for size, ends in bounds.items()} for pick in picks)
    ]


def masked():
    """Sizes that the data decide, which later operators take."""
    nodes = [
        node("Greater", ["x", "zero"], ["positive"]),
        node("NonZero", ["positive"], ["where"]),
        node("Transpose", ["where"], ["rows"]),
        node("GatherND", ["x", "rows"], ["kept"]),
        node("Softmax", ["kept"], ["y"]),
    ]
    return model(nodes, {"x": X}, ["where", "y"], {"zero": np.float32(0)}), {"x": X}


def attention():
    inputs = {"q": X, "k": -X, "v": X[::-1], "mask": floats(3, 3)}
    return model(one_query()[0].graph.node, inputs), inputs


def best_of_all():
    """Its k is open, and may be 1."""
    nodes = [node("Shape", ["x"], ["k"], end=1), node("TopK", ["x", "k"], ["y", "where"])]
    return model(nodes, {"x": X}, ["y", "where"]), {"x": X}


# Sizes of 1 matter, since several steps then choose another kernel.
MATRIX, PICTURE, BYTE_PICTURE = "1..5,1..20", "1..2,4,3..12,3..9", "1..2,8,3..11,3..9"
OPEN = {
    **{
        name: opened(FLOAT[name], x0=MATRIX)
        for name in ["Exp", "Softmax", "ArgMax", "to float16", "ReduceSum 0", "ReduceMax 1", "ReduceMean of int32"]
    },
    **{name: opened(FLOAT[name], x0=PICTURE) for name in ["Resize", "MaxPool", "AveragePool"]},
    **{name: opened(FLOAT[name], x=PICTURE) for name in ["Conv and PRelu", "depthwise and Tanh"]},
    **{name: opened(FLOAT[name], x0=MATRIX, x1="1..20,1..3") for name in ["MatMul", "MatMul of int32"]},
    **{name: opened(case, x=BYTE_PICTURE) for name, case in INTEGER.items() if name != "narrow dense"},
    "narrow dense": opened(INTEGER["narrow dense"], x="1..3,8,9,7"),
    "LayerNormalization": opened(FLOAT["LayerNormalization"], x0="0..5,7"),
    "LSTM": opened(FLOAT["LSTM"], x0="1..6,1..3,5"),
    "RandomNormalLike": opened(FLOAT["RandomNormalLike"], x0=MATRIX),
    "tied embeddings": opened(FLOAT["tied embeddings"], ids="1..9"),
    "attention": opened(attention(), q="1..9,7", k="1..20,7", v="1..20,7", mask="1..9,1..20"),
    "TopK": opened(best_of_all(), x="1..4,7"),
    "NonZero": opened(masked(), x=MATRIX),
    "Identity": opened(FLOAT["Identity"], x0=MATRIX),
}
