"""Every link in the docs, and every page that a message names, leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def exists(file, anchor):
    if not anchor or not file.exists():
        return file.exists()
    headings = re.findall(r"^#+ (.*)", prose(file), re.M)
    return anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    assert [
        link for link in links if not exists(page.parent / (link[0] or page.name), link[1])
    ] == []


def test_pages_named_in_code_and_presets_exist():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("workflow/**/*.yaml"), ROOT / "dvc.yaml"]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    named = set(re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", text))
    assert [link for link in named if not exists(ROOT / link[0], link[1])] == []
