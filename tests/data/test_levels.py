"""A covariate that is a category has a term for each level but the first."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import hmmrs
import oracle

RNG = np.random.default_rng(0)
CODES, U = RNG.integers(0, 3, 300), RNG.normal(size=300)
X = oracle.regimes(RNG, 300, [0, 12])[0] + np.array([0, 3, -1])[CODES] + U
SITES = np.array(["a", "b", "c"])[CODES].tolist()
FRAME = pd.DataFrame({"x": X, "site": SITES, "u": U})
CODED = pd.DataFrame({"x": X, "b": 1.0 * (CODES == 1), "c": 1.0 * (CODES == 2), "u": U})


def regression(covariates=("site", "u"), n_states=1, **options):
    return hmmrs.HMM(n_states, {"x": hmmrs.Regression(covariates=covariates)}, **options)


def switching(covariates, **options):
    family = hmmrs.Regression(covariates=covariates)
    return hmmrs.HMM(2, family, transitions=hmmrs.LogisticTransitions(covariates), **options)


@pytest.fixture(scope="module")
def pair():
    return switching(["site", "u"]).fit(FRAME), switching(["b", "c", "u"]).fit(CODED)


@pytest.mark.parametrize(
    ("table", "site", "levels"),
    [
        (pd.DataFrame, SITES, "abc"),
        (pl.DataFrame, SITES, "abc"),
        (pa.table, SITES, "abc"),
        (dict, SITES, "abc"),
        (dict, np.array(SITES), "abc"),
        (pd.DataFrame, pd.Categorical(CODES), [0, 1, 2]),
        (dict, pd.Categorical(CODES / 2), [0, 0.5, 1]),
        (pd.DataFrame, pd.Categorical(SITES, list("czab")), "cab"),
        (pd.DataFrame, pd.cut(CODES, [-1, 0, 1, 2]), ["(-1, 0]", "(0, 1]", "(1, 2]"]),
        (pl.DataFrame, pl.Series(SITES, dtype=pl.Enum(list("cab"))), "cab"),
        (pl.DataFrame, pl.Series(SITES, dtype=pl.Categorical), "abc"),
        (pa.table, pa.DictionaryArray.from_arrays(CODES, [10, 20, 30]), [10, 20, 30]),
    ],
)
def test_one_state_is_least_squares_on_indicators(table, site, levels, tmp_path):
    data = table({"x": X, "site": site, "u": U})
    regression().fit(data).save(tmp_path / "model")
    model = hmmrs.load(tmp_path / "model")
    family, later = model.emissions_["x"], (0, 1) if levels == "cab" else (1, 2)
    assert family.terms_ == ["intercept", *(f"site={level}" for level in levels[1:]), "u"]
    design = np.column_stack([np.ones(300), *(code == CODES for code in later), U])
    assert_allclose(family.coef_.ravel(), np.linalg.lstsq(design, X, rcond=None)[0], atol=1e-7)
    assert model.score(data) == pytest.approx(model.log_likelihood_)


@pytest.mark.parametrize(
    "column",
    [
        CODES == 1,
        pd.array([None, *(CODES[1:] == 1)], "boolean"),
        pd.array([None, *CODES[1:]], "Int8"),
    ],
)
def test_booleans_and_whole_numbers_keep_one_slope(column):
    frame = FRAME.assign(site=column)
    model = regression().fit(frame)
    assert_equal(model.parameters_, regression().fit(frame.astype(float)).parameters_)
    assert model.emissions_["x"].terms_ == ["intercept", "site", "u"]


def test_every_tool_agrees_with_indicators_made_by_hand(pair):
    model, by_hand = pair
    assert_equal(model.parameters_, by_hand.parameters_)
    assert model.transitions_.terms_ == ["intercept", "site=b", "site=c", "u"]
    assert model.feature_names_in_.tolist() == ["x", "site", "u"]
    assert_equal(model.transmat_, by_hand.transmat_)
    assert_equal(model.residuals(FRAME), by_hand.residuals(CODED))
    assert pickle.loads(pickle.dumps(model)).score(FRAME[:2]) == by_hand.score(CODED[:2])
    assert_equal(
        model.forecast(FRAME, 5, future=FRAME[["u", "site"]][:5]).mean,
        by_hand.forecast(CODED, 5, future=CODED[:5]).mean,
    )
    rows, _ = model.sample(9, 0, future=FRAME[:9])
    assert_array_equal(rows[:, 0], by_hand.sample(9, 0, future=CODED[:9])[0][:, 0])
    assert rows[:, 1].tolist() == SITES[:9]
    stream = model.stream()
    live = [stream.update(row) for row in FRAME[:9].to_dict("records")]
    assert_allclose([*live, *stream.extend(FRAME[9:])], by_hand.filter(CODED), atol=1e-12)
    assert repr(model.summary()).count("site=c") == 2


def test_a_missing_level_is_a_missing_covariate():
    gaps = FRAME.assign(site=FRAME["site"].where(FRAME.index % 7 != 3))
    by_hand = CODED.assign(
        b=CODED["b"].where(gaps.site.notna()), c=CODED.c.where(gaps.site.notna())
    )
    model, expected = regression().fit(gaps), regression(["b", "c", "u"]).fit(by_hand)
    assert_equal(model.score_samples(gaps), expected.score_samples(by_hand))
    stream = model.stream()
    for row in gaps[:5].to_dict("records"):
        stream.update(row)
    assert stream.log_likelihood == pytest.approx(expected.score(by_hand[:5]))


def test_a_new_level_is_named(pair):
    model, new = pair[0], FRAME[:3].assign(site=["a", "z", "b"])
    for call in (
        lambda: model.score(new),
        lambda: model.forecast(FRAME, 3, future=new),
        lambda: model.stream().update({"x": 0, "site": "z", "u": 0}),
        lambda: regression(warm_start=True).fit(FRAME).fit(new),
    ):
        with pytest.raises(ValueError, match=r"'z'.*'site'.*levels \['a', 'b', 'c'\]"):
            call()


def test_fits_to_parts_of_the_data_know_every_level():
    frame = FRAME.assign(site=[*SITES[:290], *"z" * 10], id=np.arange(300) // 50)
    assert np.isfinite(hmmrs.select(regression(), frame, [1], cv=2).table[0]["cv"])
    classifier = hmmrs.HMMClassifier(regression()).fit(frame, list("pppqqq"), groups="id")
    assert classifier.models_["p"].emissions_["x"].levels == {"site": list("abcz")}
    warm = regression(warm_start=True).fit(frame).fit(FRAME)
    assert warm.emissions_["x"].terms_[3] == "site=z"


def test_listed_levels_choose_the_first_and_make_a_model_without_a_fit(pair):
    family = hmmrs.Regression(covariates=["site"], levels={"site": [2, 0, 1]})
    model = hmmrs.HMM(1, {"x": family}).fit(FRAME.assign(site=CODES))
    assert model.emissions_["x"].terms_ == ["intercept", "site=0", "site=1"]
    model = pair[0]
    copy = hmmrs.HMM(
        2, {"x": model.emissions_}, startprob=model.startprob_, transitions=model.transitions_
    )
    assert copy.score(FRAME) == model.score(FRAME)


def test_a_column_of_symbols_is_a_category_as_a_covariate_too():
    parts = {"x": hmmrs.Regression(covariates=["site", "u"]), "site": hmmrs.Categorical()}
    model = hmmrs.HMM(1, parts).fit(FRAME.assign(site=CODES))
    assert_allclose(model.emissions_["x"].coef_, regression().fit(FRAME).emissions_["x"].coef_)


def test_a_single_level_has_no_term():
    model = switching(["site"]).fit(FRAME[["x"]].assign(site="a"))
    assert model.transitions_.terms_ == model.emissions_.terms_ == ["intercept"]


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ([*U[1:].round(1).astype(str), "n.a."], r"'n\.a\.'.*to_numeric"),
        ([f"row {row}" for row in range(300)], "300 levels in 300 rows"),
    ],
)
def test_text_that_is_no_category_is_refused(site, message):
    with pytest.raises(ValueError, match=message):
        regression().fit(FRAME.assign(site=site))
