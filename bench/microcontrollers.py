"""Measures models on an emulated Cortex-M: memory, code, instructions, and whether the bits equal the desktop's."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.case import EngineError
from bench.cortex_m import CLANG, CORES, GCC, Core, Measurement, describe, random_samples, run_on_board, run_on_desktop

PLANS = ("speed", "memory")
SAMPLES = 3
COLUMNS = (
    *("Model", "Plan", "Arena", "TFLite Micro's arena", "Its tensors", "Stack", "Other RAM", "Code", "Weights"),
    *("Weights / file", "Instructions", "Per multiply-add", "Same bits"),
)

# It reports only by printing, from C++, so it gets a process of its own.
TFLITE_MICRO = """
import sys
from tflite_micro.python.tflite_micro import runtime
runtime.Interpreter.from_file(sys.argv[1], arena_size=1 << 26).print_allocations()
"""


def tflite_micro_arena(model: Path) -> list[int | None]:
    """The whole arena, and the part that holds tensors and scratch; None for a model that it cannot load."""
    if model.suffix != ".tflite":
        return [None, None]
    printed = subprocess.run([sys.executable, "-c", TFLITE_MICRO, model], capture_output=True, text=True).stderr
    found = [re.search(rf"Arena allocation {part} (\d+) bytes", printed) for part in ("total", "head")]
    if not all(found):
        print(f"{model}: TFLite Micro: {printed.strip().splitlines()[-1:]}", file=sys.stderr)
    return [int(match[1]) if match else None for match in found]


def cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "NO"
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}" if isinstance(value, float) else str(value)


def print_row(values: Iterable[object]) -> None:
    print("|", " | ".join(map(cell, values)), "|", flush=True)


def figures(found: Measurement, file_bytes: int, multiply_adds: int) -> list[object]:
    each = found.instructions / multiply_adds if found.instructions and multiply_adds else None
    sizes = [found.stack_bytes, found.other_ram_bytes, found.code_bytes, found.weight_bytes]
    return [*sizes, found.weight_bytes / file_bytes, found.instructions, each]


def report(model: Path, core: Core, plans: Sequence[str], compiler: str) -> bool:
    """Prints a row for each plan, and returns whether all gave the desktop's bits."""
    name = model.parent.name if model.stem == "model" else model.stem
    samples, multiply_adds = random_samples(model, SAMPLES), describe(model)["multiply_adds"]
    theirs, same = tflite_micro_arena(model), []
    with tempfile.TemporaryDirectory() as work:
        expected = run_on_desktop(model, samples, Path(work))
        for plan in plans:
            found = run_on_board(model, samples, Path(work, plan), core, plan, compiler)
            same.append(found.outputs == expected)
            rest = figures(found, model.stat().st_size, multiply_adds)
            print_row([name, plan, found.arena_bytes, *theirs, *rest, same[-1]])
    return all(same)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.microcontrollers", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--core", choices=CORES, default="m4")
    parser.add_argument("--optimize", nargs="+", choices=PLANS, default=PLANS)
    parser.add_argument("--cflags", default="-Os", help="for the model's C, as in --cflags=-O2; by default -Os")
    parser.add_argument("--clang", action="store_true", help="compile it with Clang, not GCC")
    options = parser.parse_args()
    compiler = f"{CLANG if options.clang else GCC} {options.cflags}"
    print_row(COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    passed = True
    for model in options.models:
        try:
            passed &= report(model.resolve(), CORES[options.core], options.optimize, compiler)
        except EngineError as error:
            print(f"{model}: {error}", file=sys.stderr)
            passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
