"""Bounds on the solution of a discounted equation.

For any `v`, with `d = Tv - v` and `c = discount / (1 - discount)`, MacQueen's bounds are
`Tv + c min d <= value of the greedy policy <= best value <= Tv + c max d`.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from bellwright.certify.equation import Equation
from bellwright.certify.interval import Certificate, Interval, Verdict
from bellwright.certify.tolerance import RELATIVE_WIDTH, Tolerance, check_size
from bellwright.operators import Backup, Range
from bellwright.runtime.arrays import Vector
from bellwright.runtime.jit import helper
from bellwright.runtime.rounding import UNIT_ROUNDOFF, padded

AIM = 0.99  # of the width allowed, since the midpoints by which it is judged are not yet the values


def macqueen(equation: Equation, tolerance: Tolerance, backup: Backup) -> Verdict:
    """What one backup of any values proves."""
    discount = equation.operator.discount
    shift, gap, error, size = macqueen_shift(discount, backup.residual, backup.extent, equation.error_of(backup))
    check_size(size)
    wanted = _wanted_width(equation, tolerance, backup, shift)
    return Verdict(
        gap=gap,
        goal=max(wanted - 3 * error, error) / max(discount / (1 - discount), UNIT_ROUNDOFF),
        is_accurate=gap <= wanted,
        is_at_floor=gap <= 5 * error,
        may_stall=gap * (1 - discount) <= 16 * error,
        certificate=partial(_certificate, equation, backup, shift),
        log_weights=backup.log_weights,
    )


@helper
def macqueen_shift(discount: float, residual: Range, extent: Range, slip: float) -> tuple[Range, float, float, float]:
    """What to add to a backup's image, each entry of which may be off by `slip`, for the two bounds.

    With it come their width, the part of each that is for rounding, and a bound on the size of the values.
    """
    reach = discount / (1 - discount)
    size = max(extent.high, -extent.low) + max(residual.high, -residual.low) / (1 - discount)
    error = padded(slip) / (1 - discount) + 8 * UNIT_ROUNDOFF * size
    shift = Range(reach * residual.low - error, reach * residual.high + error)
    return shift, (shift.high - shift.low) + 4 * UNIT_ROUNDOFF * size, error, size


def exact_bracket(equation: Equation, known: Interval) -> tuple[Equation, Equation] | None:
    """Two exact equations whose solutions lie below and above that of an inexact one, which is `known` to lie here.

    The true values solve the stored equation once each reward is moved by its own error, and by that of its row
    applied to the values. Values rise with rewards, so the least and the greatest such rewards give bounds. In these,
    the error of one state's huge reward stays out of the others'.
    """
    if (bellman := equation.operator.tabular) is None:
        return None
    rewards = bellman.rewards
    error: Vector = padded(2 * equation.error.rows) * bellman.expect(bellman.space.put(known.magnitudes))
    error += 4 * UNIT_ROUNDOFF * np.abs(rewards)
    if (own := equation.error.of_each(rewards)) is not None:
        error += own
    below, above = bellman.with_rewards(rewards - error), bellman.with_rewards(rewards + error)
    return Equation(below, zero_states=equation.zero_states), Equation(above, zero_states=equation.zero_states)


def _certificate(equation: Equation, backup: Backup, shift: Range) -> Certificate:
    get = equation.operator.space.get
    lower, upper = get(backup.image + shift.low), get(backup.image + shift.high)
    may_hold_zero = backup.extent.low + shift.low <= 0 <= backup.extent.high + shift.high
    if equation.base is not None:
        base, may_hold_zero = get(equation.base), True
        lower, upper = np.nextafter(base + lower, -np.inf), np.nextafter(base + upper, np.inf)
    if may_hold_zero and equation.zero_states and ((lower <= 0) & (upper >= 0)).any():
        is_zero = equation.zero_states()
        lower[is_zero] = upper[is_zero] = 0
    return Certificate(Interval(lower, upper), get(backup.choice))


def _wanted_width(equation: Equation, tolerance: Tolerance, backup: Backup, shift: Range) -> float:
    """Every state has the same width, so the one nearest to 0 decides."""
    space, base = equation.operator.space, equation.base
    image = backup.image if base is None else base + backup.image
    extent = backup.extent if base is None else space.range(image)
    low, high = extent.low + shift.middle, extent.high + shift.middle
    if tolerance.absolute is not None:
        return tolerance.absolute - (0 if base is None else 8 * UNIT_ROUNDOFF * max(high, -low))
    spread, nearest_zero = high - low, max(low, -high)
    if nearest_zero <= shift.span:
        nearest_zero = spread
        # A pass over the states can only matter once the width is within the looser of the two rules.
        if shift.span <= RELATIVE_WIDTH * spread:
            sizes = np.abs(image + shift.middle)
            if equation.zero_states:
                sizes = np.where(space.put(equation.zero_states()), np.inf, sizes)
            nearest_zero = min(space.range(sizes).low, max(high, -low, spread))
    return AIM * tolerance.width(nearest_zero, spread)
