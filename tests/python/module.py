"""Imports the Python module from the build tree of the command under test."""

import sys

import pytest
from command import ROOT, TENON, output

FOLDER = TENON.parent / "python"
EXAMPLE = ROOT / "examples/fashion"

if b"__asan_init" in (FOLDER / "tenon/libtenon.so").read_bytes():
    pytest.skip("only a program that was built with AddressSanitizer can load this library", allow_module_level=True)
sys.path.insert(0, str(FOLDER))
tenon = __import__("tenon")


def script(text, *args):
    """Runs Python in a process of its own, where a crash or a hang fails only the test."""
    environment = {"PYTHONPATH": str(FOLDER), "OPENBLAS_NUM_THREADS": "2"}
    return output(sys.executable, "-c", text, *args, env=environment, timeout=120)
