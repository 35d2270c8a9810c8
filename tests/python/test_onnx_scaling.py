"""The instructions that compiling takes grow in proportion to the number of nodes."""

import re

import pytest
from command import TENON, output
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


def compile_instructions(build, count, work):
    nodes, weights = build(count)
    path, counts = save(model(nodes, {"v0": X}, nodes[-1].output, weights), work), work / "counts"
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts}"]
    output(*counter, TENON, "compile", path, "-o", work / "model.tenon")
    return int(re.search(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)[1])


@pytest.mark.slow
@pytest.mark.parametrize("build", [chain, fan, live_fan, residual])
def test_ten_times_the_nodes(build, tmp_path):
    start_up, small, large = (compile_instructions(build, count, tmp_path) for count in (3, 5_000, 50_000))
    print(f"{build.__name__}: {small - start_up:,} and {large - start_up:,} instructions")
    assert large - start_up <= 15 * (small - start_up)
