"""Seeded random Keras models: layers wired with merges, attention, masks, states, nesting and sharing."""

import itertools
import json
import math
import warnings
import zipfile
from dataclasses import dataclass

import h5py
import numpy as np
import tensorflow as tf
from keras_random_layers import Draw, bidirectional, random_layer, recurrent_layer
from keras_random_operations import random_operation
from keras_support import predict, randomize, save

MAX_ELEMENTS = 1500
VOCABULARY = 6


class Unusable(Exception):
    """What was drawn is too large, is saved wrongly, or gives results that cannot be compared."""


# Keras has many ways to say that it cannot build or run a combination of options.
REDRAW = (Unusable, ValueError, TypeError, IndexError, AttributeError, NotImplementedError, tf.errors.OpError)


def shape_of(x):
    return tuple(x.shape[1:])


class Wiring:
    """The body of one functional model, which grows a step at a time."""

    def __init__(self, d, tensors, reusable, depth=0):
        self.d, self.tensors, self.reusable, self.depth = d, list(tensors), reusable, depth
        self.ends = []
        self.stateful = False

    def like(self, x):
        """A tensor of the shape of x, if possible another one."""
        others = [y for y in self.tensors if shape_of(y) == shape_of(x) and y is not x]
        return self.d.choice(others) if others and self.d.flag(0.8) else self.d.layers.Dense(x.shape[-1])(x)

    def call(self, layer, x):
        result = layer(x)
        self.reusable.append((layer, shape_of(x)))
        return result

    def plain(self, x):
        return self.call(random_layer(self.d, shape_of(x)), x)

    def shared(self, x):
        fitting = [layer for layer, shape in self.reusable if shape == shape_of(x)]
        return self.d.choice(fitting)(x) if fitting else [self.plain(x), self.reusable[-1][0](self.like(x))]

    def operation(self, x):
        return random_operation(self.d, x, self.like(x))

    def merge(self, x):
        d, L = self.d, self.d.layers
        inputs = [x, self.like(x)]
        if d.flag(0.25):
            return d.pick(L.Subtract, lambda: L.Dot(d.randint(1, len(shape_of(x))), normalize=d.flag()))()(inputs)
        inputs += [self.like(x) for _ in range(d.flag(0.3))]
        if d.flag(0.3):
            return L.Concatenate(d.pick(-1, d.axis(shape_of(x))))(inputs)
        return d.pick(L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum)()(inputs)

    def nested(self, x):
        d, shape = self.d, shape_of(x)
        if d.flag(0.4):
            return self.call(sequential(d, d.keras.Input(shape), declared=d.flag()), x)
        inputs = [d.keras.Input(shape) for _ in range(d.randint(1, 2))]
        inner = Wiring(d, inputs, self.reusable, self.depth + 1)
        inner.grow(d.randint(1, 3))
        model = d.keras.Model(alone(inputs), alone(inner.outputs()))
        if d.flag(0.3):
            model.trainable = False
        return self.call(model, x) if len(inputs) == 1 else model([x, self.like(x)])

    def attention(self, x):
        d, L = self.d, self.d.layers
        value, is_sequence = d.pick(x, self.like(x)), len(shape_of(x)) == 2
        arguments = {"use_causal_mask": is_sequence and d.flag(0.3), "return_attention_scores": d.flag(0.2)}
        key = self.like(x) if d.flag(0.3) else None
        if is_sequence and d.flag(0.35):
            layer = L.AdditiveAttention(d.flag()) if d.flag(0.3) else L.Attention(d.flag(), d.pick("dot", "concat"))
            return layer([x, value] + [key] * (key is not None), **arguments)
        options = {"use_bias": d.flag(0.8), "dropout": d.pick(0.0, 0.1)}
        if is_sequence and d.is_3 and d.flag(0.3):
            options |= {"use_gate": d.flag(), "sliding_window": d.pick(None, 2)}
        if is_sequence and d.is_3 and d.flag(0.3):
            groups = d.randint(1, 2)
            layer = L.GroupQueryAttention(d.randint(1, 3), groups * d.randint(1, 3), groups, **options)
        else:
            options |= {"output_shape": d.pick(None, (3,)), "attention_axes": d.pick(None, (1,))}
            layer = L.MultiHeadAttention(d.randint(1, 3), d.randint(1, 4), d.pick(None, 2), **options)
        return layer(x, value, key=key, **arguments)

    def with_states(self, x):
        d = self.d
        options = {"return_sequences": d.flag(), "return_state": True}
        if self.depth == 0 and x.shape[0] and d.flag(0.4):
            self.stateful = True
            return recurrent_layer(d, d.randint(1, 4), stateful=True, **options)(x)
        layer = bidirectional(d, [None], **options) if d.flag(0.3) else recurrent_layer(d, d.randint(1, 4), **options)
        results = layer(x)
        states = results[2 if getattr(layer, "merge_mode", "") is None else 1 :]
        return [results[0], layer(self.like(x), initial_state=states)] if d.flag() else results

    def masked_reader(self, x):
        d = self.d
        return d.layers.GlobalAveragePooling1D()(x) if d.flag() else recurrent_layer(d, 2, return_sequences=d.flag())(x)

    def step(self, x):
        rank = len(shape_of(x))
        # Not x's own mask: where Keras has dropped one, Tenon must drop it too.
        masked = any(getattr(y, "_keras_mask", None) is not None for y in self.tensors)
        weights = {
            self.plain: 12,
            self.shared: 2,
            self.operation: 3,
            self.merge: 3,
            self.nested: 2 * (self.depth < 3),
            self.attention: {2: 3, 3: 0.5}.get(rank, 0),
            self.with_states: 2 * (rank == 2),
            self.masked_reader: 6 * (rank == 2 and masked),
        }
        return tf.nest.flatten(self.d.choices(list(weights), list(weights.values()))[0](x))

    def grow(self, steps):
        for _ in range(steps):
            x = self.tensors[-1] if self.d.flag(0.6) else self.d.choice(self.tensors)
            results = self.step(x)
            if any(
                None in shape_of(y) or not 0 < math.prod(shape_of(y)) <= MAX_ELEMENTS * self.d.width for y in results
            ):
                raise Unusable
            self.ends = [y for y in self.ends if y is not x or self.d.flag(0.2)] + results
            self.tensors += [y for y in results if 1 <= len(shape_of(y)) <= 4]

    def outputs(self):
        return self.d.sample(self.ends, len(self.ends))


def alone(items):
    return items[0] if len(items) == 1 else items


def sequential(d, x, *first, declared=True):
    layers, shape = list(first), shape_of(x)
    for layer in first:
        shape = layer.compute_output_shape((None, *shape))[1:]
    for _ in range(d.randint(1, 3)):
        layers.append(random_layer(d, tuple(shape)))
        shape = layers[-1].compute_output_shape((None, *shape))[1:]
        if not 1 <= len(shape) <= 4 or None in shape or not 0 < math.prod(shape) <= MAX_ELEMENTS * d.width:
            raise Unusable
    return d.keras.Sequential([x] * declared + layers)


class Source:
    """An input, the layer that must come first if there is one, and data for it."""

    def __init__(self, d, kind, shape, batch):
        self.kind, self.shape = kind, shape[:1] if kind == "tokens" else shape
        self.dtype = "int32" if kind == "tokens" and d.flag() else "float32"
        self.input = d.keras.Input(self.shape, batch_size=batch, dtype=self.dtype)
        self.padding = d.pick(0.0, -2.0) if kind == "padded" else 0
        self.first = []
        if kind == "tokens":
            self.first = [d.layers.Embedding(VOCABULARY, shape[1], mask_zero=d.flag(0.8))]
        elif kind == "padded":
            self.first = [d.layers.Masking(self.padding)]

    def tensor(self):
        return self.first[0](self.input) if self.first else self.input

    def data(self, random, batch):
        shape = (batch, *self.shape)
        values = random.integers(1, VOCABULARY, shape) if self.kind == "tokens" else random.normal(0, 1.5, shape)
        if self.kind != "plain":
            values[random.random(shape[:2]) < 0.35] = self.padding
        return values.astype(self.dtype)


@dataclass
class Case:
    model: object
    runs: list  # the inputs of each; there are two if the model is stateful
    results: list


def saved_config(path):
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return json.loads(file.attrs["model_config"])["config"]
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("config.json"))["config"]


def layers_named(nest):
    if isinstance(nest, dict):
        nest = list(nest.values())
    if not isinstance(nest, list):
        return set()
    is_reference = [type(item) for item in nest[:3]] == [str, int, int] and nest[1] >= 0
    return set(nest[:1] if is_reference else []).union(*map(layers_named, nest))


def refers_outside(config):
    """Keras 2 can list a shared layer's call in the wrong model, and then fails to load its own file."""
    layers = config.get("layers", [])
    named = layers_named([layer.get("inbound_nodes") for layer in layers])
    missing = named - {layer["config"]["name"] for layer in layers}
    return bool(missing) or any(refers_outside(layer["config"]) for layer in layers)


def draw_case(d, path):
    batch = d.randint(1, 3)
    fixed_batch = d.pick(batch, None)
    rank = d.pick(1, 2, 2, 2, 2, 3, 3, 3, 4)
    *space, channels = d.sample(range(2, 6 if rank == 4 else 8), rank)
    shape = (*space, channels * d.width)
    kinds = ["plain", "tokens", "padded"] if rank == 2 else ["plain"]
    sources = [Source(d, d.choice(kinds), shape, fixed_batch) for _ in range(d.pick(1, 1, 2))]
    if len(sources) == 1 and d.flag(0.25):
        model, stateful = sequential(d, sources[0].input, *sources[0].first), False
    else:
        wiring = Wiring(d, [source.tensor() for source in sources], [])
        wiring.grow(d.randint(2, 5))
        outputs = wiring.outputs()
        if len(sources) > 1:  # Keras 3 wants every input used
            outputs.append(d.layers.Add()(wiring.tensors[:2]))
        model, stateful = d.keras.Model(alone([source.input for source in sources]), alone(outputs)), wiring.stateful
    random = np.random.default_rng(d.getrandbits(32))
    randomize(model, random)
    runs = [[source.data(random, batch) for source in sources] for _ in range(1 + stateful)]
    results = [predict(model, inputs) for inputs in runs]
    if not all(np.isfinite(y).all() and np.abs(y).max() < 1e4 for y in tf.nest.flatten(results)):
        raise Unusable
    save(model, path)
    if not d.is_3 and refers_outside(saved_config(path)):
        raise Unusable
    return Case(model, runs, results)


def random_case(seed, keras, width, path):
    """The first model of this seed's series that Keras itself can build, run and save to `path`."""
    for attempt in itertools.count():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # dropped masks
                return draw_case(Draw(f"{seed} {attempt}", keras, width), path)
        except REDRAW:
            if attempt == 50:
                raise
