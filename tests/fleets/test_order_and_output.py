"""The order of the states, and results with labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import hmmrs
from custom_families import Boxed
from regimes import CHAIN, TRUTH, series, spreads

NAMED = TRUTH._with(state_names=["low", "high"])
ROWS = pd.DataFrame({"x": series(50)}, pd.date_range("2020", periods=50))


@pytest.mark.parametrize("algorithm", ["em", "viterbi", "variational"])
@pytest.mark.parametrize("sign", [1, -1])
def test_order_by_sorts_the_states_that_the_names_are_of(algorithm, sign):
    model = hmmrs.GaussianHMM(order_by="covars", state_names=["calm", "wild"], algorithm=algorithm)
    X = sign * spreads(600)
    assert model.fit(X).covars_[0] < model.covars_[1] / 4
    assert set(model.predict(X)[abs(X) > 6]) == {"wild"}


@pytest.mark.parametrize("sign", [1, -1])
def test_order_by_overrules_the_means_of_a_custom_family(sign):
    model = hmmrs.HMM(2, hmmrs.Distribution("norm"), order_by="scale").fit(sign * spreads(300))
    assert_allclose(model.parameters_["scale"][:, 0], [1, 4], rtol=0.3)


def test_order_by_sorts_given_values():
    assert TRUTH._with(order_by="transmat").means_[:, 0].tolist() == [3, 0]
    stays = {"transmat": 1 - np.eye(2), "durations": hmmrs.Poisson(rates=[9, 2])}
    assert TRUTH._with(order_by="transmat", **stays).means_[:, 0].tolist() == [3, 0]


@pytest.mark.parametrize(
    ("family", "name", "y", "message"),
    [
        (hmmrs.Gaussian(), "size", None, "expected one of .*'means'"),
        (Boxed(), "means", None, "expected one of 'startprob', 'transmat'$"),
        (hmmrs.Gaussian("tied"), "covars", None, "share"),
        (hmmrs.StudentT(covariance_type="tied"), "scales", None, "share"),
        (hmmrs.Gaussian(), "means", np.arange(50) % 2, "y says"),
    ],
)
def test_an_order_that_means_nothing_is_refused(family, name, y, message):
    with pytest.raises(ValueError, match=message):
        hmmrs.HMM(2, family, order_by=name).fit(series(50), y)


def test_align_to_matches_other_families_and_columns_in_another_order():
    table = pd.DataFrame({"x": series(400), "z": -series(400) + series(400, 1)})
    model = hmmrs.GaussianHMM(2).fit(table)
    other = hmmrs.HMM(2, hmmrs.StudentT()).fit(table[["z", "x"]])
    assert (other.predict(table) == model.predict(table)).mean() < 0.1
    assert (other.align_to(model).predict(table) == model.predict(table)).mean() > 0.9


def test_align_to_matches_symbols_by_name():
    model = hmmrs.CategoricalHMM(emissionprob=[[0.9, 0.1], [0.2, 0.8]], symbols=["a", "b"], **CHAIN)
    other = model._with(symbols=["b", "a"]).align_to(model)
    assert_allclose(other.emissionprob_, [[0.2, 0.8], [0.9, 0.1]])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (hmmrs.GaussianHMM(1).fit(series(9)), "1 states"),
        (TRUTH._with(means=np.eye(2), covars=1), "different columns"),
        (hmmrs.HMM(2, hmmrs.Distribution("norm", loc=[0, 1], scale=1), **CHAIN), "custom family"),
    ],
)
def test_models_that_cannot_be_matched_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        TRUTH._with().align_to(other)


@pytest.mark.parametrize(
    "method",
    [
        "predict",
        "predict_proba",
        "filter",
        "transform",
        "score_samples",
        "residuals",
        "log_densities",
    ],
)
def test_results_have_the_index_and_the_values(method):
    model, expected = NAMED._with(), getattr(NAMED, method)(ROWS)
    found = getattr(model.set_output(transform="pandas"), method)(ROWS)
    assert found.index.equals(ROWS.index)
    assert_array_equal(found, expected)
    found = getattr(model.set_output(transform="polars"), method)(ROWS)
    assert isinstance(found, pl.DataFrame | pl.Series)
    assert_array_equal(found.to_numpy(), expected)
    assert type(getattr(model.set_output(transform="default"), method)(ROWS)) is np.ndarray


def test_the_choice_is_kept_by_files_and_clones_and_a_list_gives_a_list(tmp_path):
    model = NAMED._with().set_output(transform="pandas")
    model.save(tmp_path / "model")
    for twin in (hmmrs.load(tmp_path / "model"), clone(model)):
        first, second = twin.filter([ROWS[:20], ROWS[20:]])
        assert list(first) == ["low", "high"]
        assert second.index.equals(ROWS.index[20:])
    with pytest.raises(ValueError, match="polars"):
        model.set_output(transform="excel")


def test_a_pipeline_gets_the_filter_and_the_model_never_sees_the_target():
    y = ROWS["x"] > 1.5
    pipeline = make_pipeline(hmmrs.GaussianHMM(2), LogisticRegression())
    features = pipeline.set_output(transform="pandas").fit(ROWS, y)[:-1].transform(ROWS)
    assert_array_equal(features, hmmrs.GaussianHMM(2).fit(ROWS).filter(ROWS))
    assert pipeline.score(ROWS, y) > 0.8


def test_an_order_that_order_by_would_undo_is_refused():
    model = hmmrs.GaussianHMM(order_by="covars", state_names=["calm", "wild"]).fit(series(300))
    before, other = model.covars_, hmmrs.GaussianHMM(2).fit(series(300)).reorder([1, 0])
    for change in (lambda: model.reorder([1, 0]), lambda: model.align_to(other)):
        with pytest.raises(ValueError, match="order_by=None"):
            change()
    assert_array_equal(model.set_params(order_by=None).reorder([1, 0]).covars_, before[::-1])


def test_select_keeps_the_kind_of_output():
    model = hmmrs.GaussianHMM(2).set_output(transform="pandas")
    for found in (hmmrs.select(model, ROWS, [1, 2], cv=2), hmmrs.select([model], ROWS)):
        assert found.best.filter(ROWS).index.equals(ROWS.index)


def test_a_fleet_refuses_paths_out_of_different_numbers_of_states():
    fleet = hmmrs.Fleet({count: hmmrs.GaussianHMM(count).fit(series(99)) for count in (1, 2)})
    with pytest.raises(ValueError, match="give state_names"):
        fleet.predict({1: series(9), 2: series(9)})


@pytest.mark.parametrize("X", [ROWS[::-1], ROWS.reset_index(), ROWS.reset_index().astype(str)])
def test_errors_about_dates_suggest_time(X):
    with pytest.raises(ValueError, match="time="):
        hmmrs.GaussianHMM(2).fit(X)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_states_that_differ_only_in_a_slope_on_a_centred_covariate_are_aligned(scale):
    def fitted(seed):
        rng = np.random.default_rng(seed)
        u, sign = rng.normal(size=2000), np.arange(2000) // 100 % 2 * 2 - 1
        u -= u.mean()
        rows = {"choice": rng.random(2000) < 1 / (1 + np.exp(-3 * sign * u)), "u": scale * u}
        return hmmrs.HMM(2, {"choice": hmmrs.Bernoulli(covariates=["u"])}).fit(rows)

    first = fitted(0)
    for seed in range(1, 7):
        slopes = [
            own.emissions_["choice"].probs_coef_[:, 0, 1]
            for own in (first, fitted(seed).align_to(first))
        ]
        assert (np.sign(slopes[0]) == np.sign(slopes[1])).all()
