"""Proposing prices and a policy for many budgets over a horizon, by Newton's method on a smoothed dual.

With a soft maximum in backward induction, the priced value is smooth and convex in the prices. Its gradient is the soft
policy's totals. Its Hessian is the sum, over that policy's occupancy, of the outer products of the budgets' advantages,
over the temperature. A logarithmic barrier keeps the prices above 0, and the policy within the budgets.
The temperature and the barrier fall together until the policy is as good as is asked for. Nothing here is trusted.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.runtime.arrays import Vector, positions
from bellwright.solvers.constrained.pricing import Hint, usual_size, weighing
from bellwright.solvers.constrained.stepwise import StepwisePricing

COOLING = 0.25  # of the temperature in each stage: less takes more Newton steps in each, and more takes more stages
BARRIER = 0.1  # times the temperature: what the barrier leaves of the gap
CENTRED = 0.5  # of the barrier: a stage ends once each price times its slack is this near to it
HIGH_PRICE = 1e4  # times its first guess: where the price of a budget with no slack comes to rest
HOPELESS_PRICE = 1e10  # times its first guess: beyond this the budgets seem out of reach
MOST_STEPS, MOST_HALVINGS = 1000, 40  # Newton steps in all, and of one step's length
RESERVE = 0.2  # of the time that is left: kept for checking the best policy so far, which is within the budgets
NEGLIGIBLE = 30.0  # temperatures behind the best: such an action is not taken at all
MOST_ADVANTAGES = 100_000_000  # pairs times budgets, of which a few arrays are held at once


class SoftPolicy(NamedTuple):
    """The best policy at some prices and a temperature."""

    prices: Vector
    weights: list[Vector]  # of each step's pairs
    flows: list[Vector]  # their probabilities
    totals: Vector
    bound: float  # its soft value less the priced needs, which no policy within the budgets beats


def hint_from_smoothing(pricing: StepwisePricing, tol: float | None, relative: float) -> Hint | None:
    """A policy within `tol` of the best, or else within that `relative` share of its value. None if it finds none."""
    if pricing.model.n_pairs * len(pricing.needs) > MOST_ADVANTAGES:
        return None
    dual, hint = SmoothedDual(pricing), None
    now, reserve = dual.at(dual.first_prices), RESERVE * pricing.run.seconds_left()
    for _ in range(MOST_STEPS):
        if pricing.run.seconds_left() < reserve:
            break
        if (now.prices > HOPELESS_PRICE * dual.first_prices).any():
            return Hint(np.append(0.0, now.prices / now.prices.max()), np.concatenate(now.flows), 0.0)
        if (np.abs(now.prices * dual.gradient(now)) > CENTRED * dual.barrier).any():
            if (better := dual.newton_step(now)) is None:
                break
            now = better
            continue
        value = float(now.totals[0])
        hint = Hint(np.append(1.0, now.prices), np.concatenate(now.flows), value)
        if now.bound - value <= (tol or relative * abs(value)):
            break
        dual.temperature *= COOLING
        now = dual.at(now.prices)
    return hint


class SmoothedDual:
    """The function of the prices that is minimised."""

    def __init__(self, pricing: StepwisePricing) -> None:
        self._pricing = pricing
        samples = np.hstack([pricing.rewards_at(step) for step in (0, pricing.steps // 2, pricing.steps - 1)])
        units = np.array([usual_size(rewards) for rewards in samples])[pricing.term_of]
        self.temperature = float(units[0] * pricing.step_weights[0].max())
        self.first_prices = np.maximum(pricing.exchange_rates(), BARRIER * self.temperature / units[1:])

    @property
    def barrier(self) -> float:
        """The weight of the logarithm of each price."""
        return BARRIER * self.temperature / len(self.first_prices)

    def at(self, prices: Vector) -> SoftPolicy:
        pricing = self._pricing
        by_step = pricing.by_term(np.append(1.0, prices), pricing.step_weights)
        values, weights = np.zeros(pricing.model.n_states), list[Vector]()
        for step in reversed(range(pricing.steps)):
            bellman = pricing.periods[step].bellman
            first_pair, pair_state = bellman.dynamics.first_pair[:-1], bellman.dynamics.pair_state
            q = by_step[step] @ pricing.rewards_at(step) + bellman.expect(values)
            best = np.maximum.reduceat(q, first_pair)
            behind = (best[pair_state] - q) / self.temperature
            odds = np.exp(-behind, out=np.zeros(len(q)), where=behind < NEGLIGIBLE)
            sums = np.add.reduceat(odds, first_pair)
            values = best + self.temperature * np.log(sums)
            weights.insert(0, odds / sums[pair_state])
        flows, mass = [], pricing.start
        for period, own in zip(pricing.periods, weights, strict=True):
            flows.append(mass[period.bellman.dynamics.pair_state] * own)
            mass = period.forwards(flows[-1])
        bound = float(pricing.start @ values - prices @ pricing.needs)
        return SoftPolicy(prices, weights, flows, pricing.totals_of(flows), bound)

    def gradient(self, policy: SoftPolicy) -> Vector:
        slack = policy.totals[1:] - self._pricing.needs
        gradient: Vector = slack + self.barrier * (1 / (HIGH_PRICE * self.first_prices) - 1 / policy.prices)
        return gradient

    def newton_step(self, policy: SoftPolicy) -> SoftPolicy | None:
        """None once rounding or the time limit leaves no way down.

        The length of the step goes by the slope at its end, which keeps its digits long after the function has not.
        """
        prices, gradient = policy.prices, self.gradient(policy)
        slack = np.maximum(policy.totals[1:] - self._pricing.needs, self.barrier / prices)
        hessian = self._covariance(policy) / self.temperature + np.diag(slack / prices)
        scale = 1 / np.sqrt(hessian.diagonal())
        direction = -scale * np.linalg.lstsq(hessian * np.outer(scale, scale), scale * gradient)[0]
        length = 1 / max(1.0, float((-direction / prices).max()) / 0.9, float((direction / prices).max()) / 9)
        for _ in range(MOST_HALVINGS):
            if not self._pricing.run.seconds_left():
                break
            trial = self.at(prices + length * direction)
            if direction @ self.gradient(trial) <= -(direction @ gradient) / 4:
                return trial
            length /= 2
        return None

    def _covariance(self, policy: SoftPolicy) -> Vector:
        """Of the advantages for each budget, carried backwards for all budgets at once."""
        pricing, count = self._pricing, len(self._pricing.needs)
        ahead, covariance = np.zeros((pricing.model.n_states, count)), np.zeros((count, count))
        for step in reversed(range(pricing.steps)):
            dynamics, flow = pricing.periods[step].bellman.dynamics, policy.flows[step]
            q, now = pricing.periods[step].expect_each(ahead), positions(pricing.step_weights[1:, step] != 0)
            q[:, now] += pricing.rewards_at(step)[pricing.term_of[1 + now]].T * pricing.step_weights[1 + now, step]
            ahead = weighing(dynamics, policy.weights[step]) @ q
            contested = positions((flow > 0) & (policy.weights[step] < 1))
            advantages = q[contested] - ahead[dynamics.pair_state[contested]]
            covariance += (advantages.T * flow[contested]) @ advantages
        return covariance
