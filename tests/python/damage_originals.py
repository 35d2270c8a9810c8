"""Small sound files of every format, for the damage test to spoil."""

import json
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import keras_files
import numpy as np
import onnx
import tflite_files
from command import ROOT, call, tenon
from damage import pack
from flatbuffers import flexbuffers
from keras_files import layer
from onnx_models import floats
from tflite_files import Fed, Stored, options, table

from tests.bundles import models

MOST_BUNDLED_BYTES = 400_000  # resealing in Python is slow


@dataclass
class Original:
    path: Path
    options: list = field(default_factory=list)
    inputs: list = field(default_factory=list)


def tflite_int8():
    def grid(*scales):
        return {"quantization": table("QuantizationParameters", scale=scales, zeroPoint=[0] * len(scales))}

    model = tflite_files.Model()
    x = Fed(np.zeros((1, 8, 8, 3), np.int8), grid(0.1))
    kernel = Stored((floats(2, 3, 3, 3) * 30).astype(np.int8), grid(0.01, 0.02))
    bias = Stored(np.array([5, -7], np.int32), grid(0.001, 0.002))
    window = {"strideW": 2, "strideH": 2}
    results = [model.tensor("int8", **grid(0.2)) for _ in range(2)]
    y = model.op("CONV_2D", [x, kernel, bias], options("Conv2D", **window), results[:1])
    return model.give(
        *model.op("MAX_POOL_2D", y, options("Pool2D", filterWidth=2, filterHeight=2, **window), results[1:])
    )


def tflite_loop():
    model = tflite_files.Model()
    test, body = model.subgraph(), model.subgraph()
    carried = [Fed(np.array(0, np.int32)), Fed(floats(2, 3))]
    count, _ = map(test.add, carried)
    test.give(*test.op("LESS", [count, 4], results=["bool"]))
    count, x = map(body.add, carried)
    body.give(*body.op("ADD", [count, 1], options("Add"), ["int32"]), *body.op("TANH", [x]))
    settings = options("While", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    return model.give(*model.op("WHILE", carried, settings, ["int32", "float32"]))


def tflite_detector():
    settings = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 2}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5} | {f"{axis}_scale": 5.0 for axis in "xywh"}
    operands = [Fed(floats(1, 9, 4)), Fed(floats(1, 9, 3)), np.abs(floats(9, 4))]
    stored = list(flexbuffers.Dumps(settings))
    return tflite_files.single("TFLite_Detection_PostProcess", operands, None, ["float32"] * 4, customOptions=stored)


def write_keras(folder):
    layers = [
        layer("Conv1D", "conv1d", filters=4, kernel_size=[3], strides=[1], padding="same", activation="relu"),
        layer("MaxPooling1D", "max_pooling1d", pool_size=[2], strides=[2]),
        layer("LSTM", "lstm", units=2, recurrent_activation="sigmoid", return_sequences=True),
        layer("Dense", "dense", units=3, activation="softmax"),
    ]
    shapes = {"conv1d": [(3, 2, 4), (4,)], "lstm": [(4, 8), (2, 8), (8,)], "dense": [(2, 3), (3,)]}
    weights = {name: [floats(*shape) for shape in each] for name, each in shapes.items()}
    start = layer("InputLayer", "x", batch_input_shape=[None, 6, 2])
    keras_files.write_h5(folder / "sequence.h5", keras_files.sequential(start, *layers), weights)
    datasets = {
        f"layers/{name}{'/cell' * (name == 'lstm')}/vars/{index}": array
        for name, arrays in weights.items()
        for index, array in enumerate(arrays)
    }
    config = layer("Sequential", "model", layers=[layer("InputLayer", "x", batch_shape=[None, 6, 2]), *layers])
    keras_files.write_zip(folder / "sequence.keras", config, datasets)
    shutil.copy(ROOT / "examples/fashion/model.h5", folder / "fashion.h5")


def write_models(folder):
    for make in models.head, models.features, models.assorted, models.detector, models.int8:
        onnx.save(make()[0], folder / f"{make.__name__}.onnx")
    for make in tflite_int8, tflite_loop, tflite_detector:
        make().save(folder).rename(folder / f"{make.__name__}.tflite")
    models.stateful()[0].save(folder).rename(folder / "stateful.tflite")
    write_keras(folder)
    for name in "detector.onnx", "tflite_int8.tflite", "sequence.h5", "sequence.keras":
        for suffix in ".tar.gz", ".zip":
            members = {"notes.txt": b"notes", f"model/{name}": (folder / name).read_bytes()}
            (folder / (name + suffix)).write_bytes(pack(suffix, members))
    return [Original(path) for path in sorted(folder.iterdir())]


def bundles(originals, folder):
    key = ["--key-file", folder / "key"]
    key[1].write_bytes(bytes(range(32)))
    packings = {"plain": [], "lean": ["--optimize", "memory"], "compressed": ["--compress"], "encrypted": key}
    for index, original in enumerate(originals):
        for name, flags in packings.items():
            path = folder / f"{index}-{original.path.stem}-{name}.tenon"
            tenon("compile", original.path, "-o", path, *original.options, *flags)
            yield Original(path, key if flags is key else [], original.inputs)


def add_inputs(original, folder):
    """False if the model cannot be compiled."""
    summary = json.loads(call("inspect", original.path, "--json", *original.options).stdout or "{}")
    for port in summary["Inputs"] if "arena_bytes" in summary else []:
        original.inputs.append(folder / f"input-{len(list(folder.iterdir()))}.npy")
        np.save(original.inputs[-1], (np.abs(floats(*port["shape"])) % 2).astype(port["dtype"]))
    return "arena_bytes" in summary


def outside_models(folder):
    for path in sorted(Path(folder).iterdir()):
        words = path.with_name(path.name + ".options")
        if path.suffix != ".options":
            yield Original(path, shlex.split(words.read_text()) if words.exists() else [])


def originals_by_format(folder, outside=None):
    ours = write_models(folder)
    theirs = list(outside_models(outside)) if outside else []
    assert all(add_inputs(original, folder) for original in ours)
    sound = ours + [original for original in theirs if add_inputs(original, folder)]
    small = [original for original in sound if original.path.stat().st_size < MOST_BUNDLED_BYTES]
    unpacked = [original for original in small if original.path.suffix not in (".gz", ".zip")]
    formats = {}
    for original in [*ours, *theirs, *bundles(unpacked, folder)]:
        suffix = ".h5" if h5py.is_hdf5(original.path) else original.path.suffix.replace(".gz", ".tar.gz")
        formats.setdefault(suffix, []).append(original)
    return formats
