"""Residuals, standard errors and summaries."""

import html

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmrs
from chain_oracle import CHAINS, MEANS, rows_of
from family_oracle import FAMILIES

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.2, 0.8]]}
TRUTH = hmmrs.GaussianHMM(means=[0, 3], covars=[1, 2], **CHAIN)


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_residuals_come_from_the_one_step_forecast(chain):
    frame, model = rows_of(40), chain.model()
    # A row with nothing observed is filtered to its forecast, given its own covariates.
    unseen = [frame[: row + 1].assign(x=frame.x[:row]) for row in frame.index]
    predicted = np.array([model.filter(rows)[-1] for rows in unseen])
    below = predicted * stats.norm.cdf(frame[["x"]], MEANS)
    assert_allclose(model.residuals(frame)[:, 0], stats.norm.ppf(below.sum(axis=1)), atol=1e-9)


def test_residuals_are_white_noise_only_under_the_right_model():
    X = TRUTH.sample(5000, 0)[0]
    right, wrong = (model.residuals(X)[:, 0] for model in (TRUTH, hmmrs.GaussianHMM(1).fit(X)))
    assert stats.kstest(right, "norm").pvalue > 0.01 > stats.kstest(wrong, "norm").pvalue
    assert abs(np.corrcoef(right[1:], right[:-1])[0, 1]) < 0.04


INFLATED = hmmrs.LogNormal(
    log_means=[[0, 1], [2, 0]], log_sds=np.ones((2, 2)), zero_prob=[[0.9, 0.5], [0.3, 0.7]]
)


@pytest.mark.parametrize("length", [1, 3, 3000])
def test_residuals_of_inflated_zeros_are_white_noise_in_sequences_of_any_length(length):
    model = hmmrs.HMM(2, INFLATED, **CHAIN)
    X = np.stack([model.sample(length, seed)[0] for seed in range(3000 // length)])
    residuals = model.residuals(X.reshape(-1, 2), lengths=[length] * len(X))
    assert stats.kstest(residuals, "norm").pvalue.min() > 0.01
    assert abs(np.corrcoef(residuals[1:, 0], residuals[:-1, 0])[0, 1]) < 0.05


def test_residuals_of_inflated_zeros_repeat_and_differ_by_column():
    family = hmmrs.Gamma(means=[[1, 1]], sds=[[1, 1]], zero_prob=[[1, 1]])
    model, X = hmmrs.HMM(1, family, startprob=[1], transmat=[[1]]), np.zeros((30_000, 2))
    whole = model.set_params(n_jobs=2).residuals(X)
    assert_array_equal(model.set_params(n_jobs=1).residuals(X[:20_001]), whole[:20_001])
    assert abs(np.corrcoef(whole.T)[0, 1]) < 0.02


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "Categorical"])
def test_every_familys_residuals_are_calibrated(name):
    model = hmmrs.HMM(2, FAMILIES[name], **CHAIN)
    X = model.sample(4000, 0)[0]
    residuals = model.residuals(X)[1:]
    if (np.rint(X) == X).all():
        # The middle of a step has the right mean on the uniform scale.
        assert_allclose(stats.norm.cdf(residuals).mean(axis=0), 0.5, atol=0.015)
    else:
        assert stats.kstest(residuals, "norm").pvalue.min() > 1e-3


def test_symbols_have_no_residuals():
    with pytest.raises(ValueError, match="use score_samples"):
        hmmrs.HMM(2, FAMILIES["Categorical"], **CHAIN).residuals([0, 1])


def test_standard_errors_have_their_nominal_coverage():
    covered = []
    for seed in range(200):
        X = TRUTH.sample(800, seed)[0]
        model = hmmrs.GaussianHMM(**TRUTH.get_params() | {"fixed": "startprob"}).fit(X)
        errors = model.standard_errors(X)
        covered.append(
            [
                abs(model.parameters_[name] - TRUTH.parameters_[name])[:, 0]
                < 1.96 * errors[name][:, 0]
                for name in ("transmat", "means", "covars")
            ]
        )
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)
    assert np.mean(covered, axis=0).min() > 0.9


@pytest.mark.parametrize("scale", [1e-6, 1, 1e8])
def test_one_state_has_the_textbook_standard_errors(scale):
    X = np.random.default_rng(0).multivariate_normal([5, 0], [[2, 1], [1, 3]], 500) * scale
    model = hmmrs.GaussianHMM(1, "full").fit(X)
    errors, covariance = model.standard_errors(X), model.covars_[0]
    variances = np.diag(covariance)
    assert_allclose(errors["means"][0], np.sqrt(variances / 500), rtol=1e-3)
    expected = np.sqrt((covariance**2 + np.outer(variances, variances)) / 500)
    assert_allclose(errors["covars"][0], expected, rtol=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_familys_estimates_lie_within_a_few_standard_errors(name):
    truth = hmmrs.HMM(2, FAMILIES[name], **CHAIN)
    X = truth.sample(1500, 0)[0]
    model = hmmrs.HMM(2, FAMILIES[name], **CHAIN, fixed="startprob").fit(X)
    for parameter, errors in model.standard_errors(X).items():
        assert (
            abs(model.parameters_[parameter] - truth.parameters_[parameter]) <= 5 * errors
        ).all()
        assert (errors > 0).all() or parameter == "startprob"


def test_a_boundary_is_nan_with_a_reason_and_spares_the_rest():
    X = TRUTH.sample(500, 0)[0]
    model = hmmrs.GaussianHMM(2, pseudocount=0).fit(X)
    with pytest.warns(hmmrs.BoundaryWarning, match="startprob"):
        errors = model.standard_errors(X)
    assert np.isnan(errors.pop("startprob")).all()
    assert all((values > 0).all() for values in errors.values())


def test_fixed_values_have_no_error_and_errors_follow_a_reordering():
    X = TRUTH.sample(500, 0)[0]
    model = hmmrs.GaussianHMM(**TRUTH.get_params() | {"fixed": ["startprob", "covars"]}).fit(X)
    errors = model.standard_errors(X)
    assert not errors["covars"].any()
    assert_array_equal(model.reorder([1, 0]).standard_errors(X)["means"], errors["means"][::-1])


SUMMARISED = {name: hmmrs.HMM(2, family, **CHAIN) for name, family in FAMILIES.items()} | {
    name: chain.model() for name, chain in CHAINS.items()
}


@pytest.mark.parametrize("model", SUMMARISED.values(), ids=SUMMARISED)
def test_a_summary_shows_every_value(model):
    text, page = str(model.summary()).split(), model.summary()._repr_html_()
    for values in model.parameters_.values():
        for number in (f"{value:.4g}" for value in values.ravel()):
            assert number in text or number == "0"
            assert f"<td>{number}</td>" in page or number == "0"


def test_a_summary_reports_the_fit_and_names_regression_terms():
    model = hmmrs.HMM(2, {"x": hmmrs.Regression(1, ["u"])}).fit(rows_of(300))
    text = str(model.summary())
    assert f"log-likelihood {model.log_likelihood_:.4f}, converged" in text
    assert all(term in text for term in ("intercept", "x[t-1]", "\n  u "))


def test_labels_stay_text():
    label = "<script>alert('&')</script>\x1b[2J\n"
    frame = pd.DataFrame({label: [label, "b", "b", label] * 10, "state": [label, "other"] * 20})
    summary = hmmrs.HMM(2, {label: hmmrs.Categorical()}).fit(frame, y="state").summary()
    assert "<script" not in summary._repr_html_()
    assert html.escape("<script>alert('&')</script>") in summary._repr_html_()
    assert "\x1b" not in str(summary)
    assert r"\x1b[2J\n" in str(summary)


def test_a_large_model_has_a_short_summary():
    model = hmmrs.CategoricalHMM(
        startprob=np.eye(100)[0], transmat=np.eye(100), emissionprob=np.full((100, 5000), 2e-4)
    )
    assert len(str(model.summary())) < 6000
