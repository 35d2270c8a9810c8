"""Runs ONNX files in another runtime: other_runtimes.py RUNTIME MODEL...

Each MODEL has its samples in MODEL.npy, and gets its results in MODEL.RUNTIME.npy. It is a program of its own, since a
runtime picks its kernels when it loads."""

import sys

import numpy as np


def in_onnx_runtime(path, samples, settings):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for key, value in settings.items():
        options.add_session_config_entry(key, value)
    session = onnxruntime.InferenceSession(path, options)
    return [session.run(None, {"x": sample})[0] for sample in samples]


def in_openvino(path, samples):
    sys.modules["openvino.tools.ovc"] = None  # the converter, which sends telemetry
    import openvino

    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return [compiled(sample)[0] for sample in samples]


RUNTIMES = {
    "onnxruntime": lambda *given: in_onnx_runtime(*given, {}),
    "onnxruntime-precise": lambda *given: in_onnx_runtime(*given, {"session.x64quantprecision": "1"}),
    "openvino": in_openvino,
}

if __name__ == "__main__":
    runtime, *paths = sys.argv[1:]
    for path in paths:
        np.save(f"{path}.{runtime}.npy", RUNTIMES[runtime](path, np.load(f"{path}.npy")))
