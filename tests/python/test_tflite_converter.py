"""Models as TensorFlow's converter writes them."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from ai_edge_litert.interpreter import Interpreter
from command import assert_matches, describe, refusal, run, tenon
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
    """The LSTM arrives fused, and the GRU as a long WHILE loop, which can fill its tensor list only if unrolled."""
    x = keras.Input((40, 3), batch_size=2)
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


def test_int8_lstm(tmp_path):
    keras.utils.set_random_seed(3)
    x = keras.Input((12, 6), batch_size=1)
    model = keras.Model(x, layers.LSTM(16, return_sequences=True)(x))
    samples = np.random.default_rng(0).normal(size=(20, 1, 12, 6)).astype(np.float32)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_output_type = tf.int8
    path = tmp_path / "model.tflite"
    path.write_bytes(converter.convert())
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in tenon("inspect", path)
    want = np.stack([outputs[0] for outputs in interpret(path, *([sample] for sample in samples))])
    assert np.abs(run(path, [samples], tmp_path)[0].astype(int) - want).max() <= 1


def test_each_signature_matches_its_runner(tmp_path):
    module = tf.Module()
    module.scale = tf.Variable([1.0, -2.0, 3.0])
    spec = tf.TensorSpec([3])
    functions = {
        "infer": tf.function(lambda x, y: {"z": x * module.scale, "a": x - y, "m": tf.sin(y)}),
        "plain": tf.function(lambda x, y: {"z": x * y, "a": x - y, "m": tf.sin(y)}),
        "train": tf.function(lambda x, y: {"scale": module.scale.assign_add(x - y)}),
    }
    signatures = {key: function.get_concrete_function(spec, spec) for key, function in functions.items()}
    tf.saved_model.save(module, str(tmp_path / "saved"), signatures)
    for saved in ["saved", "saved/saved_model.pb"]:
        assert "SavedModel" in refusal("inspect", tmp_path / saved)
    path = tmp_path / "model.tflite"
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert())
    feeds = {"x": np.float32([1, 2, 3]), "y": np.float32([5, 3, 0])}
    assert "only the signature 'train' writes" in refusal("compile", path, "--signature", "infer", "-o", tmp_path / "m")
    alone = tmp_path / "alone.tflite"
    alone.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved"), ["infer"]).convert())
    for file, key in (path, "plain"), (path, "train"), (alone, "infer"):
        want = Interpreter(str(file)).get_signature_runner(key)(**feeds)
        report = describe(file, "--signature", key)
        got = run(file, [feeds[port["name"]] for port in report["Inputs"]], tmp_path, "--signature", key)
        assert_matches(got, [want[port["name"]] for port in report["Outputs"]])


def test_loop_and_branch_that_depend_on_data(tmp_path):
    weights = tf.constant(np.random.default_rng(1).uniform(0, 0.3, (3, 3)), tf.float32)

    @tf.function(input_signature=[tf.TensorSpec((2, 3))])
    def shrink(x):
        def trip(count, y):
            return count + 1, tf.cond(y[0, 0] > 0, lambda: -tf.matmul(y, weights), lambda: tf.abs(y) / 2)

        return tf.while_loop(lambda count, y: tf.reduce_max(tf.abs(y)) > 1, trip, (0, x))

    path = tmp_path / "model.tflite"
    path.write_bytes(
        tf.lite.TFLiteConverter.from_concrete_functions([shrink.get_concrete_function()], shrink).convert()
    )
    for scale in (0.01, 1000):
        x = np.random.default_rng(0).normal(0, scale, (2, 3)).astype(np.float32)
        assert_matches(run(path, [x], tmp_path), interpret(path, [x])[0])
