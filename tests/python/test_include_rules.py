"""scripts/check_includes.py tells allowed includes from forbidden ones."""

import pytest

from scripts.check_includes import cycles, faults


def faults_of(root, path, line):
    (root / path).parent.mkdir(parents=True)
    (root / path).write_text(f"/* A file. */\n{line}\n")
    return list(faults(root))


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("cli/main.c", '"tenon/runtime.h"'),
        ("cli/a.h", '"a.h"'),
        ("runtime/format/a.c", "<sys/types.h>"),
        ("runtime/kernels/x86/a.c", '"runtime/kernels/gemm.h"'),
        ("compiler/import/onnx/a.c", '"compiler/import/import.h"'),
        ("compiler/pipeline/a.c", '"compiler/import/onnx/a.h"'),
    ],
)
def test_allowed(tmp_path, path, header):
    assert faults_of(tmp_path, path, f"#include {header}") == []


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("cli/main.c", '"compiler/graph/graph.h"'),
        ("runtime/loader/a.c", "<compiler/base/error.h>"),
        ("runtime/kernels/x86/a.h", '"runtime/steps/a.h"'),
        ("compiler/import/onnx/a.c", '"compiler/import/keras/a.h"'),
        ("compiler/import/a.c", '"compiler/import/keras/a.h"'),
        ("compiler/base/a.c", '"compiler/base/../graph/graph.h"'),
        ("compiler/base/a.c", '"error.h"'),
    ],
)
def test_forbidden(tmp_path, path, header):
    (fault,) = faults_of(tmp_path, path, f"#include {header}")
    assert fault.startswith(f"{path}:2: ") and header[1:-1] in fault


def test_a_new_folder_needs_a_rule(tmp_path):
    (fault,) = faults_of(tmp_path, "compiler/novel/a.c", "")
    assert "no rule" in fault


@pytest.mark.parametrize(
    ("includes", "is_cycle"),
    [
        ({"cli/a.h": "cli/b.h", "cli/b.h": "a.h"}, True),
        ({"cli/a.c": "cli/b.h", "cli/b.c": "cli/a.h"}, False),
        ({"compiler/graph/a.c": "compiler/graph/b.h", "compiler/graph/b.c": "compiler/graph/a.h"}, True),
        ({"compiler/graph/a.c": "compiler/graph/a.h", "compiler/graph/b.c": "compiler/graph/a.h"}, False),
    ],
)
def test_cycles(tmp_path, includes, is_cycle):
    for path, header in includes.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f'#include "{header}"\n')
    assert len(list(cycles(tmp_path))) == is_cycle
