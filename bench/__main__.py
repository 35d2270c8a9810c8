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

from bench import corpus, report, tenon
from bench.case import GROUPS, Case, EngineError
from bench.measure import Plan, call_overheads_ms, measure
from bench.models import MODELS, TRIVIAL, build_case
from bench.peers import PEERS, Peer
from bench.results import Result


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
    add("--groups", nargs="+", choices=GROUPS, default=GROUPS, help="only these models (default: all)")
    add("--corpus", type=Path, metavar="DIR", help="also time the cases in this folder")
    add("--threads", type=positive(int), nargs="+", default=[1, 2], metavar="N", help="thread counts (default: 1 2)")
    add("--rounds", type=positive(int), default=5, metavar="N", help="turns of each engine (default: 5)")
    add("--time", type=positive(float), default=0.1, metavar="SECONDS", help="length of a turn (default: 0.1)")
    add("--peers", nargs="+", choices=packages, default=packages, help="the engines to compare with (default: all)")
    add("--cache", type=Path, default=tenon.ROOT / "build" / "bench-models", metavar="DIR", help="for built models")
    args = parser.parse_args()
    if args.corpus and not corpus.folders(args.corpus):
        parser.error(f"{args.corpus} holds no cases")
    return args


def chosen_cases(args: argparse.Namespace) -> list[Case]:
    def chosen(name: str, group: str) -> bool:
        return group in args.groups and (not args.names or any(part in name for part in args.names))

    folders = corpus.folders(args.corpus) if args.corpus else []
    built = [build_case(model, args.cache) for model in MODELS if chosen(model.name, model.group)]
    read = [corpus.read_case(path, args.cache) for path in folders if chosen(path.name, corpus.group_of(path))]
    return sorted(built + read, key=lambda case: GROUPS.index(case.group))


def describe_machine(peers: Sequence[Peer]) -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{peer.name} {version(peer.package)}" for peer in peers)
    return f"{cpu[1] if cpu else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs. {versions}."


def print_table(cases: Sequence[Case], trivial: Case, plan: Plan) -> list[Result]:
    engines = [tenon.NAME, *(peer.name for peer in plan.peers)]
    overheads = call_overheads_ms(trivial, plan)
    subtracted = ", ".join(f"{name} {1000 * ms:.1f} us" for name, ms in overheads.items())
    print(f"\n## Threads: {plan.threads}\n\nCall overhead, subtracted: {subtracted}.\n\n{report.table_head(engines)}")
    results = []
    for case in cases:
        results.append(measure(case, plan, overheads))
        print(report.table_row(results[-1], engines), flush=True)
    return results


def main() -> int:
    args = parse_arguments()
    if not shutil.which(tenon.COMMAND):
        sys.exit(f"{tenon.COMMAND} is missing: run `make`, or set TENON")
    cases = chosen_cases(args)
    if not cases:
        sys.exit("no model has such a name and group; the tiny group needs --corpus")
    trivial = build_case(TRIVIAL, args.cache)
    peers = [peer for peer in PEERS if peer.package in args.peers]
    print(describe_machine(peers))

    tables: list[list[Result]] = []
    for threads in sorted(set(args.threads)):
        tables.append(print_table(cases, trivial, Plan(peers, threads, args.rounds, args.time)))
        quick = report.quick_models(tables[0])  # the same groups at every thread count
        print("", *report.notes(tables[-1]), *report.means(tables[-1], quick), sep="\n", flush=True)
    results = [result for table in tables for result in table]
    return int(any(result.tenon_failed for result in results) or not any(result.ratios for result in results))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that no stopped worker is left behind
    try:
        sys.exit(main())
    except EngineError as error:
        sys.exit(str(error))
