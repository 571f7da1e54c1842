"""Van der Vorst's BiCGStab, and the rule that ends it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from bellwright.operators import Preconditioner, Space
from bellwright.operators.vectors import combine
from bellwright.runtime.arrays import Vector
from bellwright.runtime.limits import Limits

PATIENCE = 150  # steps without a new best residual that end a run


class Equations(Protocol):
    """A square matrix, and the norm in which residuals are judged."""

    @property
    def space(self) -> Space: ...

    def apply(self, vector: Vector) -> Vector: ...

    def norm(self, residual: Vector) -> float: ...


class Correction(NamedTuple):
    solution: Vector
    error: float  # the norm of its residual


def correction(
    equations: Equations,
    precondition: Preconditioner,
    residual: Vector,
    *,
    goal: float,
    is_slow: Callable[[float], bool],
    most_steps: int,
    limits: Limits,
) -> Correction:
    """The best solution of `equations.apply(x) = residual`, by the time that it is within the goal or is too slow.

    `is_slow` judges the steps that each digit has taken. One digit is granted, since BiCGStab starts slowly.
    """
    first = equations.norm(residual)
    best, found = Correction(equations.space.zeros(), first), 0
    for step, (solution, rest) in enumerate(bicgstab(equations.space, equations.apply, precondition, residual), 1):
        error = equations.norm(rest)
        if error < best.error:
            best, found = Correction(solution, error), step
        if not best.error > goal or step > min(most_steps, found + PATIENCE) or not limits.seconds_left():
            break
        digits = math.log10(first / best.error)
        if is_slow((step - 1) / (digits + 1)):
            break
    return best


def bicgstab(
    space: Space, apply: Callable[[Vector], Vector], precondition: Preconditioner, residual: Vector
) -> Iterator[tuple[Vector, Vector]]:
    """Ever better solutions of `apply(x) = residual`, each with its own residual. It ends if it breaks down."""
    solution, shadow, direction = space.zeros(), residual, residual
    alignment = space.dot(shadow, residual)
    while True:
        step = precondition(direction)
        effect = apply(step)
        length = _ratio(alignment, space.dot(shadow, effect))
        if not length:
            return
        solution, residual = combine(length, step, solution), combine(-length, effect, residual)
        yield solution, residual

        step = precondition(residual)
        smoothing = apply(step)
        weight = _ratio(space.dot(smoothing, residual), space.dot(smoothing, smoothing))
        if not weight:
            return
        solution, residual = combine(weight, step, solution), combine(-weight, smoothing, residual)
        yield solution, residual

        previous, alignment = alignment, space.dot(shadow, residual)
        momentum = _ratio(alignment * length, previous * weight)
        direction = combine(momentum, combine(-weight, effect, direction), residual)


def _ratio(numerator: float, denominator: float) -> float:
    ratio = numerator / denominator if denominator else 0.0
    return ratio if math.isfinite(ratio) else 0.0
