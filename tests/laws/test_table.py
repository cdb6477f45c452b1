"""The table is complete, and its exemptions name what exists."""

import importlib
from pathlib import Path

import hmmrs
from law_answers import OF_A_FORECAST, QUESTIONS
from law_table import LAWS, ROWS


def test_every_family_has_a_row():
    public = [getattr(hmmrs, name) for name in hmmrs.__all__]
    kinds = {each for each in public if isinstance(each, type) and issubclass(each, hmmrs.Family)}
    parts = [part for row in ROWS for part in row.emissions.values()]
    assert kinds <= {kind for part in parts for kind in type(part).__mro__}


def test_exemptions_name_a_law_or_a_question():
    for path in Path(__file__).parent.glob("test_*.py"):
        importlib.import_module(path.stem)
    for row in ROWS:
        assert row.exempt.keys() <= LAWS, row.name
        assert row.refuses.keys() <= QUESTIONS.keys() | OF_A_FORECAST.keys(), row.name
