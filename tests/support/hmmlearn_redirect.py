"""A pytest plugin that points hmmlearn's installed tests at `hmmrs.compat`.

It writes whether each test passed to the JSON file that `--outcomes` names. It leaves out those that
would only test hmmlearn's own compiled code, and the files for a module that the layer lacks.
"""

import inspect
import json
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


def pytest_ignore_collect(collection_path):
    is_lacking = "variational" in collection_path.name and "vhmm" not in compat.__all__
    return is_lacking or collection_path.name == "test_kl_divergence.py" or None


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if "_hmmc." not in inspect.getsource(item.function)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    name = f"{item.path.name}::{item.nodeid.partition('::')[2]}"
    passed[name] = passed.get(name, True) and report.passed
    return report


def pytest_sessionfinish(session):
    session.config.getoption("outcomes").write_text(json.dumps(passed))
