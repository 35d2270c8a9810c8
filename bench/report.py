"""Formats results as Markdown."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence

from bench import tenon
from bench.case import GROUPS, MAIN_GROUPS
from bench.results import DIGITS, Result, Run

OUTLIER_FACTOR = 2  # over the median speed-up of a group
GROUP_PHRASES = dict(zip(MAIN_GROUPS, ("in float32", "in int8", "on tiny int8 models"), strict=True))

# Speed-ups by model.
SpeedUps = dict[str, float]


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _number(value: float) -> str:
    """To DIGITS significant digits, without an exponent."""
    return f"{value:.{max(DIGITS - 1 - math.floor(math.log10(value)), 0)}f}" if value else "0"


def _row(cells: Sequence[str]) -> str:
    return f"| {cells[0]:24} | {cells[1]:7} | " + " | ".join(f"{cell:>12}" for cell in cells[2:]) + " |"


def _time_cell(result: Result, engine: str) -> str:
    timing = result.timings.get(engine)
    if not timing:
        return "-"
    if timing.failure:
        return "fails" if timing.error else "wrong"
    return f"**{_number(timing.ms)}**" if engine == result.fastest_peer else _number(timing.ms)


def table_head(run: Run) -> str:
    titles = ["Model (times in ms)", "Group", "Threads", *run.versions, "Speed-up"]
    return _row(titles) + "\n" + _row(["-" * 24, "-" * 7, *["-" * 11 + ":"] * (len(titles) - 2)])


def table_row(run: Run, result: Result) -> str:
    speed_up = f"{result.speed_up:.2f}x{'' if result.steady else ' ?'}" if result.speed_up else "-"
    times = [_time_cell(result, engine) for engine in run.versions]
    return _row([result.model, result.group, str(result.threads), *times, speed_up])


def machine(run: Run) -> str:
    return f"{run.features}. " + "; ".join(f"{name} {version}" for name, version in run.versions.items()) + "."


def _groups(results: Sequence[Result]) -> Iterator[tuple[str, int, SpeedUps]]:
    """Each group at each thread count."""
    for group, threads in sorted({(r.group, r.threads) for r in results}, key=lambda x: (GROUPS.index(x[0]), x[1])):
        members = [r for r in results if (r.group, r.threads) == (group, threads)]
        yield group, threads, {r.model: r.speed_up for r in members if r.speed_up}


def outliers(results: Sequence[Result]) -> set[str]:
    """The models that would lift a mean by themselves, at any thread count. A loss is never set apart."""
    return {
        model
        for _, _, speed_ups in _groups(results)
        for model, speed_up in speed_ups.items()
        if speed_up > OUTLIER_FACTOR * statistics.median(speed_ups.values())
    }


def _split(speed_ups: SpeedUps, apart: set[str]) -> tuple[SpeedUps, SpeedUps]:
    """Those in the mean, and the outliers."""
    return {m: x for m, x in speed_ups.items() if m not in apart}, {m: x for m, x in speed_ups.items() if m in apart}


def means(results: Sequence[Result]) -> Iterator[str]:
    """A line for each group and thread count."""
    for group, threads, speed_ups in _groups(results):
        usual, apart = _split(speed_ups, outliers(results))
        total = sum((r.group, r.threads) == (group, threads) for r in results)
        line = f"- {group}, {counted(threads, 'thread')}: "
        if usual:
            worst = min(usual, key=usual.__getitem__)
            line += f"geometric mean **{statistics.geometric_mean(usual.values()):.2f}x** over {len(usual)} of "
            line += f"{counted(total, 'model')}; lowest {usual[worst]:.2f}x ({worst})."
        else:
            line += "no mean."
        yield line + "".join(f" Outlier, not in the mean: {x:.2f}x ({model})." for model, x in apart.items())


def starts(results: Sequence[Result]) -> Iterator[str]:
    """A line each for a fresh process's time and memory, against the peer that needs least on each model."""
    rows = [
        (ours, theirs)
        for result in results
        if result.compared and (ours := result.timings[tenon.NAME].start)
        if (theirs := [timing.start for timing in result.peers.values() if timing.start])
    ]
    for title, measure, unit in (("Time to a first result", "ms", "ms"), ("Peak memory", "peak_mib", "MiB")):
        pairs = [(getattr(ours, measure), min(getattr(x, measure) for x in theirs)) for ours, theirs in rows]
        if pairs:
            our_median, their_median = map(statistics.median, zip(*pairs, strict=True))
            yield (
                f"- {title}: Tenon's is the lowest on {sum(a < b for a, b in pairs)} of "
                f"{counted(len(pairs), 'model')}. Its median is {our_median:.1f} {unit}, and that of each model's "
                f"best peer is {their_median:.1f} {unit}."
            )


def summary(run: Run) -> str:
    return "\n".join([*means(run.results), *starts(run.results)])


def headline(run: Run, link: str) -> str | None:
    """The main groups' means on one thread, in a few sentences; None if the run has none."""
    results = [result for result in run.results if result.group in MAIN_GROUPS]
    groups = {group: x for group, threads, x in _groups(results) if threads == 1}
    usual = {group: _split(x, outliers(results))[0] for group, x in groups.items()}
    figures = [f"{statistics.geometric_mean(x.values()):.2f}x {GROUP_PHRASES[g]}" for g, x in usual.items() if x]
    if not figures:
        return None
    every = {model: x for speed_ups in groups.values() for model, x in speed_ups.items()}
    apart = [f"{x:.1f}x" for x in _split(every, outliers(results))[1].values()]
    return (
        f"on one core of [{run.cpu}]({link}), against the fastest of {_listed(list(run.versions)[1:])} for each model, "
        f"the geometric mean is {_listed(figures)}. The lowest of {counted(len(every), 'model')} is "
        f"{min(every.values()):.2f}x."
        + (f" The means leave out {counted(len(apart), 'outlier')}, at {_listed(apart)}." if apart else "")
    )
