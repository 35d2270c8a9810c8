"""The path by which programs import LiteRT's classes. It defines nothing, since it loads under several names."""

from tenon.litert._interpreter import Delegate, Interpreter, OpResolverType, SignatureRunner, load_delegate

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]
