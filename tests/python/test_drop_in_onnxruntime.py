"""tenon.onnxruntime, against ONNX Runtime."""

import queue
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from drop_in import assert_same, declared, errors, ort, outcome, port, tenon
from module import script
from onnx import TensorProto, helper
from onnx_models import floats, ints, node

X, W = floats(2, 3), floats(3, 4)
DENSE = declared(
    [node("MatMul", ["x", "w"], ["y"]), node("ArgMax", ["y"], ["best"], axis=1)],
    [port("x", ["rows", 3])],
    [port("y", ["rows", 4]), port("best", ["rows", 1], np.int64)],
    {"w": W},
)


def assert_alike(use):
    """`use` takes either module, and gives the same results or raises the same kind of exception."""
    assert_same(outcome(use, ort), outcome(use, onnxruntime))


def assert_both_give(use):
    assert_same(use(ort), use(onnxruntime))


def ports(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(each.name, each.type, each.shape) for each in listed] for listed in lists]


@pytest.mark.parametrize(
    ("given", "result"),
    [
        (["n", 3], None),
        (["n", 3], ["a", "b"]),
        (["n", "m"], [None, None]),
        (["n", 3], [1, 3]),
        ([None, 3], ["a", 3]),
        ([-1, "?"], [-1, "?"]),
        (["", 3], ["", 3]),
        ([2, 3], ["a", "b"]),
        ([2, 3], [4, 3]),
        ([2, 3], [6]),
        ([0, 3], None),
        ([], []),
        (None, None),
    ],
)
def test_shapes_are_declared_and_inferred(given, result):
    model = declared([node("Relu", ["x"], ["y"])], [port("x", given)], [port("y", result)])
    assert_both_give(lambda module: ports(module.InferenceSession(model)))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_types(dtype):
    model, x = declared([node("Transpose", ["x"], ["y"])], [port("x", ["n", 3], dtype)], ["y"]), np.eye(3, dtype=dtype)

    def use(module):
        session, value = module.InferenceSession(model), module.OrtValue.ortvalue_from_numpy(x)
        return ports(session), session.run(None, {"x": x[::-1][:2]}), value.data_type(), value.element_type()

    assert_both_give(use)


@pytest.mark.parametrize("fields", [{}, {"producer_name": "é", "domain": "d", "doc_string": "s", "model_version": -3}])
def test_metadata(fields):
    proto = onnx.load_from_string(declared([node("Abs", ["x"], ["y"])], [port("x", [1])], ["y"], **fields))
    helper.set_model_props(proto, {"character": "a\nb\n汉", "empty": ""})

    def use(module):
        found = module.InferenceSession(proto.SerializeToString()).get_modelmeta()
        texts = found.producer_name, found.graph_name, found.domain, found.description, found.graph_description
        return texts, found.version, sorted(found.custom_metadata_map.items())

    assert_both_give(use)


CALLS = [
    *((names, {"x": X}) for names in (None, [], ["best"], ("best", "y", "y"), ["x"], "y")),
    *((None, {"x": x}) for x in (X.tolist(), [[1, 2, 3]], list(X), X[:0], np.asfortranarray(X), X.astype(float))),
    *((None, {"x": x}) for x in (X[0], X[None], X.T, tuple(X), 1.0, np.float32(1), None, [], X.astype(str))),
    *((None, feeds) for feeds in ({}, {"x": X, "z": X}, {"x": X, "z": None}, {"x": X, "w": W}, {"x:0": X})),
]


@pytest.mark.parametrize("call", CALLS)
def test_arguments_are_checked_as_strictly(call):
    assert_alike(lambda module: module.InferenceSession(DENSE).run(*call))


@pytest.mark.parametrize("x", [np.array(-3), ints(-3), [[-3, 4]], -3])
def test_scalar_input_takes_any_rank(x):
    model = declared([node("Abs", ["x"], ["y"])], [port("x", [], np.int64)], [port("y", [], np.int64)])
    assert_alike(lambda module: module.InferenceSession(model).run(None, {"x": x}))


def test_other_byte_order_is_converted():
    session = ort.InferenceSession(DENSE)
    assert_same(session.run(["y"], {"x": X.astype(">f4")}), [X @ W])


@pytest.mark.parametrize("indices", [ints(1, 0), ints(1, 7)])
def test_index_out_of_range(indices):
    model = declared([node("Gather", ["w", "i"], ["y"])], [port("i", ["n"], np.int64)], ["y"], {"w": W})
    assert_alike(lambda module: module.InferenceSession(model).run(None, {"i": indices}))


@pytest.mark.parametrize("ir_version", [3, 8])
def test_initializer_that_is_an_input(ir_version):
    inputs = [port("w", [3, 4]), port("x", [2, 3])]
    model = declared([node("MatMul", ["x", "w"], ["y"])], inputs, [port("y", [2, 4])], {"w": W}, ir_version)

    def use(module):
        session = module.InferenceSession(model)
        runs = {"x": X}, {"x": X, "w": -W}, {"x": X, "w": 2 * W}, {"x": X, "w": W[1:]}, {"x": X}
        return ports(session), [outcome(session.run, None, feeds) for feeds in runs]

    assert_both_give(use)


@pytest.mark.parametrize("name", ["y.0", "y.2", "a\0b"])
def test_output_is_never_taken_for_another(name):
    nodes = [node("SequenceConstruct", ["x", "x"], ["y"]), node("Relu", ["x"], [name])]
    outputs = [helper.make_tensor_sequence_value_info("y", TensorProto.FLOAT, [2]), port(name, [2])]
    with pytest.raises(errors.NotImplemented, match="rename"):
        ort.InferenceSession(declared(nodes, [port("x", [2])], outputs))


@pytest.mark.parametrize("key", ["tenon.preprocess.x", "tenon.sizes.x"])
def test_tenons_own_metadata_is_only_reported(key):
    model = onnx.load_from_string(declared([node("Relu", ["x"], ["y"])], [port("x", [2])], ["y"]))
    helper.set_model_props(model, {key: '{"version": 1}'})
    ours, theirs = (module.InferenceSession(model.SerializeToString()) for module in (ort, onnxruntime))
    assert ours.get_modelmeta().custom_metadata_map == theirs.get_modelmeta().custom_metadata_map
    assert_same(ours.run(None, {"x": floats(2)}), theirs.run(None, {"x": floats(2)}))


def test_sequence_output():
    nodes = [node("Neg", ["x"], ["n"]), node("SequenceConstruct", ["x", "n"], ["y"])]
    outputs = [helper.make_tensor_sequence_value_info("y", TensorProto.FLOAT, None), "n"]
    model = declared(nodes, [port("x", ["n", 3])], outputs)
    assert_both_give(lambda module: (ports(s := module.InferenceSession(model)), s.run(None, {"x": X})))
    with pytest.raises(errors.NotImplemented, match="'y' declares no type"):
        ort.InferenceSession(declared(nodes, [port("x", ["n", 3])], ["y"]))


@pytest.mark.parametrize("labels", [{"classlabels_strings": ["cat", "émeu", "7"]}, {"classlabels_ints": [5, -1, 2]}])
def test_classifier_gives_labels_and_maps(labels):
    key = TensorProto.STRING if "classlabels_strings" in labels else TensorProto.INT64
    named = {name.replace("_ints", "_int64s"): value for name, value in labels.items()}
    weights = {"coefficients": floats(9).tolist(), "intercepts": [0.0, 0, 0], "post_transform": "SOFTMAX"}
    nodes = [
        node("LinearClassifier", ["x"], ["label", "scores"], domain="ai.onnx.ml", **weights, **labels),
        node("ZipMap", ["scores"], ["maps"], domain="ai.onnx.ml", **named),
    ]
    maps = helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    outputs = [
        helper.make_tensor_value_info("label", key, [None]),
        helper.make_value_info("maps", helper.make_sequence_type_proto(maps)),
    ]
    model = declared(nodes, [port("x", [None, 3])], outputs)
    assert_both_give(lambda module: (ports(s := module.InferenceSession(model)), s.run(None, {"x": X})))
    with pytest.raises(errors.NotImplemented, match="'maps' declares no type"):
        ort.InferenceSession(declared(nodes, [port("x", [None, 3])], ["maps"]))


@pytest.fixture
def external(tmp_path):
    (path := tmp_path / "folder/model.onnx").parent.mkdir()
    onnx.save(onnx.load_from_string(DENSE), path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


def test_files_may_go_once_the_session_is_made(external):
    session = ort.InferenceSession(external)
    shutil.rmtree(external.parent)
    for x in X, floats(100, 3):
        assert_same(session.run(["y"], {"x": x}), [x @ W])


def test_where_external_weights_are_found(external, tmp_path):
    with pytest.raises(errors.Fail, match="bytes have no folder"):
        ort.InferenceSession(external.read_bytes())

    def use(module):
        options = module.SessionOptions()
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(external.parent))
        return module.InferenceSession(external.read_bytes(), options).run(None, {"x": X})

    assert_both_give(use)
    (weights := external.with_name("weights")).rename(tmp_path / "elsewhere")
    with pytest.raises(errors.NoSuchFile, match="weights"):
        ort.InferenceSession(external)
    weights.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(errors.Fail, match="outside its folder"):
        ort.InferenceSession(external)


@pytest.mark.parametrize("model", [b"", b"\xff\xffjunk", DENSE[:-30], bytearray(DENSE), "no such file.onnx", "."])
def test_model_that_cannot_be_read(model):
    assert_alike(lambda module: module.InferenceSession(model))


@pytest.mark.parametrize("shape", [[2, 3], ["n", "m"]])
def test_unsupported_model_is_refused_at_once(shape):
    nodes = [node("Abs", ["x"], ["a"]), node("Unheard", ["a"], ["y"])]
    with pytest.raises(errors.NotImplemented, match="Unheard"):
        ort.InferenceSession(declared(nodes, [port("x", shape)], [port("y", shape)]))


def test_harmless_settings_are_accepted():
    def use(module):
        options, run_options = module.SessionOptions(), module.RunOptions()
        defaults = [
            {name: getattr(each, name) for name, member in vars(kind).items() if isinstance(member, property)}
            for each, kind in ((options, onnxruntime.SessionOptions), (run_options, onnxruntime.RunOptions))
        ]
        options.intra_op_num_threads, options.enable_mem_pattern = 1, False
        options.graph_optimization_level = module.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_mode = module.ExecutionMode.ORT_PARALLEL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("optimization.enable_gelu_approximation", "0")
        run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        session = module.InferenceSession(DENSE, options, [("CPUExecutionProvider", {"arena_extend_strategy": "1"})])
        results = session.run(None, {"x": X}, run_options)
        run_options.terminate = True
        return (
            [{name: int(value) if hasattr(value, "name") else value for name, value in d.items()} for d in defaults],
            (results, outcome(session.run, None, {"x": X}, run_options), outcome(setattr, options, "typo", 1)),
            [outcome(options.get_session_config_entry, key) for key in ("session.intra_op.allow_spinning", "other")],
            (session._providers, session._provider_options, session._model_path),
            (session.get_providers(), session.get_provider_options(), session.end_profiling(), module.get_device()),
            [
                {name: int(value) for name, value in kind.__members__.items()}
                for kind in (module.GraphOptimizationLevel, module.ExecutionMode, module.ExecutionOrder)
            ],
        )

    assert_both_give(use)


def test_settings_that_would_change_results_are_refused():
    options = ort.SessionOptions()
    for key in "optimization.enable_gelu_approximation", "session.qdq_matmulnbits_accuracy_level", "session.unheard":
        with pytest.raises(errors.NotImplemented, match=key):
            options.add_session_config_entry(key, "1")
    for method in options.add_initializer, options.register_custom_ops_library, ort.RunOptions().add_active_adapter:
        with pytest.raises(errors.NotImplemented):
            method("name")


def test_what_is_asked_for_in_vain_is_warned_of():
    with pytest.warns(tenon.TenonWarning, match="no CUDAExecutionProvider"):
        session = ort.InferenceSession(DENSE, providers=[("CUDAExecutionProvider", {}), "CPUExecutionProvider"])
    assert session.get_providers() == ort.get_available_providers() == ["CPUExecutionProvider"]
    options = ort.SessionOptions()
    options.enable_profiling = True
    with pytest.warns(tenon.TenonWarning, match="enable_profiling"):
        ort.InferenceSession(DENSE, options)


@pytest.mark.parametrize(("kind", "key"), [("name", "rows"), ("denotation", "data_batch")])
def test_free_dimension_override(kind, key):
    proto = onnx.load_from_string(DENSE)
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"

    def use(module):
        getattr(options := module.SessionOptions(), f"add_free_dimension_override_by_{kind}")(key, 2)
        session = module.InferenceSession(proto.SerializeToString(), options)
        return ports(session), [outcome(session.run, None, {"x": x}) for x in (X, X[:1])]

    assert_both_give(use)


def test_io_binding_reads_and_writes_the_callers_memory():
    def use(module):
        session, x, y = module.InferenceSession(DENSE), X.copy(), np.zeros((2, 4), np.float32)
        binding = session.io_binding()
        seen = [outcome(session.run_with_iobinding, binding), outcome(session.io_binding().bind_cpu_input, "z", x)]
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("best")
        binding.bind_output("y", "cpu", 0, TensorProto.FLOAT, y.shape, y.ctypes.data)
        for _ in range(2):
            x *= -1
            session.run_with_iobinding(binding)
            seen += y.copy(), binding.copy_outputs_to_cpu(), [value.shape() for value in binding.get_outputs()]
        binding.bind_cpu_input("x", X[:1])
        seen.append(outcome(session.run_with_iobinding, binding))
        binding.clear_binding_outputs()
        binding.bind_ortvalue_output("y", value := module.OrtValue.ortvalue_from_shape_and_type([1, 4], np.float32))
        session.run_with_iobinding(binding)
        return seen, value.numpy()

    assert_both_give(use)


def test_ort_values():
    def use(module):
        session, value = module.InferenceSession(DENSE), module.OrtValue.ortvalue_from_numpy(x := X.copy())
        value.update_inplace(2 * X)
        return (
            (x, value.data_ptr() == x.ctypes.data, value.device_name(), value.is_tensor(), np.asarray(value)),
            (session.run(None, {"x": value}), [y.numpy() for y in session.run_with_ort_values(None, {"x": value})]),
            (outcome(value.update_inplace, W), outcome(module.OrtValue.ortvalue_from_numpy, X, "cuda")),
            module.OrtValue.from_dlpack(x).data_ptr() == x.ctypes.data,
        )

    assert_both_give(use)


def test_ort_values_take_a_vendor():
    assert_both_give(lambda m: m.OrtValue.ortvalue_from_numpy(floats(2, 3), "cpu", 0, vendor_id=-1).shape())
    assert_both_give(lambda m: m.OrtValue.ortvalue_from_shape_and_type([2], np.int32, "cpu", 0, -1).shape())


def test_run_async():
    def use(module):
        options, answers = module.SessionOptions(), queue.SimpleQueue()
        options.intra_op_num_threads = 2
        session = module.InferenceSession(DENSE, options)
        session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "mine")
        return answers.get(timeout=60)

    assert_both_give(use)


STANDING_IN = """
import importlib.machinery, importlib.util, sys, numpy
if sys.argv[2] == "absent":
    sys.path = [folder for folder in sys.path if not importlib.machinery.PathFinder.find_spec("onnxruntime", [folder])]
import tenon.onnxruntime
sys.modules["onnxruntime"] = tenon.onnxruntime

assert importlib.util.find_spec("onnxruntime")
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
import onnxruntime.capi
assert InferenceSession is onnxruntime.InferenceSession
assert InvalidProtobuf is onnxruntime.capi.onnxruntime_pybind11_state.InvalidProtobuf
try:
    InferenceSession(b"junk")
except InvalidProtobuf:
    print(InferenceSession(sys.argv[1]).run(["best"], {"x": [[1, 2, 3]]})[0].item())
print(bool(importlib.util.find_spec("onnxruntime.datasets")))
"""


@pytest.mark.parametrize("real", ["installed", "absent"])
def test_standing_in_under_the_real_name(real, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(DENSE)
    assert script(STANDING_IN, path, real).split() == [str(np.argmax([1, 2, 3] @ W)), str(real == "installed")]
