"""The paths by which programs import ONNX Runtime's classes. They define nothing, since they load under two names."""

from tenon.onnxruntime.capi import onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
