"""Help, malformed command lines, and what a failure leaves on disk."""

import os
import re
import resource
import subprocess

import pytest
from cli_models import classifier
from command import ROOT, TENON, call, refusal, tenon

COMMANDS = ["inspect", "compile", "simulate", "run", "bench"]


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "model.onnx")


def test_version_and_overview():
    assert re.fullmatch(r"tenon \d+\.\d+\.\d+\n", tenon("--version"))
    for command in COMMANDS:
        assert f"\n  {command} " in tenon("--help")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_in_the_help_is_in_the_manual(command):
    text = tenon(command, "--help")
    assert text == tenon("help", command) == tenon(command, "missing.onnx", "--nonsense", "-h")
    assert text.startswith(f"Usage: tenon {command} ")
    assert max(map(len, text.splitlines())) <= 100
    options = re.findall(r"^  (?:-\w, )?(--[a-z-]+)", text, re.MULTILINE)
    assert "--input-shape" in options
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert [option for option in options if not re.search(f"{option}[ `]", manual)] == []


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("", "Usage"),
        ("frobnicate", "frobnicate"),
        ("help frobnicate", "frobnicate"),
        ("inspect", "no file"),
        ("inspect a b", "'b'"),
        ("inspect a --json=yes", "takes no value"),
        ("inspect a --json --dump graph", "--dump"),
        ("inspect a --js", "--js"),
        ("compile a", "--output is missing"),
        ("compile a -o", "needs a value"),
        ("compile a -o --keep-aspect-ratio", "needs a value"),
        ("compile a --output=", "needs a value"),
        ("compile a -o b --threads 2", "--threads"),
        *[(f"run a --threads {n}", "from 1 to 256") for n in ["0", "-1", "257", "two", "1.5", "2x", "9" * 30]],
        ("run a --model-id 4294967296", "--model-id"),
        ("bench a --time nan", "--time"),
        ("bench a --time 1 --runs 5", "not both"),
    ],
)
def test_malformed_command_line(line, mention):
    done = call(*line.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert mention in done.stderr


def test_double_dash_ends_the_options(tmp_path):
    classifier(tmp_path / "-h")
    assert call("compile", "--output=out.tenon", "--", "-h", cwd=tmp_path).returncode == 0
    assert (tmp_path / "out.tenon").exists()


def test_the_same_model_gives_the_same_bytes(model, tmp_path):
    copy = tmp_path / "andere Größe.bin"
    copy.write_bytes(model.read_bytes())
    tenon("compile", model, "-o", tmp_path / "a.tenon")
    tenon("compile", copy, "-o", tmp_path / "b.tenon")
    assert (tmp_path / "a.tenon").read_bytes() == (tmp_path / "b.tenon").read_bytes()


def test_a_failed_write_leaves_the_old_output_and_nothing_else(model, tmp_path):
    output = tmp_path / "out.tenon"
    output.write_text("old")
    done = call("compile", model, "-o", output, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)))
    assert done.returncode == 1 and str(output) in done.stderr
    assert output.read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "out.tenon"]


def test_replacing_an_output_keeps_its_link_and_permissions(model, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    tenon("compile", model, "-o", link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert "scores" in tenon("inspect", target)


def test_unusable_output_paths(model, tmp_path):
    before = model.read_bytes()
    assert f"the input '{model}' itself" in refusal("convert", model, "-o", model)
    assert "No such file" in refusal("compile", model, "-o", tmp_path / "missing" / "out.tenon")
    assert "directory" in refusal("compile", model, "-o", tmp_path)
    assert model.read_bytes() == before and os.listdir(tmp_path) == ["model.onnx"]


def test_compiles_from_a_pipe_to_a_pipe(model, tmp_path):
    tenon("compile", model, "-o", tmp_path / "out.tenon")
    line = [TENON, "compile", "/dev/stdin", "-o", "/dev/stdout"]
    piped = subprocess.run(line, input=model.read_bytes(), capture_output=True, check=True)
    assert piped.stdout == (tmp_path / "out.tenon").read_bytes()


def test_a_failure_to_print_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([TENON, "--version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "standard output" in done.stderr
