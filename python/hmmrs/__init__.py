"""Hidden Markov models that are right by default and fast on every core."""

import importlib
from typing import TYPE_CHECKING, Any

from . import _migration as _migration
from ._chains import ClusterStart, ContinuousTransitions, LogisticStart, LogisticTransitions
from ._families import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    CustomFamily,
    Distribution,
    Exponential,
    Family,
    Gamma,
    Gaussian,
    LogDensities,
    LogNormal,
    Mixture,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Regression,
    StudentT,
    VonMises,
    Weibull,
)
from ._hmmrs import __version__
from ._model.fitted import Restart
from ._model.forecast import Forecast
from ._model.hmm import HMM
from ._model.intervals import Interval
from ._model.presets import GMMHMM, CategoricalHMM, GaussianHMM, PoissonHMM
from ._model.stream import Stream
from ._model.streams import LiveStream, Streams
from ._warnings import (
    BoundaryWarning,
    ConvergenceWarning,
    DataWarning,
    HMMWarning,
    NotFittedError,
    StateOrderWarning,
)

if TYPE_CHECKING:
    from . import compat as compat
    from . import distributed as distributed
    from . import inference as inference
    from . import metrics as metrics
    from . import plot as plot
    from . import preprocessing as preprocessing
    from ._load import load
    from ._model.summary import Summary
    from ._tools.classifier import HMMClassifier
    from ._tools.fleet import Fleet, fit_each
    from ._tools.mixture import HMMMixture
    from ._tools.select import Selection, select
    from ._tools.walk import WalkForward, walk_forward

# What is imported on first use, which keeps `import hmmrs` quick.
_SUBMODULES = ("compat", "distributed", "inference", "metrics", "plot", "preprocessing")
_DEFERRED = {
    "Fleet": "_tools.fleet",
    "HMMClassifier": "_tools.classifier",
    "HMMMixture": "_tools.mixture",
    "Selection": "_tools.select",
    "Summary": "_model.summary",
    "WalkForward": "_tools.walk",
    "fit_each": "_tools.fleet",
    "load": "_load",
    "select": "_tools.select",
    "walk_forward": "_tools.walk",
}

__all__ = [
    "GMMHMM",
    "HMM",
    "Bernoulli",
    "Beta",
    "Binomial",
    "BoundaryWarning",
    "Categorical",
    "CategoricalHMM",
    "ClusterStart",
    "ContinuousTransitions",
    "ConvergenceWarning",
    "CustomFamily",
    "DataWarning",
    "Distribution",
    "Exponential",
    "Family",
    "Fleet",
    "Forecast",
    "Gamma",
    "Gaussian",
    "GaussianHMM",
    "HMMClassifier",
    "HMMMixture",
    "HMMWarning",
    "Interval",
    "LiveStream",
    "LogDensities",
    "LogNormal",
    "LogisticStart",
    "LogisticTransitions",
    "Mixture",
    "Multinomial",
    "NegativeBinomial",
    "NotFittedError",
    "Poisson",
    "PoissonHMM",
    "Regression",
    "Restart",
    "Selection",
    "StateOrderWarning",
    "Stream",
    "Streams",
    "StudentT",
    "Summary",
    "VonMises",
    "WalkForward",
    "Weibull",
    "__version__",
    "fit_each",
    "load",
    "select",
    "walk_forward",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f".{name}", __name__)
    if name in _DEFERRED:
        module = importlib.import_module(f".{_DEFERRED[name]}", __name__)
        return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'hmmrs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])
