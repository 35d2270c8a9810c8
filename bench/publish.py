"""Writes the results that `python -m bench --json FILE` saved into the performance page, in place of that CPU's
table, and their means into the README."""

import argparse
import re
import textwrap
from pathlib import Path

from bench import report, tenon
from bench.results import Run, load_run

PAGE, README = "docs/performance.md", "README.md"
BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"
HEADLINE = "- **Speed:** "
LINE_LENGTH = 120


def _section(run: Run) -> str:
    table = "\n".join([report.table_head(run), *(report.table_row(run, result) for result in run.results)])
    return "\n\n".join([report.machine(run), f"```sh\n{run.command}\n```", table, report.summary(run)])


def with_table(page: str, run: Run) -> str:
    """Each CPU has a section between the marks, under its name."""
    before, _, rest = page.partition(BEGIN)
    results, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{PAGE} must hold {BEGIN} and then {END}")
    _, *parts = re.split(r"^### (.*)", results, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True)) | {run.cpu: _section(run)}
    texts = [f"### {cpu}\n\n{text.strip()}" for cpu, text in sorted(sections.items())]
    return "\n\n".join([before + BEGIN, *texts, END + after])


def with_headline(readme: str, run: Run) -> str:
    item = re.search(rf"^{re.escape(HEADLINE)}.*(\n  .*)*", readme, re.MULTILINE)
    if not item:
        raise ValueError(f"{README} must hold a line that starts with `{HEADLINE}`")
    words = report.headline(run, PAGE)
    if not words:
        return readme
    text = textwrap.fill(HEADLINE + words, LINE_LENGTH, subsequent_indent="  ", break_on_hyphens=False)
    return readme[: item.start()] + text + readme[item.end() :]


def publish(run: Run, root: Path, headline: bool = True) -> None:
    """Writes nothing unless it can write all."""
    if not run.finished:
        raise ValueError("the run did not finish")
    edits = {root / PAGE: with_table, **({root / README: with_headline} if headline else {})}
    texts = {path: edit(path.read_text(encoding="utf-8"), run) for path, edit in edits.items()}
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.publish", description=__doc__)
    parser.add_argument("results", type=Path, metavar="FILE")
    parser.add_argument("--keep-readme", action="store_true", help="leave the README's figures as they are")
    args = parser.parse_args()
    try:
        run = load_run(args.results)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read results from {args.results}: {error}")
    try:
        publish(run, tenon.ROOT, headline=not args.keep_readme)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
