"""Everything that an earlier release stored opens whole, and goes on working."""

import json
import pickle

import numpy as np
import pytest

import hmmrs
from fixtures.released import FOLDER, MODELS, OTHERS, ROWS, XY, plain

RELEASE = FOLDER / "release-0.1.1"
ANSWERS = json.loads((RELEASE / "answers.json").read_text())
STORED = sorted(path.name for path in RELEASE.iterdir() if path.suffix != ".json")


def opened(name):
    path = RELEASE / name
    return hmmrs.load(path) if path.suffix == ".hmm" else pickle.loads(path.read_bytes())


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        assert_same([found[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-300, nan_ok=True)
    else:
        assert found == expected


@pytest.mark.parametrize("stored", STORED)
def test_it_gives_the_answers_that_it_gave(stored):
    name = stored.split(".")[0]
    _, ask = (MODELS | OTHERS)[name]
    assert_same(plain(ask(opened(stored))), ANSWERS[name])
    assert_same(plain(ask(pickle.loads(pickle.dumps(opened(stored))))), ANSWERS[name])


@pytest.mark.parametrize("suffix", ["hmm", "4.pickle"])
@pytest.mark.parametrize("name", ["dict-emissions", "renamed", "warm", "regression", "logistic"])
def test_a_warm_start_goes_on_from_it(name, suffix):
    model = opened(f"{name}.{suffix}")
    score, labels, path = model.score(ROWS), model.states_, model.predict(ROWS)
    model.set_params(warm_start=True, n_init="auto", max_iter=6).fit(ROWS)
    assert model.score(ROWS) > score - 0.5
    assert model.states_.tolist() == labels.tolist()
    assert np.mean(model.predict(ROWS) == path) > 0.8


def test_an_unfitted_model_can_be_fitted():
    model = opened("unfitted.4.pickle").set_params(fixed=(), n_init=1, max_iter=2, tol=0)
    assert np.isfinite(model.fit(XY).score(XY))
