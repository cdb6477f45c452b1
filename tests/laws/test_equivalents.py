"""Two ways to ask one question give one answer."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import hmmrs
from law_answers import (
    LEVELS,
    QUESTIONS,
    STEPS,
    answers,
    assert_same,
    errors,
    everything,
    figures,
    forecast_of,
    matched,
    only,
)
from law_oracle import enumerated, expected_moves
from law_rows import LENGTH, SEQUENCES
from law_table import law


@law
def test_a_model_is_the_sum_over_its_paths(row):
    X, model = row.draw(4, 1, 6), row.truth
    paths, joints = enumerated(row, X)
    shares, visits = special.softmax(joints), np.eye(row.n_states)[paths]
    assert model.score(X, **row.censored) == pytest.approx(special.logsumexp(joints), abs=1e-9)
    assert_allclose(model.predict_proba(X), np.einsum("p,pnk->nk", shares, visits), atol=1e-9)
    pairs = np.einsum("p,pni,pnj->nij", shares, visits[:, :-1], visits[:, 1:])
    assert_allclose(model.transition_counts(X), expected_moves(row, X, pairs), atol=1e-9)
    best = np.argsort(-joints)[:3]
    assert_array_equal(model.predict(X), paths[best[0]])
    if model.order > 1 and model.startprob == "stationary":
        with pytest.raises(ValueError, match="several pasts"):
            model.decode_nbest(X, 3)
    else:
        assert_allclose([score for score, _ in model.decode_nbest(X, 3)], joints[best], atol=1e-9)
    joint = model.score(X, paths[best[1]], **row.censored)
    assert joint == pytest.approx(joints[best[1]], abs=1e-9)


@law
def test_a_weight_is_a_number_of_copies(row):
    X, weights = row.data, np.arange(SEQUENCES) % 3
    copies = pd.concat(
        [X[weights[X["id"]] >= n].assign(id=lambda part, n=n: part["id"] + 100 * n) for n in (1, 2)]
    )
    criteria = {name: QUESTIONS[name] for name in ("score", "aic", "bic")}
    weighted = row.blank().fit(X, sample_weight=weights, groups="id")
    assert_same(
        answers(row, weighted, X, criteria, sample_weight=weights),
        answers(row, weighted, copies, criteria),
        1e-11,
    )
    assert_same(errors(weighted, X, sample_weight=weights), errors(weighted, copies), 1e-4)
    repeated = matched(row.blank().fit(copies, groups="id"), X, weighted, X)
    assert repeated.log_likelihood_ == pytest.approx(weighted.log_likelihood_, abs=5e-3)
    assert_allclose(repeated.predict_proba(X), weighted.predict_proba(X), atol=5e-3)


@law
def test_a_sequence_with_nothing_observed_is_no_sequence(row):
    X, blank = row.data[: 4 * LENGTH], row.data[4 * LENGTH : 5 * LENGTH].copy()
    for name in row.emitted + row.regressors:
        blank[name] = blank[name].mask(blank.index >= 0)
    plain, padded = (row.from_truth().fit(each, groups="id") for each in (X, pd.concat([X, blank])))
    assert padded.score(X) == pytest.approx(plain.score(X), abs=5e-3)


@law
def test_a_stream_is_a_batch(row):
    model, X = row.fitted, row.sequence(5, 40)
    rows, stream = X[list(row.columns)], model.stream()
    filtered, scores, path = list(stream.extend(rows[:20])), [], list(stream.decided())
    for at, values in enumerate(rows[20:].to_dict("records")):
        stream = pickle.loads(pickle.dumps(stream)) if at == 15 else stream
        filtered.append(stream.update(values))
        scores.append(stream.last_score)
        path.extend(stream.decided())
    assert_allclose(filtered, model.filter(X), atol=1e-10)
    assert_allclose(scores, model.score_samples(X)[20:], atol=1e-10)
    assert stream.log_likelihood == pytest.approx(model.score(X, **row.censored), abs=1e-9)
    forecast = stream.forecast(STEPS, future=row.future(STEPS))
    assert_same(figures(row, forecast), forecast_of(row, model, X), 1e-8)
    assert_array_equal([*path, *stream.flush()], model.predict(X))


def quadrature(row, name):
    """Return the values that a column can take, and the measure of each."""
    column, seen = row.columns[name], row.data[name].dropna()
    if column.is_discrete:
        values = seen.unique() if column.kind == "symbol" else np.arange(column.most + 1.0)
        return values, np.ones(len(values))
    grid, step = np.linspace(-1, 1, 1500, endpoint=False, retstep=True)
    values, slopes = {
        "real": (np.sinh(8 * grid), 8 * np.cosh(8 * grid)),
        "positive": (np.exp(20 * grid - 10), 20 * np.exp(20 * grid - 10)),
        "share": (special.expit(25 * grid), 25 * stats.logistic.pdf(25 * grid)),
        "angle": (np.pi * grid, np.full(len(grid), np.pi)),
    }[column.kind]
    inflated = seen[column.is_inflated(seen)].unique()
    return np.append(values, inflated), np.append(slopes * step, np.ones(len(inflated)))


def check_marginals(row, at):
    X = row.draw(6, 1, 5)
    for name in row.emitted:
        values, measure = quadrature(row, name)
        filled = X.iloc[np.tile(X.index, len(values))].reset_index(drop=True)
        filled.loc[at :: len(X), name] = values
        scores = row.fitted.score_sequences(filled, lengths=[len(X)] * len(values))
        gap = X.assign(**{name: X[name].mask(X.index == at)})
        assert row.fitted.score(gap) == pytest.approx(
            special.logsumexp(scores, b=measure), abs=1e-5
        )


@law
def test_a_gap_is_its_marginal(row):
    check_marginals(row, 2)


@law
def test_a_last_gap_is_its_marginal(row):
    check_marginals(row, 4)


def continued(row, X, steps):
    """Return a sequence followed by rows in which only the covariates are known."""
    later = pd.DataFrame(row.future(steps), index=range(steps)).assign(id=0)
    return pd.concat([X, later], ignore_index=True)


@law
def test_a_forecast_is_the_filter_over_missing_rows(row):
    X = row.sequence(5, 40)
    expected = row.fitted.filter(continued(row, X, STEPS))[len(X) :]
    assert_allclose(forecast_of(row, row.fitted, X)["state_proba"], expected, atol=1e-10)


@law
def test_a_forecast_after_a_gap_is_a_later_step(row):
    X, future = row.sequence(5, 40), row.future(STEPS)
    rest = future and {name: values[1:] for name, values in future.items()}
    after = row.fitted.forecast(continued(row, X, STEPS)[: len(X) + 1], STEPS - 1, future=rest)
    found, expected = figures(row, only(after)), forecast_of(row, row.fitted, X)
    assert_allclose(found.pop("state_proba"), expected.pop("state_proba")[1:], atol=1e-10)
    # A missing lag is bridged as if the state had not changed, and quantiles are simulated.
    tolerance = 0.5 if row.lags else 1e-8
    assert_same(found, {name: each[..., 1:, :] for name, each in expected.items()}, tolerance)


@law
def test_the_residual_of_a_forecast_quantile_is_its_level(row):
    X = row.sequence(5, 40)
    forecast, longer = forecast_of(row, row.fitted, X), continued(row, X, STEPS)[: len(X) + 1]
    for at, name in enumerate(row.numeric):
        for level, value in zip(LEVELS, forecast["quantile"][:, 0, at], strict=True):
            if row.columns[name].is_discrete or row.columns[name].is_inflated(value):
                continue  # The level falls inside a step of the distribution function.
            longer.loc[len(X), name] = value
            residual = row.fitted.residuals(longer)[-1, at]
            assert stats.norm.cdf(residual) == pytest.approx(level, abs=1e-6), name
        longer.loc[len(X), name] = np.nan


@law
def test_a_pickled_or_saved_model_is_the_original(row, tmp_path):
    order = np.roll(np.arange(row.n_states), 1).tolist()
    model, X = copy.deepcopy(row.fitted).reorder(order), row.data[-4 * LENGTH :]

    def behaviour(model):
        return everything(row, model, X) | {
            "text": f"{model!r} {model.summary()}",
            "sample": model.sample(9, 0, future=row.inputs(9))[0],
        }

    expected = behaviour(model)
    assert_same(behaviour(pickle.loads(pickle.dumps(model))), expected)
    model.save(tmp_path / "model.hmm")
    assert_same(behaviour(hmmrs.load(tmp_path / "model.hmm")), expected)


@law
def test_a_model_built_from_fitted_parts_is_the_fitted_model(row):
    model = row.fitted
    chain = {"transitions": model.transitions_, "durations": model.durations_}
    chain["transmat"] = None if model.transitions_ else model.transmat_
    chain |= row.measure | {"order": model.order, "endprob": model.parameters_.get("endprob")}
    # At a higher order, a stationary start is over more than the first state.
    start = (
        model.startprob if model.order > 1 and model.startprob else model.start_ or model.startprob_
    )
    rebuilt = hmmrs.HMM(row.n_states, model.emissions_, startprob=start, **chain)
    # What a regression learns for bridging gaps is not among its parameters.
    X = row.draw(7, 2) if row.lags or row.regressors else row.data
    questions = {name: ask for name, ask in QUESTIONS.items() if name not in ("aic", "bic")}
    found, expected = (answers(row, each, X, questions, groups="id") for each in (rebuilt, model))
    assert_same(found, expected, 1e-9)


@law
def test_arrays_are_a_table(row):
    # Complete rows in arrays take the engine's and the reader's shortest ways.
    X, model = row.draw(7, 6), row.blank().set_params(n_init=1)
    place = {name: at for at, name in enumerate(row.columns)}
    rows = X[list(row.columns)].to_numpy()
    by_place = (
        row.renamed(place).set_params(n_init=1).fit(list(rows.reshape(-1, LENGTH, len(place))))
    )
    model.fit(X, groups="id")
    assert_same(answers(row, by_place, rows[:LENGTH]), answers(row, model, X[:LENGTH]), 1e-9)


@law
def test_labels_are_weights_of_zero_and_one(row):
    X, path = row.data, row.fitted.predict(row.data)
    is_known = np.arange(len(X)) % 4 == 0
    weights = np.where(is_known[:, None], np.eye(row.n_states)[path], 1)
    labels = pd.Series(path, dtype=float).where(is_known)
    assert_same(*(answers(row, row.fitted, X, y=y) for y in (weights, labels)), 1e-10)
