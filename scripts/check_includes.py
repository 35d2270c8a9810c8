"""Checks that each folder of C code includes only the folders that docs/architecture.md allows it, and
that no includes form a cycle."""

import argparse
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PUBLIC = "include/tenon"
GRAPH = ("compiler/base", "compiler/graph")
PROGRAM = (*GRAPH, "compiler/backend/program", "runtime/format", "runtime/steps")
FRONT = tuple(
    f"compiler/{name}" for name in ("base", "compat", "data", "import", "options", "pipeline", "report", "schema")
)

# What each folder may include besides itself and the public headers. A rule covers subfolders, on both sides.
RULES: dict[str, tuple[str, ...]] = {
    PUBLIC: (),
    "runtime/format": (),
    "runtime/image": ("runtime/format", "runtime/kernels"),
    "runtime/platform": (),
    "runtime/kernels": ("runtime/format", "runtime/platform"),
    "runtime/steps": ("runtime/format", "runtime/kernels"),
    "runtime/standalone": ("runtime/format", "runtime/kernels", "runtime/steps"),
    "runtime/loader": ("runtime",),
    "compiler/base": ("runtime/platform",),
    "compiler/schema": (),
    "compiler/config": ("compiler/base",),
    "compiler/data": ("compiler/base", "runtime/format"),
    "compiler/graph": ("compiler/base", "runtime/format"),
    "compiler/import": GRAPH,
    "compiler/import/keras": GRAPH,
    "compiler/import/onnx": (*GRAPH, "compiler/schema"),
    "compiler/import/tflite": (*GRAPH, "compiler/schema"),
    "compiler/transform": (*GRAPH, "compiler/data"),
    "compiler/transform/passes": (*GRAPH, "runtime/format"),
    "compiler/transform/quantize": (*GRAPH, "compiler/config", "runtime/format"),
    "compiler/backend/program": (*PROGRAM, "runtime/loader"),
    "compiler/backend/lower": PROGRAM,
    "compiler/backend/plan": PROGRAM,
    "compiler/backend/pack": PROGRAM,
    "compiler/export/onnx": (*GRAPH, "compiler/schema"),
    "compiler/export/bundle": PROGRAM,
    "compiler/export/c": PROGRAM,
    "compiler/report/inspect": (*PROGRAM, "compiler/schema", "compiler/transform", "runtime/loader"),
    "compiler/report/vision": ("compiler/base", "compiler/data"),
    "compiler/report/simulate": (*GRAPH, "compiler/data", "compiler/report/vision"),
    "compiler/options": ("compiler",),
    "compiler/compat": ("compiler",),
    "compiler/pipeline": ("compiler", "runtime"),
    "cli": FRONT,
    "runner": ("cli", *FRONT),
}

ROOTS = sorted({folder.split("/")[0] for folder in RULES})
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def owner(path: PurePosixPath) -> str | None:
    """The innermost folder around a file that has a rule."""
    return next((str(folder) for folder in path.parents if str(folder) in RULES), None)


def allowed(folder: str, header: PurePosixPath) -> bool:
    # A folder's own headers include those of the folder around it: the importers share import.h, and no more.
    home = owner(header)
    if home and PurePosixPath(folder).is_relative_to(home):
        return True
    return any(header.is_relative_to(other) for other in RULES[folder])


def include_fault(file: Path, folder: str, line: str) -> str | None:
    match = INCLUDE.match(line)
    if not match:
        return None
    header = PurePosixPath(match[2])
    if len(header.parts) == 1 and (file.parent / header).exists():
        return None
    if ".." in header.parts or (match[1] == '"' and header.parts[0] not in (*ROOTS, "tenon")):
        return f"include {header} by its path from the root"
    if header.parts[0] in ROOTS and not allowed(folder, header):
        return f"{folder} may not include {header}"
    return None


def faults(root: Path) -> Iterator[str]:
    for file in sorted(file for top in ROOTS for file in (root / top).rglob("*.[ch]")):
        path = PurePosixPath(file.relative_to(root))
        folder = owner(path)
        if not folder:
            yield f"{path}: its folder has no rule in {Path(__file__).name}"
            continue
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            if fault := include_fault(file, folder, line):
                yield f"{path}:{number}: {fault}"


# In these folders a .c file and its header count as one, so a file may not include the header of a file above it.
LAYERED = ("compiler/graph", "compiler/export/onnx")


def module_of(path: PurePosixPath) -> str:
    return str(path.with_suffix("") if any(path.is_relative_to(folder) for folder in LAYERED) else path)


def cycles(root: Path) -> Iterator[str]:
    """Describes one cycle of includes, if there is any."""
    includers: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for file in sorted(file for top in ROOTS for file in (root / top).rglob("*.[ch]")):
        path = PurePosixPath(file.relative_to(root))
        for match in filter(None, map(INCLUDE.match, file.read_text(encoding="utf-8").splitlines())):
            header = path.parent / match[2] if (file.parent / match[2]).exists() else PurePosixPath(match[2])
            if module_of(header) != module_of(path):
                includers.add(module_of(header), module_of(path))
    try:
        includers.prepare()
    except graphlib.CycleError as cycle:
        yield "these include each other: " + " -> ".join(cycle.args[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parents[1])
    root = parser.parse_args().root
    found = [*faults(root), *cycles(root)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
