"""How masks travel in the versions of Keras that cannot be installed beside the current one."""

import numpy as np
import pytest
from command import assert_matches, run
from keras_files import layer, write_h5

X = np.float32([[[1, 2], [0, 0], [3, -1], [0.5, 1]]])
KEPT = np.array([True, False, True, True])
CHOSEN = np.array([True, True, False, True])


def tensor(name):
    return {"class_name": "__keras_tensor__", "config": {"keras_history": [name, 0, 0]}}


def results(version, work, *calls):
    """Of a model that masks x, shifts it so that no step is 0, and makes the calls, each (layer, args, kwargs)."""
    inputs = {"x": X, "chosen": CHOSEN[None]}
    layers = [
        {**layer("InputLayer", name, batch_shape=x.shape, dtype=str(x.dtype)), "inbound_nodes": []}
        for name, x in inputs.items()
    ]
    start = [
        (layer("Masking", "masked"), [tensor("x")], {}),
        (layer("Rescaling", "y", scale=1, offset=1), [tensor("masked")], {}),
    ]
    layers += [{**config, "inbound_nodes": [{"args": a, "kwargs": k}]} for config, a, k in [*start, *calls]]
    ports = {"input_layers": [[name, 0, 0] for name in inputs], "output_layers": [[layers[-1]["config"]["name"], 0, 0]]}
    path = write_h5(work / "model.h5", layer("Functional", "model", layers=layers, **ports), {}, version)
    return run(path, list(inputs.values()), work)


Y = X[0] + 1
POOL = layer("GlobalAveragePooling1D", "pool"), [tensor("last")], {"mask": None}


def attended(allowed):
    shares = np.exp(Y @ Y.T) * allowed
    return shares / shares.sum(-1, keepdims=True) @ Y * KEPT[:, None]


@pytest.mark.parametrize(("version", "masked"), [("3.0.5", False), ("3.3.3", False), ("3.4.0", True)])
@pytest.mark.parametrize(
    ("kind", "steps"),
    [("Add", 2 * Y), ("Average", Y), ("Maximum", Y), ("Concatenate", np.hstack([Y, Y])), ("Attention", attended(KEPT))],
)
def test_a_layer_that_takes_a_list_passes_a_mask_on_from_3_4(kind, steps, version, masked, tmp_path):
    got = results(version, tmp_path, (layer(kind, "last", trainable=True), [[tensor("y"), tensor("y")]], {}), POOL)
    assert_matches(got, [np.float32((steps[KEPT] if masked else steps).mean(0, keepdims=True))])


@pytest.mark.parametrize(("version", "passed"), [("3.3.3", KEPT), ("3.10.0", KEPT), ("3.11.0", CHOSEN)])
def test_an_explicit_mask_is_passed_on_from_3_11(version, passed, tmp_path):
    wrapper = layer("TimeDistributed", "last", layer=layer("Identity", "same"))
    got = results(version, tmp_path, (wrapper, [tensor("y")], {"mask": tensor("chosen")}), POOL)
    assert_matches(got, [Y[passed].mean(0, keepdims=True)])


@pytest.mark.parametrize(("version", "keys"), [("3.0.4", True), ("3.0.5", KEPT)])
def test_causal_attention_heeds_the_values_mask_from_3_0_5(version, keys, tmp_path):
    call = layer("Attention", "last"), [[tensor("y"), tensor("y")]], {"use_causal_mask": True}
    assert_matches(results(version, tmp_path, call), [np.float32(attended(np.tri(4) * keys)[None])])
