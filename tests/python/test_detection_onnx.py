"""Results whose size depends on the data, compiled and converted, against ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest
from command import assert_matches, describe, refusal, run, tenon
from converted import convert, results, shapes
from onnx_models import floats, graph, ints, model, node, onnxruntime_results, save

END = np.iinfo(np.int64).max
BOXES, CLASSES = 48, 3
SOME, ONE, NONE, ALL = 0.6, "one", 2.0, -1.0


class Net:
    """`net.Add(x, 1)` adds a node and returns its result's name. Operands that are not names become weights."""

    def __init__(self, prefix="t"):
        self.nodes, self.weights, self.prefix = [], {}, prefix

    def name(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"{self.prefix}w{len(self.weights)}"
        self.weights[name] = np.float32(operand) if isinstance(operand, float) else np.asarray(operand)
        return name

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            names = [f"{self.prefix}{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(node(op, list(map(self.name, operands)), names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def size(self, x):
        return self.Unsqueeze(self.Gather(self.Shape(x), 0), [0])

    def masked(self, x, mask):
        return self.GatherND(x, self.Transpose(self.NonZero(mask)))

    def branch(self, output):
        return graph(self.nodes, {}, [output], self.weights)


def detections(least, seed=0):
    random = np.random.default_rng(seed)
    corners = random.random((1, BOXES, 2), np.float32)
    boxes = np.concatenate([corners, corners + random.uniform(0.2, 0.6, corners.shape).astype(np.float32)], 2)
    scores = random.random((1, CLASSES, BOXES), np.float32)
    least = np.sort(scores, None)[-2] if least == ONE else least
    return {"boxes": boxes, "scores": scores, "least": np.array([least], np.float32)}


def build(tail, inputs):
    net = Net()
    outputs = tail(net)
    return model(net.nodes, inputs, outputs, net.weights)


def selected(n, most=END, **attributes):
    return n.NonMaxSuppression("boxes", "scores", [most], np.float32([0.3]), "least", **attributes)


def best(n):
    """Each box's best score and class, and whether that score is high enough."""
    scores = n.Squeeze("scores", [0])
    score = n.ReduceMax(scores, axes=[0], keepdims=0)
    return score, n.ArgMax(scores, axis=0, keepdims=0), n.Greater(score, "least")


def candidates(n):
    score, label, mask = best(n)
    return [n.masked(x, mask) for x in (n.Squeeze("boxes", [0]), score, label)]


def torchvision_nms(n, boxes, scores):
    rows = n.NonMaxSuppression(n.Unsqueeze(boxes, [0]), n.Unsqueeze(scores, [0, 1]), [END], np.float32([0.3]))
    return n.Squeeze(n.Gather(rows, [2], axis=1), [1])


def suppression(n):
    return [selected(n), selected(n, 2), selected(n, 0), selected(n, 1, center_point_box=1)]


def ultralytics(n):
    boxes, scores, labels = candidates(n)
    column = n.Reshape(n.Cast(labels, to=1), n.Concat(n.size(labels), [1], axis=0))
    shape = n.Concat(n.size(boxes), [4], axis=0)
    ones = n.ConstantOfShape(n.Shape(shape), value=onnx.numpy_helper.from_array(ints(1)))
    offsets = n.Expand(column, n.Where(n.Equal(shape, n.Mul(ones, -1)), ones, shape))
    keep = n.Slice(torchvision_nms(n, n.Add(boxes, n.Mul(offsets, 4.0)), scores), [0], [20], [0])
    extra = n.masked(np.zeros((BOXES, 0), np.float32), best(n)[2])
    parts = [n.Gather(boxes, keep), n.Reshape(n.Gather(scores, keep), [-1, 1]), n.Gather(column, keep)]
    rows = n.Concat(*parts, n.Gather(extra, keep), axis=1)
    pads = n.Reshape(n.Concat([0, 0, 0], n.Sub(20, n.size(rows)), axis=0), [-1, 2])
    pads = n.Reshape(n.Transpose(n.Slice(pads, [-1], [-END], [0], [-1])), [-1])
    padded = n.Unsqueeze(n.Pad(rows, n.Cast(pads, to=7)), [0])
    return [n.ScatterND(np.zeros((1, 20, 6), np.float32), [[0]], padded)]


def yolov7(n):
    rows = selected(n, 10)
    image, label, box = (n.Gather(rows, column, axis=1) for column in range(3))
    flat = n.Add(n.Mul(image, BOXES), box)
    boxes = n.Gather(n.Flatten("boxes", axis=2), flat)
    boxes = n.Reshape(n.Reshape(boxes, [-1, 4]), n.Concat(n.Shape(flat), [4], axis=0))
    columns = [n.Cast(n.Unsqueeze(x, [1]), to=1) for x in (image, label)]
    return [n.Concat(*columns, boxes, n.Unsqueeze(n.GatherND("scores", rows), [1]), axis=1)]


def batched_nms(n):
    boxes, scores, labels = candidates(n)
    empty, full = Net("e"), Net("f")
    offsets = full.Mul(full.Cast(labels, to=1), full.Add(full.ReduceMax(boxes, keepdims=0), 1.0))
    keep = torchvision_nms(full, full.Add(boxes, full.Unsqueeze(offsets, [1])), scores)
    is_empty = n.Equal(n.ReduceProd(n.Shape(boxes), keepdims=0), 0)
    keep = n.If(is_empty, then_branch=empty.branch(empty.Identity(ints())), else_branch=full.branch(keep))
    return [keep, n.Gather(boxes, keep), n.Gather(labels, keep)]


def paddle(n):
    rows = selected(n)
    rows = n.Gather(rows, n.Squeeze(n.NonZero(n.Gather(rows, 1, axis=1)), [0]))  # without the background
    scores = n.GatherND("scores", rows)
    k = n.ReduceMin(n.Concat(n.Shape(scores), [7], axis=0), keepdims=1)
    scores, order = n.TopK(scores, k, outputs=2)
    boxes = n.Gather("boxes", n.Gather(n.Gather(rows, 2, axis=1), order), axis=1)
    return [n.Concat(n.Reshape(scores, [1, -1, 1]), boxes, axis=2), n.Cast(n.Shape(order), to=6)]


def selections(n):
    mask = n.Greater("scores", "least")
    flat = n.Reshape(mask, [-1])
    kept = n.Compress("scores", flat)
    rounded = n.Floor(n.Mul(n.Max("scores", "least"), 5.0))
    outputs = [n.NonZero(mask), kept, n.Compress("boxes", best(n)[2], axis=1), *n.Unique(rounded, outputs=4)]
    return [*outputs, *n.Unique(rounded, axis=2, sorted=0, outputs=4), *n.Unique(rounded, axis=-1, outputs=4)]


def along_the_count(n):
    boxes, scores, labels = candidates(n)
    joined = n.Concat(scores, np.float32([0.5]), n.Reshape(boxes, [-1]), axis=0)
    outputs = [joined, n.Gather(joined, -1), n.Slice(joined, [-3], [-1]), n.Slice(joined, [1], [END])]
    outputs += [n.ReduceMean(joined), n.ReduceMin(joined), n.ReduceSum(boxes, [0]), n.ReduceProd(scores)]
    outputs += [n.ArgMin(joined), n.Softmax(joined), n.CumSum(joined, 0, reverse=1), n.Size(boxes)]
    outputs += [*n.TopK(joined, [1], largest=0, outputs=2), n.Range(0, n.Size(scores), 1)]
    outputs += [n.ConstantOfShape(n.Shape(boxes)), n.GatherElements(joined, labels), n.MatMul(boxes, floats(4, 3))]
    return [*outputs, n.Transpose(boxes), n.Div(7, n.Add(labels, 1)), n.Div(7, n.masked(np.arange(BOXES), later(n)))]


def later(n):
    return n.And(best(n)[2], np.arange(BOXES) > 0)


def scattered(n):
    score, _, mask = best(n)
    places = n.Transpose(n.NonZero(mask))
    return [n.ScatterND(floats(BOXES), places, n.masked(score, mask))]


def sizes_from_the_data(n):
    score, _, mask = best(n)
    count = n.ReduceSum(n.Cast(mask, to=7))
    return [*n.TopK(score, count, outputs=2), n.Slice("boxes", [1], count, [1]), n.Slice(score, n.Neg(count), [40])]


def rearranged(n):
    boxes = candidates(n)[0]
    outputs = [n.Tile(boxes, [2, 1]), n.Trilu(boxes), n.Slice(boxes, [-1], [-END], [0], [-1])]
    return [*outputs, n.Hardmax(boxes), n.Pad(boxes, [1, 0, 0, 0])]


def second_stage(n):
    """As in Faster R-CNN: each level pools its own proposals, and puts the results back in their order."""
    boxes, _, labels = candidates(n)
    pooled = n.ConstantOfShape(n.Concat(n.size(boxes), [2, 3, 2], axis=0))
    for level, samples in enumerate([1, 2, 3]):
        places = n.Squeeze(n.NonZero(n.Equal(labels, level)), [0])
        regions, images = n.Gather(boxes, places), n.Mul(places, 0)
        settings = {"output_height": 3, "output_width": 2, "sampling_ratio": samples, "spatial_scale": 5.0}
        found = n.RoiAlign(floats(1, 2, 7, 6, seed=level), regions, images, **settings)
        pooled = n.ScatterElements(pooled, n.Expand(n.Reshape(places, [-1, 1, 1, 1]), n.Shape(found)), found)
    return [pooled]


TAILS = [suppression, ultralytics, yolov7, batched_nms, paddle, selections, along_the_count, scattered]


@pytest.mark.parametrize("tail", [*TAILS, sizes_from_the_data, rearranged, second_stage])
def test_compiled_converted_and_read_back(tmp_path, tail):
    proto = build(tail, detections(SOME))
    tenon("compile", save(proto, tmp_path), "-o", tmp_path / "model.tenon")
    converted, _ = convert(tmp_path / "model.onnx", tmp_path)
    for least in SOME, ONE, NONE, ALL:
        inputs = detections(least)
        want = onnxruntime_results(proto, inputs)
        assert_matches(run(tmp_path / "model.tenon", inputs.values(), tmp_path), want, 1e-5)
        assert_matches(results(converted, inputs.values()), want, 1e-5)
        assert_matches(run(tmp_path / "converted.onnx", inputs.values(), tmp_path), want, 1e-5)


def test_ties_in_a_converted_model_with_an_open_batch(tmp_path):
    first, second = detections(SOME), detections(SOME, 1)
    inputs = first | {name: np.round(np.concatenate([first[name], second[name]]), 1) for name in ("boxes", "scores")}
    proto = build(lambda n: [selected(n, 5)], inputs)
    for port in proto.graph.input[:2]:
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    want = onnxruntime_results(proto, inputs)
    path, sizes = save(proto, tmp_path), json.dumps({name: x.shape for name, x in inputs.items()})
    assert_matches(run(path, inputs.values(), tmp_path, "--input-shape", sizes), want)
    assert_matches(results(convert(path, tmp_path)[0], inputs.values()), want)


def test_many_boxes_of_which_few_meet(tmp_path):
    random = np.random.default_rng(0)
    corners = random.random((1, 600, 2), np.float32) + random.integers(0, 30, (1, 600, 1)).astype(np.float32) * 2
    boxes, scores = np.concatenate([corners, corners + 0.5], 2), random.random((1, 2, 600), np.float32)
    inputs = detections(ALL) | {"boxes": boxes, "scores": scores}
    proto = build(lambda n: [selected(n)], inputs)
    assert_matches(run(save(proto, tmp_path), inputs.values(), tmp_path), onnxruntime_results(proto, inputs))


def test_ports_say_which_axis_is_bounded(tmp_path):
    path = save(build(lambda n: [selected(n), n.NonZero("scores")], detections(SOME)), tmp_path)
    tenon("compile", path, "-o", tmp_path / "model.tenon")
    for file in path, tmp_path / "model.tenon":
        ports = describe(file)["Outputs"]
        assert [(p["shape"], p["bounded_axes"]) for p in ports] == [([144, 3], [0]), ([3, 144], [1])]
        assert "int64[3,0..144]" in tenon("inspect", file)
    assert shapes(convert(path, tmp_path)[0].graph.output) == [["t0_0_count", 3], [3, "t1_0_count"]]


def test_selections_by_one_mask_have_one_count(tmp_path):
    def padded(n):
        score, label, mask = best(n)
        pads = n.Concat([0], n.Sub(60, n.size(n.masked(label, mask))), axis=0)
        return [n.Pad(n.masked(score, mask), pads), n.Pad(n.Compress(score, mask), pads)]

    inputs = detections(0.9)
    proto = build(padded, inputs)
    path = save(proto, tmp_path)
    assert [(p["shape"], p.get("bounded_axes")) for p in describe(path)["Outputs"]] == [([60], None)] * 2
    assert_matches(run(path, inputs.values(), tmp_path), onnxruntime_results(proto, inputs))


def test_many_samples_are_padded_to_the_largest(tmp_path):
    samples = [detections(least, seed) for seed, least in enumerate([SOME, NONE, 0.9])]
    proto = build(lambda n: [n.NonZero(n.Greater("scores", "least"))], samples[0])
    for name in samples[0]:
        np.save(tmp_path / f"{name}.npy", np.stack([sample[name] for sample in samples]))
    tenon("run", save(proto, tmp_path), *(tmp_path / f"{name}.npy" for name in samples[0]), "--output-dir", tmp_path)
    want = [onnxruntime_results(proto, sample)[0] for sample in samples]
    counts = [x.shape[1] for x in want]
    assert np.load(tmp_path / "counts_0.npy").tolist() == counts
    padded = np.stack([np.pad(x, [(0, 0), (0, max(counts) - x.shape[1])]) for x in want])
    assert_matches([np.load(tmp_path / "output_0.npy")], [padded])


def test_a_squeeze_that_may_drop_the_count_is_refused(tmp_path):
    path = save(build(lambda n: [n.Squeeze(candidates(n)[0])], detections(SOME)), tmp_path)
    message = refusal("compile", path, "-o", tmp_path / "model.tenon")
    assert "Squeeze" in message and "a size that may be 1 must be fixed" in message


@pytest.mark.parametrize(
    ("tail", "words"),
    [
        (lambda n: [n.Gather(candidates(n)[1], 1)], "is 1, but must be at least 2"),
        (lambda n: n.TopK(candidates(n)[1], [2], outputs=2), "k is 2, but must be from 0 to 1"),
        (lambda n: [n.Reshape(candidates(n)[0], [-1, 8])], "the number of elements to reshape"),
        (lambda n: [n.Concat(n.NonZero("scores"), n.NonZero(best(n)[2]), axis=0)], "is 1, but must be 144"),
    ],
)
def test_a_size_that_does_not_suit_its_reader_fails_the_run(tmp_path, tail, words):
    inputs = detections(ONE)
    for name, array in inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
    files = [tmp_path / f"{name}.npy" for name in inputs]
    assert words in refusal("run", save(build(tail, inputs), tmp_path), *files)


@pytest.mark.parametrize("ports", [[], ["--io-type", "uint8"]])
def test_quantising_leaves_the_post_processing_in_float(tmp_path, ports):
    n, x = Net(), floats(1, 4, BOXES)
    scores = n.Sigmoid(n.Conv("x", floats(CLASSES, 4, 1)))
    corners = np.float32([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
    boxes = n.MatMul(n.Transpose(n.Sigmoid(n.Conv("x", floats(4, 4, 1))), perm=[0, 2, 1]), corners)
    outputs = [n.GatherND(scores, n.NonMaxSuppression(boxes, scores, [5], np.float32([0.3]), np.float32([0.5])))]
    path = save(model(n.nodes, {"x": x}, outputs, n.weights), tmp_path)
    np.save(tmp_path / "samples.npy", floats(8, 1, 4, BOXES))
    tenon("quantize", path, "--calibration", tmp_path / "samples.npy", "-o", tmp_path / "int8.onnx", *ports)
    proto = onnx.load(tmp_path / "int8.onnx")
    dequantized = {each.output[0] for each in proto.graph.node if each.op_type == "DequantizeLinear"}
    products = [(p.op_type, p.input[1] in dequantized) for p in proto.graph.node if p.op_type in ("Conv", "MatMul")]
    assert sorted(products) == [("Conv", True), ("Conv", True), ("MatMul", False)]
    x = np.random.default_rng(0).integers(0, 256, x.shape, np.uint8) if ports else x
    (got,) = run(tmp_path / "int8.onnx", [x], tmp_path)
    assert len(got) > CLASSES
    assert_matches([got], results(proto, [x]))
