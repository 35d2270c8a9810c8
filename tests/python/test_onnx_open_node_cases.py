"""ONNX's own test cases, with the sizes of their inputs left open."""

import re

import onnx
import pytest
from command import assert_matches
from module import tenon
from test_convert_node_cases import CASES, arrays, expected
from test_onnx_node_cases import is_in_scope

# A shape that is an input may not hold -1, nor 1 where Expand would keep a larger open size. Tile's bound is too large.
SHAPE_FROM_DATA = re.compile("test_(reshape_.*negative.*|expand_dim_changed|tile)")
NAMES_A_SIZE = re.compile("but must be|lower --max-length")
LEAKED_TOKEN = re.compile(r"\d{18}|e\+18")


def opened(case, inputs, open_count, variable_count):
    """The first inputs get a range around each size, the next keep their shapes, and the rest are frozen."""
    proto, sizes = onnx.load(case / "model.onnx"), {}
    for port in proto.graph.input[:open_count]:
        for dim in port.type.tensor_type.shape.dim:
            size, dim.dim_param = dim.dim_value, f"size{len(sizes)}"
            sizes[dim.dim_param] = (max(size - 2, min(size, 1)), size + 3)
    for port in proto.graph.output:
        port.type.tensor_type.ClearField("shape")
    del proto.graph.value_info[:]
    frozen = {port.name: x for port, x in zip(proto.graph.input[variable_count:], inputs[variable_count:], strict=True)}
    return tenon.compile(proto.SerializeToString(), size=sizes, constant=frozen, max_length=40, threads=1)


@pytest.mark.parametrize("stride", [11, pytest.param(1, marks=pytest.mark.slow)])
def test_each_case_is_right_or_refused(stride):
    cases = list(filter(is_in_scope, sorted(CASES.iterdir())[::stride]))
    refused, wrong = [], []
    for case in cases:
        inputs, want, messages = arrays(case, "input"), expected(case), []
        ways = sorted({(len(inputs), len(inputs)), (1, len(inputs)), (1, 1)}) if inputs else []
        for open_count, variable_count in ways:
            try:
                got = opened(case, inputs, open_count, variable_count).run(*inputs[:variable_count])
                assert_matches(got, want, 2e-3 if want[0].dtype == "float16" else 1e-3)
            except (AssertionError, tenon.Error) as error:
                shape_is_data = variable_count > 1 and SHAPE_FROM_DATA.fullmatch(case.name)
                if isinstance(error, tenon.UnsupportedError) or (shape_is_data and NAMES_A_SIZE.search(str(error))):
                    messages.append(str(error))
                else:
                    wrong.append(f"{case.name} ({open_count}, {variable_count}): {str(error)[:300]!r}")
        wrong += [f"{case.name}: {message!r}" for message in messages if LEAKED_TOKEN.search(message)]
        # Attention needs a fixed size of head, which these cases leave open.
        if ways and len(messages) == len(ways) and "the size of a head" not in messages[0]:
            refused.append(case.name)
    assert not wrong, "\n".join(wrong)
    assert len(refused) <= 0.07 * len(cases), " ".join(refused)
