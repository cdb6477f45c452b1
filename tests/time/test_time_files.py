"""What a file says of time is enough to open it without the Python package's settings."""

import numpy as np
import pandas as pd
import pytest

import hmmrs
from hmmrs import HMM, ContinuousTransitions, Gaussian, _hmmrs

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "t": rng.integers(1, 4, 100).cumsum().astype("M8[D]"),
        "x": rng.normal(np.tile([0] * 10 + [4] * 10, 5)),
        "z": rng.normal(size=100),
    }
)
OPTIONS = {
    "step": {"step": "12h", "endprob": "fit", "order": 2},
    "continuous": {"transitions": ContinuousTransitions(covariates=["z"], unit="1mo")},
}


def rewritten(source, path, change):
    source.save(path)
    document = _hmmrs.load(str(path))
    change(*document.values())
    _hmmrs.save(document, str(path))
    return hmmrs.load(path)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_file_with_no_settings_keeps_its_clock(name, tmp_path):
    model = HMM(2, {"x": Gaussian()}, time="t", **OPTIONS[name]).fit(ROWS)
    loaded = rewritten(model, tmp_path / "model", lambda body: body["settings"].clear())
    assert loaded.score(ROWS[::-1]) == pytest.approx(model.score(ROWS), rel=1e-12)


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body["model"]["schema"]["time"].update(column=9),
        lambda body: body["model"]["schema"]["time"].update(step={"months": 0}),
        lambda body: body["model"]["schema"]["time"].update(continuous=True, step=None),
        lambda body: body["feed"].update(blanks=[(90, 10**9)]),
        lambda body: body["feed"].update(last=["dates", "soon"]),
        lambda body: body.update(feed=None),
    ],
)
def test_times_that_do_not_fit_are_refused(change, tmp_path):
    stream = HMM(2, {"x": Gaussian()}, time="t", step="1D").fit(ROWS).stream()
    stream.extend(ROWS)
    with pytest.raises(ValueError, match=r"its |another model"):
        rewritten(stream, tmp_path / "stream", change)
