"""Saves models with Keras 2 and Keras 3, and compares Tenon's results with theirs."""

import math
import warnings

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2
from command import assert_matches, run

BATCH = 2
each_keras = pytest.mark.parametrize("keras", [keras2, keras3], ids=["keras2", "keras3"])


def random_weight(random, name, shape):
    if "variance" in name or "stddev" in name:
        return random.uniform(0.5, 2, shape)
    return random.normal(0, min(0.4, 1.5 / math.sqrt(math.prod(shape[:-1]))), shape)


def randomize(model, random=None):
    """Default biases and statistics are zeros and ones, which would hide most mistakes."""
    random = random or np.random.default_rng(1)
    for weight in model.weights:
        if "count" not in weight.name:
            weight.assign(random_weight(random, weight.name, tuple(weight.shape)))
    for layer in model._flatten_layers():
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()  # it keeps a copy of its statistics


def save(model, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Keras calls .h5 a legacy format
        model.save(str(path))
    return path


def samples(model):
    random = np.random.default_rng(2)
    return [random.normal(0, 2, (BATCH, *x.shape[1:])).astype(np.float32) for x in model.inputs]


def predict(model, inputs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some cases drop a mask on purpose
        results = model(inputs if len(inputs) > 1 else inputs[0], training=False)
    return [np.asarray(result) for result in tf.nest.flatten(results)]


def assert_same_as_keras(model, work, inputs=None, suffixes=(".h5", ".keras")):
    randomize(model)
    inputs = samples(model) if inputs is None else inputs
    want = predict(model, inputs)
    for suffix in suffixes:
        got = run(save(model, work / f"model{suffix}"), inputs, work)
        assert len(got) == len(want)
        for index, pair in enumerate(zip(got, want, strict=True)):
            try:
                assert_matches([pair[0]], [pair[1]])
            except AssertionError as error:
                raise AssertionError(f"output {index} from {suffix}: {error}") from error


def tensor(keras, *shape, **options):
    return keras.Input(shape, batch_size=BATCH, **options)


def side_by_side(keras, shape, layers):
    """A model that applies each layer to the same input."""
    x = tensor(keras, *shape)
    return keras.Model(x, tf.nest.flatten([layer(x) for layer in layers]))
