"""Bounds on the visits to each state, and on the distribution after some steps. See docs/chain-methods.md."""

from __future__ import annotations

import numpy as np

from bellwright.certify.interval import Interval
from bellwright.certify.tolerance import RELATIVE_WIDTH, USELESS_WIDTH
from bellwright.linear.elimination import Factors
from bellwright.model import Rows
from bellwright.operators.cpu.transposed import ROUNDINGS, TransposedChain
from bellwright.runtime.arrays import Mask, Vector, offsets_of, owners, positions
from bellwright.runtime.rounding import SMALLEST_NORMAL, padded

LOST_VISITS = 1e-250  # more than any number of visits can move where `discount * probability` underflows


def by_elimination(factors: Factors, b: Vector, *, transposed: bool = False) -> tuple[Vector, Interval]:
    """The solution for some `b >= 0`, and its bounds."""
    values, error, _ = factors.bounded(b, transposed=transposed)
    with np.errstate(invalid="ignore"):
        return values, Interval.around(values, error)


def until_absorbed(factors: Factors, paid: Mask, known: Interval) -> tuple[Vector, Interval]:
    """The expected visits to the `paid` states, which are `known` to lie in an interval, and closer bounds.

    The exact values solve the system of a killed chain, if each state earns its own value on being killed.
    """
    values, (lower, upper) = by_elimination(factors, paid + factors.killing * known.lower)
    if factors.killing and known.upper.max() == np.inf:
        upper = known.upper
    elif factors.killing:
        upper = by_elimination(factors, paid + factors.killing * known.upper)[1].upper
    return values, known.intersection(Interval(lower, upper))


def restarting_chain(rows: Rows, stops: Mask, start: Vector, discount: float) -> Rows:
    """The chain that goes to one added state in place of stopping, and from there to the start."""
    n, support = rows.n_rows, positions(start > 0)
    ending = np.where(stops, 1.0, (1 - discount) * rows.sums(rows.probabilities))
    kept = ~stops[owners(rows.offsets)]
    lengths = np.diff(rows.offsets) * ~stops
    ends = np.cumsum(lengths)[ending > 0]
    successors = np.insert(rows.successors[kept], ends, n)
    probabilities = np.insert(discount * rows.probabilities[kept], ends, ending[ending > 0])
    offsets = offsets_of(np.append(lengths + (ending > 0), len(support)))
    return Rows.of(offsets, np.append(successors, support.astype(np.int32)), np.append(probabilities, start[support]))


def visits_per_run(shares: Interval, restarting: Rows) -> Interval:
    """From the stationary distribution of the part of a `restarting_chain` that its added state, the last, leads to."""
    last = len(shares.lower) - 1
    lower, upper = shares.take(np.arange(last)).over(shares.take(np.array([last])))
    # By the lemma of docs/elimination.md, each rounding of a row of `restarting` counts twice.
    count = 2 * len(restarting.successors) + 8 * (last + 1)
    return Interval(lower - LOST_VISITS, upper + LOST_VISITS).rounded(count)


def of_series(total: Vector, discount: float, steps: int) -> Interval:
    """From the sum of the discounted distributions up to this step. All later ones have a known mass."""
    rest = padded(discount**steps / (1 - discount))
    return Interval(total - LOST_VISITS, total + rest).rounded(steps * (ROUNDINGS + 2))


def roundings_per_step(size: int, longest_row: int, *, by_squaring: bool) -> int:
    """Squaring doubles the roundings so far, and adds those of a sum over all states."""
    return ROUNDINGS + (2 * size + longest_row if by_squaring else 0)


def after_steps(chain: TransposedChain, values: Vector, *, least_start: float, steps: int, count: float) -> Interval:
    """Around a computed distribution with `count` roundings. Only numbers that are not negative were added."""
    may_underflow = least_start * chain.columns.probabilities.min() ** float(steps) < 2 * SMALLEST_NORMAL
    underflow = SMALLEST_NORMAL * steps * (chain.entries + chain.size**2) if may_underflow else 0.0
    return Interval.around(values, underflow).rounded(count).capped()


def once_settled(now: Interval, near: Interval, later: Interval, negligible: float) -> Interval | None:
    """Where a distribution goes if it is `now` close to one that only cycles, and goes from `near` to `later`.

    Steps keep order and mass. So if the two are within a ratio, but for a little mass, they stay so for ever.
    """
    noise = float(now.widths.sum() + near.widths.sum())
    if not 5 * noise <= USELESS_WIDTH:
        return None
    least, most = np.array([1 - 2 * noise]), np.array([1 + 2 * noise])
    excess = _beyond(now.upper, near.times(Interval.exact(most)).lower)
    deficit = _beyond(near.times(Interval.exact(least)).upper, now.lower)
    # No number of steps mends what the limit's own bounds leave open.
    if excess + deficit > negligible / 2 + 2 * _beyond(near.upper, near.lower * most):
        return None
    lower, upper = later.times(Interval(least, most))
    return Interval(lower - deficit, upper + excess).rounded(1).capped()


def _beyond(mass: Vector, limit: Vector) -> float:
    """At least the total by which `mass` exceeds `limit`."""
    return float(np.maximum(mass - limit, 0).sum()) * (1 + RELATIVE_WIDTH)
