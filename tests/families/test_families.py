"""The same checks for every family."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import hmmrs
from family_oracle import FAMILIES, holding, log_densities, tails, values_of
from hmmrs import _hmmrs as engine
from hmmrs._types import Call

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.15, 0.85]]}
MOST_DFS = 1e4
COUNTS = ("Poisson", "Binomial", "Bernoulli", "Multinomial")

every_family = pytest.mark.parametrize("name", FAMILIES)
numeric_families = pytest.mark.parametrize("name", [n for n in FAMILIES if n != "Categorical"])


@functools.cache
def rows_of(name, gaps=False):
    X = hmmrs.HMM(2, FAMILIES[name], **CHAIN).sample(3000, random_state=1)[0].astype(float)
    if gaps:
        X[np.random.default_rng(2).random(X.shape) < 0.15] = np.nan
    return X


def staying_in(state, family):
    states = len(next(iter(values_of(family).values())))
    return hmmrs.HMM(states, family, startprob=np.eye(states)[state], transmat=np.eye(states))


def unfitted(name, **options):
    return hmmrs.HMM(2, holding(FAMILIES[name], {}), **options)


def expected_residuals(family, X):
    both = tails(family, X)
    is_count = any(word in repr(family) for word in COUNTS)
    below, above = (both + tails(family, X - 1)) / 2 if is_count else both
    return np.where(below < above, stats.norm.ppf(below), stats.norm.isf(above))


def test_the_table_has_every_public_family():
    public = {
        kind
        for kind in vars(hmmrs).values()
        if isinstance(kind, type) and issubclass(kind, hmmrs.Family)
    }
    # Those that are worked out in Python have tests of their own.
    built_in = {kind for kind in public if not issubclass(kind, hmmrs.CustomFamily)}
    assert built_in - {hmmrs.Family} == set(map(type, FAMILIES.values()))


@every_family
@pytest.mark.parametrize("gaps", [False, True])
def test_densities_equal_scipys(name, gaps):
    family, X = FAMILIES[name], rows_of(name, gaps)[:200]
    scores = np.column_stack([staying_in(state, family).score_samples(X) for state in (0, 1)])
    assert_allclose(np.nan_to_num(scores), log_densities(family, X), rtol=1e-10, atol=1e-11)
    assert np.isnan(scores[np.isnan(X).all(axis=1)]).all()


@numeric_families
def test_residuals_are_scipys_cdf_on_the_normal_scale(name):
    family, X = FAMILIES[name], rows_of(name)[:100]
    found = np.stack([staying_in(state, family).residuals(X) for state in (0, 1)], axis=1)
    expected = expected_residuals(family, X)
    is_inflated = (X[:, None] == 0) & ("zero_prob" in values_of(family))
    assert (found <= expected)[is_inflated & ~np.isnan(found)].all()
    representable = ~np.isinf(expected) & ~is_inflated
    assert_allclose(found[representable], expected[representable], rtol=1e-6, atol=1e-7)


@numeric_families
@pytest.mark.parametrize("level", [1e-6, 0.1, 0.5, 0.97])
def test_a_quantile_is_the_least_value_that_reaches_its_level(name, level):
    family, X = FAMILIES[name], rows_of(name)[:5]
    forecast = hmmrs.HMM(2, family, **CHAIN).forecast(X, 1)
    quantile = forecast.quantile(level)
    nudge = 1e-7 * abs(quantile) + 1e-300

    def cdf(row):
        cut = forecast.mean - np.pi
        return forecast.state_proba[0] @ tails(family, np.vstack([X, row]), cut)[0, -1]

    assert (cdf(quantile - nudge) < level).all()
    assert (cdf(quantile + nudge) >= level).all()


@numeric_families
def test_samples_follow_the_cdf(name):
    family = FAMILIES[name]
    X = staying_in(1, family).sample(3000, random_state=3)[0].astype(float)
    upper = tails(family, X)[0, 1:, 1]
    lower = tails(family, np.nextafter(X, -np.inf))[0, 1:, 1]
    uniform = lower + (upper - lower) * np.random.default_rng(4).random(upper.shape)
    assert stats.kstest(uniform, "uniform").pvalue.min() > 1e-4


EXTREMES = [
    (hmmrs.Poisson(rates=[[1e-9]]), [0, 1, 20]),
    (hmmrs.Poisson(rates=[[1e7]]), [0, 1e7 - 9000, 1e7, 1e7 + 9000, 1e12]),
    (hmmrs.Exponential(rates=[[1e-8]]), [1e-30, 1, 5e10, 1e100]),
    (hmmrs.Gaussian(means=[[1e9]], covars=[[1e-4]]), [1e9, 1e9 + 0.3, 1e9 - 0.3, 0, 1e100]),
    (hmmrs.Gamma(means=[[1]], sds=[[10]]), [1e-300, 1e-20, 1, 3e4]),
    (hmmrs.Gamma(means=[[1000]], sds=[[1]]), [1, 980, 1000, 1020]),
    (hmmrs.LogNormal(log_means=[[0]], log_sds=[[30]]), [1e-300, 1, 1e140]),
    (hmmrs.Weibull(shapes=[[0.05]], scales=[[2]]), [1e-200, 1, 1e40]),
    (hmmrs.Weibull(shapes=[[80]], scales=[[2]]), [0.01, 2, 2.1, 10]),
    (hmmrs.Beta(alphas=[[0.01]], betas=[[0.02]]), [1e-300, 0.5, 1 - 1e-15]),
    (hmmrs.Beta(alphas=[[4e4]], betas=[[6e4]]), [1e-9, 0.38, 0.4, 0.41]),
    (hmmrs.StudentT(locs=[[0]], scales=[[1]], dfs=[[0.3]]), [-1e140, -5, 0, 1e-9, 1e30]),
    (hmmrs.StudentT(locs=[[5]], scales=[[2]], dfs=[[1e6]]), [-50, 4, 5, 30]),
    (hmmrs.VonMises(means=[[3]], concentrations=[[1e-9]]), [-3.1, 0, 3.1]),
    (hmmrs.VonMises(means=[[1]], concentrations=[[1e5]]), [0.995, 1, 1.002]),
    (hmmrs.NegativeBinomial(means=[[5]], dispersions=[[1e-6]]), [0, 5, 60]),
    (hmmrs.NegativeBinomial(means=[[1e6]], dispersions=[[50]]), [0, 3, 1e6, 1e8]),
    (hmmrs.Binomial(10**6, probs=[[1e-5]]), [0, 10, 100, 10**6]),
    (hmmrs.Binomial(10**6, probs=[[0.5]]), [0, 495_000, 500_000, 501_000]),
    (hmmrs.Bernoulli(probs=[[1e-200]]), [0, 1]),
]


@pytest.mark.parametrize(("family", "values"), EXTREMES, ids=repr)
def test_extreme_values_and_parameters_equal_scipys(family, values):
    X, model = np.array(values, float)[:, None], staying_in(0, family)
    assert_allclose(model.score_samples(X), log_densities(family, X)[:, 0], rtol=1e-7, atol=1e-7)
    found, expected = model.residuals(X), expected_residuals(family, X)[:, 0]
    representable = np.isfinite(expected)
    assert_allclose(found[representable], expected[representable], rtol=1e-5, atol=1e-5)
    assert (found[~representable] * np.sign(expected[~representable]) > 30).all()


def test_a_far_tail_of_a_large_rate_equals_the_sum_of_its_terms():
    # SciPy's own tail is off by 0.2% here.
    terms = stats.poisson.pmf(1e7 + np.arange(30_000, 60_000), 1e7)
    found = staying_in(0, hmmrs.Poisson(rates=[[1e7]])).residuals([1e7 + 30_000])
    assert_allclose(found, stats.norm.isf(terms.sum() - terms[0] / 2), rtol=1e-7)


def components_sorted(values):
    """Put each state's mixture components in order of their first parameter."""
    if "weights" not in values:
        return values
    key = next(values[name] for name in ("means", "rates", "probs") if name in values)
    order = np.argsort(key[:, :, 0], axis=1)
    return {name: values[name][[[0], [1]], order] for name in values if name != "covars"}


@every_family
@pytest.mark.parametrize("gaps", [False, True])
def test_a_fit_from_no_values_recovers_the_parameters(name, gaps):
    X, truth = rows_of(name, gaps), values_of(FAMILIES[name])
    model = unfitted(name, pseudocount=0, n_init=2 if gaps else "auto").fit(X)
    assert model.log_likelihood_ > hmmrs.HMM(2, FAMILIES[name], **CHAIN).score(X)
    assert_allclose(model.transmat_, CHAIN["transmat"], atol=0.04)
    found = components_sorted({parameter: model.parameters_[parameter] for parameter in truth})
    for parameter, value in found.items():
        rtol = 0.4 if parameter == "dfs" else 0.15
        atol = 0.2 if parameter in ("means", "coef") else 0.04
        assert_allclose(value, truth[parameter], rtol, atol, err_msg=parameter)


@every_family
@pytest.mark.parametrize("accelerate", [False, True])
def test_the_objective_never_falls(name, accelerate):
    model = unfitted(name, n_init=3, max_iter=25, tol=0, accelerate=accelerate)
    for restart in model.fit(rows_of(name, gaps=True)[:400]).restarts_:
        assert np.diff(restart.history).min() > -1e-8


def nudged(name, value, rng):
    """Return a parameter moved a little in a random direction, within its constraints."""
    step = 1e-3 * rng.normal(size=value.shape)
    if name == "covars" and value.ndim > 1 and np.array_equal(value, value.swapaxes(-1, -2)):
        step += step.swapaxes(-1, -2)
    return value * (1 + step)


SUBSETS = [
    (name, fixed)
    for name, family in FAMILIES.items()
    for fixed in [None, *values_of(family)]
    if list(values_of(family)) != [fixed]
]


@pytest.mark.parametrize(("name", "fixed"), SUBSETS)
def test_a_fit_is_a_maximum_in_whatever_is_not_fixed(name, fixed):
    # A fitted regression bridges gaps by its training data, which given values do not have.
    family, X = FAMILIES[name], rows_of(name, gaps="Regression" not in name)[:500]
    given = values_of(family)
    if fixed:
        given[fixed] = given[fixed][:, ::-1] if fixed == "weights" else given[fixed] * 0.8
    options = {"pseudocount": 0, "tol": 1e-10, "fixed": [*CHAIN, *filter(None, [fixed])]}
    model = hmmrs.HMM(2, holding(family, given), **CHAIN, **options).fit(X)
    found, rng = {each: model.parameters_[each] for each in given}, np.random.default_rng(5)
    if fixed:
        assert_array_equal(found[fixed], given[fixed])
    for free in (each for each in given if each != fixed):
        moved = nudged(free, found[free], rng)
        if free in ("weights", "emissionprob") or name == "Multinomial":
            moved /= moved.sum(axis=-1, keepdims=True)
        for value in (moved, 2 * found[free] - moved):
            allowed = np.minimum(value, MOST_DFS) if free == "dfs" else value
            other = hmmrs.HMM(2, holding(family, found | {free: allowed}), **CHAIN)
            assert other.score(X) < model.log_likelihood_ + 1e-7, free


@every_family
def test_free_parameters_are_counted(name):
    family, count = FAMILIES[name], 3
    kind = getattr(getattr(family, "family", family), "covariance_type", None)
    for parameter, value in values_of(family).items():
        if parameter == "covars" and kind in ("full", "tied"):
            count += value.size * 3 // 4
        elif parameter in ("weights", "emissionprob") or name == "Multinomial":
            count += value.size - 2
        else:
            count += value.size
    assert hmmrs.HMM(2, family, **CHAIN).n_parameters_ == count


@every_family
def test_statistics_of_two_partitions_merge_into_those_of_one(name):
    X = rows_of(name, gaps=True)[:500]
    model = hmmrs.HMM(2, FAMILIES[name], **CHAIN, max_iter=4, tol=0, accelerate=False)
    fitted, call = model._ready(), Call(1)
    spec, options, parts = fitted.described, fitted.options(), [X[:180], X[180:]]
    summaries = [engine.summarize(spec, options, part, call) for part in parts]
    trainer = engine.Trainer(spec, options, summaries)
    shortlist = trainer.screen([engine.subsample(parts[0], [(0, 100)])], call)
    merged = trainer.finish(
        shortlist, lambda request: [trainer.expect(request, part, call) for part in parts], call
    )
    for parameter, value in model.fit(X, lengths=[180, 320]).parameters_.items():
        assert_allclose(merged.model.parameters()[parameter], value, rtol=1e-7, atol=1e-12)


@every_family
def test_a_rows_density_has_the_same_bits_beside_gaps(name):
    X = rows_of(name, gaps=False)[:48].astype(float)
    model = hmmrs.HMM(2, FAMILIES[name], startprob=[1, 0], transmat=np.eye(2))
    with_gap = np.concatenate([X, np.full_like(X[:1], np.nan)])
    assert_array_equal(model.score_samples(with_gap)[:48], model.score_samples(X))


OUTSIDE = {
    "Categorical": [0.5],
    "Poisson": [-1, 0.5],
    "Exponential": [-1e-9],
    "VonMises": [90],
    "NegativeBinomial": [-1, 2.5],
    "Bernoulli": [2, 0.5],
    "Binomial": [13, -1],
    "Multinomial": [-1, 0.5],
    "Gamma": [0, -1],
    "LogNormal": [0, -1],
    "Weibull": [0, -1],
    "Beta": [0, 1, 1.5],
    "Gamma-zeros": [-1],
    "Beta-zeros": [1],
    "Mixture-Poisson": [-1],
    "Mixture-Gamma": [0],
}


@every_family
def test_a_value_outside_the_support_is_refused_with_its_place(name):
    X = rows_of(name)[:60].copy()
    for value in [np.inf, -np.inf, *OUTSIDE.get(name, ())]:
        X[37, -1] = value
        for call in (unfitted(name).fit, hmmrs.HMM(2, FAMILIES[name], **CHAIN).score):
            with pytest.raises(ValueError, match=rf"row 37\b.*column {X.shape[1] - 1}"):
                call(X)


@pytest.mark.parametrize("inner", [hmmrs.Gaussian, "gaussian"])
def test_a_mixture_needs_an_instance_of_a_family(inner):
    with pytest.raises(TypeError, match="Mixture's family"):
        hmmrs.HMM(2, hmmrs.Mixture(inner)).fit([0.0, 1.0, 2.0])


def test_a_mixture_of_categoricals_is_their_weighted_table():
    table, weights = np.array([[[0.7, 0.3], [0.1, 0.9]]]), np.array([[0.25, 0.75]])
    model = staying_in(0, hmmrs.Mixture(hmmrs.Categorical(emissionprob=table), weights=weights))
    assert_allclose(model.score_samples([0, 1]), np.log([0.25, 0.75]))
    assert_allclose(model.forecast([0], 1).proba, [[0.25, 0.75]])


def test_a_mixture_of_regressions_weights_their_densities():
    inner = hmmrs.Regression(lags=1, coef=[[[[0, 0.5]], [[1, -0.5]]]], covars=[[[1], [4]]])
    x = np.array([0.3, -1, 2, 0.5])
    logs = [stats.norm.logpdf(x[1:], x[:-1] / 2), stats.norm.logpdf(x[1:], 1 - x[:-1] / 2, 2)]
    model = staying_in(0, hmmrs.Mixture(inner, weights=[[0.4, 0.6]]))
    assert_allclose(model.score_samples(x)[1:], special.logsumexp(logs, 0, [[0.4], [0.6]]))


@pytest.mark.parametrize("kind", ["diag", "full", "tied", "spherical"])
def test_gmmhmm_is_a_mixture_of_gaussians(kind):
    name = f"Mixture-Gaussian-{kind}"
    X, truth = rows_of(name)[:300], values_of(FAMILIES[name])
    preset = hmmrs.GMMHMM(2, covariance_type=kind, n_init=1).fit(X)
    general = unfitted(name, n_init=1).fit(X).emissions_
    for parameter, value in truth.items():
        assert getattr(preset, f"{parameter}_").shape == value.shape
        assert_array_equal(getattr(preset, f"{parameter}_"), getattr(general, f"{parameter}_"))
