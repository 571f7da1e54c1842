"""A model with intervals as a `Process`, which the ordinary reductions solve."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bellwright.certify import Equation, Interval
from bellwright.certify.robust import robust_q_values, without_hopeless
from bellwright.model import Model, ModelError, Objective, Policy, PolicyLike
from bellwright.operators.intervals import IntervalBellman
from bellwright.runtime.arrays import Mask, frozen
from bellwright.solvers.api import Options, follow, problem_for, solution_of
from bellwright.solvers.lookahead import Lookahead, QValues
from bellwright.solvers.methods import Method
from bellwright.solvers.process import Process, zero_value_states
from bellwright.solvers.robust.intervals import Limits, interval_rows
from bellwright.solvers.robust.method import vertex_iteration
from bellwright.solvers.solution import Solution


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExtremeSolution(Solution):
    """A `Solution` at the worst or the best probabilities. Its Q-values and `policy_loss` are for that case too.

    `case` is "worst" or "best". Its tables have a column of that name.
    """

    _operator: IntervalBellman

    @cached_property
    def q_values(self) -> QValues:
        """What each action is worth in that case if it is taken once, and the policy followed from then on."""
        ahead = self.lookahead
        if not isinstance(ahead, Lookahead):
            return super().q_values
        sign = self.objective.sign(self.model)
        q, errors = robust_q_values(self._operator, Interval(ahead.lower, ahead.upper).signed(sign))
        return QValues(self.model, frozen(sign * q + 0.0), frozen(errors), ahead.minimize, self.case)


def solve_robust(
    model: Model, objective: Objective, policy: PolicyLike, uncertainty: float | Limits, case: str, options: Options
) -> ExtremeSolution:
    """The best policy in the "worst" or the "best" case, or the values of a given one."""
    if not objective.is_weighted_sum:
        raise ModelError("uncertain probabilities need a discount below 1 or a horizon.")
    if options.get("method", "auto") != "auto" or options.get("device", "cpu") != "cpu":
        raise ModelError("uncertain probabilities have one method, on the CPU. Leave out the method and the device.")
    detailed = model.with_outcomes()
    rows = interval_rows(detailed, objective.reward_in(detailed), uncertainty)
    dynamics, rewards, intervals = rows.negated() if objective.minimizes(model) else rows
    bellman = IntervalBellman(dynamics, rewards, objective.step_discount, intervals, is_pessimistic=case == "worst")
    problem = problem_for(model, objective, partial(_process, bellman), **options)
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
        bellman = self.bellman.under(self.given)
        if self.given is None:
            last = float(np.abs(self.objective.last_values(self.model)).max())
            bellman = without_hopeless(bellman, self.objective.n_steps, last)
        return Equation(bellman, zero_states=lambda: self._zero_states)

    def under(self, policy: Policy) -> IntervalProcess:
        return replace(self, given=Policy.of(self.model, policy))

    def method(self, name: str) -> Method:
        return vertex_iteration

    def solution(self, **fields: Any) -> ExtremeSolution:
        case = "worst" if self.bellman.is_pessimistic else "best"
        return ExtremeSolution(**fields, case=case, _operator=self.bellman)

    @cached_property
    def _zero_states(self) -> Mask:
        return zero_value_states(self.bellman.dynamics, self.bellman.earnings)


def _process(bellman: IntervalBellman, model: Model, objective: Objective, *_: object) -> IntervalProcess:
    return IntervalProcess(model, objective, bellman)
