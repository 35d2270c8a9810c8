"""Past a limit, the refusal names it and takes little memory; and every limit can be changed."""

import re
import resource
import subprocess

import numpy as np
import oversized
import pytest
from command import ROOT, TENON, assert_matches, call, measured, refusal, run, tenon
from onnx_models import floats, ints, model, node, save
from oversized import CASES, FASHION, MIB, X
from PIL import Image

SANITIZED = b"__asan_init" in TENON.read_bytes()
BOOT = FASHION.with_name("boot.png")


def cheap_refusal(command, args, folder):
    output = ["-o", folder / "result"] if command in ("compile", "quantize") else []
    done, peak = measured(command, *args, *output)
    assert done.returncode == 1 and "Sanitizer" not in done.stderr, done.stderr
    assert SANITIZED or peak < 200e6
    assert not (folder / "result").exists()
    return done.stderr


def names_limit(message, name):
    return re.search(rf"the limit is \d+( \w+)?, which --limit {name}=N ", message)


@pytest.mark.parametrize(("make", "command", "limit"), CASES, ids=[case[0].__name__ for case in CASES])
def test_past_a_default_limit(make, command, limit, tmp_path):
    message = cheap_refusal(command, make(tmp_path), tmp_path)
    assert names_limit(message, limit), message


def test_an_array_that_declares_terabytes(tmp_path):
    array = oversized.written(tmp_path / "x.npy", oversized.npy_header(1 << 40))
    assert "truncated" in cheap_refusal("run", [oversized.relu(tmp_path), array], tmp_path)


def test_deep_config_json(tmp_path):
    config = oversized.written(tmp_path / "params.json", b"[" * 10000 + b"]" * 10000)
    assert "nesting too deep" in cheap_refusal("compile", ["--config", config], tmp_path)


def test_deep_onnx_types_are_never_followed(tmp_path):
    sequences = oversized.nest(b"", [0x0A, 0x22], 10000)
    port = oversized.nest(b"\x0a\x01s" + oversized.nest(sequences, [0x12]), [0x5A])
    assert "'s' is not a tensor" in cheap_refusal("compile", oversized.with_graph_fields(tmp_path, port), tmp_path)


def ceilings():
    """Each documented limit, and whether the page says that it has a ceiling."""
    rows = re.findall(r"^\| `([a-z-]+)` \|[^|]+\|([^|]*)\|", (ROOT / "docs/limits.md").read_text(), re.MULTILINE)
    return {name: bool(ceiling.strip()) for name, ceiling in rows}


def test_the_page_lists_every_limit_and_ceiling():
    listed = refusal("inspect", FASHION, "--limit", "size=1").split("one of ")[1]
    assert listed.strip().split(", ") == list(ceilings())
    for name, has_ceiling in ceilings().items():
        message = call("inspect", FASHION, "--limit", f"{name}=1024G").stderr
        assert (f"does not let {name} be raised past" in message) == has_ceiling, name


@pytest.mark.parametrize("text", ["nodes=0", "nodes=-1", "nodes=", "nodes=1.5", "nodes=99999999999999999999"])
def test_a_malformed_value(text):
    assert "expected a whole number above 0" in refusal("inspect", FASHION, "--limit", text)


@pytest.mark.parametrize(
    "name", ["file-bytes", "rank", "nodes", "tensor-bytes", "constant-bytes", "image-pixels", "run-bytes", "run-work"]
)
def test_a_lowered_limit(name):
    message = refusal("run", FASHION, BOOT, "--preprocess", "yolo", "--limit", f"{name}=3")
    assert names_limit(message, name) and "the limit is 3" in message, message


def test_a_limit_admits_its_own_value(tmp_path):
    size = FASHION.stat().st_size
    tenon("run", FASHION, BOOT, "--preprocess", "yolo", f"--limit=file-bytes={size}", "--limit=image-pixels=784")
    assert names_limit(refusal("inspect", FASHION, "--limit", f"file-bytes={size - 1}"), "file-bytes")
    Image.open(BOOT).save(tmp_path / "boot.jpg", progressive=True)
    scans = (tmp_path / "boot.jpg").read_bytes().count(b"\xff\xda")
    args = ["run", FASHION, tmp_path / "boot.jpg", "--preprocess", "yolo", "--limit"]
    tenon(*args, f"jpeg-scans={scans}")
    assert names_limit(refusal(*args, f"jpeg-scans={scans - 1}"), "jpeg-scans")


def test_a_raised_limit(tmp_path):
    args = ["inspect", *oversized.deflated_hdf5(tmp_path, 140)]
    assert names_limit(call(*args).stderr, "expanded-bytes")
    assert not call(*args, "--limit", "expanded-bytes=160M").stderr


@pytest.mark.parametrize(("name", "value"), [("loop-trips", 7), ("run-work", 1000000)])
def test_a_loop_stops_at_a_lowered_limit(name, value, tmp_path):
    message = refusal("run", *oversized.endless_loop(tmp_path), "--limit", f"{name}={value}")
    assert f"has not ended within the limit on {name.split('-')[1]}" in message and f"the limit is {value}," in message


@pytest.mark.parametrize("program", [TENON, TENON.with_name("tenon-run")], ids=["tenon", "tenon-run"])
@pytest.mark.parametrize("name", ["file-bytes", "unpacked-bytes", "run-bytes", "run-work"])
def test_limits_apply_to_bundles(program, name, tmp_path):
    tenon("compile", FASHION, "--compress", "-o", tmp_path / "model.tenon")
    words = [program, "bench", tmp_path / "model.tenon", "--limit", f"{name}=1K"]
    assert names_limit(subprocess.run(words, capture_output=True, text=True).stderr, name)


def test_weights_that_many_nodes_rearrange_alike_count_once(tmp_path):
    weights, x = floats(256, 256) / 16, floats(1, 256)
    nodes = [node("Transpose", ["w"], [f"t{i}"]) for i in range(100)]
    nodes += [node("MatMul", ["x", f"t{i}"], [f"p{i}"]) for i in range(100)]
    nodes += [
        node("Neg", ["w"], ["n"]),
        node("MatMul", ["x", "n"], ["z"]),
        node("Mean", [f"p{i}" for i in range(100)], ["y"]),
    ]
    path = save(model(nodes, {"x": x}, ["y", "z"], {"w": weights}), tmp_path)
    assert_matches(run(path, [x], tmp_path, "--limit", "expanded-bytes=1"), [x @ weights.T, x @ -weights])


def test_expansions_past_the_budget_for_folding_are_computed_in_the_run(tmp_path):
    nodes = [node("Expand", [f"c{i}", "shape"], [f"e{i}"]) for i in range(10)]
    nodes += [node("Max", ["x", *(f"e{i}" for i in range(10))], ["m"]), node("ReduceMin", ["m"], ["y"])]
    weights = {"shape": ints(4 * MIB)} | {f"c{i}": X + i for i in range(10)}
    assert_matches(run(save(model(nodes, {"x": X}, weights=weights), tmp_path), [X], tmp_path), [X + 9])


@pytest.mark.skipif(SANITIZED, reason="ASan reserves terabytes of address space")
def test_a_full_address_space_is_out_of_memory(tmp_path):
    weights = np.zeros((2048, 2048), np.float32)
    path = save(model([node("MatMul", ["x", "w"], ["y"])], {"x": weights[:1]}, weights={"w": weights}), tmp_path)
    messages = []
    for size in range(16 * MIB, 512 * MIB, 4 * MIB):
        args = ["compile", path, "-o", tmp_path / "model.tenon"]
        done = call(*args, preexec_fn=lambda size=size: resource.setrlimit(resource.RLIMIT_AS, (size, size)))
        if done.returncode == 0:
            break
        if messages or done.stderr.startswith("tenon: "):  # before that, the system cannot load the program
            assert done.returncode == 1
            messages.append(done.stderr)
    assert done.returncode == 0 and len(messages) > 4
    assert all("out of memory" in message for message in messages), messages
