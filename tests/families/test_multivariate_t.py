"""The multivariate t, against SciPy's density of each pattern of gaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmrs
from hmmrs import HMM, StudentT

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.97, 0.03], [0.06, 0.94]]}


def values(states, width, kind="full"):
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(states, width, width)) / width**0.5
    scales = roots @ roots.transpose(0, 2, 1) + np.eye(width) / 2
    return {
        "locs": rng.normal(0, 0.3, (states, width)) + 2 * np.arange(states)[:, None],
        "scales": scales if kind == "full" else scales[0],
        "dfs": 3.0 + 2 * np.arange(states),
    }


def blanked(X, share=0.15):
    """Blank values at random, and the same columns in many rows."""
    rng = np.random.default_rng(1)
    gaps = rng.random(X.shape) < share * 6 * rng.random((len(X), 1)) ** 5
    gaps[: len(X) // 3, 1::2] = share > 0
    return np.where(gaps, np.nan, X)


def staying_in(state, family):
    states = len(family.dfs)
    return HMM(states, family, startprob=np.eye(states)[state], transmat=np.eye(states))


def scipy_logs(X, loc, scale, df):
    logs, seen = np.full(len(X), np.nan), ~np.isnan(X)
    for pattern in np.unique(seen[seen.any(axis=1)], axis=0):
        rows = (seen == pattern).all(axis=1)
        law = stats.multivariate_t(loc[pattern], scale[np.ix_(pattern, pattern)], df)
        logs[rows] = law.logpdf(X[rows][:, pattern])
    return logs


def drawn(kind="full", width=3, rows=900):
    truth = HMM(2, StudentT(covariance_type=kind, **values(2, width, kind)), **CHAIN)
    return truth, blanked(truth.sample(rows, random_state=2)[0])


@pytest.mark.parametrize(("states", "width"), [(2, 1), (2, 2), (3, 13), (9, 6), (1, 70)])
@pytest.mark.parametrize("share", [0, 0.15])
def test_densities_equal_scipys(states, width, share):
    given = values(states, width)
    X = blanked(np.random.default_rng(0).standard_t(2, (300, width)), share)
    for state in {0, states - 1}:
        model = staying_in(state, StudentT(covariance_type="full", **given))
        expected = scipy_logs(X, *(value[state] for value in given.values()))
        assert_allclose(model.score_samples(X), expected, rtol=1e-11)


@pytest.mark.parametrize("df", [0.2, 1e5])
def test_far_values_and_extreme_freedom_equal_scipys(df):
    given, X = values(1, 3), np.array([[0, 0, 0], [1e100, -1e90, 0], [40, np.nan, -3]])
    model = staying_in(0, StudentT(covariance_type="full", **given | {"dfs": [df]}))
    expected = scipy_logs(X, given["locs"][0], given["scales"][0], df)
    assert_allclose(model.score_samples(X), expected, rtol=1e-9)


def test_a_row_has_the_same_bits_beside_gaps():
    model = staying_in(0, StudentT(covariance_type="full", **values(2, 5)))
    X = model.sample(48, random_state=0)[0]
    assert_array_equal(model.score_samples(np.vstack([X, blanked(X)]))[:48], model.score_samples(X))


def test_residuals_and_quantiles_are_those_of_the_marginals():
    given = values(2, 3)
    model = staying_in(1, StudentT(covariance_type="full", **given))
    law = stats.t(given["dfs"][1], given["locs"][1], np.sqrt(np.diag(given["scales"][1])))
    X = blanked(model.sample(100, random_state=0)[0])
    assert_allclose(model.residuals(X), stats.norm.ppf(law.cdf(X)), atol=1e-7)
    assert_allclose(model.forecast(X, 1).quantile(0.01)[0], law.ppf(0.01))
    assert_allclose(model.forecast(X, 1).mean[0], law.mean())


def test_the_distances_of_samples_follow_the_f_distribution():
    given = values(1, 4)
    X = staying_in(0, StudentT(covariance_type="full", **given)).sample(5000, random_state=0)[0]
    offsets = X - given["locs"]
    distances = np.sum(offsets @ np.linalg.inv(given["scales"][0]) * offsets, axis=1)
    assert stats.kstest(distances / 4, stats.f(4, given["dfs"][0]).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("full", {}),
        ("tied", {}),
        ("full", {"tied": ["dfs"]}),
        ("full", {"tied": ["locs"]}),
        ("full", {"tied": ["scales"]}),
        ("full", {"fixed": ["dfs"]}),
        ("full", {"fixed": ["scales"]}),
    ],
    ids=str,
)
def test_a_fit_with_gaps_is_a_maximum(kind, options):
    truth, X = drawn(kind)
    fixed, tied = options.get("fixed", []), options.get("tied", [])
    family = StudentT(covariance_type=kind, **{k: truth.parameters_[k] for k in fixed})
    model = HMM(2, family, pseudocount=0, tol=1e-10, n_init=2, **options).fit(X)
    found = {name: model.parameters_[name] for name in ("locs", "scales", "dfs")}
    chain, rng = {name: model.parameters_[name] for name in CHAIN}, np.random.default_rng(3)
    for name in sorted(found.keys() - fixed):
        step = 1e-3 * rng.normal(size=found[name].shape[name in tied :])
        step = step + step.swapaxes(-1, -2) if name == "scales" else step
        for moved in (found[name] + step, found[name] - step, found[name] * 1.001):
            other = HMM(2, StudentT(covariance_type=kind, **found | {name: moved}), **chain)
            assert other.score(X) < model.log_likelihood_, name


def test_bounds_hold_the_degrees_of_freedom():
    model = HMM(2, StudentT(covariance_type="full"), bounds={"dfs": (8, 30)}).fit(drawn()[1])
    assert_allclose(model.emissions_.dfs_, 8)


def test_standard_errors_equal_those_from_differences_of_scipys_density():
    given = values(1, 2)
    X = staying_in(0, StudentT(covariance_type="full", **given)).sample(400, random_state=0)[0]
    X = blanked(X)
    model = HMM(1, StudentT(covariance_type="full"), tol=1e-10).fit(X)

    def flat(named):
        return np.r_[named["locs"][0], named["scales"][0][np.tril_indices(2)], named["dfs"]]

    def score(at):
        return np.nansum(scipy_logs(X, at[:2], at[[[2, 3], [3, 4]]], at[5]))

    best, steps = flat(model.parameters_), 1e-3 * np.eye(6)
    bends = [
        [sum(i * j * score(best + i * a + j * b) for i in (1, -1) for j in (1, -1)) for a in steps]
        for b in steps
    ]
    expected = np.sqrt(np.diag(np.linalg.inv(np.divide(bends, -4e-6))))
    assert_allclose(flat(model.standard_errors(X)), expected, rtol=2e-3)


@pytest.mark.parametrize("share", [0, 0.05])
def test_the_default_fit_finds_the_regimes_of_twenty_stocks(share):
    vols = np.random.default_rng(0).uniform(0.008, 0.02, 20)
    scales = [
        size * np.outer(vols, vols) * (rho + (1 - rho) * np.eye(20))
        for size, rho in ((1, 0.25), (3, 0.6))
    ]
    family = StudentT(covariance_type="full", locs=np.zeros((2, 20)), scales=scales, dfs=[7, 4])
    truth = HMM(2, family, **CHAIN)
    X, path = truth.sample(2500, random_state=1)
    X = blanked(X, share)
    model = HMM(2, StudentT(covariance_type="full")).fit(X)
    order = np.argsort(np.trace(model.emissions_.scales_, axis1=1, axis2=2))
    assert model.log_likelihood_ > truth.score(X)
    assert_allclose(model.emissions_.dfs_[order], [7, 4], rtol=0.2)
    assert np.mean(model.predict(X) == order[path]) > np.mean(truth.predict(X) == path) - 0.05


def test_plain_em_converges_in_a_few_steps_on_wide_data():
    X = staying_in(0, StudentT(covariance_type="full", **values(1, 20))).sample(2000, 0)[0]
    model = HMM(1, StudentT(covariance_type="full"), accelerate=False, tol=1e-6).fit(X)
    assert len(model.history_) < 12


def test_days_without_trade_do_not_become_a_spike():
    X = staying_in(0, StudentT(covariance_type="full", **values(1, 20))).sample(700, 0)[0]
    X[::28] = 0
    fitted = HMM(2, StudentT(covariance_type="full")).fit(X).emissions_
    assert np.linalg.eigvalsh(fitted.scales_).min() > 1e-3
    assert fitted.dfs_.min() >= 2


def test_a_prior_on_the_scales_gives_the_mode_of_the_posterior():
    X, total = drawn(rows=60)[1], 30 * np.eye(3)
    prior = {"scales": 10, "scales_sum": total}
    model = HMM(1, StudentT(covariance_type="full"), pseudocount=prior, tol=1e-11).fit(X)
    loc, scale, df = (model.parameters_[name][0] for name in ("locs", "scales", "dfs"))

    def objective(scale):
        penalty = 10 * np.linalg.slogdet(scale)[1] + np.trace(np.linalg.solve(scale, total))
        return np.nansum(scipy_logs(X, loc, scale, df)) - penalty / 2

    assert objective(scale) > max(objective(scale * 0.999), objective(scale * 1.001))


def test_a_mixture_weights_the_densities():
    given, X = values(2, 3), blanked(np.random.default_rng(0).normal(size=(50, 3)))
    inner = StudentT(covariance_type="full", **{name: [own] for name, own in given.items()})
    model = HMM(1, hmmrs.Mixture(inner, weights=[[0.3, 0.7]]), startprob=[1], transmat=[[1]])
    each = [np.exp(scipy_logs(X, *own)) for own in zip(*given.values(), strict=True)]
    assert_allclose(model.score_samples(X), np.log(np.dot([0.3, 0.7], each)))


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_saved_model_is_the_same(kind, tmp_path):
    X = drawn(kind)[1]
    model = HMM(2, StudentT(covariance_type=kind), n_init=1).fit(X)
    model.save(tmp_path / "model")
    loaded = hmmrs.load(tmp_path / "model")
    assert (loaded.emissions_.covariance_type, loaded.score(X)) == (kind, model.score(X))
    assert "StudentT scales" in repr(loaded.summary())


def test_bad_arguments_are_refused():
    X = drawn()[1]
    with pytest.raises(ValueError, match="covariance_type"):
        HMM(2, StudentT(covariance_type="spherical")).fit(X)
    with pytest.raises(ValueError, match=r"scales\[0\] is not a symmetric, positive definite"):
        HMM(2, StudentT(covariance_type="full", scales=np.ones((2, 3, 3)))).fit(X)


def test_the_covariance_type_comes_first_as_a_gaussians_does():
    assert (
        hmmrs.StudentT("full").get_params() == hmmrs.StudentT(covariance_type="full").get_params()
    )
