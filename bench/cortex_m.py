"""Builds a model's emitted C for a Cortex-M core, and runs it on QEMU's MPS2 board."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.case import Array, EngineError
from bench.tenon import COMMAND, ROOT

BOARD = ROOT / "examples" / "cortex-m"
GCC = "arm-none-eabi-gcc"
CLANG = "clang-14 --target=arm-none-eabi -fshort-enums -isystem /usr/include/newlib"

# With -icount, each instruction moves QEMU's clock on by 2^shift ns. The board's timer counts that clock at 25 MHz.
ICOUNT_SHIFT = 6
INSTRUCTIONS_PER_TICK = 40 / 2**ICOUNT_SHIFT
TOO_MANY_TICKS = 2**32 - 1
LOOP_INSTRUCTIONS = 1_000_000  # as in cortex_m.c
TIMER_INSTRUCTIONS = 50  # more than starting and reading the timer take


@dataclass(frozen=True)
class Core:
    target: str
    flags: str
    machine: str = "mps2-an386"


CORES = {
    "m4": Core("cortex-m4", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"),
    "m4-soft": Core("cortex-m4", "-mcpu=cortex-m4 -mfloat-abi=soft"),
    "m4-portable": Core("portable", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"),
    "m7": Core("cortex-m7", "-mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-d16", "mps2-an500"),
    "m0": Core("portable", "-mcpu=cortex-m0"),
}


@dataclass(frozen=True)
class Measurement:
    outputs: bytes  # of each sample in turn
    arena_bytes: int
    weight_bytes: int
    code_bytes: int  # all flash but the weights, with what the C library adds
    other_ram_bytes: int  # static, beside the arena
    stack_bytes: int
    instructions: int | None  # None if the timer wrapped


def call(*command: object, folder: Path | None = None) -> str:
    done = subprocess.run(
        [str(word) for word in command], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise EngineError(f"{Path(str(command[0])).name} failed: {done.stderr.strip()}")
    return done.stdout


def describe(model: Path) -> dict[str, Any]:
    return dict(json.loads(call(COMMAND, "inspect", model, "--json")))


def random_samples(model: Path, count: int, seed: int = 0) -> list[Array]:
    """For each input, `count` samples: bytes over their whole range, or reals between -1 and 1."""
    random = np.random.default_rng(seed)
    samples = []
    for port in describe(model)["Inputs"]:
        dtype, shape = np.dtype(port["dtype"]), (count, *port["shape"])
        values = random.uniform(-1, 1, shape) if dtype.kind == "f" else random.integers(0, 256, shape)
        samples.append(values.astype(dtype))
    return samples


def _sample_by_sample(arrays: Sequence[Array]) -> bytes:
    return b"".join(array.tobytes() for sample in zip(*arrays, strict=True) for array in sample)


def run_on_desktop(model: Path, samples: Sequence[Array], work: Path) -> bytes:
    """What `Measurement.outputs` should be. Keeps its files in the empty folder `work`."""
    files = [work / f"input_{index}.npy" for index in range(len(samples))]
    for file, array in zip(files, samples, strict=True):
        np.save(file, array)
    folder = work / "outputs"
    call(COMMAND, "run", model, *files, "--output-dir", folder)
    return _sample_by_sample([np.load(folder / f"output_{index}.npy") for index in range(len(list(folder.iterdir())))])


def _build(core: Core, compiler: str, work: Path) -> tuple[int, int]:
    """Makes firmware.elf, and returns the flash and the static RAM of the model alone."""
    flags = ["-mthumb", *core.flags.split(), "-Wall", "-Wextra", "-Werror"]
    link = [GCC, *flags, "-T", BOARD / "mps2.ld", "-nostartfiles", "-Wl,--gc-sections"]
    call(*compiler.split(), *flags, "-c", "model.c", folder=work)
    harness = [Path(__file__).with_suffix(".c"), BOARD / "startup.c"]
    call(*link, "-O1", "-I.", *harness, "model.o", "--specs=rdimon.specs", "-lm", "-o", "firmware.elf", folder=work)
    call(*link, "-Wl,--entry=model_run", "model.o", "-lm", "-o", "alone.elf", folder=work)
    text, data, zeroed = map(int, call("arm-none-eabi-size", "alone.elf", folder=work).splitlines()[1].split()[:3])
    return text + data, data + zeroed


def run_on_board(
    model: Path, samples: Sequence[Array], work: Path, core: Core, optimize: str, compiler: str
) -> Measurement:
    """`compiler` is the command that compiles the model's C, with its flags."""
    call(COMMAND, "emit-c", model, "-o", work, "--target", core.target, "--optimize", optimize)
    flash, ram = _build(core, compiler, work)
    (work / "inputs.bin").write_bytes(_sample_by_sample(samples))
    qemu = ["qemu-system-arm", "-machine", core.machine, "-display", "none", "-semihosting"]
    found = json.loads(
        call(*qemu, "-icount", f"shift={ICOUNT_SHIFT},sleep=off", "-kernel", "firmware.elf", folder=work)
    )
    counted = found["loop_ticks"] * INSTRUCTIONS_PER_TICK
    if abs(counted - LOOP_INSTRUCTIONS) > TIMER_INSTRUCTIONS:
        raise EngineError(f"a loop of {LOOP_INSTRUCTIONS} instructions was counted as {counted:.0f}")
    return Measurement(
        outputs=(work / "outputs.bin").read_bytes(),
        arena_bytes=found["arena_bytes"],
        weight_bytes=found["weight_bytes"],
        code_bytes=flash - found["weight_bytes"],
        other_ram_bytes=ram - found["arena_bytes"],
        stack_bytes=found["stack_bytes"],
        instructions=None if found["ticks"] == TOO_MANY_TICKS else round(found["ticks"] * INSTRUCTIONS_PER_TICK),
    )
