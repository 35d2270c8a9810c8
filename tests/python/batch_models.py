"""Small convolutional models with calibration images, and a batch file that lists them."""

import json

import numpy as np
from cli_models import node, noise, save_model
from command import tenon
from PIL import Image

SHAPE = [1, 3, 12, 12]


def convnet(path, seed, width=8):
    """Its first layer's channels differ in range, and its batch normalisation is folded away."""
    spread = np.geomspace(0.05, 1, width, dtype=np.float32)
    constants = {
        "w1": noise(width, 3, 3, 3, seed=seed) * spread[:, None, None, None],
        "w2": noise(width, width, 3, 3, seed=seed + 1) / spread[:, None, None] / 8,
        "w3": noise(4, width, 1, 1, seed=seed + 2),
        "gain": np.full(width, 4, np.float32),
        "zeros": np.zeros(width, np.float32),
        "ones": np.ones(width, np.float32),
    }
    nodes = {
        "conv1": node("Conv", "x w1", "a"),
        "relu1": node("Relu", "a", "b"),
        "pool": node("MaxPool", "b", "c", kernel_shape=[2, 2]),
        "conv2": node("Conv", "c w2", "d"),
        "norm": node("BatchNormalization", "d gain zeros zeros ones", "e"),
        "conv3": node("Conv", "e w3", "y"),
    }
    for name, layer in nodes.items():
        layer.name = name
    return save_model(path, nodes.values(), {"x": SHAPE}, ["y"], constants)


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def three_models(folder):
    """One to calibrate, one with ranges and one that is quantised. Gives the entries, and each one's own options."""
    (folder / "images").mkdir()
    for index in range(4):
        pixels = np.random.default_rng(index).integers(0, 256, (12, 12, 3), np.uint8)
        Image.fromarray(pixels).save(folder / "images" / f"{index}.png")
    inputs = [{"model_input_name": "x", "input_image_folder": "images"}]
    preprocess = {"img_preprocess_method": "kneron", "img_channel": "RGB", "radix": 8}
    params = write_json(folder / "params.json", {"model_info": {"model_inputs": inputs}, "preprocess": preprocess})
    a, b, c = (convnet(folder / f"{name}.onnx", seed, 8 * seed) for seed, name in enumerate("abc", 1))
    tenon("quantize", b, "--config", params, "-o", folder / "unused.onnx", "--ranges-out", folder / "ranges.json")
    tenon("quantize", c, "--config", params, "-o", folder / "int8.onnx")
    entries = [
        {"id": 19, "version": "1", "path": str(a), "input_params": str(params)},
        {"id": 1000, "version": "0a2F", "path": str(b), "radix_json": str(folder / "ranges.json")},
        {"id": 32768, "version": "ffff", "path": str(folder / "int8.onnx")},
    ]
    return entries, [[a, "--config", params], [b, "--ranges-in", folder / "ranges.json"], [folder / "int8.onnx"]]
