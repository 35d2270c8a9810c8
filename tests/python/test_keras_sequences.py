"""Recurrent layers, attention and masks against Keras."""

import zipfile

import numpy as np
import pytest
import tensorflow as tf
from command import assert_matches, run
from keras_support import (
    BATCH,
    assert_same_as_keras,
    each_keras,
    keras3,
    predict,
    randomize,
    save,
    side_by_side,
    tensor,
)

# Padding at the start, in the middle and at the end, and a row that is all padding.
TOKENS = [np.array(rows, np.int32) for rows in ([[0, 0, 3, 4, 1], [3, 0, 4, 0, 0]], [[2, 5, 0, 1, 0], [0, 0, 0, 0, 0]])]


def embedded(keras):
    tokens = [tensor(keras, 5, dtype="int32") for _ in TOKENS]
    return tokens, [keras.layers.Embedding(6, 4, mask_zero=True)(x) for x in tokens]


def assert_masked_same(keras, tokens, outputs, work, **options):
    assert_same_as_keras(keras.Model(tokens, tf.nest.flatten(outputs)), work, TOKENS, **options)


@each_keras
def test_cells(keras, tmp_path):
    L = keras.layers
    layers = [
        L.SimpleRNN(3, activation="relu", return_sequences=True),
        L.GRU(2, return_state=True),
        L.GRU(2, reset_after=False, recurrent_activation="hard_sigmoid", go_backwards=True),
        L.LSTM(3, return_sequences=True, return_state=True, go_backwards=True),
        L.LSTM(2, use_bias=False, activation="softsign"),
        L.RNN(L.GRUCell(3)),
        L.LSTM(2, activation="selu"),
        L.GRU(3, activation="softmax", reset_after=False),
        L.GRU(3, recurrent_activation="mish", go_backwards=True),
        L.RNN([L.LSTMCell(3), L.SimpleRNNCell(2)], return_sequences=True),
        L.Bidirectional(L.LSTM(1, return_state=True)),
        L.Bidirectional(L.GRU(2, return_sequences=True), merge_mode=None),
        L.Bidirectional(L.SimpleRNN(2, return_sequences=True), merge_mode="ave"),
        L.Bidirectional(L.SimpleRNN(2), merge_mode="mul", backward_layer=L.GRU(2, go_backwards=True)),
    ]
    assert_same_as_keras(side_by_side(keras, (5, 4), layers), tmp_path)


@each_keras
def test_convolutional_lstm(keras, tmp_path):
    L = keras.layers
    layers = [
        L.ConvLSTM2D(2, (3, 2), padding="same", return_sequences=True, go_backwards=True),
        L.ConvLSTM2D(3, 2, strides=2, return_state=True),
    ]
    assert_same_as_keras(side_by_side(keras, (3, 5, 6, 2), layers), tmp_path)


@each_keras
def test_masks_in_recurrent_layers(keras, tmp_path):
    L = keras.layers
    tokens, (a, b) = embedded(keras)
    _, *states = L.LSTM(3, return_state=True)(a)
    outputs = [
        L.LSTM(3, return_sequences=True, return_state=True)(b, initial_state=states),
        L.GRU(3, go_backwards=True)(b, initial_state=states[0]),
        L.GRU(2, return_sequences=True, go_backwards=True)(a),
        L.SimpleRNN(2, return_sequences=True, zero_output_for_mask=True)(a),
        L.Bidirectional(L.SimpleRNN(2, return_sequences=True), merge_mode="sum")(a),
        L.Bidirectional(L.GRU(2, return_sequences=True, unroll=True))(a),
        L.SimpleRNN(2)(L.SimpleRNN(3, return_sequences=True)(a)),
        L.GlobalAveragePooling1D()(L.Bidirectional(L.SimpleRNN(2, return_sequences=True))(a)),
        L.Bidirectional(L.SimpleRNN(2))(L.Dense(3)(L.Dropout(0.5)(b))),
    ]
    assert_masked_same(keras, tokens, outputs, tmp_path, suffixes=[".keras"])


@each_keras
def test_masks_through_merges_and_models(keras, tmp_path):
    L = keras.layers
    tokens, (a, b) = embedded(keras)
    plain = L.Conv1D(4, 1)(a)  # a convolution drops the mask
    shared = keras.Sequential([tensor(keras, 5, 4), L.Dense(4), L.LayerNormalization()])
    merged = [merge()([a, b]) for merge in (L.Add, L.Multiply, L.Maximum, L.Concatenate)]
    merged += [L.Add()([a, plain]), L.Multiply()([a, plain]), L.Concatenate()([plain, a]), L.Concatenate(1)([a, b])]
    merged += [shared(a), shared(b), L.TimeDistributed(L.Dense(2))(a)]
    outputs = merged + [L.GlobalAveragePooling1D()(x) for x in merged]
    assert_masked_same(keras, tokens, outputs, tmp_path, suffixes=[".keras"])


@each_keras
def test_masking_in_a_sequential_model(keras, tmp_path):
    L = keras.layers
    layers = [L.Masking(7.0), L.TimeDistributed(L.Dense(3)), L.GRU(2, return_sequences=True)]
    x = np.random.default_rng(0).normal(size=(BATCH, 5, 4)).astype(np.float32)
    x[0, 1] = x[1, 3:] = x[0, 2, 1] = 7
    assert_same_as_keras(keras.Sequential([tensor(keras, 5, 4), *layers]), tmp_path, [x])


@each_keras
def test_attention(keras, tmp_path):
    L = keras.layers
    q, v, k, image = tensor(keras, 3, 4), tensor(keras, 5, 6), tensor(keras, 5, 4), tensor(keras, 3, 5, 4)
    outputs = [
        L.MultiHeadAttention(2, 3)(q, v),
        L.MultiHeadAttention(3, 2, value_dim=5, output_shape=(2, 3), use_bias=False)(q, v, key=k),
        L.MultiHeadAttention(2, 3)(v, v, use_causal_mask=True, return_attention_scores=True),
        L.MultiHeadAttention(2, 3)(image, image, return_attention_scores=True),
        L.MultiHeadAttention(2, 3, attention_axes=2)(image, image),
        L.Attention(use_scale=True)([q, v, k], return_attention_scores=True),
        L.Attention(use_scale=True, score_mode="concat")([k, k], use_causal_mask=True),
        L.AdditiveAttention()([q, k]),
    ]
    if keras is keras3:
        outputs += [
            L.GroupQueryAttention(3, 4, 2)(q, k),
            L.MultiHeadAttention(2, 3, use_gate=True, sliding_window=2)(k, k),
        ]
    assert_same_as_keras(keras.Model([q, v, k, image], tf.nest.flatten(outputs)), tmp_path)


def test_grouped_attention_as_early_keras_3_names_it(tmp_path):
    x = keras3.Input((4, 6), batch_size=1)
    model = keras3.Model(x, keras3.layers.GroupQueryAttention(3, 4, 2)(x, x))
    model.save(tmp_path / "new.keras")
    with zipfile.ZipFile(tmp_path / "new.keras") as new, zipfile.ZipFile(tmp_path / "old.keras", "w") as old:
        assert b'"GroupedQueryAttention"' in new.read("config.json")
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b'"GroupedQueryAttention"', b'"GroupQueryAttention"'))
    values = [np.random.default_rng(0).standard_normal((1, 4, 6), np.float32)]
    assert_matches(run(tmp_path / "old.keras", values, tmp_path), predict(model, values))


@each_keras
def test_masks_in_attention(keras, tmp_path):
    L = keras.layers
    tokens, (a, b) = embedded(keras)
    outputs = [
        L.MultiHeadAttention(2, 3)(a, b),
        L.MultiHeadAttention(2, 3, dropout=0.1)(a, a, use_causal_mask=True),
        L.GlobalAveragePooling1D()(L.MultiHeadAttention(2, 3)(a, a)),
        L.Attention()([a, b]),
        L.GlobalAveragePooling1D()(L.AdditiveAttention()([a, a])),
    ]
    assert_masked_same(keras, tokens, outputs, tmp_path, suffixes=[".keras"])


@each_keras
def test_attention_scores_carry_the_attention_mask(keras, tmp_path):
    L = keras.layers
    tokens, (a, b) = embedded(keras)
    plain = L.Dense(4)(L.Reshape((5, 4))(a))  # without the mask
    _, padded = L.MultiHeadAttention(2, 3)(a, b, return_attention_scores=True)
    _, causal = L.MultiHeadAttention(2, 3)(plain, plain, use_causal_mask=True, return_attention_scores=True)
    outputs = [L.Softmax()(padded), L.Softmax()(causal), L.Softmax()(L.Dense(5)(causal))]
    outputs += [L.GroupNormalization(groups)(scores) for groups in (1, 5) for scores in (padded, causal)]
    assert_masked_same(keras, tokens, outputs, tmp_path, suffixes=[".keras"])


@each_keras
@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_stateful_layer_carries_its_state_from_sample_to_sample(keras, suffix, tmp_path):
    model = keras.Sequential([tensor(keras, 3, 4), keras.layers.LSTM(2, stateful=True)])
    randomize(model)
    path = save(model, tmp_path / f"model{suffix}")
    x = np.random.default_rng(0).normal(size=(BATCH, 3, 4)).astype(np.float32)
    want = np.stack([predict(model, [x])[0] for _ in range(2)])
    assert not np.allclose(want[0], want[1])
    assert_matches(run(path, [np.stack([x, x])], tmp_path), [want])


def test_keras_3_writes_masks_into_an_h5_file_as_operations(tmp_path):
    tokens, (a, b) = embedded(keras3)
    assert_masked_same(keras3, tokens, keras3.layers.GRU(2)(keras3.layers.Add()([a, b])), tmp_path, suffixes=[".h5"])
