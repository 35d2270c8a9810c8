"""The operators that ONNX Runtime's optimisers write give its results."""

import numpy as np
import pytest
from command import refusal
from onnx import helper
from onnx_models import check, floats, ints, one_node, save

BATCH, LENGTH, HEADS, HIDDEN, PAST = 2, 5, 2, 8, 3
X, OTHER = floats(BATCH, LENGTH, HIDDEN), floats(BATCH, LENGTH, HIDDEN, seed=1)
GAMMA, BETA, BIAS = (floats(HIDDEN, seed=seed) for seed in range(3))
QKV, QKV_BIAS = floats(HIDDEN, 3 * HIDDEN) / 2, floats(3 * HIDDEN)
CACHE = floats(2, BATCH, HEADS, PAST, HIDDEN // HEADS)
SCALE = np.float32(0.01)


def integers(end, *shape, dtype=np.int32, start=0):
    return np.random.default_rng([end, *shape]).integers(start, end, shape).astype(dtype)


def fused(op, *arrays, unused=(), **options):
    """A model of one such node. The outputs at the positions `unused` are left out."""
    proto, inputs = one_node(op, 17, *arrays, domain="com.microsoft", **options)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for index in sorted(unused, reverse=True):
        proto.graph.node[0].output[index] = ""
        del proto.graph.output[index]
    return proto, inputs


MASKS = {
    "none": None,
    "ends": np.int32([3, 5]),
    "ends and starts": np.int32([4, 5, 1, 2]),
    "keys": np.int32([[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]]),
    "pairs": integers(2, BATCH, LENGTH, LENGTH) | np.eye(LENGTH, dtype=np.int32),
}


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_masks(mask, causal, tmp_path):
    # A mild penalty shows that it is added, and keeps the digits of a row that is all hidden.
    options = {"num_heads": HEADS, "unidirectional": causal, "mask_filter_value": -3.0, "variables": 4}
    check(*fused("Attention", X, QKV, QKV_BIAS, MASKS[mask], **options), tmp_path)
    if mask != "ends and starts":
        check(*fused("MultiHeadAttention", X, OTHER, -X, QKV_BIAS, MASKS[mask], **options), tmp_path)


IDS, SEGMENT_IDS = integers(11, BATCH, LENGTH), integers(2, BATCH, LENGTH)
WORDS, POSITIONS, SEGMENTS = floats(11, HIDDEN), floats(7, HIDDEN), floats(2, HIDDEN)
EMBEDDING = (WORDS, POSITIONS, SEGMENTS, GAMMA, BETA)
BYTE_EMBEDDING = [integers(256, *x.shape, dtype=np.uint8) for x in EMBEDDING]
BYTES = integers(256, *X.shape, dtype=np.uint8)
# Without VNNI, ONNX Runtime's sums saturate unless weights keep to 7 bits.
BYTE_WEIGHTS = integers(64, *QKV.shape, dtype=np.int8, start=-64)
COLUMN_SCALES, COLUMN_ZEROS = np.abs(QKV_BIAS) / 100, integers(5, 3 * HIDDEN, dtype=np.int8)
SCORE_BIAS = floats(1, HEADS, LENGTH, LENGTH)
IMAGE, KERNEL = floats(1, 3, 5, 5), floats(4, 3, 3, 3)
ANGLES = floats(9, 2), floats(9, 2, seed=1)

CASES = {
    "attention with a past": fused(
        "Attention", X, QKV, QKV_BIAS, np.int32([7, 8]), CACHE, num_heads=HEADS, unidirectional=1, outputs=2
    ),
    "attention with uneven parts": fused(
        "Attention", X, QKV, QKV_BIAS, None, None, SCORE_BIAS, num_heads=HEADS, qkv_hidden_sizes=[6, 6, 12], scale=0.3
    ),
    "quantised attention": fused(
        "QAttention",
        *(BYTES, BYTE_WEIGHTS, QKV_BIAS, SCALE, COLUMN_SCALES, MASKS["keys"], np.uint8(120), COLUMN_ZEROS),
        num_heads=HEADS,
    ),
    "heads with a past": fused(
        "MultiHeadAttention", X, OTHER, -X, None, None, None, *CACHE, num_heads=HEADS, unidirectional=1, outputs=3
    ),
    "heads with a score bias": fused("MultiHeadAttention", X, OTHER, -X, None, None, SCORE_BIAS, num_heads=HEADS),
    "heads across sequences": fused("MultiHeadAttention", X, floats(2, 3, 8), floats(2, 3, 6), num_heads=HEADS),
    "heads on cached keys": fused("MultiHeadAttention", X, *CACHE, QKV_BIAS, num_heads=HEADS),
    "embedding": fused("EmbedLayerNormalization", IDS, SEGMENT_IDS, *EMBEDDING, MASKS["keys"], outputs=3),
    "embedding by position": fused(
        "EmbedLayerNormalization", IDS, None, WORDS, POSITIONS, None, GAMMA, BETA, None, IDS[:1] % 7, outputs=2
    ),
    "quantised embedding": fused(
        "QEmbedLayerNormalization",
        *(IDS, SEGMENT_IDS, *BYTE_EMBEDDING, MASKS["keys"]),
        *np.float32([0.01, 0.02, 0.03, 0.04, 0.05]),
        *np.uint8([100, 110, 120, 130, 140]),
        epsilon=1e-5,
        outputs=2,
    ),
    "skip": fused("SkipLayerNormalization", X, OTHER, GAMMA, BETA, BIAS, epsilon=0.1, outputs=4, unused=(1, 2)),
    "skip with defaults": fused("SkipLayerNormalization", X / 1e3, OTHER[0] / 1e3, GAMMA),
    "skip rms": fused("SkipSimplifiedLayerNormalization", X, OTHER, GAMMA, BIAS, epsilon=0.1, outputs=4, unused=(1, 2)),
    "rms": one_node("SimplifiedLayerNormalization", 17, X, GAMMA, epsilon=0.1),
    "bias gelu": fused("BiasGelu", X, BIAS),
    "fast gelu": fused("FastGelu", X),
    "fast gelu with a bias": fused("FastGelu", X, BIAS),
    "quick gelu": fused("QuickGelu", X),
    "quick gelu as silu": fused("QuickGelu", X, alpha=1.0),
    "matmul": fused("FusedMatMul", X, OTHER, transB=1, alpha=0.5),
    "matmul across batches": fused(
        "FusedMatMul", floats(4, 2, 3, 5), floats(4, 2, 3, 6), transA=1, transBatchA=1, transBatchB=1
    ),
    "matmul of a vector": fused("FusedMatMul", BIAS, QKV, transA=1),
    "conv with a sum": fused("FusedConv", IMAGE, KERNEL, floats(4), floats(1, 4, 3, 3), activation="Relu"),
    "conv with a clip": fused("FusedConv", IMAGE, KERNEL, activation="Clip", activation_params=[-1.0, 2.0]),
    "conv with a slope": fused("FusedConv", IMAGE, KERNEL, activation="LeakyRelu", activation_params=[0.2]),
    **{
        f"gemm with {f}": fused("FusedGemm", X[0], QKV, activation=f)
        for f in ("Sigmoid", "Softplus", "Softsign", "Tanh")
    },
    "gemm with Elu": fused("FusedGemm", X[0], QKV, QKV_BIAS, activation="Elu", activation_alpha=0.7),
    "gemm with HardSigmoid": fused(
        "FusedGemm", X[0], QKV, activation="HardSigmoid", activation_alpha=0.3, activation_beta=0.4
    ),
    "rotary": fused("RotaryEmbedding", X, IDS.astype(np.int64) % 9, *ANGLES, variables=2),
    "rotary from an offset": fused("RotaryEmbedding", CACHE[0], ints(3), *ANGLES, interleaved=1, variables=2),
    "rotary in part": fused("RotaryEmbedding", X, ints(1), *ANGLES, num_heads=1, rotary_embedding_dim=4),
    "dynamic product": fused("DynamicQuantizeMatMul", X, BYTE_WEIGHTS, SCALE),
    "dynamic product by column": fused("DynamicQuantizeMatMul", X, BYTE_WEIGHTS, COLUMN_SCALES, COLUMN_ZEROS, QKV_BIAS),
    "integer product": fused(
        "MatMulIntegerToFloat", BYTES, BYTE_WEIGHTS, SCALE, COLUMN_SCALES, np.uint8(9), COLUMN_ZEROS, QKV_BIAS
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnxruntime(name, tmp_path):
    check(*CASES[name], tmp_path)


REFUSALS = {
    "do_rotary": fused("Attention", X, QKV, QKV_BIAS, num_heads=HEADS, do_rotary=1),
    "past_present_share_buffer": fused("Attention", X, QKV, QKV_BIAS, num_heads=HEADS, past_present_share_buffer=1),
    "mask of shape [8]": fused("Attention", X, QKV, QKV_BIAS, integers(5, 3 * BATCH + 2), num_heads=HEADS),
    "mask of shape [2,1,5,5]": fused("Attention", X, QKV, QKV_BIAS, MASKS["pairs"][:, None], num_heads=HEADS),
    "do not divide": fused("Attention", X, QKV, QKV_BIAS, num_heads=HEADS, qkv_hidden_sizes=[8, 8, 10]),
    "packed": fused("MultiHeadAttention", floats(2, 5, 2, 3, 4), num_heads=HEADS),
    "is missing": fused("EmbedLayerNormalization", IDS, SEGMENT_IDS, WORDS),
    "output 1": fused("SkipLayerNormalization", X, OTHER, GAMMA, outputs=2),
    "'ScaledTanh'": fused("FusedGemm", X[0], QKV, activation="ScaledTanh"),
    "lacks a parameter": fused("FusedConv", IMAGE, KERNEL, activation="Clip"),
    "is_packed_batching": fused("RotaryEmbedding", X, ints(0), *ANGLES, is_packed_batching=1),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusal_names_the_cause(cause, tmp_path):
    assert cause in refusal("compile", save(REFUSALS[cause][0], tmp_path), "-o", tmp_path / "model.tenon")
