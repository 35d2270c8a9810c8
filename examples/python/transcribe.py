"""Prints what is said in a 16-bit .wav file of up to 30 seconds, with Whisper as Optimum exports it."""

import argparse
import json
import wave
from pathlib import Path
from typing import Any

import numpy as np
import tenon
from numpy.typing import NDArray

RATE, SECONDS = 16000, 30
WINDOW, HOP, BANDS = 400, 160, 80
ENCODED_FRAMES = 1500


def read_wav(path: Path) -> NDArray[np.float64]:
    """One channel, at Whisper's rate."""
    with wave.open(str(path)) as file:
        frames = np.frombuffer(file.readframes(file.getnframes()), np.uint8)
        if file.getsampwidth() != 2 or not frames.size:
            raise SystemExit(f"{path} has no 16-bit samples")
        sound = frames.view("<i2").reshape(-1, file.getnchannels()).mean(axis=1) / 32768
        count = -(-len(sound) * RATE // file.getframerate())
    if count > SECONDS * RATE:
        raise SystemExit(f"{path} is longer than {SECONDS} seconds")
    return np.fft.irfft(np.fft.rfft(sound, norm="forward"), count, norm="forward")


def mel_filters() -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale, which is linear up to 15 mels at 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels / 15, np.exp((mels - 15) * step)) * 1000
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    return np.array([np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(BANDS)])


def log_mel(sound: NDArray[np.float64]) -> NDArray[np.float32]:
    padded = np.pad(np.pad(sound, (0, SECONDS * RATE - len(sound))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:-1:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    return np.asarray(np.maximum(levels, levels.max() - 8)[None] / 4 + 1, np.float32)


def decode(folder: Path, config: dict[str, Any], encoded: NDArray[np.float32], prompt: list[int]) -> list[int]:
    """Takes the likeliest token each time, until the text ends or the cache is full."""
    sizes = {"decoder_sequence_length": 1, "encoder_sequence_length": ENCODED_FRAMES}
    decoder = tenon.compile(
        folder / "decoder_with_past_model.onnx",
        size=sizes | {"past_decoder_sequence_length": range(config["max_length"])},
        feed={"present.*": "past_key_values.*"},
    )
    # The inputs that remain are the sound's keys and values, which never change. The other decoder computes them.
    names = [port.name.replace("past_key_values", "present") for port in decoder.inputs[1:]]
    projections = tenon.compile(folder / "decoder_model.onnx", size=sizes, outputs=names)
    heard = projections.run([prompt[:1]], encoded)

    for token in prompt[:-1]:
        decoder.run([[token]], *heard)
    tokens = list(prompt)
    while len(tokens) < config["max_length"]:
        logits = decoder.run([tokens[-1:]], *heard)[0][0, -1]
        logits[config["suppress_tokens"]] = -np.inf
        if len(tokens) == len(prompt):
            logits[config["begin_suppress_tokens"]] = -np.inf
        if logits.argmax() == config["eos_token_id"]:
            break
        tokens.append(int(logits.argmax()))
    return tokens[len(prompt) :]


def as_text(folder: Path, tokens: list[int]) -> str:
    """The vocabulary spells bytes: a visible one as itself, and the others as the characters from 256 on."""
    words = {token: word for word, token in json.loads((folder / "vocab.json").read_bytes()).items()}
    invisible = [byte for byte in range(256) if byte == ord(" ") or not chr(byte).isprintable()]
    spelled = "".join(words.get(token, "") for token in tokens).translate(dict(enumerate(invisible, 256)))
    return spelled.encode("latin-1").decode(errors="replace").strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what Optimum wrote")
    parser.add_argument("wav", type=Path)
    parser.add_argument("--language", default="en", help="the code of the language spoken")
    args = parser.parse_args()

    config = json.loads((args.folder / "generation_config.json").read_bytes())
    language = config["lang_to_id"].get(f"<|{args.language}|>")
    if language is None:
        parser.error(f"Whisper knows no language '{args.language}'")
    task = config["task_to_id"]["transcribe"]
    prompt = [config["decoder_start_token_id"], language, task, config["no_timestamps_token_id"]]

    features = log_mel(read_wav(args.wav))
    (encoded,) = tenon.compile(args.folder / "encoder_model.onnx").run(features)
    print(as_text(args.folder, decode(args.folder, config, encoded, prompt)))


if __name__ == "__main__":
    main()
