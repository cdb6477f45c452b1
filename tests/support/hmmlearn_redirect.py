"""A pytest plugin that points hmmlearn's installed tests at `hmmrs.compat.hmm`.

It leaves out the tests that use a private name or that hmmlearn itself expects to fail, and writes
whether each of the rest passed to the JSON file that `--outcomes` names.
"""

import inspect
import json
import re
import sys
from pathlib import Path

import hmmlearn
import pytest

from hmmrs.compat import hmm

hmmlearn.hmm = sys.modules["hmmlearn.hmm"] = hmm

PRIVATE_ATTRIBUTE = re.compile(r"\._[a-z]")
passed = {}


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=Path, required=True)


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if not item.get_closest_marker("xfail")
        and not PRIVATE_ATTRIBUTE.search(inspect.getsource(item.function))
    ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    name = f"{item.path.name}::{item.nodeid.partition('::')[2]}"
    passed[name] = passed.get(name, True) and report.passed
    return report


def pytest_sessionfinish(session):
    session.config.getoption("outcomes").write_text(json.dumps(passed))
