"""The certifier of backward induction, which carries the rounding of every step along."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bellwright.operators import Backup, Bellman, Operator, Range
from bellwright.operators.protocol import relative_rounding, rounding_at
from bellwright.runtime.arrays import Vector
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import SMALLEST_FLOAT, UNIT_ROUNDOFF
from bellwright.solvers.accuracy import RELATIVE_WIDTH, check_size
from bellwright.solvers.driver import Bounds, Certificate
from bellwright.solvers.task import Blur

SETTLED_AFTER = 1000  # a shorter horizon is always worked out in full
PATIENT_STEPS = 1_000_000  # after so many, with a hundred times as many left, a leap is made whatever its width
NO_SHIFT = Range(0.0, 0.0)

Errors = tuple[float, float, float]  # `uniform`, `share` and `excess`


class Stage(NamedTuple):
    done: int
    errors: Errors
    values: Vector


class Induction:
    """The values with 1, 2, ... steps left, and their error: at most `uniform`, and at most `share * |v| + excess`.

    The second form keeps a small value's digits beside huge ones. It holds because the terms of a backup add up to
    its result in size, but for twice those of the rarer sign.
    """

    latest: Certificate
    reached: Stage  # where to resume: always with a step left to do, which gives the bounds
    before: Callable[[], Bounds]  # on the values with one step fewer than the horizon

    def __init__(self, bellman: Bellman, steps: int, start: Stage, is_stationary: bool) -> None:
        self.space, self.discount, self.steps = bellman.space, bellman.discount, steps
        self.done, self._errors, self._extent = start.done, start.errors, self.space.range(start.values)
        self._rewards, self._reward_range = bellman.rewards, self.space.range(bellman.rewards)
        self._is_stationary = is_stationary

    def carry(self, operator: Operator, blur: Blur, ranges: Vector) -> float:
        """Count a step for each row of `ranges`, and return the error that the last one adds.

        A row has the ends of a sweep's residual, and then those of its image.
        """
        uniform, share, excess, error, size = self._after(operator, blur, ranges, self._errors)
        check_size(size)
        self._errors, self._extent = (float(uniform), float(share), float(excess)), Range(*ranges[-1, 2:].tolist())
        self.done += len(ranges)
        return float(error)

    def certify(self, operator: Operator, blur: Blur, backup: Backup) -> Certificate:
        """Count one more step, and bound the values of the whole horizon."""
        previous, ranges = self._errors, np.array([(*backup.residual, *backup.extent)])
        error, left = self.carry(operator, blur, ranges), self.steps - self.done
        may_settle = self._is_stationary and self.done >= SETTLED_AFTER
        if not left:
            is_done, errors, shift = True, self._errors, NO_SHIFT
            self.before = partial(self._bounds, backup.values, backup, previous, shift)
        elif may_settle and backup.residual.magnitude == 0:
            is_done, errors, shift = True, self._repeated(operator, blur, ranges, left), NO_SHIFT
            self.before = partial(self._bounds, backup.image, backup, errors, shift)
        else:
            errors, shift = self._errors, self._beyond(backup, error, left)
            is_even = may_settle and shift.span <= 8 * error * self._weight(left)
            is_done = is_even and self._may_leap(backup, shift, left)
            self.before = partial(self._bounds, backup.image, backup, errors, self._beyond(backup, error, left - 1))
        bounds = partial(self._bounds, backup.image, backup, errors, shift)
        self.latest = Certificate(shift.span + 2 * errors[0], 0.0, is_done, False, False, bounds)
        self.reached = (
            Stage(self.done - 1, previous, backup.values) if is_done else Stage(self.done, errors, backup.image)
        )
        return self.latest

    def _after(self, operator: Operator, blur: Blur, ranges: Vector, errors: Errors) -> tuple[float, ...]:
        rows = relative_rounding(operator) + blur.rows, float(operator.longest_row)
        rewards = blur.rewards, blur.reward_share, blur.reward_residue
        return _carried(ranges, *errors, *self._extent, *self._reward_range, self.discount, *rows, *rewards)

    def _repeated(self, operator: Operator, blur: Blur, ranges: Vector, steps: int) -> Errors:
        """The errors after any number of steps up to this many, each of which leaves the values as they are."""
        uniform, share, excess = self._errors
        growth = steps * self._after(operator, blur, ranges, (0.0, 0.0, 0.0))[1]
        share += (1 + share) * math.expm1(min(growth, 1))
        _, _, added, error, _ = self._after(operator, blur, ranges, (uniform, share, 0.0))
        count = 1 + self._weight(steps - 1)
        # A share near 1 would no longer keep the order of the actions.
        return uniform + count * error, share, excess + count * added if share < 0.5 else math.inf

    def _may_leap(self, backup: Backup, shift: Range, left: int) -> bool:
        """Leaping over the steps that are left gives all states one width, which must not drown a small value."""
        if self.done >= PATIENT_STEPS and left > 100 * self.done:
            return True
        smallest_value = self.space.range(np.abs(backup.image + shift.middle)).low
        return shift.span + 2 * self._errors[0] <= RELATIVE_WIDTH * max(smallest_value, self._smallest_reward)

    @cached_property
    def _smallest_reward(self) -> float:
        """Or 0 if there are none, as when the values are probabilities."""
        sizes = np.abs(self._rewards)
        return min(self.space.range(np.where(sizes > 0, sizes, np.inf)).low, self._reward_range.magnitude)

    def _weight(self, steps: int) -> float:
        """The sum of the discount's powers from 1 to `steps`."""
        if self.discount in (0, 1):
            return self.discount * steps
        return -self.discount * math.expm1(steps * math.log(self.discount)) / (1 - self.discount)

    def _beyond(self, backup: Backup, error: float, steps: int) -> Range:
        """What that many more steps can add: each between the least and the most that this one did, discounted."""
        if steps and not self._is_stationary:
            return Range(-math.inf, math.inf)
        weight, doubt = self._weight(steps), error + 32 * UNIT_ROUNDOFF * backup.residual.magnitude
        return Range(weight * (backup.residual.low - doubt), weight * (backup.residual.high + doubt))

    def _bounds(self, values: Vector, backup: Backup, errors: Errors, shift: Range) -> Bounds:
        values, (uniform, share, excess) = self.space.get(values), errors
        error = np.minimum(uniform, share * np.abs(values) + excess) if shift == NO_SHIFT else uniform
        error = 1.01 * error + 4 * UNIT_ROUNDOFF * np.abs(values)
        return Bounds(values + (shift.low - error), values + (shift.high + error), self.space.get(backup.choice))


@kernel
def _carried(
    ranges: Vector,
    uniform: float,
    share: float,
    excess: float,
    low: float,
    high: float,
    least_reward: float,
    greatest_reward: float,
    discount: float,
    relative: float,
    longest_row: float,
    reward_error: float,
    reward_share: float,
    reward_residue: float,
) -> tuple[float, float, float, float, float]:
    """The three errors after these steps from values between `low` and `high`, the last step's own, and the size."""
    error = largest = 0.0
    for step in range(len(ranges)):
        size = max(ranges[step, 1], -ranges[step, 0]) + max(ranges[step, 3], -ranges[step, 2])
        largest = max(largest, size if size < np.inf else np.inf)
        error = rounding_at(size, relative, longest_row) + reward_error
        error += SMALLEST_FLOAT if uniform else 0.0  # or discounting would round an error away
        share += (relative + reward_share) * (1 + share)
        rarer = min(max(greatest_reward, 0.0) + max(high, 0.0), max(-least_reward, 0.0) + max(-low, 0.0))
        excess = discount * excess + 2 * share * rarer + reward_residue + min(error, 1e-300)
        uniform, low, high = discount * uniform + error, ranges[step, 2], ranges[step, 3]
    return uniform, share, excess, error, largest
