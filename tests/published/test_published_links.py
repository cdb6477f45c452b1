"""Published fits of emissions that depend on covariates, and of tied transitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hmmrs import HMM, Bernoulli, Gaussian, LogisticTransitions, Poisson


@pytest.fixture
def speed(reference):
    return reference("speed").assign(corr=lambda X: X["corr"] == "cor")


@pytest.mark.parametrize("seed", range(3))
def test_road_deaths_on_the_weather(reference, seed):
    family = Poisson(covariates=["Temp", "Prec"])
    model = HMM(2, {"NDead": family}, pseudocount=0, random_state=seed).fit(reference("traffic"))
    assert model.log_likelihood_ == pytest.approx(-850.648501, abs=1e-4)
    published = [[0.7305, 0.029277, 0.0001995], [1.55379, 0.019084, 0.0003871]]
    assert_allclose(model.emissions_["NDead"].rates_coef_[:, 0], published, rtol=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_accuracy_on_the_pay_off(speed, seed):
    emissions = {"rt": Gaussian(), "corr": Bernoulli(covariates=["Pacc"])}
    model = HMM(2, emissions, pseudocount=0, random_state=seed).fit(speed, groups="series")
    assert model.log_likelihood_ == pytest.approx(-294.3840056, abs=1e-4)
    published = [[0.2173, -0.5676], [1.1527, 2.1450]]
    assert_allclose(model.emissions_["corr"].probs_coef_[:, 0], published, atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_one_slope_for_both_log_odds_of_being_slow(speed, seed):
    # In depmixS4 a row's covariates drive the move out of it.
    speed["Pacc"] = speed.Pacc.shift()
    # Log odds are of moving, so those of staying slow have the pay-off with its sign changed.
    speed["loss"] = -speed.Pacc
    is_held = np.zeros((2, 2, 3), bool)
    is_held[0, 1, 2] = is_held[1, 0, 1] = True
    ids = np.arange(12).reshape(2, 2, 3)
    ids[1, 0, 2] = ids[0, 1, 1]
    model = HMM(
        2,
        {"rt": Gaussian(), "corr": Bernoulli(probs=[0.5, 0.9])},
        transitions=LogisticTransitions(["Pacc", "loss"], np.zeros((2, 2, 3))),
        startprob=[0, 1],
        fixed={"corr.probs": [[True], [False]], "transitions.coef": is_held},
        tied={"transitions.coef": ids},
        pseudocount=0,
        random_state=seed,
    ).fit(speed, groups="series")
    assert model.log_likelihood_ == pytest.approx(-250.515061, abs=1e-4)
    assert model.transitions_.coef_[0, 1, 1] == pytest.approx(12.65835, abs=0.01)
