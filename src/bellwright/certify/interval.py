"""What is proven: an interval for each state, the policy that goes with it, and whether that is good enough."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF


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

    @property
    def widths(self) -> Vector:
        return widths(self.lower, self.upper)

    @property
    def gap(self) -> float:
        """A bound on the greatest width."""
        return rounded_up(float(self.widths.max(initial=0)))

    @property
    def middle(self) -> Vector:
        return self.lower / 2 + self.upper / 2

    @property
    def magnitudes(self) -> Vector:
        """No value is larger in size."""
        return np.maximum(-self.lower, self.upper)

    def signed(self, sign: float) -> Interval:
        """The interval times 1 or -1. Subtracting from 0 avoids a negative zero."""
        return self if sign > 0 else Interval(0.0 - self.upper, 0.0 - self.lower)

    def intersection(self, other: Interval) -> Interval:
        """What two proofs about the same values show together."""
        return Interval(np.fmax(self.lower, other.lower), np.fmin(self.upper, other.upper))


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
