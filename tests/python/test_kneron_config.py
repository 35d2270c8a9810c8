"""Kneron's input_params.json, through the command, against Pillow and the published formulas."""

import json
import math

import numpy as np
import onnx
import pytest
from command import assert_matches, call, describe, refusal, run, tenon
from identity import PLAIN_PIXELS, identity
from onnx import helper, numpy_helper
from PIL import Image

HEIGHT, WIDTH = 12, 16
CROP = {"crop_x": 3, "crop_y": 2, "crop_w": 20, "crop_h": 9}
METHODS = {
    "kneron": lambda p: p / 256 - 0.5,
    "tensorflow": lambda p: p / 127.5 - 1,
    "yolo": lambda p: p / 255,
    "pytorch": lambda p: (p / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
    "caffe": lambda p: p - [123.68, 116.779, 103.939],
    "normalize": lambda p: (p / 255 - [0.4, 0.5, 0.6]) / 0.3,
}


def noise(width, height):
    return Image.fromarray(np.random.default_rng(width * height).integers(0, 256, (height, width, 3), np.uint8))


def preprocessed(picture, settings):
    """The whole pipeline, as NCHW, before rounding."""
    picture = picture.convert("L" if settings["img_channel"] == "L" else "RGB")
    x, y, w, h = settings.get("p_crop", dict.fromkeys(CROP, 0)).values()
    picture = picture.crop((x, y, x + w, y + h)) if w else picture
    turns = [0, -1, 1][settings.get("rotate", 0)]
    box = size = (HEIGHT, WIDTH) if turns else (WIDTH, HEIGHT)
    pad_mode = settings.get("pad_mode", 1)
    if settings.get("keep_aspect_ratio", True) and pad_mode != 2:
        scale = min(box[0] / picture.width, box[1] / picture.height)
        size = tuple(math.floor(side * scale + 0.5) for side in picture.size)
    corner = tuple((outer - inner) // 2 if pad_mode == 0 else 0 for outer, inner in zip(box, size, strict=True))
    canvas = Image.new(picture.mode, box)
    canvas.paste(picture.resize(size, Image.Resampling.BILINEAR), corner)
    values = METHODS[settings["img_preprocess_method"].lower()](np.atleast_3d(canvas).astype(np.float64))
    if settings["img_channel"] == "BGR" or settings["img_preprocess_method"] == "caffe":
        values = values[..., ::-1]
    return np.rot90(values, turns).transpose(2, 0, 1)[None]


class Project:
    """A folder with a model, calibration images, a photo, and a config of the required fields alone."""

    def __init__(self, folder):
        self.folder, self.path, self.photo = folder, folder / "input_params.json", folder / "photo.png"
        self.model = folder / "model.onnx"
        (folder / "images").mkdir()
        for index in range(3):
            noise(30 + index, 25).save(folder / "images" / f"{index}.png")
        noise(37, 15).save(self.photo)
        self.write_model()
        self.inputs = [{"model_input_name": "x", "input_image_folder": "images"}]
        self.info = {"input_onnx_file": "model.onnx", "model_inputs": self.inputs}
        self.preprocess = {"img_preprocess_method": "kneron", "img_channel": "RGB", "radix": 8}
        self.fields = {"model_info": self.info, "preprocess": self.preprocess}

    def write_model(self, channels=3, names="x", gain=1):
        """Each input goes to two outputs: through a convolution that only multiplies it, and unchanged."""
        weights = numpy_helper.from_array(gain * np.eye(channels, dtype=np.float32)[..., None, None], "w")
        shape = [1, channels, HEIGHT, WIDTH]
        nodes = [helper.make_node("Conv", [name, "w"], [name + "_out"]) for name in names]
        nodes += [helper.make_node("Identity", [name], [name + "_seen"]) for name in names]
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name in ports]
            for ports in [names, [node.output[0] for node in nodes]]
        )
        graph = helper.make_graph(nodes, "copy", inputs, outputs, [weights])
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), self.model)

    def saved(self):
        self.path.write_text(json.dumps(self.fields, indent=1))
        return self.path

    def build(self, *options, command="compile", text=None):
        """Returns the result's path, and keeps the warnings."""
        self.path.write_bytes(text or self.saved().read_bytes())
        result = self.folder / ("out.tenon" if command == "compile" else "out.onnx")
        done = call(command, "--config", self.path, "-o", result, *options)
        assert done.returncode == 0, done.stderr
        self.warnings = done.stderr
        return result

    def refusal(self, text=None):
        self.path.write_bytes(self.saved().read_bytes() if text is None else text)
        message = refusal("compile", "--config", self.path, "-o", self.folder / "out.tenon")
        assert f"InputConfiguration: {self.path}: " in message and not (self.folder / "out.tenon").exists()
        return message

    def assert_gives(self, result, settings):
        _, seen = run(result, [self.photo], self.folder)
        assert_matches([seen], [preprocessed(Image.open(self.photo), settings).astype(np.float32)], 1e-6)

    def integer_ports(self):
        return describe(self.build("--io-type", "int8"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize(
    ("method", "channel", "radix"),
    [
        *[("kneron", channel, 8) for channel in ["RGB", "BGR", "L"]],
        ("TensorFlow", "RGB", 7),
        ("yolo", "L", 7),
        ("yolo", "RGB", 3),
        ("pytorch", "RGB", 5),
        ("pytorch", "BGR", 5),
        ("caffe", "BGR", -1),
        ("normalize", "BGR", 5),
    ],
)
@pytest.mark.parametrize("command", ["compile", "quantize"])
def test_methods_channels_and_radix(project, command, method, channel, radix):
    project.write_model(channels=len(channel))
    project.preprocess.update(img_preprocess_method=method, img_channel=channel, radix=radix)
    if method == "normalize":
        project.preprocess["normalize"] = {"mean": [0.4, 0.5, 0.6], "std": 0.3}
    project.assert_gives(project.build(command=command), project.preprocess)
    assert str(project.path) not in project.warnings
    (port,) = project.integer_ports()["Inputs"]
    assert (port["scale"], port["zero_point"]) == (2.0**-radix, 0)


@pytest.mark.parametrize("fit", [{}, {"pad_mode": 0}, {"pad_mode": 2}, {"keep_aspect_ratio": False, "pad_mode": 0}])
@pytest.mark.parametrize("rotate", [0, 1, 2])
@pytest.mark.parametrize("crop", [CROP, {**CROP, "crop_w": 5, "crop_h": 13}, dict.fromkeys(CROP, 0)])
def test_geometry(project, fit, rotate, crop):
    project.preprocess.update(fit, rotate=rotate, p_crop=crop)
    project.assert_gives(project.build(), project.preprocess)


def test_plain_options_give_the_same_geometry(project):
    options = ["--preprocess", "kneron", "--crop", "3,2,20,9", "--rotate", "270", "--pad-mode", "center"]
    _, got = run(project.model, [project.photo], project.folder, *options, "--keep-aspect-ratio")
    settings = {**project.preprocess, "p_crop": CROP, "rotate": 2, "pad_mode": 0}
    np.testing.assert_array_equal(got, preprocessed(Image.open(project.photo), settings))


@pytest.mark.parametrize("option", ["--crop=1,2,3", "--crop=1,2,3,-4", "--crop=1,2,0,4", "--rotate=1", "--pad-mode=1"])
def test_bad_plain_options(project, option):
    model = identity(project.folder, (1, 8, 8, 3))
    assert option[2:].split("=")[0] in refusal("run", model, project.photo, *PLAIN_PIXELS, option).replace(
        str(project.folder), ""
    )


def test_options_replace_the_files_settings(project):
    want = {**project.preprocess, "keep_aspect_ratio": False}
    project.preprocess.update(img_preprocess_method="customized", rotate=1, p_crop=CROP)
    project.info["input_onnx_file"] = 7
    project.inputs[0]["input_image_folder"] = "absent"
    options = ["--mean=128", "--std=256", "--rotate=0", "--crop=0,0,0,0", "--pad-mode=none"]
    project.assert_gives(project.build(project.model, *options, "--calibration", project.folder / "images"), want)


def test_a_radix_that_clips_and_caffe_in_rgb_get_warnings(project):
    project.preprocess.update(img_preprocess_method="caffe", radix=1)
    project.assert_gives(project.build(), project.preprocess)
    assert "always gives BGR" in project.warnings and "-1 would fit" in project.warnings


def test_inputs_are_matched_by_name(project):
    project.write_model(names="xy")
    assert "no entry whose model_input_name is 'y'" in project.refusal()
    project.inputs[:0] = [{"model_input_name": name, "input_image_folder": "images"} for name in "zy"]
    project.inputs[0]["input_image_folder"] = "absent"
    *_, first, second = run(project.build(), [project.folder / "images" / "0.png", project.photo], project.folder)
    assert "model_info.model_inputs[0] is ignored" in project.warnings
    for got, picture in [(first, noise(30, 25)), (second, noise(37, 15))]:
        np.testing.assert_allclose(got, preprocessed(picture, project.preprocess), rtol=0, atol=1e-5)


def test_the_working_directory_comes_before_the_configs_folder(project, monkeypatch):
    (project.folder / "elsewhere" / "images").mkdir(parents=True)
    project.build().unlink()
    monkeypatch.chdir(project.folder / "elsewhere")
    assert "model_info.model_inputs[0].input_image_folder: the folder 'images' has no" in project.refusal()


def test_outlier_leaves_the_largest_values_out_of_a_range(project):
    model = onnx.load(project.model)
    model.graph.node[0].input[0] = "hidden"
    model.graph.node.insert(0, helper.make_node("Conv", ["x", "w"], ["hidden"], pads=[1, 1, 0, 0], kernel_shape=[1, 1]))
    model.graph.node[1].attribute.append(helper.make_attribute("strides", [2, 2]))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, project.model)
    images = [preprocessed(Image.open(path), project.preprocess) for path in (project.folder / "images").iterdir()]
    hidden = np.pad(np.concatenate(images), [(0, 0), (0, 0), (1, 0), (1, 0)])
    for outlier in [1.0, 0.8]:
        project.info["outlier"] = outlier
        graph = onnx.load(project.build("--activations=int8", "--min-sqnr=0", command="quantize")).graph
        _, (_, scale, _) = [node.input for node in graph.node if node.op_type == "QuantizeLinear"]
        (step,) = [numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name == scale]
        kept = hidden[np.abs(hidden) <= np.quantile(np.abs(hidden), outlier)]
        assert 255 * step == pytest.approx(np.ptp(kept), rel=0.1)


def test_without_outlier_the_ranges_are_tenons_own(project):
    project.info.pop("outlier", None)
    own = project.build("--ranges=least-error", command="quantize").read_bytes()
    assert project.build(command="quantize").read_bytes() == own


def test_post_sigmoid_limits_the_outputs(project):
    project.write_model(gain=100)
    assert 255 * project.integer_ports()["Outputs"][0]["scale"] > 50
    project.info["quantize_mode"] = "post_sigmoid"
    assert 255 * project.integer_ports()["Outputs"][0]["scale"] == pytest.approx(16, rel=0.02)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"), ""),
        (lambda text: text.replace(b"false", b'"False"'), ""),
        (lambda text: text.replace(b"false", b'"No", "rotate": null').replace(b": 8", b": 8.0"), ""),
        (lambda text: text.replace(b": 8", b': "8"').replace(b'"RGB"', b'" rgb "'), ""),
        (lambda text: b"/* a */" + text.replace(b",\n", b', // b: "radix":\n') + b"// c: d", "comments"),
        (lambda text: text.replace(b"false", b"false,").replace(b"]", b",]"), "trailing commas"),
        (lambda text: text.replace(b"false", b'false, "roate": 1'), "preprocess.roate is not a known field"),
    ],
)
def test_files_as_people_save_them(project, change, warning):
    project.preprocess["keep_aspect_ratio"] = False
    clean = project.build().read_bytes()
    assert project.build(text=change(project.path.read_bytes())).read_bytes() == clean
    assert warning in project.warnings if warning else str(project.path) not in project.warnings


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("model_info", None, " is missing"),
        ("model_info.input_onnx_file", None, " is missing"),
        ("model_info.input_onnx_file", "absent.onnx", ": cannot find 'absent.onnx'"),
        ("model_info.input_onnx_file", "model.onnx\0", ": expected some text"),
        ("preprocess.radix", "8-1", ": expected a whole number"),
        ("model_info.outlier", "0,5", ": expected a number"),
        ("model_info.model_inputs", {}, ": expected a list"),
        ("model_info.model_inputs", [None], "[0]: expected an object"),
        ("model_info.model_inputs", [{"model_input_name": "x"}], "[0].input_image_folder is missing"),
        ("model_info.model_inputs", [{"model_input_name": "x", "input_image_folder": "no"}], "[0].input_image_folder"),
        ("model_info.model_inputs", [{"model_input_name": "x", "input_image_folder": "."}] * 2, "[1].model_input_name"),
        ("model_info.outlier", 0, " is the fraction"),
        ("model_info.outlier", 99.9, ": expected a number from 0 to 1, but found 99.9"),
        ("model_info.outlier", math.nan, ": expected a number"),
        ("model_info.quantize_mode", "best", ': expected "default" or "post_sigmoid"'),
        ("preprocess.radix", None, " is missing"),
        ("preprocess.radix", "eight", ': expected a whole number from -64 to 64, but found "eight"'),
        ("preprocess.radix", 7.5, ": expected a whole number"),
        ("preprocess.keep_aspect_ratio", "maybe", ": expected true or false"),
        ("preprocess.pad_mode", 3, ": expected a whole number from 0 to 2"),
        ("preprocess.rotate", 90, ": expected a whole number from 0 to 2"),
        ("preprocess.img_channel", "L", " and preprocess.img_preprocess_method: "),
        ("preprocess.img_preprocess_method", "customized", ": the arithmetic"),
        ("preprocess.normalize", {"mean": [1, 2], "std": 1}, ".mean: expected one number"),
        ("preprocess.normalize", {"mean": 0, "std": [1, 0, 1]}, ".std: expected a number"),
        ("preprocess.p_crop", {"crop_x": 0}, ".crop_y is missing"),
        ("preprocess.p_crop", {**CROP, "crop_x": -1}, ".crop_x: expected a whole number"),
        ("preprocess.p_crop", {**CROP, "crop_h": 0}, ".crop_h is 0"),
        ("simulator_img_files", [{"model_input_name": "x"}], "[0].input_image is missing"),
    ],
)
def test_a_bad_field_is_named_in_full(project, field, value, cause):
    section, _, key = field.rpartition(".")
    project.fields.get(section, project.fields)[key] = value
    assert field + cause in project.refusal()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "not valid JSON"),
        (b"[]", "expected an object"),
        (b'{\n"a": 1\n"b": 2\n}', "line 3 is not valid JSON"),
        (b"{}\n{}", "more text after the end"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b'{"input_image_folder": "images", "roate": 0, "keep_aspect_ratio": "True"}', "before v0.10"),
        (b'{"models": []}', "a batch file"),
    ],
)
def test_other_files_are_recognised(project, text, cause):
    assert cause in project.refusal(text)


def test_a_crop_outside_an_image_names_the_image(project):
    project.preprocess["p_crop"] = {**CROP, "crop_w": 100}
    assert "0.png" in project.refusal()


def test_the_output_cannot_replace_the_model_or_the_config(project):
    for victim in [project.model, project.saved()]:
        before = victim.read_bytes()
        (link := project.folder / f"link-to-{victim.stem}").symlink_to(victim)
        assert "itself" in refusal("quantize", "--config", project.path, "-o", link)
        assert victim.read_bytes() == before


def test_the_simulator_takes_its_image_or_the_first_of_the_folder(project):
    project.write_model(names="xy")
    project.inputs.append({"model_input_name": "y", "input_image_folder": "images"})
    project.preprocess.update(img_preprocess_method="yolo", radix=5)
    project.fields["simulator_img_files"] = [{"model_input_name": name, "input_image": "photo.png"} for name in "yz"]
    done = call("simulate", "--config", project.saved(), "--json", "--activations=int8")
    assert done.returncode == 0 and done.stderr.count("simulator_img_files[1] is ignored") == 1, done.stderr
    report = json.loads(done.stdout)
    assert report["bit_exact"]
    first = project.folder / "images" / "0.png"
    for images, same in [((first, project.photo), True), ((first, first), False), ((project.photo,) * 2, False)]:
        named = json.loads(tenon("simulate", "--config", project.path, *images, "--json", "--activations=int8"))
        assert (named["outputs"] == report["outputs"]) == same
    assert call("simulate", project.model, project.model, first, first, "--ranges=min-max").returncode == 2
    project.fields["simulator_img_files"][0]["input_image"] = "absent.png"
    assert "simulator_img_files[0].input_image: cannot find" in refusal("simulate", "--config", project.saved())
