"""Random operators. Every seed is fixed, so the statistics are the same on each run."""

from math import erf

import numpy as np
import onnx
import pytest
import tflite_files
from command import call, run, sqnr, tenon
from emitted import build, emit, tool
from module import tenon as module
from onnx import TensorProto, helper
from onnx_models import floats, graph, model, node, one_node, onnxruntime_results, save

COUNT = 200_000
LOGITS = np.array([[0, 1, -np.inf, 2], [500, 500, 499, -np.inf]], np.float32)


def compiled(proto, **options):
    return module.compile(proto.SerializeToString(), **options)


def assert_follows(numbers, cumulative):
    """Kolmogorov and Smirnov's test, which fails by chance one time in a thousand."""
    shares = cumulative(np.sort(numbers.ravel().astype(float)))
    assert np.abs(shares - np.arange(numbers.size) / numbers.size).max() < 1.95 / np.sqrt(numbers.size)


def assert_normal(numbers, mean=0, scale=1):
    assert_follows(numbers, lambda x: 0.5 + 0.5 * np.vectorize(erf)((x - mean) / scale / np.sqrt(2)))


def assert_shares(found, chances, count):
    assert np.all(np.abs(found - chances) <= 4 * np.sqrt(chances * (1 - chances) / count))


def assert_multinomial(classes):
    chances = np.exp(LOGITS - LOGITS.max(1, keepdims=True))
    found = np.array([np.bincount(row, minlength=4) for row in classes]) / classes.shape[1]
    assert_shares(found, chances / chances.sum(1, keepdims=True), classes.shape[1])


def assert_unrelated(rows):
    rows = np.reshape(rows, (len(rows), -1))
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 5 / np.sqrt(rows.shape[1])


def test_normal_and_uniform_numbers():
    like = {"x": np.zeros((4, COUNT // 4), np.int8)}
    nodes = [
        node("RandomNormal", [], ["a"], shape=[COUNT], mean=3.0, scale=0.5),
        node("RandomUniform", [], ["b"], shape=[COUNT], low=-2.0, high=6.0, dtype=TensorProto.DOUBLE),
        node("RandomNormalLike", ["x"], ["c"], dtype=TensorProto.FLOAT, seed=1.5),
        node("RandomNormalLike", ["x"], ["d"], dtype=TensorProto.FLOAT, seed=1.5),
        node("RandomUniformLike", ["c"], ["e"]),
    ]
    proto = model(nodes, like, "abcde")
    ours = compiled(proto)
    first, second = ours.run(**like), ours.run(**like)
    assert [(y.dtype, y.shape) for y in first] == [(y.dtype, y.shape) for y in onnxruntime_results(proto, like)]
    a, b, c, _, e = first
    assert_normal(a, 3, 0.5)
    assert_normal(c)
    assert_follows(b, lambda x: (x + 2) / 8)
    assert_follows(e, lambda x: x)
    assert_shares(np.mean(np.abs(c) > 3), 0.0027, COUNT)
    ours.set_seed(1)
    assert_unrelated([y.ravel() for y in first + second + ours.run(**like)])
    assert_unrelated(
        [part for y in (a, b) for part in (*y.reshape(-1, 4).T, *np.square(y - y.mean()).reshape(-1, 4).T)]
    )


def test_bernoulli_and_multinomial():
    chances = np.array([0, 0.1, 0.5, 0.99, 1], np.float32)
    inputs = {"p": np.tile(chances, (20_000, 1)), "logits": LOGITS}
    nodes = [
        node("Bernoulli", ["p"], ["ones"], dtype=TensorProto.BOOL),
        node("Multinomial", ["logits"], ["classes"], sample_size=20_000),
    ]
    ones, classes = compiled(model(nodes, inputs, ["ones", "classes"])).run(**inputs)
    assert (ones.dtype, classes.dtype) == (bool, np.int32)
    assert_shares(ones.mean(0), chances, 20_000)
    assert_multinomial(classes)


def test_tflite(tmp_path):
    made, seeds = tflite_files.Model(), tflite_files.options("Random", seed=3, seed2=4)
    shape = np.array([5, 4000], np.int32)
    made.give(
        *made.op("RANDOM_STANDARD_NORMAL", [shape], seeds),
        *made.op("RANDOM_UNIFORM", [shape], seeds),
        *made.op("MULTINOMIAL", [tflite_files.Fed(LOGITS), np.array(20_000, np.int32)], seeds, results=["int64"]),
    )
    path = made.save(tmp_path)
    for normal, uniform, classes in run(path, made.feeds, tmp_path), tflite_files.interpret(path, made.feeds)[0]:
        assert (normal.shape, uniform.shape, classes.dtype) == ((5, 4000), (5, 4000), np.int64)
        assert_normal(normal)
        assert_follows(uniform, lambda x: x)
        assert_multinomial(classes)


def looping(trips):
    inputs = {"trip": np.array(0), "going": np.array(True)}
    nodes = [node("Identity", ["going"], ["still"]), node("RandomNormal", [], ["row"], shape=[2000], seed=7.0)]
    body = graph(nodes, inputs, ["still", "row"])
    weights = {"trips": np.array(trips), "go": np.array(True)}
    return model([node("Loop", ["trips", "go"], ["y"], body=body)], {}, weights=weights)


@pytest.mark.parametrize("trips", [3, 40], ids=["unrolled", "loop"])
def test_each_trip_draws_afresh_here_and_when_converted(trips):
    converted = module.convert(looping(trips).SerializeToString())
    for (rows,) in compiled(looping(trips)).run(), onnxruntime_results(onnx.load_from_string(converted), {}):
        assert rows.shape == (trips, 2000)
        assert_unrelated(rows)
        assert_normal(rows)


MAIN = r"""
#include "model.h"
#include <stdio.h>

int main(void)
{
    model_seed(9);
    for (int run = 0; run < 3; run++) {
        if (run == 2)
            model_reset();
        model_run();
        fwrite(model_output(0), 1, model_output_bytes(0), stdout);
    }
    return 0;
}
"""


def test_a_seed_gives_the_same_bits_everywhere(tmp_path):
    proto, inputs = one_node("RandomNormalLike", 17, floats(3, 3333), mean=0.3, scale=1.7)
    path, ours = save(proto, tmp_path), compiled(proto, threads=1, isa="portable")
    unseeded = ours.run(**inputs)
    ours.set_seed(9)
    want = ours.run(**inputs) + ours.run(**inputs)
    ours.reset_state()
    np.testing.assert_array_equal(ours.run(**inputs), want[:1])
    np.testing.assert_array_equal(run(path, inputs.values(), tmp_path, "--seed", 0), unseeded)
    stack = np.stack([inputs["x0"]] * 2)
    np.testing.assert_array_equal(run(path, [stack], tmp_path, "--seed", 9, "--threads", 3)[0], want)
    assert tool(build(emit(path, tmp_path), "tcc", main=MAIN)) == np.array([*want, want[0]]).tobytes()


def test_a_nodes_own_seed_changes_its_numbers():
    assert_unrelated([compiled(one_node("RandomUniform", 17, shape=[999], seed=s)[0]).run() for s in (0.0, 1.0, -1.0)])


def test_a_quantised_model_draws_the_same_noise(tmp_path):
    nodes = [
        node("MatMul", ["x", "w"], ["mean"]),
        node("RandomNormalLike", ["mean"], ["noise"], scale=3.0),
        node("Add", ["mean", "noise"], ["sum"]),
        node("MatMul", ["sum", "v"], ["y"]),
    ]
    proto = model(nodes, {"x": floats(1, 32)}, weights={"w": floats(32, 64), "v": floats(64, 64)})
    proto.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 32]))
    path, samples = save(proto, tmp_path), floats(64, 1, 32)
    np.save(tmp_path / "samples.npy", samples)
    done = call("quantize", path, "--calibration", tmp_path / "samples.npy", "-o", tmp_path / "int8.onnx")
    assert done.returncode == 0, done.stderr
    quantized = onnx.load(tmp_path / "int8.onnx")
    assert {"QuantizeLinear", "RandomNormalLike"} <= {each.op_type for each in quantized.graph.node}
    assert sqnr(*(run(each, [samples], tmp_path)[0] for each in (path, tmp_path / "int8.onnx"))) > 30
    tenon("simulate", path, tmp_path / "int8.onnx", tmp_path / "samples.npy")
    tenon("convert", path, "-o", tmp_path / "open.onnx")
    assert onnxruntime_results(onnx.load(tmp_path / "open.onnx"), {"x": floats(5, 32)})[0].shape == (5, 64)


def test_an_open_shape_draws_the_numbers_of_a_fixed_one():
    proto, inputs = one_node("RandomNormalLike", 17, floats(3, 11))
    fixed = compiled(proto).run(**inputs)
    proto.graph.input[0].CopyFrom(helper.make_tensor_value_info("x0", TensorProto.FLOAT, [3, "n"]))
    np.testing.assert_array_equal(compiled(proto, size={"n": (1, 99)}).run(**inputs), fixed)
