"""The rules of floating-point arithmetic on which every bound rests.

An operation on doubles returns `exact * (1 + d) + e`, with `|d| <= UNIT_ROUNDOFF` and `|e| <= SMALLEST_FLOAT / 2`.
Sums and differences have `e = 0`. See Higham, Accuracy and Stability of Numerical Algorithms, chapters 2 and 3.
"""

from typing import Any, TypeVar

from bellwright.runtime.jit import helper

UNIT_ROUNDOFF = 2.0**-53
SMALLEST_FLOAT = 5e-324
SMALLEST_NORMAL = 2.0**-1022  # more than 2^50 operations can lose to underflow
PADDING = 1.01
SPLITTER = 2.0**27 + 1

Number = TypeVar("Number", bound=Any)  # a float, or an array of them


@helper
def padded(error: Number) -> Number:
    """A first-order bound on an error, with room for the terms of higher order and for its own rounding."""
    return PADDING * error  # type: ignore[return-value]


@helper
def roundings(count: float) -> float:
    """The relative error of this many roundings in a row, Higham's gamma, for any count below 10^13."""
    return PADDING * count * UNIT_ROUNDOFF


@helper
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@helper
def two_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product, and exactly what the rounding lost (Dekker). The factors must be below 1e300."""
    a_high = a * SPLITTER - (a * SPLITTER - a)
    b_high = b * SPLITTER - (b * SPLITTER - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
