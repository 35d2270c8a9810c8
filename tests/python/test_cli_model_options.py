"""The options that say how a model is read."""

import json

import numpy as np
import onnx
import pytest
from cli_models import (
    BIAS,
    WEIGHTS,
    classifier,
    classify,
    difference,
    half_supported,
    negation,
    node,
    noise,
    save_array,
    save_model,
)
from command import assert_matches, call, describe, refusal, run, tenon
from damage import reseal
from PIL import Image


def inputs_of(*args):
    return describe(*args)["Inputs"]


def refused(*args):
    message = refusal("inspect", *args)
    assert message.count("InputConfiguration: ") == 1
    return message


@pytest.fixture
def open_model(tmp_path):
    return negation(tmp_path / "open.onnx", ["n", "h", 3])


@pytest.mark.parametrize(
    "text",
    [
        '{"x": [2, 5, 3]}',
        " {'x':[2,5,3]}\n",
        "[[2,5,3]]",
        "[2,5,3]",
        "x=2,5,3",
        "x=[2, 5, 3]",
        "x=(2, 5, 3)",
        "x=2x5x3",
        "2,5,3",
    ],
)
def test_shape_spellings(open_model, text):
    assert inputs_of(open_model, "--input-shape", text) == [{"name": "x", "dtype": "float32", "shape": [2, 5, 3]}]


@pytest.mark.parametrize(
    "text",
    [
        '{"x": [2, 5, 3]',
        '{"x": [2, 5, 3]} extra',
        '{"x": [-1, 5, 3]}',
        '{"x": [null, 5, 3]}',
        '{"x": [2.5, 5, 3]}',
        '{"x": "2,5,3"}',
        "[[2,5,3], 4]",
        "x",
        "=2,5,3",
        "x=2,?,3",
        "x=2,,3",
        "x=2 5 3",
        "x=[2,5,3",
        "x=1,1,1,1,1,1,1,1,1",
        "x=99999999999999999999999,5,3",
    ],
)
def test_malformed_shapes(open_model, text):
    assert f"--input-shape '{text}'" in refused(open_model, "--input-shape", text)


def test_shapes_that_do_not_fit(open_model):
    message = refusal("compile", open_model, "-o", open_model.with_suffix(".tenon"))
    assert f"InputConfiguration: {open_model}: " in message and "--input-shape 'x=1,?,3'" in message
    assert "[2,5,4]" in refused(open_model, "--input-shape", "x=2,5,4")
    assert "'x'" in refused(open_model, "--input-shape", "z=2,5,3")


@pytest.mark.parametrize(
    "texts", [['{"x": [2,5,3], "x": [2,6,3]}'], ["{'x': [2,5,3], \"\\u0078\": [2,6,3]}"], ["x=2,5,3", "x=2,6,3"]]
)
def test_an_input_takes_one_shape(open_model, texts):
    assert "twice" in refused(open_model, *[f"--input-shape={text}" for text in texts])


def test_shapes_add_up(tmp_path):
    model = difference(tmp_path / "m.onnx", ["n", "k"], ["n", "k"])
    found = inputs_of(model, "--input-shape", "b=1,7", "--input-shape=a=3,7")
    assert [port["shape"] for port in found] == [[3, 7], [1, 7]]


def typed_input(path, dtype, shape):
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model = onnx.load(save_model(path, [node("Cast", "k", "f", to=1), node("Add", "x f", "y")], {"x": [2]}, ["y"]))
    model.graph.input.append(onnx.helper.make_tensor_value_info("k", kind, shape))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("dtype", "shape", "text", "number"),
    [
        ("int64", [], "16000", 16000),
        ("int64", None, "1.6e4", 16000),
        ("int8", ["n"], "-128", -128),
        ("float32", [2], "0.25", 0.25),
        ("float16", [1], "-3", -3),
        ("bool", [], "True", 1),
        ("bool", [], "0", 0),
    ],
)
def test_a_constant_may_be_a_number(dtype, shape, text, number, tmp_path):
    model, x = typed_input(tmp_path / "m.onnx", dtype, shape), noise(2)
    assert_matches(run(model, [x], tmp_path, "--constant", f"k={text}"), [x + np.float32(number)])


@pytest.mark.parametrize(
    ("dtype", "text"),
    [("int64", "0.5"), ("int64", str(2**53 + 1)), ("int8", "128"), ("uint8", "-1"), ("bool", "2"), ("float16", "1e6")],
)
def test_a_number_must_fit_its_input(dtype, text, tmp_path):
    assert f"input 'k' is {dtype}" in refused(typed_input(tmp_path / "m.onnx", dtype, []), "--constant", f"k={text}")


def test_a_number_fills_an_open_shape_that_is_given(tmp_path):
    model, x = typed_input(tmp_path / "m.onnx", "float32", [1, "n"]), noise(2)
    assert "--input-shape 'k=1,?'" in refusal("run", model, "--constant", "k=1")
    assert_matches(run(model, [x], tmp_path, "--constant", "k=1", "--input-shape", "k=1,2"), [x[None] + 1])


def test_constant(tmp_path):
    model = difference(tmp_path / "m.onnx", [2, 3], [2, 3])
    a, b = noise(2, 3), noise(2, 3, seed=1)
    frozen = save_array(tmp_path / "lr=1.npy", np.asfortranarray(a))
    assert_matches(run(model, [b], tmp_path, "--constant", f"a={frozen}"), [a - b])
    assert "NAME=FILE" in refused(model, "--constant", "a")
    assert "gone.npy" in refused(model, "--constant", f"a={tmp_path}/gone.npy")
    assert "float64" in refused(model, "--constant", f"a={save_array(frozen, a.astype(np.float64))}")


def test_outputs(tmp_path):
    model, x = classifier(tmp_path / "m.onnx"), noise(1, 4)
    assert_matches(run(model, [x], tmp_path, "--outputs", "output_0, logits"), [classify(x), x @ WEIGHTS + BIAS])
    assert "no tensor 'lost'" in refused(model, "--outputs", "logits,lost")
    assert "twice" in refused(model, "--outputs", "logits", "--outputs", "logits")
    assert "empty" in refused(model, "--outputs", "logits,")


def test_outputs_cut_off_unsupported_layers(tmp_path):
    model, x = half_supported(tmp_path / "m.onnx"), noise(1, 4)
    assert_matches(run(model, [x], tmp_path, "--outputs", "rectified"), [np.maximum(x, 0)])
    assert "Frobnicate" in refusal("compile", model, "-o", tmp_path / "out", "--outputs", "odd")
    assert "Frobnicate" in refusal("compile", model, "-o", tmp_path / "out", "--outputs", "output_0")


@pytest.mark.parametrize("names", [["a"], ["y"], ["b:0", "a", "a", "output_0"]])
def test_channels_first(tmp_path, names):
    model = difference(tmp_path / "m.onnx", [1, 2, 4, 3], [1, 2, 4, 3])
    a, b = noise(1, 2, 4, 3), noise(1, 2, 4, 3, seed=1)

    def presented(array, *aliases):
        return array.transpose(0, 3, 1, 2) if set(aliases) & set(names) else array

    options = [f"--channels-first={name}" for name in names]
    got = run(model, [presented(a, "a"), presented(b, "b:0")], tmp_path, *options)
    assert_matches(got, [presented(a - b, "y", "output_0")])


def test_channels_first_errors(tmp_path):
    model = classifier(tmp_path / "m.onnx")
    assert "4 dimensions" in refused(model, "--channels-first", "x")
    assert "'x' 'scores'" in refused(model, "--channels-first", "image")


@pytest.fixture
def image_model(tmp_path):
    return negation(tmp_path / "image.onnx", [1, 4, 6, 3])


def test_mean_std_and_aspect_ratio(image_model, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 5, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "narrow.png")
    options = ["--mean", "-1, 2.5,30", "--std", ".5", "--keep-aspect-ratio"]
    padded = np.pad(pixels, [(0, 0), (0, 1), (0, 0)])[None]
    want = -((padded - [-1, 2.5, 30]) / 0.5).astype(np.float32)
    assert_matches(run(image_model, [tmp_path / "narrow.png"], tmp_path, *options), [want])


def test_channels_first_settles_an_ambiguous_layout(tmp_path):
    model = negation(tmp_path / "m.onnx", [1, 3, 3, 3])
    assert "--image-layout" in refused(model, "--preprocess", "yolo")
    for option, layout in [("--channels-first=x", "nchw"), ("--image-layout=NHWC", "nhwc")]:
        assert inputs_of(model, "--preprocess", "yolo", option)[0]["preprocess"]["layout"] == layout


def test_inspect_tells_all_of_the_preprocessing(tmp_path):
    model, bundle = negation(tmp_path / "m.onnx", [1, 3, 5, 7]), tmp_path / "m.tenon"
    options = ["--mean", "1.2109375,2,3", "--std", "4", "--crop", "1,2,30,40", "--rotate", "270"]
    tenon("compile", model, *options, "-o", bundle)
    want = {"layout": "nchw", "color": "rgb", "fit": "stretch", "filter": "pillow", "pad_color": [0.0] * 3}
    want |= {
        "shorter_side": 0,
        "quarter_turns": 3,
        "crop": [1, 2, 30, 40],
        "mean": [1.2109375, 2.0, 3.0],
        "std": [4.0] * 3,
    }
    for source in ([model, *options], [bundle]):
        assert json.dumps(inputs_of(*source)[0]["preprocess"]) == json.dumps(want)
    assert "crop 1,2,30,40, turned 270 degrees" in tenon("inspect", bundle)

    forged = bundle.read_bytes().replace(np.float32([1.2109375, 2]).tobytes(), np.float32([np.nan, -np.inf]).tobytes())
    bundle.write_bytes(reseal(forged))
    assert inputs_of(bundle)[0]["preprocess"]["mean"] == [None, None, 3]


def test_only_image_inputs_are_preprocessed(tmp_path):
    shapes = {"gain": [1], "features": [1, 5, 6, 7], "image": [1, 4, 6, 3]}
    nodes = [node("Mul", "gain image", "y"), node("Neg", "features", "z")]
    done = call("inspect", "--json", save_model(tmp_path / "m.onnx", nodes, shapes, ["y", "z"]), "--preprocess", "yolo")
    assert ["preprocess" in port for port in json.loads(done.stdout)["Inputs"]] == [False, False, True]
    assert "warning: input 'features' will not accept images" in done.stderr


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        *[(f"--mean {text}", "one number, or three") for text in ["1,2", "1,2,3,4", "1,2,", "red", "nan", "1;2;3"]],
        ("--std 0", "std"),
        ("--preprocess sepia", "sepia"),
        ("--preprocess yolo --color cmyk", "cmyk"),
        ("--preprocess yolo --image-layout chw", "nchw or nhwc"),
        ("--keep-aspect-ratio", "need --preprocess"),
        ("--resize-filter=pillow", "need --preprocess"),
        ("--pad-color=256", "from 0 to 255"),
        ("--shorter-side=0", "from 1 to"),
    ],
)
def test_bad_preprocessing(image_model, options, mention):
    assert mention in refused(image_model, *options.split())


def test_preprocessing_needs_an_image_input(tmp_path):
    assert "'x'" in refused(classifier(tmp_path / "m.onnx"), "--preprocess", "yolo")


def test_a_bundle_takes_no_model_options(image_model, tmp_path):
    tenon("compile", image_model, "-o", tmp_path / "m.tenon")
    assert "--preprocess" in refused(tmp_path / "m.tenon", "--preprocess", "yolo")
