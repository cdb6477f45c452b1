"""Everything that a model knows once it has values. It is replaced whole and never changed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from .. import _checks as checks
from .. import _hmmrs as engine
from .._chains import ContinuousTransitions, LogisticStart, durations
from .._configured import public
from .._data.alphabet import Alphabet
from .._data.grid import Grid, prefers_jumps
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._families import Component, Family
from .._families._custom import KEY
from .._spec.matching import assumed_schema
from .._spec.options import fit_options
from .._spec.spec import Spec, innermost
from .._types import Call, Described, Floats, Options, Parameters
from .._warnings import NotFittedError
from .customs import Customs
from .exact import check_exact
from .marks import Marks, Needs, cross_gaps, steps_of
from .outside import Outside

T = TypeVar("T")

# The reasons for which a run ends at a maximum.
CONVERGED = ("tol", "param_tol")

PLAIN, SCORE = Needs(), Needs(is_score=True)


@public
@dataclass(frozen=True)
class Restart:
    """How one start of a fit went.

    Attributes:
        score: The log-likelihood where it ended, jointly with any labels.
        stop_reason: "tol", "param_tol", "max_iter", "monitor", "stalled", "screened" or
            "impossible".
        n_iter: The number of updates.
        history: The objective at the start and after each update.
        parameters: The values where it ended, by name.
        on_subsample: Whether its figures are from the subsample that large data is screened on.
    """

    score: float
    stop_reason: str
    n_iter: int
    history: Floats
    parameters: Parameters
    on_subsample: bool

    def __repr__(self) -> str:
        ending = f"stop_reason={self.stop_reason!r}, n_iter={self.n_iter}"
        return f"Restart(score={self.score:.4f}, {ending})"


def read_only(array: Floats) -> Floats:
    """Return a view that refuses edits, which would not reach the engine."""
    view = array.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """A spec, the columns that it reads, and its values in the engine."""

    spec: Spec
    schema: Schema
    model: engine.Model
    # What paths call the states, and whether that rests only on their having been sorted.
    states: Alphabet
    sorted: bool = False
    # If the states have been reordered: the number that the spec and the fit have for each.
    order: list[int] | None = None
    record: engine.Record | None = None

    def __post_init__(self) -> None:
        # Only here are both the columns and the states' present labels known.
        for at, part in enumerate(self.spec.parts):
            if part.is_by_state:
                own = self.described["emissions"][at]["columns"]
                if not any(map(self.schema.is_named, own)):
                    vars(self)["schema"] = replace(self.schema, aliases=(own, self.states))

    @classmethod
    def from_given(cls, spec: Spec, name: str) -> "Fitted":
        """Make one from the values in the constructor of the class `name`."""
        missing = [
            part.qualified(each)
            for part in spec.parts
            for each in part.family._names()
            if each not in part.family._given()
        ]
        if not missing:
            schema, states = assumed_schema(spec), spec.state_labels()
            given = spec.given(states.size)
            try:
                model = engine.Model(spec.for_engine(schema, states, given), given)
                return cls(spec, schema, model, states)
            except ValueError as error:
                if vars(error).get("kind") != "missing_values":
                    raise
                missing = vars(error)["parameters"]
        raise NotFittedError(
            f"this {name} is not fitted: call fit, or give {', '.join(missing)} "
            "and the other values"
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, as a copy of it would no longer be read-only."""
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @cached_property
    def described(self) -> Described:
        """The engine's own spec, which includes what it learned of the data."""
        return self.model.spec()

    @cached_property
    def parameters(self) -> Parameters:
        """Every parameter, by the engine's name."""
        return {name: read_only(value) for name, value in self.model.parameters().items()}

    @cached_property
    def customs(self) -> Customs | None:
        """Any custom families, holding their values."""
        return (
            Customs(self.spec, self.described, self.parameters) if self.spec.has_customs else None
        )

    @property
    def shown(self) -> Parameters:
        """The parameters that mean something outside the engine."""
        return self.visible(self.parameters)

    @staticmethod
    def visible(values: Parameters) -> Parameters:
        """Return some values without those that only stand for a custom family's own."""
        return {name: value for name, value in values.items() if not name.endswith(KEY)}

    def free_parameters(self) -> int | None:
        """Return their number, unless a custom family keeps it to itself."""
        if (more := self.customs.uncounted() if self.customs else 0) is None:
            return None
        if self.record:
            return self.record.free_parameters + more
        return engine.free_parameters(self.as_fitted().spec(), self.options()) + more

    @cached_property
    def _marked(self) -> dict[Marks, engine.Model]:
        return {Marks(): self.model}

    def marked(self, marks: Marks) -> engine.Model:
        """Return the model that reads some more columns after its own."""
        if marks not in self._marked:
            self._marked[marks] = marks.on(self.model)
        return self._marked[marks]

    @cached_property
    def look_back(self) -> int:
        """The blank rows that must follow a jump, for the next row to score as if none was made.

        Lags read them. With ends, one takes the chance of having lasted through the gap.
        """
        return max(self.model.look_back, self.spec.has_ends)

    def as_fitted(self) -> engine.Model:
        """Return the model with its states numbered as the spec has them."""
        return self.model.reordered(np.argsort(self.order).tolist()) if self.order else self.model

    def ordered(self, values: Parameters) -> Parameters:
        """Return arrays shaped like the parameters of `as_fitted` in the present order."""
        return self.as_fitted().reordered_values(values, self.order) if self.order else values

    @property
    def has_dropped_states(self) -> bool:
        """Whether a fit ended with fewer states than its arguments describe."""
        return self.states.size < (self.spec.stated_states() or 0)

    def options(self) -> Options:
        """Return the options of a fit of `as_fitted`."""
        if self.has_dropped_states:
            # Nothing was fixed, and what is left has the zeros of any given values.
            return {"given": self.as_fitted().parameters()}
        return fit_options(self.spec.settings, self.spec.given(self.states.size))

    def reordered(self, wanted: list[Any]) -> "Fitted":
        """Return this with its state `wanted[i]`, a number or a label, as state i."""
        codes = self.states.codes
        if all(state in codes for state in wanted) and set(map(type, wanted)) != {int}:
            wanted = [codes[state] for state in wanted]
        order = [checks.whole(state, "a state in order") for state in wanted]
        model, states = self.model.reordered(order), self.states
        # Names that rest on the sort stay put, so that reordering corrects them.
        if not states.is_range and not self.sorted:
            states = Alphabet([states.symbols[state] for state in order], name=states.name)
        total = [self.order[state] for state in order] if self.order else order
        found = replace(self, model=model, states=states, order=total)
        found.latest_errors.update(self.model.reordered_values(self.latest_errors, order))
        return found

    def renamed(self, names: list[Any]) -> "Fitted":
        """Return this with labels that were chosen, and so move with their states from now on."""
        if len(names) != self.states.size:
            raise ValueError(f"names must list one name for each of the {self.states.size} states")
        found = replace(self, states=Alphabet(names, name="state_names"), sorted=False)
        found.latest_errors.update(self.latest_errors)
        return found

    def _lay_out(self, found: Sequences, needs: Needs) -> tuple[Grid, Marks]:
        spec, grid = self.spec, Grid(found)
        if needs.is_score:
            spec.check_scored(found.labels, found.ended)
        steps = steps_of(spec, found) if needs.gaps else None
        if steps is not None and (blanks := steps.sum() - len(steps)):
            can_jump = self.model.jumps and not needs.every_step
            jumps = can_jump and prefers_jumps(len(steps), blanks, is_fit=False)
            reach = max(self.look_back, needs.ahead) if jumps else None
            cross_gaps(spec, grid, steps, reach, needs.every_step)
        weights = found.labels.are_weights(self.states) if found.labels else None
        return grid, Marks(grid.jumps is not None, needs.is_score and spec.has_ends, weights)

    def ask(
        self,
        query: Callable[..., T],
        found: Sequences,
        call: Call,
        *more: Any,
        needs: Needs = PLAIN,
    ) -> tuple[T, Grid]:
        """Call a method of the engine's model on data, and return how its rows were laid out."""
        grid, marks = self._lay_out(found, needs)
        batch = marks.batch(self.schema, grid, self.states)
        if needs.is_score:
            check_exact(self.described, self.schema, grid, batch)
        with grid.placing_errors():
            batch = self.customs.supplied(batch) if self.customs else batch
            return query(self.marked(marks), batch, call, *more), grid

    def row_scores(self, found: Sequences, call: Call, needs: Needs = PLAIN) -> Floats:
        """Return each row's score, in the order of the sequences."""
        scores, grid = self.ask(engine.Model.score_rows, found, call, needs=needs)
        scores = grid.passed(scores)
        if found.labels and found.labels.are_weights(self.states):
            # The engine takes equal weights for an observation, though they say nothing.
            is_blank = np.isnan(self.row_scores(replace(found, labels=None), call))
            scores[is_blank & ~found.labels.is_known()] = np.nan
        return scores

    @cached_property
    def latest_errors(self) -> Parameters:
        """The standard errors that were last asked for, which a summary shows."""
        return {}

    def uncertainty(self, found: Sequences, call: Call) -> engine.Uncertainty:
        """Return what some data says of `as_fitted`, whose states the constraints number."""
        model, (grid, marks) = self.as_fitted(), self._lay_out(found, SCORE)
        options = self.options() | marks.options(self.described["width"])
        options["resume"] = model.parameters()
        batch = marks.batch(self.schema, grid, self.states, self.order)
        check_exact(model.spec(), self.schema, grid, batch)
        with grid.placing_errors():
            if self.spec.has_customs:
                customs = Customs(self.spec, self.described, options["resume"])
                model, batch = customs.scored(model), customs.supplied(batch)
                call = call._replace(outside=Outside(customs))
            return model.uncertainty(batch, call, options)

    def check_trials(self) -> None:
        """Refuse to draw rows with more trials than the engine can."""
        for index, part in enumerate(self.spec.parts):
            if part.learns_trials and self._trials(index) is None:
                raise ValueError(
                    "the training rows total more than the 2**32 - 1 trials that can be drawn: "
                    "give Multinomial its n_trials"
                )

    def _trials(self, index: int) -> int | None:
        trials: int = innermost(self.described["emissions"][index])["trials"]
        return trials if trials < engine.MAX_TRIALS else None

    def restarts(self, record: engine.Record) -> list[Restart]:
        """Return every start of the fit."""
        found = []
        for start in record.restarts():
            values, history = self.ordered(start.pop("parameters")), start.pop("history")
            values = {name: read_only(value) for name, value in values.items()}
            steps = max(len(history) - 1, 0)
            found.append(
                Restart(**start, n_iter=steps, history=read_only(history), parameters=values)
            )
        return found

    def terms(self, described: Described, parameter: str = "") -> list[str]:
        """Name the terms of an emission of the spec, of its linked `parameter`, or of a chain."""
        spec = innermost(described) if "family" in described else described
        names = [self.schema.name(at) for at in described.get("columns", ())]
        lags = [f"{name}[t-{lag + 1}]" for lag in range(spec.get("lags", 0)) for name in names]
        own = (
            spec["links"]["covariates"].get(parameter, ())
            if "links" in spec
            else spec["covariates"]
        )
        covariates = [str(self.schema.name(at)) for at in own]
        has_intercept = spec.get("intercept", spec["kind"] != "Continuous")
        first = "mean" if spec.get("centred") else "intercept"
        return [*[first] * has_intercept, *lags, *covariates]

    def _explain(self, component: Component, described: Described, linked: str = "") -> None:
        """Give a copy that has covariates their levels, and the names of its terms."""
        if component._is_linear:
            component._name_terms(lambda parameter: self.terms(described, linked or parameter))
        if "levels" in vars(component):
            vars(component)["levels"] = self.schema.levels_of(component._covariates())

    def emissions(self) -> Any:
        """Return the family, or the dict of them, holding its values."""
        found: dict[Any, Family] = {}
        for index, part in enumerate(self.spec.parts):
            described = self.described["emissions"][index]
            found[part.key] = family = part.family._holding(part.own(self.parameters))
            inner: Any = family._innermost()
            self._explain(inner, described)
            if part.categorical:
                inner.symbols = list(self.schema.alphabets[described["columns"][0]].symbols)
            if part.learns_trials:
                inner.n_trials = self._trials(index)
        return found.get(None, found)

    def transitions(self) -> Any:
        """Return any model of the transitions, holding its values."""
        if (own := self.spec.transitions) is None:
            return None
        values = {name: self.parameters[f"transitions.{name}"] for name in own._names()}
        found = (own._renumbered(self.order) if self.order else own)._holding(values)
        described = self.described["transitions"]
        if isinstance(found, ContinuousTransitions):
            found.exact = [self.states.symbols[state] for state in described["exact"]]
            found.origin = described.get("origin") or None
        self._explain(found, described)
        return found

    def transmat(self) -> Floats:
        """Return the matrix of one row or unit of time, at any covariates' training means."""
        if "transmat" in self.parameters:
            return self.parameters["transmat"]
        rows, moves = np.array([self.means] * 2), self.described["transitions"]
        rows[:, sorted(set(self.schema.emitted) - set(moves.get("covariates", ())))] = np.nan
        return read_only(self.model.transition_matrices(rows, Call(1))[1])

    @cached_property
    def means(self) -> Floats:
        """A row one unit after another, with the training means of the columns if there are any."""
        row, moves = np.zeros(self.described["width"]), self.described["transitions"]
        if moves.get("origin"):
            row[moves["covariates"]] = moves["origin"]
        if self.record:
            own = self.schema.engine_width
            row[:own] = self.record.column_means[:own]
        if self.schema.interval is not None:
            row[self.schema.interval] = 1
        return read_only(row)

    @cached_property
    def ageing(self) -> float:
        """In continuous time, the most that the log of a rate changes with each unit of time."""
        moves = self.described["transitions"]
        if self.schema.interval is None or self.schema.time not in moves["covariates"]:
            return 0
        slopes = self.parameters["transitions.coef"][
            ..., moves["covariates"].index(self.schema.time)
        ]
        unit = self.schema.clock and self.schema.clock.unit
        return float(abs(slopes).max() * (unit.size if unit else 1))

    def startprob(self) -> Floats:
        """Return the probabilities of the first state, at any covariates' training means."""
        if "startprob" in self.parameters:
            return self.parameters["startprob"]
        return read_only(self.model.start_probabilities(self.means.tolist()))

    def start(self) -> LogisticStart | None:
        """Return any model of the start, holding its values."""
        if (own := self.spec.start) is None:
            return None
        found = own._holding({"coef": self.parameters["startprob_coef"]})
        self._explain(found, self.described["start"], "startprob")
        return found

    def durations(self) -> Any:
        """Return any duration families, holding their values."""
        own, order = self.spec.settings.durations, self.order or range(self.states.size)
        if own is None:
            return None
        found = durations.holding(own, self.parameters, order)
        each = found if isinstance(found, list) else [found]
        for family, described in zip(
            each, self.described["transitions"]["durations"], strict=False
        ):
            if family:
                self._explain(family, described)
        return found
