"""Writes networks and Keras files as TFLite, through TensorFlow's converter. Slow to import."""

import contextlib
import json
import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from bench.case import ModelFile
from bench.networks import Layer, Network

ACTIVATIONS = {None: tf.identity, "relu": tf.nn.relu, "relu6": tf.nn.relu6}


def _convert(function: Callable[..., Any], inputs: Sequence[Any]) -> bytes:
    """Converts a frozen function with fixed shapes. Unlike a Keras model, it keeps its inputs and outputs in order."""
    traced = tf.function(function, autograph=False).get_concrete_function(*inputs)
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    with contextlib.redirect_stdout(sys.stderr):
        return bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())


def _compute(layer: Layer, x: Any, *others: Any) -> Any:
    match layer.kind:
        case "conv":
            weights, bias = layer.folded()
            strides = [1, layer.stride, layer.stride, 1]
            if layer.groups > 1:
                return tf.nn.depthwise_conv2d(x, weights.transpose(2, 3, 0, 1), strides, "SAME") + bias
            return tf.nn.conv2d(x, weights.transpose(2, 3, 1, 0), strides, "SAME") + bias
        case "max_pool":
            return tf.nn.max_pool2d(x, layer.window, layer.stride, "SAME")
        case "add":
            return x + others[0]
        case "mean":
            return tf.reduce_mean(x, axis=(1, 2))
        case "dense":
            return tf.matmul(x, layer.weights, transpose_b=True) + np.zeros(layer.channels, np.float32)
    raise ValueError(f"cannot write a layer of kind {layer.kind}")


def network_to_tflite(net: Network) -> bytes:
    """Channels last."""

    def forward(image: Any) -> Any:
        values = {net.image: image}
        for layer in net.layers:
            values[layer] = ACTIVATIONS[layer.activation](_compute(layer, *(values[x] for x in layer.inputs)))
        return values[net.layers[-1]]

    return _convert(forward, [tf.TensorSpec([1, net.size, net.size, net.image.channels])])


def _written_by_keras_3(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        return bool(json.loads(zipfile.Path(path, "metadata.json").read_bytes())["keras_version"].startswith("3"))
    with h5py.File(path) as file:
        return str(file.attrs["keras_version"]).startswith("3")


def keras_to_tflite(source: ModelFile) -> bytes:
    library = keras if _written_by_keras_3(source.path) else tf_keras
    model = library.models.load_model(source.path, compile=False)

    def forward(*inputs: Any) -> Any:
        return tf.nest.flatten(model(list(inputs) if len(inputs) > 1 else inputs[0], training=False))

    return _convert(forward, [tf.TensorSpec(x.shape, x.dtype) for x in source.inputs])
