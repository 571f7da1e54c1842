"""Bounds for a chain with rates after some time. docs/continuous-methods.md has the arguments.

With `P = I + Q / Λ`, the vector `exp(Q t) x` is the mean of `P^N x` for a Poisson number `N` with the mean `Λ t`, and
its integral over the time is the sum of `P^k x` for all `k < N`, divided by `Λ`. No number in these is negative.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from bellwright.certify.interval import Interval
from bellwright.runtime.arrays import Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF, padded, roundings

DEVIATIONS, SKEW = 38, 480  # a Poisson number is outside such a window with a chance below 1e-300
LOST = 1e-280  # more than one entry can lose in one step to underflow, and to what lies outside that window
MOST_GROWTH = 0.1  # the logarithm of the factor by which a settled vector may still grow

Norm: TypeAlias = Callable[[Vector], float]  # that no step makes larger: the greatest entry, or for rows their sum


class Enclosure(NamedTuple):
    """A vector that is not negative: `values`, each off by a `relative` error, plus one whose norm is `absolute`.

    Time keeps the order of vectors and shrinks their norm, so both errors carry over unchanged to any later time.
    """

    values: Vector
    relative: float = 0.0
    absolute: float = 0.0

    @classmethod
    def of(cls, bounds: Interval, negligible: float, norm: Norm) -> Enclosure:
        values, errors = bounds.middle, bounds.abs_error
        is_small = errors <= negligible
        with np.errstate(all="ignore"):
            relative = float(np.where(is_small, 0.0, errors / values).max())
        return cls(values, padded(relative) if relative >= 0 else math.inf, padded(norm(errors * is_small)))

    def widened(self, relative: float, absolute: float) -> Enclosure:
        """For further errors in what it was computed from."""
        both = (relative + self.relative + relative * self.relative) * (1 + roundings(4))
        return Enclosure(self.values, both, (self.absolute * (1 + relative) + absolute) * (1 + roundings(4)))

    def scaled(self, factor: float) -> Enclosure:
        scaled = Enclosure(self.values * factor, self.relative, self.absolute * factor)
        return scaled.widened(roundings(3), len(self.values) * LOST * 1e-20)

    def plus(self, other: Enclosure) -> Enclosure:
        total = Enclosure(self.values + other.values, max(self.relative, other.relative), self.absolute)
        return total.widened(roundings(1), other.absolute)

    @property
    def bounds(self) -> Interval:
        errors = (self.relative + roundings(4)) * self.values + padded(self.absolute)
        return Interval(np.maximum(self.values - errors, 0), self.values + errors)


class Passed(NamedTuple):
    """A vector after some time, and its integral over that time."""

    instant: Enclosure
    integral: Enclosure


class Poisson:
    """The weights of the steps. They are made only once the steps reach the window from `first` to before `stop`."""

    def __init__(self, mean: float) -> None:
        self.mean, reach = mean, DEVIATIONS * math.sqrt(mean)
        self.first, self.stop = max(math.floor(mean - reach), 0), math.ceil(mean + reach) + SKEW
        self.rounding = roundings(6 * (self.stop - self.first))  # of a weight: two for each ratio, and two sums

    def weights(self, start: int, stop: int) -> Vector:
        """For each of these steps `k`, the chance that `N = k`, and that `N > k`. They do not straddle `first`."""
        if stop <= self.first:
            return np.tile([0.0, 1.0], (stop - start, 1))
        return self._window[start - self.first : stop - self.first]

    def tails(self, step: int) -> Vector:
        """At least the sums of both weights from this step of the window on."""
        tails: Vector = self._window[step - self.first :].sum(axis=0)
        return padded(tails)

    @cached_property
    def _window(self) -> Vector:
        mode = math.floor(self.mean)
        above, below = self.mean / np.arange(mode + 1, self.stop), np.arange(mode, self.first, -1) / self.mean
        chances = np.concatenate([np.cumprod(below)[::-1], [1.0], np.cumprod(above)])
        chances /= chances.sum()
        return np.column_stack([chances, np.append(np.cumsum(chances[:0:-1])[::-1], 0.0)])


class Decay(NamedTuple):
    """`m` steps on, a vector is within `shape * (1 - h)^m` for `h` from `least` to `most`, but for `2 (m + 1) rest`."""

    shape: Interval
    least: float
    most: float
    rest: float = 0.0

    @classmethod
    def of_step(cls, x: Vector, after: Vector, rounding: float, floor: float, norm: Norm) -> Decay:
        """Collatz and Wielandt's bounds, from the vector `after` one step. Entries up to the `floor` are the rest."""
        is_live = x > floor
        rest = padded(norm(x * ~is_live) + norm(after * ~is_live)) + len(x) * LOST
        ratios = after[is_live] / x[is_live] if is_live.any() else np.zeros(1)
        off = rounding + roundings(4)
        return cls(Interval.exact(x * is_live), 1 - ratios.max() * (1 + off), 1 - ratios.min() * (1 - off), rest)

    def advanced(self) -> Decay:
        """The same from one step later."""
        lower, upper = self.shape
        shape = Interval(lower * max(1 - self.most, 0.0), upper * (1 - self.least)).rounded(3)
        return self._replace(shape=shape, rest=3 * self.rest)

    def remainder(self, mean: float, step: int) -> tuple[Interval, Interval] | None:
        """What the steps from this one on add to the mean of `P^N x`, and to the sum, if it is before the window."""
        # Beyond this hazard, the few runs that end before this step could outweigh the others in the formulas.
        steepest = 1 - step / mean - roundings(4)
        least = min(self.least, steepest)
        if not least * mean > -MOST_GROWTH:
            return None
        (lower, upper), (high, long) = self.shape, _survival(mean, step, least, 1.0)
        low, short = _survival(mean, step, self.most, -1.0) if self.most < 1 else (0.0, 0.0)
        off = 3 * (mean + 2) * self.rest
        instant = Interval(lower * (low if self.most <= steepest else 0.0) - off, upper * high + off)
        total = Interval(lower * max(short, 0.0) - off * (mean + 2), upper * long + off * (mean + 2))
        return instant.rounded(2), total.rounded(2)


def _survival(mean: float, step: int, hazard: float, side: float) -> tuple[float, float]:
    """The mean of `s = (1 - hazard)^(N - step)`, and that of `(1 - s) / hazard`: both upper bounds, or both lower."""
    outward = 1 + side * roundings(12)
    if abs(mean * hazard) < UNIT_ROUNDOFF:  # it changes no digit, and the products below could underflow
        return outward, (mean - step) * outward
    spent, gained = mean * hazard, -step * math.log1p(-hazard)
    exponent, error = gained - spent, roundings(12) * (abs(spent) + abs(gained))
    if exponent + error > 1:  # which only a lower bound can meet
        return 0.0, 0.0
    steps = -math.expm1(exponent - side * math.copysign(error, hazard)) / hazard
    return math.exp(exponent + side * error) * outward, steps * outward


def reweighting(error: float, steps: float, exception: float) -> float:
    """By what share so many steps' worth of any reward can change if each probability does by the share `error`.

    It leaves out paths with a chance of `exception` in all. Rows still sum to 1, so the logarithm of a path's
    likelihood ratio is close to a martingale, and Azuma's inequality makes it grow only as the root of the steps.
    """
    deviations = math.sqrt(2 * math.log(4 / exception))
    return padded(error * min(steps, deviations * math.sqrt(steps) + steps * error))
