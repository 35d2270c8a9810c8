"""The `convert` command: ports, names, metadata, the open batch and quantised models."""

import json

import numpy as np
import onnx
import pytest
from command import ROOT, assert_matches, describe, refusal, run, tenon
from converted import convert, op_types, results, shapes
from onnx_models import floats, ints, model, node, one_node, onnxruntime_results, save

EXAMPLE = ROOT / "examples/fashion/model.h5"
IMAGE = ROOT / "examples/fashion/boot.png"


def ports(path):
    description = describe(path)
    return description["Inputs"], description["Outputs"]


def metadata(proto):
    return {entry.key: json.loads(entry.value) for entry in proto.metadata_props}


def test_keras_model_keeps_its_ports_and_layer_names(tmp_path):
    proto, warnings = convert(EXAMPLE, tmp_path)
    assert not warnings
    assert ports(tmp_path / "converted.onnx") == ports(EXAMPLE)
    layers = describe(EXAMPLE)["layers"]
    products = [each.name for each in proto.graph.node if each.op_type in ("Conv", "Gemm")]
    assert products and set(products) <= {layer["name"] for layer in layers}
    assert "Transpose" not in op_types(proto)

    assert shapes(proto.graph.input) == [["N", 28, 28, 1]]
    samples = floats(5, 1, 28, 28, 1)
    assert_matches(results(proto, [samples[:, 0]]), [run(EXAMPLE, [samples], tmp_path)[0][:, 0]])


def test_same_input_gives_same_bytes(tmp_path):
    for name in "ab":
        tenon("convert", EXAMPLE, "-o", tmp_path / name, "--preprocess", "yolo")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_outputs_may_be_inputs_constants_or_each_other(tmp_path):
    inputs = {"x": floats(2, 3), "unused": floats(1)}
    nodes = [node("Relu", ["x"], ["b"]), node("Identity", ["b"], ["a"]), node("Identity", ["x"], ["copy"])]
    source = model(nodes, inputs, ["b", "x", "a", "w", "copy"], {"w": floats(4)})
    proto, _ = convert(save(source, tmp_path), tmp_path)
    assert [port.name for port in proto.graph.output] == ["b", "x", "a", "w", "copy"]
    rectified = np.maximum(inputs["x"], 0)
    assert_matches(results(proto, inputs.values()), [rectified, inputs["x"], rectified, floats(4), inputs["x"]])


@pytest.mark.parametrize("opset", ["12", "22", "new"])
def test_opset_out_of_range_is_refused(opset, tmp_path):
    assert "from 13 to 21" in refusal("convert", EXAMPLE, "-o", tmp_path / "out.onnx", "--opset", opset)


def test_opset_rises_only_if_none_was_chosen(tmp_path):
    source = save(one_node("BitwiseNot", 18, ints(1, 2))[0], tmp_path)
    assert convert(source, tmp_path)[0].opset_import[0].version == 18
    message = refusal("convert", source, "-o", tmp_path / "out.onnx", "--opset", 17)
    assert "BitwiseNot" in message and "--opset 18" in message
    assert not (tmp_path / "out.onnx").exists()


# ---- Preprocessing ----

PREPROCESSING = ["--mean", "12.3", "--std", "0.7", "--crop", "1,2,20,15", "--rotate", "90", "--pad-mode", "center"]
KEY = "tenon.preprocess."
STORED = {"version": 1, "layout": "nhwc", "color": "grey", "crop": [1, 2, 20, 15], "fit": "pad_center"}
STORED |= {"mean": [12.3000002] * 3, "std": [0.699999988] * 3, "quarter_turns": 1}


def image_model(work, text, channels=1):
    proto = model([node("Neg", ["x"], ["y"])], {"x": floats(1, 6, 8, channels)})
    onnx.helper.set_model_props(proto, {KEY + "x": text} if text else {})
    return save(proto, work)


def test_stored_preprocessing_has_the_documented_form(tmp_path):
    assert metadata(convert(image_model(tmp_path, None), tmp_path, *PREPROCESSING)[0]) == {KEY + "x": STORED}


def test_stored_preprocessing_applies_unless_overridden(tmp_path):
    def pixels(text, *options):
        return run(image_model(tmp_path, text), [IMAGE], tmp_path, *options)[0]

    stored, want = json.dumps(STORED), pixels(None, *PREPROCESSING)
    np.testing.assert_array_equal(pixels(stored), want)
    np.testing.assert_array_equal(pixels(stored, "--channels-first", "x"), want)
    np.testing.assert_array_equal(pixels(stored, "--preprocess", "yolo"), pixels(None, "--preprocess", "yolo"))


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        (["--resize-filter", "opencv"], {"filter": "opencv"}),
        (["--pad-mode", "end", "--pad-color", "1,2,3", "--color", "bgr"], {"fit": "pad_end", "pad_color": [3, 2, 1]}),
        (["--center-crop"], {"fit": "crop_center", "shorter_side": 0}),
        (["--shorter-side", "9"], {"fit": "crop_center", "shorter_side": 9}),
    ],
)
def test_filters_pads_and_crops_are_stored_as_version_2(options, fields, tmp_path):
    source, options = image_model(tmp_path, None, 3), ["--preprocess", "yolo", *options]
    proto = convert(source, tmp_path, *options)[0]
    assert metadata(proto)[KEY + "x"].items() >= (fields | {"version": 2}).items()
    want, plain = (run(source, [IMAGE], tmp_path, *given)[0] for given in (options, options[:2]))
    assert not np.array_equal(want, plain)
    np.testing.assert_array_equal(run(save(proto, tmp_path), [IMAGE], tmp_path)[0], want)


@pytest.mark.parametrize(
    ("field", "value"),
    [("version", "1"), ("color", "cmyk"), ("mean", [1, 2]), ("std", [0, 1, 1]), ("crop", None), ("quarter_turns", 4)],
)
def test_damaged_metadata_is_refused_by_field(field, value, tmp_path):
    source = image_model(tmp_path, json.dumps(STORED | {field: value}))
    assert f"'{KEY}x' has no valid '{field}'" in refusal("compile", source, "-o", tmp_path / "bundle")


@pytest.mark.parametrize(("version", "channels", "reason"), [(3, 1, "a later Tenon"), (1, 5, "does not suit")])
def test_metadata_that_cannot_apply_is_left_out(version, channels, reason, tmp_path):
    proto, warnings = convert(image_model(tmp_path, json.dumps(STORED | {"version": version}), channels), tmp_path)
    assert reason in warnings and not metadata(proto)


# ---- The open batch ----


def open_model(nodes, **weights):
    proto = model(nodes, {"x": floats(1, 2, 3, 4)}, weights=weights, opset=18)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return proto


SHAPE = node("Shape", ["x"], ["shape"])
ANY_BATCH = {
    "merged": open_model([node("Reshape", ["x", "to"], ["y"])], to=ints(-1, 4)),
    "moved": open_model([node("Transpose", ["x"], ["t"]), node("Flatten", ["t"], ["y"], axis=2)]),
    "reduced": open_model([node("ReduceMean", ["x", "axes"], ["y"])], axes=ints(0)),
    "sliced": open_model([node("Slice", ["x", "one", "three", "three"], ["y"])], one=ints(1), three=ints(3)),
    "filled": open_model([SHAPE, node("ConstantOfShape", ["shape"], ["c"]), node("Concat", ["x", "c"], ["y"], axis=1)]),
    "resized": open_model([node("Resize", ["x", "", "", "to"], ["y"], mode="linear", axes=[2, 3])], to=ints(7, 5)),
    "first rows": open_model([node("Slice", ["x", "zero", "end", "zero"], ["y"])], zero=ints(0), end=ints(5)),
    "size as data": open_model([SHAPE, node("Cast", ["shape"], ["c"], to=1), node("Add", ["x", "c"], ["y"])]),
}
ONE_BATCH = {
    "constant shape": open_model([node("Reshape", ["x", "to"], ["y"])], to=ints(1, 24)),
    "squeezed": open_model([node("Squeeze", ["x"], ["y"])]),
}


@pytest.mark.parametrize("name", ANY_BATCH)
def test_open_batch_stays_open(name, tmp_path):
    proto, warnings = convert(save(ANY_BATCH[name], tmp_path), tmp_path)
    assert not warnings and shapes(proto.graph.input) == [["batch", 2, 3, 4]]
    for batch in (1, 2, 7):
        x = floats(batch, 2, 3, 4)
        assert_matches(results(proto, [x]), onnxruntime_results(ANY_BATCH[name], {"x": x}))


@pytest.mark.parametrize("name", ONE_BATCH)
def test_batch_is_fixed_where_its_size_matters(name, tmp_path):
    proto, warnings = convert(save(ONE_BATCH[name], tmp_path), tmp_path)
    assert "fixed at 1" in warnings and shapes(proto.graph.input) == [[1, 2, 3, 4]]
    x = floats(1, 2, 3, 4)
    assert_matches(results(proto, [x]), onnxruntime_results(ONE_BATCH[name], {"x": x}))


def test_input_shape_fixes_the_batch(tmp_path):
    proto, warnings = convert(save(ANY_BATCH["merged"], tmp_path), tmp_path, "--input-shape", "x=3,2,3,4")
    assert not warnings and shapes(proto.graph.output) == [[18, 4]]


# ---- Quantised models ----


def quantized_network():
    """Integer ports, and data movement between each dequantisation and its product."""
    random = np.random.default_rng(5)
    weights = {"scale": np.float32(0.25), "zero": np.uint8(120), "rows": ints(1, 2, -1)}
    nodes = [node("DequantizeLinear", ["x", "scale", "zero"], ["real"])]

    def filters(name, axis, *shape):
        weights[name + "_q"] = random.integers(-60, 60, shape, np.int8)
        weights[name + "_scale"] = (2.0 ** random.integers(-9, -7, shape[axis])).astype(np.float32)
        nodes.append(node("DequantizeLinear", [name + "_q", name + "_scale"], [name], axis=axis))
        return name

    def layer(op, inputs, name, **attributes):
        nodes.append(node(op, inputs, [name + "_exact"], **attributes))
        nodes.append(node("QuantizeLinear", [name + "_exact", "scale", "zero"], [name + "_q"]))
        nodes.append(node("DequantizeLinear", [name + "_q", "scale", "zero"], [name]))

    nodes.append(node("Transpose", ["real"], ["planes"], perm=[0, 3, 1, 2]))
    layer("Conv", ["planes", filters("w1", 0, 4, 3, 3, 3)], "conv")
    layer("ConvTranspose", ["conv", filters("w2", 1, 4, 2, 2, 2)], "wide", strides=[2, 2])
    nodes.append(node("Reshape", ["wide", "rows"], ["lines"]))
    layer("MatMul", ["lines", filters("w3", 1, 48, 5)], "mixed")
    nodes.append(node("Flatten", ["mixed"], ["flat"]))
    layer("Gemm", ["flat", filters("w4", 0, 6, 10)], "y", transB=1)
    inputs = {"x": random.integers(0, 255, (1, 5, 6, 3), np.uint8)}
    return model(nodes, inputs, ["y_q"], weights), inputs


def test_products_read_dequantised_bytes_directly(tmp_path):
    source, inputs = quantized_network()
    proto, _ = convert(save(source, tmp_path), tmp_path)
    producers = {name: each.op_type for each in proto.graph.node for name in each.output}
    products = [each for each in proto.graph.node if each.op_type in ("Conv", "ConvTranspose", "MatMul", "Gemm")]
    assert [[producers[name] for name in each.input] for each in products] == [["DequantizeLinear"] * 2] * 4
    want = onnxruntime_results(source, inputs)
    assert_matches(results(proto, inputs.values()), want)
    assert_matches(run(tmp_path / "converted.onnx", inputs.values(), tmp_path), want)


def test_integer_ports_keep_their_scales(tmp_path):
    source = save(quantized_network()[0], tmp_path)
    proto, _ = convert(source, tmp_path)
    stored = {"version": 1, "scale": 0.25, "zero_point": 120}
    assert metadata(proto) == {"tenon.quantization.x": stored, "tenon.quantization.y_q": stored}

    moved = model([node("Transpose", ["x"], ["y_q"])], {"x": np.zeros((2, 3), np.uint8)}, ["y_q"])
    moved.metadata_props.extend(proto.metadata_props)
    assert metadata(convert(save(moved, tmp_path), tmp_path)[0]) == metadata(proto)
