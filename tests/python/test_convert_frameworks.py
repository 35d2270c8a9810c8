"""Converted Keras and TFLite models against their frameworks: layouts, recurrent layers, masks and states."""

import json

import numpy as np
import onnx
import pytest
from command import assert_matches, run, sqnr, tenon
from converted import convert, op_types, results, shapes
from keras_support import keras3 as keras
from keras_support import predict, randomize, save
from onnx_models import floats
from test_tflite_state import BATCH, FEATURES, TIME, rnn_parameters
from tflite_files import Fed, interpret, options, single

layers = keras.layers


def network(shape, *stack, batch=None):
    return keras.Sequential([keras.Input(shape, batch_size=batch, name="x"), *stack])


def convert_keras(model, work, *arguments):
    randomize(model)
    return convert(save(model, work / "model.keras"), work, *arguments)


def test_transposes_stand_only_at_the_boundary(tmp_path):
    x = keras.Input((9, 8, 3), name="x")
    y = layers.MaxPooling2D(padding="same")(layers.Conv2D(4, 3, padding="same", activation="silu")(x))
    y = layers.Concatenate()([layers.UpSampling2D()(y), layers.Conv2DTranspose(2, 1, strides=2)(y)])
    y = layers.LayerNormalization()(layers.DepthwiseConv2D(2)(layers.UpSampling2D(interpolation="bilinear")(y)))
    model, images = keras.Model(x, y), floats(3, 9, 8, 3)
    proto, _ = convert_keras(model, tmp_path)
    assert op_types(proto)[0] == op_types(proto)[-1] == "Transpose" and op_types(proto).count("Transpose") == 2
    assert_matches(results(proto, [images]), predict(model, [images]))

    proto, _ = convert_keras(model, tmp_path, "--channels-first", "x", "--channels-first", "output_0")
    assert "Transpose" not in op_types(proto)
    assert_matches(results(proto, [np.moveaxis(images, 3, 1)]), [np.moveaxis(predict(model, [images])[0], 3, 1)])


@pytest.mark.parametrize(
    ("layer", "settings", "op_type"),
    [
        (layers.LSTM, {"return_sequences": True, "go_backwards": True}, "LSTM"),
        (layers.LSTM, {"recurrent_activation": "hard_sigmoid", "activation": "elu"}, "LSTM"),
        (layers.LSTM, {"activation": "gelu"}, None),
        (layers.GRU, {"activation": "softsign", "recurrent_activation": "hard_sigmoid"}, "GRU"),
        (layers.GRU, {"reset_after": False, "activation": "leaky_relu"}, "GRU"),
        (layers.SimpleRNN, {"activation": "relu"}, "RNN"),
        (layers.SimpleRNN, {"activation": "softplus"}, None),
    ],
)
@pytest.mark.parametrize("masked", [False, True])
def test_recurrent_layers_are_onnxs_own_where_they_mean_the_same(layer, settings, op_type, masked, tmp_path):
    model = network((5, 3), *[layers.Masking()] * masked, layer(4, **settings))
    proto, warnings = convert_keras(model, tmp_path)
    assert not warnings and shapes(proto.graph.input) == [["N", 5, 3]]
    assert {"LSTM", "GRU", "RNN"} & set(op_types(proto)) == ({op_type} if op_type and not masked else set())
    x = floats(3, 5, 3) * (floats(3, 5, 1) > -0.5)
    assert_matches(results(proto, [x]), predict(model, [x]))
    assert_matches(run(tmp_path / "converted.onnx", [x[:1]], tmp_path), predict(model, [x[:1]]))


@pytest.mark.parametrize("layer", [layers.LSTM, layers.GRU])
@pytest.mark.parametrize("masked", [False, True])
def test_the_number_of_time_steps_stays_open(layer, masked, tmp_path):
    model = network((None, 3), *[layers.Masking()] * masked, layers.Bidirectional(layer(4, return_sequences=True)))
    proto, warnings = convert_keras(model, tmp_path)
    assert not warnings and shapes([*proto.graph.input, *proto.graph.output]) == [["N", "x_1", 3], ["N", "x_1", 8]]
    assert ("Loop" in op_types(proto)) == masked
    for batch, steps in (1, 1), (3, 7):
        x = floats(batch, steps, 3) * (floats(batch, steps, 1) > -0.5)
        want = predict(model, [x])
        assert_matches(results(proto, [x]), want)
    assert_matches(run(tmp_path / "converted.onnx", [x], tmp_path, "--size", "N=1..3", "--size", "x_1=1..9"), want)


def test_keras_image_sizes_stay_open(tmp_path):
    model = network(
        (None, None, 3),
        layers.Conv2D(4, 3, strides=2, padding="same"),
        layers.Conv2D(4, 1, strides=2, padding="same"),
        layers.AveragePooling2D(3, strides=2, padding="same"),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Conv2DTranspose(2, 3, strides=2, padding="same"),
    )
    proto, warnings = convert_keras(model, tmp_path)
    assert not warnings and shapes(proto.graph.input) == [["N", "x_1", "x_2", 3]]
    for x in floats(1, 1, 2, 3), floats(2, 16, 19, 3), floats(1, 13, 22, 3):
        assert_matches(results(proto, [x]), predict(model, [x]))


def test_tflite_sizes_stay_open(tmp_path):
    def pool(x):
        settings = options("Pool2D", strideW=2, strideH=2, filterWidth=3, filterHeight=3)
        return single("MAX_POOL_2D", [Fed(x, {"shapeSignature": [-1, -1, -1, 3]})], settings).save(tmp_path)

    proto, warnings = convert(pool(floats(1, 1, 1, 3)), tmp_path)
    assert not warnings and all(isinstance(size, str) for size in shapes(proto.graph.input)[0][:3])
    for x in floats(1, 4, 5, 3), floats(2, 7, 2, 3):
        assert_matches(results(proto, [x]), interpret(pool(x), [x])[0])


def test_stateful_layer_gets_ports(tmp_path):
    model = network((4, 3), layers.LSTM(5, stateful=True), batch=2)
    proto, warnings = convert_keras(model, tmp_path)
    assert "next_state_N" in warnings
    assert [port.name for port in proto.graph.input] == ["x", "state_0", "state_1"]
    states = [np.zeros(shape, np.float32) for shape in shapes(proto.graph.input[1:])]
    for x in floats(3, 2, 4, 3):
        y, *states = results(proto, [x, *states])
        assert_matches([y], predict(model, [x]))


def test_simulate_feeds_state_ports_back(tmp_path):
    model = network((1, 3), layers.Dense(8), layers.LSTM(5, stateful=True), layers.Dense(2), batch=1)
    randomize(model)
    source, quantized, samples = save(model, tmp_path / "m.keras"), tmp_path / "q.onnx", tmp_path / "x.npy"
    np.save(samples, stream := floats(60, 1, 1, 3))
    tenon("quantize", source, "-o", quantized, "--calibration", samples)
    states, rough = [np.zeros((1, 5), np.float32)] * 2, []
    for x in stream:
        y, *states = results(onnx.load(quantized), [x, *states])
        rough.append(y)
    expected = sqnr(np.stack([predict(model, [x])[0] for x in stream]), np.stack(rough))
    found = json.loads(tenon("simulate", source, quantized, samples, "--json"))
    assert expected > 20 and found["outputs"][0]["sqnr_db"] == pytest.approx(expected, abs=1)


def test_tflite_state_is_initial_unless_ports_are_asked_for(tmp_path):
    first, second = floats(2, BATCH, TIME, FEATURES)
    settings = options("SequenceRNN", fusedActivationFunction=4)
    source = single("UNIDIRECTIONAL_SEQUENCE_RNN", [Fed(first), *rnn_parameters()], settings).save(tmp_path)
    want = interpret(source, [first], [second])
    proto, warnings = convert(source, tmp_path)
    assert "--states ports" in warnings
    assert_matches(results(proto, [first]), want[0])

    proto, _ = convert(source, tmp_path, "--states", "ports")
    _, state = results(proto, [first, np.zeros(shapes(proto.graph.input)[1], np.float32)])
    assert_matches(results(proto, [second, state])[:1], want[1])
