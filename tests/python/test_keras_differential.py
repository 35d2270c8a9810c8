"""Seeded random models against Keras, and a share of them through ONNX Runtime and the TFLite converter.

The long run is `pytest -m slow tests/python/test_keras_differential.py --seeds 0:2000`."""

import flatbuffers
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from command import assert_matches, run
from converted import convert, results, shapes
from keras_random_models import random_case
from keras_support import keras2, keras3
from tensorflow.lite.python.convert_phase import ConverterError
from tflite_files import interpret

# Periods with no common factor, so that every combination comes up.
WRITERS = [(keras3, ".keras"), (keras2, ".h5"), (keras3, ".h5"), (keras2, ".keras")]
ONNX_PERIOD, TFLITE_PERIOD = 3, 11
TFLITE_WEIGHTS = ["float32", "float16", "int8", "float32", "float32"]  # the first seeds reach the first three
TFLITE_ATTEMPTS = 20
WIDE = 8  # the converter leaves weights of under 1,024 elements in float


def shape_options(case):
    pairs = zip(case.model.inputs, case.runs[0], strict=True)
    return [f"--input-shape={port._keras_history[0].name}={'x'.join(map(str, x.shape))}" for port, x in pairs]


def stacked(runs):
    """The command takes several runs as one more leading axis."""
    return runs[0] if len(runs) == 1 else [np.stack(arrays) for arrays in zip(*runs, strict=True)]


def check_onnx(case, path, work, opset):
    options = "--opset", opset
    proto, _ = convert(path, work, *options)
    if shapes(proto.graph.input)[0][0] == 1:  # an open batch that could not stay open
        proto, _ = convert(path, work, *options, *shape_options(case))
    states = [np.zeros(shape, np.float32) for shape in shapes(proto.graph.input[len(case.runs[0]) :])]
    for inputs, want in zip(case.runs, case.results, strict=True):
        got = results(proto, inputs + states)
        assert_matches(got[: len(want)], want)
        states = got[len(want) :]


def to_tflite(case, weights):
    function = tf.function(lambda *x: case.model(list(x) if len(x) > 1 else x[0], training=False), autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function(*case.runs[0])])
    if weights != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if weights == "float16":
        converter.target_spec.supported_types = [tf.float16]
    return converter.convert()


def with_float_weights(content):
    """LiteRT also rounds the inputs of a layer with int8 weights. Tenon does not, so this is its reference."""
    model = schema.ModelT.InitFromPackedBuf(content)
    dequantize = schema.BuiltinOperator.DEQUANTIZE
    for graph in model.subgraphs:
        for operator in graph.operators or []:
            if model.operatorCodes[operator.opcodeIndex].builtinCode == dequantize:
                continue
            for tensor in (graph.tensors[index] for index in operator.inputs if index >= 0):
                if tensor.type == schema.TensorType.INT8 and tensor.quantization.scale is not None:
                    along = [-1 if i == tensor.quantization.quantizedDimension else 1 for i in range(len(tensor.shape))]
                    integers = model.buffers[tensor.buffer].data.view(np.int8).reshape(tensor.shape)
                    model.buffers.append(schema.BufferT())
                    model.buffers[-1].data = (
                        (integers * tensor.quantization.scale.reshape(along)).ravel().view(np.uint8)
                    )
                    tensor.type, tensor.buffer = schema.TensorType.FLOAT32, len(model.buffers) - 1
                    tensor.quantization = None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return builder.Output()


def check_tflite(seed, keras, weights, work):
    """TFLite's own operators do not cover all of Keras, so this takes the seed's first model that LiteRT can run."""
    path, reference, failures = work / "model.tflite", work / "reference.tflite", []
    for attempt in range(TFLITE_ATTEMPTS):
        case = random_case(f"{seed} tflite {attempt}", keras, WIDE if weights == "int8" else 1, work / "drawn.keras")
        try:
            path.write_bytes(to_tflite(case, weights))
            reference.write_bytes(with_float_weights(path.read_bytes()))
            want = interpret(reference, *case.runs)
        except (ConverterError, RuntimeError, ValueError) as error:
            failures.append(str(error)[:300])
            continue
        assert_matches(run(path, stacked(case.runs), work), stacked(want))
        return
    pytest.fail("\n".join(["LiteRT ran none of the models, so nothing was compared:", *failures]))


def check(seed, work):
    keras, suffix = WRITERS[seed % len(WRITERS)]
    path = work / f"model{suffix}"
    case = random_case(seed, keras, 1, path)
    assert_matches(run(path, stacked(case.runs), work, *shape_options(case)), stacked(case.results))
    if seed % ONNX_PERIOD == 0:
        check_onnx(case, path, work, opset=13 + seed // ONNX_PERIOD % 9)
    if seed % TFLITE_PERIOD == 0:
        check_tflite(seed, keras, TFLITE_WEIGHTS[seed % len(TFLITE_WEIGHTS)], work)


@pytest.mark.parametrize("seed", range(24))
def test_first_seeds(seed, tmp_path):
    check(seed, tmp_path)


def test_a_converter_that_always_fails_is_noticed(tmp_path, monkeypatch):
    def fail(_):
        raise ConverterError("out of order")

    monkeypatch.setattr(tf.lite.TFLiteConverter, "from_concrete_functions", fail)
    monkeypatch.setitem(globals(), "TFLITE_ATTEMPTS", 2)
    with pytest.raises(pytest.fail.Exception, match="out of order"):
        check(0, tmp_path)


@pytest.mark.slow
def test_many_seeds(chosen_seed, tmp_path):
    check(chosen_seed, tmp_path)
