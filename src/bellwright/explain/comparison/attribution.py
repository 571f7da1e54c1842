"""Splitting the gap between a policy and the best among the states where they differ.

With `G` the gap in each state and `P` the policy's chain, `G = regret + discount * P G`, where the regret is what
taking the policy's action once loses. So the gap from the start is the sum of expected visits times regrets. Without a
discount, each class of states that the policy never leaves adds its own gap, times the chance of ending there.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.chains import long_run, visits
from bellwright.explain.comparison.stepwise import Walk
from bellwright.explain.losses import losses
from bellwright.graph.components import strong_components
from bellwright.linear.visits import visits_for_totals
from bellwright.model import Model, Objective, Policy
from bellwright.model.start import start_weights
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.solvers import Solution
from bellwright.solvers.driver import Run
from bellwright.solvers.process import reward_process
from bellwright.solvers.series import limits_within
from bellwright.solvers.timed.process import uniformized_under

MOST_WORK = 2_000_000_000  # entries read over a horizon's steps, unless the solver itself read more
STEP_OVERHEAD = 10_000  # what even the smallest step costs, in entries


class Attribution(NamedTuple):
    differs: Mask
    contributions: Vector  # NaN where they cannot be worked out
    steps: Index | None = None  # under a horizon, the first step at which each state loses


def attribute(best: Solution, other: Solution, run: Run) -> Attribution:
    """If the time runs out, the result is of no use, or there is a `ConvergenceError`."""
    model, objective, start = best.model, best.objective, start_weights(best.model)
    _, stopped = objective.ends(model)
    if model.time == "steps" and objective.n_decisions is not None:
        return _over_steps(best, other.policy, objective.n_decisions, stopped, run)
    differs = _differs(best.policy, other.policy) & ~stopped
    contributions, gaps = np.zeros(model.n_states), losses(best, other)
    start = np.where(np.isinf(best.values) & (gaps == 0), 0.0, start)  # equal infinities leave no gap to account for
    if not (differs.any() and start.any()):
        return Attribution(differs, contributions)

    if model.time == "steps":
        process, step = reward_process(other.policy, objective), 1.0
    else:
        process, objective, step = uniformized_under(other.policy, objective)
    if stopped.any():
        process = replace(process, dynamics=process.dynamics.resting_in(stopped))
    mass, start = start.sum(), start / start.sum()
    discount = objective.step_discount
    is_infinite = np.isinf(gaps)
    finite_gaps = np.where(is_infinite, 0.0, gaps)
    regrets = finite_gaps - discount * CpuBellman(process.dynamics, gaps, 1).expect(finite_gaps)
    if discount < 1:
        sizes = np.where(differs, np.abs(regrets), 0)[None]
        counts = visits_for_totals(process.dynamics, start, discount, sizes, accuracy=RELATIVE_WIDTH, limits=run)
    else:
        counts = visits(process, start, **limits_within(run)).values
    passed = differs & np.isfinite(counts) & ~is_infinite
    contributions[passed] = counts[passed] * np.maximum(regrets[passed], 0)
    if is_infinite.any():
        _add_infinite(best, other.policy, differs & is_infinite & (counts > 0), counts, contributions)
    if discount == 1:
        slips = partial(_slips, best, process, objective, step)
        contributions += _lingering(replace(process, start=start), differs, finite_gaps, slips, run)
    return Attribution(differs, mass * contributions)


def _differs(best: Policy, other: Policy) -> Mask:
    return best.choice != other.choice if other.weights is None else other.weights[best.choice] < 1


def _add_infinite(best: Solution, policy: Policy, suspects: Mask, counts: Vector, contributions: Vector) -> None:
    """Where the gap is infinite, only Q-values can tell a finite slip from the one that makes it so."""
    q, (pairs, weights) = best.q_values.per_pair, policy.support()
    states = best.model.dynamics.pair_state[pairs]
    with np.errstate(invalid="ignore"):
        slips = np.abs(np.nan_to_num(q[pairs] - q[best.policy.choice[states]], posinf=np.inf, neginf=-np.inf))
        regrets = np.bincount(states, weights * slips)
        contributions[suspects] = np.where(np.isinf(counts), np.inf, counts * regrets)[suspects]
    if not np.isinf(contributions).any():
        contributions[suspects] = np.inf  # any one slip can be made up for later, but not all of them together


def _slips(best: Solution, process: Model, objective: Objective, step: float) -> Vector:
    """Under `Average`, what a step of the process loses in each state. Otherwise all count alike."""
    if not (objective.is_per_step and best.bias is not None and np.isfinite(best.bias).all()):
        return np.ones(process.n_states)
    rewards, bias = objective.reward_in(process).per_pair, best.bias / step
    slips: Vector = best.values + bias - CpuBellman(process.dynamics, rewards, 1).sweep(bias).image
    return np.maximum(best.objective.sign(best.model) * slips, 0)


def _lingering(process: Model, differs: Mask, gaps: Vector, slips: Callable[[], Vector], run: Run) -> Vector:
    """Share the gap of each closed class among its differing states, by the time spent in them."""
    classes = strong_components(process.dynamics)
    is_closed = classes.is_closed[classes.of_state]
    contributions = np.zeros(process.n_states)
    if not (is_closed & differs).any():
        return contributions
    shares = long_run(process, **limits_within(run)).values
    weights = np.where(is_closed & differs, shares * slips(), 0.0)
    states = positions(weights > 0)
    class_gaps, totals = (
        np.bincount(classes.of_state, one)[classes.of_state[states]] for one in (shares * gaps, weights)
    )
    contributions[states] = np.maximum(class_gaps, 0) * weights[states] / totals
    return contributions


def _over_steps(best: Solution, policy: Policy, n_steps: int, stopped: Mask, run: Run) -> Attribution:
    model, differs = best.model, _differs(best.policy, policy) & ~stopped & (n_steps > 0)
    step_cost = len(model.at(0).dynamics.rows.successors) + model.n_pairs + STEP_OVERHEAD
    walk = Walk(best, stopped, run)
    if not walk.follow(policy, max(2 * best.rounds, MOST_WORK // step_cost)):
        return Attribution(differs, np.where(differs, np.nan, 0.0), np.zeros(model.n_states, np.int64))
    return Attribution(differs | (walk.first_steps >= 0), walk.contributions, np.where(differs, 0, walk.first_steps))
