"""The CPU time of compiling grows in proportion to the number of nodes."""

import resource

import pytest
from command import tenon
from onnx_models import floats, model, node, save

X = floats(1, 4, 2, 2)


def chain(count):
    ops = ["Sin", "Relu", "Neg", "Softmax"]
    return [node(ops[i % len(ops)], [f"v{i}"], [f"v{i + 1}"]) for i in range(count)], {}


def fan(count):
    weights = {f"w{i}": floats(1) + i for i in range(count)}
    nodes = [node("Add", ["v0", name], [f"part_{name}"]) for name in weights]
    return [*nodes, node("Concat", [part.output[0] for part in nodes], ["y"], axis=1)], weights


def live_fan(count):
    """Every branch stays alive until the sum, which is the memory planner's worst case."""
    nodes, weights = fan(count)
    nodes[-1] = node("Sum", nodes[-1].input, ["y"])
    return nodes, weights


def residual(count):
    nodes, weights = [], {}
    for i in range(count // 3):
        weights[f"w{i}"] = floats(4, 4, 1, 1)
        nodes += [
            node("Conv", [f"v{i}", f"w{i}"], [f"c{i}"]),
            node("Relu", [f"c{i}"], [f"r{i}"]),
            node("Add", [f"r{i}", f"v{i}"], [f"v{i + 1}"]),
        ]
    return nodes, weights


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compile_seconds(build, count, work):
    nodes, weights = build(count)
    path = save(model(nodes, {"v0": X}, nodes[-1].output, weights), work)
    times = []
    for _ in range(2):
        before = children_seconds()
        tenon("compile", path, "-o", work / "model.tenon")
        times.append(children_seconds() - before)
    return min(times)


@pytest.mark.slow
@pytest.mark.parametrize("build", [chain, fan, live_fan, residual])
def test_ten_times_the_nodes(build, tmp_path):
    small, large = (compile_seconds(build, count, tmp_path) for count in (5_000, 50_000))
    print(f"{build.__name__}: {small:.2f} s and {large:.2f} s")
    assert large <= 15 * small
