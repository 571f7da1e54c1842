"""The bounds of `discounted` and `horizon` for each draw of a batch, from tiled backups.

The formulas are theirs. A horizon's steps are all taken to be as bad as the worst, which spares a pass for each.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.certify.discounted import AIM, macqueen_shift
from bellwright.certify.equation import InputError
from bellwright.certify.horizon import Errors, Step, counted_error, error_at, repeated
from bellwright.certify.tolerance import LARGEST_VALUE, RELATIVE_WIDTH, default_width
from bellwright.operators import Range, Rounding
from bellwright.operators.cpu.sweeps import NO_RANGES, widened
from bellwright.operators.protocol import sweep_rounding
from bellwright.runtime.arrays import Mask, Vector
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.lanes import LANES
from bellwright.runtime.rounding import SMALLEST_NORMAL

HEAVIEST = 2.0  # no rule of counting gives one time more weight


class Proven(NamedTuple):
    """By draw and state, in the user's sign. The bounds of a draw that is not accurate may be anything."""

    values: Vector
    lower: Vector
    upper: Vector
    is_accurate: Mask


class Terms(NamedTuple):
    """What holds for all draws."""

    discount: float  # the largest
    rounding: Rounding
    is_zero: Mask  # the states that are worth exactly 0
    sign: float
    tol: float  # 0 for the default


@kernel
def prove_discounted(
    start: int, stop: int, terms: Terms, rewards: Vector, values: Vector, image: Vector, proven: Proven
) -> None:
    """From one backup of any values, for the draws of these tiles."""
    for draw in range(start * LANES, min(stop * LANES, len(proven.values))):
        tile, lane, ranges = draw // LANES, draw % LANES, NO_RANGES
        for state in range(len(terms.is_zero)):
            ranges = widened(ranges, values[tile, state, lane], image[tile, state, lane])
        residual, extent = Range(ranges[0], ranges[1]), Range(ranges[2], ranges[3])
        rounding = sweep_rounding(terms.rounding, residual, extent)
        shift, gap, _, size = macqueen_shift(terms.discount, residual, extent, rounding)
        nearest_zero, spread = np.inf, extent.high - extent.low
        for state in range(len(terms.is_zero)):
            lower, upper = image[tile, state, lane] + shift.low, image[tile, state, lane] + shift.high
            _write(proven, terms, draw, state, lower, upper)
            nearest_zero = nearest_zero if terms.is_zero[state] else min(nearest_zero, max(lower, -upper))
        wanted = terms.tol or AIM * default_width(max(nearest_zero, 0.0), spread)
        if gap > wanted and not terms.tol:  # as in a single solve, a value may be next to nothing beside any reward
            wanted = RELATIVE_WIDTH * min(_smallest(rewards, min(tile, len(rewards) - 1), lane), spread)
        proven.is_accurate[draw] = gap <= wanted and size < LARGEST_VALUE


@kernel
def prove_horizon(
    start: int, stop: int, terms: Terms, steps: int, is_counted: bool, values: Vector, extremes: Vector, proven: Proven
) -> None:
    """From the values after so many backups, and the least and the greatest value, and reward, of any step."""
    for draw in range(start * LANES, min(stop * LANES, len(proven.values))):
        tile, lane = draw // LANES, draw % LANES
        extent = Range(extremes[tile, 0, lane], extremes[tile, 1, lane])
        least, most, given = extremes[tile, 2, lane], extremes[tile, 3, lane], InputError(0.0, 0.0, 0.0, 0.0)
        if is_counted:
            least, most = HEAVIEST * min(least, 0.0), HEAVIEST * max(most, 0.0)
            # Two terms that cancel are larger in size than their sum by twice the smaller one.
            given = counted_error(max(most, -least), 2 * min(most, -least))
        step = Step(terms.discount, Range(least, most), terms.rounding, given)
        size, span = max(extent.high, -extent.low), extent.high - extent.low
        # With some error from the start, every step allows for underflow in its discount.
        start_error = Errors(SMALLEST_NORMAL if size else 0.0, 0.0, 0.0)
        errors, gap = repeated(start_error, step, Range(-span, span), extent, steps), 0.0
        for state in range(len(terms.is_zero)):
            value = values[tile, state, lane]
            error = error_at(errors, value)
            _write(proven, terms, draw, state, value - error, value + error)
            gap = max(gap, (value + error) - (value - error))
        wanted = AIM * terms.tol or default_width(size, np.inf)
        proven.is_accurate[draw] = gap <= wanted and size + span < LARGEST_VALUE


@helper
def _write(proven: Proven, terms: Terms, draw: int, state: int, lower: float, upper: float) -> None:
    if terms.is_zero[state]:
        lower = upper = 0.0
    elif terms.sign < 0:
        lower, upper = 0.0 - upper, 0.0 - lower
    proven.lower[draw, state], proven.upper[draw, state] = lower, upper
    proven.values[draw, state] = (lower + upper) / 2


@helper
def _smallest(rewards: Vector, tile: int, lane: int) -> float:
    smallest = np.inf
    for pair in range(rewards.shape[1]):
        size = abs(rewards[tile, pair, lane])
        smallest = min(smallest, size) if size else smallest
    return smallest
