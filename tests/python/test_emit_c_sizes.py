"""Emitted C with open sizes gives a bundle's shapes, bits and errors."""

import re

import decoder_models
import numpy as np
import pytest
from command import describe, refusal, tenon
from emitted import RESET, STRICT, build, check_sized, compilers, emit, tool
from emitted_models import OPEN, X, masked, opened, samples_of
from onnx_models import floats, ints, model, node, save

from tests.bundles import models

SANITIZED = ["gcc", *STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
PLANS = {"portable": "speed", "cortex-m4": "memory"}


def check_case(name, target, work, *compiler):
    proto, _, shapes = OPEN[name]
    options = {"input_shape": shapes, "target": target, "optimize": PLANS[target]}
    assert check_sized(save(proto, work), samples_of(OPEN[name], 16), work, *compiler, **options) == []


@pytest.mark.parametrize("target", PLANS)
@pytest.mark.parametrize("name", OPEN)
def test_same_bits_at_every_size(name, target, tmp_path):
    check_case(name, target, tmp_path, "tcc", "-Wall")


@compilers
@pytest.mark.parametrize(("name", "compiler"), [("in a row", SANITIZED), ("attention", ["clang-14", *STRICT, "-Os"])])
def test_strict_compilers_agree(name, compiler, tmp_path):
    check_case(name, "cortex-m4", tmp_path, *compiler)


def test_data_decide_sizes_without_a_call_to_set_any(tmp_path):
    samples = [[X], [-np.abs(X)], [np.abs(X)], [-X]]
    assert check_sized(save(masked()[0], tmp_path), samples, tmp_path, "tcc") == []
    assert "set_input_shape" not in (tmp_path / "c/model.h").read_text()


def test_predict_copies_only_the_rows_that_were_found(tmp_path):
    """Three boxes lie apart, and the other three are the same again."""
    main = """#include "model.h"
        int main(void) {
            static float boxes[MODEL_INPUT_0_ELEMENTS], scores[MODEL_INPUT_1_ELEMENTS];
            static int64_t trips[1], rows[MODEL_OUTPUT_1_ELEMENTS];
            size_t dims[MODEL_OUTPUT_1_RANK], most[] = MODEL_OUTPUT_1_SHAPE;
            for (int i = 0; i < 24; i++)
                boxes[i] = i / 4 % 3 * 9 + i % 4 / 2;
            rows[18] = -7;
            return model_predict(boxes, scores, trips, NULL, rows, NULL) || model_output_shape(1, dims) != 2 ||
                   dims[0] != 6 || dims[1] != 3 || most[0] != 10 || model_output_bytes(1) != 18 * 8 ||
                   rows[16] != 1 || rows[17] != 2 || rows[18] != -7;
        }"""
    tool(build(emit(save(models.detector()[0], tmp_path), tmp_path), "tcc", main=main))


def test_bad_sizes_are_named_and_the_next_run_works(tmp_path):
    hostile = 'b"\\??/%s$@é'
    inputs = {"a": floats(2, 4), hostile: floats(2, 4)}
    nodes = [node("Add", list(inputs), ["sum"]), node("Reshape", ["sum", "thirds"], ["y"])]
    case = model(nodes, inputs, weights={"thirds": ints(3, -1)}), inputs
    proto, _, shapes = opened(case, **dict.fromkeys(inputs, "2..9,4"))
    good = [floats(3, 4)] * 2
    sizes = [[(10, 4), (3, 4)], [(3, 4), (1, 4)], [(3, 5)] * 2, [(3, 4), (6, 4)], [(4, 4)] * 2]
    samples = [sample for pair in sizes for sample in ([floats(*shape) for shape in pair], good)]
    *ranges, disagreement, inner = check_sized(save(proto, tmp_path), samples, tmp_path, "tcc", input_shape=shapes)
    assert ranges == [
        "input 'a': axis 0 (n2_9) is 10, but must be from 2 to 9",
        f"input '{hostile}': axis 0 (n2_9) is 1, but must be from 2 to 9",
        "input 'a': axis 1 is 5, but must be 4",
    ]
    assert disagreement.startswith("sizes disagree") and disagreement.endswith(" is 6, but must be 3")
    assert "n2_9" in inner and ", but must be " in inner


@pytest.mark.parametrize("spelling", ["sdpa", "genai"])
def test_a_full_cache_is_an_error_that_keeps_the_state(spelling, tmp_path):
    def step(past, new):
        ids, places = np.arange(past, past + new)[None] * 7, np.arange(past, past + new)[None]
        return [ids, np.ones((1, past + new), np.int64), places][: 2 if spelling == "genai" else 3]

    sizes = ["batch_size=1", "sequence_length=1..5", "past_sequence_length=0..8"]
    sizes += ["total_sequence_length=1..13"] * (spelling == "genai")
    samples = [step(0, 5), step(5, 1), step(6, 3), step(6, 2), step(8, 1), RESET, step(0, 2), step(2, 1)]
    path = save(decoder_models.llama(spelling), tmp_path)
    errors = check_sized(path, samples, tmp_path, "tcc", size=sizes, feed="present_*=past_*")
    assert len(errors) == 2
    assert all(re.fullmatch("the cache is full.* is 9, but must be from 0 to 8", error) for error in errors)


def test_the_functions_for_shapes(tmp_path):
    main = """#include "model.h"
        #include <stdio.h>
        int main(void) {
            size_t least[] = MODEL_INPUT_0_LEAST_SHAPE, most[] = MODEL_INPUT_0_SHAPE, dims[2], wrong[] = {2, 21};
            printf("%d %d %d %d\\n", MODEL_HAS_OPEN_INPUTS, (int)least[1], (int)most[1], MODEL_INPUT_0_ELEMENTS);
            if (model_input_shape(0, dims) || model_input_bytes(0) || !model_run())
                return 1;
            puts(model_error());
            if (!model_set_input_shape(1, most) || !model_set_input_shape(0, NULL) || model_input_shape(1, dims))
                return 2;
            most[0] = 3;
            if (model_set_input_shape(0, most) || *model_error() || !model_set_input_shape(0, wrong))
                return 3;
            model_reset();
            return model_input_shape(0, dims) != 2 || dims[0] != 3 || dims[1] != 20 || model_input_bytes(0) != 240 ||
                   model_run() || model_output_bytes(0) != 240;
        }"""
    folder = emit(save(OPEN["Exp"][0], tmp_path), tmp_path, "--input-shape", "1..5,2..20")
    printed = tool(build(folder, "tcc", main=main)).decode()
    assert printed == "1 2 20 100\ninput 'x0' has no shape yet; call model_set_input_shape\n"
    include, *body = re.findall(r"^ \*     (.*)", (folder / "model.h").read_text().split("*/")[0], re.MULTILINE)
    main = f"#include <stdio.h>\n{include}\nint main(void) {{ {' '.join(body).replace('...', '')} return 0; }}"
    assert tool(build(folder, "tcc", main=main)) == b""


def test_the_ram_limit_covers_the_work_area(tmp_path):
    def arena(*more):
        header = (emit(*options[:1], tmp_path, *options[1:], *more) / "model.h").read_text()
        return int(re.search(r"ARENA_BYTES (\d+)", header)[1])

    options = [save(OPEN["in a row"][0], tmp_path), "--input-shape", "1,8,3..40,3..40", "--target", "cortex-m4"]
    roomy = arena()
    assert arena("--ram-limit", roomy - 1) < roomy
    tenon("compile", *options, "--optimize", "memory", "-o", tmp_path / "bundle")
    least = describe(tmp_path / "bundle")["arena_bytes"]
    assert "open sizes take" in refusal("emit-c", *options, "--ram-limit", least, "-o", tmp_path / "c")
