"""hmmlearn's own installed tests, run against `hmmrs.compat`."""

import json
import os
import subprocess
import sys
from pathlib import Path

SUPPORT = Path(__file__).parents[1] / "support"


def test_hmmlearns_tests_pass_or_are_on_the_migration_page(tmp_path):
    outcomes = tmp_path / "outcomes.json"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    command += ["-p", "hmmlearn_redirect", f"--outcomes={outcomes}", "--pyargs", "hmmlearn.tests"]
    path = os.pathsep.join(filter(None, [str(SUPPORT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "HMMLEARN_SEED": "0"}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert outcomes.exists(), run.stdout + run.stderr

    passed = json.loads(outcomes.read_text())
    page = (SUPPORT.parents[1] / "docs" / "migrating.md").read_text(encoding="utf-8")
    failed = [name.rpartition("::")[2] for name, ok in passed.items() if not ok]
    assert [name for name in failed if f"`{name}`" not in page] == [], run.stdout
    assert f"{len(passed) - len(failed)} of the {len(passed)}" in page
    # This test expects an underflow, so it fails only if the redirection took effect.
    assert "test_underflow_from_scaling[scaling]" in failed
