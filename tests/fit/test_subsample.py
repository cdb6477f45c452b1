"""Large data is screened on a subsample, which must stand for all that counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hmmrs
from oracle import regimes


def test_sequences_that_alternate_in_kind_are_all_seen():
    rng = np.random.default_rng(0)
    X = [regimes(rng, 1024, np.array([0, 5]) + 100 * (at % 2))[0] for at in range(128)]
    model = hmmrs.GaussianHMM(4).fit(X)
    assert any(restart.on_subsample for restart in model.restarts_)
    assert_allclose(model.means_[:, 0], [0, 5, 100, 105], atol=0.05)


def test_sequences_of_no_weight_do_not_crowd_out_the_rest():
    rng = np.random.default_rng(0)
    X = [regimes(rng, 500, np.array([0, 2]) + 20 * (at == 1))[0] for at in range(200)]
    weighted = hmmrs.GaussianHMM(2).fit(X, sample_weight=np.arange(200) == 1)
    assert_allclose(weighted.means_, hmmrs.GaussianHMM(2).fit(X[1]).means_, atol=0.01)


def test_a_sequence_of_no_weight_may_be_impossible():
    X = [np.random.default_rng(0).integers(0, 4, 300), np.array([4, 4, 4])]
    model = hmmrs.CategoricalHMM(2, pseudocount=0).fit(X, sample_weight=[1, 0])
    assert_allclose(model.log_likelihood_, model.score(X[0]))


def test_one_long_left_right_sequence_is_screened_in_order():
    X = np.random.default_rng(0).normal(np.repeat([3, 0, 1.5], [20_000, 50_000, 30_000]))
    model = hmmrs.GaussianHMM(3, topology="linear").fit(X)
    assert any(restart.on_subsample for restart in model.restarts_)
    assert_allclose(model.means_[:, 0], [3, 0, 1.5], atol=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_optima_that_a_subsample_misranks_are_compared_on_all_rows(reference_folder, seed):
    letters = (reference_folder / "alice_letters.txt").read_text().strip()
    model = hmmrs.CategoricalHMM(2, random_state=seed).fit(letters)
    # The best of 160 starts run on the whole text. The subsample prefers one 619 nats lower.
    assert model.log_likelihood_ == pytest.approx(-365_649, abs=1)
