"""How far one solution falls short of the best."""

from __future__ import annotations

from bellwright.certify import widths
from bellwright.runtime.arrays import Mask, Vector
from bellwright.solvers import Solution


def losses(best: Solution, other: Solution) -> Vector:
    """How much worse `other` is in each state. Equal infinities make 0."""
    pair = (best.values, other.values) if best.objective.minimizes(best.model) else (other.values, best.values)
    return widths(*pair)


def is_surely_worse(best: Solution, other: Solution) -> Mask:
    """The states in which the bounds prove that `other` is worse."""
    return best.upper < other.lower if best.objective.minimizes(best.model) else other.upper < best.lower
