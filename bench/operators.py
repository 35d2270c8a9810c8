"""Times single operators beside ONNX Runtime on one thread, to find those that are far slower.

Usage: python -m bench.operators [PATTERN]
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import helper, numpy_helper

COMMAND = os.environ.get("TENON", str(Path(__file__).resolve().parents[1] / "build" / "tenon"))
TURN_SECONDS = 0.01
SLOW = 2

MAP = (1, 64, 56, 56)
IMAGE = (1, 3, 320, 320)
TOKENS = (1, 256, 768)
BOXES = (1, 8400, 80)


@dataclass(frozen=True)
class Input:
    """Numbers drawn evenly from [low, high) and given at run time."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = -4
    high: float = 4

    def draw(self, random: np.random.Generator) -> NDArray[Any]:
        numbers = random.uniform(self.low, self.high, self.shape)
        return numbers > 0 if self.dtype == "bool" else numbers.astype(self.dtype)

    def __str__(self) -> str:
        return f"{'' if self.dtype == 'float32' else self.dtype + ':'}{'x'.join(map(str, self.shape))}"


class Case:
    """One node. An operand that is not an Input is a constant, or absent if it is None."""

    def __init__(self, op: str, *operands: object, outputs: int = 1, **attributes: Any) -> None:
        self.op, self.operands, self.outputs, self.attributes = op, operands, outputs, attributes

    def __str__(self) -> str:
        words = [str(x) if isinstance(x, Input) or np.size(np.asarray(x)) <= 8 else "const" for x in self.operands]
        words += [f"{key}={value}" for key, value in self.attributes.items()]
        return " ".join([self.op, *(word.replace(" ", "") for word in words if word != "None")])

    def build(self) -> tuple[bytes, dict[str, NDArray[Any]]]:
        random = np.random.default_rng(0)
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        operands = {name: x for name, x in zip(names, self.operands, strict=True) if name}
        feed = {name: x.draw(random) for name, x in operands.items() if isinstance(x, Input)}
        results = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.op, names, results, **self.attributes)],
            "case",
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in feed.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in results],
            [numpy_helper.from_array(np.asarray(x), name) for name, x in operands.items() if name not in feed],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        return model.SerializeToString(), feed


def ones(*shape: int) -> NDArray[np.float32]:
    return np.full(shape, 0.7, np.float32)


def functions() -> Iterator[Case]:
    x, positive, flags = Input(MAP), Input(MAP, low=0.01), Input(MAP, "bool")
    yield from (Case(op, x) for op in ("Abs", "Sign", "Floor", "Ceil", "Round", "Reciprocal", "IsNaN", "IsInf"))
    yield from (Case(op, x) for op in ("Exp", "Sin", "Cos", "Tan", "Atan", "Sinh", "Tanh", "Erf"))
    yield from (Case(op, x) for op in ("Sigmoid", "Softplus", "Mish", "Gelu", "Elu", "Selu", "HardSwish"))
    yield from (Case(op, positive) for op in ("Log", "Sqrt"))
    yield from (Case(op, Input(MAP, low=-1, high=1)) for op in ("Asin", "Atanh"))
    yield from (Case("Pow", positive, y) for y in (x, np.float32(2), np.float32(2.2)))
    yield Case("Mod", x, positive, fmod=1)
    for dtype in ("float32", "int32", "int64"):
        a = Input(MAP, dtype, -100, 100)
        yield from (Case(op, a, a) for op in ("Add", "Mul", "Max", "Equal", "Less"))
        yield from (Case(op, a, np.array(7, dtype)) for op in ("Sub", "Div", "GreaterOrEqual"))
        yield from (Case("Where", flags, a, b) for b in (a, np.array(0, dtype)))
        yield Case("Neg", a)
        yield Case("Clip", a, np.array(0, dtype), np.array(6, dtype))
    yield Case("Mod", Input(MAP, "int64", 0, 1000), 7)
    yield Case("Add", Input(MAP, "float16"), Input(MAP, "float16"))
    yield Case("Add", Input(MAP, "float64"), Input(MAP, "float64"))
    yield Case("Greater", Input(MAP, "uint8", 0, 255), np.uint8(7))
    yield Case("BitwiseAnd", Input(MAP, "int32"), np.int32(7))
    yield Case("Not", flags)
    yield from (Case(op, flags, flags) for op in ("And", "Or"))
    yield Case("Where", Input((1, 1, 256, 256), "bool"), Input((1, 12, 256, 256)), np.float32(-1e4))
    yield from (Case("Mul", x, Input(s)) for s in ((64, 1, 1), (56, 56)))
    yield from (Case("Mul", Input(TOKENS), Input(s)) for s in ((768,), (256, 1)))
    yield Case("Mul", Input((320, 320, 3)), Input((3,)))
    yield from (Case("Sub", Input(a), Input(b)) for a, b in [((512, 1), (512,)), ((300, 1, 2), (300, 2))])
    yield Case("Div", Input((50000, 4)), Input((50000, 1), low=1))
    yield Case("PRelu", x, ones(64, 1, 1))
    pairs = [("float32", t) for t in ("float16", "float64", "bool", "uint8", "int8", "int32", "int64")]
    for pair in [*pairs, ("int32", "int64"), ("bool", "int64"), ("uint8", "int32")]:
        for source, target in (pair, pair[::-1]):
            yield Case("Cast", Input(MAP, source, 0, 100), to=helper.np_dtype_to_tensor_dtype(np.dtype(target)))
    yield Case("QuantizeLinear", x, np.float32(0.1), np.uint8(128))
    yield Case("DequantizeLinear", Input(MAP, "int8"), np.float32(0.1))
    yield Case("DynamicQuantizeLinear", Input(TOKENS), outputs=3)


def moves() -> Iterator[Case]:
    x = Input(MAP)
    for dtype in ("float32", "uint8"):
        yield from (Case("Transpose", Input(s, dtype, 0), perm=[0, 2, 3, 1]) for s in (MAP, IMAGE))
        yield from (Case("Transpose", Input((1, 160, 160, c), dtype, 0), perm=[0, 3, 1, 2]) for c in (3, 4, 21))
    yield from (Case("Transpose", Input((512, 512), dtype)) for dtype in ("float32", "float16", "int64"))
    yield from (Case("Transpose", Input((1, 256, 12, 64)), perm=p) for p in ([0, 2, 1, 3], [0, 2, 3, 1]))
    yield from (Case("Concat", x, x, axis=axis) for axis in (1, 3))
    yield from (Case("Concat", Input((25200, n)), Input((25200, n)), axis=1) for n in (1, 2))
    yield from (Case("Split", x, outputs=2, num_outputs=2, axis=axis) for axis in (2, 3))
    yield from (Case("Slice", x, [1], [55], [axis], [step]) for axis, step in [(2, 1), (3, 1), (3, 2), (3, 3)])
    yield Case("Slice", x, [-1], [-100], [3], [-1])
    yield from (Case("Pad", x, [0, 0, 1, 1] * 2, mode=mode) for mode in ("constant", "reflect", "edge"))
    yield from (Case("Tile", x, repeats) for repeats in ([1, 2, 1, 1], [1, 1, 2, 2]))
    yield from (Case("Expand", Input(s), MAP) for s in ((64, 1, 1), (56, 56)))
    yield from (Case("DepthToSpace", x, blocksize=n, mode=m) for n, m in [(2, "DCR"), (2, "CRD"), (4, "CRD")])
    yield Case("SpaceToDepth", x, blocksize=2)
    yield Case("Trilu", Input((512, 512)))
    yield Case("Gather", ones(8000, 384), Input((1, 256), "int64", 0, 8000))
    yield from (Case("Gather", x, Input((40,), "int64", 0, 56), axis=axis) for axis in (1, 2, 3))
    yield from (Case("GatherElements", x, Input(MAP, "int64", 0, 56), axis=axis) for axis in (1, 3))
    yield Case("GatherND", Input((200, 200, 16)), Input((5000, 2), "int64", 0, 200))
    for reduction in ("add", "max"):
        rows = Input((2000, 1), "int64", 0, 4000)
        yield Case("ScatterND", Input((4000, 64)), rows, Input((2000, 64)), reduction=reduction)
    yield Case("ScatterElements", x, Input(MAP, "int64", 0, 56), x, axis=1, reduction="add")
    yield Case("OneHot", Input((2000,), "int64", 0, 100), 100, np.array([0, 1], np.float32))
    yield Case("NonZero", Input((256, 256), "bool"))
    for mode in ("nearest", "linear", "cubic"):
        yield Case("Resize", x, None, None, [1, 64, 112, 112], mode=mode)
        yield Case("Resize", Input(IMAGE), None, None, [1, 3, 224, 224], mode=mode)
    yield Case("GridSample", x, Input((1, 56, 56, 2), low=-1, high=1))


def lines() -> Iterator[Case]:
    x = Input(MAP)
    for op in ("ReduceSum", "ReduceMax", "ReduceL2"):
        yield from (Case(op, x, axes) for axes in ([1], [3], [2, 3], [1, 3], [0, 1, 2, 3]))
    yield from (Case(op, Input((50000, 4)), [axis]) for op in ("ReduceMean", "ReduceMin") for axis in (0, 1))
    yield from (Case(op, x, [3]) for op in ("ReduceProd", "ReduceLogSumExp"))
    for dtype in ("int32", "int64"):
        yield from (Case(op, Input(MAP, dtype), [axis]) for op in ("ReduceSum", "ReduceMax") for axis in (1, 3))
    for op in ("ArgMax", "ArgMin"):
        yield from (Case(op, Input(s), axis=a) for s, a in [((1, 21, 128, 128), 1), (BOXES, 2), ((4, 32000), 1)])
    yield Case("ArgMax", Input(BOXES, "uint8", 0, 255), axis=2)
    for shape, k in [((1, 32000), 50), ((1, 8400), 300), ((1000, 80), 5), ((1, 4096), 4096)]:
        yield Case("TopK", Input(shape), [k], outputs=2)
    yield from (Case("CumSum", Input(MAP, dtype), axis) for dtype in ("float32", "int64") for axis in (1, 3))
    for op in ("Softmax", "LogSoftmax"):
        yield Case(op, Input((12, 197, 197)), axis=2)
        yield from (Case(op, Input(s), axis=1) for s in ((1, 21, 128, 128), (1, 16, 4, 8400), (20000, 2)))
    yield from (Case("LayerNormalization", Input(s), ones(s[-1]), ones(s[-1])) for s in (TOKENS, (3136, 40)))
    yield Case("InstanceNormalization", x, ones(64), ones(64))
    yield Case("GroupNormalization", x, ones(64), ones(64), num_groups=8)
    yield Case("BatchNormalization", x, *[ones(64)] * 4)
    yield from (Case("LpNormalization", x, axis=axis) for axis in (1, 3))
    yield Case("MeanVarianceNormalization", x)
    yield Case("LRN", x, size=5)


def layers() -> Iterator[Case]:
    x = Input(MAP)
    yield from (Case(op, x, kernel_shape=[k, k], strides=[2, 2]) for op in ("MaxPool", "AveragePool") for k in (2, 3))
    yield from (Case(op, x) for op in ("GlobalAveragePool", "GlobalMaxPool"))
    yield Case("Conv", Input((1, 64, 2000)), ones(64, 64, 5))
    yield Case("Conv", Input((1, 16, 8, 28, 28)), ones(16, 16, 3, 3, 3))
    yield Case("ConvTranspose", x, ones(64, 32, 2, 2), strides=[2, 2])
    yield from (Case("MatMul", Input(a), Input(b)) for a, b in [((12, 197, 64), (12, 64, 197)), ((1, 768), (768, 768))])
    yield Case("MatMul", Input((768, 768)), Input((768, 1)))
    yield Case("MatMul", Input((5000, 3, 3)), Input((5000, 3, 3)))
    yield Case("LSTM", Input((50, 1, 128)), ones(1, 512, 128) / 100, ones(1, 512, 128) / 100, hidden_size=128)


def tenon(*arguments: object) -> str:
    return subprocess.run([COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True).stdout


def median_ms(session: ort.InferenceSession, feed: dict[str, NDArray[Any]]) -> float:
    times: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end or len(times) < 3:
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times))


def measure(case: Case, turns: int, work: Path) -> tuple[float, float]:
    """The quickest turns of Tenon and of ONNX Runtime. Their results must agree."""
    model, feed = case.build()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options)
    (work / "model.onnx").write_bytes(model)
    tenon("compile", work / "model.onnx", "-o", work / "model.tenon")
    for name, x in feed.items():
        np.save(work / name, x)
    arguments = [work / "model.tenon", *(work / f"{name}.npy" for name in feed), "--threads", 1]
    tenon("run", *arguments, "--output-dir", work)
    got, want = np.load(work / "output_0.npy"), session.run(None, feed)[0]
    np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=2e-3, atol=2e-3, err_msg=str(case))
    ours, theirs = [], []
    for _ in range(turns):
        # Only the steps count: inside a model, an operator's operands are not copied from the caller and back.
        steps = json.loads(tenon("bench", *arguments, "--json", "--profile", "--time", TURN_SECONDS))["steps"]
        ours.append(sum(step["median_ms"] for step in steps))
        theirs.append(median_ms(session, feed))
    return min(ours), min(theirs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks cases")
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()
    ratios = []
    print("Tenon ms   ORT ms   ratio")
    for case in (*functions(), *moves(), *lines(), *layers()):
        if re.search(args.pattern, str(case)):
            with tempfile.TemporaryDirectory() as work:
                ours, theirs = measure(case, args.turns, Path(work))
            ratios.append(ours / theirs)
            print(f"{ours:8.3f} {theirs:8.3f} {ratios[-1]:7.2f} {'!' if ratios[-1] > SLOW else ' '} {case}", flush=True)
    if not ratios:
        sys.exit("no case matches")
    slow = sum(ratio > SLOW for ratio in ratios)
    print(f"{slow} of {len(ratios)} take over {SLOW} times as long; geometric mean {np.exp(np.log(ratios).mean()):.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
