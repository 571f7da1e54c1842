"""What is proven: an interval for each state, the policy that goes with it, and whether that is good enough."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellwright.runtime.arrays import Index, Mask, Vector, frozen, sums_by
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import SMALLEST_NORMAL, UNIT_ROUNDOFF, padded, roundings


def widths(lower: Vector, upper: Vector) -> Vector:
    """`upper - lower`, and 0 where both are the same infinity."""
    return np.subtract(upper, lower, out=np.zeros(len(lower)), where=lower != upper)


def rounded_up(width: float) -> float:
    """A computed difference of two bounds, as a bound on the exact one."""
    return width * (1 + 4 * UNIT_ROUNDOFF)


class Interval(NamedTuple):
    """Each true value lies between its `lower` and `upper` bound. The arrays are in main memory."""

    lower: Vector
    upper: Vector

    @classmethod
    def within(cls, values: Vector, below: Vector, above: Vector | float | None = None) -> Interval:
        """From how far it reaches below the values, of any sign, and how far above unless that is the same."""
        rounding = 2 * UNIT_ROUNDOFF * np.abs(values)
        down = padded(below) + rounding
        return cls(values - down, values + (down if above is None else padded(above) + rounding))

    @property
    def widths(self) -> Vector:
        return widths(self.lower, self.upper)

    @property
    def gap(self) -> float:
        """A bound on the greatest width."""
        return rounded_up(float(_greatest_width(frozen(self.lower), frozen(self.upper))))

    @property
    def middle(self) -> Vector:
        return self.lower / 2 + self.upper / 2

    @property
    def estimates(self) -> Vector:
        """The `middle`, but where a bound is still open, the other one or 0: an infinity would pass for a value."""
        is_open_below, is_open_above = (np.isinf(bound) & (self.lower < self.upper) for bound in self)
        lower = np.where(is_open_below, np.where(is_open_above, 0.0, self.upper), self.lower)
        estimates: Vector = (lower + np.where(is_open_above, lower, self.upper)) / 2
        return estimates

    @property
    def magnitudes(self) -> Vector:
        """No value is larger in size."""
        return np.maximum(-self.lower, self.upper)

    @property
    def least_magnitudes(self) -> Vector:
        """No value is smaller in size."""
        sizes = np.negative(self.upper)
        return np.maximum(np.maximum(self.lower, sizes, out=sizes), 0.0, out=sizes)

    @property
    def abs_error(self) -> Vector:
        """No value is further from the `middle`."""
        middle = self.middle
        return padded(np.maximum(self.upper - middle, middle - self.lower))

    def signed(self, sign: float) -> Interval:
        """The interval times 1 or -1. Subtracting from 0 avoids a negative zero."""
        return self if sign > 0 else Interval(0.0 - self.upper, 0.0 - self.lower)

    def intersection(self, other: Interval) -> Interval:
        """What two proofs about the same values show together."""
        return Interval(np.fmax(self.lower, other.lower), np.fmin(self.upper, other.upper))

    def take(self, positions: Index) -> Interval:
        return Interval(self.lower[positions], self.upper[positions])

    # The rest is for numbers that cannot be negative. It rounds outwards, and keeps an exact 0 exact.

    @classmethod
    def exact(cls, values: Vector) -> Interval:
        return cls(values.copy(), values.copy())

    @classmethod
    def around(cls, values: Vector, error: Vector | float) -> Interval:
        return cls(values - error, values + error).rounded(2)

    def rounded(self, count: float, positive: Mask | None = None) -> Interval:
        """Widened for this many roundings, and for underflow wherever the exact number may be `positive`."""
        positive = self.upper > 0 if positive is None else positive
        return Interval(*_widened(frozen(self.lower), frozen(self.upper), roundings(count + 2), positive))

    def times(self, other: Interval) -> Interval:
        positive = (self.upper > 0) & (other.upper > 0)
        return Interval(self.lower * other.lower, self.upper * other.upper).rounded(1, positive)

    def over(self, other: Interval) -> Interval:
        with np.errstate(all="ignore"):
            quotient = Interval(self.lower / other.upper, self.upper / other.lower)
        return quotient.rounded(1, self.upper > 0)

    def sums(self, groups: Index, count: int) -> Interval:
        """The sum of each of `count` groups."""
        terms = int(np.bincount(groups, minlength=count).max())
        return Interval(sums_by(groups, self.lower, count), sums_by(groups, self.upper, count)).rounded(terms)

    def normalized(self) -> Interval:
        """Scaled to sum to 1."""
        with np.errstate(over="ignore"):
            total = Interval(self.lower.sum(keepdims=True), self.upper.sum(keepdims=True))
        return self.over(total.rounded(len(self.lower))).capped()

    def capped(self) -> Interval:
        """For probabilities."""
        return Interval(np.fmin(self.lower, 1), np.fmin(self.upper, 1))

    def relative_width(self, negligible: float, endless: float = np.inf) -> float:
        """The greatest width as a share of its own value, but for `negligible` widths and `endless` values."""
        return _relative_width(frozen(self.lower), frozen(self.upper), negligible, endless)


class Certificate(NamedTuple):
    """The best values lie in the interval, and the policy that takes the pairs `choice` earns its lower end or more."""

    interval: Interval
    choice: Index


class Verdict(NamedTuple):
    """How much one candidate proves. The certificate takes passes over the states, so it is only made on request."""

    gap: float
    goal: float  # the span of the residual that would be good enough
    is_accurate: bool
    is_at_floor: bool  # rounding is most of the gap
    may_stall: bool  # rounding could keep a method from doing better
    certificate: Callable[[], Certificate]
    log_weights: Vector | None = None  # as in the backup: then that stochastic policy earns the lower bounds


@kernel
def _greatest_width(lower: Vector, upper: Vector) -> float:
    most = 0.0
    for i in range(len(lower)):
        if lower[i] != upper[i] and not upper[i] - lower[i] <= most:
            most = upper[i] - lower[i]
            if np.isnan(most):
                break
    return most


@kernel
def _widened(lower: Vector, upper: Vector, share: float, positive: Mask) -> tuple[Vector, Vector]:
    below, above = np.empty(len(lower)), np.empty(len(lower))
    for i in range(len(lower)):
        underflow = SMALLEST_NORMAL if positive[i] else 0.0
        low = lower[i] * (1 - share) - underflow
        below[i] = min(low, 1 / SMALLEST_NORMAL) if low > 0 else 0.0  # an overflow is no proof of infinity
        above[i] = upper[i] * (1 + share) + underflow
    return below, above


@kernel
def _relative_width(lower: Vector, upper: Vector, negligible: float, endless: float) -> float:
    most = 0.0
    for i in range(len(lower)):
        width = upper[i] - lower[i]
        if not (lower[i] == upper[i] or width <= negligible or width <= most * lower[i] or lower[i] > endless):
            if not (lower[i] > 0 and width < np.inf):
                return np.inf
            most = width / lower[i]
    return most
