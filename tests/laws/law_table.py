"""The models that every law is checked on. A new family, chain or option adds one row.

A row gives true values. The laws draw data from them, and fit the same model without them. The
name of a column says what it holds: see `COLUMNS` in law_rows.py.
"""

import numpy as np
import pytest

from custom_families import FullNormal
from family_oracle import COVARIANCE, COVARS, FAMILIES, VAR_COEF, VARIANCES, mixture
from hmmrs import (
    Categorical,
    ContinuousTransitions,
    Distribution,
    Gaussian,
    LogDensities,
    LogisticStart,
    LogisticTransitions,
    NegativeBinomial,
    Poisson,
    Regression,
    StudentT,
    VonMises,
)
from law_rows import COLUMNS, Column, Row, ScoredRow
from link_oracle import LINKED

LAWS = set()


def law_of(has_subject):
    """Run a test on each row that has what it changes, such as symbols to rename.

    A row that is exempt is reported as skipped, with its reason.
    """

    def decorate(check):
        name = check.__name__.removeprefix("test_")
        LAWS.add(name)
        cases = [
            pytest.param(
                row,
                id=row.name,
                marks=[pytest.mark.skip(reason=row.exempt[name])] if name in row.exempt else [],
            )
            for row in filter(has_subject, ROWS)
        ]
        return pytest.mark.parametrize("row", cases)(check)

    return decorate


law = law_of(lambda row: True)


def unitless(reason):
    return dict.fromkeys(["a_fit_in_other_units", "choices_in_other_units"], reason)


COUNTS = unitless("counts cannot be rescaled or shifted")
SHARES = unitless("a proportion has no unit")
SYMBOLS = {
    "exempt": unitless("symbols have no unit"),
    "refuses": dict.fromkeys(["residuals", "mean", "quantile"], "symbols have no order"),
}
CODE = {"a_pickled_or_saved_model_is_the_original": "a model file holds no code"}
SCORES = {
    "exempt": unitless("log-densities have no unit")
    | dict.fromkeys(
        [
            *("residuals_are_independent_and_standard_normal", "forecasts_cover_what_follows"),
            *(
                "the_residual_of_a_forecast_quantile_is_its_level",
                "the_default_fit_finds_the_model",
            ),
        ],
        "they are not a distribution of values",
    )
    | dict.fromkeys(
        [
            *("a_gap_is_its_marginal", "a_last_gap_is_its_marginal"),
            *("each_observed_value_moves_the_score", "later_rows_change_nothing_earlier"),
            "each_observed_value_moves_the_score_of_given_values",
        ],
        "the law blanks single values, and a row of log-densities is missing only as a whole",
    )
    | dict.fromkeys(
        [
            *("parts_columns_and_covariates_listed_backward", "states_renumbered_and_named"),
            "a_pickled_or_saved_model_is_the_original",
        ],
        "the law reorders the states or the columns, and here the columns are the states",
    ),
    "refuses": dict.fromkeys(["residuals", "mean", "quantile"], "they are not of any values"),
}
NO_CONTEXT = "given values do not say how a missing covariate is distributed"
LAGGED = {
    "a_gap_is_its_marginal": "a missing lag is bridged from a few earlier rows, which is not exact",
    "a_forecast_after_a_gap_is_a_later_step": "a forecast of values refuses missing lags",
}
REGRESSED = {
    "given_values_score_the_rows_that_fitted_ones_do": NO_CONTEXT,
    "each_observed_value_moves_the_score_of_given_values": NO_CONTEXT,
}
UNSCORED = dict.fromkeys(
    [
        "each_observed_value_moves_the_score_of_given_values",
        "each_observed_value_moves_the_score",
        "criteria_count_the_rows_that_are_scored",
    ],
    "a row that lacks a covariate of a link is not scored",
)
RIDGE = {"a_weight_is_a_number_of_copies": "a ridge takes its units from unweighted rows"}
TRIES = {"arrays_are_a_table": "a number for n_trials is a count, so its column needs a name"}
IDLE = dict.fromkeys(
    ["each_observed_value_moves_the_score", "each_observed_value_moves_the_score_of_given_values"],
    "the covariates of the law say nothing of an inflated value",
)
LEVELS = dict.fromkeys(
    ["symbols_and_levels_renamed", "a_weight_is_a_number_of_copies"],
    "a missing level is integrated over Gaussians, which only approximate the levels",
)
LOGISTIC = dict.fromkeys(
    ["filter_ahead", "reach_proba", "time_to"], "it would need later covariates"
)
TIMED = {"transition_matrices": "the chance of a move depends on the length of the stay"}
# One variance serves both columns, so they can only change their unit together.
ONE_UNIT = {"z": COLUMNS["x"]}

LEVEL = {"x": Gaussian(means=[[-2], [2]], covars=[[1], [0.6]])}
THREE_LEVELS = {"x": Gaussian(means=[[-4], [0], [4]], covars=[[1], [0.6], [1.4]])}
SITES = {"site": ["east", "north", "west"]}
SWAP = {"startprob": [0.6, 0.4], "transmat": [[0, 1], [1, 0]]}
SWITCH = LogisticTransitions(["u"], [[[0, 0], [-2, 0.8]], [[-1.5, -0.6], [0, 0]]])
ALARM = Categorical(emissionprob=[[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], symbols=["a", "b", "c"])
AUTOREGRESSION = Regression(1, coef=[[[-1.5, 0.5]], [[2, 0.3]]], covars=[0.5, 1])
HAMILTON = Regression(2, centred=True, coef=[[[-2, 0.5, -0.3]], [[2, 0.2, 0.3]]], covars=[0.5, 1])
BLANKS = {
    "a_sequence_with_nothing_observed_is_no_sequence": "the moves through blank rows are counted"
}
# Viterbi training never extrapolates.
VITERBI = {"options": {"algorithm": "viterbi", "accelerate": False}, "exempt": BLANKS}
VARIATIONAL = {"options": {"algorithm": "variational"}, "exempt": BLANKS}


def family(name, columns, **more):
    return Row(name, {columns: FAMILIES[name]}, **more)


def by_covariance(prefix, kinds=COVARS, **more):
    return [
        family(
            f"{prefix}-{kind}", ("x", "z"), units=ONE_UNIT if kind == "spherical" else {}, **more
        )
        for kind in kinds
    ]


def linked(name, column, may_lack=False, **more):
    title = (
        name.removeprefix("plain-") if "plain" in name else f"linked-{name}" + "-gaps" * may_lack
    )
    return Row(title, {column: LINKED[name]}, may_lack=may_lack, **more)


ROWS = [
    # Families
    Row("Gaussian", LEVEL),
    *by_covariance("Gaussian"),
    *by_covariance("Mixture-Gaussian"),
    family("Mixture-Poisson", "count", exempt=COUNTS),
    family("Mixture-Gamma", "size"),
    Row(
        "Mixture-VonMises",
        {
            "angle": mixture(
                VonMises(
                    means=[[[-2.6], [-1]], [[0.5], [2]]], concentrations=np.full((2, 2, 1), 15)
                )
            )
        },
    ),
    family("StudentT", "x"),
    *(
        Row(
            f"StudentT-{kind}",
            {
                ("x", "z"): StudentT(
                    covariance_type=kind, locs=[[-3, 1], [3, 0]], scales=COVARS[kind], dfs=[3, 5]
                )
            },
        )
        for kind in ("full", "tied")
    ),
    family("Exponential", "size"),
    family("Gamma", "size"),
    family("Gamma-zeros", "size"),
    family("LogNormal", "size"),
    family("LogNormal-zeros", "size"),
    family("Weibull", "size"),
    family("Weibull-zeros", "size"),
    family("Beta", "share", exempt=SHARES),
    family("Beta-zeros", "share", exempt=SHARES),
    family("VonMises", "angle"),
    family("Poisson", ("count", "tally"), exempt=COUNTS),
    family("NegativeBinomial", "count", exempt=COUNTS),
    family("Binomial", "hits", exempt=COUNTS),
    family("Bernoulli", ("flag", "mark"), exempt=COUNTS),
    family(
        "Multinomial",
        ("count", "tally", "hits"),
        exempt=COUNTS
        | dict.fromkeys(
            ["a_gap_is_its_marginal", "a_last_gap_is_its_marginal"],
            "a row is scored given its total, which a gap changes",
        ),
    ),
    Row("Categorical", {"symbol": ALARM}, **SYMBOLS),
    Row(
        "several-families",
        LEVEL
        | {
            "size": FAMILIES["Gamma-zeros"],
            "symbol": ALARM,
            "count": FAMILIES["NegativeBinomial"],
            "angle": FAMILIES["VonMises"],
        },
    ),
    # Families from outside
    Row("CustomFamily", {"x": FullNormal([[-2.0], [2.0]], [[1.0], [0.6]])}, exempt=CODE),
    Row("Distribution", {"x": Distribution("gumbel_r", loc=[[-2], [2]], scale=[[1], [0.6]])}),
    ScoredRow("LogDensities", {("log0", "log1"): LogDensities()}, **SCORES),
    # Regressions
    *by_covariance("Regression", ["diag", "tied"], exempt=LAGGED),
    Row(
        "Regression-two-lags",
        {"x": Regression(2, coef=[[[-2, 0.5, -0.3]], [[2, 0.2, 0.3]]], covars=[0.5, 1])},
        exempt=LAGGED,
    ),
    Row(
        "Regression-covariates",
        {"x": Regression(0, ["u", "v"], coef=[[[-2, 1, 0.5]], [[2, -0.5, 1]]], covars=[0.5, 1])},
        exempt=REGRESSED,
    ),
    Row(
        "Regression-levels",
        {
            "x": Regression(
                0, ["site"], levels=SITES, coef=[[[-3, 1, -1]], [[2, 0.5, 2]]], covars=[0.5, 1]
            )
        },
        exempt=REGRESSED | LEVELS,
    ),
    Row(
        "Regression-lags-and-covariates",
        {
            ("x", "z"): Regression(
                1,
                ["u"],
                covariance_type="full",
                coef=np.dstack([VAR_COEF, [[1, -0.5], [0.3, 0.8]]]),
                covars=COVARIANCE,
            )
        },
        exempt=LAGGED | REGRESSED,
    ),
    Row(
        "Mixture-Regression",
        {
            "x": mixture(
                Regression(
                    0,
                    ["u"],
                    coef=[[[[-9, 1]], [[-3, -0.5]]], [[[3, 0.5]], [[9, -1]]]],
                    covars=VARIANCES[..., None],
                )
            )
        },
        exempt=REGRESSED,
    ),
    Row(
        "Regression-ridge",
        {"x": Regression(0, ["u"], ridge=2, coef=[[[-2, 1]], [[2, -0.5]]], covars=[0.5, 1])},
        exempt=REGRESSED,
    ),
    Row(
        "Regression-through-zero",
        {"x": Regression(0, ["u"], intercept=False, coef=[[[-2]], [[3]]], covars=[0.3, 1])},
        # Without an intercept, the origin is part of the model.
        units={"x": Column("real", 1e-6), "u": Column("real", 1e6)},
        exempt=REGRESSED,
    ),
    Row("Regression-centred", {"x": HAMILTON}, exempt=LAGGED),
    Row(
        "Regression-centred-covariates",
        {
            ("x", "z"): Regression(
                1,
                ["u"],
                centred=True,
                coef=np.dstack([VAR_COEF, [[1, -0.5], [0.3, 0.8]]]),
                covars=VARIANCES,
            )
        },
        exempt=LAGGED | REGRESSED,
    ),
    Row(
        "Regression-centred-logistic",
        {"x": HAMILTON},
        {"startprob": [0.6, 0.4], "transitions": SWITCH},
        refuses=LOGISTIC,
        exempt=LAGGED,
    ),
    linked("plain-Poisson-zeros", "count", exempt=COUNTS),
    linked("plain-NegativeBinomial-zeros", "count", exempt=COUNTS),
    linked("plain-Beta-ones", "share", exempt=SHARES),
    linked("plain-Beta-ends", "share", exempt=SHARES),
    # Links
    # Without a ridge, zeros and ones are often separated in so few rows.
    Row(
        "linked-Bernoulli",
        {"flag": LINKED["Bernoulli"]._with(ridge=1)},
        may_lack=False,
        exempt=RIDGE,
    ),
    linked("Binomial-tries", "hits", exempt=COUNTS | TRIES),
    linked("Binomial-tries-covariates", "hits", exempt=TRIES),
    *(linked(name, "count") for name in ("Poisson", "Poisson-zeros")),
    linked("Poisson-levels", "count", exempt=COUNTS),
    linked("Poisson", "count", may_lack=True, exempt=UNSCORED),
    linked("Gamma", "size", may_lack=True, exempt=UNSCORED),
    linked("Gamma-zeros", "size", exempt=IDLE),
    *(linked(name, "count") for name in ("NegativeBinomial", "Mixture-Poisson")),
    *(linked(name, "size") for name in ("Exponential", "Gamma", "LogNormal", "Weibull")),
    linked("Beta-ends", "share", exempt=IDLE),
    linked("StudentT", "x"),
    linked("Gaussian", "x"),
    linked("VonMises", "angle"),
    linked("Categorical", "symbol", **SYMBOLS),
    Row(
        "linked-ridge",
        {"count": LINKED["Poisson-levels"]._with(ridge=2)},
        exempt=COUNTS,
        may_lack=False,
    ),
    Row(
        "logistic-ridge",
        LEVEL,
        {"startprob": [0.6, 0.4], "transitions": SWITCH._with(ridge=2)},
        refuses=LOGISTIC,
    ),
    # Chains
    Row(
        "three-states",
        THREE_LEVELS,
        {
            "startprob": [0.4, 0.3, 0.3],
            "transmat": [[0.7, 0.2, 0.1], [0.15, 0.6, 0.25], [0.3, 0.1, 0.6]],
        },
    ),
    Row(
        "left-right",
        {"x": Gaussian(means=[[0], [4], [-4]], covars=[[1], [0.6], [1.4]])},
        {"startprob": [1, 0, 0], "transmat": [[0.9, 0.06, 0.04], [0, 0.92, 0.08], [0, 0, 1]]},
        options={"topology": "left-right"},
    ),
    Row("stationary-start", LEVEL, options={"startprob": "stationary"}),
    Row("stickiness", LEVEL, options={"stickiness": 3}),
    Row("logistic", LEVEL, {"startprob": [0.6, 0.4], "transitions": SWITCH}, refuses=LOGISTIC),
    Row(
        "logistic-levels",
        LEVEL,
        {
            "startprob": [0.6, 0.4],
            "transitions": LogisticTransitions(
                ["site", "v"],
                [[[0] * 4, [-1.5, 0.8, -0.3, 0.5]], [[-1, -0.5, 0.5, 0], [0] * 4]],
                levels=SITES,
            ),
        },
        refuses=LOGISTIC,
    ),
    Row(
        "logistic-autoregression",
        {"x": AUTOREGRESSION},
        {"startprob": [0.6, 0.4], "transitions": SWITCH},
        refuses=LOGISTIC,
        exempt=LAGGED,
    ),
    Row("poisson-stays", LEVEL, SWAP | {"durations": Poisson(rates=[[3], [6]])}, refuses=TIMED),
    Row(
        "negative-binomial-stays",
        {"x": AUTOREGRESSION},
        SWAP | {"durations": NegativeBinomial(means=[[3], [5]], dispersions=[[0.6], [0.4]])},
        refuses=TIMED,
        exempt=LAGGED,
    ),
    Row(
        "tabled-stays",
        LEVEL,
        SWAP | {"durations": Categorical(emissionprob=[[0.2, 0.3, 0.5], [0.5, 0.2, 0.3]])},
        refuses=TIMED,
    ),
    Row(
        "listed-stays",
        THREE_LEVELS,
        {
            "startprob": [0.4, 0.3, 0.3],
            "transmat": [[0, 0.6, 0.4], [0.15, 0.7, 0.15], [0.5, 0.5, 0]],
            "durations": [Poisson(rates=[[2]]), None, Poisson(rates=[[5]])],
        },
        refuses=TIMED,
    ),
    Row(
        "logistic-start",
        LEVEL,
        {
            "startprob": LogisticStart(["u"], [[0, 0], [-0.4, 0.6]], ridge=0.5),
            "transmat": [[0.85, 0.15], [0.2, 0.8]],
        },
        exempt=RIDGE,
    ),
    Row(
        "stays-on-covariates",
        LEVEL,
        SWAP | {"durations": Poisson(covariates=["u"], rates_coef=[[[1, 0.3]], [[1.7, -0.2]]])},
        refuses=TIMED | LOGISTIC,
    ),
    Row(
        "logistic-one-move",
        LEVEL,
        {
            "startprob": [0.6, 0.4],
            "transitions": LogisticTransitions(
                ["u"], [[[0, 0], [-2, 1]], [[-1.5, 0], [0, 0]]], [(0, 1)]
            ),
        },
        refuses=LOGISTIC,
    ),
    # Constraints
    Row(
        "bounded-means",
        LEVEL,
        given=lambda x: {"bounds": {"x.means": (x(-2.0), x(5.0))}},
    ),
    Row(
        "tied-moves",
        THREE_LEVELS,
        {
            "startprob": [0.4, 0.3, 0.3],
            "transmat": [[0.7, 0.2, 0.1], [0.15, 0.6, 0.25], [0.1, 0.12, 0.78]],
        },
        options={"tied": {"transmat": [[0, 1, 2], [3, 4, 5], [2, 6, 7]]}},
    ),
    Row(
        "fixed-mean",
        LEVEL,
        options={"fixed": {"x.means": [[True], [False]]}},
        given=lambda x: {"emissions__x__means": x(np.array([-2.0, 1.0]))},
    ),
    Row(
        "fixed-move",
        LEVEL,
        options={"fixed": {"transmat": [[False, True], [False, False]]}},
        given=lambda x: {"transmat": [[0.85, 0.15], [0.5, 0.5]]},
    ),
    Row(
        "tied-variances",
        {"x": Gaussian(means=[[-2], [2]], covars=[[1], [1]])},
        options={"tied": ["x.covars"]},
    ),
    Row(
        "tied-slopes",
        {"x": Regression(0, ["u"], coef=[[[-2, 1]], [[2, 1]]], covars=[0.5, 1])},
        options={"tied": {"x.coef": [[[0, 2]], [[1, 2]]]}},
        exempt=REGRESSED,
    ),
    Row(
        "bounded-tails",
        {"x": StudentT(locs=[[-3], [4]], scales=[[1], [0.7]], dfs=[[4], [5]])},
        options={"bounds": {"x.dfs": (3.5, 6)}},
    ),
    # Ways to fit
    Row("viterbi", {"x": Gaussian(means=[[-3], [3]], covars=[[1], [0.6]])}, **VITERBI),
    Row(
        "variational",
        LEVEL | {"count": Poisson(rates=[[2.5], [6.5]]), "symbol": ALARM},
        **VARIATIONAL,
    ),
    Row("variational-full", {("x", "z"): FAMILIES["Gaussian-full"]}, **VARIATIONAL),
]

# Time
SECOND_ORDER = {
    "startprob": [0.6, 0.4],
    "transmat": [[[0.85, 0.15], [0.5, 0.5]], [[0.4, 0.6], [0.2, 0.8]]],
}
REMEMBERS = {"transition_matrices": "the chance of a move depends on the state before"}
ENDS = {"a_sequence_with_nothing_observed_is_no_sequence": "its length is an observation"}
ENDS |= dict.fromkeys(
    [
        "criteria_count_the_rows_that_are_scored",
        "a_classifier_weighs_the_scores_of_the_same_values",
    ],
    "an unobserved row has no score of its own, though lasting until it counts in the total",
)
INSTANTS = {"reach_proba": "it counts rows, which continuous time does not have"}

ROWS += [
    Row("second-order", LEVEL, SECOND_ORDER, {"order": 2}, refuses=REMEMBERS),
    Row(
        "second-order-stationary",
        LEVEL,
        SECOND_ORDER,
        {"order": 2, "startprob": "stationary"},
        refuses=REMEMBERS,
    ),
    Row(
        "ends",
        LEVEL,
        {"startprob": [0.6, 0.4], "transmat": [[0.85, 0.15], [0.2, 0.8]], "endprob": [0.03, 0.05]},
        exempt=ENDS,
    ),
    Row(
        "ends-and-stays",
        LEVEL,
        SWAP | {"durations": Poisson(rates=[[3], [6]]), "endprob": [0.03, 0.05]},
        refuses=TIMED,
        exempt=ENDS,
    ),
    Row("absent-steps", LEVEL, options={"time": "t", "step": 1}),
    Row(
        "continuous",
        THREE_LEVELS,
        {
            "startprob": [0.4, 0.3, 0.3],
            "transitions": ContinuousTransitions([[0, 0.2, 0.15], [0.15, 0, 0.25], [0.3, 0.15, 0]]),
        },
        {"time": "t"},
        refuses=INSTANTS,
    ),
    Row(
        "continuous-covariates",
        LEVEL,
        {
            "startprob": [0.6, 0.4],
            "transitions": ContinuousTransitions(
                [[0, 0.2], [0.25, 0]], ["u"], coef=np.array([[[0], [0.6]], [[-0.5], [0]]])
            ),
        },
        {"time": "t"},
        refuses=INSTANTS | {"filter_ahead": LOGISTIC["filter_ahead"]},
    ),
]
