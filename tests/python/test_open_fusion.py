"""A model with open sizes compiles to the same steps as it does for fixed ones."""

import re

import numpy as np
import pytest
from command import assert_matches, describe, run, tenon
from onnx import TensorProto, helper
from onnx_models import floats, ints, model, node, onnxruntime_results, save

WIDE = 16


class Net:
    def __init__(self):
        self.nodes, self.weights = [], {}

    def __call__(self, op, *inputs, **attributes):
        """Each input is a tensor's name or a constant."""
        names = [x if isinstance(x, str) else f"c{len(self.nodes)}_{i}" for i, x in enumerate(inputs)]
        self.weights |= {name: x for name, x in zip(names, inputs, strict=True) if not isinstance(x, str)}
        self.nodes.append(node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def random(self, *shape):
        return floats(*shape, seed=len(self.nodes)) / 4

    def conv(self, x, inputs=WIDE, kernel=1, stride=1, group=1):
        filters = self.random(WIDE, inputs // group, kernel, kernel)
        return self("Conv", x, filters, self.random(WIDE), pads=[kernel // 2] * 4, strides=[stride] * 2, group=group)

    def dense(self, x):
        return self("Add", self("MatMul", x, self.random(WIDE, WIDE)), self.random(WIDE))


def mobile_block(n):
    scale = n.random(WIDE)
    x = n("HardSwish", n("BatchNormalization", n.conv("x", 3, 3, 2), scale, scale, scale, 1 + scale**2))
    y = n("Relu", n.conv(n.conv(x), kernel=3, group=WIDE))
    gate = n("HardSigmoid", n.conv(n("Relu", n.conv(n("GlobalAveragePool", y)))))
    return n("Add", x, n.conv(n("Mul", y, gate)))


def pyramid(n):
    """The parts of the concatenation have different formulas for their sizes."""
    fine = n.conv("x", 3)
    middle = n.conv(fine, stride=2)
    coarse = n.conv(middle, stride=2)
    parts = [n("Resize", x, "", np.float32([1, 1, by, by])) for x, by in ((coarse, 4), (middle, 2))]
    return n.conv(n("Concat", *parts, n("Sigmoid", n("Add", fine, fine)), axis=1), 3 * WIDE)


def aligned_corners(n):
    """Doubling repeats each cell at any size."""
    return n("Resize", "x", "", np.float32([1, 1, 2, 2]), coordinate_transformation_mode="align_corners")


def encoder_layer(n):
    centred = n("Sub", "x", n("ReduceMean", "x", axes=[-1]))
    variance = n("ReduceMean", n("Pow", centred, np.float32(2)), axes=[-1])
    x = n("Div", centred, n("Sqrt", n("Add", variance, np.float32(1e-5))))
    split = n("Concat", n("Shape", x, end=2), ints(2, -1), axis=0)
    q, k, v = (
        n("Transpose", n("Reshape", n.dense(x), split), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    heads = n("MatMul", n("Softmax", n("Div", n("MatMul", q, k), np.float32(8**0.5))), v)
    y = n.dense(n("Add", "x", n.dense(n("Reshape", n("Transpose", heads, perm=[0, 2, 1, 3]), n("Shape", x)))))
    return n("Mul", n("Mul", y, n("Add", n("Erf", n("Div", y, np.float32(2**0.5))), np.float32(1))), np.float32(0.5))


def separable(n):
    return n.conv(n("Relu", n.conv(n("Relu", n.conv("x", 3)), kernel=3, group=WIDE)))


def build(layers, rank):
    n = Net()
    proto = model(n.nodes, {}, [layers(n)], n.weights)
    proto.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, list("abcd"[:rank])))
    return proto


def options(shape):
    return ["--input-shape", f"x={shape}", "--target", "x86-64"]


def steps(path, shape):
    program = tenon("inspect", path, *options(shape), "--dump", "program")
    return [kind for kind in re.findall(r"^\d+: (?:open )?(\w+)", program, re.MULTILINE) if kind != "sizes"]


@pytest.mark.parametrize(
    ("layers", "ranges", "largest", "other"),
    [
        (mobile_block, "1..3,3,1..20,1..30", "3,3,20,30", (2, 3, 7, 5)),
        (pyramid, "1..2,3,4..24,4..32", "2,3,24,32", (2, 3, 8, 12)),
        (aligned_corners, "1,3,1..20,1..30", "1,3,20,30", (1, 3, 1, 7)),
        (encoder_layer, "1..4,1..40,16", "4,40,16", (3, 7, 16)),
        (separable, "1..4,3,8..256,8..256", "4,3,256,256", (3, 3, 9, 31)),
    ],
)
def test_the_steps_and_the_memory_are_those_of_the_largest_size(layers, ranges, largest, other, tmp_path):
    proto, x = build(layers, len(other)), floats(*other)
    path = save(proto, tmp_path)
    assert steps(path, ranges) == steps(path, largest)
    memory = []
    for shape in (largest, ranges):
        tenon("compile", path, "-o", tmp_path / "model.tenon", *options(shape))
        memory.append(describe(tmp_path / "model.tenon")["arena_bytes"])
    assert memory[1] <= memory[0] + 1024  # for the sizes themselves
    assert_matches(run(tmp_path / "model.tenon", [x], tmp_path), onnxruntime_results(proto, {"x": x}))


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_aligned_corners_that_repeat_cells_only_at_small_sizes(rounding, tmp_path):
    modes = {"coordinate_transformation_mode": "align_corners", "nearest_mode": rounding}
    proto = build(lambda n: n("Resize", "x", "", np.float32([1, 1, 4, 4]), **modes), 4)
    for x in (floats(1, 1, 1, 2), floats(1, 1, 2, 5)):
        got = run(save(proto, tmp_path), [x], tmp_path, *options("1,1,1..2,1..5"))
        assert_matches(got, onnxruntime_results(proto, {"x": x}))


def test_rows_that_may_be_narrow_are_not_chained(tmp_path):
    path = save(build(separable, 4), tmp_path)
    assert steps(path, "1..4,3,8..256,8..256") == ["chain", "copy"]
    assert steps(path, "1..4,3,8..256,2..256") == ["conv", "window", "conv", "copy"]
