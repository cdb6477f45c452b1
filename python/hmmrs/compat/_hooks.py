"""hmmlearn's private methods, which its subclasses override and the engine cannot call."""

from collections.abc import Iterable

_HOOKS = frozenset(
    """
    _accumulate_sufficient_statistics _accumulate_sufficient_statistics_log
    _accumulate_sufficient_statistics_scaling _check _check_and_set_n_features _check_sum_1
    _compute_likelihood _compute_log_likelihood _compute_log_weighted_gaussian_densities
    _compute_lower_bound _compute_posteriors_log _compute_posteriors_scaling _decode_map
    _decode_viterbi _do_estep _do_mstep _estep_begin _fit_log _fit_scaling _fix_priors_shape
    _generate_sample_from_state _get_n_fit_scalars_per_param _init _init_covar_priors
    _initialize_sufficient_statistics _needs_init _needs_sufficient_statistics_for_covars
    _needs_sufficient_statistics_for_mean _score _score_log _score_scaling
    """.split()  # noqa: SIM905
)


def refuse_hooks(owner: type, names: Iterable[str]) -> None:
    """Refuse a model that defines any hook, since its results would silently leave it out."""
    if hooks := sorted(_HOOKS.intersection(names)):
        raise TypeError(
            f"{owner.__name__} defines {', '.join(hooks)}, which hmmlearn would call but hmmrs "
            "cannot: use params, init_params and priors, or hmmrs.inference for your own densities"
        )
