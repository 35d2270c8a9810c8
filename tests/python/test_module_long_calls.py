"""The Python module works in memory, stops on Ctrl-C and shows its progress."""

import io
import re
import signal
import subprocess
import sys
import threading

import pytest
from batch_models import SHAPE, convnet
from cli_models import noise
from command import output
from module import EXAMPLE, FOLDER, tenon

pytestmark = pytest.mark.filterwarnings("ignore:.*calibration samples")
WRITES = re.compile(r"O_(WRONLY|RDWR|CREAT|TMPFILE)|\b(creat|mkdir|mknod|link|symlink|rename)(at2?)?\(")


def written_by(text, tmp_path):
    """The system calls by which a script, or a process that it starts, makes a file or opens one to write."""
    trace = ["strace", "--follow-forks", "--trace=%file", "--output", tmp_path / "trace"]
    output(
        *trace, sys.executable, "-B", "-c", text, EXAMPLE / "model.h5", env={"PYTHONPATH": str(FOLDER)}, cwd=tmp_path
    )
    lines = (tmp_path / "trace").read_text().splitlines()
    return [line for line in lines if WRITES.search(line) and "/dev/null" not in line]


def test_quantising_from_bytes_and_a_generator_creates_no_file(tmp_path):
    text = """if True:
        import sys, numpy as np, tenon
        model = open(sys.argv[1], "rb").read()
        samples = lambda: (np.random.default_rng(seed).random((28, 28, 1), np.float32) for seed in range(30))
        int8 = tenon.quantize(model, samples())
        bundle = tenon.compile(int8)
        assert tenon.simulate(model, bundle, samples())["samples"] == 30 and tenon.inspect(bundle)["reproducible"]
        tenon.load(bytes(bundle))
    """
    assert written_by(text, tmp_path) == []
    assert written_by(text + "    int8.save('seen.onnx')", tmp_path)


@pytest.fixture
def interrupt():
    """A shell starts its background jobs with SIGINT ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_stops_the_library_and_saves_nothing(interrupt, tmp_path, monkeypatch):
    """The library is held at its first stage until it is cancelled, so the test does not depend on its speed."""
    stages, cancelled, cancel = [], threading.Event(), tenon._library.lib.tenon_options_cancel

    def hold(self, user, stage, done, total):
        stages.append(stage)
        interrupt()
        cancelled.wait()

    monkeypatch.setattr(tenon._progress.Progress, "note", hold)
    monkeypatch.setattr(tenon._library.lib, "tenon_options_cancel", lambda options: (cancel(options), cancelled.set()))
    with pytest.raises(KeyboardInterrupt):
        tenon.emit_c(convnet(tmp_path / "net.onnx", 1), tmp_path / "out", calibration=noise(12, *SHAPE))
    for thread in threading.enumerate():
        if thread.name == "tenon":
            thread.join()
    assert len(stages) == 1 and not (tmp_path / "out").exists()


def test_ctrl_c_does_not_wait_for_a_run(tmp_path):
    text = """if True:
        import os, signal, sys, threading, numpy as np, tenon
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = tenon.compile(sys.argv[1])
        model._instances.lend = lambda use: (os.kill(os.getpid(), signal.SIGINT), threading.Event().wait())
        model.run(np.zeros(model.inputs[0].shape, np.float32))
    """
    command = [sys.executable, "-c", text, convnet(tmp_path / "net.onnx", 1)]
    done = subprocess.run(command, env={"PYTHONPATH": str(FOLDER)}, capture_output=True, text=True, timeout=120)
    assert done.stderr.endswith("KeyboardInterrupt\n")


def test_calls_work_where_no_thread_can_start(tmp_path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    model, samples = convnet(tmp_path / "net.onnx", 1), noise(12, *SHAPE)
    want = tenon.quantize(model, samples)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert tenon.quantize(model, iter(samples)) == want and want.run(samples[0])
    with pytest.raises(ZeroDivisionError):
        tenon.quantize(model, (samples[0] * (1 / divisor) for divisor in (1, 1, 0)))


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize("kind", [Terminal, Notebook, io.StringIO])
def test_progress_shows_only_to_a_person(kind, tmp_path, monkeypatch):
    model, samples = convnet(tmp_path / "net.onnx", 1), noise(12, *SHAPE)
    int8 = tenon.quantize(model, samples)
    monkeypatch.setattr(tenon._progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(tenon._progress, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", kind())
    tenon.simulate(model, int8, list(samples))
    tenon.simulate(model, int8, iter(samples))
    lines = sys.stderr.getvalue().split("\r")
    if kind is io.StringIO:
        assert lines == [""]
    else:
        assert {"simulating... 50%", "simulating... 6"} <= {line.strip() for line in lines}
        assert not "".join(lines[-2:]).strip()
