"""Stands in for the modules `ai_edge_litert.interpreter` and `tflite_runtime.interpreter`.

    from tenon.litert import Interpreter

For a program that imports one of those itself, set `sys.modules["ai_edge_litert"]` or `sys.modules["tflite_runtime"]`
to this module first.
"""

from tenon.litert import interpreter
from tenon.litert._interpreter import Delegate, Interpreter, OpResolverType, SignatureRunner, load_delegate

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "interpreter", "load_delegate"]
