"""A budgeted problem, and the two things that the ordinary solver does for it: pricing and adding up a policy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bellwright.display.digits import proven
from bellwright.explain.flow import visit_counts
from bellwright.model import Discounted, Model, Policy, Reward
from bellwright.model.start import start_weights
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers import Solution, evaluate, solve
from bellwright.solvers.constrained.result import Budget, InfeasibleError
from bellwright.solvers.errors import best_effort

SAMPLED_PAIRS = 10_000  # enough to tell the scale of a reward
DWARFED = 1000  # priced totals of this many times a value leave it too few digits, so it is worked out by itself


class Column(NamedTuple):
    """A deterministic policy."""

    choice: Index
    totals: Vector  # what it reaches at least: of the objective, and then for each budget
    weights: Vector  # of the totals in the sum for which it is best


class BudgetedProblem:
    """Signed so that more is better: total 0 is to be maximised, and each other one must reach its entry of `needs`."""

    def __init__(self, model: Model, objective: Discounted, budgets: list[Budget], method: str, device: str) -> None:
        self.model, self.budgets, self._method, self.device = model, budgets, method, device
        self._objective = Discounted(objective.discount, minimize=False)
        self.signs = np.array(
            [-1.0 if is_less else 1.0 for is_less in (objective.minimizes(model), *(b.is_ceiling for b in budgets))]
        )
        self.needs = self.signs[1:] * [budget.limit for budget in budgets]
        names = [objective.reward, *(budget.name for budget in budgets)]
        self._rewards = [sign * model.reward(name).per_pair for sign, name in zip(self.signs, names, strict=True)]
        # Raised by more than a weighted sum of them can round down, so that the sum's value is an upper bound.
        self._raised = np.stack([one + (len(names) + 4) * UNIT_ROUNDOFF * np.abs(one) for one in self._rewards])
        self._values = np.zeros((len(names), model.n_states))  # of the last column

    def exchange_rates(self) -> Vector:
        """Prices at which each budget weighs about as much as the objective: a first try that often meets them."""
        spreads = np.array([np.abs(np.diff(one[:SAMPLED_PAIRS])).sum() for one in self._rewards])
        return np.divide(spreads[0], spreads[1:], out=np.zeros(len(self.needs)), where=spreads[1:] > 0)  # type: ignore[no-any-return]

    def price(self, weights: Vector, tol: float | None) -> tuple[Solution, float]:
        """The best policy for a weighted sum of the totals, and a bound on that sum less the weighted needs."""
        rewards, start = np.einsum("i,ij->j", weights, self._raised), np.einsum("i,ij->j", weights, self._values)
        solution = self._run(solve, self.model, rewards, tol=tol, warm_start=start, method=self._method)
        upper, needed = solution.start_bounds[1], weights[1:] * self.needs
        rounding = (len(weights) + 4) * UNIT_ROUNDOFF * (abs(upper) + np.abs(needed).sum())
        return solution, float(upper - needed.sum() + rounding)

    def column(self, weights: Vector, priced: Solution, tols: Vector | None) -> Column:
        """The totals of the policy that `price` found, each to within its own tolerance."""
        choice = priced.policy.choice
        chain, bounds = self._chain(choice), np.zeros((len(weights), 2))
        for i in reversed(range(len(weights))):
            if i == 0 and weights[0]:  # it is what the others leave of the sum
                self._values[0] = priced.values - np.einsum("i,ij->j", weights[1:], self._values[1:])
                bounds[0] = priced.start_bounds[0] - weights[1:] @ bounds[1:, 1]
                if weights[1:] @ np.abs(bounds[1:, 1]) <= DWARFED * abs(bounds[0, 0]):
                    break
            tol = None if tols is None else float(tols[i])
            solution = self._run(evaluate, chain, self._rewards[i][choice], tol=tol, warm_start=self._values[i])
            self._values[i], bounds[i] = solution.values, solution.start_bounds
        return Column(choice, bounds[:, 0], weights)

    def visits(self, choice: Index, accuracy: float) -> Vector:
        """How often the policy that takes these pairs is in each state, to give each total to within that share."""
        rewards = [one[choice] for one in self._rewards]
        return visit_counts(self._chain(choice), start_weights(self.model), self._objective.discount, rewards, accuracy)

    def infeasible(self, weights: Vector) -> InfeasibleError:
        """The error for budgets that cannot be met, of which those with a weight are to blame."""
        alone, jointly = [], []
        for i, budget in enumerate(self.budgets, 1):
            lower, upper = self._run(solve, self.model, self._rewards[i], method=self._method).start_bounds
            reach = proven(*sorted((self.signs[i] * lower + 0.0, self.signs[i] * upper + 0.0)))
            best = f"the {'least' if budget.is_ceiling else 'most'} that any policy reaches is {reach}"
            if upper < self.needs[i - 1] or weights[i] == weights.sum():
                alone.append(f"no policy keeps {budget}: {best}. Relax that budget.")
            elif weights[i] > 0:
                jointly.append(f"{budget} ({best})")
        together = f"no policy meets these budgets together: {' and '.join(jointly)}. Relax one of them."
        return InfeasibleError(" Also, ".join(alone) or together)

    def _chain(self, choice: Index) -> Model:
        return Policy(self.model, choice).reward_process({})

    def _run(self, solver: Callable[..., Solution], model: Model, rewards: Vector, **options: Any) -> Solution:
        """Solve or evaluate a model with these rewards in place of its own."""
        model = replace(model, rewards={"sum": Reward(frozen(rewards))})
        return best_effort(solver, model, self._objective, device=self.device, **options)
