"""Each TFLite operator, with its options, against LiteRT's reference kernels."""

import itertools
import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from command import assert_matches, run
from tflite_files import Fed, Model, assert_like_litert, interpret, options, single

RANDOM = np.random.default_rng(7)
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3


def weights(*shape):
    return RANDOM.normal(0, 2, shape).astype(np.float32)


def real(*shape):
    return Fed(weights(*shape))


def positive(*shape):
    return Fed(np.abs(weights(*shape)) + np.float32(0.1))


def whole(*shape, low=-9, high=10, dtype=np.int32):
    return Fed(RANDOM.integers(low, high, shape).astype(dtype))


def truth(*shape):
    return whole(*shape, low=0, high=2, dtype=bool)


def fed(values, dtype=np.int32):
    return Fed(np.array(values, dtype))


def elementwise():
    names = (
        "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 SIGN SIN SQUARE TANH"
    )
    for name in names.split():
        yield name, [real(2, 3, 7)]
    for name in ["LOG", "SQRT", "RSQRT"]:
        yield name, [positive(3, 5)]
    yield "ROUND", [fed([-2.5, -0.5, 0.5, 1.5, 2.4], np.float32)]
    yield "LEAKY_RELU", [real(3, 5)], options("LeakyRelu", alpha=1.3)
    for approximate in [False, True]:
        yield "GELU", [real(40)], options("Gelu", approximate=approximate)
    for name, activation in itertools.product(["Add", "Sub", "Mul", "Div"], [0, RELU, RELU_N1_TO_1, RELU6]):
        yield name.upper(), [real(2, 1, 5), real(3, 1)], options(name, fusedActivationFunction=activation)
    divisors = fed([3, -2, 5, -4])
    for name in ["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "BITWISE_XOR"]:
        yield name, [whole(3, 4), divisors], None, ["int32"]
    yield "RIGHT_SHIFT", [whole(3, 4), [0, 1, 2, 3]], None, ["int32"]
    for name in ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "PRELU"]:
        yield name, [real(2, 3, 5), real(1, 5)]
    yield "POW", [positive(3, 5), real(5)]
    corners = np.array(list(itertools.product([-np.inf, -2, -0.0, 0, 2, 3, np.inf], repeat=2)), np.float32)
    yield "ATAN2", [Fed(corners[:, 0].copy()), Fed(corners[:, 1].copy())]
    for name in ["LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"]:
        yield name, [whole(6, 4, low=0, high=3), whole(4, low=0, high=3)], None, ["bool"]
    for name in ["LOGICAL_AND", "LOGICAL_OR"]:
        yield name, [truth(4, 5), truth(5)], None, ["bool"]
    yield "LOGICAL_NOT", [truth(7)], None, ["bool"]
    yield "ADD_N", [real(2, 3), real(2, 3), real(2, 3)]
    yield "SELECT", [fed([1, 0, 1], bool), real(3, 3), real(3, 3)]
    yield "SELECT_V2", [fed([1, 0, 1], bool), real(3, 3), real(1)]
    for dtype in ["int32", "int64", "bool", "float16"]:
        yield "CAST", [real(9)], None, [dtype]
    yield "CAST", [whole(9, low=0, high=256, dtype=np.uint8)]
    yield "FAKE_QUANT", [real(50)], options("FakeQuant", min=-1.1, max=3.0, numBits=4)
    yield "BUCKETIZE", [fed([-3, -1, 0, 2, 9], np.float32)], options("Bucketize", boundaries=[-1, 0.5, 2]), ["int32"]


def windows():
    steps = [(1, 1, 1, 1), (2, 3, 1, 1), (1, 1, 2, 3)]
    for padding, (stride_h, stride_w, dilation_h, dilation_w) in itertools.product([SAME, VALID], steps):
        window = {"padding": padding, "strideH": stride_h, "strideW": stride_w, "fusedActivationFunction": RELU6}
        dilated = window | {"dilationHFactor": dilation_h, "dilationWFactor": dilation_w}
        x = real(2, 8, 9, 4)
        yield "CONV_2D", [x, weights(5, 3, 2, 4), weights(5)], options("Conv2D", **dilated)
        yield "CONV_2D", [x, weights(6, 3, 2, 2), weights(6)], options("Conv2D", **dilated)
        depthwise = options("DepthwiseConv2D", depthMultiplier=2, **dilated)
        yield "DEPTHWISE_CONV_2D", [x, weights(1, 3, 2, 8), weights(8)], depthwise
        for name in ["MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"]:
            yield name, [x], options("Pool2D", filterHeight=3, filterWidth=2, **window)
        volume = options("Conv3D", strideD=2, dilationDFactor=1, **dilated)
        yield "CONV_3D", [real(1, 5, 8, 9, 2), weights(2, 3, 2, 2, 3), weights(3)], volume
    for kernel, padding, short in itertools.product([1, 2, 3, 4], [SAME, VALID], [0, 1]):
        size = [n * s - short if padding == SAME else (n - 1) * s + kernel + short for n, s in [(4, 2), (5, 3)]]
        window = {"padding": padding, "strideH": 2, "strideW": 3, "fusedActivationFunction": RELU * short}
        operands = [[1, *size, 3], weights(3, kernel, kernel, 2), real(1, 4, 5, 2), weights(3)]
        yield "TRANSPOSE_CONV", operands, options("TransposeConv", **window)
        operands = [[1, 3 if padding == SAME else 5, *size, 3], weights(2, kernel, kernel, 3, 2), real(1, 3, 4, 5, 2)]
        yield "CONV_3D_TRANSPOSE", [*operands, weights(3)], options("Conv3D", strideD=1, dilationDFactor=2, **window)


def products():
    for keep, bias in itertools.product([False, True], [None, weights(5)]):
        settings = options("FullyConnected", keepNumDims=keep, fusedActivationFunction=RELU)
        yield "FULLY_CONNECTED", [real(2, 3, 4), weights(5, 4), bias], settings
    yield "FULLY_CONNECTED", [real(2, 3, 4), real(5, 12)], options("FullyConnected")
    for left, right in itertools.product([False, True], repeat=2):
        operands = [real(2, 1, *((4, 3) if left else (3, 4))), real(3, *((5, 4) if right else (4, 5)))]
        yield "BATCH_MATMUL", operands, options("BatchMatMul", adjX=left, adjY=right)


def reductions():
    names = ["MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"]
    for name, (axes, keep) in itertools.product(names, [([1, 2], True), ([-1, 0, 0], False), (1, False)]):
        yield name, [real(2, 3, 4, 5), axes], options("Reducer", keepDims=keep)
    for name in ["REDUCE_ANY", "REDUCE_ALL"]:
        yield name, [truth(9, 2), [1]], options("Reducer"), ["bool"]
    yield "ARG_MAX", [whole(5, 6, low=0, high=3), -1], options("ArgMax", outputType=4), ["int64"]
    yield "ARG_MIN", [real(5, 6), [0]], options("ArgMin", outputType=2), ["int32"]
    for exclusive, reverse in itertools.product([False, True], repeat=2):
        yield "CUMSUM", [real(3, 4, 2), -2], options("Cumsum", exclusive=exclusive, reverse=reverse)
    yield "TOPK_V2", [whole(3, 9, low=0, high=4), 4], None, ["int32", "int32"]
    for beta in [1.0, 0.4]:
        yield "SOFTMAX", [real(2, 3, 5)], options("Softmax", beta=beta)
    yield "LOG_SOFTMAX", [real(3, 5)]
    yield "L2_NORMALIZATION", [fed([[3, 4], [0, 0], [1e-7, 0]], np.float32)], options("L2Norm")


def shapes():
    x = real(2, 1, 3, 4)
    yield "RESHAPE", [x, [4, -1]]
    yield "RESHAPE", [x], options("Reshape", newShape=[-1, 2, 2])
    yield "RESHAPE", [real(1, 1)], options("Reshape", newShape=[0])
    yield "SQUEEZE", [real(1, 3, 1)], options("Squeeze")
    yield "SQUEEZE", [real(1, 3, 1)], options("Squeeze", squeezeDims=[-1])
    yield "EXPAND_DIMS", [x, -1]
    yield "TRANSPOSE", [x, [-1, 0, 2, 1]]
    yield "CONCATENATION", [x, real(2, 1, 5, 4), x], options("Concatenation", axis=-2)
    yield "PACK", [x, real(2, 1, 3, 4)], options("Pack", valuesCount=2, axis=-1)
    yield "UNPACK", [x], options("Unpack", num=3, axis=-2), ["float32"] * 3
    yield "SPLIT", [-1, x], options("Split", numSplits=2), ["float32"] * 2
    yield "SPLIT_V", [real(2, 9), [2, -1, 3], 1], options("SplitV", numSplits=3), ["float32"] * 3
    yield "TILE", [x, [1, 2, 2, 3]]
    yield "BROADCAST_TO", [x, [2, 2, 5, 3, 4]]
    yield "BROADCAST_ARGS", [[2, 1, 3], [4, 1]], None, ["int32"]
    yield "SHAPE", [x], options("Shape", outType=4), ["int64"]
    yield "RANK", [x], None, ["int32"]
    yield "FILL", [[2, 3], real()]
    yield "ZEROS_LIKE", [x]
    yield "RANGE", [9, -2, -3], None, ["int32"]
    yield "RANGE", [np.float32(0.5), np.float32(2), np.float32(0.4)]


def images():
    x = real(2, 4, 6, 8)
    margins = [[0, 1], [1, 2], [3, 0], [0, 2]]
    yield "PAD", [x, margins]
    yield "PADV2", [x, np.array(margins, np.int64), weights(1)]
    for mode in [0, 1]:
        yield "MIRROR_PAD", [x, margins], options("MirrorPad", mode=mode)
    modes = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
    for mode, size in itertools.product(modes, [[8, 12], [3, 1], [7, 11], [164, 74]]):
        yield "RESIZE_BILINEAR", [real(1, 4, 6, 3), size], options("ResizeBilinear", **mode)
        yield "RESIZE_NEAREST_NEIGHBOR", [real(1, 4, 6, 3), size], options("ResizeNearestNeighbor", **mode)
    yield "DEPTH_TO_SPACE", [x], options("DepthToSpace", blockSize=2)
    yield "SPACE_TO_DEPTH", [x], options("SpaceToDepth", blockSize=2)
    yield "SPACE_TO_BATCH_ND", [x, [2, 3], [[0, 2], [2, 1]]]
    yield "SPACE_TO_BATCH_ND", [real(2, 5, 3), [3], [[1, 0]]]
    yield "BATCH_TO_SPACE_ND", [real(12, 2, 3, 2), [2, 3], [[0, 1], [2, 1]]]
    yield "BATCH_TO_SPACE_ND", [real(6, 2, 3), [3], [[1, 0]]]


def indexing():
    x = real(3, 4, 5)
    yield "SLICE", [x, [1, 0, 2], [2, -1, -1]]
    yield "SLICE", [x, fed([1, 0, 2]), [2, 4, 1]]
    for masks in [{}, {"beginMask": 1, "endMask": 6}, {"shrinkAxisMask": 1}, {"ellipsisMask": 1}, {"newAxisMask": 2}]:
        yield "STRIDED_SLICE", [x, [1, -1, 0], [3, 0, 9], [1, -2, 2]], options("StridedSlice", **masks)
    yield "STRIDED_SLICE", [x, [1, 1, 2], [1, 2, 3], [1, 1, 1]], options("StridedSlice", offset=True)
    yield "REVERSE_V2", [x, [1, 2]]
    yield "REVERSE_SEQUENCE", [x, fed([4, 1, 3])], options("ReverseSequence", seqDim=2, batchDim=0)
    yield "REVERSE_SEQUENCE", [x, fed([3, 1, 2, 0, 3])], options("ReverseSequence", seqDim=0, batchDim=2)
    for axis, batch in [(0, 0), (-1, 0), (1, 1), (2, -1)]:
        yield "GATHER", [x, whole(3, 2, low=0, high=3)], options("Gather", axis=axis, batchDims=batch)
    yield "GATHER_ND", [x, whole(6, 2, low=0, high=3)]
    yield "EMBEDDING_LOOKUP", [fed([2, 0, 2]), weights(4, 5)]
    for axis in [-1, 0]:
        yield "ONE_HOT", [fed([[0, 2, -1], [3, 1, 9]]), 4, np.float32(5), np.float32(-1)], options("OneHot", axis=axis)
    yield "SCATTER_ND", [fed([[1], [3], [1]]), real(3, 2), [5, 2]]
    yield "SPARSE_TO_DENSE", [fed([[0, 1], [2, 0]]), [3, 2], real(2), np.float32(7)], options("SparseToDense")
    yield "SPARSE_TO_DENSE", [fed([1, 3]), [5], real(), np.float32(7)], options("SparseToDense")
    yield "SEGMENT_SUM", [real(4, 2), [0, 0, 1, 2]]
    for kind in ["SUM", "PROD", "MAX", "MIN"]:
        yield f"UNSORTED_SEGMENT_{kind}", [real(5, 2), fed([1, -3, 0, 1, 2]), 3]
        yield f"UNSORTED_SEGMENT_{kind}", [whole(3, 2), fed([2, 0, 2]), 4], None, ["int32"]
    yield "DYNAMIC_UPDATE_SLICE", [x, real(2, 3, 5), fed([-1, 3, 1])]
    yield "DYNAMIC_UPDATE_SLICE", [x, real(3, 1, 2), [0, 2, 1]]
    yield "MATRIX_DIAG", [real(2, 3)]
    yield "MATRIX_SET_DIAG", [x, real(3, 4)]
    yield "MATRIX_SET_DIAG", [real(5, 2), real(2)]


FAMILIES = [elementwise, windows, products, reductions, shapes, images, indexing]
CASES = [case for family in FAMILIES for case in family()]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_operator(case, tmp_path):
    assert_like_litert(single(*case), tmp_path)


@pytest.mark.parametrize(("padding", "kernel", "size"), [(SAME, 3, [8, 18]), (VALID, 3, [9, 18]), (SAME, 4, [8, 18])])
def test_mediapipe_transposed_convolution_equals_the_builtin(padding, kernel, size, tmp_path):
    x, filters, bias = real(1, 4, 6, 2), weights(3, kernel, kernel, 2), weights(3)
    settings = options("TransposeConv", padding=padding, strideH=2, strideW=3)
    builtin = single("TRANSPOSE_CONV", [[1, *size, 3], filters, x, bias], settings)
    expected = interpret(builtin.save(tmp_path), builtin.feeds)[0]
    packed = list(struct.pack("<3i", padding + 1, 3, 2))
    custom = single("Convolution2DTransposeBias", [x, filters, bias], customOptions=packed)
    assert_matches(run(custom.save(tmp_path), custom.feeds, tmp_path), expected)


def test_shapes_computed_from_an_open_input(tmp_path):
    model = Model()
    x = model.add(Fed(weights(2, 5, 3), {"shape": [1, 1, 3], "shapeSignature": [-1, -1, 3], "name": "x"}))
    shape = model.op("SHAPE", [x], options("Shape", outType=2), ["int32"])
    batch = model.op("STRIDED_SLICE", [*shape, [0], [1], [1]], options("StridedSlice", shrinkAxisMask=1), ["int32"])
    flat = model.op("PACK", [*batch, -1], options("Pack", valuesCount=2), ["int32"])
    model.give(*model.op("RESHAPE", [x, *flat]))
    assert_like_litert(model, tmp_path, "--input-shape", "x=2,5,3")


@pytest.mark.parametrize("radius", [1, 20])
def test_local_response_normalization(radius, tmp_path):
    """LiteRT's reference kernel drops the window's last channel, so this asks the kernel that users run."""
    settings = options("LocalResponseNormalization", radius=radius, bias=1.5, alpha=0.2, beta=0.7)
    model = single("LOCAL_RESPONSE_NORMALIZATION", [real(1, 2, 3, 6)], settings)
    assert_like_litert(model, tmp_path, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


@pytest.mark.parametrize("lengths", [[1, 16], [4, 8], [2, 32]])
def test_spectrum(lengths, tmp_path):
    model = Model()
    spectrum = model.op("RFFT2D", [real(2, 3, 12), lengths], results=["complex64"])
    flat = model.op("RESHAPE", [*spectrum, [2, -1]], results=["complex64"])
    for name in ["REAL", "IMAG", "COMPLEX_ABS"]:
        model.give(*model.op(name, flat))
    assert_like_litert(model, tmp_path, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
