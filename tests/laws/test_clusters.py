"""Any model can be a cluster of a mixture, or is refused with the reason."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import hmmrs
from law_rows import SEQUENCES, innermost
from law_table import law

AGE = np.linspace(-1, 1, SEQUENCES)


def is_refused(row):
    families = [part for part in row.emissions.values() if not isinstance(part, hmmrs.Mixture)]
    own = hmmrs.CustomFamily | hmmrs.LogDensities
    return (
        any(isinstance(innermost(part), own) for part in row.emissions.values())
        or any(getattr(part, "covariance_type", None) == "tied" for part in families)
        or isinstance(row.truth.startprob, hmmrs.LogisticStart)
        or (row.truth.order, row.truth.algorithm, row.truth.order_by) != (1, "em", None)
    )


@law
@pytest.mark.filterwarnings("ignore::hmmrs.HMMWarning")
def test_a_mixture_is_the_weighted_sum_of_its_models(row):
    X = row.data.assign(age=AGE[row.data["id"]])
    mixture = hmmrs.HMMMixture(row.blank().set_params(n_init=1, max_iter=3), 2, covariates=["age"])
    if is_refused(row):
        with pytest.raises(ValueError, match="HMMMixture cannot take a model with"):
            mixture.fit(X, groups="id")
        return
    mixture.fit(X, groups="id")
    odds = np.column_stack([np.ones(SEQUENCES), AGE]) @ mixture.coef_.T
    joint = np.transpose([model.score_sequences(row.data) for model in mixture.models_])
    joint += odds - logsumexp(odds, axis=1, keepdims=True)
    assert_allclose(mixture.score_sequences(X), logsumexp(joint, axis=1), rtol=1e-9)
    ended = None if row.truth.endprob is None else True
    assert_allclose(mixture.predict_proba(X, ended=ended), softmax(joint, axis=1), atol=1e-7)
    assert mixture.log_likelihood_ == pytest.approx(mixture.score(X))
    assert mixture.n_parameters_ == 2 * row.fitted.n_parameters_ + 2
    assert_array_equal(
        pickle.loads(pickle.dumps(mixture)).predict_proba(X), mixture.predict_proba(X)
    )


@law
def test_a_mixture_of_copies_is_the_model(row):
    if is_refused(row):
        pytest.skip("it cannot be a cluster")
    mixture = hmmrs.HMMMixture(row.truth, 3, weights=[0.5, 0.3, 0.2])
    expected = row.truth.score_sequences(row.data, groups="id")
    assert_allclose(mixture.score_sequences(row.data, groups="id"), expected, rtol=1e-9)
    assert_allclose(mixture.predict_proba(row.data, groups="id"), [[0.5, 0.3, 0.2]] * SEQUENCES)
