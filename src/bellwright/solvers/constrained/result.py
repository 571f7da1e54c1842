"""What `solve_constrained` returns or raises."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellwright.certify import Interval
from bellwright.display.digits import number
from bellwright.display.sections import Section, as_html, as_text
from bellwright.display.text import Bounded, TextTable
from bellwright.model import ModelError
from bellwright.runtime.arrays import Vector
from bellwright.solvers.display import REPR_ROWS
from bellwright.solvers.solution import Solution

if TYPE_CHECKING:
    import pandas as pd

SPENDING_DIGITS = 7


class InfeasibleError(ModelError):
    """It is proven that no policy keeps within the budgets.

    The message names those to blame, and the best total that a policy can reach for each of them alone.
    """


class Budget(NamedTuple):
    """A limit on the expected total of a reward, discounted or averaged as the objective is."""

    name: str  # the reward that is limited
    limit: float  # the limit on its total from the start
    is_ceiling: bool  # true for `at_most`, and false for `at_least`

    def __str__(self) -> str:
        return f"{self.name} at {'most' if self.is_ceiling else 'least'} {number(self.limit, 10)}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BudgetedSolution(Solution):
    """A `Solution` whose policy keeps within budgets, and may be stochastic.

    Its values and bounds are the policy's own. It is best from `model.start` only, and `policy_loss` bounds how much
    better any other policy within the budgets does from there. What goes by step is empty without a horizon.
    """

    budgets: tuple[Budget, ...]  # those that were given for totals
    prices: Mapping[str, float]  # by reward: relaxing its budget by `d` gains at most `price * d + policy_loss`
    spending_bounds: Mapping[str, tuple[float, float]]  # by reward: proven bounds on `spending`
    caps_by_step: Mapping[str, Vector]  # by reward: its cap in each step, as `each_step_at_most` gave it
    prices_by_step: Mapping[str, Vector]  # by reward: the price of each of those caps, in the units of `start_value`
    spending_bounds_by_step: Mapping[str, tuple[Vector, Vector]]  # by reward: proven bounds on `spending_by_step`
    is_within_budgets: bool  # false only for the solution of a `ConvergenceError`

    @property
    def spending(self) -> dict[str, float]:
        """The policy's expected total of each budgeted reward, discounted or averaged as the objective is."""
        return {name: float(lower / 2 + upper / 2) for name, (lower, upper) in self.spending_bounds.items()}

    @property
    def spending_by_step(self) -> dict[str, Vector]:
        """The expected amount of each budgeted reward in each step, undiscounted."""
        with np.errstate(invalid="ignore"):
            return {name: Interval(*bounds).middle for name, bounds in self.spending_bounds_by_step.items()}

    def step_table(self) -> pd.DataFrame:
        """A row for each step, with the spending of each budgeted reward, and its cap and price if it has them."""
        import pandas as pd

        if not self.spending_bounds_by_step:
            raise ModelError(f"{self.objective!r} has no steps to list. Read spending for the totals.")
        return pd.DataFrame(_by_step(self, self.spending_by_step, "_"))

    def sections(self, rows: int = REPR_ROWS) -> list[Section]:
        """The budgets as they print, with the steps cut to `rows` unless that is 0."""
        sections = [_budget_section(self)] if self.budgets else []
        if self.spending_bounds_by_step:
            used = {name: Bounded(*bounds, SPENDING_DIGITS) for name, bounds in self.spending_bounds_by_step.items()}
            heading = "Expected spending by step"
            if self.caps_by_step:
                heading += ", and what raising each cap by 1 would gain"
            sections.append(Section(heading, TextTable.of(_by_step(self, used, " "), rows)))
        return sections

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{as_text(self.sections())}"

    def _repr_html_(self) -> str:
        return super()._repr_html_() + as_html(self.sections())


def _by_step(solution: BudgetedSolution, spending: Mapping[str, Any], joint: str) -> dict[str, Any]:
    columns: dict[str, Any] = {"step": np.arange(solution.objective.n_steps or 0)}
    for name, used in spending.items():
        columns[f"{name}{joint}used"] = used
        if name in solution.caps_by_step:
            columns[f"{name}{joint}cap"] = solution.caps_by_step[name]
            columns[f"{name}{joint}price"] = solution.prices_by_step[name]
    return columns


def _budget_section(solution: BudgetedSolution) -> Section:
    """Each budget with what the policy uses of it and its price, for people to read."""
    budgets, spending = solution.budgets, solution.spending
    # Of two limits on one reward, only the nearer can have a price.
    nearest = {one.name: one for one in sorted(budgets, key=lambda one: -abs(one.limit - spending[one.name]))}
    lower, upper = np.transpose([solution.spending_bounds[one.name] for one in budgets])
    columns = {
        "budget": list(map(str, budgets)),
        "used": Bounded(lower, upper, SPENDING_DIGITS),
        "price": [solution.prices[one.name] if one is nearest[one.name] else 0.0 for one in budgets],
    }
    return Section("Budgets, and what relaxing each by 1 would gain", TextTable.of(columns, 0))
