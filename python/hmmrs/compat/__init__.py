"""Stands in for hmmlearn: write `from hmmrs.compat import hmm` for `from hmmlearn import hmm`."""

from . import base, hmm, stats, utils, vhmm

__all__ = ["base", "hmm", "stats", "utils", "vhmm"]
