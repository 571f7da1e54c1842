"""Budgets under a `Horizon`: prices that change with the step, backward induction, and a policy's flow forwards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bellwright.certify import EXACT, Equation, Interval
from bellwright.certify.constrained import compounded, spending_by_step, sum_above
from bellwright.model import Horizon, Model, ModelError, Objective, Policy, Schedule
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.transposed import TransposedChain
from bellwright.runtime.arrays import Vector, offsets_of, positions, spans
from bellwright.runtime.rounding import roundings
from bellwright.solvers.api import problem_for, solution_of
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
from bellwright.solvers.methods.start import on_host
from bellwright.solvers.process import Process, process_of, turn_before
from bellwright.solvers.series import limits_within
from bellwright.solvers.solution import Solution

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_STEPS, MOST_WEIGHTS = 10_000, 100_000_000  # the policy has a weight for each step and pair
PROGRAM_STATES = 50  # with more, Newton's method on the smoothed dual is quicker than the simplex method


@dataclass(eq=False)
class Period:
    """The steps that have one operator."""

    model: Model
    bellman: CpuBellman
    rewards: Vector  # a row for each term of the priced sum

    @cached_property
    def forwards(self) -> TransposedChain:
        return self.bellman.transposed()

    def expect_each(self, values: Vector) -> Vector:
        """Each pair's expectation of each column."""
        expected: Vector = self._matrix @ values
        shared_row = self.bellman.dynamics.shared_row
        return expected if shared_row is None else expected[shared_row]

    @cached_property
    def _matrix(self) -> csr_array:
        return self.bellman.dynamics.rows.matrix(self.bellman.dynamics.n_states)


class StepwisePricing(Pricing):
    """The discount goes into the weight of each step, since the price of a cap is for an undiscounted amount.

    An occupancy has the probability of each pair of each step, one step after another.
    """

    def __init__(self, model: Model, objective: Objective, constraints: Sequence[Constraint], run: Run) -> None:
        super().__init__(model, objective, constraints, run)
        self.steps = steps = objective.n_steps or 0
        if not 0 < steps <= MOST_STEPS or steps * model.n_pairs > MOST_WEIGHTS:
            raise ModelError(
                f"budgets need a horizon of 1 to {MOST_STEPS:,} steps, with at most {MOST_WEIGHTS:,} state-action "
                f"pairs over all of them. This one has {steps:,} steps of {model.n_pairs:,}. Shorten it, or discount."
            )
        self._discounts = _discounts(model, objective)
        keys = [(one.budget.name, sign) for one, sign in zip(constraints, self.signs[1:].tolist(), strict=True)]
        self._keys = list(dict.fromkeys(keys))
        self.term_of = np.array([0, *(1 + self._keys.index(key) for key in keys)])  # for each total
        self.periods = self._periods_by_step()
        self._first_pairs = offsets_of(np.array([period.model.n_pairs for period in self.periods]))
        self._last = self.signs[0] * objective.last_values(model)
        self._powers, self._power_errors = compounded(self._discounts)
        # By total and step. That of a cap is exactly 1, but adding its price to another may round.
        self.step_weights = np.tile(self._powers[:-1], (len(self.signs), 1))
        self._weight_errors = np.tile(self._power_errors[:-1], (len(self.signs), 1))
        for i, (_, step, _) in enumerate(constraints, 1):
            if step is not None:
                self.step_weights[i] = np.arange(steps) == step
                self._weight_errors[i] = roundings(2) * self.step_weights[i]

    def best(self, weights: Vector, tol: float | None) -> Solution:
        by_step, errors = self.by_term(weights, self.step_weights), self.by_term(weights, self._weight_errors)
        process = PricedProcess(self.model, self.periods, by_step, errors)
        last = sum_above(weights[0] * self._powers[-1:], self._last[None], weights[0] * self._power_errors[-1:])
        objective = Horizon(self.steps, 1, last, minimize=False)
        return best_effort(
            solution_of, problem_for(self.model, objective, lambda *_: process, **limits_within(self.run))
        )

    def by_term(self, weights: Vector, by_total: Vector) -> Vector:
        """From a number for each total and step, their weighted sum for each step and term."""
        sums: Vector = by_total.T @ (weights[:, None] * np.identity(1 + len(self._keys))[self.term_of])
        return sums

    def occupancy(self, policy: Policy) -> Vector:
        occupancy = np.zeros(self._first_pairs[-1])
        for part, flow in zip(self.by_step(occupancy), self._flows(policy), strict=False):
            part[:] = flow
        return occupancy

    def by_step(self, occupancy: Vector) -> list[Vector]:
        return np.split(occupancy, self._first_pairs[1:-1])

    def policy_with(self, occupancy: Vector, elsewhere: Policy) -> Schedule:
        assert isinstance(elsewhere, Schedule)
        parts = zip(self.periods, self.by_step(occupancy), elsewhere.steps, strict=True)
        return Schedule.from_steps(
            self.model, [policy_taking(one.model, counts, other) for one, counts, other in parts]
        )

    def totals(self, policy: Policy) -> Vector:
        return self.totals_of(self._flows(policy))

    def totals_of(self, flows: Iterable[Vector]) -> Vector:
        """From the probability of each pair, step by step."""
        amounts = np.zeros((1 + len(self._keys), self.steps))
        for step, flow in enumerate(flows):
            amounts[:, step] = np.einsum("ij,j->i", self.rewards_at(step), flow)
        totals: Vector = (self.step_weights * amounts[self.term_of]).sum(axis=1)
        return totals

    def spending_by_step(self, policy: Policy) -> dict[str, Interval]:
        """The bounds are infinite where time ran out."""
        amounts, sizes = np.zeros((self.steps, len(self._keys))), np.full((self.steps, len(self._keys)), np.inf)
        for step, flow in enumerate(self._flows(policy)):
            rewards = self.periods[step].rewards[1:]
            amounts[step], sizes[step] = rewards @ flow, np.abs(rewards) @ flow
        steps = [period.bellman.dynamics for period in self.periods]
        largest = max(float(np.abs(period.rewards[1:]).max()) for period in set(self.periods))
        return {
            name: spending_by_step(sign * amounts[:, i], sizes[:, i], steps, largest)
            for i, (name, sign) in enumerate(self._keys)
        }

    def exchange_rates(self) -> Vector:
        caps = [1.0 if one.step is None else self._powers[one.step] for one in self.constraints]
        return super().exchange_rates() * caps

    def program(self) -> Program:
        from scipy import sparse

        n_states, steps = self.model.n_states, self.steps
        matrices = {period: leaving_and_arriving(period.bellman.dynamics) for period in set(self.periods)}
        leaving, arriving = (sparse.block_diag([matrices[one][part] for one in self.periods]) for part in (0, 1))
        one_step_later = sparse.eye_array(steps * n_states, k=-n_states)
        inflow = np.pad(self.start, (0, (steps - 1) * n_states))
        rewards, places, entries = np.hstack([self.rewards_at(step) for step in range(steps)]), [], []
        for term, weights in zip(self.term_of.tolist(), self.step_weights, strict=True):
            counted = positions(weights != 0)
            places.append(spans(self._first_pairs, counted))
            entries.append(rewards[term, places[-1]] * weights[counted].repeat(np.diff(self._first_pairs)[counted]))
        offsets = np.cumsum([0, *map(len, entries)])
        totals = sparse.csr_array((np.hstack(entries), np.hstack(places), offsets), (len(entries), rewards.shape[1]))
        return Program(sparse.csr_array(leaving - one_step_later @ arriving), inflow, totals)

    @property
    def has_small_program(self) -> bool:
        return self.model.n_states <= PROGRAM_STATES

    @property
    def program_entries(self) -> int:
        return sum(period.bellman.entries for period in self.periods)

    def _periods_by_step(self) -> list[Period]:
        """The operator and the rewards of each step, as the process has them."""
        model, plain = self.model, self.objective.with_discount(1.0)
        processes = [process_of(model, one) for one in (plain, *(plain.for_reward(name) for name, _ in self._keys))]
        signs, turns = np.array([1.0, *(sign for _, sign in self._keys)]), processes[0].turns(self.steps)
        periods = {}
        for turn in turns or [0]:
            equations = [process.equation(1.0, turn) for process in processes]
            if any(equation.error != EXACT for equation in equations):
                raise ModelError("budgets over a horizon need a model that is given step by step.")
            operators = [on_host(equation.operator, "column generation") for equation in equations]
            rewards = signs[:, None] * np.stack([one.rewards for one in operators])
            periods[turn] = Period(model.at(turn), operators[0], rewards)
        return [periods[turn_before(turns, step)] for step in range(self.steps)]

    def rewards_at(self, step: int) -> Vector:
        """A row for each term. Those of the last step include what the objective gives at the end."""
        period = self.periods[step]
        if step + 1 < self.steps or not self._last.any():
            return period.rewards
        rewards = period.rewards.copy()
        rewards[0] += self._discounts[-1] * period.bellman.expect(self._last)
        return rewards

    def _flows(self, policy: Policy) -> Iterator[Vector]:
        """The probability of each pair, step by step, for as long as there is time."""
        assert isinstance(policy, Schedule)
        mass = self.start
        for steps, now in policy.runs():
            for step in steps:
                if not self.run.seconds_left():
                    return
                flow = spread_over_pairs(now, mass)
                yield flow
                mass = self.periods[step].forwards(flow)


def _discounts(model: Model, objective: Objective) -> Vector:
    """That of each step. With one for each state, no total would be linear in the undiscounted occupancy."""
    discounts = objective.discounts(model, np.arange(objective.n_steps or 0))
    if discounts.shape[1] > 1 or objective.n_decisions != objective.n_steps:
        raise ModelError("budgets count each reward at the start of its step, with one discount for all states.")
    return discounts[:, 0]


@dataclass(eq=False)
class PricedProcess(Process):
    """Each step's operator, with a weighted sum of its rewards."""

    model: Model
    periods: Sequence[Period]
    weights: Vector  # by step and term
    errors: Vector  # of the weights

    def equation(self, discount: float, step: int = 0) -> Equation:
        period = self.periods[step]
        return Equation(period.bellman.with_rewards(sum_above(self.weights[step], period.rewards, self.errors[step])))

    def under(self, policy: Policy) -> Process:
        raise NotImplementedError("a priced problem is only ever solved")

    def turns(self, steps: int) -> Sequence[int]:
        return range(steps)
