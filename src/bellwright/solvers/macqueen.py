"""The certifier of a discounted equation.

For any `v`, with `d = Tv - v` and `c = discount / (1 - discount)`, MacQueen's bounds are
`Tv + c min d <= value of the greedy policy <= best value <= Tv + c max d`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bellwright.operators import Backup, Operator, Range
from bellwright.operators.protocol import rounding
from bellwright.runtime.arrays import Mask, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.accuracy import FLOAT_WIDTH, RELATIVE_WIDTH, check_size
from bellwright.solvers.driver import Bounds, Certificate


@dataclass(slots=True)
class MacQueen:
    bellman: Operator
    tol: float | None
    worthless: Callable[[], Mask]  # the states that are worth exactly 0
    base: Vector | None = None  # the operator's solution is a correction to this
    reward_error: float = 0.0
    row_error: float = 0.0  # beyond the operator's own

    def __call__(self, backup: Backup) -> Certificate:
        discount, residual = self.bellman.discount, backup.residual
        reach = discount / (1 - discount)
        size = backup.extent.magnitude + residual.magnitude / (1 - discount)
        check_size(size)
        error = rounding(self.bellman, backup) + self.reward_error
        error += self.row_error * (backup.extent.span + residual.span)
        slack = 1.01 * error / (1 - discount) + 8 * UNIT_ROUNDOFF * size
        shift = Range(reach * residual.low - slack, reach * residual.high + slack)
        gap = shift.span + 4 * UNIT_ROUNDOFF * size
        wanted = self._wanted_width(backup, shift)
        return Certificate(
            gap=gap,
            goal=max(wanted - 3 * slack, slack) / max(reach, UNIT_ROUNDOFF),
            is_accurate=gap <= wanted,
            is_at_floor=gap <= 5 * slack,
            may_stall=gap * (1 - discount) <= 16 * slack,
            bounds=partial(self._bounds, backup, shift),
        )

    def _wanted_width(self, backup: Backup, shift: Range) -> float:
        """Every state has the same width, so the most demanding one decides."""
        space = self.bellman.space
        image = backup.image if self.base is None else self.base + backup.image
        extent = backup.extent if self.base is None else space.range(image)
        low, high = extent.low + shift.middle, extent.high + shift.middle
        if self.tol is not None:
            return self.tol - (0 if self.base is None else 8 * UNIT_ROUNDOFF * max(high, -low))
        spread, nearest_zero = high - low, max(low, -high)
        if nearest_zero <= shift.span:
            nearest_zero = spread
            # A pass over the states can only matter once the width is within the looser of the two rules.
            if shift.span <= RELATIVE_WIDTH * spread:
                sizes = np.where(space.put(self.worthless()), np.inf, np.abs(image + shift.middle))
                nearest_zero = space.range(sizes).low
        return max(
            0.99 * RELATIVE_WIDTH * min(spread, nearest_zero), FLOAT_WIDTH / 2 * min(nearest_zero, max(high, -low))
        )

    def _bounds(self, backup: Backup, shift: Range) -> Bounds:
        get = self.bellman.space.get
        lower, upper = get(backup.image + shift.low), get(backup.image + shift.high)
        if self.base is not None:
            base = get(self.base)
            lower, upper = np.nextafter(base + lower, -np.inf), np.nextafter(base + upper, np.inf)
        spans_zero = self.base is not None or backup.extent.low + shift.low <= 0 <= backup.extent.high + shift.high
        if spans_zero and ((lower <= 0) & (upper >= 0)).any():
            worthless = self.worthless()
            lower[worthless] = upper[worthless] = 0
        return Bounds(lower, upper, get(backup.choice))
