"""Runs the code in the manual, and checks its links and its list of names."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest

import hmmrs

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text(code_of(page))
    names = runpy.run_path(str(script), run_name="__main__")
    defined = [value for name, value in names.items() if not name.startswith("__")]
    assert any("hmmrs" in repr(getattr(value, "__mro__", value)) for value in defined)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text())
    local = [target for target in targets if "://" not in target]
    assert [target for target in local if not (page.parent / target).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text()
    on_models = [
        name for name in dir(hmmrs.HMM) + dir(hmmrs.Stream) + dir(hmmrs.Forecast) if name[0] != "_"
    ]
    assert [name for name in dir(hmmrs) + on_models if not re.search(rf"\b{name}\b", page)] == []
