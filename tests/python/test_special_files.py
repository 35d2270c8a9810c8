"""Pipes, devices, folders and broken links where a file is expected, and outputs that are also inputs."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import h5py
import keras_files
import numpy as np
import pytest
from cli_models import classifier, classify, difference, noise, save_array
from command import ROOT, TENON, call, tenon

READERS = [
    "compile ODD -o out",
    "compile --config ODD -o out",
    "compile --batch ODD -o out",
    "compile m.onnx -o out --key-file ODD",
    "compile m.onnx -o out --key-config ODD",
    "compile m.onnx -o out --constant x=ODD",
    "quantize m.onnx -o out --calibration ODD",
    "quantize m.onnx -o out --ranges-in ODD",
    "combine ODD -o out",
    "run ODD x.npy",
    "run m.onnx ODD --output-dir out",
    "run m.onnx x.npy --labels ODD",
    "simulate m.onnx m.onnx x.npy --labels-csv ODD",
]
ODD_FILES = {
    "pipe": os.mkfifo,
    "device": lambda path: path.symlink_to("/dev/zero"),
    "folder": os.mkdir,
    "broken link": lambda path: path.symlink_to("nowhere"),
    "link to itself": lambda path: path.symlink_to(path),
}


@pytest.fixture
def work(tmp_path):
    classifier(tmp_path / "m.onnx")
    save_array(tmp_path / "x.npy", noise(1, 4))
    return tmp_path


@pytest.mark.parametrize("kind", ODD_FILES)
def test_what_is_not_a_file_is_refused(work, kind):
    def attempt(index, line):
        ODD_FILES[kind](work / f"odd{index}")
        done = call(*line.replace("ODD", f"odd{index}").split(), cwd=work, timeout=20)
        assert done.returncode == 1 and f"odd{index}" in done.stderr, (line, done.stderr)

    lines = READERS + ["compile m.onnx -o ODD"] * (kind in ("pipe", "folder"))
    with ThreadPoolExecutor(len(lines)) as pool:  # each waits a moment for the other end of a pipe
        list(pool.map(attempt, range(len(lines)), lines))
    assert not (work / "out").exists()


def test_the_other_end_of_a_pipe_may_come_later(work):
    tenon("compile", work / "m.onnx", "-o", work / "m.tenon")
    (work / "pipes").mkdir()
    source, sink = work / "pipes/m.onnx", work / "pipes/out"
    os.mkfifo(source), os.mkfifo(sink)
    with subprocess.Popen([TENON, "compile", source, "-o", sink]) as command:
        source.write_bytes((work / "m.onnx").read_bytes())
        assert sink.read_bytes() == (work / "m.tenon").read_bytes()
    assert command.returncode == 0


def test_an_interrupted_run_leaves_no_file(work):
    """With labels it prints, so it cannot get far past what has been read."""
    try:
        os.close(os.open(work, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    save_array(work / "many.npy", noise(20000, 1, 4))
    (work / "labels").write_text("a\nb\nc")
    words = [TENON, "run", "m.onnx", "many.npy", "--labels", "labels", "--output-dir", "out"]
    with subprocess.Popen(words, cwd=work, stdout=subprocess.PIPE) as command:
        assert command.stdout.readline()
        command.kill()
    assert command.returncode < 0 and not list((work / "out").iterdir())


def write_keras_halves(folder):
    """`other.json` would be taken for the architecture if `k.json` were passed over."""
    with h5py.File(folder / "k.h5", "w") as file:
        file.update({"layers/dense/vars/0": keras_files.KERNEL, "layers/dense/vars/1": keras_files.BIAS})
    for name in ("k.json", "other.json"):
        (folder / name).write_text(json.dumps(keras_files.sequential(keras_files.dense())))


def write_configs(folder):
    inputs = [{"model_input_name": "x", "input_image_folder": "folder"}]
    preprocess = {"img_preprocess_method": "yolo", "img_channel": "RGB", "radix": 7}
    config = {"model_info": {"input_onnx_file": "split/m.onnx", "model_inputs": inputs}, "preprocess": preprocess}
    encryption = {"whether_encryption": True, "encryption_mode": 1, "encryption_key": "1", "key_file": "key"}
    models = [{"id": n, "version": "1", "path": "m.onnx", "input_params": "config.json"} for n in range(2)]
    (folder / "key").write_bytes(bytes(range(32)))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "batch.json").write_text(json.dumps({"models": models, "encryption": encryption}))


@pytest.mark.parametrize(
    "line",
    [
        "quantize m.onnx --calibration x.npy -o new --ranges-out ./new",
        "quantize m.onnx --calibration x.npy -o folder/new --ranges-out link/new",
        "quantize m.onnx --calibration x.npy -o aliases/x",
        "quantize m.onnx --calibration x=link -o aliases/output_0",
        "compile pair.onnx --constant b=x.npy -o aliases/x",
        "convert folder -o link/m.onnx",
        "combine m.tenon -o m.tenon",
        "simulate m.onnx m.onnx x.npy --labels-csv labels --report labels",
        "run m.onnx folder/output_0.npy --output-dir link",
        "run m.onnx x=folder --output-dir folder",
        "run pair.onnx x.npy --constant b=folder/output_0.npy --output-dir folder",
        "convert split/m.onnx -o aliases/model",
        "compile m.onnx split -o aliases/model",
        "simulate m.onnx split x.npy --report split/model.h",
        "emit-c split -o split",
        "convert k.json -o aliases/weights",
        "convert k.h5 -o aliases/k",
        "quantize --config config.json -o aliases/model",
        "quantize --config config.json -o aliases/output_0",
        "compile --batch batch.json -o key",
        "compile --batch batch.json -o aliases/output_0",
        "compile --batch /dev/stdin -o aliases/config",
    ],
)
def test_an_output_is_neither_an_input_nor_another_output(work, line):
    def contents():
        return {path: path.read_bytes() for path in work.rglob("*") if path.is_file()}

    (work / "folder").mkdir()
    (work / "split").mkdir()
    (work / "link").symlink_to("folder")
    (work / "labels").write_text("x.npy,1")
    difference(work / "pair.onnx", [1, 4], [1, 4])
    classifier(work / "split/m.onnx", save_as_external_data=True, location="model.h", size_threshold=0)
    write_keras_halves(work)
    write_configs(work)
    shutil.copy(ROOT / "tests/bundles/plain.tenon", work / "m.tenon")
    shutil.copy(work / "m.onnx", work / "folder")
    shutil.copy(work / "x.npy", work / "folder/output_0.npy")
    (work / "aliases").mkdir()  # without the suffixes that no result may have
    for name in "x.npy", "folder/output_0.npy", "split/model.h", "k.json", "config.json":
        (work / "aliases" / (work / name).stem).symlink_to(work / name)
    (work / "aliases/weights").symlink_to(work / "k.h5")
    before = contents()
    done = call(*line.split(), cwd=work, input=(work / "batch.json").read_text())
    assert done.returncode == 1 and "itself; choose another name" in done.stderr, done.stderr
    assert contents() == before


def test_results_may_lie_beside_the_inputs(work):
    for _ in range(2):
        assert call("compile", ".", "-o", "m.tenon", cwd=work).returncode == 0
        assert call("run", "m.onnx", ".", "--output-dir", "results", cwd=work).returncode == 0


def test_a_file_that_is_only_looked_at_may_be_written_over(tmp_path):
    write_keras_halves(tmp_path)
    (tmp_path / "alias").symlink_to("other.json")
    tenon("convert", tmp_path / "k.h5", "-o", tmp_path / "alias")


def test_neither_output_is_written_if_one_cannot_be(work):
    done = call("quantize", "m.onnx", "--calibration", "x.npy", "-o", "/dev/full", "--ranges-out", "r.json", cwd=work)
    assert done.returncode == 1 and not (work / "r.json").exists()


@pytest.mark.parametrize("output", ["missing/out", "x.npy/out", "."])
@pytest.mark.parametrize(
    "line",
    [
        "compile absent.onnx -o",
        "convert absent.onnx -o",
        "combine absent.tenon -o",
        "quantize absent.onnx --calibration x.npy -o",
        "quantize absent.onnx --calibration x.npy -o q.onnx --ranges-out",
        "simulate absent.onnx absent.onnx x.npy --report",
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_anything_is_read(work, line, output):
    before = set(work.iterdir())
    done = call(*line.split(), output, cwd=work)
    assert done.returncode == 1 and f"cannot write '{output}'" in done.stderr, done.stderr
    assert set(work.iterdir()) == before


def test_text_for_a_closed_stream_stays_out_of_the_results(work):
    (work / "labels").write_text("a\nb\n" + "c" * 10000)
    subprocess.run(["sh", "-c", '"$0" run m.onnx x.npy --labels labels --output-dir out >&- 2>&-', TENON], cwd=work)
    np.testing.assert_allclose(np.load(work / "out/output_0.npy"), classify(noise(1, 4)), atol=1e-6)
    assert b"cccc" not in (work / "out/output_0.npy").read_bytes()


def test_a_batch_file_may_be_a_pipe(work):
    batch = json.dumps({"models": [{"id": 7, "version": "1", "path": "m.onnx", "float": True}]})
    done = call("compile", "--batch", "/dev/stdin", "-o", "out", input=batch, cwd=work)
    assert done.returncode == 0, done.stderr
