"""Budgets under `Discounted` and `Average`, where a policy is the same at every step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bellwright.certify.constrained import raised
from bellwright.linear.visits import visits_for_totals
from bellwright.model import Model, Objective, Policy, Reward
from bellwright.runtime.arrays import Vector, frozen
from bellwright.solvers.api import Options, evaluate, solve
from bellwright.solvers.constrained.pricing import (
    Constraint,
    Pricing,
    Program,
    leaving_and_arriving,
    policy_taking,
    spread_over_pairs,
)
from bellwright.solvers.driver import Run
from bellwright.solvers.errors import best_effort
from bellwright.solvers.series import limits_within
from bellwright.solvers.solution import Solution

ACCURACY = 1e-10  # of each total that is worked out from an occupancy
EVALUATED_BUDGETS = 2  # up to so many, a rough evaluation for each is quicker than one occupancy for all
DWARFED = 1000  # priced totals of this many times a value leave it too few digits, so it is worked out by itself
LONG_RUN = 1 - 2.0**-50  # the discount whose visits, scaled to sum to 1, stand for the long-run frequencies
PASSING = 1e-11  # of a state's long-run frequency: a smaller part comes from a policy that only passes through
PROGRAM_STATES = 1000  # with more, the simplex method's factors may fill in and take seconds


class StationaryPricing(Pricing):
    """`options` has the method and the device of its solves."""

    def __init__(
        self, model: Model, objective: Objective, constraints: Sequence[Constraint], run: Run, options: Options
    ) -> None:
        super().__init__(model, objective, constraints, run)
        self.options = options
        rewards = [objective.reward_in(model), *(model.reward(one.budget.name) for one in constraints)]
        self.rewards = self.signs[:, None] * np.stack([reward.per_pair for reward in rewards])
        self._raised = raised(self.rewards)
        self._values = np.zeros((1 + min(len(constraints), EVALUATED_BUDGETS), model.n_states))  # of the last policy
        self._last: Solution | None = None

    def best(self, weights: Vector, tol: float | None) -> Solution:
        start = np.einsum("i,ij->j", weights, self._values) if self._evaluates else self._last
        is_exact = np.count_nonzero(weights) == 1 and weights.max() == 1
        rewards = np.einsum("i,ij->j", weights, self.rewards if is_exact else self._raised)
        self._last = self._solved(solve, self.model, rewards, tol, start)
        return self._last

    def occupancy(self, policy: Policy) -> Vector:
        discount = LONG_RUN if self.objective.is_per_step else self.objective.step_discount
        pairs, _ = policy.support()
        sizes = np.abs(self.rewards[:, pairs])
        if policy.weights is not None:
            sizes = np.maximum.reduceat(sizes, pairs.searchsorted(self.model.dynamics.first_pair[:-1]), axis=1)
        chain = policy.reward_process({}).dynamics
        counts = visits_for_totals(chain, self.start, discount, sizes, accuracy=ACCURACY, limits=self.run)
        return spread_over_pairs(policy, counts / counts.sum() if self.objective.is_per_step else counts)

    def policy_with(self, occupancy: Vector, elsewhere: Policy) -> Policy:
        return policy_taking(self.model, occupancy, elsewhere, PASSING if self.objective.is_per_step else 0.0)

    def totals(self, policy: Policy) -> Vector:
        totals: Vector = np.einsum("ij,j->i", self.rewards, self.occupancy(policy))
        return totals

    def rough_totals(self, priced: Solution, weights: Vector, tols: Vector | None) -> Vector:
        choice = priced.policy.choice
        policy = Policy(self.model, choice)
        if not self._evaluates:
            return self.totals(policy)
        chain, values, bounds = policy.reward_process({}), self._values, np.zeros((len(weights), 2))
        for i in reversed(range(len(weights))):
            if i == 0 and weights[0]:  # it is what the others leave of the sum
                values[0] = priced.values - np.einsum("i,ij->j", weights[1:], values[1:])
                bounds[0] = priced.start_bounds[0] - weights[1:] @ bounds[1:, 1]
                if weights[1:] @ np.abs(bounds[1:, 1]) <= DWARFED * abs(bounds[0, 0]):
                    break
            tol = None if tols is None else float(tols[i])
            solution = self._solved(evaluate, chain, self.rewards[i][choice], tol, values[i])
            values[i], bounds[i] = solution.values, solution.start_bounds
        return bounds[:, 0]

    def program(self) -> Program:
        from scipy import sparse

        leaving, arriving = leaving_and_arriving(self.model.dynamics)
        flow, inflow = leaving - self.objective.step_discount * arriving, self.start
        if self.objective.is_per_step:  # nothing flows in, and the frequencies sum to 1
            flow = sparse.vstack([flow, sparse.csr_array(np.ones((1, self.model.n_pairs)))], format="csr")
            inflow = np.append(np.zeros(self.model.n_states), 1.0)
        return Program(flow, inflow, sparse.csr_array(self.rewards))

    @property
    def has_small_program(self) -> bool:
        return self.model.n_states <= PROGRAM_STATES

    @property
    def _evaluates(self) -> bool:
        return len(self.constraints) <= EVALUATED_BUDGETS

    def _solved(
        self, solver: Callable[..., Solution], model: Model, rewards: Vector, tol: float | None, start: Any
    ) -> Solution:
        """Solve or evaluate a model with these rewards in place of its own. A gain is no start for a solve."""
        model = replace(model, rewards={"sum": Reward(frozen(rewards))})
        options = self.options | limits_within(self.run) | {"tol": tol or None}
        options["warm_start"] = start if self.objective.is_discounted else None
        if solver is evaluate:
            options["method"] = "auto"
        return best_effort(solver, model, self.objective.for_reward("sum"), **options)
