from tenon.onnxruntime._binding import IOBinding, OrtValue
from tenon.onnxruntime._session import InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
