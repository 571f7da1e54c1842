"""How close the bounds have to be."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellwright.certify.interval import Interval
from bellwright.model import ModelError
from bellwright.runtime.arrays import Vector
from bellwright.runtime.jit import helper
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import UNIT_ROUNDOFF

RELATIVE_WIDTH = 1e-6  # of a state's own value, or of the spread of all values if that is smaller
USELESS_WIDTH = 1e-3  # of the largest value: a rounding floor above this is an error
FLOAT_WIDTH = 32 * UNIT_ROUNDOFF  # of a state's own value: bounds cannot be written much closer than this
LARGEST_VALUE = 1e290  # leaves room for the products of the precise arithmetic

Goal = Callable[[Interval], Vector | float]  # how wide these bounds may be, for one stage of a solve


def check_size(size: float) -> None:
    """Refuse values that are too large, or no numbers."""
    if not size < LARGEST_VALUE:
        raise ModelError(f"the values pass {LARGEST_VALUE:g}, too large to work with. Scale the rewards down.")


@helper
def default_width(size: float, spread: float) -> float:
    return max(RELATIVE_WIDTH * min(size, spread), FLOAT_WIDTH * size)


class Tolerance(NamedTuple):
    """Each state's bounds may be `absolute` apart, or by default `RELATIVE_WIDTH * min(|value|, spread of values)`."""

    absolute: float | None = None
    temperature: float = np.inf  # takes the place of a larger spread, so that choice probabilities get their digits

    def width(self, size: float, spread: float) -> float:
        """What is allowed for one value of this size, among values with this spread."""
        if self.absolute is not None:
            return self.absolute
        return default_width(size, min(spread, self.temperature))

    def widths(self, interval: Interval, spread: float | None = None) -> Vector | float:
        """The same for each state, judged by what the bounds prove of its size and, unless given, of the spread."""
        if self.absolute is not None:
            return self.absolute
        (lower, upper), size = interval, interval.least_magnitudes
        if spread == math.inf:
            return RELATIVE_WIDTH * size
        is_finite = np.isfinite(lower) & np.isfinite(upper)
        size[~is_finite] = 0
        if spread is None:
            spread = lower.max(where=is_finite, initial=-np.inf) - upper.min(where=is_finite, initial=np.inf)
        return np.maximum(RELATIVE_WIDTH * np.minimum(size, spread), FLOAT_WIDTH * size)

    def is_met(self, interval: Interval) -> bool:
        return bool((interval.widths <= self.widths(interval)).all())

    def share(self, share: float) -> Tolerance:
        """For one of several parts whose errors add up. The default has room for that as it is."""
        return self if self.absolute is None else Tolerance(share * self.absolute)

    def shortfall(self, interval: Interval, scale: float = 0.0) -> str | None:
        """Why bounds that stopped at the rounding floor are not good enough, if they are not.

        `scale` stands in for the largest value where all values are about 0.
        """
        width = float(interval.widths.max())
        if (tol := self.absolute) is not None:
            remedy = ". Ask for a larger tol, or leave it out."
            if width <= tol:
                return None
            return f"rounding keeps the bounds {width:.3g} apart, wider than " + Option("tol", tol) + remedy
        largest = max(float(np.abs(bound[np.isfinite(bound)]).max(initial=scale)) for bound in interval)
        if width <= max(USELESS_WIDTH * largest, 1e-300):
            return None
        return (
            f"rounding keeps the bounds {width:.3g} apart, on values up to {largest:.3g}: the model is too "
            "ill-conditioned for double precision. Merge states that are almost never left, or discount more heavily."
        )
