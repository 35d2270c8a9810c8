"""ONNX's own test cases, converted and then run in ONNX Runtime."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import call
from converted import convert, results
from onnx import numpy_helper

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
OPSETS = 18, 19, 20, 21  # the earlier ones cannot express every case
# Their stored results wrap where the operator saturates, divide 0 by 0, or align corners to a fractional size. Tenon
# follows ONNX Runtime there.
DISPUTED = re.compile(r"test_(qlinearmatmul_.D_int8|l2normalization_axis_0|resize_downsample_scales_.*_align_corners)")
RANDOM = re.compile("bernoulli|random")  # each runtime draws its own numbers


def arrays(case, kind):
    paths = sorted((case / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def expected(case):
    if not DISPUTED.match(case.name):
        return arrays(case, "output")
    # ONNX Runtime has no QLinearMatMul with float16 scales, so the float32 twin stands in.
    twin = case.with_name(case.name.replace("float16", "float32"))
    inputs = [x.astype(np.float32) if x.dtype == np.float16 else x for x in arrays(case, "input")]
    return results(onnx.load(twin / "model.onnx"), inputs)


def check_case(case, opset, work):
    proto, _ = convert(case / "model.onnx", work, "--opset", 21 if "int16" in case.name else opset)
    for got, want in zip(results(proto, arrays(case, "input")), expected(case), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, rtol=2e-3 if want.dtype == np.float16 else 1e-3, atol=1e-5)


@pytest.mark.parametrize("every", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_cases_that_compile_convert(every, tmp_path):
    cases = [case for case in sorted(CASES.iterdir()) if "_expanded" not in case.name][::every]
    cases = [case for case in cases if not RANDOM.search(case.name)]
    cases = [case for case in cases if not call("compile", case / "model.onnx", "-o", tmp_path / "bundle").returncode]
    assert len(cases) > 600 / every
    failures = {}
    for index, case in enumerate(cases):
        try:
            check_case(case, OPSETS[index % len(OPSETS)], tmp_path)
        except Exception as error:
            failures[case.name] = str(error)[:300]
    assert not failures, "\n".join(f"{name}: {message}" for name, message in failures.items())
