"""A model for each group."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import hmmrs
from custom_families import Boxed
from regimes import ENDLESS, assert_interrupted, series

MODEL = hmmrs.GaussianHMM(2)
EACH = {name: series(60 + 20 * at, at) + at for at, name in enumerate("abc")}
TABLE = pd.concat(
    [pd.DataFrame({"x": x, "id": name, "t": range(len(x))}) for name, x in EACH.items()],
    ignore_index=True,
)
MIXED = TABLE.sort_values("t", kind="stable")[["x", "id"]]
SPOILT = MIXED.assign(x=MIXED["x"].mask(MIXED.index == 70, np.inf))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    ("X", "split", "names"),
    [
        (EACH, {}, "abc"),
        (list(EACH.values()), {}, range(3)),
        (MIXED, {"groups": "id"}, "abc"),
        (pl.from_pandas(MIXED), {"groups": "id"}, "abc"),
        (MIXED["x"].to_numpy(), {"groups": MIXED["id"]}, "abc"),
        (TABLE["x"], {"lengths": [60, 80, 100]}, range(3)),
    ],
)
def test_each_is_its_separate_fit_with_the_same_seed(X, split, names, n_jobs):
    model = MODEL._with(random_state=7, n_jobs=n_jobs)
    fleet = hmmrs.fit_each(model, X, **split)
    assert (list(fleet), fleet.errors) == (list(names), {})
    for found, rows in zip(fleet.values(), EACH.values(), strict=True):
        assert_equal(found.parameters_, model._with().fit(rows).parameters_)
        assert found.get_params() == model.get_params()
    assert not model.__sklearn_is_fitted__()


@pytest.mark.parametrize("method", ["predict", "predict_proba", "filter", "score_samples"])
def test_results_line_up_with_the_rows(method):
    fleet = hmmrs.fit_each(MODEL, MIXED, "id")
    found = getattr(fleet, method)(MIXED)
    by_name = getattr(fleet, method)({name: pd.DataFrame({"x": x}) for name, x in EACH.items()})
    for name, rows in EACH.items():
        expected = getattr(fleet[name], method)(rows)
        assert_array_equal(found[MIXED["id"] == name], expected)
        assert_array_equal(by_name[name], expected)


def test_rows_are_put_in_order_of_time_and_back():
    shuffled = TABLE.sample(frac=1, random_state=0)
    fleet = hmmrs.fit_each(MODEL._with(time="t").set_output(transform="pandas"), shuffled, "id")
    found = fleet.filter(shuffled, 1)
    assert found.index.equals(shuffled.index)
    assert_allclose(found.sort_index(), hmmrs.fit_each(MODEL, MIXED, "id").filter(TABLE, 1))
    assert fleet.score(shuffled) == {
        name: pytest.approx(model.log_likelihood_) for name, model in fleet.items()
    }


def test_a_group_that_fails_is_reported_and_spoils_no_other(tmp_path):
    with pytest.warns(hmmrs.DataWarning, match=r"1 of 3 groups .* \('b'\)"):
        hmmrs.fit_each(MODEL, SPOILT, "id").save(tmp_path / "fleet")
    fleet, is_lost = hmmrs.load(tmp_path / "fleet"), SPOILT["id"] == "b"
    assert list(fleet) == ["a", "c"]
    assert "row 10" in fleet.errors["b"]
    assert_equal(fleet["c"].parameters_, MODEL._with().fit(EACH["c"]).parameters_)
    assert_array_equal(fleet.predict(SPOILT) == -1, is_lost)
    assert_array_equal(np.isnan(fleet.filter(SPOILT)).all(axis=1), is_lost)
    assert np.isnan(fleet.score(SPOILT)["b"])
    with pytest.raises(KeyError, match="could not be fitted"):
        fleet["b"]


@pytest.mark.parametrize("bad", [[], ["text", "more"], [np.nan] * 5 + [np.inf], None])
def test_an_item_that_cannot_be_read_is_such_a_group(bad):
    with pytest.warns(hmmrs.DataWarning, match="1 of 4"):
        assert list(hmmrs.fit_each(MODEL, EACH | {"d": bad}).errors) == ["d"]


def test_a_repeated_time_spoils_only_its_group():
    table = TABLE.assign(t=TABLE["t"].mask(TABLE.index == 70, 3))
    with pytest.warns(hmmrs.DataWarning, match="1 of 3"):
        fleet = hmmrs.fit_each(MODEL._with(time="t", step=1), table, "id")
    assert_array_equal(np.isnan(fleet.score_samples(table)), table["id"] == "b")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hmmrs.fit_each(MODEL, EACH["a"]), "one sequence"),
        (lambda: hmmrs.fit_each(MODEL, {}), "empty"),
        (lambda: hmmrs.fit_each(MODEL._with(max_iter=-1), EACH), "max_iter"),
        (lambda: hmmrs.fit_each(hmmrs.GaussianHMM, EACH), "expected a model"),
        (lambda: hmmrs.fit_each(MODEL, EACH, y=[[0]]), "an entry for each"),
        (lambda: hmmrs.fit_each(MODEL, EACH).predict({"z": [1.0]}), "no model for 'z'"),
        (lambda: hmmrs.fit_each(MODEL, MIXED, "id").filter(SPOILT), "in group 'b'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_kind_of_warning_comes_once_with_its_groups():
    with pytest.warns(hmmrs.ConvergenceWarning, match="groups 'a', 'b', 'c'") as caught:
        hmmrs.fit_each(MODEL._with(max_iter=1, n_init=1), EACH)
    assert len(caught) == 1


def test_labels_are_shared_out():
    table = MIXED.assign(y=np.where(MIXED["x"] > 2, "high", "low"))
    fleet = hmmrs.fit_each(MODEL, table, "id", y="y")
    assert fleet["b"].means_[0, 0] == pytest.approx(EACH["b"][EACH["b"] > 2].mean())
    assert set(fleet.predict(MIXED)) == {"high", "low"}


def test_the_table_has_every_entry():
    fleet = hmmrs.fit_each(MODEL, EACH)
    table = pd.DataFrame(fleet.table).set_index("group")
    assert table.shape == (3, 12)
    assert table.loc["b", "means[1, 0]"] == fleet["b"].means_[1, 0]
    assert table.loc["c", "log_likelihood"] == fleet["c"].log_likelihood_


def test_the_table_names_symbols_since_groups_differ_in_them():
    fleet = hmmrs.fit_each(hmmrs.CategoricalHMM(1), [list("abbb"), list("bc")])
    assert_allclose(pd.DataFrame(fleet.table)["emissionprob[0, 'b']"], [0.75, 0.5], atol=1e-6)


def test_the_table_of_a_custom_family_has_only_what_the_model_shows():
    fleet = hmmrs.fit_each(hmmrs.HMM(2, Boxed(), n_init=1), EACH)
    names = {name.partition("[")[0] for name in fleet.table[0]}
    assert names == {"group", "log_likelihood", "converged", *fleet["a"].parameters_}


def test_a_warm_start_takes_each_group_on_from_a_pooled_fit():
    pooled = MODEL._with().fit(list(EACH.values())).reorder([1, 0]).set_params(warm_start=True)
    before, fleet = pooled.parameters_, hmmrs.fit_each(pooled, EACH)
    assert all(model.means_[0] > model.means_[1] for model in fleet.values())
    assert_equal(pooled.parameters_, before)


def test_variational_fits_that_keep_different_states_have_no_common_table():
    rows = {"one": np.random.default_rng(0).normal(size=200), "two": series(400)}
    fleet = hmmrs.fit_each(hmmrs.GaussianHMM(3, algorithm="variational"), rows)
    assert [len(model.states_) for model in fleet.values()] == [1, 2]
    with pytest.raises(ValueError, match="give state_names"):
        fleet.filter(rows)


def test_progress_counts_the_fits(capsys):
    hmmrs.fit_each(MODEL._with(progress=True), EACH)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_every_fit(n_jobs):
    assert_interrupted(lambda: hmmrs.fit_each(MODEL._with(n_jobs=n_jobs, **ENDLESS), EACH))
