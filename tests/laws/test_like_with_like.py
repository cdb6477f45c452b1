"""Scores that are compared cover the same values."""

import numpy as np
import pytest

import hmmrs
from law_rows import LENGTH, SEQUENCES
from law_table import law


@law
def test_criteria_count_the_rows_that_are_scored(row):
    model, X = row.fitted, row.data
    by_row = model.score_samples(X)
    is_scored = X[row.emitted].notna().any(axis=1) & (X.index % LENGTH >= row.lags)
    # A sequence is conditioned on its rows before each covariate's first value, as on its lags.
    for name in row.regressors:
        is_scored &= X[name].notna().groupby(X["id"]).cummax()
    assert np.flatnonzero(np.isnan(by_row) == is_scored).tolist() == []
    score, count = np.nansum(by_row), model.n_parameters_
    assert (model.score(X), model.log_likelihood_) == pytest.approx((score, score))
    assert model.aic(X) == pytest.approx(2 * count - 2 * score)
    assert model.bic(X) == pytest.approx(count * np.log(is_scored.sum()) - 2 * score)


@law
def test_given_values_score_the_rows_that_fitted_ones_do(row):
    given, fitted = (each.score_samples(row.data, groups="id") for each in (row.truth, row.fitted))
    assert np.flatnonzero(np.isnan(given) != np.isnan(fitted)).tolist() == []


@law
def test_a_rival_with_more_lags_is_compared_on_the_same_values_or_refused(row):
    X, lags = row.draw(0), row.lags + 2
    rival = hmmrs.HMM(1, {tuple(row.emitted): hmmrs.Regression(lags)}, **row.measure)
    has_masses = any(
        row.columns[name].is_discrete or row.columns[name].is_inflated(X[name]).any()
        for name in row.emitted
    )
    if has_masses:
        # A probability and a density are in different units.
        with pytest.raises(ValueError, match="cannot be compared"):
            hmmrs.select([row.blank(), rival], X, groups="id")
        return
    chosen = hmmrs.select([row.from_truth(), rival], X, groups="id")
    is_common = X.index % LENGTH >= lags
    for model, figures in zip(chosen.models, chosen.table, strict=True):
        score = model.score_samples(X, groups="id")[is_common].sum()
        score += model.score(X) - model.score(X, **row.censored)
        assert figures["log_likelihood"] == pytest.approx(score)
        assert figures["bic"] == pytest.approx(
            model.n_parameters_ * np.log(is_common.sum()) - 2 * score
        )


@law
def test_a_rival_of_other_columns_is_refused(row):
    X = row.data.assign(more=np.random.default_rng(0).normal(size=len(row.data)))
    rival = row.one_state()
    rival.set_params(emissions=rival.emissions | {"more": hmmrs.Gaussian()})
    with pytest.raises(ValueError, match="different columns"):
        hmmrs.select([row.blank(), rival], X, groups="id")


@law
def test_a_classifier_weighs_the_scores_of_the_same_values(row):
    X, labels = row.data, np.arange(SEQUENCES) % 8 < 3
    classifier = hmmrs.HMMClassifier(row.from_truth()).fit(X, labels, groups="id")
    by_row = np.array([each.score_samples(X, groups="id") for each in classifier.models_.values()])
    assert (np.isnan(by_row[0]) == np.isnan(by_row[1])).all()
    joint = np.nansum(by_row.reshape(2, SEQUENCES, LENGTH), axis=2).T + np.log(
        np.bincount(labels) / SEQUENCES
    )
    expected = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
    assert classifier.predict_log_proba(X, groups="id") == pytest.approx(expected, abs=1e-9)
