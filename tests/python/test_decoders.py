"""Decoders of language models, against ONNX Runtime."""

import re

import decoder_models
import numpy as np
import pytest
from command import assert_matches, describe, refusal, run, tenon
from module import tenon as library
from onnx import TensorProto, helper
from onnx_models import floats, ints, literal_session, model, node, onnxruntime_results, save

SIZES = ["batch_size=1..2", "sequence_length=1..7", "past_sequence_length=0..30"]
FEED = "present_*=past_*"


def decoder_inputs(proto, past, new, padding):
    """Those of one step, apart from the cache. The second sequence starts with some padding."""
    random = np.random.default_rng(past)
    mask = np.ones((2, past + new), np.int64)
    mask[1, :padding] = 0
    heard = (2, decoder_models.HEADS, decoder_models.FRAMES, decoder_models.HEAD_SIZE)
    arrays = {
        "input_ids": random.integers(0, decoder_models.WORDS, (2, new)),
        "attention_mask": mask,
        "position_ids": np.tile(np.arange(past, past + new), (2, 1)),
        "heard_k": floats(*heard),
        "heard_v": floats(*heard, seed=1),
    }
    return {port.name: arrays[port.name] for port in proto.graph.input if port.name in arrays}


def empty_cache(proto, length=0):
    pasts = [port for port in proto.graph.input if port.name.startswith("past")]
    heads = pasts[0].type.tensor_type.shape.dim[1].dim_value
    return {port.name: np.zeros((2, heads, length, decoder_models.HEAD_SIZE), np.float32) for port in pasts}


def check_decoding(proto, models, counts, padding=0, buffer=0):
    """The models may keep their caches or take them."""
    session, cache, past = literal_session(proto.SerializeToString()), empty_cache(proto, buffer), 0
    got, want = [[] for _ in models], []
    for new in counts:
        inputs = decoder_inputs(proto, past, new, padding)
        for logits, each in zip(got, models, strict=True):
            logits.append(each.run(**inputs, **(cache if len(each.outputs) > 1 else {}))[0])
        logits, *presents = session.run(None, inputs | cache)
        want.append(logits)
        cache, past = dict(zip(cache, presents, strict=True)), past + new
    for logits in got:
        assert_matches([np.concatenate(logits, 1)], [np.concatenate(want, 1)])


def steps_on_states(path, sizes):
    """The kinds of step that read a cache, and those that write one."""
    program = tenon("inspect", path, *(f"--size={size}" for size in sizes), "--feed", FEED, "--dump", "program")
    caches = {
        name for name, size in re.findall(r"^(\$\d+) (\d+) bytes, own", program, re.MULTILINE) if int(size) > 4000
    }
    steps = [
        (kind, operands.split()) for kind, operands in re.findall(r"^\d+: (?:open )?(\w+)(.*)", program, re.MULTILINE)
    ]
    return [{kind for kind, words in steps if any(mark + name in words for name in caches)} for mark in ("", "->")]


@pytest.mark.parametrize("spelling", [*decoder_models.SPELLINGS, "whisper"])
def test_decoding_reads_the_cache_where_it_lies(spelling, tmp_path):
    proto = decoder_models.whisper() if spelling == "whisper" else decoder_models.llama(spelling)
    path, is_genai = save(proto, tmp_path), "genai" in spelling
    sizes = SIZES + ["total_sequence_length=1..37"] * is_genai
    models = [library.compile(path, size=sizes, feed=FEED), library.compile(path, size=sizes)]
    # ONNX Runtime's own operator takes several tokens only at first, unless there is one sequence.
    counts = [6, 1, 1, 1] if is_genai else [6, 1, 1, 3, 7, 1]
    check_decoding(proto, models, counts, padding=2)
    models[0].reset_state()
    check_decoding(proto, models[:1], [1, 1, 1])
    readers, writers = steps_on_states(path, sizes)
    assert readers == ({"matmul"} if spelling == "capped" else {"attention"}) and writers <= {"copy", "map", "scatter"}


def test_a_mask_named_for_one_new_token_takes_several(tmp_path):
    proto = decoder_models.llama("sdpa")
    proto.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "past_sequence_length + 1"
    path = save(proto, tmp_path)
    check_decoding(proto, [library.compile(path, size=SIZES, feed=FEED)], [6, 1, 7, 7, 7, 3], padding=2)
    assert steps_on_states(path, SIZES)[0] == {"attention"}


def test_a_cache_that_does_not_start_empty_is_pointed_out(tmp_path):
    path = save(decoder_models.llama("sdpa"), tmp_path)
    with pytest.warns(library.TenonWarning, match="give past_sequence_length the range 0..30"):
        library.compile(path, size=[*SIZES[:2], "past_sequence_length=1..30"], feed=FEED)


def test_group_query_attention_fills_a_fixed_buffer_in_place(tmp_path):
    proto = decoder_models.llama("genai")
    path = save(proto, tmp_path)
    sizes = ["batch_size=2", "sequence_length=1..7", "past_sequence_length=32", "total_sequence_length=1..32"]
    check_decoding(proto, [library.compile(path, size=sizes, feed=FEED)], [6, 1, 1], padding=2, buffer=32)
    assert steps_on_states(path, sizes) == [{"attention"}, {"scatter"}]


@pytest.mark.parametrize("buffer", ["0..8", "8"])
def test_a_failed_step_leaves_a_grouped_cache_usable(buffer, tmp_path):
    proto = decoder_models.llama("genai")
    sizes = ["batch_size=2", "sequence_length=1..7", f"past_sequence_length={buffer}", "total_sequence_length=1..37"]
    disturbed, calm = (library.compile(save(proto, tmp_path), size=sizes, feed=FEED) for _ in range(2))
    for each in disturbed, calm:
        each.run(**decoder_inputs(proto, 0, 6, 0))
    # Too many tokens, a mask that is too long, one that is too short, and a sequence with no token at all.
    for past, new, padding in (6, 3, 0), (9, 1, 0), (-1, 2, 0), (6, 1, 7):
        inputs = decoder_inputs(proto, 0, new, 0) | {"attention_mask": np.ones((2, past + new), np.int64)}
        inputs["attention_mask"][1, :padding] = 0
        with pytest.raises(library.Error):
            disturbed.run(**inputs)
    inputs = decoder_inputs(proto, 6, 1, 0)
    np.testing.assert_array_equal(disturbed.run(**inputs)[0], calm.run(**inputs)[0])


def tied_model(table, head):
    nodes = [node("Gather", ["table", "ids"], ["x"]), node("MatMul", ["x", "head"], ["y"])]
    return model(nodes, {"ids": ints(0, 0, 0, 0)}, ["x", "y"], {"table": table, "head": head})


@pytest.mark.parametrize(("words", "differs"), [(2048, False), (2051, False), (2051, True)])
def test_tied_embeddings_are_stored_once(words, differs, tmp_path):
    table, ids, bundle = floats(words, 40), ints(0, words - 1, -words, -18), tmp_path / "model.tenon"
    head = table.T.copy()
    head[-1, -1] += differs
    proto = tied_model(table, head)
    tenon("compile", save(proto, tmp_path), "-o", bundle)
    assert bundle.stat().st_size // table.nbytes == 1 + differs
    assert describe(save(proto, tmp_path))["flash_bytes"] == bundle.stat().st_size
    got = run(bundle, [ids], tmp_path)
    np.testing.assert_array_equal(got[0], table[ids])
    assert_matches(got, onnxruntime_results(proto, {"ids": ids}))
    for outside in words, -words - 1:
        np.save(tmp_path / "outside.npy", ints(0, 0, outside, 0))
        assert "an index is out of range" in refusal("run", bundle, tmp_path / "outside.npy")


def group_query_attention(new, past, lengths, *, packed=False, pairs=0, extra=(), **attributes):
    """One node whose sequences end up with these lengths, and its inputs. `extra` are those after the sines."""
    batch, size = len(lengths), 32
    arrays = [floats(batch, new, heads * size, seed=seed) for seed, heads in enumerate([10] if packed else [6, 2, 2])]
    arrays += [None] * (2 * packed) + [None if past is None else floats(batch, 2, past, size, seed=s) for s in (0, 1)]
    arrays += [np.int32(lengths) - 1, np.array(max(*lengths, new), np.int32)]
    arrays += [f(floats(20, pairs)) if pairs else None for f in (np.cos, np.sin)] + list(extra)
    names = ["" if x is None else f"x{i}" for i, x in enumerate(arrays)]
    inputs = {name: x for name, x in zip(names, arrays, strict=True) if name}
    outputs, total = ["y", "keys", "values"], {"x6": inputs.pop("x6")}
    attributes |= {"domain": "com.microsoft", "num_heads": 6, "kv_num_heads": 2, "do_rotary": int(pairs > 0)}
    proto = model([node("GroupQueryAttention", names, outputs, **attributes)], inputs, outputs, total)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return proto, inputs


# The new tokens, the length of the past's buffer, and each sequence's length afterwards.
CACHES = {
    "no past": (5, None, [5, 5]),
    "empty past": (5, 0, [5]),
    "padded prompt": (5, None, [5, 2]),
    "prompt into a buffer": (5, 12, [4, 5]),
    "growing": (1, 7, [8, 8]),
    "growing unevenly": (1, 7, [8, 3]),
    "growing by several": (6, 7, [13]),
    "buffer": (1, 12, [4, 9]),
    "several into a buffer": (3, 12, [9]),
}


def check_grouped(work, new, past, lengths, **settings):
    proto, inputs = group_query_attention(new, past, lengths, **settings)
    got, want = run(save(proto, work), inputs.values(), work), onnxruntime_results(proto, inputs)
    for y, keys, values in got, want:  # padding, and the rest of the cache, are unspecified
        for sequence, length in enumerate(lengths):
            y[sequence, length:] = keys[sequence, :, length:] = values[sequence, :, length:] = 0
    assert_matches(got, want, floor=1e-5)


@pytest.mark.parametrize("cache", CACHES)
def test_group_query_attention(cache, tmp_path):
    new, _, lengths = sizes = CACHES[cache]
    positions = np.random.default_rng(0).integers(0, 12, (len(lengths), new))
    for settings in [
        {},
        {"pairs": 16, "packed": True, "local_window_size": 3, "scale": 0.3},
        {"pairs": 8, "rotary_interleaved": 1, "softcap": 1.5, "smooth_softmax": 1},
        {"pairs": 16, "softcap": 2.0, "extra": [positions, floats(1, 6, new, max(lengths)), floats(6)]},
    ]:
        check_grouped(tmp_path, *sizes, **settings)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"causal": 0}, "causal=0"),
        ({"sliding_window_cache": 1}, "sliding_window_cache"),
        ({"qk_output": 1}, "qk_output"),
        ({"k_quant_type": "PER_TENSOR"}, "quantised cache"),
        ({"extra": [None] * 5 + [floats(32)] * 2}, "q_norm_weight"),
        ({"pairs": 24}, "must fit"),
    ],
)
def test_group_query_attention_refuses_by_name(settings, words, tmp_path):
    proto, _ = group_query_attention(1, 7, [8], **settings)
    assert words in refusal("compile", save(proto, tmp_path), "-o", tmp_path / "model.tenon")


@pytest.mark.parametrize("last", [-1, 9])
def test_a_length_outside_the_total_fails_the_run(last, tmp_path):
    proto, inputs = group_query_attention(1, 12, [9])
    inputs["x5"][0] = last
    for name, x in inputs.items():
        np.save(tmp_path / f"{name}.npy", x)
    assert "out of range" in refusal("run", save(proto, tmp_path), *(tmp_path / f"{name}.npy" for name in inputs))


def test_the_total_length_may_be_data(tmp_path):
    proto, inputs = group_query_attention(1, 7, [8], pairs=16)
    proto.graph.initializer.pop()
    proto.graph.input.append(helper.make_tensor_value_info("x6", TensorProto.INT32, []))
    compiled = library.compile(save(proto, tmp_path))
    for total in 8, 4:
        inputs |= {"x5": np.int32([total - 1]), "x6": np.array(total, np.int32)}
        got, want = compiled.run(**inputs), onnxruntime_results(proto, inputs)
        assert [x.shape for x in got] == [x.shape for x in want]
        assert_matches(got[:1], want[:1], floor=1e-5)
    with pytest.raises(library.Error):
        compiled.run(**inputs | {"x6": np.array(9, np.int32)})


def test_a_fixed_state_is_not_fed_another_shape_of_its_size():
    arrays = {"x": floats(2, 3), "past": floats(2, 3)}
    proto = model([node("Neg", ["past"], ["y"]), node("Relu", ["x"], ["present"])], arrays, ["y", "present"])
    for value in proto.graph.input[0], proto.graph.output[1]:
        for dim, name in zip(value.type.tensor_type.shape.dim, ("rows", "columns"), strict=False):
            dim.dim_param = name
    source, feed = proto.SerializeToString(), "present=past"
    with pytest.raises(library.Error, match=r"'present' is float32\[rows,columns\], but input 'past'"):
        library.compile(source, size=["rows=1..3", "columns=1..3"], feed=feed)
    compiled = library.compile(source, size=["rows=1..3", "columns=3"], feed=feed)
    compiled.run(arrays["x"])
    with pytest.raises(library.Error, match="sizes disagree"):
        compiled.run(floats(3, 3))
    np.testing.assert_array_equal(compiled.run(arrays["x"])[0], -np.maximum(arrays["x"], 0))
