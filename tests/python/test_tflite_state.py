"""TFLite's recurrent operators, variables and subgraphs, against LiteRT over several runs."""

import itertools

import numpy as np
import onnx
import pytest
from command import assert_matches, refusal, run, sqnr, tenon
from converted import convert, results, run_converted, shapes
from tflite_files import Fed, Model, Variable, assert_like_litert, interpret, options, schema, single, table

RANDOM = np.random.default_rng(11)
BATCH, TIME, FEATURES, UNITS = 2, 4, 3, 5
NO_ACTIVATION, RELU, TANH = 0, 1, 4


def weights(*shape):
    return RANDOM.normal(0, 0.7, shape).astype(np.float32)


def sequence(time_major):
    return Fed(weights(TIME, BATCH, FEATURES) if time_major else weights(BATCH, TIME, FEATURES))


def state():
    return Variable((BATCH, UNITS))


def lstm_parameters(coupled=False, peepholes=False):
    def gates(count, *shape):
        return [None if coupled else weights(*shape), *(weights(*shape) for _ in range(count - 1))]

    looks = gates(3, UNITS) if peepholes else [None] * 3
    return [*gates(4, UNITS, FEATURES), *gates(4, UNITS, UNITS), *looks, *gates(4, UNITS), None, None]


def rnn_parameters():
    return [weights(UNITS, FEATURES), weights(UNITS, UNITS), weights(UNITS), state()]


def assert_same_over_runs(model, work):
    path = model.save(work)
    runs = [[weights(*feed.shape) for feed in model.feeds] for _ in range(3)]
    got = run(path, [np.stack(arrays) for arrays in zip(*runs, strict=True)], work)
    assert_matches(got, [np.stack(arrays) for arrays in zip(*interpret(path, *runs), strict=True)])


def recurrent_cases():
    for time_major, coupled, peepholes in itertools.product([False, True], repeat=3):
        common = {"fusedActivationFunction": RELU if coupled else TANH, "cellClip": 0.4 * peepholes}
        operands = [sequence(time_major), *lstm_parameters(coupled, peepholes), state(), state(), *[None] * 4]
        settings = options("UnidirectionalSequenceLSTM", timeMajor=time_major, **common)
        yield "UNIDIRECTIONAL_SEQUENCE_LSTM", operands, settings
    step = Fed(weights(BATCH, FEATURES))
    yield "LSTM", [step, *lstm_parameters(), state(), state()], options("LSTM", fusedActivationFunction=TANH)
    yield "RNN", [step, *rnn_parameters()], options("RNN", fusedActivationFunction=NO_ACTIVATION)
    for time_major in [False, True]:
        common = {"fusedActivationFunction": TANH, "timeMajor": time_major}
        x = sequence(time_major)
        yield "UNIDIRECTIONAL_SEQUENCE_RNN", [x, *rnn_parameters()], options("SequenceRNN", **common)
        for merge in [False, True]:
            results = ["float32"] * (1 if merge else 2)
            operands = [x, *rnn_parameters(), *rnn_parameters(), *[None] * 3]
            settings = options("BidirectionalSequenceRNN", mergeOutputs=merge, **common)
            yield "BIDIRECTIONAL_SEQUENCE_RNN", operands, settings, results
            if merge and not time_major:
                continue  # LiteRT's LSTM gives unrepeatable results for all but the first of a batch
            operands = [x, *lstm_parameters(), *lstm_parameters(peepholes=True), *[state()] * 4, *[None] * 9]
            settings = options("BidirectionalSequenceLSTM", mergeOutputs=merge, **common)
            yield "BIDIRECTIONAL_SEQUENCE_LSTM", operands, settings, results
    operands = [step, weights(6, FEATURES), weights(6, 4), weights(3), Variable((BATCH, 24))]
    yield "SVDF", operands, options("SVDF", rank=2, fusedActivationFunction=RELU)


CASES = list(recurrent_cases())


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_recurrent_operator_keeps_its_state(case, tmp_path):
    assert_same_over_runs(single(*case), tmp_path)


def handle(subgraph):
    return subgraph.op("VAR_HANDLE", [], options("VarHandle", container="", sharedName="total"), ["resource"])


def model_with_variable():
    model = Model()
    start = model.subgraph()
    start.op("ASSIGN_VARIABLE", [*handle(start), weights(3)], results=[])
    model.op("CALL_ONCE", [], options("CallOnce", initSubgraphIndex=start.index), [])
    return model


def test_resource_variable_starts_from_its_initialiser(tmp_path):
    model = model_with_variable()
    variable = handle(model)
    total = model.op("ADD", [*model.op("READ_VARIABLE", variable), Fed(weights(3))])
    model.op("ASSIGN_VARIABLE", [*variable, *total], results=[])
    assert_same_over_runs(model.give(*total), tmp_path)


def assert_streams(proto, path, runs):
    """Feeds each run's states to the next. The first run takes the file's defaults, or zeros."""
    defaults = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    ports = proto.graph.input[1:]
    states = [defaults.get(p.name, np.zeros(shape, np.float32)) for p, shape in zip(ports, shapes(ports), strict=True)]
    for inputs, want in zip(runs, interpret(path, *runs), strict=True):
        y, *states = results(proto, [*inputs, *states])
        assert_matches([y], want)


def accumulator(beside_a_sequence=False):
    model = model_with_variable()
    x = Fed(weights(BATCH, TIME, FEATURES))
    if beside_a_sequence:
        settings = options("SequenceRNN", fusedActivationFunction=TANH)
        parameters = [weights(3, FEATURES), weights(3, 3), weights(3), Variable((BATCH, 3))]
        (x,) = model.op("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *parameters], settings)
    variable = handle(model)
    total = model.op("ADD", [*model.op("READ_VARIABLE", variable), x])
    model.op("ASSIGN_VARIABLE", [*variable, *model.op("MEAN", [*total, [0, 1]], options("Reducer"))], results=[])
    return model.give(*total)


def streaming_models():
    yield accumulator()
    yield accumulator(beside_a_sequence=True)
    yield from (single(*case) for case in CASES if case[0] in ("LSTM", "RNN", "SVDF"))
    for time_major, shape in (False, (BATCH, 1, FEATURES)), (True, (1, BATCH, FEATURES)):
        operands = [Fed(weights(*shape)), *lstm_parameters(), state(), state(), *[None] * 4]
        settings = options("UnidirectionalSequenceLSTM", timeMajor=time_major, fusedActivationFunction=TANH)
        yield single("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, settings)


@pytest.mark.parametrize("model", list(streaming_models()))
def test_a_streaming_model_is_converted_with_ports(model, tmp_path):
    path = model.save(tmp_path)
    runs = [[weights(*model.feeds[0].shape)] for _ in range(3)]
    assert_streams(convert(path, tmp_path)[0], path, runs)
    proto, _ = convert(path, tmp_path, "--states", "initial")
    assert_matches(results(proto, runs[1]), interpret(path, runs[1])[0])


def test_a_streaming_model_is_quantised_with_ports(tmp_path):
    model = model_with_variable()
    variable = handle(model)
    step = model.op("FULLY_CONNECTED", [Fed(weights(1, 8)), weights(3, 8), weights(3)], options("FullyConnected"))
    total = model.op("ADD", [*model.op("READ_VARIABLE", variable), *model.op("RESHAPE", [*step, [3]])])
    model.op("ASSIGN_VARIABLE", [*variable, *total], results=[])
    path, samples = model.give(*total).save(tmp_path), weights(32, 1, 8)
    np.save(tmp_path / "samples.npy", samples)
    tenon("quantize", path, "--calibration", tmp_path / "samples.npy", "-o", tmp_path / "q.onnx")
    proto = onnx.load(tmp_path / "q.onnx")
    assert [port.name for port in proto.graph.input[1:]] == ["state_0"]
    got, state = [], onnx.numpy_helper.to_array(next(t for t in proto.graph.initializer if t.name == "state_0"))
    for x in samples:
        y, state = results(proto, [x, state])
        got.append(y)
    assert sqnr(np.concatenate(interpret(path, *samples[:, None])), np.stack(got)) > 25


def counting_loop(limit):
    """while i < limit: x = x W + 1"""
    model = Model()
    test, body = model.subgraph(), model.subgraph()
    (i, n, _), (j, m, x) = (
        [part.add(Fed(array)) for array in (np.int32(0), np.int32(0), weights(2, 3))] for part in (test, body)
    )
    test.give(*test.op("LESS", [i, n], results=["bool"]))
    product = body.op("FULLY_CONNECTED", [x, 0.3 * weights(3, 3), np.ones(3, np.float32)], options("FullyConnected"))
    body.give(*body.op("ADD", [j, 1], results=["int32"]), m, *product)
    settings = options("While", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    count, _, result = model.op("WHILE", [0, limit, Fed(weights(2, 3))], settings, ["int32", "int32", "float32"])
    return model.give(result, count)


def branch(condition):
    model = Model()
    for name in ["SIN", "ABS"]:
        arm = model.subgraph()
        arm.give(*arm.op(name, [Fed(weights(4))]))
    settings = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    return model.give(*model.op("IF", [condition, Fed(weights(4))], settings))


@pytest.mark.parametrize("steps", [0, 5, 5000])
def test_loop_with_a_known_count(steps, tmp_path):
    assert_like_litert(counting_loop(steps), tmp_path)


@pytest.mark.parametrize("holds", [False, True])
def test_branch_with_a_known_condition(holds, tmp_path):
    assert_like_litert(branch(np.array([holds])), tmp_path)


@pytest.mark.parametrize(
    "model",
    [counting_loop(Fed(np.array(steps, np.int32))) for steps in (0, 1, 6)]
    + [branch(Fed(np.array([holds]))) for holds in (False, True)],
)
def test_condition_from_an_input(model, tmp_path):
    assert_like_litert(model, tmp_path)
    path = model.save(tmp_path)
    assert_matches(run_converted(path, model.feeds, tmp_path), interpret(path, model.feeds)[0])


def add_to_variable(subgraph, x):
    variable = handle(subgraph)
    subgraph.op(
        "ASSIGN_VARIABLE", [*variable, *subgraph.op("ADD", [*subgraph.op("READ_VARIABLE", variable), x])], results=[]
    )


def assert_same_variable(model, deciders, work):
    path = model.give(*model.op("READ_VARIABLE", handle(model))).save(work)
    runs = [[decider, weights(3)] for decider in deciders]
    got = run(path, [np.stack(arrays) for arrays in zip(*runs, strict=True)], work)
    assert_matches(got, [np.stack(arrays) for arrays in zip(*interpret(path, *runs), strict=True)])


def test_variable_assigned_in_one_branch(tmp_path):
    model = model_with_variable()
    then, otherwise = model.subgraph(), model.subgraph()
    x = then.add(Fed(weights(3)))
    add_to_variable(then, x)
    then.give(*then.op("SIN", [x]))
    otherwise.give(*otherwise.op("ABS", [Fed(weights(3))]))
    settings = options("If", thenSubgraphIndex=then.index, elseSubgraphIndex=otherwise.index)
    model.give(*model.op("IF", [Fed(np.array([True])), Fed(weights(3))], settings))
    assert_same_variable(model, [np.array([holds]) for holds in (False, True, False, True)], tmp_path)


def test_variable_assigned_in_a_loop(tmp_path):
    model = model_with_variable()
    test, body = model.subgraph(), model.subgraph()
    count = np.zeros(1, np.int32)
    (i, _), (j, x) = ([part.add(Fed(array)) for array in (count, weights(3))] for part in (test, body))
    test.give(*test.op("GREATER", [i, 0], results=["bool"]))
    add_to_variable(body, x)
    body.give(*body.op("SUB", [j, 1], results=["int32"]), *body.op("SIN", [x]))
    settings = options("While", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    model.op("WHILE", [Fed(count), Fed(weights(3))], settings, ["int32", "float32"])
    assert_same_variable(model, [count + trips for trips in (2, 0, 5)], tmp_path)


def variable_in_branch():
    model = Model()
    arm = model.subgraph()
    arm.give(*arm.op("RNN", [Fed(weights(BATCH, FEATURES)), *rnn_parameters()], options("RNN")))
    settings = options("If", thenSubgraphIndex=1, elseSubgraphIndex=1)
    return model.give(*model.op("IF", [Fed(np.array([True])), Fed(weights(BATCH, FEATURES))], settings))


def test_composite_is_its_decomposition(tmp_path):
    model = Model()
    inner = model.subgraph()
    inner.give(*inner.op("SIN", [Fed(weights(4))]))
    settings = table("StableHLOCompositeOptions", name="example.sine", decompositionSubgraphIndex=inner.index)
    union = {"builtinOptions2": settings, "builtinOptions2Type": schema.BuiltinOptions2.StableHLOCompositeOptions}
    model.give(*model.op("STABLEHLO_COMPOSITE", [Fed(weights(4))], **union))
    assert_matches(run(model.save(tmp_path), model.feeds, tmp_path), [np.sin(model.feeds[0])])


def self_calling():
    return single("IF", [np.array(True), Fed(weights(4))], options("If"))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (variable_in_branch(), "a variable is first used inside it"),
        (self_calling(), "call themselves"),
    ],
)
def test_refusal(model, words, tmp_path):
    assert words in refusal("compile", model.save(tmp_path), "-o", tmp_path / "model.tenon")
