"""Bounds on a cohort's shares, on what they earn, and on the running totals.

Shares are sums of products of numbers that are not negative, so each is right to within a share of itself, which grows
with every step. A sum of rewards is right to within such a share of the sum of its terms' sizes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.certify.interval import Interval
from bellwright.certify.tolerance import check_size
from bellwright.runtime.arrays import Vector, frozen
from bellwright.runtime.rounding import SMALLEST_NORMAL, padded, roundings


class Amounts(NamedTuple):
    """A number for each time, or for each draw and time, and how far each may be off."""

    values: Vector
    errors: Vector

    @property
    def bounds(self) -> Interval:
        errors = self.errors + roundings(2) * np.abs(self.values)
        return Interval(self.values - errors, self.values + errors)


class Drift(NamedTuple):
    """How far the shares may be off at each time."""

    relative: Vector
    underflow: float  # in all states together

    @classmethod
    def of(cls, errors: Vector, *, may_underflow: bool) -> Drift:
        """From the relative error of the start, and that which each step adds."""
        return cls(padded(np.expm1(np.cumsum(errors))), SMALLEST_NORMAL if may_underflow else 0.0)

    def after(self, count: int) -> Drift:
        """For sums of shares, or the like, that take so many more roundings."""
        return self._replace(relative=self.relative + roundings(count))

    def bounds(self, shares: Vector) -> Interval:
        errors = shares * self.after(2).relative[:, None] + self.underflow
        return Interval(frozen(np.maximum(shares - errors, 0)), frozen(np.minimum(shares + errors, 1)))

    def amounts(self, sums: Vector, sizes: Vector, *, terms: int, largest: float, scale: float) -> Amounts:
        """From sums of so many `terms`, each a share times a reward up to the `largest`, and of their sizes."""
        check_size(scale * largest)
        # The sums may underflow, and so may their products with the scale.
        underflow = scale * largest * self.underflow + ((1 + scale) * SMALLEST_NORMAL if largest else 0.0)
        return Amounts(frozen(scale * sums), padded(scale * sizes * self.after(terms + 3).relative + underflow))


def running_totals(own: Amounts, earlier: Amounts, weights: tuple[Vector, Vector], discounts: Vector) -> Amounts:
    """The total before each time. A step counts its `own` amount at its start, and the `earlier` one at its end."""
    starting, ending = weights
    with np.errstate(over="ignore", invalid="ignore"):
        powers = np.cumprod(np.append(1.0, discounts))
        # A power that underflows loses less than the smallest normal number, which later discounts may multiply.
        has_underflowed = np.maximum.accumulate(powers[:-1] < SMALLEST_NORMAL)
        lost = SMALLEST_NORMAL * np.cumprod(np.append(1.0, np.where(has_underflowed, np.maximum(discounts, 1), 1.0)))

        def totals(at_start: Vector, at_end: Vector, powers: Vector = powers) -> Vector:
            terms = np.zeros(at_start.shape)
            terms[..., 1:] = (starting * powers * at_start)[..., :-1] + (ending * powers * at_end)[..., 1:]
            return np.cumsum(terms, axis=-1, out=terms)

        sizes = totals(np.abs(own.values), np.abs(earlier.values))
        largest = np.maximum(np.abs(own.values) + own.errors, np.abs(earlier.values) + earlier.errors).max()
        underflow = np.arange(len(powers)) * lost * (1 + largest) if largest else 0.0
        # The powers and the running sum each take a rounding for each step, and a term takes four of its own.
        errors = totals(own.errors, earlier.errors) + roundings(2 * len(powers) + 4) * sizes + underflow
    check_size(float(sizes[..., -1].max()))
    return Amounts(frozen(totals(own.values, earlier.values)), padded(errors))
