"""The engines that Tenon is compared with, each set up for its lowest latency at the model's own precision."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.case import Array, EngineError, ModelFile

# Both must be set before the imports. OpenVINO's telemetry is in its converter, which the runtime does without.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Session:
    """A loaded model with its inputs in place, so that `run` copies as little as the engine allows."""

    run: Callable[[], object]
    outputs: Callable[[], list[Array]]  # of the latest run


@dataclass(frozen=True)
class Peer:
    name: str
    package: str  # on PyPI
    module: str | None  # to import ahead of time
    suffixes: tuple[str, ...]  # of the files that it reads
    load: Callable[[ModelFile, int], Session]  # with a thread count


def _onnx_runtime(model: ModelFile, threads: int, optimize: bool = True) -> Session:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.path, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for port, x in zip(session.get_inputs(), model.inputs, strict=True):
        binding.bind_cpu_input(port.name, x)
    for port in session.get_outputs():
        binding.bind_output(port.name)
    return Session(lambda: session.run_with_iobinding(binding), binding.copy_outputs_to_cpu)


def _litert(model: ModelFile, threads: int) -> Session:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model.path), num_threads=threads)  # XNNPACK is its default delegate
    inputs = list(zip(interpreter.get_input_details(), model.inputs, strict=True))
    for port, x in inputs:
        if tuple(port["shape"]) != x.shape:
            interpreter.resize_tensor_input(port["index"], x.shape)
    interpreter.allocate_tensors()
    for port, x in inputs:
        interpreter.set_tensor(port["index"], x)
    outputs = interpreter.get_output_details()
    return Session(interpreter.invoke, lambda: [interpreter.get_tensor(port["index"]) for port in outputs])


def _openvino(model: ModelFile, threads: int) -> Session:
    import openvino

    core = openvino.Core()
    graph = core.read_model(model.path)
    graph.reshape({index: list(x.shape) for index, x in enumerate(model.inputs)})
    # Left alone, it computes in bfloat16 on a CPU that has it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if threads > 1:
        settings["ENABLE_HYPER_THREADING"] = True  # or two hardware threads of one core would count as one
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    for index, x in enumerate(model.inputs):
        request.get_input_tensor(index).data[...] = x
    return Session(lambda: request.infer(share_outputs=True), lambda: [x.data.copy() for x in request.output_tensors])


def _ncnn(model: ModelFile, threads: int) -> Session:
    import ncnn

    if not model.path.stat().st_size:
        raise EngineError("its converter, pnnx, fails on the model")
    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage", "vulkan_compute"):
        setattr(net.opt, f"use_{option}", False)
    net.opt.use_winograd_convolution = net.opt.use_sgemm_convolution = net.opt.use_packing_layout = True
    if net.load_param(str(model.path)) or net.load_model(str(model.path.with_suffix(".bin"))):
        raise EngineError("it cannot load what its converter, pnnx, makes of the model")
    axes = json.loads(model.path.with_suffix(".axes").read_bytes())
    inputs = {f"in{index}": ncnn.Mat(x, batch_index=axes[index]).clone() for index, x in enumerate(model.inputs)}
    outputs = {f"out{index}": ncnn.Mat() for index in range(len(net.output_names()))}

    def run() -> None:
        extractor = net.create_extractor()
        for name, x in inputs.items():
            extractor.input(name, x)
        for name in outputs:
            status, outputs[name] = extractor.extract(name)
            if status:
                raise EngineError(f"computing {name} ends with status {status}")

    def read() -> list[Array]:
        return [x.numpy(batch_index=axis).copy() for x, axis in zip(outputs.values(), axes[len(inputs) :], strict=True)]

    return Session(run, read)


def _mnn(model: ModelFile, threads: int) -> Session:
    # Its telemetry is in MNN.tools, which nothing here imports.
    from MNN import expr, nn  # type: ignore[import-not-found, import-untyped, unused-ignore]

    if not model.path.stat().st_size:
        raise EngineError("its converter fails on the model")
    manager = nn.create_runtime_manager(({"backend": "CPU", "precision": "high", "numThread": threads},))
    module = nn.load_module_from_file(
        str(model.path), [], [], runtime_manager=manager, shape_mutable=False, rearrange=True
    )
    inputs = []
    outputs: list[expr.Var] = []
    for port, x in zip(module.get_info()["inputs"], model.inputs, strict=True):
        values = x.astype(np.int32) if x.dtype == np.int64 else x  # it has no 64-bit tensors
        inputs.append(expr.const(values, list(x.shape), port.data_format, port.dtype))

    def run() -> None:
        outputs.clear()  # or it could not use their memory again
        outputs.extend(module.onForward(inputs))

    return Session(run, lambda: [np.array(y.read()) for y in outputs])


NCNN = Peer("ncnn", "ncnn", "ncnn", (".param",), _ncnn)
MNN = Peer("MNN", "MNN", None, (".mnn",), _mnn)  # importing it prints
PEERS = [
    Peer("ONNX Runtime", "onnxruntime", "onnxruntime", (".onnx",), _onnx_runtime),
    Peer("LiteRT", "ai-edge-litert", "ai_edge_litert.interpreter", (".tflite",), _litert),
    Peer("OpenVINO", "openvino", "openvino", (".onnx", ".tflite"), _openvino),
    NCNN,
    MNN,
]


def reference_outputs(model: ModelFile) -> list[Array]:
    """What an ONNX model gives on ONNX Runtime's most literal path."""
    session = _onnx_runtime(model, threads=1, optimize=False)
    session.run()
    return session.outputs()
