"""BITCAST, and the StableHLO operators with the builtins that are modelled on them, against LiteRT."""

import numpy as np
import pytest
from command import assert_matches, refusal, run
from tflite_files import Fed, Model, assert_like_litert, interpret, options, schema, single

RANDOM = np.random.default_rng(13)


def noise(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def with_body(name, operands, settings, operator, shape=()):
    """A model whose subgraph 1 applies `operator` to two scalars or, given None, gives the second."""
    model = Model()
    body = model.subgraph()
    arguments = [body.add(Fed(np.float32(0))) for _ in range(2)]
    body.give(*(body.op(operator, arguments) if operator else arguments[1:]))
    return model.give(*model.op(name, operands, settings, [model.tensor("float32", shape)]))


@pytest.mark.parametrize(
    ("source", "target", "shape"),
    [
        ("int32", "uint32", (5,)),
        ("uint8", "int8", (5,)),
        ("int32", "int8", (2, 3)),
        ("int64", "int16", (3,)),
        ("int8", "int32", (3, 4)),
        ("int32", "int64", (3, 2)),
    ],
)
def test_bitcast_of_integers(source, target, shape, tmp_path):
    x = RANDOM.integers(np.iinfo(source).min, np.iinfo(source).max, shape, source)
    assert_like_litert(single("BITCAST", [Fed(x)], results=[target]), tmp_path)


def test_bitcast_of_floats_needs_a_constant(tmp_path):
    model = Model()
    bits = model.op("BITCAST", [noise(4)], results=["int32"])
    model.give(*model.op("BITWISE_XOR", [*bits, Fed(np.arange(4, dtype=np.int32))], results=["int32"]))
    assert_like_litert(model, tmp_path)
    path = single("BITCAST", [Fed(noise(4))], results=["int32"]).save(tmp_path)
    assert "BITCAST" in refusal("compile", path, "-o", tmp_path / "model.tenon")


@pytest.mark.parametrize("name", ["ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"])
def test_arithmetic(name, tmp_path):
    assert_like_litert(single(f"STABLEHLO_{name}", [Fed(noise(2, 3)), Fed(noise(2, 3))]), tmp_path)


@pytest.mark.parametrize(
    ("name", "function"), [("AND", np.bitwise_and), ("OR", np.bitwise_or), ("SHIFT_LEFT", np.left_shift)]
)
def test_bits(name, function, tmp_path):
    model = single(f"STABLEHLO_{name}", [Fed(RANDOM.integers(0, 20, 9, np.int32)) for _ in range(2)], results=["int32"])
    assert_matches(run(model.save(tmp_path), model.feeds, tmp_path), [function(*model.feeds)])


def test_dilate(tmp_path):
    assert_like_litert(single("DILATE", [Fed(noise(3, 1, 4, 2)), [2, 3, 3, 1], Fed(np.float32(0.5))]), tmp_path)


def test_pad(tmp_path):
    settings = options("StablehloPad", edgePaddingLow=[1, -2, 0], edgePaddingHigh=[2, 1, -1], interiorPadding=[0, 2, 1])
    assert_like_litert(single("STABLEHLO_PAD", [Fed(noise(2, 4, 3)), np.float32(7)], settings), tmp_path)


@pytest.mark.parametrize("function", ["ADD", "MUL", "MINIMUM", "MAXIMUM"])
def test_reduce_window(function, tmp_path):
    window = [np.array(values, np.int64) for values in ([1, 2, 3], [1, 2, 1], [1, 1, 2])]
    settings = options("ReduceWindow", reduceFunction=getattr(schema.ReduceWindowFunction, function))
    assert_like_litert(single("REDUCE_WINDOW", [Fed(noise(2, 7, 8)), np.float32(0.5), *window], settings), tmp_path)


def windowed(operator):
    settings = options(
        "StablehloReduceWindow",
        windowDimensions=[2, 3],
        windowStrides=[2, 1],
        baseDilations=[1, 2],
        windowDilations=[2, 1],
        padding=[1, 2, -1, 1],
        bodySubgraphIndex=1,
    )
    return with_body("STABLEHLO_REDUCE_WINDOW", [Fed(noise(6, 5)), np.float32(0.25)], settings, operator)


@pytest.mark.parametrize("operator", ["STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM"])
def test_stablehlo_reduce_window(operator, tmp_path):
    assert_like_litert(windowed(operator), tmp_path)


def test_other_bodies_are_refused(tmp_path):
    assert "its body" in refusal("compile", windowed("SUB").save(tmp_path), "-o", tmp_path / "model.tenon")


@pytest.mark.parametrize(
    ("indices", "fields"),
    [
        ((2, 3, 2), {"offsetDims": [2, 3], "collapsedSliceDims": [0], "startIndexMap": [1, 0], "indexVectorDim": 2}),
        ((2, 3), {"offsetDims": [0, 2], "collapsedSliceDims": [0], "startIndexMap": [0, 2], "indexVectorDim": 0}),
        ((4, 1), {"offsetDims": [0, 1, 3], "collapsedSliceDims": [], "startIndexMap": [1], "indexVectorDim": 1}),
    ],
)
def test_gather(indices, fields, tmp_path):
    x, starts, sizes = noise(3, 5, 4), RANDOM.integers(-1, 6, indices, np.int32), [1, 2, 3]
    model = single("STABLEHLO_GATHER", [Fed(x), Fed(starts)], options("StablehloGather", sliceSizes=sizes, **fields))
    rows = np.moveaxis(starts, fields["indexVectorDim"], -1)
    slices = []
    for row in rows.reshape(-1, rows.shape[-1]):
        corner = np.zeros(3, int)
        corner[fields["startIndexMap"]] = row
        corner = corner.clip(0, np.subtract(x.shape, sizes))
        window = x[tuple(map(slice, corner, corner + sizes))]
        slices.append(window.squeeze(tuple(fields["collapsedSliceDims"])))
    stacked = np.reshape(slices, rows.shape[:-1] + slices[0].shape)
    want = np.moveaxis(stacked, range(rows.ndim - 1, stacked.ndim), fields["offsetDims"])
    assert_matches(run(model.save(tmp_path), model.feeds, tmp_path), [want])


def test_gather_like_litert(tmp_path):
    fields = {"offsetDims": [2, 3], "collapsedSliceDims": [0], "startIndexMap": [1, 0], "indexVectorDim": 2}
    operands = [Fed(noise(3, 4, 2)), Fed(RANDOM.integers(0, 3, (2, 3, 2), np.int64))]
    settings = options("StablehloGather", sliceSizes=[1, 2, 2], **fields)
    model = Model()
    model.give(*model.op("STABLEHLO_GATHER", operands, settings, [model.tensor("float32", (2, 3, 2, 2))]))
    assert_like_litert(model, tmp_path)


@pytest.mark.parametrize("operator", [None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MINIMUM"])
def test_scatter(operator, tmp_path):
    starts = np.array([[[0, 2], [1, 0], [2, 1]], [[0, 1], [3, 0], [0, 9]]], np.int64)  # the last two stick out
    settings = options(
        "StablehloScatter",
        updateWindowDims=[2, 3],
        insertedWindowDims=[0],
        scatterDimsToOperandDims=[1, 0],
        indexVectorDim=2,
        updateComputationSubgraphIndex=1,
    )
    operands = [Fed(noise(3, 4, 2)), Fed(starts), Fed(noise(2, 3, 2, 2))]
    assert_like_litert(with_body("STABLEHLO_SCATTER", operands, settings, operator, (3, 4, 2)), tmp_path)


def test_fused_tanh_is_refused_because_litert_skips_it(tmp_path):
    model = single("ADD", [Fed(noise(4)), Fed(noise(4))], options("Add", fusedActivationFunction=4))
    path = model.save(tmp_path)
    assert_matches(interpret(path, model.feeds)[0], [np.add(*model.feeds)])
    assert "fused TANH" in refusal("compile", path, "-o", tmp_path / "model.tenon")
