"""How close the bounds have to be."""

from __future__ import annotations

import numpy as np

from bellwright.model import ModelError
from bellwright.runtime.arrays import Vector
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import UNIT_ROUNDOFF

RELATIVE_WIDTH = 1e-6  # of a state's own value, or of the spread of all values if that is smaller
USELESS_WIDTH = 1e-3  # of the largest value: a rounding floor above this is an error
FLOAT_WIDTH = 32 * UNIT_ROUNDOFF  # of a state's own value: bounds cannot be written much closer than this
LARGEST_VALUE = 1e290  # leaves room for the products of the precise arithmetic


def check_size(size: float) -> None:
    """Refuse values that are too large, or no numbers."""
    if not size < LARGEST_VALUE:
        raise ModelError(f"the values pass {LARGEST_VALUE:g}, too large to work with. Scale the rewards down.")


def widths(lower: Vector, upper: Vector) -> Vector:
    """`upper - lower`, and 0 where both are the same infinity."""
    return np.subtract(upper, lower, out=np.zeros(len(lower)), where=lower != upper)


def wanted_widths(lower: Vector, upper: Vector, tol: float | None) -> Vector | float:
    """How wide each state's bounds may be, judged by what they prove."""
    if tol is not None:
        return tol
    size, spread = np.maximum(np.maximum(lower, -upper), 0), float(lower.max()) - float(upper.min())
    if not (np.isfinite(lower).all() and np.isfinite(upper).all()):
        finite = np.isfinite(lower) & np.isfinite(upper)
        size[~finite], spread = 0, lower.max(where=finite, initial=-np.inf) - upper.min(where=finite, initial=np.inf)
    return np.maximum(RELATIVE_WIDTH * np.minimum(size, spread), FLOAT_WIDTH * size)


def shortfall(lower: Vector, upper: Vector, tol: float | None, scale: float = 0.0) -> str | None:
    """Why bounds that stopped at the rounding floor are not good enough, if they are not.

    `scale` stands in for the largest value where all values are about 0.
    """
    width = float(widths(lower, upper).max())
    if tol is not None:
        if width <= tol:
            return None
        remedy = ". Ask for a larger tol, or leave it out."
        return f"rounding keeps the bounds {width:.3g} apart, wider than " + Option("tol", tol) + remedy
    largest = max(float(np.abs(bound[np.isfinite(bound)]).max(initial=scale)) for bound in (lower, upper))
    if width <= max(USELESS_WIDTH * largest, 1e-300):
        return None
    return (
        f"rounding keeps the bounds {width:.3g} apart, on values up to {largest:.3g}: the model is too "
        "ill-conditioned for double precision. Merge states that are almost never left, or discount more heavily."
    )
