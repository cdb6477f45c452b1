"""Sequences that end, the time until they do, higher orders, and chains that emit nothing."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import hmmrs
from hmmrs import HMM

START, END = np.array([0.8, 0.2]), np.array([0.02, 0.2])
MOVES = np.array([[0.9, 0.1], [0.05, 0.95]])
VALUES = {"means": [0, 3], "covars": [1, 1], "startprob": START}
MODEL = hmmrs.GaussianHMM(**VALUES, transmat=MOVES, endprob=END)
X = np.array([0.1, -0.4, 2.2, 3.5, 1.4])
PATHS = np.array(list(itertools.product(range(2), repeat=len(X))))
DENSITIES = START[PATHS[:, 0]] * norm.pdf(X, 3 * PATHS).prod(axis=1)
SURVIVING = (1 - END)[:, None] * MOVES


def test_scores_by_enumeration():
    joint = DENSITIES * SURVIVING[PATHS[:, :-1], PATHS[:, 1:]].prod(axis=1)
    ended, censored = np.log(joint @ END[PATHS[:, -1]]), np.log(joint.sum())
    assert MODEL.score(X) == pytest.approx(ended)
    assert MODEL.score(X, ended=False) == pytest.approx(censored)
    assert MODEL.score_samples(X).sum() == pytest.approx(censored)
    assert_allclose(MODEL.score_sequences([X, X], ended=[False, True]), [censored, ended])
    assert MODEL.bic(X, ended=False) == pytest.approx(9 * np.log(5) - 2 * censored)
    assert MODEL.aic(X) == pytest.approx(18 - 2 * ended)
    assert_allclose(MODEL.predict_proba(X)[:, 1], joint @ PATHS / joint.sum())


def test_the_time_to_the_end():
    filtered = MODEL.filter(X)
    means = np.linalg.solve(np.eye(2) - SURVIVING, 1 - END)
    assert_allclose(MODEL.time_to(X), filtered @ means)
    alive = [filtered @ np.linalg.matrix_power(SURVIVING, n + 1).sum(axis=1) for n in range(400)]
    quantiles = [(1 - np.array(alive) >= q).argmax(axis=0) for q in (0.1, 0.9)]
    assert_array_equal(MODEL.time_to(X, q=[0.1, 0.9]), quantiles)
    assert_array_equal(MODEL.time_to(X, q=0.9), quantiles[1])
    assert_array_equal(MODEL.time_to([X, X[:2]], q=[0.1, 0.9])[1], np.array(quantiles)[:, :2])
    stream = MODEL.stream()
    stream.extend(X)
    assert_array_equal(stream.time_to(q=[0.1, 0.9]), np.array(quantiles)[:, -1])


@pytest.fixture(scope="module")
def fleet():
    """Lives that are cut off after 15 rows, in shuffled rows."""
    lives = [MODEL.sample(16, seed)[0][:, 0] for seed in range(600)]
    parts = (
        pd.DataFrame({"id": at, "t": range(len(x[:15])), "x": x[:15], "failed": len(x) < 16})
        for at, x in enumerate(lives)
    )
    return pd.concat(parts, ignore_index=True).sample(frac=1, random_state=0)


def test_censored_lives_give_the_chances_of_ending(fleet, tmp_path):
    model = hmmrs.GaussianHMM(2, time="t", endprob="fit").fit(fleet, groups="id", ended="failed")
    errors = model.standard_errors(fleet, ended="failed")["endprob"]
    assert (np.abs(model.endprob_ - END) < 3 * errors).all()
    assert (errors < 0.2 * END).all()
    flags = fleet.groupby("id", sort=False).failed.first()
    events = fleet.failed & (fleet.t == fleet.groupby("id").t.transform("max"))
    for ended in ("failed", flags, flags.tolist(), flags.to_dict(), events.astype(int)):
        assert model.score(fleet, ended=ended) == pytest.approx(model.log_likelihood_)
    assert model.score(pl.from_pandas(fleet), ended="failed") == model.score(fleet, ended=flags)
    model.save(tmp_path / "model")
    assert_array_equal(hmmrs.load(tmp_path / "model").time_to(fleet), model.time_to(fleet))
    assert "end" in str(model.summary()).split()


def test_faults_in_ended(fleet):
    model = MODEL._with(time="t")
    rows = fleet[["id", "t", "x"]]
    faults = {
        "has 2 values": [True, False],
        "has 2: expected True or False": [2] * 600,
        "but not in the last row": fleet.t == 0,
        "in another order": fleet.groupby("id").failed.first(),
    }
    for message, ended in faults.items():
        with pytest.raises(ValueError, match=message):
            model.score(rows, groups="id", ended=ended)
    for call in (hmmrs.GaussianHMM(2).fit, MODEL._with(endprob=None).score):
        with pytest.raises(ValueError, match="ended= needs"):
            call(X, ended=True)


def test_second_order_by_enumeration():
    moves = np.random.default_rng(0).dirichlet([1, 1], (2, 2))
    model = hmmrs.GaussianHMM(**VALUES, order=2, transmat=moves)
    past = PATHS[:, [0, *range(len(X))]]
    joint = DENSITIES * moves[past[:, :-2], past[:, 1:-1], past[:, 2:]].prod(axis=1)
    assert pickle.loads(pickle.dumps(model)).score(X) == pytest.approx(np.log(joint.sum()))
    assert_array_equal(model.predict(X), PATHS[joint.argmax()])
    assert_array_equal(model.transmat_, moves)
    assert "1, 0" in str(model.summary())


@pytest.mark.parametrize(("order", "expected"), [(1, 127.31097), (2, 126.90021)])
def test_old_faithful(reference, order, expected):
    model = hmmrs.CategoricalHMM(2, order=order, startprob="stationary", pseudocount=0)
    model.fit(reference("geyser").duration >= 3)
    assert -model.log_likelihood_ == pytest.approx(expected, abs=1e-3)


def test_second_order_tags_words_better(reference):
    train, test = (reference(f"ud_ewt_{part}", keep_default_na=False) for part in ("dev", "test"))
    family, right = {"word": hmmrs.Categorical(unknown="rare")}, []
    for order in (1, 2):
        model = HMM(None, family, order=order).fit(train, y="upos", groups="sentence")
        right.append(np.mean(model.predict(test) == test.upos))
    assert right[1] > right[0] > 0.8


def test_an_observed_chain_is_its_counts(tmp_path):
    labels = list("aabbbabaaabb")
    frame = pd.DataFrame({"weather": labels})
    expected = np.array([[3, 3], [2, 3]]) / [[6], [5]]
    for rows, y in [(frame[[]], labels), (np.zeros(12), labels), (frame, "weather")]:
        model = HMM(2, {}, pseudocount=0).fit(rows, y)
        assert_allclose(model.transmat_, expected)
        assert model.log_likelihood_ == pytest.approx((np.log(expected) * [[3, 3], [2, 3]]).sum())
        assert model.score(rows, y) == pytest.approx(model.log_likelihood_)
    model.save(tmp_path / "model")
    model = hmmrs.load(tmp_path / "model")
    assert model.bic(frame) == pytest.approx(3 * np.log(12) - 2 * model.log_likelihood_)
    assert_allclose(model.forecast(frame, 1).state_proba, expected[1:])
    assert_allclose(list(map(model.stream().update, ["a", None])), [[1, 0], expected[0]])
    assert model.sample(5, 0)[0].shape == (5, 0)
    for call in (HMM(2, {}).fit, model.bic):
        with pytest.raises(ValueError, match="pass them as y="):
            call(frame[[]])


LIVES = [MODEL.sample(200, seed)[0] for seed in range(30)]


def test_padding_is_not_taken_for_time_survived():
    padded = np.full((30, max(map(len, LIVES)), 1), np.nan)
    for rows, life in zip(padded, LIVES, strict=True):
        rows[: len(life)] = life
    for call in (MODEL.score, hmmrs.GaussianHMM(2, endprob="fit").fit):
        with pytest.raises(ValueError, match=r"29 end in missing values.*at its own length"):
            call(padded)


def test_a_fit_that_saw_no_end_says_so():
    with pytest.warns(hmmrs.DataWarning, match="no sequence ended"):
        hmmrs.GaussianHMM(2, endprob="fit").fit(LIVES, ended=False)
