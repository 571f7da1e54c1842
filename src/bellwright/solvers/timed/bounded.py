"""A chain with rates up to a time: the reward until then, and the chance of reaching a target."""

from __future__ import annotations

from functools import partial

import numpy as np

from bellwright.certify import Interval, Tolerance
from bellwright.certify.poisson import Enclosure
from bellwright.certify.reductions import EquivalentRates
from bellwright.certify.tolerance import check_size
from bellwright.graph.predecessors import transpose
from bellwright.graph.search import breadth_first
from bellwright.model import ModelError, Policy, Reward, Rows
from bellwright.model.model import DISCRETIZE
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Mask, Vector, offsets_of, owners, positions, sums_by
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import SMALLEST_FLOAT, roundings
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.timed.flow import Flow, Goal

NEGLIGIBLE = 1e-40  # of the largest reward times the time, or of certainty: no value is bounded more closely
AIM = 0.2  # of the width allowed, for the error on each side


class RateChain:
    """The rates between distinct states under a policy, which may be off by the share `rounding`."""

    def __init__(self, model: TimedModel, policy: Policy) -> None:
        self.model, (self._pairs, weights) = model, policy.support()
        self._states, rows = model.jumps.pair_state[self._pairs], model.rate_rows()
        self._weights = weights / sums_by(self._states, weights)[self._states]
        rows = rows.take(self._pairs) if model.has_choices else rows
        entry_pair = owners(rows.offsets)
        sources = self._states[entry_pair]
        kept = positions((sources != rows.successors) & (rows.probabilities > 0))
        self.sources, self.successors, self.rates = sources[kept], rows.successors[kept], rows.probabilities[kept]
        if policy.weights is not None:
            self.rates = np.maximum(self.rates * self._weights[entry_pair[kept]], SMALLEST_FLOAT)
        self.rows = Rows.of(
            offsets_of(np.bincount(self.sources, minlength=model.n_states)), self.successors, self.rates
        )
        # There is room for a sum over all that a state's actions pay, or over all their rates into some states.
        terms = int(np.bincount(self._states).max()) * (model.jumps.longest_row + 2)
        self.rounding = roundings(terms + 2)

    def reward_rates(self, reward: Reward) -> list[Vector]:
        """What each state gains per unit of time, and what it loses."""
        sides = (side[self._pairs] for side in EquivalentRates.of(self.model).reward_rates(reward))
        terms = (np.where(side > 0, np.maximum(side * self._weights, SMALLEST_FLOAT), 0.0) for side in sides)
        return [sums_by(self._states, side) for side in terms]

    def rates_into(self, states: Mask) -> Vector:
        return sums_by(self.sources, self.rates * states[self.successors], len(states))

    def reaching(self, states: Mask, through: Mask) -> Mask:
        """Those that can get to these states, and pass only `through` these others on the way."""
        if (states | ~through).all():
            return states
        rates = self.rates * through[self.sources]  # those of 0 are left out
        backwards = Rows.of(*transpose(self.rows.offsets, self.rows.successors, len(states), rates))
        return breadth_first(backwards, positions(states))[1] >= 0

    def flow(self, states: Mask, rate: float, *, forward: bool, negligible: float) -> Flow:
        """Among these states alone. The chain is killed on leaving them, and at this `rate` of discounting."""
        moves, killing = self.rows, np.full(int(states.sum()), rate)
        if not states.all():
            number, kept = np.cumsum(states) - 1, states[self.sources] & states[self.successors]
            lengths = np.bincount(self.sources[kept], minlength=len(states))[states]
            moves = Rows.of(offsets_of(lengths), number[self.successors[kept]], self.rates[kept])
            killing += self.rates_into(~states)[states]
        return Flow(moves, killing, self.rounding, forward=forward, negligible=negligible)


def solve_up_to_time(problem: Problem, model: TimedModel, given: Policy | None) -> Answer:
    """The value is linear in what is earned and in what ending is worth, so each sign of each has a flow of its own."""
    objective = problem.objective
    if given is None and model.has_choices:
        raise ModelError(
            "a decision process with rates cannot be solved up to a time, since its best action changes with the time "
            "that is left. Evaluate a policy, or solve the model in steps that " + DISCRETIZE + " gives."
        )
    if problem.method != "auto":
        raise ModelError("up to a time there is only one method. Leave out " + Option("method") + ".")
    policy = given or Policy.of(model, None)
    chain, (target, ended) = RateChain(model, policy), objective.ends(model)
    gains, losses = chain.reward_rates(objective.reward_in(model))
    last = np.where(ended, 0.0, objective.last_values(model))
    time = objective.time_bound or 0.0
    # Reaching a target is earning the rate at which that happens.
    parts = [(gains + chain.rates_into(target), 1, True), (losses, -1, True), (last, 1, False), (-last, -1, False)]
    parts = [(np.where(ended, 0.0, np.maximum(x, 0)), sign, accrues) for x, sign, accrues in parts]
    parts = [part for part in parts if part[0].any() and (time or not part[2])]
    allowed = partial(_allowed, problem.tolerance, is_alone=len(parts) == 1, is_spread=bool(ended.any()))
    lower, upper, sizes = target.astype(np.float64), target.astype(np.float64), np.zeros(model.n_states)
    techniques, is_open = dict[str, None](), False
    for x, sign, accrues in parts:
        states, most = chain.reaching(x > 0, ~ended), float(x.max()) * (time if accrues else 1)
        check_size(most)
        flow, found = chain.flow(states, objective.discount_rate(model), forward=False, negligible=NEGLIGIBLE), None
        with problem.run.interruptible():
            start = Enclosure(x[states], chain.rounding, SMALLEST_FLOAT * (chain.rounding / roundings(1)))
            found = flow.after(start, time, Goal(not accrues, accrues, allowed), problem.run)
        is_open |= found is None
        bounds = (
            Interval(np.zeros(1), np.full(1, 2 * most + SMALLEST_FLOAT)) if found is None else found[accrues].bounds
        )
        below, above = bounds.signed(sign)
        lower[states] += below
        upper[states] += above
        sizes[states] += bounds.upper
        techniques |= flow.techniques
    if len(parts) > 1:
        lower, upper = lower - roundings(4) * sizes, upper + roundings(4) * sizes
    interval = Interval(lower, np.minimum(upper, 1) if ended.any() else upper).signed(problem.sign)
    method = ", ".join(techniques) or "graph analysis"
    return Answer(
        interval,
        policy,
        0.0,
        problem.tolerance.is_met(interval),
        method=method,
        scale=0.0 if is_open else float(sizes.max()),
    )


def _allowed(tolerance: Tolerance, values: Vector, *, is_alone: bool, is_spread: bool) -> float:
    """The relative error that keeps the largest value within the tolerance. Parts that may cancel get none."""
    largest = float(values.max())
    if not (is_alone and largest):
        return 0.0
    return AIM * tolerance.width(largest, largest if is_spread else largest - float(values.min())) / largest
