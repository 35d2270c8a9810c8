"""Checks and times a language model that keeps its cache, beside ONNX Runtime."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.case import Array
from bench.sizes import TOLERANCE, error_of, onnxruntime_session
from bench.tenon import tenon_module

OPTIONS = {"feed": "present.*=past_key_values.*", "size": ["sequence_length=1..128", "past_sequence_length=0..2047"]}
TOKENS = np.random.default_rng(0).integers(100, 10000, (1, 2048))
CONTEXTS, PROMPT_PIECE, TURNS, TURN_TOKENS = (16, 1920), 128, 5, 8


class Peer:
    """ONNX Runtime, whose cache goes round through Python without a copy."""

    def __init__(self, file: Path, threads: int) -> None:
        self.session = onnxruntime_session(file, threads)
        self.reset_state()

    def reset_state(self) -> None:
        pasts = [port for port in self.session.get_inputs() if port.name.startswith("past_key_values")]
        self.cache = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in pasts}

    def run(self, **inputs: Array) -> list[Array]:
        logits, *presents = self.session.run(None, inputs | self.cache)
        self.cache = dict(zip(self.cache, presents, strict=True))
        return [logits]


def step(engine: Any, past: int, new: int, tokens: Array = TOKENS) -> tuple[Array, float]:
    """The logits, and the seconds that they took."""
    positions, mask = np.arange(past, past + new), np.ones((1, past + new), np.int64)
    start = time.perf_counter()
    (logits,) = engine.run(input_ids=tokens[:, positions], attention_mask=mask, position_ids=positions[None])
    return logits, time.perf_counter() - start


def measure(engines: Sequence[Any], context: int) -> bool:
    """Prints a line, and returns whether the logits agree."""
    errors, seconds = [], []
    for engine in engines:
        engine.reset_state()
    for past in range(0, context, PROMPT_PIECE):
        errors.append(error_of(*(step(engine, past, min(PROMPT_PIECE, context - past))[0] for engine in engines)))
    for past in range(context, context + TURNS * TURN_TOKENS, TURN_TOKENS):
        turns = []
        for engine in engines:
            time.sleep(0.05)  # the other's threads stop spinning
            turns.append([step(engine, past + i, 1) for i in range(TURN_TOKENS)])
        for (got, our_time), (want, their_time) in zip(*turns, strict=True):
            errors.append(error_of(got, want))
            seconds.append((our_time, their_time))
    ours, theirs = 1 / np.median(seconds, 0)
    print(f"  after {context:4} tokens: {ours:5.1f} a second, ORT {theirs:5.1f}; logits differ by {np.max(errors):.1e}")
    return bool(np.max(errors) <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.decoder", description=__doc__)
    parser.add_argument("model", type=Path, help="a .onnx file from Optimum's task text-generation-with-past")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    args = parser.parse_args()
    right = []
    for threads in args.threads:
        model = tenon_module().compile(args.model, threads=threads, **OPTIONS)
        print(f"threads {threads}, a bundle of {len(bytes(model)) / 1e6:.1f} MB")
        engines = model, Peer(args.model, threads)
        right += [measure(engines, context) for context in CONTEXTS]
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())
