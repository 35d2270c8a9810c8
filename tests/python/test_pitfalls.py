"""The smallest cases of faults that model converters are known for. Where the right values can be worked out, they are
written here, and the source framework must give them too."""

import numpy as np
import onnx_models
import pytest
from command import assert_matches, describe, run
from converted import run_converted
from keras_support import each_keras, keras2, keras3, predict, randomize, save
from onnx_models import floats, ints, node, one_node, onnxruntime_results
from tflite_files import Fed, assert_like_litert, options, schema, single


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.fixture
def keras_gives(tmp_path):
    """Checks Tenon and its ONNX export against Keras, and returns the result. Weights are random unless given."""

    def check(keras, layers, x, weights=None):
        model = keras.Sequential([keras.Input(x.shape[1:], batch_size=len(x), dtype=x.dtype.name), *layers])
        model.set_weights(weights) if weights else randomize(model)
        path, want = save(model, tmp_path / "model.h5"), predict(model, [x])
        got = run(path, [x], tmp_path)
        assert_matches(got, want)
        assert_matches(run_converted(path, [x], tmp_path), want)
        return got[0]

    return check


@pytest.fixture
def onnx_gives(tmp_path):
    def check(proto, inputs):
        got = run(onnx_models.save(proto, tmp_path), inputs.values(), tmp_path)
        assert_matches(got, onnxruntime_results(proto, inputs))
        return got[0]

    return check


def assert_values(got, want):
    np.testing.assert_allclose(got.ravel(), np.ravel(want), atol=1e-5)


# Geometry and layout


def test_the_odd_cell_of_same_padding_goes_last(keras_gives, onnx_gives, tmp_path):
    counts = np.outer([3, 3, 2], [3, 3, 2])
    conv = keras3.layers.Conv2D(1, 3, strides=2, padding="same", use_bias=False)
    assert_values(keras_gives(keras3, [conv], ones(1, 6, 6, 1), [ones(3, 3, 1, 1)]), counts)
    for mode, want in ("SAME_UPPER", counts), ("SAME_LOWER", counts[::-1, ::-1]):
        model = one_node("Conv", 13, ones(1, 1, 6, 6), ones(1, 1, 3, 3), strides=[2, 2], auto_pad=mode)
        assert_values(onnx_gives(*model), want)
    same = options("Conv2D", padding=schema.Padding.SAME, strideW=2, strideH=2)
    lite = single("CONV_2D", [Fed(ones(1, 6, 6, 1)), ones(1, 3, 3, 1), np.float32([0])], same)
    assert_like_litert(lite, tmp_path)
    assert_values(run(lite.save(tmp_path), lite.feeds, tmp_path)[0], counts)


def test_size_and_offset_of_transposed_convolutions(keras_gives, onnx_gives):
    x, taps = np.float32([1, 10]), np.float32([1, 2, 3, 4])
    layer = keras3.layers.Conv2DTranspose(1, (1, 4), strides=(1, 2), padding="same", use_bias=False)
    assert_values(keras_gives(keras3, [layer], x.reshape(1, 1, 2, 1), [taps.reshape(1, 4, 1, 1)]), [2, 13, 24, 30])
    operands = x.reshape(1, 1, 2), taps[:3].reshape(1, 1, 3)
    for extra, want in (0, [2, 3, 10, 20]), (1, [2, 3, 10, 20, 30]):
        model = one_node("ConvTranspose", 13, *operands, strides=[3], pads=[1, 1], output_padding=[extra])
        assert_values(onnx_gives(*model), want)


@each_keras
def test_flatten_keeps_the_order_of_elements(keras, keras_gives):
    keras_gives(keras, [keras.layers.Conv2D(4, 2), keras.layers.Flatten(), keras.layers.Dense(5)], floats(1, 3, 4, 5))


def test_axes_follow_the_layout(keras_gives):
    x, L = keras3.Input((3, 4, 5)), keras3.layers
    joined = keras3.Model(x, L.Softmax()(L.Concatenate()([L.Conv2D(2, 1)(x), L.Conv2D(5, 1)(x)])))
    assert_values(keras_gives(keras3, [joined], floats(1, 3, 4, 5)).sum(-1), ones(3, 4))


def test_resize_coordinates_come_from_the_file(keras_gives, onnx_gives, tmp_path):
    x, half_pixel, asymmetric = np.float32([1, 2]), [1, 1.25, 1.75, 2], [1, 1.5, 2, 2]
    layer = keras2.layers.UpSampling2D((1, 2), interpolation="bilinear")
    assert_values(keras_gives(keras2, [layer], x.reshape(1, 1, 2, 1)), half_pixel)
    image, scales = x.reshape(1, 1, 1, 2), np.float32([1, 1, 1, 2])
    assert_values(onnx_gives(*one_node("Upsample", 9, image, scales, mode="linear")), asymmetric)
    assert_values(onnx_gives(*one_node("Resize", 10, image, scales, mode="linear")), asymmetric)
    assert_values(onnx_gives(*one_node("Resize", 13, image, None, scales, mode="linear")), half_pixel)
    for centered, want in (True, half_pixel), (False, asymmetric):
        settings = options("ResizeBilinear", halfPixelCenters=centered)
        lite = single("RESIZE_BILINEAR", [Fed(x.reshape(1, 1, 2, 1)), [1, 4]], settings)
        assert_values(run(lite.save(tmp_path), lite.feeds, tmp_path)[0], want)


def test_averages_leave_padding_out(keras_gives, onnx_gives):
    assert_values(keras_gives(keras3, [keras3.layers.AveragePooling2D(3, 1, "same")], ones(1, 4, 5, 2)), ones(40))
    model = one_node("AveragePool", 13, ones(1, 2, 4, 5), kernel_shape=[3, 3], pads=[1] * 4)
    assert_values(onnx_gives(*model), ones(40))


def test_both_orders_of_pixel_shuffle(onnx_gives):
    x = ramp(1, 18, 1, 1)
    assert_values(onnx_gives(*one_node("DepthToSpace", 13, x, blocksize=3, mode="CRD")), range(18))
    assert_values(onnx_gives(*one_node("DepthToSpace", 13, x, blocksize=3)), [*range(0, 18, 2), *range(1, 18, 2)])


@each_keras
def test_depth_multiplier(keras, keras_gives):
    layer, kernel = keras.layers.DepthwiseConv2D(3, depth_multiplier=2, use_bias=False), np.float32([[1, 2], [3, 4]])
    got = keras_gives(keras, [layer], ones(1, 3, 3, 2) * np.float32([1, 10]), [ones(3, 3, 2, 2) * kernel / 9])
    assert_values(got, [1, 2, 30, 40])


@each_keras
def test_cropping_takes_one_amount_per_axis(keras, keras_gives):
    x = ramp(1, 9, 9, 1)
    assert_matches([keras_gives(keras, [keras.layers.Cropping2D((2, 1))], x)], [x[:, 2:7, 1:8]])


# What operators mean


@pytest.mark.parametrize(("op", "want"), [("Softmax", 1 / 12), ("LogSoftmax", -np.log(12)), ("Hardmax", np.eye(12)[0])])
def test_old_softmax_spans_the_trailing_axes(op, want, onnx_gives):
    assert_values(onnx_gives(*one_node(op, 11, ones(2, 3, 4))), ones(2, 12) * want)


@pytest.mark.parametrize(("keras", "want"), [(keras2, 0.7), (keras3, 2 / 3)], ids=["keras2", "keras3"])
def test_hard_sigmoid_follows_the_writer(keras, want, keras_gives):
    assert_values(keras_gives(keras, [keras.layers.Activation("hard_sigmoid")], ones(1, 1)), want)
    lstm = keras.layers.LSTM(1, activation="linear", recurrent_activation="hard_sigmoid", use_bias=False)
    assert_values(keras_gives(keras, [lstm], ones(1, 1, 1), [ones(1, 4), ones(1, 4)]), want * want)


@each_keras
def test_relu_options(keras, keras_gives):
    layer = keras.layers.ReLU(negative_slope=0.1, threshold=1, max_value=6)
    assert_values(keras_gives(keras, [layer], np.float32([[-1, 0.5, 7]])), [-0.2, -0.05, 6])


@each_keras
def test_a_merge_uses_every_input(keras, keras_gives):
    x, L = keras.Input((1,)), keras.layers
    model = keras.Model(x, L.Add()([x, L.Rescaling(10.0)(x), L.Rescaling(100.0)(x)]))
    assert_values(keras_gives(keras, [model], ones(1, 1)), 111)


def test_the_bias_of_gemm_runs_along_columns(onnx_gives):
    assert_values(onnx_gives(*one_node("Gemm", 13, ones(1, 3), ramp(2, 3), np.float32([10, 20]), transB=1)), [13, 32])


@each_keras
def test_folding_a_batch_norm_scales_the_bias(keras, keras_gives):
    bias, gamma, beta, mean, variance = np.float32([[1, 2], [3, 4], [5, 6], [7, 8], [3, 15]])
    layers = [keras.layers.DepthwiseConv2D(1), keras.layers.BatchNormalization(epsilon=1.0)]
    got = keras_gives(keras, layers, 0 * ones(1, 1, 1, 2), [ones(1, 1, 2, 1), bias, gamma, beta, mean, variance])
    assert_values(got, [-4, 0])


@each_keras
def test_scaling_per_channel(keras, keras_gives):
    layers = [
        keras.layers.Rescaling([2.0, 3.0, 4.0], [1.0, 0.0, -1.0]),
        keras.layers.Normalization(-1, [1, 1, 1], [4, 16, 1]),
    ]
    assert_values(keras_gives(keras, layers, ones(1, 1, 1, 3)), [1, 0.5, 2])


# Recurrent layers


@each_keras
@pytest.mark.parametrize("reset_after", [False, True])
def test_both_kinds_of_gru(keras, reset_after, keras_gives):
    keras_gives(keras, [keras.layers.GRU(2, reset_after=reset_after)], floats(1, 3, 4))


@each_keras
def test_lstm_gates_and_biases(keras, keras_gives):
    keras_gives(keras, [keras.layers.Bidirectional(keras.layers.LSTM(1))], floats(1, 3, 4))


@pytest.mark.parametrize("linear_before_reset", [0, 1])
def test_onnx_recurrences_have_two_biases(linear_before_reset, onnx_gives):
    for op, rows, attributes in ("LSTM", 8, {}), ("GRU", 6, {"linear_before_reset": linear_before_reset}):
        operands = floats(3, 1, 4), floats(2, rows, 4), floats(2, rows, 2), floats(2, 2 * rows)
        onnx_gives(*one_node(op, 14, *operands, hidden_size=2, direction="bidirectional", **attributes))


def running_sum(keras, **settings):
    return keras.layers.SimpleRNN(1, "linear", use_bias=False, return_sequences=True, **settings)


@each_keras
def test_go_backwards_emits_in_the_order_of_processing(keras, keras_gives):
    x, unit = np.float32([1, 10, 100]).reshape(1, 3, 1), [ones(1, 1)] * 2
    assert_values(keras_gives(keras, [running_sum(keras, go_backwards=True)], x, unit), [100, 110, 111])
    both = keras_gives(keras, [keras.layers.Bidirectional(running_sum(keras))], x, unit * 2)
    assert_values(both[0].T, [[1, 11, 111], [111, 110, 100]])
    keras_gives(keras, [keras.layers.LSTM(2, go_backwards=True, return_sequences=True)], floats(1, 3, 4))


@each_keras
def test_exactly_the_masked_steps_are_skipped(keras, keras_gives):
    """A plain layer repeats its last output at a masked step, and a bidirectional one gives zeros."""

    def embedded(layer):
        return [keras.layers.Embedding(5, 1, mask_zero=True), layer]

    tokens = np.int32([[0, 0, 3, 4], [3, 0, 4, 0], [3, 4, 0, 0], [0, 0, 0, 0]])
    table, unit = np.float32([[100], [1], [2], [3], [4]]), [ones(1, 1)] * 2
    forward = np.float32([[0, 0, 3, 7], [3, 3, 7, 7], [3, 7, 7, 7], [0, 0, 0, 0]])
    assert_values(keras_gives(keras, embedded(running_sum(keras)), tokens, [table, *unit]), forward)
    both = keras_gives(keras, embedded(keras.layers.Bidirectional(running_sum(keras))), tokens, [table, *unit * 2])
    assert_values(both[..., 0], forward * (tokens > 0))
    assert_values(both[..., 1], [[0, 0, 7, 4], [7, 0, 4, 0], [7, 4, 0, 0], [0, 0, 0, 0]])
    keras_gives(keras, embedded(keras.layers.Bidirectional(keras.layers.LSTM(2))), tokens)


@pytest.mark.parametrize(("stateful", "want"), [(False, [1, 2, 1, 2]), (True, [1, 2, 3, 4])])
def test_only_a_stateful_layer_keeps_its_state(stateful, want, tmp_path):
    model = keras3.Sequential([keras3.Input((2, 1), batch_size=1), running_sum(keras3, stateful=stateful)])
    model.set_weights([ones(1, 1)] * 2)
    assert_values(run(save(model, tmp_path / "model.keras"), [ones(2, 1, 2, 1)], tmp_path)[0], want)


# Files and interfaces


def test_onnx_outputs_keep_their_names_and_order(tmp_path):
    nodes = [node("Neg", ["x"], ["a"]), node("Abs", ["x"], ["b"]), node("Exp", ["x"], ["c"])]
    onnx_models.check(onnx_models.model(nodes, {"x": floats(2)}, "cab"), {"x": floats(2)}, tmp_path)
    assert [port["name"] for port in describe(tmp_path / "model.onnx")["Outputs"]] == [*"cab"]


def test_pytorchs_view_of_the_batch(onnx_gives):
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "zero"], ["size"]),
        node("Unsqueeze", ["size"], ["batch"], axes=[0]),
        node("Concat", ["batch", "rest"], ["target"], axis=0),
        node("Reshape", ["x", "target"], ["y"]),
    ]
    inputs, constants = {"x": floats(2, 3, 4)}, {"zero": np.int64(0), "rest": ints(-1)}
    assert onnx_gives(onnx_models.model(nodes, inputs, weights=constants, opset=11), inputs).shape == (2, 12)


def test_low_ranks_are_ordinary(keras_gives, onnx_gives):
    L = keras3.layers
    keras_gives(keras3, [L.Dense(4, "relu"), L.Dense(1)], floats(1, 3))
    keras_gives(keras3, [L.Conv1D(2, 3, padding="causal"), L.GlobalAveragePooling1D()], floats(1, 5, 3))
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    inputs, grid = {"x": np.float32([0.3, -1.1])}, {"scale": np.float32(0.25), "zero": np.int8(3)}
    assert_values(onnx_gives(onnx_models.model(nodes, inputs, weights=grid), inputs), [0.25, -1])
