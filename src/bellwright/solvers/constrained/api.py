"""`solve_constrained`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from numbers import Real
from typing import Any, Unpack

import numpy as np

from bellwright.certify import Interval
from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.model import Discounted, Model, ModelError, Objective, Policy
from bellwright.runtime.arrays import positions
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers import ConvergenceError, evaluate
from bellwright.solvers.api import Options, check_types, problem_for
from bellwright.solvers.constrained.generation import OVERRUN, Generation, GenerationResult
from bellwright.solvers.constrained.problem import BudgetedProblem
from bellwright.solvers.constrained.result import Budget, BudgetedSolution
from bellwright.solvers.errors import best_effort
from bellwright.solvers.problem import Problem

STALLED = "rounding stalled the search"


def solve_constrained(
    model: Model,
    objective: Objective,
    *,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    **options: Unpack[Options],
) -> BudgetedSolution:
    """Find the best policy from `model.start` among those that keep other rewards within budgets.

    `objective` is a `Discounted` one. Its reward may be left out if only one of the model's has no budget. `at_most`
    and `at_least` map the names of rewards or costs to limits on their expected discounted totals from the start.
    `options` are those of `solve`, but for `trace` and `warm_start`; a round is one solve at one set of prices.

    Returns a `BudgetedSolution`, whose policy may be random. Raises `InfeasibleError` if no policy meets the budgets.
    Raises `ConvergenceError` if a limit or rounding ends the search with a budget missed or the best value in doubt.
    """
    check_types(model, objective)
    if not isinstance(objective, Discounted):
        raise ModelError("budgets need a discount below 1.")
    if options.get("trace") or options.get("warm_start") is not None:
        raise ModelError("a solve within budgets takes no trace and no warm start.")
    budgets = _budgets(model, at_most, is_ceiling=True) + _budgets(model, at_least, is_ceiling=False)
    if not budgets:
        raise ModelError("give a budget, as in at_most={'fuel': 100}.")
    if model.start is None:
        raise ModelError(
            "what a policy spends depends on where it starts. Use "
            + Option("start", python="model.starting_at(state)")
            + "."
        )
    if objective.reward is None and len(free := model.rewards.keys() - {one.name for one in budgets}) == 1:
        objective = replace(objective, reward=free.pop())

    asked = problem_for(model, objective, **options)
    tol = asked.tolerance.absolute
    problem = BudgetedProblem(model, objective, budgets, asked.method, options.get("device", "cpu"))
    outcome = Generation(problem, asked.run, tol).solve()
    policy = _mixed_policy(problem, outcome)
    own = best_effort(evaluate, model, objective, policy, device=problem.device, tol=tol and tol / 4)
    earned = min(problem.signs[0] * bound for bound in own.start_bounds)
    prices = dict.fromkeys((budget.name for budget in budgets), 0.0)
    for budget, price in zip(budgets, outcome.prices.tolist(), strict=True):
        prices[budget.name] += price
    totals = (Discounted(objective.discount, reward=name) for name in prices)
    spending = [best_effort(evaluate, model, total, policy, device=problem.device).start_bounds for total in totals]
    spending_bounds = dict(zip(prices, spending, strict=True))
    misses = _misses(budgets, spending_bounds, outcome)
    parts: dict[str, Any] = {field.name: getattr(own, field.name) for field in fields(own)}
    parts |= {"method": "column generation", "rounds": asked.run.rounds, "lookahead": None}
    parts["loss"] = max(float(outcome.upper - earned), 0.0) * (1 + 4 * UNIT_ROUNDOFF)
    solution = BudgetedSolution(
        **parts, budgets=tuple(budgets), prices=prices, spending_bounds=spending_bounds, is_within_budgets=not misses
    )
    if fault := _fault(solution, asked, misses, outcome.is_accurate):
        raise ConvergenceError(fault, solution)
    return solution


def _budgets(model: Model, limits: Mapping[str, float] | None, *, is_ceiling: bool) -> list[Budget]:
    if not isinstance(limits, Mapping | None):
        raise ModelError(f"budgets are a dict from the names of rewards to limits, not {limits!r}.")
    for name, limit in (limits or {}).items():
        if name not in model.rewards:
            raise ModelError(
                f"the model has no reward {name!r} to budget. It has {', '.join(map(repr, model.rewards))}."
            )
        if not (isinstance(limit, Real) and math.isfinite(limit)):
            raise ModelError(f"the budget for {name!r} must be a finite number, not {limit!r}.")
    return [Budget(name, float(limit), is_ceiling) for name, limit in (limits or {}).items()]


def _mixed_policy(problem: BudgetedProblem, outcome: GenerationResult) -> Policy:
    """The one policy that takes each pair as often as the mixture does: in each state, they count by their visits."""
    model, shares = problem.model, outcome.shares
    main = outcome.columns[shares.argmax()].choice
    if np.count_nonzero(shares) == 1:
        return Policy(model, main)
    weights = np.zeros(model.n_pairs)
    for i in positions(shares > 0).tolist():
        choice = outcome.columns[i].choice
        weights[choice] += shares[i] * problem.visits(choice, OVERRUN / 10)
    totals = np.add.reduceat(weights, model.dynamics.first_pair[:-1])
    weights[main[totals == 0]] = totals[totals == 0] = 1
    return Policy.from_weights(model, weights / totals[model.dynamics.pair_state])


def _misses(budgets: list[Budget], spending: Mapping[str, tuple[float, float]], outcome: GenerationResult) -> list[str]:
    """The budgets that the bounds on the spending prove to be overrun, in words."""
    misses = []
    for budget, turnover in zip(budgets, outcome.turnover.tolist(), strict=True):
        lower, upper = spending[budget.name]
        overrun = lower - budget.limit if budget.is_ceiling else budget.limit - upper
        if overrun > OVERRUN * max(abs(budget.limit), turnover):
            misses.append(f"{budget} by {overrun:.3g}")
    return misses


def _fault(solution: BudgetedSolution, asked: Problem, misses: list[str], has_converged: bool) -> str | None:
    """Why the solution is not what was asked for, if it is not."""
    cause, loss, (lower, upper) = asked.run.stopped, solution.policy_loss, solution.start_bounds
    tol = asked.tolerance.absolute
    if misses:
        return (
            (cause or STALLED) + ", before any policy within the budgets was found or ruled out. "
            f"The nearest so far misses {' and '.join(misses)}."
        )
    is_accurate = has_converged and (tol is None or loss <= tol)
    allowed = tol or max(RELATIVE_WIDTH * max(-lower, upper), 2 * (upper - lower))
    if not is_accurate and (cause or loss > allowed):
        return (cause or STALLED) + f", with a policy within the budgets that may be {loss:.3g} short of the best."
    return asked.tolerance.shortfall(Interval(solution.lower, solution.upper))
