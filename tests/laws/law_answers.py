"""Every question that a model answers, so that a law can compare them all at once."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs

STEPS, LEVELS = 3, [0.1, 0.5, 0.9]


def awaited(model):
    """Return the state that `time_to` waits for, or None for the end, which may come first."""
    return model.states_[-1] if model.endprob is None else None


# What is documented as using only the rows so far.
CAUSAL = {
    "filter": lambda model, X, **more: model.filter(X, **more),
    "filter_ahead": lambda model, X, **more: model.filter(X, 2, **more),
    "score_samples": lambda model, X, **more: model.score_samples(X, **more),
    "residuals": lambda model, X, **more: model.residuals(X, **more),
    "reach_proba": lambda model, X, **more: model.reach_proba(X, model.states_[1], 3, **more),
    "time_to": lambda model, X, **more: model.time_to(X, awaited(model), **more),
    "transition_matrices": lambda model, X, **more: model.transition_matrices(X, **more),
}
BY_ROW = CAUSAL | {
    "predict": lambda model, X, **more: model.predict(X, **more),
    "predict_proba": lambda model, X, **more: model.predict_proba(X, **more),
}
QUESTIONS = BY_ROW | {
    "score": lambda model, X, **more: model.score(X, **more),
    "aic": lambda model, X, **more: model.aic(X, **more),
    "bic": lambda model, X, **more: model.bic(X, **more),
    "best_score": lambda model, X, **more: model.decode(X, **more)[0],
    "transition_counts": lambda model, X, **more: model.transition_counts(X, **more),
}
OF_A_FORECAST = {
    "state_proba": lambda forecast: forecast.state_proba,
    "mean": lambda forecast: forecast.mean,
    "quantile": lambda forecast: forecast.quantile(LEVELS),
}


def _asked(row, questions, *arguments, **more):
    """Return the answers, having checked that the model refuses what its row says it does."""
    for name in questions.keys() & row.refuses.keys():
        with pytest.raises(ValueError):  # noqa: PT011
            questions[name](*arguments, **more)
    return {
        name: np.asarray(ask(*arguments, **more))
        for name, ask in questions.items()
        if name not in row.refuses
    }


def answers(row, model, X, questions=QUESTIONS, **more):
    # A dict of columns is read several times faster than a DataFrame.
    X = {name: X[name].to_numpy() for name in X} if isinstance(X, pd.DataFrame) else X
    return _asked(row, questions, model, X, **more)


@cache
def _fitted_answers(row):
    return answers(row, row.fitted, row.data)


def fitted_answers(row):
    """Return the answers of the default fit on its own data, which many laws compare with."""
    return dict(_fitted_answers(row))


def figures(row, forecast):
    return _asked(row, OF_A_FORECAST, forecast)


def forecast_of(row, model, X, future=None):
    """Return the figures of the forecast from the last sequence."""
    last = X[X["id"] == X["id"].iloc[-1]]
    return figures(row, only(model.forecast(last, STEPS, future=future or row.future(STEPS))))


def only(forecasts):
    (forecast,) = forecasts if isinstance(forecasts, list) else [forecasts]
    return forecast


def errors(model, X, **more):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hmmrs.BoundaryWarning)
        return model.standard_errors(X, **more)


def everything(row, model, X):
    """Return the answers, a forecast, the parameters and their errors."""
    return (
        answers(row, model, X)
        | forecast_of(row, model, X)
        | model.parameters_
        | {f"error of {name}": values for name, values in errors(model, X).items()}
    )


def assert_same(found, expected, tolerance=0):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if tolerance:
            assert_allclose(found[name], values, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(found[name], values, err_msg=name)


def matched(model, X, other, other_X):
    """Renumber a fitted model's states as another's, since their order is only a convention."""
    overlap = other.predict_proba(other_X).T @ model.predict_proba(X)
    return model.reorder(overlap.argmax(axis=1).tolist(), names=list(other.states_))
