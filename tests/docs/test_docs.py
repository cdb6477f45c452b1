"""Runs the code in the manual, and checks its links and its list of names."""

import doctest
import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import hmmrs

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S)


def code_of(page):
    return "\n".join(blocks_of(page, "python"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_page(page):
        matplotlib.use("Agg")
        monkeypatch.chdir(tmp_path)
        script = tmp_path / "page.py"
        script.write_text(code_of(page), encoding="utf-8")
        return runpy.run_path(str(script), run_name="__main__")

    yield run_page
    pyplot.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_the_code_runs(page, run):
    defined = [value for name, value in run(page).items() if not name.startswith("__")]
    assert any("hmmrs" in repr(getattr(value, "__mro__", value)) for value in defined)


def test_the_tutorial_prints_what_it_shows(run, capsys):
    page = ROOT / "docs" / "tutorial.md"
    run(page)
    shown, printed = "".join(blocks_of(page, "text")), capsys.readouterr().out
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)[^)]*\)", text_of(page))
    local = [target for target in targets if "://" not in target]
    assert [target for target in local if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name():
    pages = "".join(map(text_of, (ROOT / "docs" / "reference").glob("*.rst")))
    documented = re.findall(r"^\.\. auto\w+:: (?:hmmrs\.)?(\w+)", pages, re.M)
    assert set(dir(hmmrs)) - set(documented) == {"__version__"}
