"""tenon.litert, against LiteRT's interpreter."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as real
from cli_models import noise
from drop_in import assert_same, litert, outcome
from module import script
from test_tflite_signatures import sign
from tflite_files import Fed, Model, Stored, Variable, options, single, table

A, B = noise(2, 3), noise(2, 3, seed=1)
OPEN = {"shapeSignature": [-1, 3]}


def assert_both_give(use, path, **settings):
    """LiteRT's own kernels, since its default delegate changes how resizing and variables behave."""

    def make(module):
        resolver = module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        return module.Interpreter(path, experimental_op_resolver_type=resolver, **settings)

    assert_same(use(make(litert)), use(make(real)))


def step(interpreter, *arrays):
    for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def resized_step(interpreter, *arrays):
    for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
        interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    return interpreter.get_input_details(), interpreter.get_output_details(), step(interpreter, *arrays)


@pytest.fixture
def dense(tmp_path):
    """Its tensors are the weights, the input and the output."""
    model = Model()
    weights, x = model.add(noise(4, 3)), model.add(Fed(A, OPEN))
    y = model.tensor("float32", (2, 4), shapeSignature=[-1, 4])
    return model.give(*model.op("FULLY_CONNECTED", [x, weights, None], options("FullyConnected"), [y])).save(tmp_path)


@pytest.fixture
def quantized(tmp_path):
    def scaled(scales, zero_points):
        return {"quantization": table("QuantizationParameters", scale=scales, zeroPoint=zero_points)}

    model = Model()
    x = Fed(np.zeros((1, 2, 2, 1), np.int8), scaled([0.5], [-3]))
    weights = Stored(np.int8([1, -2]).reshape(2, 1, 1, 1), scaled([1.0, 0.5], [0, 0]))
    bias = Stored(np.int32([4, 8]), scaled([0.5, 0.25], [0, 0]))
    y = model.tensor("int8", (1, 2, 2, 2), **scaled([0.25], [7]))
    settings = options("Conv2D", strideW=1, strideH=1)
    return model.give(*model.op("CONV_2D", [x, weights, bias], settings, [y])).save(tmp_path)


@pytest.mark.parametrize("compresses", [False, True])
def test_quantised_details_and_results(quantized, compresses):
    def use(interpreter):
        details = interpreter.get_tensor_details()
        x = np.int8([1, -5, 20, 127]).reshape(1, 2, 2, 1)
        return details, resized_step(interpreter, x), interpreter.get_tensor(2), interpreter.num_subgraphs()

    assert_both_give(use, quantized, experimental_compress_quantization_zero_points=compresses)


def test_details_of_weights_in_blocks(tmp_path):
    model = Model()
    scales = model.add(np.float16([[1, 2], [3, 4]]))
    blocks = table("BlockwiseQuantization", scales=scales.index, zeroPoints=-1, blockSize=32)
    quantization = table("QuantizationParameters", detailsType=2, details=blocks)
    operands = [Fed(noise(1, 64)), Stored(np.zeros((2, 64), np.int8), {"quantization": quantization}), None]
    path = model.give(*model.op("FULLY_CONNECTED", operands, options("FullyConnected"))).save(tmp_path)
    assert_both_give(lambda interpreter: interpreter.get_tensor_details(), path)


def test_calls_are_checked_as_strictly(dense):
    def use(i):
        early = [outcome(i.invoke), outcome(i.set_tensor, 1, A), outcome(i.get_tensor, 2), outcome(i.tensor(1))]
        i.allocate_tensors()
        values = A.astype(float), A.tolist(), A[:1], A[0], A[None], A.T, np.asfortranarray(A)
        checks = [outcome(i.set_tensor, 1, value) for value in values]
        checks += [outcome(i.get_tensor, index) for index in (-1, 999)] + [outcome(i.set_tensor, 999, A)]
        for arguments in (1, [2, 4], True), (1, [6], True), (1, [[2, 3]]), (999, [1]), (1, [2, 3]), (1, [5, 3], True):
            checks += outcome(i.resize_tensor_input, *arguments), outcome(i.invoke)
        return early, checks

    assert_both_give(use, dense)


def test_resizing(dense):
    assert_both_give(lambda i: [resized_step(i, noise(rows, 3)) for rows in (2, 5, 1, 300, 2)], dense)


def test_resizing_what_the_file_fixes(tmp_path):
    path = single("ADD", [Fed(A), Fed(B)], options("Add")).save(tmp_path)
    shapes = (2, 3), (4, 5), (1, 7), (2, 2, 2), (2, 3)
    assert_both_give(lambda i: [resized_step(i, noise(*shape), noise(*shape, seed=1)) for shape in shapes], path)


def test_sizes_that_do_not_suit_the_model(tmp_path):
    path = single("ADD", [Fed(A), Fed(B)], options("Add")).save(tmp_path)
    runs = (A, noise(5, 3)), (A, B), (noise(4, 3), noise(4, 3)), (A, noise(3, 3)), (A, B)
    assert_both_give(lambda i: [outcome(resized_step, i, *arrays) for arrays in runs], path)


def test_size_that_the_data_decide(tmp_path):
    path = single("RANGE", [0, Fed(np.array(3, np.int32)), 1], results=["int32"]).save(tmp_path)
    assert_both_give(lambda i: (i.allocate_tensors(), [step(i, np.int32(n)) for n in (3, 2000, 5)]), path)


def test_input_that_gives_a_shape(tmp_path):
    path = single("RESHAPE", [Fed(A), Fed(np.int32([3, 2]))]).save(tmp_path)
    assert_both_give(lambda i: (i.allocate_tensors(), [step(i, A, np.int32(s)) for s in ([3, 2], [-1, 1])]), path)


def test_views_and_copies(dense):
    def use(i):
        i.allocate_tensors()
        x, y, given = i.tensor(1), i.tensor(2), A.copy()
        i.set_tensor(1, given)
        given[...] = 0
        x()[1] = B[0]
        i.invoke()
        first, row = i.get_tensor(2), x()[0]
        held = [outcome(i.invoke), outcome(i.allocate_tensors), outcome(i.resize_tensor_input, 1, [1, 3])]
        row[...] = 1
        del row
        i.invoke()
        return first, held, y().copy(), i.get_tensor(1), i.get_tensor(0)

    assert_both_give(use, dense)


def test_intermediate_tensor_is_refused(tmp_path):
    model = Model()
    interpreter = litert.Interpreter(model.give(*model.op("ABS", model.op("NEG", [Fed(A)]))).save(tmp_path))
    interpreter.allocate_tensors()
    with pytest.raises(ValueError, match="'t0_1' is none of those"):
        interpreter.get_tensor(1)
    with pytest.raises(ValueError, match="'t0_1' is not an input"):
        interpreter.set_tensor(1, A)


def test_signatures(tmp_path):
    model = Model()
    a, b = (model.add(Fed(A, OPEN)) for _ in range(2))
    model.give(*model.op("SUB", [a, b], options("Sub")), *model.op("NEG", [a]))
    second = model.subgraph()
    second.give(*second.op("SIN", [Fed(A)]))
    sign(model, model, "serve", ["right", "left"], ["z", "a"])
    sign(model, second, "other", ["angle"], ["sine"])
    model.model.signatureDefs[0].outputs.reverse()

    def use(i):
        serve = i.get_signature_runner("serve")
        results = [serve(left=noise(n, 3), right=noise(n, 3, seed=1)) for n in (2, 7, 1)]
        wrong = [{"left": A}, {"left": A, "middle": A}, {"left": A, "right": A.astype(float)}]
        return (
            (i.get_signature_list(), results, serve.get_input_details(), serve.get_output_details()),
            [outcome(lambda inputs: serve(**inputs), inputs) for inputs in wrong],
            [outcome(i.get_signature_runner, key) for key in (None, "train")],
            i.get_signature_runner("other")(angle=noise(4, 1)),
        )

    assert_both_give(use, model.save(tmp_path))


def test_variable_tensors_are_kept_and_reset(tmp_path):
    operands = [Fed(A), noise(4, 3), noise(4, 4), noise(4), Variable((2, 4))]

    def use(i):
        seen = []
        for between in i.allocate_tensors, i.allocate_tensors, i.reset_all_variables:
            between()
            seen += step(i, A), step(i, B)
        i.resize_tensor_input(0, [1, 3])
        return seen, resized_step(i, A)[2]

    assert_both_give(use, single("RNN", operands, options("RNN")).save(tmp_path))


@pytest.fixture
def accumulator(tmp_path):
    def handle(subgraph):
        return subgraph.op("VAR_HANDLE", [], options("VarHandle", container="", sharedName="total"), ["resource"])

    model = Model()
    start, clear = model.subgraph(), model.subgraph()
    start.op("ASSIGN_VARIABLE", [*handle(start), noise(3)], results=[])
    model.op("CALL_ONCE", [], options("CallOnce", initSubgraphIndex=start.index), [])
    variable, rows = handle(model), model.op("SUM", [Fed(A, OPEN), [0]], options("Reducer"))
    total = model.op("ADD", [*model.op("READ_VARIABLE", variable), *rows], options("Add"))
    model.op("ASSIGN_VARIABLE", [*variable, *total], results=[])
    value = clear.add(Fed(noise(3)))
    clear.op("ASSIGN_VARIABLE", [*handle(clear), value], results=[])
    sign(model, model.give(*total), "add", ["rows"], ["total"])
    sign(model, clear.give(*clear.op("ABS", [value])), "set", ["value"], ["size"])
    return model.save(tmp_path)


def test_resource_variables_outlast_a_reset(accumulator):
    def use(i):
        i.allocate_tensors()
        return step(i, A), step(i, B), i.reset_all_variables(), step(i, A), i.get_signature_runner("add")(rows=B)

    assert_both_give(use, accumulator)


def test_variables_are_never_lost_or_split(accumulator):
    interpreter, expected = litert.Interpreter(accumulator), real.Interpreter(accumulator).get_signature_runner("add")
    add = interpreter.get_signature_runner("add")
    assert_same(add(rows=A), expected(rows=A))
    for rows in range(3, 15):
        with pytest.raises(RuntimeError, match="would lose its variables"):
            add(rows=noise(rows, 3))
    with pytest.raises(RuntimeError, match="share no variables"):
        interpreter.get_signature_runner("set")(value=noise(3))
    assert_same(add(rows=B), expected(rows=B))


def test_file_may_go_once_it_is_read(dense):
    ours, theirs = litert.Interpreter(dense, num_threads=2), real.Interpreter(model_content=dense.read_bytes())
    dense.unlink()
    assert_same(resized_step(ours, noise(9, 3)), resized_step(theirs, noise(9, 3)))


def test_path_may_be_bytes(dense):
    assert_both_give(lambda interpreter: resized_step(interpreter, A), str(dense).encode())


def test_wrong_arguments(dense):
    content = dense.read_bytes()
    cases = [{}, {"model_path": "no such file"}, {"model_path": dense, "model_content": content}]
    cases += [{"model_content": data} for data in (b"junk" * 9, content[:40], bytearray(content))]
    cases += [{"model_path": dense, "num_threads": count} for count in (0, -1, 1.5)]
    cases += [{"model_path": dense, "experimental_op_resolver_type": 1}]
    for case in cases:
        ours, theirs = (outcome(lambda m, given: m.Interpreter(**given), module, case) for module in (litert, real))
        assert ours == theirs, case


def test_settings_that_would_change_results_are_refused(quantized):
    with pytest.raises(ValueError, match="BUILTIN_REF"):
        litert.Interpreter(quantized, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
    with pytest.raises(ValueError, match="no delegates"):
        litert.Interpreter(quantized, experimental_delegates=[object()])
    for kind in ValueError, OSError:
        with pytest.raises(kind, match="libedgetpu"):
            litert.load_delegate("libedgetpu.so.1")


def test_unsupported_operator_is_named(tmp_path):
    with pytest.raises(RuntimeError, match="Unheard"):
        litert.Interpreter(single("Unheard", [Fed(A)]).save(tmp_path)).allocate_tensors()


STANDING_IN = """
import importlib.util, sys, tenon.litert
sys.modules["tflite_runtime"] = sys.modules["ai_edge_litert.interpreter"] = tenon.litert

assert importlib.util.find_spec("tflite_runtime.interpreter")
import tflite_runtime.interpreter as tflite
from ai_edge_litert.interpreter import Interpreter
print(tflite.Interpreter is Interpreter is tenon.litert.Interpreter)
"""


def test_standing_in_under_the_real_names():
    assert script(STANDING_IN).split() == ["True"]
