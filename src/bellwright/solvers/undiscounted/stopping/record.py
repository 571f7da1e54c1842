"""The best bounds that have been proven for a stopping problem."""

from __future__ import annotations

import math

import numpy as np

from bellwright.graph.quotient import SINK
from bellwright.linear.elimination import Factors
from bellwright.operators import Range
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.undiscounted.equation import Equation, check_size
from bellwright.solvers.undiscounted.job import Bounds, Wanted


class Record:
    """It starts from the `extent` that the value of every policy lies in."""

    def __init__(self, equation: Equation, extent: Range, wanted: Wanted) -> None:
        self.wanted, self.extent, self._first_pair = wanted, extent, equation.dynamics.first_pair
        self.gap = self.excess = math.inf  # the second is how many times too wide the bounds are
        self._bounds: Bounds | None = None
        self._has_policy = False

    @property
    def bounds(self) -> Bounds:
        if self._bounds is None:
            lower, upper = (np.full(len(self._first_pair) - 1, bound) for bound in self.extent)
            lower[SINK] = upper[SINK] = 0
            self._bounds = Bounds(lower, upper, self._first_pair[:-1])
        return self._bounds

    @property
    def is_accurate(self) -> bool:
        return self.excess <= 1

    def offer(self, found: Bounds) -> None:
        """Keep what is better of new bounds, whose arrays it may change."""
        lower, upper, choice = found
        np.fmax(lower, self.extent.low, out=lower)
        np.fmin(upper, self.extent.high if self._bounds is None else self._bounds.upper, out=upper)
        lower[SINK] = upper[SINK] = 0
        if self._has_policy:
            self.cap(upper)
            # A lower bound belongs to its policy, so it replaces that of another one whole or not at all.
            if np.array_equal(self.bounds.choice, choice):
                np.fmax(lower, self.bounds.lower, out=lower)
        score = self._score(lower, upper)
        # Without upper bounds to compare them by, the policy that earns more is the better.
        is_worse = self._has_policy and self.gap == score[1] == math.inf and lower.sum() < self.bounds.lower.sum()
        if score <= (self.excess, self.gap) and not is_worse:
            self._bounds, (self.excess, self.gap), self._has_policy = found, score, True

    def offer_around(self, values: Vector, below: Vector, above: Vector | float, choice: Index) -> None:
        """The policy earns `values - below` at least, and none earns more than `values + above`."""
        rounding = 2 * UNIT_ROUNDOFF * np.abs(values)
        self.offer(Bounds(values - (1.001 * below + rounding), values + (1.001 * above + rounding), choice))

    def offer_policy(self, equation: Equation, choice: Index, factors: Factors) -> Vector:
        """Offer what elimination proves about one policy, and return its values."""
        rewards = equation.rewards[choice]
        values = factors.solve(rewards)
        sizes = np.abs(values) if rewards.min() >= 0 or rewards.max() <= 0 else factors.solve(np.abs(rewards))
        check_size(sizes)
        share = equation.elimination_error
        margin = factors.error(sizes) * (1 + share) + share * sizes
        if equation.reward_error is not None:
            doubt = factors.solve(equation.reward_error[choice])
            margin += (doubt + factors.error(doubt)) * (1 + share)
        below = above = margin
        if factors.leak:  # the true values solve the leaking system if leaking earns them
            lost = factors.leak * (factors.steps + factors.error(factors.steps)) * (1 + share)
            below, above = (margin + lost * abs(bound) for bound in self.extent)
        self.offer_around(values, below, above if equation.is_chain else math.inf, choice)
        return values

    def cap(self, upper: Vector) -> None:
        """No policy earns more than this."""
        self._bounds = self.bounds._replace(upper=np.fmin(self.bounds.upper, upper))
        if self._has_policy:
            self.excess, self.gap = self._score(self._bounds.lower, self._bounds.upper)

    def _score(self, lower: Vector, upper: Vector) -> tuple[float, float]:
        widths = upper - lower
        if (gap := float(widths.max())) == math.inf:
            return gap, gap
        with np.errstate(all="ignore"):
            widths /= self.wanted(lower, upper)
        return float(np.fmax.reduce(np.abs(widths, out=widths), initial=0.0)), gap
