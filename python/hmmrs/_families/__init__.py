"""The distributions that a state can emit. Each only describes one of the engine's families."""

from ._base import Columns, Component, Family, require_family
from ._continuous import Beta, Exponential, Gamma, LogNormal, StudentT, VonMises, Weibull
from ._custom import CustomFamily, LogDensities
from ._discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Unknown,
)
from ._linkable import Linkable
from ._mixture import Mixture
from ._normal import CovarianceType, Gaussian, Regression
from ._scipy import Distribution

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Columns",
    "Component",
    "CovarianceType",
    "CustomFamily",
    "Distribution",
    "Exponential",
    "Family",
    "Gamma",
    "Gaussian",
    "Linkable",
    "LogDensities",
    "LogNormal",
    "Mixture",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Regression",
    "StudentT",
    "Unknown",
    "VonMises",
    "Weibull",
    "require_family",
]
