"""Choosing among models, and classifying sequences."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import special

import hmmrs
import oracle

X, _ = oracle.regimes(np.random.default_rng(0), 360, [0, 4, 8], stay=10)


@pytest.mark.parametrize("criterion", ["bic", "aic", "cv"])
def test_select_finds_the_number_of_states_and_fits_all_the_data(criterion):
    template = hmmrs.GaussianHMM()
    chosen = hmmrs.select(template, X, range(1, 4), criterion, cv=3)
    alone = hmmrs.GaussianHMM(3).fit(X)
    assert_equal(chosen.best.parameters_, alone.parameters_)
    table = pd.DataFrame(chosen.table)
    assert table["n_parameters"].tolist() == [2, 7, 14]
    assert_allclose(table["bic"], table["n_parameters"] * np.log(360) - 2 * table["log_likelihood"])
    assert_allclose(table["aic"], table["n_parameters"] * 2 - 2 * table["log_likelihood"])
    assert repr(chosen).splitlines()[-1].endswith(f"best by {criterion}")
    assert template.n_states is None


def test_bic_refuses_spare_states_on_any_number_of_threads():
    one, two = (hmmrs.select(hmmrs.GaussianHMM(n_jobs=n), X, [2, 3, 4]) for n in (1, 2))
    assert one.table == two.table
    assert (two.best.n_states, two.best.n_jobs) == (3, 2)


def test_select_takes_a_list_of_models():
    models = [hmmrs.GaussianHMM(3), hmmrs.GaussianHMM(3, "tied"), hmmrs.GaussianHMM(2)]
    assert hmmrs.select(models, X).best.covariance_type == "tied"


def test_folds_are_whole_sequences():
    first, second, third = parts = np.split(X, 3)
    splits = [([second, third], first), ([first, third], second), ([first, second], third)]
    expected = sum(hmmrs.GaussianHMM(3).fit(train).score(test) for train, test in splits)
    frame = pd.DataFrame({"id": np.tile([0, 1, 2], 120), "x": np.transpose(parts).ravel()})
    chosen = hmmrs.select(hmmrs.GaussianHMM(), frame, [3], "cv", cv=3, groups="id")
    assert chosen.table[0]["cv"] == pytest.approx(expected)


def test_folds_of_one_sequence_are_scored_by_fits_to_earlier_rows():
    expected = sum(
        hmmrs.GaussianHMM(3).fit(X[:end]).score_samples(X)[end : end + 120].sum()
        for end in (120, 240)
    )
    chosen = hmmrs.select(hmmrs.GaussianHMM(), X, [3], "cv", cv=2)
    assert chosen.table[0]["cv"] == pytest.approx(expected)


def test_a_fold_may_hold_a_symbol_that_the_others_lack():
    chosen = hmmrs.select(hmmrs.CategoricalHMM(), "ab" * 50 + "z", [1, 2], "cv", cv=2)
    assert chosen.best.n_states == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"criterion": "mdl"}, "criterion"),
        ({"n_states": []}, "n_states"),
        ({"n_states": 3}, "n_states"),
        ({"criterion": "cv", "cv": 1}, "cv"),
        ({"criterion": "cv", "cv": 400}, "cv=400"),
    ],
)
def test_select_names_a_bad_argument(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hmmrs.select(hmmrs.GaussianHMM(), X, **arguments)


def test_select_does_not_choose_among_models_that_all_score_minus_infinity():
    with pytest.raises(ValueError, match="pseudocount"):
        hmmrs.select(hmmrs.CategoricalHMM(pseudocount=0), "ab" * 50 + "z", [1, 2], "cv")


def labelled_sequences(seed):
    rng, labels = np.random.default_rng(seed), np.array(["slow", "fast", "slow"] * 4)
    stays = {"slow": 15, "fast": 2}
    return [oracle.regimes(rng, 40, [0, 3], stay=stays[label])[0] for label in labels], labels


def test_the_classifier_weighs_one_model_per_class_by_bayes_rule():
    sequences, labels = labelled_sequences(0)
    classifier = hmmrs.HMMClassifier(hmmrs.GaussianHMM(2, n_jobs=2)).fit(sequences, labels)
    new, truth = labelled_sequences(1)
    scores = [
        hmmrs.GaussianHMM(2).fit(np.array(sequences)[labels == label, :, None]).score_sequences(new)
        for label in ("fast", "slow")
    ]
    expected = special.softmax(np.transpose(scores) + np.log([1 / 3, 2 / 3]), axis=1)
    assert_allclose(classifier.predict_proba(new), expected)
    assert_array_equal(classifier.predict(new), truth)
    assert classifier.score(new, truth) == 1


def test_the_classifier_reads_groups_and_a_column_of_labels():
    sequences, labels = labelled_sequences(0)
    expected = hmmrs.HMMClassifier(hmmrs.GaussianHMM(2)).fit(sequences, labels)
    frame = pd.DataFrame(
        {"id": np.tile(range(12), 40), "x": np.ravel(sequences, "F"), "pace": np.tile(labels, 40)}
    )
    classifier = hmmrs.HMMClassifier(hmmrs.GaussianHMM(2)).fit(frame, "pace", groups="id")
    assert_equal(classifier.predict_proba(frame, groups="id"), expected.predict_proba(sequences))
    assert classifier.score(frame, "pace", groups="id") == 1
    frame.loc[13, "pace"] = "slow"
    with pytest.raises(ValueError, match=r"changes.*row 13 of X"):
        classifier.fit(frame, "pace", groups="id")


def test_the_classifier_refuses_labels_that_groupby_has_sorted():
    frame = pd.DataFrame({"id": list("bbbaaa"), "x": [0, 1, 0, 9, 8, 9], "kind": list("lllhhh")})
    classifier, rows = hmmrs.HMMClassifier(hmmrs.GaussianHMM(1)), frame[["id", "x"]]
    with pytest.raises(ValueError, match="sort=False"):
        classifier.fit(rows, frame.groupby("id").kind.first(), groups="id")
    classifier.fit(rows, frame.groupby("id", sort=False).kind.first(), groups="id")
    assert classifier.predict(rows, groups="id").tolist() == ["l", "h"]
    with pytest.raises(ValueError, match="sample_weight has the groups"):
        classifier.model.fit(rows, sample_weight=frame.groupby("id").size(), groups="id")
    with pytest.raises(ValueError, match="pass one name"):
        classifier.predict(frame, groups=["id", "kind"])


def test_every_class_knows_every_symbol():
    classifier = hmmrs.HMMClassifier(hmmrs.CategoricalHMM(1)).fit(["aab", "ab", "bcc"], [7, 7, 9])
    assert classifier.predict(["aaac", "cb"]).tolist() == [7, 9]


@pytest.mark.parametrize("labels", [["a"], ["a", None]])
def test_the_classifier_needs_a_label_for_each_sequence(labels):
    with pytest.raises(ValueError, match="each of the 2 sequences"):
        hmmrs.HMMClassifier(hmmrs.GaussianHMM(2)).fit(np.split(X, 2), labels)


def lagged(*lags):
    return [hmmrs.HMM(1, hmmrs.Regression(lags=each)) for each in lags]


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_differences_between_criteria_do_not_depend_on_the_unit(gaps):
    x = oracle.with_gaps(np.random.default_rng(3), X, gaps)
    tables = [
        pd.DataFrame(hmmrs.select(lagged(0, 1, 4), unit * x, cv=3, lengths=[120] * 3).table)
        for unit in (1e-6, 1e6)
    ]
    small, large = (table[["log_likelihood", "aic", "bic", "cv"]].diff()[1:] for table in tables)
    assert_allclose(small, large, atol=1e-4)


def test_the_table_leaves_out_the_rows_that_any_model_needs_as_lags():
    chosen = hmmrs.select(lagged(1, 3), X, lengths=[180, 180])
    for model, row in zip(chosen.models, chosen.table, strict=True):
        score = model.score_samples(X, lengths=[180, 180]).reshape(2, 180)[:, 3:].sum()
        assert row["bic"] == pytest.approx(model.n_parameters_ * np.log(354) - 2 * score)


def test_a_row_that_one_part_passes_over_is_not_compared():
    frame = pd.DataFrame({"a": X, "b": X[::-1], "u": np.where(np.arange(360) % 9, X % 1, np.nan)})
    families = hmmrs.Gaussian(), hmmrs.Regression(lags=2, covariates=["u"])
    models = [hmmrs.HMM(1, {"a": family, "b": hmmrs.Gaussian()}) for family in families]
    small, large = (
        np.diff([row["bic"] for row in hmmrs.select(models, frame.assign(a=unit * X)).table])
        for unit in (1e-6, 1e6)
    )
    assert_allclose(small, large, atol=1e-4)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"a": hmmrs.Gaussian()}, hmmrs.Gaussian(), r"\['a'\] but model 1 emits \['a', 'b'\]"),
        ({"a": hmmrs.Gaussian()}, {"a": hmmrs.Poisson()}, "'a' a density.*probabilities"),
        ({"a": hmmrs.Gaussian()}, {"a": hmmrs.Gamma(zero_prob="fit")}, "at zero"),
        (hmmrs.Poisson(), hmmrs.Multinomial(), "given the total"),
        (
            {"a": hmmrs.Categorical()},
            {"a": hmmrs.Categorical(symbols=[0, 1], unknown="missing")},
            "pass over the symbols",
        ),
    ],
)
def test_likelihoods_of_unlike_things_are_not_ranked(first, second, message):
    frame = pd.DataFrame(np.random.default_rng(0).poisson(2, (50, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match=message):
        hmmrs.select([hmmrs.HMM(1, first), hmmrs.HMM(1, second)], frame)


def test_a_list_of_models_is_tried_with_each_number_of_states():
    chosen = hmmrs.select([hmmrs.GaussianHMM(), hmmrs.GaussianHMM(2, "tied")], X, [1, 3])
    assert [row["n_states"] for row in chosen.table] == [1, 3, 1, 3]
    assert (chosen.best.n_states, chosen.best.covariance_type) == (3, "tied")


def test_folds_choose_unless_another_criterion_is_named():
    assert hmmrs.select(hmmrs.GaussianHMM(), X, [1], cv=2).criterion == "cv"
    assert "cv" in hmmrs.select(hmmrs.GaussianHMM(), X, [1], "aic", cv=2).table[0]


def test_select_uses_labels_and_weights_in_every_figure():
    parts, y = np.split(X, 2), np.split(np.where(X > 4, "high", "low"), 2)
    options = {"y": y, "sample_weight": [3, 1]}
    (row,) = hmmrs.select(hmmrs.GaussianHMM(), parts, [2], cv=2, **options).table
    assert row["bic"] == hmmrs.GaussianHMM().fit(parts, **options).bic(parts, **options)
    held_out = [
        hmmrs.GaussianHMM().fit([parts[at]], [y[at]], [weight]).score(parts[1 - at], y[1 - at])
        for at, weight in enumerate([3, 1])
    ]
    assert row["cv"] == pytest.approx(held_out[0] + 3 * held_out[1])


def test_leading_rows_are_left_out_where_a_covariate_is_also_emitted():
    families = (hmmrs.Regression(lags=lags, covariates=["b"]) for lags in (0, 3))
    models = [hmmrs.HMM(1, {"a": family, "b": hmmrs.Gaussian()}) for family in families]
    data = {"a": X, "b": X[::-1]}
    chosen = hmmrs.select(models, data)
    expected = [model.score_samples(data)[3:].sum() for model in chosen.models]
    assert_allclose([row["log_likelihood"] for row in chosen.table], expected)
