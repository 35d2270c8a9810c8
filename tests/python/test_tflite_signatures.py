"""TFLite's signatures and names, the variables that signatures share, and weights after the FlatBuffer."""

import flatbuffers
import numpy as np
import pytest
from cli_models import negation, noise, save_array
from command import assert_matches, call, describe, refusal, run, tenon
from tflite_files import Fed, Model, assert_like_litert, options, single, table

A, B = noise(2, 3), noise(2, 3, seed=1)


def sign(model, subgraph, key, inputs, outputs):
    """Signatures list their ports by name, not in the subgraph's order."""

    def ports(names, tensors):
        return [table("TensorMap", name=n, tensorIndex=t) for n, t in sorted(zip(names, tensors, strict=True))]

    signature = table(
        "SignatureDef",
        signatureKey=key,
        subgraphIndex=subgraph.index,
        inputs=ports(inputs, subgraph.table.inputs),
        outputs=ports(outputs, subgraph.table.outputs),
    )
    model.model.signatureDefs = [*(model.model.signatureDefs or []), signature]


@pytest.fixture
def signed(tmp_path):
    model = Model()
    a, b = (model.add(Fed(A, {"name": f"serve_{name}:0"})) for name in ("right", "left"))
    model.give(*model.op("SUB", [a, b]), *model.op("NEG", [a]), *model.op("ABS", [b]))
    second = model.subgraph()
    second.give(*second.op("SIN", [Fed(A)]))
    sign(model, second, "other", ["angle"], ["sine"])
    sign(model, model, "serve", ["right", "left"], ["z", "a", "m"])
    return model.save(tmp_path)


def names(report, key):
    return [(port["name"], port.get("alias")) for port in report[key]]


def test_signature_names_stand_beside_tensor_names(signed, tmp_path):
    report = describe(signed)
    assert report["signatures"] == ["other", "serve"]
    assert names(report, "Inputs") == [("serve_right:0", "right"), ("serve_left:0", "left")]
    assert names(report, "Outputs") == [("t0_2", "z"), ("t0_3", "a"), ("t0_4", "m")]
    done = call("inspect", signed)
    assert "also called right" in done.stdout and "'serve' is used" in done.stderr
    frozen = f"left={save_array(tmp_path / 'b.npy', B)}"
    got = run(signed, [A], tmp_path, "--constant", frozen, "--input-shape", "right=2,3", "--outputs", "m,z")
    assert_matches(got, [np.abs(B), A - B])


def test_chosen_signature_gives_its_subgraph_and_names(signed, tmp_path):
    assert_matches(run(signed, [A], tmp_path, "--signature", "other"), [np.sin(A)])
    bundle = tmp_path / "serve.tenon"
    tenon("compile", signed, "--signature", "serve", "-o", bundle)
    assert [port["name"] for port in describe(bundle)["Outputs"]] == ["z", "a", "m"]
    files = [f"{name}={save_array(tmp_path / f'{name}.npy', x)}" for name, x in [("left", B), ("right", A)]]
    tenon("run", bundle, *files, "--output-dir", tmp_path)
    assert_matches([np.load(tmp_path / "output_0.npy")], [A - B])


def test_signature_that_does_not_exist(signed, tmp_path):
    assert "'other', 'serve'" in refusal("inspect", signed, "--signature", "train")
    assert "none" in refusal("inspect", single("NEG", [Fed(A)]).save(tmp_path), "--signature", "serve")
    assert "for TFLite" in refusal("inspect", negation(tmp_path / "m.onnx", [2]), "--signature", "serve")


def test_name_is_the_metadatas_or_else_the_subgraphs(tmp_path):
    model = single("NEG", [Fed(A)])
    model.table.name = "main"
    assert describe(model.save(tmp_path))["name"] == "main"
    builder = flatbuffers.Builder()
    name = builder.CreateString("Bird finder")
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, name, 0)
    builder.Finish(builder.EndObject(), b"M001")
    model.model.buffers.append(table("Buffer", data=np.frombuffer(builder.Output(), np.uint8)))
    model.model.metadata = [table("Metadata", name="TFLITE_METADATA", buffer=1)]
    assert describe(model.save(tmp_path))["name"] == "Bird finder"


def test_weights_after_the_flatbuffer(tmp_path):
    model = single("MUL", [Fed(A), B])
    model.model.buffers[1] = table("Buffer", offset=4096, size=B.nbytes)
    path = model.save(tmp_path)
    whole = path.read_bytes().ljust(4096, b"\0") + B.tobytes()
    path.write_bytes(whole)
    assert_matches(run(path, [A], tmp_path), [A * B])
    path.write_bytes(whole[:-1])
    assert "truncated" in refusal("inspect", path)


def handle(subgraph, name):
    return subgraph.op("VAR_HANDLE", [], options("VarHandle", container="", sharedName=name), ["resource"])


def with_variables():
    """Both entry points initialise the variables `order` and `total`; the second then assigns to `order`."""
    model = Model()
    start, training = model.subgraph(), model.subgraph()
    for name, value in ("order", [1, 0]), ("total", B):
        start.op("ASSIGN_VARIABLE", [*handle(start, name), value], results=[])
    for entry in model, training:
        entry.op("CALL_ONCE", [], options("CallOnce", initSubgraphIndex=start.index), [])
    training.op("ASSIGN_VARIABLE", [*handle(training, "order"), [0, 1]], results=[])
    return model


def test_variable_that_is_only_read_is_a_constant(tmp_path):
    model = with_variables()
    total = model.op("ADD", [*model.op("READ_VARIABLE", handle(model, "total")), Fed(A)])
    model.op("ASSIGN_VARIABLE", [*handle(model, "total"), *total], results=[])
    order = model.op("READ_VARIABLE", handle(model, "order"), results=["int32"])
    model.give(*model.op("TRANSPOSE", [*total, *order]))  # which needs a constant
    assert_like_litert(model, tmp_path)
    got = run(model.save(tmp_path), [np.stack([A, A])], tmp_path)
    assert_matches(got, [np.stack([(B + A).T, (B + A + A).T])])


def test_variable_that_is_assigned_through_an_argument_keeps_state(tmp_path):
    model = with_variables()
    arm = model.subgraph()
    variable = arm.tensor("resource")
    arm.table.inputs.append(variable.index)
    total = arm.op("ADD", [*arm.op("READ_VARIABLE", [variable]), Fed(A)])
    arm.op("ASSIGN_VARIABLE", [variable, *total], results=[])
    settings = options("If", thenSubgraphIndex=arm.give(*total).index, elseSubgraphIndex=arm.index)
    model.give(*model.op("IF", [np.array(True), *handle(model, "total"), Fed(A)], settings))
    assert_matches(run(model.save(tmp_path), [np.stack([A, A])], tmp_path), [np.stack([B + A, B + A + A])])


def assign_within(model, subgraph, depth, variable):
    """Assigns to `variable` in a branch that lies `depth` calls down, and is passed the handle."""
    if depth == 0:
        subgraph.op("ASSIGN_VARIABLE", [variable, Fed(A)], results=[])
        return subgraph.op("NEG", [A])
    arm = model.subgraph()
    passed = arm.tensor("resource")
    arm.table.inputs.append(passed.index)
    arm.give(*assign_within(model, arm, depth - 1, passed))
    settings = options("If", thenSubgraphIndex=arm.index, elseSubgraphIndex=arm.index)
    return subgraph.op("IF", [np.array(True), variable, Fed(A)], settings)


def reader_and_writer(depth=0, initialised=True, reader_writes=False):
    model = Model()
    start, writer = model.subgraph(), model.subgraph()
    for name in "gain", "offset":
        start.op("ASSIGN_VARIABLE", [*handle(start, name), B], results=[])
    for entry in (model, writer) if initialised else ():
        entry.op("CALL_ONCE", [], options("CallOnce", initSubgraphIndex=start.index), [])
    writer.give(*assign_within(model, writer, depth, *handle(writer, "gain")))
    y = model.op("MUL", [*model.op("READ_VARIABLE", handle(model, "gain")), Fed(A)])
    if reader_writes:
        model.op("ASSIGN_VARIABLE", [*handle(model, "gain"), *y], results=[])
    model.give(*model.op("ADD", [*y, *model.op("READ_VARIABLE", handle(model, "offset"))]))
    sign(model, model, "apply", ["x"], ["y"])
    sign(model, writer, "set_gain", ["value"], ["done"])
    return model


@pytest.mark.parametrize(("depth", "initialised"), [(0, True), (2, True), (0, False)])
def test_variable_that_only_another_signature_writes_is_refused(depth, initialised, tmp_path):
    path = reader_and_writer(depth, initialised).save(tmp_path)
    for chosen in [], ["--signature", "apply"]:
        message = refusal("compile", path, "-o", tmp_path / "m.tenon", *chosen)
        assert "variable 'gain', which only the signature 'set_gain' writes" in message and "'offset'" not in message


def test_variable_that_both_signatures_write_keeps_state(tmp_path):
    path = reader_and_writer(reader_writes=True).save(tmp_path)
    assert_matches(run(path, [np.stack([A, A])], tmp_path), [np.stack([B * A + B, B * A * A + B])])
    assert_matches(run(path, [A], tmp_path, "--signature", "set_gain"), [-A])
