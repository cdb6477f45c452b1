"""Every method takes what is known of the states, and the criteria take weights on sequences."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import stats

import hmmrs
import oracle

RNG = np.random.default_rng(0)
NAMES, MEANS = ["a", "b", "c"], np.array([0.0, 1.0, 2.0])
START, TRANS = oracle.random_chain(RNG, 3)
X = np.array([0.3, 1.9, np.nan, 0.8, np.nan, 1.2])
LOG_B = oracle.gaussian_log_densities(X, MEANS, np.ones(3))

LABELS = ["b", None, "c", None, None, "a"]
ONE_HOT = np.array([[label in (name, None) for name in NAMES] for label in LABELS])
SETS = [{"a", "c"}, None, "b", {"b", "c"}, None, {"a"}]
LISTS = [["a", "c"], None, ["b"], ["b", "c"], None, ["a"]]
MASK = np.array([[1, 0, 1], [1, 1, 1], [0, 1, 0], [0, 1, 1], [1, 1, 1], [1, 0, 0]])
WEIGHTS = MASK * np.where(MASK.all(axis=1, keepdims=True), 1, RNG.uniform(0.1, 3, (6, 3)))

FORMS = {
    "labels": (X, LABELS, ONE_HOT),
    "a column of labels": (pd.DataFrame({"y": LABELS, "x": X}), "y", ONE_HOT),
    "sets": (X, SETS, MASK),
    "lists": (X, LISTS, MASK),
    "a series of sets": (X, pd.Series(SETS), MASK),
    "a column of lists": (pd.DataFrame({"y": LISTS, "x": X}), "y", MASK),
    "Polars lists": (X, pl.Series(LISTS), MASK),
    "a Polars column of lists": (pl.DataFrame({"y": LISTS, "x": X}), "y", MASK),
    "a mask": (X, MASK.astype(bool), MASK),
    "weights": (X, WEIGHTS, WEIGHTS),
    "nested weights": (X, WEIGHTS.tolist(), WEIGHTS),
    "weights with gaps": (X, np.where(MASK.all(axis=1)[:, None], np.nan, WEIGHTS), WEIGHTS),
    "named weights": (X, pd.DataFrame(WEIGHTS, columns=NAMES)[["c", "a", "b"]], WEIGHTS),
}


def given(**options):
    values = {"startprob": START, "transmat": TRANS, "means": MEANS, "covars": np.ones(3)}
    return hmmrs.GaussianHMM(state_names=NAMES, **values, **options)


def truth(weights, rows=6):
    with np.errstate(divide="ignore"):
        return oracle.by_recursion(START, TRANS, (LOG_B + np.log(1.0 * weights))[:rows])


@pytest.mark.parametrize("form", FORMS)
def test_queries_multiply_the_densities_by_what_is_known(form):
    (data, y, weights), model = FORMS[form], given()
    whole = truth(weights)
    assert model.score(data, y) == pytest.approx(whole.log_likelihood)
    assert model.score_sequences(data, y=y) == pytest.approx([whole.log_likelihood])
    assert_allclose(model.predict_proba(data, y=y), whole.posteriors, atol=1e-12)
    heads = [truth(weights, rows) for rows in range(1, 7)]
    filtered = np.array([head.posteriors[-1] for head in heads])
    assert_allclose(model.filter(data, y=y), filtered, atol=1e-12)
    steps = np.diff([0, *(head.log_likelihood for head in heads)])
    steps[4] = np.nan
    assert_allclose(model.score_samples(data, y=y), steps)
    assert model.bic(data, y=y) == pytest.approx(14 * np.log(5) - 2 * whole.log_likelihood)
    assert model.aic(data, y=y) == pytest.approx(28 - 2 * whole.log_likelihood)
    assert_allclose(model.forecast(data, 1, y=y).mean[0], filtered[-1] @ TRANS @ MEANS)
    assert_allclose(model.reach_proba(data, "b", 1, y=y), filtered @ TRANS[:, 1])
    counts = model.transition_counts(data, y=y)
    assert_allclose(counts.sum(axis=0), whole.posteriors[1:].sum(axis=0))
    below = (np.vstack([START, filtered[:-1] @ TRANS]) * stats.norm.cdf(X[:, None], MEANS)).sum(1)
    assert_allclose(model.residuals(data, y=y)[:, 0], stats.norm.ppf(below))
    paths = [model.predict(data, y=y), model.decode(data, y=y)[1]]
    paths += [*model.sample_paths(data, 20, y=y, random_state=0)]
    paths += [path for _, path in model.decode_nbest(data, 5, y=y)]
    assert (weights[np.arange(6), np.searchsorted(NAMES, paths)] > 0).all()


@pytest.mark.parametrize("form", FORMS)
def test_a_fit_takes_the_same_forms(form):
    data, y, weights = FORMS[form]
    model, whole = given(max_iter=1, tol=0, accelerate=False, pseudocount=0), truth(weights)
    model.fit(data, y)
    assert model.history_[0] == pytest.approx(whole.log_likelihood)
    shares = whole.posteriors[~np.isnan(X)]
    assert_allclose(model.means_.ravel(), X[~np.isnan(X)] @ shares / shares.sum(axis=0))


def test_the_score_of_a_path_is_its_joint_probability():
    log_prob, path = given().decode(X)
    assert given().score(X, path) == pytest.approx(log_prob)


def test_weights_follow_their_rows_in_every_form_of_sequences():
    twice, weights = np.tile(X, 2), np.vstack([WEIGHTS, MASK])
    expected = truth(WEIGHTS).log_likelihood + truth(MASK).log_likelihood
    mixed = np.arange(12).reshape(2, 6).T.ravel()
    scores = [
        given().score([X, X], [WEIGHTS, MASK]),
        given().score(twice.reshape(2, 6, 1), weights.reshape(2, 6, 3)),
        given().score(twice, weights, lengths=[6, 6]),
        given().score(twice[mixed], weights[mixed], groups=[0, 1] * 6),
    ]
    assert_allclose(scores, expected)
    assert given().score([X, X], [SETS, SETS]) == pytest.approx(2 * truth(MASK).log_likelihood)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([2, 4], r"score\(X, lengths=\.\.\.\)"),
        ([{"a", "z"}, *SETS[1:]], "'z'.*row 0"),
        ([*SETS[:5], set()], "row 5.*no state"),
        (WEIGHTS[:, :2], "each of the 3 states"),
        (WEIGHTS[:5], "5 rows"),
        (-WEIGHTS, "weight -"),
        (np.where(MASK, WEIGHTS, np.nan), "weight nan in sequence 0, row 0"),
        (pd.DataFrame(WEIGHTS, columns=["a", "b", "z"]), "columns"),
        (pd.DataFrame(WEIGHTS).iloc[::-1], "another order"),
    ],
)
def test_evidence_that_cannot_be_right(y, message):
    with pytest.raises(ValueError, match=message):
        given().score(pd.Series(X), y)


LONG, STATES = oracle.regimes(np.random.default_rng(1), 300, [0, 1])


def test_sets_supply_the_states_of_a_new_model():
    y = [{"low", "high"} if row % 3 else ["low", "high"][k] for row, k in enumerate(STATES)]
    expected = hmmrs.GaussianHMM().fit(LONG, [each if type(each) is str else None for each in y])
    model = hmmrs.GaussianHMM().fit(LONG, y)
    assert_array_equal(model.states_, ["high", "low"])
    assert_allclose(model.means_, expected.means_, atol=1e-3)


@pytest.mark.parametrize("as_weights", [False, True])
def test_errors_under_full_labels_are_those_of_group_means_in_any_order(as_weights):
    model = hmmrs.GaussianHMM(2, startprob=[0.5, 0.5], fixed="startprob", warm_start=True)
    model.fit(LONG, STATES).reorder([1, 0])
    y = np.eye(2)[1 - STATES] if as_weights else 1 - STATES
    expected = [stats.sem(LONG[k == STATES], ddof=0) for k in (1, 0)]
    assert_allclose(model.standard_errors(LONG, y=y)["means"].ravel(), expected, rtol=1e-3)
    assert_allclose(model.fit(LONG, y).means_.ravel(), [LONG[k == STATES].mean() for k in (1, 0)])


@pytest.mark.parametrize("y", [LABELS, WEIGHTS])
def test_a_forecast_takes_both_evidence_and_covariates(y):
    coef = np.column_stack([MEANS, np.ones(3)])[:, None]
    family = hmmrs.Regression(covariates=["u"], coef=coef, covars=np.ones(3))
    model = hmmrs.HMM(3, {"x": family}, startprob=START, transmat=TRANS, state_names=NAMES)
    ahead = model.forecast({"x": X, "u": np.zeros(6)}, 1, y=y, future={"u": [10]})
    assert_allclose(ahead.mean[0], TRANS[0] @ MEANS + 10)


@pytest.mark.filterwarnings("ignore::hmmrs.BoundaryWarning")
def test_a_weight_of_two_is_a_repeated_sequence():
    parts = np.split(oracle.with_gaps(np.random.default_rng(2), LONG + 2 * STATES, 0.1), 3)
    repeated, weights = [parts[0], parts[0], parts[2]], [2, 0, 1]
    model = hmmrs.GaussianHMM(2, startprob="stationary").fit(repeated)
    for method in (model.score, model.aic, model.bic):
        assert method(parts, sample_weight=weights) == pytest.approx(method(repeated))
    for name, errors in model.standard_errors(parts, sample_weight=weights).items():
        assert_allclose(errors, model.standard_errors(repeated)[name], rtol=1e-3)


def test_a_position_may_be_a_numpy_integer():
    table = np.column_stack([STATES, np.arange(300) // 100, LONG])
    expected = hmmrs.GaussianHMM().fit(LONG, STATES, lengths=[100] * 3)
    model = hmmrs.GaussianHMM().fit(table, np.int64(0), groups=np.int64(1))
    assert_equal(model.parameters_, expected.parameters_)


def test_arguments_with_nothing_to_act_on_are_refused():
    with pytest.raises(ValueError, match="patience"):
        given().fit(X, patience=3)
    with pytest.raises(ValueError, match="future="):
        given().forecast(X, 2, future=[1, 2])
    with pytest.raises(ValueError, match="future="):
        given().sample(2, future=[1, 2])
    with pytest.raises(ValueError, match="unknown="):
        hmmrs.GaussianHMM(2, durations=hmmrs.Categorical(unknown="rare")).fit(LONG)
    with pytest.raises(ValueError, match="takes no pseudocount"):
        hmmrs.GaussianHMM(2, startprob="stationary", pseudocount={"startprob": 5}).fit(LONG)
    warm = hmmrs.CategoricalHMM(2, warm_start=True).fit(STATES)
    with pytest.raises(ValueError, match="cannot change symbols"):
        warm.set_params(symbols=[0, 1, 2]).fit(STATES)
