"""The benchmark in bench/ computes its ratios rightly, and counts no engine whose output is wrong."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from command import ROOT

from bench import corpus, networks, report
from bench.case import Case, ModelFile
from bench.measure import PEER_SLACK, Plan, take_turns
from bench.models import RELATIVE_TOLERANCE
from bench.peers import reference_outputs
from bench.results import Result, Timing
from bench.write_onnx import to_onnx


def result(model, ours, **peers):
    return Result(model, "float32", 1, {"Tenon": ours, **peers})


def test_ratios_are_against_the_fastest_peer_that_is_right():
    measured = result("m", Timing([1, 2]), slow=Timing([9, 9]), fast=Timing([3, 4]), bad=Timing([1, 1], wrong="off"))
    assert measured.ratios == [3, 2]
    assert list(report.notes([measured])) == ["- bad is wrong on m, in 1 ms: off"]
    assert not measured.tenon_failed


def test_means_keep_quick_models_apart_and_count_those_left_out():
    results = [
        result("a", Timing([1]), peer=Timing([8])),
        result("b", Timing([2]), peer=Timing([1])),
        result("wrong", Timing([1], wrong="off"), peer=Timing([100])),
        result("quick", Timing([0.01]), peer=Timing([0.1])),
    ]
    assert list(report.means(results, report.quick_models(results))) == [
        "- float32: geometric mean 2.00x over 2 of 3 models; lowest 0.50x (b)",
        "- float32, under 0.2 ms: geometric mean 10.00x over 1 of 1 models; lowest 10.00x (quick)",
    ]


def test_overhead_is_subtracted_but_leaves_a_positive_time():
    timing = Timing([5, 1])
    timing.subtract(2)
    assert timing.rounds_ms == [3, 0.1]


def test_each_round_starts_with_another_engine():
    order = []
    engines = {name: SimpleNamespace(median_ms=lambda _, name=name: order.append(name)) for name in "abc"}
    take_turns(engines, {name: Timing() for name in engines}, Plan([], threads=1, rounds=3, seconds=0))
    assert "".join(order) == "abcbcacab"


@pytest.mark.parametrize("outputs", [[], [np.ones((0, 2))], [np.array([[1, np.nan]])], [np.array([[1, 1.2]])]])
def test_missing_empty_and_distant_outputs_are_wrong(outputs):
    case = Case("m", "float32", ModelFile(ROOT, []), [], [np.ones((1, 2))], [0.1])
    assert case.mismatch(outputs, slack=1)
    assert not case.mismatch([np.array([[1, 1.05]])], slack=1)


@pytest.mark.parametrize(
    ("error", "ours", "theirs"),
    [(0, True, True), (0.017, True, True), (0.02, False, True), (0.11, False, False), (np.nan, False, False)],
)
def test_int8_outputs_are_judged_by_their_noise(error, ours, theirs):
    case = Case("m", "int8", ModelFile(ROOT, []), [], [np.ones(4)], [], least_sqnr_db=35)
    assert [not case.mismatch([np.ones(4) + error], slack) for slack in (1, 10)] == [ours, theirs]


def test_tags_and_names_decide_a_cases_group(tmp_path):
    cases = {"a-tiny-kws": [], "b-int8": ["quantized"], "c-tiny-kws-int8": ["quantized"], "d": ["refuse"]}
    for name, tags in cases.items():
        write_doubling_case(tmp_path / name, 2, tags)
    assert [corpus.group_of(folder) for folder in corpus.folders(tmp_path)] == ["float32", "int8", "tiny"]


@pytest.mark.parametrize(
    ("describe", "millions"),
    [(networks.squeezenet_1_1, 1.24), (networks.mobilenet_v3_small, 2.54), (networks.efficientnet_b0, 5.29)],
)
def test_networks_have_their_published_size_and_answer_to_their_input(tmp_path, describe, millions):
    net = describe()
    assert sum(layer.weights.size for layer in net.layers) / 1e6 == pytest.approx(millions, rel=0.015)
    (tmp_path / "model.onnx").write_bytes(to_onnx(net))
    (a,), (b,) = (reference_outputs(ModelFile(tmp_path / "model.onnx", [x])) for x in net.samples(2, seed=0))
    assert np.abs(a - b).max() > 3 * PEER_SLACK * RELATIVE_TOLERANCE * np.abs(a).max()


def write_doubling_case(folder, factor, tags=()):
    folder.mkdir(parents=True)
    image = np.ones((1, 1, 1, 1), np.float32)
    (folder / "model.onnx").write_bytes(to_onnx(networks.trivial()))
    np.savez(folder / "inputs.npz", **{"0": image})
    np.savez(folder / "expected.npz", **{"0": factor * image})
    fields = {"model": "model.onnx", "inputs": ["image"], "tolerance": [1e-6], "tags": tags}
    (folder / "case.json").write_text(json.dumps(fields))


def test_a_whole_run_compares_right_answers_and_fails_on_a_wrong_one(tmp_path):
    write_doubling_case(tmp_path / "corpus" / "case-double", 2)
    write_doubling_case(tmp_path / "corpus" / "case-triple", 3)
    options = ["--corpus", tmp_path / "corpus", "--cache", tmp_path / "cache", "--threads", "1", "--time", "0.01"]
    command = [sys.executable, "-m", "bench", "case-", *options, "--peers", "onnxruntime", "ai-edge-litert"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    rows = {line.split()[1]: line for line in done.stdout.splitlines() if line.startswith("| case-")}
    assert "x (" in rows["case-double"] and "wrong" not in rows["case-double"]
    assert rows["case-triple"].count("wrong") == 2 and "x (" not in rows["case-triple"]
