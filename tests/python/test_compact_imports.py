"""Other tools' files with compact weights run as their own runtimes run them, and stay as small as they came."""

import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras as keras
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from command import assert_matches, refusal, run, sqnr, tenon
from onnx import TensorProto, helper
from onnx_models import floats, model, node, onnxruntime_results, save
from onnxruntime import quantization
from quantized_models import RANDOM, assert_within, run_everywhere, steps, steps_of
from tf_keras import layers
from tflite_files import Fed, Model, Stored, interpret, options, single, table


def bundle_bytes(path, *options):
    tenon("compile", path, "-o", bundle := path.with_suffix(".tenon"), *options)
    return bundle.stat().st_size


# ---- ONNX Runtime's ----


def microsoft(op, inputs, weights, **attributes):
    """A name that starts with an underscore is an input that is left out."""
    names = ["" if name.startswith("_") else name for name in sorted(inputs | weights, key=lambda name: name[-1])]
    weights = {name: array for name, array in weights.items() if array is not None}
    proto = model([node(op, names, ["y"], domain="com.microsoft", **attributes)], inputs, weights=weights, opset=21)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return proto


def nbits(depth, width, rows, bits=4, block=32, zeros=None, **attributes):
    blocks = -(-depth // block)
    weights = {"w1": steps("uint8", width, blocks, block * bits // 8), "scales2": floats(width, blocks) / 9}
    if zeros == "packed":
        weights["zeros3"] = steps("uint8", width, -(-blocks * bits // 8))
    else:
        weights["zeros3" if zeros else "_3"] = zeros and np.float32(RANDOM.integers(0, 16, (width, blocks)) + zeros - 1)
    weights |= {"_4": None, "bias5": floats(width)}
    inputs = {"x0": floats(2, rows, depth)}
    return microsoft(
        "MatMulNBits", inputs, weights, K=depth, N=width, bits=bits, block_size=block, **attributes
    ), inputs


@pytest.mark.parametrize("accuracy", [0, 4])
@pytest.mark.parametrize(
    ("depth", "width", "rows", "bits", "block", "zeros"),
    [
        (128, 48, 1, 4, 32, None),
        (100, 37, 7, 4, 32, "packed"),
        (96, 70, 3, 4, 16, "packed"),
        (300, 21, 20, 4, 128, None),
        (64, 33, 2, 4, 64, 1),
        (160, 40, 5, 8, 32, "packed"),
        (128, 24, 1, 8, 64, None),
        (128, 40, 2, 2, 32, None),
    ],
)
def test_matmul_nbits(depth, width, rows, bits, block, zeros, accuracy, tmp_path):
    exact, inputs = nbits(depth, width, rows, bits, block, zeros)
    proto = onnx.ModelProto.FromString(exact.SerializeToString())
    proto.graph.node[0].attribute.append(helper.make_attribute("accuracy_level", accuracy))
    path, (want,) = save(proto, tmp_path), onnxruntime_results(exact, inputs)
    (got,) = (run_everywhere if accuracy else run)(path, inputs.values(), tmp_path)
    assert sqnr(want, got) > (39 if accuracy else 110)
    assert ("dynamic_conv" if accuracy and block > 16 else "compact_conv") in steps_of(path)


def test_nbits_stay_as_small_as_they_came(tmp_path):
    path = save(nbits(512, 512, 1, zeros="packed", accuracy_level=4)[0], tmp_path)
    assert bundle_bytes(path) < 1.05 * path.stat().st_size


def test_fitted_zero_points_are_refused(tmp_path):
    path = save(nbits(64, 32, 1, zeros=1.5)[0], tmp_path)
    assert "--weights int4" in refusal("compile", path, "-o", tmp_path / "model.tenon")


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("kind", ["INT4", "UINT4", "two in a byte", "bytes"])
def test_gather_block_quantized(kind, has_zeros, tmp_path):
    rows, width, inputs = 300, 96, {"ids1": np.int64([[7, -1, 299], [0, 7, -300]])}
    per_byte = 2 if kind == "two in a byte" else 1
    weights = {"table0": steps("uint8", rows, width // per_byte), "scales2": floats(rows, 3)}
    weights |= {"zeros3": steps("uint8", rows, -(-3 // per_byte))} if has_zeros else {}
    bits = {"bits": 8} if kind == "bytes" else {}
    proto = microsoft("GatherBlockQuantized", inputs, weights, block_size=32, gather_axis=0, quantize_axis=1, **bits)
    for tensor in proto.graph.initializer:
        if "INT4" in kind and tensor.data_type == TensorProto.UINT8:
            tensor.data_type, tensor.raw_data = getattr(TensorProto, kind), tensor.raw_data[: len(tensor.raw_data) // 2]
    path = save(proto, tmp_path)
    assert_matches(run(path, inputs.values(), tmp_path), onnxruntime_results(proto, inputs))
    assert bundle_bytes(path) < 1.1 * path.stat().st_size + 2500


def test_too_few_scales_for_a_table_are_refused(tmp_path):
    weights = {"table0": steps("uint8", 64, 32), "scales2": floats(1, 2)}
    path = save(microsoft("GatherBlockQuantized", {"ids1": np.int64([3])}, weights, block_size=32), tmp_path)
    assert "need scales and zero points of shape" in refusal("compile", path, "-o", tmp_path / "model.tenon")


@pytest.mark.parametrize("op", ["MatMulInteger", "ConvInteger"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_sums_beyond_what_float32_holds_are_exact(op, dtype, tmp_path):
    x, weights = 255 - steps("uint8", 3, 2500) % 3, np.iinfo(dtype).max - steps("uint8", 2500, 5).astype(int) % 3
    want, weights = np.int32(x @ weights), weights.astype(dtype)
    if op == "ConvInteger":
        x, weights, want = x[..., None], weights.T[..., None].copy(), want[..., None]
    path = save(model([node(op, ["x", "w"], ["y"])], {"x": x}, weights={"w": weights}), tmp_path)
    np.testing.assert_array_equal(run_everywhere(path, [x], tmp_path)[0], want)
    assert "int_conv" in steps_of(path)


@pytest.mark.parametrize(("direction", "per_channel"), [("forward", False), ("bidirectional", True)])
def test_dynamic_lstm(direction, per_channel, tmp_path):
    count, inputs = 1 + (direction == "bidirectional"), {"x": floats(9, 2, 80)}
    weights = {"w": floats(count, 256, 80) / 9, "r": floats(count, 256, 64) / 8, "b": floats(count, 512) / 4}
    proto = model([node("LSTM", ["x", *weights], ["y"], hidden_size=64, direction=direction)], inputs, weights=weights)
    proto.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, (9, count, 2, 64)))
    path, (exact,) = tmp_path / "quantised.onnx", onnxruntime_results(proto, inputs)
    quantization.quantize_dynamic(save(proto, tmp_path), path, per_channel=per_channel, reduce_range=True)
    (theirs,), (got,) = onnxruntime_results(onnx.load(path), inputs), run_everywhere(path, inputs.values(), tmp_path)
    assert sqnr(theirs, got) > 35 and sqnr(exact, got) > sqnr(exact, theirs) - 0.5
    assert steps_of(path).count("int_recurrent") == count and bundle_bytes(path) < 1.25 * path.stat().st_size


@pytest.mark.parametrize("per_channel", [False, True])
def test_weights_that_an_exporter_left_on_a_grid_run_in_integers(per_channel, tmp_path):
    """tf2onnx folds the fake quantisation of weights into float constants."""
    integers = np.clip(steps("int8", 24, 8, 3, 3), -127, 127)
    integers[:, 0, 0, 0] = 127 if per_channel else integers[:, 0, 0, 0]
    scales = np.geomspace(0.001, 0.01, 24, dtype=np.float32).reshape(-1, 1, 1, 1) if per_channel else np.float32(0.003)
    weights = {"w": integers * scales, "b": floats(24), "in": np.float32(0.03), "out": np.float32(0.1)}
    weights |= {"zero": np.uint8(120)}
    nodes = [node("QuantizeLinear", ["x", "in", "zero"], ["q"]), node("DequantizeLinear", ["q", "in", "zero"], ["d"])]
    nodes += [node("Conv", ["d", "w", "b"], ["sum"]), node("QuantizeLinear", ["sum", "out", "zero"], ["y"])]
    inputs = {"x": floats(1, 8, 9, 9)}
    proto = model(nodes, inputs, weights=weights)
    assert_within(
        run_everywhere(save(proto, tmp_path), inputs.values(), tmp_path), onnxruntime_results(proto, inputs), 1
    )
    assert "int_conv" in steps_of(save(proto, tmp_path))
    weights["w"][3, 2, 1, 0] += np.float32(0.0004)
    assert "int_conv" not in steps_of(save(model(nodes, inputs, weights=weights), tmp_path))


# ---- TFLite's ----


def keras_network(kind):
    keras.utils.set_random_seed(3)
    if kind == "image":
        stack = [layers.Conv2D(32, 3), layers.Conv2D(96, 1, activation="relu"), layers.DepthwiseConv2D(5)]
        stack += [layers.Conv2D(64, 3, strides=2), layers.GlobalAveragePooling2D(), layers.Dense(160)]
        return keras.Sequential([keras.Input((14, 14, 3), batch_size=1), *stack]), floats(1, 14, 14, 3)
    stack = [
        layers.Embedding(400, 64, embeddings_initializer="he_normal"),
        layers.LSTM(64),
        layers.Dense(160),
    ]
    return keras.Sequential([keras.Input((7,), 1, dtype="int32"), *stack]), np.int32([[3, 399, 0, 17, 3, 200, 5]])


@pytest.mark.parametrize("form", ["dynamic range", "float16"])
@pytest.mark.parametrize("kind", ["image", "text"])
def test_the_converters_compact_models(kind, form, tmp_path):
    (network, x), path = keras_network(kind), tmp_path / "model.tflite"
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16] if form == "float16" else []
    path.write_bytes(converter.convert())
    (theirs,), exact = interpret(path, [x])[0], network(x).numpy()
    (got,) = (run if form == "float16" else run_everywhere)(path, [x], tmp_path)
    assert sqnr(theirs, got) > (90 if form == "float16" else 33) and sqnr(exact, got) > sqnr(exact, theirs) - 0.5
    second = run(path, [np.stack([x, x])], tmp_path)[0][1]  # a fused LSTM keeps its state
    assert sqnr(interpret(path, [x], [x])[1][0], second) > (90 if form == "float16" else 33)
    assert ("compact_conv" if form == "float16" else "dynamic_conv") in steps_of(path)
    assert bundle_bytes(path, "--target", "cortex-m4") < 1.25 * path.stat().st_size


def on(scales, zero=0):
    scales = list(np.atleast_1d(scales))
    return {"quantization": table("QuantizationParameters", scale=scales, zeroPoint=[zero] * len(scales))}


def nibbles(integers, fields):
    halves = integers.ravel().astype(np.uint8) & 15
    return Stored(halves[::2] | halves[1::2] << 4, fields | {"type": schema.TensorType.INT4, "shape": integers.shape})


@pytest.mark.parametrize("op", ["FULLY_CONNECTED", "CONV_2D"])
def test_int4_weights_with_int8_activations(op, tmp_path):
    shape, scales = (64, 256) if op == "FULLY_CONNECTED" else (64, 3, 3, 32), np.geomspace(0.002, 0.01, 64)
    x = Fed(steps("int8", *((3, 256) if len(shape) == 2 else (1, 6, 5, 32))), on(0.05, -7))
    operands = [x, nibbles(RANDOM.integers(-7, 8, shape), on(scales))]
    operands.append(Stored(RANDOM.integers(-900, 900, 64, np.int32), on(np.float32(scales) * np.float32(0.05))))
    settings = options("FullyConnected") if len(shape) == 2 else options("Conv2D", strideH=1, strideW=1)
    built = Model()
    path = built.give(*built.op(op, operands, settings, [built.tensor("int8", **on(0.06, 3))])).save(tmp_path)
    assert_within(run_everywhere(path, built.feeds, tmp_path), interpret(path, built.feeds)[0], 1)
    assert "int_conv" in steps_of(path) and bundle_bytes(path, "--target", "cortex-m4") < 1.1 * path.stat().st_size


def test_int4_weights_with_float_activations(tmp_path):
    x, integers, scales = floats(3, 256), RANDOM.integers(-7, 8, (64, 256)), np.geomspace(0.002, 0.01, 64)
    path = single("FULLY_CONNECTED", [Fed(x), nibbles(integers, on(scales))], options("FullyConnected")).save(tmp_path)
    assert sqnr(x @ integers.T * scales, run_everywhere(path, [x], tmp_path)[0]) > 40
    assert steps_of(path) == ["dynamic_conv"] and bundle_bytes(path) < 1.1 * path.stat().st_size


def test_int4_weights_in_blocks(tmp_path):
    x, integers, built = floats(3, 128), RANDOM.integers(-8, 8, (48, 128)), Model()
    scales = np.float16(RANDOM.uniform(0.002, 0.02, (48, 4)))
    details = table("BlockwiseQuantization", scales=built.add(scales).index, zeroPoints=-1, blockSize=32)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    weights = nibbles(integers, {"quantization": table("QuantizationParameters", detailsType=kind, details=details)})
    result = built.tensor("float32", (3, 48))
    path = built.give(*built.op("FULLY_CONNECTED", [Fed(x), weights], options("FullyConnected"), [result])).save(
        tmp_path
    )
    (got,) = run_everywhere(path, [x], tmp_path)
    assert sqnr(x @ (integers * np.repeat(np.float64(scales), 32, 1)).T, got) > 40
    assert sqnr(interpret(path, [x], resolver=OpResolverType.AUTO)[0][0], got) > 35
    assert steps_of(path) == ["dynamic_conv"]
