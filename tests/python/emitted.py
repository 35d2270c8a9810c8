"""Builds and runs the C that `tenon emit-c` writes."""

import subprocess

import numpy as np
import pytest
from command import TENON, run, tenon

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]

# A sanitized command writes the same C, so once is enough for the slower compilers.
compilers = pytest.mark.skipif(b"__asan_init" in TENON.read_bytes(), reason="tests the C, not the command")

# Runs the model on each sample of standard input, and writes each output's rank, shape and bytes.
MAIN = r"""
#include "model.h"
#include <stdio.h>

int main(void)
{
    for (;;) {
        for (size_t i = 0; i < MODEL_INPUT_COUNT; i++)
            if (fread(model_input(i), 1, model_input_bytes(i), stdin) < model_input_bytes(i))
                return 0;
        if (model_run() != 0) {
            fputs(model_error(), stderr);
            return 1;
        }
        for (size_t i = 0; i < MODEL_OUTPUT_COUNT; i++) {
            size_t dims[8];
            fwrite(dims, sizeof *dims, model_output_shape(i, dims), stdout);
            fwrite(model_output(i), 1, model_output_bytes(i), stdout);
        }
    }
}
"""


def tool(*args, **options):
    """Runs a program that must succeed without a word of complaint, and returns its standard output."""
    done = subprocess.run(list(map(str, args)), capture_output=True, **options)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode(errors="replace")[:4000]
    return done.stdout


def emit(path, work, *options):
    tenon("emit-c", path, "-o", work / "c", *options)
    return work / "c"


def build(folder, *compiler, main=MAIN):
    (folder.parent / "main.c").write_text(main)
    tool(*compiler, "-I", folder, *folder.glob("*.c"), folder.parent / "main.c", "-o", folder.parent / "program")
    return folder.parent / "program"


def as_input(arrays):
    return b"".join(array.tobytes() for array in arrays)


def as_output(arrays):
    return b"".join(np.array(array.shape, np.uintp).tobytes() + array.tobytes() for array in arrays)


def check_bits(path, inputs, work, *compiler, target="portable", options=(), isa="portable"):
    """The C must give the very bits of `tenon run`. Returns the source."""
    options = ["--target", target, *options]
    folder = emit(path, work, *options)
    want = run(path, inputs, work, *options, *(["--isa", isa] if isa else []))
    assert tool(build(folder, *compiler), input=as_input(inputs)) == as_output(want)
    return (folder / "model.c").read_text()
