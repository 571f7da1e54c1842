"""Discounts as users give them: one number, or one for each step or state."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from bellwright.display.text import counted
from bellwright.model.errors import ModelError
from bellwright.model.inputs import as_floats, is_keyed, on_host
from bellwright.model.labels import Labels
from bellwright.model.per_state import numbers_over
from bellwright.runtime.arrays import Vector, frozen

LARGEST_DISCOUNT = 2.0  # of a horizon: a larger one is more likely a percentage than a rate of growth
SMALLEST_RATE, LARGEST_RATE = 1e-50, 1e50  # of discounting, so that products with a model's numbers stay in range
LONGEST_TIME = 1e100
LARGEST_WEIGHT = 1e250  # of a horizon's last step


def check_discount(discount: object, most: float = 1.0) -> float:
    """A discount as a float from 0 to `most`."""
    if not isinstance(discount, float | Real) or not 0 <= float(discount) <= most:
        raise ModelError(
            f"the discount must be a number from 0 to {most:g}, not {discount!r}. "
            "For an interest rate i, use 1 / (1 + i)."
        )
    return float(discount)


def check_rate(rate: object) -> float:
    """A rate of discounting per unit of time, as a float."""
    if not isinstance(rate, float | Real) or not (rate == 0 or SMALLEST_RATE <= float(rate) <= LARGEST_RATE):
        raise ModelError(
            f"the rate of discounting must be 0, or a number from {SMALLEST_RATE:g} to {LARGEST_RATE:g}, not {rate!r}."
        )
    return float(rate)


def check_length(length: Any, what: str, rule: str = "a whole number, 0 or more, or with rates a time") -> float:
    """A number of steps or a time, which only the model can tell apart. It is an int if it could be either."""
    is_number = isinstance(length, float | Real)
    if not (is_number and 0 <= length < math.inf):
        raise ModelError(f"{what} must be {rule}, not {length!r}.")
    if length > LONGEST_TIME:
        raise ModelError(f"{what} can be at most {LONGEST_TIME:g}.")
    return int(length) if length == int(length) and length <= 1e18 else float(length)


def checked_discounts(given: Any, steps: float) -> float | dict[Any, float] | Vector:
    """A horizon's discount in a copy of its own: a float, a dict by state, or an array by step and perhaps state."""
    if isinstance(given, str) or not hasattr(given, "__len__") or getattr(given, "shape", None) == ():
        discount = check_discount(given, LARGEST_DISCOUNT)
        if discount > 1 and steps * math.log(discount) > math.log(LARGEST_WEIGHT):
            raise ModelError(f"a discount of {discount:g} for {steps:,} steps makes the values overflow.")
        return discount
    if is_keyed(given := on_host(given)):
        return {state: check_discount(discount, LARGEST_DISCOUNT) for state, discount in given.items()}
    table = np.array(as_floats(given, "the discounts"))
    if table.ndim > 2 or (len(table) != steps and table.shape[:-1] != (1,)):
        raise ModelError(
            f"a list of discounts needs one for each of {counted(int(steps), 'step')}, not shape {table.shape}. "
            "For one by state, give a dict, or a matrix with one row."
        )
    for extreme in table.min(initial=1), table.max(initial=1):
        check_discount(float(extreme), LARGEST_DISCOUNT)
    return frozen(table)


def discount_table(discount: float | dict[Any, float] | Vector, states: Labels) -> Vector:
    """Checked discounts as a matrix by step and state, with only one row or column where all are alike."""
    if isinstance(discount, dict):
        table = numbers_over(states, discount, "the discounts")[None]
        if len(discount) < len(states):
            raise ModelError(f"state {next(one for one in states if one not in discount)!r} has no discount.")
        return table
    table = np.asarray(discount)
    if table.ndim < 2:
        return table.reshape(-1, 1)
    if table.shape[1] not in (1, len(states)):
        raise ModelError(f"the discounts have {table.shape[1]:,} columns, for {counted(len(states), 'state')}.")
    return table
