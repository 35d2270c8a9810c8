"""Times Tenon beside other engines, checks every output, and prints Tenon's speed-up over the fastest peer."""

import argparse
import math
import os
import platform
import re
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from bench import corpus, report, start, tenon, worker
from bench.case import GROUPS, MAIN_GROUPS, Case, EngineError
from bench.convert import with_converted_files
from bench.measure import Plan, call_overheads_ms, measure
from bench.models import MODELS, TRIVIAL, build_case
from bench.peers import PEERS
from bench.results import Run

VECTOR_FLAGS = {"avx2", "avx512f", "avx512_vnni", "avx_vnni", "amx_int8"}


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return kind(text)

    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    packages = [peer.package for peer in PEERS]
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="only models whose name contains one of these")
    add("--groups", nargs="+", choices=GROUPS, default=MAIN_GROUPS, help="the models (default: float32 int8 tiny)")
    add("--corpus", type=Path, metavar="DIR", help="also time the cases in this folder")
    add("--threads", type=positive(int), nargs="+", default=[1, 2], metavar="N", help="thread counts (default: 1 2)")
    add("--rounds", type=positive(int), default=5, metavar="N", help="turns of each engine (default: 5)")
    add("--time", type=positive(float), default=0.1, metavar="SECONDS", help="length of a turn (default: 0.1)")
    add("--peers", nargs="+", choices=packages, default=packages, help="the engines to compare with (default: all)")
    add("--cache", type=Path, default=tenon.ROOT / "build" / "bench-models", metavar="DIR", help="for built models")
    add("--reuse-int8", action="store_true", help="take the newest cached int8 files, though the quantiser has changed")
    add("--json", type=Path, metavar="FILE", help="save the results, for `python -m bench.publish`")
    args = parser.parse_args()
    if args.corpus and not corpus.folders(args.corpus):
        parser.error(f"{args.corpus} holds no cases")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"{args.json.parent} is not a folder")
    return args


def chosen_cases(args: argparse.Namespace) -> list[Case]:
    def chosen(name: str, group: str) -> bool:
        return group in args.groups and (not args.names or any(part in name for part in args.names))

    folders = corpus.folders(args.corpus) if args.corpus else []
    built = [build_case(model, args.cache, args.reuse_int8) for model in MODELS if chosen(model.name, model.group)]
    read = [corpus.read_case(path, args.cache) for path in folders if chosen(path.name, corpus.group_of(path))]
    return sorted(built + read, key=lambda case: GROUPS.index(case.group))


def describe_machine() -> str:
    facts = dict(re.findall(r"^(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = facts.get("model name", platform.machine())
    family = f" (family {facts['cpu family']}, model {facts['model']})" if "cpu family" in facts else ""
    vectors = [flag for flag in facts.get("flags", "").split() if flag in VECTOR_FLAGS]
    return ", ".join([name + family, f"{len(os.sched_getaffinity(0))} CPUs", *vectors])


def describe_command(args: argparse.Namespace) -> str:
    """The options that bear on the figures, without this machine's paths."""
    words = ["python -m bench", *args.names, "--groups", *args.groups, "--threads", *args.threads]
    words += ["--rounds", args.rounds, "--time", args.time, *(["--corpus DIR"] if args.corpus else [])]
    words += ["--peers", *args.peers] if len(set(args.peers)) < len(PEERS) else []
    return " ".join(map(str, words + (["--reuse-int8"] if args.reuse_int8 else [])))


def add_table(run: Run, cases: Sequence[Case], plan: Plan, file: Path | None) -> None:
    """Prints and saves each row as it comes, so that an interrupted run loses little."""
    engines = list(run.versions)
    print(f"\n## Threads: {plan.threads}\n\n{report.table_head(engines)}")
    for case in cases:
        run.results.append(measure(case, plan, run.overheads_ms))
        print(report.table_row(run.results[-1], engines), flush=True)
        if file:
            run.save(file)
    print("", *report.summary(run, plan.threads), sep="\n", flush=True)


def main() -> int:
    args = parse_arguments()
    for program in (tenon.COMMAND, tenon.RUN_ONCE):
        if not shutil.which(program):
            sys.exit(f"{program} is missing: run `make`, or set TENON to the command in a build folder")
    if not shutil.which("time"):
        sys.exit("GNU time is missing: install the package `time`")
    cases = chosen_cases(args)
    if not cases:
        sys.exit("no model has such a name and group; see --groups and --corpus")
    peers = [peer for peer in PEERS if peer.package in args.peers]
    trivial = build_case(TRIVIAL, args.cache, with_tflite=any(".tflite" in peer.suffixes for peer in peers))
    trivial, *cases = (with_converted_files(case, peers, args.cache) for case in [trivial, *cases])
    worker.preload(peers)
    versions = {tenon.NAME: tenon.version(), **{peer.name: version(peer.package) for peer in peers}}
    overheads = call_overheads_ms(trivial, Plan(peers, 1, args.rounds, args.time))
    run = Run(describe_command(args), describe_machine(), versions, start.measure_python(), overheads)
    print(report.machine(run), report.overheads(run), sep="\n")

    for threads in sorted(set(args.threads)):
        plan = Plan(peers, threads, args.rounds, args.time, run.python if threads == 1 else None)
        add_table(run, cases, plan, args.json)
    print("", *report.start_tables(run), sep="\n")
    return int(any(result.tenon_failed for result in run.results) or not any(result.ratios for result in run.results))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that no stopped worker is left behind
    try:
        sys.exit(main())
    except EngineError as error:
        sys.exit(str(error))
