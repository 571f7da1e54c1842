"""`worst_case` and `best_case`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np

from bellwright.certify import Equation
from bellwright.explain.uncertainty.intervals import Uncertainty, interval_rows
from bellwright.explain.uncertainty.method import corner_iteration
from bellwright.model import Discounted, Horizon, Model, ModelError, Objective, Policy, PolicyLike
from bellwright.operators.intervals import IntervalBellman
from bellwright.runtime.arrays import frozen
from bellwright.solvers import QValues, Solution
from bellwright.solvers.api import Options, check_types, follow, problem_for, solution_of
from bellwright.solvers.lookahead import Lookahead
from bellwright.solvers.process import Process, zero_value_states
from bellwright.solvers.ranks import Ranks


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExtremeSolution(Solution):
    """A `Solution` at the worst or the best probabilities. Its Q-values and `policy_loss` are for that case too."""

    _operator: IntervalBellman

    @cached_property
    def q_values(self) -> QValues:
        """What each action is worth in that case if it is taken once, and the policy followed from then on."""
        if not isinstance(ahead := self.lookahead, Lookahead):
            return super().q_values
        bellman, sign = self._operator, -1.0 if ahead.minimize else 1.0
        values = ahead.lower / 2 + ahead.upper / 2
        q = sign * (bellman.rewards + bellman.expect(sign * values)) + 0.0
        size = 2 * (float(np.abs(values).max()) + bellman.largest_extras())
        error = ahead.discount * float((ahead.upper - ahead.lower).max()) / 2 + bellman.span_error * size
        errors = error + bellman.rounding.relative * (size + np.abs(q))
        return QValues(self.model, frozen(q), frozen(errors), ahead.minimize)


def worst_case(
    model: Model,
    objective: Objective,
    policy: PolicyLike = None,
    *,
    radius: float | None = None,
    intervals: Any = None,
    confidence: float | None = None,
    **options: Unpack[Options],
) -> ExtremeSolution:
    """The best policy and values if uncertain probabilities turn out as badly as they can, with proven bounds.

    Given a `policy`, it finds the worst values of that one. `objective` is `Discounted` or `Horizon`. Give one of:

    - `radius`: each of the model's probabilities may be off by this much. What is impossible stays so.
    - `intervals`: a frame or a file with the columns state, action, next_state, lower and upper. Transitions that it
      leaves out keep their probability. Or the result of `fit`, whose intervals are taken at `confidence` (0.95).

    Each row still sums to 1, and moves independently of the others. `options` are those of `solve`, but for `method`
    and `device`. Returns an `ExtremeSolution`. Raises `ModelError` if no probabilities fit the intervals, and
    `ConvergenceError` as `solve` does.
    """
    return _extreme(model, objective, policy, Uncertainty(radius, intervals, confidence), options, is_hostile=True)


def best_case(
    model: Model,
    objective: Objective,
    policy: PolicyLike = None,
    *,
    radius: float | None = None,
    intervals: Any = None,
    confidence: float | None = None,
    **options: Unpack[Options],
) -> ExtremeSolution:
    """The best policy and values if uncertain probabilities turn out as well as they can, with proven bounds.

    Given a `policy`, it finds the best values of that one. The arguments, the `ExtremeSolution` that it returns and the
    errors are those of `worst_case`.
    """
    return _extreme(model, objective, policy, Uncertainty(radius, intervals, confidence), options, is_hostile=False)


def _extreme(
    model: Model,
    objective: Objective,
    policy: PolicyLike,
    uncertainty: Uncertainty,
    options: Options,
    *,
    is_hostile: bool,
) -> ExtremeSolution:
    check_types(model, objective)
    if not isinstance(objective, Discounted | Horizon):
        raise ModelError("uncertain probabilities need a discount below 1 or a horizon.")
    if options.get("method", "auto") != "auto" or options.get("device", "cpu") != "cpu":
        raise ModelError("uncertain probabilities have one method, on the CPU. Leave out the method and the device.")
    problem = problem_for(model, objective, partial(_interval_process, uncertainty, is_hostile), **options)
    if policy is not None:
        follow(problem, policy)
    solution = solution_of(problem)
    assert isinstance(solution, ExtremeSolution)
    return solution


@dataclass(eq=False)
class IntervalProcess(Process):
    """A model whose probabilities turn out as badly, or as well, as their intervals allow."""

    model: Model
    objective: Objective
    bellman: IntervalBellman
    given: Policy | None = None

    @property
    def has_choices(self) -> bool:
        return self.given is None and self.model.has_choices

    def equation(self, discount: float, step: int = 0) -> Equation:
        bellman, steps = self.bellman.under(self.given), self.objective.n_steps
        if self.given is None:
            growth = max(discount, 1.0) ** (steps or 0)
            last = growth * float(np.abs(self.objective.last_values(self.model)).max())
            bellman = bellman.without_hopeless(1 / (1 - discount) if steps is None else growth * steps, last)
        return Equation(bellman, zero_states=lambda: self._zero_states)

    def under(self, policy: Policy) -> IntervalProcess:
        return replace(self, given=Policy.of(self.model, policy))

    def method(self, name: str) -> Callable[..., Any]:
        return corner_iteration

    def solution(self, **fields: Any) -> ExtremeSolution:
        return ExtremeSolution(**fields, _operator=self.bellman)

    @cached_property
    def _zero_states(self) -> Any:
        return zero_value_states(self.bellman.dynamics, self.bellman.earnings)


def _interval_process(
    uncertainty: Uncertainty, is_hostile: bool, model: Model, objective: Objective, device: str, ranks: Ranks
) -> IntervalProcess:
    rows = interval_rows(model, objective.reward_in(model), uncertainty)
    dynamics, rewards, intervals = rows.negated() if objective.minimizes(model) else rows
    bellman = IntervalBellman(dynamics, rewards, objective.step_discount, intervals, is_hostile=is_hostile)
    return IntervalProcess(model, objective, bellman)
