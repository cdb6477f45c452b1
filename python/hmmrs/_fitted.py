"""Everything that a model knows once it has values. It is replaced whole and never changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from . import _chain as chain
from . import _hmmrs as engine
from ._alphabet import Alphabet
from ._blueprint import Blueprint, innermost, request_of, state_labels
from ._families import Family, Multinomial, Regression
from ._layout import Layout, Part
from ._sequences import Sequences
from ._settings import Settings
from ._transitions import LogisticTransitions
from ._types import Floats, Parameters
from ._warnings import NotFittedError


@dataclass(frozen=True)
class Restart:
    """How one start of a fit went."""

    # The log-likelihood where it ended, jointly with any labels.
    score: float
    # "tol", "param_tol", "max_iter", "monitor", "stalled", "screened" or "impossible".
    stop_reason: str
    n_iter: int
    # The objective at the start and after each update.
    history: Floats
    parameters: Parameters
    # Whether its figures are from the subsample that large data is screened on.
    on_subsample: bool

    def __repr__(self) -> str:
        ending = f"stop_reason={self.stop_reason!r}, n_iter={self.n_iter}"
        return f"Restart(score={self.score:.4f}, {ending})"


@dataclass(eq=False, repr=False)
class Report:
    """How a fit went. Lists and the first axis of each parameter run over the starts."""

    best: int
    sorted: bool
    free_parameters: int
    parameters: Parameters
    log_likelihoods: list[float]
    histories: Floats
    history_lengths: list[int]
    stops: list[str]
    on_subsample: list[bool]
    log_likelihood: float
    # The mean of each of the engine's columns in training.
    means: list[float]

    def history(self, start: int) -> Floats:
        """Return one start's objective by step."""
        first = sum(self.history_lengths[:start])
        return read_only(self.histories[first : first + self.history_lengths[start]])


def read_only(array: Floats) -> Floats:
    """Return a view that refuses edits, which would not reach the engine."""
    view = array.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """A blueprint with values."""

    blueprint: Blueprint
    model: engine.Model
    # What paths call the states.
    states: Alphabet
    report: Report | None = None
    # For each state, its place in the blueprint, if the states have been reordered since.
    order: list[int] | None = None

    @classmethod
    def from_given(cls, settings: Settings) -> "Fitted":
        """Make one from the constructor's values alone."""
        request, name = request_of(settings), type(settings).__name__
        missing = [
            part.qualified(each)
            for part in request.parts
            for each in part.family._names()
            if each not in part.family._given()
        ]
        if missing:
            raise NotFittedError(
                f"this {name} is not fitted: call fit, "
                f"or give {', '.join(missing)} and the other values"
            )
        blueprint = Blueprint.of(settings, request.assumed(), state_labels(settings), {})
        try:
            return cls(
                blueprint, engine.Model(blueprint.spec_text, blueprint.given), blueprint.states
            )
        except ValueError as error:
            if "has no values for" in str(error):
                raise NotFittedError(f"this {name} is not fitted: {error}") from None
            raise

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, as a copy of it would no longer be read-only."""
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}

    @cached_property
    def parameters(self) -> Parameters:
        """Every parameter, by the engine's name."""
        return {name: read_only(value) for name, value in self.model.parameters().items()}

    @cached_property
    def with_labels(self) -> engine.Model:
        """The model that reads a column of labels after its own."""
        return self.model.labelled(False)

    @cached_property
    def with_label_weights(self) -> engine.Model:
        """The model that reads the logs of a weight on each state after its own columns."""
        return self.model.labelled(True)

    def layout(self, found: Sequences) -> Layout:
        """Return the layout for a warm start on this data."""
        layout = self.blueprint.layout()
        return replace(layout, schema=layout.schema.regrouped(found))

    def in_blueprint_order(self) -> engine.Model:
        """Return the model with its states as the constructor's values have them."""
        return self.model.reordered(np.argsort(self.order).tolist()) if self.order else self.model

    def ordered(self, values: Parameters) -> Parameters:
        """Return arrays shaped like the parameters of `in_blueprint_order` in the present order."""
        return (
            self.in_blueprint_order().reordered_values(values, self.order) if self.order else values
        )

    def reordered(self, order: list[int]) -> "Fitted":
        """Return this with its state `order[i]` as state i."""
        model, states = self.model.reordered(order), self.states
        # Names that rest on the sort stay put, so that reordering corrects them.
        if not states.is_range and not (self.report and self.report.sorted):
            states = Alphabet([states.symbols[state] for state in order], name=states.name)
        total = [self.order[state] for state in order] if self.order else order
        return replace(self, model=model, states=states, order=total)

    def restarts(self, report: Report) -> list[Restart]:
        """Return every start of the fit."""
        rows = zip(
            report.log_likelihoods,
            report.stops,
            report.history_lengths,
            report.on_subsample,
            strict=True,
        )
        return [
            Restart(
                score,
                stop,
                max(length - 1, 0),
                report.history(start),
                self.ordered(
                    {name: read_only(stack[start]) for name, stack in report.parameters.items()}
                ),
                on_subsample,
            )
            for start, (score, stop, length, on_subsample) in enumerate(rows)
        ]

    def family(self, index: int, part: Part) -> Family:
        """Return one emission's family, holding its values."""
        family, described = (
            part.family._holding(part.own(self.parameters)),
            self.blueprint.spec["emissions"][index],
        )
        inner: Any = family._innermost()
        if part.categorical:
            inner.symbols = list(self.blueprint.schema.alphabets[described["columns"][0]].symbols)
        if isinstance(inner, Multinomial):
            inner.n_trials = innermost(described)["trials"]
        if isinstance(inner, Regression):
            inner.levels = self.blueprint.levels(inner._covariates())
            inner._terms = self.blueprint.terms(described)
        return family

    def emissions(self) -> Any:
        """Return the family, or the dict of them."""
        found = {
            part.key: self.family(index, part) for index, part in enumerate(self.blueprint.parts)
        }
        return found.get(None, found)

    def transitions(self) -> LogisticTransitions | None:
        """Return the covariate transitions, holding their coefficients."""
        template = self.blueprint.settings.transitions
        if template is None:
            return None
        moves = template.moves
        if moves is not None and self.order:
            moves = [
                (self.order.index(source), self.order.index(target)) for source, target in moves
            ]
        levels = self.blueprint.levels(chain.covariates(self.blueprint.settings))
        found = template._with(coef=self.parameters["transitions.coef"], moves=moves, levels=levels)
        found._terms = self.blueprint.terms(self.blueprint.spec["transitions"])
        return found

    def transmat(self) -> Floats:
        """Return the transition matrix, at the covariates' training means if it depends on them."""
        if "transmat" in self.parameters:
            return self.parameters["transmat"]
        spec = self.blueprint.spec
        row = np.full((1, spec["width"]), np.nan)
        for column in spec["transitions"]["covariates"]:
            row[0, column] = self.report.means[column] if self.report else 0
        return read_only(self.model.transition_matrices(([row], None, None), (1, None))[0])

    def durations(self) -> Family | list[Family | None] | None:
        """Return the duration families, holding their values, in the form that they were given."""
        settings, states = self.blueprint.settings, range(self.states.size)
        if settings.durations is None:
            return None

        def values(family: Family, owners: Sequence[int]) -> Family:
            rows = {
                name: [self.parameters[f"durations.{state}.{name}"] for state in owners]
                for name in family._names()
            }
            return family._holding({name: np.concatenate(row) for name, row in rows.items()})

        if isinstance(settings.durations, Family):
            return values(settings.durations, states)
        templates = chain.duration_families(settings, len(states))
        ordered = (templates[place] for place in self.order or states)
        return [family and values(family, [state]) for state, family in enumerate(ordered)]
