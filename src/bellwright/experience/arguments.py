"""Checks of the arguments that many of these functions take."""

from __future__ import annotations

from numbers import Real
from typing import TypeAlias

import numpy as np

from bellwright.model import Discounted, ModelError, Total
from bellwright.model.objectives import DiscountedAtRate

Seed: TypeAlias = int | np.random.Generator | None


def key_of(seed: Seed) -> np.uint64:
    """The root of all streams of a run: a fresh one for None."""
    try:
        return np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    except (TypeError, ValueError):
        raise ModelError(f"the seed must be a whole number, 0 or more, not {seed!r}.") from None


def generator_of(seed: Seed) -> np.random.Generator:
    """Random numbers that are unrelated to those of a user's own generator with the same seed."""
    return np.random.default_rng(key_of(seed))


def check_confidence(confidence: float, what: str = "the confidence") -> float:
    """A probability strictly between 0 and 1."""
    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise ModelError(f"{what} must be a number above 0 and below 1, not {confidence!r}.")
    return float(confidence)


def check_fraction(number: object, what: str) -> float:
    """A number from 0 to 1."""
    if not isinstance(number, Real) or not 0 <= float(number) <= 1:
        raise ModelError(f"{what} must be a number from 0 to 1, not {number!r}.")
    return float(number)


def discount_of(objective: object) -> float:
    """The discount of one of the two objectives that can be learned step by step."""
    if isinstance(objective, DiscountedAtRate):
        raise ModelError("learning from episodes goes by steps, so it needs a discount per step, and not a rate.")
    if not isinstance(objective, Discounted | Total):
        raise ModelError(f"learning from episodes needs the objective Discounted or Total, not {objective!r}.")
    return objective.discount if isinstance(objective, Discounted) else 1.0
