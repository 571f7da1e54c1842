"""Arithmetic on non-negative vectors that carries their bounds along."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.runtime.arrays import Index, Mask, Vector, frozen, sums_by
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF

TINY = 2.0**-1000  # more than a few operations can lose to underflow


class Enclosure(NamedTuple):
    """Estimates with proven bounds. An upper bound of 0 marks an exact zero, which every operation keeps."""

    values: Vector
    lower: Vector
    upper: Vector

    @classmethod
    def exact(cls, values: Vector) -> Enclosure:
        return cls(values.copy(), values.copy(), values.copy())

    @classmethod
    def around(cls, values: Vector, error: Vector | float) -> Enclosure:
        return cls(values, values - error, values + error).rounded(2)

    @classmethod
    def unknown(cls, size: int) -> Enclosure:
        return cls(np.full(size, np.nan), np.zeros(size), np.full(size, np.inf))

    def rounded(self, roundings: float, positive: Mask | None = None) -> Enclosure:
        """Widened for this many roundings, and for underflow wherever the exact number may be `positive`."""
        share, positive = 1.01 * (roundings + 2) * UNIT_ROUNDOFF, self.upper > 0 if positive is None else positive
        return Enclosure(self.values, *_widened(frozen(self.lower), frozen(self.upper), share, positive))

    def times(self, other: Enclosure) -> Enclosure:
        products = (mine * theirs for mine, theirs in zip(self, other, strict=True))
        return Enclosure(*products).rounded(1, (self.upper > 0) & (other.upper > 0))

    def over(self, other: Enclosure) -> Enclosure:
        with np.errstate(all="ignore"):
            lower = np.minimum(self.lower / other.upper, 1 / TINY)
            quotient = Enclosure(self.values / other.values, lower, self.upper / other.lower)
        return quotient.rounded(1, self.upper > 0)

    def sums(self, groups: Index, count: int) -> Enclosure:
        """The sum of each of `count` groups."""
        terms = int(np.bincount(groups, minlength=count).max())
        return Enclosure(*(sums_by(groups, part, count) for part in self)).rounded(terms)

    def normalized(self) -> Enclosure:
        """Scaled to sum to 1."""
        return self.over(Enclosure(*(part.sum(keepdims=True) for part in self)).rounded(len(self.values))).capped()

    def capped(self) -> Enclosure:
        """For probabilities."""
        return Enclosure(*(np.minimum(part, 1) for part in self))

    def take(self, positions: Index) -> Enclosure:
        return Enclosure(*(part[positions] for part in self))

    def put(self, positions: Index, other: Enclosure | float) -> None:
        parts = other if isinstance(other, Enclosure) else Enclosure.exact(np.array(other))
        for part, new in zip(self, parts, strict=True):
            part[positions] = new

    def looseness(self, negligible: float, endless: float = np.inf) -> float:
        """The greatest width as a share of its own value, but for `negligible` widths and `endless` values."""
        return _looseness(frozen(self.lower), frozen(self.upper), negligible, endless)


@kernel
def _widened(lower: Vector, upper: Vector, share: float, positive: Mask) -> tuple[Vector, Vector]:
    below, above = np.empty(len(lower)), np.empty(len(lower))
    for i in range(len(lower)):
        tiny = TINY if positive[i] else 0.0
        low = lower[i] * (1 - share) - tiny
        below[i], above[i] = low if low > 0 else 0.0, upper[i] * (1 + share) + tiny
    return below, above


@kernel
def _looseness(lower: Vector, upper: Vector, negligible: float, endless: float) -> float:
    most = 0.0
    for i in range(len(lower)):
        width = upper[i] - lower[i]
        if not (lower[i] == upper[i] or width <= negligible or width <= most * lower[i] or lower[i] > endless):
            if not (lower[i] > 0 and width < np.inf):
                return np.inf
            most = width / lower[i]
    return most
