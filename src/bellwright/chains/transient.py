"""What a chain does before it settles, and where it settles."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.chains.course import TOO_SLOW, Course
from bellwright.chains.enclosure import Enclosure
from bellwright.chains.passage import visits_until
from bellwright.chains.results import ENDLESS, NEGLIGIBLE, Listed, StateValues, checked
from bellwright.chains.structure import Classes, classes, rows_of, start_of
from bellwright.display.text import SHOWN_ROWS, TextTable
from bellwright.graph.reachability import Graph
from bellwright.linear.elimination import Factors, eliminate
from bellwright.model import Labels, Model, ModelError, Reach, Until
from bellwright.model.objectives import check_discount
from bellwright.runtime.arrays import Mask, Vector, positions
from bellwright.solvers import evaluate

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 250_000_000  # 2 GB: a larger table of states by classes is refused
SHOWN_CLASSES = 8
ELIMINATION_SWEEPS = 100  # for each recurrent class, since one factorisation then saves as many solves
ENDLESS_PART = (
    "part of the chain takes over 1e250 steps to leave, which floating point cannot follow. Make it absorbing."
)


@dataclass(frozen=True, eq=False, repr=False)
class Absorption(Listed):
    """Which of its recurrent `classes` a chain ends in, and after how many steps.

    `result[state]` gives the probability of each of `ends` from one state. `np.asarray(result)` has a row for each
    state and a column for each of `ends`, and raises `ModelError` beyond 250 million cells. Each part is computed when
    it is first read, and raises `ConvergenceError` if it cannot be bounded to three digits.
    """

    classes: Classes

    @cached_property
    def ends(self) -> Labels:
        """The recurrent classes, each named by its first state."""
        firsts = self.classes.first_state[self.classes.is_recurrent]
        return Labels(self.classes.model.states.take(firsts), "recurrent class")

    def into(self, state: Hashable) -> StateValues:
        """From each state, the probability of ending in the class of `state`. A transient one is a `ModelError`."""
        found, model = self.classes, self.classes.model
        number = found.of_state[model.states.index(state)]
        if not found.is_recurrent[number]:
            raise ModelError(
                f"the chain never ends in state {state!r}. Use Reach for the chance of passing through it."
            )
        target = found.of_state == number
        possible = self._graph.reaching(target).states
        certain = ~self._graph.reaching(~possible).states
        return self._solve("probability", target, Reach(target), certain.astype(float), possible.astype(float))

    @cached_property
    def steps(self) -> StateValues:
        """From each state, the expected number of steps until the chain is in a recurrent class."""
        transient = ~self.classes.recurrent_states
        most = np.where(transient, np.inf, 0)
        return self._solve("steps", transient, Until(~transient, reward=1), np.zeros(len(most)), most)

    def starting_at(self, start: Any = None) -> StateValues:
        """The probability of each of `ends` from `start`: a state, a distribution, or by default `model.start`."""
        return endings_of(self, Course(self.classes, start))

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each state: the expected steps, and a column for each of `ends`."""
        import pandas as pd

        table = pd.DataFrame(np.asarray(self), columns=[f"to {end}" for end in self.ends])
        table.insert(0, "steps", self.steps.values)
        table.insert(0, "state", self.classes.model.states.take(np.arange(len(table))))
        return table

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self.classes.model.dynamics)

    @cached_property
    def _factors(self) -> Factors | None:
        sweeps = ELIMINATION_SWEEPS * len(self.ends)
        return eliminate(self.classes.rows, self.classes.recurrent_states, sweeps=sweeps, may_leak=True)

    def _solve(self, name: str, paid: Mask, objective: Reach | Until, least: Vector, most: Vector) -> StateValues:
        """The expected visits to the states that are `paid`: the value of `objective`, from `least` to `most`."""

        def result(*numbers: Vector) -> StateValues:
            within = Enclosure(*(np.minimum(np.maximum(part, least), most) for part in numbers))
            return StateValues.of(name, self.classes.model.states, within)

        if (least == most).all():
            return result(least, least, most)
        if (factors := self._factors) is not None:
            leak = factors.leak
            # The exact values solve the leaking system if each state earns its own value on leaking.
            values, lower, upper = solved = _enclosed(factors, paid + leak * least)
            if leak and most.max() == np.inf:
                return checked(result(np.where(lower > ENDLESS, np.inf, values), lower, most), ENDLESS_PART)
            if leak:
                return checked(result(values, lower, _enclosed(factors, paid + leak * most).upper), ENDLESS_PART)
            if solved.take(least < most).looseness(NEGLIGIBLE) <= RELATIVE_WIDTH:
                return result(values, lower, upper)
        solution = evaluate(self.classes.model, objective)
        return result(solution.values, solution.lower, solution.upper)

    def __getitem__(self, state: Hashable) -> StateValues:
        return self.starting_at({state: 1.0})

    def __iter__(self) -> Iterator[Vector]:
        return iter(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Vector:
        check_cells(self.classes.model.n_states, len(self.ends), "Read one part with .into(state) or [state].")
        table = np.empty((len(self.ends), self.classes.model.n_states), dtype)
        for row, end in zip(table, self.ends, strict=True):
            row[:] = self.into(end).values
        return table.T

    def listing(self, rows: int = SHOWN_ROWS) -> TextTable:
        ends = {f"to {end}": self.into(end).bounded() for end in self.ends[:SHOWN_CLASSES]}
        more = {"...": self.classes.model.n_states * ["..."]} if len(self.ends) > SHOWN_CLASSES else {}
        return TextTable.of({"state": self.classes.model.states, "steps": self.steps.bounded(), **ends, **more}, rows)


def absorption(model: Model) -> Absorption:
    """Find the probability that a chain ends in each recurrent class, and the expected steps until then.

    A model with actions to choose from is a `ModelError`: pass `model.under(policy)`. For the chance of reaching any
    other set of states, or the time that takes, use `evaluate` with `Reach` or `Until`.
    """
    return Absorption(classes(model))


def visits(model: Model, start: Any = None, *, discount: float = 1.0) -> StateValues:
    """Find the expected number of visits to each state of a chain, the start included, with proven bounds.

    `start` is a state, a dict of probabilities or one probability per state, and by default `model.start`.
    With a `discount`, a visit at step `t` counts `discount ** t`. Without one, the number is infinite in each recurrent
    class that can be reached.

    It raises `ModelError` if the model has actions to choose from or a start is missing, and `ConvergenceError` if some
    number cannot be bounded to three digits.
    """
    if (discount := check_discount(discount)) == 1:
        return visits_of(Course(classes(model), start))
    rows = rows_of(model)
    counts = visits_until(rows, np.zeros(rows.n_rows, np.bool_), start_of(model, start), discount)
    return checked(StateValues.of("visits", model.states, counts), TOO_SLOW)


def visits_of(course: Course) -> StateValues:
    return checked(StateValues.of("visits", course.classes.model.states, course.visits), TOO_SLOW)


def endings_of(absorption: Absorption, course: Course) -> StateValues:
    chances = course.endings.take(positions(course.classes.is_recurrent))
    return checked(StateValues.of("probability", absorption.ends, chances), TOO_SLOW)


def _enclosed(factors: Factors, earnings: Vector) -> Enclosure:
    values = factors.solve(earnings)
    return Enclosure.around(values, factors.error(values))


def check_cells(n_states: int, n_classes: int, remedy: str) -> None:
    if n_states * n_classes > MOST_CELLS:
        raise ModelError(f"a table of {n_states:,} states by {n_classes:,} recurrent classes is too large. {remedy}")
