"""The commands in docs/tutorial.md print what it shows. Those for the Arm tools and emulators are left out."""

import re

import pytest
from command import ROOT, TENON, output

ON_THE_HOST = ("F=", "build/tenon ", "grep ")
DECIMAL = re.compile(r"\d+\.\d+")


def session():
    """Each command, with the lines that are shown after it."""
    page = (ROOT / "docs/tutorial.md").read_text()
    text = "".join(re.findall(r"^```console\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    entries = [entry.splitlines() for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    return [(command, [line for line in shown if line != "..."]) for command, *shown in entries]


def test_the_commands_print_what_is_shown(tmp_path):
    """Decimals may differ a little, because calibration in float does between CPUs."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").mkdir()
    (tmp_path / "build/tenon").symlink_to(TENON)
    (setting, _), *entries = [entry for entry in session() if entry[0].startswith(ON_THE_HOST)]
    assert {"inspect", "run", "quantize", "simulate", "compile", "emit-c"} <= {line.split()[1] for line, _ in entries}
    for command, shown in entries:
        printed = output("sh", "-ec", f"{setting}\n{command} 2>&1", cwd=tmp_path)  # a terminal shows both streams
        by_wording = {DECIMAL.sub("", line): line for line in printed.splitlines()}
        for line in shown:
            assert DECIMAL.sub("", line) in by_wording, f"{command}\n{printed}"
            got, want = (
                [float(n) for n in DECIMAL.findall(text)] for text in [by_wording[DECIMAL.sub("", line)], line]
            )
            assert got == pytest.approx(want, abs=0.5), line
    assert "<svg" in (tmp_path / "build/report.html").read_text()
