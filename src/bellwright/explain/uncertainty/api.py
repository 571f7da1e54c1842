"""`worst_case` and `best_case`."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Unpack

import numpy as np

from bellwright.explain.uncertainty.intervals import Uncertainty, interval_rows
from bellwright.explain.uncertainty.method import corner_iteration
from bellwright.model import Discounted, Horizon, Model, ModelError, Objective, Policy, PolicyLike, Schedule
from bellwright.model.endings import terminal_values_of
from bellwright.operators import Operator
from bellwright.operators.intervals import IntervalBellman
from bellwright.operators.protocol import relative_rounding
from bellwright.runtime.arrays import frozen
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers import QValues, Solution, methods
from bellwright.solvers.api import Options, loss_of, task_for
from bellwright.solvers.concluding import checked, solution_of
from bellwright.solvers.discounted import round_of
from bellwright.solvers.horizon import solve_horizon
from bellwright.solvers.lookahead import Lookahead
from bellwright.solvers.macqueen import MacQueen
from bellwright.solvers.task import Answer, Blur, Task, signed
from bellwright.solvers.worthless import Worthless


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
        errors = error + relative_rounding(bellman) * (size + np.abs(q))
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
    task = task_for(model, objective, **options)
    if not isinstance(objective, Discounted | Horizon):
        raise ModelError("uncertain probabilities need a discount below 1 or a horizon.")
    if task.method != "auto" or options.get("device", "cpu") != "cpu":
        raise ModelError("uncertain probabilities have one method, on the CPU. Leave out the method and the device.")
    rows = interval_rows(model, model.reward(objective.reward), uncertainty)
    dynamics, rewards, intervals = rows.negated() if objective.minimizes(model) else rows
    bellman = IntervalBellman(dynamics, rewards, objective.discount, intervals, is_hostile=is_hostile)

    given = None
    if policy is not None:
        given = policy if isinstance(policy, Schedule) and isinstance(objective, Horizon) else Policy.of(model, policy)
    if isinstance(objective, Discounted):
        answer = _discounted(task, objective, bellman, given)
    else:
        answer = _over_horizon(task, objective, bellman, given)
    loss: float | Callable[[], float] = answer.loss if model.has_choices else 0.0
    if given is not None and model.has_choices:
        best = partial(_extreme, policy=None, uncertainty=uncertainty, options={}, is_hostile=is_hostile)
        answer, loss = answer._replace(policy=given), loss_of(model, objective, answer.lower, answer.upper, best)
    solution = solution_of(model, objective, task, answer, loss)
    if given is not None and not isinstance(given, Schedule):
        solution = replace(solution, trace=tuple(one._replace(policy=given) for one in solution.trace))
    extreme = ExtremeSolution(**{one.name: getattr(solution, one.name) for one in fields(solution)}, _operator=bellman)
    checked(extreme, task, answer)
    return extreme


def _discounted(task: Task, objective: Discounted, bellman: IntervalBellman, given: Policy | None) -> Answer:
    bellman = bellman.without_hopeless(1 / (1 - objective.discount), 0) if given is None else bellman.under(given)
    model, minimize, chosen = task.model, objective.minimizes(task.model), methods.Chosen()
    earnings = bellman.rewards
    if len(bellman.intervals.extras):
        earnings = np.abs(earnings) + bellman.dynamics.rows.sums(np.abs(bellman.intervals.extras))
    worthless = Worthless(bellman.dynamics, earnings)
    certify = MacQueen(bellman, task.tol, worthless, None, bellman.reward_error, bellman.span_error)
    values = None if task.start_values is None else task.start_values * (-1 if minimize else 1)
    proposals = corner_iteration(bellman, methods.Start(values, None, chosen))
    best = task.run.drive(proposals, certify, partial(round_of, model, minimize, certify))
    bounds = best.bounds()
    lower, upper = signed(bounds.lower, bounds.upper, minimize)
    lookahead = Lookahead(objective.reward, objective.discount, lower, upper, minimize)
    policy, method = Policy(model, frozen(bounds.choice)), chosen.describe("corner iteration")
    scale = 0.0 if best.is_accurate else float(np.abs(earnings[earnings != 0]).min(initial=np.inf))
    return Answer(lower, upper, policy, best.gap, method, best.is_accurate, lookahead, scale=scale)


def _over_horizon(task: Task, objective: Horizon, bellman: IntervalBellman, given: Policy | None) -> Answer:
    """A corner's rounding is no share of each state's own value, so all of it goes in as an error of the rewards."""
    model, discount = task.model, objective.discount
    size = float(np.abs(terminal_values_of(model, objective)).max())
    if given is None:
        bellman = bellman.without_hopeless(objective.steps, size)
    schedule = given if isinstance(given, Schedule) else None
    turns = [0] if schedule is None else schedule.turns()

    @lru_cache(1)
    def under(step: int) -> tuple[IntervalBellman, float]:
        now = bellman.under(given if schedule is None else Policy.of(model, schedule.steps[step]))
        return now, now.largest_reward

    def operator_of(step: int) -> tuple[Operator, Blur]:
        nonlocal size  # bounds the values so far, since backward induction asks for each step once and in order
        now, earned = under(turns[bisect_right(turns, step) - 1])
        before, size = size, (discount * size + earned) * (1 + 16 * UNIT_ROUNDOFF)
        error = 2 * now.span_error * before + 2 * relative_rounding(now) * (size + before)
        error = 1.01 * error + now.reward_error
        return now, Blur(rewards=error, reward_residue=error)

    return solve_horizon(task, objective, schedule, operator_of)
