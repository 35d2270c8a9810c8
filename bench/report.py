"""Formats results as Markdown."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bench.results import Result, Timing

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


def table_head(engines: Sequence[str]) -> str:
    rule = ["-" * 26, *["-" * 11 + ":"] * len(engines), "-" * 22]
    return _row(["Model (times in ms)", *engines, "Speed-up (range)"]) + "\n" + _row(rule)


def table_row(result: Result, engines: Sequence[str]) -> str:
    ratios = result.ratios
    speed_up = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})" if ratios else "-"
    return _row([result.model, *(_time_cell(result.timings.get(name)) for name in engines), speed_up])


def notes(results: Iterable[Result]) -> Iterator[str]:
    """A line for each engine that was wrong or did not run."""
    for result in results:
        for name, timing in result.timings.items():
            if timing.error:
                yield f"- {name} did not run {result.model}: {timing.error[:NOTE_LENGTH]}"
            elif timing.wrong:
                yield f"- {name} is wrong on {result.model}, in {timing.median_ms:.4g} ms: {timing.wrong}"


def quick_models(results: Iterable[Result]) -> set[str]:
    """Those on which the call overhead matters. They get a mean of their own, unless the group is made of such."""
    timed = [(r.model, r.timings[r.fastest_peer]) for r in results if r.fastest_peer and r.group != "tiny"]
    return {model for model, timing in timed if timing.median_ms < QUICK_MS}


def means(results: Iterable[Result], quick: set[str]) -> Iterator[str]:
    """A line for each group, with the geometric mean of its models' speed-ups."""
    groups: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[f"{result.group}, under {QUICK_MS} ms" if result.model in quick else result.group].append(result)
    for group, members in sorted(groups.items()):
        ratios = {result.model: statistics.median(result.ratios) for result in members if result.ratios}
        if not ratios:
            yield f"- {group}: none of its {len(members)} models could be compared"
            continue
        worst = min(ratios, key=ratios.__getitem__)
        yield (
            f"- {group}: geometric mean {statistics.geometric_mean(ratios.values()):.2f}x "
            f"over {len(ratios)} of {len(members)} models; lowest {ratios[worst]:.2f}x ({worst})"
        )
