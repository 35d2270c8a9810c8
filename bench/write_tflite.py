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
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from bench.case import Array, ModelFile
from bench.layers import EPSILON, MASKED_SCORE, Layer, Network, channels_last

ACTIVATIONS = {
    None: tf.identity,
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "sigmoid": tf.sigmoid,
    "hard_sigmoid": lambda x: tf.nn.relu6(x + 3) * (1 / 6),
    "silu": lambda x: x * tf.sigmoid(x),
    "hard_swish": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
    "gelu": tf.nn.gelu,
}


def _convert(function: Callable[..., Any], inputs: Sequence[Any], calibration: Array | None = None) -> bytes:
    """Converts a frozen function with fixed shapes. Unlike a Keras model, it keeps its inputs and outputs in order."""
    traced = tf.function(function, autograph=False).get_concrete_function(*inputs)
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    if calibration is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([channels_last(sample)] for sample in calibration)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]  # refuses to leave any in float
    with contextlib.redirect_stdout(sys.stderr):
        return bytes(converter.convert())


def _attention(layer: Layer, query: Any, key: Any, value: Any, mask: Any) -> Any:
    depth = layer.channels // layer.groups
    query, key, value = (
        tf.transpose(tf.reshape(x, [1, -1, layer.groups, depth]), [0, 2, 1, 3]) for x in (query, key, value)
    )
    scores = tf.matmul(query, key, transpose_b=True) * depth**-0.5 + mask
    return tf.reshape(tf.transpose(tf.nn.softmax(scores) @ value, [0, 2, 1, 3]), [1, -1, layer.channels])


def _compute(layer: Layer, x: Any, *others: Any) -> Any:
    padding = "SAME" if layer.padded else "VALID"
    match layer.kind:
        case "conv":
            weights, bias = layer.folded()
            strides = [1, layer.stride, layer.stride, 1]
            if layer.groups > 1:
                return tf.nn.depthwise_conv2d(x, weights.transpose(2, 3, 0, 1), strides, padding) + bias
            return tf.nn.conv2d(x, weights.transpose(2, 3, 1, 0), strides, padding) + bias
        case "max_pool":
            return tf.nn.max_pool2d(x, layer.window, layer.stride, padding)
        case "add":
            return x + others[0]
        case "mean":
            return tf.reduce_mean(x, axis=(1, 2))
        case "dense":
            return tf.matmul(x, layer.weights, transpose_b=True) + layer.bias
        case "squeeze":
            return tf.reduce_mean(x, axis=(1, 2), keepdims=True)
        case "multiply":
            return x * others[0]
        case "concat":
            return tf.concat([x, *others], axis=3)
        case "embedding":
            return tf.gather(layer.weights, x) + layer.bias
        case "mask":
            return tf.reshape(tf.cast(x == 0, tf.float32), [1, 1, 1, -1]) * MASKED_SCORE
        case "layer_norm":
            centred = x - tf.reduce_mean(x, axis=2, keepdims=True)
            variance = tf.reduce_mean(centred * centred, axis=2, keepdims=True)
            return centred * tf.math.rsqrt(variance + EPSILON) * layer.weights + layer.bias
        case "attention":
            return _attention(layer, x, *others)
    raise ValueError(f"cannot write a layer of kind {layer.kind}")


def network_to_tflite(net: Network, calibration: Array | None) -> bytes:
    """Channels last. With calibration samples, int8 between a float32 input and output."""

    def forward(given: Any) -> Any:
        values = {net.input: given}
        for layer in net.layers:
            values[layer] = ACTIVATIONS[layer.activation](_compute(layer, *(values[x] for x in layer.inputs)))
        return values[net.layers[-1]]

    sample = channels_last(net.samples(1, seed=0)[0])
    return _convert(forward, [tf.TensorSpec(sample.shape, sample.dtype)], calibration)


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
