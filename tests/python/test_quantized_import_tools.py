"""Whole models as the TFLite converter and ONNX Runtime's quantiser write them."""

import onnx
import pytest
import tensorflow as tf
import tf_keras as keras
from command import assert_matches, tenon
from onnx_models import floats, model, node, onnxruntime_results, save
from onnxruntime import quantization
from quantized_models import assert_within, run_everywhere, steps, steps_of
from tf_keras import layers
from tflite_files import interpret


def converted(network, path, io_type=tf.int8, operators=tf.lite.OpsSet.TFLITE_BUILTINS_INT8):
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([floats(*network.input_shape, seed=seed)] for seed in range(8))
    converter.target_spec.supported_ops = [operators]
    converter.inference_input_type = converter.inference_output_type = io_type
    path.write_bytes(converter.convert())
    return path


def keras_network():
    keras.utils.set_random_seed(5)
    biased = {"padding": "same", "bias_initializer": "random_normal"}
    x = keras.Input((18, 14, 3), batch_size=1)
    y = layers.ReLU(6)(layers.Conv2D(16, 3, strides=2, **biased)(x))
    y = y + layers.Conv2D(16, 1, **biased)(layers.DepthwiseConv2D(3, activation="relu", **biased)(y))
    y = layers.Concatenate()([layers.MaxPool2D()(y), layers.AveragePooling2D()(y)])
    y = layers.Conv2DTranspose(8, 2, strides=2, activation="swish", **biased)(layers.ZeroPadding2D()(y))
    return keras.Model(x, layers.Dense(10, bias_initializer="random_normal")(layers.GlobalAveragePooling2D()(y)))


def assert_products_are_integer(path):
    program = tenon("inspect", path, "--dump", "program")
    assert "int_conv" in program
    assert " conv " not in program and " matmul " not in program


@pytest.mark.parametrize("io_type", [tf.int8, tf.uint8])
def test_tflite_int8(io_type, tmp_path):
    path = converted(keras_network(), tmp_path / "model.tflite", io_type)
    inputs = [steps(io_type.name, 1, 18, 14, 3) // 2 + (64 if io_type == tf.uint8 else 0)]
    assert_within(run_everywhere(path, inputs, tmp_path), interpret(path, inputs)[0], 2)
    assert_products_are_integer(path)


def test_tflite_16x8(tmp_path):
    operators = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
    path = converted(keras_network(), tmp_path / "model.tflite", tf.float32, operators)
    inputs = [floats(1, 18, 14, 3)]
    assert_matches(run_everywhere(path, inputs, tmp_path), interpret(path, inputs)[0], 1e-3)
    assert {"int16_conv", "int16_window"} <= set(steps_of(path)) and "conv" not in steps_of(path)


INPUTS = {"x": floats(1, 3, 18, 14)}


def onnx_network(work):
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1] * 4, strides=[2, 2]),
        node("Relu", ["c1"], ["r1"]),
        node("Conv", ["r1", "w2", "b1"], ["c2"], pads=[1] * 4, group=16),
        node("Sigmoid", ["c2"], ["gate"]),
        node("Mul", ["c2", "gate"], ["gated"]),
        node("Add", ["r1", "gated"], ["sum"]),
        node("MaxPool", ["sum"], ["p1"], kernel_shape=[2, 2]),
        node("AveragePool", ["sum"], ["p2"], kernel_shape=[2, 2]),
        node("Concat", ["p1", "p2"], ["both"], axis=1),
        node("GlobalAveragePool", ["both"], ["mean"]),
        node("Flatten", ["mean"], ["flat"]),
        node("Gemm", ["flat", "w3", "b3"], ["y"], transB=1),
    ]
    shapes = {"w1": (16, 3, 3, 3), "b1": (16,), "w2": (16, 1, 3, 3), "w3": (10, 32), "b3": (10,)}
    proto = model(nodes, INPUTS, weights={name: floats(*shape) / 4 for name, shape in shapes.items()})
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, (1, 10)))
    return save(proto, work)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.rest = ({"x": floats(1, 3, 18, 14, seed=seed)} for seed in range(8))

    def get_next(self):
        return next(self.rest, None)


@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [("QDQ", "QInt8", True), ("QDQ", "QUInt8", False), ("QOperator", "QUInt8", True), ("QOperator", "QInt8", False)],
)
def test_onnx_static(form, activations, per_channel, tmp_path):
    path = tmp_path / "quantised.onnx"
    quantization.quantize_static(
        onnx_network(tmp_path),
        path,
        Samples(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=per_channel,
        reduce_range=form == "QOperator",  # or ONNX Runtime's own sums saturate
    )
    proto = onnx.load(path)
    step = next(onnx.numpy_helper.to_array(tensor) for tensor in proto.graph.initializer if tensor.name == "y_scale")
    assert_within(
        run_everywhere(path, list(INPUTS.values()), tmp_path), onnxruntime_results(proto, INPUTS), 1.01 * step
    )
    assert_products_are_integer(path)


def test_onnx_dynamic(tmp_path):
    path = tmp_path / "quantised.onnx"
    quantization.quantize_dynamic(onnx_network(tmp_path), path, weight_type=quantization.QuantType.QUInt8)
    assert_matches(run_everywhere(path, INPUTS.values(), tmp_path), onnxruntime_results(onnx.load(path), INPUTS), 1e-3)
    assert_products_are_integer(path)


def mobilenet_block(work):
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1] * 4, strides=[2, 2]),
        node("Relu", ["c1"], ["r1"]),
        node("Conv", ["r1", "w2", "b1"], ["c2"], pads=[1] * 4, group=16),
        node("Relu", ["c2"], ["r2"]),
        node("Conv", ["r2", "w3", "b1"], ["c3"]),
        node("Add", ["r1", "c3"], ["sum"]),
        node("GlobalAveragePool", ["sum"], ["mean"]),
        node("Flatten", ["mean"], ["flat"]),
        node("Gemm", ["flat", "w4"], ["y"], transB=1),
    ]
    shapes = {"w1": (16, 3, 3, 3), "b1": (16,), "w2": (16, 1, 3, 3), "w3": (16, 16, 1, 1), "w4": (10, 16)}
    proto = model(nodes, INPUTS, weights={name: floats(*shape) / 4 for name, shape in shapes.items()})
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, (1, 10)))
    return save(proto, work)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation_type": quantization.QuantType.QUInt8, "per_channel": True},
        {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QUInt8},
        {"extra_options": {"ActivationSymmetric": True}},  # each ReLU stands between its own Q and DQ
    ],
)
def test_onnx_static_takes_one_integer_step_per_layer(options, tmp_path):
    path = tmp_path / "quantised.onnx"
    quantization.quantize_static(mobilenet_block(tmp_path), path, Samples(), **options)
    assert steps_of(path) == ["byte_map", "int_conv", "int_window", "int_conv", "int_window", "int_conv", "byte_map"]
