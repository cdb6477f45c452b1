import os
import signal
from pathlib import Path

import pandas as pd
import pytest

NO_REFERENCE_DATA = "HMMRS_REFERENCE_DATA does not name the folder of reference data"

# A shell starts background jobs with SIGINT ignored, which would hang the tests of Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference_folder():
    """The folder of other people's data that published results are checked against."""
    folder = os.environ.get("HMMRS_REFERENCE_DATA")
    if not folder:
        pytest.skip(NO_REFERENCE_DATA)
    return Path(folder)


@pytest.fixture(scope="session")
def reference(reference_folder):
    """Reads one of the reference tables by name."""
    return lambda name, **options: pd.read_csv(reference_folder / f"{name}.csv", **options)


def pytest_terminal_summary(terminalreporter):
    """Say how many tests of published results did not run, since a skip is easily missed."""
    skips = terminalreporter.stats.get("skipped", [])
    if count := sum(NO_REFERENCE_DATA in str(skip.longrepr) for skip in skips):
        terminalreporter.write_line(
            f"{count} tests of published results and real data were skipped. To run them, put the "
            "data that docs/building.md lists in a folder, and run "
            "HMMRS_REFERENCE_DATA=folder tests/run",
            yellow=True,
        )
