"""A refusal names its real cause and the options that avoid it, and following those options compiles the model."""

import shlex

import keras_files
import numpy as np
import pytest
from command import describe, refusal, tenon
from onnx import helper
from onnx_models import floats, graph, ints, model, node, save
from tflite_files import Fed, Model, Variable, options

X = floats(2, 3)
RATE, FLAG = np.array(0, np.int64), np.array(True)


def message_of(path):
    return refusal("compile", path, "-o", path.parent / "model.tenon")


def advice_in(message):
    """The words that a shell makes of the options at the end of a line."""
    lines = [line[line.index(" --") :] for line in message.splitlines() if " --" in line]
    return shlex.split(lines[0]) if lines else []


def follow_freezing(path, message, inputs, choice=None):
    """`choice` is the user's value for NUMBER or FILE.npy."""
    words = advice_in(message)
    assert words and set(words[::2]) == {"--constant"}
    for i in range(1, len(words), 2):
        name, value = words[i].split("=")
        if value == "FILE.npy":
            np.save(path.parent / f"{i}.npy", np.full_like(inputs[name], choice))
        words[i] = f"{name}=" + {"NUMBER": str(choice), "FILE.npy": f"{path.parent}/{i}.npy"}.get(value, value)
    tenon("compile", path, "-o", path.parent / "model.tenon", *words)


def follow_cut(path):
    """Returns the names of the compiled outputs, or None if no cut is advised."""
    message = message_of(path)
    assert "unsupported layer" in message
    if "--outputs" not in message:
        return None
    tenon("compile", path, "-o", path.parent / "model.tenon", *advice_in(message))
    return [port["name"] for port in describe(path.parent / "model.tenon")["Outputs"]]


# ---- Conditions ----

SOUND = graph([node("Neg", ["x"], ["sound"])], {}, ["sound"])
MALFORMED = graph([node("MatMul", ["x", "x"], ["malformed"])], {}, ["malformed"])
REFUSED = graph([node("Frobnicate", ["x"], ["refused"])], {}, ["refused"])
NARROWER = graph([node("ReduceMax", ["x"], ["narrower"], keepdims=0)], {}, ["narrower"])


def branching(test, then, otherwise, inputs):
    nodes = [*test, node("If", ["c"], ["y"], then_branch=then, else_branch=otherwise)]
    return model(nodes, {"x": X} | inputs, weights={"k": np.array(16000, np.int64)})


def compare(kind, *operands):
    return [node(kind, operands or ["sr", "k"], ["c"])]


UNEQUAL = [node("Equal", ["k", "sr"], ["e"]), node("Not", ["e"], ["c"])]


@pytest.mark.parametrize(
    ("test", "then", "otherwise", "words", "choice"),
    [
        (compare("Equal"), SOUND, MALFORMED, "other, add --constant sr=16000", None),
        (compare("Equal"), SOUND, REFUSED, "other, add --constant sr=16000", None),
        (compare("Equal"), SOUND, NARROWER, "only one, add --constant sr=16000", None),
        (compare("Equal"), REFUSED, SOUND, "NUMBER other than 16000 and add --constant sr=NUMBER", 8000),
        (UNEQUAL, MALFORMED, SOUND, "--constant sr=16000", None),
        (compare("Less"), MALFORMED, SOUND, "--constant sr=16000", None),
        (compare("Less"), SOUND, MALFORMED, "NUMBER below 16000 and add --constant sr=NUMBER", 15999),
        (compare("Greater"), SOUND, MALFORMED, "NUMBER above 16000 and add --constant sr=NUMBER", 16001),
        (compare("LessOrEqual"), MALFORMED, SOUND, "NUMBER above 16000 and add --constant sr=NUMBER", 16001),
        (compare("Equal", "sr", "sr"), SOUND, MALFORMED, "--constant sr=NUMBER", 1),
    ],
)
def test_a_branch_on_a_setting(test, then, otherwise, words, choice, tmp_path):
    path = save(branching(test, then, otherwise, {"sr": RATE}), tmp_path)
    message = message_of(path)
    first, rest = message.split("\n", 1)
    assert "model.onnx: If 'y': its condition depends on input 'sr'" in first and first.endswith(words)
    assert "MatMul" in rest or "unsupported layer" in rest
    follow_freezing(path, message, {"sr": RATE}, choice)


@pytest.mark.parametrize(("then", "otherwise", "number"), [(SOUND, MALFORMED, 1), (MALFORMED, SOUND, 0)])
def test_a_flag_whose_name_needs_quotes(then, otherwise, number, tmp_path):
    inputs = {"it's $on": FLAG}
    path = save(branching([node("Identity", list(inputs), ["c"])], then, otherwise, inputs), tmp_path)
    message = message_of(path)
    assert advice_in(message) == ["--constant", f"it's $on={number}"]
    follow_freezing(path, message, inputs)


def test_a_branch_on_several_settings(tmp_path):
    inputs = {"sr": RATE, "rates": ints(1, 2)}
    test = [node("ReduceMax", ["rates"], ["most"], keepdims=0), *compare("Equal", "sr", "most")]
    path = save(branching(test, SOUND, MALFORMED, inputs), tmp_path)
    message = message_of(path)
    assert "add --constant sr=NUMBER --constant rates=FILE.npy\n" in message
    follow_freezing(path, message, inputs, 3)


@pytest.mark.parametrize("data", [floats(1, 3, 8, 8), floats(4), np.zeros((1, 64), np.int64), np.zeros(4, bool)])
def test_the_data_are_never_frozen(data, tmp_path):
    test = [node("Cast", ["data"], ["d"], to=7), node("ReduceMax", ["d"], ["most"]), *compare("Less", "most", "sr")]
    assert "--constant" not in message_of(save(branching(test, SOUND, MALFORMED, {"data": data, "sr": RATE}), tmp_path))


def test_a_fault_outside_the_branch_is_not_blamed_on_it(tmp_path):
    proto = branching(compare("Equal"), SOUND, SOUND, {"sr": RATE})
    proto.graph.node.insert(0, node("Frobnicate", ["x"], ["unused"]))
    assert "--constant" not in message_of(save(proto, tmp_path))


def looping(step):
    inputs = {"i": RATE, "go": FLAG, "h": X}
    body = graph([step, node("Identity", ["go"], ["again"])], inputs, ["again", "next"])
    return model([node("Loop", ["n", "", "x"], ["y"], body=body)], {"x": X, "n": RATE})


def test_a_loop_that_must_be_unrolled(tmp_path):
    path = save(looping(node("Concat", ["h", "h"], ["next"], axis=0)), tmp_path)
    message = message_of(path)
    assert "model.onnx: Loop 'y': its number of trips depends on input 'n'" in message
    follow_freezing(path, message, {"n": RATE}, 3)


def test_a_loop_that_unrolling_would_not_mend(tmp_path):
    assert not advice_in(message_of(save(looping(node("Frobnicate", ["h"], ["next"])), tmp_path)))


def test_a_tflite_branch(tmp_path):
    main, rate = Model(), np.zeros(1, np.int32)
    for kind in "NEG", "Frobnicate":
        side = main.subgraph()
        side.give(*side.op(kind, [Fed(X)]))
    test = main.op("EQUAL", [Fed(rate, {"name": "rate:0"}), [8000]], results=["bool"])
    main.give(*main.op("IF", [*test, Fed(X)], options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)))
    path = main.save(tmp_path)
    message = message_of(path)
    assert advice_in(message) == ["--constant", "rate:0=8000"]
    follow_freezing(path, message, {"rate:0": rate})


@pytest.mark.parametrize(
    ("nodes", "setting", "value", "choice"),
    [
        ([node("Reshape", ["x", "s"], ["y"])], ints(0), "NUMBER", 6),
        ([node("Tile", ["x", "s"], ["y"])], ints(0, 0), "FILE.npy", 2),
        ([node("Resize", ["x", "", "s"], ["y"])], floats(2), "FILE.npy", 2),
    ],
)
def test_a_size_from_a_setting(nodes, setting, value, choice, tmp_path):
    path = save(model(nodes, {"x": X, "s": setting}), tmp_path)
    bounding, message = message_of(path).split(" freeze ")
    assert ("--max-length N" in bounding) == (setting.dtype == np.int64)
    assert advice_in(message) == ["--constant", f"s={value}"]
    follow_freezing(path, message, {"s": setting}, choice)


# ---- Cuts ----


def fed_by(*names):
    return [*(node("Sin", ["x"], [name]) for name in names), node("Frobnicate", [*names, "x", "w"], ["y"])]


def after(*nodes):
    return [*nodes, node("Frobnicate", ["a"], ["y"])]


IN_A_LOOP = graph(
    [node("Sin", ["h"], ["inner"]), node("Frobnicate", ["inner"], ["next"]), node("Identity", ["go"], ["again"])],
    {"i": RATE, "go": FLAG, "h": X},
    ["again", "next"],
)
ON_THE_DATA = [node("ReduceMax", ["x"], ["c"]), node("If", ["c"], ["y"], then_branch=SOUND, else_branch=REFUSED)]


@pytest.mark.parametrize(
    ("nodes", "outputs", "cut"),
    [
        (fed_by("a", "b"), ["y"], ["a", "b"]),
        (fed_by("it's (a) $name; \\n"), ["y"], ["it's (a) $name; \\n"]),
        (fed_by("-a"), ["y"], ["-a"]),
        ([*fed_by("a"), node("Cos", ["a"], ["z"])], ["y", "z"], ["z", "a"]),
        ([*fed_by("a"), node("Identity", ["a"], ["z"])], ["y", "z"], ["z"]),
        ([*fed_by("a"), node("Neg", ["y"], ["late"]), node("Twiddle", ["late", "a"], ["z"])], ["z"], ["a"]),
        (after(node("NonZero", ["x"], ["a"])), ["y"], ["a"]),
        (fed_by(), ["y"], None),
        (fed_by("a", "b,c"), ["y"], None),
        (fed_by("a\tb"), ["y"], None),
        (fed_by(*(f"t{i}" for i in range(30))), ["y"], None),
        (after(node("Transpose", ["x"], ["a"])), ["y"], None),
        (after(node("Neg", ["w"], ["a"])), ["y"], None),
        ([*fed_by("a"), node("MatMul", ["x", "x"], ["malformed"])], ["y"], None),
        ([node("Loop", ["n", "", "x"], ["y"], body=IN_A_LOOP)], ["y"], None),
        ([*ON_THE_DATA, node("Cos", ["x"], ["z"])], ["y", "z"], ["z"]),
    ],
)
def test_an_onnx_cut(nodes, outputs, cut, tmp_path):
    assert follow_cut(save(model(nodes, {"x": X}, outputs, {"w": X, "n": RATE + 2}), tmp_path)) == cut


def test_a_cut_falls_before_a_function_that_holds_the_layer(tmp_path):
    proto = model([node("Sin", ["x"], ["a"]), node("Block", ["a"], ["y"], domain="own")], {"x": X})
    inside = [node("Cos", ["p"], ["a"]), node("Frobnicate", ["a"], ["q"])]
    proto.functions.append(helper.make_function("own", "Block", ["p"], ["q"], inside, proto.opset_import))
    assert follow_cut(save(proto, tmp_path)) == ["a"]


def test_the_advice_outlasts_a_long_list(tmp_path):
    nodes = [*fed_by("a"), *(node(f"Unknown{i}", ["a"], [f"u{i}"]) for i in range(1000))]
    assert follow_cut(save(model(nodes, {"x": X}), tmp_path)) == ["a"]


@pytest.mark.parametrize(
    ("names", "has_state", "cut"),
    [(["a;b", "c"], False, ["a;b", "c"]), (["same", "same"], False, None), (["a", "c"], True, None)],
)
def test_a_tflite_cut(names, has_state, cut, tmp_path):
    main = Model()
    fed, kept = (main.tensor("float32", name=name) for name in names)
    x = main.add(Fed(X))
    main.op("ADD", [x, Variable((2, 3)) if has_state else X], results=[fed])
    main.op("COS", [x], results=[kept])
    main.give(*main.op("Frobnicate", [fed, X, None]), kept)
    assert follow_cut(main.save(tmp_path)) == cut


CUSTOM = keras_files.layer("Frobnicate", "custom")
TANH = keras_files.layer("Activation", "squashed", activation="tanh")
TWO_HEADS = keras_files.functional(
    (keras_files.dense(), [["x", 0, 0, {}]]),
    (CUSTOM, [["dense", 0, 0, {}], ["x", 0, 0, {}]]),
    (TANH, [["x", 0, 0, {}]]),
    output=["custom", 0, 0],
)
TWO_HEADS["config"]["output_layers"].append(["squashed", 0, 0])
NESTED = keras_files.layer("Sequential", "inner", layers=[TANH, CUSTOM])


@pytest.mark.parametrize(
    ("config", "cut"),
    [
        (keras_files.sequential(keras_files.dense(), CUSTOM, TANH), ["dense"]),
        (keras_files.sequential(keras_files.dense(), NESTED), ["dense"]),
        (TWO_HEADS, ["dense", "squashed"]),
        (keras_files.functional((CUSTOM, [["x", 0, 0, {}]]), output=["custom", 0, 0]), None),
    ],
)
def test_a_keras_cut(config, cut, tmp_path):
    assert follow_cut(keras_files.write_h5(tmp_path / "model.h5", config)) == cut


def test_an_activation_object_goes_by_its_class(tmp_path):
    config = keras_files.sequential(keras_files.dense(activation=keras_files.layer("Wobble", "w", rate=1)))
    assert 'the activation "Wobble" is not' in message_of(keras_files.write_h5(tmp_path / "model.h5", config))
