"""How the state may start and move. Each class only describes a part of the engine."""

from .base import TransitionModel
from .clusters import ClusterStart
from .continuous import ContinuousTransitions
from .logistic import LogisticTransitions
from .start import LogisticStart

__all__ = [
    "ClusterStart",
    "ContinuousTransitions",
    "LogisticStart",
    "LogisticTransitions",
    "TransitionModel",
]
