"""How the stand-ins choose ranges, bounds and constants for the inputs that arrive."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from drop_in import any_size, assert_same, compiled, declared, errors, ort, port, tenon  # noqa: F401
from onnx_models import floats, ints, node

# ruff: noqa: F811

CONV = declared(
    [node("Conv", ["x", "w"], ["y"], pads=[1, 1, 1, 1])],
    [port("x", ["n", 2, "h", "w"])],
    ["y"],
    {"w": floats(3, 2, 3, 3)},
)
RANGE = declared([node("Range", ["zero", "n", "one"], ["y"])], [port("n", [], np.int64)], ["y"], {"zero": 0, "one": 1})


def check(model, runs, options=None):
    ours, theirs = ort.InferenceSession(model, options), onnxruntime.InferenceSession(model)
    for feeds in runs:
        assert_same(ours.run(None, feeds), theirs.run(None, feeds))
    return ours


def images(*shapes):
    return [{"x": floats(n, 2, h, w)} for n, h, w in shapes]


def test_sizes_that_never_vary_stay_fixed(compiled):
    check(CONV, images((1, 8, 9), (1, 8, 9), (1, 8, 5), (1, 8, 9), (1, 8, 1)))
    assert [[each.bounded_axes for each in made.model.inputs] for made in compiled] == [[()], [(3,)]]


def test_growing_cache_is_compiled_a_few_times(compiled):
    inputs = [port("past", [1, "past", 4]), port("new", [1, "new", 4])]
    model = declared([node("Concat", ["past", "new"], ["y"], axis=1)], inputs, ["y"])
    check(model, ({"past": floats(1, n, 4), "new": floats(1, 1 if n else 5, 4)} for n in [*range(0, 2000, 5), 0]))
    assert len(compiled) <= 4


def test_room_that_one_axis_never_used_is_given_up(compiled, monkeypatch):
    session = check(CONV, images((1, 8, 8), (4, 8, 8)))
    monkeypatch.setattr(any_size, "CHEAP_BYTES", 0)
    session.run(None, *images((2, 8, 400)))
    assert np.prod(compiled[1].most) > 10 * 4 * 2 * 8 * 8
    assert np.prod(compiled[-1].most) < 2 * 4 * 2 * 8 * 400


def test_tall_and_wide_inputs_do_not_make_a_huge_square(compiled, monkeypatch):
    monkeypatch.setattr(any_size, "MOST_KEPT_BYTES", 8 << 20)
    check(CONV, images((1, 3000, 4), (1, 4, 3000), (1, 3000, 4), (1, 4, 3000)))
    assert len(compiled) == 2 and max(made.working_bytes for made in compiled) < 8 << 20


def test_model_that_needs_fixed_sizes_keeps_the_latest_few(compiled):
    inputs = [port("x", [1, "c", 5, 5]), port("w", [2, "c", 1, 1])]
    model = declared([node("Conv", ["x", "w"], ["y"])], inputs, [port("y", None)])
    counts = [*range(1, any_size.MOST_KEPT + 2), any_size.MOST_KEPT, 2, 1]
    check(model, ({"x": floats(1, c, 5, 5), "w": floats(2, c, 1, 1)} for c in counts))
    assert [made.most[0][1] for made in compiled] == [*range(1, any_size.MOST_KEPT + 2), 1]


def test_sizes_of_one_name_need_not_agree():
    model = declared([node("Concat", ["a", "b"], ["y"], axis=0)], [port("a", ["n"]), port("b", ["n"])], ["y"])
    check(model, ({"a": floats(a), "b": floats(b)} for a, b in [(2, 2), (3, 3), (2, 3), (3, 0), (4, 4)]))


def test_computed_size_of_1_broadcasts():
    nodes = [node("Concat", ["a", "b"], ["c"], axis=0), node("Add", ["c", "d"], ["y"])]
    model = declared(nodes, [port(name, [None]) for name in "abd"], ["y"])
    check(model, (dict(zip("abd", map(floats, sizes), strict=True)) for sizes in [(1, 1, 2), (0, 3, 3), (0, 1, 3)]))


def test_wrong_sizes_fail_one_run(compiled):
    model = declared([node("Add", ["a", "b"], ["y"])], [port("a", [None]), port("b", [None])], ["y"])
    session = check(model, [{"a": floats(2), "b": floats(2)}, {"a": floats(5), "b": floats(5)}])
    with pytest.raises(errors.Fail, match=r"\[3\] and \[4\]"):
        session.run(None, {"a": floats(3), "b": floats(4)})
    assert_same(session.run(None, {"a": floats(4), "b": floats(4)}), [2 * floats(4)])
    assert len(compiled) == 2


def test_size_that_the_data_decide(compiled):
    check(RANGE, ({"n": np.array(n)} for n in (3, 0, 512, 5000, 9000, 7)))
    assert [made.max_length for made in compiled] == [512, 10000]


def test_absurd_size_does_not_freeze_its_input(compiled):
    nodes = [node("Range", ["zero", "n", "one"], ["y"]), node("Neg", ["x"], ["z"])]
    model = declared(nodes, [port("x", [2]), port("n", [], np.int64)], ["y", "z"], {"zero": 0, "one": 1})
    session = ort.InferenceSession(model)
    with pytest.raises(errors.Fail):
        session.run(None, {"x": floats(2), "n": np.array(2**40)})
    for n in 3, 4:
        assert_same(session.run(["y"], {"x": floats(2), "n": np.array(n)}), [np.arange(n)])
    assert len(compiled) == 1


LOOPS = {
    "rows": """y = Loop(n, yes) <body = b (int64 i, bool go) => (bool again, float[3] row) {
        again = Identity(go) f = Cast<to = 1>(i) row = Mul(x, f) }>""",
    "appended": """y = Loop(n, yes, x) <body = b (int64 i, bool go, float[] all) => (again, next) {
        again = Identity(go) f = Cast<to = 1>(i) row = Mul(x, f) next = Concat<axis = 0>(all, row) }>""",
    "prepended": """y = Loop(n, yes, x) <body = b (int64 i, bool go, float[] all) => (again, next) {
        again = Identity(go) f = Cast<to = 1>(i) row = Mul(x, f) next = Concat<axis = 0>(row, all) }>""",
    "listed": """empty = SequenceEmpty()
        all = Loop(n, yes, empty) <body = b (int64 i, bool go, seq(float[]) s) => (again, next) {
            again = Identity(go) f = Cast<to = 1>(i) row = Mul(x, f) next = SequenceInsert(s, row) }>
        y = ConcatFromSequence<axis = 0>(all)""",
}


@pytest.mark.parametrize("name", LOOPS)
def test_loop_whose_trips_the_data_decide(name):
    proto = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 18]> g (float[3] x, int64 n) => (float[] y) {{
            yes = Constant<value = bool {{1}}>() {LOOPS[name]} }}"""
    )
    check(proto.SerializeToString(), ({"x": floats(3), "n": np.array(n)} for n in (3, 512, 513, 1500, 5)))


def test_input_that_must_be_known_is_frozen(compiled):
    inputs = [port("x", ["n", 6]), port("shape", [3], np.int64)]
    model = declared([node("Reshape", ["x", "shape"], ["y"])], inputs, [port("y", None)])
    shapes = ints(-1, 2, 3), ints(0, 3, 2), ints(-1, 2, 3), ints(0, 3, 2)
    check(model, ({"x": floats(4, 6), "shape": shape} for shape in shapes))
    assert [made.frozen for made in compiled] == [{"shape"}] * 2


def test_deterministic_compute_uses_no_ranges(compiled):
    options = ort.SessionOptions()
    options.use_deterministic_compute = True
    check(CONV, images((1, 8, 9), (2, 8, 5), (1, 8, 9)), options)
    assert [made.least == made.most for made in compiled] == [True, True]


def test_new_compile_does_not_repeat_random_numbers():
    model = declared([node("RandomUniformLike", ["x"], ["y"])], [port("x", ["n"])], ["y"])

    def draw(seed):
        ort.set_seed(seed)
        session = ort.InferenceSession(model)
        return [session.run(None, {"x": floats(n)})[0][0] for n in (4, 4, 8, 1000)]

    assert len({*draw(100), *draw(0)}) == 8 and draw(0) == draw(0)


def test_threads_share_a_session_while_it_widens():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    ours, theirs = ort.InferenceSession(CONV, options), onnxruntime.InferenceSession(CONV)
    runs = images(*((1 + n % 3, 1 + n * 7 % 90, 1 + n) for n in range(100)))
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda feeds: ours.run(None, feeds), runs)), [theirs.run(None, f) for f in runs])


def test_child_of_a_fork_does_not_wait_for_its_parents_compile():
    session, (feeds,) = ort.InferenceSession(CONV), images((1, 4, 4))
    child = multiprocessing.get_context("fork").Process(target=session.run, args=[None, feeds], daemon=True)
    with session._model._lock:  # as another thread holds it while compiling
        child.start()
    child.join(60)
    assert child.exitcode == 0


def test_compiling_needs_no_other_thread_and_calls_no_python(monkeypatch):
    """Python drops a KeyboardInterrupt that is raised in a callback."""
    calls = []
    monkeypatch.setattr(threading.Thread, "start", lambda _: calls.append("thread"))
    monkeypatch.setattr(tenon._progress.Progress, "note", lambda *_: calls.append("progress"))
    check(CONV, images((1, 4, 4)))
    assert not calls


def test_frozen_input_with_a_quote_in_its_name():
    inputs = [port("x", [6]), port("it's", [2], np.int64)]
    model = declared([node("Reshape", ["x", "it's"], ["y"])], inputs, [port("y", ["a", "b"])])
    check(model, [{"x": floats(6), "it's": np.array([3, 2])}])
