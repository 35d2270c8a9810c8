"""Models as TensorFlow's converter writes them."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from command import assert_matches, run
from tf_keras import layers
from tflite_files import interpret


def image_network():
    x = keras.Input((12, 10, 3))
    y = layers.Conv2D(8, 3, strides=2, padding="same", activation="swish", bias_initializer="random_normal")(x)
    y = layers.PReLU("random_normal", shared_axes=[1, 2])(
        layers.SeparableConv2D(8, 3, padding="same", dilation_rate=2)(y)
    )
    y = layers.Conv2DTranspose(4, 4, strides=2, padding="same", bias_initializer="random_normal")(y)
    y = layers.UpSampling2D((2, 3), interpolation="bilinear")(layers.Concatenate()([x, y]))
    return keras.Model(x, layers.Dense(5, activation="softmax")(layers.GlobalAveragePooling2D()(y)))


def attention_network():
    x = keras.Input((6, 8))
    y = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    return keras.Model(x, layers.Dense(3, activation="gelu")(layers.Conv1D(4, 3, padding="causal")(y)))


def recurrent_network():
    """The LSTM arrives fused, and the GRU as a WHILE loop."""
    x = keras.Input((5, 3), batch_size=2)
    return keras.Model(x, layers.GRU(6, return_sequences=True)(layers.LSTM(4, return_sequences=True)(x)))


@pytest.mark.parametrize(
    ("network", "half"),
    [(image_network, True), (attention_network, False), (recurrent_network, False)],
)
def test_converted_model(network, half, tmp_path):
    keras.utils.set_random_seed(3)
    model = network()
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if half:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    path = tmp_path / "model.tflite"
    path.write_bytes(converter.convert())
    shape = (2, *model.input_shape[1:])
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    got = run(path, [x], tmp_path, "--input-shape", str([list(shape)]))
    assert_matches(got, interpret(path, [x])[0])
