"""The list of supported layers and operators, and the page that is made from it."""

import json

import onnx
from command import ROOT, call, tenon
from onnx_models import NOT_IN_ONNX
from tflite_files import schema


def listed(format_name):
    return json.loads(tenon("operators", "--json"))[format_name]


def test_page_is_current():
    assert (ROOT / "docs" / "operators.md").read_text() == tenon("operators"), "run `make docs`"


def test_every_tflite_builtin_is_supported_or_refused():
    verdicts = {row["name"]: row["supported"] for row in listed("tflite") if row["kind"] == "builtin"}
    names = {name for name in vars(schema.BuiltinOperator) if name.isupper()}
    assert set(verdicts) == names - {"CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
    assert verdicts["CONV_2D"] and not verdicts["SKIP_GRAM"]


def test_onnx_operators_exist_in_their_opsets():
    rows = [row for row in listed("onnx") if not row["domain"] and row["name"] not in NOT_IN_ONNX]
    assert {"Conv", "LSTM"} <= {row["name"] for row in rows}
    for row in rows:
        assert row["first_opset"] <= row["last_opset"], row
        if row["first_opset"] <= onnx.defs.onnx_opset_version():
            assert onnx.defs.has(row["name"], row["last_opset"]), row


def test_keras_rows_hold_one_name_each():
    rows = [(row["kind"], row["name"]) for row in listed("keras")]
    assert {("layer", "Conv2D"), ("layer", "LSTM"), ("operation", "math.add")} <= set(rows)
    assert len(set(rows)) == len(rows) and all(name.split() == [name] for _, name in rows)


def test_takes_no_file():
    assert call("operators", "model.onnx").returncode == 2
