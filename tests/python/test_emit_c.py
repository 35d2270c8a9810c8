"""The C of `tenon emit-c` computes what `tenon run` does, with any compiler, and holds no more than it needs."""

import re
import subprocess

import numpy as np
import pytest
from command import ROOT, describe, run, tenon
from emitted import STRICT, as_input, as_output, build, check_bits, compilers, emit, tool
from emitted_models import FLOAT, INTEGER, side_by_side, single, subnormal_arithmetic
from onnx_models import floats, ints, save
from random_networks import FORMATS, quantized_network

from tests.bundles import models

LARGE = {name: getattr(models, name)() for name in ["features", "assorted", "detector", "int8"]}
CASES = [
    *((name, case, "portable", "speed") for name, case in FLOAT.items()),
    *((name, case, target, "speed") for name, case in INTEGER.items() for target in ["portable", "cortex-m4"]),
    *((name, case, "portable", "speed") for name, case in LARGE.items()),
    *((name, case, "cortex-m4", "memory") for name, case in LARGE.items()),
]
CORTEX_M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard"]


def saved(case, work):
    proto, inputs = case
    return save(proto, work), list(inputs.values())


@pytest.mark.parametrize(("case", "target", "goal"), [pytest.param(*c[1:], id=f"{c[0]}, {c[2]}") for c in CASES])
def test_same_bits_as_run(case, target, goal, tmp_path):
    check_bits(*saved(case, tmp_path), tmp_path, "tcc", "-Wall", target=target, options=["--optimize", goal])


@compilers
def test_every_step_and_kernel_at_once(tmp_path):
    """Shows that those cases reach them all, and that no two clash in one file."""
    path, inputs = saved(side_by_side([*FLOAT.values(), *INTEGER.values(), *LARGE.values()]), tmp_path)
    text = ""
    for target, goal, compiler in [("portable", "speed", "gcc"), ("cortex-m4", "memory", "clang-14")]:
        text += check_bits(path, inputs, tmp_path, compiler, *STRICT, target=target, options=["--optimize", goal])
    for form in FORMATS:
        _, path, _, _ = quantized_network("image", 5, form, tmp_path, "--target", "x86-64")
        text += emit(path, tmp_path, "--target", "portable").joinpath("model.c").read_text()
    steps = re.findall(r"X\(\w+, \d+, (\w+)\)", (ROOT / "runtime/format/steps.h").read_text())
    kernels = re.findall(
        r"TN_KERNEL\([A-Z_]+, (\w+), (\w+)\)", "".join(p.read_text() for p in ROOT.glob("runtime/kernels/*kernels.h"))
    )
    # The steps for open sizes have functions of their own, only bundles of format 1 trim, and only
    # calibration watches.
    names = [f"{{{'tn_' * (step in ('open', 'sizes'))}run_{step}," for step in steps if step not in ("trim", "watch")]
    names += [f"{{.{member} = {name}}}" for member, name in kernels]
    assert len(steps) > 20 and len(kernels) > 15
    # These targets never use Winograd's method, and their paired depthwise kernels are the wide ones.
    unused = {"{.multiply = short_multiply}", "{.window = wide_depthwise_row}", "{.window = unrounded_depthwise_row}"}
    assert {name for name in names if name not in text} <= unused


@compilers
@pytest.mark.parametrize(
    ("name", "target", "compiler"),
    [
        ("assorted", "portable", ["cc"]),
        ("detector", "portable", ["gcc", *STRICT, "-O2", "-march=native"]),
        ("int8", "cortex-m4", ["gcc", *STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]),
    ],
)
def test_compilers_agree(name, target, compiler, tmp_path):
    check_bits(*saved(LARGE[name], tmp_path), tmp_path, *compiler, target=target)


@pytest.mark.parametrize("name", ["Identity", "empty"])
def test_a_model_with_nothing_to_do_is_still_c99(name, tmp_path):
    check_bits(*saved(FLOAT[name], tmp_path), tmp_path, "gcc", *STRICT)


@compilers
def test_gcc_does_not_fuse_where_the_source_does_not(tmp_path):
    """In its GNU dialects it would, on any CPU that can."""
    check_bits(*saved(FLOAT["Conv and PRelu"], tmp_path), tmp_path, "gcc", "-O2", "-march=native")


@pytest.mark.parametrize("target", ["portable", "cortex-m4"])
def test_float_steps_of_a_quantised_model_match_the_fastest_kernels(target, tmp_path):
    source = check_bits(*saved(INTEGER["float steps"], tmp_path), tmp_path, "tcc", target=target, isa=None)
    assert "#define TN_REPRODUCIBLE 1" in source


@pytest.mark.parametrize("threads", [1, 3])
def test_a_quantised_model_keeps_subnormal_numbers(threads, tmp_path):
    proto, inputs, want = subnormal_arithmetic()
    path = save(proto, tmp_path)
    assert tool(build(emit(path, tmp_path), "tcc"), input=as_input(inputs)) == as_output(want)
    for got, expected in zip(run(path, inputs, tmp_path, "--threads", threads), want, strict=True):
        np.testing.assert_array_equal(got.view(np.uint8), expected.view(np.uint8))


def test_state_lasts_until_a_reset(tmp_path):
    tflite, runs = models.stateful()
    path = tflite.save(tmp_path)
    [want] = run(path, [np.stack([inputs[0] for inputs in runs])], tmp_path, "--isa", "portable")
    folder = emit(path, tmp_path)
    assert tool(build(folder, "tcc"), input=as_input(runs[0] + runs[1])) == as_output(want)
    main = """#include "model.h"
        int main(void) {
            float x[3] = {1, -2, 3}, y[3][5];
            int same_again = 1, same_after_reset = 1;
            model_predict(x, y[0]);
            model_predict(x, y[1]);
            model_reset();
            model_predict(x, y[2]);
            for (int i = 0; i < 5; i++)
                same_again &= y[1][i] == y[0][i], same_after_reset &= y[2][i] == y[0][i];
            return !MODEL_HAS_STATE || same_again || !same_after_reset;
        }"""
    tool(build(folder, "tcc", main=main))


def test_bad_data_fails_the_run(tmp_path):
    path, inputs = saved(single("Gather", floats(4, 2), ints(9)), tmp_path)
    done = subprocess.run([build(emit(path, tmp_path), "tcc")], input=as_input(inputs), capture_output=True)
    assert done.returncode == 1 and b"index" in done.stderr


@compilers
@pytest.mark.parametrize("level", ["-O0", "-Os"])
def test_only_what_the_model_uses_is_in_the_object(level, tmp_path):
    folder = emit(save(INTEGER["Conv"][0], tmp_path), tmp_path, "--target", "cortex-m4")
    tool(*CORTEX_M4, level, "-fno-inline", "-c", folder / "model.c", "-o", tmp_path / "model.o")
    functions = re.findall(r"^(\w+)\S* t ", tool("nm", "-P", tmp_path / "model.o").decode(), re.M)
    assert {"run_product", "dsp_multiply"} <= set(functions)
    assert [name for name in functions if re.search("check|prepare|tile|depthwise|exp|scalar", name)] == []


@compilers
@pytest.mark.parametrize(
    ("name", "compiler"),
    [
        ("assorted", [*CORTEX_M4]),
        ("detector", ["arm-none-eabi-gcc", "-mcpu=cortex-m0", "-Os"]),
        ("int8", [*CORTEX_M4, "-Os", "-ffreestanding"]),
        ("int8", ["clang-14", "--target=riscv32", "-march=rv32imc", "-ffreestanding"]),
    ],
)
def test_needs_only_three_functions_and_its_arena(name, compiler, tmp_path):
    path, options = save(LARGE[name][0], tmp_path), ["--target", "cortex-m4", "--optimize", "memory"]
    warnings = [*STRICT, "-Wdouble-promotion", "-Wfloat-equal"]  # as firmware often has
    tool(*compiler, *warnings, "-c", emit(path, tmp_path, *options) / "model.c", "-o", tmp_path / "model.o")
    symbols = [line.split() for line in tool("nm", "-P", "-td", tmp_path / "model.o").decode().splitlines()]
    # The compiler's own helpers, for division and software floats, start with two underscores.
    assert {s[0] for s in symbols if s[1] == "U" and not s[0].startswith("__")} <= {"memcpy", "memmove", "memset"}
    assert all(s[0].startswith("model_") for s in symbols if s[1] in "TDBRC")
    tenon("compile", path, "-o", tmp_path / "bundle", *options)
    arena = int(re.search(r"#define MODEL_ARENA_BYTES (\d+)", (tmp_path / "c/model.h").read_text())[1])
    work_area = arena - describe(tmp_path / "bundle")["arena_bytes"]
    assert 0 < work_area < 1000 if name == "detector" else work_area == 0
    assert arena <= sum(int(s[3]) for s in symbols if s[1] in "bdsg" and len(s) > 3) <= arena + 16


@compilers
@pytest.mark.parametrize(
    ("compiler", "complaint"),
    [
        (["gcc", "-ffast-math"], "-ffast-math"),
        (["arm-none-eabi-gcc", "-mbig-endian"], "little-endian"),
        (["clang-14", "--target=i386", "-ffreestanding", "-mno-sse"], "excess precision"),
    ],
)
def test_settings_that_would_change_results_are_errors(compiler, complaint, tmp_path):
    source = emit(save(INTEGER["Mul"][0], tmp_path), tmp_path) / "model.c"
    done = subprocess.run([*compiler, "-fsyntax-only", source], capture_output=True, text=True)
    assert done.returncode and complaint in done.stderr
