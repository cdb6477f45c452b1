"""A pytest plugin that points hmmlearn's installed tests at `hmmrs.compat`.

It writes whether each test passed to the JSON file that `--outcomes` names. A test that calls only
hmmlearn's own internals would pass without touching the layer, so it is skipped and does not pass.
"""

import inspect
import json
import re
import sys
from pathlib import Path

import hmmlearn
import pytest

from hmmrs import compat

for name in compat.__all__:
    sys.modules[f"hmmlearn.{name}"] = vars(hmmlearn)[name] = getattr(compat, name)

passed = {}


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=Path, required=True)


def pytest_runtest_setup(item):
    if re.search(r"\b(_hmmc|_kl)\.", inspect.getsource(item.function)):
        pytest.skip("it tests hmmlearn's own internals")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    name = f"{item.path.name}::{item.nodeid.partition('::')[2]}"
    passed[name] = passed.get(name, True) and report.passed
    return report


def pytest_sessionfinish(session):
    session.config.getoption("outcomes").write_text(json.dumps(passed))
