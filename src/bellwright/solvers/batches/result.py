"""What a solve of a batch returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.certify import Interval, widths
from bellwright.display.digits import at_most
from bellwright.display.text import TextTable, counted, html_paragraph
from bellwright.model import Discounted, Labels, ModelError, Objective, Policy
from bellwright.model.batch import ByDraw
from bellwright.model.by_step import recoded
from bellwright.runtime.arrays import Index, Vector
from bellwright.solvers.solution import Solution, bounds_under, total_under

if TYPE_CHECKING:
    import pandas as pd

REPR_ROWS = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BatchSolution(ByDraw[Solution]):
    """The values of every draw of a batch, each with its own proven bounds and its own policy.

    - `values`, `lower` and `upper` are arrays by draw and state, in the order of `states`.
    - `choices` has the position in `action_labels` of each draw's action in each state, and -1 where there is none.
    - `objective` is what was solved, and `minimizes` whether less is better.
    - `result[draw]` is one draw as an ordinary `Solution`, with its whole policy and its Q-values. That takes a solve.
    """

    states: Labels
    action_labels: Labels
    objective: Objective
    minimizes: bool
    description: str  # of the objective
    values: Vector
    lower: Vector
    upper: Vector
    choices: Index
    starts: Vector | None  # by draw and state
    alone: Callable[[int], Solution] | None  # solves one draw again, unless the models were not kept

    @cached_property
    def actions(self) -> np.ndarray[Any, Any]:
        """The action of each draw in each state: at the first step, and the likeliest one of a stochastic policy."""
        return self.action_labels.take(self.choices)

    @property
    def gap(self) -> Vector:
        """The width of each draw's widest bounds."""
        gaps: Vector = widths(self.lower.ravel(), self.upper.ravel()).reshape(self.lower.shape).max(axis=1)
        return gaps

    def value(self, state: Hashable) -> Vector:
        """The value of one state in each draw."""
        return self.values[:, self.states.index(state)]

    @property
    def start_value(self) -> Vector:
        """The value of each draw under its start."""
        return total_under(self._starts(), self.values)

    @property
    def start_bounds(self) -> tuple[Vector, Vector]:
        """Proven bounds on `start_value`."""
        return bounds_under(self._starts(), self.lower, self.upper)

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each draw and state: its action, value and bounds."""
        import pandas as pd

        draws, states = np.indices(self.values.shape).reshape(2, -1)
        columns = {"draw": draws, "state": self.states.take(states)}
        if len(self.action_labels):
            columns["action"] = self.actions.ravel()
        columns |= {"value": self.values.ravel(), "lower": self.lower.ravel(), "upper": self.upper.ravel()}
        # Left to itself, pandas would turn a missing action into NaN.
        return pd.DataFrame({name: pd.Series(column, dtype=column.dtype) for name, column in columns.items()})

    def __len__(self) -> int:
        return len(self.values)

    def _draw(self, draw: int) -> Solution:
        """Solved again, since to keep every policy and model would take memory without bound. It agrees with this."""
        if self.alone is None:
            raise ModelError("the models of a generator are not kept. Pass a list, or solve that draw's model alone.")
        solution, lower, upper = self.alone(draw), self.lower[draw].copy(), self.upper[draw].copy()
        if (solution.upper < lower).any() or (upper < solution.lower).any():
            raise ModelError(f"draw {draw} is another model than it was. A lazy sequence must always answer alike.")
        model, policy = solution.model, solution.policy
        if isinstance(self.objective, Discounted) and policy.weights is None:
            codes = recoded(self.choices[draw], self.action_labels, model.actions)
            if (codes != model.pair_action[policy.choice]).any():  # a tie has gone the other way
                policy = Policy(model, model.find_pairs(np.arange(model.n_states), codes).astype(np.int32))
                solution = replace(solution, policy=policy, loss=Interval(lower, upper).gap)
        return replace(solution, values=self.values[draw].copy(), lower=lower, upper=upper)

    def _starts(self) -> Vector:
        if self.starts is None:
            raise ModelError("not every draw has a start. Give the models one with start=.")
        return self.starts

    def _summary(self) -> tuple[str, TextTable]:
        counts = f"{counted(len(self), 'draw')} on {counted(len(self.states), 'state')}"
        with np.errstate(invalid="ignore"):
            columns = {"mean": self.values.mean(axis=0), "least": self.values.min(0), "greatest": self.values.max(0)}
        heading = f"{counts}: {self.description}, with bounds at most {at_most(float(self.gap.max()), 2)} apart."
        return heading, TextTable.of({"state": self.states, **columns}, REPR_ROWS)

    def __repr__(self) -> str:
        return "\n".join(map(str, self._summary()))

    def _repr_html_(self) -> str:
        heading, table = self._summary()
        return html_paragraph([heading]) + table.html()
