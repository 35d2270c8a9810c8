"""Converts a model, checks the file, and runs it in ONNX Runtime."""

import onnx
from command import call
from onnx_models import onnxruntime_results


def convert(source, work, *options):
    """The checked result, and the command's warnings."""
    path = work / "converted.onnx"
    done = call("convert", source, "-o", path, *options)
    assert done.returncode == 0, done.stderr
    proto = onnx.load(path)
    onnx.checker.check_model(proto, full_check=True)
    names = [node.name for node in proto.graph.node]
    assert all(names) and len(set(names)) == len(names)
    return proto, done.stderr


def results(proto, arrays):
    return onnxruntime_results(proto, {port.name: x for port, x in zip(proto.graph.input, arrays, strict=True)})


def run_converted(source, arrays, work, *options):
    return results(convert(source, work, *options)[0], arrays)


def op_types(proto):
    return [node.op_type for node in proto.graph.node]


def shapes(ports):
    return [[dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim] for port in ports]
