"""The benchmark in bench/ computes its ratios rightly, and counts no engine whose output is wrong."""

import importlib.util
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from command import ROOT

from bench import corpus, publish, report, start, tenon
from bench.cache import fetched_cases
from bench.case import Case, EngineError, ModelFile
from bench.measure import Plan, take_turns
from bench.results import Result, Run, Start, Timing, load_run


def steady(ms, **fields):
    return Timing([ms] * 4, **fields)


def result(model, ours, group="float32", threads=1, **peers):
    return Result(model, group, threads, {"Tenon": ours, **peers})


def gains(group="float32", threads=1, **speed_ups):
    return [result(model, steady(1), group, threads, peer=steady(x)) for model, x in speed_ups.items()]


def run_of(results, cpu="CPU"):
    engines = dict.fromkeys((name for x in results for name in x.timings), "1.0")
    return Run("command", cpu, "2 CPUs", engines, results, finished=True)


def cells(measured, run=None):
    return [cell.strip() for cell in report.table_row(run or run_of([measured]), measured).split("|")[1:-1]]


def test_the_score_is_the_second_quickest_turn_however_slow_the_others():
    assert [Timing(turns).ms for turns in ([9, 2, 1, 3], [900, 2, 0.1, 300, 50], [7])] == [2, 2, 7]


def test_the_ratio_is_against_the_fastest_peer_that_is_right():
    peers = {"slow": steady(9), "fast": steady(3), "bad": steady(1, wrong="off"), "broken": steady(1, error="/a/b")}
    measured = result("m", steady(2), **peers)
    run = run_of([measured, result("n", steady(1), absent=steady(1))])
    assert cells(measured, run) == ["m", "float32", "1", "2.00", "9.00", "**3.00**", "wrong", "fails", "-", "1.50x"]
    assert not measured.tenon_failed


def test_no_ratio_is_given_without_two_right_answers():
    assert cells(result("m", steady(1, wrong="off"), peer=steady(2)))[3:] == ["wrong", "**2.00**", "-"]
    assert cells(result("m", steady(1), peer=Timing(error="no")))[3:] == ["1.00", "fails", "-"]


def test_a_printed_ratio_is_the_quotient_of_the_printed_times():
    random = np.random.default_rng(0)
    for scale in 10 ** random.uniform(-4, 4, 500):
        ours, theirs = (Timing(list(scale * random.uniform(1, 5, 11))) for _ in range(2))
        *_, our_cell, their_cell, ratio = cells(result("m", ours, peer=theirs))
        assert ratio.split("x")[0] == f"{float(their_cell.strip('*')) / float(our_cell):.2f}"
        assert "e" not in our_cell


@pytest.mark.parametrize(
    ("turns", "cell"), [([1, 2, 2.05, 2.09, 9], "2.00x"), ([1, 2, 2.05, 2.2, 9], "2.00x ?"), ([2, 2], "2.00x ?")]
)
def test_a_score_that_other_turns_do_not_confirm_is_marked(turns, cell):
    assert cells(result("m", Timing(turns), peer=steady(4), slow=Timing([5, 6, 7, 8])))[-1] == cell
    assert cells(result("m", steady(1), peer=Timing(turns)))[-1] == cell


def test_an_outlier_stands_apart_at_every_thread_count_but_a_loss_never_does():
    results = gains(a=1, b=2, c=4.1, d=0.5, e=4) + gains(threads=2, a=2, c=3) + gains("tiny", f=9)
    results.append(result("wrong", steady(1, wrong="off"), peer=steady(100)))
    assert list(report.means(results)) == [
        "- float32, 1 thread: geometric mean **1.41x** over 4 of 6 models; lowest 0.50x (d). "
        "Outlier, not in the mean: 4.10x (c).",
        "- float32, 2 threads: geometric mean **2.00x** over 1 of 2 models; lowest 2.00x (a). "
        "Outlier, not in the mean: 3.00x (c).",
        "- tiny, 1 thread: geometric mean **9.00x** over 1 of 1 model; lowest 9.00x (f).",
    ]


def turns_taken(rounds, **times):
    """The order of the turns, by initial. Each engine gives its times in order, and then the last again."""
    order = []

    def turn(name):
        order.append(name[0])
        return times[name][min(order.count(name[0]), len(times[name])) - 1]

    engines = {name: SimpleNamespace(median_ms=lambda _, name=name: turn(name)) for name in times}
    take_turns(engines, Result("m", "float32", 1, {name: Timing() for name in times}), Plan([], 1, rounds, 0))
    return "".join(order)


def test_each_round_starts_with_another_engine():
    assert turns_taken(4, Tenon=[1], a=[2], b=[3]) == "Tab" + "abT" + "bTa" + "Tab"


def test_an_unsteady_ratio_gets_a_few_more_rounds_of_the_engines_that_bear_on_it():
    assert turns_taken(4, Tenon=[5, 1], near=[2], far=[3])[12:] == "Tn"
    assert turns_taken(4, Tenon=[1], near=[2, 2, 3], far=[9])[12:] == "TnnT"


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


def test_a_fetched_model_with_samples_is_also_a_case_in_int8(tmp_path):
    folder = fetched_cases(tmp_path) / "double"
    write_doubling_case(folder, 2, int8_samples="samples.npy")
    np.save(folder / "samples.npy", np.linspace(-2, 2, 16, dtype=np.float32).reshape(-1, 1, 1, 1))
    cases = list(corpus.read_cases(None, tmp_path, lambda name, group: True))
    assert [(case.name, case.group) for case in cases] == [("double", "float32"), ("double-int8", "int8")]
    assert cases[1].for_peers == [cases[1].source] and cases[1].source.path != cases[0].source.path


def test_a_tflite_form_is_offered_last_with_its_inputs_channels_last(tmp_path):
    write_doubling_case(tmp_path / "m", 2, channels_last_tflite="model.tflite")
    np.savez(tmp_path / "m" / "inputs.npz", **{"0": np.ones((1, 3, 4, 5), np.float32)})
    *_, lite = corpus.read_case(tmp_path / "m", "float32", tmp_path).for_peers
    assert (lite.path.name, lite.inputs[0].shape) == ("model.tflite", (1, 4, 5, 3))


def test_a_fresh_process_is_charged_for_its_own_memory_alone():
    assert start.measure_process(["true"]).peak_mib < 10  # far less than this process holds
    assert 64 < start.measure_process([sys.executable, "-S", "-c", "b'x' * (64 << 20)"]).peak_mib < 96
    with pytest.raises(EngineError):
        start.measure_process(["false"])


def test_a_fresh_process_is_compared_with_the_peer_that_needs_least():
    peers = {"quick": steady(2, start=Start(9, 40)), "small": steady(3, start=Start(70, 20))}
    peers["bad"] = steady(1, wrong="off", start=Start(1, 1))
    assert list(report.starts([result("m", steady(1, start=Start(5, 30)), **peers)])) == [
        "- Time to a first result: Tenon's is the lowest on 1 of 1 model. "
        "Its median is 5.0 ms, and that of each model's best peer is 9.0 ms.",
        "- Peak memory: Tenon's is the lowest on 0 of 1 model. "
        "Its median is 30.0 MiB, and that of each model's best peer is 20.0 MiB.",
    ]


def test_results_are_saved_whole(tmp_path):
    run = run_of([result("m", Timing([1, 2], start=Start(5, 30)), peer=Timing(error="no"))])
    run.save(tmp_path / "run.json")
    assert load_run(tmp_path / "run.json") == run


def test_publishing_replaces_only_that_cpus_table():
    page = f"above\n{publish.BEGIN}\nNone yet.\n{publish.END}\nbelow\n"
    other = run_of(gains(kept=2) + gains(threads=2, kept=3), "A (model 17)")
    broken = result("fresh", steady(1), peer=Timing(error="Exception at core.cpp"))
    for run in (run_of(gains(stale=2), "A (model 1)"), other, run_of([broken], "A (model 1)")):
        page = publish.with_table(page, run)
    assert page.startswith("above\n") and page.endswith("\nbelow\n")
    assert [line.split()[1] for line in page.splitlines() if "| float32" in line] == ["fresh", "kept", "kept"]
    assert page.count("Speed-up") == 2 and "None yet" not in page and "Exception" not in page
    assert publish.with_table(page, other) == page


def test_the_readme_gets_the_means_on_one_thread():
    results = gains(a=1, b=1.21, c=6) + gains(threads=2, a=5) + gains("int8", d=0.9) + gains("other-int8", e=0.1)
    text = publish.with_headline("- **A:** a\n- **Speed:** old\n  figures\n- **B:** b\n  c\n", run_of(results))
    assert text.replace("\n  ", " ").splitlines() == [
        "- **A:** a",
        "- **Speed:** on one core of [CPU](docs/performance.md), against the fastest of peer for each model, the "
        "geometric mean is 1.10x in float32 and 0.90x in int8. The lowest of 4 models is 0.90x. "
        "The means leave out 1 outlier, at 6.0x.",
        "- **B:** b c",
    ]


def test_the_projects_own_pages_take_a_finished_run_and_both_or_neither_change(tmp_path):
    (tmp_path / "docs").mkdir()
    page, readme, run = tmp_path / publish.PAGE, tmp_path / publish.README, run_of(gains(some_model=7.77))
    page.write_bytes((ROOT / publish.PAGE).read_bytes())
    readme.write_text("no figures")
    with pytest.raises(ValueError, match="must hold"):
        publish.publish(run, tmp_path)
    readme.write_bytes((ROOT / publish.README).read_bytes())
    with pytest.raises(ValueError, match="did not finish"):
        publish.publish(Run("command", "CPU", "", run.versions, run.results), tmp_path)
    assert page.read_bytes() == (ROOT / publish.PAGE).read_bytes()
    publish.publish(run, tmp_path)
    assert "7.77x" in page.read_text() and "7.77x" in readme.read_text()


def write_doubling_case(folder, factor, tags=(), **more):
    folder.mkdir(parents=True)
    image = np.ones((1, 1, 1, 1), np.float32)
    text = """<ir_version: 8, opset_import: ["": 17]>
        doubling (float[1,1,1,1] image) => (float[1,1,1,1] y) <float[1,1,1,1] w = {2}> { y = Conv(image, w) }"""
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    np.savez(folder / "inputs.npz", **{"0": image})
    np.savez(folder / "expected.npz", **{"0": factor * image})
    fields = {"model": "model.onnx", "inputs": ["image"], "tolerance": [1e-6], "tags": tags, **more}
    (folder / "case.json").write_text(json.dumps(fields))


def test_the_program_whose_start_is_measured_runs_the_model(tmp_path):
    write_doubling_case(tmp_path / "double", 2)
    (tmp_path / "work").mkdir()
    bundle = tenon.Tenon(corpus.read_case(tmp_path / "double", "float32", tmp_path), 1, tmp_path / "work").bundle

    def run(*numbers):
        given = np.array(numbers, np.float32).tobytes()
        done = subprocess.run([tenon.RUN_ONCE, bundle], input=given, capture_output=True)
        return done.returncode, np.frombuffer(done.stdout, np.float32).tolist()

    assert [run(21), run(), run(1, 2)] == [(0, [42]), (1, []), (1, [])]


@pytest.mark.parametrize("peer", ["onnxruntime", "MNN"])
def test_a_whole_run_compares_right_answers_and_fails_on_a_wrong_one(tmp_path, peer):
    if not importlib.util.find_spec(peer):
        pytest.skip("only `make bench` installs it")
    write_doubling_case(tmp_path / "corpus" / "case-double", 2)
    write_doubling_case(tmp_path / "corpus" / "case-triple", 3)
    options = ["--corpus", tmp_path / "corpus", "--cache", tmp_path / "cache", "--threads", "1", "--time", "0.01"]
    options += ["--rounds", "1", "--groups", "other-float32", "--peers", peer, "--json", tmp_path / "run.json"]
    command = [sys.executable, "-m", "bench", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    right, wrong = load_run(tmp_path / "run.json").results
    assert right.speed_up and all(timing.start.peak_mib > 0 for timing in right.timings.values())
    assert not wrong.speed_up and [bool(timing.wrong) for timing in wrong.timings.values()] == [True, True]
    assert "Tenon on case-triple: output 0 is off by 1" in done.stderr
