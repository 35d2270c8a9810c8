"""Converts Keras files to TFLite for the peers, through TensorFlow. Slow to import."""

import contextlib
import json
import sys
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from bench.case import ModelFile


def _written_by_keras_3(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        return bool(json.loads(zipfile.Path(path, "metadata.json").read_bytes())["keras_version"].startswith("3"))
    with h5py.File(path) as file:
        return str(file.attrs["keras_version"]).startswith("3")


def keras_to_tflite(source: ModelFile) -> bytes:
    """Converts a frozen function with fixed shapes. Unlike a Keras model, it keeps its inputs and outputs in order."""
    library = keras if _written_by_keras_3(source.path) else tf_keras
    model = library.models.load_model(source.path, compile=False)

    def forward(*inputs: Any) -> Any:
        return tf.nest.flatten(model(list(inputs) if len(inputs) > 1 else inputs[0], training=False))

    inputs = [tf.TensorSpec(x.shape, x.dtype) for x in source.inputs]
    traced = tf.function(forward, autograph=False).get_concrete_function(*inputs)
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    with contextlib.redirect_stdout(sys.stderr):
        return bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())
