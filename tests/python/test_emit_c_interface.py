"""The files, names and header of `tenon emit-c`."""

import re

import numpy as np
import pytest
from command import refusal, run, tenon
from emitted import STRICT, as_input, as_output, build, check_bits, compilers, emit, tool
from emitted_models import FLOAT, INTEGER, X
from onnx_models import floats, model, node, save

HOSTILE = [
    "*/ #error /*",
    "a??/",
    "a\\",
    "a\\\nb\r\x01\x7f",
    "naïve\u202e",
    "a.b",
    "a_b",
    "A B",
    "a_b_6",
    "%s$@",
    "9" * 999,
]


@pytest.fixture
def path(tmp_path):
    return save(FLOAT["Exp"][0], tmp_path)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_names_from_the_model_stay_harmless(tmp_path):
    inputs = {name: floats(3, seed=seed) for seed, name in enumerate(HOSTILE)}
    nodes = [node("Neg", [name], [f"{name}*/"], name=f"/*{name}\\") for name in HOSTILE]
    path = save(model(nodes, inputs, [f"{name}*/" for name in HOSTILE]), tmp_path)
    check_bits(path, list(inputs.values()), tmp_path, "gcc", *STRICT)
    for text in contents(tmp_path / "c").values():
        assert re.fullmatch(rb"[ -~\n]*", text)
    indices = dict(re.findall(r"#define MODEL_INPUT_INDEX_(\w+) (\d+)\n", (tmp_path / "c/model.h").read_text()))
    assert list(indices.values()) == [str(index) for index in range(len(HOSTILE))]


@compilers
def test_two_models_link_together_and_serve_cpp(tmp_path):
    cases, want = {"wake": INTEGER["Conv of int8"], "Level_2": FLOAT["Exp"]}, b""
    for name, (proto, inputs) in cases.items():
        folder = emit(save(proto, tmp_path), tmp_path, "--name", name)
        want += as_input(run(tmp_path / "model.onnx", inputs.values(), tmp_path, "--isa", "portable"))
        tool("gcc", "-c", folder / f"{name}.c", "-o", tmp_path / f"{name}.o")
    assert sorted(contents(folder)) == ["Level_2.c", "Level_2.h", "wake.c", "wake.h"]
    (tmp_path / "main.cpp").write_text(
        """#include "wake.h"
        #include "Level_2.h"
        #include <stdio.h>
        constexpr int shape[WAKE_INPUT_0_RANK] = WAKE_INPUT_0_SHAPE;
        static_assert(shape[3] == 7 && WAKE_INPUT_0_ELEMENTS == 504 && LEVEL_2_OUTPUT_0_BYTES == 84, "");
        static_assert(WAKE_INPUT_0_SCALE == 0.021f && WAKE_OUTPUT_0_ZERO_POINT == 100, "");
        static_assert(LEVEL_2_INPUT_0_SCALE == 1 && WAKE_INPUT_INDEX_X == 0 && !WAKE_HAS_STATE, "");
        int main() {
            LEVEL_2_INPUT_0_TYPE x[LEVEL_2_INPUT_0_ELEMENTS], y[LEVEL_2_OUTPUT_0_ELEMENTS];
            if (!fread(WAKE_INPUT_0, WAKE_INPUT_0_BYTES, 1, stdin) || !fread(x, sizeof x, 1, stdin) ||
                wake_predict(NULL, NULL) || Level_2_predict(x, y))
                return 1;
            fwrite(WAKE_OUTPUT_0, WAKE_OUTPUT_0_BYTES, 1, stdout);
            fwrite(y, sizeof y, 1, stdout);
            return wake_input(1) || wake_output(7) || wake_output_bytes(1) || *wake_error();
        }"""
    )
    cpp = ["clang-14", "-std=c++11", *STRICT[1:], "-I", folder]
    tool(*cpp, tmp_path / "main.cpp", *tmp_path.glob("*.o"), "-o", tmp_path / "both")
    assert tool(tmp_path / "both", input=as_input(x for _, inputs in cases.values() for x in inputs.values())) == want


def test_the_example_in_the_header_compiles(path, tmp_path):
    folder = emit(path, tmp_path)
    include, *body = re.findall(r"^ \*     (.*)", (folder / "model.h").read_text().split("*/")[0], re.MULTILINE)
    main = f"#include <stdio.h>\n{include}\nint main(void) {{ {' '.join(body).replace('...', '')} return 0; }}"
    assert tool(build(folder, "tcc", main=main)) == b""


def test_quantises_first(tmp_path):
    proto, inputs = FLOAT["Conv and PRelu"]
    np.save(tmp_path / "samples.npy", floats(8, *inputs["x"].shape))
    options = [save(proto, tmp_path), "--calibration", tmp_path / "samples.npy", "--io-type", "int8"]
    tenon("compile", *options, "-o", tmp_path / "bundle")
    x = (inputs["x"] * 30).astype(np.int8)
    program = build(emit(options[0], tmp_path, *options[1:]), "tcc")
    assert tool(program, input=x.tobytes()) == as_output(run(tmp_path / "bundle", [x], tmp_path))


def test_same_inputs_give_the_same_bytes(path, tmp_path):
    tenon("emit-c", path, "-o", f"{tmp_path}/deep//new/folder/")
    assert contents(emit(path, tmp_path)) == contents(tmp_path / "deep/new/folder")


@pytest.mark.parametrize("name", ["2fast", "a-b", "a b", "../up", "né", " a", "/**/a", "n" * 41, "math"])
def test_bad_name(name, tmp_path):
    path = save(INTEGER["Conv"][0], tmp_path)
    assert "--name" in refusal("emit-c", path, "-o", tmp_path / "c", f"--name={name}")
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize("name", ["run", "tn", "int", "_", "tn_next", "tn_step", "tn_winograd", "add"])
def test_awkward_name(name, path, tmp_path):
    main = f'#include "{name}.h"\nint main(void) {{ return {name}_run(); }}'
    tool(build(emit(path, tmp_path, "--name", name), "tcc", main=main))


def test_no_name_makes_a_macro_that_the_runtime_has(path, tmp_path):
    folder = emit(path, tmp_path)
    endings = {
        re.sub(r"\d+", r"\\d+", name) for name in re.findall(r"#define MODEL(_\w+)", (folder / "model.h").read_text())
    }
    macros = re.findall(r"#define (\w+)", (folder / "model.c").read_text())
    assert len(endings) > 10 and [name for name in macros if re.search(f"({'|'.join(endings)})$", name)] == []


def test_targets(path, tmp_path):
    assert "cortex-m33" in refusal("emit-c", path, "-o", tmp_path / "c", "--target", "z80")
    assert "aarch64 is for bundles" in refusal("emit-c", path, "-o", tmp_path / "c", "--target", "aarch64")
    assert "the target portable" in (emit(path, tmp_path) / "model.h").read_text()


def test_a_failure_leaves_and_damages_nothing(path, tmp_path):
    bad = tmp_path / "bad.onnx"
    bad.write_bytes(model([node("NoSuchOperator", ["x"], ["y"])], {"x": X}).SerializeToString())
    assert "NoSuchOperator" in refusal("emit-c", bad, "-o", tmp_path / "new/c")
    assert "cannot create" in refusal("emit-c", path, "-o", tmp_path / "new" / ("long" * 100))
    assert not (tmp_path / "new").exists()
    assert "Not a directory" in refusal("emit-c", path, "-o", bad)

    (tmp_path / "c/model.c").mkdir(parents=True)
    (tmp_path / "c/model.h").write_text("mine")
    assert "model.c" in refusal("emit-c", path, "-o", tmp_path / "c")
    assert (tmp_path / "c/model.h").read_text() == "mine" and len(list((tmp_path / "c").iterdir())) == 2
