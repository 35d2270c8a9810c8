"""The benchmark in bench/ computes its ratios rightly, and counts no engine whose output is wrong."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from command import ROOT

from bench import cache, corpus, networks, publish, report, start, tenon
from bench.case import Case, EngineError, ModelFile
from bench.layers import Network
from bench.measure import PEER_SLACK, Plan, take_turns
from bench.models import RELATIVE_TOLERANCE
from bench.peers import NCNN, reference_outputs
from bench.results import Result, Run, Start, Timing, load_run
from bench.write_ncnn import ncnn_inputs, to_ncnn
from bench.write_onnx import to_onnx


def result(model, ours, group="float32", **peers):
    return Result(model, group, 1, {"Tenon": ours, **peers})


def test_ratios_are_against_the_fastest_peer_that_is_right():
    measured = result("m", Timing([1, 2]), slow=Timing([9, 9]), fast=Timing([3, 4]), bad=Timing([1, 1], wrong="off"))
    assert measured.ratios == [3, 2]
    assert list(report.notes([measured])) == ["- bad is wrong on m, in 1 ms: off"]
    assert not measured.tenon_failed


def test_means_count_models_left_out_and_keep_quick_ones_apart_outside_the_main_groups():
    results = [
        result("a", Timing([1]), peer=Timing([8])),
        result("b", Timing([2]), peer=Timing([1])),
        result("wrong", Timing([1], wrong="off"), peer=Timing([100])),
        result("main", Timing([0.01]), peer=Timing([0.02])),
        result("quick", Timing([0.01]), "other-float32", peer=Timing([0.1])),
    ]
    assert list(report.means(results, report.quick_models(results))) == [
        "- float32: geometric mean 2.00x over 3 of 4 models; lowest 0.50x (b)",
        "- other-float32, under 0.2 ms: geometric mean 10.00x over 1 of 1 models; lowest 10.00x (quick)",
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
    cases |= {"e-silero-vad": [], "f-mobilenet-v2-int8": ["quantized"]}
    for name, tags in cases.items():
        write_doubling_case(tmp_path / name, 2, tags)
    groups = [corpus.group_of(folder) for folder in corpus.folders(tmp_path)]
    assert groups == ["other-float32", "other-int8", "tiny", "float32", "int8"]


def test_the_newest_cached_file_is_found_by_its_whole_name(tmp_path):
    names = ["bbbbbbbbbbbb-m.onnx", "aaaaaaaaaaaa-m.onnx", "cccccccccccc-big-m.onnx"]
    for second, name in enumerate(names):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (second, second))
    assert cache.newest(tmp_path, "m.onnx").name == names[1]
    assert cache.newest(tmp_path, "n.onnx") is None


def test_a_fresh_process_is_charged_for_its_own_memory_alone():
    assert start.measure_process(["true"]).peak_mib < 10  # far less than this process holds
    assert 64 < start.measure_process([sys.executable, "-S", "-c", "b'x' * (64 << 20)"]).peak_mib < 96
    with pytest.raises(EngineError):
        start.measure_process(["false"])


def test_saved_results_replace_only_the_marked_part_of_the_page(tmp_path):
    timings = {
        "Tenon": Timing([1, 2, 4], start=Start(5, 30)),
        "peer": Timing([4, 4, 4], start=Start(9, 20)),
        "broken": Timing(error="cannot open /some/folder/m.onnx"),
    }
    results = [Result("a<b", "float32", 1, timings, ms_at_peak=1.5), result("none", Timing(error="no"))]
    run = Run("command", "CPU", dict.fromkeys(timings, "1.0"), Start(50, 25), {"peer": 0.002}, results)
    run.save(tmp_path / "run.json")
    assert load_run(tmp_path / "run.json") == run

    page = tmp_path / "page.md"
    page.write_text(f"above\n{publish.BEGIN}\nstale\n{publish.END}\nbelow\n")
    publish.publish(run, page)
    text = page.read_text()
    assert text.startswith("above\n") and text.endswith("\nbelow\n") and "stale" not in text
    assert "`cannot open m.onnx`" in text
    assert [" ".join(line.split()) for line in text.splitlines() if line.startswith("| a<b")] == [
        "| a<b | float32 | 2 | 4 | cannot run | 75% | 2.00x (1.00 to 4.00) |",
        "| a<b | 5.0 | 9.0 | - | yes |",
        "| a<b | 30.0 | 20.0 | - | no |",
    ]
    assert {"a<b", "2.00x", "not compared"} <= set(ElementTree.parse(tmp_path / "page.svg").getroot().itertext())
    publish.publish(run, page)
    assert page.read_text() == text

    page.write_text("no markers")
    with pytest.raises(ValueError, match="must hold"):
        publish.publish(run, page)
    assert page.read_text() == "no markers"


def test_an_encoder_written_for_ncnn_agrees_with_its_onnx_form(tmp_path):
    pytest.importorskip("ncnn")
    net = Network(size=8, vocabulary=20)
    x, mask = net.layer_norm(net.embedding(16)), net.mask()
    net.dense(net.dense(net.add(net.attention(x, mask, heads=2), x), 24, "gelu"), 16)
    tokens = np.array([[3, 1, 19, 7, 7, 2, 0, 0]], np.int32)
    for suffix, content in (to_ncnn(net) | {".onnx": to_onnx(net)}).items():
        (tmp_path / f"m{suffix}").write_bytes(content)
    session = NCNN.load(ModelFile(tmp_path / "m.param", ncnn_inputs(tokens)), 1)
    session.run()
    expected = reference_outputs(ModelFile(tmp_path / "m.onnx", [tokens]))
    np.testing.assert_allclose(session.outputs(), expected, atol=1e-4, strict=True)


@pytest.mark.slow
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


def test_the_program_whose_start_is_measured_runs_the_model(tmp_path):
    write_doubling_case(tmp_path / "double", 2)
    (tmp_path / "work").mkdir()
    bundle = tenon.Tenon(corpus.read_case(tmp_path / "double", tmp_path), 1, tmp_path / "work").bundle

    def run(*numbers):
        given = np.array(numbers, np.float32).tobytes()
        done = subprocess.run([tenon.RUN_ONCE, bundle], input=given, capture_output=True)
        return done.returncode, np.frombuffer(done.stdout, np.float32).tolist()

    assert [run(21), run(), run(1, 2)] == [(0, [42]), (1, []), (1, [])]


def test_a_whole_run_compares_right_answers_and_fails_on_a_wrong_one(tmp_path):
    write_doubling_case(tmp_path / "corpus" / "case-double", 2)
    write_doubling_case(tmp_path / "corpus" / "case-triple", 3)
    options = ["--corpus", tmp_path / "corpus", "--cache", tmp_path / "cache", "--threads", "1", "--time", "0.01"]
    options += ["--rounds", "1", "--groups", "other-float32", "--peers", "onnxruntime", "--json", tmp_path / "run.json"]
    command = [sys.executable, "-m", "bench", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    right, wrong = load_run(tmp_path / "run.json").results
    assert right.ratios and all(timing.start.peak_mib > 0 for timing in right.timings.values())
    assert not wrong.ratios and [bool(timing.wrong) for timing in wrong.timings.values()] == [True, True]
    assert "is wrong on case-triple" in done.stdout
