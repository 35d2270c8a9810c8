"""One bundle with open sizes against LiteRT at several of them."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from command import assert_matches, call, run, tenon
from test_tflite_operators import CASES
from tf_keras import layers
from tflite_files import interpret, single

# A taller matrix has a longer diagonal, and LiteRT does not check that it gets one.
SCALABLE = [case for case in CASES if case[0] != "MATRIX_SET_DIAG"]


def test_a_model_as_the_converter_writes_it(tmp_path):
    """It computes the shapes of its reshapes, resizes and transposed convolution as it runs."""
    keras.utils.set_random_seed(3)
    x = keras.Input((None, None, 3))
    y = layers.Conv2DTranspose(4, 3, strides=2, padding="same")(layers.Conv2D(4, 3, strides=2, padding="same")(x))
    y = layers.Reshape((-1, 4))(layers.UpSampling2D((1, 2), interpolation="bilinear")(y))
    y = layers.Dense(2)(layers.LayerNormalization()(y + layers.MultiHeadAttention(2, 2)(y, y)))
    path = tmp_path / "model.tflite"
    path.write_bytes(tf.lite.TFLiteConverter.from_keras_model(keras.Model(x, y)).convert())
    tenon("compile", path, "--input-shape", "1..3,1..9,1..9,3", "-o", tmp_path / "model.tenon")
    for shape in (1, 1, 1, 3), (3, 4, 9, 3), (2, 7, 2, 3):
        arrays = [np.random.default_rng(0).standard_normal(shape, np.float32)]
        assert_matches(run(tmp_path / "model.tenon", arrays, tmp_path), interpret(path, arrays)[0])


def compile_open(model, runs, work):
    """Opens each size of the model's inputs that differs among the runs."""
    shapes = []
    for index, *arrays in zip(model.table.inputs, *runs, strict=True):
        tensor, axes = model.table.tensors[index], list(zip(*(array.shape for array in arrays), strict=True))
        tensor.shapeSignature = [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in axes]
        if axes:
            shapes.append(f"--input-shape={tensor.name}=" + ",".join(f"{min(sizes)}..{max(sizes)}" for sizes in axes))
    return call("compile", model.save(work), *shapes, "-o", work / "model.tenon")


def scaled(array, factor):
    """The last axis stays, since it holds channels or coordinates."""
    return np.resize(array, [factor * size for size in array.shape[:-1]] + list(array.shape[-1:]))


@pytest.mark.slow
@pytest.mark.parametrize("case", SCALABLE, ids=[case[0] for case in SCALABLE])
def test_every_operator(case, tmp_path):
    model = single(*case)
    runs = [[scaled(array, factor) for array in model.feeds] for factor in (1, 2, 3)]
    done = compile_open(model, runs, tmp_path)
    if done.returncode:
        assert done.returncode == 1 and "must be fixed" in done.stderr, done.stderr
        return
    for arrays in runs:
        try:
            want = interpret(tmp_path / "model.tflite", arrays)[0]
        except (RuntimeError, ValueError):
            assert arrays is not runs[0]
            continue
        assert_matches(run(tmp_path / "model.tenon", arrays, tmp_path), want)
