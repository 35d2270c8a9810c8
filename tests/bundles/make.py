"""Made the files in this folder; see README.md. Run it from the root, with tests/python on PYTHONPATH."""

import argparse
import json
import tempfile
from pathlib import Path

import models
import numpy as np
from command import assert_matches, run, tenon
from onnx_models import onnxruntime_results
from tflite_files import interpret

MODELS = {1: models.features, 2: models.head, 3: models.assorted, 4: models.detector, 5: models.int8, 7: models.narrow}
MODELS[8] = models.functions
INT8_IDS, STATEFUL_ID = (5, 7), 6
PLACED = {"weight_compress": True, "dedicated_output_buffer": True, "model_section_addr": "0x60000000"}

# Name: model ids, settings, key.
BUNDLES = {
    "plain": ([2, 1, 3, 4, 5, 6], {"dedicated_output_buffer": False}, None),
    "compressed": ([1, 2, 3, 4, 5, 6], PLACED, None),
    "encrypted": ([2], {}, bytes.fromhex("12345678")),
    "both": ([2, 5], {"weight_compress": True}, b"a key for tests, and no secret.."),
    "lean": ([1, 5], {}, None),
    "narrow": ([7], {}, None),
    "serial": ([1, 8], {}, None),
}
OPTIONS = {
    "lean": ["--target", "cortex-m4", "--optimize", "memory"],
    "narrow": ["--target", "portable"],
    "serial": ["--target", "x86-64", "--optimize", "memory"],
}


def write_case(number, work, out):
    proto, inputs = MODELS[number]()
    path = work / f"{MODELS[number].__name__}.onnx"
    path.write_bytes(proto.SerializeToString())
    outputs = onnxruntime_results(proto, inputs)
    if number in INT8_IDS:
        # Tenon's bits are what must last. ONNX Runtime may round a step or two apart.
        ours = run(path, inputs.values(), work)
        for got, want in zip(ours, outputs, strict=True):
            assert_matches([got], [want], floor=0.03 * np.abs(want).max())
        outputs = ours
    return store(number, path, [*inputs.values(), *outputs], out)


def write_stateful_case(work, out):
    model, runs = models.stateful()
    path = model.save(work)
    pairs = zip(runs, interpret(path, *runs), strict=True)
    return store(STATEFUL_ID, path, [array for inputs, outputs in pairs for array in inputs + outputs], out)


def store(number, path, arrays, out):
    """Writes a model's case, and gives its entry for a batch file."""
    (out / f"case-{number}.bin").write_bytes(b"".join(array.tobytes() for array in arrays))
    return {"id": number, "version": "1", "path": str(path), "float": number not in INT8_IDS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder to create")
    out = parser.parse_args().out
    out.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        entries = {number: write_case(number, work, out) for number in MODELS}
        entries[STATEFUL_ID] = write_stateful_case(work, out)
        for name, (numbers, settings, key) in BUNDLES.items():
            (work / "batch.json").write_text(json.dumps({"models": [entries[n] for n in numbers], **settings}))
            (work / "key").write_bytes(key or b"")
            options = (["--key-file", work / "key"] if key else []) + OPTIONS.get(name, [])
            tenon("compile", "--batch", work / "batch.json", "-o", out / f"{name}.tenon", *options)


if __name__ == "__main__":
    main()
