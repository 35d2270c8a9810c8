"""How options give sizes their ranges, and what happens when a run's sizes are wrong."""

import numpy as np
import onnx.parser
import pytest
from command import assert_matches, describe, refusal, run, tenon
from module import tenon as module
from onnx import numpy_helper
from onnx_models import floats, ints, onnxruntime_results, save


def parse(text, **weights):
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {text}')
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return proto


def compiled(proto, **options):
    return module.compile(proto.SerializeToString(), **options)


def assert_right(loaded, proto, *arrays):
    names = [port.name for port in proto.graph.input]
    assert_matches(loaded.run(*arrays), onnxruntime_results(proto, dict(zip(names, arrays, strict=True))))


def failure(loaded, *arrays):
    with pytest.raises(module.InputError) as caught:
        loaded.run(*arrays)
    return str(caught.value)


PRODUCT = parse("(float[batch, tokens, 2] x, float[batch, tokens, 1] mask) => (float[?, ?, ?] y) {y = Mul(x, mask)}")
COUNTING = parse(
    "(int64 count) => (float[?] y) {r = Range(zero, count, one)\n f = Cast<to=1>(r)\n y = Sqrt(f)}", zero=0, one=1
)
RUNNING_SUM = parse(
    "(float[1, 2] x, float[1, 2] sum_in) => (float[1, 2] y, float[1, 2] sum_out) "
    "{sum_out = Add(x, sum_in)\n y = Neg(sum_out)}"
)


# ---- Options ----


def test_the_message_about_a_missing_range_shows_options_that_work(tmp_path):
    path = save(PRODUCT, tmp_path)
    message = refusal("compile", path, "-o", tmp_path / "m.tenon")
    assert "--input-shape 'x=1,?,2' --input-shape 'mask=1,?,1'" in message and "--size 'tokens=?'" in message
    for options in ["--size=tokens=1..9"], ["--input-shape=x=1,1..9,2", "--input-shape=mask=1,1..9,1"]:
        tenon("compile", path, "-o", tmp_path / "m.tenon", *options)
        assert [port["shape"] for port in describe(tmp_path / "m.tenon")["Inputs"]] == [[1, 9, 2], [1, 9, 1]]


def test_a_range_for_one_input_holds_for_those_that_share_its_names():
    loaded = compiled(PRODUCT, input_shape="x=1..3,2..9,2")
    assert (loaded.inputs[1].least_shape, loaded.inputs[1].shape) == ((1, 2, 1), (3, 9, 1))
    assert_right(loaded, PRODUCT, floats(2, 5, 2), floats(2, 5, 1))


def test_a_range_of_one_number_is_a_fixed_size():
    assert bytes(compiled(PRODUCT, size="tokens=4..4")) == bytes(compiled(PRODUCT, input_shape=["1,4,2", "1,4,1"]))


@pytest.mark.parametrize("size", ["tokens=5..3", "tokens=-1..3", "tokens=1..", "tokens=1...3", "tokens", "=1..3"])
def test_a_malformed_range(size, tmp_path):
    assert f"--size '{size}'" in refusal("compile", save(PRODUCT, tmp_path), "--size", size, "-o", tmp_path / "m.tenon")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--size=token=1..9"], "'batch', 'tokens'"),
        (["--input-shape=x=1,1..9,2..3"], "'x'"),
        (["--size=tokens=1..2000000000"], "give narrower ranges"),
    ],
)
def test_a_range_that_does_not_suit_the_model(options, words, tmp_path):
    assert words in refusal("compile", save(PRODUCT, tmp_path), *options, "-o", tmp_path / "m.tenon")


def test_weights_are_stored_once():
    proto = parse("(float[rows, 256] x) => (float[?, ?] y) {y = MatMul(x, w)}", w=floats(256, 256))
    assert len(bytes(compiled(proto, size="rows=1..1000"))) < 1.05 * 256 * 256 * 4


# ---- Sizes that disagree ----


def test_between_inputs():
    loaded = compiled(PRODUCT, size="tokens=1..9")
    message = failure(loaded, floats(1, 5, 2), floats(1, 4, 1))
    assert all(word in message for word in ["tokens", "4", "5"])
    assert_right(loaded, PRODUCT, floats(1, 4, 2), floats(1, 4, 1))


def test_with_a_name_that_is_a_formula():
    proto = parse(
        "(float[a] x, float[b] z, float[total] mask) => (float[?] y) {j = Concat<axis=0>(x, z)\n y = Mul(j, mask)}"
    )
    proto.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "a + b"
    loaded = compiled(proto, size={"a": (0, 5), "b": (1, 3)})
    assert (loaded.inputs[2].least_shape, loaded.inputs[2].shape) == ((1,), (8,))
    assert "a + b" in failure(loaded, floats(2), floats(3), floats(4))
    assert_right(loaded, proto, floats(0), floats(3), floats(3))
    assert_right(loaded, proto, floats(5), floats(2), floats(7))


def test_inside_the_model():
    proto = parse("(float[1, length] x) => (float[?, ?] y) {y = Reshape(x, shape)}", shape=ints(-1, 4))
    loaded = compiled(proto, size="length=4..40")
    assert "length" in failure(loaded, floats(1, 10))
    assert_right(loaded, proto, floats(1, 12))


def test_an_input_of_size_1_broadcasts_against_another():
    proto = parse("(float[1, a] x, float[1, b] z) => (float[?, ?] y) {y = Sub(x, z)}")
    loaded = compiled(proto, size={"a": (1, 6), "b": (1, 6)})
    failure(loaded, floats(1, 2), floats(1, 3))
    for a, b in (1, 5), (5, 1), (3, 3):
        assert_right(loaded, proto, floats(1, a), floats(1, b, seed=1))


# ---- Sizes that the data decide ----


def test_a_length_without_a_bound_needs_one(tmp_path):
    assert "--max-length" in refusal("compile", save(COUNTING, tmp_path), "-o", tmp_path / "m.tenon")
    loaded = compiled(COUNTING, max_length=20)
    message = failure(loaded, np.array(21))
    assert "21" in message and "20" in message
    for count in 20, 0, -3, 7:
        assert_right(loaded, COUNTING, np.array(count))


def test_a_loop_carries_a_value_that_grows():
    body = """(int64 i, bool go, float[?] old) => (bool more, float[?] new)
              {more = Identity(go)\n twice = Add(old, old)\n new = Concat<axis=0>(twice, x)}"""
    proto = parse(f'(int64 trips, float[2] x) => (float[?] y) {{y = Loop<body = g {body}>(trips, "", x)}}')
    loaded = compiled(proto, max_length=9)
    assert "9" in failure(loaded, np.array(4), floats(2))
    for trips in 3, 0, 1:
        assert_right(loaded, proto, np.array(trips), floats(2))


# ---- --feed ----


def test_a_state_of_a_fixed_size(tmp_path):
    stack = floats(5, 1, 2)
    got = run(save(RUNNING_SUM, tmp_path), [stack], tmp_path, "--feed", "*_out=*_in")
    assert_matches(got, [-stack.cumsum(0)])


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        (["sum_in=sum_out"], "the outputs are 'y', 'sum_out', and the inputs are 'x', 'sum_in'"),
        (["sum_out=sum_in", "y=x"], "no output"),
    ],
)
def test_a_feed_that_does_not_suit_the_model(feeds, words, tmp_path):
    options = [f"--feed={feed}" for feed in feeds]
    assert words in refusal("compile", save(RUNNING_SUM, tmp_path), *options, "-o", tmp_path / "m.tenon")
