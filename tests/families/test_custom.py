"""Families written in Python equal the built-in ones that they imitate, through the whole API."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

import hmmrs
from chain_oracle import CHAINS, MEANS, MOVES, START, densities_of, rows_of
from custom_families import Boxed, FullNormal, Normal
from hmmrs import HMM, CustomFamily, Distribution, Gaussian, LogDensities, Poisson

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.95, 0.05], [0.1, 0.9]]}
VALUES = {"means": [[0.0], [3.0]], "covars": [[1.0], [2.0]]}
TRUTH = HMM(2, Gaussian(**VALUES), **CHAIN)
X, STATES = TRUTH.sample(600, 0)
X[5::17] = np.nan
FAMILIES = [Normal(), FullNormal(), Boxed(), Distribution(stats.norm)]


def by_class(family):
    return type(family).__name__


def table():
    rng = np.random.default_rng(1)
    columns = {"x": X[:, 0], "count": rng.poisson(1 + 3 * STATES), "u": rng.normal(size=len(X))}
    return pd.DataFrame(columns | {"t": rng.integers(1, 4, len(X)).cumsum()})


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("kind", ["custom", "scipy", "columns"])
def test_given_values_answer_as_a_gaussian_does_under_any_chain(name, kind):
    frame, plain = rows_of(30), CHAINS[name].model()
    frame[["a", "b", "c"]] = stats.norm.logpdf(frame[["x"]], MEANS)
    emissions = {
        "custom": {"x": Normal(MEANS[:, None], 1)},
        "scipy": {"x": Distribution(stats.norm, loc=MEANS, scale=1)},
        "columns": {("a", "b", "c"): LogDensities()},
    }
    own = plain._with(emissions=emissions[kind])
    for ask in ("score", "score_samples", "predict", "predict_proba", "filter", "log_densities"):
        assert_allclose(*(getattr(each, ask)(frame) for each in (own, plain)), atol=1e-10)
    assert_allclose(own.log_densities(frame), densities_of(frame))
    assert_array_equal(*(each.decode(frame, min_duration=2)[1] for each in (own, plain)))
    stream = own.stream()
    rows = [stream.update(row) for row in frame[:10].to_dict("records")]
    stream = pickle.loads(pickle.dumps(stream))
    assert_allclose([*rows, *stream.extend(frame[10:])], plain.filter(frame), atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES, ids=by_class)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_init": 3},
        {"order": 2, "pseudocount": 0},
        {"durations": hmmrs.NegativeBinomial()},
        {"transitions": hmmrs.LogisticTransitions(["u"])},
        {"transitions": hmmrs.ContinuousTransitions(), "time": "t"},
        {"time": "t", "step": 1},
        {"endprob": "fit"},
        {"topology": "left-right"},
        {"startprob": hmmrs.LogisticStart(["u"], ridge=1)},
        {"durations": Poisson(covariates=["u"])},
        {"algorithm": "viterbi"},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_fit_beside_another_family_finds_a_gaussians_optimum(family, options):
    frame, fits = table(), []
    for own in (family, Gaussian()):
        model = HMM(2, {"x": own, "count": Poisson()}, **options)
        fits.append(model.fit(frame, sample_weight=[1, 2], lengths=[400, 200]))
    assert fits[0].converged_
    assert fits[0].log_likelihood_ == pytest.approx(fits[1].log_likelihood_, abs=0.02)
    score = fits[0].score(frame, sample_weight=[1, 2], lengths=[400, 200])
    assert score == pytest.approx(fits[0].log_likelihood_)


@pytest.mark.parametrize("chain", [CHAIN, {"order": 2}, {"durations": Poisson()}], ids="-".join)
def test_viterbi_training_takes_a_gaussians_steps(chain):
    options = {"algorithm": "viterbi", "tol": 0, "accelerate": False, "max_iter": 3, "n_init": 1}
    start = HMM(2, Gaussian(**VALUES), fixed=["means", "covars"], **chain).fit(X).parameters_
    given = {"startprob": start["startprob"], "transmat": start["transmat"]}
    if "durations" in chain:
        given["durations"] = Poisson(rates=[15, 8])
    own, plain = (
        HMM(2, kind(**VALUES), **chain | given, **options).fit(
            X, lengths=[400, 200], sample_weight=[1, 2]
        )
        for kind in (Normal, Gaussian)
    )
    assert_allclose(own.history_, plain.history_)
    assert_allclose(own.emissions_.covars, plain.emissions_.covars_)


def test_a_variational_fit_takes_only_densities_with_nothing_to_fit():
    logs = np.column_stack([TRUTH.log_densities(X), np.full(len(X), -50)]) + 0 * X
    known = Gaussian(means=[0, 3, 1e3], covars=[1, 2, 1])
    own = HMM(3, LogDensities(), algorithm="variational").fit(logs)
    plain = HMM(3, known, fixed=["means", "covars"], algorithm="variational").fit(X)
    assert own.lower_bound_ == pytest.approx(plain.lower_bound_, abs=1e-3)
    assert len(own.states_) == 3
    with pytest.raises(ValueError, match="needs a conjugate prior"):
        HMM(2, Normal(), algorithm="variational").fit(X)


@pytest.mark.parametrize("family", FAMILIES, ids=by_class)
def test_labels_warm_starts_monitors_and_pickles(family):
    y = np.where(np.arange(len(X)) % 9, None, np.array(["low", "high"])[STATES])
    model, plain = (HMM(2, own, warm_start=True).fit(X, y) for own in (family, Gaussian()))
    assert_array_equal(model.predict(X), plain.predict(X))
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=0.01)
    model = pickle.loads(pickle.dumps(model))
    assert model.fit(X + 0.5).score(X) == pytest.approx(plain.fit(X + 0.5).score(X), abs=0.1)
    watched = clone(model).fit(X[:300], monitor=lambda each: each.score(X[300:]))
    assert watched.score(X[300:]) > TRUTH.score(X[300:]) - 10
    assert by_class(family) in str(watched.summary()) or isinstance(family, Boxed)


def test_the_fitted_copy_is_sorted_counted_and_apart_from_the_original():
    family = Normal()
    model, plain = HMM(2, family).fit(X), hmmrs.GaussianHMM(2).fit(X)
    assert family.means is None
    assert_allclose(model.emissions_.means, plain.means_, atol=1e-3)
    assert model.bic(X) == pytest.approx(plain.bic(X), abs=1e-3)
    model.emissions_.means[:] = 0
    assert_allclose(model.reorder([1, 0]).emissions_.means, plain.means_[::-1], atol=1e-3)
    assert model.score(X) == pytest.approx(plain.score(X), abs=1e-3)
    chosen = hmmrs.select(HMM(emissions=family), X, n_states=[1, 2, 3]).best
    assert len(chosen.states_) == 2


def test_other_state_is_kept_whole_and_is_counted_only_if_told():
    model = HMM(2, Boxed()).fit(X)
    assert_allclose(np.sort(model.emissions_.inner.means, axis=0), VALUES["means"], atol=0.2)
    assert list(model.parameters_) == ["startprob", "transmat"]
    with pytest.raises(ValueError, match="give it n_parameters"):
        model.bic(X)
    with pytest.raises(ValueError, match="cannot be reordered"):
        model.reorder([1, 0])
    told = type("Told", (Boxed,), {"n_parameters": 4})
    assert HMM(2, told()).fit(X).n_parameters_ == 7


def test_a_shared_parameter_as_long_as_the_states_is_not_sorted_with_them():
    class Shared(Normal):
        def update(self, X, weights):
            super().update(X, weights)
            self.covars = weights.sum(axis=0) @ self.covars / weights.sum()

    rows = np.column_stack([3 * STATES, -STATES]) + np.random.default_rng(0).normal(
        0, [1, 5], (600, 2)
    )
    model = HMM(2, Shared()).fit(rows).reorder([1, 0])
    assert_allclose(model.emissions_.covars, [1, 25], rtol=0.2)
    assert model.score(rows) == pytest.approx(model.log_likelihood_)
    unfitted = HMM(2, Shared(model.emissions_.means, model.emissions_.covars), **CHAIN)
    assert_allclose(unfitted.log_densities(rows), model.log_densities(rows))


def test_given_values_number_the_states_and_twins_are_parted():
    assert HMM(2, Normal([[3], [0]], [[1], [1]])).fit(X).emissions_.means[0] > 2
    twins = HMM(2, Normal(np.zeros((2, 1)), np.ones((2, 1)))).fit(X)
    assert twins.score(X) > TRUTH.score(X)


@pytest.mark.parametrize("family", [FullNormal(), Distribution(stats.norm)], ids=by_class)
@pytest.mark.filterwarnings("ignore::hmmrs.BoundaryWarning")
def test_what_needs_more_than_a_density_equals_a_gaussians(family):
    model = HMM(2, family, tol=1e-9).fit(X)
    plain = hmmrs.GaussianHMM(2, tol=1e-9).fit(X)
    assert_allclose(model.residuals(X), plain.residuals(X), atol=1e-4)
    ours, theirs = model.forecast(X, 3), plain.forecast(X, 3)
    assert_allclose(ours.mean, theirs.mean, atol=1e-4)
    assert_allclose(ours.quantile([0.01, 0.6]), theirs.quantile([0.01, 0.6]), atol=1e-4)
    errors, expected = model.standard_errors(X), plain.standard_errors(X)
    assert_allclose(errors.get("means", errors.get("loc")), expected["means"], rtol=1e-3)
    assert_allclose(errors["transmat"], expected["transmat"], rtol=1e-3)
    rows, states = model.sample(20_000, 0)
    assert_allclose([rows[states == k].mean() for k in (0, 1)], plain.means_[:, 0], atol=0.05)
    assert len(hmmrs.plot.emissions(model).lines) == 2


def test_counts_from_scipy_equal_a_poissons():
    counts = table()["count"] * 40 + np.random.default_rng(0).poisson(3, len(X))
    model, plain = (
        HMM(2, own, tol=1e-9).fit(counts) for own in (Distribution("poisson"), Poisson())
    )
    assert_allclose(model.emissions_.mu_, plain.emissions_.rates_, rtol=1e-4)
    ours, theirs = (each.forecast(counts, 2).quantile([0.1, 0.9]) for each in (model, plain))
    assert_array_equal(ours, theirs)
    few = table()["count"]
    model, plain = (each.fit(few) for each in (model, plain))
    assert_allclose(model.residuals(few), plain.residuals(few), atol=1e-3)


@pytest.mark.parametrize(
    ("law", "values"),
    [
        ("gumbel_r", {"loc": [1e6, 1e6 + 400], "scale": [80, 150]}),
        ("laplace", {"loc": [0, 4e-5], "scale": [1e-5, 2e-5]}),
        ("gamma", {"a": [2, 30], "scale": [1, 0.5]}),
        ("lognorm", {"s": [0.3, 0.8], "scale": [100, 900]}),
        ("beta", {"a": [2, 9], "b": [8, 2]}),
        ("t", {"df": [3, 5], "loc": [0, 5], "scale": [1, 2]}),
        ("skewnorm", {"a": [4, -3], "loc": [0, 9], "scale": [1, 2]}),
        ("genextreme", {"c": [-0.2, 0.2], "loc": [0, 6], "scale": [1, 2]}),
        ("vonmises", {"kappa": [4, 2], "loc": [-1, 1.5]}),
        ("pareto", {"b": [9, 1.5]}),
        ("nbinom", {"n": [3, 8], "p": [0.5, 0.2]}),
        ("binom", {"n": 20, "p": [0.2, 0.7]}),
        ("zipf", {"a": [4, 1.5]}),
    ],
)
def test_a_default_fit_is_as_good_as_one_from_the_truth(law, values):
    truth = HMM(2, Distribution(getattr(stats, law), **values), **CHAIN)
    rows = truth.sample(500, 1)[0]
    model = HMM(2, Distribution(law, **{"n": 20} if law == "binom" else {})).fit(rows)
    assert model.log_likelihood_ > truth.score(rows)
    assert model.log_likelihood_ > truth.fit(rows).log_likelihood_ - 0.3
    assert model.n_parameters_ == 3 + 2 * (len(values) - (law == "binom"))
    assert np.diff(model.emissions_.mean()[:, 0]) > 0


def test_a_value_outside_a_distributions_support_is_placed():
    with pytest.raises(ValueError, match=r"impossible.* row 2\b"):
        HMM(2, Distribution("gamma")).fit([1, 2, -3, -4, -5, 1, -2, -1])


def test_one_state_has_scipys_own_estimates():
    rows = stats.gumbel_r.rvs(3, 2, (400, 2), random_state=0)
    found = HMM(1, Distribution(stats.gumbel_r), tol=1e-10).fit(rows).emissions_
    expected = np.transpose([stats.gumbel_r.fit(column) for column in rows.T])
    assert_allclose([found.loc_[0], found.scale_[0]], expected, rtol=1e-5)


def test_constraints_need_domains_and_then_hold():
    constraints = {"tied": ["covars"], "fixed": {"means": [[True], [False]]}}
    model, plain = (HMM(2, own(**VALUES), **constraints).fit(X) for own in (FullNormal, Gaussian))
    assert_allclose(model.emissions_.covars, plain.emissions_.covars_, rtol=1e-3)
    with pytest.raises(ValueError, match="dict of domains"):
        HMM(2, Normal(**VALUES), **constraints).fit(X)


def test_domains_and_given_values_are_enough_to_fit():
    members = {name: vars(Normal)[name] for name in ("__init__", "log_density")}
    bare = type("Bare", (CustomFamily,), members | {"domains": FullNormal.domains})
    best = hmmrs.GaussianHMM(2).fit(X).log_likelihood_
    assert HMM(2, bare(**VALUES)).fit(X).log_likelihood_ == pytest.approx(best, abs=1e-3)
    with pytest.raises(ValueError, match=r"needs a method update\("):
        HMM(2, bare()).fit(X)


def test_log_densities_fit_the_chain_and_keep_their_order():
    logs = TRUTH.log_densities(X)[:, ::-1] + 0 * X
    logs[::50, 0] = -np.inf * np.exp(X[::50, 0] * 0)
    model = HMM(2, LogDensities()).fit(logs)
    assert model.score(logs) == pytest.approx(model.log_likelihood_)
    assert (model.predict(logs) == 1 - STATES).mean() > 0.9
    assert model.n_parameters_ == 3
    with pytest.raises(ValueError, match="2 columns of log-densities for 3 states"):
        HMM(3, LogDensities()).fit(logs)
    logs[3, 1] = np.nan
    with pytest.raises(ValueError, match=r"LogDensities.* nan in sequence 0, row 3"):
        model.score(logs)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.sample(3), r"Normal needs a method sample\(self, states, rng\)"),
        (lambda model: model.residuals(X), r"Normal needs a method cdf\(self, X\)"),
        (lambda model: model.forecast(X, 2).quantile(0.5), r"needs a method cdf\("),
        (lambda model: model.forecast(X, 2).mean, r"needs a method mean\("),
        (lambda model: model.standard_errors(X), "give Normal a dict of domains"),
        (lambda model: HMM(2, hmmrs.Mixture(Normal())).fit(X), "Mixture cannot hold a Normal"),
    ],
)
def test_a_refusal_says_what_to_add(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(HMM(2, Normal(), n_init=1).fit(X))


def test_a_file_holds_only_what_needs_no_code(tmp_path):
    logs = TRUTH.log_densities(X)
    for family, rows in ((Distribution(stats.gumbel_r, scale=[1, 2]), X), (LogDensities(), logs)):
        model = HMM(2, family, n_init=1).fit(rows)
        model.save(tmp_path / "model")
        assert hmmrs.load(tmp_path / "model").score(rows) == model.score(rows)
    for family in (Normal(), Distribution(type(stats.norm)(name="norm"))):
        with pytest.raises(TypeError, match="pickle the model"):
            HMM(2, family, n_init=1).fit(X).save(tmp_path / "other")
    assert not (tmp_path / "other").exists()


class Spoiled(Normal):
    spoil = None

    def log_density(self, X):
        return type(self).spoil(X, super().log_density(X))


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda X, logs: logs.T, ValueError, r"Spoiled.log_density returned shape \(2, "),
        (lambda X, logs: None, ValueError, "Spoiled.log_density returned None"),
        (
            lambda X, logs: np.where(X == 77, np.nan, logs),
            ValueError,
            "Spoiled.*nan in sequence 1, row 7,",
        ),
        (
            lambda X, logs: np.where(X == 77, -np.inf, logs),
            ValueError,
            "sequence 1 is impossible.* row 7",
        ),
        (lambda X, logs: logs if len(X) < 600 else {}["own"], KeyError, "own"),
        (lambda X, logs: X.fill(0), ValueError, "read-only"),
    ],
)
@pytest.mark.parametrize("copies", [2, 150], ids=["whole", "subsampled"])
def test_a_fault_is_named_and_leaves_the_model(spoil, error, message, copies, monkeypatch):
    monkeypatch.setattr(Spoiled, "spoil", lambda X, logs: logs)
    model, rows = HMM(2, Spoiled()).fit(X), np.tile(X, (copies, 1))
    before, stream, rows[607] = model.parameters_, model.stream(), 77
    monkeypatch.setattr(Spoiled, "spoil", spoil)
    for call in (model.fit, model.predict):
        with pytest.raises(error, match=message):
            call(rows, lengths=[600, len(rows) - 600])
    with pytest.raises(error):
        stream.extend(rows)
    np.testing.assert_equal((model.parameters_, stream.n_rows), (before, 0))


def test_an_update_that_breaks_down_is_named():
    rows = np.column_stack([X, np.arange(len(X))])
    with pytest.raises(ValueError, match=r"Normal.update set means to NaN.*partly missing"):
        HMM(2, Normal()).fit(rows)


@pytest.mark.parametrize("family", FAMILIES, ids=by_class)
def test_starts_that_collapse_on_short_rounded_data_do_not_end_the_fit(family):
    rows = X[:60].round(1)
    model = HMM(3, family).fit(rows)
    assert np.isfinite(model.log_likelihood_)
    assert model.log_likelihood_ < hmmrs.GaussianHMM(3).fit(rows).log_likelihood_ + 5


def test_python_is_called_on_whole_blocks_on_its_own_thread_with_the_same_bits():
    calls = []

    class Watched(Normal):
        def log_density(self, X):
            calls.append((len(X), threading.get_ident()))
            return super().log_density(X)

    rows = HMM(3, Gaussian(means=3 * MEANS, covars=1), startprob=START, transmat=MOVES).sample(
        70_000, 0
    )[0]
    fits = [HMM(3, Watched(), n_jobs=threads).fit(rows) for threads in (1, 2)]
    np.testing.assert_equal(*(each.parameters_ for each in fits))
    assert {thread for _, thread in calls} == {threading.get_ident()}
    assert min(size for size, _ in calls) >= 512
    assert fits[0].log_likelihood_ == pytest.approx(
        hmmrs.GaussianHMM(3).fit(rows).score(rows), abs=0.1
    )


def test_a_start_needs_no_quantiles_from_scipy():
    class Slow(type(stats.logistic)):
        def _ppf(self, q):
            raise AssertionError("some distributions take minutes over this")

    X = stats.logistic.rvs(5, 2, size=200, random_state=0)
    found = hmmrs.HMM(1, hmmrs.Distribution(Slow(name="slow"))).fit(X).parameters_
    assert_allclose([found["loc"].item(), found["scale"].item()], stats.logistic.fit(X), rtol=1e-3)
