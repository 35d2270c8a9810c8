"""The LSTMs that are unrolled, and quantised state, against LiteRT over several runs."""

import itertools

import numpy as np
import pytest
from command import assert_matches, refusal, run
from tflite_files import Fed, Model, Stored, Variable, interpret, options, single, table

RANDOM = np.random.default_rng(12)
BATCH, TIME, FEATURES, CELLS, PROJECTED = 2, 6, 3, 5, 4
RELU, TANH = 1, 4


def weights(*shape):
    return RANDOM.normal(0, 0.7, shape).astype(np.float32)


def integers(dtype, bound, *shape):
    return RANDOM.integers(-bound, bound + 1, shape).astype(dtype)


def both(model, work, runs):
    """Tenon's outputs and LiteRT's, each stacked over the runs."""
    path = model.save(work)
    want = [np.stack(arrays) for arrays in zip(*interpret(path, *([x] for x in runs)), strict=True)]
    return run(path, [np.stack(runs)], work), want


def float_parameters(size, coupled, projected):
    def gates(count, *shape):
        return [None if coupled else weights(*shape), *(weights(*shape) for _ in range(count - 1))]

    projection = [weights(size, CELLS), None if coupled else weights(size)] if projected else [None, None]
    return [*gates(4, CELLS, FEATURES), *gates(4, CELLS, size), *gates(3, CELLS), *gates(4, CELLS), *projection]


@pytest.mark.parametrize("name", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@pytest.mark.parametrize(("projected", "normalized"), [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("coupled", [False, True])
def test_projection_and_layer_normalisation(name, projected, normalized, coupled, tmp_path):
    size = PROJECTED if projected else CELLS
    norms = [weights(CELLS) if normalized and (gate or not coupled) else None for gate in range(4)]
    shape = (BATCH, FEATURES) if name == "LSTM" else (BATCH, TIME, FEATURES)
    states = [Variable((BATCH, size)), Variable((BATCH, CELLS))]
    operands = [Fed(weights(*shape)), *float_parameters(size, coupled, projected), *states, *norms]
    kind = "LSTM" if name == "LSTM" else "UnidirectionalSequenceLSTM"
    settings = options(kind, fusedActivationFunction=TANH, cellClip=0.6 * coupled, projClip=0.3 * coupled)
    assert_matches(*both(single(name, operands, settings), tmp_path, [weights(*shape) for _ in range(3)]))


def test_projection_in_both_directions(tmp_path):
    parameters = [array for _ in range(2) for array in float_parameters(PROJECTED, False, True)]
    states = [Variable((BATCH, size)) for size in (PROJECTED, CELLS) * 2]
    operands = [Fed(weights(TIME, BATCH, FEATURES)), *parameters, *states, *[None] * 9]
    settings = options("BidirectionalSequenceLSTM", fusedActivationFunction=TANH, timeMajor=True)
    model = single("BIDIRECTIONAL_SEQUENCE_LSTM", operands, settings, ["float32"] * 2)
    assert_matches(*both(model, tmp_path, [weights(TIME, BATCH, FEATURES) for _ in range(3)]))


def grid(scale, zero=0):
    return {"quantization": table("QuantizationParameters", scale=[scale], zeroPoint=[zero])}


def int8_lstm(shape, coupled, intermediates=5):
    def gates(dtype, bound, scale, *dims):
        made = [Stored(integers(dtype, bound, *dims), grid(scale)) for _ in range(4)]
        return [None, *made[1:]] if coupled else made

    model = Model()
    x_scale, weight_scale, hidden = 0.02, 0.008, grid(1.2 / 255, -20)  # narrow enough to saturate
    operands = [
        Fed(integers(np.int8, 127, *shape), grid(x_scale, 9)),
        *gates(np.int8, 127, weight_scale, CELLS, FEATURES),
        *gates(np.int8, 127, weight_scale, CELLS, CELLS),
        *[None] * 3,
        *gates(np.int32, 5000, x_scale * weight_scale, CELLS),
        *[None] * 2,
        model.tensor("int8", (BATCH, CELLS), isVariable=True, **hidden),
        model.tensor("int16", (BATCH, CELLS), isVariable=True, **grid(2**-12)),
        *[None] * 4,
    ]
    inner = [model.tensor("int16", **grid(2**-12)) for _ in range(intermediates - 1)] + [model.tensor("int8", **hidden)]
    name, kind = ("LSTM", "LSTM") if len(shape) == 2 else ("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM")
    settings = options(kind, fusedActivationFunction=TANH, cellClip=10)
    results = [model.tensor("int8", **hidden)]
    return model.give(*model.op(name, operands, settings, results, intermediates=[t.index for t in inner]))


def assert_within_a_step(got, want):
    assert (got[0].dtype, got[0].shape) == (want[0].dtype, want[0].shape) and len(np.unique(want[0])) > 15
    assert np.abs(got[0].astype(int) - want[0]).max() <= 1


@pytest.mark.parametrize(
    ("shape", "coupled"), list(itertools.product([(BATCH, FEATURES), (BATCH, TIME, FEATURES)], [False, True]))
)
def test_int8_lstm(shape, coupled, tmp_path):
    runs = [integers(np.int8, 127, *shape) for _ in range(4)]
    assert_within_a_step(*both(int8_lstm(shape, coupled), tmp_path, runs))


def test_other_quantised_lstms_are_refused(tmp_path):
    path = int8_lstm((BATCH, FEATURES), False, intermediates=12).save(tmp_path)
    assert "dynamic-range version" in refusal("compile", path, "-o", tmp_path / "model.tenon")


def test_int8_svdf(tmp_path):
    model = Model()
    state_scale, time_scale = 2**-12, 2**-14
    operands = [
        Fed(integers(np.int8, 127, BATCH, FEATURES), grid(0.02, -7)),
        Stored(integers(np.int8, 127, 6, FEATURES), grid(0.008)),
        Stored(integers(np.int16, 9000, 6, 4), grid(time_scale)),
        Stored(integers(np.int32, 2**24, 3), grid(state_scale * time_scale)),
        model.tensor("int16", (BATCH, 24), isVariable=True, **grid(state_scale)),
    ]
    settings = options("SVDF", rank=2, fusedActivationFunction=RELU)
    model.give(*model.op("SVDF", operands, settings, [model.tensor("int8", **grid(0.03, 5))]))
    assert_within_a_step(*both(model, tmp_path, [integers(np.int8, 127, BATCH, FEATURES) for _ in range(7)]))
