"""hmmlearn's private methods, which its subclasses override."""

from collections.abc import Iterable

# What a query rests on, what sets up a fit, and what takes its steps.
DENSITIES = ("_compute_log_likelihood", "_compute_likelihood")
QUERIES = (*DENSITIES, "_check", "_check_sum_1", "_score", "_decode_viterbi", "_decode_map")
SET_UP = ("_init", "_check", "_check_sum_1", "_check_and_set_n_features")
STEPS = (
    *DENSITIES,
    "_initialize_sufficient_statistics",
    "_accumulate_sufficient_statistics",
    "_do_mstep",
    "_do_estep",
    "_estep_begin",
    "_compute_lower_bound",
    "_fit_log",
    "_fit_scaling",
)

# These are parts of hmmlearn's own recursions and priors, which have no counterpart here.
_REFUSED = frozenset(
    """
    _accumulate_sufficient_statistics_log _accumulate_sufficient_statistics_scaling
    _compute_log_weighted_gaussian_densities _compute_posteriors_log _compute_posteriors_scaling
    _compute_subnorm_likelihood _compute_subnorm_log_likelihood
    _fix_priors_shape _init_covar_priors _needs_sufficient_statistics_for_covars
    _needs_sufficient_statistics_for_mean _score_log _score_scaling
    """.split()  # noqa: SIM905
)


def overrides(model: object, *names: str) -> bool:
    """Say whether any of these methods was written outside this package."""
    homes = (getattr(getattr(model, name), "__globals__", {}) for name in names)
    return any(home.get("__package__") != __package__ for home in homes)


def refuse_hooks(owner: type, names: Iterable[str]) -> None:
    """Refuse a model that defines a method which its results would silently leave out."""
    if hooks := sorted(_REFUSED.intersection(names)):
        raise TypeError(
            f"{owner.__name__} defines {', '.join(hooks)}, which hmmlearn would call but hmmrs "
            "cannot: use _compute_log_likelihood, _accumulate_sufficient_statistics or _do_mstep"
        )
