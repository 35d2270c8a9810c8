"""Writes the results that `python -m bench --json FILE` saved into the performance page, and draws its chart."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from bench import chart, report, tenon
from bench.results import Run, load_run

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"


def _sections(run: Run, picture: str) -> Iterator[str]:
    engines = list(run.versions)
    yield f"![Tenon's speed-up over the fastest peer, for each model]({picture})"
    yield report.machine(run)
    yield f"```sh\n{run.command}\n```"
    yield report.overheads(run)
    for threads, results in run.tables.items():
        yield f"### {threads} thread{'s' * (threads > 1)}"
        yield "\n".join([report.table_head(engines), *(report.table_row(result, engines) for result in results)])
        yield "\n".join(report.summary(run, threads))
    if starts := "\n".join(report.start_tables(run)):
        yield "### A fresh process"
        yield starts


def publish(run: Run, page: Path) -> None:
    before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} must hold {BEGIN} and then {END}")
    picture = page.with_suffix(".svg")
    picture.write_text(chart.draw(run), encoding="utf-8")
    page.write_text("\n\n".join([before + BEGIN, *_sections(run, picture.name), END + after]), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.publish", description=__doc__)
    parser.add_argument("results", type=Path, metavar="FILE")
    parser.add_argument("--page", type=Path, default=tenon.ROOT / "docs" / "performance.md", help="the page to fill")
    args = parser.parse_args()
    try:
        run = load_run(args.results)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read results from {args.results}: {error}")
    try:
        publish(run, args.page)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
