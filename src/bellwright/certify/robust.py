"""What is proven of a robust equation beyond its values, for which the ordinary certifiers serve."""

from __future__ import annotations

import numpy as np

from bellwright.certify.interval import Interval
from bellwright.operators.intervals import IntervalBellman
from bellwright.runtime.arrays import Vector, frozen
from bellwright.runtime.rounding import padded

HUGE_EXTRA = 1000  # times the best rewards: an outcome beyond this is worth a pass to see whether it matters


def robust_q_values(bellman: IntervalBellman, following: Interval) -> tuple[Vector, Vector]:
    """Each pair's worth if the values that follow it lie within these bounds, and how far that may be off.

    The least expectation over a row's intervals moves by no more than the values do.
    """
    values, rounding = following.estimates, bellman.rounding
    q = bellman.rewards + bellman.expect(values)
    span = 2 * (max(bellman.discount, 1.0) * float(np.abs(values).max()) + bellman.largest_extras())
    inherited = bellman.discount * following.gap / 2 if bellman.discount else 0.0
    return q, inherited + bellman.span_error * span + rounding.relative * (span + np.abs(q)) + rounding.underflow


def without_hopeless(bellman: IntervalBellman, steps: int | None, last: float) -> IntervalBellman:
    """An operator with the same values: for ever, or after up to so many steps from values up to `last` in size.

    A huge penalty on one outcome would widen all bounds. A pair that trails by more than the values can span is never
    best, so it may as well earn less than its worst outcome for sure.
    """
    if bellman.largest_extra <= HUGE_EXTRA * (bellman.largest_reward - bellman.largest_extra):
        return bellman
    dynamics, rewards, extras = bellman.dynamics, bellman.rewards, bellman.largest_extras()
    myopic = rewards + bellman.expect(bellman.space.zeros())
    error = 8 * bellman.span_error * (extras + np.abs(rewards))
    least = np.maximum.reduceat(myopic - error, dynamics.first_pair[:-1])
    most = np.maximum.reduceat(myopic + error, dynamics.first_pair[:-1])
    per_step = max(most.max(), -least.min())
    if steps is None:
        size = per_step / (1 - bellman.discount)
    else:
        size = max(bellman.discount, 1.0) ** steps * (last + steps * per_step)
    is_hopeless = myopic + error + padded(2 * size) < least[dynamics.pair_state]
    kept = np.where(np.repeat(is_hopeless, np.diff(dynamics.rows.offsets)), 0.0, bellman.intervals.extras)
    return bellman.earning(np.where(is_hopeless, rewards - extras - error, rewards), frozen(kept))
