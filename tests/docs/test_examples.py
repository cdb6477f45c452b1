"""Runs each script in examples/ in an empty folder, and checks what it prints."""

import re
import runpy
from pathlib import Path

import matplotlib as mpl
import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run_example(name):
        mpl.use("agg")
        monkeypatch.chdir(tmp_path)
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        pyplot.close("all")
        assert pyplot.imread(f"{name}.png").std() > 0.05
        return capsys.readouterr().out

    return run_example


def numbers(output, pattern):
    """Return the number at the `#` in each place that the pattern is found."""
    found = re.findall(pattern.replace("#", r"(-?\d+(?:\.\d+)?)"), output)
    assert found, f"{pattern!r} is not in:\n{output}"
    return [float(each) for each in found]


def test_every_example_has_a_test():
    assert {f"test_{path.stem}" for path in EXAMPLES.glob("*.py")} <= set(globals())


def test_quickstart(run):
    output = run("quickstart")
    assert "185 of them holidays" in output
    # Without the holidays' extra steps, the best known fit scores -6900.738.
    assert numbers(output, "log-likelihood: #") == pytest.approx([-6900.7], abs=1)
    assert sorted(numbers(output, "sd #")) == pytest.approx([0.55, 1.17, 2.67], abs=0.02)


def test_glm_hmm(run):
    output = run("glm_hmm")
    assert numbers(output, "chosen by BIC: #") == [3]
    assert numbers(output, "contrast #") == pytest.approx([0.5, 4, 0.5], abs=0.35)
    assert numbers(output, "true strategy: #")[0] > 85


def test_smoothed_classifier(run):
    alone, live, smoothed = numbers(run("smoothed_classifier"), "accuracy #")
    assert alone + 0.1 < live < smoothed


def test_drones(run):
    output = run("drones")
    baseline, *models = numbers(output, "F1 #")
    assert len(models) == 3
    assert baseline < 0.9 < 0.97 < min(models)
    baseline, *models = numbers(output, "off by #")
    assert max(models) < 1 < 3 < baseline
    # The simulated stays grow by about 1.45 times in ten minutes.
    assert numbers(output, "ten minutes: #") == pytest.approx([1 / 1.45], abs=0.15)


def test_market_regimes(run):
    output = run("market_regimes")
    assert "states chosen by BIC: 3" in output
    assert numbers(output, "# monthly refits") == [120]
    assert "in order of risk: True" in output
    assert numbers(output, "by # nats")[0] > 0.15
    calm, unsettled, crisis = numbers(output, "realised sd #")
    assert 1.5 * calm < unsettled < crisis / 1.5
    assert min(numbers(output, "lasts #")) > 10


def test_equipment_failure(run):
    output = run("equipment_failure")
    assert numbers(output, "last row: #")[0] < 16
    assert 85 <= numbers(output, "covers #")[0] <= 100


def test_equipment_failure_on_turbofans(reference, capsys):
    example = runpy.run_path(str(EXAMPLES / "equipment_failure.py"))
    train, test = (reference(f"cmapss_fd001_{part}") for part in ("train", "test"))
    sensors = [name for name in train if re.fullmatch(r"s\d+", name) and name != "s6"]
    model, health = example["fit"](train, sensors)
    example["report"](model, health(test), test["rul"].to_numpy())
    output = capsys.readouterr().out
    assert numbers(output, "last row: #")[0] <= 18
    assert numbers(output, "covers #")[0] >= 80


def test_field_device(run):
    output = run("field_device")
    assert "stopped by monitor" in output
    assert numbers(output, "minute #: unknown symbol 'overload'") == [200]
    assert numbers(output, "minute #: anomaly") == [410]
    fresh, inherited = numbers(output, "# nats")
    assert inherited > fresh + 0.05


def test_labelled_sequences(run):
    output = run("labelled_sequences")
    assert numbers(output, "#% tagged right")[0] > 95
    full, few, partial = numbers(output, "(?:labelled|not): accuracy #")
    assert few + 0.03 < partial < full
    assert full > 0.98
    assert numbers(output, "sentence: accuracy #")[0] > 0.85


def test_long_sequence(run):
    output = run("long_sequence")
    assert "10,000,000 bases" in output
    assert numbers(output, "GC #") == pytest.approx([40, 60], abs=0.2)
    assert numbers(output, "accuracy #")[0] > 0.99
