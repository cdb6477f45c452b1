"""Errors have a kind and fields, and a request that cannot be met says why."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
from hmmrs import HMM

CHAIN = {"startprob": [1, 0], "transmat": np.eye(2)}
SYMBOLS = hmmrs.CategoricalHMM(emissionprob=np.eye(2), **CHAIN)
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))


def fields_of(call, *arguments, **options):
    with pytest.raises(ValueError) as caught:  # noqa: PT011
        call(*arguments, **options)
    return vars(caught.value)


def test_a_refused_value_is_placed():
    model = hmmrs.PoissonHMM(rates=[1, 2], **CHAIN)
    found = fields_of(model.score, [1, 2, 3, -4], lengths=[2, 2])
    assert found == {"kind": "outside_support", "sequence": 1, "row": 1, "column": "0", "value": -4}
    assert fields_of(SYMBOLS.score, np.array([0, 0.5]))["kind"] == "fractional_symbol"
    assert fields_of(SYMBOLS.score, np.array([0, 2]))["kind"] == "unknown_symbol"
    assert fields_of(SYMBOLS.predict, [0, 0, 1]) == {"kind": "impossible", "sequence": 0, "row": 2}


def test_a_bad_or_absent_parameter_is_named():
    found = fields_of(hmmrs.PoissonHMM(rates=[1, -2], **CHAIN).score, [1])
    assert found == {"kind": "parameter", "parameters": ["rates"]}
    with pytest.raises(hmmrs.NotFittedError, match=r"give .*transmat"):
        hmmrs.PoissonHMM(rates=[1, 2]).score([1])


@pytest.mark.parametrize(
    "emissions",
    [
        {"a": hmmrs.Regression(0, ["b", "d"])},
        {"a": hmmrs.Regression(0, ["c", "b"])},
        {"b": hmmrs.Regression(0, ["a", "c"])},
        {"a": hmmrs.Regression(0, ["b"]), "c": hmmrs.Gaussian()},
    ],
)
def test_a_warm_start_refuses_other_columns(emissions):
    model = HMM(1, {"a": hmmrs.Regression(0, ["b", "c"])}, warm_start=True).fit(TABLE)
    with pytest.raises(ValueError, match="warm_start cannot change the columns"):
        model.set_params(emissions=emissions).fit(TABLE.assign(d=TABLE.a**2))


@pytest.mark.parametrize("dtype", [float, object])
def test_too_many_columns_are_refused_before_any_is_looked_at(dtype):
    # Taking a step for each of these would never end.
    wide, model = np.broadcast_to(np.zeros((), dtype), (2, 2**40)), hmmrs.GaussianHMM(1).fit(TABLE)
    for call in (model.score, model.fit):
        with pytest.raises(ValueError, match="rows must be time"):
            call(wide, groups=[0, 1])


def test_a_duration_limit_is_refused_beside_other_transitions():
    moves = hmmrs.LogisticTransitions(["b"])
    with pytest.raises(ValueError, match="duration_limit needs durations"):
        HMM(2, {"a": hmmrs.Gaussian()}, transitions=moves, duration_limit=2).fit(TABLE)


def test_a_learned_total_too_large_to_draw_is_not_replaced_by_another():
    X = np.array([[3e9, 2e9], [2e9, 3e9]] * 5)
    model = HMM(1, hmmrs.Multinomial()).fit(X)
    assert_allclose(model.emissions_.probs_, 0.5)
    assert model.emissions_.n_trials is None
    for call in (lambda: model.sample(1), lambda: model.forecast(X, 1)):
        with pytest.raises(ValueError, match="give Multinomial its n_trials"):
            call()


def test_a_rare_symbol_takes_nothing_from_fixed_entries():
    options = {"symbols": list("abc"), "unknown": "rare", "emissionprob": [[0.4, 0.2, 0.2, 0.2]]}
    mask = {"emissionprob": [[True, False, False, False]]}
    model = hmmrs.CategoricalHMM(1, fixed=mask, **options).fit("aaaabbbbbc")
    # The other 0.6 goes 5 to 1, and then the symbol seen once counts again.
    assert_allclose(model.emissionprob_[0], [0.4, *(0.6 * np.array([5, 1, 1]) / 7)], atol=1e-6)
    with pytest.raises(ValueError, match="cannot be bounded"):
        model.set_params(bounds={"emissionprob": (0.01, None)}).fit("aaaabbbbbc")


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list])
def test_sets_of_labels_may_be_an_arrow_column(kind):
    sets = [["a"], ["a", "b"], None, ["b"]] * 15
    column = pa.array(sets, kind(pa.string()))
    model = hmmrs.GaussianHMM().fit(TABLE, sets)
    expected, table = model.predict_proba(TABLE, sets), pa.table(TABLE).append_column("y", column)
    assert_array_equal(model.predict_proba(table, "y"), expected)
    for y in (column, table["y"], pd.Series(column, dtype=pd.ArrowDtype(column.type))):
        assert_array_equal(model.predict_proba(TABLE, y), expected)
