"""The ways in which real models use open sizes, against ONNX Runtime."""

import numpy as np
import pytest
from command import assert_matches
from command import tenon as command
from module import tenon
from onnx_models import floats, ints, onnxruntime_results, save
from test_detection_onnx import Net, build


def check(tail, samples, **options):
    """Each axis in which the samples differ is open, over the range that they span."""
    proto, ranges = build(tail, samples[0]), {}
    for port in proto.graph.input:
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            sizes = [sample[port.name].shape[axis] for sample in samples]
            if len(set(sizes)) > 1:
                dim.dim_param = f"{port.name}{axis}"
                ranges[dim.dim_param] = (min(sizes), max(sizes))
    compiled = tenon.compile(proto.SerializeToString(), size=ranges, threads=1, **options)
    for sample in samples:
        assert_matches(compiled.run(**sample), onnxruntime_results(proto, sample))
    return proto


def test_durations_decide_the_number_of_frames():
    """As in speech synthesis. The total is the last of the running sums, so its own place is open."""

    def align(n: Net):
        ends = n.CumSum("durations", 0)
        frames = n.Unsqueeze(n.Range(0, n.Gather(ends, -1), 1), [1])
        inside = n.And(n.GreaterOrEqual(frames, n.Sub(ends, "durations")), n.Less(frames, ends))
        return [n.MatMul(n.Cast(inside, to=1), "x")]

    durations = [ints(3), ints(1, 0, 4), ints(2, 5, 1, 1, 3)]
    check(align, [{"durations": d, "x": floats(len(d), 4)} for d in durations], max_length=12)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizing_an_open_axis_to_one_position(mode):
    def resize(n: Net):
        return [n.Resize("x", "", "", [1, 2, 3, 1], mode=mode, coordinate_transformation_mode="pytorch_half_pixel")]

    check(resize, [{"x": floats(1, 2, height, width)} for height, width in [(4, 4), (7, 2), (5, 9)]])


@pytest.mark.parametrize(("axis", "shape"), [(0, [-1, 1]), (1, [-1]), (0, [-1]), (1, [-1, 1])])
def test_elements_whose_indices_are_an_expanded_list(axis, shape):
    """They are whole slices only where the list runs along the axis."""

    def pick(n: Net):
        indices = n.Expand(n.Reshape("list", shape), n.Shape("x"))
        return [
            n.GatherElements("x", indices, axis=axis),
            n.ScatterElements("x", indices, "x", axis=axis, reduction="add"),
        ]

    check(pick, [{"x": floats(3, 3), "list": np.array(order)} for order in [(2, 0, 1), (-1, 1, 1)]])


def float_length(n: Net):
    return n.Cast(n.Gather(n.Shape("x"), [0]), to=1)


def one(number):
    return np.float32([number])


# How exporters compute a size in floats, from a length. Each has a formula, so no run needs to measure it.
FLOAT_SIZES = {
    "clipped": lambda n, x: n.Clip(n.Sub(x, one(9)), np.float32(0), np.float32(20)),
    "frames": lambda n, x: n.Ceil(n.Add(n.Div(n.Sub(x, one(3)), one(5)), one(1))),
    "halves": lambda n, x: n.Floor(n.Sub(n.Mul(x, one(1.5)), n.Div(x, one(4)))),
    "truncated": lambda n, x: n.Add(n.Cast(n.Cast(n.Div(n.Sub(x, one(20)), one(3)), to=7), to=1), one(7)),
    "windows": lambda n, x: n.Div(n.Mul(n.Mul(x, x), one(2)), x),
}
# These have only bounds.
BOUNDED_SIZES = {
    "clipped_to_a_fraction": lambda n, x: n.Mul(n.Clip(x, np.float32(2.5), np.float32(7.5)), one(2)),
    "root": lambda n, x: n.Sqrt(x),
    "power": lambda n, x: n.Pow(n.Add(x, one(0.5)), one(0.5)),
}


@pytest.mark.parametrize("name", FLOAT_SIZES | BOUNDED_SIZES)
def test_a_size_that_is_computed_in_floats(name, tmp_path):
    def fill(n: Net):
        size = (FLOAT_SIZES | BOUNDED_SIZES)[name](n, float_length(n))
        return [n.Expand(n.ReduceMax("x"), n.Cast(size, to=7))]

    proto = check(fill, [{"x": floats(length)} for length in range(1, 41)])
    graph = command("inspect", save(proto, tmp_path), "--size=x0=1..40", "--dump", "graph")
    assert ("measure" in graph) == (name in BOUNDED_SIZES)


def test_windows_of_an_image_that_is_padded_to_a_multiple():
    """As in Swin, which finds the batch again by dividing by the number of windows."""

    def partition(n: Net):
        sides = n.Gather(n.Shape("x"), [1, 2])
        padded = n.Pad("x", n.Concat([0, 0, 0, 0], n.Mod(n.Sub([7], n.Mod(sides, [7])), [7]), axis=0))
        windows = n.Reshape(padded, [-1, 49])
        count = n.ReduceProd(n.Div(n.Gather(n.Shape(padded), [1, 2]), [7]))
        return [n.Reshape(windows, n.Concat(n.Div(n.Gather(n.Shape(windows), [0]), count), count, [49], axis=0))]

    check(partition, [{"x": floats(*shape)} for shape in [(1, 3, 70), (2, 14, 2), (3, 64, 15)]])


@pytest.mark.parametrize("factor", [22050.7, 99991])
def test_floats_round_large_sizes(factor):
    def scale(n: Net):
        return [n.Cast(n.Floor(n.Mul(float_length(n), one(factor))), to=7)]

    check(scale, [{"x": floats(length)} for length in [1, 10, 20, 777, 30001]])
