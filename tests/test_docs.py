"""The manual's Python examples run, its links and imports resolve, and it is up to date."""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

from clusterlab import algorithms
from clusterlab.algorithms.mixture import spark
from clusterlab.benchmarks.peers.measurements import read_measurements
from clusterlab.benchmarks.peers.pages import render_pages

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def extract_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def extract_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "examples.py").write_text("\n".join(extract_examples(page)))
    process = subprocess.run(
        [sys.executable, "examples.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in extract_anchors(target), f"{path}#{anchor}"


def test_import_paths_resolve():
    text = "".join(page.read_text() for page in PAGES)
    paths = re.findall(r"\bclusterlab\.(?:algorithms|datasets|harness|reports)(?:\.\w+)*", text)
    assert paths
    for path in set(paths):
        assert resolve_name(path)


def test_speed_tables_match_measurements():
    for path, expected in render_pages(read_measurements()).items():
        assert path.read_text() == expected, "Run: python -m clusterlab.benchmarks.peers --render"


def test_api_reference_matches_docstrings():
    expected = runpy.run_path(ROOT / "docs/api/generate.py")["render_pages"]()
    actual = {path: path.read_text() for path in (ROOT / "docs/api").glob("*.md")}
    assert actual == expected, "Run: make api"


def test_api_reference_lists_public_names():
    index = (ROOT / "docs/api/README.md").read_text()
    assert {*algorithms.__all__, *spark.__all__} <= set(re.findall(r"\[`(\w+)`\]", index))
