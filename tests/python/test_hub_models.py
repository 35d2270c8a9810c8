"""Pretrained models give ONNX Runtime's results, and the examples that use them work. Run with `make test-hub`."""

import importlib
import re
import sys
import wave

import hub_models
import numpy as np
import onnxruntime
import pytest
from command import ROOT, assert_matches, output, run, tenon
from module import FOLDER as MODULE_FOLDER
from module import tenon as library
from onnx_models import floats
from PIL import Image, ImageDraw, ImageFont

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


def test_smollm2_decodes_from_one_small_bundle(tmp_path):
    path, bundle = hub_models.smollm2() / "model.onnx", tmp_path / "model.tenon"
    sizes = ["--size", "sequence_length=1..32", "--size", "past_sequence_length=0..63"]
    tenon("compile", path, "-o", bundle, "--feed", "present.*=past_key_values.*", *sizes)
    assert bundle.stat().st_size < 560e6
    model, session = library.load(bundle), onnxruntime.InferenceSession(path)
    cache = {port.name: np.zeros((1, 3, 0, 64), np.float32) for port in session.get_inputs() if "past" in port.name}

    def inputs(start, end):
        positions = np.arange(start, end)[None]
        return {"input_ids": 300 + 7 * positions, "attention_mask": np.ones((1, end), int), "position_ids": positions}

    for start, end in (0, 32), (32, 33), (33, 62), (62, 63), (63, 64):
        if start > 32:
            with pytest.raises(library.InputError, match="the cache is full.*past_sequence_length from 0 to 63"):
                model.run(**inputs(start, 65))
        logits, *presents = session.run(None, inputs(start, end) | cache)
        cache = dict(zip(cache, presents, strict=True))
        assert_matches(model.run(**inputs(start, end)), [logits], floor=1e-4 * float(np.abs(logits).mean()))


EXAMPLES = ROOT / "examples/python"
SENTENCE = "The quick brown fox jumps over the lazy dog. Please call me back tomorrow morning."


def example(name, *args):
    return output(sys.executable, EXAMPLES / f"{name}.py", *args, env={"PYTHONPATH": str(MODULE_FOLDER)})


@pytest.mark.parametrize("scale", [1, 3])
def test_reading_a_page(scale, tmp_path):
    page = Image.new("RGB", (900 * scale, 410 * scale), "white")
    parts = [(40, 30, 44, "Invoice 2048"), (40, 130, 20, SENTENCE), (40, 300, 28, "Total"), (700, 298, 28, "$117.50")]
    for x, y, size, text in parts:
        ImageDraw.Draw(page).text((x * scale, y * scale), text, "black", ImageFont.load_default(size * scale))
    page.save(tmp_path / "page.png")
    lines = example("read_page", *hub_models.ppocr(), tmp_path / "page.png").splitlines()
    assert lines == ["Invoice 2048", SENTENCE, "Total $117.50"]


def onnxruntime_transcript(folder, sound, language):
    """With Transformers' features and tokeniser, and the decoder that has no cache."""
    import transformers

    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai/whisper-tiny")
    config = transformers.GenerationConfig.from_pretrained(folder)
    features = extractor(sound, sampling_rate=16000, return_tensors="np").input_features
    (encoded,) = reference(folder / "encoder_model.onnx", {"input_features": features})
    decoder = onnxruntime.InferenceSession(folder / "decoder_model.onnx")
    tokens = tokenizer.convert_tokens_to_ids(
        ["<|startoftranscript|>", f"<|{language}|>", "<|transcribe|>", "<|notimestamps|>"]
    )
    while tokens[-1] != config.eos_token_id:
        (logits,) = decoder.run(["logits"], {"input_ids": [tokens], "encoder_hidden_states": encoded})
        logits[..., config.suppress_tokens] = -np.inf
        tokens.append(int(logits[0, -1].argmax()))
    return tokenizer.decode(tokens, skip_special_tokens=True).strip()


@pytest.mark.parametrize(("language", "text"), [("en", SENTENCE), ("de", "Schöne Grüße aus München.")])
def test_transcribing(language, text, tmp_path, monkeypatch):
    path, folder = tmp_path / "speech.wav", hub_models.whisper()
    output("espeak-ng", "-v", language, "-s", "140", "-w", path, text)
    monkeypatch.syspath_prepend(EXAMPLES)
    want = onnxruntime_transcript(folder, importlib.import_module("transcribe").read_wav(path), language)
    assert len(want) > len(text) / 2
    assert example("transcribe", folder, path, "--language", language).strip() == want


def test_speech_is_understood(tmp_path):
    path = tmp_path / "speech.wav"
    example("speak", hub_models.piper(), SENTENCE, path)
    with wave.open(str(path)) as file:
        assert 3 < file.getnframes() / file.getframerate() < 8
    heard = example("transcribe", hub_models.whisper(), path)
    assert re.findall(r"\w+", heard.lower()) == re.findall(r"\w+", SENTENCE.lower())
