"""Densities, tails and fits where counts and shapes are so large that plain formulas cancel."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import hmmrs

LEVELS = np.array([1e-12, 1e-4, 0.05, 0.4, 0.499, 0.5, 0.51, 0.7, 0.99, 1 - 1e-9])
OFFSETS = np.array([-30, -4, -1, 0, 0.3, 2, 25])
HALVES = np.repeat(np.arange(20) % 2, 30)


def alone(family):
    return hmmrs.HMM(1, family, startprob=[1], transmat=[[1]])


@pytest.fixture(autouse=True)
def many_digits():
    with localcontext(prec=70):
        yield


def ln_factorial(n):
    """Return ln n! in decimal arithmetic, to about 1e-15 absolutely."""
    lifted = Decimal(n) + 40
    series = 1 / (12 * lifted) - 1 / (360 * lifted**3) + 1 / (1260 * lifted**5)
    stirling = lifted * lifted.ln() - lifted + (Decimal(math.tau) * lifted).ln() / 2 + series
    return stirling - math.prod(lifted - step for step in range(40)).ln()


def multinomial_log(counts, probs):
    counts, probs = [Decimal(n) for n in counts], [Decimal(p) for p in probs]
    terms = (
        n * (p / sum(probs)).ln() - ln_factorial(n) for n, p in zip(counts, probs, strict=True)
    )
    return float(ln_factorial(sum(counts)) + sum(terms))


def counts_around(mean, sd, most=2**53):
    return np.clip(np.rint([0, 1, 7, 65_535, 65_536, 3 * mean, *(mean + sd * OFFSETS)]), 0, most)


@pytest.mark.parametrize("rate", [1e-9, 3, 6e4, 7e4, 1e8, 1e12, 1e15])
def test_poisson_densities_equal_decimal_arithmetic(rate):
    counts, exact = counts_around(rate, rate**0.5), Decimal(rate)
    expected = [float(Decimal(n) * exact.ln() - exact - ln_factorial(n)) for n in counts]
    found = alone(hmmrs.Poisson(rates=[rate])).score_samples(counts)
    assert_allclose(found, expected, rtol=1e-12, atol=1e-9)


@pytest.mark.parametrize("trials", [65_535, 65_536, 10**8, 2**32 - 1])
@pytest.mark.parametrize("chance", [1e-9, 0.3, 1 - 1e-8])
def test_binomial_densities_equal_decimal_arithmetic(trials, chance):
    counts = counts_around(trials * chance, stats.binom(trials, chance).std(), trials)
    expected = [multinomial_log([n, trials - n], [chance, 1 - Decimal(chance)]) for n in counts]
    found = alone(hmmrs.Binomial(trials, probs=[chance])).score_samples(counts)
    assert_allclose(found, expected, rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("total", [1e3, 1e5, 1e10, 1e15])
def test_multinomial_densities_equal_decimal_arithmetic(total):
    probs = np.array([0.3, 0.7 - 2 / total, 2 / total])
    X = np.random.default_rng(0).multinomial(int(total), probs, 6).astype(float)
    X[1, 0], X[2, 2], X[3, 2], X[4] = np.nan, np.nan, 0, [2, 1, 0]
    expected = [multinomial_log(row[row >= 0], probs[row >= 0]) for row in X]
    found = alone(hmmrs.Multinomial(5, probs=[probs])).score_samples(X)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("mean", [1e-6, 4, 5e4, 1e8, 1e15])
@pytest.mark.parametrize("dispersion", [1e-22, 1e-13, 9e-5, 2e-4, 0.3, 1e3])
def test_negative_binomial_densities_equal_decimal_arithmetic(mean, dispersion):
    counts = counts_around(mean, (mean + dispersion * mean**2) ** 0.5)
    size = 1 / Decimal(dispersion)
    expected = [
        multinomial_log([n, size], [mean, size]) + float((size / (size + Decimal(n))).ln())
        for n in counts
    ]
    family = hmmrs.NegativeBinomial(means=[mean], dispersions=[dispersion])
    assert_allclose(alone(family).score_samples(counts), expected, rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize(
    ("family", "rows", "scores"),
    [
        (hmmrs.Poisson(rates=[0]), [1e9], -np.inf),
        (hmmrs.NegativeBinomial(means=[0], dispersions=[1e-9]), [0, 1e9], [0, -np.inf]),
        (hmmrs.Binomial(10**9, probs=[1]), [1e9, 5], [0, -np.inf]),
        (hmmrs.Multinomial(5, probs=[[1, 0]]), [[1e9, 0], [1e9, 1]], [0, -np.inf]),
    ],
)
def test_large_counts_can_be_certain_or_impossible(family, rows, scores):
    found = [alone(family).score(np.array([row])) for row in rows]
    assert_allclose(found, scores, atol=1e-13)


COUNT_LAWS = [
    *(
        (hmmrs.Binomial(n, probs=[p]), stats.binom(n, p))
        for n in (10**4, 10**5, 10**6, 2**32 - 1)
        for p in (1e-7, 1e-5, 0.3, 0.999)
    ),
    *((hmmrs.Poisson(rates=[rate]), stats.poisson(rate)) for rate in (4e4, 5e4, 3e5)),
    *(
        (hmmrs.NegativeBinomial(means=[m], dispersions=[d]), stats.nbinom(1 / d, 1 / (1 + m * d)))
        for m, d in [(5, 1e-6), (2e6, 1e-6), (1e9, 1e-4), (1e9, 1e-9), (1e7, 0.5), (1e4, 50)]
    ),
]


@pytest.mark.parametrize(("family", "law"), COUNT_LAWS)
def test_tails_of_counts_equal_scipys(family, law):
    counts, model = law.ppf(LEVELS), alone(family)
    below, above = law.cdf([counts - 1, counts]).mean(0), law.sf([counts - 1, counts]).mean(0)
    expected = np.where(below < above, stats.norm.ppf(below), stats.norm.isf(above))
    assert_allclose(model.residuals(counts)[:, 0], expected, atol=1e-7)
    assert_array_equal(model.forecast(counts, 1).quantile(LEVELS[:-1]).ravel(), counts[:-1])


@pytest.mark.parametrize("rate", [1e9, 1e12, 1e15])
def test_a_huge_poisson_has_its_cornish_fisher_residuals_and_draws(rate):
    z = np.rint(OFFSETS[1:-1] * rate**0.5) / rate**0.5
    for family in (
        hmmrs.Poisson(rates=[rate]),
        hmmrs.NegativeBinomial(means=[rate], dispersions=[1e-30]),
    ):
        model = alone(family)
        found = model.residuals(np.rint(rate + z * rate**0.5))[:, 0]
        assert_allclose(found, z - (z**2 - 1) / (6 * rate**0.5), atol=1e-7)
        draws = model.sample(20_000, 0)[0][:, 0]
        assert stats.kstest((draws - rate) / rate**0.5, "norm").pvalue > 1e-3


CONTINUOUS_LAWS = [
    *(
        (hmmrs.Gamma(means=[a], sds=[a**0.5]), stats.gamma(a))
        for a in (0.05, 30, 4.9e4, 5.1e4, 3e5)
    ),
    *(
        (hmmrs.Beta(alphas=[a], betas=[b]), stats.beta(a, b))
        for a in (0.1, 3, 4e4, 6e4, 1e9)
        for b in (2, 200, 7e4, 5e8)
        if a / b < 1e6
    ),
    *(
        (hmmrs.StudentT(locs=[1], scales=[2], dfs=[df]), stats.t(df, 1, 2))
        for df in (0.3, 1, 2.5, 1e4, 1e9)
    ),
]


@pytest.mark.parametrize(("family", "law"), CONTINUOUS_LAWS)
def test_continuous_tails_equal_scipys(family, law):
    values, model = law.ppf(LEVELS), alone(family)
    below, above = law.cdf(values), law.sf(values)
    expected = np.where(below < above, stats.norm.ppf(below), stats.norm.isf(above))
    assert_allclose(model.residuals(values)[:, 0], expected, atol=1e-7)
    found = model.forecast(values, 1).quantile(LEVELS).ravel()
    assert_allclose(stats.norm.ppf(law.cdf(found)), stats.norm.ppf(LEVELS), atol=1e-6)


def test_a_gamma_of_the_largest_shape_has_the_tails_of_its_cube_root():
    shape = 1e9
    values = shape + OFFSETS[1:-1] * shape**0.5
    expected = (special.cbrt(values / shape) - 1 + 1 / (9 * shape)) * 3 * shape**0.5
    found = alone(hmmrs.Gamma(means=[shape], sds=[shape**0.5])).residuals(values)
    assert_allclose(found[:, 0], expected, atol=1e-7)


@pytest.mark.parametrize("trials", [1, 7, 1001, 10**6 + 1])
def test_a_quantile_at_the_very_top_of_a_step_is_that_step(trials):
    forecast = alone(hmmrs.Binomial(trials, probs=[0.5])).forecast([0], 1)
    assert forecast.quantile(0.5).item() == trials // 2


@pytest.mark.parametrize("mean", [1e4, 1e8, 1e14])
@pytest.mark.parametrize("others", [0, 1])
def test_a_negative_binomial_fits_poisson_counts_as_well_as_a_poisson(mean, others):
    rates = np.concatenate([mean + 4 * mean**0.5 * HALVES, np.full(200 * others, 2 * mean)])
    X = np.random.default_rng(1).poisson(rates)
    found = hmmrs.HMM(2 + others, hmmrs.NegativeBinomial()).fit(X)
    assert found.score(X) > hmmrs.PoissonHMM(2 + others).fit(X).score(X) - 0.1


@pytest.mark.parametrize(
    ("mean", "dispersion"), [(300, 5e-3), (1e5, 3e-5), (1e8, 1e-8), (1e14, 1e-13), (1e14, 0.2)]
)
@pytest.mark.parametrize("fixed", [[], ["means"]])
def test_a_fitted_dispersion_is_at_the_peak_of_the_likelihood(mean, dispersion, fixed):
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.gamma(1 / dispersion, mean * dispersion, 500))
    family = hmmrs.NegativeBinomial(means=[mean] if fixed else None)
    model = hmmrs.HMM(1, family, fixed=fixed, tol=1e-12).fit(X)

    def loss(log):
        values = {"means": [mean if fixed else X.mean()], "dispersions": [dispersion * np.exp(log)]}
        return -alone(hmmrs.NegativeBinomial(**values)).score(X)

    best = optimize.minimize_scalar(loss, bounds=(-3, 3))
    assert model.score(X) == pytest.approx(-best.fun, abs=1e-5)
