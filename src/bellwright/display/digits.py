"""Numbers as text, with no digit that their bounds do not prove."""

from __future__ import annotations

import math
import re
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

MOST_DIGITS = 10  # more would only make tables hard to read; JSON and files keep them all
FEWEST_DIGITS = 2  # a range says more than a number with fewer
ZERO_DECIMALS = range(9, 3, -1)  # a value that rounds to 0 at one of these places is shown as such


def proven(lower: float, upper: float, digits: int = MOST_DIGITS) -> str:
    """The longest number that all of an interval rounds to, or else the interval itself.

    >>> proven(15662.7012, 15662.7041), proven(0.4999999, 0.5000001), proven(3, 3), proven(1.234, 5.671)
    ('15662.70', '0.500000', '3', '1.23 to 5.68')
    """
    if lower == upper or math.isnan(lower):
        return number(lower, digits)
    if abs(lower) < 10**MOST_DIGITS:  # never cut into the whole digits
        digits = max(digits, len(f"{abs(lower):.0f}"))
    for kept in range(digits, FEWEST_DIGITS - 1, -1):
        if (text := f"{lower:#.{kept}g}") == f"{upper:#.{kept}g}":
            if "e+" in text and abs(lower) < 10**MOST_DIGITS:
                break  # "99991 to 100009" says more than 1.00e+05
            return text.removesuffix(".")
    for decimals in ZERO_DECIMALS if lower <= 0 <= upper else ():
        if max(-lower, upper) < 0.5 * 10.0**-decimals:
            return f"{0:.{decimals}f}"
    # A range shows two digits beyond those that its ends share.
    shared = math.log10(max(abs(lower), abs(upper)) / (upper - lower)) if math.isfinite(upper - lower) else 0
    kept = min(max(math.ceil(shared) + 2, 3), MOST_DIGITS)
    return f"{at_least(lower, kept)} to {at_most(upper, kept)}"


def number(value: float, digits: int = 6) -> str:
    """A number that has no bounds. NaN, which stands for a blank, is empty."""
    if math.isnan(value):
        return ""
    whole_digits = len(f"{abs(value):.0f}")
    return f"{value + 0.0:.{max(digits, whole_digits) if whole_digits <= 12 else digits}g}"


def factor(value: float) -> str:
    """A discount, rounded but never to 1.

    >>> factor(1 / 1.03), factor(0.99999), factor(1 / 1.0000003)
    ('0.9709', '0.99999', '0.9999997')
    """
    return number(value, max(4, 3 + _nines(value)))


def percent(share: float, digits: int = 3) -> str:
    """A share, which reads 0% or 100% only if it is.

    >>> percent(0.61455), percent(0.9999998), percent(0.000504), percent(1), percent(12.5)
    ('61.5%', '99.99998%', '0.0504%', '100%', '1,250%')
    """
    return "" if math.isnan(share) else grouped(number(100 * share, percent_digits(share, digits))) + "%"


def percent_digits(share: float, digits: int) -> int:
    """As many digits as tell a share from 100%, and at least those given."""
    return min(max(digits, 2 + _nines(share)), 15)


def grouped(numbers: str) -> str:
    """With commas between the thousands. The text must hold no labels."""
    return re.sub(r"(?<![\d.])\d{4,}", lambda whole: f"{int(whole[0]):,}", numbers)


def _nines(value: float) -> int:
    """How many digits a number shares with 1."""
    return int(-math.log10(abs(1 - value))) if 0 < abs(1 - value) < 1 else 0


def at_least(lower: float, digits: int = 3) -> str:
    """A lower bound, rounded down so that it still holds."""
    return _rounded(lower, digits, ROUND_FLOOR)


def at_most(upper: float, digits: int = 3) -> str:
    """An upper bound, rounded up so that it still holds."""
    return _rounded(upper, digits, ROUND_CEILING)


def _rounded(bound: float, digits: int, direction: str) -> str:
    return number(float(Context(digits, direction).plus(Decimal(repr(float(bound))))), digits)
