"""Draws the speed-ups as an SVG bar chart."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from bench.results import Result, Run

WIDTH, LEFT, RIGHT, TOP = 820, 200, 740, 78
BAR, GAP, HEADING = 11, 8, 24
COLOURS = ("#1f6fb5", "#e8963a", "#3d9a6b", "#9263b8")
INK, GRID = "#222", "#ddd"


@dataclass(frozen=True)
class _Axis:
    """Logarithmic, so that half as fast and twice as fast look equally far from a draw."""

    low: int  # powers of two
    high: int

    def x(self, ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - self.low) / (self.high - self.low)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def _bar(result: Result, axis: _Axis, y: float, colour: str) -> Iterator[str]:
    ratios, baseline = result.ratios, y + BAR - 2
    if not ratios:
        yield _text(axis.x(1) + 5, baseline, "not compared", 'font-size="10"')
        return
    middle = statistics.median(ratios)
    left, right = sorted((axis.x(1), axis.x(middle)))
    least, most = axis.x(min(ratios)), axis.x(max(ratios))
    yield _box(left, y, right - left, BAR - 1, colour)
    yield _box(least, y + BAR / 2 - 1, most - least, 1, INK)
    yield _text(max(right, most) + 5, baseline, f"{middle:.2f}x", 'font-size="10"')


def _grid(axis: _Axis, bottom: float) -> Iterator[str]:
    for power in range(axis.low, axis.high + 1):
        x = axis.x(2**power)
        yield _box(x - 0.5, TOP, 1, bottom - TOP, GRID if power else INK)
        yield _text(x, TOP - 6, f"{2**power:g}x", 'text-anchor="middle"')


def _legend(colours: dict[int, str]) -> Iterator[str]:
    yield _text(12, 22, "Tenon's speed-up over the fastest peer", 'font-size="15" font-weight="bold"')
    yield _text(12, 42, "Bars are medians; lines span the rounds. Right of 1x, Tenon is faster.")
    for index, (threads, colour) in enumerate(colours.items()):
        x = WIDTH - 90 * (len(colours) - index)
        yield _box(x, 12, BAR, BAR, colour)
        yield _text(x + BAR + 5, 22, f"{threads} thread{'s' * (threads > 1)}")


def draw(run: Run) -> str:
    powers = [math.log2(ratio) for result in run.results for ratio in result.ratios]
    axis = _Axis(math.floor(min([-1, *powers])), math.ceil(max([1, *powers])))
    colours = {threads: COLOURS[index % len(COLOURS)] for index, threads in enumerate(run.tables)}
    rows: list[str] = []
    y, heading = TOP, None
    for group, model in dict.fromkeys((result.group, result.model) for result in run.results):
        if group != heading:
            y, heading = y + HEADING, group
            rows.append(_text(12, y - 8, group, 'font-weight="bold"'))
        results = [result for result in run.results if result.model == model]
        rows.append(_text(24, y + BAR * len(results) / 2 + 4, model))
        for result in results:
            rows += _bar(result, axis, y, colours[result.threads])
            y += BAR
        y += GAP
    size = f'width="{WIDTH}" height="{y + GAP}" viewBox="0 0 {WIDTH} {y + GAP}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="{INK}">'
    return "\n".join([head, _box(0, 0, WIDTH, y + GAP, "#fff"), *_legend(colours), *_grid(axis, y), *rows, "</svg>\n"])
