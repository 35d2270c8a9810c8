"""Speaks a sentence into a .wav file, with a Piper voice and the phonemes of espeak-ng."""

import argparse
import json
import re
import subprocess
import unicodedata
import wave
from pathlib import Path

import numpy as np
import tenon

MAX_IDS = 1024
MAX_FRAMES = 2048  # of 256 samples each; the model chooses how many it needs


def phonemes(text: str, language: str) -> str:
    """espeak-ng drops punctuation, which the voice needs for its pauses, so each clause is converted alone."""
    clauses = []
    for words, mark in re.findall(r"(.+?)([,.:;!?]?)(?:(?<=[,.:;!?])\s+|$)", " ".join(text.split())):
        command = ["espeak-ng", "-q", "--ipa", "-v", language]
        spoken = subprocess.run(command, input=words, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
        clauses.append(" ".join(spoken.split()) + mark)
    return unicodedata.normalize("NFD", " ".join(clauses))


def as_ids(spoken: str, table: dict[str, list[int]]) -> list[int]:
    """Piper marks the start and the end, and puts a pad between symbols."""
    symbols = "_".join(["^", *(symbol for symbol in spoken if symbol in table), "$"])
    return [number for symbol in symbols for number in table[symbol]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", type=Path, help="an .onnx file, with its .onnx.json beside it")
    parser.add_argument("text")
    parser.add_argument("wav", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="each seed gives a slightly different delivery")
    args = parser.parse_args()

    config = json.loads(Path(f"{args.voice}.json").read_bytes())
    ids = as_ids(phonemes(args.text, config["espeak"]["voice"]), config["phoneme_id_map"])
    scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]

    voice = tenon.compile(args.voice, size={"phonemes": (1, MAX_IDS)}, max_length=MAX_FRAMES)
    voice.set_seed(args.seed)
    (sound,) = voice.run(input=[ids], input_lengths=[len(ids)], scales=scales)

    with wave.open(str(args.wav), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(config["audio"]["sample_rate"])
        file.writeframes((np.clip(sound, -1, 1) * 32767).astype(np.int16).tobytes())


if __name__ == "__main__":
    main()
