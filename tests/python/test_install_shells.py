"""The man page as man shows it, and completion as typed into real shells. `make test-install` runs these."""

import os
import pty
import re
import subprocess

import pytest
from command import refusal, tenon

pytestmark = pytest.mark.slow

COMMANDS = re.findall(r"^  ([a-z-]+) +[A-Z]", tenon("--help"), re.MULTILINE)


def options_of(command):
    return re.findall(r"^  (?:-\w, )?(--[a-z-]+)", tenon(command, "--help"), re.MULTILINE)


def test_man_page_says_all_that_the_help_does():
    environment = os.environ | {"MANWIDTH": "80", "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        ["man", "--warnings=w", "-l", "-"], input=tenon("manual"), capture_output=True, text=True, env=environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    page = " ".join(done.stdout.split())
    assert {"inspect", "emit-c", "completion"} <= set(COMMANDS)
    for command in COMMANDS:
        section = re.search(rf"^   tenon {command}\b.*?(?=^ {{0,3}}\S)", done.stdout, re.MULTILINE | re.DOTALL)[0]
        assert set(options_of(command)) - {"--help"} <= set(re.findall(r"--[a-z-]+", section))
        for entry in re.findall(r"^  -.*(?:\n {3,}.*)*", tenon(command, "--help"), re.MULTILINE):
            assert "--help" in entry or " ".join(entry.split()) in page


# What is typed, and the words that the command then gets. The folder holds only "my model.h5".
TYPED = {
    "qua\t": "quantize",
    "help sim\t": "help,simulate",
    "compile my\t--calib\t": "compile,my model.h5,--calibration",
    "compile --calibration my\t": "compile,--calibration,my model.h5",
    "compile -o my\t": "compile,-o,my model.h5",
    "run --labels=my\t": "run,--labels=my model.h5",
    "run --threads my\t": "run,--threads,my",
    "run --threads=my\t": "run,--threads=my",
    "keygen --calib\t": "keygen,--calib",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/my model.h5").touch()
    return tmp_path / "work"


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", "source ../_tenon"),
        ("zsh -f", "autoload compinit; compinit -u -D; source ../_tenon"),
        ("zsh -f", "fpath+=${PWD:h}; autoload compinit; compinit -u -D"),
    ],
)
def test_tab_key(folder, shell, setup):
    (folder / "../_tenon").write_text(tenon("completion", shell.split()[0]))
    unique = [
        (command, option)
        for command in COMMANDS
        for option in options_of(command)[-1:]
        if sum(other.startswith(option[:-1]) for other in options_of(command)) == 1
    ]
    cases = TYPED | {f"{command} {option[:-1]}\t": f"{command},{option}" for command, option in unique}
    # Zsh ends an option that takes a value with "=".
    recorder = 'tenon() { local IFS=,; echo "${*%=}" >> ../words; }'
    lines = [setup, recorder, *(f"tenon {typed}" for typed in cases), "exit", ""]
    keyboard, terminal = pty.openpty()
    os.write(keyboard, "\n".join(lines).encode())
    environment = {"PATH": os.environ["PATH"], "HOME": folder.parent, "TERM": "dumb"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    subprocess.run(shell.split(), cwd=folder, env=environment, timeout=60, start_new_session=True, **streams)
    os.close(terminal)
    os.close(keyboard)
    assert (folder / "../words").read_text().splitlines() == list(cases.values())


def test_fish(folder):
    def offers(line):
        script = f"{tenon('completion', 'fish')}\ncomplete --do-complete 'tenon {line}'"
        environment = {"PATH": os.environ["PATH"], "HOME": folder.parent}
        printed = subprocess.check_output(["fish"], input=script, text=True, cwd=folder, env=environment)
        return {row.split("\t")[0] for row in printed.splitlines()}

    assert offers("") == offers("help ") == set(COMMANDS)
    assert offers("compile --calibration ") == offers("run ") == {"my model.h5"}
    assert offers("run --threads ") == set()
    for command in COMMANDS:
        assert offers(f"{command} --") == set(options_of(command))


def test_another_shell_is_refused():
    assert "bash, zsh and fish, not for 'csh'" in refusal("completion", "csh")
