"""Fitting semi-Markov models. Their inference is checked with the other chains."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmrs
from chain_oracle import CHAINS, JUMPS, rows_of

RATES = np.array([8, 20])


def alternating(extra_rows, gap, seed=0):
    """Return noisy rows and their states, for stays that alternate between two states."""
    states = np.repeat(np.arange(extra_rows.size) % 2, 1 + extra_rows.ravel())
    return np.random.default_rng(seed).normal(gap * states), states


@pytest.fixture(scope="module")
def poisson_stays():
    return alternating(np.random.default_rng(0).poisson(RATES, (40, 2)), gap=1.2)


def test_it_recovers_the_stays_and_decodes_better_than_a_plain_model(poisson_stays):
    x, _ = poisson_stays
    timed = hmmrs.GaussianHMM(2, durations=hmmrs.Poisson()).fit(x)
    plain = hmmrs.GaussianHMM(2).fit(x)
    assert_allclose(timed.durations_.rates_.ravel(), RATES, rtol=0.1)
    assert_allclose(timed.expected_durations(), 1 + timed.durations_.rates_.ravel())
    new, states = alternating(np.random.default_rng(1).poisson(RATES, (1000, 2)), gap=1.2, seed=1)
    errors = [np.mean(model.predict(new) != states) for model in (timed, plain)]
    assert errors[0] < 0.8 * errors[1]
    assert timed.bic(x) < plain.bic(x)


def test_it_recovers_negative_binomial_stays():
    x, _ = alternating(np.random.default_rng(0).negative_binomial(4, [0.5, 0.3], (300, 2)), gap=5)
    found = hmmrs.GaussianHMM(2, durations=hmmrs.NegativeBinomial(), n_init=1).fit(x).durations_
    assert_allclose(found.means_.ravel(), [4, 28 / 3], rtol=0.1)
    assert_allclose(found.dispersions_, 0.25, atol=0.1)


def test_it_recovers_tabled_stays():
    table = [0.1, 0.5, 0, 0, 0.4, 0, 0, 0]
    x, _ = alternating(np.random.default_rng(0).choice(8, (400, 2), p=table), gap=6)
    model = hmmrs.GaussianHMM(2, durations=hmmrs.Categorical(), duration_limit=8).fit(x)
    assert_allclose(model.durations_.emissionprob_, [table, table], atol=0.06)


def test_a_none_entry_stays_geometric():
    rng = np.random.default_rng(0)
    x, _ = alternating(np.column_stack([rng.poisson(6, 300), rng.geometric(0.2, 300) - 1]), gap=5)
    model = hmmrs.GaussianHMM(2, means=[0, 5], durations=[hmmrs.Poisson(), None], n_init=1).fit(x)
    assert model.durations_[1] is None
    assert_allclose(model.durations_[0].rates_, 6, rtol=0.08)
    assert_allclose(model.transmat_, [[0, 1], [0.2, 0.8]], atol=0.03)


def test_the_default_start_finds_which_state_has_the_listed_family():
    rng = np.random.default_rng(0)
    x, _ = alternating(np.column_stack([rng.geometric(0.2, 30) - 1, rng.poisson(9, 30)]), gap=5)
    model = hmmrs.GaussianHMM(2, durations=[hmmrs.Poisson(), None]).fit(x)
    assert_allclose(model.means_.ravel(), [5, 0], atol=0.2)


def test_censored_stays_do_not_bias_the_fit():
    rng = np.random.default_rng(0)
    rows = [alternating(rng.poisson(RATES, (3, 2)), 6, seed)[0][:32] for seed in range(200)]
    model = hmmrs.GaussianHMM(2, durations=hmmrs.Poisson(), n_init=1).fit(rows)
    assert_allclose(model.durations_.rates_.ravel(), RATES, rtol=0.06)


def test_the_default_limit_follows_long_stays():
    stays = np.array([[200, 4], [190, 5], [210, 3]])
    x, states = alternating(stays, gap=6)
    model = hmmrs.GaussianHMM(2, durations=hmmrs.Poisson(rates=[3, 3])).fit(x, y=states)
    assert model.expected_durations()[0] == pytest.approx(201)


@pytest.mark.parametrize("family", [hmmrs.Poisson(), hmmrs.Categorical()], ids=repr)
def test_a_limit_that_cuts_real_mass_warns(family):
    x, _ = alternating(np.random.default_rng(0).poisson(RATES, (20, 2)), gap=6)
    with pytest.warns(hmmrs.BoundaryWarning, match="duration_limit"):
        hmmrs.GaussianHMM(2, durations=family, duration_limit=12, n_init=1).fit(x)


def test_a_limit_loses_no_probability():
    with pytest.warns(hmmrs.BoundaryWarning, match="duration_limit=2"):
        score = CHAINS["poisson-stays"].model(duration_limit=2).score(rows_of(50).assign(x=np.nan))
    assert score == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("name", [name for name in CHAINS if name.endswith("stays")])
def test_long_run_shares_weight_visits_by_their_mean_length(name):
    model, means = CHAINS[name].model(), [1 + law.mean() for law in CHAINS[name].laws]
    rows = np.linalg.matrix_power(JUMPS, 200)[0] * means
    assert_allclose(model.expected_durations(), means)
    assert_allclose(model.stationary_distribution(), rows / rows.sum())


def test_fixed_durations_stay():
    model = CHAINS["poisson-stays"].model(fixed=["durations"]).fit(rows_of(200))
    assert_array_equal(model.durations_.rates_.ravel(), [1.5, 0.7, 3])
    assert model.n_parameters_ == 2 + 3 + 6


def test_known_states_give_the_censored_maximum_likelihood():
    model = hmmrs.GaussianHMM(2, durations=hmmrs.Poisson(), pseudocount=0, tol=1e-12)
    x, states = alternating(np.array([3, 5, 6, 2, 4, 9]), gap=3)
    rates = np.linspace(3, 9, 60_001)
    logs = stats.poisson.logpmf([[5], [2]], rates).sum(axis=0) + stats.poisson.logsf(8, rates)
    found = model.fit(x, y=states).durations_.rates_.ravel()
    assert_allclose(found, [13 / 3, rates[logs.argmax()]], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"durations": hmmrs.Gamma()}, "durations cannot be Gamma"),
        ({"durations": [hmmrs.Poisson()]}, "1 entries for 2 states"),
        ({"durations": hmmrs.Poisson(rates=[1, 2, 3])}, "3 entries for 2 states"),
        ({"durations": hmmrs.Categorical(symbols=[1, 2])}, "symbols must be 0, 1"),
        ({"durations": None, "duration_limit": 5}, "duration_limit needs durations"),
        ({"duration_limit": 10_001}, "duration_limit must be"),
        ({"startprob": "stationary"}, "stationary"),
        ({"stickiness": 1}, "stickiness acts on a plain transmat"),
        ({"transmat": [[0.5, 0.5], [0.5, 0.5]]}, "transmat"),
    ],
)
def test_what_cannot_work_is_refused_by_name(poisson_stays, options, message):
    with pytest.raises(ValueError, match=message):
        hmmrs.GaussianHMM(2, **{"durations": hmmrs.Poisson()} | options).fit(poisson_stays[0])


@pytest.mark.parametrize("durations", ["poisson", [0, 0], hmmrs.Poisson], ids=repr)
def test_durations_must_be_families(poisson_stays, durations):
    with pytest.raises(TypeError, match="expected a family"):
        hmmrs.GaussianHMM(2, durations=durations).fit(poisson_stays[0])


def test_a_table_takes_its_size_from_an_array_of_symbols():
    x, _ = alternating(np.random.default_rng(0).integers(3, size=(30, 2)), gap=8)
    model = hmmrs.GaussianHMM(2, durations=hmmrs.Categorical(symbols=np.arange(5))).fit(x)
    assert model.durations_.emissionprob_.shape == (2, 5)


@pytest.mark.parametrize(
    "durations",
    [
        hmmrs.Binomial(32, probs=0.01),
        hmmrs.Categorical(emissionprob=[0.1 ** np.arange(33) * 0.9] * 2),
    ],
)
def test_no_stay_outlasts_a_bounded_family(durations):
    values = {"means": [0, 30], "covars": 1, "startprob": [1, 0], "transmat": 1 - np.eye(2)}
    model = hmmrs.GaussianHMM(2, durations=durations, **values)
    assert model.predict(np.zeros(33)).sum() == 0
    assert model.predict(np.zeros(40)).sum() == 1


@pytest.mark.parametrize("stay", [8, 90, 230, 420])
def test_a_generous_limit_keeps_the_chance_of_a_long_stay(stay):
    values = {"means": [0, 100], "covars": 1, "startprob": [1, 0], "transmat": 1 - np.eye(2)}
    model = hmmrs.GaussianHMM(2, durations=hmmrs.Poisson(rates=40), duration_limit=900, **values)
    X = np.repeat([0.0, 100.0], [stay, 1])
    expected = stats.poisson(40).logpmf(stay - 1) + len(X) * stats.norm.logpdf(0)
    assert model.score(X) == pytest.approx(expected, rel=1e-11)
