"""`solve_constrained`: reading the budgets, and proving what the policy that the search finds is worth."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Unpack

import numpy as np

from bellwright.certify import Interval
from bellwright.certify.interval import rounded_up
from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.model import Model, ModelError, Objective
from bellwright.runtime.arrays import Vector, frozen
from bellwright.runtime.messages import Option
from bellwright.solvers.api import Options, check_types, evaluate, problem_for
from bellwright.solvers.constrained.generation import FINER, OVERRUN, Generation, Outcome
from bellwright.solvers.constrained.neighbourhood import hint_from_neighbourhood
from bellwright.solvers.constrained.pricing import Constraint, Pricing
from bellwright.solvers.constrained.result import Budget, BudgetedSolution
from bellwright.solvers.constrained.smoothing import hint_from_smoothing
from bellwright.solvers.constrained.stationary import StationaryPricing
from bellwright.solvers.constrained.stepwise import StepwisePricing
from bellwright.solvers.errors import ConvergenceError, Interrupted, best_effort
from bellwright.solvers.problem import Problem
from bellwright.solvers.series import limits_within
from bellwright.solvers.solution import Solution

MOST_BUDGETS = 1000  # the search keeps a square matrix of long whole numbers, with a row for each
GRACE_SHARE, GRACE_SECONDS = 0.25, 0.25  # beyond the time limit, to mix the policies so far and evaluate the result
NAMED_MISSES = 3
STALLED = "rounding stalled the search"


def solve_constrained(
    model: Model,
    objective: Objective,
    *,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    each_step_at_most: Mapping[str, Any] | None = None,
    size: float = 1,
    **options: Unpack[Options],
) -> BudgetedSolution:
    """Find the best policy from `model.start` among those that keep other rewards within budgets.

    `objective` is `Discounted`, `Horizon` or `Average`. Its reward may be left out if only one of the model's has no
    budget. `at_most` and `at_least` map the names of rewards or costs to limits on their expected totals from the
    start, discounted or averaged as the objective is. Under a `Horizon`, `each_step_at_most` maps them to a cap on the
    expected, undiscounted amount in each step: one number, or one for each step with infinity for no cap.
    For a fleet of `size` units, the budgets, the spending and the prices are those of all, and the values those of one.
    `options` are those of `solve`, but for `trace` and `warm_start`; a round is one solve at one set of prices.

    Returns a `BudgetedSolution`, whose policy may be stochastic. Raises `InfeasibleError` if no policy meets the
    budgets, and `ModelError` if the best `Average` takes a mixture of closed classes that one policy cannot keep up.
    Raises `ConvergenceError` if a limit or rounding ends the search with a budget missed or the best value in doubt.
    """
    check_types(model, objective)
    if not (objective.is_weighted_sum or objective.is_per_step):
        raise ModelError("budgets need a discount below 1, a horizon or the long-run average.")
    if options.get("trace") or options.get("warm_start") is not None:
        raise ModelError("a solve within budgets takes no trace and no warm start.")
    caps = _caps(model, objective, each_step_at_most)
    constraints = [*_budgets(model, at_most, is_ceiling=True), *_budgets(model, at_least, is_ceiling=False)]
    for name, by_step in caps.items():
        limits = enumerate(by_step.tolist())
        constraints += [Constraint(Budget(name, limit, True), step) for step, limit in limits if limit < math.inf]
    _check_problem(model, constraints, size)
    constraints = [one._replace(size=size) for one in constraints]
    free = model.rewards.keys() - caps.keys() - {one.budget.name for one in constraints}
    if len(free) == 1:
        objective = objective.defaulting_to(free.pop())

    asked = problem_for(model, objective, **options)
    pricing, outcome = _search(asked, constraints, options.get("device", "cpu"))
    run, tol = asked.run, asked.tolerance.absolute
    grace = max(GRACE_SHARE * run.time_limit, GRACE_SECONDS)
    pricing.run = replace(run, time_limit=run.time_limit + grace, stopped=None, was_interrupted=False)
    solution = _solution(pricing, outcome, caps, tol, options.get("device", "cpu"))
    is_cut_short = pricing.run.stopped is not None and run.is_over()
    misses = _misses(solution, constraints, outcome, is_cut_short)
    solution = replace(solution, is_within_budgets=not misses)
    if fault := _fault(solution, asked, outcome, misses, pricing.smallest_reward):
        raise (Interrupted if run.was_interrupted else ConvergenceError)(fault, solution)
    return solution


def _named(model: Model, limits: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if not isinstance(limits, Mapping | None):
        raise ModelError(f"budgets are a dict from the names of rewards to limits, not {limits!r}.")
    for name in limits or {}:
        if name not in model.rewards:
            known = ", ".join(map(repr, model.rewards))
            raise ModelError(f"the model has no reward {name!r} to budget. It has {known}.")
    return limits or {}


def _budgets(model: Model, limits: Mapping[str, float] | None, *, is_ceiling: bool) -> list[Constraint]:
    limits = _named(model, limits)
    for name, limit in limits.items():
        if not (isinstance(limit, Real) and math.isfinite(limit)):
            raise ModelError(f"the budget for {name!r} must be a finite number, not {limit!r}.")
    return [Constraint(Budget(name, float(limit), is_ceiling)) for name, limit in limits.items()]


def _caps(model: Model, objective: Objective, limits: Mapping[str, Any] | None) -> dict[str, Vector]:
    """A copy of each reward's cap in each step."""
    caps, steps = {}, objective.n_steps
    for name, given in _named(model, limits).items():
        if steps is None:
            remedy = "Use a horizon, or limit the total with " + Option("at_most") + "."
            raise ModelError(Option("each_step_at_most") + " needs a number of steps. " + remedy)
        by_step = np.array(given)
        if by_step.dtype.kind not in "iuf" or not (by_step > -np.inf).all():
            raise ModelError(f"the cap on {name!r} must be a number, or one for each step, not {given!r}.")
        if by_step.shape not in ((), (steps,)):
            raise ModelError(f"{name!r} has {by_step.size:,} caps, but the horizon has {steps:,} steps.")
        if not by_step.ndim and steps > MOST_BUDGETS:
            raise ModelError(f"a cap in each of {steps:,} steps makes more budgets than the limit, {MOST_BUDGETS:,}.")
        caps[name] = frozen(np.broadcast_to(by_step, steps).astype(np.float64))
    return caps


def _check_problem(model: Model, constraints: Sequence[Constraint], size: float) -> None:
    if not (isinstance(size, Real) and 0 < size < math.inf):
        raise ModelError(Option("size") + f" must be a number above 0, not {size!r}.")
    if not constraints:
        raise ModelError("give a budget, as in at_most={'fuel': 100}.")
    if len(constraints) > MOST_BUDGETS:
        raise ModelError(f"there are {len(constraints):,} budgets and caps, and the limit is {MOST_BUDGETS:,}.")
    if model.start is None:
        remedy = Option("start", python="model.starting_at(state)")
        raise ModelError("what a policy spends depends on where it starts. Use " + remedy + ".")


def _search(asked: Problem, constraints: Sequence[Constraint], device: str) -> tuple[Pricing, Outcome]:
    problem, tol = (asked.model, asked.objective, constraints, asked.run), asked.tolerance.absolute
    if asked.objective.n_steps is None:
        pricing = StationaryPricing(*problem, {"method": asked.method, "device": device})
        return pricing, Generation(pricing, tol).solve(hint_from_neighbourhood(pricing, tol))
    if asked.method not in ("auto", "backward_induction") or device != "cpu":
        raise ModelError("budgets over a horizon have one method, on the CPU. Leave out the method and the device.")
    stepwise = StepwisePricing(*problem)
    adviser = partial(hint_from_smoothing, stepwise, tol and FINER * tol, FINER * RELATIVE_WIDTH)
    return stepwise, Generation(stepwise, tol, adviser=adviser).solve()


def _solution(
    pricing: Pricing, outcome: Outcome, caps: dict[str, Vector], tol: float | None, device: str
) -> BudgetedSolution:
    """The one policy that does what the mixture does, with bounds on all its totals."""
    model, objective, policy = pricing.model, pricing.objective, outcome.main
    if np.count_nonzero(outcome.shares) > 1:
        policy = pricing.policy_with(outcome.occupancy(pricing), policy)

    def evaluated(objective: Objective, tol: float | None = None) -> Solution:
        return best_effort(evaluate, model, objective, policy, device=device, tol=tol, **limits_within(pricing.run))

    own = evaluated(objective, tol and tol / 4)
    earned = min(pricing.signs[0] * bound for bound in own.start_bounds)
    prices, prices_by_step = dict[str, float](), {name: np.zeros(len(by_step)) for name, by_step in caps.items()}
    for (budget, step, _), price in zip(pricing.constraints, outcome.prices.tolist(), strict=True):
        if step is None:
            prices[budget.name] = prices.get(budget.name, 0.0) + price
        else:
            prices_by_step[budget.name][step] = price
    names, size = dict.fromkeys(one.budget.name for one in pricing.constraints), pricing.constraints[0].size
    totals = {name: _times(size, *evaluated(objective.for_reward(name)).start_bounds) for name in names}
    return BudgetedSolution(
        model=model,
        objective=objective,
        values=own.values,
        lower=own.lower,
        upper=own.upper,
        policy=own.policy,
        method="column generation",
        rounds=pricing.run.rounds,
        loss=rounded_up(max(float(outcome.upper - earned), 0.0)),
        budgets=tuple(one.budget for one in pricing.constraints if one.step is None),
        prices=prices,
        spending_bounds={name: (float(lower), float(upper)) for name, (lower, upper) in totals.items()},
        caps_by_step=caps,
        prices_by_step=prices_by_step,
        spending_bounds_by_step={name: _times(size, *used) for name, used in pricing.spending_by_step(policy).items()},
        is_within_budgets=True,
    )


def _times(size: float, lower: Any, upper: Any) -> Interval:
    """Bounds on so many times as much, rounded outwards."""
    if size == 1:
        return Interval(lower, upper)
    return Interval(np.nextafter(size * lower, -np.inf), np.nextafter(size * upper, np.inf))


def _misses(
    solution: BudgetedSolution, constraints: Sequence[Constraint], outcome: Outcome, is_cut_short: bool
) -> list[str]:
    """The budgets that the bounds prove to be overrun, in words. Bounds that were cut short must prove the opposite."""
    misses = []
    for constraint, turnover in zip(constraints, outcome.turnover[1:].tolist(), strict=True):
        (name, limit, is_ceiling), step, size = constraint
        if step is None:
            bounds = solution.spending_bounds[name]
        else:
            lower, upper = solution.spending_bounds_by_step[name]
            bounds = lower[step], upper[step]
        least, most = sorted(bound - limit if is_ceiling else limit - bound for bound in bounds)
        allowed = OVERRUN * max(abs(limit), size * turnover)
        if least > allowed:
            misses.append(f"{constraint} by {least:.3g}")
        elif is_cut_short and most > allowed:
            misses.append(f"{constraint} by up to {most:.3g}")
    return misses


def _fault(solution: BudgetedSolution, asked: Problem, outcome: Outcome, misses: list[str], scale: float) -> str | None:
    """Why the solution is not what was asked for, if it is not. `scale` stands in for values of about 0."""
    cause, loss, (lower, upper) = asked.run.stopped, solution.policy_loss, solution.start_bounds
    tol = asked.tolerance.absolute
    shortfall = outcome.totals[0] - max(asked.sign * lower, asked.sign * upper)
    is_faithful = not misses and shortfall <= max(RELATIVE_WIDTH * outcome.turnover[0], outcome.goal)
    if asked.objective.is_per_step and outcome.gap < math.inf and not (is_faithful or cause):
        raise ModelError(
            "the model is multichain, and the best average within these budgets divides the long run among closed "
            "classes in a way that the stationary policy found does not keep up. Use a discount or a horizon."
        )
    if misses:
        more = f" and {len(misses) - NAMED_MISSES:,} more" if len(misses) > NAMED_MISSES else ""
        return (
            (cause or STALLED) + ", before any policy within the budgets was found or ruled out. "
            f"The nearest so far misses {' and '.join(misses[:NAMED_MISSES])}{more}."
        )
    is_accurate = outcome.is_accurate and is_faithful and not cause and (tol is None or loss <= tol)
    allowed = tol or max(RELATIVE_WIDTH * max(-lower, upper), 2 * (upper - lower))
    if not is_accurate and (cause or loss > allowed):
        return (cause or STALLED) + f", with a policy within the budgets that may be {loss:.3g} short of the best."
    return asked.tolerance.shortfall(Interval(solution.lower, solution.upper), max(scale, outcome.turnover[0]))
