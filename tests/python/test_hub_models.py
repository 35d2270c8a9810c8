"""Pretrained models from Hugging Face give ONNX Runtime's results. Run these with `make test-hub`."""

import hub_models
import numpy as np
import onnxruntime
import pytest
from command import assert_matches, run, tenon
from onnx_models import floats

pytestmark = pytest.mark.slow

TOKENS, WORDS = 128, 90
SENTENCE_OPTIONS = [
    word
    for name in ("input_ids", "attention_mask", "token_type_ids")
    for word in ("--input-shape", f"{name}=1,{TOKENS}")
]


def padded_sentence():
    mask = (np.arange(TOKENS) < WORDS).astype(np.int64)[None]
    words = np.random.default_rng(0).integers(1000, 30000, mask.shape)
    return {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def reference(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


@pytest.mark.parametrize("exporter", hub_models.EXPORTERS)
@pytest.mark.parametrize("name", hub_models.INPUT_SHAPES)
def test_pytorch_export(name, exporter, tmp_path):
    path, x = hub_models.exported(name, exporter), floats(*hub_models.INPUT_SHAPES[name])
    for got, want in zip(run(path, [x], tmp_path), reference(path, {"x": x}), strict=True):
        # One row of logits shares one scale, and has no columns to show it.
        assert_matches([got], [want], floor=1e-4 * float(np.abs(want).mean()))


@pytest.mark.parametrize("source", [hub_models.minilm, hub_models.fused_minilm])
def test_minilm(source, tmp_path):
    path, inputs = source(), padded_sentence()
    assert_matches(run(path, inputs.values(), tmp_path, *SENTENCE_OPTIONS), reference(path, inputs))


@pytest.mark.parametrize("source", [hub_models.minilm, hub_models.fused_minilm])
def test_dynamically_quantized_minilm(source, tmp_path):
    """One last bit can round an activation the other way, and later layers spread that. So the measure is the error
    that quantisation itself makes: Tenon is nearer than that to ONNX Runtime, and as near as it to the float model."""
    path, inputs = hub_models.quantized(source()), padded_sentence()
    (exact,), (theirs,) = reference(source(), inputs), reference(path, inputs)
    (ours,) = run(path, inputs.values(), tmp_path, *SENTENCE_OPTIONS)
    their_error = np.linalg.norm(theirs - exact)
    assert np.linalg.norm(ours - theirs) < their_error
    assert np.linalg.norm(ours - exact) < 1.1 * their_error


def test_minilm_formulas_are_recognised():
    graph = tenon("inspect", hub_models.minilm(), "--dump", "graph", *SENTENCE_OPTIONS)
    assert [graph.count(f"= {op} ") for op in ("normalize", "elementwise gelu", "softmax")] == [13, 6, 6]
