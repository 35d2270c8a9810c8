"""Decoders of language models, against ONNX Runtime."""

import numpy as np
import pytest
from command import assert_matches, describe, refusal, run, tenon
from onnx_models import floats, ints, model, node, onnxruntime_results, save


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
