"""Every relative link in the Markdown files leads to a file, and to a heading in it."""

import re
from urllib.parse import unquote

import pytest
from command import ROOT

# Not what git lists, since a source archive has no repository.
PAGES = sorted(
    page
    for pattern in ("*.md", "*/*.md", "*/*/*.md")
    for page in ROOT.glob(pattern)
    if not page.relative_to(ROOT).parts[0].startswith(("build", "."))
)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each as its file and its anchor, which may be empty."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = unquote(link).partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [
        (file, anchor) for file, anchor in links(page) if not file.exists() or anchor and anchor not in anchors(file)
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert broken_links(page) == []


def test_the_readme_leads_to_every_page_of_the_manual():
    linked = {file for file, _ in links(ROOT / "README.md")}
    assert set((ROOT / "docs").glob("*.md")) - linked == set()


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b.c`, d\n[1](#a-bc-d) [`2`](page.md#e) [3](gone.md) `[4](code)`\n```\n# e\n```\n")
    assert [(file.name, anchor) for file, anchor in broken_links(page)] == [("page.md", "e"), ("gone.md", "")]
