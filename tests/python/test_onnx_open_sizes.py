"""The ways in which real models use open sizes, against ONNX Runtime."""

import numpy as np
import pytest
from command import assert_matches
from module import tenon
from onnx_models import floats, ints, onnxruntime_results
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
