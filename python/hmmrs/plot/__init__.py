"""Figures of a model and its data, drawn with matplotlib.

Each function draws on `ax`, or on a new figure, and returns it. A plot of several panels shares out
the space of `ax`, which becomes the first of them. Names are always drawn as plain text.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("hmmrs.plot needs matplotlib: run `pip install matplotlib`") from error

from ._convergence import convergence
from ._covariate import covariate
from ._emissions import emissions
from ._forecast import forecast
from ._residuals import residuals
from ._selection import selection
from ._states import states
from ._style import state_colors
from ._time_to import time_to
from ._transitions import transitions

__all__ = [
    "convergence",
    "covariate",
    "emissions",
    "forecast",
    "residuals",
    "selection",
    "state_colors",
    "states",
    "time_to",
    "transitions",
]
