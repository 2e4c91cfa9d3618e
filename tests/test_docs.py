"""Every Python example in the README and the docs runs: a page's blocks in order, in an empty folder."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def needs_spark(page):
    return any(re.search(r"(?<![\w.\"])spark\.", example) for example in examples(page))


def run(page, folder, monkeypatch, **given):
    monkeypatch.chdir(folder)
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    vars(module).update(given)
    for example in examples(page):
        exec(compile(example, page.name, "exec"), vars(module))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and not needs_spark(p)], ids=lambda p: p.name
)
def test_examples(page, tmp_path, monkeypatch):
    run(page, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", [p for p in PAGES if needs_spark(p)], ids=lambda p: p.name)
def test_spark_examples(page, tmp_path, monkeypatch, spark):
    run(page, tmp_path, monkeypatch, spark=spark)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
