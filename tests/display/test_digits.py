import math
import random
from fractions import Fraction

import pytest

from bellwright.display.digits import at_least, at_most, number, proven


def half_a_last_digit(text):
    mantissa, _, exponent = text.partition("e")
    return Fraction(10) ** (int(exponent or 0) - len(mantissa.partition(".")[2])) / 2


def test_every_printed_digit_holds_for_the_whole_interval():
    rng = random.Random(0)
    for _ in range(5000):
        middle = round(rng.uniform(-10, 10), rng.randrange(12)) * 10.0 ** rng.randint(-12, 12)
        lower, upper = (middle + sign * (abs(middle) or 1) * 10 ** rng.uniform(-15, 0.5) for sign in (-1, 1))
        first, _, last = proven(lower, upper).partition(" to ")
        if last:
            assert float(first) <= lower <= upper <= float(last)
        elif lower < upper:
            assert max(abs(Fraction(first) - Fraction(bound)) for bound in (lower, upper)) <= half_a_last_digit(first)


@pytest.mark.parametrize(
    ("lower", "upper", "text"),
    [
        (9.9999999, 10.0000001, "10.00000"),
        (123456.2, 123456.4, "123456"),
        (99991.3, 100008.6, "99991.3 to 100009"),
        (-2e-13, 3e-13, "0.000000000"),
        (1.0000001e-9, 1.0000002e-9, "1.000000e-09"),
        (math.inf, math.inf, "inf"),
        (2.5, math.inf, "2.5 to inf"),
        (-0.0, 0.0, "0"),
    ],
)
def test_intervals_are_worded(lower, upper, text):
    assert proven(lower, upper) == text


def test_bounds_are_rounded_outwards():
    assert (at_least(1.239), at_most(1.231), at_least(-1.231), at_most(0.1)) == ("1.23", "1.24", "-1.24", "0.1")


def test_a_plain_number_keeps_its_whole_part():
    assert (number(1234567.8), number(1.5e20), number(math.nan)) == ("1234568", "1.5e+20", "")
