"""What `solve_constrained` returns or raises."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellwright.display.digits import number
from bellwright.display.sections import Section, as_html, as_text
from bellwright.display.text import Bounded, TextTable
from bellwright.model import ModelError
from bellwright.solvers import Solution

SPENDING_DIGITS = 7


class InfeasibleError(ModelError):
    """It is proven that no policy keeps within the budgets.

    The message names those to blame, and the best total that a policy can reach for each of them alone.
    """


class Budget(NamedTuple):
    """A limit on the expected discounted total of a reward."""

    name: str  # the reward that is limited
    limit: float  # the limit on its total from the start
    is_ceiling: bool  # true for `at_most`, and false for `at_least`

    def __str__(self) -> str:
        return f"{self.name} at {'most' if self.is_ceiling else 'least'} {number(self.limit, 10)}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BudgetedSolution(Solution):
    """A `Solution` whose policy keeps within budgets, and may be random.

    Its values and bounds are the policy's own. It is best from `model.start` only, and `policy_loss` bounds how much
    better any other policy within the budgets does from there.
    """

    budgets: tuple[Budget, ...]  # those that were given
    prices: Mapping[str, float]  # by reward: relaxing its budget by `d` gains at most `price * d + policy_loss`
    spending_bounds: Mapping[str, tuple[float, float]]  # by reward: proven bounds on `spending`
    is_within_budgets: bool  # false only for the solution of a `ConvergenceError`

    @property
    def spending(self) -> dict[str, float]:
        """The policy's expected discounted total of each budgeted reward."""
        return {name: float(lower / 2 + upper / 2) for name, (lower, upper) in self.spending_bounds.items()}

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{as_text([budget_section(self)])}"

    def _repr_html_(self) -> str:
        return super()._repr_html_() + as_html([budget_section(self)])


def budget_section(solution: BudgetedSolution) -> Section:
    """Each budget with what the policy uses of it and its price, for people to read."""
    budgets, spending = solution.budgets, solution.spending
    # Of two limits on one reward, only the nearer can have a price.
    nearest = {one.name: one for one in sorted(budgets, key=lambda one: -abs(one.limit - spending[one.name]))}
    lower, upper = np.transpose([solution.spending_bounds[one.name] for one in budgets])
    columns = {
        "budget": list(map(str, budgets)),
        "used": Bounded(lower, upper, SPENDING_DIGITS),
        "price": [solution.prices[one.name] * (one is nearest[one.name]) for one in budgets],
    }
    return Section("Budgets, and what relaxing each by 1 would gain", TextTable.of(columns, 0))
