"""Small models at every combination of small sizes. A run gives ONNX Runtime's answer, or an error about sizes."""

import itertools

import numpy as np
import pytest
from command import assert_matches
from module import tenon
from onnx_models import floats, graph, literal_session
from test_detection_onnx import END, Net, build


def check(tail, sizes, is_valid=lambda **_: True, options=None, **shapes):
    """Each name in `shapes` takes all of `sizes`. The runs that `is_valid` rules out must fail."""
    names = sorted({size for shape in shapes.values() for size in shape if isinstance(size, str)})

    def sample(chosen):
        return {x: floats(*(chosen.get(n, n) for n in shape), seed=ord(x)) for x, shape in shapes.items()}

    proto = build(tail, sample(dict.fromkeys(names, 2)))
    for port in proto.graph.input:
        for dim, size in zip(port.type.tensor_type.shape.dim, shapes[port.name], strict=True):
            if size in names:
                dim.dim_param = size
    file = proto.SerializeToString()
    compiled = tenon.compile(file, size=dict.fromkeys(names, sizes), threads=1, **(options or {}))
    session = literal_session(file)
    for numbers in itertools.product(sizes, repeat=len(names)):
        chosen = dict(zip(names, numbers, strict=True))
        if is_valid(**chosen):
            assert_matches(compiled.run(**sample(chosen)), session.run(None, sample(chosen)))
        else:
            with pytest.raises(tenon.Error, match="sizes disagree"):
                compiled.run(**sample(chosen))


def rest(n, x):
    return n.Slice(x, [1], [END], [0])


def zeros(n, x):
    return n.Cast(n.Mul(x, 0.0), to=7)


@pytest.mark.parametrize(
    "tail",
    [
        lambda n: [n.ConstantOfShape(n.Shape(n.Add(rest(n, "x"), rest(n, "y"))))],
        lambda n: [n.Shape(n.Concat("x", "y", axis=1))],
        lambda n: [n.Where(np.True_, rest(n, "x"), rest(n, "y"))],
    ],
)
def test_sizes_must_agree_even_if_the_node_is_optimised_away(tail):
    check(tail, range(2, 5), lambda a, b: a == b, x=["a", 2], y=["b", 2])


def test_a_cut_drops_the_conditions_after_it():
    inputs = {"x": floats(3)}
    proto = build(lambda n: [n.Reshape(n.Relu("x"), [-1, 2])], inputs)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "a"
    compiled = tenon.compile(proto.SerializeToString(), size={"a": (1, 4)}, outputs=[proto.graph.node[0].output[0]])
    assert_matches(compiled.run(**inputs), [np.maximum(inputs["x"], 0)])


def test_indices_must_agree_along_each_axis():
    def scatter(n):
        return [n.ScatterElements("x", zeros(n, "y"), n.Transpose("y"), reduction="add")]

    check(scatter, range(1, 4), lambda a, b: a == b, x=[3, 3], y=["a", "b"])
    check(
        lambda n: [n.GatherND("x", zeros(n, "y"), batch_dims=1)],
        range(1, 4),
        lambda a, b: a == b,
        x=["a", 3],
        y=["b", 1],
    )


@pytest.mark.parametrize("op", ["Add", "MatMul"])
def test_part_of_a_concatenation_still_broadcasts(op):
    def halved(n):
        part = n.Relu("x")
        return [n.Concat(n.Slice("y", [0], [END], [0], [2]), part, axis=1), getattr(n, op)(part, "z")]

    def is_valid(a, b, c):
        return a == (b + 1) // 2 and (1 in (a, c) or a == c)

    check(halved, range(1, 4), is_valid, x=["a", 2, 2], y=["b", 2, 2], z=["c", 2, 2])


def test_three_sizes_broadcast_together():
    def is_valid(**sizes):
        return len(set(sizes.values()) - {1}) <= 1

    check(lambda n: [n.Where(n.Less("x", 0.0), "y", "z")], range(1, 4), is_valid, x=["a"], y=["b"], z=["c"])


def test_einsum_broadcasts_open_sizes():
    check(lambda n: [n.Einsum("x", "y", equation="ij,ij->")], range(1, 3), x=["a", "b"], y=["c", "d"])


def test_attention_over_no_keys():
    def attend(n):
        return [n.MatMul(n.Softmax(n.MatMul("x", n.Transpose("y"))), "y")]

    check(attend, range(3), x=["a", 4], y=["b", 4])


@pytest.mark.parametrize(("first", "second"), [((1, -1, 3), (1, END, 2)), ((-3, END, 1), (END, 1, -3))])
def test_a_slice_of_a_slice_may_be_empty(first, second):
    def cut(n, x, start, end, step):
        return n.Slice(x, [start], [end], [0], [step])

    check(lambda n: [cut(n, cut(n, "x", *first), *second)], range(7), x=["a", 2])


@pytest.mark.parametrize(
    "trip", [lambda n: n.Transpose("value"), lambda n: rest(n, "value"), lambda n: n.Concat("value", "x", axis=0)]
)
def test_a_loop_changes_sizes_that_might_have_stayed(trip):
    def loop(n):
        body = Net("body")
        inputs = {"trip": np.int64(0), "go": np.True_, "value": floats(1, 1)}
        outputs = [body.Identity("go"), trip(body)]
        proto = graph(body.nodes, inputs, outputs, body.weights)
        proto.input[2].type.tensor_type.ClearField("shape")
        return [n.Loop(n.Add(zeros(n, n.ReduceSum("x", keepdims=0)), 3), np.True_, "x", body=proto)]

    check(loop, range(4), options={"max_length": 12}, x=["a", "b"])


def test_a_bound_allows_for_rounding_a_quotient():
    def even(n):
        count = n.Cast(n.Clip(n.Mul(n.ReduceSum("x"), 0.0), 3.0, 9.0), to=7)
        return [n.ConstantOfShape(n.Mul(n.Div(count, 2), 2))]

    check(even, range(1, 3), x=["a"])


def shape_of_sum(n):
    return n.Shape(n.Add(rest(n, "x"), rest(n, "y")))


def sum_loop(n, trips):
    body = Net("body")
    outputs = [body.Identity("go"), body.Add("total", shape_of_sum(body))]
    proto = graph(body.nodes, {"trip": np.int64(0), "go": np.True_, "total": np.int64([0, 0])}, outputs, body.weights)
    return [n.Loop(trips, np.True_, [0, 0], body=proto)]


def sum_branch(n, condition):
    first, second = Net("first"), Net("second")
    sides = {"then_branch": first.branch(shape_of_sum(first)), "else_branch": second.branch(second.Shape("y"))}
    return [n.If(condition, **sides)]


@pytest.mark.parametrize(
    ("tail", "is_reached"),
    [
        (lambda n: sum_branch(n, n.Greater(n.size("x"), 3)), lambda a: a > 3),
        (lambda n: sum_loop(n, n.Sub(n.size("x"), 3)), lambda a: a > 3),
        (lambda n: sum_loop(n, 2), lambda _: True),
        (lambda n: sum_loop(n, 40), lambda _: True),
        (lambda n: sum_loop(n, 0), lambda _: False),
    ],
)
def test_sizes_must_agree_in_the_runs_that_reach_a_branch_or_a_loop(tail, is_reached):
    check(tail, range(3, 6), lambda a, b: a == b or not is_reached(a), x=["a", 2], y=["b", 2])


def test_a_missing_size_beside_a_count_that_may_be_zero_has_a_tight_bound():
    def flatten_rows(n):
        rows = n.Compress("x", n.Greater(n.ReduceSum("x", [1, 2], keepdims=0), 0.0), axis=0)
        shape = n.Concat(n.Gather(n.Shape(rows), [0]), [-1], axis=0)
        return [n.Relu(n.Reshape(n.Transpose(rows, perm=[1, 0, 2]), shape))]

    x = floats(200, 5, 4)
    file = build(flatten_rows, {"x": x}).SerializeToString()
    compiled, session = tenon.compile(file, threads=1), literal_session(file)
    assert compiled.outputs[0].shape == (200, 20)
    for sample in [x, np.abs(x), -np.abs(x)]:
        assert_matches(compiled.run(x=sample), session.run(None, {"x": sample}))
