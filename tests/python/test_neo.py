"""What users of SageMaker Neo and keras2onnx bring: archives, DataInputConfig, and their names for tensors."""

import json
import re
import tarfile

import h5py
import numpy as np
import onnx
import pytest
from cli_models import difference, negation, node, noise, save_array, save_model
from command import assert_matches, call, describe, refusal, run, tenon
from tflite_files import Fed, single

TO_NCHW = (0, 3, 1, 2)


def keras_file(path, inputs, data_format="channels_last"):
    """Keras 2's file for a model that gives a one-row crop of each rank-4 input, and the ReLU of any other."""
    layers = []
    for name, shape in inputs.items():
        config = {"name": name, "batch_input_shape": shape, "dtype": "float32"}
        layers.append({"class_name": "InputLayer", "name": name, "config": config, "inbound_nodes": []})
        kind, config = "ReLU", {}
        if len(shape) == 4:
            kind, config = "Cropping2D", {"cropping": [[1, 0], [0, 0]], "data_format": data_format}
        config["name"] = f"{name}_out"
        calls = [[[name, 0, 0, {}]]]
        layers.append({"class_name": kind, "name": config["name"], "config": config, "inbound_nodes": calls})
    model = {
        "name": "cropper",
        "layers": layers,
        "input_layers": [[name, 0, 0] for name in inputs],
        "output_layers": [[f"{name}_out", 0, 0] for name in inputs],
    }
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Functional", "config": model})
        weights = file.create_group("model_weights")
        weights.attrs["layer_names"] = [layer["name"].encode() for layer in layers]
        for layer in layers:
            weights.create_group(layer["name"]).attrs["weight_names"] = []
        for group in file, weights:
            group.attrs["keras_version"] = "2.4.0"
    return path


def shapes(report, key):
    return [port["shape"] for port in report[key]]


@pytest.mark.parametrize("declared", [[None, 5, 6, 3], [None, None, None, 3], [2, 5, 6, 3]])
def test_keras_shape_in_either_order(tmp_path, declared):
    model = keras_file(tmp_path / "m.h5", {"x": declared})
    x = noise(2, 5, 6, 3)
    assert_matches(run(model, [x], tmp_path, "--input-shape", '{"x": [2,5,6,3]}'), [x[:, 1:]])
    for spelling in '{"x": [2,3,5,6]}', "{'x:0': [2,3,5,6]}", "[[2,3,5,6]]", "x=2,3,5,6":
        got = run(model, [x.transpose(TO_NCHW).copy()], tmp_path, "--input-shape", spelling)
        assert_matches(got, [x[:, 1:].transpose(TO_NCHW)])


def test_nchw_turns_every_image_once_and_nothing_else(tmp_path):
    model = keras_file(tmp_path / "m.h5", {"a": [None, 5, 6, 3], "b": [None, 4, 7, 2], "c": [None, 8, 9]})
    report = describe(model, "--input-shape", '{"a": [1,3,5,6], "c": [1,8,9]}', "--channels-first", "b")
    assert shapes(report, "Inputs") == [[1, 3, 5, 6], [1, 2, 4, 7], [1, 8, 9]]
    assert shapes(report, "Outputs") == [[1, 3, 4, 6], [1, 2, 3, 7], [1, 8, 9]]
    assert "every input" in refusal("inspect", model, "--input-shape", '{"a": [1,3,5,6], "b": [1,4,7,2]}')


def test_shape_that_fits_both_orders(tmp_path):
    model = keras_file(tmp_path / "m.h5", {"x": [None, None, None, 3]})
    x = noise(1, 3, 8, 3)
    as_json, framework = ["--input-shape", '{"x": [1,3,8,3]}'], ["--framework", "keras"]
    for options in as_json, ["--input-shape", "x=1,3,8,3"], ["--input-shape", "x=1,3,8,3", *framework]:
        assert_matches(run(model, [x], tmp_path, *options), [x[:, 1:]])
        assert call("inspect", model, *options).stderr == ""
    assert_matches(run(model, [x], tmp_path, *as_json, *framework), [x[:, :, 1:]])
    assert "read as NCHW" in call("inspect", model, *as_json, *framework).stderr


def test_only_channels_last_keras_models_are_turned(tmp_path):
    model = keras_file(tmp_path / "m.h5", {"x": [None, 3, None, None]}, "channels_first")
    x = noise(1, 3, 3, 5)
    assert_matches(run(model, [x], tmp_path, "--input-shape", '{"x": [1,3,3,5]}'), [x[:, :, 1:]])
    lite = single("NEG", [Fed(noise(1, 5, 6, 3), {"name": "x"})]).save(tmp_path)
    for other in lite, negation(tmp_path / "m.onnx", [1, 5, 6, 3]):
        assert "NCHW" not in refusal("inspect", other, "--input-shape", '{"x": [1,3,5,6]}')


@pytest.mark.parametrize(
    ("config", "mention"),
    [
        ('{"x": [2,3,7,7]}', "NCHW is [2,3,5,6]"),
        ('{"x": [1,3,5,6]}', "NCHW is [2,3,5,6]"),
        ('{"data": [2,3,5,6]}', "inputs are 'x'"),
        ('{"x": [2,3,5,6]', "JSON"),
        ('"x"', "JSON"),
    ],
)
def test_wrong_data_input_config(tmp_path, config, mention):
    model = keras_file(tmp_path / "m.h5", {"x": [2, 5, 6, 3]})
    message = refusal("compile", model, "-o", tmp_path / "m.tenon", "--input-shape", config)
    assert "InputConfiguration: " in message and mention in message


def versioned(path, nodes, ir_version=8, opset=17, shape=(1, 4), external=None):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name in "xy")
    weight = onnx.numpy_helper.from_array(noise(3, 3), "w")
    if external:
        onnx.external_data_helper.set_external_data(weight, external)
        weight.ClearField("raw_data")
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("vendor", 1)]
    graph = onnx.helper.make_graph(nodes, "g", [x], [y], [weight])
    path.write_bytes(onnx.helper.make_model(graph, ir_version=ir_version, opset_imports=opsets).SerializeToString())
    return path


RELU = [node("Relu", "x", "y")]
PRODUCT = [node("MatMul", "x w", "y")]
CUSTOM = [node("Fused", "x", "y", domain="vendor")]


@pytest.mark.parametrize(
    ("nodes", "settings", "ending"),
    [
        ([node("Mystery", "x", "y")], {}, "1.12.0 (IR version 8, opset 17)."),
        ([node("Relu", "x", "y", flavour=1)], {}, "1.12.0 (IR version 8, opset 17)."),
        ([*CUSTOM, node("Mystery", "x", "z", domain="ai.onnx")], {}, "1.12.0 (IR version 8, opset 17)."),
        ([node("Gelu", "x", "y")], {}, "1.12.0 (IR version 8, opset 17)."),
        (RELU, {"ir_version": 3, "opset": 1}, "1.0 (IR version 3, opset 1)."),
        (RELU, {"opset": 99}, "not found (IR version 8, opset 99)."),
        ([node("Relu", "x x", "y")], {"ir_version": 99}, "not found (IR version 99, opset 17)."),
    ],
)
def test_the_onnx_release_is_named_if_it_may_be_the_cause(tmp_path, nodes, settings, ending):
    message = refusal("compile", versioned(tmp_path / "m.onnx", nodes, **settings), "-o", tmp_path / "out")
    assert message.rstrip().endswith(f"The model's ONNX release: {ending}")


@pytest.mark.parametrize("ir_version", [8, 99])
@pytest.mark.parametrize(
    ("nodes", "settings", "flags", "mention"),
    [
        (RELU, {"shape": [1, "size"]}, [], "--input-shape"),
        (RELU, {}, ["--input-shape", "z=1,4"], "'z'"),
        (RELU, {}, ["--signature", "main"], "is for TFLite"),
        (RELU, {}, ["--limit", "rank=1"], "--limit rank"),
        (CUSTOM, {}, [], "'vendor'"),
        (PRODUCT, {"external": "missing.bin"}, [], "missing.bin"),
    ],
)
def test_other_failures_name_no_onnx_release(tmp_path, ir_version, nodes, settings, flags, mention):
    model = versioned(tmp_path / "m.onnx", nodes, ir_version, **settings)
    message = refusal("compile", model, *flags, "-o", tmp_path / "out")
    assert mention in message and "ONNX release" not in message


def test_a_shape_error_names_no_onnx_release(tmp_path):
    message = refusal("compile", versioned(tmp_path / "m.onnx", PRODUCT), "-o", tmp_path / "out")
    assert "MatMul" in message and "ONNX release" not in message


def test_a_whole_neo_job(tmp_path):
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        archive.add(keras_file(tmp_path / "m.h5", {"input_1": [None, 5, 6, 3]}), "export/1/m.h5")
    job = [tmp_path / "model.tar.gz", "--framework", "KERAS", "--input-shape", "{'input_1': [1,3,5,6]}"]
    tenon("compile", *job, "-o", tmp_path / "m.tenon")
    report = describe(tmp_path / "m.tenon")
    assert report["Inputs"] == [{"name": "input_1", "dtype": "float32", "shape": [1, 3, 5, 6]}]
    assert report["Outputs"] == [{"name": "input_1_out", "dtype": "float32", "shape": [1, 3, 4, 6]}]
    tenon("convert", *job, "-o", tmp_path / "m.onnx")
    assert describe(tmp_path / "m.onnx")["Outputs"] == report["Outputs"]


def test_inputs_keep_the_models_order_and_say_so(tmp_path):
    model = difference(tmp_path / "m.onnx", ["n", 2], ["n", 2])
    done = call("inspect", model, "--json", "--input-shape", '{"b": [3,2], "a": [3,2]}')
    assert [port["name"] for port in json.loads(done.stdout)["Inputs"]] == ["a", "b"]
    assert "model's order" in done.stderr
    assert call("inspect", model, "--input-shape", '{"a": [3,2], "b": [3,2]}').stderr == ""


def test_outputs_answer_to_their_numbers(tmp_path):
    model = keras_file(tmp_path / "m.h5", {"z": [None, 5, 6, 3], "a": [None, 4, 7, 2]})
    assert shapes(describe(model, "--outputs", "output_1"), "Outputs") == [[1, 3, 7, 2]]
    assert shapes(describe(model, "--channels-first", "output_0"), "Outputs") == [[1, 3, 4, 6], [1, 3, 7, 2]]
    assert "output_2" in refusal("inspect", model, "--outputs", "output_2")


@pytest.mark.parametrize(("own", "typed"), [("x", "x:0"), ("x:0", "x")])
def test_names_with_and_without_an_index(tmp_path, own, typed):
    model = save_model(tmp_path / "m.onnx", [node("Neg", own, "y")], {own: [1, "h", "w", 3]}, ["y"])
    x = noise(1, 3, 4, 5)
    options = ["--input-shape", f"{typed}=1,4,5,3", "--channels-first", typed, "--output-dir", tmp_path]
    tenon("run", model, f"{typed}={save_array(tmp_path / 'x.npy', x)}", *options)
    assert_matches([np.load(tmp_path / "output_0.npy")], [-x.transpose(0, 2, 3, 1)])
    samples = save_array(tmp_path / "samples.npy", noise(4, 1, 3, 4, 5))
    tenon("quantize", model, "-o", tmp_path / "q.onnx", *options[:4], "--calibration", f"{typed}={samples}")


def test_an_exact_name_wins(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("Sub", "x:0 x", "y")], {"x:0": ["n"], "x": ["m"]}, ["y"])
    a, b = (save_array(tmp_path / f"{size}.npy", noise(size)) for size in (1, 3))
    tenon("run", model, f"x={b}", f"x:0={a}", "--input-shape", "x=3", "--output-dir", tmp_path)
    assert_matches([np.load(tmp_path / "output_0.npy")], [noise(1) - noise(3)])


def test_conversion_keeps_the_interface(tmp_path):
    model = keras_file(tmp_path / "m.h5", {"z": [None, 5, 6, 3], "a": [None, 4]})
    tenon("convert", model, "-o", tmp_path / "m.onnx", "--channels-first", "z:0")
    graph = onnx.load(tmp_path / "m.onnx").graph
    ports = [
        (port.name, [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim])
        for port in [*graph.input, *graph.output]
    ]
    assert graph.name == "cropper"
    assert ports == [("z", ["N", 3, 5, 6]), ("a", ["N", 4]), ("z_out", ["N", 4, 6, 3]), ("a_out", ["N", 4])]


def test_inspect_shows_a_model_with_open_sizes(tmp_path):
    lite = single("NEG", [Fed(noise(1, 1, 6, 3), {"shapeSignature": [-1, -1, 6, 3]})]).save(tmp_path)
    keras = keras_file(tmp_path / "m.h5", {"x": [None, None, 6, 3]})
    for model in lite, keras, negation(tmp_path / "m.onnx", ["n", "h", 6, 3]):
        report = describe(model)
        assert shapes(report, "Inputs") == shapes(report, "Outputs") == [[1, -1, 6, 3]]
        assert report["layers"][-1]["results"][0]["shape"] == [1, -1, 6, 3]
        assert not report["compiles"] and "1,?,6,3" in report["problem"] and "multiply_adds" not in report
        assert "float32[1,?,6,3]" in tenon("inspect", model)


def test_inspect_shows_layers_when_no_size_can_be_guessed(tmp_path):
    report = describe(difference(tmp_path / "m.onnx", [1, "n"], [1, 7]))
    assert shapes(report, "Inputs") == [[1, -1], [1, 7]]
    assert [layer["kind"] for layer in report["layers"]] == ["Sub"] and "multiply_adds" not in report
    assert describe(negation(tmp_path / "m.onnx", None))["Inputs"] == [{"name": "x", "dtype": "float32"}]


@pytest.mark.parametrize(
    "raw",
    [b"\xff\x9b2J", b"\xc2\x9b2J", b"\x1b[2J", b"a\xe2\x82b", b"\xed\xa0\x80a", b"\xf4\x90\x80\x80", b"\xc0\xaf\r\a"],
)
def test_names_that_are_not_text(tmp_path, raw):
    def spoil(path, kind):
        step = node(kind, "iQQQQ", "oQQQQ")
        path.write_bytes(save_model(path, [step], {"iQQQQ": [2]}, ["oQQQQ"]).read_bytes().replace(b"QQQQ", raw))
        return path

    model, refused = spoil(tmp_path / "good.onnx", "Neg"), spoil(tmp_path / "bad.onnx", "QQQQ")
    name = "i" + raw.decode(errors="backslashreplace")
    tenon("compile", model, "-o", tmp_path / "m.tenon", "--input-shape", f"{name}=2")
    tenon("convert", model, "-o", tmp_path / "m.onnx")
    for path in model, refused, tmp_path / "m.tenon", tmp_path / "m.onnx":
        assert describe(path)["Inputs"][0]["name"] == name
    commands = [
        *(["inspect", path, *form] for path in (model, refused) for form in ([], ["--json"], ["--dump", "graph"])),
        ["run", model, save_array(tmp_path / "x.npy", noise(2))],
    ]
    for command in commands:
        done = call(*command)
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffd]", done.stdout + done.stderr), command
