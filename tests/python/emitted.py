"""Builds and runs the C that `tenon emit-c` writes."""

import io
import subprocess

import numpy as np
import pytest
from command import TENON, run, tenon
from module import tenon as library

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


# Runs the model on each sample of inputs.bin, which gives each input's shape before its bytes. Goes on after an error.
SIZED_MAIN = r"""
#include "model.h"
#include <stdio.h>

void soil_arena(void);

static void write_number(size_t number, FILE *to)
{
    uint32_t word = (uint32_t)number;
    fwrite(&word, sizeof word, 1, to);
}

static size_t read_number(FILE *from)
{
    uint32_t word;
    return fread(&word, sizeof word, 1, from) ? word : 0;
}

static int run_sample(FILE *from, long end)
{
    int failed = 0;
    for (size_t i = 0; i < MODEL_INPUT_COUNT && !failed; i++) {
        size_t dims[8], rank = read_number(from);
        for (size_t axis = 0; axis < rank; axis++)
            dims[axis] = read_number(from);
#if MODEL_HAS_OPEN_INPUTS
        failed = model_set_input_shape(i, dims);
#else
        (void)dims;
#endif
        failed = failed || fread(model_input(i), 1, model_input_bytes(i), from) < model_input_bytes(i);
    }
    return fseek(from, end, SEEK_SET) || failed || model_run();
}

int main(void)
{
    FILE *from = fopen("inputs.bin", "rb"), *to = fopen("outputs.bin", "wb");
    soil_arena();
    for (size_t end; (end = read_number(from)) != 0;) {
        if (end == 1) {
            model_reset();
            continue;
        }
        int failed = run_sample(from, (long)end);
        fprintf(to, "%s\n", model_error());
        for (size_t i = 0; i < MODEL_OUTPUT_COUNT && !failed; i++) {
            size_t dims[8], rank = model_output_shape(i, dims);
            for (size_t axis = 0; axis < rank; axis++)
                write_number(dims[axis], to);
            fwrite(model_output(i), 1, model_output_bytes(i), to);
        }
    }
    return fclose(from) || fclose(to);
}
"""
SOIL = "void soil_arena(void)\n{\n    memset(&tn_model_arena, 0xA5, sizeof tn_model_arena);\n}\n"
RESET = None  # in place of a sample


def words(*numbers):
    return np.array(numbers, np.uint32).tobytes()


def emit_sized(path, samples, work, **options):
    """Writes all that SIZED_MAIN needs, and returns the folder of the model's C."""
    library.emit_c(path, work / "c", **options)
    with (work / "c/model.c").open("a") as source:
        source.write(SOIL)
    stream = b""
    for sample in samples:
        data = b"".join(words(x.ndim, *x.shape) + x.tobytes() for x in sample or [])
        stream += words(1 if sample is RESET else len(stream) + 4 + len(data)) + data
    (work / "inputs.bin").write_bytes(stream)
    return work / "c"


def compare_sized(path, samples, work, **options):
    """SIZED_MAIN must have given a bundle's shapes and bits, and failed where that does. Returns the errors."""
    bundle, errors = library.compile(path, isa="portable", **{"target": "portable"} | options), []
    got = io.BytesIO((work / "outputs.bin").read_bytes())
    for number, sample in enumerate(samples):
        if sample is RESET:
            bundle.reset_state()
            continue
        if error := got.readline().decode().rstrip("\n"):
            errors.append(error)
            with pytest.raises(library.Error):
                bundle.run(*sample)
        else:
            want = b"".join(words(*y.shape) + y.tobytes() for y in bundle.run(*sample))
            assert got.read(len(want)) == want, f"sample {number}"
    assert not got.read()
    return errors


def check_sized(path, samples, work, *compiler, **options):
    tool(build(emit_sized(path, samples, work, **options), *compiler, main=SIZED_MAIN), cwd=work)
    return compare_sized(path, samples, work, **options)
