"""Bounds on the values of backward induction, which carry the rounding of every step along.

The error after each step is at most `uniform`, and at most `share * |v| + excess`. The second form keeps a small
value's digits beside huge ones. It holds because the terms of a backup add up to its result in size, but for twice
those of the rarer sign.

Where every step has the same equation, each later step adds between the least and the most that the last one did,
discounted. That bounds the whole horizon from any step on, and ends a long one early.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bellwright.certify.equation import Equation, InputError
from bellwright.certify.interval import Certificate, Interval, Verdict
from bellwright.certify.tolerance import RELATIVE_WIDTH, check_size
from bellwright.model.counting import COUNTED_ROUNDINGS
from bellwright.operators import Backup, Range, Rounding, Space
from bellwright.operators.protocol import rounding_at
from bellwright.runtime.arrays import Vector
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import SMALLEST_FLOAT, SMALLEST_NORMAL, UNIT_ROUNDOFF, Number, padded, roundings

SETTLED_AFTER = 1000  # a shorter horizon is always worked out in full
PATIENT_STEPS = 1_000_000  # after so many, with a hundred times as many left, a leap is made whatever its width
ALIKE = np.empty(0)  # in place of the discount of each step
NO_SHIFT = Range(0.0, 0.0)


class Errors(NamedTuple):
    uniform: float = 0.0
    share: float = 0.0
    excess: float = 0.0


class Stage(NamedTuple):
    """What is known of the values with `done` steps left."""

    done: int
    errors: Errors
    extent: Range


class Step(NamedTuple):
    """All that the errors depend on of one step's equation."""

    discount: float
    rewards: Range
    rounding: Rounding
    error: InputError

    @classmethod
    def of(cls, equation: Equation) -> Step:
        operator = equation.operator
        return cls(operator.discount, operator.reward_range, operator.rounding, equation.error)


class Outlook(NamedTuple):
    """What one more backup proves of the whole horizon."""

    stage: Stage
    verdict: Verdict
    one_step_less: Callable[[], Certificate]  # on the values with one step fewer than the horizon


def counting_error(own: Vector, earlier: Vector, *, is_mixed: bool) -> InputError:
    """That of the counted rewards `own + earlier`, which a stochastic policy may yet mix.

    It is a share of each reward, but for terms that cancel.
    """
    sizes = np.abs(own) + np.abs(earlier)
    cancelling = sizes if is_mixed else sizes[np.sign(own) * np.sign(earlier) < 0]
    return counted_error(float(sizes.max(initial=0)), float(cancelling.max(initial=0)))


@helper
def counted_error(size: float, cancelling: float) -> InputError:
    """The same, from the greatest size of two terms together, and that of two which may cancel."""
    share = roundings(COUNTED_ROUNDINGS)
    return InputError(0.0, share * size + 2 * SMALLEST_FLOAT, share, share * cancelling + 2 * SMALLEST_FLOAT)


def combined(one: InputError, other: InputError) -> InputError:
    """That of numbers which have gone through both, with room for the error of the error."""
    rows, rewards, share, residue = padded(np.add(one[:4], other[:4])).tolist()
    return InputError(rows, rewards, share, residue)


def carried(stage: Stage, step: Step, ranges: Vector, discounts: Vector = ALIKE) -> tuple[Stage, float]:
    """The stage after a step for each row of `ranges`, and the error that the last one adds.

    A row has the ends of a sweep's residual, and then those of its image. Steps that differ have their own
    `discounts`, and the worst of everything else in `step`.
    """
    uniform, share, excess, error, size = map(float, _carried(ranges, stage.errors, stage.extent, step, discounts))
    check_size(size)
    return Stage(stage.done + len(ranges), Errors(uniform, share, excess), Range(*ranges[-1, 2:].tolist())), error


def outlook(equation: Equation, step: Step, before: Stage, backup: Backup, left: int, is_stationary: bool) -> Outlook:
    """From a backup of the values of `before`, with `left` steps still to go after it."""
    ranges = np.array([(*backup.residual, *backup.extent)])
    stage, error = carried(before, step, ranges)
    bounded = partial(_certificate, equation.operator.space, backup)
    is_stationary = is_stationary and step.discount <= 1  # or else the errors so far would grow
    may_settle, errors, shift = is_stationary and stage.done >= SETTLED_AFTER, stage.errors, NO_SHIFT
    if not left:
        is_done, earlier = True, partial(bounded, backup.values, before.errors, NO_SHIFT)
    elif may_settle and backup.residual.magnitude == 0:
        errors = repeated(stage.errors, step, backup.residual, stage.extent, left)
        is_done, earlier = True, partial(bounded, backup.image, errors, NO_SHIFT)
    else:
        shift, shorter = (_beyond(step, backup, error, steps, is_stationary) for steps in (left, left - 1))
        is_even = may_settle and shift.span <= 8 * error * _weight(step.discount, left)
        is_done = is_even and _may_leap(equation, stage, backup, shift, left)
        earlier = partial(bounded, backup.image, errors, shorter)
    gap, certificate = shift.span + 2 * errors.uniform, partial(bounded, backup.image, errors, shift)
    return Outlook(stage, Verdict(gap, 0.0, is_done, False, False, certificate), earlier)


@helper
def repeated(errors: Errors, step: Step, residual: Range, extent: Range, steps: int) -> Errors:
    """The errors after any number of steps up to this many, each with its values and its residual in these ranges.

    If the discount is above 1, there must be no errors so far to speak of, since they would grow.
    """
    uniform, share, excess = errors
    growth = steps * _after(Errors(0.0, 0.0, 0.0), step, extent, residual, extent)[0].share
    share += (1 + share) * math.expm1(min(growth, 1.0))
    after, error, _ = _after(Errors(uniform, share, 0.0), step, extent, residual, extent)
    count = 1 + _weight(step.discount, steps - 1)
    # A share near 1 would no longer keep the order of the actions.
    return Errors(uniform + count * error, share, excess + count * after.excess if share < 0.5 else math.inf)


@helper
def error_at(errors: Errors, values: Number) -> Number:
    """How far the bounds lie on either side of these values."""
    sizes = np.abs(values)
    error = np.minimum(errors.uniform, errors.share * sizes + errors.excess)
    return padded(error) + 4 * UNIT_ROUNDOFF * sizes  # type: ignore[no-any-return]


def _may_leap(equation: Equation, stage: Stage, backup: Backup, shift: Range, left: int) -> bool:
    """Leaping over the steps that are left gives all states one width, which must not drown a small value."""
    if stage.done >= PATIENT_STEPS and left > 100 * stage.done:
        return True
    operator, width = equation.operator, shift.span + 2 * stage.errors.uniform
    if width <= RELATIVE_WIDTH * operator.space.range(np.abs(backup.image + shift.middle)).low:
        return True
    return width <= RELATIVE_WIDTH * operator.smallest_reward < math.inf


@helper
def _weight(discount: float, steps: int) -> float:
    """The sum of the discount's powers from 1 to `steps`."""
    if discount in (0.0, 1.0):
        return discount * steps
    return -discount * math.expm1(steps * math.log(discount)) / (1 - discount)


def _beyond(step: Step, backup: Backup, error: float, steps: int, is_stationary: bool) -> Range:
    """What that many more steps can add."""
    if not steps:
        return NO_SHIFT
    if not is_stationary:
        return Range(-math.inf, math.inf)
    weight, error = _weight(step.discount, steps), error + 32 * UNIT_ROUNDOFF * backup.residual.magnitude
    return Range(weight * (backup.residual.low - error), weight * (backup.residual.high + error))


def _certificate(space: Space, backup: Backup, values: Vector, errors: Errors, shift: Range) -> Certificate:
    values = space.get(values)
    error = error_at(errors if shift == NO_SHIFT else errors._replace(excess=math.inf), values)
    return Certificate(Interval(values + (shift.low - error), values + (shift.high + error)), space.get(backup.choice))


@kernel
def _carried(
    ranges: Vector, errors: Errors, extent: Range, step: Step, discounts: Vector
) -> tuple[float, float, float, float, float]:
    """The three errors after these steps from values within `extent`, the last step's own, and the largest size."""
    error = largest = 0.0
    for i in range(len(ranges)):
        own = Step(discounts[i] if len(discounts) else step.discount, step.rewards, step.rounding, step.error)
        image = Range(ranges[i, 2], ranges[i, 3])
        errors, error, size = _after(errors, own, extent, Range(ranges[i, 0], ranges[i, 1]), image)
        extent, largest = image, max(largest, size if size < np.inf else np.inf)
    return errors.uniform, errors.share, errors.excess, error, largest


@helper
def _after(errors: Errors, step: Step, extent: Range, residual: Range, image: Range) -> tuple[Errors, float, float]:
    """The errors after one step from values within `extent`, that step's own, and the size of its numbers."""
    (uniform, share, excess), (low, high) = errors, extent
    discount, rewards, given = step.discount, step.rewards, step.error
    growth = max(discount, 1.0)
    size = max(residual.high, -residual.low) + max(image.high, -image.low)
    error = rounding_at(step.rounding, size, high - low) + growth * given.rows * size + given.rewards
    error += SMALLEST_FLOAT if uniform else 0.0  # or discounting would round an error away
    share += (step.rounding.relative + growth * given.rows + given.reward_share) * (1 + share)
    gains = max(rewards.high, 0.0) + growth * max(high, 0.0)
    losses = max(-rewards.low, 0.0) + growth * max(-low, 0.0)
    excess = discount * excess + 2 * share * min(gains, losses) + given.reward_residue
    if given.rows:  # a probability that underflowed when it was mixed is not within a share of itself
        excess += growth * size * SMALLEST_NORMAL
    is_by_state = step.rounding.spread == 0 and step.rounding.absolute == 0
    excess += min(error, 1e-300) if is_by_state else error
    return Errors(discount * uniform + error, share, excess), error, size
