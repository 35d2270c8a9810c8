"""Times Tenon beside other engines, checks every output, and prints Tenon's speed-up over the fastest peer."""

import argparse
import itertools
import math
import os
import platform
import re
import shutil
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from bench import corpus, report, start, tenon, worker
from bench.cache import DEFAULT_CACHE
from bench.case import GROUPS, MAIN_GROUPS, Case, EngineError
from bench.convert import with_converted_files
from bench.measure import Plan, measure
from bench.peers import PEERS
from bench.results import Result, Run

VECTOR_FLAGS = {"avx2", "avx512f", "avx512_vnni", "avx_vnni", "amx_int8"}
MESSAGE_LENGTH = 200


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
    add("--rounds", type=positive(int), default=11, metavar="N", help="turns of each engine (default: 11)")
    add("--time", type=positive(float), default=0.1, metavar="SECONDS", help="length of a turn (default: 0.1)")
    add("--peers", nargs="+", choices=packages, default=packages, help="the engines to compare with (default: all)")
    add("--cache", type=Path, default=DEFAULT_CACHE, metavar="DIR", help="for fetched and converted models")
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

    return sorted(corpus.read_cases(args.corpus, args.cache, chosen), key=lambda case: GROUPS.index(case.group))


def describe_machine() -> tuple[str, str]:
    """The CPU's name, and what the run has of it."""
    facts = dict(re.findall(r"^(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = facts.get("model name", platform.machine())
    family = f" (family {facts['cpu family']}, model {facts['model']})" if "cpu family" in facts else ""
    vectors = [flag for flag in facts.get("flags", "").split() if flag in VECTOR_FLAGS]
    return name + family, ", ".join([report.counted(len(os.sched_getaffinity(0)), "CPU"), *vectors])


def describe_command(args: argparse.Namespace) -> str:
    """The options that bear on the figures, without this machine's paths."""
    words = ["python -m bench", *args.names, "--groups", *args.groups, "--threads", *args.threads]
    words += ["--rounds", args.rounds, "--time", args.time, *(["--corpus DIR"] if args.corpus else [])]
    words += ["--peers", *args.peers] if len(set(args.peers)) < len(PEERS) else []
    return " ".join(map(str, words))


def print_failures(results: list[Result]) -> None:
    """The table only marks them."""
    failures = {(name, r.model): x.failure for r in results for name, x in r.timings.items() if x.failure}
    for (engine, model), failure in failures.items():
        print(f"{engine} on {model}: {failure[:MESSAGE_LENGTH]}", file=sys.stderr)


def main() -> int:
    args = parse_arguments()
    for program in (tenon.COMMAND, tenon.RUN_ONCE):
        if not shutil.which(program):
            sys.exit(f"{program} is missing: run `make`, or set TENON to the command in a build folder")
    if not shutil.which("time"):
        sys.exit("GNU time is missing: install the package `time`")
    cases = chosen_cases(args)
    if not cases:
        sys.exit("no model has such a name and group; see --groups, --corpus and `python -m bench.fetch`")
    peers = [peer for peer in PEERS if peer.package in args.peers]
    cases = [with_converted_files(case, peers, args.cache) for case in cases]
    worker.preload(peers)
    versions = {tenon.NAME: tenon.version(), **{peer.name: version(peer.package) for peer in peers}}
    run, python = Run(describe_command(args), *describe_machine(), versions), start.measure_python()
    plans = [Plan(peers, n, args.rounds, args.time, python if n == 1 else None) for n in sorted(set(args.threads))]

    print(f"{run.cpu}: {report.machine(run)}\n\n{report.table_head(run)}", flush=True)
    try:
        for case, plan in itertools.product(cases, plans):
            run.results.append(measure(case, plan))
            print(report.table_row(run, run.results[-1]), flush=True)
        run.finished = True
    finally:
        if args.json:
            run.save(args.json)
    print(f"\n{report.summary(run)}\n", flush=True)
    print_failures(run.results)
    return int(any(r.tenon_failed for r in run.results) or not any(r.speed_up for r in run.results))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that no stopped worker is left behind
    try:
        sys.exit(main())
    except EngineError as error:
        sys.exit(str(error))
