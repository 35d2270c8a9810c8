"""Checks and times bundles whose sizes each run chooses, beside fixed-size compiles and ONNX Runtime."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from bench.case import Array
from bench.tenon import tenon_module

Size = tuple[int, ...]
Feed = dict[str, Array]
TOLERANCE = 2e-3  # of an output's largest magnitude
STREAM_LENGTH = 12


@dataclass(frozen=True)
class Subject:
    options: Callable[..., dict[str, object]]  # for `compile`, from a number or a range for each size
    inputs: Callable[..., Feed]  # from a random generator and a number for each size
    timed: Sequence[Size]  # the first is the smallest and the last is the largest
    multiple: int = 1  # the model takes no other sizes


def _image(rng: np.random.Generator, *shape: int) -> Feed:
    return {"x": rng.uniform(-1, 1, shape).astype(np.float32)}


def _tokens(rng: np.random.Generator, batch: int, length: int) -> Feed:
    ids = rng.integers(1000, 20000, (batch, length))
    mask = np.arange(length) < rng.integers(1, length + 1, (batch, 1))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def _phonemes(rng: np.random.Generator, length: int) -> Feed:
    without_noise = np.array([0, 1, 0], np.float32)
    return {"input": rng.integers(1, 100, (1, length)), "input_lengths": np.array([length]), "scales": without_noise}


SUBJECTS = {
    "ppocr-det": Subject(
        lambda height, width: {"input_shape": f"x=1,3,{height},{width}"},
        lambda rng, height, width: _image(rng, 1, 3, height, width),
        [(32, 32), (96, 224), (480, 640), (1280, 1280)],
        multiple=32,
    ),
    "ppocr-rec": Subject(
        lambda batch, width: {"input_shape": f"x={batch},3,48,{width}"},
        lambda rng, batch, width: _image(rng, batch, 3, 48, width),
        [(1, 16), (3, 77), (1, 320), (6, 2048)],
    ),
    "minilm": Subject(
        lambda batch, length: {"size": [f"batch_size={batch}", f"sequence_length={length}"]},
        _tokens,
        [(1, 1), (3, 17), (1, 48), (8, 256)],
    ),
    "piper": Subject(
        lambda length: {"size": f"phonemes={length}", "max_length": 2000}, _phonemes, [(1,), (13,), (60,), (256,)]
    ),
}


def random_size(subject: Subject, rng: np.random.Generator) -> Size:
    """Small sizes are as likely as large ones, on a logarithmic scale."""
    drawn = np.exp(rng.uniform(np.log(subject.timed[0]), np.log(subject.timed[-1])))
    return tuple(round(x / subject.multiple) * subject.multiple for x in drawn)


def quickest(calls: Sequence[Callable[[], object]], seconds: float, pause: float = 0) -> list[float]:
    """Each call's least time in ms, over turns that alternate. A pause lets the last engine's threads fall asleep."""
    least, turns, end = [np.inf] * len(calls), 0, time.perf_counter() + seconds
    while turns < 3 or time.perf_counter() < end:
        for index, call in enumerate(calls):
            time.sleep(pause)
            turn_end = time.perf_counter() + seconds / 40
            while (start := time.perf_counter()) < turn_end:
                call()
                least[index] = min(least[index], 1000 * (time.perf_counter() - start))
        turns += 1
    return least


def error_of(got: Array, want: Array) -> float:
    return float(np.abs(got - want).max() / np.abs(want).max()) if got.shape == want.shape else np.inf


def onnxruntime_session(file: Path, threads: int) -> ort.InferenceSession:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 3
    return ort.InferenceSession(file, settings)


def measure(tenon: Any, name: str, file: Path, threads: int, seconds: float) -> bool:
    """Prints a few lines, and returns whether the outputs are right."""
    subject, rng = SUBJECTS[name], np.random.default_rng(threads)
    ranges = [f"{least}..{most}" for least, most in zip(subject.timed[0], subject.timed[-1], strict=True)]
    model = tenon.compile(file, threads=threads, **subject.options(*ranges))
    session = onnxruntime_session(file, threads)
    timed = [subject.inputs(rng, *size) for size in subject.timed]
    stream = [subject.inputs(rng, *random_size(subject, rng)) for _ in range(STREAM_LENGTH)]

    errors = [error_of(model.run(**feed)[0], session.run(None, feed)[0]) for feed in timed + stream]
    is_right = all(error <= TOLERANCE for error in errors)
    verdict = "matches" if is_right else "DIFFERS FROM"
    print(f"{name}, threads {threads}: {verdict} ONNX Runtime at {len(errors)} sizes, to {np.max(errors):.1e}")
    for size, feed in zip(subject.timed, timed, strict=True):
        fixed = tenon.compile(file, threads=threads, **subject.options(*size))
        ours, theirs = quickest([partial(model.run, **feed), partial(fixed.run, **feed)], seconds, 0.005)
        print(f"  {'x'.join(map(str, size)):>10} {ours:9.3f} ms, fixed {theirs:9.3f} ms: {ours / theirs:.2f}")
    passes = [lambda: [model.run(**feed) for feed in stream], lambda: [session.run(None, feed) for feed in stream]]
    ours, theirs = quickest(passes, seconds, 0.1)
    print(f"  {'mixed':>10} {ours:9.3f} ms, ORT   {theirs:9.3f} ms: {ours / theirs:.2f}", flush=True)
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.sizes", description=__doc__)
    for name in SUBJECTS:
        parser.add_argument(f"--{name}", dest=name, type=Path, metavar="FILE", help="this model's .onnx file")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--time", type=float, default=1.5, metavar="SECONDS", help="for each comparison")
    args = parser.parse_args()
    files = {name: vars(args)[name] for name in SUBJECTS if vars(args)[name]}
    if not files:
        parser.error("give at least one model")
    tenon = tenon_module()
    right = [measure(tenon, name, file, n, args.time) for name, file in files.items() for n in args.threads]
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())
