"""Times a language model with int8 and int4 weights, and measures how far each strays from float on some text."""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench.case import Array
from bench.decoder import OPTIONS, Peer, step
from bench.tenon import tenon_module

PROMPT_TOKENS, TURNS, TURN_TOKENS = 12, 5, 10


def log_probabilities(engine: Any, tokens: Array) -> Array:
    """After each token, fed one at a time."""
    engine.reset_state()
    logits = np.array([step(engine, past, 1, tokens)[0][0, 0] for past in range(tokens.shape[1])], np.float64)
    logits -= logits.max(1, keepdims=True)
    result: Array = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    return result


def rates(engines: list[Any], tokens: Array) -> Array:
    """Tokens a second after a short prompt, with the engines taking turns."""
    seconds: list[list[float]] = [[] for _ in engines]
    for engine in engines:
        engine.reset_state()
        step(engine, 0, PROMPT_TOKENS, tokens)
    for past in range(PROMPT_TOKENS, PROMPT_TOKENS + TURNS * TURN_TOKENS, TURN_TOKENS):
        for engine, own in zip(engines, seconds, strict=True):
            time.sleep(0.05)  # the other's threads stop spinning
            own += [step(engine, past + i, 1, tokens)[1] for i in range(TURN_TOKENS)]
    result: Array = 1 / np.median(seconds, 1)
    return result


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.compact_decoder", description=__doc__)
    parser.add_argument("model", type=Path, help="a .onnx file from Optimum's task text-generation-with-past")
    parser.add_argument("tokens", type=Path, help="a .npy file with a few hundred token ids")
    parser.add_argument("--beside", type=Path, nargs="*", default=[], help="the same model, quantised by other tools")
    parser.add_argument("--threads", type=int, default=1, metavar="N")
    args = parser.parse_args()
    tokens, tenon = np.load(args.tokens).reshape(1, -1), tenon_module()
    rows = [("ORT, float", args.model.stat().st_size, Peer(args.model, args.threads))]
    for weights in ("int8", "int4"):
        model = tenon.compile(args.model, threads=args.threads, activations="dynamic", weights=weights, **OPTIONS)
        rows.append((f"Tenon, {weights}", len(bytes(model)), model))
    for file in args.beside:
        model = tenon.compile(file, threads=args.threads, **OPTIONS)
        rows.append((f"ORT, {file.name}", file.stat().st_size, Peer(file, args.threads)))
        rows.append((f"Tenon, {file.name}", len(bytes(model)), model))
    speeds, exact = rates([engine for _, _, engine in rows], tokens), log_probabilities(rows[0][2], tokens)
    print("| Engine | MB | Tokens a second | Over ORT's float | KL |\n|---|---|---|---|---|")
    for (name, size, engine), speed in zip(rows, speeds, strict=True):
        divergence = (np.exp(exact) * (exact - log_probabilities(engine, tokens))).sum(1).mean()
        print(f"| {name} | {size / 1e6:.0f} | {speed:.0f} | {speed / speeds[0]:.1f}x | {divergence:.3f} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
