"""Formats results as Markdown."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bench import tenon
from bench.case import GROUPS, MAIN_GROUPS
from bench.results import Result, Run, Timing

QUICK_MS = 0.2
NOTE_LENGTH = 200


def _row(cells: Sequence[str]) -> str:
    return f"| {cells[0]:26} | " + " | ".join(f"{cell:>12}" for cell in cells[1:-1]) + f" | {cells[-1]:22} |"


def _time_cell(timing: Timing | None) -> str:
    if not timing:
        return "-"
    if timing.error:
        return "crashed" if timing.crashed else "cannot run"
    return "wrong" if timing.wrong else f"{timing.median_ms:.4g}"


def _head(titles: Sequence[str]) -> str:
    return _row(titles) + "\n" + _row(["-" * 26, *["-" * 11 + ":"] * (len(titles) - 2), "-" * 21 + ":"])


def table_head(engines: Sequence[str]) -> str:
    return _head(["Model (times in ms)", "Group", *engines, "Of peak", "Speed-up (range)"])


def table_row(result: Result, engines: Sequence[str]) -> str:
    ratios, share = result.ratios, result.share_of_peak
    speed_up = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})" if ratios else "-"
    times = [_time_cell(result.timings.get(name)) for name in engines]
    return _row([result.model, result.group, *times, f"{share:.0%}" if share else "-", speed_up])


def overheads(run: Run) -> str:
    costs = "; ".join(f"{name} {1000 * ms:.1f} us" for name, ms in run.overheads_ms.items())
    return f"Call overhead, subtracted: {costs}."


def machine(run: Run) -> str:
    return f"{run.machine}. " + "; ".join(f"{name} {version}" for name, version in run.versions.items()) + "."


def _start_table(run: Run, title: str, measure: str) -> Iterator[str]:
    """`measure` names a field of Start."""
    yield _head([title, *run.versions, "Tenon is lowest"])
    for result in run.results:
        values = {name: getattr(x.start, measure) for name, x in result.timings.items() if x.start and x.counts}
        if values:
            cells = [f"{values[name]:.1f}" if name in values else "-" for name in run.versions]
            ours = values.pop(tenon.NAME, None)
            verdict = "-" if ours is None or not values else "yes" if ours < min(values.values()) else "no"
            yield _row([result.model, *cells, verdict])


def start_tables(run: Run) -> Iterator[str]:
    if any(timing.start for result in run.results for timing in result.timings.values()):
        yield f"Python with NumPy, subtracted from each peer: {run.python.ms:.0f} ms, {run.python.peak_mib:.1f} MiB."
        for title, measure in (("First result (ms)", "ms"), ("Peak memory (MiB)", "peak_mib")):
            yield ""
            yield from _start_table(run, title, measure)


def _quoted(message: str) -> str:
    """An engine's message as a code span, without this machine's folders."""
    return "`" + re.sub(r"(?<![\w.])/(?:[\w.+-]+/)+", "", message).replace("`", "'")[:NOTE_LENGTH] + "`"


def notes(results: Iterable[Result]) -> Iterator[str]:
    """A line for each engine that was wrong or did not run."""
    for result in results:
        for name, timing in result.timings.items():
            if timing.error:
                yield f"- {name} did not run {result.model}: {_quoted(timing.error)}"
            elif timing.wrong:
                yield f"- {name} is wrong on {result.model}, in {timing.median_ms:.4g} ms: {timing.wrong}"


def quick_models(results: Iterable[Result]) -> set[str]:
    """Those on which the call overhead matters. Outside the main groups, they get a mean of their own."""
    timed = [(r.model, r.timings[r.fastest_peer]) for r in results if r.fastest_peer and r.group not in MAIN_GROUPS]
    return {model for model, timing in timed if timing.median_ms < QUICK_MS}


def means(results: Iterable[Result], quick: set[str]) -> Iterator[str]:
    """A line for each group, with the geometric mean of its models' speed-ups."""
    groups: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[f"{result.group}, under {QUICK_MS} ms" if result.model in quick else result.group].append(result)
    for group, members in sorted(groups.items(), key=lambda item: (GROUPS.index(item[1][0].group), item[0])):
        ratios = {result.model: statistics.median(result.ratios) for result in members if result.ratios}
        if not ratios:
            yield f"- {group}: none of its {len(members)} models could be compared"
            continue
        worst = min(ratios, key=ratios.__getitem__)
        yield (
            f"- {group}: geometric mean {statistics.geometric_mean(ratios.values()):.2f}x "
            f"over {len(ratios)} of {len(members)} models; lowest {ratios[worst]:.2f}x ({worst})"
        )


def summary(run: Run, threads: int) -> list[str]:
    quick = quick_models(run.tables[min(run.tables)])  # the same groups at every thread count
    return [*means(run.tables[threads], quick), *notes(run.tables[threads])]
