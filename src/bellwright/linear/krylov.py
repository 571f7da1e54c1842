"""Van der Vorst's BiCGStab, for the value of a chain."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from bellwright.operators import Preconditioner, Space
from bellwright.operators.vectors import combine
from bellwright.runtime.arrays import Vector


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
        direction = combine(
            _ratio(alignment * length, previous * weight), combine(-weight, effect, direction), residual
        )


def _ratio(numerator: float, denominator: float) -> float:
    ratio = numerator / denominator if denominator else 0.0
    return ratio if math.isfinite(ratio) else 0.0
